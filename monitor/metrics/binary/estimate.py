"""Recall with the blocked frauds estimated from their scores, where the labels bear the scores out.

No label can show that scores are also right where everything is blocked. So this is never more
than an estimate, and no alert reads it.
"""

import numpy as np

from monitor.arrays import Bools, Floats, log_odds, ratio
from monitor.events.batch import Truth
from monitor.metrics.binary.view import BINARY, FLAGGED, PASSED, BinaryView
from monitor.metrics.fact import Fact
from monitor.metrics.intervals import Z
from monitor.summaries.source import Scored

TOLERANCE = 0.03
"""The most that everything known to be uncertain may move the estimate."""
_MISFIT = 0.05
"""The share of the labelled frauds above any threshold by which the scores may be off."""
_CHANCE = 3.0
"""Standard deviations. Two events more are allowed for, as the highest scores are few."""
_FEWEST_FRAUDS = 100
"""With fewer, scores that are a third too high would pass for chance."""
_UNLABELLED = 0.01
"""With more than this share neither labelled nor blocked, the labels are only a sample."""
_NEAREST_EDGE = 1e-9


@BINARY.figure(rests_on=Fact.LABELLED_SCORES | Fact.FLAGS)
def recall_estimate(view: BinaryView) -> Floats:
    """An estimate, not a measurement: recall if blocked events were fraud as often as their scores
    say. Only for probabilities that are calibrated where there are labels."""
    if not view.has_withheld.any() or view.settings.score_scale == "raw":
        return np.full(len(view.series), np.nan)
    (tp, _, fn, _), withheld = view.counts, view.withheld
    expected = view.cells["score"][:, Truth.WITHHELD, :, Scored.PROBABILITY]
    calibrated, error = _calibration(view)
    # What was stopped although others with its score were not, a rule stopped: it may all be fraud.
    by_rules = withheld.sum(axis=1) - (view.curve.withheld * view.curve.stopped).sum(axis=1)

    def recall(more_caught: Floats, missed: Floats) -> Floats:
        caught = tp + np.clip(expected[:, FLAGGED] + more_caught, 0, withheld[:, FLAGGED])
        return ratio(caught, caught + fn + missed)

    estimate = recall(0 * tp, expected[:, PASSED])
    least, most = recall(-error, withheld[:, PASSED]), recall(error + by_rules, 0 * fn)
    sure = np.maximum(estimate - least, most - estimate) <= TOLERANCE
    complete = view.sums["weight"][:, Truth.UNLABELLED].sum(axis=1) <= _UNLABELLED * view.labelled
    return np.where(view.has_withheld & calibrated & sure & complete, estimate, np.nan)


def _calibration(view: BinaryView) -> tuple[Bools, Floats]:
    """Whether labelled frauds come as their scores say, and by how many frauds the withheld ones
    may still be off: by chance, and if the trend of the misfit over log-odds goes on."""
    curve, labelled = view.curve, view.curve.fraud + view.curve.legit
    score = np.nan_to_num(curve.lowest / 2 + curve.highest / 2)
    score = score.clip(_NEAREST_EDGE, 1 - _NEAREST_EDGE)
    unit = ratio(*(view.sums[name].sum(axis=(1, 2)) for name in ("weight2", "weight")))
    surplus, spread = curve.fraud - labelled * score, score * (1 - score)
    logit = log_odds(score, _NEAREST_EDGE)
    known, unknown = labelled * spread, curve.withheld * spread

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=1))

    chance = _CHANCE * np.sqrt(unit[:, None] * known.cumsum(axis=1)) + 2 * unit[:, None]
    fits = (np.abs(surplus.cumsum(axis=1)) <= np.maximum(chance, _MISFIT * curve.tp)).all(axis=1)
    # One step of a logistic regression of the labels on the log-odds: a level and a slope.
    centred = logit - ratio(total(known * logit), total(known))[:, None]
    shift, variance = 0 * unit, total(unknown)
    for term in np.ones(curve.shape), centred:
        leverage = ratio(total(unknown * term), total(known * term * term))
        shift = shift + leverage * total(surplus * term)
        variance = variance + leverage * total(unknown * term)
    enough = curve.all_fraud >= _FEWEST_FRAUDS * unit
    return fits & enough, np.abs(shift) + Z * np.sqrt(unit * variance)
