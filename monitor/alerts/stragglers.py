"""A part of the traffic that runs behind the rest, as one region's partition may, is waited for."""

import numpy as np

from monitor.limits import QUORUM
from monitor.state.schema import Stragglers
from monitor.summaries.table import Table
from monitor.time import DAY, HOUR

_LONGEST_HOURS = 72
"""Anything later is a backfill."""
_SHARE = 0.02
"""Fewer events than this cannot change what an hour says."""


def count(own: Stragglers, traffic: Table, closed_until: int) -> None:
    """Repeats are among them only until a join takes them back."""
    late = (-((traffic["time"] - closed_until) // HOUR)).clip(0, _LONGEST_HOURS + 1)
    new = np.bincount(late, traffic["events"], _LONGEST_HOURS + 2)[:-1]
    own.by_hours_late = (new + (own.by_hours_late or 0)).tolist()


def note(own: Stragglers, now: int) -> None:
    """As an hour closes. Events that have only just missed theirs are no stragglers."""
    at_least, own.by_hours_late = np.maximum(own.by_hours_late, 0)[::-1].cumsum()[::-1], []
    if (hours := int((at_least >= max(_SHARE * at_least[:1].sum(), QUORUM)).sum()) - 1) > 1:
        own.seen = [*own.seen[-1:], (now, hours * HOUR)]


def wait(own: Stragglers, now: int) -> int:
    """Once is an outage. Twice is a habit, which is waited for while it goes on."""
    if len(own.seen) < 2:
        return 0
    (before, first), (last, second) = own.seen
    lasts = last - before < 2 * DAY and now - last <= second + HOUR
    return (min(first, second) + HOUR) * lasts
