"""Summaries that are merged only when, and as far as, they are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache

from monitor.summaries.declare import TABLES
from monitor.summaries.summary import Summary, merged_table
from monitor.summaries.table import Series, Table

_ROWS_AT_ONCE, _PARTS_AT_ONCE = 600_000, 200
"""These bound the memory and the time that a merge takes."""


class LazySummary(ABC):
    """A summary whose tables are each made when first read, by whichever thread. Most of the rows
    are in the histograms of segments, which a scrape never reads."""

    @abstractmethod
    def __getitem__(self, name: str) -> Table: ...

    def read(self) -> Summary:
        return Summary({name: rows for name in TABLES if (rows := self[name])})

    def pooled(self, rename: Callable[[Series], Series | None]) -> "LazySummary":
        return DeferredSummary(lambda name: Summary({name: self[name]}).pooled(rename)[name])


class DeferredSummary(LazySummary):
    def __init__(self, make: Callable[[str], Table]) -> None:
        self._make = cache(make)

    def __getitem__(self, name: str) -> Table:
        return self._make(name)


class Total(LazySummary):
    """Summaries that are merged when they are read, so that adding one costs next to nothing."""

    def __init__(self, *summaries: Summary) -> None:
        self.parts: dict[str, tuple[Table, ...]] = {}
        for summary in summaries:
            self._add(summary)

    def __getitem__(self, name: str) -> Table:
        return self._merge(name)

    def plus(self, summary: Summary) -> "Total":
        for name in summary.tables:
            if too_many([len(part) for part in self.parts.get(name, ())[1:]]):
                self._merge(name)
        total = Total()
        total.parts = dict(self.parts)
        total._add(summary)
        return total

    def _merge(self, name: str) -> Table:
        if len(parts := self.parts.get(name, (Table(),))) > 1:
            self.parts[name] = parts = (merged_table(name, parts),)
        return parts[0]

    def _add(self, summary: Summary) -> None:
        for name, rows in summary.tables.items():
            if rows:
                self.parts[name] = (*self.parts.get(name, ()), rows)


def together(totals: Sequence[LazySummary]) -> LazySummary:
    if len(totals) == 1:
        return totals[0]
    return DeferredSummary(
        lambda name: Total(*(Summary({name: own[name]}) for own in totals))[name]
    )


def too_many(rows: Sequence[int], most: int = _ROWS_AT_ONCE) -> bool:
    """Of parts with so many rows each, to leave them unmerged."""
    return len(rows) > _PARTS_AT_ONCE or sum(rows) > most
