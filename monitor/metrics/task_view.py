"""What the figures of any task are computed from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import numpy as np

from monitor.arrays import Bools, Floats, Ints, ranges, sum_into
from monitor.config.settings import Config
from monitor.events.progress import Misses
from monitor.metrics.bursts import Dispersion
from monitor.metrics.fact import Fact
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series, Table
from monitor.summaries.totals import LazySummary

Value = Floats | tuple[Floats, Floats]
"""A number for each series, or a lower and an upper one."""


class TaskView:
    """The sums of some of a model's series in one window, which figures are computed from.

    Unless it is `final`, labels are still to come. `doubted` has the facts in doubt, by series.
    """

    def __init__(
        self,
        summary: Summary | LazySummary,
        series: list[Series],
        config: Config,
        final: bool = True,
        doubted: Sequence[Fact] = (Fact.NONE,),
        dispersion: Callable[[], Dispersion] = Dispersion,
        former_misses: Misses | None = None,
    ):
        self.series = series
        self.config = config
        self.settings = config.for_model(series[0].model)
        self.final = final
        self.doubted = np.broadcast_to([facts.value for facts in doubted], len(series))
        self._summary, self._tables = summary, dict[str, Table]()
        self.dispersion = cache(dispersion)
        self.former_misses = former_misses or Misses()
        """Those before a dip in them that nothing explains, or else 0."""

    def table(self, name: str) -> Table:
        """The rows of this view's series, whose key `series` then indexes `self.series`."""
        if name not in self._tables:
            self._tables[name] = (table := self._summary[name]) and self._own_rows(table)
        return self._tables[name]

    def _own_rows(self, table: Table) -> Table:
        # A merged table is sorted by series, so only the wanted rows need be touched.
        known = table.codes.get(self.series[0].model, {})
        codes = np.array([known.get(series, -1) for series in self.series], table["series"].dtype)
        starts, stops = (table["series"].searchsorted(codes, side) for side in ("left", "right"))
        own = table.take(ranges(starts, stops))
        keys = own.keys | {"series": np.repeat(np.arange(len(codes)), stops - starts)}
        return Table(keys, own.sums, own.names | {"series": tuple(self.series)})

    def columns(self, table: Table, **axes: int) -> dict[str, Floats]:
        """Each sum as an array of (series, *axes), given each axis's key and size. Without rows,
        any sum is zeros."""
        shape = (len(self.series), *axes.values())
        sums = defaultdict[str, Floats](partial(np.zeros, shape))
        if table:
            cell = np.asarray(
                np.ravel_multi_index([table[key] for key in ("series", *axes)], shape)
            )
            sums.update({name: sum_into(shape, cell, own) for name, own in table.sums.items()})
        return sums

    @cached_property
    def unknown(self) -> Ints:
        """By series, the bits of the facts that are in doubt, or that its events cannot tell."""
        return self.doubted

    @cached_property
    def _lacks_anything(self) -> bool:
        return bool(self.unknown.any())

    def offers(self, facts: Fact) -> bool:
        """Whether figures that rest on these facts have a place in the window at all."""
        return self.final or not facts & (Fact.LABELS | Fact.FINAL)

    def lacks(self, facts: Fact) -> Bools:
        lacking: Bools = self.unknown & (facts and facts | Fact.EVENTS).value != 0
        return lacking

    def given(self, facts: Fact, value: Value) -> Value:
        """The value, with NaN for each series that lacks one of the facts."""
        if not self._lacks_anything:
            return value
        lacking = self.lacks(facts)
        if isinstance(value, tuple):
            return np.where(lacking, np.nan, value[0]), np.where(lacking, np.nan, value[1])
        return np.where(lacking, np.nan, value)
