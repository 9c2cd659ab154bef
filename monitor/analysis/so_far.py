"""Figures up to now. Rows of counts have the key `final`: of the others, only labels tell."""

from collections.abc import Sequence

import numpy as np

from monitor.analysis.counts import cells, truth_in_doubt
from monitor.analysis.query import LedgerQuery
from monitor.analysis.records import Records
from monitor.arrays import Floats
from monitor.metrics.binary.money import known_cost
from monitor.metrics.binary.view import FN, TP, BinaryView
from monitor.metrics.fact import Fact
from monitor.metrics.tasks import TASKS
from monitor.summaries.history import Span
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series, Table

COUNTED = (
    *("events", "flag_rate", "mean_score", "fraud_rate", "confusion", "amount_recall"),
    *(f"{name}{end}" for name in ("recall", "precision") for end in ("", "_interval", "_bounds")),
    *("cost", "cost_bounds", "cost_per_event", "cost_per_event_interval"),
    *("accuracy", "macro_f1", "mae", "rmse", "r2", "bias"),
)
"""The figures that need no histogram."""


def cells_by(value: str, records: Records, query: LedgerQuery, series: Series, span: Span) -> str:
    """SQL for the counts of a series by an expression."""
    model, (start, end) = series.model, records.final(span, series.model)
    rows = f"""
        SELECT * REPLACE ({truth_in_doubt(records, model, span)} AS truth)
        FROM judged WHERE {query.where(model, span, series.field, series.value)}
    """
    keys = f"{value} AS value, instant >= {start:d} AND instant < {end:d} AS final"
    return cells(records, model, rows, keys)


def with_finality(rows: Table, final: bool) -> Table:
    return rows and rows.with_keys(final=np.full(len(rows), int(final)))


def view_of(
    records: Records, rows: Table, series: list[Series], spans: Sequence[Span], final: bool
) -> BinaryView:
    """Of the rows that are final, or of the rest."""
    name = TASKS[records.snapshot.tasks[series[0].model]].table
    summary = merge([Summary({name: rows.take(rows["final"] == final)})])
    view: BinaryView = records.view(summary, series, *spans, final=final)
    return view


def known_so_far(final: BinaryView, rest: BinaryView) -> dict[str, Floats]:
    priced = Fact.CATCHES | Fact.MISSES | Fact.FALSE_ALARMS | Fact.FLAGS | Fact.AMOUNTS
    sums = {
        "events": (Fact.NONE, (final.sums["events"] + rest.sums["events"]).sum(axis=(1, 2))),
        "missed": (Fact.MISSES | Fact.FLAGS, final.of(FN) + rest.of(FN)),
        "caught": (Fact.CATCHES | Fact.FLAGS, final.of(TP) + rest.of(TP)),
        "loss": (priced, known_cost(final) + known_cost(rest)),
    }
    return {name: np.where(final.lacks(facts), np.nan, own) for name, (facts, own) in sums.items()}
