"""Array types, and the few array operations that every stage needs."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Ints = NDArray[np.signedinteger[Any]]

_LANES = 8
"""Adding to a sum has to wait for the addition before. So large groups get this many sums."""
_LARGE_GROUP = 100
_USUAL_ROWS = 2**18
"""Few batches have more."""


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """NaN, which stands for undefined, where the denominator is not positive."""
    bottom = np.asarray(denominator, float)
    return np.asarray(np.divide(numerator, np.where(bottom > 0, bottom, np.nan)), float)


def quotient(top: Array | float, bottom: Array | float, otherwise: float = 0.0) -> Floats:
    """For weights and factors, where having nothing to divide by has a meaning."""
    result = np.empty(np.broadcast(top, bottom).shape)
    result.fill(otherwise)
    return np.divide(top, bottom, out=result, where=bottom > 0)


def total(values: Array, axis: int | tuple[int, ...]) -> Floats:
    return np.asarray(values.sum(axis=axis), float)


def constant(value: float, rows: int) -> Array:
    """A read-only column. Batches share it, since fresh memory costs more than most sums do."""
    return _filled(value, max(rows, _USUAL_ROWS))[:rows]


@lru_cache(16, typed=True)
def _filled(value: float, rows: int) -> Array:
    column = np.full(rows, value)
    column.flags.writeable = False
    return column


def sum_into(shape: tuple[int, ...], cell: Ints, values: Array) -> Floats:
    """An array of sums, given each value's flat index in it."""
    sums = np.zeros(math.prod(shape))
    np.add.at(sums, cell, np.asarray(values, float))
    return sums.reshape(shape)


def ranges(starts: Ints, stops: Ints) -> Ints:
    """
    >>> ranges(np.array([7, 2]), np.array([9, 5])).tolist()
    [7, 8, 2, 3, 4]
    """
    sizes = stops - starts
    rows: Ints = np.repeat(stops - sizes.cumsum(), sizes) + np.arange(sizes.sum())
    return rows


def changes(values: Array) -> Bools:
    """Where a run of equal values begins."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def mix(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64, in place. Its results are stored, so it can never change."""
    values ^= values >> 30
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> 27
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> 31
    return values


class Groups(NamedTuple):
    """Rows with equal keys. Groups are numbered in the order of their keys."""

    of_row: Ints
    example: Ints
    """The last row of each group."""

    def sum(self, values: Array) -> Floats:
        return self.sums({"": values})[""]

    def sums(self, columns: Mapping[str, Array]) -> dict[str, Floats]:
        """An array that stands under several names is summed once, and one of zeros not at all."""
        rows, count = len(self.of_row), len(self.example)
        lanes, cell = 1, self.of_row
        if rows > _LARGE_GROUP * max(count, _LARGE_GROUP):
            lanes = _LANES
            cell = np.tile(count * np.arange(lanes), rows // lanes + 1)[:rows]
            cell += self.of_row
        sums = dict.fromkeys(map(id, columns.values()), np.zeros(count))
        for key, column in {id(column): column for column in columns.values()}.items():
            if rows and (column[0] or column.max() or column.min()):
                sums[key] = reduce(np.add, sum_into((lanes, count), cell, column))
        return {name: sums[id(column)] for name, column in columns.items()}


def group_rows(keys: Sequence[Array]) -> Groups:
    """
    >>> group_rows([np.array([7, 3, 7]), np.array([1, 1, 1])]).of_row.tolist()
    [1, 0, 1]
    """
    rows = len(keys[0])
    if not rows:
        return Groups(np.zeros(0, np.intp), np.zeros(0, np.intp))
    packed, span = packed_keys(keys)
    if span == 1:
        return Groups(packed, np.array([rows - 1]))
    return _by_sorting(packed) if span > _small(rows) else _by_indexing(packed, span)


def packed_keys(keys: Sequence[Array]) -> tuple[Ints, int]:
    """One number from 0 for each row, which keeps the order of its keys, and a bound on them."""
    packed: Ints = np.zeros(0, np.intp)
    span = 1
    for key in keys:
        digit, base = _digits(key)
        if span * base >= 2**62:
            packed, example = _by_sorting(packed)
            span = len(example)
        if base > 1 and span > 1:
            packed *= base
            packed += digit
        elif base > 1:
            packed = digit.astype(np.intp)
        span *= base
    return packed if span > 1 else np.zeros(len(keys[0]), np.intp), span


def sort_within(groups: Ints, values: Ints) -> tuple[Ints, Ints]:
    """The rows in order of their group's number and then their value, and those values.

    Sorting numbers is several times as fast as sorting indexes. So the group, the value's leading
    bits and the row are sorted as one number, and the few rows that this misplaces once more.

    >>> [a.tolist() for a in sort_within(np.array([1, 0, 1]), np.array([5, 9, -2]))]
    [[1, 2, 0], [9, -2, 5]]
    """
    (low, high), row_bits = _extremes(values), len(values).bit_length()
    value_bits = 63 - row_bits - int(groups.max()).bit_length()
    packed = np.subtract(values, values.dtype.type(low), dtype=np.int64, casting="unsafe")
    unsigned = packed.view(np.uint64)
    unsigned >>= max((high - low).bit_length() - value_bits, 0)
    packed |= np.left_shift(groups, value_bits, dtype=np.int64)
    packed <<= row_bits
    packed |= np.arange(len(values))
    packed.sort()
    order = packed & (1 << row_bits) - 1
    ordered = values[order]
    packed >>= row_bits
    misplaced = np.flatnonzero((ordered[1:] < ordered[:-1]) & (packed[1:] == packed[:-1]))
    if len(misplaced):
        ties = packed[misplaced][changes(packed[misplaced])]
        rows = ranges(packed.searchsorted(ties), packed.searchsorted(ties, "right"))
        mended = rows[np.lexsort((ordered[rows], packed[rows]))]
        order[rows], ordered[rows] = order[mended], ordered[mended]
    return order, ordered


def ranks_within(groups: Array, values: Array) -> Ints:
    """Each row's place in its group, by rising value. Equal values keep their order.

    >>> ranks_within(np.array([7, 3, 7]), np.array([0.5, 0.9, 0.1])).tolist()
    [1, 0, 0]
    """
    order = np.lexsort((values, groups))
    ranks = np.empty_like(order)
    ranks[order] = ranks_among_equals(groups[order])
    return ranks


def ranks_among_equals(ordered: Array) -> Ints:
    """For each of some sorted values, how many equal ones come before it.

    >>> ranks_among_equals(np.array([3, 7, 7])).tolist()
    [0, 0, 1]
    """
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)


def log_odds(share: Floats, edge: float = 1e-12) -> Floats:
    """Finite: a share is kept `edge` away from 0 and from 1."""
    share = np.minimum(np.maximum(share, edge), 1 - edge)
    return np.log(share / (1 - share))


def _extremes(values: Array) -> tuple[int, int]:
    """`min` and `max` take four times as long to start, but `argmin` copies what is read-only."""
    if not values.flags.writeable:
        return int(values.min()), int(values.max())
    return int(values[values.argmin()]), int(values[values.argmax()])


def _small(rows: int) -> int:
    """A range of numbers that costs less to index directly than to sort."""
    return 4 * rows + 1024


def _digits(key: Array) -> tuple[Ints, int]:
    """The key as numbers from 0 that keep its order, and a bound on them."""
    (low, high), small = _extremes(key), _small(len(key))
    if low == high or (low == 0 and high < small):
        return key, high - low + 1
    if high - low < small:
        return np.subtract(key, low, dtype=np.intp), high - low + 1
    # Times come in long runs, and only the first of each has to be sorted.
    starts = np.flatnonzero(changes(key))
    runs = _by_sorting(key[starts])
    return np.repeat(runs.of_row, np.append(starts[1:], len(key)) - starts), len(runs.example)


def _by_indexing(values: Ints, span: int) -> Groups:
    last = np.zeros(span, np.int32)
    last[values] = np.arange(1, len(values) + 1, dtype=np.int32)
    used = np.flatnonzero(last > 0)
    example = np.subtract(last[used], 1, dtype=np.intp)
    if len(used) == span:
        return Groups(values, example)
    number = np.empty(span, np.intp)
    number[used] = np.arange(len(used))
    return Groups(number.take(values), example)


def _by_sorting(values: Ints) -> Groups:
    order, ordered = sort_within(np.zeros(1, np.intp), values)
    begins, of_row = changes(ordered), np.empty(len(values), np.intp)
    of_row[order] = np.cumsum(begins) - 1
    return Groups(of_row, order[np.append(np.flatnonzero(begins)[1:], len(values)) - 1])
