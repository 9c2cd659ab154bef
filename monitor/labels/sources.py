"""How late each source's labels come, and how far all sources together are complete."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.events.progress import SourceProgress
from monitor.labels.ledger import SourceTally
from monitor.labels.maturity import TAIL
from monitor.labels.stream import ENOUGH_FOR_A_CURVE
from monitor.summaries.cohort_grid import AGES
from monitor.time import UNDATED


class SourceStatus(NamedTuple):
    name: str
    progress: SourceProgress
    tally: SourceTally
    passed_over: int
    stopped: bool
    curve: dict[str, float]

    @property
    def match_rate(self) -> float | None:
        return 1 - self.tally.unmatched / self.tally.labels if self.tally.labels else None


def delay_curve(
    tally: SourceTally, before: int, least: int = ENOUGH_FOR_A_CURVE
) -> dict[str, float]:
    """By age: the share of the labels that came within it, for the predictions before a time."""
    counts = np.array([row[1:] for row in tally.delays if row[0] < before]).sum(axis=0)
    if counts.sum() < least:
        return {}
    return dict(zip(AGES, (counts.cumsum() / counts.sum()).tolist(), strict=False))


def complete_until(
    sources: Mapping[str, SourceProgress], tallies: Mapping[str, SourceTally], clock: int | None
) -> int:
    """The slowest source decides. Where the predictions have long ended, as in an export, a quick
    source that lasted as long as they did has nothing more to say. `clock` is that of the last
    prediction, or None while some are yet to be read."""
    latest = max((own.watermark for own in sources.values()), default=UNDATED)

    def is_through(name: str) -> bool:
        if clock is None:
            return False
        curve = delay_curve(tallies.get(name, SourceTally()), clock + 1, least=1)
        reach = next((AGES[age] for age, share in curve.items() if share >= 1 - TAIL), latest)
        return clock - reach <= sources[name].watermark and clock + 2 * reach < latest

    behind = (name for name, own in sources.items() if own.watermark < latest)
    return min((sources[n].watermark for n in behind if not is_through(n)), default=latest)
