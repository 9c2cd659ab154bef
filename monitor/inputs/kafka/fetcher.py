"""Fetches from the partitions' leaders, and turns their answers into columns."""

import logging
import queue
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

from kafka.errors import (
    IncompatibleBrokerVersion,
    InvalidMetadataError,
    NodeNotReadyError,
    UnknownLeaderEpochError,
    for_code,
)
from kafka.protocol.consumer import FetchRequest, OffsetForLeaderEpochRequest

from monitor.events.messages import Messages, partition_name, split_partition, topic_of
from monitor.events.progress import Position
from monitor.inputs.kafka.batches import Batches, Run, UnreadableError
from monitor.inputs.kafka.internals import BulkConsumer, Leader
from monitor.inputs.kafka.records import unpack

log = logging.getLogger(__name__)

MAX_RECORDS = 100_000
MAX_BYTES = 32 * 2**20
"""A read stops at the batch that takes it past either."""

_SMALLEST_SHARE = 2**20
"""Of a fetch: a producer's largest batch, by default."""
_SILENCE_SECONDS = 5.0
"""A broker that owes an answer for this long no longer vouches for its end offsets."""
_PASSING = (InvalidMetadataError, UnknownLeaderEpochError, NodeNotReadyError)
"""A leader is moving, and the next request goes to the new one."""
_FetchPartition = FetchRequest.FetchTopic.FetchPartition
_EpochPartition = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition


@dataclass
class Fetched:
    messages: Messages | None = None
    errors: dict[str, Exception] = field(default_factory=dict)
    """These partitions have not moved, and will be fetched again."""
    cuts: dict[str, int] = field(default_factory=dict)
    """These went back to where a new leader's log parts from what was read, from these offsets."""
    skipped_offsets: int = 0
    """In batches that cannot be read."""


class _Channel(NamedTuple):
    """Each has one request under way at most."""

    node: int
    validates: bool


class _Reply(NamedTuple):
    channel: _Channel
    asked: dict[str, tuple[Position, Leader]]
    response: Any
    """Or the exception."""

    def parts(self) -> Iterator[tuple[str, Any]]:
        if isinstance(self.response, Exception):
            return
        validates = self.channel.validates
        for topic in self.response.topics if validates else self.response.responses:
            for part in topic.partitions:
                number = part.partition if validates else part.partition_index
                yield partition_name(topic.topic, number), part

    @property
    def is_news(self) -> bool:
        parts = (part for _, part in self.parts() if not part.error_code)
        return any(self.channel.validates or part.records for part in parts)


class Fetcher:
    """Call `wait` and `read` in turn. No record is taken from a new leader until it has said how
    much of what we read is in its log (KIP-320)."""

    def __init__(self, options: dict[str, Any], positions: Mapping[str, Position]) -> None:
        self.client = BulkConsumer(**options)
        self.positions = dict(positions)
        """In the order of the next fetch, which is filled from the front. With no lag."""
        self.ends: dict[str, int] = {}
        """Up to any open transaction."""
        self._leaders: Mapping[str, Leader] = {}
        self._validated: set[tuple[str, Leader]] = set()
        self._replicas: dict[tuple[str, Leader], int] = {}
        """Those in `client_rack`, as the leaders advise."""
        self._asked_at: dict[_Channel, float] = {}
        self._throttled_until: dict[int, float] = {}
        self._inbox: queue.SimpleQueue[_Reply] = queue.SimpleQueue()
        self._replies: list[_Reply] = []
        self._waiting: dict[str, Batches] = {}
        self._suspect_until: dict[str, int] = {}

    @property
    def is_throttled(self) -> bool:
        return any(until > time.monotonic() for until in self._throttled_until.values())

    def lag(self, name: str) -> int | None:
        """None where the leader is gone or silent."""
        if name not in self.ends or name not in self._leaders:
            return None
        now, patience = time.monotonic(), self.client.config["fetch_max_wait_ms"] / 1000
        silent = now - self._asked_at.get(self._channel(name), now) > patience + _SILENCE_SECONDS
        return None if silent else max(0, self.ends[name] - self.positions[name].next_offset)

    def wait(self, seconds: float) -> None:
        """Until there is something to read. Later answers are left for the next turn."""
        deadline = 0.0 if self._waiting else time.monotonic() + seconds
        with suppress(queue.Empty):
            while True:
                self._replies.append(self._inbox.get(timeout=max(0, deadline - time.monotonic())))
                deadline = 0 if self._replies[-1].is_news else deadline

    def read(self, leaders: Mapping[str, Leader]) -> Fetched:
        """Moves `positions` past what it returns, and asks for more."""
        self._leaders, fetched = leaders, Fetched()
        while self._replies:
            self._accept(self._replies.pop(0), fetched)
        taken = self._take_turns(fetched)
        try:
            fetched.messages = unpack(list(taken.values()))
        except UnreadableError:
            taken = {name: run for name, run in taken.items() if self._unpacks(run, fetched)}
            fetched.messages = unpack(list(taken.values()))
        for name, run in taken.items():
            at = self.positions[name]
            self.positions[name] = replace(at, next_offset=run.to_offset, leader_epoch=run.epoch)
        if not self._waiting:
            self._ask()  # The brokers work while the caller does.
        return fetched

    def _channel(self, name: str) -> _Channel:
        leader, epoch = self._leaders[name], self.positions[name].leader_epoch
        if 0 <= epoch < leader.epoch and (name, leader) not in self._validated:
            return _Channel(leader.node, validates=True)
        return _Channel(self._replicas.get((name, leader), leader.node), validates=False)

    def _ask(self) -> None:
        channels: dict[_Channel, dict[str, tuple[Position, Leader]]] = defaultdict(dict)
        for name, at in self.positions.items():
            if name in self._leaders:
                channels[self._channel(name)][name] = at, self._leaders[name]
        now = time.monotonic()
        for channel, asked in channels.items():
            if channel not in self._asked_at and self._throttled_until.get(channel.node, 0) <= now:
                self._asked_at[channel] = now
                self._send(channel, asked, len(channels))

    def _send(
        self, channel: _Channel, asked: dict[str, tuple[Position, Leader]], channels: int
    ) -> None:
        config = self.client.config

        def share(among: int) -> int:
            whole: int = config["fetch_max_bytes"]
            return min(whole, max(_SMALLEST_SHARE, whole // among))

        limit = min(share(len(self.positions)), config["max_partition_fetch_bytes"])

        def part(name: str) -> Any:
            at, leader = asked[name]
            own = {"partition": split_partition(name)[1], "current_leader_epoch": leader.epoch}
            if channel.validates:
                return _EpochPartition(**own, leader_epoch=at.leader_epoch)
            return _FetchPartition(**own, fetch_offset=at.next_offset, partition_max_bytes=limit)

        # A fetch keeps its order by naming a topic more than once. The other request may not.
        names = sorted(asked) if channel.validates else asked
        topics = [(topic, list(map(part, own))) for topic, own in groupby(names, topic_of)]
        if channel.validates:
            request = OffsetForLeaderEpochRequest(replica_id=-1, topics=topics)
        else:
            request = FetchRequest(
                topics=topics,
                max_wait_ms=config["fetch_max_wait_ms"],
                # The end of a backlog is no trickle, and must not wait for more.
                min_bytes=1 if any(map(self.lag, asked)) else config["fetch_min_bytes"],
                max_bytes=share(channels),
                rack_id=config["client_rack"],
                isolation_level=1,  # Committed records only.
                max_version=11,  # From 12, decoding copies the response once for each partition.
            )
        self.client.send(
            request, channel.node, lambda r: self._inbox.put(_Reply(channel, asked, r))
        )

    def _accept(self, reply: _Reply, fetched: Fetched) -> None:
        channel, asked, response = reply
        del self._asked_at[channel]
        if throttle_ms := getattr(response, "throttle_time_ms", 0):
            self._throttled_until[channel.node] = time.monotonic() + throttle_ms / 1000
        parts = dict(reply.parts())
        for name, (at, leader) in asked.items():
            if (at, leader) != (self.positions.get(name), self._leaders.get(name)):
                continue
            part = parts.get(name)  # A throttled answer has none.
            if code := getattr(part or response, "error_code", 0):
                self._refused(name, for_code(code)(), fetched)
            elif channel.validates and (part or isinstance(response, IncompatibleBrokerVersion)):
                self._validate(name, part, fetched)
            elif part:
                self._keep(name, part, fetched)
            elif isinstance(response, Exception):
                self._refused(name, response, fetched)

    def _refused(self, name: str, error: Exception, fetched: Fetched) -> None:
        self.ends.pop(name, None)
        self._replicas.pop((name, self._leaders[name]), None)
        if not isinstance(error, _PASSING):
            fetched.errors[name] = error

    def _validate(self, name: str, part: Any, fetched: Fetched) -> None:
        """The leader names its last epoch that is no later than ours, and where that ends."""
        self._validated.add((name, self._leaders[name]))
        at = self.positions[name]
        if part and part.end_offset >= 0 and part.leader_epoch >= 0:
            offset = min(at.next_offset, part.end_offset)
            shared = replace(at, next_offset=offset, leader_epoch=part.leader_epoch)
            if shared != at:
                self.positions[name], fetched.cuts[name] = shared, at.next_offset

    def _keep(self, name: str, part: Any, fetched: Fetched) -> None:
        offset, stable = self.positions[name].next_offset, part.last_stable_offset
        self.ends[name] = stable if stable >= 0 else part.high_watermark
        if part.preferred_read_replica >= 0:
            self._replicas[name, self._leaders[name]] = part.preferred_read_replica
        if part.records:
            self.positions[name] = self.positions.pop(name)  # Those that got none go first.
            aborted = [(t.producer_id, t.first_offset) for t in part.aborted_transactions or ()]
            try:
                self._waiting[name] = Batches(name, part.records, offset, aborted)
            except UnreadableError as error:
                self._unreadable(name, error, error.to_offset, fetched)

    def _take_turns(self, fetched: Fetched) -> dict[str, Run]:
        """An equal share from each partition. Compressed fetches hold several reads' worth."""
        taken, records, size = {}, MAX_RECORDS, MAX_BYTES
        for left, name in zip(range(len(self._waiting), 0, -1), list(self._waiting), strict=True):
            batches = self._waiting.pop(name)
            try:
                run = batches.take(0 if self._is_suspect(name) else records // left, size // left)
            except UnreadableError as error:
                self._unreadable(name, error, error.to_offset, fetched)
                continue
            taken[name] = run
            if batches:
                self._waiting[name] = batches
            records, size = records - run.records, size - run.bodies.size
            if records <= 0 or size <= 0:
                break
        return taken

    def _unpacks(self, run: Run, fetched: Fetched) -> bool:
        try:
            unpack([run])
        except UnreadableError as error:
            self._unreadable(run.partition, error, run.to_offset, fetched)
            return False
        return True

    def _is_suspect(self, name: str) -> bool:
        return self.positions[name].next_offset < self._suspect_until.get(name, 0)

    def _unreadable(self, name: str, error: Exception, to_offset: int, fetched: Fetched) -> None:
        """The batches are fetched again, and read one by one. One that fails twice always will."""
        self._waiting.pop(name, None)
        at = self.positions[name]
        if self._is_suspect(name) and to_offset > at.next_offset:
            message = "%s: SKIPPED offsets %d to %d, which are not counted: %s"
            log.error(message, name, at.next_offset, to_offset - 1, error)
            fetched.skipped_offsets += to_offset - at.next_offset
            self.positions[name] = replace(at, next_offset=to_offset)
        else:
            self._suspect_until[name], fetched.errors[name] = to_offset, error
