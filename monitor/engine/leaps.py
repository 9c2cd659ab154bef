"""Notices that a partition has come back from a leap ahead in time.

Many rows beyond a gap may be a stream that has resumed, or a bulk with wrong times, as when old
events are sent again and stamped anew. Only what follows them tells which.
"""

from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Config
from monitor.engine.clocks import by_partition, merge_clocks, with_arrival_times
from monitor.events.batch import Batch, Rows
from monitor.limits import QUORUM
from monitor.state.schema import Clocks, Course, Courses, Stretch, Times
from monitor.time import DAY, UNDATED

R = TypeVar("R", bound=Rows)

LEAP = DAY
"""A stream soon makes up for a shorter one."""
_VOTES = 4 * QUORUM
_STRETCHES_KEPT = 16
_FALSE_START = 100
"""A partition's first rows stand for the present, until older ones are so many times more."""


def timed_on_topic(
    batch: Batch, courses: Courses, clocks: Clocks, config: Config
) -> tuple[Batch, Clocks]:
    """Moves the courses on, and takes times that prove wrong out of the clocks. Returns the batch
    with what its order says of its times, and what does the same to other clocks."""
    batch, undoing = _without_leaps(batch, courses, clocks)
    merge_clocks(clocks, undoing)
    if batch.binary and not config.labels:
        batch = replace(batch, binary=with_arrival_times(batch.binary, clocks.predictions))
    return batch, undoing


def _without_leaps(batch: Batch, courses: Courses, clocks: Clocks) -> tuple[Batch, Clocks]:
    """The rows of a leap that has been taken back move no clock."""
    undoing = Clocks()

    def followed(rows: R, kind: str, latest: dict[str, Times]) -> R:
        timely = np.full(len(rows), rows.own_time)
        for name, own in by_partition(rows):
            course = courses.setdefault(name, {}).setdefault(kind, Course())
            if until := _came_back_to(course, rows.time[own], rows.offset[own]):
                timely[own] &= rows.time[own] <= until
                if wrong := [time for time in latest.get(name, ()) if time > until]:
                    undoing.wrong.setdefault(kind, {})[name] = wrong
        return replace(rows, own_time=timely)

    batch = batch.with_predictions(
        lambda _, events: followed(events, "predictions", clocks.predictions)
    )
    labels = batch.labels and followed(batch.labels, "labels", clocks.labels)
    return replace(batch, labels=labels), undoing


def _came_back_to(course: Course, times: Ints, offsets: Ints) -> int | None:
    """Follows a partition's next rows. Returns its time if they go on from where it leapt, and
    outnumber those beyond."""
    earlier, latest = course.stretches, times[-2 * _VOTES :]
    stretches = _joined(earlier + _stretches(times, offsets))
    course.stretches = sorted(stretches, key=lambda own: (own.rows, own.end))[-_STRETCHES_KEPT:]
    usual = np.sort(latest)[len(latest) // 2]
    here, *beyond = (own for own in stretches if own.end >= usual)
    if not beyond:
        course.votes = 0
        return None
    # Rows that are only late, or sent again as they were, take the partition no further.
    reached = max((own.end for own in earlier if own.end <= here.end), default=UNDATED)
    left_at = times[: np.argmax(times > here.end)].max(initial=reached)
    votes = np.where(latest > here.end, -1, latest > left_at).sum()
    course.votes = int(np.clip(course.votes + votes, 0, _VOTES))
    against = sum(own.rows * (_FALSE_START if own.offset < here.offset else 1) for own in beyond)
    return here.end if course.votes == _VOTES and here.rows > against else None


def _stretches(times: Ints, offsets: Ints) -> list[Stretch]:
    ordered = np.sort(times)
    edges = [0, *(np.flatnonzero(ordered[1:] - ordered[:-1] > LEAP) + 1).tolist(), len(times)]
    periods = ((int(ordered[a]), int(ordered[b - 1]), b - a) for a, b in pairwise(edges))
    return [
        Stretch(start, end, rows, int(offsets[np.argmax((start <= times) & (times <= end))]))
        for start, end, rows in periods
    ]


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for own in sorted(stretches):
        if joined and own.start - joined[-1].end <= LEAP:
            start, end, rows, offset = joined.pop()
            own = Stretch(start, max(end, own.end), rows + own.rows, min(offset, own.offset))
        joined.append(own)
    return joined
