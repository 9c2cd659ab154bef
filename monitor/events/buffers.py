"""Between Arrow and NumPy, by way of their buffers.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed, which makes a
small report take a third longer.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Array, Bools, Ints


def to_numpy(array: pa.Array, dtype: type, null: float = 0) -> Array:
    """The numbers of an array whose values have the layout of `dtype`. May be read-only."""
    data = array.buffers()[1] or b""
    values: Array = np.frombuffer(data, dtype, array.offset + len(array))[array.offset :]
    return np.where(to_mask(array.is_valid()), values, null) if array.null_count else values


def to_mask(array: pa.Array) -> Bools:
    """Null counts as false."""
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    mask = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    values = mask[array.offset :].view(bool)
    return values & to_mask(array.is_valid()) if array.null_count else values


def from_numpy(values: Array, valid: Bools | None = None) -> pa.Array:
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    nulls = None if valid is None or valid.all() else _bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [nulls, data])


def _bits(mask: Bools) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def only(array: pa.Array, rows: Bools) -> pa.Array:
    """Null in the other rows."""
    return array if rows.all() else array.take(from_numpy(np.arange(len(array)), rows))


def pieces(data: bytes | Array, offsets: Ints) -> pa.Array:
    """Large binary: the bytes between each offset and the next."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def slices(data: Array, start: Ints, end: Ints, valid: Bools | None = None) -> pa.Array:
    """Large binary: `data[start:end]` for each pair. They are in order, and do not overlap."""
    edges = np.full(2 * len(start) + 1, len(data))
    edges[:-1:2], edges[1::2] = start, end
    return pieces(data, edges).take(from_numpy(np.arange(0, 2 * len(start), 2), valid))


def listed(items: pa.Array, counts: Ints) -> pa.Array:
    """Large lists, of so many items each."""
    return pa.LargeListArray.from_arrays(from_numpy(np.append(0, counts.cumsum())), items)


def from_bytes(values: Sequence[bytes]) -> pa.Array:
    return pieces(b"".join(values), np.cumsum([0, *map(len, values)]))


def contents(array: pa.Array) -> tuple[Array, Ints]:
    """The inverse of `pieces`, for large binary or large string. The offsets start at 0."""
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, np.int64, array.offset + len(array) + 1)[array.offset :]
    return np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]], edges - edges[0]


def first_bytes(array: pa.Array) -> Array:
    """Of each value of large binary. That of an empty value means nothing."""
    data, edges = contents(array)
    return data.take(edges[:-1], mode="clip") if len(data) else np.zeros(len(array), np.uint8)


def sizes(array: pa.Array) -> Ints:
    """In bytes, for large binary or large string. 0 for null."""
    return to_numpy(pc.binary_length(array), np.int64)
