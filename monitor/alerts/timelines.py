"""One model's timelines in the store, which all its detectors read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from monitor.arrays import Bools, Floats, Ints, group_rows
from monitor.config.settings import Task
from monitor.events.batch import VERSION, Outcome, Truth
from monitor.limits import QUORUM
from monitor.state.schema import ModelAlerts
from monitor.summaries.store import Store
from monitor.summaries.table import Series, Table, between, concat
from monitor.summaries.tables.periods import AMOUNTS, KEPT
from monitor.time import DAY, HOUR, UNDATED

TOTAL, CANARY, FIRST_SEGMENT = range(3)
"""Columns. The canary is the newest version, while an older one runs beside it."""
LOOK_BACK = KEPT - DAY
"""What the timelines are sure to have, so that it does not matter when they were last cut."""
NEVER = -UNDATED
_LONGEST_BURST = 9
"""An entity's hour counts as this many events at most. Longer bursts are all in the timelines."""
_REMEMBERED = 8


class Cells(dict[str, Floats]):
    """Rows added up by outcome and cell, each column when it is first asked for."""

    def __init__(self, shape: tuple[int, ...], *parts: tuple[Table, Ints, Floats | float]) -> None:
        """Each part is some rows, their cells, and a factor on their sums."""
        self._shape, size = (len(Outcome), *shape), int(np.prod(shape))
        self._parts = [(own, own["outcome"] * np.intp(size) + cell, f) for own, cell, f in parts]

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """From an array by AMOUNTS, outcome and cell."""
        cells = cls(sums.shape[2:])
        cells.update(zip(AMOUNTS, sums, strict=True))
        return cells

    def __missing__(self, name: str) -> Floats:
        sums = np.zeros(self._shape)
        for rows, index, factor in self._parts:
            if name in rows.sums:
                np.add.at(sums.ravel(), index, rows[name] * factor)
        # A label that is taken back can leave a rounding error below zero.
        self[name] = sums if name == "margin" else np.maximum(sums, 0, out=sums)
        return sums

    def summed(self, hours: Bools) -> Floats:
        return np.array([hours.astype(float) @ self[name] for name in AMOUNTS])


class Release(NamedTuple):
    time: int
    version: str
    predecessor: str


@dataclass(frozen=True)
class Timelines:
    """For one step. Before its first hour, a model that took over has its predecessor's past."""

    store: Store
    model: str
    task: Task
    models: Mapping[str, ModelAlerts]
    with_labels: bool = True
    _read: dict[object, Cells] = field(default_factory=dict)

    @cached_property
    def unlabelled(self) -> "Timelines":
        """With cells as they were before any late label, which a backlog has and a live run not."""
        return replace(self, with_labels=False, _read={})

    @property
    def latest(self) -> int:
        """The start of the latest period that has an event."""
        return self.store.latest("periods", self.model)

    @property
    def totals(self) -> Table:
        return self.store.timeline("periods", self.model)

    @cached_property
    def lineage(self) -> dict[str, int]:
        """The model and those before it, each with the time at which the next one began."""
        ends, own = {self.model: NEVER}, self.models[self.model]
        while own.predecessor and own.predecessor in self.models and own.predecessor not in ends:
            ends[own.predecessor], own = own.began // HOUR * HOUR, self.models[own.predecessor]
        return ends

    def inherited(self, read: Callable[[str], Table], key: str) -> Table:
        """The rows of the whole lineage, under this model's name."""
        if len(self.lineage) == 1:
            return read(self.model)
        parts = ((read(model), end) for model, end in reversed(self.lineage.items()))
        rows = concat(own and own.take(own[key] < end) for own, end in parts)
        return rows.renamed(lambda series: series._replace(model=self.model))

    def rows(self, name: str, start: int, end: int) -> Table:
        return self.inherited(lambda m: between(self.store.timeline(name, m), start, end), "time")

    def first_from(self, start: int) -> int | None:
        """The first period from then on. A few strays on days of their own make no beginning."""
        if not (rows := self.rows("periods", start, NEVER)):
            return None
        quorum = int(np.searchsorted(rows["events"].cumsum(), QUORUM - 0.5))
        if quorum == len(rows):
            return None
        return int(between(rows, rows["time"][quorum] // DAY * DAY, NEVER)["time"][0])

    @cached_property
    def columns(self) -> list[Series]:
        """Each segment keeps its place from one step to the next."""
        known = self.models[self.model].segments
        known[:] = dict.fromkeys([*known, *self.segments()])
        return [Series(self.model), Series(self.model, VERSION), *known]

    def segments(self) -> Iterator[Series]:
        """Those that the timelines still have."""
        tables = (self.store.timeline("segment_periods", model) for model in self.lineage)
        seen = (own._replace(model=self.model) for table in tables for own in table.series)
        return (own for own in seen if own.field != VERSION)

    @cached_property
    def fields(self) -> Floats:
        """By column and segment field: 1 for the segments of each."""
        names = np.array([series.field for series in self.columns])
        return np.asarray(names[:, None] == np.unique(names[FIRST_SEGMENT:]), float)

    @cached_property
    def versions(self) -> dict[str, int]:
        """The first hour of each, which is remembered because hours become days."""
        own, rows = self.models[self.model], self.store.timeline("segment_periods", self.model)
        own.versions = {
            series.value: own.versions.get(series.value)
            or int(rows["time"][rows["series"] == code].min(initial=NEVER))
            for code, series in enumerate(rows.series)
            if series.field == VERSION
        }
        return own.versions

    @cached_property
    def releases(self) -> list[Release]:
        """Oldest first."""
        own, first = self.models[self.model], self.versions
        names = sorted(first, key=lambda name: (first[name], name))
        found = [Release(first[new], new, old) for old, new in pairwise(names)]
        return (
            [Release(own.began, self.model, own.predecessor), *found] if own.predecessor else found
        )

    def cells(self, start: int, end: int, days_until: int, *, once: bool = False) -> Cells:
        """By hour and column. Before `days_until`, a segment's day is all in its first hour. With
        `once`, the frauds of one entity in one hour count as one."""
        key = start, end, min(max(days_until, start), end), once
        if key not in self._read:
            if len(self._read) >= _REMEMBERED:
                del self._read[next(iter(self._read))]
            shape = -((start - end) // HOUR), len(self.columns)
            self._read[key] = Cells(shape, *self._parts(*key))
        return self._read[key]

    def _parts(
        self, start: int, end: int, days_until: int, once: bool
    ) -> Iterator[tuple[Table, Ints, Floats | float]]:
        column = {series: number for number, series in enumerate(self.columns)}
        newness = {release.version: rank for rank, release in enumerate(self.releases, 1)}
        canary = np.full(-((start - end) // HOUR), -1)
        for name in ("periods", "segment_periods", "bursts"):
            rows = self.rows(name, start, end)
            if rows and not self.with_labels:
                # An event that was passed is among the bursts only by its label.
                rows = rows.take(rows["outcome"] % 2 == 1) if name == "bursts" else rows
                rows = rows.with_keys(outcome=Outcome.UNLABELLED_PASSED + rows["outcome"] % 2)
            if name == "bursts" and rows:
                factor = _excess_of_bursts(rows, once)
                rows, factor = rows.take(factor < 0), factor[factor < 0]
            if not rows:
                continue
            own = np.array([column.get(series, CANARY) for series in rows.series])[rows["series"]]
            time = rows["time"]
            time = np.where((own > TOTAL) & (time < days_until), time // DAY * DAY, time)
            hour = np.maximum(time - start, 0) // HOUR
            rank = np.array([newness.get(each.value, 0) for each in rows.series])[rows["series"]]
            if name == "segment_periods":
                _find_canaries(canary, hour[own == CANARY], rank[own == CANARY])
            counts: Bools = (own != CANARY) | (rank == canary[hour])
            yield (
                rows,
                hour * len(column) + own,
                np.where(counts, factor if name == "bursts" else 1.0, 0.0),
            )


def _find_canaries(canary: Ints, hour: Ints, rank: Ints) -> None:
    newest, oldest = np.zeros_like(canary), np.full_like(canary, NEVER)
    np.maximum.at(newest, hour, rank)
    np.minimum.at(oldest, hour, rank)
    canary[newest > oldest] = newest[newest > oldest]


def _excess_of_bursts(rows: Table, once: bool) -> Floats:
    """The part of each row that is to be taken off, as a negative factor."""
    fraud = rows["outcome"] // 2 == Truth.FRAUD
    kind = fraud if once else rows["outcome"] % 2
    bursts = group_rows([rows["time"], rows["series"], rows["entity"], kind.astype(np.int8)])
    most = np.where(fraud & once, 1, _LONGEST_BURST)
    excess: Floats = most / np.maximum(bursts.sum(rows["events"])[bursts.of_row], most) - 1
    return excess
