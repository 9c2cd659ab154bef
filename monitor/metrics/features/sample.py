"""One model's sample of events with their inputs, for reading."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from monitor.arrays import Array, Bools, Floats, Ints
from monitor.events.features.codes import FIRST_NUMBER, Codes, number_of, text_code
from monitor.events.features.sample import PER_DAY, PER_PERIOD, PERIOD, lowest
from monitor.summaries.store import Store
from monitor.summaries.table import Series, Table, between
from monitor.summaries.tables.features import BASELINE
from monitor.time import DAY


@dataclass(frozen=True)
class Sample:
    """Its rows are in order of time. Only one that has any can be read."""

    rows: Table
    traffic: Table
    runs: Table
    """These two are of all periods, whichever rows have been taken."""
    categories: Table

    @classmethod
    def of(cls, store: Store, model: str) -> Self:
        own = partial(store.timeline, model=model)
        tables = own("feature_sample"), own("feature_traffic"), own("feature_runs")
        return cls(*tables, store.timeline("categories"))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def time(self) -> Ints:
        return self.rows["time"]

    @property
    def score(self) -> Floats:
        return self.rows["score"]

    @property
    def names(self) -> tuple[str, ...]:
        return self.rows.names["codes"]  # type: ignore[return-value]

    def codes(self, names: Sequence[str]) -> Codes:
        """A row for each event and a column for each name, which is absent if it is unknown."""
        return _columns(self.rows, names)

    def sole_values(self, names: Sequence[str], starts: Ints) -> tuple[Codes, Floats]:
        """For these periods: the one value of each input, and the events that were read for it."""
        codes, events = np.zeros((len(starts), len(names)), np.uint16), np.zeros(len(starts))
        if self.runs:
            _, asked, held = np.intersect1d(starts, self.runs["time"], return_indices=True)
            runs = self.runs.take(held)
            codes[asked], events[asked] = _columns(runs, names), runs["events"]
        return codes, events

    def take(self, rows: Array) -> Self:
        return replace(self, rows=self.rows.take(rows))

    def daily(self, start: int, end: int) -> Self:
        """As many of each day, so that it is even among a day's events."""
        return self._thinned(start, end, DAY, PER_DAY)

    def dense(self, start: int, end: int) -> Self:
        """As many of each period. Only the latest are still whole."""
        return self._thinned(start, end, PERIOD, PER_PERIOD)

    def baseline(self, end: int) -> Self:
        return self.daily(end - BASELINE, end)

    def periods_before(self, end: int, count: int) -> int:
        """The start of the last so many periods that have events."""
        earlier = self.time[: self.time.searchsorted(end)][-count * (PER_DAY + PER_PERIOD) :]
        return int((np.unique(earlier // PERIOD)[-count:] * PERIOD).min(initial=end))

    def values_of(self, field: str) -> Array:
        """Each event's value of a segment field."""
        return np.array([cell.get(field, "") for cell in self._cells])[self.rows["segments"]]

    def is_in(self, segment: Series | None) -> Bools:
        cells = [not segment or own.get(segment.field) == segment.value for own in self._cells]
        return np.array(cells)[self.rows["segments"]]

    def within(self, segment: Series | None) -> Self:
        return self.take(self.is_in(segment)) if segment else self

    def segments(self) -> dict[tuple[str, str], int]:
        """The events of each field and value."""
        counts: dict[tuple[str, str], int] = {}
        for cell, count in zip(self._cells, np.bincount(self.rows["segments"]), strict=False):
            counts |= {key: counts.get(key, 0) + int(count) for key in cell.items()}
        return counts

    def value(self, name: str, code: int) -> str | float | None:
        """None for a text that is no category."""
        return float(number_of(code)) if code >= FIRST_NUMBER else self._words.get((name, code))

    def _thinned(self, start: int, end: int, span: int, count: int) -> Self:
        rows = between(self.rows, start // span * span, -(-end // span) * span)
        time = rows["time"]
        kept = lowest(np.zeros(len(rows), np.int8), time, rows["priority"], span, count)
        return replace(self, rows=rows.take(kept & (time >= start) & (time < end)))

    @cached_property
    def _cells(self) -> list[dict[str, str]]:
        return json.loads(f"[{','.join(self.rows.names['segments'])}]")  # type: ignore

    @cached_property
    def _words(self) -> dict[tuple[str, int], str]:
        if not (rows := self.categories):
            return {}
        named = ([str(rows.names[key][i]) for i in rows[key]] for key in ("feature", "word"))
        pairs = sorted(zip(*named, strict=True))
        return {(name, text_code(word)): word for name, word in pairs if word}


def _columns(table: Table, names: Sequence[str]) -> Codes:
    if tuple(names) == table.names["codes"]:
        return table["codes"]
    places = {name: place for place, name in enumerate(table.names["codes"])}
    place = np.array([places.get(name, -1) for name in names], np.intp)
    codes = np.zeros((len(table), len(names)), np.uint16)
    codes[:, place >= 0] = table["codes"][:, place[place >= 0]]
    return codes
