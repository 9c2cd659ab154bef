"""Numbers, names, ids and yes-or-no answers, from a column of any Arrow type."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Array, Bools, Floats, Ints
from monitor.events.buffers import contents, from_bytes, from_numpy, only, sizes, to_mask, to_numpy

UNREADABLE = b"\xff"
"""Stands for a value that is no scalar. It is not UTF-8, so no role accepts it."""
NULL_WORDS = frozenset({"", "null", "na", "n/a", "#n/a", "<na>", "\\n", "\\\\n"})
"""How programs spell a missing number or answer, in lower case."""
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
NO, YES, UNANSWERED, INVALID = 0, 1, 2, 3

# Fewer than NULL_WORDS, since NA is Namibia and Nan a province.
_NO_NAME = ("", "nan", "NaN", "null", "NULL", "\\N", "\\\\N")
# In bytes. No name or number is so long, so the rest need not be held as Python's text.
LONGEST_TEXT = 2000
_WHOLE = r"^(-?[0-9]+)\.0+$"
# With a decimal mark or a plus, which no hex id has.
_SCIENTIFIC = r"-?[0-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]{1,3}"
# A spreadsheet's spelling; or printf's six digits, of a number too long for the rest to be zeros.
_ROUNDS = r".*E\+.*|-?[0-9].[0-9]{1,5}e\+0?1[1-9]"

Distinct = tuple[Ints, list[str | None]]


def as_bytes(column: pa.Array) -> pa.Array:
    """Large binary, with each value spelled as text."""
    kind = column.type
    if pa.types.is_large_binary(kind):
        return column
    if pa.types.is_dictionary(kind):
        return as_bytes(column.dictionary).take(column.indices)
    if isinstance(kind, pa.UuidType):
        ids = column.storage.to_pylist()
        return from_bytes([str(UUID(bytes=raw)).encode() if raw else b"" for raw in ids])
    if pa.types.is_float16(kind):
        return as_bytes(column.cast(pa.float32()))
    with suppress(pa.ArrowNotImplementedError):
        return column.cast(pa.large_binary())
    with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return column.cast(pa.large_string()).cast(pa.large_binary())
    everywhere = from_numpy(np.zeros(len(column), np.intp), to_mask(column.is_valid()))
    return from_bytes([UNREADABLE]).take(everywhere)


def distinct(column: pa.Array) -> Distinct:
    """Each row's index into the column's values: trimmed, "" for null, None if not text."""
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.int8()), np.int8, 2).astype(np.intp), ["false", "true", ""]
    if not pa.types.is_dictionary(column.type):
        plain = pa.types.is_primitive(column.type) and not pa.types.is_float16(column.type)
        column = (column if plain else as_bytes(column)).dictionary_encode()
    values: list[str | None]
    if pa.types.is_float64(column.dictionary.type):
        values = [repr(value) for value in floats(column.dictionary).tolist()]
    else:
        values = [_text(value) for value in as_bytes(column.dictionary).to_pylist()]
    return to_numpy(column.indices.cast(pa.int64()), np.int64, len(values)), [*values, ""]


def _text(value: bytes | None) -> str | None:
    if value and len(value) > LONGEST_TEXT:
        return value[:LONGEST_TEXT].decode(errors="replace") + "…"
    try:
        return normalize("NFC", (value or b"").decode().strip())
    except UnicodeDecodeError:
        return None


def plain_name(text: str) -> str:
    """The one spelling of a value that programs write in several ways. "" if it is missing.

    >>> [plain_name(text) for text in ("17.0", "1.10", "True", "NaN", "NA")]
    ['17', '1.10', 'true', '', 'NA']
    """
    if text in _NO_NAME:
        return ""
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return re.sub(_WHOLE, r"\1", text) if "." in text else text


def exact_name(text: str) -> str:
    """Of a model or a version, where 1.0 is not 1. "" if it is missing."""
    return plain_name(text) and text


def word(text: str) -> str:
    """NumPy saves a label as 1.000e+00."""
    return re.sub(r"^([01])(\.0*)?e\+0+$", r"\1", plain_name(text.strip()).casefold())


def answers(column: Distinct, meanings: Mapping[str, int], otherwise: int = INVALID) -> Ints:
    """NO, YES, UNANSWERED or INVALID for each row. The keys of `meanings` are `word`s."""

    def answer(text: str | None) -> int:
        if text is None:
            return INVALID
        own = word(text)
        return meanings.get(own, UNANSWERED if own in NULL_WORDS else otherwise)

    codes, values = column
    return np.array([answer(text) for text in values], np.int8).take(codes)


class Parsed(NamedTuple):
    values: Array
    empty: Bools
    bad: Bools


class Form(NamedTuple):
    """A spelling that Arrow can read in bulk."""

    pattern: str
    read: Callable[[pa.Array], Array]


def parse(
    column: pa.Array, forms: Sequence[Form], read_one: Callable[[str], float], blank: Array
) -> Parsed:
    """Reads text into `blank`, in bulk where it has one of the forms, else by distinct value.

    `read_one` defines the result, and raises ValueError for a bad value.
    """
    raw = as_bytes(column)
    text, left = raw.view(pa.large_string()), sizes(raw) > 0
    result = Parsed(blank, ~left, np.zeros(len(text), bool))

    def read(form: Form, rows: Bools) -> None:
        with suppress(pa.ArrowInvalid):
            if rows.all():
                blank[:] = form.read(text)
            else:
                blank[rows] = form.read(text.filter(from_numpy(rows)))
            left[rows] = False

    # Most columns have one form throughout, and then no pattern has to be matched against them.
    first = raw[int(left.argmax())].as_py() if left.any() else b""
    for form in forms:
        if re.fullmatch(form.pattern.encode(), first[:LONGEST_TEXT]):
            read(form, left.copy())
            break
    for form in forms:
        if left.any():
            read(form, matches(only(text, left), form.pattern))
    if left.any():
        _parse_distinct(text.filter(from_numpy(left)), read_one, result, np.flatnonzero(left))
    return result


def _parse_distinct(
    text: pa.Array, read_one: Callable[[str], float], into: Parsed, rows: Ints
) -> None:
    codes, names = distinct(text)
    empty = np.array([name is not None and name.lower() in NULL_WORDS for name in names])
    read = np.zeros(len(names), bool)
    values = np.zeros(len(names), into.values.dtype)
    for index, name in enumerate(names):
        with suppress(ValueError, OverflowError):
            values[index], read[index] = read_one(name or ""), True
    into.values[rows[read[codes]]] = values[codes[read[codes]]]
    into.empty[rows] = empty[codes]
    into.bad[rows] = ~(empty | read)[codes]


def matches(text: pa.Array, pattern: str) -> Bools:
    """Whether the whole of each value matches. Bytes are matched as such: they may not be UTF-8."""
    return to_mask(pc.match_substring_regex(text.view(pa.large_binary()), f"^(?:{pattern})$"))


def floats(column: pa.Array) -> Floats:
    return to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan)


def numbers(column: pa.Array) -> Parsed:
    """Exactly the doubles that `float()` gives. NaN where empty or bad; a NaN itself is neither.

    Narrower floats go by way of their shortest spelling: widened, a float32 0.29 is below 0.29.
    """
    if pa.types.is_float64(column.type) or pa.types.is_integer(column.type):
        return Parsed(floats(column), to_mask(column.is_null()), np.zeros(len(column), bool))
    return parse(column, [Form(NUMBER, floats)], _number, np.full(len(column), np.nan))


def _number(text: str) -> float:
    if "_" in text or not text.isascii():
        raise ValueError("Python alone reads this as a number")
    return float(text)


def multiplied(values: Floats, factor: Floats) -> Floats:
    """As on paper, so that a score stays on its threshold: 57 * 0.01 is 0.57, and no hair more."""
    with np.errstate(all="ignore"):
        product = values * factor
        # A double holds 15 decimal digits, and the powers of ten up to the 22nd.
        places = 14 - np.floor(np.log10(np.abs(product)))
        inexact = (np.abs(factor) != 1) & (places >= 0) & (places <= 22)
        return np.where(inexact, np.rint(product * 10**places) / 10**places, product)


class Ids(NamedTuple):
    text: pa.Array
    """Large strings, null where missing or bad."""
    bad: Bools
    rounded: Bools
    """The bad ones that are numbers which have lost digits."""


def ids(column: pa.Array) -> Ids:
    none = np.zeros(len(column), bool)
    if pa.types.is_floating(column.type):
        return _float_ids(floats(column), np.finfo(f"float{column.type.bit_width}").nmant + 1)
    if pa.types.is_integer(column.type):
        return Ids(column.cast(pa.large_string()), none, none)
    column, bad, rounded = as_bytes(column), none, none
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowInvalid:
        codes, values = distinct(column)
        bad = np.array([value is None for value in values])[codes]
        text = only(column, ~bad).cast(pa.large_string())
    text = pc.utf8_trim_whitespace(text)
    data = contents(text)[0]
    if (data == ord(".")).any() or (data == ord("+")).any():
        text = pc.replace_substring_regex(text, _WHOLE, r"\1")
        if (scientific := matches(text, _SCIENTIFIC)).any():
            whole, inexact, rounded = _scientific_ids(only(text, scientific))
            text, bad = pc.if_else(from_numpy(scientific), whole, text), bad | inexact
    missing = from_bytes([name.encode() for name in _NO_NAME]).cast(pa.large_string())
    return Ids(only(text, ~to_mask(pc.is_in(text, missing))), bad, rounded)


def _scientific_ids(text: pa.Array) -> Ids:
    """Java, Go and R leave out only the digits that are 0. Spreadsheets and printf round."""
    values = floats(pc.replace_substring(text, ",", "."))
    digits = to_numpy(pc.find_substring(text, "e", ignore_case=True), np.int64) - 1
    shortened = np.abs(values) >= 10.0 ** digits.clip(1, 99)
    return _float_ids(np.where(shortened & matches(text, _ROUNDS), np.inf, values), 53)


def _float_ids(values: Floats, bits: int) -> Ids:
    """pandas stores integers with gaps as floats. Large ones have lost digits by then."""
    rounded = np.abs(values) >= 2.0**bits
    exact = ~rounded & (values == np.floor(values))
    whole = from_numpy(np.where(exact, values, 0).astype(np.int64), exact)
    return Ids(whole.cast(pa.large_string()), ~exact & ~np.isnan(values), rounded)
