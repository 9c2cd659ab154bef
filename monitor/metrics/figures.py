"""How a figure is declared. The JSON report, the gauges and the reference page follow from it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal, TypeVar

from monitor.arrays import Floats
from monitor.metrics.fact import Fact
from monitor.metrics.task_view import TaskView, Value

Keyed = dict[tuple[str, ...], Value]
Points = dict[str, Floats]
Unit = Literal["count", "weight", "ratio", "money", "number", "flag"]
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
