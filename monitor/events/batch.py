"""Decoded events, as columns. Every value in them is valid: the rest became rejects."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from monitor.arrays import Array, Bools, Floats, Hashes, Ints, constant
from monitor.config.settings import FEED, Task
from monitor.events.buffers import from_numpy

DEFAULT_MODEL = "default"
NO_VALUE = "(none)"
"""The segment value of an event that has none."""
OTHER = "(other)"
"""Where segment values and classes past their limit are pooled."""
OTHER_MISTAKEN = "(other, mistaken)"
"""The prediction, where one pooled class was taken for another."""
VERSION = "(version)"
"""The segment field that holds `fields.version`."""
NO_OFFSET = -1
"""The offset of a correction, which is no event of its own."""


class Truth(IntEnum):
    LEGIT = 0
    FRAUD = 1
    UNLABELLED = 2
    WITHHELD = 3
    """Unlabelled, and blocked or left to a reviewer, so that silence says nothing about it."""


class Outcome(IntEnum):
    """For a binary event, `2 * truth + flagged`. The numbers are stored."""

    TN = 0
    FP = 1
    FN = 2
    TP = 3
    UNLABELLED_PASSED = 4
    UNLABELLED_FLAGGED = 5
    WITHHELD_PASSED = 6
    WITHHELD_FLAGGED = 7
    ERROR = 8
    """A labelled regression event. Its amount is its absolute error."""
    NO_ACTUAL = 9
    MULTICLASS = 10

    @property
    def place(self) -> tuple[int, int]:
        """Its truth, and whether it was flagged."""
        return divmod(self.value, 2)


@dataclass(frozen=True)
class Text:
    """A text column: row i holds `names[codes[i]]`. Names are distinct; some may be unused."""

    codes: Ints
    names: tuple[str, ...]

    @classmethod
    def repeat(cls, name: str, rows: int) -> Self:
        return cls(constant(0, rows), (name,))

    @classmethod
    def coded(cls, codes: Ints, names: Iterable[str]) -> Self:
        """Like the constructor, for names that may repeat."""
        index: dict[str, int] = {}
        recode = np.array([index.setdefault(name, len(index)) for name in names], np.intp)
        return cls(recode[codes], tuple(index))

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.codes[rows], self.names)

    def largest(self, values: Ints) -> dict[str, int]:
        """For each name in use, the largest value among its rows."""
        if len(self.names) == 1 and len(values):
            return {self.names[0]: int(values.max())}
        unused = np.iinfo(np.int64).min
        largest = np.full(len(self.names), unused)
        np.maximum.at(largest, self.codes, values)
        pairs = zip(self.names, largest.tolist(), strict=True)
        return {name: value for name, value in pairs if value != unused}


@dataclass(frozen=True, kw_only=True)
class Rows:
    time: Ints
    """Never past the wall clock. UNDATED in a file with no timestamps."""
    partition: Text
    """`topic/3`, or a file's name."""
    offset: Ints
    """Rises within a partition. The row number, in a file."""
    own_time: Bools | bool = True
    """False where the time is to move no clock: the record's stands in, which on a topic that runs
    behind is far ahead, or it has proved wrong."""

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Array) -> Self:
        """The rows picked by a mask or by indexes."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, **{f.name: _take(getattr(self, f.name), rows) for f in fields(self)})


def _take(column: Any, rows: Array) -> Any:
    if isinstance(column, dict):
        return {name: _take(values, rows) for name, values in column.items()}
    if isinstance(column, pa.Array):
        return (column.filter if rows.dtype == bool else column.take)(from_numpy(rows))
    return column if isinstance(column, str | bool | None) else column[rows]


@dataclass(frozen=True, kw_only=True)
class Events(Rows):
    model: Text
    segments: dict[str, Text]
    weight: Floats

    def periods(self) -> dict[str, tuple[int, int]]:
        """The first and the last time of each model."""
        first, last = self.model.largest(-self.time), self.model.largest(self.time)
        return {model: (-first[model], last[model]) for model in last}

    def rejected(self, reason: str, hint: str) -> "Rejects":
        none = np.zeros(len(self), bool)
        return Rejects(
            time=self.time,
            partition=self.partition,
            offset=self.offset,
            reason=reason,
            hint=hint,
            model=self.model,
            fraud=self.truth == Truth.FRAUD if isinstance(self, BinaryEvents) else none,
            is_label=none,
        )


@dataclass(frozen=True, kw_only=True)
class BinaryEvents(Events):
    score: Floats
    """NaN where there is only a decision."""
    flagged: Bools
    truth: Ints
    amount: Floats
    """NaN where missing."""
    sign: Floats
    """1 counts the row, -1 takes it back. A late label is one row of each."""
    label_time: Ints
    """When this row's truth became known: `time`, unless the label came late."""
    id: pa.Array | None = None
    """Text. Read only for a ledger."""
    entity: Hashes | None = None
    """A hash below 2⁶³, which the pipeline keys. 0 where missing."""
    fingerprint: Ints | None = None
    """Without `labels`: equal for the copies of a prediction."""
    facts: dict[str, pa.Array] = field(default_factory=dict)
    """For a ledger: see `events.facts`."""
    decided: Bools | bool = False
    """It came with a decision of its own, so that no threshold played a part."""
    decision: Text | None = None
    """Its word, as read."""

    @cached_property
    def outcome(self) -> Ints:
        return 2 * self.truth.astype(np.int8) + self.flagged


@dataclass(frozen=True, kw_only=True)
class RegressionEvents(Events):
    prediction: Floats
    actual: Floats
    """NaN where not labelled."""


@dataclass(frozen=True, kw_only=True)
class MulticlassEvents(Events):
    prediction: Text
    actual: Text
    """The empty name where not labelled."""


@dataclass(frozen=True, kw_only=True)
class Labels(Rows):
    id: pa.Array
    """Text."""
    fraud: Bools
    source: Text | str = FEED
    facts: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def sources(self) -> Text:
        return Text.repeat(self.source, len(self)) if isinstance(self.source, str) else self.source

    def times_by_source(self) -> Iterator[tuple[str, Ints]]:
        source = self.sources
        for code in np.flatnonzero(np.bincount(source.codes)):
            yield source.names[code], self.time[source.codes == code]


@dataclass(frozen=True, kw_only=True)
class Rejects(Rows):
    """Rows rejected for one reason, with what could still be read. `time` is UNDATED if not."""

    reason: str
    hint: str
    """The cause and the fix. It may name fields, and never quotes a payload."""
    model: Text
    """The empty name for a label, and where it cannot be read."""
    fraud: Bools
    """Its label says fraud."""
    is_label: Bools


@dataclass(frozen=True, kw_only=True)
class SoleValues:
    """For some events of each period, the inputs that had one value in them all."""

    time: Ints
    events: Ints
    names: tuple[str, ...]
    codes: Array
    """By period and input: see `features.codes.sole_values`."""


@dataclass(frozen=True, kw_only=True)
class FeatureSample:
    """Some events of one model, with their inputs."""

    model: str
    time: Ints
    priority: Ints
    segments: dict[str, Text]
    score: Floats
    """Or the predicted number. NaN where there is neither."""
    names: tuple[str, ...]
    codes: Array
    """By event and input: see `features.codes`."""
    words: dict[str, Counter[str]]
    """By input, as they came. Never stored."""
    sole_values: list[SoleValues]
    """Of these events, and of the others of their periods."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What one read of a source decodes to. A kind of row that it lacks is None."""

    binary: BinaryEvents | None = None
    regression: RegressionEvents | None = None
    multiclass: MulticlassEvents | None = None
    labels: Labels | None = None
    passed_over: list[Labels] = field(default_factory=list)
    """For each source, the rows that its `where` left out."""
    rejects: list[Rejects] = field(default_factory=list)
    bad_values: dict[str, int] = field(default_factory=dict)
    """By optional field: the events that count without it, since its value could not be read."""
    features: list[FeatureSample] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    """By input: the words that may be stored."""

    @property
    def predictions(self) -> dict[Task, Events]:
        """The kinds of prediction that it has, by task."""
        kinds: dict[Task, Events | None] = {
            "binary": self.binary,
            "regression": self.regression,
            "multiclass": self.multiclass,
        }
        return {task: events for task, events in kinds.items() if events}

    @property
    def size(self) -> int:
        """The number of predictions."""
        return sum(map(len, self.predictions.values()))

    def up_to(self, time: int) -> "Batch":
        batch = self.with_predictions(lambda _, events: events.take(events.time <= time))
        return replace(batch, labels=self.labels and self.labels.take(self.labels.time <= time))

    def with_predictions(self, change: Callable[[Task, Events], Events]) -> "Batch":
        """With `change(task, events)` in place of each kind of prediction."""
        changed: dict[str, Any] = {
            task: change(task, events) or None for task, events in self.predictions.items()
        }
        return replace(self, **changed)
