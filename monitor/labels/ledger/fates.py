"""What became of a transaction belongs to its id: it holds for every model that scored it."""

import numpy as np
import pyarrow as pa

from monitor.arrays import Bools, Ints
from monitor.events.batch import NO_OFFSET
from monitor.events.buffers import from_numpy
from monitor.events.policy import Policy
from monitor.labels.ledger.files import LedgerFiles
from monitor.labels.ledger.rows import column, with_columns


def has_fate(files: LedgerFiles, rows: Ints, policy: Policy) -> Bools:
    """Which of these predictions have anything to tell another with their id."""
    withheld: Bools = files.column("withheld", rows)
    if not policy.samples_stopped:
        return withheld
    weighted: Bools = files.column("counted_weight", rows) != 1
    return withheld | weighted


def with_shared_fates(predictions: pa.Table, ids: Ints, among: Bools, policy: Policy) -> pa.Table:
    """As the rows `among` count once they have met. In a sample, a transaction that was stopped has
    no weight, and one that was released has the largest that any of its rows gives it."""
    # Rows from the first release, which kept no offsets, were each counted by themselves.
    among = among & (column(predictions, "offset") != NO_OFFSET)
    withheld, weight = column(predictions, "withheld"), column(predictions, "counted_weight")
    shared = {"withheld": withheld | (among & np.isin(ids, ids[among & withheld]))}
    if policy.samples_stopped:
        largest = np.zeros(ids.max(initial=0) + 1)
        np.maximum.at(largest, ids[among], weight[among])
        largest[ids[among & withheld & (weight == 0)]] = 0
        shared["counted_weight"] = np.where(among, largest[ids], weight)
    return with_columns(predictions, **{name: from_numpy(own) for name, own in shared.items()})


def differ(was: pa.Table, now: pa.Table) -> Bools:
    fate, weight = (column(was, key) != column(now, key) for key in ("withheld", "counted_weight"))
    either: Bools = fate | weight
    return either
