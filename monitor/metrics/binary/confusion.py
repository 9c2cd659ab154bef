"""Figures from the exact counts at the threshold in force, and at the further ones."""

from collections.abc import Iterator

import numpy as np

from monitor.arrays import Floats, ratio, total
from monitor.events.batch import Truth
from monitor.metrics.binary.view import BINARY, FLAGGED, FN, FP, LABELLED, PASSED, TP, BinaryView
from monitor.metrics.definitions import FALSE_POSITIVE_RATE, PRECISION, RECALL
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Keyed
from monitor.metrics.intervals import Interval, share_bounds
from monitor.metrics.per_class import PER_CLASS
from monitor.summaries.scale import code_of
from monitor.summaries.source import Scored

_EVERY_CELL = (1, 2)
_OUTCOMES = {
    "tp": Fact.FLAGS | Fact.CATCHES,
    "fp": Fact.FLAGS | Fact.FALSE_ALARMS,
    "fn": Fact.FLAGS | Fact.MISSES,
    "tn": Fact.FLAGS | Fact.PASSES,
}


@BINARY.figure("count", per_segment=True, rests_on=Fact.NONE)
def events(view: BinaryView) -> Floats:
    """Events in the window, labelled or not."""
    return total(view.sums["events"], _EVERY_CELL)


@BINARY.figure("count", rests_on=Fact.FINAL)
def unlabelled(view: BinaryView) -> Floats:
    """Events whose truth is not known. They are in no figure that needs it."""
    return events(view) - total(view.sums["events"][:, LABELLED], _EVERY_CELL)


@BINARY.figure(per_segment=True, rests_on=Fact.FLAGS)
def flag_rate(view: BinaryView) -> Floats:
    """The share of all events that was flagged."""
    weight = view.sums["weight"]
    return ratio(weight[:, :, FLAGGED].sum(axis=1), weight.sum(axis=_EVERY_CELL))


@BINARY.figure("weight", by=("outcome",), path="{outcome}", rests_on=_OUTCOMES)
def confusion(view: BinaryView) -> Keyed:
    """The weight of caught frauds (tp), false alarms (fp), missed frauds (fn) and the rest (tn)."""
    return {(name,): count for name, count in zip(_OUTCOMES, view.counts, strict=True)}


@BINARY.figure(rests_on=Fact.TRUTHS)
def fraud_rate(view: BinaryView) -> Floats:
    """The share of labelled events that was fraud."""
    return ratio(view.of(TP) + view.of(FN), view.labelled)


@BINARY.figure(per_segment=True, rests_on=Fact.FLAGGED | Fact.FLAGS)
def precision(view: BinaryView) -> Floats:
    """The share of flagged events that was fraud: tp / (tp + fp)."""
    return view.share(PRECISION)


@BINARY.figure(rests_on=Fact.FLAGGED | Fact.FLAGS)
def precision_interval(view: BinaryView) -> Interval:
    """The 95% interval of precision."""
    return view.interval(PRECISION, view.dispersion().precision)


@BINARY.figure(per_segment=True, rests_on=Fact.FRAUDS | Fact.FLAGS)
def recall(view: BinaryView) -> Floats:
    """The share of frauds that was flagged: tp / (tp + fn)."""
    return view.share(RECALL)


@BINARY.figure(per_segment=True, rests_on=Fact.FRAUDS | Fact.FLAGS)
def recall_interval(view: BinaryView) -> Interval:
    """The 95% interval of recall."""
    return view.interval(RECALL, view.dispersion().recall, view.unreported)


@BINARY.figure("weight", rests_on=Fact.CATCHES | Fact.MISSES | Fact.FLAGS)
def misses_unexplained(view: BinaryView) -> Floats:
    """Up to how many fewer misses there are than before, while nothing tells whether less fraud was
    missed or less is reported. The intervals of recall and cost allow for them."""
    return np.where(view.unreported > 0, view.unreported, np.nan)


@BINARY.figure(per_segment=True, rests_on=Fact.CATCHES | Fact.FLAGS)
def precision_bounds(view: BinaryView) -> Interval:
    """With blocked traffic: precision if none, and if all, of it without a label was fraud."""
    tp, fp, _, _ = view.counts
    return view.if_blocking(*share_bounds(tp, fp, *[view.withheld[:, FLAGGED]] * 2))


@BINARY.figure(per_segment=True, rests_on=Fact.CATCHES | Fact.MISSES | Fact.FLAGS)
def recall_bounds(view: BinaryView) -> Interval:
    """With blocked traffic: the least and the most that recall can be."""
    tp, _, fn, _ = view.counts
    flagged, passed = view.withheld.T[[FLAGGED, PASSED]]
    return view.if_blocking(*share_bounds(tp, fn, flagged, passed + view.unreported))


@BINARY.figure(rests_on=Fact.FRAUDS | Fact.FLAGGED | Fact.FLAGS)
def f1(view: BinaryView) -> Floats:
    """The harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn)."""
    tp, fp, fn, _ = view.counts
    return ratio(2 * tp, 2 * tp + fp + fn)


@BINARY.figure(rests_on=Fact.FLAGGED | Fact.PASSES | Fact.FLAGS)
def false_positive_rate(view: BinaryView) -> Floats:
    """The share of legitimate events that was flagged: fp / (fp + tn)."""
    return view.share(FALSE_POSITIVE_RATE)


BINARY.figures |= PER_CLASS.figures


@BINARY.figure(by=("threshold",), path="thresholds.{threshold}.precision", rests_on=Fact.RANKING)
def threshold_precision(view: BinaryView) -> Keyed:
    """Precision at each of `report_thresholds`."""
    return {key: ratio(tp, tp + fp) for key, tp, fp, _ in _at_report_thresholds(view)}


@BINARY.figure(
    by=("threshold",), path="thresholds.{threshold}.recall", rests_on=Fact.FRAUDS | Fact.SCORES
)
def threshold_recall(view: BinaryView) -> Keyed:
    """Recall at each of `report_thresholds`."""
    return {key: ratio(tp, tp + fn) for key, tp, _, fn in _at_report_thresholds(view)}


def _at_report_thresholds(view: BinaryView) -> Iterator[tuple[tuple[str], Floats, Floats, Floats]]:
    table = view.counted("thresholds")
    scored = np.delete(view.cells["events"], Scored.NO, axis=3).sum(axis=(1, 2, 3))
    for threshold in view.settings.report_thresholds:
        rows = table and table.take(table["threshold"] == code_of(np.array([threshold])))
        weight = view.columns(rows, truth=len(Truth), flagged=2)["weight"]
        # A threshold added to the config has no counts for the events before that.
        weight[view.columns(rows)["events"] != scored] = np.nan
        yield (
            (f"{threshold:.15g}",),
            weight[:, *TP.place],
            weight[:, *FP.place],
            weight[:, *FN.place],
        )
