"""The one sequential test, and its counterpart for a recovery.

A change is a step in the log-odds of a share, in the logarithm of a loss, or in a mean. Each
period gives a likelihood ratio for it, and Shiryaev and Roberts's statistic sums these over every
possible start. Where nothing changes it grows by 1 a day on average, so its limit is simply a time
between false alarms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Floats

SIZES = np.array([0.2, 0.4, 0.8, 1.6])
"""The steps that are looked for. Any between them is found nearly as fast as by its own test."""
DECISIVE = 50.0
"""Log-likelihood ratios are cut off here, which keeps their running sums precise."""


class Family(NamedTuple):
    """An exponential family. `link` takes a mean to the scale on which changes are steps."""

    link: Callable[[Any], Any]
    mean: Callable[[Any], Any]
    cumulant: Callable[[Any], Any]
    variance: Callable[[Any], Any]
    """Of the mean."""

    def even(self, level: Any, size: Any) -> Any:
        """The mean that speaks neither for a step of this size from this level, nor against it.

        >>> MEAN.even(1, 4)
        3.0
        """
        return (self.cumulant(level + size) - self.cumulant(level)) / size


def _logit(share: Floats) -> Floats:
    share = np.minimum(np.maximum(share, 1e-12), 1 - 1e-12)
    return np.log(share / (1 - share))


SHARE = Family(
    _logit, lambda x: 1 / (1 + np.exp(-x)), lambda x: np.log1p(np.exp(x)), lambda p: p * (1 - p)
)
LOSS = Family(lambda loss: np.log(np.maximum(loss, 1e-300)), np.exp, np.exp, lambda loss: loss)
MEAN = Family(lambda mean: mean, lambda x: x, lambda x: x * x / 2, np.ones_like)


def shiryaev_roberts(start: Floats, ratios: Floats, chance: Floats) -> Floats:
    """The logarithm of `r = (r + chance) * exp(ratio)` after each period, along the first axis.

    >>> sums = shiryaev_roberts(np.array(0.0), np.log([2, 0.5]), np.ones(2))
    >>> np.exp(sums).round(9).tolist()
    [4.0, 2.5]
    """
    walk = np.cumsum(ratios, axis=0)
    beginnings = np.concatenate([start[None], np.log(chance + 1e-30) - (walk - ratios)])
    sums: Floats = walk + np.logaddexp.accumulate(beginnings, axis=0)[1:]
    return sums


def cusum(start: float, steps: Floats) -> Floats:
    """`s = max(0, s + step)` after each step.

    >>> cusum(1.0, np.array([1.0, -5.0, 2.0])).tolist()
    [2.0, 0.0, 2.0]
    """
    walk = start + np.cumsum(steps)
    return walk - np.minimum(np.minimum.accumulate(walk), 0)
