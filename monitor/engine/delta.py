"""What is added to an engine. Making it from a batch needs no state, so any process can do it."""

from collections import Counter
from dataclasses import dataclass, field

from monitor.config.settings import Task
from monitor.engine.clocks import clocks_of
from monitor.events.batch import Batch, BinaryEvents
from monitor.events.progress import Position, SourceProgress
from monitor.labels.ledger import LabelHour, SourceTally
from monitor.state.schema import Clocks, Counts
from monitor.summaries.summary import Summary


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How far the inputs had been read, once all deltas up to this one were made."""

    wall: int
    positions: dict[str, Position] | None = None
    """On Kafka. Other inputs have no lag."""
    caught_up: bool = True
    finished: bool = False
    labels_joined: bool = False
    label_hours: tuple[LabelHour, ...] = ()
    tallies: dict[str, SourceTally] = field(default_factory=dict)
    files: dict[str, SourceProgress] = field(default_factory=dict)
    """The sources that are files. A watermark here is that of their rows with no time."""


@dataclass(frozen=True, kw_only=True)
class Delta:
    summary: Summary = field(default_factory=Summary)
    clocks: Clocks = field(default_factory=Clocks)
    counts: Counts = field(default_factory=Counts)
    positions: dict[str, Position] = field(default_factory=dict)
    tasks: dict[str, Task] | None = None
    """Of all models that have a place by now."""
    reading: Reading | None = None


def delta_of(batch: Batch, skipped: int = 0) -> Delta:
    """All but the summary, which is worth making later."""
    rejected: Counter[str] = Counter()
    for rejects in batch.rejects:
        rejected[rejects.reason] += len(rejects)
    accepted = sum(
        int(events.sign.sum()) if isinstance(events, BinaryEvents) else len(events)
        for events in batch.predictions.values()
    )
    passed: Counter[str] = Counter()
    for rows in batch.passed_over:
        passed[rows.sources.names[0]] += len(rows)
    counts = Counts(accepted, dict(rejected), skipped, batch.bad_values, dict(passed))
    return Delta(clocks=clocks_of(batch), counts=counts)


def positions_after(batch: Batch) -> dict[str, Position]:
    """For inputs that report none of their own."""
    events = batch.binary
    last = events.partition.largest(events.offset) if events else {}
    return {partition: Position(offset + 1) for partition, offset in last.items()}


def added(counts: Counts, more: Counts, sign: int = 1) -> Counts:
    def by_key(own: dict[str, int], other: dict[str, int]) -> dict[str, int]:
        return dict(Counter(own) + Counter(other) if sign > 0 else Counter(own) - Counter(other))

    return Counts(
        counts.accepted + sign * more.accepted,
        by_key(counts.rejected, more.rejected),
        counts.skipped + sign * more.skipped,
        by_key(counts.bad_values, more.bad_values),
        by_key(counts.passed_over, more.passed_over),
    )
