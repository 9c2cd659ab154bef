"""The drift alerts: what each one watches, when it is reason to page, and what it says."""

from collections.abc import Iterator
from dataclasses import dataclass

from monitor.alerts import measures
from monitor.alerts.baseline import EffectSize
from monitor.alerts.causes import Division, divided
from monitor.alerts.detector import Finding, View
from monitor.alerts.drift import Drift
from monitor.alerts.drift_state import Alarm
from monitor.alerts.learner import Learner
from monitor.alerts.measures import COST, FLAGS, FRAUD_MARGINS, Measure
from monitor.alerts.timelines import FIRST_SEGMENT, TOTAL, Cells
from monitor.arrays import ratio
from monitor.events.batch import Outcome
from monitor.time import DAY

LEAST_OWN_COST, LEAST_WORLD_COST = 0.1, 0.35
"""The rise that `cost_rise` needs where the model is at fault, and where it is not."""
WAVE = 1.1
"""So many times the usual flags say that more misses may be due to more fraud."""
_CLEARLY = 1.5
"""A rate that is so many times higher, or lower, is no season's doing."""
_BEYOND_A_WAVE = 5


def division(
    learner: Learner, alarm: Alarm, measure: Measure, column: int | None = None
) -> Division:
    column = alarm.column if column is None else column
    return divided(measure, learner.view, learner.state.sums, alarm.sums, column)


def _parts_are_known(learner: Learner, alarm: Alarm) -> bool:
    """Until labels are in, more fraud cannot be told from more false alarms."""
    if learner.drift.measure.needs_labels:
        return not learner.view.policy.stops_flagged or learner.drift.measure is not COST
    labelled = (
        own[0, : Outcome.TP + 1, TOTAL].sum() / own[0, :, TOTAL].sum()
        for own in (learner.state.sums, alarm.sums)
    )
    return not learner.view.late and min(labelled) > 0.9


def explained(learner: Learner, alarm: Alarm, alert: str, own: Division, first: int) -> Finding:
    """From the `first` of the division's levels to its last."""
    measure = COST if alert == "cost_rise" else learner.drift.measure
    parts = own.parts if _parts_are_known(learner, alarm) else {}
    segment = learner.view.timelines.columns[alarm.column]
    return Finding(
        alert=alert,
        time=0,
        segment=segment if alarm.column >= FIRST_SEGMENT else None,
        baseline=measure.shown(own.levels[first]),
        current=measure.shown(own.levels[-1]),
        parts=parts if alert in ("cost_rise", "flag_rate_shift", "score_shift") else {},
        mix_segment=own.mix_segment if parts.get("mix", 0) > 0.1 else None,
    )


def _extra(learner: Learner, alarm: Alarm, measure: Measure, rise: float) -> float | None:
    exposure = measure.read(Cells.of(alarm.sums), learner.view).exposure[alarm.column]
    return float(rise * exposure) if rise > 0 else None


@dataclass(frozen=True)
class ModelDrift(Drift):
    """The model is worse, given the traffic. That pages, and may raise the cost."""

    price: Measure | None = None
    """What one unit of harm costs."""

    def measures(self, view: View) -> list[Measure]:
        """Where frauds score tells more than whether they were caught."""
        witnessed = self.measure is measures.MISSES and FRAUD_MARGINS.applies(view)
        return [self.measure, FRAUD_MARGINS] if witnessed else [self.measure]

    def review(self, learner: Learner, alarm: Alarm) -> bool:
        if self._is_bound(learner.view) and alarm is not learner.state.alarm:
            # The best case also falls with more fraud, and when fewer good customers are stopped.
            flags, misses = (
                division(learner, alarm, m).growth for m in (FLAGS, measures.MISS_RATE)
            )
            if not flags < WAVE < misses:
                return False
        levels = division(learner, alarm, self.measure).levels
        alarm.pages |= (
            self.measure is not measures.FALSE_POSITIVES or levels[-1] > _CLEARLY * levels[1]
        )
        if COST.applies(learner.view):
            usual, _, without, own, now = division(learner, alarm, COST).levels
            alarm.costs |= min(own - without, now - usual) > LEAST_OWN_COST * usual
        return True

    def findings(self, learner: Learner, alarm: Alarm) -> Iterator[Finding]:
        own = division(learner, alarm, self.measure)
        finding = explained(learner, alarm, self.alert, own, 1)
        finding.at_best = self._is_bound(learner.view)
        if self.price and self.price.applies(learner.view):
            prices = self.price.read(Cells.of(alarm.sums), learner.view)
            each = ratio(prices.harm, prices.exposure)[alarm.column]
            finding.extra_cost = _extra(
                learner, alarm, self.measure, each * (own.levels[-1] - own.levels[1])
            )
        yield finding
        if alarm.costs:
            yield from COST_RISE.findings(learner, alarm)

    def _is_bound(self, view: View) -> bool:
        return view.policy.stops_flagged and view.timelines.task == "binary"


class CostRise(Drift):
    """Whatever the reason. Where it is the model, that one's own alert pages."""

    def review(self, learner: Learner, alarm: Alarm) -> bool:
        if division(learner, alarm, COST).parts.get("model", 0) < 0.5:
            alarm.release = None
        return True

    def findings(self, learner: Learner, alarm: Alarm) -> Iterator[Finding]:
        own = division(learner, alarm, COST)
        finding = explained(learner, alarm, self.alert, own, 0)
        finding.extra_cost = _extra(learner, alarm, COST, own.levels[-1] - own.levels[0])
        yield finding


class FlagRateShift(Drift):
    def review(self, learner: Learner, alarm: Alarm) -> bool:
        own = division(learner, alarm, FLAGS)
        growth = float(ratio(own.levels[-1], own.levels[1]))
        if _parts_are_known(learner, alarm) and own.parts.get("model", 0) < 0.5:
            alarm.release = None
        elif growth < 1:
            # More legitimate traffic lowers the rate too, but not the number of flags. A part of a
            # day may have twice its share of the traffic.
            days, usual = (alarm.until - alarm.start) / DAY, learner.normals[0].daily[TOTAL]
            busier = alarm.tally[2, TOTAL] / usual / max(days, min(2 * days, 1))
            alarm.pages |= growth * max(busier, 1) < 1 / _CLEARLY
        else:
            alarm.pages |= growth > (2 * _CLEARLY if alarm.release else _BEYOND_A_WAVE)
        return True

    def findings(self, learner: Learner, alarm: Alarm) -> Iterator[Finding]:
        yield explained(learner, alarm, self.alert, division(learner, alarm, FLAGS), 0)


RECALL_DROP = ModelDrift(
    "recall_drop",
    measures.MISSES,
    EffectSize(points=0.02, crowds=True),
    bursty=True,
    price=measures.MISS_PRICE,
)
FALSE_POSITIVE_RISE = ModelDrift(
    "false_positive_rise", measures.FALSE_POSITIVES, price=measures.FALSE_ALARM_PRICE
)
ERROR_RISE = ModelDrift("error_rise", measures.ERRORS)
BIAS_SHIFT = ModelDrift("bias_shift", measures.BIAS, EffectSize(least=0.35, either_way=True))
COST_RISE = CostRise(
    "cost_rise",
    COST,
    EffectSize(LEAST_WORLD_COST, wobble=0.2, rolls=True),
    given_mix=False,
    bursty=True,
)
FLAG_RATE_SHIFT = FlagRateShift(
    "flag_rate_shift", FLAGS, EffectSize(0.2, wobble=0.2, either_way=True, rolls=True), bursty=True
)
