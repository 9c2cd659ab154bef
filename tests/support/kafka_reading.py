"""Messages and `KafkaSource` in tests."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.errors import InputError
from monitor.events.batch import Rejects, Text
from monitor.events.messages import Messages
from monitor.inputs.kafka import latest_messages
from monitor.time import UNDATED
from tests.support.programs import wait_until


class Row(NamedTuple):
    partition: str
    offset: int
    time: int
    value: bytes | None
    schema_header: bytes | None


def rows_of(messages):
    if messages is None:
        return []
    partitions = [messages.partition.names[code] for code in messages.partition.codes]
    schemas = messages.schema_header
    columns = messages.offset.tolist(), messages.time.tolist(), messages.value.to_pylist()
    schemas = [None] * len(messages) if schemas is None else schemas.to_pylist()
    return [Row(*row) for row in zip(partitions, *columns, schemas, strict=True)]


def read_until(source, condition):
    """The rows read by the time that `condition(rows)` holds."""
    rows = []

    def done():
        rows.extend(rows_of(source.read()))
        return condition(rows)

    wait_until(done, 60, interval=0, what="the source")
    return rows


def read_values(source, count):
    """Reads at least `count` values, and on until there is no lag."""
    rows = read_until(source, lambda rows: len(rows) >= count and caught_up(source))
    return [row.value for row in rows]


def caught_up(source):
    return bool(source.positions) and all(at.lag == 0 for at in source.positions.values())


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def rejecting(values):
    """Messages, and rejects that name them all."""
    place = {"partition": Text.repeat("in/0", len(values)), "offset": np.arange(len(values))}
    messages = Messages(value=pa.array(values, pa.large_binary()), time=place["offset"], **place)
    return messages, [rejects_at("not_json", **place)]


def rejects_at(reason, partition, offset):
    """Of messages of which nothing could be read."""
    no, model = np.zeros(len(offset), bool), Text.repeat("", len(offset))
    unread = {"time": np.full(len(offset), UNDATED), "model": model, "fraud": no, "is_label": no}
    return Rejects(reason=reason, hint="", partition=partition, offset=offset, **unread)


def diagnose(settings, topics):
    """Why the topics cannot be read, as `monitor check` says it. None if they can."""
    try:
        latest_messages(settings, topics, 1)
    except InputError as error:
        return str(error)
    return None
