"""The merged cohorts of a whole run, and the questions that the engine and the alerts ask."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from monitor.config.settings import Config
from monitor.data.progress import Progress
from monitor.data.table import Series, Table, merge
from monitor.data.time import DAY, UNDATED, parse_duration
from monitor.delays import grid
from monitor.delays.cohorts import Cohorts, coarsened, pulse_slot
from monitor.delays.develop import window_of
from monitor.delays.maturity import Lateness, measure
from monitor.delays.outlook import Outlook, Shares, coverage, delay_curve, project
from monitor.delays.triangle import Triangle

MAX_PULSES = 10_000
MAX_PENDING_ROWS = 200_000
LATENESS_MEMORY = 60 * DAY
NEVER = -UNDATED


@dataclass
class DelaysState:
    cohorts: Cohorts = field(default_factory=Cohorts)
    step: int = 0
    """The length of a cohort. It only grows, because sums cannot be split again."""
    first_seen: dict[str, int] = field(default_factory=dict)
    """By model. A cohort from before then is known only by its stragglers."""
    first_cohort: int = NEVER
    first_label: int = NEVER
    last_label: int = UNDATED
    kept_from: int = UNDATED
    prompt_at: int = UNDATED
    """When cohorts were last thinned out because no label was late."""


class Delays:
    def __init__(self, config: Config, state: DelaysState | None = None) -> None:
        self.config = config
        self._state = state or DelaysState()
        self._state.step = max(self._state.step, grid.first_step(config))
        self._pending: dict[str, list[Table]] = {part.name: [] for part in fields(Cohorts)}
        self._pending_rows = 0
        self._lateness: Lateness | None = measure(self._state.cohorts.lateness)
        self._any_late = self._lateness is not None
        self._pruned_at = UNDATED
        self._outlook: tuple[object, dict[str, Outlook]] = (None, {})
        self._changed_from = NEVER

    @property
    def state(self) -> DelaysState:
        self._merge(*self._pending)
        return self._state

    @property
    def step(self) -> int:
        self.maturity()
        return self._state.step

    @property
    def models(self) -> list[str]:
        return list(self._state.first_seen)

    @property
    def last_label(self) -> int:
        """The end of the latest slot that had a label."""
        return self._state.last_label

    @property
    def pulses(self) -> Table:
        self._merge("pulses")
        return self._state.cohorts.pulses

    @property
    def segments(self) -> Table:
        self._merge("segments")
        return self._state.cohorts.segments

    def absorb(self, cohorts: Cohorts) -> None:
        for name, pending in self._pending.items():
            if table := getattr(cohorts, name):
                pending.append(table)
                self._pending_rows += len(table) + 100
        self._note_extent(cohorts)
        self._any_late |= bool(cohorts.lateness) and bool(cohorts.lateness["bin"].any())
        if self._pending_rows > MAX_PENDING_ROWS:
            self._merge(*self._pending)

    def maturity(self) -> int | None:
        if self.config.maturity:
            return self.config.maturity
        state = self._state
        if self._any_late and self._pending["lateness"]:
            self._merge("lateness")
        if self._lateness is None:
            return None
        return self._lateness.maturity(state.last_label - state.first_cohort)

    def labelled_until(self, progress: Progress) -> int:
        """The end of the last cohort for which all that was known then has been read."""
        read = progress.label_watermark
        if self.config.labels and not progress.finished:
            read = min(read, self._state.last_label)
        if not (progress.caught_up or progress.finished):
            read = min(read, progress.watermark)
        return max(read // self.step * self.step, UNDATED)

    def start_of(self, model: str) -> int:
        """The first cohort whose predictions and labels were all read."""
        state, step = self._state, self.step
        began = max(state.first_seen[model], state.first_label) // step * step + step
        return max(began, -(-state.kept_from // step) * step)

    def cells_of(self, model: str) -> Table:
        self._merge("cells")
        cells = self._state.cohorts.cells
        if Series(model) not in cells.series:
            return Table()
        return cells.take(cells["series"] == cells.series.index(Series(model)))

    def triangle(self, model: str, cells: Table, now: int) -> Triangle | None:
        """From `cells_of(model)`. None while labels are prompt, or no cohort is complete."""
        maturity, step = self.maturity(), self.step
        fine_from = now - grid.MAX_COHORTS * step
        if step < DAY:
            fine_from = max(
                fine_from, (self._state.prompt_at // step - grid.PROMPT_COHORTS + 1) * step
            )
        start = max(self.start_of(model), fine_from)
        if maturity is None or not cells or start >= now:
            return None
        # Any number of lags above the rows says the same: that no cohort has matured.
        lags = min(-(-maturity // step), (now - start) // step) + 1
        return Triangle(cells, start=start, now=now, step=step, lags=lags)

    def outlook(self, progress: Progress) -> dict[str, Outlook]:
        maturity, now = self.maturity(), self.labelled_until(progress)
        if maturity is None or min(now, progress.clock) <= UNDATED:
            return {}
        key = (maturity, now, progress.clock // self.step)
        if key != self._outlook[0] or self._changed_from < now:
            fresh = {model: self._look(model, now, progress.clock) for model in self.models}
            self._outlook, self._changed_from = (key, fresh), NEVER
        return {model: _ending(o, progress.clock) for model, o in self._outlook[1].items()}

    def outlook_of(self, model: str, triangle: Triangle, end: int) -> Outlook:
        outlook = Outlook(curve=delay_curve(triangle))
        for name in self.config.windows:
            window = window_of(triangle, parse_duration(name), self.start_of(model), end)
            if window and (shares := coverage(window)) != Shares(None, None):
                outlook.coverage[name] = shares
            if window and (
                found := project(window, self.config, self.config.for_model(model).cost)
            ):
                outlook.projected[name] = found
        return outlook

    def prune(self, progress: Progress) -> None:
        """Call it after the alerts have advanced: they read cohorts as they once were."""
        maturity, state = self.maturity(), self._state
        now = self.labelled_until(progress) if maturity else progress.watermark
        if now <= UNDATED or now // state.step == self._pruned_at // state.step:
            return
        self._pruned_at = now
        longest = max(map(parse_duration, self.config.windows), default=0)
        horizon = max(longest + DAY, grid.MAX_COHORTS * state.step)
        state.kept_from = max(state.kept_from, min(now, progress.clock) - horizon)
        state.prompt_at = state.prompt_at if maturity else now
        kept = self.state.cohorts
        remembered = now - max(LATENESS_MEMORY, 3 * (maturity or 0)) - grid.WEEK
        segments_from = now - grid.SEGMENT_MATURITIES * (maturity or 0)
        state.cohorts = Cohorts(
            cells=_aged(_since(kept.cells, "cohort", state.kept_from), now, state.step, maturity),
            segments=_ageless(_since(kept.segments, "cohort", segments_from), now),
            lateness=_since(kept.lateness, "week", remembered),
            pulses=kept.pulses.take(slice(-MAX_PULSES, None)),
        )

    def _note_extent(self, cohorts: Cohorts) -> None:
        state, cells, pulses = self._state, cohorts.cells, cohorts.pulses
        if cells:
            first = np.full(len(cells.series), NEVER)
            np.minimum.at(first, cells["series"], cells["known"])
            for (model, *_), known in zip(cells.series, first.tolist(), strict=True):
                if known < state.first_seen.get(model, NEVER):
                    state.first_seen[model] = known
            state.first_cohort = min(state.first_cohort, int(cells["cohort"].min()))
            self._changed_from = min(self._changed_from, int(first.min()))
        if pulses and len(slots := pulses["slot"][pulses["labels"] > 0]):
            state.first_label = min(state.first_label, int(slots.min()))
            state.last_label = max(state.last_label, int(slots.max()) + pulse_slot(self.config))

    def _merge(self, *names: str) -> None:
        state = self._state
        # Lateness goes first, because it decides the step of the others.
        for name in sorted(names, key=lambda name: name != "lateness"):
            if not self._pending[name]:
                continue
            tables = [getattr(state.cohorts, name), *self._pending[name]]
            self._pending[name].clear()
            if name in ("cells", "segments"):
                tables = [coarsened(table, state.step) for table in tables]
            state.cohorts = replace(state.cohorts, **{name: merge(tables)})
            if name == "lateness":
                self._lateness = measure(state.cohorts.lateness)
                if self._lateness:
                    state.step = max(state.step, grid.step_for(self._lateness.delay))
        if not any(self._pending.values()):
            self._pending_rows = 0

    def _look(self, model: str, now: int, clock: int) -> Outlook:
        triangle = self.triangle(model, self.cells_of(model), now)
        return self.outlook_of(model, triangle, clock) if triangle else Outlook()


def _ending(outlook: Outlook, end: int) -> Outlook:
    return replace(
        outlook, projected={n: replace(p, end=end) for n, p in outlook.projected.items()}
    )


def _since(table: Table, key: str, time: int) -> Table:
    return table.take(table[key] >= time) if table else table


def _aged(cells: Table, now: int, step: int, maturity: int | None) -> Table:
    """Old cohorts are needed only as totals, for the windows that reach back to them."""
    if not cells:
        return cells
    count = grid.MAX_COHORTS if maturity else grid.PROMPT_COHORTS
    cells = coarsened(cells, np.maximum(grid.aged_step(cells["cohort"], now, count), step))
    old = cells["cohort"] < now - grid.MAX_COHORTS * step
    return cells.with_keys(known=np.where(old, cells["cohort"], cells["known"])).summed()


def _ageless(segments: Table, now: int) -> Table:
    """Segments are compared as they stand now, so when a past label came no longer matters."""
    if not segments:
        return segments
    known = np.where(segments["known"] < now, segments["cohort"], segments["known"])
    return segments.with_keys(known=known).summed()
