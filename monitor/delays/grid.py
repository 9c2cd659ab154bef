"""The lengths of cohorts. Each divides the next, so counts on one grid add up to a coarser one."""

import numpy as np

from monitor.config.settings import Config
from monitor.data.arrays import Ints
from monitor.data.time import DAY, HOUR, MINUTE, SECOND

WEEK = 7 * DAY
STEPS = np.concatenate(
    [
        SECOND * np.array([1, 5, 10, 30]),
        MINUTE * np.array([1, 5, 10, 30]),
        HOUR * np.array([1, 3, 6, 12, 24]),
    ]
)
STEPS_PER_MATURITY = 48
MAX_LAGS = 200
MAX_COHORTS = 500
"""Cohorts kept by label age. Older ones keep their totals only."""
SEGMENT_MATURITIES = 3
"""For how many maturities segments are kept."""
PROMPT_COHORTS = STEPS_PER_MATURITY
"""Cohorts kept on each grid while labels are prompt: enough to start from if they turn late."""


def step_for(maturity: int) -> int:
    """
    >>> step_for(30 * DAY) // DAY, step_for(10 * MINUTE) / MINUTE
    (1, 0.5)
    """
    if maturity > MAX_LAGS * DAY:
        return WEEK
    return int(finest_step(np.array(maturity), STEPS_PER_MATURITY))


def first_step(config: Config) -> int:
    """The grid that labels are gathered on. A measured maturity can only make it coarser."""
    return step_for(config.maturity) if config.maturity else MINUTE


def finest_step(span: Ints, steps: int) -> Ints:
    """The finest step that covers each span in so many steps, and a day at most."""
    return STEPS[np.minimum(np.searchsorted(STEPS * steps, span), len(STEPS) - 1)]


def aged_step(cohort: Ints, now: int, steps: int) -> Ints:
    """Each cohort's step, such that no step replaces a finer one within `steps` of those of now."""
    coarse_until = (now - STEPS[:-1] * steps) // STEPS[1:] * STEPS[1:]
    return STEPS[np.searchsorted(-coarse_until, -cohort)]
