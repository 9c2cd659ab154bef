"""Settles waiting rows: takes back the repeats, and corrects what the labels change."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from monitor.arrays import Bools, Hashes, Ints, group_rows
from monitor.config.settings import Config
from monitor.events.batch import BinaryEvents
from monitor.events.buffers import from_numpy, to_numpy
from monitor.events.policy import Policy
from monitor.labels.ledger.fates import differ, has_fate, with_shared_fates
from monitor.labels.ledger.files import NO_ROWS, LedgerFiles
from monitor.labels.ledger.folder import Folder
from monitor.labels.ledger.hashes import IdSet, id_part, repeated
from monitor.labels.ledger.manifest import KINDS, LedgerFile, Manifest
from monitor.labels.ledger.readings import withdrawn_rows
from monitor.labels.ledger.rows import as_counted, column, text
from monitor.labels.ledger.steps import changed_steps, corrections, steps_of
from monitor.labels.ledger.tally import from_feed, tally, tally_delays
from monitor.summaries.cohort_grid import step_for
from monitor.summaries.table import Table
from monitor.time import DAY, HOUR, UNDATED

PASS_ROWS = 200_000
"""The whole rows that a join holds in memory."""


class _Sides(NamedTuple):
    predictions: LedgerFiles
    labels: LedgerFiles

    @classmethod
    def of(cls, folder: Folder, files: Sequence[LedgerFile]) -> Self:
        return cls(*(LedgerFiles(folder, kind, files) for kind in KINDS))


class Join:
    """Of some waiting files with all that are settled. Predictions before `since` are left be."""

    def __init__(
        self, folder: Folder, manifest: Manifest, new: Sequence[LedgerFile], since: int
    ) -> None:
        self._manifest, self._since = manifest, since
        self._old = _Sides.of(folder, manifest.files)
        self._new = _Sides.of(folder, new)
        self._all = _Sides.of(folder, (*manifest.files, *new))
        self._repeats, self._withdrawn = [NO_ROWS], NO_ROWS

    def changes(self, config: Config) -> Iterator[BinaryEvents]:
        policy = Policy.of(config)
        self._withdrawn = withdrawn_rows(self._all.labels, self._new.labels, config)
        (predictions, hashes), (labels, label_hashes) = self._candidates(policy)
        step = step_for(config.maturity) if config.maturity else DAY
        # Ids are taken in the order of their first rows, so that a pass reads few files.
        ids = _numbered(from_numpy(id_part(np.r_[hashes, label_hashes])))
        passes = (np.cumsum(np.bincount(ids)) // PASS_ROWS)[ids]
        for number in np.unique(passes):
            own, own_labels = np.split(passes == number, [len(predictions)])
            yield from self._pass(predictions[own], labels[own_labels], policy, step)

    def files(self) -> tuple[list[LedgerFile], list[LedgerFile]]:
        """After the changes: the settled files that stay, and those that the new rows make."""
        stay, added = list[LedgerFile](), list[LedgerFile]()
        gone = np.sort(np.concatenate(self._repeats)), self._withdrawn
        for old, new, rows in zip(self._old, self._new, gone, strict=True):
            stay += old.without(rows[rows < len(old)])
            added += new.by_day(left_out=rows[rows >= len(old)] - len(old))
        return stay, added

    def _candidates(self, policy: Policy) -> list[tuple[Ints, Hashes]]:
        """The predictions and the labels of each id that is touched, and has a label, a repeat, or
        a fate that one model has to learn from another."""
        new = [files.column("hash") for files in self._new]
        touched = IdSet(np.concatenate([*new, *self._withdrawn_hashes()]))
        found = []
        for old, own in zip(self._old, new, strict=True):
            rows, hashes = old.find(touched)
            found.append((np.r_[rows, len(old) + np.arange(len(own))], np.r_[hashes, own]))
        (rows, hashes), labels = found
        twins = np.flatnonzero(IdSet(repeated(id_part(hashes))).holds(hashes))
        fated = hashes[twins][has_fate(self._all.predictions, rows[twins], policy)]
        held = IdSet(np.r_[repeated(hashes[twins]), fated, labels[1]]).holds(hashes)
        return [(rows[held], hashes[held]), labels]

    def _withdrawn_hashes(self) -> Iterator[Hashes]:
        for start in range(0, len(self._withdrawn), PASS_ROWS):
            yield column(self._all.labels.take(self._withdrawn[start : start + PASS_ROWS]), "hash")

    def _pass(
        self, rows: Ints, label_rows: Ints, policy: Policy, step: int
    ) -> Iterator[BinaryEvents]:
        """From here on ids are compared, so hashes and their collisions play no part."""
        predictions = self._all.predictions.take(rows).combine_chunks()
        labels = self._all.labels.take(label_rows)
        every_id = pa.concat_arrays(
            [table["id"].combine_chunks() for table in (predictions, labels)]
        )
        ids, label_ids = np.split(_numbered(every_id), [len(rows)])
        old, applied = rows < len(self._old.predictions), label_rows < len(self._old.labels)
        stands = ~np.isin(label_rows, self._withdrawn)

        repeat = self._note_repeats(predictions, ids, rows, old)
        yield from as_counted(predictions.filter(from_numpy(repeat)), -1.0)

        unmatched = stands & ~np.isin(label_ids, ids), applied & ~np.isin(label_ids, ids[old])
        tally(self._manifest, labels, 1 * stands - applied, 1 * unmatched[0] - unmatched[1])
        for among, change in (old, -1 * applied), (~repeat, 1 * stands):
            made = np.full(len(rows) + len(label_rows), -UNDATED)
            np.minimum.at(made, ids[among], column(predictions, "time")[among])
            counts = (self._since <= made) & (made < -UNDATED)
            tally_delays(self._manifest, labels, made[label_ids], change * counts[label_ids], step)

        keys = {n: column(labels, n) for n in ("time", "stated_time", "priority", "sequence")}
        keys |= {"id": label_ids, "fraud": 1 * column(labels, "fraud"), "feed": from_feed(labels)}
        before, after = Table(keys).take(applied), Table(keys).take(stands)
        new = ~old & ~repeat
        yield from self._corrections(predictions, ids, old, new, before, after, policy)

    def _note_repeats(self, predictions: pa.Table, ids: Ints, rows: Ints, old: Bools) -> Bools:
        """The waiting rows whose id and model an earlier row has."""
        copies = group_rows([ids, text(predictions, "model").codes]).of_row
        repeat, first = ~old, np.unique(copies, return_index=True)[1]
        repeat[first] = False
        self._repeats.append(rows[repeat])
        self._manifest.predictions -= int(repeat.sum())
        self._manifest.repeated_predictions += int(repeat.sum())
        self._manifest.clashing_predictions += _clashes(predictions, first[copies], repeat)
        return repeat

    def _corrections(
        self,
        predictions: pa.Table,
        ids: Ints,
        old: Bools,
        new: Bools,
        before: Table,
        after: Table,
        policy: Policy,
    ) -> Iterator[BinaryEvents]:
        """What takes the counts from the labels `before` to those `after`."""
        was, now = (with_shared_fates(predictions, ids, own, policy) for own in (old, old | new))
        old = old & (column(predictions, "time") >= self._since)
        # A prediction whose fate has changed is taken back with all its steps, and counted anew.
        moved = (old | new) & differ(was, now)
        for sign, table in (-1.0, was), (1.0, now):
            yield from as_counted(table.filter(from_numpy(moved)), sign)
        for table, own, steps in (
            (was, old & moved, steps_of(before, sign=-1.0)),
            (now, old & ~moved, changed_steps(before, after)),
            (now, new | moved, steps_of(after)),
        ):
            yield from corrections(table.filter(from_numpy(own)), ids[own], steps)


def _clashes(predictions: pa.Table, first: Ints, repeat: Bools) -> int:
    """Not a retry, which comes within moments, nor an export's copy, which only rounds the score,
    nor a later scoring of the same amount."""
    time, score, amount = (column(predictions, name) for name in ("time", "score", "amount"))
    other = (abs(time - time[first]) > HOUR) & (abs(score - score[first]) > 0.001)
    return int((repeat & other & (amount != amount[first])).sum())


def _numbered(values: pa.Array) -> Ints:
    """Equal numbers for equal values, in the order in which they first come."""
    return to_numpy(values.dictionary_encode().indices, np.int32).astype(np.int64)
