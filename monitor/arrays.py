"""Array types, and the few array operations that every stage needs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Ints = NDArray[np.signedinteger[Any]]


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """NaN, which stands for undefined, where the denominator is not positive."""
    bottom = np.asarray(denominator, float)
    return np.asarray(np.divide(numerator, np.where(bottom > 0, bottom, np.nan)), float)


def quotient(top: Array | float, bottom: Array | float, otherwise: float = 0.0) -> Floats:
    """For weights and factors, where having nothing to divide by has a meaning."""
    some = bottom > 0
    return np.where(some, top / np.where(some, bottom, 1.0), otherwise)


def total(values: Array, axis: int | tuple[int, ...]) -> Floats:
    return np.asarray(values.sum(axis=axis), float)


def sum_into(shape: tuple[int, ...], cell: Ints, values: Array) -> Floats:
    """An array of sums, given each value's flat index in it."""
    return np.bincount(cell, values, math.prod(shape)).astype(float, copy=False).reshape(shape)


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
    """One row of each group."""

    def sum(self, values: Array) -> Floats:
        return sum_into(self.example.shape, self.of_row, values)

    def sums(self, columns: Mapping[str, Array]) -> dict[str, Floats]:
        """An array that stands under several names is summed once, and one of zeros not at all."""
        distinct = {id(column): column for column in columns.values()}
        nothing = np.zeros(len(self.example))
        sums = {
            key: self.sum(c) if c[:1].any() or c.any() else nothing for key, c in distinct.items()
        }
        return {name: sums[id(column)] for name, column in columns.items()}


def group_rows(keys: Sequence[Array]) -> Groups:
    """
    >>> group_rows([np.array([7, 3, 7]), np.array([1, 1, 1])]).of_row.tolist()
    [1, 0, 1]
    """
    rows = len(keys[0])
    if not rows:
        return Groups(np.zeros(0, np.intp), np.zeros(0, np.intp))
    # Keys are packed into one number, which is indexed directly while its range is small.
    small = 4 * rows + 1024
    packed: Ints = np.zeros(rows, np.intp)
    span = 1
    for key in keys:
        digit, base = _digits(key, small)
        if span * base >= 2**62:
            packed, span = _ranks(packed, span, small)
        if base > 1:
            if span > 1:
                packed *= base
            packed += digit
            span *= base
    of_row, count = _ranks(packed, span, small)
    example = np.empty(count, np.intp)
    example[of_row] = np.arange(rows)
    return Groups(of_row, example)


def ranks_within(groups: Array, values: Array) -> Ints:
    """Each row's place in its group, by rising value. Equal values keep their order.

    >>> ranks_within(np.array([7, 3, 7]), np.array([0.5, 0.9, 0.1])).tolist()
    [1, 0, 0]
    """
    order = np.lexsort((values, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


def _digits(key: Array, small: int) -> tuple[Ints, int]:
    """The key as numbers from 0 that keep its order, and a bound on them."""
    low, high = int(key.min()), int(key.max())
    if low == high or (low == 0 and high < small):
        return key, high - low + 1
    if high - low < small:
        return np.subtract(key, low, dtype=np.intp), high - low + 1
    distinct = np.unique(key[np.flatnonzero(np.r_[True, key[1:] != key[:-1]])])
    return np.searchsorted(distinct, key), len(distinct)


def _ranks(packed: Ints, span: int, small: int) -> tuple[Ints, int]:
    if span > small:
        distinct, rank = np.unique(packed, return_inverse=True)
        return rank, len(distinct)
    present = np.zeros(span, bool)
    present[packed] = True
    if present.all():
        return packed, span
    rank = np.cumsum(present) - 1
    return rank[packed], int(rank[-1]) + 1
