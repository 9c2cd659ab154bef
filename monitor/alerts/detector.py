"""What a detector is given, and what it answers. `registry.py` lists the detectors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from monitor.alerts.budget import days_per_false_alarm
from monitor.alerts.kinds import KINDS
from monitor.alerts.timelines import NEVER, Timelines
from monitor.config.settings import Config, ModelSettings
from monitor.events.policy import Policy
from monitor.events.progress import Progress
from monitor.labels.delays import Delays
from monitor.state.cache import Cache
from monitor.state.schema import Episode, LogEntry, Suspect
from monitor.summaries.table import Series
from monitor.time import UNDATED

Readiness = Literal["learning", "watching", "too_little_data"]
State = TypeVar("State")


class Finding(Cache, kw_only=True):
    """One path's word on one alert: the first opens an episode, later ones refresh its figures,
    and one with a `resolution` lets go of it."""

    alert: str
    time: int
    """The event time at which a live monitor knows this. UNDATED without timestamps."""
    delay: int = 0
    """How far behind `time` the judged predictions end: the maturity, for mature data."""
    resolution: str | None = None
    """One of `kinds.RESOLUTIONS`."""
    provisional: bool = False
    part: int = 0
    """For a detector with several tests that hold and let go apart. The highest one is shown."""
    change_start: int | None = None
    segment: Series | None = None
    baseline: float | None = None
    """With `baseline` and `current` both None, the episode keeps the figures that it has."""
    current: float | None = None
    extra_cost: float | None = None
    pages: bool = False
    version: str | None = None
    predecessor: str | None = None
    parts: dict[str, float] = {}  # noqa: RUF012
    mix_segment: Series | None = None
    at_best: bool = False
    source: str | None = None
    suspects: tuple[Suspect, ...] = ()


@dataclass(frozen=True, kw_only=True)
class View:
    """One model, as its detectors see it in one step."""

    model: str
    config: Config
    progress: Progress
    timelines: Timelines
    """In a report it runs past the clocks: never read beyond them."""
    delays: Delays
    """Of all models."""
    log: Sequence[LogEntry] = ()
    stragglers: int = 0
    """How long after the watermark an hour's events are all in."""
    resumed: int = UNDATED
    """For a detector that starts afresh on a model with a past: up to here, that is not judged."""
    held: Mapping[str, Episode] = field(default_factory=dict)
    """And by alert, the open episodes that it has to take up."""

    @property
    def settings(self) -> ModelSettings:
        return self.config.for_model(self.model)

    @cached_property
    def policy(self) -> Policy:
        return Policy.of(self.config)

    @property
    def late(self) -> bool:
        return self.progress.maturity is not None

    @property
    def undated(self) -> bool:
        return self.timelines.latest <= UNDATED

    @property
    def began(self) -> int:
        own = self.timelines.models[self.model]
        return own.began if own.predecessor else UNDATED

    @cached_property
    def ignored(self) -> list[tuple[int, int]]:
        moment = self.config.moment
        return [(moment(own.start), moment(own.end)) for own in self.settings.alerts.ignore]

    def spans(self, chosen: Callable[[Episode], bool]) -> list[tuple[int, int]]:
        """Of some drift episodes so far, of this model and of its predecessors."""
        ends = self.timelines.lineage
        own = (entry.episode for entry in self.log if entry.episode.model in ends)
        return [
            (e.change_start or e.opened, min(e.resolved or NEVER, ends[e.model]))
            for e in own
            if e.opened and KINDS[e.alert].drift and chosen(e)
        ]

    def is_paging(self) -> bool:
        """A drift episode that has paged is still open."""
        return any(end == NEVER for _, end in self.spans(lambda episode: episode.pages))

    def days_per_false_alarm(self, path: str) -> float:
        return days_per_false_alarm(self.settings, path, late=self.late)

    def normal_since(self, alert: str) -> tuple[int, str]:
        """When the alert's baseline has to start anew, and how that resolves an open episode."""
        chosen: Mapping[Any, datetime] = self.settings.alerts.baseline_from
        accepted = self.config.moment(chosen[alert]) if alert in chosen else None
        own = self.timelines.models[self.model]
        changed = own.threshold_changed if KINDS[alert].follows_threshold else UNDATED
        if accepted is not None and accepted >= changed:
            return accepted, "accepted"
        return changed, "restarted"

    def starts_anew(self, alert: str, started: int) -> bool:
        """Whether the stream has reached a `normal_since` that replaces the one last obeyed."""
        since, resolution = self.normal_since(alert)
        replaces = since != started if resolution == "accepted" else since > started
        return replaces and since <= self.progress.watermark


class Detector(Protocol[State]):
    """One path to one or more alerts. All that it remembers about a model is in its `State`."""

    @property
    def state_type(self) -> type[State]:
        """A `Cache`, with a default for every field."""

    @property
    def version(self) -> int:
        """A stored state of another version is learned again."""

    def step(self, state: State, view: View) -> Iterable[Finding | int]:
        """Judges what the clocks have closed since the last step, oldest first, and updates
        `state`. One long step must find what many short ones do. Most steps have nothing to do.
        Before it reads `view.log` it yields a bare time, up to which the log is then complete."""

    def readiness(self, state: State, view: View) -> Mapping[str, Readiness]:
        """For each alert that this detector can raise for the model."""
