"""How river's Page-Hinkley test is set up to find a jump in a sequence of samples.

Its `delta` is the level that speaks neither for a jump nor against it. Its `threshold` comes from
the false-alarm budget and from the noise of the samples so far, so there is nothing to tune.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.alerts.blocks import Column
from monitor.data.arrays import Floats, ratio
from monitor.data.time import DAY, HOUR

_GROUP_FRAUDS = 32
"""Noise is measured between groups this large, so that a burst falls within one."""
_USUAL_BURST, _USUAL_LOG_VARIANCE, _USUAL_GROUPS = 4.0, 1.2, 4
_EVIDENCE = 7.0, 16.0
"""The range of the log-likelihood ratio that an alarm needs."""


class Setup(NamedTuple):
    delta: float
    threshold: float
    until: float
    """The event time up to which it applies."""


@dataclass(frozen=True)
class Jump:
    alert: str
    harm: Column
    per: Column
    """What the harm is divided by for testing."""
    exposure: Column
    """And for people."""
    factors: tuple[float, ...]
    """The changes in recall, or in cost, that are looked for."""
    brief_factors: tuple[float, ...]
    """Smaller ones, which a daily cycle could cause. They apply among samples within an hour."""

    @property
    def is_share(self) -> bool:
        return self.harm == Column.MISSES

    def level(self, sums: Floats) -> float:
        return float(ratio(sums[self.harm], sums[self.exposure]))

    def matters(self, before: Floats, after: Floats) -> bool:
        usual = self.level(before)
        return self.level(after) > (usual + 0.02 if self.is_share else usual * 1.25)

    def values(self, samples: Floats, reference: Floats, factor: float = 1.0) -> Floats:
        """What is tested. For costs it is a logarithm, so that no single loss can raise an alarm.
        A sample that says nothing, for lack of weight or amounts, counts as an average one."""
        usual = float(ratio(reference[:, self.harm].sum(), reference[:, self.per].sum()))
        value = ratio(samples[:, self.harm], samples[:, self.per])
        value = np.where(np.isnan(value), usual, value)
        return value if self.is_share else np.log1p(factor * ratio(value, usual))

    def tests(self, reference: Floats, frauds: int, days_per_false_alarm: float) -> list[Setup]:
        """`frauds` is the number in one sample."""
        values, time = self.values(reference, reference), reference[:, Column.TIME]
        if np.isnan(values).any():
            return []
        ends = dict.fromkeys(self.factors, np.inf)
        if time[-1] - time[0] <= HOUR:
            ends |= dict.fromkeys(self.brief_factors, time[0] + HOUR)
        days = max(time[-1] - time[0], 1) / DAY
        chances = len(values) / days * days_per_false_alarm * max(len(ends), 1)
        evidence = float(np.clip(np.log(chances) - 1, *_EVIDENCE))
        tests = []
        for factor, until in ends.items():
            if self.is_share:
                delta, slope = _share_step(values, frauds, factor)
            else:
                delta = float(np.mean(self.values(reference, reference, factor) - values)) / 2
                slope = 2 * delta / _variance(values, frauds, _USUAL_LOG_VARIANCE / frauds)
            tests.append(Setup(delta, evidence / slope, until))
        return tests


def _share_step(misses: Floats, frauds: int, factor: float) -> tuple[float, float]:
    """The binomial log-likelihood ratio of a sample is `slope * (misses - mean - delta)`."""
    usual = (misses.sum() + 0.25) / (len(misses) + 0.5)
    fallen = 1 - (1 - usual) * factor
    step = np.log(fallen / usual / factor)
    plain = usual * (1 - usual) / frauds
    burst = max(1.0, _variance(misses, frauds, _USUAL_BURST * plain) / plain)
    return float(-np.log(factor) / step - usual), float(step * frauds / burst)


def _variance(values: Floats, frauds: int, usual: float) -> float:
    """What one sample adds to the variance of a long sum, taken high while there are few.
    It comes from differences between neighbours, which a jump hardly affects."""
    size = -(-_GROUP_FRAUDS // frauds)
    sums = values[len(values) % size :].reshape(-1, size).sum(axis=1)
    squares, groups = np.sum(np.diff(sums) ** 2) / 2 / size, len(sums) - 1 + _USUAL_GROUPS
    return float((squares + _USUAL_GROUPS * usual) / groups * (1 + 4 / groups))


JUMPS = (
    Jump("cost_rise", Column.COST, Column.LABELLED, Column.LABELLED, (), (2.0,)),
    # Fraud's share of the traffic has a daily cycle, which the cost per fraud is free of.
    Jump("cost_rise", Column.COST, Column.FRAUDS, Column.LABELLED, (3.0,), ()),
    Jump("recall_drop", Column.MISSES, Column.FRAUDS, Column.FRAUDS, (0.2, 0.5), (0.75,)),
)
