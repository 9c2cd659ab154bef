"""What the company does with a day's transactions, and what it later hears of them."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, Bools, Floats, Ints
from monitor.demo.transactions import Transactions
from monitor.time import DAY, HOUR, SECOND

LONGEST_DELAY = 27 * DAY
"""Of any news. The demo's `maturity` is above it."""

_FRAUD, _NOT_RECEIVED = "10.4", "13.1"
"""Visa's reason codes."""


class LabelEvents(NamedTuple):
    about: Ints
    """Places in the day's transactions."""
    time: Ints
    fraud: Bools
    reason: Array | None = None


def decide(day: Transactions, score: Floats, threshold: float) -> Array:
    """Two rules come before the model."""
    rules = [day.euros < 10, day.euros > 400, score >= 0.9, score >= threshold]
    return np.select(rules, ["approve", "review", "decline", "review"], "approve")


def labels_of(
    rng: np.random.Generator, day: Transactions, decision: Array
) -> tuple[LabelEvents, LabelEvents]:
    """The analysts' verdicts, and the chargebacks. They clear one fraud in 20 by mistake."""
    size, reviewed = len(decision), decision == "review"
    caught = reviewed & day.fraud & (rng.random(size) > 0.05)
    closed = day.time + (2 * HOUR * rng.lognormal(0, 0.6, size)).astype(np.int64)
    paid = (decision != "decline") & ~caught
    # Some honest payments are disputed too: over the goods, or as a fraud that is then disproved.
    luck = np.where(paid & ~day.fraud, rng.random(size), 1)
    disproved, undelivered = luck < 0.0003, (luck >= 0.0003) & (luck < 0.003)
    charged = np.flatnonzero(paid & day.fraud | disproved | undelivered)
    days = rng.lognormal(np.log(11), 0.4, size).clip(max=22).astype(np.int64)
    night = (day.time // DAY + days + 1) * DAY - SECOND
    about = np.r_[charged, np.flatnonzero(disproved)]
    reversal = np.arange(len(about)) >= len(charged)
    reason = np.where(undelivered[about], _NOT_RECEIVED, _FRAUD)
    return (
        LabelEvents(np.flatnonzero(reviewed), closed[reviewed], caught[reviewed]),
        LabelEvents(about, night[about] + 3 * DAY * reversal, ~reversal, reason),
    )
