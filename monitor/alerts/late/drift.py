"""`recall_drop` and `cost_rise` from cohorts that are still maturing.

Evidence is summed over every cohort that a change may have begun in, as Shiryaev and Roberts do.
It is taken afresh at each step, because each cohort goes on learning as its labels come.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import field, structs

from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.drift_run import SETTLES_AFTER
from monitor.alerts.drifts import LEAST_OWN_COST, LEAST_WORLD_COST, RECALL_DROP, WAVE
from monitor.alerts.late.comparison import Comparison, Runs
from monitor.alerts.late.figures import compare, describe, fewer_catches, flag_growth
from monitor.alerts.late.schedule import Schedule, applies
from monitor.alerts.sequential import SIZES
from monitor.arrays import Bools, Ints
from monitor.labels.triangle import Triangle
from monitor.state.cache import Cache
from monitor.summaries.tables.cohorts import Count
from monitor.time import DAY, HOUR, UNDATED

FINEST_DRIFT_STEP = 3 * HOUR
"""On a finer grid labels mature within two days, and the mature path is as quick."""
LEAST_COHORTS, LEAST_REFERENCE = 14, 14 * DAY
LONGEST_REFERENCE = 56 * DAY
"""Or three maturities, if that is longer."""
RECOVERY_FACTORS, RECOVERY = (1.5, 3.0), 4.5
"""So much evidence against the change that was seen, kept within this range, ends an episode."""
CONFIRMATION, NEW_PACE, FADED = np.log([100, 20, 5])
"""Amounts of evidence: the logarithm of the odds on a change."""


class Suspicion(Cache):
    start: int
    opened: int
    confirmed: bool = False
    costs: bool = False
    """It holds `cost_rise` too."""


class AlertState(Cache):
    readiness: Readiness = "learning"
    started: int = UNDATED
    """The last new start that the settings asked for."""
    normal_since: int = UNDATED
    changes_from: int = UNDATED
    """No change is looked for before the end of the last one."""
    abnormal: list[tuple[int, int]] = field(default_factory=list)
    suspicion: Suspicion | None = None


class CohortDriftState(Cache):
    schedule: Schedule = field(default_factory=Schedule)
    alerts: dict[str, AlertState] = field(default_factory=dict)


class CohortDrift:
    state_type = CohortDriftState
    version = 2

    def readiness(self, state: CohortDriftState, view: View) -> dict[str, Readiness]:
        return {name: state.alerts.get(name, AlertState()).readiness for name in _alerts(view)}

    def step(self, state: CohortDriftState, view: View) -> Iterator[Finding | int]:
        alerts = _alerts(view)
        for name in state.alerts.keys() - alerts:
            if state.alerts.pop(name).suspicion:
                yield from _closing(name, view.progress.watermark, "restarted")
        for triangle in state.schedule.due(view) if alerts else ():
            yield triangle.now
            recall, cost = (state.alerts.setdefault(name, AlertState()) for name in alerts)
            yield from _Step("recall_drop", recall, triangle, view).judge()
            if not (recall.suspicion and recall.suspicion.costs):
                yield from _Step("cost_rise", cost, triangle, view).judge()
            else:
                # The drop speaks for the cost, until it is over.
                yield from _closing("cost_rise", triangle.now, "restarted")
                cost.suspicion, cost.changes_from = None, triangle.now
                cost.abnormal = [(recall.suspicion.start, triangle.now)]


def _alerts(view: View) -> list[str]:
    if not applies(view) or view.delays.step < FINEST_DRIFT_STEP:
        return []
    return ["recall_drop", "cost_rise"]


def _closing(alert: str, time: int, resolution: str) -> list[Finding]:
    """`recall_drop` lets go of the `cost_rise` that it may hold."""
    held = [("cost_rise", 0), (alert, 1)] if alert == "recall_drop" else [(alert, 1)]
    return [
        Finding(alert=own, part=part, time=time, resolution=resolution, provisional=True)
        for own, part in held
    ]


@dataclass(frozen=True)
class _Step:
    """One alert of one model at one moment."""

    alert: str
    state: AlertState
    triangle: Triangle
    view: View

    def judge(self) -> list[Finding]:
        state, now = self.state, self.triangle.now
        since, resolution = self.view.normal_since(self.alert)
        if since <= now and self.view.starts_anew(self.alert, state.started):
            state.started = state.normal_since = since
            if state.suspicion:
                return self._close(resolution, since)
        normal = self._normal()
        lengths = self._lengths(normal)
        if not len(lengths):
            state.readiness = "learning"
            # Its reference has aged out. If the change is real, mature data holds the episode.
            return self._close("restarted", now) if state.suspicion else []
        comparison = compare(self.alert, self.triangle, normal, self.view)
        state.readiness = "watching" if comparison else "too_little_data"
        if comparison is None or not (comparison.files is None or comparison.files[0, 0]):
            return []
        if state.suspicion:
            return self._follow(state.suspicion, comparison, lengths)
        return self._search(comparison, lengths)

    def _normal(self) -> Bools:
        triangle, state = self.triangle, self.state
        until = state.suspicion.opened if state.suspicion else triangle.now
        reach = max(LONGEST_REFERENCE, 3 * triangle.lags * triangle.step)
        normal = triangle.usable & (triangle.cohorts >= max(state.normal_since, until - reach))
        state.abnormal = [span for span in state.abnormal if span[1] > triangle.cohorts[-1]]
        before = (span for span in self.view.spans(lambda e: e.pages) if span[0] < self.view.began)
        for start, end in (*state.abnormal, *before):
            normal &= ~triangle.between(start, end)
        if state.suspicion and state.suspicion.confirmed:
            until = state.suspicion.start
        return normal & (triangle.cohorts < until)

    def _lengths(self, normal: Bools) -> Ints:
        """Of the runs that may be a change, and have enough of a reference behind them."""
        triangle, suspicion = self.triangle, self.state.suspicion
        starts = triangle.cohorts
        behind = normal.sum() - normal.cumsum()
        possible = behind >= max(LEAST_COHORTS, LEAST_REFERENCE // triangle.step)
        until = suspicion.opened if suspicion else triangle.now
        if suspicion and suspicion.confirmed:
            possible &= triangle.between(suspicion.start, suspicion.start + 1)
        else:
            earliest = max(self.state.changes_from, until - triangle.lags * triangle.step)
            possible &= (starts >= earliest) & (starts < until)
        return np.flatnonzero(possible) + 1

    def _search(self, comparison: Comparison, lengths: Ints) -> list[Finding]:
        runs = comparison.runs(lengths)
        evidence = runs.mixed()
        if comparison.is_share and evidence.max() > 0:
            # The odds also rise with less fraud that is caught, and their best case when fewer good
            # customers are stopped. So there must be more misses.
            more = self._by_event(comparison).runs(lengths).evidence(SIZES[1])[0].sum(axis=-1)
            if self.view.policy.stops_flagged:
                evidence[more < NEW_PACE] = -np.inf
            else:
                fewer = fewer_catches(self.triangle, comparison.normal, lengths)
                evidence += fewer.clip(0, more.clip(0))
        days = np.logaddexp.reduce(evidence) + np.log(self.triangle.step / DAY)
        if days < np.log(self.view.days_per_false_alarm(f"young {self.alert}")):
            return []
        best = int(evidence.argmax())
        suspicion = Suspicion(int(self.triangle.cohorts[lengths[best] - 1]), self.triangle.now)
        findings = self._findings(suspicion, comparison, int(lengths[best]))
        if not self._matters(findings[0], comparison, int(lengths[best])):
            return []
        self.state.suspicion = suspicion
        return findings

    def _by_event(self, recall: Comparison) -> Comparison:
        return replace(recall, other=self.triangle.stream(Count.SEEN), is_share=False)

    def _matters(self, finding: Finding, comparison: Comparison, length: int) -> bool:
        if finding.baseline and finding.current is not None:
            fall, growth = finding.baseline - finding.current, finding.current / finding.baseline
        else:
            # While recall itself is unknown, it is taken to be 0.8.
            fall, growth = 0.16 * np.log(max(factor := comparison.factor(length), 1)), factor
        if not comparison.is_share:
            return growth > 1 + LEAST_WORLD_COST
        run = np.arange(len(comparison.normal)) < length
        wave = flag_growth(self.triangle, run, comparison.normal & ~run) > WAVE
        return fall >= RECALL_DROP.effect.points and not (wave and self.view.policy.stops_flagged)

    def _follow(self, suspicion: Suspicion, comparison: Comparison, lengths: Ints) -> list[Finding]:
        triangle = self.triangle
        length = int(lengths[comparison.runs(lengths).mixed().argmax()])
        suspicion.start = int(triangle.cohorts[length - 1])
        run = comparison.runs(np.array([length]))
        mature = float(run.mixed(slice(triangle.lags - 1, None))[0])
        suspicion.confirmed |= mature > CONFIRMATION

        size = np.log(np.clip(comparison.factor(length), *RECOVERY_FACTORS))
        against = -run.evidence(size)[0, 0].cumsum()
        sound = int(against.argmax()) + 1
        if against[sound - 1] >= RECOVERY:
            if suspicion.confirmed or run.mixed(slice(sound, None))[0] > NEW_PACE:
                ended = int(triangle.cohorts[sound - 1])
                self.state.abnormal.append((suspicion.start, ended))
                return self._close("recovered", ended)
            return self._refute(suspicion, run)
        all_mature = triangle.now - suspicion.opened >= (triangle.lags - 1) * triangle.step
        faded = run.mixed()[0] < FADED
        if (faded or (all_mature and mature < 0)) and not suspicion.confirmed:
            return self._refute(suspicion, run)
        lasted = triangle.now - suspicion.opened >= SETTLES_AFTER
        if lasted and not (comparison.is_share or self.view.is_paging()):
            self.state.normal_since = suspicion.start
            return self._close("settled", triangle.now)
        return self._findings(suspicion, comparison, length)

    def _refute(self, suspicion: Suspicion, run: Runs) -> list[Finding]:
        """If young cohorts still look bad where older ones no longer do, labels have begun to
        come sooner. Only cohorts with the new pace can then serve as a reference."""
        if run.evidence(run.sizes).cumsum(axis=-1).max() > NEW_PACE:
            self.state.normal_since = suspicion.start
        return self._close("unconfirmed", suspicion.opened)

    def _close(self, resolution: str, changes_from: int) -> list[Finding]:
        self.state.suspicion, self.state.changes_from = None, changes_from
        return _closing(self.alert, self.triangle.now, resolution)

    def _findings(self, suspicion: Suspicion, comparison: Comparison, length: int) -> list[Finding]:
        """A drop in recall pages, and raises the cost for less than the world would."""
        triangle, view = self.triangle, self.view
        findings = [describe(self.alert, triangle, comparison, length, view)]
        findings[0].part = 1
        if comparison.is_share and not suspicion.costs:
            suspicion.costs = self._by_event(comparison).factor(length) > 1 + 2 * LEAST_OWN_COST
        if suspicion.costs:
            losses = compare("cost_rise", triangle, comparison.normal, view)
            unsized = Finding(alert="cost_rise", time=triangle.now, change_start=suspicion.start)
            findings.append(
                describe("cost_rise", triangle, losses, length, view) if losses else unsized
            )
        status = {"provisional": not suspicion.confirmed, "pages": comparison.is_share}
        return [structs.replace(finding, **status) for finding in findings]


COHORT_DRIFT = CohortDrift()
