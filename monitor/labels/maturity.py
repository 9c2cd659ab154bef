"""How long a label can take, measured from how late labels have come so far."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Bools, Floats, ratio
from monitor.summaries.cohort_grid import delay_bin_edge, delay_bins
from monitor.summaries.table import Table, since
from monitor.summaries.tables.cohorts import Count
from monitor.time import DAY, MINUTE, WEEK

TAIL = 0.01
"""The share of labels that may come after the measured maturity."""
FEWEST_LABELS = 5
"""Fewer late labels than this are strays."""
FIRST_MISS_WITHIN = 30 * DAY
_OUTCOMES = [Count.MISSED, Count.CAUGHT, Count.FALSE_ALARM]
_MIX_VARIES = 3
"""Times, by which an outcome's share of the traffic may differ from one period to another."""


@dataclass(frozen=True)
class Lateness:
    delay: int
    """Nearly all labels so far came within this."""
    misses_seen: bool
    """Nothing hints at a slower kind of miss that is yet to come."""
    traffic: int = 0
    """How late the passed events themselves come, where a join upstream holds them back."""

    def maturity(self, span: int, all_in: Callable[[], bool]) -> int:
        """`span` is the longest delay that could have been seen. While the delays seen come near
        it, or most misses may be yet to come, longer ones must be feared: nothing is mature."""
        if span >= 2 * self.delay and (self.misses_seen or span >= FIRST_MISS_WITHIN or all_in()):
            return self.delay
        return max(self.delay, delay_bin_edge(int(delay_bins(np.array(max(span, MINUTE))))))


def measure(lateness: Table) -> Lateness | None:
    """The slowest outcome of the slowest model. None if labels are prompt."""
    if not lateness or not lateness["bin"].any():
        return None
    usual = _slowest(lateness)
    # A long prompt past, such as a backfill, must not hide that labels are late now.
    recent = _slowest(since(lateness, "week", int(lateness["week"].max()) - WEEK))
    return recent if recent and (not usual or recent.delay > 2 * usual.delay) else usual


def _slowest(lateness: Table) -> Lateness | None:
    counts = np.zeros((len(lateness.series), len(Count), int(lateness["bin"].max()) + 1))
    np.add.at(counts, (lateness["series"], lateness["kind"], lateness["bin"]), lateness["count"])
    # A reversal takes a fraud back at a later age than it came.
    counts = _without_resent(np.maximum(counts, 0))
    at_least = counts[..., ::-1].cumsum(axis=-1)[..., ::-1]
    outcomes = at_least[:, _OUTCOMES]
    late = outcomes[_later_than_traffic(outcomes, at_least[:, [Count.SEEN]]).any(axis=-1)]
    passed = at_least[:, Count.SEEN] - outcomes.sum(axis=1)
    held = passed[_held_back(passed, at_least[:, Count.CAUGHT])]
    if not len(late) + len(held):
        return None
    misses_seen = _misses_seen(counts.sum(axis=(0, 2)))
    return Lateness(max(_tail(late), _tail(held)), misses_seen, _tail(held))


def _tail(at_least: Floats) -> int:
    bins = (at_least > np.maximum(TAIL * at_least[:, :1], 1)).sum(axis=-1).max(initial=0)
    return delay_bin_edge(int(bins) - 1) if bins else 0


def _held_back(passed: Floats, caught: Floats) -> Bools:
    """By model: whether most passed events come after most catches."""
    share, of_catches = (ratio(own, own[:, :1]) for own in (passed, caught))
    enough = np.minimum(passed[:, 0], caught[:, 0]) >= 4 * FEWEST_LABELS
    return np.asarray(enough & (share - of_catches > 0.5).any(axis=-1))


def _without_resent(counts: Floats) -> Floats:
    """Late events with the mix of all traffic are a piece of it that was held up or sent again.
    They bias nothing, so they count as prompt."""
    outcomes, traffic = counts[:, _OUTCOMES], counts[:, [Count.SEEN]]
    kinds = np.concatenate([outcomes, traffic - outcomes.sum(axis=1, keepdims=True)], axis=1)
    usual = traffic * np.nan_to_num(ratio(kinds.sum(axis=-1), traffic.sum(axis=-1)))[..., None]
    noise = 3 * np.sqrt(np.abs(usual))
    alike = (kinds <= _MIX_VARIES * usual + noise) & (kinds >= usual / _MIX_VARIES - noise)
    resent = counts * (alike.all(axis=1) & (kinds[:, -1] > usual[:, -1] / _MIX_VARIES))[:, None]
    rest: Floats = counts - resent
    rest[..., 0] += resent.sum(axis=-1)
    return rest


def _misses_seen(count: Floats) -> bool:
    """Few misses may be only the quickest. So may any number, where no passed event is ever
    declared legitimate: then nothing says that a case is closed."""
    cleared = count[Count.LABELLED] - count[_OUTCOMES].sum()
    return bool(count[Count.MISSED] >= max(FEWEST_LABELS, count[Count.CAUGHT] / 10) and cleared > 0)


def _later_than_traffic(outcomes: Floats, traffic: Floats) -> Bools:
    """Where everything is equally late, as in a shuffled replay, no ratio is biased."""
    total = outcomes[..., :1]
    share = np.nan_to_num(ratio(traffic, traffic[..., :1]))
    excess = outcomes - total * share
    noise = 4 * np.sqrt(total * share * (1 - share))
    later: Bools = (excess > np.maximum(TAIL * total, FEWEST_LABELS - 1)) & (excess > noise)
    return later
