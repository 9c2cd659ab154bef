"""One model's cohorts by label age, as they were known at one moment: a run-off triangle.

Row 0 is the latest whole cohort. Row i has been seen at lags 0 to i. The last lag is maturity.
"""

from dataclasses import replace

import numpy as np

from monitor.arrays import Bools, Floats, quotient
from monitor.config.settings import Price
from monitor.labels.stream import Stream
from monitor.metrics.cost import charge, squared_charge, typical_amount
from monitor.summaries.table import Table
from monitor.summaries.tables.cohorts import Count

ONE_EACH = Price(fixed=1)


class Triangle:
    def __init__(self, cells: Table, *, start: int, now: int, step: int, lags: int) -> None:
        """`start` and `now` are on the grid. Nothing that came at or after `now` is read."""
        self.now, self.step, self.lags = now, step, lags
        self.cohorts = np.arange(now - step, start - 1, -step)
        """When each row starts."""
        self.cells = cells
        self._row = (now - 1 - cells["cohort"]) // step
        self._streams: dict[tuple[Count, Price], Stream] = {}
        self.usable = np.ones(len(self.cohorts), bool)
        undated = self._sum(Count.UNDATED, ONE_EACH).latest
        if undated.any():
            frauds = (self._sum(Count.MISSED, ONE_EACH) + self._sum(Count.CAUGHT, ONE_EACH)).latest
            self.leave_out(undated > 0.1 * frauds)

    def between(self, start: int, end: int) -> Bools:
        """The rows that have any part of this time."""
        return (self.cohorts + self.step > start) & (self.cohorts < end)

    def leave_out(self, rows: Bools) -> None:
        self.usable &= ~rows
        self._streams.clear()

    def stream(self, kind: Count, price: Price = ONE_EACH) -> Stream:
        """All NaN if the price needs amounts and none is known."""
        if (kind, price) not in self._streams:
            counts = None if price == ONE_EACH else self.stream(kind)
            self._streams[kind, price] = replace(self._sum(kind, price), counts=counts)
        return self._streams[kind, price]

    def _sum(self, kind: Count, price: Price) -> Stream:
        rows = len(self.cohorts)
        chosen = np.flatnonzero((self.cells["kind"] == kind) & (self.cells["known"] < self.now))
        chosen = chosen[self._row[chosen] < rows]
        chosen = chosen[self.usable[self._row[chosen]]]
        cells, row = self.cells.take(chosen), self._row[chosen]
        lag = np.minimum(cells["known"] // self.step - cells["cohort"] // self.step, self.lags - 1)
        values, squares = priced(cells, price)
        arrived = np.bincount(row * self.lags + lag, values, rows * self.lags).astype(float)
        by_row = np.bincount(row, squares, rows).astype(float)
        return Stream(arrived.reshape(rows, self.lags), np.maximum(by_row, 0), self.step)


def priced(cells: Table, price: Price) -> tuple[Floats, Floats]:
    """Each cell's sum of charges, and of their squares."""
    weight, unpriced = cells["weight"], cells["unpriced"]
    priced_weight = (weight - unpriced).sum()
    typical = typical_amount(cells["amount"].sum(), priced_weight)
    # A reversal leaves a negative cell, which takes its missing amounts back too.
    amount = cells["amount"] + np.where(unpriced != 0, unpriced * typical, 0)
    scale = quotient(weight.sum(), priced_weight, 1.0)
    squares = squared_charge(
        price, cells["weight2"], scale * cells["weight2_amount"], scale * cells["amount2"]
    )
    return charge(price, weight, amount), squares
