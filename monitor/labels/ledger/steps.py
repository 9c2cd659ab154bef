"""The truth of an id is a step function of its labels. Corrections are changes to its steps."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from monitor.arrays import Ints, changes, group_rows
from monitor.events.batch import BinaryEvents
from monitor.events.buffers import from_numpy
from monitor.labels.ledger.rows import as_counted, counted_truth
from monitor.summaries.table import Table, merge
from monitor.time import UNDATED

CHUNK_ROWS = 65_536
_AS_PREDICTED = -1
"""The truth before the first label: the one that the prediction was counted with."""


def steps_of(labels: Table, sign: float = 1.0) -> Table:
    """Each change of truth, sorted by id.

    >>> names = ["id", "time", "stated_time", "fraud", "sequence", "feed", "priority"]
    >>> rows = [[0, 40, 40, 1, 0, 1, 0], [0, 50, 50, 0, 1, 1, 1], [0, 60, 60, 1, 2, 1, 0]]
    >>> steps = steps_of(Table(dict(zip(names, np.array(rows).T))))
    >>> steps["time"].tolist(), steps["after"].tolist()
    ([40, 50], [1, 0])
    """
    if not labels:
        return Table()
    labels = labels.take(_weakest_first(labels))
    # A label has its turn unless a stronger one was known by then, as far as times can tell.
    ids, time = labels["id"], labels["time"]
    moment = ids * len(labels) + np.unique(time, return_inverse=True)[1]
    stronger_from = np.r_[np.minimum.accumulate(moment[::-1])[-2::-1], moment.max() + 1]
    turns = labels.take((moment < stronger_from) | np.isin(ids, ids[time == UNDATED]))
    winners = turns.take(np.roll(changes(turns["id"]) | changes(turns["time"]), -1))
    after = winners["fraud"]
    before = np.where(changes(winners["id"]), _AS_PREDICTED, np.roll(after, 1))
    keys = {"id": winners["id"], "time": winners["time"], "before": before, "after": after}
    return Table(keys, {"sign": np.full(len(after), sign)}).take(before != after)


def _weakest_first(labels: Table) -> Ints:
    """By priority. Among equals, an undated label outranks those read before it, and yields to a
    feed's that are read later. Dated ones go by time, and then fraud wins. `analysis` says the
    same in SQL."""
    sequence, undated = labels["sequence"], labels["stated_time"] == UNDATED
    priority = labels["priority"] - labels["priority"].min()
    equals = group_rows([labels["id"], priority]).of_row
    last_undated = np.full(equals.max() + 1, -1)
    np.maximum.at(last_undated, equals[undated], sequence[undated])
    later = (labels["feed"] == 1) & (last_undated[equals] >= 0) & (sequence > last_undated[equals])
    tie = np.where(undated, sequence, labels["fraud"])
    return np.lexsort([tie, labels["stated_time"], undated, later, priority, labels["id"]])


def changed_steps(before: Table, after: Table) -> Table:
    """The steps to take back (sign -1) and to add, on the way from some labels to others."""
    if not (steps := merge([steps_of(after), steps_of(before, sign=-1.0)])):
        return steps
    steps = steps.take(np.repeat(np.arange(len(steps)), np.abs(steps["sign"]).astype(np.intp)))
    return Table(steps.keys, {"sign": np.sign(steps["sign"])})


def corrections(predictions: pa.Table, ids: Ints, steps: Table) -> Iterator[BinaryEvents]:
    """Two rows for each prediction and each step with its id."""
    if not steps:
        return
    first = np.searchsorted(steps["id"], ids)
    counts = np.searchsorted(steps["id"], ids, side="right") - first
    ends, pairs = np.cumsum(counts), int(counts.sum())
    for start in range(0, pairs, CHUNK_ROWS // 2):
        pair = np.arange(start, min(start + CHUNK_ROWS // 2, pairs))
        row = np.searchsorted(ends, pair, side="right")
        step = steps.take(first[row] + pair - (ends - counts)[row])
        doubled = predictions.take(from_numpy(np.repeat(row, 2)))
        truth = np.column_stack([step["before"], step["after"]]).ravel()
        yield from as_counted(
            doubled,
            np.outer(step["sign"], [-1.0, 1.0]).ravel(),
            truth=np.where(truth == _AS_PREDICTED, counted_truth(doubled), truth),
            label_time=np.repeat(step["time"], 2),
        )
