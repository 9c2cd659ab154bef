"""Histograms as matrices: a row for each series, a column for each bin from the highest score."""

from functools import cached_property

import numpy as np

from monitor.arrays import Bools, Floats, Ints, changes, ratio, sum_into
from monitor.events.batch import Truth
from monitor.summaries.scale import score_of
from monitor.summaries.table import Table


class Curve:
    """Column k stands for flagging the k highest bins, so column 0 is empty and flags nothing.
    Shorter rows are padded with empty bins."""

    def __init__(self, scores: Table, series: int) -> None:
        self._scores, self._bins = scores, dict[tuple[str, Truth | None], Floats]()
        self.sizes = np.zeros(series, np.intp)
        self._place = np.zeros(0, np.intp)
        if scores:
            owner, low = scores["series"], scores["low"]
            new_series = changes(owner)
            opens_bin = new_series | changes(low)
            self.sizes = np.bincount(owner[opens_bin], minlength=series)
            number: Ints = np.cumsum(opens_bin)
            from_lowest = number - np.maximum.accumulate(number * new_series)
            self._place = owner * (self.sizes.max() + 1) + self.sizes[owner] - from_lowest
        self.shape = (series, int(self.sizes.max()) + 1)

    def bins(self, column: str, truth: Truth | None = None) -> Floats:
        """One sum in each bin, for one truth or for all."""
        if not self._scores:
            return np.zeros(self.shape)
        if (column, truth) not in self._bins:
            rows = slice(None) if truth is None else np.flatnonzero(self._scores["truth"] == truth)
            values = self._scores[column][rows]
            self._bins[column, truth] = sum_into(self.shape, self._place[rows], values)
        return self._bins[column, truth]

    def _edge(self, key: str) -> Floats:
        edge = np.full(self.shape, np.nan)
        if self._scores:
            edge.ravel()[self._place] = score_of(self._scores[key])
        return edge

    @cached_property
    def lowest(self) -> Floats:
        """The lowest score in each bin: the threshold that flags it."""
        return self._edge("low")

    @cached_property
    def highest(self) -> Floats:
        return self._edge("high")

    @cached_property
    def mixed(self) -> Bools:
        """Bins with several scores, whose order inside is lost. The others are true ties."""
        return self.lowest < self.highest

    @property
    def fraud(self) -> Floats:
        return self.bins("weight", Truth.FRAUD)

    @property
    def legit(self) -> Floats:
        return self.bins("weight", Truth.LEGIT)

    @property
    def withheld(self) -> Floats:
        return self.bins("weight", Truth.WITHHELD)

    @cached_property
    def stopped(self) -> Bools:
        """The highest bins, down to where labels begin to outweigh what is withheld."""
        edge = (self.withheld - self.fraud - self.legit).cumsum(axis=1).argmax(axis=1)
        stopped: Bools = np.arange(self.shape[1]) <= edge[:, None]
        return stopped

    @cached_property
    def tp(self) -> Floats:
        return self.fraud.cumsum(axis=1)

    @cached_property
    def fp(self) -> Floats:
        return self.legit.cumsum(axis=1)

    @property
    def all_fraud(self) -> Floats:
        return self.tp[:, -1]

    @property
    def all_legit(self) -> Floats:
        return self.fp[:, -1]

    @cached_property
    def recall(self) -> Floats:
        return ratio(self.tp, self.all_fraud[:, None])

    @cached_property
    def false_positive_rate(self) -> Floats:
        return ratio(self.fp, self.all_legit[:, None])

    @cached_property
    def precision(self) -> Floats:
        return ratio(self.tp, self.tp + self.fp)

    @cached_property
    def flag_rate(self) -> Floats:
        """The share of all scored traffic that is flagged, labelled or not."""
        flagged = self.bins("weight").cumsum(axis=1)
        return ratio(flagged, flagged[:, -1:])
