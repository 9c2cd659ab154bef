"""The one store of summaries: history for windows, and timelines for alerts and projections."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from monitor.summaries.declare import TABLES, Horizon
from monitor.summaries.history import History
from monitor.summaries.layout import Layout
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Table, concat
from monitor.summaries.totals import Total, too_many
from monitor.time import UNDATED

NO_MODEL = ""
"""Owns the rows of a timeline that has no `series`."""

_MOST_UNFILED_ROWS = 200_000
"""Filing rows by model makes several copies of them."""
_MOST_UNJUDGED_ROWS = 1_500_000
_AGED_AFTER = 1 / 8
"""Waiting for a timeline to grow by this share keeps the cost of ageing fixed for each row."""


@dataclass
class _Timeline:
    total: Total = field(default_factory=Total)
    latest: int = UNDATED
    rows_kept: int = 0
    rows_added: int = 0
    rows_thinned: int = 0
    on_disk: list[int] = field(default_factory=list)


class Store:
    def __init__(self, history: History, timelines: Iterable[Summary] = ()) -> None:
        self.history = history
        self.version = 0
        """Changes with everything that is added."""
        self._unfiled: dict[str, list[Summary]] = defaultdict(list)
        self._filed: dict[str, dict[str, _Timeline]] = defaultdict(dict)
        for summary in timelines:
            self._add_timelines(summary)

    def add(self, summary: Summary, layout: Layout) -> None:
        self.version += 1
        windowed = summary.only(name for name in TABLES if not TABLES[name].is_timeline)
        self.history.add(windowed, layout)
        self._add_timelines(summary)

    def models(self, name: str) -> list[str]:
        return list(self._timelines(name))

    def timeline(self, name: str, model: str = NO_MODEL) -> Table:
        return self.total(name, model)[name]

    def total(self, name: str, model: str) -> Total:
        """A timeline as it stands, at no cost until it is read."""
        return self._timelines(name).get(model, _Timeline()).total

    def latest(self, name: str, model: str) -> int:
        """The time of a timeline's last row, at no cost."""
        return self._timelines(name).get(model, _Timeline()).latest

    def take(self, name: str, model: str) -> list[Table]:
        """Hands over the rows of a timeline that is read only once."""
        own = self._timelines(name).pop(model, _Timeline())
        earlier = (self.history.take_back(number)[name] for number in own.on_disk)
        return [*earlier, *own.total.parts.get(name, ())]

    def age(self, horizon: Horizon, models: Collection[str]) -> None:
        """Lets go of what is past the horizon, and of the timelines of any other model."""
        for name in _timeline_names():
            for model, own in list(self._timelines(name).items()):
                if model != NO_MODEL and model not in models:
                    self.take(name, model)
                elif own.rows_added > _AGED_AFTER * own.rows_kept:
                    kept = concat([TABLES[name].keep(own.total[name], horizon)])
                    own.total, own.rows_kept = Total(Summary({name: kept})), len(kept)
                    own.rows_added = own.rows_thinned = 0

    def timelines(self) -> list[Summary]:
        """All of them, to be stored."""
        every = [own for name in _timeline_names() for own in self._timelines(name).values()]
        for own in every:
            while own.on_disk:
                own.total = own.total.plus(self.history.take_back(own.on_disk.pop()))
        return [own.total.read() for own in every]

    def _add_timelines(self, summary: Summary) -> None:
        for name in (name for name in summary.tables if TABLES[name].is_timeline):
            self._unfiled[name].append(summary.only([name]))
            if too_many([own.rows for own in self._unfiled[name]], _MOST_UNFILED_ROWS):
                self._make_room(name, self._timelines(name).values())

    def _make_room(self, name: str, timelines: Collection[_Timeline]) -> None:
        for own in timelines if TABLES[name].taken else ():
            own.on_disk.append(self.history.put_aside(own.total.read()))
            own.total = Total()
        piled_up = sum(own.rows_added - own.rows_thinned for own in timelines)
        if (thin := TABLES[name].thin) and piled_up > _MOST_UNJUDGED_ROWS:
            for own in timelines:
                own.total = Total(Summary({name: thin(own.total[name])}))
                own.rows_thinned = own.rows_added

    def _timelines(self, name: str) -> dict[str, _Timeline]:
        """By model, with what was added since the last call filed first."""
        if name in self._unfiled and (rows := merge(self._unfiled.pop(name))[name]):
            for model, part in _by_model(rows):
                own = self._filed[name].setdefault(model, _Timeline())
                own.total = own.total.plus(Summary({name: part}))
                own.latest = max(own.latest, int(part[TABLES[name].time_key].max()))
                own.rows_added += len(part)
        return self._filed[name]


def _timeline_names() -> list[str]:
    return [name for name, declared in TABLES.items() if declared.is_timeline]


def _by_model(rows: Table) -> Iterator[tuple[str, Table]]:
    models = sorted({series.model for series in rows.series}) or [NO_MODEL]
    if len(models) == 1:
        yield models[0], rows
        return
    model_of = np.array([models.index(series.model) for series in rows.series], np.int16)
    for model, own in rows.with_keys(model=model_of[rows["series"]]).split("model"):
        yield models[model], concat([own.without("model")])
