"""Kafka records to a batch."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Bools, Ints
from monitor.config.settings import Config
from monitor.events.batch import Batch
from monitor.events.buffers import first_bytes, from_bytes, from_numpy, sizes, to_mask
from monitor.events.columns import Columns, Fault, interleave
from monitor.events.features.thinning import Thinning
from monitor.events.fields import wanted
from monitor.events.fingerprints import seem_to_repeat
from monitor.events.messages import Messages, topic_of
from monitor.events.paths import HEADERS, KEY, Found, cuts, follow, paths_in
from monitor.events.reasons import TOMBSTONE
from monitor.events.rows import Origin, to_batch
from monitor.events.values import UNREADABLE, matches
from monitor.inputs.json_format import JsonFormat

_BULK_BATCH, _BULK_AFTER = 5000, 100_000
"""Batches of this size are a backlog. Once this many messages have shown no id twice, a backlog is
read without the ids that no setting names."""


class Decoder:
    def __init__(self, config: Config) -> None:
        self._config = config
        labels = tuple(name for name, own in config.label_sources.items() if own.topics)
        self._names = tuple(wanted(config, labels=labels))
        self._bulk_names = tuple(wanted(config, labels=labels, bulk=True))
        self._json = cache(JsonFormat)
        self._json(self._names)  # It may refuse a name.
        self._messages_read = 0
        self._thinning = Thinning()
        self._registry = None
        if settings := config.kafka.schema_registry:
            from monitor.inputs.registry.formats import RegistryFormats

            self._registry = RegistryFormats(settings, config)

    def decode(self, messages: Messages, now: int) -> Batch:
        if not len(messages):
            return Batch()
        columns = self.columns(messages)  # First, as it may raise and be tried again.
        config, sources = self._config, self._config.label_sources
        label_topics = set(config.label_topics)
        origin = Origin(
            partition=messages.partition,
            offset=messages.offset,
            record_time=messages.time,
            predictions=~_on(messages, label_topics - set(config.kafka.topics)),
            labels={name: _on(messages, own.topics) for name, own in sources.items() if own.topics},
            eligible=self._thinning.eligible(messages) if config.features else None,
        )
        return to_batch(columns, origin, config, now)

    def columns(self, messages: Messages) -> Columns:
        is_backlog = len(messages) > _BULK_BATCH and self._messages_read > _BULK_AFTER
        names = self._bulk_names if is_backlog else self._names
        columns = self._read(messages, names)
        if self._messages_read <= _BULK_AFTER and seem_to_repeat(columns, self._config):
            self._bulk_names = self._names
        self._messages_read += len(messages)
        outside = {n: self._outside(messages, n) for n in names if _is_outside(n)}
        outside = {name: own for name, own in outside.items() if not own.absent.all()}

        def fields_in(row: int) -> list[str]:
            one = messages.take(np.array([row]))
            around = [KEY] * (one.key is not None and one.key.null_count == 0)
            around += [f"{KEY}.{path}" for path in paths_in(one.key and one.key[0].as_py())]
            headers = {k.decode(errors="replace"): v for k, v in _headers(one)[0].as_py()}
            return [
                *columns.fields_in(row),
                *around,
                *(f"{HEADERS}.{p}" for p in paths_in(headers)),
            ]

        return replace(
            columns,
            values=columns.values | {name: own.values for name, own in outside.items()},
            absent=columns.absent | {name: own.absent for name, own in outside.items()},
            fields_in=fields_in,
            faults=[*_foreign_framings(messages, columns.faults), *columns.faults],
        )

    def _outside(self, messages: Messages, name: str) -> Found:
        """A field of the record's key or headers. A key is read as a value is."""
        part, rest = cuts(name)[0]
        if part == HEADERS:
            return follow(_headers(messages), rest)
        if (key := messages.key) is None:
            return Found.nowhere(len(messages))
        if rest.startswith("."):
            keys = self._read(replace(messages, value=key, schema_header=None), (rest[1:],))
            return Found(keys.values.get(rest[1:], pa.nulls(len(key))), keys.lacking(rest[1:]))
        # JSON puts a text in quotes. A number or a text in a binary format is no name as it is.
        text = pc.replace_substring_regex(key, '^"(.*)"$', r"\1")
        binary = from_numpy(matches(text, r"(?s).*[\x00-\x08].*"))
        values, absent = follow(pc.if_else(binary, from_bytes([UNREADABLE])[0], text), rest)
        return Found(values, absent | to_mask(key.is_null()))

    def _read(self, messages: Messages, names: tuple[str, ...]) -> Columns:
        framed = _names_a_schema(messages)
        if not framed.any():
            return self._read_json(messages.value, names)
        plain = np.flatnonzero(~framed)
        parts = [(plain, self._read_json(messages.value.take(from_numpy(plain)), names))]
        return interleave(parts + self._read_framed(messages, np.flatnonzero(framed), names))

    def _read_json(self, values: pa.Array, names: tuple[str, ...]) -> Columns:
        columns = self._json(names).read(values)
        tombstones = Fault.of(to_mask(values.is_null()), TOMBSTONE)
        return replace(columns, faults=[tombstones, *columns.faults])

    def _read_framed(
        self, messages: Messages, rows: Ints, names: tuple[str, ...]
    ) -> list[tuple[Ints, Columns]]:
        """The messages that name a schema, in any number of parts. Raises RegistryUnavailable."""
        if self._registry:
            return self._registry.read(messages, rows, names)
        advice = "Use --set kafka.schema_registry.url=URL."
        return [(rows, Columns.refused(len(rows), "no_schema_registry", advice))]


@cache
def _is_outside(name: str) -> bool:
    return cuts(name)[0][0] in (KEY, HEADERS)


def _foreign_framings(messages: Messages, faults: list[Fault]) -> list[Fault]:
    """Better reasons for what could not be read. Apicurio's header over plain JSON does no harm."""
    failed = [own.rows for own in faults if own.reason != TOMBSTONE and own.rows.any()]
    if not failed:
        return []
    rows = np.flatnonzero(np.any(failed, axis=0))
    own, (glue, apicurio) = messages.take(rows), np.zeros((2, len(messages)), bool)
    glue[rows] = matches(own.value, r"(?s)\x03[\x00\x05].{16}.*")  # Version, compression, UUID.
    apicurio[rows] = matches(own.value, r"(?s)\x00{5}.{4}.*")
    if own.headers is not None:
        apicurio[rows] |= to_mask(pc.match_substring(own.headers, "apicurio.value."))
    return [
        Fault.of(apicurio, "apicurio_framing", "Produce with 4-byte content ids, in the payload."),
        Fault.of(glue, "glue_framing", "Produce plain JSON, or with a Confluent serializer."),
    ]


def _headers(messages: Messages) -> pa.Array:
    from monitor.inputs.kafka.records import header_maps  # Its package is slow to load.

    return header_maps(messages.headers or pa.nulls(len(messages), pa.large_binary()))


def _on(messages: Messages, topics: Collection[str]) -> Bools:
    partition = messages.partition
    return np.array([topic_of(name) in topics for name in partition.names])[partition.codes]


def _names_a_schema(messages: Messages) -> Bools:
    """By Confluent's prefix, a zero byte and four of schema id, or by its header."""
    framed: Bools = (first_bytes(messages.value) == 0) & (sizes(messages.value) >= 5)
    if messages.schema_header is not None:
        framed |= to_mask(messages.schema_header.is_valid())
    return framed & to_mask(messages.value.is_valid())
