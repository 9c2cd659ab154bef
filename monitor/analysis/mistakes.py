"""The missed frauds or the false alarms of a period, one by one, the largest amount first."""

import csv
import io
from itertools import chain
from typing import Annotated, Literal

from pydantic import Field

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.analysis.query import querying, value_of
from monitor.analysis.question import PartQuestion
from monitor.analysis.records import Records
from monitor.errors import InputError
from monitor.events.batch import Truth
from monitor.events.policy import Policy
from monitor.metrics.fact import Fact
from monitor.outputs.as_json import Json
from monitor.summaries.history import Span
from monitor.time import UNDATED, format_time

_PAGE, MAX_PAGE = 100, 10_000
MAX_DOWNLOAD = 100_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_COLUMNS = ("id", "model", "time", "score", "amount", "version", "label_time")


class MistakesQuestion(PartQuestion):
    kind: Literal["missed", "false_alarm"] = "missed"
    limit: Annotated[int, Field(ge=0, le=MAX_PAGE)] | None = None
    offset: Annotated[int, Field(ge=0, le=1_000_000)] = 0


def mistakes(records: Records, asked: MistakesQuestion) -> Json:
    """Of all models, unless one is named."""
    snapshot = records.snapshot
    span = records.in_ledger(asked.span(snapshot.config))
    models = [records.model(asked.model)] if asked.model else snapshot.tasks
    stopped = [model for model in models if Fact.UNBLOCKED in records.doubted(model, span)]
    assert records.ledger
    found = find(records.ledger, asked, span, snapshot.progress.mature_until, stopped)
    for row in found["rows"]:
        row |= {key: format_time(row[key]) for key in ("time", "label_time")}
    return found


def find(
    ledger: LedgerSnapshot,
    asked: MistakesQuestion,
    span: Span,
    mature_until: int,
    stopped: list[str],
) -> Json:
    """Silence makes a false alarm once it is mature, unless the model's flags stop events."""
    config = ledger.config
    legit_before = mature_until if Policy.of(config).silence_is_legit else UNDATED
    with querying(ledger, span, by_id=True) as query:
        part, fields = asked.part(config), query.fields
        wrong = f"NOT flagged AND truth = {Truth.FRAUD:d}"
        if asked.kind == "false_alarm":
            wrong = f"""flagged AND (truth = {Truth.LEGIT:d} OR truth = {Truth.UNLABELLED:d}
                AND instant < {legit_before:d}
                AND NOT list_contains({query.bind(stopped)}::VARCHAR[], model))"""
        every = f"""
            SELECT id, model, instant AS time, score, amount, version, told AS label_time,
                [{", ".join(map(value_of, fields))}]::VARCHAR[] AS segments, sequence
            FROM judged WHERE {query.where(asked.model, span, *part)} AND {wrong}
        """
        query.keep("wrong", every)
        total, amount = query.one("SELECT count(*), fsum(amount) FROM wrong")
        rows = query.table(f"""
            SELECT * EXCLUDE sequence FROM wrong
            ORDER BY amount DESC NULLS LAST, time, id, model, sequence
            LIMIT {_PAGE if asked.limit is None else asked.limit} OFFSET {asked.offset}
        """).to_pylist()
    for row in rows:
        named = zip(fields, row["segments"], strict=True)
        row["segments"] = {field: value for field, value in named if value is not None}
    return {"total": total, "amount": amount, "offset": asked.offset, "rows": rows}


def every_mistake(records: Records, asked: MistakesQuestion) -> Json:
    limit = MAX_DOWNLOAD if asked.limit is None else asked.limit
    found = mistakes(records, asked.model_copy(update={"limit": limit}))
    if asked.limit is None and found["total"] - asked.offset > MAX_DOWNLOAD:
        raise InputError(
            f"That is {found['total']:,} rows, and {MAX_DOWNLOAD:,} are given at once. "
            "Ask for a shorter period."
        )
    return found


def mistakes_csv(records: Records, asked: MistakesQuestion) -> bytes:
    """With a byte order mark, by which Excel knows UTF-8."""
    fields, text = records.snapshot.config.segments, io.StringIO()
    rows = (
        [*(row[name] for name in _COLUMNS), *map(row["segments"].get, fields)]
        for row in every_mistake(records, asked)["rows"]
    )
    # Quotes keep a text whole in a spreadsheet that splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_as_text, row) for row in chain([(*_COLUMNS, *fields)], rows))
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
