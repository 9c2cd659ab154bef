"""What is stored. The names of these fields, and of those in the types that they hold, are the
format: a test pins them. A new field with a default needs nothing more; any other change needs a
higher FORMAT and a migration."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.config.settings import Task
from monitor.events.progress import Position
from monitor.labels.delays import DelaysState
from monitor.labels.ledger import Manifest
from monitor.summaries.history import HistoryState
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series
from monitor.time import UNDATED

FORMAT = 2

Times = list[int]
"""The few latest of some times, rising: enough to tell a stray from the rest."""
Period = tuple[int, int]
"""The first and the last time."""


@dataclass(frozen=True)
class Counts:
    accepted: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    """By reason."""
    skipped: int = 0
    """Had been counted already, from a file or from the topic."""
    bad_values: dict[str, int] = field(default_factory=dict)
    """By optional field."""
    passed_over: dict[str, int] = field(default_factory=dict)
    """By source of labels."""


@dataclass
class Clocks:
    latest: Times = field(default_factory=list)
    """Of all predictions."""
    earliest: Times = field(default_factory=list)
    """The same for their negated times."""
    earliest_label: Times = field(default_factory=list)
    """The same for when truths became known."""
    predictions: dict[str, Times] = field(default_factory=dict)
    """By partition."""
    labels: dict[str, Times] = field(default_factory=dict)
    """By partition."""
    models: dict[str, Period] = field(default_factory=dict)
    sources: dict[str, Times] = field(default_factory=dict)
    """Of labels, by source."""
    wrong: dict[str, dict[str, Times]] = field(default_factory=dict)
    """In a delta: the times to take out of `predictions` and `labels`."""


class Stretch(NamedTuple):
    """A period in which a partition's times have no long gap."""

    start: int
    end: int
    rows: int
    offset: int
    """Of the first of them to come."""


@dataclass
class Course:
    """The times that one partition has gone through."""

    stretches: list[Stretch] = field(default_factory=list)
    votes: int = 0
    """By how many its latest rows say that it goes on from before a gap."""


Courses = dict[str, dict[str, Course]]
"""By partition: that of its predictions, and that of its labels."""


@dataclass(frozen=True)
class Suspect:
    """An input that changed with an episode."""

    name: str
    segment: Series | None
    message: str
    impact: float = 0.0
    """How far it has moved the scores, in standard deviations."""
    broke: int | None = None
    """When. None for one that has only drifted."""
    lasts: bool = False
    """It was still broken when the episode was last looked at."""


@dataclass(frozen=True, kw_only=True)
class Episode:
    """Times are None without timestamps, so `resolution` is what tells whether it is open."""

    model: str
    alert: str
    opened: int | None
    resolved: int | None = None
    resolution: str | None = None
    change_start: int | None = None
    segment: Series | None = None
    """Where one segment is responsible. `baseline` and `current` are then that segment's."""
    source: str | None = None
    """The source of labels that has stopped, where they have names."""
    baseline: float | None = None
    current: float | None = None
    extra_cost: float | None = None
    provisional: bool = False
    pages: bool = False
    """The model is clearly worse, or has plainly broken. Once true, it stays so."""
    paged: int | None = None
    """Since when."""
    version: str | None = None
    """The release at fault: a version of the model, or its own name where that is new."""
    predecessor: str | None = None
    """The version or the model that it was held against."""
    parts: dict[str, float] = field(default_factory=dict)
    """The shares of the change that are due to the `model`, `fraud_volume`, `amounts` and the
    `mix`. They add up to 1, and one that worked the other way is negative. Empty if unknown."""
    mix_segment: Series | None = None
    """The segment whose share of the traffic has moved most, where the mix has a part."""
    suspects: tuple[Suspect, ...] = ()
    """The likeliest first."""
    at_best: bool = False
    """The figures are bounds, which take all that was stopped for fraud."""
    id: str = field(default="", compare=False)
    """For links. It is settled at the opening, and is the same in every run over the same data."""

    def __post_init__(self) -> None:
        if not self.id:
            key = f"{self.model} {self.alert} {self.opened}".encode()
            object.__setattr__(self, "id", sha256(key).hexdigest()[:10])


@dataclass
class LogEntry:
    episode: Episode
    holders: dict[str, int] = field(default_factory=dict)
    """The detectors that keep it open, and the delay of each one's data."""
    rank: tuple[int, int] = (-1, 0)
    """Of the detector, and the part of it, whose figures it shows."""
    extra_costs: dict[str, float] = field(default_factory=dict)
    """By detector. One that judges mature data, or has let go, has seen only a part of the cost."""
    early: bool = False
    """A provisional detector held it, so mature data is yet to pass over the same change."""
    fired_at: int | None = None
    """Wall time."""


@dataclass
class Stragglers:
    """How far behind the others a part of a model's events habitually comes."""

    by_hours_late: list[float] = field(default_factory=list)
    """The events that have come since the last hour closed."""
    seen: list[tuple[int, int]] = field(default_factory=list)
    """When, and how late, the last two times."""


@dataclass
class ModelAlerts:
    threshold: float
    threshold_changed: int = UNDATED
    last_seen: int = UNDATED
    """The latest closed hour with an event."""
    retired: bool = False
    segments: list[Series] = field(default_factory=list)
    """Detectors keep arrays beside it."""
    versions: dict[str, int] = field(default_factory=dict)
    """The first hour of each that the timelines have."""
    began: int = UNDATED
    predecessor: str | None = None
    """The model whose traffic it took over, and whose past is its baseline."""
    took_over: int = UNDATED
    stragglers: Stragglers = field(default_factory=Stragglers)
    caches: dict[str, tuple[int, bytes]] = field(default_factory=dict)
    """By detector: the version of what it has learned, and that, in a form of its own."""


@dataclass
class AlertsState:
    models: dict[str, ModelAlerts] = field(default_factory=dict)
    log: list[LogEntry] = field(default_factory=list)
    watermark: int = UNDATED
    closed_until: int = UNDATED
    """Hours before this have been checked for retirements."""


@dataclass
class EngineState:
    counts: Counts = field(default_factory=Counts)
    positions: dict[str, Position] = field(default_factory=dict)
    clocks: Clocks = field(default_factory=Clocks)
    watermark: int = UNDATED
    label_watermark: int = UNDATED
    source_watermarks: dict[str, int] = field(default_factory=dict)
    history: HistoryState = field(default_factory=HistoryState)
    timelines: list[Summary] = field(default_factory=list)
    delays: DelaysState = field(default_factory=DelaysState)
    alerts: AlertsState = field(default_factory=AlertsState)


class Usage(NamedTuple):
    last_seen: int
    events: int
    first_seen: int = UNDATED


@dataclass
class Places:
    held: dict[str, Usage] = field(default_factory=dict)
    waiting: dict[str, int] = field(default_factory=dict)
    """The events of the busiest names that have no place."""


@dataclass
class Names:
    models: Places = field(default_factory=Places)
    tasks: dict[str, Task] = field(default_factory=dict)
    rejected: Places = field(default_factory=Places)
    """Models that are known only from their rejects."""
    values: dict[str, Places] = field(default_factory=dict)
    """By segment field."""
    classes: dict[str, Places] = field(default_factory=dict)
    """By model."""
    versions: dict[str, Places] = field(default_factory=dict)
    """By model."""


@dataclass
class FingerprintSet:
    """Describes a sorted array of fingerprints that is stored apart."""

    period: Period
    size: int
    from_topic: bool
    met: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    """A bit for each one from a file: the topic has brought that event too."""
    decimals: int = 0
    """Of the scores."""


@dataclass
class Counted:
    """What tells an event that has been counted from a new one, where no id does."""

    sets: dict[int, FingerprintSet] = field(default_factory=dict)
    topic_until: int | None = None
    """Once the topic's events are too many, only those before this time get a fingerprint."""
    streamed: dict[str, Period] = field(default_factory=dict)
    """By model: the topic's events that have none."""
    backfilled: dict[str, list[Period]] = field(default_factory=dict)
    """By model: files that were loaded before there were fingerprints."""


@dataclass
class SourceFiles:
    """What has been read of a source of labels. The fingerprints of its rows are stored apart."""

    reading: str
    has_rows: bool = False
    versions: dict[str, tuple[int, int]] = field(default_factory=dict)
    digests: dict[str, int] = field(default_factory=dict)
    """By file: a hash of the rows that it last had."""
    deliveries: list[tuple[int, int]] = field(default_factory=list)
    """The latest few: when each came, and up to when its rows reach."""
    undated_until: int = UNDATED
    """When rows with no time last came."""
    revisions: int = 0
    """How many files have changed a verdict under its old time."""


@dataclass
class Meaning:
    """The settings that gave events their meaning, for a period of event time."""

    settings: dict[str, Any]
    """By dotted key, without those at their default."""
    start: int = UNDATED
    until: int | None = None
    accepted: int = 0
    """The events that had been counted when it came into force."""


@dataclass
class State:
    """With the pieces, the fingerprints and the ledger's files, all that a restart needs."""

    engine: EngineState = field(default_factory=EngineState)
    names: Names = field(default_factory=Names)
    counted: Counted = field(default_factory=Counted)
    courses: Courses = field(default_factory=dict)
    entity_key: bytes = b""
    """Random, and never in the ledger's files. A state that is not stored needs none."""
    label_files: dict[str, SourceFiles] = field(default_factory=dict)
    ledger: Manifest | None = None
    ledger_from: int = UNDATED
    """The ledger has every prediction from this time on."""
    labels_read_from: int = UNDATED
    """When labels were last read anew, the predictions before this were past correcting."""
    meanings: list[Meaning] = field(default_factory=list)
    """Oldest first."""
