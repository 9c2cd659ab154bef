"""Whether labels of one kind vanished because their feed stopped, or because the model changed.

When a model changes, the labels for older predictions still come on their delay curve, young
cohorts thin out first, and the frauds turn up as the other kind. Each of the three is a witness,
and gives a log-likelihood ratio.
"""

import numpy as np

from monitor.arrays import quotient
from monitor.labels.flow import WOBBLE, Flow, Traffic
from monitor.labels.shortfall import CERTAIN
from monitor.summaries.tables.cohorts import Count

_WELL_KNOWN = 0.3
"""With this share of its labels in, a cohort tells how many more it will get."""
_STRAYS = 0.02
"""The share of labels that may still come when a feed has stopped."""


def evidence_of_a_stop(traffic: Traffic, kind: Count, lost: Flow, until: int, now: int) -> float:
    """For the silence from `lost.at` to `until`. Below 0, it speaks for the model."""

    def level(other: Count, sign: int) -> float:
        return _stayed_level(Flow(traffic, other, now, lost.at), sign, lost, until)

    if kind == Count.MISSED:
        confirmed = (traffic.cells["kind"] == Count.CAUGHT).any()
        others = level(Count.CAUGHT if confirmed else Count.FLAGGED, 1)
    else:
        # A model can also break without flagging less.
        others = min(level(Count.FLAGGED, -1), 1) + (
            kind == Count.CAUGHT and level(Count.MISSED, 1)
        )
    # A feed can stop just after the model has changed.
    return _older_cohorts_stopped(lost, until) + max(others - _thinned_out(lost), -2 * CERTAIN)


def _older_cohorts_stopped(flow: Flow, until: int) -> float:
    known, (due, came) = flow.known(flow.at), flow.since(until)
    # The model may have changed in the middle of the last cohort that has any.
    older = np.arange(len(known)) < np.flatnonzero(known).max(initial=0)
    telling = older & (flow.most >= _WELL_KNOWN) & (due > 0)
    owed = (quotient(known, flow.most) * due)[telling].sum()
    trickle = max(float(quotient(came.sum(), flow.final @ due)), _STRAYS)
    return float(owed * (1 - trickle) + came[telling].sum() * np.log(trickle)) / flow.unit


def _thinned_out(flow: Flow) -> float:
    known, usual = flow.known(flow.at), flow.final * flow.share(flow.at)
    return flow.shortfall(known[::-1].cumsum(), usual[::-1].cumsum(), below=0.5)


def _stayed_level(other: Flow, sign: int, lost: Flow, until: int) -> float:
    """Against having moved, up or down, by as much as is missing from the silence's cohorts."""
    during = (other.cohorts >= lost.at) & (other.cohorts < until)
    due = (other.share(other.at) + other.most) / 2 * during
    expected = other.final @ due
    shift = sign * (other.known(other.at)[during].sum() - expected)
    # A young curve overstates how much is due, so a count that has doubled is enough.
    if_model = min(lost.final @ due, 2 * expected + other.unit)
    chance = other.unit * (expected + 1) * (1 + expected / (other.total + 1))
    of_batches = other.final @ ((other.most - other.share(other.at)) * during)
    variance = chance + (WOBBLE * expected) ** 2 + of_batches**2
    return float(if_model * (if_model / 2 - shift) / variance)
