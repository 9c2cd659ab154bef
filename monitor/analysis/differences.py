"""Differences between two rankings, with intervals by the delta method.

Each figure is, to first order, a sum of what its events add. Events with one entity or one id are
summed before they are squared, which makes the intervals paired, and honest under bursts.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from monitor.analysis.histogram import Histogram
from monitor.arrays import Array, Floats, Ints, ratio, sum_into
from monitor.config.settings import Price
from monitor.events.batch import Outcome, Truth
from monitor.metrics.binary.money import cost_curve
from monitor.metrics.binary.ranking import average_precision, roc_auc
from monitor.metrics.binary.view import FN, FP, TP, BinaryView
from monitor.metrics.cost import charge
from monitor.metrics.definitions import prices

CLUSTERS = 2**14
"""Entities are dealt into so many groups. Those are independent too, and bounded in number."""
_NEAR = 0.3
"""Of the flag rate: the events on either side of the threshold that tell what one more brings."""
_ABSENT = 0.5
"""For how far a model flags an event that it did not score: more than one that passes it."""
_SUPPOSITIONS = (np.greater, np.greater_equal, np.less, np.less_equal)
"""Which events of unknown truth are fraud, by how much further A flags them than B does."""
_SUMS = 7
"""The rows that `Ranking.sums` gives."""

Chunk = dict[str, Array]


class ClusteredEstimate(NamedTuple):
    value: float
    parts: Floats
    """What each cluster adds to its error."""

    def less(self, other: "ClusteredEstimate") -> "ClusteredEstimate":
        return ClusteredEstimate(self.value - other.value, self.parts - other.parts)

    def interval(self, level: float) -> tuple[float, float]:
        """Student's, with few degrees of freedom where a few clusters make the variance."""
        variance = np.square(self.parts).sum()
        freedom = 3 / np.square(np.square(self.parts) / variance).sum() if variance > 0 else 1
        margin = float(scipy.special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance))
        return self.value - margin, self.value + margin


class Ranking:
    """One model's scores, flagged from the top down to a rate. The last ties are so in part."""

    def __init__(self, view: BinaryView, histogram: Histogram, bins: Ints, flag_rate: float):
        self.view, self._histogram, self._rate = view, histogram, flag_rate
        self._column: Ints = np.zeros(2 * len(histogram.edges), np.intp)
        self._column[bins] = np.arange(len(bins), 0, -1)
        self.weight = float(view.curve.bins("weight").sum())
        self._reached = reached = view.curve.flag_rate[0]
        shares = ratio(flag_rate - reached[:-1], np.diff(reached))
        self._flags: Floats = np.r_[_ABSENT, np.nan_to_num(shares).round(6).clip(0, 1)]
        self.threshold = float(view.curve.lowest[0, np.flatnonzero(self._flags).max(initial=1)])

    def place(self, scores: Floats) -> tuple[Ints, Floats]:
        """Each score's column of the curve, and how far it is flagged."""
        column = self._column[self._histogram.bins(np.fmin(scores, np.inf))]
        return column, self._flags[column]

    def sums(self, rows: Chunk, column: Ints, flags: Floats) -> Floats:
        """By cluster, all that `estimates` needs. Column 0 has the events of the other model."""
        truth, weight = rows["truth"], rows["counted_weight"] * (column > 0)
        cell = column * len(Truth) + truth

        def summed(values: Array, among: Array | slice = slice(None)) -> Floats:
            return sum_into((CLUSTERS,), rows["cluster"][among], weight[among] * values)

        rare = np.flatnonzero((flags > 0) | (truth == Truth.FRAUD))  # No other event has a cost.
        fraud, flagged = truth[rare] == Truth.FRAUD, flags[rare]
        amount = rows["amount"][rare]
        amount = np.where(np.isnan(amount), self.view.typical_amounts[0, 1 * fraud], amount)
        price = {own: charge(p, np.ones(len(rare)), amount) for own, p in self._prices.items()}
        if_legit = flagged * price[FP] * (truth[rare] == Truth.LEGIT)
        cost = np.where(fraud, flagged * price[TP] + (1 - flagged) * price[FN], if_legit)
        return np.array(
            [
                *(summed(values[cell]) for values in self._influences),
                *(summed(values, rare) for values in (fraud * flagged, fraud, cost)),
                summed(truth <= Truth.FRAUD),
                summed(flags - self._rate),
            ]
        )

    def estimates(self, sums: Floats) -> dict[str, ClusteredEstimate]:
        auc, precision, caught, frauds, cost, labelled, surplus = sums

        def share(part: Floats, whole: Floats, by_column: Floats) -> ClusteredEstimate:
            # Whatever is flagged beyond the rate pushes the threshold up.
            value = float(ratio(part.sum(), whole.sum()))
            parts = part - value * whole - self._at_margin(by_column) * surplus
            return ClusteredEstimate(value, ratio(parts, whole.sum()))

        return {
            "roc_auc": ClusteredEstimate(float(roc_auc(self.view)[0]), auc),
            "average_precision": ClusteredEstimate(
                float(average_precision(self.view)[0]), precision
            ),
            "recall": share(caught, frauds, self.view.curve.tp[0]),
            "cost_per_event": share(cost, labelled, cost_curve(self.view)[0]),
        }

    def _at_margin(self, by_column: Floats) -> float:
        """How a sum over the flagged events grows with their weight, near the threshold."""
        rates = np.minimum(self._rate * np.array([1 - _NEAR, 1 + _NEAR]), 1)
        weights = rates * self.weight
        return float(np.diff(np.interp(rates, self._reached, by_column))[0] / np.diff(weights)[0])

    @cached_property
    def _prices(self) -> dict[Outcome, Price]:
        return prices(self.view.settings.cost)

    @cached_property
    def _influences(self) -> Floats:
        """What a unit of weight adds to ROC AUC and to average precision, by column and truth."""
        curve = self.view.curve
        fraud, legit, tp, fp = curve.fraud[0], curve.legit[0], curve.tp[0], curve.fp[0]
        frauds, legits, auc = tp[-1], fp[-1], roc_auc(self.view)[0]

        def further_down(values: Floats) -> Floats:
            return np.nan_to_num(ratio(fraud * values, (tp + fp) ** 2))[::-1].cumsum()[::-1]

        own_precision = curve.precision[0] - average_precision(self.view)[0]
        result = np.zeros((2, len(tp), len(Truth)))
        result[0, :, Truth.FRAUD] = ratio(1 - ratio(fp - legit / 2, legits) - auc, frauds)
        result[0, :, Truth.LEGIT] = ratio(ratio(tp - fraud / 2, frauds) - auc, legits)
        result[1, :, Truth.FRAUD] = ratio(own_precision + further_down(fp), frauds)
        result[1, :, Truth.LEGIT] = ratio(-further_down(tp), frauds)
        return np.nan_to_num(result).reshape(2, -1)


class Contest:
    """Two rankings over rows that have the scores `a` and `b`, of which one may be missing."""

    def __init__(self, sides: tuple[Ranking, Ranking], chunks: Iterable[Chunk]) -> None:
        self.sides = sides
        self._known = np.zeros((len(sides), _SUMS, CLUSTERS))
        self._supposed = np.zeros((len(Truth), len(_SUPPOSITIONS), *self._known.shape))
        self.alone = np.zeros((2, len(Truth)))
        """By side and truth: the weight that only this side flags."""
        self._lopsided = np.zeros(CLUSTERS)
        for rows in chunks:
            self._add(rows | {"truth": sides[0].view.policy.at_maturity(rows["truth"])})

    @property
    def labels_take_sides(self) -> bool:
        """Whether one model's flags lack labels more often than the other's, beyond chance."""
        lower, upper = ClusteredEstimate(self._lopsided.sum(), self._lopsided).interval(0.999)
        return not lower <= 0 <= upper

    def outcomes(self, unknown: Iterable[Truth]) -> Iterator[list[dict[str, ClusteredEstimate]]]:
        """Each side's figures, for each extreme that the events with these truths allow."""
        supposed = self._supposed[list(unknown)].sum(axis=0)
        for sums in self._known + supposed:
            yield [side.estimates(own) for side, own in zip(self.sides, sums, strict=True)]

    def _add(self, rows: Chunk) -> None:
        placed = [side.place(rows[name]) for side, name in zip(self.sides, "ab", strict=True)]
        ahead, truth = rows["counted_weight"] * (placed[0][1] - placed[1][1]), rows["truth"]
        for number, side in enumerate(self.sides):
            self._known[number] += side.sums(rows, *placed[number])
            own = np.maximum(-ahead if number else ahead, 0)
            self.alone[number] += np.bincount(truth, own, len(Truth))
        for unknown in (Truth.UNLABELLED, Truth.WITHHELD):
            if len(among := np.flatnonzero(truth == unknown)):
                own_rows = {name: column[among] for name, column in rows.items()}
                self._suppose(unknown, own_rows, [(c[among], f[among]) for c, f in placed])

    def _suppose(self, unknown: Truth, rows: Chunk, placed: list[tuple[Ints, Floats]]) -> None:
        lead = placed[0][1] - placed[1][1]
        for number, side in enumerate(self.sides):
            column, flags = placed[number]
            if unknown == Truth.UNLABELLED:
                flagged = rows["counted_weight"] * (column > 0) * flags / side.weight
                self._lopsided += (-1) ** number * np.bincount(rows["cluster"], flagged, CLUSTERS)
            as_it_is = side.sums(rows, column, flags)
            for case, is_fraud in enumerate(_SUPPOSITIONS):
                supposed = side.sums(rows | {"truth": 1 * is_fraud(lead, 0)}, column, flags)
                self._supposed[unknown, case, number] += supposed - as_it_is
