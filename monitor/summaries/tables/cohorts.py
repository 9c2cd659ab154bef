"""Sums by when predictions were made (`cohort`) and when their labels came (`known`)."""

from enum import IntEnum

import numpy as np

from monitor.arrays import Array, Bools, Groups, Ints, group_rows
from monitor.config.settings import OWN
from monitor.events.batch import BinaryEvents, Outcome, Text, Truth
from monitor.memo import once
from monitor.summaries import cohort_grid as grid
from monitor.summaries.declare import Horizon, timeline
from monitor.summaries.source import MOMENTS, Source
from monitor.summaries.table import Table, model_series, since, tally
from monitor.time import DAY, MINUTE, UNDATED, WEEK

UNDATED_BIN = -1
MAX_ARRIVALS = 10_000
LATENESS_MEMORY = 60 * DAY
"""Or three maturities, if that is longer."""

_PRICED = MOMENTS[2:]


class Count(IntEnum):
    """What a cell counts. A prediction is of several kinds."""

    SEEN = 0
    FLAGGED = 1
    LABELLED = 2
    MISSED = 3
    CAUGHT = 4
    FALSE_ALARM = 5
    """Flagged, and labelled as legitimate."""
    UNDATED = 6
    """A fraud whose label has no time."""
    STOPPED = 7
    """Blocked, with no label."""
    STOPPED_PASSED = 8
    """The same, though this model did not flag it."""


KIND_OF = {Outcome.FN: Count.MISSED, Outcome.TP: Count.CAUGHT, Outcome.FP: Count.FALSE_ALARM}


def _keep_cohorts(cells: Table, horizon: Horizon) -> Table:
    """Old cohorts are needed only as totals, for the windows that reach back to them."""
    now, step = horizon.labelled_until, horizon.cohort_step
    cells = since(cells, "cohort", horizon.cohorts_from)
    if not cells or now <= UNDATED:
        return cells
    cells = coarsened(cells, np.maximum(grid.aged_step(cells["cohort"], now), step))
    old = cells["cohort"] < now - grid.MAX_COHORTS * step
    return cells.with_keys(known=np.where(old, cells["cohort"], cells["known"])).summed()


@timeline(
    ("cohort", "series", "kind", "known", "magnitude"),
    ("count", "weight", *_PRICED),
    keep=_keep_cohorts,
)
def cohorts(source: Source) -> Table:
    """Only frauds, and flagged or stopped events, have the sums that are priced."""
    if not _needs_cohorts(source):
        return Table()
    outcomes = coarsened(_outcomes(source), grid.first_step(source.config))
    return _by_kind(outcomes, "cohort", "known", "magnitude")


def _keep_segment_cohorts(rows: Table, horizon: Horizon) -> Table:
    """Segments are compared as they stand now, so when a past label came no longer matters."""
    now, maturity = horizon.labelled_until, horizon.progress.maturity
    oldest = now - grid.SEGMENT_MATURITIES * maturity if maturity else horizon.cohorts_from
    if not (rows := coarsened(since(rows, "cohort", oldest), horizon.cohort_step)):
        return rows
    known = np.where(rows["known"] < now, rows["cohort"], rows["known"])
    return rows.with_keys(known=known).summed()


@timeline(("cohort", "series", "kind", "known"), ("weight",), keep=_keep_segment_cohorts)
def segment_cohorts(source: Source) -> Table:
    """Missed and caught frauds. What was flagged and stopped counts as caught."""
    events, config = source.batch.binary, source.config
    if not (events and events.segments and (config.labels or config.maturity)):
        return Table()
    step = grid.first_step(config)
    counts = (events.truth == Truth.FRAUD) | (events.truth == Truth.WITHHELD) & events.flagged
    frauds = events.take(np.flatnonzero(counts & (events.time > UNDATED)))
    keys = {
        "kind": np.where(frauds.flagged, Count.CAUGHT, Count.MISSED),
        "cohort": frauds.time // step * step,
        "known": np.maximum(frauds.label_time, frauds.time) // step * step,
    }
    return tally(frauds, keys, {"weight": frauds.sign * frauds.weight}, totals=False)


def _keep_lateness(rows: Table, horizon: Horizon) -> Table:
    memory = max(LATENESS_MEMORY, 3 * (horizon.progress.maturity or 0))
    return since(rows, "week", horizon.labelled_until - memory - WEEK)


@timeline(("week", "series", "kind", "bin"), ("count",), keep=_keep_lateness)
def lateness(source: Source) -> Table:
    """By the `week` in which labels came, and the `bin` of their delay."""
    if not (outcomes := _outcomes(source)):
        return outcomes
    keys = {key: outcomes[key] for key in ("series", "outcome", "bin")}
    keys["week"] = outcomes["known"] // WEEK
    weeks = Table(keys, {"count": outcomes["count"]}, outcomes.names).summed()
    counts = _by_kind(weeks, "bin", "week")
    return since(counts.with_keys(week=counts["week"] * WEEK), "bin", 0)


def _keep_arrivals(rows: Table, _: Horizon) -> Table:
    """A busy source must not push out the past of a monthly one."""
    kept = np.zeros(len(rows), bool)
    for source in np.unique(rows["source"]) if rows else ():
        kept[np.flatnonzero(rows["source"] == source)[-MAX_ARRIVALS:]] = True
    return rows.take(kept)


@timeline(("slot", "source"), ("labels",), keep=_keep_arrivals)
def arrivals(source: Source) -> Table:
    """The number of labels by when they came. Where they come inside the predictions, the slots
    that had predictions and no label have a row too."""
    if labels := source.batch.labels:
        labels = labels.take(labels.time > UNDATED)
        times, counts, sources = labels.time, np.ones(len(labels)), labels.sources
    elif not source.config.labels and (outcomes := _outcomes(source)):
        times, counts = outcomes["known"], outcomes["count"] * _is_labelled(outcomes)
        sources = Text.repeat(OWN, len(times))
    else:
        return Table()
    slot = grid.arrival_slot(source.config)
    keys = {"slot": times // slot * slot, "source": sources.codes}
    return Table(keys, {"labels": counts}, {"source": sources.names}).summed()


def coarsened(table: Table, step: int | Ints) -> Table:
    """Rows are not summed."""
    times = {key: table.keys[key] // step * step for key in ("cohort", "known") if table}
    return table.with_keys(**times)


@once
def _needs_cohorts(source: Source) -> bool:
    events = source.batch.binary
    return bool(events and (source.late or (events.label_time - events.time >= MINUTE).any()))


@once
def _outcomes(source: Source) -> Table:
    """By `series`, `outcome`, `cohort`, `known`, `bin` of delay and `magnitude`. Their periods are
    too short to be crossed with segments, so the events are grouped anew."""
    if not (events := source.batch.binary):
        return Table()
    config, wanted = source.config, _needs_cohorts(source)
    step, slot = grid.first_step(config), grid.arrival_slot(config)
    if not config.labels:  # `arrivals` is then made of these rows too.
        step = min(step, slot) if wanted else slot
    keys: list[Array] = [events.model.codes, events.outcome, source.magnitude]
    if np.array_equal(events.label_time, events.time):
        keys.append(events.time // step)
    else:
        known = np.maximum(events.label_time, events.time) // step
        keys += [known, _numbered_delays(events, known - events.time // step)]
    groups = group_rows(keys)
    one, moments = groups.example, source.moments
    sums = groups.sums({"count": moments["events"], "weight": moments["weight"]})
    if wanted:
        priced = np.flatnonzero(
            events.flagged | (events.truth == Truth.FRAUD) | (events.truth == Truth.WITHHELD)
        )
        sums |= Groups(groups.of_row[priced], one).sums({n: moments[n][priced] for n in _PRICED})
    return Table(
        {
            "series": events.model.codes[one],
            "outcome": events.outcome[one],
            "cohort": events.time[one] // step * step,
            "known": np.maximum(events.label_time[one], events.time[one]) // step * step,
            "bin": _bins(events, one),
            "magnitude": source.magnitude[one],
        },
        sums,
        model_series(events),
    ).take(events.time[one] > UNDATED)


def _is_labelled(outcomes: Table) -> Bools:
    return outcomes["outcome"] <= Outcome.TP


def _by_kind(outcomes: Table, *keys: str) -> Table:
    """Summed by `series`, `kind` and the keys."""
    if not outcomes:
        return outcomes
    outcome = outcomes["outcome"]
    kinds: dict[Count, Bools] = {
        Count.SEEN: np.ones(len(outcomes), bool),
        Count.FLAGGED: outcome % 2 == 1,
        Count.LABELLED: _is_labelled(outcomes),
        **{kind: outcome == own for own, kind in KIND_OF.items()},
        Count.UNDATED: (outcome // 2 == Truth.FRAUD) & (outcomes["bin"] == UNDATED_BIN),
        Count.STOPPED: outcome // 2 == Truth.WITHHELD,
        Count.STOPPED_PASSED: outcome == Outcome.WITHHELD_PASSED,
    }
    which, rows = np.nonzero(list(kinds.values()))
    table = outcomes.take(rows).with_keys(kind=np.array(list(kinds), np.int8)[which])
    table = table.summed("series", "kind", *keys)
    # The two rows of a late label change nothing about what was seen or flagged.
    return table.take((table["kind"] > Count.FLAGGED) | (table["count"] != 0))


def _numbered_delays(events: BinaryEvents, lag: Ints) -> Ints:
    """Equal numbers for equal lag and bin. A dense key spares all the rows a sort."""
    late = np.flatnonzero((lag > 0) | (np.abs(events.label_time - events.time) >= MINUTE))
    numbers = np.zeros(len(lag), np.int32)
    numbers[late] = 1 + group_rows([lag[late], _bins(events, late)]).of_row
    return numbers


def _bins(events: BinaryEvents, rows: Ints) -> Ints:
    label_time = events.label_time[rows]
    delay = label_time - events.time[rows]
    bins = (label_time <= UNDATED).astype(np.int16) * UNDATED_BIN
    late = np.flatnonzero(delay >= MINUTE)
    bins[late] = grid.delay_bins(delay[late])
    return bins
