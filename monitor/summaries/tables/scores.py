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

from monitor.arrays import (
    Bools,
    Hashes,
    Ints,
    changes,
    group_rows,
    packed_keys,
    ranges,
    sort_within,
)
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
_ALL_BITS = np.uint64(2**64 - 1)
_TOP_SHARE = 8
"""The budget divided by this many distinct scores, from the highest, have a bin each."""
_EDGE_SHARE = 32
"""At least the budget divided by this many bins of its own size lie between a bin and each end."""


def compact(table: Table) -> Table:
    """One row for each truth in each bin, sorted by bucket, series and score."""
    if not table:
        return table
    owners = [key for key in ("bucket", "series") if key in table.keys]
    histogram, _ = packed_keys([table[key] for key in owners])
    order, low = sort_within(histogram, table["low"])
    high = low if table["high"] is table["low"] else table["high"][order]
    firsts = np.flatnonzero(changes(histogram[order]))
    budgets = np.array([SEGMENT_BINS if series.field else MODEL_BINS for series in table.series])
    starts = _bin_starts(low, high, firsts, budgets[table["series"][order[firsts]]])

    bin_of, stops = np.empty(len(table), np.intp), np.append(starts[1:], len(table))
    bin_of[order] = np.repeat(np.arange(len(starts)), stops - starts)
    highest = low[stops - 1] if high is low else np.maximum.reduceat(high, starts)
    cells = group_rows([bin_of, table["truth"], table["magnitude"]])
    bins = bin_of[cells.example]
    keys = {key: table[key][cells.example] for key in (*owners, "truth", "magnitude")}
    keys |= {"low": low[starts[bins]], "high": highest[bins]}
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


def _bin_starts(low: Ints, high: Ints, firsts: Ints, budget: Ints) -> Ints:
    """The rows that begin a bin, of histograms that lie one after the other and are sorted by
    score. At level n, a bin ignores the n lowest bits."""
    stops = np.append(firsts[1:], len(low))
    differing = np.empty(len(low), np.uint64)  # In these bits, from the row before.
    np.bitwise_xor(low[1:], low[:-1], out=differing.view(np.int64)[1:])
    differing[firsts] = _ALL_BITS
    # A bin that is already wide cannot be split again.
    ignored = np.bitwise_or.reduceat(low ^ high, firsts).view(np.uint64)
    for own in np.flatnonzero(stops - firsts > budget):
        ignored[own] |= _nth_largest(differing[firsts[own] : stops[own]], budget[own] + 1)
    level = _bit_length(ignored).astype(np.uint64)
    opens = differing > np.repeat((1 << level) - 1, stops - firsts)
    opens[firsts] = True

    # Only the few bins at either end can hold a row that is near it.
    margin, marks = budget // _EDGE_SHARE, _marks(opens)
    bottom = _nth_from(marks, firsts, margin + 1).clip(max=stops)
    top = _nth_from(marks, stops, -margin - 1).clip(min=bottom)
    rows = ranges(np.append(firsts, top), np.append(bottom, stops))
    owner, shift = stops.searchsorted(rows, "right"), _bit_length(differing[rows])
    place = low[rows] >> shift
    from_bottom = place - (low[firsts][owner] >> shift)
    from_top = (np.maximum.reduceat(high, firsts)[owner] >> shift) - place
    opens[rows] |= (shift > 0) & (np.minimum(from_bottom, from_top) < margin[owner])

    distinct = differing > 0
    top = _nth_from(_marks(distinct), stops, -(budget // _TOP_SHARE)).clip(min=firsts)
    highest = ranges(top, stops)
    opens[highest] |= distinct[highest]
    return np.flatnonzero(opens)


def _nth_largest(values: Hashes, n: int) -> np.uint64:
    found: np.uint64 = np.partition(values, -n)[-n]
    return found


def _marks(marked: Bools) -> Ints:
    """The marked rows, and the table's end."""
    return np.flatnonzero(np.append(marked, True))


def _nth_from(marks: Ints, rows: Ints, steps: Ints) -> Ints:
    """From each row, the mark so many further on or back."""
    return marks.take(marks.searchsorted(rows) + steps, mode="clip")


def _bit_length(bits: Hashes) -> Ints:
    """From a float's exponent. With no two neighbouring bits set, it cannot round up to one more.

    >>> _bit_length(np.array([0, 1, 255, 256, 2**63 - 1, 2**64 - 1, 2**63], np.uint64)).tolist()
    [0, 1, 8, 9, 63, 64, 64]
    """
    rounded = (bits & ~(bits >> 1)).view(np.int64).astype(float)
    length: Ints = ((rounded.view(np.uint64) >> 52).view(np.int64) - 1022).clip(0, 64)
    return length
