"""The times in which one kind of label came more slowly than before, for whatever reason."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints, quotient
from monitor.labels.delays import Wait
from monitor.labels.flow import Flow
from monitor.labels.rhythm import LEAST_SLOTS, MARGIN, MEMORY, Rhythm
from monitor.labels.runs import change_points, cumulative
from monitor.labels.shortfall import LIKELY, THINNED, dispersion
from monitor.time import DAY, WEEK


class Lull(NamedTuple):
    start: int
    end: int | None
    overdue: int
    """When it was, or will be, longer than the kind's own rhythm allows."""


def lulls(flow: Flow, wait: Wait, now: int) -> Iterator[Lull]:
    """The earliest first. They may overlap, so that one that proves to be the model's doing does
    not hide a later one."""
    traffic, arrivals, step = flow.traffic, flow.arrivals, flow.traffic.delays.step
    heard = arrivals.keys.get("known", np.zeros(0, np.int64))
    for_a_batch = _wait_for_a_batch(wait, heard, now, traffic.maturity)
    if not arrivals:
        yield Lull(int(traffic.cohorts[0]) + step, None, now)
        return
    counts = arrivals["count"]
    least = max(2 * step, min(int(MARGIN * DAY), max(traffic.maturity, LEAST_SLOTS * step)))
    rhythm = Rhythm(heard, None, step, traffic.delays.config.maturity, least, counts)
    exposure = flow.exposure(np.r_[heard + step, now])
    paused = np.flatnonzero(np.diff(heard) > least).tolist()
    paused += [len(heard) - 1] if heard[-1] + step < now else []
    runs = {*((last, last + 1) for last in paused), *_falls(counts, exposure)}
    for last, back in sorted(runs, key=lambda run: (run[0], -run[1])):
        start, end = int(heard[last]) + step, int(heard[back]) if back < len(heard) else None
        if end is None or end - start > least:
            overdue = start + max(rhythm.allowed_after(last), 0 if end else for_a_batch)
            if end is None or overdue < end:
                yield Lull(start, end, overdue)


def _falls(counts: Floats, exposure: Floats) -> Iterator[tuple[int, int]]:
    """Each by the last arrival before it and the first after it. `exposure` is as of each arrival,
    and then of the present."""
    due = np.diff(exposure, prepend=0)
    sums = cumulative(np.r_[counts, 0], due)
    edges = [0, *change_points(sums, LIKELY * dispersion(counts, due[:-1])), len(due)]
    rates = quotient(*np.diff(sums[:, edges]))
    for level in range(1, len(rates)):
        back = np.flatnonzero(rates[level:] >= THINNED * rates[level - 1])
        if not len(back) or back[0]:
            yield edges[level] - 1, edges[level + back[0]] if len(back) else len(counts)


def _wait_for_a_batch(wait: Wait, heard: Ints, now: int, maturity: int) -> int:
    """A weekly export of labels stamped through the week shows no pause in their own times. It is
    known by silences that it fills to their end."""
    length = wait.until - wait.since
    if len(late := heard[heard >= wait.until - length // 4]):
        longest = wait.filled * (now - wait.filled_at < MEMORY)
        if late[0] < wait.until and longest / MARGIN <= length <= MEMORY:
            wait.filled, wait.filled_at = max(length, longest), now
        wait.since = int(late[-1])
    wait.until = max(now, wait.since)
    usual = wait.filled * (now - wait.filled_at < 2 * MEMORY)
    return min(int(MARGIN * usual), max(maturity, WEEK + DAY))
