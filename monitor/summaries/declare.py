"""How a table is declared. Merging, storing, sending and the merge laws follow from that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.settings import Config
from monitor.events.progress import Progress
from monitor.summaries.source import Source
from monitor.summaries.table import Table


class Horizon(NamedTuple):
    """What the readers of timelines have finished with."""

    config: Config
    progress: Progress
    cohort_step: int
    cohorts_from: int
    """No projection goes back further."""
    labelled_until: int

    def judged_until(self, rows: Table) -> int:
        """The watermark, or the last `time` of a model that has gone quiet, so its past stays."""
        return min(self.progress.watermark, int(rows["time"].max()))


Build = Callable[[Source], Table]
Compact = Callable[[Table], Table]
Keep = Callable[[Table, Horizon], Table]


def _keep_all(rows: Table, _: Horizon) -> Table:
    return rows


@dataclass(frozen=True)
class Declaration:
    """The name of a table and those of its columns are stored. A column may be added at any time:
    it is 0 in the rows from before."""

    build: Build
    keys: tuple[str, ...]
    sums: tuple[str, ...]
    compact: Compact
    """Makes one row of those with equal keys."""
    is_timeline: bool = False
    keep: Keep = _keep_all
    thin: Compact | None = None
    taken: bool = False
    trend: bool = False
    detail: bool = False
    """Segments do without it where they are too many."""

    @property
    def time_key(self) -> str:
        return self.keys[0] if self.is_timeline else "bucket"

    def conformed(self, rows: Table) -> Table:
        """With the declared columns, in their order. Totals have no `bucket`."""
        if not rows or (tuple(rows.keys), tuple(rows.sums)) == (self.keys, self.sums):
            return rows
        keys = [name for name in self.keys if name != "bucket" or name in rows.keys]
        no_key, no_sum = np.zeros(len(rows), np.int8), np.zeros(len(rows))
        return Table(
            {name: rows.keys.get(name, no_key) for name in keys},
            {name: rows.sums.get(name, no_sum) for name in self.sums},
            rows.names,
        )


TABLES: dict[str, Declaration] = {}


def windowed(
    keys: tuple[str, ...],
    sums: tuple[str, ...],
    *,
    compact: Compact = Table.summed,
    trend: bool = False,
    detail: bool = False,
) -> Callable[[Build], Build]:
    """A table that windows are made of, with the further keys `series` and `bucket`. It lives on
    disk, in buckets that grow with age. With `trend`, each model's buckets are in memory too."""
    return _declare(
        keys=("series", "bucket", *keys), sums=sums, compact=compact, trend=trend, detail=detail
    )


def timeline(
    keys: tuple[str, ...],
    sums: tuple[str, ...],
    *,
    keep: Keep = _keep_all,
    thin: Compact | None = None,
    taken: bool = False,
    compact: Compact = Table.summed,
) -> Callable[[Build], Build]:
    """A table that is read in order of its first key, a time. It lives in memory, model by model.
    `keep` drops or coarsens the rows of one model that are past the horizon. `thin` coarsens
    them sooner, where files, which are judged only at their end, pile up too many. Rows that are
    `taken` by their one reader wait on disk instead."""
    return _declare(
        keys=keys,
        sums=sums,
        compact=compact,
        is_timeline=True,
        keep=keep,
        thin=thin,
        taken=taken,
        detail=True,
    )


def _declare(**parts: object) -> Callable[[Build], Build]:
    def declare(build: Build) -> Build:
        TABLES[build.__name__] = Declaration(build, **parts)  # type: ignore[arg-type]
        return build

    return declare
