"""Bytes for state and deltas: plain values, arrays and tables, as compressed MessagePack."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import zstandard

from monitor.arrays import Array

T = TypeVar("T")

_WORTH_NARROWING = 1000


def encode(value: object) -> bytes:
    packed = msgspec.msgpack.encode(value, enc_hook=_encode_array)
    return zstandard.ZstdCompressor(level=-1, write_checksum=True).compress(packed)


def decode(data: bytes, kind: type[T]) -> T:
    """Raises ValueError if the bytes are damaged, or hold something else."""
    try:
        return msgspec.msgpack.decode(zstandard.decompress(data), type=kind, dec_hook=_decode_array)
    except (zstandard.ZstdError, msgspec.DecodeError) as error:
        raise ValueError(str(error)) from error


def convert(tree: object, kind: type[T]) -> T:
    """From what `decode` gives with no type."""
    return msgspec.convert(tree, kind, dec_hook=_decode_array)


def _encode_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        narrow = _narrowed(value)
        kinds = () if narrow is value else (value.dtype.str,)
        return narrow.dtype.str, value.shape, narrow.tobytes(), *kinds
    if isinstance(value, pa.Table):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), value.schema) as writer:
            writer.write_table(value)
        return memoryview(sink.getvalue())
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _narrowed(values: Array) -> Array:
    """Most sums are small counts, which as floats take longer to compress than all the rest."""
    if values.dtype != float or values.size < _WORTH_NARROWING:
        return values
    with np.errstate(invalid="ignore"):
        counts = values.astype(np.int16)
    return counts if np.array_equal(counts, values) else values


def _decode_array(kind: type, value: Any) -> object:
    if kind is pa.Table:
        return pa.ipc.open_stream(value).read_all()
    dtype, shape, data, *wide = value
    return np.frombuffer(data, dtype).astype(*wide or [dtype]).reshape(shape)
