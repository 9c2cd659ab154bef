"""What a lull in one kind of label means, while the feed as a whole goes on.

If the model explains it, nothing. If the feed does, it is a gap: final figures wait, and once it
is overdue there is a doubt. Where the data cannot tell, nobody is paged: the figures wait for a
silence to end, and for misses that only thinned, a dip, their intervals hold either.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from monitor.arrays import quotient
from monitor.events.messages import topic_of
from monitor.events.policy import Policy
from monitor.events.progress import Dip, Gap, Misses, Position, Progress
from monitor.labels.cause import evidence_for_feed
from monitor.labels.delays import Delays, Wait
from monitor.labels.flow import Flow, Traffic
from monitor.labels.ledger import LabelHour
from monitor.labels.lulls import Lull, lulls
from monitor.labels.matching import Loss, rise_in_unmatched
from monitor.labels.maturity import FEWEST_LABELS
from monitor.labels.onset import late_onset
from monitor.labels.shortfall import (
    CERTAIN,
    LIKELY,
    LUCK,
    SCARCE,
    SUSPECT,
    THINNED,
    WOBBLE,
    at_most,
)
from monitor.summaries.tables.cohorts import Count
from monitor.time import DAY, UNDATED, WEEK

_NAMES = {Count.MISSED: "misses", Count.CAUGHT: "catches", Count.FALSE_ALARM: "false_alarms"}
_NEVER_PERFECT = 0.1
"""Even a far better model keeps about this share of its misses, so each that fails to come counts
a little against it."""


class Gaps:
    """Looks again whenever another cohort has closed, or the past has changed."""

    def __init__(self, delays: Delays, hours: Sequence[LabelHour]) -> None:
        self._delays, self._hours, self._heard_until = delays, hours, UNDATED
        self._key: object = None
        self._gaps: dict[str, tuple[Gap, ...]] = {}
        self._dips: dict[str, tuple[Dip, ...]] = {}
        self._onsets: dict[str, int] = {}

    def joined(self, positions: Mapping[str, Position], hours: Sequence[LabelHour]) -> None:
        """Every label that was read is counted. With no more to read, a topic that is behind the
        others is silent. Each of several sources has its own rhythm and its own alert."""
        self._hours, topics = hours, self._delays.config.label_topics
        read = all(at.lag == 0 for name, at in positions.items() if topic_of(name) in topics)
        if read and self._delays.config.sole_source:
            self._heard_until = self._delays.extent.last_label

    def added_to(self, progress: Progress) -> Progress:
        if not (maturity := progress.maturity):
            return replace(progress, gaps={}, dips={}, labelled_from={})
        delays, read = self._delays, max(progress.label_watermark, self._heard_until)
        now = delays.labelled_until(replace(progress, label_watermark=read))
        # Labels for predictions that have not been read are unmatched too.
        matchable = min(now, progress.watermark // delays.step * delays.step)
        if (key := (now, matchable, maturity, delays.revision, len(self._hours))) != self._key:
            self._key, self._gaps, self._dips, self._onsets = key, {}, {}, {}
            rise = rise_in_unmatched(self._hours, matchable)
            for model in delays.models:
                if not (cells := delays.cells_of(model)):
                    continue
                traffic = Traffic(delays, model, cells, maturity)
                found = [*_find(traffic, rise, now)]
                if onset := late_onset(traffic):
                    self._onsets[model] = onset
                if gaps := tuple(own for own in found if isinstance(own, Gap)):
                    self._gaps[model] = gaps
                if dips := tuple(own for own in found if isinstance(own, Dip)):
                    self._dips[model] = dips
        return replace(progress, gaps=self._gaps, dips=self._dips, labelled_from=self._onsets)


def _find(traffic: Traffic, rise: Loss | None, now: int) -> Iterator[Gap | Dip]:
    """In the labels that came before `now`, which is on the grid of cohorts."""
    delays, first = traffic.delays, int(traffic.cohorts[0])
    if rise and _ids_changed(traffic, rise, now):
        start, end, labels = rise
        overdue = start + delays.step
        yield Gap(kind="unmatched", start=start, end=end, overdue=overdue, missing=round(labels))
    # Where silence is legitimate, a false alarm needs no label.
    needless = Policy.of(delays.config).silence_is_legit
    for kind in (own for own in _NAMES if not (needless and own == Count.FALSE_ALARM)):
        wait = delays.waits(traffic.model).setdefault(_NAMES[kind], Wait(first, first))
        flow, judged_until = Flow(traffic, kind, now, now), 0
        for lull in lulls(flow, wait, now):
            for found in _judge(flow, lull, now) if lull.start >= judged_until else ():
                judged_until = (lull.end or now) if isinstance(found, Gap) else judged_until
                yield found


def _ids_changed(traffic: Traffic, rise: Loss, now: int) -> bool:
    """Whether the model lacks those labels. If not, they are for traffic that it never scored."""
    start = rise.start // traffic.delays.step * traffic.delays.step
    for kind in Count.MISSED, Count.CAUGHT:
        flow = Flow(traffic, kind, start, start)
        due, came = flow.since(rise.end or now)
        expected = flow.final @ due
        lacking = flow.shortfall(came.sum(), expected, below=1 - 3 * WOBBLE) >= LIKELY
        if lacking and rise.labels > (expected - came.sum()) / 2:
            return True
    return False


def _judge(present: Flow, lull: Lull, now: int) -> Iterator[Gap | Dip]:
    """Are labels lacking at all? If so, is the feed surely to blame, or may it be?"""
    traffic, kind, (start, end, _) = present.traffic, present.kind, lull
    flow, until = Flow(traffic, kind, start, start), end or now
    flow.unit = max(flow.unit, present.unit)  # Later labels show better how large the bursts are.
    due, arrived = flow.since(until)
    came, expected = float(arrived.sum()), float(flow.final @ due)
    silent, evidence = came <= SCARCE * expected, flow.shortfall(came, expected, THINNED)
    # The last step that had labels may have had only some.
    pause = Gap(kind=_NAMES[kind], start=start - traffic.delays.step, end=end)
    if evidence < (CERTAIN if end else SUSPECT if silent else LIKELY):
        if kind == Count.MISSED and not (end or came) and _may_be_due(flow, expected, now):
            yield pause
        return

    by_age, by_others = evidence_for_feed(flow, until, now)
    # A part of the missed fraud can end with no more being caught.
    of_the_feed = by_age + (by_others if silent else min(by_others, 0))
    lasting = not end and now - start > min(traffic.maturity, WEEK) and flow.cohorts[-1] >= start
    # Nobody should have to wait for ever for a witness.
    suspicion = (lasting and not came) * min(_NEVER_PERFECT * expected / flow.unit, LIKELY)
    lost = _still_lacking(flow, lull, now) > (expected - came) / 2

    # A silence has one start. That of a partial loss is the best of many, which favours the feed.
    enough = LIKELY if silent else LIKELY + SUSPECT
    if evidence >= CERTAIN and of_the_feed + suspicion >= enough and (silent or lost):
        overdue = _overdue(lull, traffic.maturity, now, silent)
        yield replace(pause, overdue=overdue, missing=round(expected - came) if lost else 0)
        return
    # A better model leaves a trickle too, and that has no end to wait for.
    if silent and of_the_feed > -LIKELY and not (lasting and came):
        yield pause
        if not end:
            return
    if kind == Count.MISSED and lost and of_the_feed + suspicion > -(LIKELY if silent else SUSPECT):
        yield _dip(flow, lull)


def _still_lacking(flow: Flow, lull: Lull, now: int) -> float:
    """Of the labels from before the lull's end. A backlog comes soon after the feed is back, so
    they get as long again as the lull lasted."""
    until = lull.end or now
    due, came = flow.since(min(2 * until - lull.start, now))
    return float((flow.final * due - came)[flow.cohorts < until].sum())


def _overdue(lull: Lull, maturity: int, now: int, silent: bool) -> int | None:
    """None if the lull has not lasted until then."""
    start, end, overdue = lull
    if not silent:  # The rest may come in a weekly export.
        overdue = max(overdue, start + min(maturity, WEEK + DAY))
    return overdue if overdue < (end or now) else None


def _dip(misses: Flow, lull: Lull) -> Dip:
    traffic, usual = misses.traffic, misses.final.sum()
    catches = Flow(traffic, Count.CAUGHT, lull.start, lull.start)

    def per(final: float, known: float) -> float:
        return at_most(float(quotient(usual, final)), misses.total, known, misses.unit)

    former = Misses(per_catch=per(catches.final.sum(), catches.total))
    if catches.total < FEWEST_LABELS and Policy.of(traffic.delays.config).stops_flagged:
        former = Misses(per_event=per(traffic.volume.sum(), traffic.volume.sum()))
    return Dip(lull.start - traffic.maturity, lull.end, former)


def _may_be_due(misses: Flow, expected: float, now: int) -> bool:
    """Too few misses to prove a stop are too few to rule one out. The windows wait if some would
    be due at the highest rate that the past allows, unless all labels are a mere handful."""
    traffic, caught = misses.traffic, Flow(misses.traffic, Count.CAUGHT, now, now)
    if len(caught.arrivals) < FEWEST_LABELS:
        return False
    if not misses.total:  # In the end, the doubt `misses_unseen` takes over.
        mature = caught.known(now)[caught.cohorts < now - traffic.maturity].sum()
        return Policy.of(traffic.delays.config).silence_is_legit and mature < LUCK * caught.unit
    return expected * (1 + 2 * misses.unit / misses.total) >= SUSPECT
