"""One model in one window: its views as a whole, by segment and over time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from monitor.config.settings import Config, Task
from monitor.events.batch import VERSION
from monitor.events.progress import Misses
from monitor.metrics.bursts import Bursts
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Catalogue
from monitor.metrics.task_view import TaskView
from monitor.metrics.tasks import TASKS
from monitor.summaries.history import Span
from monitor.summaries.layout import Layout
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series, Table
from monitor.summaries.totals import DeferredSummary, LazySummary
from monitor.time import UNDATED


@dataclass(frozen=True, kw_only=True)
class Window:
    model: str
    task: Task
    config: Config
    final: bool
    doubted: Callable[[Span], Fact]
    """The facts that are in doubt for the events of a period."""
    former_misses: Misses
    start: int
    end: int
    """It holds the events with `start <= time <= end`. Both are UNDATED without timestamps."""
    summary: LazySummary
    trend: Summary
    layout: Layout
    bursts: Bursts
    suspects: Table
    """Of its whole days."""

    @property
    def catalogue(self) -> Catalogue:
        return TASKS[self.task].catalogue

    @property
    def is_empty(self) -> bool:
        return Series(self.model) not in self._series

    def whole(self) -> TaskView:
        summary = DeferredSummary(
            lambda name: self.suspects if name == "suspects" else self.summary[name]
        )
        return self._view(summary, [Series(self.model)])

    def by_segment(self) -> TaskView | None:
        series = sorted(s for s in self._series if s.field in self.config.segments)
        return self._view(self.summary, series) if series else None

    def by_version(self, versions: Mapping[str, Span], most: int | None = None) -> TaskView | None:
        """Of the first so many of these that have events. A doubt holds for those in its period."""
        named = (Series(self.model, VERSION, version) for version in versions)
        series = [own for own in named if own in self._series][:most]
        spans = (self.part(versions[own.value]) for own in series)
        return self._view(self.summary, series, *spans) if series else None

    def part(self, span: Span) -> Span:
        return span.within(Span(self.start, self.end + 1))

    def over_time(self) -> tuple[list[int], int, TaskView] | None:
        """The starts of equal periods that have events, their length, and a series for each."""
        name = TASKS[self.task].table
        table = self.trend[name]
        if Series(self.model) not in table.series or self.end <= UNDATED:
            return None
        first, first_end = self.layout.bucket(max(self.start, self.layout.edges[0]))
        own = table["series"] == table.series.index(Series(self.model))
        table = table.take(own & (first <= table["bucket"]) & (table["bucket"] <= self.end))
        if not table:
            return None
        step = first_end - first
        starts, period = np.unique(table["bucket"] // step * step, return_inverse=True)
        series = [Series(self.model, "time", str(start)) for start in starts]
        keys = table.without("bucket").keys
        periods = Table(keys | {"series": period}, table.sums, table.names | {"series": (*series,)})
        spans = (Span(start, min(start + step, self.end + 1)) for start in starts.tolist())
        return starts.tolist(), step, self._view(merge([Summary({name: periods})]), series, *spans)

    @property
    def _series(self) -> dict[Series, int]:
        return self.summary[TASKS[self.task].table].codes.get(self.model, {})

    def _view(self, summary: Summary | LazySummary, series: list[Series], *spans: Span) -> TaskView:
        doubted = [self.doubted(span) for span in spans or [Span(self.start, self.end + 1)]]
        dispersion = partial(self.bursts.dispersion, self.start, self.end + 1, series)
        view = TASKS[self.task].view
        return view(
            summary, series, self.config, self.final, doubted, dispersion, self.former_misses
        )
