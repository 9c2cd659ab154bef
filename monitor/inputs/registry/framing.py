"""Which schema a message names, in its prefix or in its header, and which message of it."""

from collections.abc import Container, Iterator
from typing import NamedTuple
from uuid import UUID

import numpy as np

from monitor.arrays import Ints
from monitor.events.buffers import slices, to_mask, to_numpy
from monitor.events.messages import Messages, topic_of
from monitor.inputs.registry.client import Key
from monitor.inputs.registry.wire import Spans, groups, read_fixed
from monitor.inputs.varints import read_zigzag

_ID, _GUID = 0, 1
"""The first byte of a prefix or a header."""
_ID_END, _GUID_END = 5, 17
_IDS = 2**32
_PIECE_BYTES = 16 * 2**20
"""Reading a map can take twelve times its size, so a large batch is read in pieces."""

MessageIndexes = tuple[int, ...]
"""A Protobuf message, by its place in the order of declaration, from the file inwards."""


class SchemaGroup(NamedTuple):
    """Messages that name one schema in the same way."""

    key: Key | None
    """None if the header cannot be read."""
    rows: Ints
    payloads: Spans
    indexes: Spans | None
    """What follows the key in the header. None with a prefix, where they lead the payload."""


def by_schema(messages: Messages, rows: Ints) -> Iterator[SchemaGroup]:
    """Where a message has both, the header counts."""
    values, headers = Spans.of(messages.value), messages.schema_header
    has_header = np.zeros(len(messages), bool) if headers is None else to_mask(headers.is_valid())
    topics, topic_codes = np.unique(
        list(map(topic_of, messages.partition.names)), return_inverse=True
    )
    piece: Ints = values.start // _PIECE_BYTES * len(topics) + topic_codes[messages.partition.codes]
    for code, its in groups(2 * piece[rows] + has_header[rows].astype(np.int64)):
        topic, headed, own = str(topics[code // 2 % len(topics)]), code % 2, rows[its]
        for id, named, rest in _by_id((Spans.of(headers) if headed else values).take(own)):
            parts = (values.take(own[named]), rest) if headed else (rest, None)
            yield SchemaGroup(None if id is None else Key(topic, id), own[named], *parts)


def _by_id(spans: Spans) -> Iterator[tuple[int | str | None, Ints, Spans]]:
    """Each id or GUID, with its rows and what follows it."""
    data, start, end = spans
    first = data.take(start, mode="clip")
    after = start + np.where(first == _ID, _ID_END, _GUID_END)
    sound = (first <= _GUID) & (after <= end)
    codes = np.where(sound, read_fixed(data, start + 1, ">u4").astype(np.int64), -1)
    long = np.flatnonzero(sound & (first == _GUID))
    guids = slices(data, start[long] + 1, after[long]).dictionary_encode()
    codes[long] = to_numpy(guids.indices, np.int32).astype(np.int64) + _IDS
    for code, its in groups(codes):
        id = code if code < _IDS else str(UUID(bytes=guids.dictionary[code - _IDS].as_py()))
        yield None if code < 0 else id, its, Spans(data, after[its], end[its])


def by_message(
    group: SchemaGroup, declared: Container[MessageIndexes]
) -> Iterator[tuple[MessageIndexes, Ints, Spans]]:
    """Splits Protobuf messages by their indexes. Those that name no message have an empty path.

    On the wire, a count and that many indexes, as zigzag varints. A count of 0 is short for [0].
    """
    data, start, end = group.indexes or group.payloads
    count, at = read_zigzag(data, start)
    payloads = group.payloads if group.indexes else Spans(data, at, end)
    lost = np.ones(len(at), bool)
    pending = [(MessageIndexes(), np.flatnonzero(at <= end))]
    while pending:
        path, rows = pending.pop()
        arrived, going = rows[count[rows] == len(path)], rows[count[rows] != len(path)]
        if len(arrived) and (path or (0,)) in declared:
            lost[arrived] = False
            yield path or (0,), group.rows[arrived], payloads.take(arrived)
        index, at[going] = read_zigzag(data, at[going])
        for number, its in groups(np.where(at[going] <= end[going], index, -1)):
            if (*path, number) in declared:
                pending.append(((*path, number), going[its]))
    if lost.any():
        yield (), group.rows[lost], payloads.take(lost)
