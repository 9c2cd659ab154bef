"""What a window's sums will come to, once all its labels are in."""

from dataclasses import dataclass, field

import numpy as np

from monitor.arrays import Bools, Floats, Ints, quotient, ratio
from monitor.config.settings import Price
from monitor.labels.stream import Stream
from monitor.labels.triangle import ONE_EACH, Triangle, priced
from monitor.metrics.bursts import Dispersion
from monitor.summaries.cohort_grid import STEPS_PER_MATURITY, finest_step
from monitor.summaries.table import Table
from monitor.summaries.tables.cohorts import Count
from monitor.time import UNDATED

LEAST_KNOWN = 0.15
"""With less of a window's labels in, its oldest cohorts would speak for all of it."""
LEAST_MATURE = 0.8
"""The same, where labels are too few for a curve, so that only mature cohorts count."""
MOST_BLIND = 0.2
"""The share of a window's time that may be without any word from the labels."""
LABELS_PER_BLOCK = 40
UNSEEN_SPREAD = 0.08
"""How far, as a standard deviation, what is still to come may stray from what has come. The
youngest cohorts are known only by older ones, and fraud varies from day to day."""


@dataclass(frozen=True)
class Estimate:
    total: float = 0.0
    variance: float = 0.0
    unit: float = 0.0
    """What one more label would add."""

    def __add__(self, other: "Estimate") -> "Estimate":
        unit = max(self.unit, other.unit)
        return Estimate(self.total + other.total, self.variance + other.variance, unit)


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class CohortWindow:
    triangle: Triangle
    rows: Bools
    settled: Table = field(default_factory=Table)
    """The window's cells from before the triangle's oldest row."""
    start: int = UNDATED
    end: int = UNDATED
    bursts: Dispersion = field(default_factory=Dispersion)
    dispersion: float = 1.0
    """The one of `bursts` that belongs to the figure at hand."""

    def so_far(self, kind: Count, price: Price = ONE_EACH) -> Estimate:
        stream = self.triangle.stream(kind, price)
        total, squares = stream.latest[self.rows].sum(), stream.squares[self.rows].sum()
        return Estimate(
            total, squares * self.dispersion, stream.typical * self.dispersion
        ) + self._settled(kind, price)

    def known_share(self, kind: Count) -> float:
        """NaN while there is no curve."""
        stream = self.triangle.stream(kind)
        exposure = self.triangle.stream(Count.SEEN).latest * self.rows
        return self._share(stream.share, exposure, Count.SEEN) if stream.has_curve else np.nan

    def develop(
        self, *kinds: Count, price: Price = ONE_EACH, per: Count = Count.SEEN
    ) -> list[Estimate]:
        """Young cohorts are pooled in blocks, each scaled up by the share that it is known by.

        Sums developed together are first thinned to the pace of the slowest. Their ratio then
        compares the same cohorts, and a change in the volume of fraud does not move it.
        """
        if self.so_far(per).total == 0:
            return [Estimate()] * len(kinds)
        streams = [self.triangle.stream(kind, price) for kind in kinds]
        everywhere = self.triangle.stream(per).latest
        exposure = everywhere * self.rows
        pace = np.min([stream.share for stream in streams], axis=0)
        priceless = any(np.isnan(stream.latest).any() for stream in streams)
        least = LEAST_KNOWN if all(stream.has_curve for stream in streams) else LEAST_MATURE
        if priceless or not self._share(pace, exposure, per) >= least:
            return [UNKNOWN] * len(kinds)
        informed = exposure * pace
        rate = min(float(ratio(s.latest.sum() / s.unit, s.share @ everywhere)) for s in streams)
        block = _blocks(informed * np.nan_to_num(rate), informed)
        scale = quotient(np.bincount(block, exposure), np.bincount(block, informed))
        factors = (scale[block] * quotient(pace, s.share) * self.rows for s in streams)
        return [
            _scaled(stream, factor, self._unit(stream)) + self._settled(kind, price)
            for kind, stream, factor in zip(kinds, streams, factors, strict=True)
        ]

    def _share(self, share: Floats, exposure: Floats, per: Count) -> float:
        settled = self._settled(per, ONE_EACH).total
        return float(ratio(share @ exposure + settled, exposure.sum() + settled))

    def _settled(self, kind: Count, price: Price) -> Estimate:
        if not self.settled:
            return Estimate()
        values, squares = priced(self.settled.take(self.settled["kind"] == kind), price)
        stream = self.triangle.stream(kind, price)
        return Estimate(values.sum(), squares.sum() * self._unit(stream) / stream.typical)

    def _unit(self, stream: Stream) -> float:
        """The stream's own shows only the bursts whose labels come together."""
        return max(stream.unit, stream.typical * self.dispersion)


def window_of(triangle: Triangle, length: int, earliest: int, end: int) -> CohortWindow | None:
    """None if it is empty, or if the labels have said nothing about too much of it."""
    step, oldest, cells = triangle.step, triangle.cohorts[-1], triangle.cells
    edge = step
    if end - length < oldest:
        edge = max(step, finest_step(length, STEPS_PER_MATURITY))
    start = max((end - length) // edge * edge, earliest)
    rows = triangle.between(start, end + 1)
    # The cohort that is still open is never read.
    unread = max(end - triangle.now, 0) // step + 1 + (rows & ~triangle.usable).sum()
    if unread * step > MOST_BLIND * (end - start):
        return None
    settled = cells.take((cells["cohort"] >= start) & (cells["cohort"] < oldest))
    window = CohortWindow(triangle, rows, settled, start, end)
    return window if window.so_far(Count.SEEN).total > 0 else None


def _blocks(labels: Floats, informed: Floats) -> Ints:
    """Each row's block, from the labels to be expected in it. Youngest first, a block holds as
    many as all before it: short enough to follow a change, long enough to be scaled up."""
    before = labels.cumsum() - labels
    block: Ints = np.log2(1 + before / LABELS_PER_BLOCK).astype(np.intp)
    return block.clip(max=block[informed > 0].max(initial=0))


def _scaled(stream: Stream, factor: Floats, unit: float) -> Estimate:
    final = factor * stream.latest
    sampling = np.square(factor) @ stream.squares * unit / stream.typical
    # A rung of the curve carries the rows that have not climbed it yet.
    carried = final[:, None] * ~stream.seen[:, 1:]
    of_curve = (carried.sum(axis=0) * (carried * stream.curve_variance).sum(axis=0)).sum()
    unseen = (UNSEEN_SPREAD * (final - stream.latest * (factor > 0)).sum()) ** 2
    variance = sampling + of_curve + unseen
    return Estimate(final.sum(), variance, unit * factor.max(initial=1))
