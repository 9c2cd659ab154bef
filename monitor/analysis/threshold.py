"""The cheapest threshold within a capacity, and what it would have done beside today's."""

import re
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from monitor.analysis.counts import truth_in_doubt
from monitor.analysis.histogram import exact_summary
from monitor.analysis.knapsack import cheapest
from monitor.analysis.period_sums import summing
from monitor.analysis.query import querying, value_of
from monitor.analysis.question import ModelQuestion, segment_field
from monitor.analysis.records import KEEP_A_LEDGER, Records
from monitor.arrays import Floats, ratio
from monitor.config.values import Share
from monitor.errors import InputError
from monitor.events.batch import OTHER, Truth
from monitor.metrics.binary.money import cost_curve, cost_curve_bounds
from monitor.metrics.binary.view import FLAGGED, BinaryView
from monitor.metrics.fact import Fact
from monitor.outputs.as_json import Json, ends, figures_of
from monitor.outputs.formats import number, score
from monitor.outputs.glossary import CAVEATS
from monitor.outputs.report import threshold_in_force
from monitor.summaries.history import Span
from monitor.summaries.scale import code_of
from monitor.summaries.source import Scored
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series, Table
from monitor.time import DAY, UNDATED, format_time, parse_duration

MAX_THRESHOLDS = 30
"""The busiest values of a field get one each, and the rest share one."""
_BOUNDED = ("recall", "precision", "cost")
_SHOWN = ("events", "flag_rate", *_BOUNDED, "tp", "fp", "fn", *(f"{k}_bounds" for k in _BOUNDED))
_RESTS_ON = Fact.LABELS | Fact.SCORES | Fact.AMOUNTS | Fact.FLAGS
"""The advice is held against what is flagged today."""


def _per_day(text: object) -> float:
    if found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)/([1-9]\d{0,3})?([wdhms])", str(text)):
        return float(found[1]) * DAY / parse_duration(f"{found[2] or 1}{found[3]}")
    raise ValueError("expected a number for a time, such as 80/d, 500/w or 30/8h")


class ThresholdQuestion(ModelQuestion):
    max_flag_rate: Share | None = None
    max_flagged: Annotated[float, BeforeValidator(_per_day)] | None = None
    by: str | None = None


def threshold(records: Records, asked: ThresholdQuestion) -> Json:
    config, model = records.snapshot.config, records.model(asked.model)
    field = segment_field(asked.by, config) if asked.by else ""
    per_day = asked.max_flagged is not None
    span, exact = records.ledger_or_history(records.check_dated(asked.span(config), per_day))
    records, final = records.with_doubts_of(span), records.final(span, model)
    if doubts := records.doubts(model, final, _RESTS_ON if exact else _RESTS_ON | Fact.UNBLOCKED):
        raise InputError("\n".join(["No threshold can be advised until this is settled.", *doubts]))
    summaries, seen = (_from_ledger if exact else _from_history)(records, model, final, field)
    seen = seen.within(Span(records.snapshot.began))  # A stray time would add years of capacity.
    whole = merge(own.only(["outcomes"]) for own in summaries.values())

    def view(summary: Summary) -> BinaryView:
        own: BinaryView = records.view(summary, [Series(model)], final, final=True)
        return own

    views, today = {value: view(own) for value, own in summaries.items()}, view(whole)
    if not sum(own.curve.all_fraud[0] for own in views.values()):
        until = format_time(records.snapshot.progress.mature_until)
        mature = f" Labels are complete up to {until}." if until and final != span else ""
        raise InputError(f"The period has no fraud with a score to choose a threshold by.{mature}")
    weight, events = (today.sums[name].sum() for name in ("weight", "events"))
    # Events are, on average, one gap short of covering their period.
    length = (seen.end - seen.start) * events / max(events - 1, 1)
    days = length / DAY if seen.start > UNDATED else 0
    capacity = (asked.max_flag_rate or 1) * weight
    if asked.max_flagged is not None:
        capacity = min(capacity, asked.max_flagged * days)
    if (unscored := today.cells["weight"][0, :, FLAGGED, Scored.NO].sum()) > capacity:
        raise InputError("Events with no score are flagged more often than this capacity allows.")
    sizes = [own.curve.bins("weight")[0].cumsum() for own in views.values()]
    columns = cheapest(sizes, [*map(_costs, views.values())], capacity - unscored)
    lowest = {v: float(views[v].curve.lowest[0, k]) for v, k in zip(views, columns, strict=True)}
    chosen = {value: _flagging(summaries[value], lowest[value]) for value in views}
    in_force = threshold_in_force(records.snapshot, model)

    def outcome(lowest: float, would: Summary, did: BinaryView) -> Json:
        then = {"threshold": None if np.isnan(lowest) else lowest} | _figures(view(would), days)
        now = {"threshold": in_force} | _figures(did, days)
        return then | {"events": now["events"], "today": now}

    result = {"model": model, **ends(seen), "max_flag_rate": float(capacity / weight)}
    result |= outcome(lowest.get("", np.nan), merge(chosen.values()), today)
    if field:
        result["by"] = field
        result["segments"] = {v: outcome(lowest[v], chosen[v], views[v]) for v in views}
    immature = not records.seen(Span(final.end, span.end), model).is_empty
    return result | {"advice": _advice(result), "notes": [*_notes(result, exact, immature)]}


def _from_ledger(
    records: Records, model: str, span: Span, field: str
) -> tuple[dict[str, Summary], Span]:
    with querying(records.ledger, span) as query:
        value = f"coalesce({value_of(field)}, '{OTHER}')" if field else "''"
        rows = f"""
            SELECT {value} AS value, instant, score, flagged, counted_weight, amount,
                {truth_in_doubt(records, model, span)} AS truth
            FROM judged WHERE {query.where(model, span)}
        """
        query.keep("rows", rows)
        busiest = "SELECT value FROM rows GROUP BY value ORDER BY count(*) DESC, value"
        values = query.table(f"{busiest} LIMIT {MAX_THRESHOLDS + 1}")["value"].to_pylist()
        own = [value for value in values[:MAX_THRESHOLDS] if value != OTHER]
        parts = {value: f"value = {query.bind(value)}" for value in sorted(own)}
        if own != values:
            parts[OTHER] = f"NOT list_contains({query.bind(own)}::VARCHAR[], value)"
        first, last = query.one("SELECT min(instant), max(instant) FROM rows")
        return {
            value: exact_summary(records, query, model, f"FROM rows WHERE {part}")[0]
            for value, part in parts.items()
        }, Span(first or 0, (last or 0) + 1)


def _from_history(
    records: Records, model: str, span: Span, field: str
) -> tuple[dict[str, Summary], Span]:
    with summing(records, [span], [model]) as sums:
        every = sums.total(span).pooled(records.snapshot.shown_as)
    scores = every["segment_scores" if field else "scores"]
    total = Summary({"outcomes": every["outcomes"], "scores": scores})

    def as_the_model(series: Series) -> Summary:
        return total.map(lambda rows: rows.of(series)).renamed(lambda _: Series(model))

    values = (own for own in sorted(total.series) if own[:2] == (model, field))
    summaries = {own.value: as_the_model(own) for own in values}
    whole = every["scores"].of(Series(model))
    parts = sum(own["scores"]["events"].sum() for own in summaries.values() if own["scores"])
    if whole and parts != whole["events"].sum():
        raise InputError(f"History lacks the scores by {field} of this period. {KEEP_A_LEDGER}")
    return summaries, records.seen(span, model)


def _costs(view: BinaryView) -> Floats:
    """Stopped events at the top cost the most that they can, so that they stay flagged if there is
    room. Below those, a threshold changes nothing for them: rules have stopped them."""
    known, edge = np.nan_to_num(cost_curve(view)[0]), view.curve.stopped[0].sum()
    unknown = np.nan_to_num(cost_curve_bounds(view)[1][0]) - known
    unknown[edge:] = unknown[edge - 1]
    costs: Floats = known + unknown
    return costs


def _flagging(summary: Summary, lowest: float) -> Summary:
    """The outcomes, had scores from this one on been flagged. Unscored events stay as they are."""
    outcomes, scores = summary["outcomes"], summary["scores"]
    unscored = Summary({"outcomes": outcomes.take(outcomes["scored"] == Scored.NO)})
    if not scores:
        return merge([unscored])
    flagged = (scores["low"] >= code_of(np.array([lowest]))) & ~np.isnan(lowest)
    keys = {"series": scores["series"], "truth": scores["truth"], "flagged": 1 * flagged}
    keys["scored"] = np.full(len(scores), Scored.PROBABILITY)
    unpriced = scores["events"] * np.nan_to_num(ratio(scores["unpriced"], scores["weight"]))
    scored = Table(keys, scores.sums | {"unpriced_events": unpriced}, scores.names)
    return merge([unscored, Summary({"outcomes": scored})])


def _figures(view: BinaryView, days: float) -> Json:
    (figures,) = figures_of("binary", view, names=[*_SHOWN, "confusion"])
    flagged = view.sums["weight"][0, :, FLAGGED].sum()
    return {key: figures[key] for key in _SHOWN} | {
        "flagged_per_day": float(flagged / days) if days else None,
        "stopped_let_through": float(view.sums["weight"][0, Truth.WITHHELD, 1 - FLAGGED]),
    }


def _advice(result: Json) -> str:
    today = result["today"]
    advice = f"Set the threshold to {score(result['threshold'])}."
    if "segments" in result:
        advice = f"Give each {result['by']} its own threshold."
    elif result["threshold"] is None:
        advice = "Within this capacity, flagging nothing is cheapest."
    if result["cost"] is None or today["cost"] is None:
        caught, false = (result[key] - today[key] for key in ("tp", "fp"))
        change = f"{caught:+,.0f} frauds caught and {false:+,.0f} false alarms"
        return f"{advice} Of the labelled events, against today, that makes {change}."
    costs = (number(own["cost"], "money") for own in (result, today))
    return "{} That would have cost {}, against {} today.".format(advice, *costs)


def _notes(result: Json, exact: bool, immature: bool) -> Iterator[str]:
    if result["today"]["flag_rate"] > result["max_flag_rate"]:
        yield "Today's flag rate is over this capacity."
    if result["cost"] is None:
        yield CAVEATS["blocked"]
    if (freed := result["stopped_let_through"] - result["today"]["stopped_let_through"]) > 0:
        yield f"It would not flag {freed:,.0f} stopped events. Nobody knows if those were fraud."
    if immature:
        yield "Later events are left out, as their labels may still come."
    if not exact:
        yield "Only the edges of history's bins were tried, as no ledger has these scores."
    if "segments" in result:
        yield "A threshold that rests on few frauds fits their chance, and will do less well."
