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

from monitor.arrays import Bools, Groups, Ints, group_rows
from monitor.events.batch import Truth
from monitor.summaries.declare import windowed
from monitor.summaries.scale import code_of
from monitor.summaries.source import Source
from monitor.summaries.table import Table, concat, series_of

MODEL_BINS = 4096
SEGMENT_BINS = 256

_SUMS = ("events", "weight", "amount", "unpriced")
_LEVELS = 65
_TOP_SHARE = 8
"""The budget divided by this many distinct scores, from the highest, have a bin each."""
_EDGE_SHARE = 32
"""At least the budget divided by this many bins of its own size lie between a bin and each end."""


def compact(table: Table, by_score: Ints | None = None) -> Table:
    """One row for each truth in each bin, sorted by series and score."""
    if not table:
        return table
    owners = [key for key in ("series", "bucket") if key in table.keys]
    histograms = group_rows([table[key] for key in owners])
    histogram, order = _sorted_rows(histograms, table["low"], by_score)
    low, high = table["low"][order], table["high"][order]
    budgets = np.array([SEGMENT_BINS if series.field else MODEL_BINS for series in table.series])
    opens_bin = _bin_openings(histogram, low, high, budgets[table["series"][histograms.example]])
    starts = np.flatnonzero(opens_bin)

    cell = np.empty(len(table), np.intp)
    cell[order] = (np.cumsum(opens_bin) - 1) * len(Truth)
    cell += table["truth"]
    cells = group_rows([cell, table["magnitude"]])
    bins, truth = np.divmod(cell[cells.example], len(Truth))
    keys = {key: table[key][cells.example] for key in owners} | {
        "truth": truth.astype(np.int8),
        "low": low[starts][bins],
        "high": np.maximum.reduceat(high, starts)[bins],
        "magnitude": table["magnitude"][cells.example],
    }
    return Table(keys, cells.sums(table.sums), table.names)


@windowed(("truth", "low", "high", "magnitude"), _SUMS, compact=compact)
def scores(source: Source) -> Table:
    if not (events := source.batch.binary):
        return Table()
    counted = ~np.isnan(events.score) & (events.weight > 0)
    rows = slice(None) if counted.all() else counted
    if not (events := events.take(counted)):
        return Table()
    # Buckets are numbered while the events are grouped, as small keys group faster.
    start, code = source.piece(events.time), code_of(events.score)
    buckets, by_score = group_rows([start]), np.argsort(code)
    keys = {"bucket": buckets.of_row, "truth": events.truth, "low": code, "high": code}
    keys["magnitude"] = source.magnitude[rows]
    each = source.moments
    sums = {name: each[name] if counted.all() else each[name][rows] for name in _SUMS}
    table = concat(
        compact(Table({"series": series} | keys, sums, {"series": names}), by_score)
        for series, names in series_of(events)
    )
    return table.with_keys(bucket=start[buckets.example][table["bucket"]])


def _sorted_rows(histograms: Groups, low: Ints, by_score: Ints | None) -> tuple[Ints, Ints]:
    """Rows in the order of (histogram, score), and the histogram of each."""
    if by_score is None:
        by_score = np.argsort(low)
    # Sorting one packed number is three times as fast as a stable argsort.
    packed = np.sort(histograms.of_row[by_score] << 32 | np.arange(len(low)))
    return packed >> 32, by_score[packed & 0xFFFFFFFF]


def _bin_openings(histogram: Ints, low: Ints, high: Ints, budget: Ints) -> Bools:
    """Which of the sorted rows begin a bin. At level n, a bin ignores the n lowest bits."""
    edges = np.searchsorted(histogram, np.arange(len(budget) + 1))
    firsts, lasts, sizes = edges[:-1], edges[1:] - 1, np.diff(edges)
    joins_at = _differing_bits(low, np.roll(low, 1))
    joins_at[firsts] = _LEVELS
    # A bin that is already wide cannot be split again.
    widest = np.maximum.reduceat((low ^ high).view(np.uint64), firsts).view(np.int64)
    level = np.maximum(_fitting_level(histogram, joins_at, budget), _differing_bits(widest, 0))

    distinct = joins_at > 0
    rank = np.cumsum(distinct)
    among_highest = rank > np.repeat(rank[lasts] - budget // _TOP_SHARE, sizes)

    place = low >> joins_at
    from_bottom = place - (np.repeat(low[firsts], sizes) >> joins_at)
    from_top = (np.repeat(np.maximum.reduceat(high, firsts), sizes) >> joins_at) - place
    near_an_end = np.minimum(from_bottom, from_top) < np.repeat(budget // _EDGE_SHARE, sizes)
    opens: Bools = (joins_at > np.repeat(level, sizes)) | (distinct & (among_highest | near_an_end))
    return opens


def _fitting_level(histogram: Ints, joins_at: Ints, budget: Ints) -> Ints:
    """The lowest level at which each histogram is within its budget."""
    joining = np.bincount(histogram * (_LEVELS + 1) + joins_at, None, len(budget) * (_LEVELS + 1))
    joined = np.cumsum(joining.reshape(len(budget), -1), axis=1)
    level: Ints = np.argmax(joined[:, -1:] - joined <= budget[:, None], axis=1)
    return level


def _differing_bits(codes: Ints, others: Ints | int) -> Ints:
    """The bit length of `codes ^ others`, read from the exponent of a float."""
    bits = (codes ^ others).view(np.uint64)
    no_round_up = bits & ~(bits >> 1)
    return np.maximum((no_round_up.astype(float).view(np.int64) >> 52) - 1022, 0)
