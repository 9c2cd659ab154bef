"""What a worker tells the merger: a delta, the offsets it stands for, and how it was made."""

import hashlib
from dataclasses import dataclass, field, replace

import pyarrow as pa

from monitor.config.settings import PLUMBING, Config
from monitor.engine.claims import Claims
from monitor.engine.clocks import merge_clocks, time_of
from monitor.engine.delta import Delta, delta_of
from monitor.engine.leaps import timed_on_topic
from monitor.errors import ConfigError
from monitor.events.batch import Batch
from monitor.inputs.kafka.client import check_topics
from monitor.labels.ledger.manifest import KINDS, Kind
from monitor.labels.ledger.rows import to_rows
from monitor.state import codec
from monitor.state.schema import Clocks, Courses, Times
from monitor.summaries.source import Source
from monitor.summaries.summary import summarise
from monitor.time import UNDATED

FORMAT = 2
"""Of `Payload`. Raise it whenever a table in a delta changes its columns or their meaning."""

_OWN_TO_A_PROCESS = PLUMBING | {"files"}


@dataclass(frozen=True)
class Range:
    """The offsets from `start` up to, but without, `stop`, whether or not they hold events.

    An empty one says where a worker stands. One that runs backwards says that the log was cut.
    """

    start: int
    stop: int
    topic_id: str = ""
    latest: Times = field(default_factory=list)
    """The partition's latest times at `start`, which the lateness of labels was measured from."""
    leader_epoch: int = -1
    """That of the position at `stop`."""


@dataclass(frozen=True)
class Payload:
    delta: Delta
    claims: Claims
    rows: dict[Kind, pa.Table] = field(default_factory=dict)
    """For the ledger, which only the merger writes."""


@dataclass(frozen=True)
class Envelope:
    """Every version must be able to read this much of every other version's envelopes."""

    format: int
    settings: dict[str, str]
    ranges: dict[str, Range]
    contents: bytes = field(repr=False)
    """Empty if the worker could not read all of the offsets."""


def pack(
    batch: Batch, ranges: dict[str, Range], config: Config, courses: Courses
) -> tuple[Envelope, Clocks]:
    """Also returns the partitions' clocks after the batch, and moves their courses on."""
    clocks = Clocks(predictions={name: [*own.latest] for name, own in ranges.items()})
    batch, undoing = timed_on_topic(batch, courses, clocks, config)
    delta = delta_of(batch)
    merge_clocks(clocks, delta.clocks)
    delta.clocks.wrong = undoing.wrong
    clock = max(map(time_of, clocks.predictions.values()), default=UNDATED)
    delta = replace(delta, summary=summarise(Source(batch, config, clock)))
    recorded = zip(KINDS, (batch.binary, batch.labels), strict=True)
    rows = {kind: to_rows(events, 0) for kind, events in recorded if events and config.keeps_ledger}
    contents = codec.encode(Payload(delta, Claims.of(batch), rows))
    return Envelope(FORMAT, fingerprints(config), ranges, contents), clocks


def fingerprints(config: Config) -> dict[str, str]:
    """By setting, so that a difference can be named. Some act differently once they are set."""
    values = config.model_dump(mode="json", exclude=_OWN_TO_A_PROCESS)
    given = config.model_dump(mode="json", exclude_unset=True)
    facts = {key: (value, given.get(key)) for key, value in values.items()}
    facts["ledger"] = config.keeps_ledger, None
    facts["kafka.topics"] = sorted(config.kafka.topics), None
    facts["kafka.schema_registry"] = config.kafka.schema_registry is None, None
    return {key: hashlib.sha256(repr(own).encode()).hexdigest()[:8] for key, own in facts.items()}


def deltas_topic(config: Config) -> str:
    """Raises ConfigError."""
    if not config.cluster:
        raise ConfigError(
            "A worker needs a topic to publish to: give it and `monitor run` the same config, "
            "with --set cluster.deltas_topic=monitor-deltas"
        )
    topic = config.cluster.deltas_topic
    if topic in (*config.kafka.topics, *config.label_topics, config.kafka.dead_letter_topic):
        raise ConfigError("cluster.deltas_topic must be a topic that is used for nothing else")
    check_topics(config.kafka, [topic])
    return topic
