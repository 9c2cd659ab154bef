"""Bytes for state and deltas: plain values and arrays, as compressed MessagePack."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard

T = TypeVar("T")


def encode(value: object) -> bytes:
    packed = msgspec.msgpack.encode(value, enc_hook=_encode_numpy)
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


def _encode_numpy(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _decode_array(_kind: type, value: Any) -> object:
    dtype, shape, data = value
    return np.frombuffer(bytearray(data), dtype).reshape(shape)
