"""The one sequential test, and its counterpart for a recovery.

A change is a step in the log-odds of a share, in the logarithm of a loss, or in a mean. Each
period gives a likelihood ratio for it, and Shiryaev and Roberts's statistic sums these over every
possible start. Where nothing changes it grows by 1 a day on average, so its limit is simply a time
between false alarms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from monitor.arrays import Array, Floats, log_odds

SIZES = np.array([0.2, 0.4, 0.8, 1.6])
"""The steps that are looked for. Any between them is found nearly as fast as by its own test."""
DECISIVE = 50.0
"""Log-likelihood ratios are cut off here, which keeps their running sums precise."""
_RUN = 12
"""The product of so many likelihood ratios is within a float's range."""
_SO_FAR = np.tri(_RUN)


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


SHARE = Family(
    log_odds, lambda x: 1 / (1 + np.exp(-x)), lambda x: np.log1p(np.exp(x)), lambda p: p * (1 - p)
)
LOSS = Family(lambda loss: np.log(np.maximum(loss, 1e-300)), np.exp, np.exp, lambda loss: loss)
MEAN = Family(lambda mean: mean, lambda x: x, lambda x: x * x / 2, np.ones_like)


def divergence(share: Array, usual: Array | float) -> Floats:
    """Kullback and Leibler's, in nats: the evidence of each event for this share."""
    return np.asarray(
        scipy.special.rel_entr(share, usual) + scipy.special.rel_entr(1 - share, 1 - usual)
    )


def shiryaev_roberts(start: Floats, ratios: Floats, chance: Floats) -> Floats:
    """The logarithm of `r = (r + chance) * exp(ratio)` after each period, along the first axis.

    >>> sums = shiryaev_roberts(np.array(0.0), np.log([2, 0.5]), np.ones(2))
    >>> np.exp(sums).round(9).tolist()
    [4.0, 2.5]
    """
    periods, length = len(ratios), min(len(ratios), _RUN)
    steps, chances = runs = np.zeros((2, -(-periods // length), length, start.size))
    for own, values in zip(runs, (ratios, chance), strict=True):
        own.reshape(-1, *start.shape)[:periods] = values
    # Sums of logarithms are slow. So each run is summed plainly, as if it began at 0,
    so_far = _SO_FAR[:length, :length]
    walk = so_far @ steps
    within = np.log(so_far @ ((chances + 1e-30) * np.exp(steps - walk)))
    # and only what one run hands on to the next is summed in logarithms.
    before = walk[:, -1].cumsum(axis=0) - walk[:, -1]
    ends = np.concatenate([start.reshape(1, -1), within[:-1, -1] - before[:-1]])
    handed = (np.logaddexp.accumulate(ends) + before)[:, None]
    apart = np.minimum(np.abs(handed - within), DECISIVE)
    sums: Floats = walk + np.maximum(handed, within) + np.log1p(np.exp(-apart))
    return sums.reshape(-1, *start.shape)[:periods]


def cusum(start: float, steps: Floats) -> Floats:
    """`s = max(0, s + step)` after each step.

    >>> cusum(1.0, np.array([1.0, -5.0, 2.0])).tolist()
    [2.0, 0.0, 2.0]
    """
    walk = start + np.cumsum(steps)
    return walk - np.minimum(np.minimum.accumulate(walk), 0)
