"""Events as rows of the ledger's files, and back. The columns are a documented format."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from monitor.arrays import Array, Hashes, Ints, group_rows
from monitor.events.batch import NO_OFFSET, NO_VALUE, OTHER, BinaryEvents, Labels, Text, Truth
from monitor.events.buffers import from_numpy, to_mask, to_numpy
from monitor.events.entities import NO_ENTITY
from monitor.events.facts import coded, segment_column
from monitor.labels.ledger.hashes import row_hashes
from monitor.summaries.table import Series
from monitor.time import UNDATED

POOLED = "pooled_"

_TEXT, _NUMBER, _FLAG, _TIME = pa.string(), pa.float64(), pa.bool_(), pa.timestamp("us", "UTC")
_ORIGIN = {"partition": _TEXT, "offset": pa.int64(), "sequence": pa.int64(), "hash": pa.uint64()}
COLUMNS = {
    "predictions": {"id": _TEXT, "time": _TIME, "model": _TEXT, "score": _NUMBER}
    | {"amount": _NUMBER, "weight": _NUMBER, "decision": _TEXT, "blocked": _TEXT, "label": _TEXT}
    | {"decision_known": _FLAG, "flagged": _FLAG, "withheld": _FLAG, "fraud": _FLAG}
    | {"counted_weight": _NUMBER, "label_time": _TIME}
    | {"version": _TEXT, "entity": pa.uint64(), "currency": _TEXT, "original_amount": _NUMBER}
    | _ORIGIN,
    "labels": {"id": _TEXT, "time": _TIME, "label": _TEXT, "fraud": _FLAG}
    | {"source": _TEXT, "priority": pa.int64(), "stated_time": _TIME, "reading": _TEXT}
    | _ORIGIN,
}
_TYPES = COLUMNS["predictions"] | COLUMNS["labels"]


def to_rows(events: BinaryEvents | Labels, first_sequence: int) -> pa.Table:
    """In the compact form. Rows that are replayed keep the `sequence` that is among their facts."""
    own = {
        "id": events.id,
        "time": from_numpy(events.time, events.time != UNDATED),
        "partition": coded(events.partition),
        "offset": from_numpy(events.offset),
        "sequence": from_numpy(first_sequence + np.arange(len(events))),
    }
    if isinstance(events, Labels):
        own |= {"fraud": from_numpy(events.fraud), "hash": from_numpy(row_hashes(events.id))}
        own |= {"stated_time": own["time"], "priority": from_numpy(np.zeros(len(events), np.int64))}
        return _table(own | events.facts, COLUMNS["labels"])
    own |= {
        "hash": from_numpy(row_hashes(events.id, events.model)),
        "model": coded(events.model),
        "score": from_numpy(events.score, ~np.isnan(events.score)),
        "amount": from_numpy(events.amount, ~np.isnan(events.amount)),
        "decision_known": from_numpy(np.ones(len(events), bool)),
        "flagged": from_numpy(events.flagged),
        "withheld": from_numpy(events.truth == Truth.WITHHELD),
        "fraud": from_numpy(events.truth == Truth.FRAUD, events.truth <= Truth.FRAUD),
        "counted_weight": from_numpy(events.weight),
        "label_time": from_numpy(events.label_time, events.label_time != events.time),
    }
    if events.entity is not None:
        own["entity"] = from_numpy(events.entity, events.entity != NO_ENTITY)
    for name, values in events.segments.items():
        own[POOLED + name] = from_numpy(np.array([v == OTHER for v in values.names])[values.codes])
    return _table(own | events.facts, COLUMNS["predictions"])


def _table(columns: Mapping[str, pa.Array], types: Mapping[str, pa.DataType]) -> pa.Table:
    every = dict.fromkeys(types, pa.nulls(len(columns["id"]))) | dict(columns)
    compact = [_compact(name, values) for name, values in every.items()]
    return pa.Table.from_arrays(compact, names=list(every))


def _compact(name: str, values: pa.Array) -> pa.Array:
    """Rows are copied several times before they are settled, and this halves their size."""
    if values.null_count == len(values):
        return pa.nulls(len(values))
    if (kind := _type_of(name)) != _TEXT or name == "id":
        return values.cast(kind)
    is_coded = pa.types.is_dictionary(values.type) and len(values.dictionary) <= len(values)
    return values if is_coded else values.cast(kind).dictionary_encode()


def expanded(rows: pa.Table) -> pa.Table:
    """From the compact form to the documented one."""
    return rows.cast(pa.schema([(name, _type_of(name)) for name in rows.column_names]))


def _type_of(name: str) -> pa.DataType:
    return _TYPES.get(name, _FLAG if name.startswith(POOLED) else _TEXT)


def with_columns(rows: pa.Table, **columns: pa.Array) -> pa.Table:
    for name, values in columns.items():
        rows = rows.set_column(rows.column_names.index(name), name, values)
    return rows


def with_entities(rows: pa.Table, change: Callable[[Hashes], Hashes]) -> pa.Table:
    if rows["entity"].null_count == len(rows):
        return rows
    entities = change(column(rows, "entity"))
    return with_columns(rows, entity=from_numpy(entities, entities != NO_ENTITY))


def with_pools(rows: pa.Table, is_pooled: Callable[[Series], bool]) -> pa.Table:
    """Notes which segment values are counted as OTHER."""
    models, pools = text(rows, "model"), {}
    for field in _fields(rows):
        values = text(rows, segment_column(field))
        pairs = group_rows([models.codes, values.codes])
        codes = zip(models.codes[pairs.example], values.codes[pairs.example], strict=True)
        series = (Series(models.names[m], field, values.names[v]) for m, v in codes)
        pools[POOLED + field] = from_numpy(np.array([*map(is_pooled, series)])[pairs.of_row])
    return with_columns(rows, **pools)


def no_rows(types: Mapping[str, pa.DataType]) -> pa.Table:
    return pa.Table.from_batches([], pa.schema(types.items()))


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Their segment fields may differ."""
    return pa.concat_tables(tables, promote_options="default")


def column(rows: pa.Table, name: str) -> Array:
    """Null is false, NaN, UNDATED or, for a hash, 0."""
    values = _whole(rows, name)
    if values.type == _FLAG:
        return to_mask(values)
    if values.type == _NUMBER:
        return to_numpy(values, np.float64, np.nan)
    if values.type == pa.uint64():
        return to_numpy(values, np.uint64)
    return to_numpy(values, np.int64, UNDATED)


def text(rows: pa.Table, name: str) -> Text:
    """Null is NO_VALUE."""
    own = _whole(rows, name).dictionary_encode()
    codes = to_numpy(own.indices, np.int32, len(own.dictionary))
    return Text.coded(codes, [*own.dictionary.to_pylist(), NO_VALUE])


def known(rows: pa.Table, name: str) -> Array:
    return to_mask(_whole(rows, name).is_valid())


def _whole(rows: pa.Table, name: str) -> pa.Array:
    values = rows[name]
    if values.null_count == len(values):
        return pa.nulls(len(values), _type_of(name))
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def counted_truth(rows: pa.Table) -> Ints:
    silent = np.where(column(rows, "withheld"), Truth.WITHHELD, Truth.UNLABELLED)
    return np.where(known(rows, "fraud"), column(rows, "fraud"), silent)


def label_times(rows: pa.Table) -> Ints:
    return np.where(known(rows, "label_time"), column(rows, "label_time"), column(rows, "time"))


def as_counted(rows: pa.Table, sign: Array | float, **changed: Array) -> Iterator[BinaryEvents]:
    """One batch for each list of segment fields that the rows were counted under."""
    if not len(rows):
        return
    fields = _fields(rows)
    had = {field: known(rows, POOLED + field) for field in fields}
    numbers = {name: column(rows, name) for name in ("time", "score", "flagged", "amount")} | {
        "weight": column(rows, "counted_weight"),
        "offset": np.full(len(rows), NO_OFFSET),
        "truth": counted_truth(rows),
        "decided": known(rows, "decision"),
        "label_time": label_times(rows),
        "sign": np.full(len(rows), sign),
    }
    if rows["entity"].null_count < len(rows):
        numbers["entity"] = column(rows, "entity")
    lists = group_rows([np.zeros(len(rows), np.intp), *(h.astype(np.intp) for h in had.values())])
    for number, example in enumerate(lists.example):
        yield BinaryEvents(
            **(numbers | changed),  # type: ignore[arg-type]
            id=_whole(rows, "id"),
            model=text(rows, "model"),
            decision=text(rows, "decision"),
            partition=text(rows, "partition"),
            segments={field: _as_pooled(rows, field) for field in fields if had[field][example]},
        ).take(lists.of_row == number)


def _fields(rows: pa.Table) -> list[str]:
    return [name.removeprefix(POOLED) for name in rows.column_names if name.startswith(POOLED)]


def _as_pooled(rows: pa.Table, field: str) -> Text:
    values = text(rows, segment_column(field))
    codes = np.where(column(rows, POOLED + field), len(values.names), values.codes)
    return Text.coded(codes, (*values.names, OTHER))
