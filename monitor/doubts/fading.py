"""Misses that fade out towards the end of the final windows: they may not all have come yet."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.doubts.checks import Context, Grounds, check
from monitor.events.batch import Outcome
from monitor.events.progress import Dip, Misses
from monitor.labels.runs import evidence_of_less
from monitor.labels.shortfall import (
    CERTAIN,
    LIKELY,
    SUSPECT,
    at_most,
    dispersion,
    shortfall,
    stayed_level,
)
from monitor.memo import once
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.time import DAY, format_duration, format_time

_TAIL = 3
"""The slowest labels take about so many times as long as the median."""
_SURGE = 1.5
"""With so many times the usual catches, more has changed than the age of the labels."""


class _Fade(NamedTuple):
    start: int
    longer: int
    """By how much the labels seem to take longer than the maturity."""
    missed: float
    usual: float
    dip: Dip
    sure: bool


@check(Fact.MISSES)
def misses_immature(context: Context) -> Iterator[Grounds]:
    """Misses fade out towards the end while catches do not, as in an export joined beforehand."""
    if (fade := _fade(context)) and fade.sure:
        enough = -(-(fade.longer + (context.progress.maturity or 0)) // DAY) * DAY
        yield Grounds(
            f"Since {format_time(fade.start)} there are {fade.missed:,.0f} missed frauds where "
            f"{fade.usual:,.0f} are usual, and catches have not risen to match: their labels seem "
            f"yet to come. Set maturity to how long they take, such as {format_duration(enough)}.",
            Span(fade.dip.start),
        )


def dips_of(context: Context) -> tuple[Dip, ...]:
    """Those that the labels' ages show, and a fade that is too faint for a doubt."""
    fade = _fade(context) if context.task == "binary" and context.over_time("outcomes") else None
    return context.progress.dips.get(context.model, ()) + ((fade.dip,) if fade else ())


@once
def _fade(context: Context) -> _Fade | None:
    starts, count = context.mature
    events, misses, catches = count.sum(axis=0), count[Outcome.FN], count[Outcome.TP]
    if not (misses.any() and catches.any()) or context.progress.gaps_of(context.model):
        return None
    cuts, before, after, whole = _cuts(np.array([misses, catches, events]))
    (missed, caught, _), (usually_missed, usually_caught, _) = after, before * after[2] / before[2]
    misses_before, catches_before, _ = before

    # Are misses scarce after any cut?
    # Catches that fall as far mean less fraud, and no change in recall.
    due = usually_missed * np.minimum(caught / usually_caught, 1)
    unit = dispersion(misses, events)
    scarce = shortfall(missed, due, misses_before) / unit
    if scarce.max(initial=0) < SUSPECT:
        return None

    # Do they fade, or step down?
    in_a_step = evidence_of_less(after[::2], whole[::2]) / unit
    cut = in_a_step.argmax()
    # Labels with a fixed delay end in a step too, though they are rarer.
    at_once = in_a_step[scarce > 0].max() - 1
    as_a_fade = max(_on_a_delay_curve(starts, events, misses) / unit, at_once)
    surged = caught[cut] > _SURGE * usually_caught[cut]
    # A step to a lower level, and not to none, is no fade.
    if surged or as_a_fade < max(in_a_step[cut] - LIKELY, LIKELY):
        return None

    # Is it the labels? A better model would have caught what it no longer misses.
    gain, bursts = usually_missed - missed, dispersion(catches, events)
    as_a_model = in_a_step - stayed_level(caught, usually_caught, gain, catches_before, bursts)
    if (of_the_labels := as_a_fade - as_a_model[gain > 0].max()) < -LIKELY:
        return None

    # A stream is looked at again and again, so chance gets more tries.
    certain = scarce.max() >= CERTAIN and of_the_labels >= LIKELY
    sure = of_the_labels >= SUSPECT if context.progress.finished else certain
    start, end = int(starts[cuts[cut]]), int(starts[-1])
    longer = _TAIL * max(end - start, 1)
    misses_then, catches_then = misses_before[cut], catches_before[cut]
    odds = at_most(misses_then / catches_then, misses_then, catches_then, unit)
    dip = Dip(end - longer, None, Misses(odds))
    return _Fade(start, longer, missed[cut], usually_missed[cut], dip, bool(sure))


def _cuts(counts: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Given misses, catches and events by bucket: the buckets that have enough before them to
    compare with, the three sums before each and from it on, and those of all buckets."""
    after = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    before = after[:, :1] - after
    cuts = np.flatnonzero((before[2] >= after[2] / 2) & (before > 0).all(axis=0))
    return cuts, before[:, cuts], after[:, cuts], after[:, 0]


def _on_a_delay_curve(starts: Ints, events: Floats, misses: Floats) -> float:
    """The log-likelihood ratio of the curve that fits best, against a level rate."""
    age = starts[-1] - starts + np.diff(starts).min() / 2
    medians = np.geomspace(age[-1], age[0] / 2, 60)[:, None]
    known = 1 / (1 + (medians / age) ** _TAIL)
    fits = np.log(known) @ misses - misses.sum() * np.log(known @ events / events.sum())
    return float(fits.max())
