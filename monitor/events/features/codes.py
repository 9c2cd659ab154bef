"""Any value of an input in 16 bits, which are too few to give an id or a text away.

A number is rounded to three digits, or four if it is whole and below 10,000, and keeps its order.
A text becomes one of 16,384 hashes.
"""

import re
import zlib
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.arrays import Array, Floats, Ints
from monitor.events import values
from monitor.events.buffers import from_numpy

Codes = NDArray[np.uint16]


class Objects(NamedTuple):
    """The values of an input, as Python has them."""

    values: Sequence[Any]
    types: set[type]


Column: TypeAlias = pa.Array | Objects


def _decimals(digits: int, low: int, high: int) -> Floats:
    whole, power = np.arange(10 ** (digits - 1), 10**digits), np.arange(low, high) - digits + 1
    return np.ravel(
        whole * 10.0 ** power.clip(min=0)[:, None] / 10.0 ** -power.clip(max=0)[:, None]
    )


SIZES = np.unique(np.r_[0:10_000, _decimals(3, -5, 9), _decimals(2, -12, 30)])
_DECADES = SIZES.searchsorted(np.r_[0, 0.99999 * 10.0 ** np.arange(-12, 30)])
"""Where each starts. Within one, the sizes are evenly spaced."""
_PER_UNIT = 1 / np.diff(SIZES)[_DECADES]
_OFFSETS = _DECADES - SIZES[_DECADES] * _PER_UNIT

ABSENT, NULL, FIRST_TEXT = 0, 1, 2
FIRST_NUMBER = FIRST_TEXT + 2**14
ZERO = FIRST_NUMBER + len(SIZES) - 1
VARIED = 2**16 - 1
"""Stands for several values."""

_NUMBER = re.compile(values.NUMBER).fullmatch
_PLAIN, _TEXT = {float, int, type(None)}, {str, bool, type(None)}
_SPELLED_KINDS = pa.types.is_temporal, pa.types.is_boolean, pa.types.is_dictionary
_UNREADABLE = "\ufffd"
_MISSING = {"", "nan", "null", "none", "<na>", "nat", "\\n", "#n/a"}


def number_codes(numbers: Floats) -> Codes:
    """
    >>> number_of(number_codes(np.array([9.99, -5411, 123456.0]))).tolist()
    [9.99, -5411.0, 123000.0]
    """
    size = np.fmin(np.abs(numbers), SIZES[-1]).clip(min=SIZES[1] / 5)
    decade = (np.log10(size) - np.log10(SIZES[1] / 10)).astype(np.intp)
    codes = ZERO + np.copysign(np.rint(size * _PER_UNIT[decade] + _OFFSETS[decade]), numbers)
    return np.where(np.isfinite(numbers), codes, NULL).astype(np.uint16)


def number_of(codes: Any) -> Floats:
    steps = np.asarray(codes, int) - ZERO
    return np.asarray(np.sign(steps) * SIZES[np.abs(steps)])


def text_code(text: str) -> int:
    return FIRST_TEXT + zlib.crc32(text.encode(errors="replace")) % (FIRST_NUMBER - FIRST_TEXT)


def sole_values(codes: Codes, group: Ints) -> Codes:
    """For each group of rows, and each column: the one value that is present, VARIED, or ABSENT.

    >>> sole_values(np.array([[7, 7, NULL], [NULL, 8, NULL]], np.uint16), np.zeros(2)).tolist()
    [[7, 65535, 0]]
    """
    order = np.argsort(group, kind="stable")
    codes, starts = codes[order], np.unique(group[order], return_index=True)[1]
    present = codes >= FIRST_TEXT
    lowest = np.minimum.reduceat(np.where(present, codes, VARIED), starts)
    highest = np.maximum.reduceat(codes * present, starts)
    return np.where(lowest < highest, VARIED, highest)


class Encoded(NamedTuple):
    names: tuple[str, ...]
    codes: Codes
    """By event and input."""
    words: dict[str, Counter[str]]


def encode(columns: Mapping[str, Column], rows: int, secret: Container[str]) -> Encoded:
    """A text that spells a number is that number. A `secret` column is all text, without words."""
    read = {}
    for name, own in columns.items():
        reader = _from_objects if isinstance(own, Objects) else _from_arrow
        read[name] = reader(own, as_text=name in secret)
    codes = number_codes(np.array([own.numbers for own in read.values()]).reshape(len(read), rows))
    for column, found in zip(codes, read.values(), strict=True):
        if found.words:
            np.copyto(column, found.hashes, where=found.hashes > 0)
    words = {name: own.words for name, own in read.items() if own.words and name not in secret}
    return Encoded(tuple(read), codes.T, words)


class _Values(NamedTuple):
    numbers: Floats
    hashes: Array = np.zeros(0, np.uint16)
    """Of the texts, if it has any."""
    words: Counter[str] | None = None


def _from_arrow(column: pa.Array, *, as_text: bool) -> _Values:
    if as_text or any(is_kind(column.type) for is_kind in _SPELLED_KINDS):
        return _from_texts(*values.distinct(column), as_text=as_text)
    if pa.types.is_floating(column.type):
        return _Values(values.floats(column))
    numbers, _, bad = values.numbers(column)
    if not bad.any():
        return _Values(numbers)
    texts = _from_texts(*values.distinct(column.filter(from_numpy(bad))))
    hashes = np.zeros(len(column), np.uint16)
    hashes[bad] = texts.hashes
    return _Values(numbers, hashes, texts.words)


def _from_objects(column: Objects, *, as_text: bool) -> _Values:
    with suppress(OverflowError):
        if column.types <= _PLAIN and not as_text:
            return _Values(np.fromiter(column.values, float, len(column.values)))
    given = column.values if column.types <= _TEXT else [*map(_spelled, column.values)]
    index = {text: place for place, text in enumerate(dict.fromkeys(given))}
    places = np.fromiter(map(index.get, given), np.intp)
    return _from_texts(places, [*map(_spelled, index)], as_text=as_text)


def _spelled(value: object) -> str:
    with suppress(ValueError):  # Not UTF-8, or an integer with too many digits.
        return (value.decode() if isinstance(value, bytes) else str(value)).strip()
    return _UNREADABLE


def _from_texts(places: Ints, texts: Sequence[str | None], *, as_text: bool = False) -> _Values:
    numbers, hashes = np.full(len(texts), np.nan), np.zeros(len(texts), np.uint16)
    words = Counter[str]()
    for place, count in enumerate(np.bincount(places).tolist()):
        text = _UNREADABLE if (given := texts[place]) is None else given
        if not count or text.lower() in _MISSING:
            continue
        if not as_text and _NUMBER(text):
            numbers[place] = float(text)
        else:
            words[word := values.plain_name(text)] += count
            hashes[place] = text_code(word)
    return _Values(numbers[places], hashes[places], words)
