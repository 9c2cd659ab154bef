"""What each card or account did. Without `fields.entity` there are no rows."""

import numpy as np

from monitor.arrays import Bools, Ints, group_rows, ranks_within
from monitor.events.batch import Truth
from monitor.summaries.declare import Horizon, timeline
from monitor.summaries.layout import floored
from monitor.summaries.scale import code_of
from monitor.summaries.source import MOMENTS, Source
from monitor.summaries.table import Table, model_series, since, tally
from monitor.summaries.tables.periods import still_needed
from monitor.time import DAY, HOUR, UNDATED

ENTITIES_A_DAY = 1000
"""For each model, of those with frauds and of those with false alarms."""
_LONG_BURST = 10
_SETTLED_AFTER = 3 * DAY
_SPARE_FRAUDS = 30_000
"""Kept below the top of settled days, in case more of such a day comes from another file."""


def _keep_bursts(rows: Table, horizon: Horizon) -> Table:
    """Of a day with too many entities, the long bursts stay, and a sample of the others."""
    rows = still_needed(rows, horizon)
    rows = rows.take(rows["events"] > 0)
    if not rows:
        return rows
    sample = 2 * (rows["time"] // DAY) + (rows["outcome"] // 2 == Truth.FRAUD)
    entities = group_rows([sample, rows["entity"]])
    whole = np.array([not series.field for series in rows.series])[rows["series"]]
    short = entities.sum(rows["events"] * whole) < _LONG_BURST
    rank = ranks_within(sample[entities.example], short)
    return rows.take(rank[entities.of_row] < ENTITIES_A_DAY)


@timeline(("time", "series", "entity", "outcome"), (*MOMENTS, "margin"), keep=_keep_bursts)
def bursts(source: Source) -> Table:
    """Frauds and flagged events by the hour. Those of one entity are one piece of evidence. An
    event that has no row here stands alone."""
    if not (events := source.batch.binary) or events.entity is None:
        return Table()
    rows = np.flatnonzero((events.flagged | (events.truth == Truth.FRAUD)) & (events.entity > 0))
    keys = {
        "time": floored(events.time[rows], HOUR),
        "entity": events.entity[rows].astype(np.int64),
        "outcome": events.outcome[rows],
    }
    sums = source.moments | {"margin": source.margin}
    return tally(events.take(rows), keys, {name: own[rows] for name, own in sums.items()})


def among_top(rows: Table) -> Bools:
    """The rows of each day's `k` entities with the highest score. Their hashes settle ties."""
    day = group_rows([rows[key] for key in ("time", "series", "k")]).of_row
    entities = group_rows([day, rows["entity"]])
    rank = ranks_within(day[entities.example], -_highest(entities.of_row, rows["score"]))
    return rank[entities.of_row] < rows["k"]


def _highest(group: Ints, score: Ints) -> Ints:
    highest = np.full(group.max() + 1, score.min())
    np.maximum.at(highest, group, score)
    return highest


def _compact_suspects(rows: Table) -> Table:
    """Every fraud stays, since its entity may yet rise to the top."""
    if not rows:
        return rows
    entity = group_rows([rows[key] for key in ("time", "series", "k", "entity")]).of_row
    best = rows["score"] == _highest(entity, rows["score"])[entity]
    return rows.take((best & among_top(rows)) | (rows["truth"] == Truth.FRAUD)).summed()


def _keep_suspects(rows: Table, horizon: Horizon) -> Table:
    """Once a day's predictions are all in, its top is settled."""
    now = horizon.progress.watermark
    rows = since(rows, "time", horizon.judged_until(rows) - horizon.config.retention)
    top = among_top(rows)
    has_room = np.cumsum(~top[::-1])[::-1] <= _SPARE_FRAUDS
    return rows.take(top | has_room | (rows["time"] > now - _SETTLED_AFTER))


@timeline(
    ("time", "series", "k", "entity", "score", "truth"),
    ("events",),
    keep=_keep_suspects,
    compact=_compact_suspects,
)
def suspects(source: Source) -> Table:
    """By day: the highest-scored event of each entity at the top, and the frauds."""
    if not (events := source.batch.binary) or events.entity is None:
        return Table()
    k = np.array([source.config.for_model(model).cards_a_day for model in events.model.names])
    keys = {
        "time": floored(events.time, DAY),
        "series": events.model.codes,
        "k": k[events.model.codes],
        "entity": events.entity.astype(np.int64),
        "score": code_of(np.nan_to_num(events.score)),
        "truth": events.truth,
    }
    rows = Table(keys, {"events": events.sign}, model_series(events))
    ranked = (events.entity > 0) & ~np.isnan(events.score) & (events.time > UNDATED)
    if rows := rows.take(ranked):
        rows = rows.take(_may_be_top(rows, int(k.max())) | (rows["truth"] == Truth.FRAUD))
    return _compact_suspects(rows)


def _may_be_top(rows: Table, k: int) -> Bools:
    """Spares most events a sort. Entities are dealt into slots, and the kth best slot of a day is
    no better than its kth best entity."""
    day, slots = group_rows([rows["time"], rows["series"]]).of_row, 4 * k + 1
    if (day.max() + 1) * slots > len(rows):
        return np.ones(len(rows), bool)
    best = np.full((day.max() + 1, slots), rows["score"].min())
    np.maximum.at(best.ravel(), day * slots + rows["entity"] % slots, rows["score"])
    high: Bools = rows["score"] >= np.sort(best)[:, -k][day]
    return high
