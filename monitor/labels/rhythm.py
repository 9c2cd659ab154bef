"""How long a label feed may be silent, learned from its own pauses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.events.progress import Progress
from monitor.labels.delays import Delays
from monitor.labels.shortfall import dispersion
from monitor.summaries.cohort_grid import arrival_slot
from monitor.time import DAY, HOUR, WEEK

MEMORY = 35 * DAY
MAX_PAUSES = 8000
LEAST_SLOTS = 12
MARGIN = 1.5
"""A weekend and a holiday are 4/3 of a weekend."""
_CHANCE_MARGIN = 3
"""For a feed whose long pauses do not end at one time of day, and so come by chance."""
_BY_CHANCE_EVERY = 30 * 365 * DAY
"""How seldom a feed that goes on at its rate may be taken for stopped."""
_LARGEST_BURST = 20
"""Of one card's labels. Batches that vary by more do so for reasons that never empty them."""
_LONGEST = 3 * MEMORY
"""For a feed with so few labels that no silence is beyond chance."""
_SAME_HOUR = 0.9
_FEW_PAUSES = 5
_TWO_WEEKENDS = 16 * DAY
_WEEKEND = 3 * DAY
_FIRST_WEEKEND = DAY + 12 * HOUR
"""After the epoch: Friday noon to Monday noon covers Saturday and Sunday in any zone."""


class Silence(NamedTuple):
    start: int
    overdue: int
    """When it became longer than normal."""
    end: int | None


@dataclass(frozen=True)
class Rhythm:
    heard: Ints
    """The slots that had labels."""
    unheard: Ints | None
    """Where labels come inside the predictions: the slots that had predictions but no label."""
    slot: int
    maturity: int | None
    least: int
    """No shorter pause is a silence."""
    counts: Floats
    """Of labels, in each slot that had any."""

    @classmethod
    def of(cls, delays: Delays, source: str | None = None, stride: int = 0) -> "Rhythm":
        """Within the `stride` of its deliveries, labels are only waiting for their file."""
        arrivals, config = delays.arrivals(source), delays.config
        slots = arrivals.keys.get("slot", np.zeros(0, np.int64))
        labelled = (counts := arrivals.sums.get("labels", np.zeros(0))) > 0
        unheard = None if config.labels else slots[~labelled]
        slot = arrival_slot(config)
        least = max(LEAST_SLOTS * slot, int(MARGIN * stride))
        return cls(slots[labelled], unheard, slot, config.maturity, least, counts[labelled])

    def silences(self, since: int, until: int, at_least: int = 0) -> Iterator[Silence]:
        """Those that had not ended by `since` and were overdue by `until`. The latest, which may
        still be going on, is allowed `at_least`."""
        if not len(self.heard):
            return
        starts, ends = self.heard + self.slot, np.r_[self.heard[1:], until]
        long = (ends - starts > self.least) & (ends > since) & (starts < until)
        if self.unheard is not None:
            # Without predictions there was nothing to label.
            long &= np.searchsorted(self.unheard, ends) > np.searchsorted(self.unheard, starts)
        for index in np.flatnonzero(long).tolist():
            latest = index == len(starts) - 1
            start, end = int(starts[index]), int(ends[index])
            allowed = max(self.allowed_after(index), at_least if latest else 0)
            overdue = self._overdue(start, allowed)
            if overdue is not None and overdue < min(end, until):
                yield Silence(start, overdue, None if latest else end)

    def _overdue(self, start: int, allowed: int) -> int | None:
        if self.unheard is None:
            return start + allowed
        waiting = self.unheard[np.searchsorted(self.unheard, start) :]
        late = waiting[np.searchsorted(waiting, waiting[0] + allowed) :]
        return int(late[0]) if len(late) else None

    def allowed_after(self, index: int) -> int:
        """After the slot `index`, judging by the pauses before it."""
        slots = self.heard[max(index - MAX_PAUSES, 0) : index + 1]
        first, last = int(slots[0]), int(slots[-1])
        known_for = last - first if index < MAX_PAUSES else MEMORY
        recent = min(np.searchsorted(slots, last - MEMORY), max(len(slots) - 4 * _FEW_PAUSES, 0))
        counts = self.counts[index + 1 - len(slots) : index + 1]
        usual = _longest_normal(slots[recent:], counts[recent:], known_for)
        if len(slots) <= _FEW_PAUSES:  # It may yet prove to be a monthly batch.
            usual = max(usual, min(MEMORY, self.maturity or WEEK + DAY))
        allowed = max(usual, self.least)
        rest = _unproven_rest(last - known_for, last, allowed)
        return max(allowed, min(rest, self.maturity or WEEK))


def silences_of_any(delays: Delays, progress: Progress, since: int, until: int) -> list[Silence]:
    strides = {name: own.stride for name, own in progress.sources.items()} or {"": 0}
    each = (Rhythm.of(delays, *own).silences(since, until) for own in strides.items())
    return sorted(chain(*each), key=lambda silence: silence.start)


def _longest_normal(slots: Ints, counts: Floats, known_for: int) -> int:
    pauses = np.diff(slots)
    longest = np.argsort(pauses, kind="stable")[::-1][:_FEW_PAUSES]
    if not len(longest):  # What may be one card's labels says nothing about the next.
        return _LONGEST if counts.sum() <= _LARGEST_BURST else 0
    # One long pause was an outage. Two are a habit, once there has been time for two.
    habit = longest[1] if known_for >= _TWO_WEEKENDS and len(longest) == _FEW_PAUSES else longest[0]
    resumed = np.exp(2j * np.pi * (slots[longest + 1] % DAY) / DAY)
    scheduled = pauses[habit] > DAY // 4 and abs(resumed.mean()) > _SAME_HOUR
    # A feed that is thinning out is judged by its latest labels.
    due = max(_enough_due(pauses[-n:], counts[1:][-n:]) for n in (len(pauses), 4 * _FEW_PAUSES))
    if scheduled:  # Labels only fall due with a batch.
        return int(pauses[habit] * (np.ceil(due / pauses[habit]) + MARGIN - 1))
    return int(max(pauses[habit] * _CHANCE_MARGIN, due))


def _enough_due(pauses: Ints, counts: Floats) -> float:
    """The time in which so many labels are due that chance does not explain getting none. After n
    independent ones in a time t, a pause outlasts x with probability (1 + x / t) ** -n."""
    burst = min(dispersion(counts, pauses.astype(float)), _LARGEST_BURST)
    independent = max(counts.sum() / burst, len(pauses))
    growth = np.expm1(np.log(_BY_CHANCE_EVERY / pauses.mean()) / independent)
    return float(min(pauses.sum() * growth, _LONGEST))


def _unproven_rest(first: int, last: int, allowed: int) -> int:
    """A feed may rest through the first night and the first weekend that it is seen in."""
    if last - first < DAY:
        allowed = max(allowed, int(MARGIN * DAY))
    weekend = first + (_FIRST_WEEKEND - first) % WEEK
    for start in weekend - WEEK, weekend:
        if last < start + _WEEKEND and last + allowed > start:
            return start + _WEEKEND + allowed - last
    return allowed
