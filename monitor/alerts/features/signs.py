"""The signs of a broken input. Each is a yes or no for every value, so one test serves them all."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Self

import numpy as np
import scipy

from monitor.arrays import Array, Bools, Floats, Ints, changes
from monitor.events.features.codes import (
    FIRST_NUMBER,
    FIRST_TEXT,
    SIZES,
    ZERO,
    Codes,
    number_codes,
    number_of,
)
from monitor.events.features.sample import PERIOD
from monitor.limits import MAX_SEGMENT_VALUES
from monitor.state.cache import Cache
from monitor.time import DAY


class Sign(IntEnum):
    MISSING = 0
    RETYPED = 1
    """Text where numbers are usual, or the reverse."""
    LARGER = 2
    SMALLER = 3
    DEFAULT = 4
    """The most common value."""
    STUCK = 5
    """Any other, if it is the last one of the period before."""
    NEW = 6
    """Not among the categories."""


MARGINS = np.array([0.25, 0.1, 0.5, 0.5, 0.98, 0.15, 0.01])
"""By sign: how much of the way from its usual share to all values is more than ordinary drift."""
FACTOR = 5
"""A change of unit is by ten at least, and drift by far less."""

EVENTS = len(Sign)
"""Among the marks, the one that every event has."""

_JUDGED_AMONG = np.array([0, 1, 2, 2, 1, 1, 1])
"""By sign: all events, those with a value, or those with a number other than 0."""
_NEVER = 2**16 - 1
_SHARED = 0.1
"""If so many more of its values than by chance repeat the one before, events share an input."""


class Normal(Cache):
    """What the values of some inputs are like. Each array has an entry for each input."""

    is_text: Bools
    mode: Codes
    small: Codes
    large: Codes
    """As steps from ZERO."""
    varies: Bools
    """From one event to the next, unlike the hour or the weather, which no value can show stuck."""
    categories: list[Codes]
    """Empty where the values are too many."""
    shared: Bools
    """These events have shown that it does not vary."""

    @classmethod
    def of(cls, codes: Codes, time: Ints, valid: Bools, was_shared: Iterable[bool]) -> Self:
        present = valid & (codes >= FIRST_TEXT)
        inputs = zip(codes.T.copy(), present.T.copy(), was_shared, strict=True)
        each = (_normal(own[rows], time[rows], shared) for own, rows, shared in inputs)
        is_text, mode, small, large, varies, categories, shared = zip(*each, strict=True)
        limits = (np.array(own, np.uint16) for own in (mode, small, large))
        return cls(np.array(is_text), *limits, np.array(varies), [*categories], np.array(shared))  # type: ignore

    def only(self, column: int) -> Self:
        return type(self)(*(getattr(self, f)[column : column + 1] for f in self.__struct_fields__))

    def marks(self, codes: Codes, time: Ints) -> Bools:
        """By event, kind and input: the signs, and then the three sets that they are among."""
        marks = np.zeros((len(codes), EVENTS + 3, codes.shape[1]), bool)
        present, number = codes >= FIRST_TEXT, codes >= FIRST_NUMBER
        size = np.maximum(codes, np.uint16(ZERO)) - np.minimum(codes, np.uint16(ZERO))
        sized, usual = number & (size > 0), codes == self.mode
        marks[:, Sign.MISSING] = ~present
        marks[:, Sign.RETYPED] = present & (number == self.is_text)
        marks[:, Sign.LARGER] = sized & (size > self.large)
        marks[:, Sign.SMALLER] = sized & (size < self.small)
        marks[:, Sign.DEFAULT] = usual & self.varies
        marks[:, Sign.STUCK] = (codes == _earlier(codes, time)) & present & ~usual & self.varies
        for column, known in enumerate(self.categories):
            if len(known):
                is_known = np.zeros(2**16, bool)
                is_known[known] = True
                marks[:, Sign.NEW, column] = present[:, column] & ~is_known.take(codes[:, column])
        marks[:, EVENTS], marks[:, EVENTS + 1], marks[:, EVENTS + 2] = True, present, sized
        return marks


def split(marks: Array) -> tuple[Array, Array]:
    """Marks or their counts, as those that show each sign and those that could have."""
    return marks[:, :EVENTS], marks[:, EVENTS + _JUDGED_AMONG]


def counted(marks: Bools, group: Ints, groups: int) -> Array:
    """Summed over the events of each group, which are in order and fewer than 32,768."""
    members = np.arange(len(group))
    edges = group.searchsorted(np.arange(groups + 1))
    kind = np.uint8 if np.diff(edges).max() < 256 else np.int16
    summing = scipy.sparse.csr_array(
        (np.ones(len(group), kind), members, edges), (groups, len(group))
    )
    flat = marks.view(np.uint8).reshape(len(group), marks.shape[1] * marks.shape[2])
    return np.asarray(summing @ flat, np.int16).reshape(groups, *marks.shape[1:])


def level(usual: Floats, margins: Floats) -> Floats:
    """The share above which a sign is a break. Both are by sign and input."""
    # Of a few common values, one is often the last of its period, and then many repeat it.
    chance = (
        np.minimum(4 * usual, 0.8 + 0.2 * usual) * (np.arange(len(Sign)) == Sign.STUCK)[:, None]
    )
    return np.asarray(np.maximum(usual + (1 - usual) * margins[:, None], chance))


def _earlier(codes: Codes, time: Ints) -> Codes:
    """For each event, the last value of the period before its own, if one is near that end."""
    starts = np.flatnonzero(changes(time // PERIOD))
    last = np.zeros((len(starts), codes.shape[1]), np.uint16)
    for back in range(1, 9):
        if last.min(initial=FIRST_TEXT) >= FIRST_TEXT:
            break
        last = np.where(last >= FIRST_TEXT, last, codes[np.maximum(starts - back, 0)])
    last[:1] = 0
    return last.repeat(np.diff(starts, append=len(time)), axis=0)


def _normal(
    codes: Codes, time: Ints, was_shared: bool
) -> tuple[bool, int, int, int, bool, Codes, bool]:
    """Of one input, from the values that are present."""
    order = np.argsort(codes, kind="stable")
    first = np.flatnonzero(changes(codes[order]))
    values, counts = codes[order[first]], np.append(first[1:], len(codes)) - first
    is_text = counts[values < FIRST_NUMBER].sum() > len(codes) / 2
    mode = values[counts.argmax()]
    ends = np.flatnonzero(changes(time // PERIOD)[1:])
    ends = ends[codes[ends] != mode]
    repeats = np.count_nonzero(codes[ends] == codes[ends + 1])
    by_chance = counts[values.searchsorted(np.sort(codes[ends], kind="stable"))].sum() / len(codes)
    excess = repeats - by_chance - 3 * np.sqrt(by_chance)
    shared = bool(excess > _SHARED * len(ends) + 1)
    varies = len(values) > 1 and not (shared or was_shared)

    sizes = np.abs(codes[(codes >= FIRST_NUMBER) & (codes != ZERO)].astype(np.int32) - ZERO)
    small, large = 0, _NEVER
    if len(sizes) and not is_text:
        middle = SIZES[np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]]
        limits = (
            [middle / FACTOR, middle * FACTOR] if varies else [0, SIZES[sizes.max()] * FACTOR**2]
        )
        small, large = (number_codes(np.array(limits)) - ZERO).tolist()

    # A value that came and went within a day is no category, however often it came.
    lasted = time[order[first + counts - 1]] - time[order[first]]
    known = values[lasted >= min(DAY, (time[-1] - time[0]) // 2)]
    named = varies and 1 < len(known) <= MAX_SEGMENT_VALUES
    named = named and not (number_of(known[known >= FIRST_NUMBER]) % 1).any()
    return is_text, mode, small, large, varies, known if named else known[:0], shared
