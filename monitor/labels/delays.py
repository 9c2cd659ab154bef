"""The questions that the engine and the alerts ask about how late labels come."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from monitor.arrays import group_rows
from monitor.config.settings import Config
from monitor.events.progress import Progress
from monitor.labels.develop import CohortWindow, window_of
from monitor.labels.maturity import Lateness, measure
from monitor.labels.projection import Outlook, Shares, coverage, project, shares_by_age
from monitor.labels.triangle import Triangle
from monitor.limits import QUORUM
from monitor.metrics.bursts import Bursts
from monitor.summaries import cohort_grid as grid
from monitor.summaries.declare import Horizon
from monitor.summaries.store import Store
from monitor.summaries.summary import Summary
from monitor.summaries.table import Table, concat, since
from monitor.summaries.tables.cohorts import Count, coarsened
from monitor.time import DAY, HOUR, UNDATED, parse_duration

NEVER = -UNDATED
_BATCH_PAUSE = 4 * DAY
"""Longer than a long weekend."""
_LONGEST_BATCH = 35 * DAY


@dataclass
class Wait:
    """For one kind of label: its silence as last seen, and the longest that a batch has filled."""

    since: int
    until: int
    filled: int = 0
    filled_at: int = 0


@dataclass
class DelaysState:
    step: int = 0
    """The length of a cohort. It only grows, because sums cannot be split again."""
    kept_from: int = UNDATED
    """Cohorts before this are gone, or were never kept since their labels were prompt."""
    waits: dict[str, dict[str, Wait]] = field(default_factory=dict)
    """By model and kind of label."""


class Extent(NamedTuple):
    """Of what has been read, without strays. Each is UNDATED until it is known."""

    first_prediction: int
    first_label: int
    last_label: int


class Delays:
    def __init__(self, config: Config, store: Store, state: DelaysState, extent: Extent) -> None:
        self.config, self._store, self._state, self.extent = config, store, state, extent
        state.step = max(state.step, grid.first_step(config))
        self._late: Lateness | None = None
        self._measure()
        self._changed_from = NEVER
        self.revision = 0
        """Rises whenever something is added to a period that had closed."""
        self._triangles: tuple[object, dict[str, Triangle | None]] = (None, {})

    @property
    def step(self) -> int:
        return self._state.step

    @property
    def needs_cohorts(self) -> bool:
        return bool(self.config.labels or self._late)

    @property
    def models(self) -> list[str]:
        return self._store.models("cohorts") if self.needs_cohorts else []

    def arrivals(self, source: str | None = None) -> Table:
        """Of one source, or of all."""
        rows = since(self._store.timeline("arrivals"), "slot", self.read_from)
        if rows and source and not self.config.sole_source:
            rows = rows.take((np.array(rows.names["source"]) == source)[rows["source"]])
        if rows and len(rows.names["source"]) > 1:
            rows = rows.summed("slot")
        return rows and rows.take(rows["slot"] <= self.extent.last_label)

    @property
    def last_label(self) -> int:
        return self.last_label_of(None)

    def last_label_of(self, source: str | None) -> int:
        """The end of the latest slot that had a label."""
        rows = self.arrivals(source)
        heard = rows and rows.take(rows["labels"] > 0)
        return int(heard["slot"][-1]) + grid.arrival_slot(self.config) if heard else UNDATED

    @property
    def read_from(self) -> int:
        """The start of the slot in which the first truth that was read became known."""
        slot = grid.arrival_slot(self.config)
        return max(self.extent.first_label // slot * slot, UNDATED)

    @property
    def has_ages(self) -> bool:
        """Whether labels show how late they are. A file joined beforehand does not, and to take
        its labels as prompt would pass the naive ratio off as a projection."""
        too_short_to_show = self.config.labels and (self.config.maturity or NEVER) < HOUR
        return self._late is not None or bool(too_short_to_show)

    @property
    def traffic_delay(self) -> int:
        """Of more recent times, mostly the flagged events and the frauds have come."""
        return self._late.traffic if self._late else 0

    def waits(self, model: str) -> dict[str, Wait]:
        return self._state.waits.setdefault(model, {})

    def notice(self, added: Summary, extent: Extent) -> None:
        """After a summary has gone into the store."""
        closed = self.extent.last_label // self.step * self.step
        self.extent, state, lateness = extent, self._state, added["lateness"]
        if lateness and lateness["bin"].max() > 0:
            self._measure()
        if self.needs_cohorts and added["cohorts"]:
            known, oldest = (int(added["cohorts"][key].min()) for key in ("known", "cohort"))
            # Cohorts from before a triangle's rows count with all that is known of them.
            is_before = oldest < closed - (grid.MAX_COHORTS - 1) * self.step
            self._changed_from = min(self._changed_from, oldest if is_before else known)
            self.revision += known < closed
        elif lateness and not self.config.labels:
            until = int(added["arrivals"]["slot"].max()) + grid.arrival_slot(self.config)
            state.kept_from = max(state.kept_from, min(until, extent.last_label + 1))

    def maturity(self) -> int | None:
        if self.config.maturity or self._late is None:
            return self.config.maturity
        span, due = self.last_label - self.extent.first_prediction, self._late.delay
        return self._late.maturity(span, lambda: self._all_labelled(self.extent.last_label - due))

    def _all_labelled(self, until: int) -> bool:
        """Whether the feed has left too few earlier predictions open for misses to hide among."""
        if not self.config.labels:
            return False
        cells = concat(self._store.timeline("cohorts", model) for model in self.models)
        if not (cells := cells and cells.take(cells["cohort"] + self.step <= until)):
            return False
        count = np.bincount(cells["kind"], cells["count"], len(Count))
        return bool(count[Count.SEEN] - count[Count.LABELLED] <= count[Count.MISSED] / 10)

    def labelled_until(self, progress: Progress) -> int:
        """The end of the last cohort for which all that was known then has been read."""
        read = progress.in_step().label_watermark
        if self.config.labels and not progress.finished:
            read = min(read, self.last_label)
        start = max(read // self.step * self.step, UNDATED)
        # With its batch, a source has said all that it will for that cohort.
        behind = [
            n for n, own in progress.sources.items() if start <= own.watermark < start + self.step
        ]
        over = UNDATED < start <= progress.watermark - self.step and self.step >= DAY
        closed = over and behind and all(self._is_batch(name, start) for name in behind)
        return start + self.step if closed else start

    def _is_batch(self, source: str, start: int) -> bool:
        """Its labels came after a pause of days."""
        rows = since(self.arrivals(source), "slot", start - _BATCH_PAUSE)
        return bool(rows and rows["slot"][0] >= start)

    def start_of(self, model: str) -> int:
        """The first cohort whose predictions and labels were all read."""
        if not (cells := self._store.timeline("cohorts", model)) or self.read_from <= UNDATED:
            return NEVER
        seen = cells.take(cells["kind"] == Count.SEEN).summed("known")
        first = (
            seen["known"][seen["count"].cumsum() >= QUORUM].min(initial=NEVER) if seen else NEVER
        )
        began = max(int(first), self.read_from, self._state.kept_from - 1)
        return began // self.step * self.step + self.step

    def cells_of(self, model: str) -> Table:
        """By `kind`, `cohort` and `known`."""
        cells = coarsened(self._store.timeline("cohorts", model), self.step)
        if cells and cells["magnitude"].any():
            # A huge amount that was taken back would otherwise swallow those that came between.
            groups = group_rows([cells[key] for key in ("cohort", "kind", "magnitude")])
            cells = cells.take(
                (cells["magnitude"] == 0) | (groups.sum(cells["count"]) != 0)[groups.of_row]
            )
        return cells

    def segments_of(self, model: str) -> Table:
        return coarsened(self._store.timeline("segment_cohorts", model), self.step)

    def bursts(self, model: str) -> Bursts:
        return Bursts.of(self._store, self.config, model)

    def triangle(self, cells: Table, start: int, now: int) -> Triangle | None:
        """From a model's `cells_of` and `start_of`. None while labels are prompt, or no cohort is
        complete."""
        maturity, step = self.maturity(), self.step
        start = max(start, now - grid.MAX_COHORTS * step)
        if maturity is None or not self.has_ages or not cells or start >= now:
            return None
        # Any number of lags above the rows says the same: that no cohort has matured.
        lags = min(-(-maturity // step), (now - start) // step) + 1
        return Triangle(cells, start=start, now=now, step=step, lags=lags)

    def outlook(self, progress: Progress, *, between_batches: bool = False) -> dict[str, Outlook]:
        """`between_batches` says that no source is overdue, however long it has been silent."""
        maturity, now, end = self.maturity(), self.labelled_until(progress), progress.clock
        if maturity is None or min(now, end) <= UNDATED:
            return {}
        wait = between_batches and not progress.gaps and end - now < _LONGEST_BATCH
        triangles = self._latest_triangles(progress, maturity)
        return {name: self._outlook_of(name, own, end, wait) for name, own in triangles if own}

    def _latest_triangles(
        self, progress: Progress, maturity: int
    ) -> Iterable[tuple[str, Triangle | None]]:
        """By model. Their curves are costly, and change only with a cohort that has closed."""
        until = {name: self.labelled_until(progress.held(name)) for name in self.models}
        starts = {name: self.start_of(name) for name in until}
        key = (maturity, self.step, self.has_ages, until, starts)
        if key != self._triangles[0] or self._changed_from < max(until.values(), default=UNDATED):
            fresh = {n: self.triangle(self.cells_of(n), starts[n], until[n]) for n in until}
            self._triangles, self._changed_from = (key, fresh), NEVER
        return self._triangles[1].items()

    def _outlook_of(self, model: str, triangle: Triangle, end: int, wait: bool) -> Outlook:
        """With `wait`, a window that labels have not reached ends where they do."""
        outlook, cost = Outlook(curve=shares_by_age(triangle)), self.config.for_model(model).cost
        earlier = self.windows_of(model, triangle, min(triangle.now - 1, end)) if wait else ()
        for name, window in dict([*earlier, *self.windows_of(model, triangle, end)]).items():
            if (shares := coverage(window)) != Shares(None, None):
                outlook.coverage[name] = shares
            if projection := project(window, self.config, cost):
                outlook.projected[name] = projection
        return outlook

    def windows_of(
        self, model: str, triangle: Triangle, end: int
    ) -> Iterator[tuple[str, CohortWindow]]:
        """Those that are long enough to project, the shortest first."""
        start, bursts = self.start_of(model), self.bursts(model)
        for name in sorted(self.config.windows, key=parse_duration):
            if window := window_of(triangle, parse_duration(name), start, end):
                yield name, replace(window, bursts=bursts.dispersion(window.start, end + 1))

    def horizon(self, progress: Progress) -> Horizon:
        """Call it after the alerts have advanced: they read cohorts as they once were."""
        state, config = self._state, self.config
        state.waits = {model: state.waits[model] for model in self.models if model in state.waits}
        # The retention bounds what waits for a feed that has stalled.
        now = max(self.labelled_until(progress), progress.watermark - config.retention)
        reach = max(grid.MAX_COHORTS * self.step, config.longest_window + DAY)
        state.kept_from = max(state.kept_from, min(now, progress.clock) - reach)
        return Horizon(config, progress, self.step, state.kept_from, max(now, UNDATED))

    def _measure(self) -> None:
        rows = concat(self._store.timeline("lateness", m) for m in self._store.models("lateness"))
        if rows and not self.config.labels:  # A stray must not pass for the latest week.
            rows = rows.take(rows["week"] <= self.extent.last_label)
        self._late = measure(rows)
        if self._late and not self.config.maturity:
            self._state.step = max(self.step, grid.step_for(self._late.delay))
