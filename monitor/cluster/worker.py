"""A worker's loop: read the partitions that the group has assigned, and publish their deltas."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from kafka.errors import CommitFailedError

from monitor.cluster.envelope import Range, deltas_topic, pack
from monitor.cluster.gather import joined
from monitor.cluster.membership import Bookmark, Membership
from monitor.cluster.parts import split
from monitor.config.settings import Config
from monitor.events.batch import Batch, Rejects
from monitor.events.features.categories import Categories
from monitor.events.messages import Messages, topic_of
from monitor.events.progress import Position
from monitor.inputs.kafka.client import consumer_options
from monitor.inputs.kafka.faults import explain
from monitor.inputs.kafka.reader import Reader
from monitor.outputs.prometheus.families import Families
from monitor.quiet_log import QuietLog
from monitor.service.decoding import Decoding
from monitor.service.heartbeat import Heartbeat

log = logging.getLogger(__name__)

DELTA_MESSAGES = 1_000_000
"""Histograms are bounded, so a large delta costs the merger little more than a small one."""
LEDGER_DELTA_MESSAGES = 100_000
"""Each event's row is then in the delta, which has to fit into one transaction."""
DELTA_SECONDS = 2.0
_GATHER_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_IDLE_SECONDS = 10.0
"""An idle worker says this often where it stands, so that the merger can find a gap."""
_WAITING_SECONDS = 10.0
_COUNTERS = {
    "messages": "Messages that this worker has published deltas of.",
    "delta_bytes": "The size of those deltas.",
    "fenced": "Deltas that Kafka refused, because the partitions had gone to another worker.",
    "failures": "Other faults after which this worker went back to the group's offsets.",
}


class Worker:
    """One thread runs it. `leave`, the probes and the metrics are for other threads."""

    def __init__(self, config: Config) -> None:
        self._config, self._options = config, consumer_options(config.kafka)
        self._group = Membership(config.kafka, deltas_topic(config))
        self._reader = Reader(config.kafka, config.kafka.topics, {})
        self._reader.read_only({})
        self._decoding, self._quiet = Decoding(config), QuietLog(log)
        self._categories = Categories()
        self._bookmarks: dict[str, Bookmark] = {}
        self._copied: dict[str, int] = {}
        """Since the last commit: the last offset whose dead letter, if any, has been sent."""
        self._counts = Counter(dict.fromkeys(_COUNTERS, 0))
        self._fault: str | None = "the group has not been joined yet"
        self._heartbeat, self._report_at = Heartbeat(), 0.0

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._heartbeat.beat()
            try:
                self._step()
            except Exception as error:
                self._start_over(error)
                stop.wait(_RETRY_SECONDS)
            if not self._has_lag():
                stop.wait(_GATHER_SECONDS - self._heartbeat.age_seconds)
        self._group.forget()
        self._decoding.dead_letters.close()
        self._reader.close()

    def leave(self) -> None:
        self._group.leave()

    def unhealthy(self) -> str | None:
        return self._heartbeat.stuck()

    def not_ready(self) -> str | None:
        if self._heartbeat.age_seconds > _WAITING_SECONDS:
            return "waiting for Kafka, or for the group to rebalance"
        return self._fault

    def metrics(self) -> Families:
        families = Families()
        families.add("worker_ready", "1 if the worker is in its group.", not self.not_ready())
        families.add("worker_partitions", "Partitions assigned to it.", len(self._bookmarks))
        for name, help in _COUNTERS.items():
            families.add(f"worker_{name}_total", help, self._counts[name])
        self._decoding.add_metrics(families)
        return families

    def _step(self) -> None:
        if (assigned := self._group.renew()) is not None:
            self._take_over(assigned)
        reader = self._reader
        before, losses = dict(reader.positions), self._losses()
        batch = self._categories.screen(joined(list(self._batches())))
        ranges = {
            name: _range(before.get(name), reader.positions[name], [*own.latest])
            for name, own in self._bookmarks.items()
            if name in reader.positions
        }
        moved = {name for name, own in ranges.items() if own.start != own.stop}
        # kafka-python would retry a commit for a deleted topic for ever.
        missing = reader.status.missing_topics
        ranges = {name: own for name, own in ranges.items() if topic_of(name) not in missing}
        if ranges and (moved or (reader.status.reachable and time.monotonic() > self._report_at)):
            self._publish(batch, ranges, whole=self._losses() == losses and moved <= ranges.keys())
        self._fault = None if reader.status.reachable else reader.status.error

    def _take_over(self, assigned: dict[str, Bookmark]) -> None:
        if assigned.keys() != self._bookmarks.keys():
            log.info("Assigned %s", ", ".join(assigned) or "no partition")
        self._reader.read_only({name: own.position for name, own in assigned.items()})
        self._bookmarks, self._report_at = assigned, 0.0

    def _batches(self) -> Iterator[Batch]:
        """Those of one delta: as long as more is waiting, up to a size or a time."""
        deadline, losses, config = time.monotonic() + DELTA_SECONDS, self._losses(), self._config
        # At worst, an event has a row of its own for each segment field.
        room = DELTA_MESSAGES // max(len(config.segments), 1)
        room = min(room, LEDGER_DELTA_MESSAGES) if config.keeps_ledger else room
        while messages := self._reader.step():
            batch = self._decoding.decode(messages)
            self._set_aside_once(messages, batch.rejects)
            yield batch
            room -= len(messages)
            full = room <= 0 or time.monotonic() > deadline
            if full or self._losses() != losses or not self._has_lag():
                return

    def _set_aside_once(self, messages: Messages, rejects: list[Rejects]) -> None:
        """While a fault lasts, the same messages are read again and again."""
        fresh = []
        for own in rejects:
            copied = np.array([self._copied.get(name, -1) for name in own.partition.names])
            new = own.offset > copied[own.partition.codes]
            if new.any():
                fresh.append(own.take(new))
        self._decoding.set_aside(messages, fresh)
        for name, last in messages.partition.largest(messages.offset).items():
            self._copied[name] = max(last, self._copied.get(name, last))

    def _losses(self) -> int:
        """Rises whenever the reader jumps."""
        return self._reader.status.skipped_offsets + self._reader.status.resets

    def _has_lag(self) -> bool:
        return any(at.lag for at in self._reader.positions.values())

    def _publish(self, batch: Batch, ranges: dict[str, Range], *, whole: bool) -> None:
        courses = {name: own.courses for name, own in self._bookmarks.items()}
        envelope, clocks = pack(batch, ranges, self._config, courses)
        records = split(envelope if whole else replace(envelope, contents=b""))
        self._decoding.dead_letters.flush()
        positions = self._reader.positions
        bookmarks = {
            name: Bookmark(positions[name], (*clocks.predictions[name],), courses[name])
            for name in ranges
        }
        self._group.publish(records, bookmarks)
        self._bookmarks = self._bookmarks | bookmarks
        self._report_at = time.monotonic() + _IDLE_SECONDS
        messages = batch.size + sum(map(len, batch.rejects))
        self._counts.update(messages=messages, delta_bytes=sum(map(len, records)))
        if messages:
            self._copied.clear()

    def _start_over(self, error: Exception) -> None:
        """What was read and not published will be read again, here or by another worker."""
        self._group.forget()
        if isinstance(error, CommitFailedError):
            self._counts["fenced"] += 1
            log.warning("The group moved on without this worker. Its delta was discarded.")
        else:
            self._counts["failures"] += 1
            self._fault = f"paused: {explain(error, self._options)}"
            self._quiet.error(self._fault)


def _range(before: Position | None, after: Position, latest: list[int]) -> Range:
    """A delta ends with the step that finds a partition, or a new topic: none of it is read."""
    if before is None or before.topic_id not in ("", after.topic_id):
        before = after
    return Range(before.next_offset, after.next_offset, after.topic_id, latest, after.leader_epoch)
