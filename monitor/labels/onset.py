"""Labels that begin later than the predictions, as when their export or their topic is shorter.
Where silence is legitimate, the first predictions then seem to have had no fraud."""

import numpy as np

from monitor.arrays import quotient
from monitor.events.policy import Policy
from monitor.labels.flow import Traffic
from monitor.labels.shortfall import CERTAIN, dispersion, shortfall
from monitor.limits import QUORUM
from monitor.summaries.tables.cohorts import Count

_KINDS = Count.MISSED, Count.CAUGHT
_LEFT = 1 / 3
"""The first cohorts keep their slowest labels."""


def late_onset(traffic: Traffic) -> int | None:
    """When the labels of a kind began, if the older half of the cohorts before then has far fewer
    than later ones have already, and no more of the other kind."""
    if not Policy.of(traffic.delays.config).silence_is_legit:
        return None
    cohorts, volume, found = traffic.cohorts, traffic.volume, []
    cells = [traffic.cells.take(traffic.cells["kind"] == kind) for kind in _KINDS]
    rows = (cohorts.searchsorted(own["cohort"]) for own in cells)
    labels = np.array([np.bincount(next(rows), own["count"], len(cohorts)) for own in cells])
    began = int(cohorts[np.argmax(volume.cumsum() >= min(QUORUM, volume.sum()))])
    for own, of_kind in enumerate(cells):
        if labels[own].sum() < QUORUM:
            continue
        arrivals = of_kind.summed("known")
        onset = int(arrivals["known"][np.argmax(arrivals["count"].cumsum() >= QUORUM)])
        early = cohorts < began + (onset - began) // 2
        later = ~early & (cohorts <= 2 * onset - began)
        came, since = labels @ early, labels @ later
        expected = since * quotient(volume @ early, volume @ later)
        evidence = shortfall(came[own], expected[own], since[own], _LEFT)
        lacking, unit = expected - came, dispersion(labels[own][later], volume[later])
        if evidence >= CERTAIN * unit and lacking.sum() > lacking[own] / 2:
            found.append(onset + traffic.delays.step)
    return max(found, default=None)
