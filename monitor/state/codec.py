"""Bytes for state and deltas: plain values, arrays and tables, as compressed MessagePack."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import zstandard

T = TypeVar("T")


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
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, pa.Table):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), value.schema) as writer:
            writer.write_table(value)
        return memoryview(sink.getvalue())
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _decode_array(kind: type, value: Any) -> object:
    if kind is pa.Table:
        return pa.ipc.open_stream(value).read_all()
    dtype, shape, data = value
    return np.frombuffer(bytearray(data), dtype).reshape(shape)
