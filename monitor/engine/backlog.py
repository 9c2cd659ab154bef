"""Batches that have yet to be summarised."""

from collections import deque
from collections.abc import Iterator

from monitor.data.events import Batch

MOST_EVENTS = 700_000
MOST_BATCHES = 50


class Backlog:
    """In a replay, the clock moves on by days while a batch waits here. Its events then go straight
    into wide buckets, and are not sorted into narrow ones first that would soon be merged."""

    def __init__(self) -> None:
        self._batches: deque[Batch] = deque()

    def add(self, batch: Batch) -> None:
        if batch.size:
            self._batches.append(batch)

    def overflow(self) -> Iterator[Batch]:
        batches = self._batches
        while len(batches) > MOST_BATCHES or sum(batch.size for batch in batches) > MOST_EVENTS:
            yield batches.popleft()

    def drain(self) -> Iterator[Batch]:
        while self._batches:
            yield self._batches.popleft()
