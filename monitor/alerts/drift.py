"""Drift of one measure from its learned baseline: the total by the hour, segments by the day.

Whole days spare each segment a daily cycle of its own, and keep the state small.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from monitor.alerts import measures
from monitor.alerts.baseline import Baseline, Levels, Periods, Rhythm, without_accidents
from monitor.alerts.blame import responsible
from monitor.alerts.detector import LONG_MATURITY, Finding, View
from monitor.alerts.likelihood import Change
from monitor.alerts.measures import Measure, periods_of
from monitor.alerts.slow import QUARANTINE, SlowDetector, SlowState
from monitor.alerts.track import Event, Trial
from monitor.data.arrays import ratio
from monitor.data.time import DAY, HOUR, UNDATED

SEGMENTS, TOTAL = 0, 1
_SEGMENT_RETIRES_AFTER = 30 * DAY


@dataclass
class DriftState(SlowState):
    rhythm: Rhythm = field(default_factory=Rhythm)
    total: Levels = field(default_factory=Levels)
    segments: Levels = field(default_factory=Levels)
    shown_until: list[int] = field(default_factory=lambda: [UNDATED, UNDATED])


@dataclass
class Drift(SlowDetector[DriftState]):
    alert: str
    measure: Measure
    change: Change = field(default_factory=Change)
    price: Measure | None = None
    """What one unit of harm costs."""
    state_type = DriftState

    def learn(self, state: DriftState, view: View, start: int, end: int) -> bool:
        hours = self._hours(view, start, end)
        if not hours.exposure.any():
            return False
        is_share, rolling = self.measure.is_share, self.change.either_way
        hours = hours if is_share else without_accidents(hours)
        total, segments = self._total(state), self._segments(state, view)
        state.rhythm.learn(hours, is_share)
        state.total.learn(hours.by_day(), total, is_share, rolling)
        if view.record.segment_names:
            state.segments.learn(self._days(view, start, end), segments, is_share, rolling)
        total = self._total(state)
        state.ready = total is not None and bool(total.ready[0])
        return True

    def judge(self, state: DriftState, view: View, start: int, end: int) -> Iterator[Finding]:
        total, track = self._total(state), state.tracks[TOTAL]
        assert total is not None
        budget = view.days_per_false_alarm(self.alert, "slow")
        trial = Trial(total, self.change, HOUR, budget, partial(self._hours, view))
        episodes = [(UNDATED, end if track.alarm else track.calm_since)]
        for event in track.scan(trial.read(start, end), trial):
            if event.resolution:
                episodes[-1] = episodes[-1][0], event.time
            elif episodes[-1][1] < event.time:
                episodes.append((event.time, end))
            yield self._finding(state, view, event, TOTAL)
        if view.record.segment_names and end // DAY > start // DAY:
            days = self._days(view, start // DAY * DAY, end // DAY * DAY)
            for event in self._judge_segments(state, view, days, episodes):
                yield self._finding(state, view, event, SEGMENTS)

    def _judge_segments(
        self, state: DriftState, view: View, days: Periods, episodes: list[tuple[int, int]]
    ) -> Iterator[Event]:
        baseline, track = self._segments(state, view), state.tracks[SEGMENTS]
        assert baseline is not None
        # A change in the total shows in every segment, and the small ones are slow to recover.
        opened, resolved = np.array(episodes).T[..., None]
        muted = ((opened <= days.starts + DAY) & (days.starts < resolved)).any(axis=0)
        budget = view.days_per_false_alarm(self.alert, "segments")
        trial = Trial(baseline, self.change, DAY, budget, partial(self._days, view))
        yield from track.scan(days, trial, muted)
        if alarm := track.alarm:
            gone = days.starts >= alarm.data_until + _SEGMENT_RETIRES_AFTER
            if len(witnesses := days.starts[gone & days.exposure.any(axis=1)]):
                track.stand_down(int(witnesses[0]) + DAY)
                yield Event(track.calm_since, alarm, "retired")

    def _finding(self, state: DriftState, view: View, event: Event, part: int) -> Finding:
        alarm, delay = event.alarm, self.measure.delay(view)
        bare = partial(
            Finding,
            alert=self.alert,
            time=event.time + delay,
            delay=delay,
            resolution=event.resolution,
            part=part,
        )
        if state.shown_until[part] == alarm.bad_until:
            return bare()
        state.shown_until[part] = alarm.bad_until
        start, end = max(alarm.start, alarm.bad_until - QUARANTINE), alarm.bad_until
        series, shown = (alarm.series if part == SEGMENTS else None), alarm.bad
        if part == TOTAL and (segments := self._segments(state, view)) and len(segments.rate):
            days = self._days(
                view, start // DAY * DAY, end // DAY * DAY if delay > LONG_MATURITY else end
            )
            names = view.record.segment_names
            series, shown = responsible(days, segments, names, alarm.size) or (None, shown)
        return bare(
            change_start=alarm.start,
            segment=None if series is None else view.record.segment_names[series],
            baseline=self.measure.shown(shown.expected, shown.exposure),
            current=self.measure.shown(shown.harm, shown.exposure),
            extra_cost=self._cost(view, alarm.bad.harm - alarm.bad.expected, start, end),
        )

    def _cost(self, view: View, extra_harm: float, start: int, end: int) -> float | None:
        if self.price is None:
            return extra_harm if self.measure is measures.COST else None
        _, sums = self.price.by_period(view.record.totals.between(start, end), HOUR, view)
        each = self.price.shown(sums.harm.sum(), sums.exposure.sum())
        return None if each is None else each * extra_harm

    def _total(self, state: DriftState) -> Baseline | None:
        return state.total.fit(1, self.measure.is_share, state.rhythm, hourly=True)

    def _segments(self, state: DriftState, view: View) -> Baseline | None:
        count = len(view.record.segment_names)
        return state.segments.fit(count, self.measure.is_share, state.rhythm, hourly=False)

    def _hours(self, view: View, start: int, end: int, period: int = HOUR) -> Periods:
        starts, sums = self.measure.by_period(view.record.totals.between(start, end), period, view)
        sizes = (
            (sums.exposure2, sums.exposure) if self.measure.is_share else (sums.harm2, sums.harm)
        )
        unit = np.nan_to_num(ratio(*sizes))
        return Periods(starts, sums.harm[:, None], sums.exposure[:, None], unit)

    def _days(self, view: View, start: int, end: int) -> Periods:
        rows, count = view.record.segments.between(start, end), len(view.record.segment_names)
        starts, day = periods_of(rows, DAY)
        if not rows:
            return Periods(starts, np.zeros((0, count)), np.zeros((0, count)), np.zeros(0))
        sums = self.measure.read(rows, day * count + rows["segment"], len(starts) * count, view)
        unit = np.zeros(len(starts))
        if not self.measure.is_share:
            # Segments keep no squares, so their losses are taken to be as large as the total's.
            total = self._hours(view, start, end, DAY)
            unit = total.unit[np.searchsorted(total.starts, starts)]
        return Periods(starts, sums.harm.reshape(-1, count), sums.exposure.reshape(-1, count), unit)


RECALL = Drift("recall_drop", measures.MISSES, Change(0.02, 0), measures.MISS_PRICE)
COST = Drift("cost_rise", measures.COST)
FALSE_POSITIVES = Drift(
    "false_positive_rise", measures.FALSE_POSITIVES, price=measures.FALSE_ALARM_PRICE
)
ERRORS = Drift("error_rise", measures.ERRORS)
FLAG_RATE = Drift("flag_rate_shift", measures.FLAGS, Change(either_way=True))
