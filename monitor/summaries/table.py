"""The one shape that summaries take: rows of integer keys and sums."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, Bools, Floats, Ints, changes, group_rows
from monitor.events.batch import Events, Rejects
from monitor.memo import once


class Series(NamedTuple):
    """A model's events: all of them, or those with one value of one segment field."""

    model: str
    field: str = ""
    value: str = ""


Name = Series | str


@dataclass(frozen=True)
class Table:
    """Never changed in place. `Table()` has no rows and no columns, and merges with any table."""

    keys: dict[str, Ints] = field(default_factory=dict)
    sums: dict[str, Floats] = field(default_factory=dict)
    names: dict[str, tuple[Name, ...]] = field(default_factory=dict)
    """For the keys that stand for names, such as `series`: what each number means. A key with
    two dimensions has a name for each of its columns instead."""

    def __len__(self) -> int:
        for column in self.keys.values():
            return len(column)
        return 0

    def __getitem__(self, column: str) -> Array:
        return self.keys[column] if column in self.keys else self.sums[column]

    @property
    def series(self) -> tuple[Series, ...]:
        """What the key `series` indexes. Some may have no row."""
        return self.names.get("series", ())  # type: ignore[return-value]

    @cached_property
    def codes(self) -> dict[str, dict[Series, int]]:
        """By model, where each of its series is in `series`."""
        codes: dict[str, dict[Series, int]] = {}
        for code, series in enumerate(self.series):
            codes.setdefault(series.model, {})[series] = code
        return codes

    def take(self, rows: Array | slice) -> "Table":
        return Table(
            {name: column[rows] for name, column in self.keys.items()},
            {name: column[rows] for name, column in self.sums.items()},
            self.names,
        )

    def where(self, kept: Bools) -> "Table":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def of(self, series: Series) -> "Table":
        """The rows of one series, from a table that is sorted by series."""
        if series not in self.series:
            return Table()
        code = np.array(self.series.index(series), self["series"].dtype)
        return self.take(slice(*self["series"].searchsorted([code, code + 1])))

    def with_keys(self, **keys: Ints) -> "Table":
        return Table(self.keys | keys, self.sums, self.names)

    def without(self, key: str) -> "Table":
        """Rows are not summed."""
        return Table({k: own for k, own in self.keys.items() if k != key}, self.sums, self.names)

    def summed(self, *by: str) -> "Table":
        """One row for each value of the keys `by` (default: all keys), sorted by them."""
        if not self:
            return Table()
        by = by or tuple(self.keys)
        groups = group_rows([self.keys[name] for name in by])
        return Table(
            {name: self.keys[name][groups.example] for name in by},
            groups.sums(self.sums),
            {name: names for name, names in self.names.items() if name in by},
        )

    def renamed(self, rename: Callable[[Series], Series | None]) -> "Table":
        """Series given one name become one; those given None are dropped. Rows are not summed."""
        if "series" not in self.keys:
            return self
        index: dict[Name, int] = {}
        new = (rename(series) for series in self.series)
        recode = np.array([index.setdefault(s, len(index)) if s else -1 for s in new], np.int32)
        codes = recode[self.keys["series"]]
        table = Table(self.keys | {"series": codes}, self.sums, self.names | {"series": (*index,)})
        return table.where(codes >= 0)

    def split(self, key: str) -> Iterator[tuple[int, "Table"]]:
        """The rows of each value of a key, in rising order."""
        if not self:
            return
        column = self.keys[key]
        in_order = (column[1:] >= column[:-1]).all()
        ordered = self if in_order else self.take(np.argsort(column, kind="stable"))
        starts = np.flatnonzero(changes(ordered[key])).tolist()
        for start, stop in pairwise([*starts, len(self)]):
            yield int(ordered[key][start]), ordered.take(slice(start, stop))


def concat(tables: Iterable[Table]) -> Table:
    """The rows of tables that have the same columns, under one list of the names in use."""
    parts = [table for table in tables if table]
    if not parts:
        return Table()
    keys, names = {}, {}
    for key in parts[0].keys:
        if parts[0].keys[key].ndim > 1:
            keys[key], names[key] = _concat_wide(parts, key)
        elif key in parts[0].names:
            keys[key], names[key] = _concat_named(parts, key)
        else:
            keys[key] = _joined([part.keys[key] for part in parts])
    sums = {name: _joined([part.sums[name] for part in parts]) for name in parts[0].sums}
    return Table(keys, sums, names)


def _joined(columns: list[Array]) -> Array:
    return np.concatenate(columns) if len(columns) > 1 else columns[0]


def _concat_named(parts: list[Table], key: str) -> tuple[Ints, tuple[Name, ...]]:
    index: dict[Name, int] = {}
    columns = []
    for part in parts:
        names, codes = part.names[key], part.keys[key].astype(np.intp, copy=False)
        used = np.zeros(len(names), bool)
        used[codes] = True
        recode = np.zeros(len(names), np.int32)
        in_use = compress(names, used.tolist())
        recode[used] = [index.setdefault(name, len(index)) for name in in_use]
        columns.append(recode[codes])
    return _joined(columns), tuple(index)


def _concat_wide(parts: list[Table], key: str) -> tuple[Ints, tuple[Name, ...]]:
    """Columns meet by name, and are 0 in the parts that lack them. One of only 0 is dropped."""
    used = [dict(compress(enumerate(part.names[key]), part[key].max(axis=0))) for part in parts]
    names = tuple(sorted({name for own in used for name in own.values()}))
    place = {name: column for column, name in enumerate(names)}
    whole = np.zeros((sum(map(len, parts)), len(names)), parts[0][key].dtype)
    blocks = np.split(whole, np.cumsum([*map(len, parts)]))
    for block, part, own in zip(blocks, parts, used, strict=False):
        if part.names[key] == names:
            block[:] = part[key]
        else:
            block[:, [place[name] for name in own.values()]] = part[key][:, [*own]]
    return whole, names


def merge(tables: Iterable[Table]) -> Table:
    return concat(tables).summed()


def since(table: Table, key: str, start: int) -> Table:
    return table and table.where(table[key] >= start)


def between(table: Table, start: int, end: int) -> Table:
    """The rows with `start <= time < end`, of a table that is in order of `time`."""
    return table and table.take(slice(*np.searchsorted(table["time"], [start, end])))


def model_series(rows: Events | Rejects) -> dict[str, tuple[Name, ...]]:
    """The names of a table whose key `series` holds the codes of these rows' models."""
    return {"series": tuple(map(Series, rows.model.names))}


@once
def series_of(events: Events) -> list[tuple[Ints, tuple[Series, ...]]]:
    """Each event's series and their names: first for the totals, then for each segment field."""
    models = events.model
    found = [(models.codes, tuple(map(Series, models.names)))]
    for name, segment in events.segments.items():
        groups = group_rows([models.codes, segment.codes])
        codes = (text.codes[groups.example].tolist() for text in (models, segment))
        pairs = zip(*codes, strict=True)
        names = tuple(Series(models.names[m], name, segment.names[v]) for m, v in pairs)
        found.append((groups.of_row, names))
    return found


def tally(
    events: Events,
    keys: dict[str, Array],
    sums: dict[str, Array],
    *,
    totals: bool = True,
    segments: bool = True,
) -> Table:
    """Sums of per-event values by `series` and `keys`. An event is in its model's total, and in
    one series for each segment field. For each of those, the events are grouped anew."""
    every = series_of(events if segments else replace(events, segments={}))
    keys = {name: key.astype(np.int64, copy=False) for name, key in keys.items()}
    return concat(
        Table({"series": codes} | keys, sums, {"series": names}).summed()
        for codes, names in every[0 if totals else 1 :]
    )
