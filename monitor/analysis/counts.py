"""The table `outcomes`, made of any rows of the ledger, so that figures keep one definition."""

from monitor.analysis.query import LedgerQuery, arrays_of
from monitor.analysis.records import Records
from monitor.events.batch import Truth
from monitor.labels.ledger.rows import text
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.summaries.source import Scored
from monitor.summaries.table import Series, Table, concat

_CELLS = f"""
    SELECT {{keys}}, truth, flagged,
        if(score IS NULL, {Scored.NO:d}, {{scored:d}}) AS scored,
        count(*)::DOUBLE AS events,
        sum(w) AS weight,
        coalesce(sum(w * amount), 0) AS amount,
        sum(w * (amount IS NULL)::INT) AS unpriced,
        (count(*) - count(amount))::DOUBLE AS unpriced_events,
        sum(w * w) AS weight2,
        coalesce(sum(w * w * amount), 0) AS weight2_amount,
        coalesce(sum(w * amount * w * amount), 0) AS amount2,
        coalesce(sum(w * score), 0) AS score
    FROM (SELECT *, counted_weight AS w FROM ({{rows}})) GROUP BY ALL
"""
_CELL_KEYS = ("truth", "flagged", "scored", "final")


def cells(records: Records, model: str, rows: str, keys: str) -> str:
    """SQL for the table `outcomes`. `keys` has the text `value`, and may have `final`."""
    raw = records.snapshot.config.for_model(model).score_scale == "raw"
    return _CELLS.format(rows=rows, keys=keys, scored=Scored.RAW if raw else Scored.PROBABILITY)


def outcomes(query: LedgerQuery, sql: str, model: str, field: str = "") -> Table:
    """The rows of `cells`, with a series for each value."""
    if not len(rows := query.table(sql)):
        return Table()
    columns, values = arrays_of(rows), text(rows, "value")
    keys = {name: columns.pop(name) for name in _CELL_KEYS if name in columns}
    series = tuple(Series(model, field, value) for value in values.names)
    return concat([Table({"series": values.codes} | keys, columns, {"series": series})])


def truth_in_doubt(records: Records, model: str, span: Span) -> str:
    """SQL for `truth`, where flagged events that are thought to be stopped count as such."""
    if Fact.UNBLOCKED not in records.doubted(model, span):
        return "truth"
    return f"if(flagged AND truth = {Truth.UNLABELLED:d}, {Truth.WITHHELD:d}, truth)"
