"""Whether far fewer labels came than were to be expected, and not by chance."""

import numpy as np
from numpy.typing import ArrayLike

from monitor.arrays import Floats, quotient

CERTAIN = 12.0
"""Evidence, as a log-likelihood ratio, that chance gives about once in a million times."""
LIKELY = 5.0
"""Enough to choose between two causes of what is certain: wrong less than once in 150 times."""
SUSPECT = 2.5
"""Enough to wait or to widen an interval, which costs little, or where chance has one try."""
SCARCE = 0.2
"""Less than this share of the usual is as good as none."""
THINNED = 0.7
"""A feed that keeps more of its rate than this may only be having a quiet spell."""
WOBBLE = 0.05
"""How far the level of a count strays, beyond chance."""
LUCK = 100
"""So many in a row, with none of the other kind, is more than a good model's luck."""
_FEW_BURSTS = 10
"""So few periods with labels cannot show that these come in bursts."""


def shortfall(
    came: ArrayLike, expected: ArrayLike, learned_from: ArrayLike, below: float = SCARCE
) -> Floats:
    """The evidence that the rate is lower than among the labels that the expectation was learned
    from. 0 unless it is under the share `below`. Divide it by the `dispersion`.

    >>> shortfall(0, 20, learned_from=[1000, 2]).round().tolist()
    [20.0, 5.0]
    """
    came, expected, past = np.broadcast_arrays(np.maximum(came, 0), expected, learned_from)
    pooled = quotient(came + past, expected + past)
    logs = np.log(np.maximum([quotient(came, pooled * expected), pooled], np.finfo(float).tiny))
    return np.where(came < below * expected, came * logs[0] - past * logs[1], 0.0)


def stayed_level(
    came: Floats,
    expected: Floats,
    gain: Floats,
    learned_from: Floats | float,
    unit: float,
    blur: float = 0,
) -> Floats:
    """The evidence that a count is as expected, and not greater by `gain`. `unit` is its
    dispersion, and `blur` any further error of the expectation."""
    level = np.maximum(expected, (expected + came) / 2)  # The past may have been low by chance.
    chance = unit * (level + 1) * (1 + level / (learned_from + 1))
    # A count that is far from both is no further evidence for the nearer one.
    short = np.clip(gain / 2 - (came - expected), -1.5 * abs(gain), 1.5 * abs(gain))
    return quotient(gain * short, chance + (WOBBLE * expected) ** 2 + blur**2)


def at_most(odds: float, misses: float, catches: float, unit: float) -> float:
    """Odds that were learned from so many labels, raised by their standard error."""
    return float(odds * (1 + np.sqrt(unit * quotient(misses + catches, misses * catches))))


def dispersion(counts: Floats, exposure: Floats) -> float:
    """Variance over mean, and 1 at least. Taken between neighbours, so a change of level does not
    count as noise."""
    counts, exposure = counts[exposure > 0], exposure[exposure > 0]
    share = quotient(exposure[1:], exposure[1:] + exposure[:-1])
    pair = counts[1:] + counts[:-1]
    spread = quotient(np.square(counts[1:] - share * pair).sum(), pair @ (share * (1 - share)))
    return max(float(spread), 1 + _FEW_BURSTS / (1 + int(np.count_nonzero(counts))))
