"""Python's values, arrays and frames as raw columns, for the decoder to give them a meaning."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from numbers import Number
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa

from monitor.errors import InputError
from monitor.events.buffers import listed
from monitor.events.columns import Columns
from monitor.events.features.paths import Pattern
from monitor.events.names import name_key
from monitor.events.paths import Found, cuts, follow, paths_in
from monitor.events.values import UNREADABLE

Event = dict[str, Any]

_NULL_TYPES = ("NoneType", "NAType", "NaTType")
"""By name, since pandas need not be installed."""
_MUTABLE = (dict, list, np.ndarray)
_TEXT = (str, bytes)
_NESTED = (Mapping, list, tuple, np.ndarray)


def event_columns(events: Sequence[Event], names: Sequence[str]) -> Columns:
    found = set().union(*events)
    values, absent = {}, {}
    for name in found.intersection(names):
        try:
            column = [event[name] for event in events]
        except KeyError:
            column = [event.get(name) for event in events]
            absent[name] = np.array([name not in event for event in events])
        values[name] = _from_values(column)
    for name in (name for name in names if name in absent or name not in values):
        top, rest = cuts(name)[0]
        # The rest of the path may lie in JSON text. Any other value has none of it.
        if rest and top in found and any(type(event.get(top)) in _TEXT for event in events):
            tops = (event.get(top, "{}") for event in events)
            texts = [own if own is None or type(own) in _TEXT else "{}" for own in tops]
            inner = follow(_from_values(texts), rest)
            lifted = Found(values[name], absent[name]) if name in values else Found.nowhere(0)
            values[name], absent[name] = lifted.otherwise(inner)
    return Columns(
        rows=len(events),
        values=values,
        absent=absent,
        fields_in=lambda row: paths_in(events[row]),
        records=lambda rows: [events[row] for row in rows],
    )


def lift_nested(event: Event, paths: Iterable[str]) -> None:
    """Copies nested values to the top, as the caller may change its records before they're read.
    What a path needs more than keys to reach is kept as JSON."""
    deep = set()
    for path in paths:
        try:
            value: Any = event
            for key in path.split("."):
                value = value[key]
            event[path] = value
        except (KeyError, TypeError, IndexError):
            has_dots = path.count(".") > 1 and type(value) is dict and "." in str([*value])
            if "[" in path or isinstance(value, str | bytes) or has_dots:
                deep.add(cuts(path)[0][0])
    for top in deep & event.keys():
        event[top] = _as_json(event[top])


def _as_json(value: Any) -> Any:
    if not isinstance(value, _NESTED):
        return value
    try:
        return msgspec.json.encode(value, enc_hook=_plain)
    except (TypeError, ValueError, RecursionError):
        return UNREADABLE


def _plain(value: Any) -> Any:
    """As text, a float32 keeps its shortest spelling."""
    if isinstance(value, np.ndarray | Mapping):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return None if type(value).__name__ in _NULL_TYPES else str(value)


def copied(value: Any) -> Any:
    """For the same reason, where inputs may lie anywhere in it."""
    if isinstance(value, dict):
        return {k: copied(v) if isinstance(v, _MUTABLE) else v for k, v in value.items()}
    return value.copy()


def to_table(data: Any, more: Mapping[str, Any], names: Sequence[str]) -> pa.Table:
    """Only the columns that may hold one of `names` are converted. The others are kept as nulls,
    so that an error can list them. A single value stands for a whole column."""
    given = [(name, column) for name, column in _named_columns(data) if name not in more]
    keys = {name_key(head) for name in names for head, _ in cuts(name)}
    holders = {name_key(head) for name in names for head, rest in cuts(name) if rest}
    patterns = [name for name in names if isinstance(name, Pattern)]
    columns = [
        (name, _to_array(name, column, nested=name_key(name) in holders))
        if name_key(name) in keys or any(pattern.reaches(name) for pattern in patterns)
        else (name, None)
        for name, column in (*given, *more.items())
    ]
    arrays = {name: c for name, c in columns if isinstance(c, pa.Array | pa.ChunkedArray)}
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns differ in length: {lengths}")
    is_frame = hasattr(data, "columns")
    if not (lengths or is_frame) and any(column is not None for _, column in columns):
        raise InputError("No column is an array. For a single event, use update().")
    rows = max(lengths.values(), default=0)
    filled = [c if name in arrays else pa.repeat(c, rows) for name, c in columns]
    return pa.Table.from_arrays(filled, [name for name, _ in columns])


def _named_columns(data: Any) -> list[tuple[str, Any]]:
    if data is None:
        return []
    # A pandas frame goes column by column: as a whole, one bad value would fail it.
    if hasattr(data, "items"):
        return [(str(name), column) for name, column in data.items()]
    if hasattr(data, "get_columns"):  # And so does one of Polars, for a type that Arrow lacks.
        return [(column.name, column) for column in data.get_columns()]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if hasattr(data, "__arrow_c_stream__"):
        table = pa.table(data)
        return list(zip(table.column_names, table.columns, strict=True))
    raise InputError(
        f"Cannot read a {type(data).__name__} as a table. Give a frame, or name each array, as in "
        "update_many(score=scores, label=labels)."
    )


def _to_array(name: str, column: Any, nested: bool) -> pa.Array | pa.ChunkedArray | pa.Scalar:
    """`nested` says that a path leads into it."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        return _from_values([column])[0]
    if getattr(column, "ndim", 1) == 2 and nested:
        matrix = np.asarray(column)
        return listed(_to_array(name, matrix.ravel(), False), np.full(len(matrix), matrix.shape[1]))
    if getattr(column, "ndim", 1) != 1:
        raise InputError(f"`{name}` must have one dimension. Of predict_proba, give [:, 1].")
    kind = getattr(column, "dtype", None)
    if isinstance(kind, np.dtype):
        # Not as pandas would convert it: a weight of NaN is not a missing one.
        with suppress(pa.ArrowException, ValueError):
            if kind.kind != "O":
                return pa.array(np.asanyarray(column))
    elif hasattr(column, "__arrow_c_stream__"):
        with suppress(pa.ArrowException):
            return pa.chunked_array(column)
    elif hasattr(column, "__array__"):
        return _to_array(name, np.asarray(column), nested)
    array = _from_values(values := list(column))
    return (
        _from_values([*map(_as_json, values)])
        if nested and array.type == pa.large_binary()
        else array
    )


def _from_values(values: list[Any]) -> pa.Array:
    """Values of several types meet as text, so that none changes how another is read."""
    kinds = set(map(type, values)) - {type(None)}
    # Arrow would give all times the zone of the first, or its lack of one.
    zones = any(issubclass(kind, datetime) for kind in kinds) and {
        value.tzinfo is None for value in values if isinstance(value, datetime)
    } == {True, False}
    if not zones and (len(kinds) <= 1 or kinds <= {float, np.float64}):
        with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
            return pa.array(values)
    return pa.array(list(map(_spelled, values)), pa.large_binary())


def _spelled(value: object) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return value
    if type(value).__name__ in _NULL_TYPES:
        return None
    with suppress(ValueError):  # An integer with too many digits.
        if isinstance(value, Number | np.generic | date | UUID):
            return str(value).encode()
    return UNREADABLE
