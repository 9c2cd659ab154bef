"""How a figure is declared. The JSON report, the gauges and the reference page follow from it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cache, cached_property, partial, reduce
from operator import or_
from typing import Any, Literal, TypeVar

import numpy as np

from monitor.arrays import Bools, Floats, Ints, ranges, sum_into
from monitor.config.settings import Config
from monitor.metrics.bursts import Dispersion
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series, Table
from monitor.summaries.totals import LazySummary

Value = Floats | tuple[Floats, Floats]
"""A number for each series, or a lower and an upper one."""
Keyed = dict[tuple[str, ...], Value]
Points = dict[str, Floats]
Unit = Literal["count", "weight", "ratio", "money", "number", "flag"]


class Fact(Flag):
    """What a figure rests on, and a doubt can put in question."""

    NONE = 0
    EVENTS = auto()
    """Each event was counted, and once. Every figure but the plain count rests on this."""
    FLAGS = auto()
    SCORES = auto()
    CATCHES = auto()
    FALSE_ALARMS = auto()
    MISSES = auto()
    PASSES = auto()
    """Legitimate events that were not flagged."""
    UNBLOCKED = auto()
    """Flagged events can get a label. Where they cannot, bounds take the place of figures."""
    STOPS = auto()
    """It is known which events were stopped."""
    FINAL = auto()
    """Labels have had the time to come."""
    CLASSES = auto()
    """No classes were pooled."""
    AMOUNTS = auto()
    """They are in one currency, at the present rates. Every figure in money rests on this."""

    LABELS = CATCHES | FALSE_ALARMS | MISSES | PASSES
    FLAGGED = CATCHES | FALSE_ALARMS | UNBLOCKED
    FRAUDS = CATCHES | MISSES | UNBLOCKED
    TRUTHS = LABELS | UNBLOCKED
    DECISIONS = TRUTHS | FLAGS
    RANKING = TRUTHS | SCORES
    LABELLED_SCORES = LABELS | SCORES | STOPS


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
        former_odds: float = 0.0,
    ):
        self.series = series
        self.config = config
        self.settings = config.for_model(series[0].model)
        self.final = final
        self.doubted = np.broadcast_to([facts.value for facts in doubted], len(series))
        self._summary, self._tables = summary, dict[str, Table]()
        self.dispersion = cache(dispersion)
        self.former_odds = former_odds
        """Misses for each catch before a dip in them that nothing explains, or else 0."""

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


F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Figure:
    name: str
    help: str
    compute: Callable[[Any], Value | Keyed]
    unit: Unit
    rests_on: Fact | Mapping[str, Fact]
    """For all its values, or for each value of its first label."""
    per_segment: bool
    """Whether segments get a gauge too. The JSON report has every figure for them."""
    by: tuple[str, ...]
    """Prometheus labels that the figure is broken down by; `compute` is keyed by their values."""
    path: str
    """The place in the JSON window, with `{label}` for each of `by`."""

    def values(self, view: TaskView) -> Iterator[tuple[dict[str, str], Value]]:
        if not view.offers(self.facts):
            return
        result = self.compute(view)
        for key, value in result.items() if isinstance(result, dict) else [((), result)]:
            facts = self.rests_on if isinstance(self.rests_on, Fact) else self.rests_on[key[0]]
            yield dict(zip(self.by, key, strict=True)), view.given(facts, value)

    @cached_property
    def facts(self) -> Fact:
        rests_on = self.rests_on
        return rests_on if isinstance(rests_on, Fact) else reduce(or_, rests_on.values())


@dataclass(frozen=True)
class Plot:
    name: str
    help: str
    compute: Callable[[Any, int, int], Points | None]
    """From a view, the index of a series in it, and the most points wanted."""
    rests_on: Fact
    gauges: tuple[str, ...]
    """The columns that Prometheus gets."""

    def points(self, view: TaskView, index: int, most: int) -> Points | None:
        known = view.offers(self.rests_on) and not view.lacks(self.rests_on)[index]
        return self.compute(view, index, most) if known else None


@dataclass
class Catalogue:
    """The figures and plots of one task. A function's docstring is its help text."""

    figures: dict[str, Figure] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)

    @property
    def facts(self) -> dict[str, Fact]:
        """What each key of a JSON window rests on."""
        facts: dict[str, Fact] = {}
        for name, own in (self.figures | self.plots).items():
            facts |= {name: own.rests_on} if isinstance(own.rests_on, Fact) else own.rests_on
        return facts

    def figure(
        self,
        unit: Unit = "ratio",
        *,
        rests_on: Fact | Mapping[str, Fact] = Fact.DECISIONS,
        per_segment: bool = False,
        by: tuple[str, ...] = (),
        path: str = "",
    ) -> Callable[[F], F]:
        if unit == "money" and isinstance(rests_on, Fact):
            rests_on |= Fact.AMOUNTS

        def declare(compute: F) -> F:
            name = compute.__name__
            self.figures[name] = Figure(
                name, help_of(compute), compute, unit, rests_on, per_segment, by, path or name
            )
            return compute

        return declare

    def plot(self, *gauges: str, rests_on: Fact = Fact.RANKING) -> Callable[[F], F]:
        def declare(compute: F) -> F:
            name = compute.__name__
            self.plots[name] = Plot(name, help_of(compute), compute, rests_on, gauges)
            return compute

        return declare


def help_of(function: Callable[..., Any]) -> str:
    """The docstring's first paragraph, on one line."""
    return " ".join((function.__doc__ or "").split("\n\n")[0].split())
