"""Stored rows, decoded afresh under the present settings."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import OWN, Config, Fields, LabelFields, LabelSource, Multiply
from monitor.events.batch import Batch, Rows, Text
from monitor.events.buffers import from_numpy, only
from monitor.events.columns import Columns
from monitor.events.facts import SEGMENT, reading, reinterpreted, strings
from monitor.events.policy import Policy
from monitor.events.rows import Origin, to_batch
from monitor.labels.ledger.folder import Folder
from monitor.labels.ledger.manifest import KINDS, LedgerFile
from monitor.labels.ledger.rows import column, known, label_times, text
from monitor.labels.ledger.steps import CHUNK_ROWS
from monitor.time import DAY, wall_clock

R = TypeVar("R", bound=Rows)

_PASSED, _FLAGGED = "(passed)", "(flagged)"
_ROLES = {"timestamp": "time"} | {role: role for role in Fields.model_fields if role != "timestamp"}
_FACTS = {"decision", "decision_known", "blocked", "label", "weight", "source", "sequence"}
_FACTS |= {"stated_time", "version", "entity", "currency", "original_amount"}


@dataclass(frozen=True)
class Replay:
    """Day by day in event time, and within a day in the order read, a batch at a time."""

    folder: Folder
    files: Sequence[LedgerFile]
    config: Config

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def __iter__(self) -> Iterator[Batch]:
        ordered = sorted(self.files, key=lambda file: file.first // DAY)
        for _, files in groupby(ordered, lambda file: file.first // DAY):
            day = list(files)
            kinds = [self._chunks([file for file in day if file.kind == kind]) for kind in KINDS]
            for rows in heapq.merge(*kinds, key=lambda rows: rows["sequence"][0].as_py()):
                yield _decoded(rows, self.config)

    def _chunks(self, files: Sequence[LedgerFile]) -> Iterator[pa.Table]:
        for rows in map(self.folder.read, files):
            yield from (rows.slice(start, CHUNK_ROWS) for start in range(0, len(rows), CHUNK_ROWS))


def _decoded(rows: pa.Table, config: Config) -> Batch:
    stored = {name: rows[name].combine_chunks() for name in rows.column_names}
    facts = {name: stored[name] for name in stored if name in _FACTS or name.startswith(SEGMENT)}
    is_label, of_source = np.full(len(rows), "reading" in stored), {}
    if is_label[0]:
        source = text(rows, "source")
        of_source = {name: source.codes == code for code, name in enumerate(source.names[:-1])}
        facts["reading"] = _readings(rows, config)
        # Nothing says any more what the words of a source meant, once it has left the config.
        kept = np.isin(source.names, [*config.label_sources, OWN])[source.codes]
        verdicts = stored["fraud"].cast(pa.string())
        stored["label"] = pc.if_else(from_numpy(kept), stored["label"], verdicts)
    else:
        stored |= _stand_ins(rows, config)
        stored["amount"] = pc.coalesce(stored["original_amount"], stored["amount"])
        del stored["entity"]
    values = {f"ledger.{role}": stored[name] for role, name in _ROLES.items() if name in stored}
    values |= {name: stored[SEGMENT + name] for name in config.segments if SEGMENT + name in stored}
    if stored["time"].null_count:
        del values["ledger.timestamp"]
    # Rows go in under their numbers, which then say what else is stored for each.
    numbers, partition = np.arange(len(rows)), text(rows, "partition")
    origin = Origin(partition=partition, offset=numbers, predictions=~is_label, labels=of_source)
    columns = Columns(rows=len(rows), values=values, fields_in=lambda _: list(values))
    batch = to_batch(columns, origin, _for_stored_columns(config, of_source), wall_clock())

    def placed(own: R) -> R:
        return replace(own, offset=column(rows, "offset")[own.offset])

    def facts_of(own: Rows) -> dict[str, pa.Array]:
        return {name: fact.take(from_numpy(own.offset)) for name, fact in facts.items()}

    if events := batch.binary:
        times = events.time if config.labels else label_times(rows)[events.offset]
        events = replace(events, facts=events.facts | facts_of(events), label_time=times)
        events = replace(events, decision=text(rows, "decision")[events.offset])
        if config.fields.entity:
            events = replace(events, entity=column(rows, "entity")[events.offset])
    if labels := batch.labels:
        own = strings(Text.repeat(reading(config, OWN), len(labels)))
        read = facts_of(labels) if is_label[0] else {"reading": own}
        labels = placed(replace(labels, facts=labels.facts | read))
    batch = replace(batch, binary=events, labels=labels, rejects=[*map(placed, batch.rejects)])
    return batch.with_predictions(lambda _, events: placed(events))


def _for_stored_columns(config: Config, stored: Iterable[str]) -> Config:
    """Fields get names that no segment has, and what is applied on reading is not applied twice."""
    names = {role: name and f"ledger.{role}" for role, name in config.fields}
    fields = Fields.model_construct(set(), **names)
    gone = LabelSource(positive_label="true", negative_label="false")
    present = config.label_sources | {OWN: LabelSource()}
    unnamed: dict[str, object] = {"fields": LabelFields()}
    sources = {n: present.get(n, gone).model_copy(update=unnamed | {"where": {}}) for n in stored}
    labels = config.labels and config.labels.model_copy(update=unnamed | {"sources": sources})
    plain: dict[str, object] = {"multiply": Multiply()}
    own = plain | {"fields": None}
    models = {name: model.model_copy(update=own) for name, model in config.models.items()}
    if config.decisions:
        flagged = "blocked" if Policy.of(config).stops_flagged else "allowed"
        plain["decisions"] = config.decisions | {_PASSED: "passed", _FLAGGED: flagged}
    plain |= {"fields": fields, "labels": labels, "models": models, "features": ()}
    return config.model_copy(update=plain)


def _stand_ins(rows: pa.Table, config: Config) -> dict[str, pa.Array]:
    """Where a decision was not kept, it is what was flagged. A join needs an id in every row."""
    listed = (_FLAGGED,) if config.decisions else config.flagged_values
    words = (_PASSED, listed[0]) if listed else ("0", "1")
    flagged = strings(Text(column(rows, "flagged").astype(np.intp), words))
    decision = pc.if_else(rows["decision_known"], rows["decision"], flagged).combine_chunks()
    if not config.labels:
        return {"decision": decision}
    made_up = pc.binary_join_element_wise("(no id)", rows["sequence"].cast(pa.string()), " ")
    # A label that was not counted with its prediction is replayed among the labels.
    label = only(rows["label"].combine_chunks(), known(rows, "fraud"))
    ids = pc.coalesce(rows["id"], made_up).combine_chunks()
    return {"decision": decision, "id": ids, "label": label}


def _readings(labels: pa.Table, config: Config) -> pa.Array:
    """Words get their present meaning, but stay those of the fields that they were read from."""
    earlier, sources = text(labels, "reading"), text(labels, "source")
    present = {name: reading(config, name) for name in (*config.label_sources, OWN)}
    names = [
        reinterpreted(own, present[name]) if name in present else present[OWN]
        for own in earlier.names
        for name in sources.names
    ]
    return strings(Text.coded(earlier.codes * len(sources.names) + sources.codes, names))
