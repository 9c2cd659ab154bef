"""A sparse score histogram that scales itself.

A row holds one truth in one bin; `low` and `high` are the codes of the lowest and highest score
seen in that bin. Each series gets the finest resolution at which it fits its budget, and beyond
that budget, two refinements, which usually add a few hundred bins and at worst 4.2 budgets:

- Its highest scores are kept apart, since a few ranks there decide average precision.
- Bins narrow towards its lowest and highest score, for scores that pile up against a limit.

The bins depend on the set of scores alone, and more scores only ever widen them. So neither
batching, order nor labels change them.
"""

import numpy as np

from monitor.arrays import Bools, Ints, group_rows, ranges, sort_within
from monitor.events.batch import BinaryEvents
from monitor.memo import once
from monitor.summaries.declare import windowed
from monitor.summaries.scale import code_of
from monitor.summaries.source import Source
from monitor.summaries.table import Table, concat, series_of

MODEL_BINS = 4096
SEGMENT_BINS = 256

_KEYS = ("truth", "low", "high", "magnitude")
_SUMS = ("events", "weight", "amount", "unpriced")
_LEVELS = 65
_TOP_SHARE = 8
"""The budget divided by this many distinct scores, from the highest, have a bin each."""
_EDGE_SHARE = 32
"""At least the budget divided by this many bins of its own size lie between a bin and each end."""


def compact(table: Table) -> Table:
    """One row for each truth in each bin, sorted by bucket, series and score."""
    if not table:
        return table
    owners = [key for key in ("bucket", "series") if key in table.keys]
    histograms = group_rows([table[key] for key in owners])
    order, low = sort_within(histograms.of_row, table["low"])
    high = low if table["high"] is table["low"] else table["high"][order]
    budgets = np.array([SEGMENT_BINS if series.field else MODEL_BINS for series in table.series])
    budget = budgets[table["series"][histograms.example]]
    opens_bin = _bin_openings(low, high, np.bincount(histograms.of_row), budget)

    bin_of = np.empty(len(table), np.intp)
    bin_of[order] = np.cumsum(opens_bin)
    cells = group_rows([bin_of, table["truth"], table["magnitude"]])
    bins = bin_of[cells.example] - 1
    starts = np.flatnonzero(opens_bin)
    highest = np.full(len(starts) + 1, np.iinfo(np.int64).min)
    np.maximum.at(highest, bin_of, table["high"])
    keys = {key: table[key][cells.example] for key in (*owners, "truth", "magnitude")}
    keys |= {"low": low[starts[bins]], "high": highest[1:][bins]}
    keys["truth"] = keys["truth"].astype(np.int8, copy=False)
    return Table({key: keys[key] for key in table.keys}, cells.sums(table.sums), table.names)


@windowed(_KEYS, _SUMS, compact=compact)
def scores(source: Source) -> Table:
    """Of each model as a whole."""
    return _histograms(source, slice(1))


@windowed(_KEYS, _SUMS, compact=compact, detail=True)
def segment_scores(source: Source) -> Table:
    return _histograms(source, slice(1, None))


def _histograms(source: Source, kinds: slice) -> Table:
    if not (events := source.batch.binary) or not series_of(events)[kinds]:
        return Table()
    code, buckets = _codes(events), source.binary_buckets
    starts, piece = np.unique(source.piece(events.time[buckets.example]), return_inverse=True)
    keys = {"bucket": piece[buckets.of_row], "truth": events.truth, "low": code, "high": code}
    keys["magnitude"] = source.magnitude
    sums = {name: source.moments[name] for name in _SUMS}
    counted = ~np.isnan(events.score) & (events.weight > 0)
    each = (
        Table({"series": codes} | keys, sums, {"series": names})
        for codes, names in series_of(events)[kinds]
    )
    table = concat(compact(rows.where(counted)) for rows in each)
    return table and table.with_keys(bucket=starts[table["bucket"]])


@once
def _codes(events: BinaryEvents) -> Ints:
    return code_of(events.score)


def _bin_openings(low: Ints, high: Ints, sizes: Ints, budget: Ints) -> Bools:
    """Which rows begin a bin, of histograms that lie one after the other and are sorted by score.
    At level n, a bin ignores the n lowest bits."""
    stops = sizes.cumsum()
    firsts = stops - sizes
    joins_at = _bit_length(low ^ np.roll(low, 1))
    joins_at[firsts] = _LEVELS
    # A bin that is already wide cannot be split again.
    widest = np.bitwise_or.reduceat(low ^ high, firsts)
    level = np.maximum(_fitting_level(joins_at, sizes, budget), _bit_length(widest))
    opens: Bools = joins_at > np.repeat(level, sizes)

    # Only the few bins at either end can hold a row that is near it.
    margin = budget // _EDGE_SHARE
    bottom = _nth_from(opens, firsts, margin + 1).clip(max=stops)
    top = _nth_from(opens, stops, -margin - 1).clip(min=bottom)
    rows = ranges(np.r_[firsts, top], np.r_[bottom, stops])
    owner, shift = stops.searchsorted(rows, "right"), joins_at[rows]
    place = low[rows] >> shift
    from_bottom = place - (low[firsts][owner] >> shift)
    from_top = (np.maximum.reduceat(high, firsts)[owner] >> shift) - place
    opens[rows] |= (shift > 0) & (np.minimum(from_bottom, from_top) < margin[owner])

    distinct = joins_at > 0
    highest = ranges(_nth_from(distinct, stops, -(budget // _TOP_SHARE)).clip(min=firsts), stops)
    opens[highest] |= distinct[highest]
    return opens


def _nth_from(marked: Bools, rows: Ints, steps: Ints) -> Ints:
    """From each row, the marked row so many further on or back, or else the table's end."""
    marks = np.flatnonzero(np.append(marked, True))
    return marks.take(marks.searchsorted(rows) + steps, mode="clip")


def _fitting_level(joins_at: Ints, sizes: Ints, budget: Ints) -> Ints:
    """The lowest level at which each histogram is within its budget."""
    cell = np.repeat(np.arange(len(sizes)) * (_LEVELS + 1), sizes) + joins_at
    joined = np.bincount(cell, None, len(sizes) * (_LEVELS + 1)).reshape(len(sizes), -1).cumsum(1)
    level: Ints = np.argmax(joined[:, -1:] - joined <= budget[:, None], axis=1)
    return level


def _bit_length(values: Ints) -> Ints:
    """From a float's exponent. With no two neighbouring bits set, it cannot round up to one more.

    >>> _bit_length(np.array([0, 1, 255, 256, 2**63 - 1, -1, -(2**63)])).tolist()
    [0, 1, 8, 9, 63, 64, 64]
    """
    bits = values.view(np.uint64)
    rounded = (bits & ~(bits >> 1)).view(np.int64).astype(float)
    length: Ints = ((rounded.view(np.uint64) >> 52).view(np.int64) - 1022).clip(0, 64)
    return length
