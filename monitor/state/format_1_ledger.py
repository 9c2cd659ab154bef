"""Format 1's ledger, one DuckDB file, as Parquet files and their manifest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config.settings import FEED, OWN, Config
from monitor.errors import StateError
from monitor.events.batch import NO_OFFSET, NO_VALUE, BinaryEvents, Labels, Text, Truth
from monitor.events.facts import SEGMENT, reading, strings
from monitor.events.messages import topic_of
from monitor.events.policy import Policy
from monitor.labels.ledger import Manifest
from monitor.labels.ledger.disk import DUCKDB_SETTINGS
from monitor.labels.ledger.files import LedgerFiles, merged, slices
from monitor.labels.ledger.folder import FILE_ROWS, Folder
from monitor.labels.ledger.manifest import KINDS, Kind, LedgerFile
from monitor.labels.ledger.rows import concat, to_rows
from monitor.labels.ledger.tally import tally_files
from monitor.time import UNDATED

FILE_NAME = "ledger.duckdb"

_COUNTS = ("predictions", "repeated_predictions", "expired_predictions", "labels")
_MATCHES_MARK = """
    SELECT (SELECT count(*) FROM predictions WHERE epoch <= $epoch)
            + coalesce(sum(predictions), 0) = $predictions
        AND (SELECT count(*) FROM labels WHERE epoch <= $epoch)
            + coalesce(sum(labels), 0) >= $labels
        AND (SELECT count(*) FROM suspects WHERE epoch > $joined AND epoch <= $epoch) = $suspects
    FROM pruned
"""
_PRUNED = """
    SELECT name, min(earliest), max(latest) FROM pruned JOIN names ON code = model GROUP BY name
"""
_SCORES = """
    SELECT name, max(score) FILTER (NOT flagged), min(score) FILTER (flagged), bool_or(isnan(score))
    FROM predictions JOIN names ON code = model GROUP BY name
"""
# An undated label used to outrank every dated one. It still does if it is read after them.
_JOINED_LABELS = f"""
    FROM labels WHERE epoch <= $joined ORDER BY if(time = {UNDATED}, precedence, -1)
"""
_UNJOINED = "FROM {} WHERE epoch > $joined AND epoch <= $epoch"
# Those in a pruned period would have been refused by the next join.
_SUSPECTS = """
    FROM suspects WHERE epoch > $joined AND epoch <= $epoch AND NOT coalesce(
        time BETWEEN (SELECT min(earliest) FROM pruned WHERE pruned.model = suspects.model)
        AND (SELECT max(latest) FROM pruned WHERE pruned.model = suspects.model), false)
    ORDER BY rowid
"""


def migrate_ledger(config: Config, directory: Path, mark: Mapping[str, int]) -> Manifest:
    """Changes nothing of the old file, which may go once the manifest is stored for good."""
    import duckdb

    if not (mark["predictions"] or mark["labels"]):
        return Manifest()
    try:
        with (
            duckdb.connect(directory / FILE_NAME, True, DUCKDB_SETTINGS) as database,
            closing(Folder(config, directory)) as folder,
        ):
            return _migrated(_Old(config, database, mark), folder)
    except duckdb.Error as error:
        raise StateError(
            f"{directory / FILE_NAME} is missing, damaged or from another time than the rest "
            f"({str(error).splitlines()[0]}). Restore the whole state directory from one backup."
        ) from error


def _migrated(old: "_Old", folder: Folder) -> Manifest:
    old.ask(f"SELECT if(({_MATCHES_MARK}), true, error('rows differ from the save'))").fetchall()
    folder.open(Manifest())
    manifest = Manifest(**{name: old.mark[name] for name in _COUNTS})  # type: ignore[arg-type]
    manifest.pruned = {model: (tuple(times),) for model, *times in old.ask(_PRUNED).fetchall()}

    def waiting(kind: Kind, query: str) -> Iterator[LedgerFile]:
        for rows in old.ask(query).to_arrow_reader(FILE_ROWS // 2):
            tables = []
            for events in old.predictions(rows) if kind == "predictions" else [old.labels(rows)]:
                tables.append(to_rows(events, manifest.next_sequence))
                manifest.next_sequence += len(events)
            yield folder.new(kind, concat(tables), waiting=True)

    joined = ("FROM predictions WHERE epoch <= $joined", _JOINED_LABELS)
    for kind, query in zip(KINDS, joined, strict=True):
        for run in slices(waiting(kind, query)):
            manifest.files = merged(
                folder, manifest.files, [*LedgerFiles(folder, kind, run).by_day()]
            )
            folder.forget_others(manifest.files)
    tally_files(manifest, folder, manifest.files, 1)
    manifest.unmatched_labels = old.mark["unmatched_labels"]
    manifest.waiting = tuple(
        file for kind in KINDS for file in waiting(kind, _UNJOINED.format(kind))
    )
    manifest.expired_predictions += old.mark["suspects"]
    for file in waiting("predictions", _SUSPECTS):
        file.counted = False
        manifest.waiting += (file,)
        manifest.expired_predictions -= file.rows
    folder.publish()
    return manifest


@dataclass
class _Old:
    """Text was stored as numbers, and the words that rows were read from were not stored."""

    config: Config
    database: Any
    mark: Mapping[str, int]

    def ask(self, query: str) -> Any:
        values = {name: value for name, value in self.mark.items() if f"${name}" in query}
        return self.database.cursor().sql(query, params=values or None)

    def predictions(self, rows: pa.RecordBatch) -> Iterator[BinaryEvents]:
        lists = rows["fields"].to_numpy()
        edges = [0, *(np.flatnonzero(np.diff(lists)) + 1), len(rows)]
        for start, end in pairwise(edges):
            yield self._events(rows[start:end], json.loads(self._names[lists[start]]))

    def labels(self, rows: pa.RecordBatch) -> Labels:
        config, partition = self.config, self._text(rows, "partition")
        fraud = rows["fraud"].to_numpy(zero_copy_only=False)
        sources = [
            OWN if name in self._predicting and topic_of(name) not in config.label_topics else FEED
            for name in partition.names
        ]
        words = (config.negative_label or "0", config.positive_label or "1")
        facts = {
            "label": Text(1 * fraud, words),
            "source": Text.coded(partition.codes, sources),
            "reading": Text.coded(partition.codes, [reading(config, own) for own in sources]),
        }
        return Labels(
            id=rows["id"],
            time=rows["time"].to_numpy(),
            partition=partition,
            offset=np.full(len(rows), NO_OFFSET),
            fraud=fraud,
            facts={name: strings(values) for name, values in facts.items()},
        )

    def _events(self, rows: pa.RecordBatch, fields: list[str]) -> BinaryEvents:
        names = ("time", "score", "flagged", "truth", "amount", "weight")
        numbers = {name: rows[name].to_numpy(zero_copy_only=False) for name in names}
        model = self._text(rows, "model")
        segments = {field: self._text(rows, f"segment_{n}") for n, field in enumerate(fields)}
        withheld = numbers["truth"] == Truth.WITHHELD
        implied = numbers["flagged"] & Policy.of(self.config).stops_flagged
        blocked = np.where(withheld == implied, 2, withheld)
        facts = {SEGMENT + field: strings(values, NO_VALUE) for field, values in segments.items()}
        facts |= {
            "blocked": strings(Text(blocked, ("false", "true", "")), ""),
            "weight": rows["weight"],
            "decision_known": pa.array(np.isin(model.names, self._undecided)[model.codes]),
        }
        return BinaryEvents(
            **numbers,
            id=rows["id"],
            model=model,
            segments=segments,
            partition=self._text(rows, "partition"),
            offset=np.full(len(rows), NO_OFFSET),
            sign=np.ones(len(rows)),
            label_time=numbers["time"],
            facts=facts,
        )

    def _text(self, rows: pa.RecordBatch, name: str) -> Text:
        used, codes = np.unique(rows[name].to_numpy(), return_inverse=True)
        return Text(codes, tuple(self._names[code] for code in used))

    @cached_property
    def _names(self) -> list[str]:
        return [name for (name,) in self.ask("SELECT name FROM names ORDER BY code").fetchall()]

    @cached_property
    def _predicting(self) -> set[str]:
        codes = self.ask("SELECT DISTINCT partition FROM predictions").fetchall()
        return {self._names[code] for (code,) in codes}

    @cached_property
    def _undecided(self) -> list[str]:
        """The models that are taken to have had no decisions, so that a new threshold applies to
        their rows: no setting names any, and the threshold explains every one of their flags."""
        config = self.config
        if Policy.of(config).rules or "decision" in config.fields.model_fields_set:
            return []
        return [
            model
            for model, passed, flagged, unscored in self.ask(_SCORES).fetchall()
            if not unscored
            and (passed is None or passed < config.for_model(model).threshold)
            and (flagged is None or flagged >= config.for_model(model).threshold)
        ]
