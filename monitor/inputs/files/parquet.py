"""Parquet and ORC files, and the record batches of any table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.arrays import Ints
from monitor.events.buffers import sizes, to_numpy
from monitor.events.columns import Columns, Match, field_paths
from monitor.events.names import match_names
from monitor.events.paths import flat, like
from monitor.events.values import as_bytes
from monitor.inputs.files.stream import BATCH_ROWS, Part

UNMEASURED_ROWS = 2**13
"""How many rows to read at once where their size shows only afterwards."""

_BATCH_BYTES = 32 * 2**20
_VIEWS = (pa.string_view(), pa.binary_view())


def read_parquet(
    path: str, names: Sequence[str], categories: Sequence[str], on_share: Callable[[float], None]
) -> Iterator[Part]:
    """`categories` are the fields with few distinct values, which are left dictionary-coded."""
    with pq.ParquetFile(path) as file:
        metadata, found = file.metadata, field_paths(file.schema_arrow)
    paths = match_names(names, found)
    used = [*dict.fromkeys(own.column for own in paths.values())]
    opened = partial(pq.ParquetFile, path, metadata=metadata, buffer_size=2**20, pre_buffer=False)
    rows, coded = BATCH_ROWS, set[str]()
    texts = [
        (index, column.path)
        for index, column in enumerate(metadata.schema)
        if column.path in used and column.physical_type == "BYTE_ARRAY"
    ]
    # Spark's timestamps are in UTC without saying so.
    instants = {column.path for column in metadata.schema if column.physical_type == "INT96"}
    for group in range(metadata.num_row_groups):
        chunks = [(metadata.row_group(group).column(index), name) for index, name in texts]
        width = sum(c.total_uncompressed_size // c.num_values for c, _ in chunks if c.num_values)
        rows = min(rows, _BATCH_BYTES // (width + 1) + 1)
        for chunk, name in chunks:
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                rows = min(rows, UNMEASURED_ROWS)
            elif Match(name) in map(paths.get, categories) or (
                chunk.total_uncompressed_size * chunk.num_values > _BATCH_BYTES
                and _has_long_entry(opened, group, name)
            ):
                coded.add(name)
    # A dictionary ends with its row group, and so would leave a small batch at every other one.
    if metadata.num_row_groups and (first := metadata.row_group(0).num_rows):
        rows = rows // first * first or rows
    with opened(read_dictionary=[*coded], page_checksum_verification=True) as file:
        tables = file.iter_batches(rows, columns=used, use_threads=False)
        for part in table_parts(tables, paths, found):
            on_share(part.number[-1] / metadata.num_rows)
            values = part.columns.values
            for name, column in values.items():
                is_instant = any(f"{own}.".startswith(f"{paths[name].column}.") for own in instants)
                if is_instant and flat(column).type == pa.timestamp("ns"):
                    values[name] = like(column, flat(column).view(pa.timestamp("ns", "UTC")))
            yield part


def _has_long_entry(opened: Callable[..., pq.ParquetFile], group: int, name: str) -> bool:
    """In its dictionary, from where it would be copied into every row that has it."""
    with opened(read_dictionary=[name]) as file:
        for first in file.iter_batches(1, [group], [name], use_threads=False):
            column = Columns.from_table(first, {name: Match(name)}).values[name]
            entries = column.dictionary if pa.types.is_dictionary(column.type) else column
            return bool(np.max(_sizes(entries), initial=0) * BATCH_ROWS > _BATCH_BYTES)
    return False


def read_orc(path: str, names: Sequence[str]) -> Iterator[Part]:
    from pyarrow.orc import ORCFile

    file = ORCFile(path)
    paths = match_names(names, found := field_paths(file.schema))
    stripes = (file.read_stripe(n, top_columns(file.schema, paths)) for n in range(file.nstripes))
    batches = (
        own[at : at + BATCH_ROWS] for own in stripes for at in range(0, len(own), BATCH_ROWS)
    )
    return table_parts(batches, paths, found)


def top_columns(schema: pa.Schema, paths: dict[str, Match]) -> list[str] | None:
    """The outermost columns that hold the paths. None stands for all."""
    used = [f"{own.column}." for own in paths.values()]
    return [top for top in schema.names if any(own.startswith(f"{top}.") for own in used)] or None


def table_parts(
    tables: Iterable[pa.RecordBatch], paths: dict[str, Match], found: Sequence[str]
) -> Iterator[Part]:
    """Cut so that the text of each part is bounded, once it is spelled out."""
    done = 0
    for table in tables:
        whole = Columns.from_table(table, paths)
        ends = np.cumsum(sum(map(_sizes, filter(_may_be_large, whole.values.values()))))
        cuts = ends.searchsorted(np.arange(0, ends[-1:].sum(), _BATCH_BYTES))
        for start, stop in pairwise(sorted({0, *cuts.tolist(), len(table)})):
            number = np.arange(done + start + 1, done + stop + 1)
            columns = Columns.from_table(table[start:stop], paths) if len(cuts) > 1 else whole
            yield Part(columns, number, found)
        done += len(table)


def _may_be_large(column: pa.Array) -> bool:
    if pa.types.is_dictionary(column.type):
        return bool(column.dictionary.nbytes * len(column) > _BATCH_BYTES)
    return column.type in _VIEWS or column.nbytes > _BATCH_BYTES


def _sizes(column: pa.Array) -> Ints:
    """The bytes of text in each row."""
    if pa.types.is_dictionary(column.type):
        entries = np.append(_sizes(column.dictionary), 0)
        return entries[to_numpy(column.indices.cast(pa.int32()), np.int32, -1)]
    if column.type in _VIEWS:
        # Each view has 16 bytes, and starts with its length.
        return np.frombuffer(column.buffers()[1], np.int32)[::4][column.offset :][: len(column)]
    return sizes(as_bytes(column))
