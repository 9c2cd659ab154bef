"""A quick look at a cluster, for `monitor check`. It joins no group and commits nothing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
from kafka.errors import KafkaError, UnknownTopicOrPartitionError

from monitor.config.settings import Kafka
from monitor.errors import InputError
from monitor.events.batch import Text
from monitor.events.messages import Messages
from monitor.events.progress import Position
from monitor.inputs.kafka.client import check_topics, consumer_options
from monitor.inputs.kafka.faults import MissingTopicError, as_input_error
from monitor.inputs.kafka.fetcher import MAX_BYTES, Fetcher
from monitor.inputs.kafka.internals import BulkConsumer, Leader, Topic, leaders_of

_TIMEOUT_MS = 3000
_QUICK = {"bootstrap_timeout_ms": _TIMEOUT_MS, "fetch_min_bytes": 1, "fetch_max_wait_ms": 50}


def latest_messages(settings: Kafka, topics: Sequence[str], count: int) -> Messages:
    """Up to `count` messages, the newest by record time. Raises InputError with a diagnosis."""
    check_topics(settings, topics)
    with _connect(settings) as fetcher:
        leaders = leaders_of(_describe(fetcher.client, topics))
        first = fetcher.client.offsets(leaders, _TIMEOUT_MS, end=False)
        ends = fetcher.client.offsets(leaders, _TIMEOUT_MS, end=True)
        for name, end in ends.items():
            # Each record may be followed by the marker of its transaction.
            fetcher.positions[name] = Position(max(first[name], end - 2 * count))
        return _newest(list(_read_up_to(fetcher, leaders, ends)), count)


def require_topic(settings: Kafka, topic: str) -> None:
    """Raises MissingTopicError, or another InputError. It needs no right to read the topic."""
    with _connect(settings) as fetcher:
        _describe(fetcher.client, [topic])


@contextmanager
def _connect(settings: Kafka) -> Iterator[Fetcher]:
    options, fetcher = consumer_options(settings) | _QUICK, None
    try:
        yield (fetcher := Fetcher(options, {}))
    except KafkaError as error:
        cause = (fetcher and fetcher.client.connect_error()) or error
        raise as_input_error(cause, options) from None
    finally:
        if fetcher:
            fetcher.client.close(timeout_ms=100)


def _describe(client: BulkConsumer, names: Sequence[str]) -> dict[str, Topic]:
    topics = client.describe(names, _TIMEOUT_MS)
    for name, topic in topics.items():
        if topic.error is UnknownTopicOrPartitionError:
            known = [t for t in client.describe(None, _TIMEOUT_MS) if not t.startswith("__")]
            nearest = ", ".join(get_close_matches(name, known, cutoff=0))
            hint = f"the nearest names are {nearest}" if nearest else "the cluster shows no topics"
            raise MissingTopicError(f"topic {name} does not exist; {hint}")
        if topic.error or not all(topic.partitions.values()):
            cause = topic.error.__name__ if topic.error else "a partition has no leader"
            raise InputError(f"topic {name} cannot be read: {cause}")
    return topics


def _read_up_to(
    fetcher: Fetcher, leaders: dict[str, Leader], ends: dict[str, int]
) -> Iterator[Messages]:
    deadline, room = time.monotonic() + _TIMEOUT_MS / 1000, 2 * MAX_BYTES
    while leaders and room > 0 and time.monotonic() < deadline:
        fetched = fetcher.read(leaders)
        for name, error in fetched.errors.items():
            raise InputError(f"cannot read {name}: {error}")
        if fetched.messages:
            room -= fetched.messages.value.nbytes
            yield fetched.messages
        leaders = {
            n: own for n, own in leaders.items() if fetcher.positions[n].next_offset < ends[n]
        }
        fetcher.wait(0.2 if leaders else 0)


def _newest(parts: list[Messages], count: int) -> Messages:
    def joined(name: str) -> pa.Array:
        arrays = [getattr(part, name) or pa.nulls(len(part), "large_binary") for part in parts]
        return pa.chunked_array(arrays, pa.large_binary()).combine_chunks().take(rows)

    none = np.zeros(0, np.int64)
    times = np.concatenate([none, *(part.time for part in parts)])
    rows = np.sort(np.argsort(times, kind="stable")[max(0, len(times) - count) :])
    names = [part.partition.names[code] for part in parts for code in part.partition.codes]
    return Messages(
        value=joined("value"),
        partition=Text.coded(rows, names),
        offset=np.concatenate([none, *(part.offset for part in parts)])[rows],
        time=times[rows],
        schema_header=joined("schema_header"),
        key=joined("key"),
        headers=joined("headers"),
    )
