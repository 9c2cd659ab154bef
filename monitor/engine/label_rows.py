"""The rows that a source's files have had, and which export's verdict on each stands."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Bools, Hashes, ranks_among_equals
from monitor.time import HOUR

ONE_EXPORT = 12 * HOUR
"""Files that came within this time may be parts of one."""


class KnownRows(NamedTuple):
    fingerprint: Hashes
    """Sorted."""
    seen: Hashes
    """When a file that had it was last read."""
    file: Hashes
    """A hash of the name of the newest file that had it."""
    came: Hashes
    """When that file came."""

    def take(self, rows: Bools) -> "KnownRows":
        return KnownRows(*(column[rows] for column in self))


class News(NamedTuple):
    is_new: Bools
    replaces: Bools
    """It takes the place of a row with the same id and time, and the other verdict."""
    is_disputed: Bools
    """Such a row is known, whether or not it is replaced."""
    known: KnownRows
    """From now on."""


def compare(
    known: KnownRows, said: Hashes, opposite: Hashes, file: int, came: int, wall: int
) -> News:
    """What a file's rows change. `opposite` is what each would say with the other verdict.

    Of two exports that disagree, the newer stands, whichever is read first. Within one, both rows
    count. The second of two equal rows in one file is a row of its own."""
    order, rows = np.argsort(said, kind="stable"), said.copy()
    rows[order] += ranks_among_equals(said[order]).astype(np.uint64)
    again, age = np.isin(known.fingerprint, rows), came - known.came.astype(np.int64)
    # The parts of one export share no rows.
    is_apart = (abs(age) > ONE_EXPORT) | np.isin(known.file, np.unique(known.file[again]))
    older, newer = (known.file == file) | is_apart & (age > 0), is_apart & (age < 0)
    newer &= ~older

    replaced = older & ~again & np.isin(known.fingerprint, opposite)
    outdated = np.isin(opposite, known.fingerprint[newer])
    replaces = np.isin(opposite, known.fingerprint[replaced]) & ~outdated
    is_new = ~np.isin(rows, known.fingerprint) & ~outdated | replaces

    noted = rows[~outdated]
    own = KnownRows(noted, *(np.full(len(noted), n, np.uint64) for n in (wall, file, came)))
    known = known._replace(seen=np.where(again, np.uint64(wall), known.seen))
    table = np.hstack([known.take(newer), own, known.take(~newer & ~replaced)])
    first = np.unique(table[0], return_index=True)[1]
    return News(is_new, replaces, np.isin(opposite, known.fingerprint), KnownRows(*table[:, first]))
