"""A place in the consumer group, and transactions that only hold while that place does."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from kafka import OffsetAndMetadata
from kafka.errors import KafkaTimeoutError

from monitor.config.settings import Kafka
from monitor.errors import InputError
from monitor.events.messages import partition_name
from monitor.events.progress import Position
from monitor.inputs.kafka.client import consumer_options, producer_options
from monitor.inputs.kafka.internals import BulkConsumer, abandon, open_producer
from monitor.state.schema import Course

_ANSWER_MS = 5000
_GROUP = {
    "session_timeout_ms": 15_000,
    "heartbeat_interval_ms": 500,
    "max_poll_interval_ms": 60_000,
}
# The merger cannot read past the open transaction of a killed worker until it has timed out.
_TRANSACTIONS = {"transaction_timeout_ms": 10_000, "max_block_ms": _ANSWER_MS}


@dataclass(frozen=True)
class Bookmark:
    """Committed beside an offset, for the partition's next owner."""

    position: Position | None = None
    """None if the group has no offset yet."""
    latest: tuple[int, ...] = ()
    courses: dict[str, Course] = field(default_factory=dict)


class Membership:
    """Fetches nothing. After any error, call `forget`, and start again from what `renew` says."""

    def __init__(self, settings: Kafka, deltas_topic: str) -> None:
        self._settings, self._topic = settings, deltas_topic
        self._transactional_id = f"{settings.group_id}-{uuid.uuid4().hex}"
        self._consumer: BulkConsumer | None = None
        self._producer: Any = None
        self._generation: Any = None
        self._partitions: dict[str, Any] = {}

    def renew(self) -> dict[str, Bookmark] | None:
        """Our partitions, if they have been assigned anew. Blocks while the group rebalances."""
        self._producer = self._producer or self._open_producer()
        consumer = self._consumer = self._consumer or self._open_consumer()
        while True:
            if not consumer.stay_in_group(consumer.config["max_poll_interval_ms"] + _ANSWER_MS):
                self.leave()
                raise KafkaTimeoutError("joining the group")
            generation = consumer.group_metadata()
            if generation.generation_id > 0:
                break
        if generation == self._generation:
            return None
        committed = consumer.committed_offsets(_ANSWER_MS)
        self._partitions = {partition_name(*own): own for own in sorted(consumer.assignment())}
        self._generation = generation
        return {name: _bookmark(committed.get(own)) for name, own in self._partitions.items()}

    def publish(self, records: list[bytes], bookmarks: dict[str, Bookmark]) -> None:
        """All or nothing. Raises CommitFailedError if the group has moved on without us."""
        offsets = {
            self._partitions[name]: OffsetAndMetadata(
                at.next_offset, msgspec.json.encode(own).decode(), at.leader_epoch
            )
            for name, own in bookmarks.items()
            if (at := own.position)
        }
        producer = self._producer
        producer.begin_transaction()
        # Not the consumer's present metadata: once expelled, it has generation -1, which a broker
        # takes for a client outside any group, and does not fence.
        producer.send_offsets_to_transaction(offsets, self._generation)
        # One partition keeps the deltas in order when a source partition changes hands.
        for sent in [producer.send(self._topic, record, partition=0) for record in records]:
            sent.get(_ANSWER_MS / 1000)
        producer.commit_transaction()

    def forget(self) -> None:
        """The next producer has the same id, so the broker aborts what this one left open."""
        if self._producer:
            abandon(self._producer)
        self._producer = self._generation = None

    def leave(self) -> None:
        """May be called from another thread."""
        consumer, self._consumer = self._consumer, None
        if consumer:
            with suppress(Exception):  # The session then runs out instead.
                consumer.close(timeout_ms=1000)

    def _open_producer(self) -> Any:
        options = _TRANSACTIONS | producer_options(self._settings)
        self._producer = open_producer(**options, transactional_id=self._transactional_id)
        self._producer.init_transactions()
        try:
            self._producer.partitions_for(self._topic)
        except KafkaTimeoutError:
            raise InputError(f"topic {self._topic} does not exist; waiting for it") from None
        return self._producer

    def _open_consumer(self) -> BulkConsumer:
        options = _GROUP | consumer_options(self._settings)
        consumer = BulkConsumer(**options, group_id=self._settings.group_id)
        consumer.subscribe(list(self._settings.topics))
        return consumer


def _bookmark(committed: OffsetAndMetadata | None) -> Bookmark:
    if committed is None:
        return Bookmark()
    try:
        own = msgspec.json.decode(committed.metadata or "", type=Bookmark)
    except msgspec.DecodeError:  # A single process, or a tool, made this commit.
        own = Bookmark()
    topic_id = own.position.topic_id if own.position else ""
    return replace(own, position=Position(committed.offset, None, topic_id, committed.leader_epoch))
