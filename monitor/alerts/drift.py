"""Drift of one figure from its baseline, in the total, a canary and every segment at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.alerts.baseline import Change, Normal, Periods
from monitor.alerts.causes import mix_fields, responsible
from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.drift_state import Alarm, DriftState
from monitor.alerts.measures import FRAUD_MARGINS, Measure
from monitor.alerts.timelines import CANARY, TOTAL
from monitor.alerts.watch import Watch
from monitor.arrays import Floats, quotient
from monitor.events.batch import Outcome
from monitor.summaries.tables.periods import LONG_MATURITY
from monitor.time import DAY, HOUR, WEEK


@dataclass(frozen=True)
class Drift:
    """A detector. `drifts.py` says what each kind makes of its alarms."""

    alert: str
    measure: Measure
    change: Change = Change()  # noqa: RUF009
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
        if not view.undated and self.measure.applies(view):
            yield from Watch(self, state, view).step()

    def period(self, view: View) -> int:
        return DAY if self.measure.delay(view) > LONG_MATURITY else HOUR

    def measures(self, view: View) -> list[Measure]:
        return [self.measure]

    def fields(self, state: DriftState, view: View) -> Floats:
        fields = mix_fields(view, state.sums)
        return fields if self.given_mix else fields[:, :0]

    def read(
        self, watch: Watch, measure: Measure, start: int, end: int, days_until: int
    ) -> Periods:
        """Hour by hour."""
        cells = watch.view.record.cells(start, end, days_until, once=self.change.crowds)
        sums = measure.read(cells, watch.view)
        starts, factor = np.arange(start, end, HOUR), np.ones(len(sums.harm))
        unit = quotient(sums.harm2[:, TOTAL], np.abs(sums.harm[:, TOTAL]))
        weight = quotient(sums.exposure2[:, TOTAL], sums.exposure[:, TOTAL])
        if measure is FRAUD_MARGINS:
            # In units of the legitimate events' own margin, so that rescaling changes nothing.
            passed = [Outcome.TN, Outcome.UNLABELLED_PASSED]
            count, margin = (cells[name][passed, :, TOTAL].sum(0) for name in ("weight", "margin"))
            factor = -quotient(count, -margin)
        return Periods(starts, starts * 0 + HOUR, sums.harm, sums.exposure, unit, weight, factor)

    def blame(self, watch: Watch, alarm: Alarm, normal: Normal) -> int:
        among = mix_fields(watch.view, watch.state.sums).sum(axis=1) > 0
        among[CANARY] = True
        if column := responsible(alarm.tally, normal, np.sign(alarm.size), among):
            return column
        harm, expected, exposure = alarm.tally[:, TOTAL]
        moved = np.sign(alarm.size) * (harm - expected) / self.change.least
        return TOTAL if moved > exposure * normal.variance[TOTAL] else alarm.column

    def review(self, watch: Watch, alarm: Alarm) -> bool:
        """At its opening and at each midnight. False dismisses one that is about to open."""
        alarm.pages = True
        return True

    def findings(self, watch: Watch, alarm: Alarm) -> Iterator[Finding]:
        raise NotImplementedError
