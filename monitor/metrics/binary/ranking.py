"""Figures from the scores: how well they rank, and how well they are calibrated."""

import numpy as np

from monitor.arrays import Floats, ratio, sum_into
from monitor.events.batch import Truth
from monitor.memo import once
from monitor.metrics.binary.curve import Curve
from monitor.metrics.binary.extremes import average_precision_extremes, roc_auc_extremes
from monitor.metrics.binary.view import BINARY, LABELLED, BinaryView, at
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Keyed
from monitor.metrics.intervals import Interval
from monitor.summaries.source import Scored

FALSE_POSITIVE_RATES = (0.001, 0.01, 0.05)
CALIBRATION_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""Tenths, with the lowest split further: nearly all of a fraud model's scores lie there."""

_ROUNDING = 1e-12


@BINARY.figure("number", rests_on=Fact.SCORES)
def mean_score(view: BinaryView) -> Floats:
    """The mean score of all scored events."""
    scale = Scored.RAW if view.settings.score_scale == "raw" else Scored.PROBABILITY
    score, weight = (view.cells[name][..., scale].sum(axis=(1, 2)) for name in ("score", "weight"))
    return ratio(score, weight)


@BINARY.figure("number", rests_on=Fact.RANKING)
@once
def roc_auc(view: BinaryView) -> Floats:
    """The chance that a fraud scores above a legitimate event, ties counting half."""
    curve = view.curve
    outranked = curve.legit * (curve.tp - curve.fraud / 2)
    return ratio(outranked.sum(axis=1), curve.all_fraud * curve.all_legit)


@BINARY.figure("number", rests_on=Fact.LABELLED_SCORES)
def roc_auc_bounds(view: BinaryView) -> Interval:
    """Hard bounds on ROC AUC, from the pairs that share a bin, and from blocked traffic."""
    if (curve := view.curve).withheld.any():
        return roc_auc_extremes(curve)
    in_doubt = (curve.fraud * curve.legit * curve.mixed).sum(axis=1)
    margin = ratio(in_doubt / 2, curve.all_fraud * curve.all_legit)
    auc = roc_auc(view)
    return auc - margin, auc + margin


@BINARY.figure("number", rests_on=Fact.RANKING)
def average_precision(view: BinaryView) -> Floats:
    """The mean precision at which frauds are found: the step sum under the PR curve."""
    curve = view.curve
    # Inside a bin of several scores, the average fraud is found halfway through.
    frauds = curve.bins("events", Truth.FRAUD)
    tp = curve.tp - curve.fraud * ratio(frauds - 1, 2 * frauds)
    halfway = ratio(tp, tp + curve.fp - curve.legit / 2)
    return _over_frauds(curve, np.where(curve.mixed, halfway, curve.precision))


@BINARY.figure("number", rests_on=Fact.LABELLED_SCORES)
def average_precision_bounds(view: BinaryView) -> Interval:
    """Hard bounds on average precision, from the order inside bins, and from blocked traffic."""
    if (curve := view.curve).withheld.any():
        return average_precision_extremes(curve)
    # Best: a bin's frauds tie, above its legitimate events.
    best = ratio(curve.tp, curve.tp + curve.fp - curve.legit)
    # Worst: they come last, one by one. Precision then rises, so its mean over the bin is a floor.
    before = curve.tp - curve.fraud + curve.fp
    false_share = ratio(curve.fp * np.log1p(ratio(curve.fraud, before)), curve.fraud)
    rising = np.fmin(1 - np.where(curve.fp > 0, false_share, 0), curve.precision)
    worst = np.where(curve.bins("events", Truth.FRAUD) > 1, rising, curve.precision)
    return (
        _over_frauds(curve, np.where(curve.mixed, worst, curve.precision)),
        _over_frauds(curve, np.where(curve.mixed, best, curve.precision)),
    )


def _over_frauds(curve: Curve, values: Floats) -> Floats:
    return ratio(np.where(curve.fraud > 0, curve.fraud * values, 0).sum(axis=1), curve.all_fraud)


@BINARY.figure(by=("fpr",), path="recall_at_fpr.{fpr}", rests_on=Fact.RANKING)
def recall_at_fpr(view: BinaryView) -> Keyed:
    """The best recall of any threshold whose false positive rate is at most `fpr`."""
    return {(f"{rate:g}",): recall_within(view.curve, rate) for rate in FALSE_POSITIVE_RATES}


def recall_within(curve: Curve, false_positive_rate: float) -> Floats:
    allowed = (curve.false_positive_rate <= false_positive_rate + _ROUNDING).sum(axis=1)
    return np.where(allowed > 0, at(curve.recall, allowed - 1), np.nan)


@BINARY.figure(rests_on=Fact.RANKING)
def precision_at_budget(view: BinaryView) -> Floats:
    """Precision if the `review_budget` share of events with the highest scores were flagged."""
    curve = view.curve
    budget = view.settings.review_budget * (curve.all_fraud + curve.all_legit)
    size = curve.fraud + curve.legit
    # The bin in which the budget runs out is reviewed in part.
    reviewed = np.clip(budget[:, None] - (curve.tp + curve.fp - size), 0, size)
    return ratio(np.nansum(reviewed * ratio(curve.fraud, size), axis=1), budget)


@BINARY.figure("number", rests_on=Fact.RANKING)
def brier(view: BinaryView) -> Floats:
    """The mean squared difference between probability and truth."""
    return _mean_over_probabilities(view, "squared_error")


@BINARY.figure("number", rests_on=Fact.RANKING)
def log_loss(view: BinaryView) -> Floats:
    """The mean negative logarithm of the probability given to the truth."""
    return _mean_over_probabilities(view, "log_loss")


def _mean_over_probabilities(view: BinaryView, name: str) -> Floats:
    total, weight = (
        view.cells[column][:, LABELLED, :, Scored.PROBABILITY].sum(axis=(1, 2))
        for column in (name, "weight")
    )
    return ratio(total, weight)


@BINARY.figure("number", rests_on=Fact.RANKING)
def calibration_error(view: BinaryView) -> Floats:
    """The mean gap between score and fraud rate, over the bands of the calibration curve."""
    weight, score, fraud = calibration_bands(view)
    return ratio(np.abs(score - fraud).sum(axis=1), weight.sum(axis=1))


@once
def calibration_bands(view: BinaryView) -> tuple[Floats, Floats, Floats]:
    """By (series, band): the labelled weight, its Σw·score, and its frauds. Not for raw scores."""
    curve = view.curve
    probabilities = view.cells["events"][..., Scored.RAW].sum(axis=(1, 2))[:, None] == 0
    weight = (curve.fraud + curve.legit) * probabilities
    score = np.nan_to_num((curve.lowest + curve.highest) / 2)
    shape = (len(view.series), len(CALIBRATION_EDGES) + 1)
    band = np.digitize(score, CALIBRATION_EDGES) + shape[1] * np.arange(shape[0])[:, None]

    def banded(values: Floats) -> Floats:
        return sum_into(shape, band.ravel(), values.ravel())

    return banded(weight), banded(weight * score), banded(curve.fraud * probabilities)
