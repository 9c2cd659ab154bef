"""The stages between any input and the engine: overlap, admission, the join, and summarising."""

from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from monitor.arrays import Array, Hashes
from monitor.config.settings import Config
from monitor.engine.admission import Admission
from monitor.engine.capture import take_snapshot
from monitor.engine.claims import Claims
from monitor.engine.clocks import (
    latest_of,
    merge_clocks,
    merged_times,
    start_of,
    time_of,
)
from monitor.engine.delta import Delta, Reading, delta_of, positions_after
from monitor.engine.engine import Engine
from monitor.engine.label_files import LabelFiles
from monitor.engine.leaps import timed_on_topic
from monitor.engine.meaning import changes_of
from monitor.engine.overlap import FingerprintStore, Overlap
from monitor.engine.snapshot import Snapshot
from monitor.engine.summariser import MOST_EVENTS, Summariser
from monitor.events.batch import Batch, Rejects
from monitor.events.deliveries import Delivery
from monitor.events.entities import keyed
from monitor.events.features.categories import Categories
from monitor.events.progress import Position
from monitor.labels.ledger import Ledger
from monitor.labels.ledger.manifest import Kind
from monitor.labels.ledger.rows import with_entities, with_pools
from monitor.state.schema import Counts, State, Times
from monitor.summaries.history import PieceStore
from monitor.summaries.source import Source
from monitor.summaries.table import Table
from monitor.time import DAY, UNDATED

_CURRENT_LAG = 50_000
_NO_ROWS: Mapping[Kind, pa.Table] = {}

Input = Literal["topic", "backfill", "source", "other"]
Misfit = Literal["backfilled", "expired", "settings", "no_place"]


class Pipeline:
    """One thread drives it. Others read its snapshots.

    With `as_of`, the clocks stand at that time and later rows are ignored.
    """

    def __init__(
        self,
        config: Config,
        state: State | None = None,
        pieces: PieceStore | None = None,
        fingerprints: FingerprintStore | None = None,
        ledger: Ledger | None = None,
        as_of: int | None = None,
    ) -> None:
        self.config, self.ledger, self._as_of = config, ledger, as_of
        self._state = state = state or State()
        self._admission = Admission(state.names, config)
        fingerprints = {} if fingerprints is None else fingerprints
        self._overlap = Overlap(state.counted, fingerprints, config)
        self.files = LabelFiles(state.label_files, fingerprints, config)
        self.pieces = pieces = {} if pieces is None else pieces
        self.on_admitted: Callable[[Batch], None] = lambda _: None
        hours = ledger.label_hours if ledger else ()
        self._engine = Engine(config, state.engine, pieces, self._admission, as_of, hours)
        # A ledger needs much of the memory itself.
        room = MOST_EVENTS // 2 if ledger else MOST_EVENTS
        self._summariser = Summariser(self._source_of, self._apply, room)
        self.clocks = deepcopy(state.engine.clocks)
        """Ahead of the engine's by what waits to be summarised."""
        self._categories = Categories()
        self._lags: deque[int] = deque(maxlen=2)
        self._pruned_before = UNDATED

    @property
    def positions(self) -> dict[str, Position]:
        """Of what the engine has applied."""
        return dict(self._state.engine.positions)

    @property
    def clock(self) -> int:
        return time_of(self.clocks.latest)

    @property
    def counts(self) -> Counts:
        """Of what the engine has applied."""
        return self._state.engine.counts

    @property
    def ledger_from(self) -> int:
        return self._state.ledger_from

    @property
    def is_current(self) -> bool:
        """No backlog is being worked off, so that a fresh snapshot is worth its cost. One that was
        taken just before a backlog's last batch would hold that batch back for a whole rest."""
        return bool(self._lags) and (not self._lags[-1] or max(self._lags) < _CURRENT_LAG)

    def add(self, batch: Batch, input: Input = "other") -> list[Rejects]:
        """Counts a batch, and returns all its rejects. On a topic, an event far behind those before
        it had a late label. The order of other inputs means nothing."""
        positions = {} if input == "topic" else positions_after(batch)
        batch = self._categories.screen(batch)
        if self._as_of is not None:
            batch = batch.up_to(self._as_of)
        if input == "topic":
            batch, undoing = timed_on_topic(batch, self._state.courses, self.clocks, self.config)
            if undoing.wrong:
                self._send(Delta(clocks=undoing))
        size = batch.size
        if input == "topic":
            batch = self._overlap.new_on_topic(batch, self.clock)
        elif input == "backfill":
            batch = self._overlap.new_in_files(batch, *self._streamed())
        skipped = size - batch.size
        arriving = (latest_of(events.time) for events in batch.predictions.values())
        batch = self._admission.admit(batch, self._clock_after(*arriving), self._reach)
        self.on_admitted(batch)
        # Rows from the ledger have been keyed already.
        if (own := batch.binary) and own.entity is not None and "entity" not in own.facts:
            batch = replace(batch, binary=replace(own, entity=self._keyed(own.entity)))
        if self.ledger:
            batch = replace(batch, binary=self.ledger.add(batch.binary, batch.labels))
            for rows in batch.passed_over:
                self.ledger.pass_over(rows)
        delta = replace(delta_of(batch, skipped), positions=positions)
        if input == "source":
            delta.clocks.labels = {}  # Files keep coming, so they have no clocks of their own.
        self._send(delta, batch)
        return batch.rejects

    def add_file(self, file: Delivery, wall: int) -> list[Rejects]:
        """Counts those of its rows that no file has brought before."""
        return [own for batch in self.files.news(file, wall) for own in self.add(batch, "source")]

    def merge(
        self, delta: Delta, claims: Claims, rows: Mapping[Kind, pa.Table] = _NO_ROWS
    ) -> Misfit | None:
        """Counts what another process has summarised, or says why its events have to be read."""
        ledger, predictions = self.ledger, rows.get("predictions")
        if self._overlap.may_be_backfilled(delta.clocks.models):
            return "backfilled"
        if ledger and predictions and ledger.has_expired(predictions):
            return "expired"
        if ledger and delta.counts.passed_over and ledger.stale_labels:
            return "settings"
        if not self._admission.grant(claims, self._clock_after(delta.clocks.latest), self._reach):
            return "no_place"
        self._overlap.note_streamed(delta.clocks.models)
        summary = self._admission.pooled(delta.summary)
        if predictions:
            if summary.series != delta.summary.series:
                predictions = with_pools(predictions, self._admission.is_pooled)
            rows = {**rows, "predictions": with_entities(predictions, self._keyed)}
        if ledger:
            ledger.add_rows(rows)
        self._send(replace(delta, summary=summary.map(self._with_keyed_entities)))
        self._summariser.drain()
        return None

    def advance(
        self,
        wall: int,
        positions: dict[str, Position] | None = None,
        *,
        keeping_up: bool = False,
        finished: bool = False,
    ) -> None:
        """Moves the clocks. Kafka has been read up to `positions`, and `keeping_up` says that what
        lag there is came only moments ago. Without them, all that there is has been added."""
        caught_up = positions is None or keeping_up or {at.lag for at in positions.values()} == {0}
        self._lags.append(sum(at.lag or 0 for at in (positions or {}).values()))
        reading = Reading(
            wall=wall,
            positions=positions,
            caught_up=caught_up,
            finished=finished,
            labels_joined=self.join(wall, now=positions is None),
            tallies=self.ledger.sources if self.ledger else {},
            files=self.files.progress(),
            label_hours=self.ledger.label_hours if self.ledger else (),
        )
        self._send(Delta(reading=reading))
        if positions is None:
            self._summariser.drain()
        if not finished:
            self._prune()

    def join(self, wall: int, *, now: bool) -> bool:
        """Applies waiting labels if it is time to. True if labels are joined and none waits."""
        if not self.ledger:
            return False
        if self.ledger.join_due(wall) or now:
            for events in self.ledger.join():
                self._send(delta_of(Batch(binary=events)), Batch(binary=events))
        return bool(self.config.labels) and not self.ledger.waiting

    def snapshot(self, *, last: bool = False) -> Snapshot:
        self._summariser.drain()
        self._engine.settle()
        ledger = self.ledger.stats() if self.ledger else None
        stale = ledger.stale_labels if ledger else 0
        changes = partial(changes_of, self._state, self.config, stale_labels=stale)
        names = self._admission
        return take_snapshot(self._engine, names.shown_as(), ledger, changes, names.versions, last)

    def checkpoint(self) -> State:
        """To be stored, with the pieces and the fingerprints, before anything more is added."""
        self._summariser.drain()
        self._overlap.flush()
        self.files.flush()
        if self.ledger:
            self._state.ledger = self.ledger.commit()
        return replace(self._state, engine=self._engine.checkpoint())

    def _send(self, delta: Delta, batch: Batch | None = None) -> None:
        merge_clocks(self.clocks, delta.clocks)
        for model in self.clocks.models.keys() - self._state.names.tasks.keys():
            del self.clocks.models[model]
        if batch and batch.binary:
            batch = replace(batch, binary=replace(batch.binary, id=None, facts={}))
        self._summariser.add(replace(delta, tasks=self._admission.tasks), batch)

    def _keyed(self, entities: Array) -> Hashes:
        return keyed(entities.astype(np.uint64, copy=False), self._state.entity_key)

    def _with_keyed_entities(self, rows: Table) -> Table:
        if "entity" not in rows.keys:
            return rows
        return rows.with_keys(entity=self._keyed(rows["entity"]).astype(np.int64))

    def _clock_after(self, *arriving: Times) -> int:
        return time_of(merged_times([self.clocks.latest, *arriving]))

    def _apply(self, delta: Delta) -> None:
        self._engine.apply(replace(delta, summary=self._admission.affordable(delta.summary)))

    def _source_of(self, batch: Batch) -> Source:
        clock = self.clock if self._as_of is None else self._as_of
        return Source(batch, self.config, clock, self._engine.delays.needs_cohorts)

    @property
    def _reach(self) -> int:
        """How far back from the clock a window can start."""
        return self.config.longest_window + (self._engine.progress.maturity or 0) + DAY

    def _streamed(self) -> tuple[int, int]:
        """The period that the topic can have covered. Older events came as stragglers."""
        first = self.clocks.earliest if self.config.labels else self.clocks.earliest_label
        return start_of(first), self.clock

    def _prune(self) -> None:
        progress, config = self._engine.progress, self.config
        # The retention of history bounds what waits for a label feed that has stalled.
        oldest = progress.watermark - max(config.retention, config.ledger_retention)
        read = min(progress.watermark, progress.label_watermark)
        before = max(read - config.ledger_retention, oldest, UNDATED) // DAY * DAY
        if self.ledger and before > max(self._pruned_before, 0):
            self._pruned_before = before
            self._state.ledger_from = max(self._state.ledger_from, before)
            self.ledger.prune(before)
