"""Finds out what kind a file is, and decodes it batch by batch."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.batch import Batch
from monitor.events.buffers import from_bytes, from_numpy
from monitor.events.columns import Columns
from monitor.events.features.paths import Pattern
from monitor.events.fields import (
    Sources,
    check_columns,
    in_tables,
    label_fields,
    sources_of,
    wanted,
)
from monitor.events.fingerprints import seem_to_repeat
from monitor.events.names import match_names
from monitor.events.rows import Origin, to_batch
from monitor.events.values import NUMBER
from monitor.inputs.files.csv_files import read_csv
from monitor.inputs.files.dates import DateSpelling
from monitor.inputs.files.json_files import objects, read_json
from monitor.inputs.files.lake import read_delta
from monitor.inputs.files.numbers import NumberSpelling
from monitor.inputs.files.parquet import read_orc, read_parquet
from monitor.inputs.files.paths import STDIN, folder_fields
from monitor.inputs.files.stream import Part, file_blocks, lines, pipe_blocks

log = logging.getLogger(__name__)

_JSON_OBJECTS = re.compile(
    rb"""\s* (
        \[ \s* [{\]]                                # An array,
        | \{ [ \t]* \n | \{ .* , [ \t]* \n \s* "    # an object that goes on past its first line,
        | \{ .* \} ([ ]* | ,\n) \{ [ ]* "\w         # or another that has no line to itself.
    )""",
    re.VERBOSE,
)
_JSON_LINE = re.compile(rb'\s*\{\s*["}]')
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$", re.IGNORECASE)
_TABLE_NAME = re.compile(r"\.([ct]sv|jsonl|ndjson|parquet|pq|orc|avro)(\.\w+)?$", re.IGNORECASE)
_SAMPLE = 100
_BULK_BYTES = 32 * 2**20


class File:
    def __init__(
        self, path: Path, config: Config, labels: Sources, named: bool, name: str = ""
    ) -> None:
        """One that was not `named`, but found in a folder, may turn out to hold no data."""
        self._path, self._config, self._labels, self._named = path, config, labels, named
        self._live = str(path) == STDIN
        self._timestamps = label_fields(config, "timestamp", labels) or [config.fields.timestamp]
        name = name or ("stdin" if self._live else str(path))
        self.name = name.encode(errors="backslashreplace").decode()
        self._can_reread = path.is_file() or path.is_dir()
        self.share_read, self._is_json = 0.0, False

    @cached_property
    def _names(self) -> list[str]:
        labels = self._labels
        return wanted(self._config, predictions=not labels, labels=labels, bulk=self._is_bulk())

    def _is_bulk(self) -> bool:
        """It is large, and its first ids give no reason to read the rest."""
        config = self._config
        if config.labels or not self._can_reread or self._path.stat().st_size <= _BULK_BYTES:
            return False
        first = next(self._parts(wanted(config)), None)
        return not (first and seem_to_repeat(first.columns, config))

    def batches(
        self, now: Callable[[], int], date_order: Callable[[], set[str]]
    ) -> Iterator[Batch]:
        config, rows, seen = self._config, 0, set[str]()
        dates = [DateSpelling(n, config.files.date_format, date_order) for n in self._timestamps]
        with self._blamed():
            for part in self._parts(self._names):
                if not rows and self._is_no_data(part):
                    break
                rows += part.columns.rows
                # A field that any row has had is a column from then on.
                columns = self._with_folder_fields(part.columns.having(seen))
                seen |= part.columns.values.keys()
                # The first lines of a stream say too little, and rows that cannot be read, nothing.
                if part.found and not self._live:
                    found = self.fields if self._can_reread else partial(list, part.found)
                    check_columns(columns.values, found, config, labels=self._labels)
                origin = Origin.table(self.name, part.number, sources_of(config, self._labels))
                for spelling in dates:
                    columns = spelling.plain(columns)
                yield to_batch(columns, origin, config, now())
        if not rows:
            log.warning("Passed over %s, which has no rows of events or labels.", self.name)

    def timestamps(self) -> Iterator[pa.Array]:
        with self._blamed():
            columns = (part.columns.values for part in self._parts(self._names))
            yield from (own[name] for own in columns for name in self._timestamps if name in own)

    def fields(self) -> list[str]:
        """The paths that its first rows have."""
        for part in self._parts([Pattern("*"), *self._names]):
            return part.columns.paths(range(part.columns.rows)[:_SAMPLE])
        return []

    def sample_fields(self) -> list[str]:
        with self._blamed():
            return [*self.fields(), *folder_fields(self._path)]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        except UnicodeError as error:
            raise InputError(f"{self.name}: cannot be decoded. Check files.encoding.") from error
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.name}: cannot be read: {error}") from error

    def _is_no_data(self, first: Part) -> bool:
        """Notes or a manifest. Data that lacks its header, or has other names, is refused."""
        columns, found = first.columns, first.found
        if self._named or columns.values or not found or _TABLE_NAME.search(self._path.name):
            return False
        malformed = any(fault.rows.any() for fault in columns.faults)
        is_table = columns.rows > 1 and (self._is_json or (len(found) > 1 and not malformed))
        return not (is_table or any(re.fullmatch(NUMBER, cell) for cell in found))

    def _with_folder_fields(self, columns: Columns) -> Columns:
        fields = folder_fields(self._path)
        constants = {
            name: pa.DictionaryArray.from_arrays(
                from_numpy(np.zeros(columns.rows, np.int8)),
                from_bytes([fields[key].encode(errors="surrogateescape")]),
            )
            for name, (key, rest) in match_names(self._names, list(fields)).items()
            if not rest
        }
        return replace(columns, values=constants | columns.values)

    def _parts(self, names: list[str]) -> Iterator[Part]:
        # Records are kept whole, so only a table needs patterns to read what they name.
        paths = [name for name in names if not isinstance(name, Pattern)]
        names = names if self._labels else in_tables(names, self._config)
        if self._live:
            yield from read_json(lines(pipe_blocks(sys.stdin.fileno())), paths)
        elif self._path.is_dir():
            yield from read_delta(self._path, names)
        else:
            with self._path.open("rb") as file:
                if file.peek(4).startswith(b"PAR1") and file.seekable():
                    few = [self._config.fields.model, *self._config.segments]
                    yield from read_parquet(str(self._path), names, few, self._note_share)
                elif file.peek(4).startswith(b"Obj\x01"):
                    from monitor.inputs.files.avro_files import read_avro

                    yield from read_avro(file, paths)
                elif _is_orc(file):
                    yield from read_orc(str(self._path), names)
                else:
                    yield from self._text_parts(self._blocks(file), paths, names)

    def _note_share(self, share: float) -> None:
        self.share_read = share

    def _blocks(self, file: io.BufferedReader) -> Iterator[bytes]:
        size = self._path.stat().st_size
        for block in file_blocks(file, self._config.files.encoding):
            if size and file.seekable():
                self._note_share(min(1.0, file.tell() / size))
            yield block

    def _text_parts(
        self, blocks: Iterator[bytes], paths: list[str], names: Sequence[str]
    ) -> Iterator[Part]:
        first = next(blocks, b"")
        start, blocks = first[:65536], chain([first], blocks)
        split = objects if _JSON_OBJECTS.match(start) else lines
        if split is objects or _JSON_LINE.match(start) or _JSON_NAME.search(self._path.name):
            self._is_json = True
            return read_json(split(blocks), paths)
        numbers = NumberSpelling(self._config)
        parts = read_csv(lines(blocks), names, self._config.files.columns)
        return (part._replace(columns=numbers.plain(part.columns)) for part in parts)


def _is_orc(file: io.BufferedReader) -> bool:
    """It starts as a header might, but goes on in binary."""
    start = file.peek(256)[:256]
    return start.startswith(b"ORC") and b"\0" in start and file.seekable()
