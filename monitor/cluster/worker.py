"""A worker's loop: read the partitions that the group has assigned, and publish their deltas."""

import logging
import threading
import time
from collections import Counter
from dataclasses import replace

from kafka.errors import CommitFailedError

from monitor.cluster.membership import Bookmark, Membership
from monitor.cluster.parcel import Range, deltas_topic, pack
from monitor.cluster.parts import split
from monitor.config.settings import Config
from monitor.data.events import Batch
from monitor.data.messages import Messages, topic_of
from monitor.data.progress import Position
from monitor.data.time import wall_clock
from monitor.decode.messages import Decoder
from monitor.outputs.prometheus.families import Families
from monitor.service.loop import STUCK_SECONDS
from monitor.service.reject_log import RejectLog
from monitor.sources.kafka import DeadLetters
from monitor.sources.kafka.client import consumer_options
from monitor.sources.kafka.faults import QuietLog, explain
from monitor.sources.kafka.reader import Reader

log = logging.getLogger(__name__)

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
        self._decoder = Decoder(config)
        self._dead_letters = DeadLetters(config.kafka)
        self._rejects, self._quiet = RejectLog("offset"), QuietLog(log)
        self._bookmarks: dict[str, Bookmark] = {}
        self._counts = Counter(dict.fromkeys(_COUNTERS, 0))
        self._fault: str | None = "the group has not been joined yet"
        self._stepped_at, self._report_at = time.monotonic(), 0.0

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._stepped_at = time.monotonic()
            try:
                self._step()
            except Exception as error:
                self._start_over(error)
                stop.wait(_RETRY_SECONDS)
            if not any(at and at.lag for at, _ in self._bookmarks.values()):
                stop.wait(self._stepped_at + _GATHER_SECONDS - time.monotonic())
        self._group.forget()
        self._dead_letters.close()
        self._reader.close()

    def leave(self) -> None:
        self._group.leave()

    def unhealthy(self) -> str | None:
        stuck = time.monotonic() - self._stepped_at
        return f"the loop has been stuck for {stuck:.0f} s" if stuck > STUCK_SECONDS else None

    def not_ready(self) -> str | None:
        if time.monotonic() - self._stepped_at > _WAITING_SECONDS:
            return "waiting for Kafka, or for the group to rebalance"
        return self._fault

    def metrics(self) -> Families:
        families = Families()
        families.add("worker_ready", "1 if the worker is in its group.", not self.not_ready())
        families.add("worker_partitions", "Partitions assigned to it.", len(self._bookmarks))
        for name, help in _COUNTERS.items():
            families.add(f"worker_{name}_total", help, self._counts[name])
        return families

    def _step(self) -> None:
        if (assigned := self._group.renew()) is not None:
            self._take_over(assigned)
        reader = self._reader
        before, skipped = dict(reader.positions), reader.status.skipped_offsets
        messages = reader.step()
        ranges = {
            name: _range(before.get(name), reader.positions[name], clock)
            for name, (_, clock) in self._bookmarks.items()
            # kafka-python would retry a commit for a deleted topic for ever.
            if name in reader.positions and topic_of(name) not in reader.status.missing_topics
        }
        moved = any(own.start != own.stop for own in ranges.values())
        if moved or (ranges and reader.status.reachable and time.monotonic() > self._report_at):
            self._publish(messages, ranges, whole=reader.status.skipped_offsets == skipped)
        self._fault = None if reader.status.reachable else reader.status.error

    def _take_over(self, assigned: dict[str, Bookmark]) -> None:
        if assigned.keys() != self._bookmarks.keys():
            log.info("Assigned %s", ", ".join(assigned) or "no partition")
        self._reader.read_only({name: own.position for name, own in assigned.items()})
        self._bookmarks, self._report_at = assigned, 0.0

    def _publish(self, messages: Messages | None, ranges: dict[str, Range], *, whole: bool) -> None:
        batch = self._decoder.decode(messages, wall_clock()) if messages else Batch()
        parcel, clocks = pack(batch, ranges, self._config)
        records = split(parcel if whole else replace(parcel, contents=b""))
        if messages:
            self._rejects.add(batch.rejects)
            self._dead_letters.send(messages, batch.rejects)
            self._dead_letters.flush()
        positions = self._reader.positions
        bookmarks = {name: Bookmark(positions[name], clocks.predictions[name]) for name in ranges}
        self._group.publish(records, bookmarks)
        self._bookmarks = self._bookmarks | bookmarks
        self._report_at = time.monotonic() + _IDLE_SECONDS
        self._counts.update(messages=len(messages or ()), delta_bytes=sum(map(len, records)))

    def _start_over(self, error: Exception) -> None:
        """What was read and not published will be read again, here or by another worker."""
        self._group.forget()
        if isinstance(error, CommitFailedError):
            self._counts["fenced"] += 1
            log.warning("The group moved on without this worker. Its delta was discarded.")
        else:
            self._counts["failures"] += 1
            self._fault = f"paused: {explain(error, self._options)}"
            self._quiet.error(self._fault, self._fault)


def _range(before: Position | None, after: Position, clock: int) -> Range:
    """The reader fetches nothing in the step in which it finds a partition, or a new topic."""
    if before is None or before.topic_id not in ("", after.topic_id):
        before = after
    return Range(before.next_offset, after.next_offset, after.topic_id, clock)
