"""The last stage before the engine: batches become the summaries of their deltas, in order."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from monitor.engine.delta import Delta
from monitor.events.batch import Batch
from monitor.summaries.source import Source
from monitor.summaries.summary import summarise

MOST_EVENTS = 1_000_000
MOST_BATCHES = 50
_FEW = 8
"""Batches that are not worth handing to another thread."""
_UNDER_WAY = 2
"""Enough to keep the second core busy. Each holds a batch, or a summary as large."""


class Summariser:
    """In a replay, the clock moves on by days while a batch waits here. Its events then go straight
    into wide buckets, and are not sorted into narrow ones first that would soon be merged.
    What overflows is summarised on a second core."""

    def __init__(
        self, source_of: Callable[[Batch], Source], apply: Callable[[Delta], None], room: int
    ) -> None:
        self._source_of, self._apply, self._room = source_of, apply, room
        self._waiting: deque[tuple[Delta, Batch | None]] = deque()
        self._under_way: deque[Future[Delta]] = deque()
        self._thread = ThreadPoolExecutor(1, "summaries")

    def add(self, delta: Delta, batch: Batch | None = None) -> None:
        self._waiting.append((delta, batch))
        while self._is_full():
            self._hand_over()

    def drain(self) -> None:
        """Applies everything. Then no batch is held, and its memory may be reused."""
        while sum(batch is not None for _, batch in self._waiting) > _FEW:
            self._hand_over()
        self._apply_until(0)
        while self._waiting:
            delta, batch = self._waiting.popleft()
            self._apply(_summarised(delta, self._source_of(batch) if batch else None))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _is_full(self) -> bool:
        sizes = [batch.size for _, batch in self._waiting if batch]
        return len(sizes) > MOST_BATCHES or sum(sizes) > self._room

    def _hand_over(self) -> None:
        delta, batch = self._waiting.popleft()
        source = self._source_of(batch) if batch else None
        self._under_way.append(self._thread.submit(_summarised, delta, source))
        self._apply_until(_UNDER_WAY)

    def _apply_until(self, left: int) -> None:
        while len(self._under_way) > left:
            self._apply(self._under_way.popleft().result())


def _summarised(delta: Delta, source: Source | None) -> Delta:
    return replace(delta, summary=summarise(source)) if source else delta
