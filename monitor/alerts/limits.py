"""Fixed limits on recall, the cost and the flag rate, held against a window's whole interval."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.measures import COST, FLAGS, MISSES, PASSES, Measure, Sums
from monitor.alerts.sequential import SHARE
from monitor.arrays import Bools, Floats, Ints, ratio
from monitor.config.settings import Alerts
from monitor.metrics.bursts import Dispersion
from monitor.metrics.intervals import Interval, proportion_interval
from monitor.state.cache import Cache
from monitor.summaries.table import between
from monitor.time import DAY, HOUR, MINUTE, UNDATED, parse_duration


class LimitState(Cache):
    judged_until: int = UNDATED
    breach: float | None = None
    """While the alert holds: the harm per exposure when it last crossed the limit."""
    has_data: bool = False


@dataclass(frozen=True)
class Limit:
    alert: str
    measure: Measure
    setting: Callable[[Alerts], float | None]
    state_type = LimitState
    version = 1

    def readiness(self, state: LimitState, view: View) -> dict[str, Readiness]:
        if self._limit(view) is None:
            return {}
        return {self.alert: "watching" if state.has_data else "too_little_data"}

    def step(self, state: LimitState, view: View) -> Iterator[Finding]:
        limit = self._limit(view)
        period = _period(view)
        closed = max(self.measure.closed_until(view) // period * period, UNDATED)
        if limit is None:
            state.breach, state.judged_until = None, closed
            return
        # A burst followed by silence never closes its minute, so the open one is judged too.
        peek = not self.measure.delay(view) and (view.progress.caught_up or view.progress.finished)
        if view.timelines.latest < state.judged_until or not (peek or closed > state.judged_until):
            return
        ends, sums = self._windows(view, state.judged_until, closed + peek * period)
        if len(ends):
            state.judged_until = min(closed, int(ends[-1]))
            state.has_data = bool(sums.exposure[-1] > 0)
            yield from self._judge(state, view, limit, ends, sums)

    def _limit(self, view: View) -> float | None:
        return self.setting(view.settings.alerts) if view.timelines.task == "binary" else None

    def _windows(self, view: View, after: int, until: int) -> tuple[Ints, Sums]:
        """The window that ends with each period that has events."""
        period, window = _period(view), parse_duration(view.settings.alerts.window)
        grain = HOUR if window >= DAY else period
        rows = between(view.timelines.totals, (after - window) // grain * grain, until)
        starts, sums = self.measure.by_period(rows, period, view)
        last = np.flatnonzero(starts >= after)
        ends = np.where(starts[last] > UNDATED, starts[last] + period, UNDATED)
        first = np.searchsorted(starts, (ends - window) // grain * grain)
        return ends, Sums(*_range_sums(np.array(sums), first, last + 1))

    def _judge(
        self, state: LimitState, view: View, limit: float, ends: Ints, sums: Sums
    ) -> Iterator[Finding]:
        value = ratio(sums.harm, sums.exposure)
        lower, upper = self._interval(sums, view, Dispersion())
        most = self.measure.harm_of(limit)
        if state.breach or (lower > most).any():  # Elsewhere a wider interval changes nothing.
            lower, upper = self._interval(sums, view, self._dispersion(view, ends))
        latest = np.maximum.accumulate(np.where(lower > most, np.arange(len(ends)), -1))
        breach = np.where(latest >= 0, value[latest], state.breach or np.nan)
        breaches = np.flatnonzero(lower > most)
        recoveries = np.flatnonzero(has_recovered(value, upper, most, breach))
        delay = self.measure.delay(view)

        def finding(index: int, resolution: str | None = None) -> Finding:
            state.breach = None if resolution else float(breach[index])
            return Finding(
                alert=self.alert,
                time=int(ends[index]) + delay,
                delay=delay,
                resolution=resolution,
                pages=True,
                baseline=limit,
                current=self.measure.shown(breach[index], 1.0),
            )

        at = 0
        while True:
            turns = recoveries if state.breach else breaches
            if (turn := np.searchsorted(turns, at)) == len(turns):
                break
            at = int(turns[turn])
            yield finding(at, "recovered" if state.breach else None)
        if state.breach:
            yield finding(len(ends) - 1)

    def _dispersion(self, view: View, ends: Ints) -> Dispersion:
        bursts, window = view.delays.bursts(view.model), parse_duration(view.settings.alerts.window)
        hours, hour = np.unique((ends - 1) // HOUR * HOUR + HOUR, return_inverse=True)
        each = np.array([bursts.dispersion(end - window, end) for end in hours.tolist()])
        return Dispersion(*each[hour].T)

    def _interval(self, sums: Sums, view: View, bursts: Dispersion) -> Interval:
        if self.measure.family is SHARE:
            dispersion = bursts.recall if self.measure.needs_labels else bursts.precision
            return proportion_interval(sums.harm, sums.exposure, sums.exposure2 * dispersion)
        miss = view.settings.cost.false_negative.fixed or 1.0
        one_more = miss * ratio(sums.exposure2, sums.exposure)
        return bursts.cost_interval(sums.harm, sums.harm2, sums.exposure, one_more)


def has_recovered(harm: ArrayLike, upper: ArrayLike, limit: float, breach: ArrayLike) -> Bools:
    """A window that has merely emptied is within any limit, so it must also rule out the breach."""
    return np.less_equal(harm, limit) & np.less(upper, breach)


def _period(view: View) -> int:
    return HOUR if (view.progress.maturity or 0) > HOUR else MINUTE


def _range_sums(columns: Floats, start: Ints, stop: Ints) -> Floats:
    """`columns[:, start:stop].sum(1)` for each range. Nothing is subtracted, so a huge loss leaves
    no trace once it is out of the range.

    >>> _range_sums(np.array([[1e30, 1, 2, 3]]), np.array([1, 2]), np.array([4, 3])).tolist()
    [[6.0, 2.0]]
    """
    total, length, width = np.zeros((len(columns), len(start))), stop - start, 1
    while width <= length.max(initial=0):
        used = (length & width) > 0
        total[:, used] += columns[:, start[used]]
        start = start + width * used
        columns = columns[:, :-width] + columns[:, width:]
        width *= 2
    return total


RECALL_FLOOR = Limit("recall_floor", MISSES, lambda alerts: alerts.min_recall)
COST_CEILING = Limit("cost_ceiling", COST, lambda alerts: alerts.max_cost_per_event)
FLAG_RATE_FLOOR = Limit("flag_rate_floor", PASSES, lambda alerts: alerts.min_flag_rate)
FLAG_RATE_CEILING = Limit("flag_rate_ceiling", FLAGS, lambda alerts: alerts.max_flag_rate)
