"""When a part of one kind of label stops coming, such as one acquirer's chargebacks.

A feed loses labels from a day of arrival on, in all cohorts at once. A model, or the fraud itself,
changes from a cohort on, and what is owed for older ones still comes. The better fit tells which.
"""

import numpy as np

from monitor.arrays import Floats, quotient
from monitor.labels.shortfall import CERTAIN, LIKELY, Loss, dispersion
from monitor.labels.triangle import Triangle
from monitor.summaries.tables.cohorts import Count

_THINNED = 0.7
"""A feed that keeps more of its rate than this may only be having a quiet spell."""
_RUNS = 60


def partial_loss(triangle: Triangle, kind: Count) -> Loss | None:
    stream, rows = triangle.stream(kind), len(triangle.cohorts)
    parts = np.diff(stream.curve, prepend=0).clip(min=0) * stream.seen
    due = triangle.stream(Count.SEEN).latest[:, None] * parts
    ago = (np.arange(rows)[:, None] - np.arange(triangle.lags)).clip(min=0).ravel()
    arrivals: Floats = np.array(
        [np.bincount(ago, own.ravel())[::-1] for own in (stream.arrived, due)]
    )
    unit = dispersion(*arrivals.clip(min=0))
    # Weighing every stretch is slow, so first see whether short runs of periods show anything.
    runs = np.add.reduceat(arrivals, np.arange(0, rows, rows // _RUNS + 1), axis=1)
    if _stretches(runs, unit)[0].max() < CERTAIN / 2:
        return None
    fit, usual, came = _stretches(arrivals, unit)
    fit[came >= _THINNED * usual] = 0
    first, last = map(int, np.unravel_index(fit.argmax(), fit.shape))
    if fit[first, last] < CERTAIN:
        return None
    cohorts = np.array([stream.latest, due.sum(axis=1)])[:, ::-1]
    near = tuple(slice(max(edge - triangle.lags, 0), edge + 1) for edge in (first, last))
    of_model, owed, paid = (own[near].ravel() for own in _stretches(cohorts, unit))
    best, lacking = of_model.argmax(), (usual - came)[first, last]
    # Labels that were only held up leave their cohorts whole.
    if fit[first, last] - of_model[best] < LIKELY or (owed - paid)[best] < lacking / 2:
        return None
    start, end = (triangle.now - (rows - edge) * triangle.step for edge in (first, last))
    return Loss(start, end if last < rows else None, lacking)


def _stretches(counts: Floats, unit: float) -> tuple[Floats, Floats, Floats]:
    """`counts` are labels and their exposure, oldest first. By the first and last edge of each
    stretch: the evidence that it has a rate of its own, its labels at the rate before it, and
    those that came."""
    before = np.pad(counts.clip(min=0).cumsum(axis=1), ((0, 0), (1, 0)))
    came, exposure = before[:, None, :] - before[:, :, None]
    usual = quotient(*before)[:, None] * exposure
    fit = _fit(*before)[:, None] + _fit(came, exposure) + _fit(came[:, -1], exposure[:, -1])
    evidence = (fit - _fit(*before[:, -1])) / unit * (exposure > 0)
    evidence[:, :-1] -= CERTAIN / 2  # It takes evidence to say that a stretch is over.
    return evidence, usual, came


def _fit(labels: Floats, exposure: Floats) -> Floats:
    """Poisson's log-likelihood at their own rate, less what all stretches share."""
    return labels * np.log(np.where(labels > 0, quotient(labels, exposure, 1.0), 1))
