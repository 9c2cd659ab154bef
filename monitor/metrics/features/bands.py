"""An input's values in a few bands, so that two periods can be held against each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Floats, Ints, changes, ratio
from monitor.events.features.codes import FIRST_NUMBER, FIRST_TEXT, Codes, number_of

MISSING, OTHER_TEXT, _FIRST_RANGE = 0, 1, 2
_QUANTILES = np.r_[0.005, 0.1:0.95:0.1, 0.995]
_COMMON_TEXT, _COMMON_NUMBER, _MOST_COMMON = 0.01, 0.1, 12


@dataclass(frozen=True)
class Bands:
    """Missing, rare text, the ranges between the baseline's deciles, and each common value."""

    cuts: Ints
    common: Ints
    of_code: NDArray[np.uint8]
    before: Floats
    now: Floats
    """The share of each band. NaN with no events."""

    @classmethod
    def of(cls, before: Codes, now: Codes) -> Self:
        ordered = [np.sort(own, kind="stable") for own in (before, now)]
        numbers = [own[own >= FIRST_NUMBER] for own in ordered]
        usual = numbers[0] if len(numbers[0]) else numbers[1]
        cuts = np.unique(usual[(_QUANTILES * len(usual)).astype(int)] if len(usual) else usual)
        cuts, common = cuts.astype(int), np.union1d(*map(_common, ordered))
        widths = np.diff([0, FIRST_TEXT, FIRST_NUMBER, *cuts, 2**16])
        of_code = np.arange(len(widths), dtype=np.uint8).repeat(widths)
        of_code[common] = len(widths) + np.arange(len(common))
        size = len(widths) + len(common)
        shares = (
            ratio(np.bincount(of_code.take(own), minlength=size), len(own)) for own in ordered
        )
        return cls(cuts, common, of_code, *shares)

    @property
    def drift(self) -> float:
        """The total variation distance: the share of events that would have to change band."""
        return float(np.abs(self.now - self.before).sum() / 2)

    def value(self, band: int) -> int | None:
        """The code of a band that has only one."""
        place = band - _FIRST_RANGE - len(self.cuts) - 1
        return int(self.common[place]) if place >= 0 else None

    def label(self, band: int, value: str | float | None) -> str:
        if band < _FIRST_RANGE:
            return "missing" if band == MISSING else "other text"
        if self.value(band) is not None:
            return spelled(value)
        edges = [None, *map(spelled, number_of(self.cuts).tolist()), None]
        low, high = edges[band - _FIRST_RANGE :][:2]
        return f"{low} to {high}" if low and high else f"under {high}" if high else f"from {low}"


def spelled(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:g}"
    return value or "an unnamed text"


def _common(ordered: Codes) -> Ints:
    present = ordered[ordered >= FIRST_TEXT]
    starts = np.flatnonzero(changes(present))
    codes, counts = present[starts].astype(int), np.diff(starts, append=len(present))
    least = np.where(codes < FIRST_NUMBER, _COMMON_TEXT, _COMMON_NUMBER) * len(ordered)
    often = np.flatnonzero(counts >= np.maximum(least, 2))
    return codes[often[np.argsort(-counts[often], kind="stable")[:_MOST_COMMON]]]
