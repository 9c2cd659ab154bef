"""Messages that name a schema, to raw columns."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Config, SchemaRegistry
from monitor.events.buffers import sizes
from monitor.events.columns import Columns
from monitor.events.messages import Messages
from monitor.inputs.json_format import JsonFormat
from monitor.inputs.registry.client import Client, Key, Schema
from monitor.inputs.registry.framing import MessageIndexes, SchemaGroup, by_message, by_schema
from monitor.inputs.registry.schemas import MAX_SCHEMAS, Refusal, Schemas
from monitor.inputs.registry.wire import Spans
from monitor.limits import MAX_MESSAGE_BYTES

Parts = list[tuple[Ints, Columns]]

_NO_ID = Refusal("unknown_schema", "Its header holds no id.")
_NO_SUCH_MESSAGE = Refusal("invalid_protobuf", "Its message indexes name no message of the schema.")


class RegistryFormats:
    def __init__(self, settings: SchemaRegistry, config: Config) -> None:
        self._schemas = Schemas(Client(settings))
        self._config = config
        self._reader = lru_cache(MAX_SCHEMAS)(self._new_reader)

    def read(self, messages: Messages, rows: Ints, names: tuple[str, ...]) -> Parts:
        """A part for each schema, and one for each refusal. Raises RegistryUnavailable."""
        large = sizes(messages.value)[rows] > MAX_MESSAGE_BYTES
        found = list(by_schema(messages, rows[~large]))
        counts: Counter[Key] = Counter()
        for group in found:
            if group.key:
                counts[group.key] += len(group.rows)
        schemas = self._schemas.get(counts)
        parts = [(rows[large], Columns.refused(int(large.sum()), "too_large"))]
        refused: dict[Refusal, list[SchemaGroup]] = defaultdict(list)
        for group in found:
            schema = schemas[group.key] if group.key else _NO_ID
            read = schema if isinstance(schema, Refusal) else self._read(group, schema, names)
            if isinstance(read, Refusal):
                refused[read].append(group)
            else:
                parts += read
        return parts + [_refuse(own, *why) for why, own in refused.items()]

    def _read(self, group: SchemaGroup, schema: Schema, names: tuple[str, ...]) -> Parts | Refusal:
        try:
            return self._reader(schema, names)(group)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Parsers raise all kinds, and pass what cannot be used.
            return Refusal("bad_schema", f"{type(error).__name__} {str(error)[:200]!a}.")

    def _new_reader(self, schema: Schema, names: tuple[str, ...]) -> Callable[[SchemaGroup], Parts]:
        """Each format's libraries are imported when its first message comes."""
        if schema.kind == "JSON":
            read = JsonFormat(names).read
            return lambda group: [(group.rows, read(group.payloads.to_arrow()))]
        if schema.kind == "AVRO":
            from monitor.inputs.registry.avro import AvroRecord
            from monitor.inputs.registry.avro_schema import AvroSchema

            record = AvroRecord(AvroSchema(schema.text, dict(schema.references).values()), names)
            return lambda group: [(group.rows, record.read(group.payloads))]
        if schema.kind == "PROTOBUF":
            from monitor.inputs.registry.descriptors import load
            from monitor.inputs.registry.protobuf import ProtobufMessage

            declared = load(schema.text, dict(schema.references))
            message = cache(lambda path: ProtobufMessage(declared[path], names, self._config))

            def read_message(path: MessageIndexes, payloads: Spans) -> Columns:
                if not path:
                    return Columns.refused(len(payloads.start), *_NO_SUCH_MESSAGE)
                return message(path).read(payloads)

            return lambda group: [
                (rows, read_message(path, own)) for path, rows, own in by_message(group, declared)
            ]
        raise ValueError(f"{schema.kind} is no known schema type")


def _refuse(refused: list[SchemaGroup], reason: str, advice: str) -> tuple[Ints, Columns]:
    rows = np.concatenate([group.rows for group in refused])
    if ids := [str(g.key.id) for g in sorted(refused, key=lambda g: -len(g.rows)) if g.key]:
        advice = f"Schema {', '.join(ids[:3])}{' and more' * (len(ids) > 3)}: {advice}"
    return rows, Columns.refused(len(rows), reason, advice)
