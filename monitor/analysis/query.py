"""The ledger in SQL: the view `judged` has each prediction with its truth. Memory is bounded."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.arrays import Array
from monitor.config.settings import OWN
from monitor.errors import InputError, StateError
from monitor.events.batch import NO_OFFSET, NO_VALUE, OTHER, VERSION, Truth
from monitor.events.buffers import to_numpy
from monitor.events.facts import SEGMENT, segment_column
from monitor.events.policy import Policy
from monitor.labels.ledger.disk import DUCKDB_SETTINGS, RemoteFile, dataset
from monitor.labels.ledger.folder import FILE_ROWS
from monitor.labels.ledger.manifest import KINDS, Kind, LedgerFile
from monitor.labels.ledger.rows import COLUMNS, POOLED, concat, no_rows
from monitor.summaries.history import Span
from monitor.time import DAY, UNDATED

_RESOURCES: dict[str, Any] = {"threads": 2, "preserve_insertion_order": False}
_BY_HASH = "nullif(hash >> 12, 0)::BIGINT"
"""The id's 51 bits. A sum can bear a rare collision, and is spared reading the ids."""
_LABEL_COST = 50
"""Ranking a label takes as long as scanning so many predictions."""
_SHARES = f'"offset" <> {NO_OFFSET}'

# The ranking of labels is that of `steps`, and the sharing of fates that of `fates`.
_JUDGED = f"""
    CREATE TEMP TABLE verdicts AS
    WITH ranked AS (
        SELECT key, fraud, instant, priority, stated_time IS NULL AS undated,
            coalesce(epoch_us(stated_time), 0) AS stated,
            if(undated, sequence, fraud::BIGINT) AS tie,
            max(if(undated, sequence, NULL)) OVER (PARTITION BY key, priority) AS last_undated,
            (source <> '{OWN}' AND sequence > last_undated) IS TRUE AS later
        FROM {{labels}}
    )
    SELECT key, arg_max(fraud, (priority, later, undated, stated, tie)) AS verdict,
        arg_max(instant, (priority, later, undated, stated, tie)) AS told
    FROM ranked GROUP BY key;

    CREATE TEMP TABLE fates AS
    SELECT key, bool_or(withheld) AS stopped,
        if(bool_or(withheld AND counted_weight = 0), 0, max(counted_weight)) AS stands_for
    FROM predictions
    WHERE getvariable('joined') AND {_SHARES} AND key NOTNULL
        AND (withheld OR (getvariable('sampled') AND counted_weight <> 1))
    GROUP BY key;

    CREATE VIEW judged AS
    SELECT *,
        coalesce(fraud::TINYINT, if(withheld, {Truth.WITHHELD:d}, {Truth.UNLABELLED:d})) AS truth
    FROM (
        SELECT predictions.* REPLACE (
            coalesce(verdict, fraud) AS fraud,
            withheld OR ({_SHARES} AND stopped IS TRUE) AS withheld,
            CASE WHEN NOT (getvariable('sampled') AND {_SHARES}) THEN counted_weight
                WHEN stands_for = 0 THEN 0 ELSE greatest(stands_for, counted_weight)
            END AS counted_weight
        ), coalesce(told, if(fraud IS NULL, NULL, instant)) AS told
        FROM predictions LEFT JOIN verdicts USING (key) LEFT JOIN fates USING (key)
    )
"""


class LedgerQuery:
    def __init__(self, connection: Any) -> None:
        self.connection, self._variables = connection, 0

    def bind(self, value: object, name: str = "") -> str:
        """SQL that stands for the value. Unlike a parameter, it can be part of a view."""
        self._variables += 1
        name = name or f"value_{self._variables}"
        self.connection.execute(f"SET VARIABLE {name} = $1", [value])
        return f"getvariable('{name}')"

    def where(self, model: str | None, span: Span, field: str = "", value: str = "") -> str:
        """Which rows of `judged` are a series' in a span."""
        start, end = (f"make_timestamptz({time:d})" for time in span)
        tests = [f"instant < {span.end:d}"]
        if span.start > UNDATED:  # In this form, whole files are skipped.
            tests = [f"time >= {start}", f"time < {end}"]
        if model is not None:
            tests.append(f"model = {self.bind(model)}")
        if field:
            pooled = f"if({_quoted(POOLED + field)}, '{OTHER}', NULL)"
            tests.append(f"{self.bind(value)} IN ({value_of(field)}, {pooled})")
        return " AND ".join(tests)

    @property
    def fields(self) -> list[str]:
        """Those that are segments, or were for any of the rows."""
        pooled = (
            name for name in self.connection.view("judged").columns if name.startswith(POOLED)
        )
        return [name.removeprefix(POOLED) for name in pooled if name != POOLED + VERSION]

    def one(self, sql: str) -> Any:
        return self.connection.execute(sql).fetchall()[0]

    def keep(self, name: str, sql: str) -> None:
        """As a table, which goes to disk if it is large."""
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {sql}").fetchall()

    def table(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

    def tables(self, sql: str) -> Iterator[pa.Table]:
        """A part at a time. No other query may run until the last has been read."""
        for batch in self.connection.sql(sql).to_arrow_reader(FILE_ROWS):
            yield pa.Table.from_batches([batch])

    def arrays(self, sql: str) -> Iterator[dict[str, Array]]:
        return map(arrays_of, self.tables(sql))


def arrays_of(rows: pa.Table) -> dict[str, Array]:
    """Its numbers, as floats with NaN for null, or as integers."""
    columns = ((name, rows[name].combine_chunks()) for name in rows.column_names)
    return {
        name: to_numpy(own, np.float64, np.nan)
        if pa.types.is_floating(own.type)
        else to_numpy(own.cast(pa.int64()), np.int64)
        for name, own in columns
        if not pa.types.is_string(own.type)
    }


def value_of(field: str) -> str:
    """As it was read, however many values there are. Null in rows from before it was a segment."""
    raw, pooled = _quoted(segment_column(field)), _quoted(POOLED + field)
    return f"if({pooled} IS NULL, NULL, coalesce({raw}, '{NO_VALUE}'))"


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


@contextmanager
def querying(
    ledger: LedgerSnapshot | None, *spans: Span, by_id: bool = False
) -> Iterator[LedgerQuery]:
    """As of the last join. `judged` has the predictions of these spans, and some around them."""
    import duckdb  # It is slow to load, and intake has no use for it.

    assert ledger
    ledger.hold_youngest()

    def is_needed(file: LedgerFile) -> bool:
        # Another model may tell a transaction's fate a little earlier or later.
        near = (file.first < end + DAY and file.last >= start - DAY for start, end in spans)
        return any(near) if file.kind == "predictions" else bool(ledger.config.labels)

    files = [*filter(is_needed, ledger.files)]
    try:
        with (
            TemporaryDirectory(prefix="monitor-query-") as spill,
            duckdb.connect(config=DUCKDB_SETTINGS | _RESOURCES | {"temp_directory": spill}) as db,
        ):
            # The state may be on the same disk, and has to be saved.
            room = shutil.disk_usage(spill).free // 2
            db.execute(f"SET max_temp_directory_size = '{room}B'")
            db.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
            for kind in KINDS:
                _add_view(db, ledger, kind, files, "id" if by_id else _BY_HASH)
            query = LedgerQuery(db)
            query.bind(bool(ledger.config.labels), "joined")
            query.bind(Policy.of(ledger.config).samples_stopped, "sampled")
            db.execute(_JUDGED.format(labels=_labels_among(files)))
            yield query
    except duckdb.OutOfMemoryException:
        raise InputError("That takes too much memory or disk. Ask for a shorter period.") from None
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise StateError(
            f"The ledger could not be read ({cause}). Ask again, or for a shorter period."
        ) from error


def _labels_among(files: list[LedgerFile]) -> str:
    """Leaving out those of other periods takes a scan of the predictions. Few do not repay it."""
    predictions, labels = (sum(own.rows for own in files if own.kind == kind) for kind in KINDS)
    few = labels * _LABEL_COST < predictions
    return "labels" if few else "labels SEMI JOIN predictions USING (key)"


def _add_view(
    db: Any, ledger: LedgerSnapshot, kind: Kind, files: list[LedgerFile], key: str
) -> None:
    sources = [ledger.source(file) for file in files if file.kind == kind]
    fields = ledger.config.segments if kind == "predictions" else ()
    more = {SEGMENT + field: pa.string() for field in fields}
    more |= {POOLED + field: pa.bool_() for field in (*fields, VERSION)}
    tables = [source for source in sources if isinstance(source, pa.Table)]
    db.register(f"held_{kind}", concat([no_rows(COLUMNS[kind] | more), *tables]))
    parts = [f"FROM held_{kind}"]
    if paths := [glob.escape(str(path)) for path in sources if isinstance(path, Path)]:
        written = db.read_parquet(paths, union_by_name=True, hive_partitioning=False)
        written.create_view(f"written_{kind}")
        parts.append(f"FROM written_{kind}")
    if remote := [source for source in sources if isinstance(source, RemoteFile)]:
        db.register(f"remote_{kind}", dataset(remote))
        parts.append(f"FROM remote_{kind}")
    every = " UNION ALL BY NAME ".join(parts)
    instant = f"coalesce(epoch_us(time), {UNDATED}) AS instant"
    db.execute(f"CREATE VIEW {kind} AS SELECT *, {key} AS key, {instant} FROM ({every})")
