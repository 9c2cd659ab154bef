"""All that is remembered of some events. The summary of two batches is the merge of theirs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import monitor.summaries.tables  # noqa: F401
from monitor.arrays import Ints
from monitor.summaries.declare import TABLES
from monitor.summaries.source import Source
from monitor.summaries.table import Series, Table, concat
from monitor.time import UNDATED


@dataclass(frozen=True)
class Summary:
    """Declared tables, by name."""

    tables: dict[str, Table] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Table:
        return self.tables[name] if name in self.tables else Table()

    @cached_property
    def rows(self) -> int:
        return sum(map(len, self.tables.values()))

    @property
    def series(self) -> set[Series]:
        return {series for table in self.tables.values() for series in table.series}

    def only(self, names: Iterable[str]) -> "Summary":
        return Summary({name: self.tables[name] for name in names if name in self.tables})

    def map(self, change: Callable[[Table], Table]) -> "Summary":
        changed = {name: change(table) for name, table in self.tables.items() if table}
        return Summary({name: table for name, table in changed.items() if table})

    def renamed(self, rename: Callable[[Series], Series | None]) -> "Summary":
        return self.map(lambda table: table.renamed(rename))

    def without_segments(self) -> "Summary":
        return self.renamed(lambda series: None if series.field else series)

    def pooled(self, rename: Callable[[Series], Series | None]) -> "Summary":
        """Renamed and merged, in the tables where that changes anything."""
        if not (moved := {series for series in self.series if rename(series) != series}):
            return self
        changed = {
            name: merged_table(name, [rows.renamed(rename)])
            for name, rows in self.tables.items()
            if moved.intersection(rows.series)
        }
        return Summary({name: rows for name, rows in (self.tables | changed).items() if rows})

    def rebucketed(self, bucket_of: Callable[[Ints], Ints]) -> "Summary":
        return self.map(lambda table: table.with_keys(bucket=bucket_of(table["bucket"])))

    def folded_before(self, time: int) -> "Summary":
        """With one bucket for all that is older."""
        tables = dict(self.tables)
        for name, rows in self.tables.items():
            if rows and (old := (rows["bucket"] < time) & (rows["bucket"] > UNDATED)).any():
                bucket = np.where(old, UNDATED, rows["bucket"])
                tables[name] = TABLES[name].compact(rows.with_keys(bucket=bucket))
        return Summary(tables)

    def by_bucket(self) -> Iterator[tuple[int, "Summary"]]:
        """The start and the summary of each bucket."""
        buckets: dict[int, dict[str, Table]] = {}
        for name, table in self.tables.items():
            for start, rows in table.split("bucket"):
                # concat drops the names of series that have no row in this bucket.
                buckets.setdefault(start, {})[name] = concat([rows.without("bucket")])
        return ((start, Summary(tables)) for start, tables in buckets.items())


def summarise(source: Source, names: Collection[str] = TABLES.keys()) -> Summary:
    built = {name: TABLES[name].conformed(TABLES[name].build(source)) for name in names}
    return Summary({name: table for name, table in built.items() if table})


def merge(summaries: Iterable[Summary]) -> Summary:
    parts = list(summaries)
    present = {name for part in parts for name in part.tables}
    names = (name for name in TABLES if name in present)
    tables = {name: merged_table(name, (part[name] for part in parts)) for name in names}
    return Summary({name: rows for name, rows in tables.items() if rows})


def merged_table(name: str, parts: Iterable[Table]) -> Table:
    rows = concat(map(TABLES[name].conformed, parts))
    return rows and TABLES[name].compact(rows)
