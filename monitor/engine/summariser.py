"""The last stage before the engine: batches become the summaries of their deltas, in order."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from monitor.engine.delta import Delta
from monitor.events.batch import Batch
from monitor.summaries.source import Source
from monitor.summaries.summary import summarise

MOST_EVENTS = 1_000_000
MOST_BATCHES = 50


class Summariser:
    """In a replay, the clock moves on by days while a batch waits here. Its events then go straight
    into wide buckets, and are not sorted into narrow ones first that would soon be merged."""

    def __init__(
        self, source_of: Callable[[Batch], Source], apply: Callable[[Delta], None], room: int
    ) -> None:
        self._source_of, self._apply, self._room = source_of, apply, room
        self._waiting: deque[tuple[Delta, Batch | None]] = deque()

    def add(self, delta: Delta, batch: Batch | None = None) -> None:
        self._waiting.append((delta, batch))
        while self._is_full():
            self._apply_oldest()

    def drain(self) -> None:
        """Applies everything. Then no batch is held, and its memory may be reused."""
        while self._waiting:
            self._apply_oldest()

    def _is_full(self) -> bool:
        sizes = [batch.size for _, batch in self._waiting if batch]
        return len(sizes) > MOST_BATCHES or sum(sizes) > self._room

    def _apply_oldest(self) -> None:
        delta, batch = self._waiting.popleft()
        self._apply(replace(delta, summary=summarise(self._source_of(batch))) if batch else delta)
