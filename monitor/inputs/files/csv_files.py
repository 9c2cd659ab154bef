"""CSV files, with any of the usual separators, and anything above the header."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.arrays import Bools, Ints
from monitor.events.buffers import contents, first_bytes, from_bytes, from_numpy, pieces, sizes
from monitor.events.columns import Columns, Fault, Match
from monitor.events.names import match_names, name_key
from monitor.events.paths import cuts
from monitor.events.values import NUMBER, matches
from monitor.inputs.files.stream import Part, RawRecords
from monitor.limits import MAX_MESSAGE_BYTES

_SEPARATORS = ",;\t|\x01"
"""The last is Athena's and Hive's."""
_ESCAPED = "\x1f"
"""Stands for a separator that is escaped, while a row is cut into cells."""
_HEADER_WITHIN_LINES = 100


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    separator: str
    last_line: int

    def cell(self) -> str:
        separator = re.escape(self.separator)
        return rf'(?:"(?:[^"]|"")*" *|[^"{separator}\n][^{separator}\n]*|)'

    def row(self) -> str:
        """The pattern of a well-formed row."""
        followed = f"(?:{self.cell()}{re.escape(self.separator)})"
        # RE2 repeats a group a thousand times at most.
        thousands, rest = divmod(len(self.cells) - 1, 1000)
        return f"{followed}{{1000}}" * thousands + f"{followed}{{{rest}}}{self.cell()}\n"

    def unfinished_row(self) -> str:
        """The pattern of a line that ends inside quotes."""
        return f'(?:{self.cell()}{re.escape(self.separator)})*"(?:[^"]|"")*'


def read_csv(
    blocks: Iterator[RawRecords], names: Sequence[str], given: Sequence[str]
) -> Iterator[Part]:
    """`given` are the columns of a file that has no header."""
    first = next(blocks, None)
    if first is None:
        return
    header = _find_header(first.text[:_HEADER_WITHIN_LINES].to_pylist(), names, given)
    places = match_names(names, header.cells)
    body = RawRecords(first.text[header.last_line :], first.number[header.last_line :])
    for block in _whole_rows(chain([body], blocks), header):
        # A spreadsheet saves an empty row as separators alone.
        start = first_bytes(block.text)
        maybe = (start <= ord('"')) | (start == ord(header.separator))
        rows = block.without(rf'(?:[\s\x1a{header.separator}]|"")*', maybe)
        if len(rows.text):
            yield Part(_columns(rows.text, header, places), rows.number, header.cells)


def _find_header(lines: list[bytes], names: Sequence[str], given: Sequence[str]) -> _Header:
    """The line, and the separator, that give the most of the names; then the most cells."""
    texts = [line[:MAX_MESSAGE_BYTES].decode(errors="replace").lstrip("#") for line in lines]
    keys = {name_key(head) for name in (*names, *given) for head, _ in cuts(name)}

    def candidates() -> Iterator[_Header]:
        for start in range(len(texts)):
            for separator in _SEPARATORS:
                rows = csv.reader(texts[start:], delimiter=separator, skipinitialspace=True)
                with suppress(csv.Error):
                    yield _Header(next(rows) or [""], separator, start + rows.line_num)

    def merit(header: _Header) -> tuple[int, int]:
        return len(keys.intersection(map(name_key, header.cells))), len(header.cells)

    best = max(candidates(), key=merit, default=_Header([""], ",", 1))
    # A row's cell may be a field's name by chance, but then others are numbers.
    names_found, has_number = merit(best)[0], any(re.fullmatch(NUMBER, own) for own in best.cells)
    if not given or names_found > has_number:
        return best

    def fit(separator: str) -> int:
        rows = csv.reader(texts, delimiter=separator, escapechar="\\")
        with suppress(csv.Error):
            return sum(len(row) == len(given) for row in rows)
        return 0

    # Of two that fit, the rarer sign is less likely to be in a text.
    separator = max(reversed(_SEPARATORS), key=lambda own: (fit(own), own in texts[0]))
    trailing = not fit(separator) and all(own.rstrip("\n").endswith(separator) for own in texts)
    return _Header([*given, *[""] * trailing], separator, 0)


def _whole_rows(blocks: Iterable[RawRecords], header: _Header) -> Iterator[RawRecords]:
    """Joins the lines of a row that has line breaks in quotes.

    Lines are joined only if they make a well-formed row: a stray quote must not swallow others.
    """
    held: RawRecords | None = None
    for block in blocks:
        if held is not None:
            text = pa.concat_arrays([held.text, block.text])
            block = RawRecords(text, np.concatenate([held.number, block.number]))
        rows, held = _join_lines(block, header, more_follow=True)
        yield rows
    if held is not None:
        yield _join_lines(held, header, more_follow=False)[0]


def _join_lines(
    lines: RawRecords, header: _Header, *, more_follow: bool
) -> tuple[RawRecords, RawRecords | None]:
    """The rows, and the last lines if they may be the start of one."""
    data, edges = contents(lines.text)
    quotes = np.flatnonzero(data == ord('"'))
    if not len(quotes):
        return lines, None
    odd = np.flatnonzero(np.diff(np.searchsorted(quotes, edges)) % 2)
    opening = odd[matches(lines.text.take(from_numpy(odd)), header.unfinished_row())]
    if not len(opening):
        return lines, None
    # A row that starts on an opening line ends on the next line that evens out the quotes.
    count = stop = len(lines.number)
    closing = np.append(odd, count)[np.searchsorted(odd, opening, "right")]
    near = edges[np.minimum(closing + 1, count)] - edges[opening] <= MAX_MESSAGE_BYTES
    if more_follow and closing[-1] == count and near[-1]:
        stop = opening[-1]
    starts_row = _row_starts(lines, header, opening[near], closing[near])
    if not starts_row[stop]:
        stop = count
    firsts = np.flatnonzero(starts_row[: stop + 1])
    held = RawRecords(lines.text[stop:], lines.number[stop:]) if stop < count else None
    return RawRecords(pieces(data, edges[firsts]), lines.number[firsts[:-1]]), held


def _row_starts(lines: RawRecords, header: _Header, opening: Ints, closing: Ints) -> Bools:
    """False for the later lines of each run, from `opening` to `closing`, that makes a row."""
    data, edges = contents(lines.text)
    runs = np.column_stack([opening, closing])[closing < len(lines.number)]
    texts = from_bytes([data[edges[a] : edges[b + 1]].tobytes() for a, b in runs.tolist()])
    starts_row = np.ones(len(edges), bool)
    for first, last in runs[matches(texts, header.row())].tolist():
        if starts_row[first]:
            starts_row[first + 1 : last + 1] = False
    return starts_row


def _columns(rows: pa.Array, header: _Header, places: dict[str, Match]) -> Columns:
    large = sizes(rows) > MAX_MESSAGE_BYTES
    good, table = ~large, None
    # Arrow finds a wrong number of cells by itself, but reads on past a stray quote.
    if ord('"') not in contents(rows)[0]:
        with suppress(pa.ArrowInvalid):
            table = _parse(rows, good, header, places)
    if table is None:
        sound = matches(rows, header.row())
        if escaped := not sound.all():
            rows = pc.if_else(from_numpy(sound), rows, _unescaped(rows, header.separator))
            sound = matches(rows, header.row())
        table = _parse(rows, good := good & sound, header, places)
        if escaped:
            cells = [pc.replace_substring(own, _ESCAPED, header.separator) for own in table.columns]
            table = pa.table(cells, table.column_names)
    if not good.all():
        table = table.take(from_numpy(np.maximum(good.cumsum() - 1, 0), good))
    columns = Columns.from_table(table, places)
    named_by = "The header" if header.last_line else "files.columns"
    advice = f"{named_by} has {len(header.cells)} cells, separated by {header.separator!r}."
    faults = [Fault.of(large, "too_large"), Fault.of(~good, "malformed_row", advice)]
    return replace(columns, faults=faults)


def _unescaped(rows: pa.Array, separator: str) -> pa.Array:
    """Spark puts a backslash before a quote, and Snowflake and Redshift before a separator."""
    rows = pc.replace_substring(rows, "\\\\", "\0")
    for escaped, plain in (('\\"', '""'), (f"\\{separator}", _ESCAPED), ("\0", "\\")):
        rows = pc.replace_substring(rows, escaped, plain)
    return rows


def _parse(rows: pa.Array, good: Bools, header: _Header, places: dict[str, Match]) -> pa.Table:
    rows = rows if good.all() else rows.filter(from_numpy(good))
    names = [str(place) for place in range(len(header.cells))]
    cells = [*dict.fromkeys(own.column for own in places.values())] or header.cells[:1]
    used = [str(header.cells.index(cell)) for cell in cells]
    data = contents(rows)[0]
    if not len(rows):
        return pa.table({cell: pa.nulls(0, pa.large_binary()) for cell in cells})
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=used, column_types=dict.fromkeys(used, pa.large_binary())
        ),
    ).rename_columns(cells)
