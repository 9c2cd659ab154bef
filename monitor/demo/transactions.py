"""The simulated world: card transactions, and the truth about them."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array, Bools, Floats, Ints
from monitor.time import HOUR

_PER_DAY, _CARDS = 2000, 50_000
_FRAUD_RATE = 0.03
"""Far above a real one, so that a small stream has enough frauds to judge."""
_BURST = (0, 4, 9)
"""A stolen card is used three times, so many transactions after the first."""
_COUNTRIES = {"US": 0.34, "DE": 0.28, "GB": 0.16, "FR": 0.12, "BR": 0.10}
CURRENCIES = {"US": "USD", "DE": "EUR", "GB": "GBP", "FR": "EUR", "BR": "BRL"}
_CHANNELS = {"web": 0.45, "app": 0.35, "store": 0.20}
_FRAUD_SHIFT = {"device_risk": 2.7, "velocity": 1.3, "distance": 2.4, "usual_spend": 0}
"""How many standard deviations each input is higher for a fraud."""
_HOURLY_SHARE = (1 + 0.5 * np.cos((np.arange(24) - 15) * np.pi / 12)) / 24
_TICK = 1000
"""Transactions are on distinct milliseconds."""

FeatureValues = dict[str, Floats]


@dataclass(frozen=True, kw_only=True)
class Transactions:
    time: Ints
    """Rising."""
    card: Ints
    country: Array
    channel: Array
    euros: Floats
    fraud: Bools
    inputs: FeatureValues
    """What the models see, each about standard normal for a legitimate transaction."""


def draw(rng: np.random.Generator, start: int, days: int = 1) -> Transactions:
    time = start + _times(rng, days)
    size = len(time)
    first = np.flatnonzero(rng.random(size - _BURST[-1]) < _FRAUD_RATE / len(_BURST))[:, None]
    fraud, holder = np.zeros(size, bool), np.arange(size)
    fraud[first + _BURST], holder[first + _BURST] = True, first
    inputs = {name: rng.normal(shift * fraud).round(3) for name, shift in _FRAUD_SHIFT.items()}
    inputs["device_risk"] = inputs["device_risk"][holder]
    return Transactions(
        time=time,
        card=rng.integers(_CARDS, size=size)[holder],
        country=rng.choice([*_COUNTRIES], size, p=[*_COUNTRIES.values()])[holder],
        channel=rng.choice([*_CHANNELS], size, p=[*_CHANNELS.values()]),
        euros=rng.lognormal(3.9 + 0.7 * inputs["usual_spend"], 0.35).round(2),
        fraud=fraud,
        inputs=inputs,
    )


def _times(rng: np.random.Generator, days: int) -> Ints:
    """Spread more evenly than by chance, so that a five-minute window is never empty."""
    counts = rng.poisson(_PER_DAY * np.tile(_HOURLY_SHARE, days))
    place = np.arange(counts.sum()) + rng.random(counts.sum())
    time = np.interp(place, np.r_[0, counts.cumsum()], np.arange(len(counts) + 1) * HOUR)
    return np.unique(time.astype(np.int64) // _TICK * _TICK)
