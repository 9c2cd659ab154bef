"""Several files as one table, and their arrangement by day."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from monitor.arrays import Array, Hashes, Ints, changes
from monitor.labels.ledger.disk import READERS
from monitor.labels.ledger.folder import FILE_ROWS, Folder
from monitor.labels.ledger.hashes import IdSet
from monitor.labels.ledger.manifest import Kind, LedgerFile
from monitor.labels.ledger.rows import COLUMNS, column, concat, no_rows
from monitor.time import DAY, UNDATED

SLICE_ROWS = 3_000_000
"""The rows whose hashes are held in memory at once."""
NO_ROWS = np.zeros(0, np.int64)

T = TypeVar("T")


class LedgerFiles:
    """Those of one kind. Rows are numbered through all of them, and asked for in rising order."""

    def __init__(self, folder: Folder, kind: Kind, files: Iterable[LedgerFile]) -> None:
        self.folder, self.kind = folder, kind
        self.files = [file for file in files if file.kind == kind]
        self.starts = np.cumsum([0, *(file.rows for file in self.files)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def column(self, name: str, rows: Ints | None = None) -> Array:
        parts = [column(table, name) for table in self._read([name], rows)]
        return np.concatenate(parts) if parts else column(self.take(NO_ROWS), name)

    def take(self, rows: Ints) -> pa.Table:
        return concat(self._read(None, rows) or [no_rows(COLUMNS[self.kind])])

    def find(self, ids: IdSet) -> tuple[Ints, Hashes]:
        """The rows that may have one of these ids, and their hashes. It reads no other column."""

        def found(file: LedgerFile, start: int) -> tuple[Ints, Hashes]:
            hashes = column(self.folder.read(file, ["hash"]), "hash")
            hits = np.flatnonzero(ids.holds(hashes))
            return hits + start, hashes[hits]

        parts = _each(found, [*zip(self.files, self.starts, strict=False)])
        rows, hashes = zip((NO_ROWS, np.zeros(0, np.uint64)), *parts, strict=True)
        return np.concatenate(rows), np.concatenate(hashes)

    def without(self, rows: Ints) -> Iterator[LedgerFile]:
        """Files that have any of the rows are written anew."""
        for file, own in self._split(rows):
            if not len(own):
                yield file
            elif len(own) < file.rows:
                kept = self.folder.read(file, rows=np.delete(np.arange(file.rows), own))
                yield self.folder.new(self.kind, kept)

    def by_day(self, left_out: Ints = NO_ROWS) -> Iterator[LedgerFile]:
        """New files. Sorting all days first gives few of them, however shuffled the rows are."""
        days = _day(self.column("time"), self.folder)
        rows = np.delete(np.arange(len(self)), left_out)
        rows = rows[np.argsort(days[rows], kind="stable")]
        for wanted in _windows(rows, days[rows]):
            parts = defaultdict(list)
            for file, (start, end) in zip(self.files, pairwise(self.starts), strict=True):
                if len(own := wanted[(start <= wanted) & (wanted < end)]):
                    table = self.folder.read(file, rows=own - start)
                    for first, last in pairwise([*np.flatnonzero(changes(days[own])), len(own)]):
                        parts[days[own[first]]].append(table.slice(first, last - first))
            yield from (self.folder.new(self.kind, concat(parts[day])) for day in sorted(parts))

    def _read(self, columns: list[str] | None, rows: Ints | None) -> list[pa.Table]:
        if rows is None:
            return [self.folder.read(file, columns) for file in self.files]
        wanted = [(file, columns, own) for file, own in self._split(rows) if len(own)]
        return _each(self.folder.read, wanted)

    def _split(self, rows: Ints) -> Iterator[tuple[LedgerFile, Ints]]:
        edges = np.searchsorted(rows, self.starts)
        for number, file in enumerate(self.files):
            yield file, rows[edges[number] : edges[number + 1]] - self.starts[number]


def _each(work: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
    if len(calls) <= READERS:
        return [work(*arguments) for arguments in calls]
    with ThreadPoolExecutor(READERS, "ledger") as threads:
        return list(threads.map(work, *zip(*calls, strict=True)))


def _windows(rows: Ints, days: Ints) -> Iterator[Ints]:
    """Of FILE_ROWS at most. They end with a day where they can, or its parts would be merged."""
    start = 0
    while (end := start + FILE_ROWS) < len(rows):
        if days[start] != days[end]:
            end = int(np.searchsorted(days, days[end]))
        yield rows[start:end]
        start = end
    yield rows[start:]


def slices(files: Iterable[LedgerFile]) -> Iterator[list[LedgerFile]]:
    """Runs of files, each of about SLICE_ROWS."""
    run, rows = [], 0
    for file in files:
        run.append(file)
        if (rows := rows + file.rows) >= SLICE_ROWS:
            yield run
            run, rows = [], 0
    if run:
        yield run


def merged(
    folder: Folder, files: Iterable[LedgerFile], added: Sequence[LedgerFile]
) -> tuple[LedgerFile, ...]:
    """Both, with a file merged into its successors once they have half its rows, so that a row is
    rewritten only a few times. A day that has stopped growing is tidied further."""
    days = defaultdict(list)
    for file in (*files, *added):
        days[file.kind, int(_day(file.first, folder))].append(file)
    growing = {(file.kind, int(_day(file.first, folder))) for file in added}
    result: list[LedgerFile] = []
    for (kind, day), own in sorted(days.items(), reverse=True):
        ratio = 2 if (kind, day) in growing else 32
        while own:
            run = [own.pop()]
            rows = run[0].rows
            while own and own[-1].rows <= min(ratio * rows, FILE_ROWS - rows):
                rows += own[-1].rows
                run.insert(0, own.pop())
            if len(run) > 1:
                run = [folder.new(kind, concat([folder.read(file) for file in run]))]
            result += run
    return tuple(reversed(result))


def _day(time: Array | int, folder: Folder) -> Array:
    """Nobody looks into a temporary ledger, which only keeps undated rows apart."""
    return (time > UNDATED) * 1 if folder.temporary else time // DAY  # type: ignore[return-value]
