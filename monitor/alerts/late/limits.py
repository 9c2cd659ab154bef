"""`recall_floor` and `cost_ceiling` on the shortest projected window on show."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import field

from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.late.schedule import Schedule, applies
from monitor.alerts.limits import has_recovered
from monitor.labels.projection import Projection, project
from monitor.state.cache import Cache


class ProjectedLimitsState(Cache):
    schedule: Schedule = field(default_factory=Schedule)
    breaches: dict[str, float] = field(default_factory=dict)
    """By alert, while it holds: the figure when its whole interval was last past the limit."""
    has_data: bool = False


class ProjectedLimits:
    state_type = ProjectedLimitsState
    version = 1

    def readiness(self, state: ProjectedLimitsState, view: View) -> dict[str, Readiness]:
        return dict.fromkeys(_limits(view), "watching" if state.has_data else "learning")

    def step(self, state: ProjectedLimitsState, view: View) -> Iterator[Finding]:
        limits = _limits(view)
        for alert in state.breaches.keys() - limits:
            del state.breaches[alert]
            yield Finding(alert=alert, time=view.progress.watermark, resolution="removed")
        if not limits:
            return
        for triangle in state.schedule.due(view):
            end = min(triangle.now, view.progress.clock)
            state.has_data, unjudged = False, dict(limits)
            for _, window in view.delays.windows_of(view.model, triangle, end):
                if projection := project(window, view.config, view.settings.cost):
                    state.has_data = True
                    for alert in list(unjudged):
                        if reading := _reading(alert, projection):
                            yield from _judge(
                                state, alert, unjudged.pop(alert), reading, triangle.now
                            )
                if not unjudged:
                    break


def _limits(view: View) -> dict[str, float]:
    alerts = view.settings.alerts
    limits = {"recall_floor": alerts.min_recall, "cost_ceiling": alerts.max_cost_per_event}
    return {name: limit for name, limit in limits.items() if limit is not None and applies(view)}


class LimitReading(NamedTuple):
    """A figure and the ends of its interval. With blocked traffic all three are the best case."""

    value: float
    best: float
    worst: float


def _reading(alert: str, projection: Projection) -> LimitReading | None:
    if alert == "recall_floor":
        value, ends = projection.recall, (projection.recall_interval or ())[::-1]
    else:
        value, ends = projection.cost_per_event, projection.cost_per_event_interval or ()
    if not ends:
        return None
    return LimitReading(ends[0], ends[0], ends[0]) if value is None else LimitReading(value, *ends)


def _judge(
    state: ProjectedLimitsState, alert: str, limit: float, reading: LimitReading, now: int
) -> Iterator[Finding]:
    worse = -1 if alert == "recall_floor" else 1
    breach, resolution = state.breaches.get(alert), None
    if worse * (reading.best - limit) > 0:
        breach = state.breaches[alert] = reading.value
    elif breach is None:
        return
    elif has_recovered(worse * reading.value, worse * reading.worst, worse * limit, worse * breach):
        del state.breaches[alert]
        resolution = "recovered"
    yield Finding(
        alert=alert,
        time=now,
        resolution=resolution,
        provisional=True,
        pages=True,
        baseline=limit,
        current=breach,
    )


PROJECTED_LIMITS = ProjectedLimits()
