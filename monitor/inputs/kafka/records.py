"""The records inside batches, unpacked to columns with no Python object for each.

A record is: length, attributes, time delta, offset delta, key, value, headers. Numbers are zigzag
varints, and bytes follow their length. See https://kafka.apache.org/documentation/#record.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Array, Ints
from monitor.events.batch import Text
from monitor.events.buffers import contents, from_bytes, from_numpy, slices
from monitor.events.messages import Messages
from monitor.inputs.kafka.batches import HEADER, LOG_APPEND_TIME, Bodies, Run, UnreadableError
from monitor.inputs.varints import read_zigzag
from monitor.time import UNDATED

SCHEMA_HEADER = "__value_schema_id"

_SHORTEST_RECORD = 7
_MAX_HEADERS = 256
"""Of one record. Any after these are passed over."""
_FEW_BATCHES = 40
"""With fewer, a step of NumPy costs more than a step of Python for each."""
_LAST_MILLISECOND = 2**61 // 1000


def unpack(runs: Sequence[Run]) -> Messages | None:
    """Raises UnreadableError unless every byte is accounted for."""
    runs = [run for run in runs if len(run.headers)]
    if not runs:
        return None
    headers = np.concatenate([run.headers for run in runs]).view(HEADER)
    counts = headers["count"].astype(np.int64)
    data, starts, sizes = _joined([run.bodies for run in runs])
    _expect((counts > 0) & (counts * _SHORTEST_RECORD <= sizes))

    cursor = _Cursor(np.frombuffer(data, np.uint8), _record_starts(data, starts, sizes, counts))
    length = cursor.number()
    end = cursor.at + length
    cursor.at += 1  # The attributes, which are unused.
    time = _times(headers, counts, cursor.number())
    offset = np.repeat(headers["base_offset"].astype(np.int64), counts) + cursor.number()
    key, value = cursor.span(end), cursor.span(end)
    packed = cursor.at.copy(), end - cursor.at
    schema = _schema_header(cursor, end)
    _expect((cursor.at == end) & (end <= len(data)))

    run_of_batch = np.repeat(np.arange(len(runs)), [len(run.headers) for run in runs])
    run_of = np.repeat(run_of_batch, counts)
    _expect((offset[1:] > offset[:-1]) | (run_of[1:] != run_of[:-1]))
    new = offset >= np.array([run.from_offset for run in runs])[run_of]
    if not new.any():
        return None
    rows = slice(None) if new.all() else new
    return Messages(
        value=_binary(data, value[0][rows], value[1][rows]),
        partition=Text.coded(run_of[rows], (run.partition for run in runs)),
        offset=offset[rows],
        time=time[rows],
        schema_header=schema and _binary(data, schema[0][rows], schema[1][rows]),
        key=_binary(data, key[0][rows], key[1][rows]) if key[1].max() >= 0 else None,
        headers=_binary(data, packed[0][rows], packed[1][rows]) if packed[1].max() > 1 else None,
    )


def _joined(parts: list[Bodies]) -> tuple[bytes, Ints, Ints]:
    shifts = accumulate((part.size for part in parts), initial=0)
    return (
        b"".join([piece for part in parts for piece in part.pieces]),
        np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=False)]),
        np.concatenate([part.sizes for part in parts]),
    )


def _expect(condition: Array) -> None:
    if not condition.all():
        raise UnreadableError("the records in a batch are malformed")


class _Cursor:
    """Reads the next field of many records at once."""

    def __init__(self, data: Array, at: Ints) -> None:
        self.data, self.at = data, at

    def number(self) -> Ints:
        number, self.at = read_zigzag(self.data, self.at)  # A wrong one fails to add up later.
        return number

    def span(self, end: Ints) -> tuple[Ints, Ints]:
        """The start and size of a run of bytes. The size of a null is -1."""
        size = self.number()
        start = self.at
        _expect((size >= -1) & (size <= end - start))
        self.at = start + np.maximum(size, 0)
        return start, size


def _record_starts(data: bytes, firsts: Ints, sizes: Ints, counts: Ints) -> Ints:
    """A record's length leads to the next, so we step through the k-th of all batches at once."""
    view, shifted = np.frombuffer(data, np.uint8), np.frombuffer(data, np.uint8, offset=1)
    starts = np.empty(counts.sum(), np.int64)
    order = np.argsort(-counts, kind="stable")
    at, ends = firsts[order], (firsts + sizes)[order]
    slot, counts = (np.cumsum(counts) - counts)[order], counts[order]
    together = int(counts[_FEW_BATCHES]) if len(counts) > _FEW_BATCHES else 0
    try:
        for k, active in enumerate(np.searchsorted(-counts, -np.arange(together)).tolist()):
            here = at[:active]
            starts[slot[:active] + k] = here
            # Not `take`, which would hand the GIL over at every step.
            step = _RECORD_SIZE[shifted[here].astype(np.intp) << 8 | view[here]]
            here += step if np.count_nonzero(step) == active else _record_sizes(view, here)
        for batch in np.flatnonzero(counts > together).tolist():
            rest = slice(slot[batch] + together, slot[batch] + counts[batch])
            *starts[rest], at[batch] = _walk(data, int(at[batch]), int(counts[batch]) - together)
    except IndexError:
        raise UnreadableError("a record runs past its batch") from None
    _expect(at == ends)
    return starts


def _walk(data: bytes, at: int, count: int) -> list[int]:
    """The starts of `count` records, and their end."""
    size_of, view = _RECORD_SIZE_LISTS, np.frombuffer(data, np.uint8)
    return [at] + [
        at := at + (size_of[data[at + 1]][data[at]] or int(_record_sizes(view, np.array([at]))[0]))
        for _ in range(count)
    ]


def _record_sizes(data: Array, starts: Ints) -> Ints:
    cursor = _Cursor(data, starts)
    length = cursor.number()
    _expect((length >= 0) & (length <= len(data)) & (cursor.at <= len(data)))
    return cursor.at - starts + length


def _size_table() -> Ints:
    """A record's size, by its first two bytes. 0 where they do not tell, which is from 8 KiB."""
    second, first = np.divmod(np.arange(2**16), 256)
    short = first < 0x80
    zigzag = np.where(short, first, first & 0x7F | second << 7)
    return np.where((short | (second < 0x80)) & (zigzag % 2 == 0), 2 - short + zigzag // 2, 0)


_RECORD_SIZE = _size_table()
_RECORD_SIZE_LISTS: list[list[int]] = _RECORD_SIZE.reshape(256, 256).tolist()


def _times(headers: Array, counts: Ints, delta: Ints) -> Ints:
    appended = headers["attributes"] & LOG_APPEND_TIME != 0
    time = np.repeat(np.where(appended, headers["max_time"], headers["base_time"]), counts)
    time += delta * np.repeat(~appended, counts) if appended.any() else delta
    return np.where(time < 0, UNDATED, np.minimum(time, _LAST_MILLISECOND) * 1000)


def _schema_header(cursor: _Cursor, end: Ints) -> tuple[Ints, Ints] | None:
    """Where a record repeats the schema's, the last one counts."""
    name = np.frombuffer(SCHEMA_HEADER.encode(), np.uint8)
    start, size = cursor.at.copy(), np.full(len(end), -1)
    for rows, key, key_size, value, value_size in _headers(cursor, end):
        found = np.flatnonzero(key_size == len(name))
        if len(found):
            keys = np.lib.stride_tricks.sliding_window_view(cursor.data, len(name))[key[found]]
            found = found[(keys == name).all(axis=1)]
            start[rows[found]], size[rows[found]] = value[found], value_size[found]
    return (start, size) if (size >= 0).any() else None


def _headers(cursor: _Cursor, end: Ints) -> Iterator[tuple[Ints, ...]]:
    """Reads past all headers, the k-th of all records at once: their rows, keys and values."""
    count = cursor.number()
    _expect((count >= 0) & (count <= (end - cursor.at) // 2))
    rows = np.flatnonzero(count)
    for k in range(1, min(int(count.max(initial=0)), _MAX_HEADERS) + 1):
        header = _Cursor(cursor.data, cursor.at[rows])
        yield rows, *header.span(end[rows]), *header.span(end[rows])
        cursor.at[rows] = header.at
        rows = rows[count[rows] > k]
    cursor.at[rows] = end[rows]


def header_maps(packed: pa.Array) -> pa.Array:
    """`Messages.headers` as a column of maps."""
    data, edges = contents(pc.coalesce(packed, from_bytes([b"\0"])[0]))
    turns = [(edges[:0],) * 5, *_headers(_Cursor(data, edges[:-1].copy()), edges[1:])]
    parts = np.hstack([*map(np.array, turns)])
    rows, key, key_size, value, value_size = parts[:, np.argsort(parts[0], kind="stable")]
    offsets = np.searchsorted(rows, np.arange(len(edges))).astype(np.int32)
    keys = _binary(data.tobytes(), key, np.maximum(key_size, 0))
    return pa.MapArray.from_arrays(
        from_numpy(offsets), keys, _binary(data.tobytes(), value, value_size)
    )


def _binary(data: bytes, start: Ints, size: Ints) -> pa.Array:
    return slices(np.frombuffer(data, np.uint8), start, start + np.maximum(size, 0), size >= 0)
