"""Samples of predictions with how often each came, which show what repeats.

The lowest fingerprints are kept. All copies of a prediction are then in the sample or none is,
however far apart they come, and samples merge.
"""

from functools import partial

import numpy as np

from monitor.arrays import Array, Ints, changes, mix, sort_within
from monitor.events.batch import BinaryEvents
from monitor.events.fingerprints import NO_FINGERPRINT
from monitor.summaries.declare import timeline
from monitor.summaries.source import Source
from monitor.summaries.table import Table, model_series
from monitor.time import HOUR, MINUTE, UNDATED

SAMPLE_SIZE = 256
"""For each model, of the flagged and of the rest: a fraud's copies would be lost among those."""
FLAGS_KEPT = 2048
"""Enough to find 20 of them again in a model that scores one event in a hundred."""
LOOKS_KEPT, ONE_LOOK_IN = 1024, 64
"""A look is an event's time, score and amount. Half a million pairs show how rare a chance
match is. Thinning first keeps intake quick."""

_ODD = np.uint64(0xD6E8FEB86659FD93)
"""Multiplying by it is a quick hash."""
_KEYS = ("hour", "series", "flagged", "fingerprint")


def compact(table: Table, size: int = SAMPLE_SIZE) -> Table:
    if not table:
        return table
    sample = 2 * table["series"] + table["flagged"]
    order, fingerprint = sort_within(sample, table["fingerprint"])
    sample = sample[order]
    rank = np.cumsum(changes(fingerprint))
    return table.take(order[rank - rank[sample.searchsorted(sample)] < size]).summed()


@timeline(_KEYS, ("events",), compact=compact)
def repeats(source: Source) -> Table:
    events = source.batch.binary
    if not events or events.fingerprint is None:
        return Table()
    sample = 2 * events.model.codes + events.flagged
    # Fingerprints are even, so nearly all are too high to be worth sorting.
    highest = 2 * SAMPLE_SIZE * float(NO_FINGERPRINT) / np.maximum(np.bincount(sample), 1)
    rows = np.flatnonzero(events.fingerprint < highest[sample])
    rows = rows[events.fingerprint[rows] != NO_FINGERPRINT]
    return compact(_sample(events, rows, events.fingerprint[rows], np.ones(len(rows))))


@timeline(
    (*_KEYS, "moment", "value"), ("events", "nameless"), compact=partial(compact, size=LOOKS_KEPT)
)
def lookalikes(source: Source) -> Table:
    """Predictions known by their time, score and amount, as a large input is read without ids.
    `nameless` counts those that have none."""
    config, events = source.config, source.batch.binary
    if not events or config.labels or "id" in config.fields.model_fields_set:
        return Table()
    time, score = events.time.view(np.uint64), events.score.view(np.uint64)
    rows = np.flatnonzero((time * _ODD ^ score) * _ODD < 2**64 // ONE_LOOK_IN)
    # Within a day or a minute, one customer may well get the same score twice.
    rows = rows[(events.time[rows] % MINUTE > 0) & (events.time[rows] > UNDATED)]
    if not len(rows):
        return Table()
    moment = mix(time[rows])
    value = mix(mix(score[rows]) + np.nan_to_num(events.amount[rows]).view(np.uint64))
    both, moment, value = (np.array([mix(moment + value), moment, value]) >> 24).view(np.int64)
    ones, ids = np.ones(len(rows)), events.fingerprint
    keys = _sample(events, rows, both, ones).keys | {"moment": moment, "value": value}
    sums = {"events": ones, "nameless": ones * (ids is None or ids[rows] == NO_FINGERPRINT)}
    return compact(Table(keys, sums, model_series(events)), LOOKS_KEPT)


@timeline(_KEYS, ("events",), compact=partial(compact, size=FLAGS_KEPT))
def flagged_transactions(source: Source) -> Table:
    """What decisions flagged, known by its minute and its amount, which all models share."""
    if not ((events := source.batch.binary) and np.any(events.decided)):
        return Table()
    rows = np.flatnonzero(events.flagged & events.decided)
    minute, amount = events.time[rows] // MINUTE, np.nan_to_num(events.amount[rows])
    hashes = mix(mix(minute.astype(np.uint64)) + amount.view(np.uint64))
    fingerprints = (hashes >> 24).view(np.int64)
    return compact(_sample(events, rows, fingerprints, events.sign[rows]), FLAGS_KEPT)


def _sample(events: BinaryEvents, rows: Ints, fingerprints: Ints, counts: Array) -> Table:
    hours, flagged = events.time[rows] // HOUR * HOUR, events.flagged[rows].astype(np.int64)
    keys = dict(zip(_KEYS, (hours, events.model.codes[rows], flagged, fingerprints), strict=True))
    return Table(keys, {"events": counts}, model_series(events))
