"""How a model's labels of one kind have been coming, and how many are due by a later moment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from monitor.arrays import Floats, Ints, quotient
from monitor.labels.delays import Delays
from monitor.labels.shortfall import SCARCE, dispersion, shortfall
from monitor.summaries.table import Table
from monitor.summaries.tables.cohorts import Count

_RECENT_PAUSES = 9


@dataclass(frozen=True)
class Traffic:
    """One model's predictions by cohort, and the labels that they got."""

    delays: Delays
    model: str
    cells: Table
    maturity: int

    @cached_property
    def cohorts(self) -> Ints:
        return np.unique(self.cells["cohort"])

    @cached_property
    def volume(self) -> Floats:
        return self.by_cohort(self.cells.take(self.cells["kind"] == Count.SEEN))

    def by_cohort(self, cells: Table) -> Floats:
        cohort = np.searchsorted(self.cohorts, cells["cohort"])
        return np.bincount(cohort, cells["weight"], len(self.cohorts)).clip(min=0.0)

    def labels(self, kind: Count) -> tuple[Table, int]:
        """Its cells, and by how much they were put off: labels that do not show when they came
        are only due at maturity."""
        own, step = self.cells.take(self.cells["kind"] == kind), self.delays.step
        undated = not self.delays.has_ages or (self.cells["kind"] == Count.UNDATED).any()
        ageless = undated and kind != Count.FLAGGED and np.array_equal(own["known"], own["cohort"])
        wait = int(ageless) * -(-self.maturity // step) * step
        return own.with_keys(known=own["known"] + wait), wait


class Flow:
    """As it stood at the last arrival before `at`, with the rate of the cohorts before `until`."""

    def __init__(self, traffic: Traffic, kind: Count, at: int, until: int) -> None:
        delays, self.cohorts = traffic.delays, traffic.cohorts
        self.traffic, self.kind = traffic, kind
        self._cells, self._wait = traffic.labels(kind)
        heard = np.unique(self._cells["known"][self._cells["known"] < at]) + delays.step
        self.at = int(heard[-1]) if len(heard) else at
        pauses = np.diff(heard, prepend=self.cohorts[0] + self._wait)[-_RECENT_PAUSES:]
        self._curve, whole_from = np.ones(1), delays.start_of(traffic.model)
        if not self._wait and (triangle := delays.triangle(traffic.cells, whole_from, self.at)):
            # At the ages that few cohorts have reached, one burst would bend the whole curve.
            curve = triangle.stream(kind).mean_curve[: 1 + len(triangle.cohorts) * 3 // 4]
            self._curve = quotient(curve, curve[-1], 1.0).clip(max=1)
        pause = int(np.median(pauses)) - delays.step if len(pauses) else 0
        self.most = self.share(self.at + max(pause, 0)) * (self.cohorts < self.at)
        """The most that can be in by then. After a batch, more is known than the curve says."""
        self.whole = (self.cohorts >= whole_from) | (whole_from >= until)
        """The cohorts whose labels were read from the start, or all if there are none."""
        usual = (self.cohorts < until) & self.whole
        known, exposure = self.known(self.at) * usual, traffic.volume * self.most * usual
        # In thin traffic a burst would pass for a busy hour, if it counted as traffic itself.
        self.total, self.unit = float(known.sum()), dispersion(known, exposure - known * self.most)
        self.final = traffic.volume * quotient(known.sum(), exposure.sum())
        """By cohort: how many it will get at the usual rate."""

    def known(self, at: int) -> Floats:
        return self.traffic.by_cohort(self._cells.take(self._cells["known"] < at))

    def share(self, at: int) -> Floats:
        """By cohort: how much of its labels is due by then."""
        age = (at - self._wait - 1 - self.cohorts) // self.traffic.delays.step
        return np.where(age < 0, 0, self._curve[age.clip(0, len(self._curve) - 1)])

    @property
    def arrivals(self) -> Table:
        """By `known`."""
        return self._cells.take(self._cells["known"] < self.at).summed("known")

    def exposure(self, times: Ints) -> Floats:
        """By each of the times: the predictions so far, each with the share that is due."""
        lags = self._wait + self.traffic.delays.step * np.arange(len(self._curve))
        volume = np.r_[0, self.traffic.volume.cumsum()]
        made: Floats = volume[np.searchsorted(self.cohorts, times[:, None] - lags)]
        return made @ np.diff(self._curve, prepend=0)

    def since(self, until: int) -> tuple[Floats, Floats]:
        """By cohort: the share of its labels that has fallen due since, and how many came."""
        due = np.maximum(self.share(until) - self.most, 0)
        return due, self.known(until) - self.known(self.at)

    def shortfall(self, came: ArrayLike, expected: ArrayLike, below: float = SCARCE) -> float:
        """The strongest evidence, if there are several counts."""
        return float(shortfall(came, expected, self.total, below).max()) / self.unit
