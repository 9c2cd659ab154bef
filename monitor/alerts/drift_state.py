"""What a drift detector keeps between its steps."""

import numpy as np
from msgspec import field

from monitor.alerts.baseline import DriftBaseline
from monitor.alerts.timelines import NEVER
from monitor.arrays import Floats, Ints
from monitor.events.batch import Outcome
from monitor.state.cache import Cache
from monitor.summaries.tables.periods import AMOUNTS
from monitor.time import UNDATED


class Alarm(Cache, kw_only=True):
    column: int
    start: int
    opened: int
    size: float
    """Of the change that a recovery has to rule out. Its sign is the direction."""
    until: int
    """Where the evidence of a recovery, if there is any, begins."""
    tally: Floats = field(default_factory=lambda: np.zeros((3, 0)))
    """By column, from `start` to `until`: harm, expected harm and exposure, as they were tested,"""
    sums: Floats = field(default_factory=lambda: np.zeros((len(AMOUNTS), len(Outcome), 0)))
    """and as they were."""
    last_data: int = UNDATED
    support: float = 0.0
    recovery: float = 0.0
    release: tuple[str, str] | None = None
    pages: bool = False
    costs: bool = False
    """It holds `cost_rise` too."""


class DriftState(Cache):
    judged_until: int = UNDATED
    normal_since: int = UNDATED
    terms: list[list[float]] = field(default_factory=list)
    """How the sums were read for the baseline: the costs, and what silence means."""
    maturity: int = 0
    began: int = NEVER
    learned_until: int = UNDATED
    next_lesson: int = NEVER
    calm_since: int = UNDATED
    last_data: int = UNDATED
    baselines: list[DriftBaseline] = field(
        default_factory=lambda: [DriftBaseline(), DriftBaseline()]
    )
    """The figure's, and that of its witness: a second measure that adds evidence, as the frauds'
    scores do for recall."""
    sums: Floats = field(default_factory=lambda: np.zeros((len(AMOUNTS), len(Outcome), 0)))
    """Of the days that were learned."""
    evidence: Floats = field(default_factory=lambda: np.zeros((0, 0, 0)))
    """The statistic's logarithm, by baseline, size and column."""
    alarm: Alarm | None = None
    ready: bool = False
    cuts: list[int] = field(default_factory=list)
    """For `score_shift`: the bins of the scores at which its quantiles lie."""
    psi: float | None = None

    @property
    def by_quantile(self) -> bool:
        """The columns of its test are quantiles of the score, and not segments."""
        return bool(self.cuts)

    def keep_columns(self, kept: Ints) -> None:
        """The sums are by segment even where the test is not."""

        def taken(sums: Floats, axis: int = -1) -> Floats:
            return np.asarray(sums.take(kept[kept < sums.shape[axis]], axis))

        self.sums = taken(self.sums)
        if alarm := self.alarm:
            alarm.sums = taken(alarm.sums)
        if not self.by_quantile:
            self.evidence = taken(self.evidence, 1)
            for baseline in self.baselines:
                baseline.level, baseline.noise = taken(baseline.level), taken(baseline.noise)
            if alarm:
                alarm.tally, alarm.column = taken(alarm.tally), int(kept.searchsorted(alarm.column))
