"""Collects samples under their families, and writes them as text."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import Metric, Sample
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.arrays import Floats
from monitor.limits import MAX_SERIES
from monitor.time import SECOND, UNDATED

PREFIX = "monitor_"


class FamilyCollector(Collector):
    """Builds its families at each scrape."""

    def __init__(self, build: Callable[[], Iterable[Metric]]) -> None:
        self._build = build

    def collect(self) -> Iterable[Metric]:
        return self._build()


class LabelSet(NamedTuple):
    pairs: dict[str, str]
    text: str


@lru_cache(MAX_SERIES)
def label_set(**pairs: str) -> LabelSet:
    """Sorting and escaping labels is most of what a series costs, and they seldom change."""
    metric = Metric("x", "", "gauge")
    metric.add_sample("x", pairs, 0)
    return LabelSet(pairs, _text(metric).split("\n")[-2].removeprefix("x").removesuffix(" 0.0"))


@lru_cache(MAX_SERIES)
def _number(value: float) -> str:
    """Most values are those of the scrape before. As keys, -0.0 and 0.0 are the same."""
    return str(floatToGoString(value + 0.0))  # type: ignore[no-untyped-call]


@cache
def _heading(name: str, help: str) -> str:
    return _text(_metric(name, help))


def _text(metric: Metric) -> str:
    return generate_latest(FamilyCollector(lambda: [metric])).decode()


def _metric(name: str, help: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(name.removesuffix("_total"), help, kind)


@dataclass
class _Family:
    help: str
    labels: list[LabelSet] = field(default_factory=list)
    values: list[float] = field(default_factory=list)


class Families:
    """A family is a counter if its name ends in `_total`, else a gauge."""

    def __init__(self) -> None:
        self.by_name: dict[str, _Family] = {}
        self.series = 0

    def add(self, name: str, help: str, value: float | None, /, **labels: str) -> None:
        if value is not None and math.isfinite(value):
            self._append(PREFIX + name, help, [label_set(**labels)], [value])

    def add_each(self, name: str, help: str, values: Floats, labels: Sequence[LabelSet]) -> None:
        known = np.isfinite(values)
        if numbers := values[known].tolist():
            self._append(PREFIX + name, help, compress(labels, known.tolist()), numbers)

    def extend(self, other: "Families") -> None:
        for name, family in other.by_name.items():
            self._append(name, family.help, family.labels, family.values)

    def __iter__(self) -> Iterator[Metric]:
        for name, family in self.by_name.items():
            metric = _metric(name, family.help)
            samples = zip(family.labels, family.values, strict=True)
            metric.samples = [Sample(name, dict(own.pairs), value) for own, value in samples]
            yield metric

    def _append(
        self, name: str, help: str, labels: Iterable[LabelSet], values: list[float]
    ) -> None:
        if name not in self.by_name:
            self.by_name[name] = _Family(help)
        self.by_name[name].labels += labels
        self.by_name[name].values += values
        self.series += len(values)


def exposition(families: Families) -> bytes:
    lines = []
    for name, family in families.by_name.items():
        samples = zip(family.labels, map(_number, family.values), strict=True)
        lines.append(_heading(name, family.help))
        lines += [f"{name}{own.text} {value}\n" for own, value in samples]
    return "".join(lines).encode()


def seconds(time: int | None) -> float | None:
    return None if time is None or time <= UNDATED else time / SECOND
