"""The ledger's life: intake, joins, saves and pruning."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from monitor.config.settings import Config
from monitor.errors import StateError
from monitor.events.batch import BinaryEvents, Labels
from monitor.events.buffers import from_numpy
from monitor.labels.ledger import pruning
from monitor.labels.ledger.disk import GROUP_ROWS
from monitor.labels.ledger.files import merged, slices
from monitor.labels.ledger.folder import FILE_ROWS, Folder
from monitor.labels.ledger.join import Join
from monitor.labels.ledger.manifest import KINDS, Kind, LabelHour, LedgerFile, Manifest, SourceTally
from monitor.labels.ledger.readings import VOID, present_readings, stale_labels
from monitor.labels.ledger.replay import Replay
from monitor.labels.ledger.rows import as_counted, column, concat, text, to_rows, with_columns
from monitor.labels.ledger.tally import tally_files
from monitor.time import MINUTE, SECOND, UNDATED

log = logging.getLogger(__name__)

_SCAN_COST, _FETCH_COST = 0.01, 0.15
"""Microseconds of a join for each row: to read its hash, and to read all of it."""
_USUAL_PAUSE, _LONGEST_PAUSE = MINUTE, 4 * MINUTE
"""Between joins. New labels wait so long to be counted."""


@dataclass(frozen=True, kw_only=True)
class LedgerStats:
    """Counts since the ledger began. Pruning does not lower them."""

    predictions: int
    repeated_predictions: int
    clashing_predictions: int
    """The repeats that have another time and score than the first with their id."""
    expired_predictions: int
    """Not counted: they came for a period that was already pruned, and may be repeats."""
    labels: int
    """As received, so a label that came twice counts twice."""
    unmatched_labels: int
    """Labels that a join found no prediction for. They may still get one, unless pruned."""
    size_bytes: int
    """In the state directory."""
    unmatched_by_time: tuple[LabelHour, ...] = ()
    """The newest hours, oldest first. Labels that came inside a prediction are left out."""
    sources: dict[str, SourceTally] = field(default_factory=dict)
    stale_labels: int = 0
    """Labels that still stand as they were read under other settings."""
    unknown_decisions: int = 0
    """Predictions whose decision was not kept. A replay leaves them flagged as they were."""


class Ledger:
    """Records predictions and labels, joins them by id, and says what to count.

    One thread drives it. `stats` and `settled` may be read from any other, or from another
    process on a ledger opened `read_only`. With no state directory, the ledger is temporary.
    """

    def __init__(
        self,
        config: Config,
        directory: Path | None = None,
        manifest: Manifest | None = None,
        *,
        read_only: bool = False,
    ) -> None:
        self.config, self._manifest = config, copy(manifest or Manifest())
        self.folder = Folder(config, directory)
        self._committed = copy(self._manifest)
        if not read_only:
            self.folder.open(self._committed)
        self._buffers: dict[Kind, list[pa.Table]] = {kind: [] for kind in KINDS}
        self._replayed: tuple[LedgerFile, ...] = ()
        self._since = self._prune_before = UNDATED
        self._joined_at: int | None = UNDATED
        """When the last join ended: None until the next look at the clock."""
        self._labels_joined, self._unfinished = self._manifest.labels, False

    def add(self, predictions: BinaryEvents | None, labels: Labels | None) -> BinaryEvents | None:
        """Stores both. Returns the predictions to count now; a join takes back the repeats."""
        if predictions and self._refuses_expired:
            predictions = self._unexpired(predictions)
        for kind, events in zip(KINDS, (predictions, labels), strict=True):
            if events:
                self._append(kind, to_rows(events, self._manifest.next_sequence))
        return predictions or None

    def add_rows(self, tables: Mapping[Kind, pa.Table]) -> None:
        """Stores what another process has read, and counted."""
        for kind, rows in tables.items():
            sequence = from_numpy(self._manifest.next_sequence + np.arange(len(rows)))
            self._append(kind, with_columns(rows, sequence=sequence))

    def has_expired(self, predictions: pa.Table) -> bool:
        """Whether `add` would have left any of these rows out."""
        if not self._refuses_expired:
            return False
        models, times = text(predictions, "model"), column(predictions, "time")
        return bool(pruning.expired(self._manifest, models, times).any())

    def pass_over(self, rows: Labels) -> None:
        """A filter has left these out, which withdraws any earlier reading of them."""
        if self.stale_labels:
            void = {"fraud": pa.nulls(len(rows)), "reading": pa.repeat(VOID, len(rows))}
            self.add(None, replace(rows, facts=rows.facts | void))
            self._manifest.labels -= len(rows)

    @property
    def sources(self) -> dict[str, SourceTally]:
        return self._manifest.sources

    @property
    def waiting(self) -> bool:
        """Whether a join has anything to settle."""
        return bool(self._manifest.waiting) or any(self._buffers.values())

    @property
    def held_up(self) -> str | None:
        """Why joins are put off: some files are only in a place that cannot be reached."""
        fault = self.folder.fault
        return fault if fault and any(map(self.folder.has_left, self.settled)) else None

    def join_due(self, wall: int) -> bool:
        """A join opens every file, reads every hash, and fetches a row group for each label. Scans
        get a hundredth of the time while labels need not wait long for that, and then a third.
        Fetches get a tenth."""
        if self._joined_at is None:
            self._joined_at = wall
        if not self.waiting or (rested := abs(wall - self._joined_at)) < SECOND or self.held_up:
            return False
        files = self._manifest.files if self.config.labels else ()
        rows = sum(file.rows for file in files)
        scan = _SCAN_COST * max(rows, GROUP_ROWS * len(files))
        fetch = _FETCH_COST * min(rows, (self._manifest.labels - self._labels_joined) * GROUP_ROWS)
        ample, needed = 100 * scan, 2 * scan + 10 * fetch
        return rested >= max(min(ample, _USUAL_PAUSE), min(needed, _LONGEST_PAUSE))

    def join(self) -> Iterator[BinaryEvents]:
        """Yields what takes back the repeats, and corrections. Must be read to its end."""
        if not self.waiting:
            return
        manifest = self._manifest
        with self._changing():
            self._seal()
            # Labels go last and together, so that few slices have to fetch their predictions.
            for new in slices(sorted(manifest.waiting, key=lambda file: file.kind == "labels")):
                for file in (file for file in new if not file.counted):
                    manifest.predictions += file.rows
                    yield from as_counted(self.folder.read(file), 1.0)
                join = Join(self.folder, manifest, new, self._since)
                if self.config.labels:
                    yield from join.changes(self.config)
                manifest.files = merged(self.folder, *join.files())
                manifest.waiting = tuple(file for file in manifest.waiting if file not in new)
                self.folder.forget_others(self._manifest.all_files + self._replayed)
            self._joined_at, self._labels_joined = None, manifest.labels
        self.prune(self._prune_before)

    def prune(self, before: int) -> None:
        """Lets go of the predictions older than this, and their labels, once no row waits."""
        put_off = self.waiting or self.held_up
        self._prune_before = before if put_off else UNDATED
        if not put_off and before > UNDATED:
            with self._changing():
                pruning.prune(self.folder, self._manifest, before)
                self.folder.forget_others(self._manifest.all_files + self._replayed)

    def commit(self) -> Manifest:
        """Makes all rows durable. Store the manifest for good, then call `saved`."""
        with self._changing():
            self._seal()
            self._committed, self._replayed = copy(self._manifest), ()
            self.folder.forget_others(self._committed.all_files)
            self.folder.publish()
            return self._committed

    def saved(self) -> None:
        """Deletes the files that only an earlier save needed."""
        self.folder.saved(self._committed)

    def replay(self, since: int = UNDATED) -> Replay:
        """The rows from this midnight on, and undated labels. Join first."""
        if self.waiting:
            raise ValueError("rows wait for a join, and would be left out")
        files = [
            file
            for file in self._manifest.files
            if (file.kind == "predictions" and file.first >= since)
            or (file.kind == "labels" and self.config.labels and not UNDATED < file.first < since)
        ]
        return Replay(self.folder, files, self.config)

    def successor(self, since: int = UNDATED) -> "Ledger":
        """A ledger in the same folder, with all but `replay(since)`, which is to be added to it
        before its first commit. This one is then only replayed. The predictions that are kept have
        had their labels, so the successor does not correct them: open it anew after the save."""
        replayed = self.replay(since).files
        paths, ledger = {file.path for file in replayed}, copy(self)
        ledger._manifest = manifest = copy(self._manifest)
        ledger._buffers = {kind: [] for kind in KINDS}
        ledger._replayed, ledger._since = tuple(replayed), since
        tally_files(manifest, self.folder, manifest.files, -1)
        manifest.files = tuple(file for file in manifest.files if file.path not in paths)
        tally_files(manifest, self.folder, manifest.files, 1)
        manifest.sources = {
            name: own._replace(delays=tuple(row for row in own.delays if row[0] < since))
            for name, own in manifest.sources.items()
        }
        manifest.predictions -= sum(file.rows for file in replayed if file.kind == "predictions")
        manifest.labels -= sum(file.rows for file in replayed if file.kind == "labels")
        return ledger

    @property
    def settled(self) -> tuple[LedgerFile, ...]:
        """The files as of the last join."""
        return self._manifest.files

    @property
    def label_hours(self) -> tuple[LabelHour, ...]:
        return self._manifest.hours

    @property
    def stale_labels(self) -> int:
        present = present_readings(self.config)
        return sum(stale_labels(own, present) for own in self._manifest.all_files if own.readings)

    def stats(self) -> LedgerStats:
        manifest = self._manifest
        files = manifest.all_files
        return LedgerStats(
            predictions=manifest.predictions,
            repeated_predictions=manifest.repeated_predictions,
            clashing_predictions=manifest.clashing_predictions,
            expired_predictions=manifest.expired_predictions,
            labels=manifest.labels,
            unmatched_labels=manifest.unmatched_labels,
            size_bytes=self.folder.local_bytes(files),
            unmatched_by_time=manifest.hours,
            sources=manifest.sources,
            stale_labels=self.stale_labels,
            unknown_decisions=sum(file.unknown_decisions for file in files),
        )

    def close(self) -> None:
        """Does not commit."""
        self.folder.close()

    @property
    def _refuses_expired(self) -> bool:
        """Only a join has to tell a repeat from a new prediction."""
        return bool(self.config.labels and self._manifest.pruned)

    def _unexpired(self, events: BinaryEvents) -> BinaryEvents:
        expired = pruning.expired(self._manifest, events.model, events.time)
        if count := int(expired.sum()):
            self._manifest.expired_predictions += count
            log.warning(
                "%d predictions were not counted: their period has been pruned from the ledger, "
                "so they cannot be told from repeats. Raise labels.retention to keep it longer.",
                count,
            )
        return events.take(~expired)

    def _append(self, kind: Kind, rows: pa.Table) -> None:
        manifest = self._manifest
        with self._changing():
            self._buffers[kind].append(rows)
            manifest.next_sequence += len(rows)
            manifest.predictions += len(rows) * (kind == "predictions")
            manifest.labels += len(rows) * (kind == "labels")
            self._seal(least=FILE_ROWS // 2)

    def _seal(self, least: int = 1) -> None:
        """Makes waiting files of the buffers that have this many rows."""
        for kind, tables in self._buffers.items():
            if sum(map(len, tables)) >= least:
                self._manifest.waiting += (self.folder.new(kind, concat(tables), waiting=True),)
                tables.clear()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A change that stops halfway must never reach a manifest."""
        if self._unfinished:
            raise StateError(
                "a change to the ledger did not finish. Restart to go on from the last save."
            )
        self._unfinished = True
        yield
        self._unfinished = False
