"""From blocks of offsets, in any order of arrival, to one sequence."""

from collections.abc import Iterator

import numpy as np
from msgspec import field

from monitor.alerts.detector import View
from monitor.alerts.timelines import Cells
from monitor.arrays import Ints, group_rows
from monitor.state.cache import Cache
from monitor.summaries.table import Table, concat
from monitor.summaries.tables.periods import BLOCK
from monitor.time import HOUR, UNDATED

_MAX_WAITING_ROWS = 100_000
"""Beyond this, blocks stop waiting for a partition that lags."""
_CHUNK = 20_000
"""Blocks priced at a time, which bounds the memory that a long file takes."""


class BlockQueue(Cache):
    """A block leaves once it is complete and the watermark has passed it. So blocks leave in order
    of event time, however the partitions were read. One that is hours late is dropped."""

    rows: Table = field(default_factory=Table)
    read_until: dict[str, int] = field(default_factory=dict)
    time: int = UNDATED

    def release(self, view: View) -> Iterator[tuple[Ints, Cells]]:
        """The times and the sums of the blocks that can leave, in order."""
        self._drop_recreated(view)
        new = view.timelines.store.take("blocks", view.model)
        rows = self.rows = concat([self.rows, *new]) if new else self.rows
        if not rows:
            return
        blocks = group_rows([rows["partition"], rows["block"]])
        time = np.full(len(blocks.example), UNDATED)
        np.maximum.at(time, blocks.of_row, rows["time"])
        order = self._leaving(rows.take(blocks.example).with_keys(time=time), view)
        self.rows = rows.take(~np.isin(blocks.of_row, order, kind="table"))
        order = order[(time[order] > self.time - HOUR) | (time[order] == UNDATED)]
        for first in range(0, len(order), _CHUNK):
            own, place = order[first : first + _CHUNK], np.full(len(time), -1)
            place[own] = np.arange(len(own))
            place, times = place[blocks.of_row], np.maximum(time[own], self.time)
            self.time = int(times[-1])
            yield times, Cells(own.shape, (rows.take(place >= 0), place[place >= 0], 1.0))

    def _leaving(self, blocks: Table, view: View) -> Ints:
        progress, names = view.progress, [str(name) for name in blocks.names["partition"]]
        partition, number, time = blocks["partition"], blocks["block"], blocks["time"]
        complete = np.array([self.read_until.get(name, 0) // BLOCK for name in names])[partition]
        passed = time < progress.watermark + (progress.caught_up or progress.finished)
        passed |= (time == UNDATED) | (len(self.rows) > _MAX_WAITING_ROWS and not progress.finished)
        ready = np.flatnonzero(passed & (number < complete))
        # Files with no timestamps follow one another; partitions at one instant run side by side.
        given = {name: place for place, name in enumerate(progress.positions)}
        file = np.array([given.get(name, 0) for name in names])[partition] * (time == UNDATED)
        by_name = np.argsort(np.argsort(names))[partition]
        return ready[np.lexsort([key[ready] for key in (by_name, number, file, time)])]

    def _drop_recreated(self, view: View) -> None:
        positions = {name: at.next_offset for name, at in view.progress.positions.items()}
        fallen = {name for name, at in positions.items() if at < self.read_until.get(name, 0)}
        if fallen and self.rows:
            kept = np.array([name not in fallen for name in self.rows.names["partition"]])
            self.rows = self.rows.take(kept[self.rows["partition"]])
        self.read_until |= positions
