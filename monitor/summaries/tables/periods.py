"""Outcomes and scores by period, and by block of offsets: what the detectors of drift read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.arrays import Array, Floats, Ints, group_rows
from monitor.events.batch import NO_OFFSET, Events, Outcome, Truth
from monitor.memo import once
from monitor.summaries.declare import Horizon, timeline
from monitor.summaries.layout import floored
from monitor.summaries.source import MOMENTS, EventCells, Source, moments
from monitor.summaries.table import Table, concat, model_series, since, tally
from monitor.time import DAY, HOUR, MINUTE, UNDATED, WEEK, parse_duration

KEPT = 22 * DAY
"""Of what has been judged: what a baseline has yet to learn, or may have to learn again."""

LONG_MATURITY = 2 * DAY
"""Beyond this, what waits for labels is kept in coarser periods."""

BLOCK = 64
"""Offsets in a block: the finest order that a detector sees."""

SEGMENT_HOURS = WEEK
"""Then a segment's hours become days."""

SLOT = 5 * MINUTE
"""Of `traffic`."""

CLASS = "(class)"
"""The segment field that holds a multiclass event's actual class."""

AMOUNTS = ("weight", "amount", "unpriced", "margin")
"""A regression event's amount is its absolute error, and its margin the error with its sign."""
_TOTALS = (*MOMENTS, "margin")
_BLOCK_SUMS = ("events", "weight", "amount", "unpriced")
_TRAFFIC_KEPT = 9 * DAY


def _keep_periods(rows: Table, horizon: Horizon) -> Table:
    """Minutes become hours once the fixed limits no longer need them."""
    progress, window = horizon.progress, _limit_window(rows, horizon)
    minutes_from = progress.mature_until - (window if window < DAY else 0)
    if (progress.maturity or 0) > HOUR:
        minutes_from = progress.watermark
    return _coarsened(still_needed(rows, horizon), HOUR, minutes_from)


@timeline(("time", "series", "outcome", "magnitude"), _TOTALS, keep=_keep_periods)
def periods(source: Source) -> Table:
    """Each model by the hour; by the minute if any has a fixed limit."""
    return concat(
        tally(own.example, _keys(own, source.period), _sums(own, _TOTALS), segments=False)
        for own in _cells(source)
    )


def _keep_segment_periods(rows: Table, horizon: Horizon) -> Table:
    """What waits long for labels is judged by the day, but its flags still are by the hour."""
    progress = horizon.progress
    long_wait = (progress.maturity or 0) > LONG_MATURITY
    judged = min(progress.watermark if long_wait else progress.mature_until, int(rows["time"][-1]))
    return _coarsened(still_needed(rows, horizon), DAY, judged - SEGMENT_HOURS)


@timeline(
    ("time", "series", "outcome", "magnitude"),
    AMOUNTS,
    keep=_keep_segment_periods,
    thin=lambda rows: _coarsened(rows, DAY, int(rows["time"][-1]) - SEGMENT_HOURS),
)
def segment_periods(source: Source) -> Table:
    return concat(
        tally(own.example, _keys(own, HOUR), _sums(own, AMOUNTS), totals=False)
        for own in _cells(source)
    )


def _keep_score_days(rows: Table, horizon: Horizon) -> Table:
    return since(rows, "time", (horizon.judged_until(rows) - KEPT) // DAY * DAY)


@timeline(("time", "series", "bin"), ("weight", "weight2"), keep=_keep_score_days)
def score_days(source: Source) -> Table:
    """Scores in fixed bins, so that one day can be held against another."""
    if not (events := source.batch.binary):
        return Table()
    raw = source.is_raw(events)
    bins = _raw_bin(events.score) if raw.all() else probability_bin(events.score)
    if raw.any() and not raw.all():
        bins = np.where(raw[events.model.codes], _raw_bin(events.score), bins)
    groups = group_rows([events.model.codes, events.time // DAY, bins])
    rows = groups.example
    keys = {"time": floored(events.time[rows], DAY), "series": events.model.codes[rows]}
    return Table(
        keys | {"bin": bins[rows]},
        groups.sums({name: source.moments[name] for name in ("weight", "weight2")}),
        model_series(events),
    ).take(~np.isnan(events.score[rows]))


def _keep_traffic(rows: Table, horizon: Horizon) -> Table:
    return since(rows, "time", horizon.judged_until(rows) - _TRAFFIC_KEPT)


@timeline(("time", "series"), ("events",), keep=_keep_traffic)
def traffic(source: Source) -> Table:
    """Shows when one model takes over from another, and how late events come. Known frauds are
    left out, since on a topic that is joined upstream they are late by nature."""
    parts = []
    for events in source.batch.predictions.values():
        binary = source.batch.binary if events is source.batch.binary else None
        count = binary.sign * (binary.truth != Truth.FRAUD) if binary else np.ones(len(events))
        slots = group_rows([events.time // SLOT, events.model.codes])
        keys = {"time": floored(events.time[slots.example], SLOT)}
        keys["series"] = events.model.codes[slots.example]
        parts.append(Table(keys, {"events": slots.sum(count)}, model_series(events)))
    return concat(parts)


def _compact_blocks(rows: Table) -> Table:
    groups = group_rows([rows[key] for key in ("series", "partition", "block", "outcome")])
    time = np.full(len(groups.example), UNDATED)
    np.maximum.at(time, groups.of_row, rows["time"])
    keys = {name: key[groups.example] for name, key in rows.keys.items()}
    return Table(keys | {"time": time}, groups.sums(rows.sums), rows.names)


@timeline(
    ("time", "series", "partition", "block", "outcome"),
    _BLOCK_SUMS,
    taken=True,
    compact=_compact_blocks,
)
def blocks(source: Source) -> Table:
    """Outcomes in the order of their offsets, to be taken once. `time` is a row's latest."""
    parts = []
    for events, outcome, sums in _outcomes(source):
        keys = {"time": events.time, "series": events.model.codes}
        keys |= {"partition": events.partition.codes, "block": events.offset // BLOCK}
        names = model_series(events) | {"partition": events.partition.names}
        sums = {name: sums[name] for name in _BLOCK_SUMS}
        table = _compact_blocks(Table(keys | {"outcome": outcome}, sums, names))
        parts.append(table.take(table["block"] != NO_OFFSET // BLOCK))
    return concat(parts)


def probability_bin(score: Floats) -> Ints:
    """A float's leading bits keep its order at any magnitude: 16 bins to a doubling of odds."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.abs(score / (1 - score)).view(np.int64) >> 48


def _raw_bin(score: Floats) -> Ints:
    size = np.abs(score).view(np.int64) >> 47
    return np.where(score < 0, -size, size)


def _outcomes(source: Source) -> Iterator[tuple[Events, Ints, dict[str, Array]]]:
    """Each task's events with their outcomes and sums. A class that is told rightly is caught."""
    if binary := source.batch.binary:
        yield binary, binary.outcome, source.moments
    if numbers := source.batch.regression:
        error = numbers.prediction - numbers.actual
        outcome = np.where(np.isnan(error), Outcome.NO_ACTUAL, Outcome.ERROR)
        margin = {"margin": np.nan_to_num(error) * numbers.weight}
        yield numbers, outcome, moments(numbers.weight, 1.0, np.abs(error)) | margin
    if classes := source.batch.multiclass:
        actual, told = classes.actual, classes.prediction
        right = np.array(actual.names)[:, None] == told.names
        outcome = np.where(right[actual.codes, told.codes], Outcome.TP, Outcome.FN)
        outcome[(np.array(actual.names) == "")[actual.codes]] = Outcome.MULTICLASS
        nothing = np.zeros(len(classes))
        classes = replace(classes, segments=classes.segments | {CLASS: actual})
        yield classes, outcome, moments(classes.weight, 1.0, nothing) | {"margin": nothing}


@once
def _cells(source: Source) -> list[EventCells[Any]]:
    return [
        source.binary
        if source.binary and events is source.batch.binary
        else source.cells(events, {"outcome": outcome}, sums)
        for events, outcome, sums in _outcomes(source)
    ]


def _keys(cells: EventCells[Any], period: int) -> dict[str, Ints]:
    outcome = cells.keys["outcome"]
    magnitude = cells.keys.get("magnitude", np.zeros_like(outcome))
    return {
        "time": floored(cells.example.time, period),
        "outcome": outcome,
        "magnitude": magnitude,
    }


def _sums(cells: EventCells[Any], names: tuple[str, ...]) -> dict[str, Floats]:
    return {name: cells.sums[name] for name in names}


def _limit_window(rows: Table, horizon: Horizon) -> int:
    return parse_duration(horizon.config.for_model(rows.series[0].model).alerts.window)


def _mature_until(rows: Table, horizon: Horizon) -> int:
    return min(horizon.progress.mature_until, int(rows["time"][-1]))


def still_needed(rows: Table, horizon: Horizon) -> Table:
    # The retention bounds what waits for a label feed that has stalled.
    oldest = horizon.progress.watermark - horizon.config.retention
    kept = max(KEPT, _limit_window(rows, horizon) + DAY)
    return since(rows, "time", (max(_mature_until(rows, horizon), oldest) - kept) // DAY * DAY)


def _coarsened(rows: Table, period: int, before: int) -> Table:
    if not rows:
        return rows
    old = rows["time"] < before // HOUR * HOUR
    return rows.with_keys(time=np.where(old, floored(rows["time"], period), rows["time"])).summed()
