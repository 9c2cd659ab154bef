"""When the share of fraud labels that find no prediction went up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.arrays import quotient
from monitor.labels.ledger import LabelHour
from monitor.labels.shortfall import CERTAIN, dispersion
from monitor.time import UNDATED

_MOST_PERIODS = 200


class Loss(NamedTuple):
    """A period, and how many labels it lacks."""

    start: int
    end: int | None
    labels: float


def rise_in_unmatched(hours: Sequence[LabelHour], until: int) -> Loss | None:
    """The period that stands out most from one as long before it. Some labels are unmatched in
    any stream: those for older transactions, or for ones that no model scored."""
    rows = [(h.start, h.frauds, h.unmatched_frauds) for h in hours if UNDATED < h.start < until]
    if sum(unmatched for _, _, unmatched in rows) < CERTAIN:
        return None
    times, *counts = np.array(rows).T
    edges = np.unique(times[np.linspace(0, len(times) - 1, _MOST_PERIODS).astype(int)])
    each = np.add.reduceat(counts, np.searchsorted(times, edges), axis=1)
    sums = np.pad(each.cumsum(axis=1), ((0, 0), (1, 0)))
    first, last = np.triu_indices(len(edges) + 1, 1)
    inside = sums[:, last] - sums[:, first]
    before = sums[:, first] - sums[:, np.maximum(2 * first - last, 0)]
    share, usual, pooled = (quotient(own[1], own[0]) for own in (inside, before, inside + before))
    size = quotient(inside[0] * before[0], inside[0] + before[0]) / dispersion(each[1], each[0])
    evidence = quotient(size * np.maximum(share - usual, 0) ** 2, 2 * pooled * (1 - pooled))
    if evidence[best := evidence.argmax()] < CERTAIN:
        return None
    frauds, unmatched = sums[:, -1] - sums[:, last[best]]
    over = frauds * (share[best] + usual[best]) / 2 - unmatched > CERTAIN / 2
    return Loss(
        int(edges[max(first[best] - 1, 0)]),
        int(edges[last[best]]) if over else None,
        float(inside[1, best] - inside[0, best] * usual[best]),
    )
