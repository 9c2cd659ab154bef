"""How often each sign is seen in a normal week."""

from collections.abc import Container, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.alerts.features.signs import Normal, Sign, counted, split
from monitor.arrays import Array, Bools, Floats, Ints, ratio
from monitor.events.batch import VERSION
from monitor.events.features.codes import ABSENT, FIRST_TEXT, Codes
from monitor.events.features.sample import PERIOD
from monitor.metrics.features.sample import Sample
from monitor.metrics.intervals import proportion_interval
from monitor.state.cache import Cache
from monitor.summaries.table import Series, Table, between
from monitor.summaries.tables.features import BASELINE
from monitor.time import DAY, HOUR

ORDINARY_TRAFFIC = 1.15
"""Beyond this multiple of the usual, traffic is extra, as a billing run is."""
_FEWEST_EVENTS, _FEWEST_VALUES, _SHORTEST = 200, 30, 12 * HOUR
_MOST_SEGMENTS = 50
_LEAST_USUAL = 0.002
"""A sign that a week's sample never had may still come about this often."""
_MOSTLY = 0.8
_LONGEST_RUN = 4
"""In the few hours of a week when a value is rarest, its longest gap is so many times the mean."""
_LEVEL_PERIODS = 12 * HOUR // PERIOD
_BLOCK = 2 * HOUR
_SWINGS = {_BLOCK: 3, 4 * _BLOCK: 2}
"""By span, the standard errors that are put down to chance. The longer one shows small swings."""


class Spoilt(NamedTuple):
    """A time in which an input was not as it is meant to be now."""

    name: str
    start: int
    end: int
    sign: Sign | None = None
    """Of a break that has been mended."""


class Baseline(Cache):
    end: int
    names: list[str]
    normal: Normal
    segments: list[Series | None]
    """First None, for all events."""
    shares: Floats
    """Of the events, by segment."""
    usual: Floats
    """By segment, sign and input: an upper bound on its share at the worst time of a normal day."""
    traffic: Floats
    """The events in a period, by hour of the day."""

    @classmethod
    def of(
        cls, rows: Sample, end: int, spoilt: Sequence[Spoilt], shared: Container[str]
    ) -> Self | None:
        time, codes = rows.time, rows.codes(rows.names)
        if len(rows) < _FEWEST_EVENTS or time[-1] - time[0] < _SHORTEST:
            return None
        valid, hourly = (
            _unspoilt(rows, spoilt),
            _by_hour(between(rows.traffic, end - BASELINE, end)),
        )
        # A billing run repeats its own values, which would pass for an input that events share.
        ordinary = _in_ordinary_traffic(rows, hourly)[:, None]
        present = valid & (codes >= FIRST_TEXT)
        first = present.argmax(axis=0)
        valid &= np.arange(len(rows))[:, None] >= first
        known = (present & ordinary).sum(axis=0) >= _FEWEST_VALUES
        known &= time[-1] - time[first] >= _SHORTEST
        if not known.any():
            return None
        codes, valid = codes.compress(known, axis=1), valid.compress(known, axis=1)
        names = [name for name, kept in zip(rows.names, known, strict=True) if kept]
        normal = Normal.of(codes, time, valid & ordinary, (name in shared for name in names))
        segments = _busiest(rows)
        members = [rows.is_in(segment) for segment in segments]
        usual = _usual_shares(normal, codes, time, valid, members)
        usual[:, Sign.DEFAULT] = _at_its_commonest(usual, rows, names, normal)
        shares = np.mean(members, axis=1)
        return cls(end, names, normal, segments, shares, usual.clip(_LEAST_USUAL, 1), hourly)

    def load(self, traffic: Table, starts: Ints) -> tuple[Floats, Floats]:
        """The events of these periods, and as many as are ordinary for the hour, at the level of
        the half day before."""
        if not (traffic := between(traffic, starts[0] - DAY, starts[-1] + 1)):
            return np.zeros(len(starts)), np.ones(len(starts))
        levels = traffic["events"] / self.traffic[traffic["time"] // HOUR % 24]
        before = sliding_window_view(np.r_[np.ones(_LEVEL_PERIODS), levels], _LEVEL_PERIODS)
        place = traffic["time"].searchsorted(starts).clip(max=len(traffic) - 1)
        level = np.median(before[place], axis=1).clip(0.1)
        return traffic["events"][place], level * self.traffic[starts // HOUR % 24]


def run_lengths(holds: Bools, weights: Array) -> Array:
    """Down each column, the sum of the weights since it last did not hold.

    >>> run_lengths(np.array([True, True, False, True]), np.array([1, 2, 3, 4])).tolist()
    [1, 3, 0, 4]
    """
    sums = (holds * weights).cumsum(axis=0)
    return np.asarray(sums - np.maximum.accumulate(sums * ~holds, axis=0))


def _unspoilt(rows: Sample, spoilt: Sequence[Spoilt]) -> Bools:
    valid = np.ones((len(rows), len(rows.names)), bool)
    for name, start, end, _ in spoilt:
        if name in rows.names:
            valid[slice(*rows.time.searchsorted([start, end])), rows.names.index(name)] = False
    return valid


def _in_ordinary_traffic(rows: Sample, hourly: Floats) -> Bools:
    if not (traffic := rows.traffic):
        return np.ones(len(rows), bool)
    events = np.interp(rows.time // PERIOD, traffic["time"] // PERIOD, traffic["events"])
    usual = hourly[rows.time // HOUR % 24]
    return np.asarray(events <= ORDINARY_TRAFFIC * usual + 4 * np.sqrt(usual))


def _usual_shares(
    normal: Normal, codes: Codes, time: Ints, valid: Bools, members: Sequence[Bools]
) -> Floats:
    """Only the first segment, which has all events, is large enough to show a swing."""
    bounds, swing = [], None
    for own in members:
        blocks, block = np.unique(time[own] // _BLOCK, return_inverse=True)
        counts = counted(normal.marks(codes[own], time[own]) & valid[own, None], block, len(blocks))
        swing = _swing(blocks * _BLOCK, *split(counts)) if swing is None else swing
        bounds.append(_bound(*split(counts.sum(axis=0)[None]), 2)[0] + swing)
    return np.array(bounds)


def _at_its_commonest(usual: Floats, rows: Sample, names: Sequence[str], normal: Normal) -> Floats:
    """By segment and input, an upper bound on the share of the most common value. Where the others
    are rare, the sample cannot show how much rarer they are on a Sunday night. The longest run
    without them does, and until a weekend has been seen they are taken to halve."""
    common = np.maximum(usual[:, Sign.DEFAULT], usual[:, Sign.STUCK])
    expected = _longest_runs(rows, names, normal) * (1 - common[0])
    is_young = rows.time[-1] - rows.time[0] < BASELINE - DAY
    dip = np.maximum(expected / _LONGEST_RUN, 2 if is_young else 1)
    return np.where(common > _MOSTLY, 1 - (1 - common) / dip, common)


def _longest_runs(rows: Sample, names: Sequence[str], normal: Normal) -> Floats:
    """Of the most common value, in events."""
    periods = np.arange(rows.time[0] // PERIOD, rows.time[-1] // PERIOD)
    sole, events = rows.sole_values(names, periods * PERIOD)
    runs = run_lengths((sole == normal.mode) | (sole == ABSENT), events[:, None] * (sole != ABSENT))
    return np.asarray(runs.max(axis=0, initial=0))


def _busiest(rows: Sample) -> list[Series | None]:
    counts = rows.segments()
    judged = (key for key, n in counts.items() if _FEWEST_VALUES <= n < len(rows))
    keys = sorted((key for key in judged if key[0] != VERSION), key=lambda k: (-counts[k], k))
    return [None, *(Series(rows.rows.series[0].model, *key) for key in keys[:_MOST_SEGMENTS])]


def _bound(hits: Array, among: Array, z: float) -> Floats:
    """Wilson's: the upper one, or with a negative `z` the lower. Of nothing, 1 and 0."""
    lower, upper = proportion_interval(hits, among, among, abs(z))
    return np.fmin(upper, 1) if z > 0 else np.fmax(lower, 0)


def _swing(starts: Ints, hits: Array, among: Array) -> Floats:
    """How far the worst hours lie above the mean, on the second worst day: the worst may have been
    an accident, while a weekend has two."""
    mean, worst = ratio(hits.sum(axis=0), among.sum(axis=0)), []
    for span, z in _SWINGS.items():
        firsts = np.flatnonzero(np.diff(starts // span, prepend=-1))
        least = _bound(np.add.reduceat(hits, firsts), np.add.reduceat(among, firsts), -z)
        days = np.flatnonzero(np.diff(starts[firsts] // DAY, prepend=-1))
        by_day = np.sort(np.maximum.reduceat(np.fmax(least - mean, 0), days), axis=0)
        worst.append(by_day[-2 if len(days) > 3 else -1])
    return np.asarray(np.max(worst, axis=0))


def _by_hour(traffic: Table) -> Floats:
    if not traffic:
        return np.ones(24)
    hour, events = traffic["time"] // HOUR % 24, traffic["events"]
    each = (events[hour == own] if own in hour else events for own in range(24))
    return np.maximum([*map(np.median, each)], 1)
