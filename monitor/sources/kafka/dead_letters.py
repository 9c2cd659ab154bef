"""Copies of rejected messages, for people to look into."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from kafka.errors import KafkaError, MessageSizeTooLargeError

from monitor.config.settings import Kafka
from monitor.data.events import Rejects
from monitor.data.messages import Messages
from monitor.errors import ConfigError
from monitor.sources.kafka.client import check_topics, producer_options
from monitor.sources.kafka.faults import QuietLog, explain
from monitor.sources.kafka.internals import open_producer
from monitor.sources.kafka.records import SCHEMA_HEADER

Headers = list[tuple[str, bytes]]

_MAX_PENDING = 10_000
_MAX_PENDING_BYTES = 32 * 2**20
_FLUSH_SECONDS = 5
_PAUSE_SECONDS = 30
_OPTIONS = {
    "batch_size": 2**18,
    "linger_ms": 50,
    "max_block_ms": 2000,
    "request_timeout_ms": 4000,
    "delivery_timeout_ms": 4500,
    "enable_idempotence": False,
}


class DeadLetters:
    """Does nothing without `kafka.dead_letter_topic`. Only the constructor raises.

    After a failure it pauses, so that a topic that cannot be written does not hold up the stream.
    """

    def __init__(self, settings: Kafka) -> None:
        check_topics(settings, settings.topics)
        self._settings, self._topic = settings, settings.dead_letter_topic
        self._options = producer_options(settings)
        self._producer: Any = None
        self._pending: list[tuple[Any, Headers, int]] = []
        self._pending_bytes = 0
        self._paused_until = 0.0
        self._quiet = QuietLog(logging.getLogger(__name__))
        self.failed = 0
        """Rejects that may not have been copied, since the start."""

    def send(self, messages: Messages, rejects: Sequence[Rejects]) -> None:
        if not self._topic:
            return
        for reject in rejects:
            for partition, rows in _rows(messages, reject):
                for done, row in enumerate(rows):
                    if time.monotonic() < self._paused_until:
                        self.failed += len(rows) - done
                        break
                    headers = _headers(messages, row, partition, reject.reason)
                    self._send(messages.value[row].as_py(), headers)
                    if (
                        len(self._pending) > _MAX_PENDING
                        or self._pending_bytes > _MAX_PENDING_BYTES
                    ):
                        self.flush()

    def flush(self) -> None:
        """Waits, for a few seconds at most, until all that was sent is stored."""
        while self._pending:
            with suppress(KafkaError):
                self._producer.flush(_FLUSH_SECONDS)
            pending, self._pending, self._pending_bytes = self._pending, [], 0
            for future, headers, size in pending:
                if not future.succeeded():
                    self._on_failure(future.exception or TimeoutError("no answer"), headers, size)

    def close(self) -> None:
        self.flush()
        if self._producer:
            with suppress(KafkaError):
                self._producer.close(timeout=1)

    def _send(self, value: bytes | None, headers: Headers) -> None:
        size = len(value or b"")
        try:
            if not self._producer:
                self._options = producer_options(self._settings)
                self._producer = open_producer(**self._options | _OPTIONS)
            future = self._producer.send(self._topic, value, headers=headers)
        except (KafkaError, ConfigError, OSError) as error:
            self._on_failure(error, headers, size)
            return
        self._pending.append((future, headers, size))
        self._pending_bytes += size
        if future.failed():
            self.flush()

    def _on_failure(self, error: Exception, headers: Headers, size: int) -> None:
        if isinstance(error, MessageSizeTooLargeError) and size:
            self._send(b"", [*headers, ("monitor.omitted_bytes", b"%d" % size)])
            return
        self.failed += 1
        if time.monotonic() >= self._paused_until:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._quiet.error(
                "failed",
                f"rejects are NOT being copied to {self._topic}; check that the topic exists and "
                f"may be written ({explain(error, self._options)})",
            )


def _rows(messages: Messages, reject: Rejects) -> Iterator[tuple[str, list[int]]]:
    """Where in `messages` the rejects are, partition by partition."""
    for code in np.unique(reject.partition.codes):
        name = reject.partition.names[code]
        if name in messages.partition.names:
            rows = np.flatnonzero(messages.partition.codes == messages.partition.names.index(name))
            offsets = reject.offset[reject.partition.codes == code]
            yield name, rows[np.isin(messages.offset[rows], offsets)].tolist()


def _headers(messages: Messages, row: int, partition: str, reason: str) -> Headers:
    topic, _, number = partition.rpartition("/")
    facts = {"reason": reason, "topic": topic, "partition": number, "offset": messages.offset[row]}
    headers = [(f"monitor.{name}", str(fact).encode()) for name, fact in facts.items()]
    if messages.schema_header is not None and (schema := messages.schema_header[row].as_py()):
        headers.append((SCHEMA_HEADER, schema))
    return headers
