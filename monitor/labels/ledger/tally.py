"""How many labels have met a prediction, in all and by source and hour."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from monitor.arrays import Bools, Ints, group_rows
from monitor.config.settings import OWN
from monitor.labels.ledger.files import LedgerFiles, slices
from monitor.labels.ledger.folder import Folder
from monitor.labels.ledger.hashes import IdSet
from monitor.labels.ledger.manifest import LabelHour, LedgerFile, Manifest, SourceTally
from monitor.labels.ledger.rows import column, text
from monitor.summaries.cohort_grid import AGES, MAX_COHORTS
from monitor.summaries.layout import floored
from monitor.time import HOUR, UNDATED

MAX_HOURS = 5000
"""Of all sources together: a hundred days of two. They are part of every save."""


def tally(manifest: Manifest, labels: pa.Table, change: Ints, unmatched: Ints) -> None:
    """For each label, what it adds to the labels that stand, and to the unmatched: 1, 0 or -1."""
    manifest.unmatched_labels += int(unmatched.sum())
    if not (rows := np.flatnonzero(from_feed(labels) & ((change != 0) | (unmatched != 0)))).size:
        return
    source, fraud = text(labels, "source")[rows], column(labels, "fraud")[rows]
    starts = floored(column(labels, "time")[rows], HOUR)
    groups = group_rows([source.codes, starts])
    terms = [groups.sum(own[rows] * among) for own in (change, unmatched) for among in (1, fraud)]
    hours, sources = {hour[:2]: hour for hour in manifest.hours}, dict(manifest.sources)
    for row, sums in zip(groups.example, np.array(terms, int).T, strict=True):
        key = source.names[source.codes[row]], int(starts[row])
        own = sources.get(key[0], SourceTally())
        sources[key[0]] = SourceTally(
            own.labels + int(sums[0]), own.unmatched + int(sums[2]), own.delays
        )
        hours[key] = LabelHour(*key, *(sums + (hours[key][2:] if key in hours else 0)).tolist())
    standing = sorted((hour for hour in hours.values() if hour.labels > 0), key=lambda h: h.start)
    manifest.hours, manifest.sources = tuple(standing[-MAX_HOURS:]), sources


def tally_delays(manifest: Manifest, labels: pa.Table, made: Ints, change: Ints, step: int) -> None:
    """For each label: when its prediction was `made`, and what it adds to those that have one."""
    source, time = text(labels, "source"), column(labels, "time")
    counts = (change != 0) & (np.minimum(made, time) > UNDATED) & from_feed(labels)
    for code in np.unique(source.codes[counts]):
        rows, name = counts & (source.codes == code), source.names[code]
        own = manifest.sources.get(name, SourceTally())
        old = np.array(own.delays, np.int64).reshape(-1, len(AGES) + 2)
        cohorts, at = np.unique(np.r_[old[:, 0], made[rows] // step * step], return_inverse=True)
        sums = np.zeros((len(cohorts), len(AGES) + 1), np.int64)
        sums[at[: len(old)]] = old[:, 1:]
        ages = np.searchsorted([*AGES.values()], time[rows] - made[rows])
        np.add.at(sums, (at[len(old) :], ages), change[rows])
        kept = np.c_[cohorts, sums.clip(0)][(sums > 0).any(axis=1)][-MAX_COHORTS:]
        delays = tuple(map(tuple, kept.tolist()))
        manifest.sources = manifest.sources | {name: own._replace(delays=delays)}


def tally_files(manifest: Manifest, folder: Folder, files: Iterable[LedgerFile], sign: int) -> None:
    """Adds or removes what these files' labels count for, against these files' predictions."""
    predictions = LedgerFiles(folder, "predictions", files := list(files))
    for run in slices(file for file in files if file.kind == "labels"):
        matched = IdSet(
            predictions.find(IdSet(LedgerFiles(folder, "labels", run).column("hash")))[1]
        )
        for labels in map(folder.read, run):
            unmatched = ~matched.holds(column(labels, "hash"))
            tally(manifest, labels, np.full(len(labels), sign), sign * unmatched)


def from_feed(labels: pa.Table) -> Bools:
    source = text(labels, "source")
    feed: Bools = np.array([name != OWN for name in source.names])[source.codes]
    return feed
