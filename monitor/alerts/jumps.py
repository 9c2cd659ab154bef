"""The jumps that the sudden path looks for, and how each kind reads its samples."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from monitor.alerts import measures
from monitor.alerts.measures import BINARY, Measure
from monitor.arrays import Floats, quotient, ratio
from monitor.events.batch import Outcome
from monitor.metrics.definitions import RECALL

_MOST_LOSS = 6
"""Times the usual one, so that no single loss raises an alarm."""
_MOST_FLAGGED = 0.7
"""A model that flags more than this, and used to flag less than half as much, has broken."""


class Column(IntEnum):
    """Of a sample."""

    TIME = 0
    COUNT = 1
    HARM = 2
    EXPOSURE = 3
    EVENTS = 4
    COST = 5
    LABELLED = 6
    MISS_COST = 7


@dataclass(frozen=True)
class Jump:
    """Of a share."""

    alert: str
    measure: Measure
    counted: tuple[Outcome, ...]
    size: int
    """So many of those make a sample."""
    targets: Callable[[float], list[float]] = lambda _: []
    """From the usual level, those that are looked for."""
    brief: Callable[[float], list[float]] = lambda _: []
    """Smaller ones, which a daily cycle could cause. They apply among samples within an hour."""

    def usual(self, reference: Floats) -> float:
        """With half an event of each kind added."""
        sums = reference.sum(axis=0)
        half = quotient(sums[Column.EXPOSURE], sums[Column.COUNT]) / 2
        return float(ratio(sums[Column.HARM] + half, sums[Column.EXPOSURE] + 2 * half))

    def unit(self, usual: float) -> float:
        """The harm that one event can do."""
        return 1.0

    def values(self, samples: Floats, reference: Floats, usual: float) -> Floats:
        return quotient(samples[:, Column.HARM], samples[:, Column.EXPOSURE], usual)

    def limits(self, line: float, threshold: float) -> tuple[float, float]:
        """Those of the test, given what the likelihood ratio asks for."""
        return line, threshold


class LossJump(Jump):
    def usual(self, reference: Floats) -> float:
        return usual_loss(reference[:, Column.HARM], reference[:, Column.EXPOSURE])

    def unit(self, usual: float) -> float:
        return usual

    def values(self, samples: Floats, reference: Floats, usual: float) -> Floats:
        return np.minimum(super().values(samples, reference, usual), _MOST_LOSS * usual)


class MissJump(Jump):
    def values(self, samples: Floats, reference: Floats, usual: float) -> Floats:
        """A model that fails leaves frauds as far apart as before. A card being tested does not."""
        values = super().values(samples, reference, usual)
        if not len(reference):
            return values
        now, before = (
            quotient(own[:, Column.EVENTS], own[:, Column.COUNT]) for own in (samples, reference)
        )
        trust = np.minimum(quotient(4 * now, float(np.median(before)), 1.0), 1) ** 3
        return np.asarray(usual + (values - usual) * trust)


class FlagJump(Jump):
    def limits(self, line: float, threshold: float) -> tuple[float, float]:
        """Waves of fraud move the flags too, so it takes three samples that are all flagged."""
        return max(line, _MOST_FLAGGED), 0.75


def usual_loss(harm: Floats, exposure: Floats) -> float:
    """Without the largest, which may be a freak."""
    rest = harm.argsort()[:-1]
    return float(ratio(harm[rest].sum(), exposure[rest].sum()))


JUMPS = (
    LossJump("cost_rise", measures.COST, tuple(RECALL), 8, brief=lambda cost: [3 * cost]),
    LossJump("error_rise", measures.ERRORS, (Outcome.ERROR,), 8, brief=lambda mae: [2 * mae]),
    MissJump(
        "recall_drop",
        measures.MISSES,
        tuple(RECALL),
        8,
        lambda missed: [1 - (1 - missed) * left for left in (0.1, 0.5)],
        lambda missed: [1 - (1 - missed) * 0.75],
    ),
    FlagJump(
        "flag_rate_shift",
        measures.FLAGS,
        BINARY,
        64,
        lambda flags: [0.95] * (2 * flags < _MOST_FLAGGED),
    ),
)
