"""Runs of periods with a rate of their own. `sums` are always two rows, labels and their exposure,
added up to each edge between periods."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints, quotient

_COARSE_EDGES = 60
"""Weighing every pair of edges is slow, so the best of these is found first."""


class LowRun(NamedTuple):
    evidence: float
    first: int
    last: int


def cumulative(labels: Floats, exposure: Floats) -> Floats:
    return np.pad(np.cumsum([labels, exposure], axis=1), ((0, 0), (1, 0)))


def evidence_of_less(part: Floats, whole: Floats) -> Floats:
    """Poisson's log-likelihood ratio for a lower rate in the part than in the rest."""
    gain = _fit(part[0], part[1]) + _fit(whole[0] - part[0], whole[1] - part[1]) - _fit(*whole)
    return np.where((part[1] > 0) & (part[0] * whole[1] < whole[0] * part[1]), gain, 0)


def lowest_run(sums: Floats, firsts: Ints, lasts: Ints) -> LowRun:
    """Of those from one of the edges `firsts` to one of `lasts`."""
    evidence = evidence_of_less(sums[:, None, lasts] - sums[:, firsts, None], sums[:, -1])
    first, last = np.unravel_index(evidence.argmax(), evidence.shape)
    return LowRun(float(evidence[first, last]), int(firsts[first]), int(lasts[last]))


def change_points(sums: Floats, enough: float) -> list[int]:
    """The edges at which the rate changes, by circular binary segmentation."""
    end = sums.shape[1] - 1
    stride = end // _COARSE_EDGES + 1
    coarse = np.r_[0:end:stride, end]
    near = np.arange(-stride, stride + 1)
    _, *edges = lowest_run(sums, coarse, coarse)
    inner = lowest_run(sums, *((edge + near).clip(0, end) for edge in edges))
    to_the_end = lowest_run(sums, np.arange(end + 1), coarse[-1:])
    # Two edges have many more ways to fit chance than one.
    run = max(to_the_end, inner._replace(evidence=inner.evidence - enough))
    if run.evidence < enough:
        return []
    cuts = sorted({0, run.first, run.last, end})
    within = (
        first + edge
        for first, last in pairwise(cuts)
        for edge in change_points(sums[:, first : last + 1] - sums[:, [first]], enough)
    )
    return sorted([*cuts[1:-1], *within])


def _fit(labels: Floats, exposure: Floats) -> Floats:
    return labels * np.log(np.where(labels > 0, quotient(labels, exposure, 1.0), 1))
