"""The benchmarks' transactions as a schema registry's messages."""

import io
from collections.abc import Callable, Iterator
from typing import Any

import fastavro
import polars as pl

from benchmarks.data import transactions
from tests.support.registry import Registry, avro, avro_record, proto3, protobuf

TYPES = {"id": "string", "timestamp": "long", "model": "string", "score": "double"}
TYPES |= {"label": "int", "amount": "double", "country": "string"}

Row = dict[str, Any]
Encode = Callable[[pl.DataFrame], Iterator[bytes]]


def _framed(serialize: Callable[[Row], bytes], payload: Callable[[Row], bytes]) -> Encode:
    """Confluent's serializer is slow, so it only shows the prefix."""
    example = next(transactions(1, 1)).row(0, named=True)
    prefix = serialize(example).removesuffix(payload(example))
    return lambda frame: (prefix + payload(row) for row in frame.iter_rows(named=True))


def as_avro(registry: Registry) -> Encode:
    schema = avro_record(**TYPES)
    parsed, write = fastavro.parse_schema(schema), registry.writer(avro(schema))

    def payload(row: Row) -> bytes:
        fastavro.schemaless_writer(buffer := io.BytesIO(), parsed, row)
        return buffer.getvalue()

    return _framed(lambda row: write(row)[0], payload)


def as_protobuf(registry: Registry) -> Encode:
    kinds = {"int": "optional int32", "long": "int64"}
    message = proto3(";".join(f"{kinds.get(kind, kind)} {name}" for name, kind in TYPES.items()))
    write = registry.writer(protobuf(message))
    return _framed(
        lambda row: write(message(**row))[0], lambda row: message(**row).SerializeToString()
    )
