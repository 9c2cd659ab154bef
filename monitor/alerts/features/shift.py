"""`feature_shift`: one episode for as long as any of a model's inputs is broken."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, groupby

import numpy as np
from msgspec import field

from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.features.baseline import Baseline, Spoilt
from monitor.alerts.features.breaks import SURE, Break, Inquiry
from monitor.alerts.features.signals import Signal, find_signals
from monitor.alerts.features.suspects import breaks_matter, ranked
from monitor.alerts.measures import within
from monitor.events.features.sample import PERIOD
from monitor.metrics.features.sample import Sample
from monitor.state.cache import Cache
from monitor.state.schema import Suspect
from monitor.summaries.history import FOREVER
from monitor.summaries.table import Series
from monitor.summaries.tables.features import DENSE_PERIODS
from monitor.time import DAY, HOUR, UNDATED

ALERT = "feature_shift"
_FOUND_WITHIN = 3 * HOUR
"""A baseline ends this much earlier, so that it holds no break that is yet to be found."""
_REVIEW_EVERY = HOUR // 2
_HABIT = 60 * DAY
"""For how long an input's ways are remembered."""
_SCORES_MOVED = 0.08
"""The share of scores that have crossed some level. Less comes of an ordinary change of mix."""


class ShiftState(Cache):
    until: int = UNDATED
    since: int = UNDATED
    """What came before has been declared to be no longer normal."""
    day: int = UNDATED
    """That the baseline is for."""
    baseline: Baseline | None = None
    breaks: dict[str, Break] = field(default_factory=dict)
    spoilt: list[Spoilt] = field(default_factory=list)
    pages: bool = False
    told: list[str] = field(default_factory=list)
    """The breaks that the episode is about."""
    suspects: tuple[Suspect, ...] = ()
    shared: dict[str, int] = field(default_factory=dict)
    """When each was last seen to be: a dry week does not show that events share the weather."""


class FeatureShift:
    state_type, version = ShiftState, 3

    def readiness(self, state: ShiftState, view: View) -> Mapping[str, Readiness]:
        ready = state.baseline or state.breaks
        return {ALERT: "watching" if ready else "learning"} if view.config.features else {}

    def step(self, state: ShiftState, view: View) -> Iterator[Finding]:
        if not view.config.features:
            state.breaks, state.told, state.pages = {}, [], False
            return
        until = (view.progress.watermark // PERIOD + view.progress.finished) * PERIOD
        if until <= max(state.until, 0):
            return
        if not (sample := Sample.of(view.timelines.store, view.model)):
            return
        if view.ignored:
            sample = sample.take(~within(sample.time, 1, view.ignored))
        accepted, resolution = view.normal_since(ALERT)
        while (next_row := sample.time.searchsorted(max(state.until, 0))) < len(sample):
            if (start := int(sample.time[next_row]) // PERIOD * PERIOD) >= until:
                break
            if accepted != state.since and accepted < start + PERIOD:
                if state.told:
                    yield Finding(alert=ALERT, time=start, resolution=resolution)
                state.since, state.day, state.pages = accepted, UNDATED, False
                state.breaks, state.told, state.spoilt = {}, [], []
            state.until = min(until, start // DAY * DAY + DAY)
            if start + PERIOD <= accepted < state.until:
                state.until = accepted // PERIOD * PERIOD
            yield from _Stretch(state, view, sample, start).findings()
        state.until = until


class _Stretch:
    """The periods from `start` to the state's `until`, which lie within one day."""

    def __init__(self, state: ShiftState, view: View, sample: Sample, start: int) -> None:
        self.state, self.view, self.sample, self.start = state, view, sample, start
        self.rows = sample.dense(sample.periods_before(start, DENSE_PERIODS - 1), state.until)
        self.periods = np.unique(self.rows.time // PERIOD)
        self._baselines: dict[int, Sample] = {}

    def findings(self) -> Iterator[Finding]:
        state, budget = self.state, self.view.days_per_false_alarm(ALERT)
        if state.day != (day := self.start // DAY * DAY):
            state.day = day
            self._learn(day - _FOUND_WITHIN)
        baseline = state.baseline
        found = find_signals(baseline, self.rows, budget) if baseline else []
        signals = {period: [*own] for period, own in groupby(found, lambda own: own.period)}
        mended = {name: own.mended(self.rows, self.periods) for name, own in state.breaks.items()}
        for period in range(self.periods.searchsorted(self.start // PERIOD), len(self.periods)):
            time = (int(self.periods[period]) + 1) * PERIOD
            for name in [name for name in state.breaks if mended[name][period]]:
                over = state.breaks.pop(name)
                state.spoilt.append(Spoilt(name, over.start, time, over.sign))
            for signal in signals.get(period, ()):
                if baseline and (own := self._inquire(signal, baseline, time)):
                    state.breaks[own.name] = own
                    mended[own.name] = own.mended(self.rows, self.periods)
            told = sorted(name for name, own in state.breaks.items() if own.quiet_until <= time)
            state.suspects = state.suspects if state.told else ()
            changed, state.told = told != state.told, told
            if told and (changed or time % _REVIEW_EVERY == 0):
                yield from self._review(period, changed=changed)
            elif changed:
                state.pages = False
                yield Finding(alert=ALERT, time=time, resolution="recovered")

    def _before(self, end: int) -> Sample:
        if end not in self._baselines:
            rows = self.sample.baseline(end)
            self._baselines[end] = rows.take(rows.time >= self.state.since)
        return self._baselines[end]

    def _learn(self, end: int) -> None:
        state = self.state
        state.spoilt = [own for own in state.spoilt if own.end > end - _HABIT]
        lasting = [Spoilt(name, own.start, FOREVER) for name, own in state.breaks.items()]
        state.shared = {name: seen for name, seen in state.shared.items() if seen > end - _HABIT}
        known = state.spoilt + lasting, state.shared
        state.baseline = baseline = Baseline.of(self._before(end), end, *known)
        if baseline:
            state.shared |= dict.fromkeys(compress(baseline.names, baseline.normal.shared), end)

    def _inquire(self, signal: Signal, baseline: Baseline, time: int) -> Break | None:
        state, name = self.state, baseline.names[signal.column]
        known = state.breaks.get(name)
        # While a break is young, a stronger signal may still tell better where it is.
        if known and (
            signal.evidence <= known.evidence
            or signal.periods > known.periods
            or time - known.start > _FOUND_WITHIN
        ):
            return None
        window = self.periods[signal.period + 1 - signal.periods] * PERIOD
        earlier = [own for own in state.spoilt if own.name == name]
        for own in earlier:
            # What has been mended is not found again, and a release waits for its own baseline.
            if own.end > (baseline.end if own.start == UNDATED else window):
                return None
        samples = self._before(baseline.end), self._latest(signal.period)
        inquiry = Inquiry(signal, baseline, *samples)
        if (
            not inquiry.before
            or inquiry.is_timeout()
            or inquiry.is_chance()
            or inquiry.is_addition()
        ):
            return None
        if not known and inquiry.is_release():
            state.spoilt.append(Spoilt(name, UNDATED, time))
            return None
        # An input that often fails and mends by itself is news only once it outlasts its habit.
        spells = [own.end - own.start for own in earlier if own.sign == inquiry.sign]
        patience = min(2 * max(spells), DAY) if len(spells) > 2 else 0
        return inquiry.placed(*samples).confirmed(patience)

    def _latest(self, period: int) -> Sample:
        first, time = self.periods[max(period + 1 - DENSE_PERIODS, 0)], self.rows.time // PERIOD
        return self.rows.take((time >= first) & (time <= self.periods[period]))

    def _review(self, period: int, *, changed: bool) -> Iterator[Finding]:
        state, time = self.state, (int(self.periods[period]) + 1) * PERIOD
        breaks = sorted(
            (state.breaks[name] for name in state.told), key=lambda own: (-own.evidence, own.name)
        )
        first, last = (pick(own.start for own in breaks) for pick in (min, max))
        is_young = time - last <= _FOUND_WITHIN + _REVIEW_EVERY
        if state.pages and not (changed or is_young):
            return
        before, now = self._before(first), self._latest(period)
        now, baseline = now.take(now.time >= last), state.baseline
        segments = {own.segment for own in breaks}
        events, ordinary = (
            baseline.load(now.traffic, np.array([time - PERIOD])) if baseline else (0, 1)
        )
        moved = bool(events < 2 * ordinary) and any(
            _scores_moved(before, now, own) for own in segments
        )
        if not (changed or is_young or moved):
            return
        broken = [Suspect(own.name, own.segment, own.message, broke=own.start) for own in breaks]
        segment = segments.pop() if len(segments) == 1 else None
        # What has been mended stays a cause of the episode.
        broken += (own for own in state.suspects if own.broke and own.name not in state.told)
        suspects = ranked(broken, before, now, segment, last)
        state.suspects = tuple(replace(own, lasts=own.name in state.told) for own in suspects)
        state.pages |= moved and breaks_matter(suspects)
        worst = next(state.breaks[own.name] for own in state.suspects if own.lasts)
        yield Finding(
            alert=ALERT,
            time=time,
            change_start=first,
            segment=segment,
            baseline=worst.usual,
            current=worst.share,
            pages=state.pages,
            suspects=state.suspects,
        )


def _scores_moved(before: Sample, now: Sample, segment: Series | None) -> bool:
    """Kolmogorov and Smirnov's test, against the same time of other days."""
    if not (now := now.within(segment)):
        return False
    before = before.within(segment)
    alike = (before.time - now.time[0] + HOUR) % DAY < now.time[-1] - now.time[0] + 2 * HOUR
    usual, new = (np.sort(own[~np.isnan(own)]) for own in (before.score[alike], now.score))
    if not (len(usual) and len(new)):
        return False
    levels = np.r_[usual, new]
    shares = [own.searchsorted(levels, "right") / len(own) for own in (usual, new)]
    noise = np.sqrt(SURE / 2 * (1 / len(usual) + 1 / len(new)))
    return bool(np.abs(shares[0] - shares[1]).max() > max(_SCORES_MOVED, noise))


FEATURE_SHIFT = FeatureShift()
