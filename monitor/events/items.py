"""A message whose paths have `[*]` becomes a row for each item. The rows share its offset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Bools, Ints, ranges
from monitor.config.settings import Config
from monitor.events.buffers import from_numpy, only, to_mask
from monitor.events.columns import Columns, Fault
from monitor.events.features.paths import with_item
from monitor.events.fields import label_fields, wanted
from monitor.events.json_text import parsed
from monitor.events.paths import EACH, lengths, without_views
from monitor.events.values import LONGEST_TEXT
from monitor.limits import MAX_ITEMS

_TEXT = (pa.binary(), pa.string(), pa.large_binary(), pa.large_string())


def spread(
    columns: Columns, predictions: Bools, labels: Mapping[str, Bools], config: Config
) -> tuple[Columns, Ints]:
    """The rows, and the message of each. `labels` has the rows that each source is offered."""
    uses = [(wanted(config), predictions)]
    uses += [(wanted(config, predictions=False, labels=(s,)), rows) for s, rows in labels.items()]
    names = [name for name in columns.values if any(name in own for own, _ in uses)]
    lists = {n: columns.values[n] for n in names if _is_list(n, columns.values[n])}
    sizes = np.zeros((len(lists), columns.rows), np.int64)
    for size, (name, column) in zip(sizes, lists.items(), strict=True):
        size += lengths(column) * np.any([rows for own, rows in uses if name in own], axis=0)
    most = sizes.max(axis=0, initial=0)
    faults = [
        *columns.faults,
        Fault.of(most > MAX_ITEMS, "too_many_items"),
        Fault.of(((sizes > 0) & (sizes < most)).any(axis=0), "uneven_lists"),
        *_shared_id(predictions & (most > 1), config),
    ]
    faulty = np.any([fault.rows for fault in faults], axis=0)
    alone = faulty | ~_is_a_batch(columns, lists, predictions, labels, config)
    counts = np.where(most > MAX_ITEMS, 1, np.maximum(most, alone))
    message = np.repeat(np.arange(columns.rows), counts)
    place = ranges(np.zeros_like(counts), counts)

    def column_of(name: str) -> pa.Array:
        column = without_views(columns.values[name])
        if name in lists:
            size = lengths(column)
            item = (size.cumsum() - size)[message] + place
            return column.flatten().take(from_numpy(item, place < size[message]))
        if column.type in _TEXT:  # It is about to be copied for each item.
            column = pc.binary_slice(column.cast(pa.large_binary()), 0, LONGEST_TEXT + 1)
        column = column.take(from_numpy(message))
        # A message's id is no sign that its items repeat one another.
        return only(column, place == 0) if name == config.fields.id and is_one_model else column

    def records(rows: Ints) -> list[Any]:
        messages, of_row = np.unique(message[rows], return_inverse=True)
        found = [*map(parsed, columns.whole(messages))]
        found = [found[index] for index in of_row]
        for path in {
            name.partition(EACH)[0] for name in (*lists, *config.features) if EACH in name
        }:
            found = [with_item(own, path, at) for own, at in zip(found, place[rows], strict=True)]
        return found

    is_one_model = not config.labels and EACH not in config.fields.model
    return Columns(
        rows=len(message),
        values={name: column_of(name) for name in names},
        fields_in=lambda row: columns.fields_in(int(message[row])),
        absent={name: lacking[message] for name, lacking in columns.absent.items()},
        faults=[fault._replace(rows=fault.rows[message]) for fault in faults],
        records=records,
    ), message


def _is_list(name: str, column: pa.Array) -> bool:
    return EACH in name and pa.types.is_large_list(column.type)


def _is_a_batch(
    columns: Columns,
    lists: Mapping[str, pa.Array],
    predictions: Bools,
    labels: Mapping[str, Bools],
    config: Config,
) -> Bools:
    """The messages that say nothing but through their lists, and are no loss when empty."""

    def any_list(*names: str) -> Bools:
        rows = np.zeros(columns.rows, bool)
        for name in lists.keys() & names:
            rows |= to_mask(lists[name].is_valid()) & ~columns.lacking(name)
        return rows

    fields = config.fields
    batch = predictions & any_list(fields.score, fields.decision, fields.prediction)
    for source, offered in labels.items():
        own = config.label_sources[source].fields
        batch |= offered & ~predictions & any_list(own.id)
    for name in (columns.values.keys() - lists.keys()).intersection(label_fields(config, "label")):
        batch &= ~predictions | to_mask(columns.values[name].is_null())
    return batch


def _shared_id(several: Bools, config: Config) -> list[Fault]:
    """The ledger counts a model's id once, so it would keep one of the items."""
    if not config.labels or EACH in config.fields.id or EACH in config.fields.model:
        return []
    hint = (
        f"The items of a message share `{config.fields.id}`, so labels cannot tell them apart. "
        "Name an id of each, as in --set 'fields.id=items[*].id'."
    )
    return [Fault(several, "bad_id", hint)]
