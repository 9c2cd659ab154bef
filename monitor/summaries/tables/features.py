"""A sample of each model's events with the codes of their inputs, and what it takes to read it.

Sums by input, value, segment and period would be larger than the events. The sample has a fixed
size whatever the traffic, serves every segment, and keeps each event's inputs beside its score.
"""

import json
from dataclasses import replace

import numpy as np

from monitor.arrays import Array, Bools, Floats, group_rows
from monitor.events.batch import BinaryEvents, Events, FeatureSample
from monitor.events.features.categories import NO_CATEGORIES
from monitor.events.features.codes import sole_values
from monitor.events.features.sample import PER_DAY, PERIOD, is_kept, lowest
from monitor.limits import MAX_FEATURES
from monitor.summaries.declare import Horizon, timeline
from monitor.summaries.layout import floored
from monitor.summaries.source import Source
from monitor.summaries.table import Series, Table, concat, since, tally
from monitor.time import DAY

DENSE_PERIODS = 48
BASELINE = 7 * DAY
_WHOLE_DAYS = BASELINE + 2 * DAY
_KEPT, _PER_OLD_DAY = 60 * DAY, 128
"""For the causes of what only late labels show."""


def _compact_sample(rows: Table) -> Table:
    kept = np.flatnonzero(is_kept(rows["series"], rows["time"], rows["priority"]))
    order = np.lexsort((rows["priority"][kept], rows["time"][kept]))
    return _most_present(rows.take(kept[order]))


def _most_present(rows: Table) -> Table:
    names, most = rows.names["codes"], MAX_FEATURES * len(rows.series)
    if len(names) <= most:
        return rows
    usual = np.sort(np.argsort(-np.count_nonzero(rows["codes"], axis=0), kind="stable")[:most])
    named = rows.names | {"codes": tuple(names[column] for column in usual)}
    return Table(rows.keys | {"codes": rows["codes"][:, usual]}, rows.sums, named)


def among_daily(rows: Table, now: int) -> Bools:
    """The rows that stand for their day. An old day has fewer."""
    time = rows["time"]
    count = np.where(time // DAY >= (now - _WHOLE_DAYS) // DAY, PER_DAY, _PER_OLD_DAY)
    return lowest(rows["series"], time, rows["priority"], DAY, count)


def _keep_sample(rows: Table, horizon: Horizon) -> Table:
    time, judged = rows["time"], horizon.judged_until(rows)
    dense_from = np.unique(time[time < judged] // PERIOD)[-DENSE_PERIODS - 1 :][:1]
    dense = time // PERIOD >= (dense_from[0] if len(dense_from) else time[0] // PERIOD)
    daily = among_daily(rows, judged)
    return rows.take(dense | (daily & (time >= (judged - _KEPT) // DAY * DAY)))


@timeline(
    ("time", "series", "priority", "segments", "codes"),
    ("score",),
    keep=_keep_sample,
    compact=_compact_sample,
)
def feature_sample(source: Source) -> Table:
    return concat(map(_rows, source.batch.features))


def _rows(sample: FeatureSample) -> Table:
    nought, segments = np.zeros(len(sample.time), np.int8), sample.segments
    cells = group_rows([nought, *(own.codes for own in segments.values())])
    values = (
        {name: own.names[own.codes[i]] for name, own in segments.items()} for i in cells.example
    )
    keys = {"time": sample.time, "series": nought, "priority": sample.priority}
    return Table(
        keys | {"segments": cells.of_row, "codes": sample.codes},
        {"score": sample.score},
        {
            "series": (Series(sample.model),),
            "segments": tuple(map(json.dumps, values)),
            "codes": sample.names,
        },
    )


def _keep_whole_days(rows: Table, horizon: Horizon) -> Table:
    return since(rows, "time", horizon.judged_until(rows) - _WHOLE_DAYS)


def _compact_runs(rows: Table) -> Table:
    periods = group_rows([rows["time"], rows["series"]])
    codes: Array = sole_values(rows["codes"], periods.of_row)
    merged = rows.take(periods.example).with_keys(codes=codes)
    return _most_present(replace(merged, sums=periods.sums(rows.sums)))


@timeline(("time", "series", "codes"), ("events",), keep=_keep_whole_days, compact=_compact_runs)
def feature_runs(source: Source) -> Table:
    """The inputs that kept one value in all events that a period's sample was drawn from. A flag
    that is seldom set would take hours to show stuck in the sample itself."""
    return concat(
        Table(
            {"time": own.time, "series": np.zeros(len(own.time), np.int8), "codes": own.codes},
            {"events": own.events.astype(float)},
            {"series": (Series(sample.model),), "codes": own.names},
        )
        for sample in source.batch.features
        for own in sample.sole_values
    )


@timeline(("time", "series"), ("events",), keep=_keep_whole_days)
def feature_traffic(source: Source) -> Table:
    """What each period's sample stands for."""
    if not source.config.features:
        return Table()
    return concat(
        tally(own, {"time": floored(own.time, PERIOD)}, {"events": _count(own)}, segments=False)
        for own in source.batch.predictions.values()
    )


def _count(events: Events) -> Floats:
    """A label's correction takes an event back and counts it again."""
    return events.sign if isinstance(events, BinaryEvents) else np.ones(len(events))


def _compact_categories(rows: Table) -> Table:
    """Each word with its latest day. An input that turns out to be an id loses them all."""
    rows = rows.summed()
    latest = group_rows([rows["feature"], rows["word"]]).example
    refused = np.array([word == NO_CATEGORIES for word in rows.names["word"]])[rows["word"]]
    allowed = refused | ~np.isin(rows["feature"], rows["feature"][refused])
    return concat([rows.take(latest[allowed[latest]])])


@timeline(
    ("time", "feature", "word"),
    (),
    keep=lambda rows, horizon: since(rows, "time", horizon.judged_until(rows) - _KEPT),
    compact=_compact_categories,
)
def categories(source: Source) -> Table:
    """The words that the sample's hashes stand for."""
    named = source.batch.categories
    if not (words := [word for own in named.values() for word in own]):
        return Table()
    latest = max(int(sample.time.max()) for sample in source.batch.features)
    keys = {
        "time": floored(np.full(len(words), latest), DAY),
        "feature": np.repeat(np.arange(len(named)), [*map(len, named.values())]),
        "word": np.arange(len(words)),
    }
    return concat([Table(keys, {}, {"feature": tuple(named), "word": tuple(words)})])
