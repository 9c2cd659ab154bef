"""Mature events that never get some kind of label, so that silence is not what the settings say."""

from collections.abc import Iterator

import numpy as np

from monitor.arrays import Floats
from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.doubt import ALWAYS
from monitor.events.batch import Outcome, Truth
from monitor.events.messages import topic_of
from monitor.labels.maturity import FEWEST_LABELS
from monitor.labels.shortfall import CERTAIN, LUCK, dispersion, shortfall
from monitor.metrics.binary.curve import Curve
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.summaries.table import Series
from monitor.time import DAY

_NEGLIGIBLE = 0.1
"""Events without a label, for each known fraud."""
_NEXT_TO_NONE = 0.05
"""Of the labels that are expected."""
_FLAGGED_TO_A_MISS = 5
"""Roughly, at a usual recall. It turns LUCK, which counts flagged events, into misses."""
_LEGIT = "If no label means legitimate, set labels.unlabelled=legit, labels.flagged and maturity."


def _only_frauds(context: Context, legit: Floats, frauds: Floats, silent: Floats) -> Span | None:
    """The period in which some events got no label, and the others no label but fraud."""
    if context.policy.silence_is_legit:
        return None
    cut = int(np.flatnonzero(legit).max(initial=-1)) + 1
    since = frauds[cut:].sum()
    fewest = 1 if context.policy.only_frauds else FEWEST_LABELS
    if since < fewest or silent[cut:].sum() <= since * _NEGLIGIBLE:
        return None
    if not cut:
        return ALWAYS
    others = (legit + silent)[:cut]
    due = legit.sum() * silent[cut:].sum() / others.sum()
    stopped = shortfall(0, due, legit.sum()) >= CERTAIN * dispersion(legit[:cut], others)
    return Span(int(context.mature.starts[cut])) if stopped else None


@check(Fact.PASSES)
def passes_unlabelled(context: Context) -> Iterator[Grounds]:
    """Events that were not flagged only ever get fraud labels, under `unlabelled: unknown`."""
    _, count = context.mature
    legit, silent = count[Outcome.TN], count[Outcome.UNLABELLED_PASSED]
    if period := _only_frauds(context, legit, count[Outcome.FN], silent):
        yield Grounds(
            "Events that were not flagged get fraud labels, but none that says legitimate, so the "
            f"labelled events do not stand for all. {_LEGIT}",
            period,
        )


@check(Fact.FALSE_ALARMS)
def false_alarms_unlabelled(context: Context) -> Iterator[Grounds]:
    """Flagged events only ever get fraud labels, under `unlabelled: unknown`."""
    _, count = context.mature
    catches, silent = count[Outcome.TP], count[Outcome.UNLABELLED_FLAGGED]
    telling = catches.sum() >= LUCK or not count[Outcome.TN].any()
    if telling and _only_frauds(context, count[Outcome.FP], catches, silent) == ALWAYS:
        yield Grounds(
            f"{catches.sum():,.0f} flagged events are labelled as fraud, {silent.sum():,.0f} have "
            f"no label, and none is labelled as legitimate: precision would read 1. {_LEGIT}"
        )


@check(Fact.MISSES)
def misses_unseen(context: Context) -> Iterator[Grounds]:
    """Many frauds were caught and none was missed, where misses could be yet to come."""
    (starts, count), config, progress = context.mature, context.config, context.progress
    gaps = progress.gaps_of(context.model)
    if waiting := any(gap.kind == "misses" and not (gap.overdue or gap.end) for gap in gaps):
        # The final windows wait for them, and must not do so for ever without a word.
        starts, count = context.until(context.delays.last_label - (progress.maturity or 0))
    reported = np.flatnonzero(count[Outcome.FN])
    catches = count[Outcome.TP, reported.max(initial=-1) + 1 :].sum()
    # From more misses than these, it can be told when they stop.
    misses = count[Outcome.FN].sum()
    bursts = dispersion(count[Outcome.TP], count.sum(axis=0))
    enough_misses = misses >= FEWEST_LABELS * bursts and not waiting
    # Each earlier miss makes a long run of catches likelier, and so do bursts.
    if enough_misses or catches < LUCK * (misses / _FLAGGED_TO_A_MISS + bursts / 2):
        return
    silent = count[Outcome.UNLABELLED_PASSED].sum() > catches * _NEGLIGIBLE
    # On a topic that is joined upstream, a miss is not even an event until it is known.
    upstream = not (misses or config.labels or config.maturity) and starts[-1] - starts[0] >= DAY
    live = any(topic_of(name) in config.kafka.topics for name in progress.positions)
    if silent or (upstream and live):
        yield Grounds(
            f"{catches:,.0f} frauds in a row were caught, and no missed one has been reported: "
            "recall would read 1. Check that chargebacks are among the labels, and set maturity "
            "to how long they take."
        )


@check(Fact.UNBLOCKED | Fact.STOPS)
def flagged_unlabelled(context: Context) -> Iterator[Grounds]:
    """Flagged events, or those with the highest scores, get no labels: they seem to be stopped."""
    _, count = context.mature
    silent = count[Outcome.UNLABELLED_FLAGGED].sum()
    if not context.policy.silence_is_legit or silent < LUCK:
        return
    labelled = count[[Outcome.TP, Outcome.FP]].sum()
    misses = count[Outcome.FN].sum()
    by_chance = misses * silent / (count[Outcome.UNLABELLED_PASSED].sum() + misses + 1)
    never = misses >= LUCK / _FLAGGED_TO_A_MISS
    if labelled:
        never = shortfall(labelled, by_chance, misses) >= CERTAIN
    if stopped := silent if never else _silent_at_the_top(context, silent + labelled):
        yield Grounds(
            f"{stopped:,.0f} mature flagged events have had next to no label, while events with "
            "lower scores prove to be fraud. If such events are stopped, set labels.flagged="
            "blocked, or mark those that are in fields.blocked."
        )


def _silent_at_the_top(context: Context, flagged: float) -> float:
    """How many of the highest scores have far fewer labels than as many just below them."""
    scores = context.totals[context.final]["scores"]
    scores = scores.renamed(lambda own: own if own == Series(context.model) else None)
    curve = Curve(scores and scores.take(scores["truth"] != Truth.WITHHELD), 1)
    events = curve.bins("events")[0].cumsum()
    labels = events - curve.bins("events", Truth.UNLABELLED)[0].cumsum()
    for top in np.flatnonzero((events >= LUCK) & (events <= flagged))[::-1]:
        below = min(int(np.searchsorted(events, 2 * events[top])), len(events) - 1)
        found = labels[below] - labels[top]
        expected = found * events[top] / max(events[below] - events[top], 1)
        if (
            labels[top] < expected * _NEXT_TO_NONE
            and shortfall(labels[top], expected, found) >= 2 * CERTAIN
        ):
            return float(events[top])
    return 0.0
