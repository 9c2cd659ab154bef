"""How a drift detector learns its baselines, and reads the periods that it holds against them."""

import statistics
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from monitor.alerts.baseline import EffectSize, FittedBaseline, Hours, Periods, widened
from monitor.alerts.causes import mix_fields
from monitor.alerts.detector import View
from monitor.alerts.drift_state import DriftState
from monitor.alerts.measures import Measure, within
from monitor.alerts.timelines import LOOK_BACK, NEVER, TOTAL
from monitor.arrays import Floats
from monitor.events.batch import Outcome
from monitor.summaries.tables.periods import SEGMENT_HOURS
from monitor.time import DAY, HOUR, UNDATED

if TYPE_CHECKING:
    from monitor.alerts.drift import Drift

_FREAK = 1000
"""An hour's loss of so many times the usual one is no part of the baseline that is shown."""
_OF_WITNESS = EffectSize(rolls=True, crowds=True)


@dataclass
class Learner:
    """For one step of one detector over one model."""

    drift: "Drift"
    state: DriftState
    view: View
    fits: list[FittedBaseline | None] = field(default_factory=list)
    """Of the figure's baseline, and of its witness's."""
    normals: list[FittedBaseline] = field(default_factory=list)
    """Those that are ready. A witness is of no use alone."""
    mix: Floats = field(init=False)
    """The `mix_fields` of the baseline."""
    until: int = UNDATED
    """Of what is to be judged."""
    read_ahead: dict[tuple[Measure, bool], Hours] = field(default_factory=dict)
    """By measure, and by whether segments are by day."""

    @cached_property
    def measures(self) -> list[Measure]:
        return self.drift.measures(self.view)

    def learn(self, start: int, end: int, abnormal: list[tuple[int, int]]) -> None:
        drift, state, view = self.drift, self.state, self.view
        if end <= start:
            return
        state.learned_until, start = end, max(start, end - LOOK_BACK)
        spans = abnormal + drift.measure.left_out(view)
        for measure, baseline, fit in zip(self.measures, state.baselines, self.fits, strict=False):
            hours = drift.read(self, measure, start, end, NEVER)
            if (left_out := within(hours.starts // DAY * DAY, DAY, spans)).any():
                hours = hours.take(~left_out)
            if not hours.exposure.any():
                break
            keep, add = baseline.learn(hours, measure.family, self.effect_of(measure), fit)
            if measure is drift.measure:
                state.last_data = max(state.last_data, end)
                if len(keep) != len(view.timelines.columns) or state.by_quantile:
                    keep, add = keep[TOTAL], add[TOTAL]
                state.sums = keep * state.sums + add * self._ordinary_sums(start, end, spans)
        self.refit()

    def _ordinary_sums(self, start: int, end: int, spans: list[tuple[int, int]]) -> Floats:
        """Of the days that are in none of the spans, and have no freak loss."""
        cells, hours = self.view.timelines.cells(start, end, NEVER), np.arange(start, end, HOUR)
        amounts = cells["amount"][Outcome.FN, :, TOTAL] + cells["amount"][Outcome.ERROR, :, TOTAL]
        usual = statistics.median(amounts[amounts > 0].tolist() or [0])
        freaks = [(hour, hour + HOUR) for hour in hours[amounts > _FREAK * usual].tolist()]
        return cells.summed(~within(hours // DAY * DAY, DAY, spans + freaks))

    def effect_of(self, measure: Measure) -> EffectSize:
        return self.drift.effect if measure is self.drift.measure else _OF_WITNESS

    def refit(self) -> None:
        state = self.state
        state.sums = widened(state.sums, len(self.view.timelines.columns))
        self.mix = mix_fields(self.view, state.sums)
        self.fits = [
            baseline.fit(measure.family, self.effect_of(measure), self.drift.fields(self.mix))
            for measure, baseline in zip(self.measures, state.baselines, strict=False)
        ]
        self.normals = [*filter(None, self.fits)] if self.fits[0] else []
        state.ready = bool(self.normals)

    def days_until(self, end: int) -> int:
        """Segments are kept by the hour for a week only, and a backlog must be read likewise."""
        until = end if self.drift.period(self.view) == DAY else end - SEGMENT_HOURS
        return -(-until // DAY) * DAY

    def periods(self, start: int, end: int, which: int = 0) -> Periods:
        """As they are tested."""
        drift, measure, days_until = self.drift, self.measures[which], self.days_until(end)
        hours = drift.read(self, measure, start, end, days_until)
        periods = self.state.baselines[which].winsorized(
            hours, days_until, measure.family, self.effect_of(measure)
        )
        if not (left_out := measure.left_out(self.view)):
            return periods
        judged = ~within(periods.starts, periods.lengths, left_out)[:, None]
        return periods._replace(harm=periods.harm * judged, exposure=periods.exposure * judged)

    def settle(self, start: int, end: int) -> None:
        """Takes this time for the new normal."""
        self.state.baselines[0].level, self.state.sums = np.zeros((3, 0)), 0 * self.state.sums
        self.refit()
        self.learn(start, end, [])
