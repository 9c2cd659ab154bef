"""Dropping old rows, and remembering which periods can no longer be checked for repeats."""

import numpy as np
import pyarrow as pa

from monitor.arrays import Bools, Ints, group_rows
from monitor.events.batch import Text
from monitor.labels.ledger.files import LedgerFiles, slices
from monitor.labels.ledger.folder import Folder
from monitor.labels.ledger.hashes import IdSet
from monitor.labels.ledger.manifest import LedgerFile, Manifest
from monitor.labels.ledger.rows import column, text
from monitor.time import DAY, UNDATED


def prune(folder: Folder, manifest: Manifest, before: int) -> None:
    """A label stays while any prediction has its id, because later labels are steps from it."""
    if not any(UNDATED < file.first < before for file in manifest.files):
        return
    files, old = list[LedgerFile](), []
    for file in LedgerFiles(folder, "predictions", manifest.files).files:
        if UNDATED < file.first < before:
            rows = folder.read(file, ["time", "model"])
            gone = np.flatnonzero(column(rows, "time") < before)
            _remember(manifest, folder.read(file, ["time", "model"], gone))
            files += LedgerFiles(folder, "predictions", [file]).without(gone)
            old.append(file)
        else:
            files.append(file)
    sides = LedgerFiles(folder, "predictions", old), LedgerFiles(folder, "predictions", files)
    for run in slices(file for file in manifest.files if file.kind == "labels"):
        labels = LedgerFiles(folder, "labels", run)
        hashes, time = labels.column("hash"), labels.column("time")
        had, has = (IdSet(side.find(IdSet(hashes))[1]).holds(hashes) for side in sides)
        files += labels.without(np.flatnonzero((had | (time > UNDATED) & (time < before)) & ~has))
    manifest.files = tuple(files)


def expired(manifest: Manifest, models: Text, times: Ints) -> Bools:
    covered, oldest = np.zeros(len(times), bool), times.min()
    for code, model in enumerate(models.names):
        if (periods := manifest.pruned.get(model)) and oldest <= periods[-1][1]:
            begun, ended = np.array(periods).T
            within = np.searchsorted(begun, times, "right") > np.searchsorted(ended, times)
            covered |= within & (models.codes == code)
    return covered


def _remember(manifest: Manifest, rows: pa.Table) -> None:
    """A gap of over a day ends a period, so that a stray time is a period of its own."""
    models, time, pruned = text(rows, "model"), column(rows, "time"), dict(manifest.pruned)
    days = group_rows([models.codes, time // DAY])
    firsts, lasts = time[days.example], time[days.example]
    np.minimum.at(firsts, days.of_row, time)
    np.maximum.at(lasts, days.of_row, time)
    for row, *day in zip(days.example, firsts.tolist(), lasts.tolist(), strict=True):
        model = models.names[models.codes[row]]
        periods: list[tuple[int, int]] = []
        for first, last in sorted([*pruned.get(model, ()), (day[0], day[1])]):
            if periods and first - periods[-1][1] <= DAY:
                first, last = periods[-1][0], max(last, periods.pop()[1])
            periods.append((first, last))
        pruned[model] = tuple(periods)
    manifest.pruned = pruned
