"""Tables of a data lake. Their folders also hold rows that have since been changed or deleted."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from monitor.errors import InputError
from monitor.events.columns import field_paths
from monitor.events.names import match_names
from monitor.inputs.files.parquet import UNMEASURED_ROWS, table_parts, top_columns
from monitor.inputs.files.stream import Part

if TYPE_CHECKING:
    from deltalake import DeltaTable

log = logging.getLogger(__name__)


def is_delta_table(folder: Path) -> bool:
    """Raises InputError for another kind of table, which cannot be read."""
    if not folder.is_dir():
        return False
    if (folder / "_delta_log").is_dir():
        return True
    for kind, sign in (("an Iceberg", "metadata/*.metadata.json*"), ("a Hudi", ".hoodie")):
        if any(folder.glob(sign)):
            raise InputError(
                f"{folder} is {kind} table, whose files include changed and deleted rows. "
                "Export its current rows to Parquet in another folder, and name that."
            )
    return False


def current(folder: Path, files: Sequence[Path]) -> list[Path]:
    """What to read, given some files of a table: the table itself, if they are all of it."""
    if whole := [file for file in files if file.resolve() == folder]:
        return whole
    table = _delta_table(folder)
    listed = {Path(name).resolve() for uri in table.file_uris() for name in (uri, unquote(uri))}
    chosen = [file for file in files if file.resolve() in listed]
    if len(chosen) == len(table.file_uris()):
        return [folder]
    if table.protocol().min_reader_version > 1:
        raise InputError(
            f"{folder} is a Delta table that can only be read whole. Name that folder."
        )
    if left := len(files) - len(chosen):
        log.warning("Passed over %d files that are not current in the table %s.", left, folder)
    return chosen


def read_delta(folder: Path, names: Sequence[str]) -> Iterator[Part]:
    table = _delta_table(folder)
    schema = pa.schema(table.schema().to_arrow())
    found = field_paths(schema)
    paths = match_names(names, found)
    options = {"batch_size": UNMEASURED_ROWS, "target_partitions": 1}
    session = {f"datafusion.execution.{key}": value for key, value in options.items()}
    scan = table.scan(top_columns(schema, paths), session_config=session)
    return table_parts(pa.RecordBatchReader.from_stream(scan), paths, found)


def _delta_table(folder: Path) -> "DeltaTable":
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{folder} is a Delta table, which needs the `delta` extra: pip install '.[delta]'"
        ) from None
    try:
        return DeltaTable(folder)
    except (DeltaError, OSError) as error:
        raise InputError(f"The Delta table {folder} cannot be read: {error}") from error
