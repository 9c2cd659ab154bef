"""Curves, thinned to a few points that are each exact."""

import numpy as np

from monitor.arrays import Floats, Ints, log_odds, ratio
from monitor.metrics.binary.money import best_column, cost_curve, cost_curve_bounds
from monitor.metrics.binary.ranking import calibration_bands
from monitor.metrics.binary.view import BINARY, BinaryView
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Points
from monitor.metrics.intervals import share_bounds

_BOUNDED = ("recall", "precision", "false_positive_rate", "cost")
_ROUND = np.r_[1:5, 5:96:5, 96:100] / 100
"""Thresholds that people type."""
_BANDS = 30
_TAIL = 0.001
"""The share of each class at either end that may be folded into the outer bands."""
_NEAREST_EDGE = 1e-15


@BINARY.plot(
    "threshold",
    *(name + end for name in _BOUNDED for end in ("", "_lower", "_upper")),
    rests_on=Fact.LABELLED_SCORES | Fact.AMOUNTS,
)
def curve(view: BinaryView, index: int, most: int) -> Points | None:
    """The outcome of each threshold, from flagging nothing to flagging all: ROC, PR and cost.
    With blocked traffic, the counts are of labelled events, and the figures have `_lower` and
    `_upper` bounds in their place.

    Any threshold above `next_score`, up to `threshold`, flags the same events."""
    bins = view.curve
    tp, fp = bins.tp[index], bins.fp[index]
    if tp[-1] + fp[-1] <= 0:
        return None
    # Points are spread over recall, over false alarms, and over the first few flagged events.
    flagged = tp + fp + bins.withheld[index].cumsum()
    flagged = flagged / flagged[-1]
    first = flagged[flagged > 0][0]
    depth = np.log1p(flagged / first) / np.log1p(1 / first)
    walked = 2 * np.nan_to_num(bins.recall[index]) + flagged + depth
    typed = [*_ROUND, *view.settings.report_thresholds] if most > 4 * len(_ROUND) else []
    marked = [np.count_nonzero(bins.lowest[index] >= t) for t in (view.settings.threshold, *typed)]
    spread = np.searchsorted(walked, np.linspace(0, walked[-1], most - 1 - len(marked)))
    columns = np.unique([*spread, *marked, best_column(view)[index]])
    points = {
        "threshold": bins.lowest[index, columns],
        "next_score": np.r_[bins.highest[index], np.nan][columns + 1],
        "tp": tp[columns],
        "fp": fp[columns],
        "fn": tp[-1] - tp[columns],
        "tn": fp[-1] - fp[columns],
        "recall": bins.recall[index, columns],
        "precision": bins.precision[index, columns],
        "false_positive_rate": bins.false_positive_rate[index, columns],
        "flag_rate": bins.flag_rate[index, columns],
        "cost": cost_curve(view)[index, columns],
    }
    return points | _bounded(view, index, columns, points) if view.has_withheld[index] else points


def _bounded(view: BinaryView, index: int, columns: Ints, points: Points) -> Points:
    withheld = view.curve.withheld[index].cumsum()
    above, below = withheld[columns], withheld[-1] - withheld[columns]
    bounds = (
        share_bounds(points["tp"], points["fn"], above, below),
        share_bounds(points["tp"], points["fp"], above, above),
        share_bounds(points["fp"], points["tn"], above, below),
        tuple(end[index, columns] for end in cost_curve_bounds(view)),
    )
    bounded: Points = {}
    for name, (lower, upper) in zip(_BOUNDED, bounds, strict=True):
        bounded |= {name: np.nan * lower, f"{name}_lower": lower, f"{name}_upper": upper}
    return bounded


@BINARY.plot("score", "all", "fraud", "legit", rests_on=Fact.SCORES)
def distribution(view: BinaryView, index: int, most: int) -> Points | None:
    """The share of all events, of frauds and of legitimate events in each band of scores, from
    `score` to `score_end`. Bands are even in log-odds, or in a raw score."""
    bins = view.curve
    used = slice(bins.sizes[index], 0, -1)
    score = bins.lowest[index, used]
    if not len(score):
        return None
    weights = {"all": bins.bins("weight")[index, used]}
    if view.final and not view.lacks(Fact.TRUTHS)[index]:
        weights |= {"fraud": bins.fraud[index, used], "legit": bins.legit[index, used]}
    edges = _band_edges(score, list(weights.values()), min(2 * most // 3, _BANDS))
    band = np.searchsorted(edges, score, side="right") - 1
    shares = {
        name: ratio(np.bincount(band, weight, len(edges)), weight.sum())
        for name, weight in weights.items()
    }
    return {"score": edges, "score_end": np.r_[edges[1:], bins.highest[index, 1]]} | shares


def _band_edges(score: Floats, classes: list[Floats], bands: int) -> Floats:
    """The lower edges of bands over the bulk of every class, given rising scores."""
    shares = [weight.cumsum() / weight.sum() for weight in classes if weight.sum() > 0]
    bulk = score[np.concatenate([np.searchsorted(share, [_TAIL, 1 - _TAIL]) for share in shares])]
    if score[0] < 0 or score[-1] > 1:
        edges = np.linspace(bulk.min(), bulk.max(), bands + 1)
    else:
        inside = score[(score > 0) & (score < 1)]
        limits = inside[[0, -1]] if len(inside) else (0.01, 0.99)
        ends = np.clip([bulk.min(), bulk.max()], *limits)
        low, high = log_odds(ends, _NEAREST_EDGE)
        edges = 1 / (1 + np.exp(-np.linspace(low, high, bands + 1)))
    return np.unique(np.clip([score[0], *edges[1:-1]], score[0], score[-1]))


@BINARY.plot("score", "fraud_rate", rests_on=Fact.LABELLED_SCORES)
def calibration(view: BinaryView, index: int, most: int) -> Points | None:
    """The mean score and the fraud rate of the labelled events in each band of probabilities."""
    weight, score, fraud = (sums[index] for sums in calibration_bands(view))
    used = weight > 0
    if not used.any():
        return None
    weight, score, fraud = weight[used], score[used], fraud[used]
    return {"score": score / weight, "fraud_rate": fraud / weight, "weight": weight}
