"""A batch as sums by when predictions were made (`cohort`) and their labels came (`known`)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from monitor.config.settings import Config
from monitor.data.arrays import Array, Bools, Floats, Groups, Ints, group_rows
from monitor.data.events import Batch, BinaryEvents, Truth
from monitor.data.table import Series, Table, tally
from monitor.data.time import MINUTE, UNDATED
from monitor.delays.grid import WEEK, first_step

BINS_PER_DOUBLING = 4


class Kind(IntEnum):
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


@dataclass(frozen=True)
class Cohorts:
    cells: Table = field(default_factory=Table)
    """By series, kind, cohort and known: count, weight, and what `metrics.cost` prices."""
    segments: Table = field(default_factory=Table)
    """Missed and caught frauds by segment, with the same keys."""
    lateness: Table = field(default_factory=Table)
    """Counts by series, kind, week of arrival and bin of delay. Only to measure the maturity."""
    pulses: Table = field(default_factory=Table)
    """Counts of labels by slot of time. With no feed, also the slots that had only predictions."""

    def renamed(self, rename: Callable[[Series], Series | None]) -> "Cohorts":
        return replace(
            self,
            cells=self.cells.renamed(rename),
            segments=self.segments.renamed(rename),
            lateness=self.lateness.renamed(rename),
        )


def pulse_slot(config: Config) -> int:
    return min(first_step(config), 5 * MINUTE) if config.maturity else 5 * MINUTE


def delay_bin_edge(number: int) -> int:
    """Delays in this bin and the ones below are shorter than this. Bin 0 is under a minute."""
    return int(MINUTE * 2 ** (number / BINS_PER_DOUBLING))


def gather(batch: Batch, config: Config) -> Cohorts:
    slot = pulse_slot(config)
    pulses = Table()
    if batch.labels is not None:
        times = batch.labels.time[batch.labels.time > UNDATED]
        pulses = _pulses(times, np.ones(len(times)), slot)
    events = batch.binary
    if events is not None:
        events = events.take(events.time > UNDATED)
    if events is None or not len(events):
        return Cohorts(pulses=pulses)

    step = first_step(config)
    outcomes = _outcomes(events, config, step if config.labels else min(step, slot))
    if not config.labels:
        labelled = outcomes["truth"] <= Truth.FRAUD
        pulses = _pulses(outcomes["known"], outcomes["count"] * labelled, slot)
    cells = _by_kind(outcomes, config)
    return Cohorts(
        cells=_without_cancelled(
            coarsened(cells, step).summed("series", "kind", "cohort", "known")
        ),
        segments=_segments(events, step) if config.labels or config.maturity else Table(),
        lateness=Table() if config.maturity else _lateness(cells),
        pulses=pulses,
    )


def coarsened(table: Table, step: int | Ints) -> Table:
    """Rows are not summed."""
    if not table:
        return table
    return table.with_keys(**{key: table.keys[key] // step * step for key in ("cohort", "known")})


def _outcomes(events: BinaryEvents, config: Config, step: int) -> Table:
    """The one pass over all rows. Everything else works on its few cells, or on frauds alone."""
    cohort = events.time // step
    state = events.truth * 2 + events.flagged
    keys: list[Array] = [events.model.codes, state, cohort]
    delay = events.label_time - events.time
    if delay.any():
        keys += [np.maximum(events.label_time // step - cohort, 0), events.label_time <= UNDATED]
        if not config.maturity:
            keys.append(_delay_bins(delay))
    groups = group_rows(keys)
    one = groups.example
    priced = np.flatnonzero(events.flagged | (events.truth == Truth.FRAUD.value))
    return Table(
        {
            "series": events.model.codes[one],
            "truth": events.truth[one],
            "flagged": events.flagged[one].astype(np.int8),
            "cohort": cohort[one] * step,
            "known": np.maximum(events.label_time[one], events.time[one]) // step * step,
            "undated": (events.label_time[one] <= UNDATED).astype(np.int8),
            "bin": _delay_bins(delay[one]),
        },
        {"count": groups.sum(events.sign), "weight": groups.sum(events.sign * events.weight)}
        | _moments(events, priced, Groups(groups.of_row[priced], one)),
        {"series": tuple(Series(model) for model in events.model.names)},
    )


def _delay_bins(delay: Ints) -> Ints:
    bins = np.zeros(len(delay), np.int16)
    late = np.flatnonzero(delay >= MINUTE)
    bins[late] = 1 + BINS_PER_DOUBLING * np.log2(delay[late] / MINUTE)
    return bins


def _moments(events: BinaryEvents, rows: Ints, groups: Groups) -> dict[str, Floats]:
    weight, missing = events.weight[rows], np.isnan(events.amount[rows])
    amount = weight * np.where(missing, 0.0, events.amount[rows])
    moments = {
        "weight2": weight * weight,
        "amount": amount,
        "weight2_amount": weight * amount,
        "amount2": amount * amount,
        "unpriced": weight * missing,
    }
    sign = events.sign[rows]
    return {name: groups.sum(sign * values) for name, values in moments.items()}


def _by_kind(outcomes: Table, config: Config) -> Table:
    truth, flagged = outcomes["truth"], outcomes["flagged"] == 1
    fraud = truth == Truth.FRAUD
    sampled = config.labels is not None and config.labels.flagged == "sampled"
    counted = (truth != Truth.WITHHELD) | (not sampled)
    kinds: dict[Kind, Bools] = {
        Kind.SEEN: counted,
        Kind.FLAGGED: counted & flagged,
        Kind.MISSED: fraud & ~flagged,
        Kind.CAUGHT: fraud & flagged,
        Kind.UNDATED: fraud & (outcomes["undated"] == 1),
    }
    if not config.silence_is_legit:
        kinds[Kind.LABELLED] = truth <= Truth.FRAUD
        kinds[Kind.FALSE_ALARM] = flagged & (truth == Truth.LEGIT)
    which, rows = np.nonzero(list(kinds.values()))
    return outcomes.take(rows).with_keys(kind=np.array(list(kinds), np.int8)[which])


def _without_cancelled(cells: Table) -> Table:
    """The two rows of a late label change nothing about what was seen or flagged."""
    return cells.take((cells["kind"] > Kind.FLAGGED) | (cells["count"] != 0)) if cells else cells


def _segments(events: BinaryEvents, step: int) -> Table:
    if not events.segments:
        return Table()
    frauds = replace(events, id=None).take(np.flatnonzero(events.truth == Truth.FRAUD.value))
    weight = frauds.sign * frauds.weight
    keys = {
        "kind": np.where(frauds.flagged, Kind.CAUGHT, Kind.MISSED),
        "cohort": frauds.time // step * step,
        "known": np.maximum(frauds.label_time, frauds.time) // step * step,
    }
    table = tally(frauds, keys, {"weight": weight})
    return table.renamed(lambda series: series if series.field else None)


def _lateness(cells: Table) -> Table:
    keys = {key: cells[key] for key in ("series", "kind", "bin")}
    keys["week"] = cells["known"] // WEEK * WEEK
    return Table(keys, {"count": cells["count"]}, cells.names).summed()


def _pulses(times: Ints, labels: Floats, slot: int) -> Table:
    return Table({"slot": times // slot * slot}, {"labels": labels}).summed()
