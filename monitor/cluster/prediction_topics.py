"""What the merger sees of the predictions' topics: their ends, and offsets that no delta covers."""

import time
from dataclasses import replace

import numpy as np

from monitor.cluster.envelope import Range
from monitor.config.settings import Kafka
from monitor.events.messages import Messages
from monitor.events.progress import Position
from monitor.inputs.kafka import KafkaStatus
from monitor.inputs.kafka.reader import Reader

_MOMENTS_SECONDS = 10.0


class PredictionTopics:
    def __init__(self, settings: Kafka, saved: dict[str, Position]) -> None:
        # What we ask for is already there, so the broker need not wait for more.
        eager = settings.model_copy(update={"options": settings.options | {"fetch_min_bytes": 1}})
        self._reader = Reader(eager, settings.topics, saved)
        self._reader.read_only({})
        self.positions = dict(self._reader.positions)
        """Every offset before these has been counted, or returned by `step`."""
        self.uncovered: dict[str, int] = {}
        """`step` reads these partitions, up to these offsets."""
        self._must_seek = False
        self._ends: dict[str, int] = {}
        self._goal: dict[str, int] = {}
        self._goal_set_at = 0.0
        self._spared = self._cuts = 0

    @property
    def status(self) -> KafkaStatus:
        own = self._reader.status
        skipped = own.skipped_offsets - self._spared
        return replace(own, skipped_offsets=skipped, resets=own.resets + self._cuts)

    @property
    def is_stalled(self) -> bool:
        status = self._reader.status
        return not status.reachable or bool(self.uncovered and status.error)

    def move(self, name: str, past: Range) -> None:
        at = self.positions[name]
        self._cuts += past.stop < at.next_offset
        self.positions[name] = replace(at, next_offset=past.stop, leader_epoch=past.leader_epoch)

    def mark_uncovered(self, name: str, missed: Range) -> None:
        self.uncovered[name] = max(missed.stop, self.uncovered.get(name, 0))
        self._must_seek = True

    def step(self) -> Messages | None:
        """Finds new partitions and the end of each, and reads some of the uncovered offsets."""
        reader, skipped = self._reader, self._reader.status.skipped_offsets
        if self._must_seek:
            self._must_seek = False
            reader.read_only({name: self.positions[name] for name in self.uncovered})
        reader.positions = dict(self.positions)
        messages = reader.step()
        self._ends = reader.end_offsets()
        self.positions = dict(reader.positions)
        wanted = messages and _before(self.uncovered, messages)
        self._stop_where_covered(messages, reader.status.skipped_offsets - skipped)
        return wanted

    def with_lag(self) -> dict[str, Position]:
        """The ends must have been asked for after the deltas were read, or a partition that has
        just woken would pass for idle."""
        ends = self._ends
        return {
            name: replace(at, lag=max(0, ends[name] - at.next_offset) if name in ends else None)
            for name, at in self.positions.items()
        }

    def has_kept_up(self) -> bool:
        """Deltas trail a live stream, so its lag is never 0. True each time that we reach where
        all partitions ended moments ago."""
        goal, now, positions = self._goal, time.monotonic(), self.positions
        recent = now - self._goal_set_at < _MOMENTS_SECONDS
        if recent and _behind(goal, positions):
            return False
        known = self._ends.keys() == positions.keys()
        self._goal = self._ends if known and _behind(self._ends, positions) else {}
        self._goal_set_at = now
        return recent and known and bool(goal)

    def close(self) -> None:
        self._reader.close()

    def _stop_where_covered(self, messages: Messages | None, skipped: int) -> None:
        fetched = messages.partition.largest(messages.offset) if messages else {}
        for name, stop in list(self.uncovered.items()):
            at = self.positions.get(name)
            if at and at.next_offset > stop:
                self.positions[name] = replace(at, next_offset=stop)
                # Expired offsets past the stop are not lost if a later delta has them.
                spared = 0 if name in fetched else min(skipped, at.next_offset - stop)
                self._spared, skipped = self._spared + spared, skipped - spared
            if not at or at.next_offset >= min(stop, self._ends.get(name, stop)):
                del self.uncovered[name]
                self._must_seek = True


def _behind(ends: dict[str, int], positions: dict[str, Position]) -> bool:
    return any(at.next_offset < ends.get(name, 0) for name, at in positions.items())


def _before(stops: dict[str, int], messages: Messages) -> Messages:
    stop = np.array([stops.get(name, 0) for name in messages.partition.names])
    return messages.take(np.flatnonzero(messages.offset < stop[messages.partition.codes]))
