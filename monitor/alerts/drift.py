"""Drift of one figure from its baseline, in the total, a canary and every segment at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from monitor.alerts.baseline import EffectSize, FittedBaseline, Hours
from monitor.alerts.causes import responsible
from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.drift_run import DriftRun
from monitor.alerts.drift_state import Alarm, DriftState
from monitor.alerts.learner import Learner
from monitor.alerts.measures import FRAUD_MARGINS, Measure
from monitor.alerts.timelines import CANARY, TOTAL
from monitor.arrays import Floats, quotient
from monitor.events.batch import Outcome
from monitor.summaries.tables.periods import LONG_MATURITY
from monitor.time import DAY, HOUR, WEEK

_CELLS_AHEAD = 15_000
"""Hours times columns: enough to outweigh the cost of a read, and few enough to stay in cache."""


@dataclass(frozen=True)
class Drift(ABC):
    """A detector. `drifts.py` says what each kind makes of its alarms."""

    alert: str
    measure: Measure
    effect: EffectSize = EffectSize()  # noqa: RUF009
    given_mix: bool = True
    bursty: bool = False
    """One card can raise it."""
    state_type = DriftState
    version = 2

    def readiness(self, state: DriftState, view: View) -> dict[str, Readiness]:
        if not self.measure.applies(view):
            return {}
        if state.ready and self.measure.closed_until(view) - state.last_data < WEEK + DAY:
            return {self.alert: "watching"}
        young = state.judged_until - state.began < WEEK and not view.undated
        return {self.alert: "learning" if young else "too_little_data"}

    def step(self, state: DriftState, view: View) -> Iterator[Finding | int]:
        if view.late and not self.measure.needs_labels:
            view = replace(view, timelines=view.timelines.unlabelled)
        if not view.undated and self.measure.applies(view):
            yield from DriftRun(self, state, view).step()

    def period(self, view: View) -> int:
        return DAY if self.measure.delay(view) > LONG_MATURITY else HOUR

    def measures(self, view: View) -> list[Measure]:
        return [self.measure]

    def fields(self, mix: Floats) -> Floats:
        """Those of the mix that the baseline allows for."""
        return mix if self.given_mix else mix[:, :0]

    def read(
        self, learner: Learner, measure: Measure, start: int, end: int, days_until: int
    ) -> Hours:
        """A backlog is read weeks at a time, as long as those are all by hour or all by day."""
        by_day = days_until > start
        if by_day and (days_until < end or start % DAY or end % DAY):
            return self._read(learner.view, measure, start, end, days_until)
        hours = learner.read_ahead.get((measure, by_day))
        if not (hours and hours.starts[0] <= start and end <= hours.starts[-1] + HOUR):
            ahead = start + _CELLS_AHEAD // len(learner.view.timelines.columns) * HOUR
            until = max(end, start + HOUR, min(ahead, learner.until) // DAY * DAY)
            hours = self._read(learner.view, measure, start, until, until if by_day else start)
            learner.read_ahead[measure, by_day] = hours
        return hours.take(slice(*hours.starts.searchsorted([start, end])))

    def _read(self, view: View, measure: Measure, start: int, end: int, days_until: int) -> Hours:
        cells = view.timelines.cells(start, end, days_until, once=self.effect.crowds)
        sums = measure.read(cells, view)
        starts, factor = np.arange(start, end, HOUR), np.ones(len(sums.harm))
        unit = quotient(sums.harm2[:, TOTAL], np.abs(sums.harm[:, TOTAL]))
        weight = quotient(sums.exposure2[:, TOTAL], sums.exposure[:, TOTAL])
        if measure is FRAUD_MARGINS:
            # In units of the legitimate events' own margin, so that rescaling changes nothing.
            passed = [Outcome.TN, Outcome.UNLABELLED_PASSED]
            count, margin = (cells[name][passed, :, TOTAL].sum(0) for name in ("weight", "margin"))
            factor = -quotient(count, -margin)
        return Hours(starts, starts * 0 + HOUR, sums.harm, sums.exposure, unit, weight, factor)

    def blame(self, learner: Learner, alarm: Alarm, normal: FittedBaseline) -> int:
        among = learner.mix.sum(axis=1) > 0
        among[CANARY] = True
        if column := responsible(alarm.tally, normal, np.sign(alarm.size), among):
            return column
        harm, expected, exposure = alarm.tally[:, TOTAL]
        moved = np.sign(alarm.size) * (harm - expected) / self.effect.least
        return TOTAL if moved > exposure * normal.variance[TOTAL] else alarm.column

    def review(self, learner: Learner, alarm: Alarm) -> bool:
        """At its opening and at each midnight. False dismisses one that is about to open."""
        alarm.pages = True
        return True

    @abstractmethod
    def findings(self, learner: Learner, alarm: Alarm) -> Iterator[Finding]: ...
