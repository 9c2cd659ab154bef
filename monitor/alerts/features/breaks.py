"""One broken input: whether a signal is one, what to say of it, and when it has been mended."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.alerts.features.baseline import Baseline
from monitor.alerts.features.signals import SLOW, Signal
from monitor.alerts.features.signs import FACTOR, MARGINS, Normal, Sign, level, split
from monitor.alerts.features.suspects import percent, since
from monitor.alerts.sequential import divergence
from monitor.arrays import Array, Bools, Floats, Ints
from monitor.events.batch import VERSION
from monitor.events.features.codes import FIRST_TEXT, VARIED, Codes
from monitor.events.features.sample import PERIOD
from monitor.limits import QUORUM
from monitor.metrics.features.bands import spelled
from monitor.metrics.features.sample import Sample
from monitor.state.cache import Cache
from monitor.summaries.table import Series, concat
from monitor.time import MINUTE

SURE = 10
"""Nats: a chance of one in 20,000."""
_OF_SIZE = (Sign.LARGER, Sign.SMALLER)
_AMONG = {Sign.MISSING: "events"} | dict.fromkeys(_OF_SIZE, "values other than 0")
_TIMEOUT = 11 * MINUTE
_RARE = 0.05
"""A value that is more common than this can gain much by ordinary drift."""
_SELDOM = 0.02
"""With other values as rare as this, an hour's sample cannot show that they are back."""


class Break(Cache):
    name: str
    sign: Sign
    code: int
    """The value that shows it most often."""
    segment: Series | None
    start: int
    found: int
    evidence: float
    periods: int
    """Of the window that showed it."""
    normal: Normal
    """Kept here, since the break may outlast every baseline that knew better."""
    level: float
    usual: float
    share: float
    message: str
    quiet_until: int

    def mended(self, rows: Sample, periods: Ints) -> Bools:
        """By period: whether the latest ones since it was found are clearly sound."""
        if self.sign == Sign.DEFAULT and self.usual > 1 - _SELDOM:
            varied = rows.sole_values([self.name], periods * PERIOD)[0][:, 0] == VARIED
            return np.asarray(_latest_sums(varied & (periods * PERIOD >= self.found)) >= 3)
        rows = rows.take(rows.is_in(self.segment) & (rows.time >= self.found))
        period = periods.searchsorted(rows.time // PERIOD)
        hits, among = (
            _latest_sums(np.bincount(period, own, len(periods)))
            for own in _marks(rows, self.name, self.normal, self.sign, self.code)
        )
        share = hits / np.maximum(among, 1)
        sure = among * divergence(share, min(self.share, 0.999)) > SURE
        return np.asarray(sure & (share < min(self.level, self.share)))


@dataclass
class Inquiry:
    """A closer look at a signal. `rows` end with its window, and `before` is the baseline."""

    signal: Signal
    baseline: Baseline
    before: Sample
    rows: Sample

    def __post_init__(self) -> None:
        signal, baseline = self.signal, self.baseline
        self.name, self.sign = baseline.names[signal.column], signal.sign
        self.segment, self.normal = (
            baseline.segments[signal.segment],
            baseline.normal.only(signal.column),
        )
        self.level = float(level(baseline.usual[signal.segment], MARGINS)[self.sign, signal.column])
        self.before, self.rows = self.before.within(self.segment), self.rows.within(self.segment)
        self.end = (int(self.rows.time[-1]) // PERIOD + 1) * PERIOD
        window = self.rows.time >= self.rows.periods_before(self.end, signal.periods)
        hits, among = _marks(self.rows, self.name, self.normal, self.sign)
        self.code = int(np.bincount(self._codes(self.rows)[window & hits]).argmax())
        values = self._codes(self.rows)[window]
        if self.sign in _OF_SIZE and np.mean(values[values >= FIRST_TEXT] == self.code) > 0.75:
            self.sign = Sign.STUCK
        (hits, among), usual = self._shown(self.rows), self._share(self.before)
        # The likeliest start leaves the most hits after it, and the fewest before.
        midway = (hits[window].sum() / among[window].sum() + usual) / 2
        first = int((hits - midway * among)[::-1].cumsum()[::-1].argmax())
        first = int(window.argmax()) if signal.is_run else first
        first += int(hits[first:].argmax())
        self.start = int(self.rows.time[first])
        self.after = self.rows.take(np.arange(first, len(hits)))

    def is_timeout(self) -> bool:
        """With few events in a period, a short one can seem to fill three."""
        return bool(self.after.time[self._shown(self.after)[0]][-1] - self.start < _TIMEOUT)

    def is_chance(self) -> bool:
        """Repeats come in runs, so a stuck value is held against that value's own usual share."""
        if self.signal.sign != Sign.STUCK:
            return False
        share, usual = self._share(self.after), max(self._share(self.before), 1 / len(self.before))
        evidence = self._shown(self.after)[1].sum() * divergence(np.array(share), usual)
        margin = MARGINS[Sign.STUCK if usual < _RARE else Sign.DEFAULT]
        return bool(share < usual + (1 - usual) * margin or evidence < 2.5 * SURE)

    def is_addition(self) -> bool:
        """A new category is a break only where it has taken the place of another."""
        if self.sign != Sign.NEW:
            return False
        before, after = (
            own[own >= FIRST_TEXT] for own in map(self._codes, (self.before, self.after))
        )
        expected = np.bincount(before, minlength=2**16) / max(len(before), 1) * len(after)
        expected /= self.signal.traffic
        least = max(SURE, np.count_nonzero(after == self.code) / 3)
        return not (
            (expected >= least) & (np.bincount(after, minlength=2**16) < expected / 10)
        ).any()

    def is_release(self) -> bool:
        """The build of the model that shows it has never been otherwise."""
        earlier = concat([self.before.rows, self.rows.rows.take(self.rows.time < self.start)])
        rows = replace(self.rows, rows=concat([earlier, self.after.rows]))
        builds, (hits, among) = self._builds(rows), self._shown(rows)
        is_earlier = np.arange(len(rows)) < len(earlier)
        names, counts = np.unique(builds[hits & ~is_earlier], return_counts=True)
        its_own = builds == names[counts.argmax()]
        if self.signal.is_run:
            # A young build's sample may lack a rare value by chance, but the run began only now.
            lately = rows.time >= self.rows.periods_before(self.start // PERIOD * PERIOD, 3)
            return not its_own[is_earlier & lately].all()
        own = is_earlier & among & its_own
        midway = (self._share(self.after) + self._share(self.before)) / 2
        return bool(own.sum() < 2 * QUORUM or hits[own].mean() > midway)

    def placed(self, before: Sample, rows: Sample) -> "Inquiry":
        """On a thin stream, chance decides whether a break shows first in a segment or in all
        events. So each segment is held against the rest, in the samples of all events."""
        if self.signal.is_run or Sign.STUCK in (self.sign, self.signal.sign):
            return self
        after = rows.take(rows.time >= self.start)
        (hits, among), share = self._shown(after), self._share(after)
        gains, place = {}, self.signal.segment
        for other, segment in enumerate(self.baseline.segments):
            inside = after.is_in(segment)
            if not len(rest := hits[among & ~inside]):
                continue
            if inside[hits][-1] and rest.mean() < min(self.level, share / 5):
                sides = hits[among & inside], rest
                gains[other] = sum(len(own) * divergence(own.mean(), share) for own in sides)
            elif other == place and rest.mean() > max(self.level, self._share(self.after) / 3):
                usual = self.baseline.usual[0, self.sign, self.signal.column]
                place = 0 if len(rest) * divergence(rest.mean(), usual) > SURE else place
        if not place and gains and max(gains.values()) > SURE:
            place = max(gains, key=gains.__getitem__)
        return Inquiry(self.signal._replace(segment=place), self.baseline, before, rows)

    def confirmed(self, patience: int) -> Break:
        usual, share = self._share(self.before), self._share(self.after)
        whose = f"{self.segment.value}'s " if self.segment else ""
        return Break(
            name=self.name,
            sign=self.sign,
            code=self.code,
            segment=self.segment,
            start=self.start,
            found=self.end,
            evidence=self.signal.evidence,
            periods=self.signal.periods,
            normal=self.normal,
            level=(usual + share) / 2 if self.sign == Sign.STUCK else self.level,
            usual=usual,
            share=share,
            message=f"{self.name} is {self._what()} in {percent(share)} of {whose}"
            f"{_AMONG.get(self.sign, 'values')} {since(self.start)}, against {percent(usual)}",
            quiet_until=self.start + patience,
        )

    def _what(self) -> str:
        value = self.rows.value(self.name, self.code)
        times = FACTOR if self.normal.varies[0] else FACTOR**2
        retyped = "a number, not text," if self.normal.is_text[0] else "text, not a number,"
        return {
            Sign.MISSING: "missing",
            Sign.RETYPED: retyped,
            Sign.LARGER: f"over {times} times its usual size",
            Sign.SMALLER: f"under 1/{times} of its usual size",
            Sign.NEW: "a new value" if value is None else f"a new value, such as {spelled(value)},",
        }.get(self.sign, "stuck at one text" if value is None else f"stuck at {spelled(value)}")

    def _codes(self, rows: Sample) -> Codes:
        return rows.codes([self.name])[:, 0]

    def _shown(self, rows: Sample) -> tuple[Bools, Bools]:
        return _marks(rows, self.name, self.normal, self.sign, self.code)

    def _share(self, rows: Sample) -> float:
        hits, among = self._shown(rows)
        return float(hits.sum() / max(among.sum(), 1))

    def _builds(self, rows: Sample) -> Array:
        """Without versions, a new build is known by its new inputs."""
        if ((versions := rows.values_of(VERSION)) != "").any():
            return versions
        known = (self.before.codes(rows.names) >= FIRST_TEXT).any(axis=0)
        return np.asarray((rows.codes(rows.names)[:, ~known] >= FIRST_TEXT).any(axis=1))


def _latest_sums(by_period: Array) -> Floats:
    return np.convolve(by_period, np.ones(SLOW))[: len(by_period)]


def _marks(
    rows: Sample, name: str, normal: Normal, sign: Sign, code: int = 0
) -> tuple[Bools, Bools]:
    """Once it is known which `code` has stuck, that is the sign."""
    hits, among = split(normal.marks(codes := rows.codes([name]), rows.time))
    is_known = code and sign == Sign.STUCK
    return codes[:, 0] == code if is_known else hits[:, sign, 0], among[:, sign, 0]
