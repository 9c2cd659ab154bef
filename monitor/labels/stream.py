"""One sum of a run-off triangle, by row and lag, and the delay curve that it shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.arrays import Bools, Floats, Ints, quotient, ratio
from monitor.time import DAY, WEEK

ENOUGH_FOR_A_CURVE = 10
"""Independent labels in mature cohorts."""
_RECENT_CYCLES = 8
_RESTING, _STANDARD_ERRORS = 0.7, 4
"""A feed rests in a part of its cycle that gets less than this share of the usual labels, by more
than chance explains."""


@dataclass(frozen=True)
class Stream:
    """One sum, such as the weight or the cost of misses, as it grows with label age."""

    arrived: Floats
    """By row and lag."""
    squares: Floats
    """By row: the sum of the squared terms."""
    step: int
    counts: "Stream | None" = None
    """Of a priced stream: the number of its labels, which shows better when they come."""

    def __add__(self, other: "Stream") -> "Stream":
        counts = max(self, other, key=lambda own: len(own.spikes))
        return Stream(self.arrived + other.arrived, self.squares + other.squares, self.step, counts)

    def __sub__(self, part: "Stream") -> "Stream":
        return Stream(self.arrived - part.arrived, self.squares - part.squares, self.step)

    @cached_property
    def known(self) -> Floats:
        """By row and lag: the sum so far. Past a row's own age it stays level."""
        return self.arrived.cumsum(axis=1).clip(min=0)

    @property
    def latest(self) -> Floats:
        return self.known[:, -1]

    @cached_property
    def age(self) -> Ints:
        rows, lags = self.arrived.shape
        return np.arange(rows).clip(max=lags - 1)

    @cached_property
    def seen(self) -> Bools:
        return np.arange(self.arrived.shape[1]) <= self.age[:, None]

    @cached_property
    def period(self) -> int:
        """Rows this far apart see labels at the same ages: more than 1 for a feed that rests at
        night or at weekends."""
        rows, arrivals = len(self.age), self._arrivals
        for cycle, part in (WEEK, DAY), (DAY, self.step):
            period = cycle // self.step
            if period > 1 and rows >= 2 * period:
                cycles = min(rows // period, _RECENT_CYCLES)
                parts = arrivals[: cycles * period].reshape(cycles, cycle // part, -1)
                by_part, usual = np.median(parts.sum(axis=2), axis=0), parts.sum(axis=2).mean()
                error = np.sqrt(max(usual, 0) / cycles)
                if by_part.min() < _RESTING * usual - _STANDARD_ERRORS * error:
                    return period
        return 1

    @cached_property
    def cycle(self) -> int:
        """The period or, for batches that are further apart, such as monthly, their distance."""
        return round(np.diff(self._batches).mean()) if len(self._batches) else self.period

    @property
    def mean_curve(self) -> Floats:
        """By lag."""
        curve: Floats = self.curve[: self.cycle].mean(axis=0)
        return curve

    @cached_property
    def curve(self) -> Floats:
        """By row and lag: the share of the final sum that is known by then (the chain ladder)."""
        before, after = self._ladder
        back = np.c_[quotient(before, after, 1.0), np.ones(self.cycle)]
        return self._by_row(back[:, ::-1].cumprod(axis=1)[:, ::-1])

    @cached_property
    def curve_variance(self) -> Floats:
        """By row and lag: the variance of the logarithm of the rung to the next lag."""
        before, after = self._ladder
        return self._by_row(self.unit * quotient(abs(after - before), before * after))

    @cached_property
    def has_curve(self) -> bool:
        """Until cohorts have matured, nothing says how much is still to come."""
        mature = self.latest[self.arrived.shape[1] - 1 :]
        return len(mature) >= self.cycle and mature.sum() >= ENOUGH_FOR_A_CURVE * self.unit

    @cached_property
    def share(self) -> Floats:
        """By row: the share of the final sum that can be taken as known now."""
        if not self.has_curve:
            return self.seen[:, -1].astype(float)
        return self.curve[np.arange(len(self.age)), self.age]

    @cached_property
    def typical(self) -> float:
        """The size of one term, weighted by size. 1 if there is none."""
        size = float(ratio(self.squares.sum(), self.latest.sum()))
        return size if size > 0 else 1.0

    @cached_property
    def unit(self) -> float:
        """Variance over mean. Above `typical` where one card's labels come together."""
        reached = self.curve[np.arange(len(self.age)), self.age][:, None]
        parts = quotient(np.diff(self.curve, prepend=0), reached).clip(0, 1) * self.seen
        arrived = np.diff(self.even, prepend=0) if len(self._batches) else self.arrived
        expected = self.even[:, -1:] * parts
        spread = ratio(np.square(arrived - expected).sum(), (expected * (1 - parts)).sum())
        return float(np.fmax(spread, self.typical))

    @cached_property
    def _arrivals(self) -> Floats:
        """By how many steps ago they came: the number of labels."""
        rows, lags = self.arrived.shape
        ago = np.maximum(np.arange(rows)[:, None] - np.arange(lags), 0)
        return np.bincount(ago.ravel(), self.arrived.ravel(), rows) / self.typical

    @cached_property
    def spikes(self) -> Ints:
        """How many steps ago each batch came, if most labels come in a few."""
        if self.counts:
            return self.counts.spikes
        arrivals = self._arrivals
        spikes = np.flatnonzero(arrivals > max(3 * arrivals.mean(), ENOUGH_FOR_A_CURVE))
        return spikes if 2 * arrivals[spikes].sum() > arrivals.sum() else spikes[:0]

    @cached_property
    def _batches(self) -> Ints:
        """The same, if they come at regular gaps of over a week."""
        gaps = np.diff(self.spikes)
        regular = len(gaps) > 1 and gaps.min() > max(WEEK / self.step, 0.8 * gaps.max())
        return self.spikes if regular else gaps[:0]

    @cached_property
    def even(self) -> Floats:
        """`known`, as if batches came exactly a cycle apart. Each row stands for the one that was
        as old at its first batch."""
        if not len(batches := self._batches):
            return self.known
        rows, lags = self.known.shape
        ago = np.arange(rows)
        real = np.r_[batches, batches[-1] + self.cycle * (1 + ago)]
        number, rest = np.divmod(np.maximum(ago - batches[0], 0), self.cycle)
        row = np.where(ago < batches[0], ago, real[number] + rest)
        moment = np.minimum(row, real[number + 1])
        lag = row[:, None] - moment[np.maximum(ago[:, None] - np.arange(lags), 0)]
        lag[:, -1] = lags - 1
        even: Floats = (row < rows)[:, None] * self.known[
            row.clip(max=rows - 1)[:, None], lag.clip(0, lags - 1)
        ]
        return even

    @cached_property
    def _ladder(self) -> tuple[Floats, Floats]:
        """By phase: the sums at each lag and at the next, over the rows seen at both."""
        both = self.seen[:, 1:]
        before, after = self.even[:, :-1] * both, self.even[:, 1:] * both
        return by_phase(before, self.cycle).sum(axis=0), by_phase(after, self.cycle).sum(axis=0)

    def _by_row(self, by_phase: Floats) -> Floats:
        return by_phase[np.arange(len(self.age)) % self.cycle]


def by_phase(rows: Floats, period: int) -> Floats:
    """Rows as (cycle, phase, lag), padded with zeros."""
    padded = np.concatenate([rows, np.zeros((-len(rows) % period, rows.shape[1]))])
    return padded.reshape(-1, period, rows.shape[1])
