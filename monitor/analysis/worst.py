"""A field's values, ranked by the loss that they have beyond the usual and beyond chance."""

from typing import Annotated, NamedTuple

import numpy as np
import scipy
from pydantic import Field

from monitor.analysis.counts import outcomes
from monitor.analysis.period_sums import summing
from monitor.analysis.query import querying, value_of
from monitor.analysis.question import ModelQuestion, segment_field
from monitor.analysis.records import Records
from monitor.analysis.so_far import COUNTED, cells_by, known_so_far, view_of, with_finality
from monitor.arrays import ratio
from monitor.events.batch import OTHER, Truth
from monitor.metrics.binary.money import squared_costs
from monitor.metrics.definitions import prices
from monitor.metrics.intervals import mean_interval
from monitor.outputs.as_json import Json, ends, figures_of, plain
from monitor.summaries.history import Span
from monitor.summaries.table import Series, Table, concat

RANKED_VALUES = 10_000
"""Only those with the largest losses can be the worst, and only they are held in memory."""
_UNRANKED = ""

_RANKED = f"""
    WITH ranked AS (
        SELECT value FROM cells WHERE {{matches}} GROUP BY value
        ORDER BY sum(CASE 2 * {{truth}} + flagged::INT {{charges}} ELSE 0 END) DESC,
            sum(weight) DESC, value
        LIMIT {RANKED_VALUES}
    )
    SELECT if(value IN (FROM ranked), value, '{_UNRANKED}') AS value, truth, flagged, scored, final,
        sum(COLUMNS(* EXCLUDE (value, truth, flagged, scored, final)))
    FROM cells GROUP BY ALL
"""


class WorstQuestion(ModelQuestion):
    field: str
    search: str = ""
    limit: Annotated[int, Field(ge=0, le=1_000)] = 100
    offset: Annotated[int, Field(ge=0, le=RANKED_VALUES)] = 0


class _FieldValues(NamedTuple):
    rows: Table
    every: int
    matching: int


def worst(records: Records, asked: WorstQuestion) -> Json:
    config, model = records.snapshot.config, records.model(asked.model)
    field = segment_field(asked.field, config)
    span, every_value = records.ledger_or_history(records.check_dated(asked.span(config)))
    records = records.with_doubts_of(span)
    values = (_from_ledger if every_value else _from_history)(records, model, span, asked)
    result = {"model": model, "field": field, **ends(records.seen(span, model))}
    result |= {"total": values.matching, "every_value": every_value, "rows": []}
    if not values.matching:
        return result
    series = list(values.rows.series)
    final, rest = (view_of(records, values.rows, series, [span], own) for own in (True, False))
    columns = known_so_far(final, rest)
    weight = (final.sums["weight"] + rest.sums["weight"]).sum((1, 2))
    loss = columns["loss"]
    usual = weight * ratio(np.nansum(loss), weight.sum())
    squares = (squared_costs(final) + squared_costs(rest)) * final.dispersion().cost
    # By chance, one ranking in twenty has any value that is surely above the usual.
    least, _ = mean_interval(
        loss, squares, 1.0, z=float(-scipy.special.ndtri(0.05 / max(values.every, 2)))
    )
    excess, sure = loss - usual, np.maximum(least - usual, 0)
    columns |= {"excess_loss": excess, "excess_loss_at_least": sure}
    ranked = (n for n in np.lexsort([-weight, -excess, -sure]) if _matches(series[n], asked))
    if page := [*ranked][asked.offset : asked.offset + asked.limit]:
        shown = view_of(records, values.rows, [series[n] for n in page], [span], final=True)
        numbers = {name: plain(own[page], "money") for name, own in columns.items()}
        figures = zip(shown.series, figures_of("binary", shown, names=COUNTED), strict=True)
        result["rows"] = [
            {"value": own.value} | {k: v[n] for k, v in numbers.items()} | {"final": of_final}
            for n, (own, of_final) in enumerate(figures)
        ]
    return result


def _matches(series: Series, asked: WorstQuestion) -> bool:
    return series.value != _UNRANKED and asked.search.lower() in series.value.lower()


def _from_ledger(records: Records, model: str, span: Span, asked: WorstQuestion) -> _FieldValues:
    charges = " ".join(
        f"WHEN {outcome:d} THEN {price.fixed!r} * weight + {price.per_amount!r} * amount"
        for outcome, price in prices(records.snapshot.config.for_model(model).cost).items()
    )
    mature = records.policy.at_maturity(np.arange(len(Truth))).tolist()
    with querying(records.ledger, span) as query:
        value = f"coalesce({value_of(asked.field)}, '{OTHER}')"
        cells = cells_by(value, records, query, Series(model), span)
        query.keep("cells", cells)
        matches = f"contains(lower(value), lower({query.bind(asked.search)}))"
        truth = f"if(final, {mature}[truth + 1], truth)"
        ranked = _RANKED.format(matches=matches, truth=truth, charges=charges)
        counts = (
            f"SELECT count(DISTINCT value), count(DISTINCT value) FILTER ({matches}) FROM cells"
        )
        return _FieldValues(outcomes(query, ranked, model, asked.field), *query.one(counts))


def _from_history(records: Records, model: str, span: Span, asked: WorstQuestion) -> _FieldValues:
    final = records.final(span, model)
    around = [Span(span.start, final.start), final, Span(final.end, span.end)]
    parts = [span] if final.is_empty else around
    with summing(records, parts, [model]) as sums:
        rows = concat(with_finality(sums.total(own)["outcomes"], own == final) for own in parts)
    rows = rows.renamed(records.snapshot.shown_as)
    rows = concat([rows.renamed(lambda own: own if own[:2] == (model, asked.field) else None)])
    return _FieldValues(rows, len(rows.series), sum(_matches(own, asked) for own in rows.series))
