"""Whether labels of one kind fell short because of their feed, or because the model changed.

A feed loses labels from a moment of arrival on, in all cohorts at once. A model changes from a
cohort on: what is owed for older ones still comes, and the frauds turn up as the other kind.
Evidence is a log-likelihood ratio, and above 0 it speaks for the feed.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Bools, Floats, quotient
from monitor.labels.flow import Flow
from monitor.labels.runs import cumulative, evidence_of_less, lowest_run
from monitor.labels.shortfall import CERTAIN, stayed_level
from monitor.summaries.tables.cohorts import Count

_STRAYS = 0.02
"""The share of labels that may still come when a feed has stopped."""


class FeedEvidence(NamedTuple):
    by_age: float
    """From which cohorts lack their labels."""
    by_others: float
    """From whether the other kinds have moved to match."""


def evidence_for_feed(lost: Flow, until: int, now: int) -> FeedEvidence:
    """For the lull from `lost.at` to `until`."""
    traffic, kind = lost.traffic, lost.kind
    # After a batch, what was known lies between two shares. Ages count as far as both agree.
    (one, changed, kept), (other, _, _) = (
        _by_age(lost, share, until, now) for share in (lost.share(lost.at), lost.most)
    )

    def level(witness: Count, sign: int) -> float:
        flow = Flow(traffic, witness, now, int(lost.cohorts[changed].min(initial=lost.at)))
        return _witness(flow, sign * (1 - kept) * lost.final, changed)

    if kind == Count.MISSED:
        confirmed = (traffic.cells["kind"] == Count.CAUGHT).any()
        others = level(Count.CAUGHT if confirmed else Count.FLAGGED, 1)
    else:
        # A model can also break without flagging less.
        others = min(level(Count.FLAGGED, -1), 1)
        others += level(Count.MISSED, 1) if kind == Count.CAUGHT else 0
    # A feed can stop just after the model has changed.
    return FeedEvidence(float(np.median([one, 0, other])), max(others, -2 * CERTAIN))


def _by_age(flow: Flow, before: Floats, until: int, now: int) -> tuple[float, Bools, float]:
    """How much better the lull fits as a stretch of arrivals than as any run of cohorts. Also the
    run that fits best, and the share of its labels that it kept."""
    by_the_end, by_now = (np.maximum(flow.share(time), before) for time in (until, now))
    sums = cumulative(flow.known(now) * flow.whole, flow.final * by_now * flow.whole)
    lull = np.array([flow.known(until) - flow.known(flow.at), flow.final * (by_the_end - before)])
    # A model that changed more than a maturity before an edge would not show there.
    edges = flow.cohorts.searchsorted(np.array([[flow.at], [until]]) - [flow.traffic.maturity, 0])
    firsts, lasts = (np.arange(earliest, latest + 1) for earliest, latest in edges)
    of_model, first, last = lowest_run(sums, firsts, lasts[-1:] if until == now else lasts)
    of_feed = float(evidence_of_less(lull @ flow.whole, sums[:, -1]))
    # A feed can fail after the model has changed. Each cohort by itself shows that.
    known, (came, due) = flow.known(now), lull
    left = max(float(quotient(came.sum(), due.sum())), _STRAYS)
    part = quotient(by_the_end - before, by_now)
    within = (came * np.log(left) - known * np.log1p(-(1 - left) * part)) @ flow.whole
    evidence = max(of_feed - of_model, float(within)) / flow.unit
    kept = min(float(quotient(*sums[:, last] - sums[:, first])), 1)
    index = np.arange(len(flow.cohorts))
    return evidence, (index >= first) & (index < last), kept


def _witness(other: Flow, if_model: Floats, changed: Bools) -> float:
    """`if_model` is what each cohort would have gained of the other kind."""
    least, most = other.share(other.at) * changed, other.most * changed
    due = (least + most) / 2
    came, expected = other.known(other.at)[changed].sum(), other.final @ due
    # A young curve overstates how much is due, so a count that has doubled is enough.
    gain = min(if_model @ due, 2 * expected + other.unit)
    of_batches = float(other.final @ (most - least))
    return float(stayed_level(came, expected, gain, other.total, other.unit, of_batches))
