"""One kind of row on its way to the engine: single ones are buffered, and tables are sliced."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Config
from monitor.events.batch import Batch
from monitor.events.columns import Columns, field_paths
from monitor.events.fields import check_columns, in_tables, label_fields, wanted
from monitor.events.names import match_names
from monitor.events.rows import Origin, to_batch
from monitor.inputs.frames import Event, copied, event_columns, lift_nested, to_table
from monitor.time import wall_clock

BUFFERED_EVENTS = 16_384
_ROWS_AT_ONCE = 2**16
"""More outgrow the processor's cache, and the memory that the allocator keeps at hand."""


class Intake:
    """A row with no timestamp happened when it was given to us."""

    def __init__(self, config: Config, labels: tuple[str, ...] = (), offset: int = 0) -> None:
        self.offset = offset
        self._config, self._labels = config, labels
        self._names = wanted(config, predictions=not labels, labels=labels)
        self._dotted = [name for name in self._names if "." in name or "[" in name]
        self._timestamp = [*label_fields(config, "timestamp", labels), config.fields.timestamp][0]
        self._events: list[Event] = []
        self._times: list[int] = []

    def add(self, event: Event) -> bool:
        """Keeps the dict. True if the buffer is full."""
        if self._dotted:
            lift_nested(event, self._dotted)
        self._times.append(wall_clock())
        self._events.append(copied(event) if self._config.features else event)
        return len(self._events) >= BUFFERED_EVENTS

    def drain(self) -> Iterator[Batch]:
        events, times, self._events, self._times = self._events, self._times, [], []
        if events:
            yield self._decode(event_columns(events, self._names), np.array(times))

    def read(self, data: Any, columns: Mapping[str, Any]) -> Iterator[Batch]:
        """Raises InputError before the first batch, or not at all."""
        sought = in_tables(self._names, self._config)
        table = to_table(data, columns, sought)
        names = match_names(sought, field_paths(table.schema))
        first = Columns.from_table(table.slice(0, _ROWS_AT_ONCE), names)
        found = partial(first.fields_in, 0)
        check_columns(first.values, found, self._config, labels=self._labels)
        now = np.full(first.rows, wall_clock())
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = Columns.from_table(table.slice(start, _ROWS_AT_ONCE), names) if start else first
            # A gap in a column of times is rejected: as now, it would end every window today.
            times = None if self._timestamp in first.values else now[: part.rows]
            yield self._decode(part.having(first.values), times)

    def _decode(self, columns: Columns, times: Ints | None) -> Batch:
        offsets = self.offset + np.arange(columns.rows)
        self.offset += columns.rows
        origin = Origin.table("label" if self._labels else "event", offsets, self._labels)
        return to_batch(columns, replace(origin, record_time=times), self._config, wall_clock())
