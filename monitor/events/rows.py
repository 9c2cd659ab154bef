"""From raw columns to a validated batch: the one way in, for every source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Bools, Floats, Ints, constant
from monitor.config.settings import OWN, Config, Task
from monitor.events import binary, facts
from monitor.events.batch import (
    Batch,
    BinaryEvents,
    Labels,
    MulticlassEvents,
    RegressionEvents,
    Rejects,
    Rows,
    Text,
)
from monitor.events.buffers import from_numpy
from monitor.events.columns import Columns, field_paths
from monitor.events.entities import read_entity
from monitor.events.features.sample import read_samples
from monitor.events.fields import (
    Sources,
    check_columns,
    in_tables,
    may_be_regression,
    required,
    required_of_labels,
    role_field,
    sources_of,
    wanted,
)
from monitor.events.fingerprints import fingerprints
from monitor.events.items import spread
from monitor.events.models import by_model, model_name
from monitor.events.names import match_names
from monitor.events.paths import EACH
from monitor.events.reader import ColumnReader, per_model
from monitor.events.sources import claims
from monitor.events.values import UNANSWERED, YES, plain_name

R = TypeVar("R", bound=Rows)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where rows come from."""

    partition: Text
    offset: Ints
    record_time: Ints | None = None
    """On Kafka, for the events that have no timestamp."""
    predictions: Bools
    """The rows that may be predictions."""
    labels: Mapping[str, Bools]
    """By source, those that may be labels. One that may be either is if it predicts nothing."""
    eligible: Bools | None = None
    """The rows that may have their inputs read, if not all."""

    @classmethod
    def table(cls, name: str, offset: Ints, sources: Iterable[str] = ()) -> "Origin":
        """Of labels, if they have `sources`."""
        partition, labels = Text.repeat(name, len(offset)), dict.fromkeys(sources, offset >= 0)
        predictions = np.full(len(offset), not labels)
        return cls(partition=partition, offset=offset, predictions=predictions, labels=labels)

    def take(self, rows: Ints) -> "Origin":
        columns = {
            name: own for name, own in vars(self).items() if isinstance(own, Text | np.ndarray)
        }
        labels = {name: own[rows] for name, own in self.labels.items()}
        return replace(self, labels=labels, **{name: own[rows] for name, own in columns.items()})  # type: ignore[arg-type]


def table_to_batch(
    table: pa.Table | pa.RecordBatch,
    config: Config,
    now: int,
    *,
    partition: str = "table",
    first_offset: int = 0,
    labels: Sources = False,
) -> Batch:
    """Reads a table as a file is read. Raises InputError if it lacks a column."""
    sought = in_tables(wanted(config, predictions=not labels, labels=labels), config)
    columns = Columns.from_table(table, match_names(sought, field_paths(table.schema)))
    check_columns(columns.values, lambda: field_paths(table.schema), config, labels=labels)
    origin = Origin.table(
        partition, first_offset + np.arange(len(table)), sources_of(config, labels)
    )
    return to_batch(columns, origin, config, now)


def to_batch(columns: Columns, origin: Origin, config: Config, now: int) -> Batch:
    """Each row comes out as an event or a label, or as one reject."""
    if any(EACH in name for name in columns.values):
        columns, messages = spread(columns, origin.predictions, origin.labels, config)
        origin = origin.take(messages)
    if config.fields_by_model and origin.predictions.any():
        columns, messages = by_model(columns, origin.predictions, config)
        origin = origin.take(messages)
    return _Validation(columns, origin, config, now).batch() if columns.rows else Batch()


class _Validation:
    def __init__(self, columns: Columns, origin: Origin, config: Config, now: int) -> None:
        self.reader = reader = ColumnReader(columns, config)
        self.origin, self.config, self.fields, self.now = origin, config, config.fields, now
        self.decision = binary.read_decision(reader)
        self.scored = reader.has_value(self.fields.score) | (self.decision != UNANSWERED)
        offered = [constant(False, columns.rows), *origin.labels.values()]
        self.is_label: Bools = reader.good & np.any(offered, axis=0)
        if (self.is_label & origin.predictions).any():
            predicts = self.scored | reader.has_value(self.fields.prediction)
            self.is_label &= ~(predicts & origin.predictions)
        self.is_event: Bools = reader.good & ~self.is_label
        self.labels: dict[str, tuple[Bools, Labels]] = {}
        """By source: candidates, with the rows that are meant."""
        self.passed_over: list[Labels] = []

    def batch(self) -> Batch:
        events = self._events() if self.is_event.any() else {}
        if self.is_label.any():
            self._read_sources()
        rejects = self._rejects() if self.reader.faults else []
        return Batch(
            **events,
            labels=self._all_labels(),
            passed_over=self.passed_over,
            rejects=rejects,
            bad_values=self.reader.bad_values,
        )

    def _rejects(self) -> list[Rejects]:
        reader, origin = self.reader, self.origin
        none, is_label = np.zeros_like(reader.good), self.is_label | ~origin.predictions
        time = reader.time(none, self.fields.timestamp, self.now, origin.record_time)
        label = binary.read_label(reader, none, self.fields.label)
        for name, offered in origin.labels.items():
            rows = self.labels[name][0] if name in self.labels else none
            rows = rows | (is_label & offered & ~self.is_label)
            labels = self._labels_of(name, none)
            time, label = np.where(rows, labels.time, time), np.where(rows, labels.fraud, label)
        model = reader.names(none, self.fields.model, "bad_model", model_name)
        codes = np.where(self.is_event, model.codes, len(model.names))
        every = Rejects(
            time=time,
            partition=origin.partition,
            offset=origin.offset,
            reason="",
            hint="",
            model=Text.coded(codes, (*model.names, "")),
            fraud=label == YES,
            is_label=is_label,
        )
        return [replace(every.take(f.rows), reason=f.reason, hint=f.hint) for f in reader.faults]

    def _events(self) -> dict[str, Any]:
        reader, rows = self.reader, self.is_event
        model = reader.names(rows, self.fields.model, "bad_model", model_name)
        tasks = self._tasks(model)
        for task, its_rows in tasks.items():
            for field in required(self.config, task):
                reader.require(its_rows, field)
        common = {
            "time": reader.time(rows, self.fields.timestamp, self.now, self.origin.record_time),
            "own_time": reader.has_own_time(self.fields.timestamp, self.origin.record_time),
            "partition": self.origin.partition,
            "offset": self.origin.offset,
            "model": model,
            "segments": reader.segments(rows),
            "weight": self._weight(rows, model),
        }
        read = {
            "binary": self._binary,
            "regression": self._regression,
            "multiclass": self._multiclass,
        }
        events: dict[str, Any] = {task: read[task](own, common) for task, own in tasks.items()}
        source = reader.columns, self.origin.eligible, self.config
        return events | {
            "features": [
                sample
                for task, own in tasks.items()
                if self.config.features and events[task]
                for sample in read_samples(events[task], np.flatnonzero(own & reader.good), *source)
            ]
        }

    def _tasks(self, model: Text) -> dict[Task, Bools]:
        """The rows of each task that has any."""

        def set_to(task: Task | None) -> Bools:
            return self.is_event & per_model(self.config, model, lambda m: m.task == task)

        reader, score = self.reader, self.fields.score
        unscored = set_to(None) & ~self.scored & may_be_regression(self.config)
        # An event that predicts nothing is told what it lacks by the task that it looks like.
        guessed = unscored & ~reader.columns.lacking(self.fields.prediction)
        if guessed.any():
            guessed &= reader.has_value(self.fields.prediction) | reader.columns.lacking(score)
        tasks: dict[Task, Bools] = {
            "binary": set_to("binary") | (set_to(None) & ~guessed),
            "regression": set_to("regression") | guessed,
            "multiclass": set_to("multiclass"),
        }
        blank = tasks["binary"] & ~self.scored
        undecided = reader.columns.lacking(self.fields.decision)
        reader.require(blank & undecided, role_field(self.config, "score"))
        reader.reject_empty(blank & reader.columns.lacking(score), self.fields.decision)
        reader.reject_empty(blank, score)
        return {task: rows for task, rows in tasks.items() if rows.any()}

    def _weight(self, rows: Bools, model: Text) -> Floats:
        reader, name = self.reader, self.fields.weight
        if name not in reader.columns.values:
            return constant(1.0, len(rows))
        weight = np.where(reader.parsed(name).empty, 1.0, reader.number(rows, "weight", model))
        reader.reject(rows & ~(weight >= 0), "bad_weight", f"`{name}` is negative or NaN.")
        return weight

    def _binary(self, rows: Bools, common: dict[str, Any]) -> BinaryEvents | None:
        reader, ids = self.reader, None
        score = binary.read_score(reader, rows, common["model"], self.decision)
        flagged, acted = binary.read_flagged(reader, rows, common["model"], score, self.decision)
        decision = reader.words(self.fields.decision)
        truth = label = binary.read_label(reader, rows, self.fields.label)
        amount = binary.read_amount(reader, rows, common["model"])
        if self.config.keeps_ledger:
            raw = facts.prediction_facts(reader, common["segments"], common["weight"], amount)
            common = common | {"facts": raw}
        if self.config.labels or self.config.decisions:
            silent, weight = binary.await_labels(reader, rows, decision, acted, common["weight"])
            truth = silent if self.config.labels else np.where(label == UNANSWERED, silent, label)
            common = common | {"weight": weight}
        if self.config.labels:
            ids = reader.ids(rows, self.fields.id)
            own = self._labels(OWN, common["time"], ids, label)
            self.labels[OWN] = rows & (label != UNANSWERED), own
        elif self.config.ledger:
            ids = reader.optional_ids(rows, self.fields.id)
        events = BinaryEvents(
            **common,
            score=score,
            flagged=flagged,
            decision=decision,
            decided=self.decision != UNANSWERED,
            truth=truth.astype(np.intp),
            amount=binary.in_one_currency(reader, rows, amount),
            entity=read_entity(reader),
            sign=constant(1.0, len(rows)),
            label_time=common["time"],
            id=ids,
            fingerprint=fingerprints(reader, score, common["time"]),
        )
        return self._accepted(events, rows)

    def _regression(self, rows: Bools, common: dict[str, Any]) -> RegressionEvents | None:
        reader, advice = self.reader, "For class names, use --set task=multiclass."
        prediction = reader.number(rows, "prediction", common["model"], advice)
        reader.reject_empty(rows & np.isnan(prediction), self.fields.prediction)
        actual = reader.number(rows, "actual", common["model"], advice)
        events = RegressionEvents(**common, prediction=prediction, actual=actual)
        return self._accepted(events, rows)

    def _multiclass(self, rows: Bools, common: dict[str, Any]) -> MulticlassEvents | None:
        reader = self.reader
        prediction = reader.names(rows, self.fields.prediction, "bad_prediction", plain_name)
        empty = np.array([not name for name in prediction.names])[prediction.codes]
        reader.reject_empty(rows & empty, self.fields.prediction)
        actual = reader.names(rows, self.fields.actual, "bad_actual", plain_name)
        events = MulticlassEvents(**common, prediction=prediction, actual=actual)
        return self._accepted(events, rows)

    def _read_sources(self) -> None:
        offered = {name: rows & self.is_label for name, rows in self.origin.labels.items()}
        taken, passed = claims(self.reader, offered)
        for name, rows in taken.items():
            if rows.any():
                self.labels[name] = rows, self._labels_of(name, rows)
            if passed[name].any():
                labels = self._labels_of(name, np.zeros_like(rows))
                self.passed_over.append(self._with_facts(labels).take(passed[name]))

    def _labels_of(self, name: str, rows: Bools) -> Labels:
        reader, source = self.reader, self.config.label_sources[name]
        for field in required_of_labels(self.config, name):
            reader.require(rows, field)
        label = binary.read_label(reader, rows, source.fields.label, source)
        if source.all_fraud:
            # Among predictions, a message with neither score nor label may be a broken one.
            label = np.where((label == UNANSWERED) & ~self.origin.predictions, YES, label)
        reader.reject_empty(rows & (label == UNANSWERED), source.fields.label)
        ids = reader.ids(rows, source.fields.id)
        time = reader.time(rows, source.fields.timestamp, self.now, self.origin.record_time)
        return self._labels(name, time, ids, label)

    def _labels(self, source: str, time: Ints, ids: pa.Array, label: Ints) -> Labels:
        return Labels(
            time=time,
            partition=self.origin.partition,
            offset=self.origin.offset,
            id=ids,
            fraud=label == YES,
            source=source,
        )

    def _all_labels(self) -> Labels | None:
        """In the order of their rows, whichever source they are from."""
        found = {name: own for name, own in self.labels.items() if own[0].any()}
        if not found:
            return None
        masks, parts = zip(*found.values(), strict=True)
        which = np.argmax(masks, axis=0)
        labels = replace(
            parts[0],
            time=np.choose(which, [own.time for own in parts]),
            id=pc.choose(from_numpy(which), *(own.id for own in parts)),
            fraud=np.choose(which, [own.fraud for own in parts]),
            source=Text(which, tuple(found)),
        )
        return self._accepted(self._with_facts(labels), np.any(masks, axis=0))

    def _with_facts(self, labels: Labels) -> Labels:
        return replace(labels, facts=facts.label_facts(self.reader, labels.sources))

    def _accepted(self, candidates: R, rows: Bools) -> R | None:
        rows = rows & self.reader.good
        return candidates.take(rows) if rows.any() else None
