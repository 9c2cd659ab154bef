"""What a window's sums will come to, once all its labels are in."""

from dataclasses import dataclass

import numpy as np

from monitor.config.settings import Price
from monitor.data.arrays import Bools, Floats, Ints, ratio
from monitor.data.table import Table
from monitor.delays.cohorts import Kind
from monitor.delays.triangle import ONE_EACH, Stream, Triangle, priced

LEAST_KNOWN = 0.15
"""With less of a window's labels in, its oldest cohorts would speak for all of it."""
LABELS_PER_BLOCK = 20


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
class Window:
    triangle: Triangle
    rows: Bools
    settled: Table
    """The window's cells from before the triangle's oldest row."""

    def so_far(self, kind: Kind, price: Price = ONE_EACH) -> Estimate:
        stream = self.triangle.stream(kind, price)
        total, squares = stream.latest[self.rows].sum(), stream.squares[self.rows].sum()
        return Estimate(total, squares, stream.typical) + self._settled(kind, price)

    def known_share(self, kind: Kind) -> float:
        """NaN while there is no curve."""
        stream = self.triangle.stream(kind)
        exposure = self.triangle.stream(Kind.SEEN).latest * self.rows
        return self._share(stream.share, exposure, Kind.SEEN) if stream.has_curve else np.nan

    def develop(
        self, *kinds: Kind, price: Price = ONE_EACH, per: Kind = Kind.SEEN
    ) -> list[Estimate]:
        """Young cohorts are pooled in blocks, each scaled up by the share that it is known by.

        Sums developed together are first thinned to the pace of the slowest. Their ratio then
        compares the same cohorts, and a change in the volume of fraud does not move it.
        """
        streams = [self.triangle.stream(kind, price) for kind in kinds]
        everywhere = self.triangle.stream(per).latest
        exposure = everywhere * self.rows
        pace = np.min([stream.share for stream in streams], axis=0)
        priceless = any(np.isnan(stream.latest).any() for stream in streams)
        if priceless or not self._share(pace, exposure, per) >= LEAST_KNOWN:
            return [UNKNOWN] * len(kinds)
        informed = exposure * pace
        rate = min(float(ratio(s.latest.sum() / s.unit, s.share @ everywhere)) for s in streams)
        block = _blocks(informed * np.nan_to_num(rate), informed)
        scale = np.nan_to_num(ratio(np.bincount(block, exposure), np.bincount(block, informed)))
        factors = (scale[block] * np.nan_to_num(ratio(pace, s.share)) * self.rows for s in streams)
        return [
            _scaled(stream, factor) + self._settled(kind, price)
            for kind, stream, factor in zip(kinds, streams, factors, strict=True)
        ]

    def _share(self, share: Floats, exposure: Floats, per: Kind) -> float:
        settled = self._settled(per, ONE_EACH).total
        return float(ratio(share @ exposure + settled, exposure.sum() + settled))

    def _settled(self, kind: Kind, price: Price) -> Estimate:
        if not self.settled:
            return Estimate()
        values, squares = priced(self.settled.take(self.settled["kind"] == kind), price)
        stream = self.triangle.stream(kind, price)
        return Estimate(values.sum(), squares.sum() * stream.unit / stream.typical)


def _blocks(labels: Floats, informed: Floats) -> Ints:
    """Each row's block, from the labels to be expected in it. Youngest first, a block holds as
    many as all before it: short enough to follow a change, long enough to be scaled up."""
    before = labels.cumsum() - labels
    block: Ints = np.log2(1 + before / LABELS_PER_BLOCK).astype(np.intp)
    return block.clip(max=block[informed > 0].max(initial=0))


def _scaled(stream: Stream, factor: Floats) -> Estimate:
    final = factor * stream.latest
    sampling = np.square(factor) @ stream.squares * stream.unit / stream.typical
    # A rung of the curve carries the rows that have not climbed it yet.
    carried = final[:, None] * ~stream.seen[:, 1:]
    of_curve = (carried.sum(axis=0) * (carried * stream.curve_variance).sum(axis=0)).sum()
    return Estimate(final.sum(), sampling + of_curve, stream.unit * factor.max(initial=1))
