"""The windows in which a sign is seen far more often than in the baseline."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.alerts.features.baseline import ORDINARY_TRAFFIC, Baseline, run_lengths
from monitor.alerts.features.signs import EVENTS, MARGINS, Sign, counted, level, split
from monitor.alerts.sequential import divergence
from monitor.arrays import Array, Bools, Floats, Ints, quotient
from monitor.events.features.sample import PERIOD
from monitor.metrics.features.sample import Sample
from monitor.summaries.tables.features import DENSE_PERIODS
from monitor.time import DAY

SLOW = 10
_WINDOWS = {1: np.maximum(MARGINS, 0.8), SLOW: MARGINS}
"""By the periods in a third of a window, its margins. A break shows in all three thirds, which a
timeout does not: a plain one in a quarter of an hour, and a partial one in two hours and a half."""


class Signal(NamedTuple):
    period: int
    """The last of its window."""
    periods: int
    evidence: float
    """In nats."""
    column: int
    """The input, as an index into the baseline's `names`."""
    sign: Sign
    segment: int = 0
    traffic: float = 1
    """As a multiple of what is ordinary."""
    is_run: bool = False
    """Every event of the window shows the sign, and not only those of the sample."""


def find_signals(baseline: Baseline, rows: Sample, days_per_false_alarm: float) -> list[Signal]:
    """In order of time, and the strongest first."""
    periods, period = np.unique(rows.time // PERIOD, return_inverse=True)
    tests = baseline.usual.size * len(_WINDOWS) * DAY / PERIOD * days_per_false_alarm
    events, ordinary = baseline.load(rows.traffic, periods * PERIOD)
    ordinary, least = ordinary * ORDINARY_TRAFFIC, np.log(tests)
    codes, found = rows.codes(baseline.names), list[Signal]()
    for segment, series in enumerate(baseline.segments):
        if not (own := rows.is_in(series)).any():
            continue
        marks = baseline.normal.marks(codes[own], rows.time[own])
        counts = counted(marks, period[own], len(periods))
        its_events = events * counts[:, EVENTS, 0] / np.bincount(period)
        load = np.array([its_events, ordinary * baseline.shares[segment]]).T
        found += _in_windows(baseline.usual[segment], segment, counts, load, least)
        if series is None:
            found += _in_runs(baseline, rows, periods, counts, load, least)
    return sorted(found, key=lambda signal: (signal.period, -signal.evidence))


def _in_windows(
    usual: Floats, segment: int, counts: Array, load: Floats, least: float
) -> Iterator[Signal]:
    for width, margins in _WINDOWS.items():
        if len(counts) < 3 * width:
            continue
        (hits, among), limit = split(_rolling(counts, width)), level(usual, margins)
        over: Bools = hits > limit.astype(np.float32) * among
        over = over[: -2 * width] & over[width:-width] & over[2 * width :]
        start, sign, column = np.unravel_index(np.flatnonzero(over), over.shape)
        thirds = start + width * np.arange(3)[:, None]
        hits, among = hits[thirds, sign, column], among[thirds, sign, column]
        times = np.maximum(np.divide(*_rolling(load, width).T)[thirds], 1)
        # Extra traffic may be like nothing else. An input has broken only if far fewer sound
        # values come than usual.
        hits = hits - 2 * (times - 1) * (among - hits + 3) * (sign != Sign.NEW)
        events = among.sum(axis=0)
        evidence = events * divergence(hits.sum(axis=0) / events, usual[sign, column])
        for i in np.flatnonzero((hits > limit[sign, column] * among).all(0) & (evidence > least)):
            window = int(start[i]) + 3 * width - 1, 3 * width, float(evidence[i])
            yield Signal(*window, int(column[i]), Sign(sign[i]), segment, times[:, i].mean())


def _in_runs(
    baseline: Baseline, rows: Sample, periods: Ints, counts: Array, load: Floats, least: float
) -> Iterator[Signal]:
    """An input that has kept its most common value in every event, for longer than chance allows.
    Each value counts -ln(p) nats, where p is the most that this value usually has."""
    sole, read = rows.sole_values(baseline.names, periods * PERIOD)
    # Extra traffic may be all of one kind, so only the ordinary part of what was read counts.
    read = np.minimum(read, load[:, 0]) * quotient(load.min(axis=1), load[:, 0])
    values = read[:, None] * counts[:, Sign.DEFAULT] / counts[:, EVENTS]
    values *= sole == baseline.normal.mode
    # Only the latest periods are still there for a live monitor.
    length = run_lengths(values > 0, values > 0).clip(max=DENSE_PERIODS)
    sums, ends = np.pad(values.cumsum(axis=0), ((1, 0), (0, 0))), np.arange(1, len(values) + 1)
    run = sums[1:] - np.take_along_axis(sums, ends[:, None] - length, axis=0)
    evidence = run * -np.log(baseline.usual[0, Sign.DEFAULT])
    for period, column in np.argwhere((evidence > least) & (length >= 3)).tolist():
        window = period, int(length[period, column]), float(evidence[period, column])
        yield Signal(*window, column, Sign.DEFAULT, is_run=True)


def _rolling(values: Array, width: int) -> Array:
    sums = values[: len(values) - width + 1].copy()
    for step in range(1, width):
        sums += values[step:][: len(sums)]
    return sums
