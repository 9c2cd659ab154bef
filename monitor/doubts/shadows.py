"""A shadow whose events carry production's decision would show production's figures as its own."""

from collections.abc import Iterator

import numpy as np

from monitor.arrays import group_rows, sum_into
from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.doubt import ALWAYS
from monitor.metrics.fact import Fact
from monitor.summaries.table import Series
from monitor.time import DAY, UNDATED

_ENOUGH_FLAGGED = 20
_ENOUGH_CELLS = 10
_ALIKE = 0.02
"""The mean χ² between two models' flagged counts. It is 1 where they split the traffic, and 0.1 if
they decide for themselves and nine in ten of their flags are the same."""
_CHANCE = 3
"""Standard deviations."""
_FOUND_AGAIN = 0.95
"""A shadow that scores a second later is in the next minute once in 60 times."""


@check(Fact.FLAGS)
def decision_shared(context: Context) -> Iterator[Grounds]:
    """Two models with different scores report the same decisions, and neither is a `shadow`."""
    table, config = context.trend["outcomes"], context.config
    others = [s for s in table.series if not s.field and not config.for_model(s.model).shadow]
    if len(others) < 2 or Series(context.model) not in others or not table["decided"].any():
        return
    cells = group_rows([table["bucket"], table["truth"]])
    starts, bucket = np.unique(table["bucket"][cells.example], return_inverse=True)
    shape = len(table.series), len(bucket)
    decided, score, flagged, amount = (
        sum_into(shape, table["series"] * shape[1] + cells.of_row, table[name] * rows)
        for rows, names in ((1, ("decided", "score")), (table["flagged"], ("decided", "amount")))
        for name in names
    )
    own = table.series.index(Series(context.model))
    for other in (table.series.index(series) for series in others if series.model != context.model):
        pair = [own, other]
        traffic = np.array([np.bincount(bucket, decided[model])[bucket] for model in pair])
        both = np.flatnonzero((traffic > 0).all(axis=0) & (flagged[pair].sum(axis=0) > 0))
        if flagged[own, both].sum() < _ENOUGH_FLAGGED or np.allclose(*score[pair][:, both]):
            continue
        # A shadow times out now and then, so the counts are compared at equal traffic.
        one, two = (flagged[pair][:, both] * traffic[:, both].min(axis=0)) / traffic[:, both]
        alike = len(both) >= _ENOUGH_CELLS and np.mean((one - two) ** 2 / (one + two)) < _ALIKE
        alike |= all(np.allclose(*sums[pair][:, both]) for sums in (decided, flagged, amount))
        first, last = starts[bucket[both]][[0, -1]].tolist()
        flags, events = (
            sums[pair][:, np.isin(bucket, bucket[both])].sum(axis=1) for sums in (flagged, decided)
        )
        as_often = np.ptp(flags / events) <= _CHANCE * np.sqrt(flags.min()) / events.min()
        if alike or (as_often and _flag_the_same(context, table.series[other].model, first, last)):
            over = first > UNDATED and last + DAY < starts[-1]
            yield Grounds(
                f"The models {context.model!r} and {table.series[other].model!r} have different "
                "scores and report the same decisions, so one of them would show the other's "
                "figures. Name the one that decides nothing with --set models.NAME.shadow=true",
                ALWAYS._replace(start=first, end=last + DAY if over else ALWAYS.end),
            )
            return


def _flag_the_same(context: Context, other: str, first: int, last: int) -> bool:
    """Nearly all that one flagged, the other flagged too, as where a shadow scores a sample. Only
    a transaction that is told from all others counts, so chance cannot get past 1/e."""
    samples = [context.store.timeline("flagged_transactions", m) for m in (context.model, other)]
    if not all(samples):
        return False
    highest = min(rows["fingerprint"].max() for rows in samples)
    few, many = sorted(
        (
            rows.take(
                (rows["fingerprint"] <= highest) & (rows["hour"] >= first) & (rows["hour"] <= last)
            )
            for rows in samples
        ),
        key=len,
    )
    found = np.isin(few["fingerprint"], many["fingerprint"][many["events"] == 1])
    return len(found) >= _ENOUGH_FLAGGED and bool(found.mean() >= _FOUND_AGAIN)
