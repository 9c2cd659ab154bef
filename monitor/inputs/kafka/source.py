"""Kafka topics as a stream of `Messages`."""

import queue
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from monitor.config.settings import Kafka
from monitor.events.messages import Messages
from monitor.events.progress import Position
from monitor.inputs.kafka.reader import KafkaStatus, Reader

_READ_SECONDS = 0.5
_GATHER_SECONDS = 0.45
_CLOSE_SECONDS = 1.5


class KafkaSource:
    """Reads every partition of `topics`, from `positions` or else from the earliest offset.

    A thread fetches one batch ahead, so that no fault in the network can hold up the caller.
    The constructor raises ConfigError for settings that can never work. Nothing else raises.
    """

    def __init__(
        self, settings: Kafka, topics: Sequence[str], positions: dict[str, Position]
    ) -> None:
        self._reader = Reader(settings, topics, positions)
        self.positions = dict(self._reader.positions)
        """Just past what `read` has returned, for `topics` only. Replaced, never changed."""
        self._ready: queue.Queue[tuple[Messages | None, dict[str, Position]]] = queue.Queue(1)
        self._to_commit: dict[str, Position] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._fetch, name="kafka-source", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def status(self) -> KafkaStatus:
        return self._reader.status

    def read(self, seconds: float = _READ_SECONDS) -> Messages | None:
        """Waits for so long at most. `positions` can move even when it returns None."""
        try:
            messages, self.positions = self._ready.get(timeout=seconds)
        except queue.Empty:
            return None
        return messages

    def commit(self, positions: dict[str, Position]) -> None:
        """Tells the group, in the background, so that other tools can show lag."""
        self._to_commit = dict(positions)

    def close(self) -> None:
        self._closing.set()
        with suppress(queue.Empty):
            self._ready.get_nowait()  # The thread may be waiting for room.
        self._thread.join(_CLOSE_SECONDS)

    def _fetch(self) -> None:
        reader, committed = self._reader, self._to_commit
        while not self._closing.is_set():
            started, before = time.monotonic(), dict(reader.positions)
            messages = reader.step()
            if self._closing.is_set():
                break
            self._ready.put((messages, dict(reader.positions)))
            if self._to_commit is not committed:
                committed = self._to_commit
                reader.commit(committed)
            if not _in_a_hurry(before, reader.positions):
                self._closing.wait(started + _GATHER_SECONDS - time.monotonic())
        reader.commit(self._to_commit, wait=True)
        reader.close()


def _in_a_hurry(before: dict[str, Position], after: dict[str, Position]) -> bool:
    """Something has moved and more may be waiting. Otherwise we let a trickle gather."""
    offsets = [{name: at.next_offset for name, at in each.items()} for each in (before, after)]
    return offsets[0] != offsets[1] and any(at.lag != 0 for at in after.values())
