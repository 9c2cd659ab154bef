"""Deltas in, snapshots out."""

from dataclasses import replace

from monitor.alerts.alerting import Alerting
from monitor.config.settings import Config
from monitor.engine.admission import Admission
from monitor.engine.clocks import (
    merge_clocks,
    merged_times,
    source_watermark,
    start_of,
    time_of,
    watermark,
)
from monitor.engine.delta import Delta, Reading, added
from monitor.engine.leaps import LEAP
from monitor.events.progress import Progress, SourceProgress
from monitor.labels.delays import Delays, Extent
from monitor.labels.gaps import Gaps
from monitor.labels.ledger import LabelHour
from monitor.labels.sources import complete_until
from monitor.state.schema import EngineState
from monitor.summaries.history import History, PieceStore
from monitor.summaries.layout import layout_at
from monitor.summaries.store import Store
from monitor.time import SECOND, UNDATED

_JUDGE_EVERY = 3 * SECOND


class Engine:
    """`apply` is the only way in. With `as_of`, the clocks stand at that time."""

    def __init__(
        self,
        config: Config,
        state: EngineState,
        pieces: PieceStore,
        admission: Admission,
        as_of: int | None = None,
        label_hours: tuple[LabelHour, ...] = (),
    ) -> None:
        self.config, self.state, self.tasks, self._as_of = config, state, admission.tasks, as_of
        self.store = Store(History(pieces, state.history, admission.kept_as), state.timelines)
        state.timelines = []
        self.delays = Delays(config, self.store, state.delays, self._extent())
        self._gaps = Gaps(self.delays, label_hours)
        self.alerting = Alerting(config, self.store, self.delays, state.alerts, self.tasks)
        stored = self._progress(Reading(wall=UNDATED, caught_up=False))
        self.progress = self._judged = self._gaps.added_to(stored)
        self.alerting.resume(self.progress)

    @property
    def clock(self) -> int:
        latest = time_of(self.state.clocks.latest)
        return self._as_of if self._as_of is not None and latest > UNDATED else latest

    @property
    def _watermark(self) -> int:
        return max(self.state.watermark - self.delays.traffic_delay, UNDATED)

    def apply(self, delta: Delta) -> None:
        state = self.state
        state.counts = added(state.counts, delta.counts)
        state.positions |= delta.positions
        merge_clocks(state.clocks, delta.clocks)
        self.tasks = self.tasks if delta.tasks is None else delta.tasks
        if delta.summary.rows:
            self.store.add(delta.summary, layout_at(self.clock, self.config))
            self.delays.notice(delta.summary, self._extent())
            self.alerting.notice(delta.summary)
        if reading := delta.reading:
            self._advance(reading)
            if reading.positions is None or self._cannot_wait():
                self._judge()

    def settle(self) -> None:
        """Finishes the work that was put off. Before the store or the alerts are read."""
        self._judge()
        self.store.history.settle(layout_at(self.clock, self.config))

    def checkpoint(self) -> EngineState:
        """To be stored, with the pieces, before anything more is applied."""
        self.settle()
        self.alerting.update_caches()
        return replace(self.state, timelines=self.store.timelines())

    def _advance(self, reading: Reading) -> None:
        state, clocks, config = self.state, self.state.clocks, self.config
        read = self.clock
        if reading.positions is not None:
            state.positions |= reading.positions
            read = watermark(clocks, reading.positions, config.kafka.topics)
        if config.labels and not reading.labels_joined:
            read = UNDATED  # Repeats are still counted, and no alert may judge them.
        # A clock goes back when the times that had moved it turn out to have been wrong.
        state.watermark = min(max(state.watermark, read), self.clock)
        came_back = self.progress.watermark - self._watermark > LEAP
        if reading.labels_joined:
            if reading.caught_up and reading.positions:
                # Deltas always trail. A partition's last label may be old, yet it has no other.
                reading = replace(reading, positions={})
            for name in config.label_sources:
                if self._move_source(name, reading):
                    came_back, state.label_watermark = True, UNDATED
            last = self.clock if reading.caught_up else None
            labelled = complete_until(self._sources(reading), reading.tallies, last)
            state.label_watermark = max(state.label_watermark, labelled)
            self._gaps.joined(reading.positions or {}, reading.label_hours)
        self.progress = self._progress(reading)
        if came_back:
            self.alerting.rewind(self.progress)

    def _move_source(self, name: str, reading: Reading) -> bool:
        """True if it has gone back."""
        marks, files = self.state.source_watermarks, reading.files.get(name, SourceProgress())
        time = source_watermark(self.state.clocks, reading.positions, self.config, name)
        if self._as_of is not None or (time == UNDATED and reading.positions is None):
            time = self.clock  # Labels with no times are taken as complete.
        if time is None or files.faults != ():
            return False
        time, mark = max(time, min(files.watermark, self.clock)), marks.get(name, UNDATED)
        latest = time_of(self.state.clocks.sources.get(name, []))
        came_back = latest > UNDATED and mark - max(time, latest) > LEAP
        marks[name] = time if came_back else max(mark, time)
        return came_back

    def _sources(self, reading: Reading) -> dict[str, SourceProgress]:
        marks, files = self.state.source_watermarks, reading.files
        return {
            name: files.get(name, SourceProgress())._replace(watermark=marks.get(name, UNDATED))
            for name in self.config.label_sources
        }

    def _cannot_wait(self) -> bool:
        """On Kafka, alerts come out the same however often they are judged. But what a join has
        closed must be judged before the next batch, whose repeats count until the next join."""
        now, then = self.progress, self._judged
        moved = (now.watermark, now.label_watermark) != (then.watermark, then.label_watermark)
        return bool(self.config.labels and moved) or abs(now.wall - then.wall) >= _JUDGE_EVERY

    def _judge(self) -> None:
        if self._judged is not self.progress:
            self.progress = self._gaps.added_to(self.progress)
            self._judged = self.progress
            # Labels that were read ahead would let mature data be judged before young cohorts.
            progress = self.progress.in_step() if self.config.labels else self.progress
            self.alerting.advance(progress, self.tasks)
            held = progress.held(*self.tasks)
            judged = replace(held, watermark=held.watermark - self.alerting.longest_wait)
            self.store.age(self.delays.horizon(judged), self.tasks)
            for model in self.state.clocks.models.keys() - self.tasks.keys():
                del self.state.clocks.models[model]

    def _progress(self, reading: Reading) -> Progress:
        state = self.state
        return Progress(
            wall=reading.wall,
            clock=self.clock,
            watermark=self._watermark,
            label_watermark=state.label_watermark if self.config.labels else state.watermark,
            maturity=self.delays.maturity(),
            positions=dict(state.positions),
            caught_up=reading.caught_up,
            finished=reading.finished,
            sources=self._sources(reading),
        )

    def _extent(self) -> Extent:
        clocks = self.state.clocks
        labels = [merged_times(clocks.labels.values()), *clocks.sources.values()]
        last = max(map(time_of, labels if self.config.labels else [clocks.latest]))
        return Extent(start_of(clocks.earliest), start_of(clocks.earliest_label), last)
