"""One file of rows, written and read. Parquet lasts; Arrow's own format is quick to read again."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from crc32c import crc32c

from monitor.arrays import Ints
from monitor.errors import StateError
from monitor.events.buffers import from_numpy

GROUP_ROWS = 16_384
"""A label costs the reading of one row group. Smaller ones would slow every scan."""
READERS = 4
"""Threads. They hide a bucket's latency, and each holds one file's rows at most."""
DUCKDB_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "256MB",
    "threads": 1,
}
FAULTS = (OSError, pa.ArrowException)
RESTORE = "Restore the state directory and the ledger from one backup, or move both away."

_RISING = dict.fromkeys(("time", "offset", "sequence"), "DELTA_BINARY_PACKED")
_RANDOM = ("hash", "score", "entity")
_ENCODINGS = _RISING | dict.fromkeys((*_RANDOM, "amount"), "PLAIN")
_ENCODINGS["id"] = "DELTA_LENGTH_BYTE_ARRAY"


class RemoteFile(NamedTuple):
    system: "pa.fs.FileSystem"
    path: str


def missing(name: object) -> StateError:
    return StateError(
        f"The ledger's file {name} is missing or damaged. Nothing has been deleted. If the ledger "
        f"has moved, set ledger.path. {RESTORE}"
    )


def write(rows: pa.Table, path: Path, *, parquet: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not parquet:
        with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, rows.schema) as writer:
            writer.write_table(rows)
        return
    import pyarrow.parquet as pq  # Not at the top: most reports never get here.

    names = rows.column_names
    pq.write_table(
        rows,
        path,
        row_group_size=GROUP_ROWS,
        compression={name: "none" if name in _RANDOM else "zstd" for name in names},
        use_dictionary=[name for name in names if name not in _ENCODINGS],
        column_encoding=_ENCODINGS,
        write_statistics=["time"],
        write_page_checksum=True,
        store_schema=False,
    )


def read_arrow(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def read_parquet(
    source: Path | RemoteFile, columns: Sequence[str] | None, rows: Ints | None
) -> pa.Table:
    """Reads only the row groups that have any of the rows."""
    import pyarrow.parquet as pq

    system, path = source if isinstance(source, RemoteFile) else (None, source)
    with pq.ParquetFile(
        path, filesystem=system, page_checksum_verification=True, pre_buffer=bool(system)
    ) as parquet:
        groups = np.arange(parquet.num_row_groups)
        if rows is not None:
            size = parquet.metadata.row_group(0).num_rows
            groups, rank = np.unique(rows // size, return_inverse=True)
            rows = rank * size + rows % size
        table = parquet.read_row_groups(groups.tolist(), columns, use_threads=False)
    return picked(table, None, rows)


def dataset(files: Sequence[RemoteFile]) -> Any:
    """For DuckDB, which reads a bucket by itself only with an extension that it would download."""
    import pyarrow.dataset as ds

    found = ds.dataset([file.path for file in files], filesystem=files[0].system)
    with ThreadPoolExecutor(READERS) as threads:
        schemas = set(threads.map(lambda own: own.physical_schema, found.get_fragments()))
    return found.replace_schema(pa.unify_schemas(list(schemas)))


def picked(table: pa.Table, columns: Sequence[str] | None, rows: Ints | None) -> pa.Table:
    table = table.select(columns) if columns else table
    if rows is None or (len(rows) == len(table) and (rows[:-1] < rows[1:]).all()):
        return table
    return table.take(from_numpy(rows))


def fingerprint(path: Path, *, parquet: bool) -> tuple[int, int]:
    """Its size and a checksum. Parquet's pages have their own, so there its end is enough."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        stream.seek(max(0, size - 1024) if parquet else 0)
        return size, crc32c(stream.read())


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_in(drafts: dict[str, Path], root: Path) -> None:
    """Gives each draft its path under the root, so that a crash leaves it whole or absent."""
    for draft in drafts.values():
        sync(draft)
    for path, draft in drafts.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(root / path)
    for parent in {parent for path in drafts for parent in Path(path).parents}:
        sync(root / parent)


def remove(path: Path) -> None:
    """With its folder, if it was the last file there."""
    path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()
