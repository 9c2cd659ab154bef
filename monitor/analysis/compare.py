"""Two models, or two versions, on the same transactions and at an equal flag rate."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from monitor.analysis import verdict
from monitor.analysis.counts import truth_in_doubt
from monitor.analysis.differences import CLUSTERS, Contest, Ranking
from monitor.analysis.histogram import exact_summary
from monitor.analysis.query import LedgerQuery, querying
from monitor.analysis.question import Question
from monitor.analysis.records import Records
from monitor.config.values import Share
from monitor.errors import ConfigError, InputError
from monitor.events.batch import VERSION, Truth
from monitor.limits import QUORUM
from monitor.metrics.fact import Fact
from monitor.outputs.as_json import Json, ends
from monitor.summaries.history import Span
from monitor.summaries.table import Series

_RESTS_ON = Fact.LABELS | Fact.SCORES

_SIDE = f"""
    SELECT key, instant, score, flagged, {{truth}}::TINYINT AS truth, counted_weight, amount,
        (entity % {CLUSTERS})::SMALLINT AS entity, sequence
    FROM judged WHERE score NOTNULL AND {{where}}
"""
_PAIRS = f"""
    SELECT a.score AS a, b.score AS b, a.flagged, {{mature}} AS mature,
        CASE WHEN a.truth <= {Truth.FRAUD:d} THEN a.truth
            WHEN b.truth <= {Truth.FRAUD:d} THEN b.truth
            ELSE greatest(a.truth, b.truth) END AS truth,
        if(a.counted_weight * b.counted_weight = 0, 0, greatest(a.counted_weight, b.counted_weight))
            AS counted_weight,
        coalesce(a.amount, b.amount) AS amount,
        coalesce(a.entity, b.entity, key % {CLUSTERS})::SMALLINT AS cluster
    FROM ({{a}}) a JOIN ({{b}}) b USING (key)
"""
_UNPAIRED = f"""
    SELECT score AS {{name}}, flagged, {{mature}} AS mature, truth, counted_weight, amount,
        coalesce(entity, key % {CLUSTERS}, hash(sequence) % {CLUSTERS})::SMALLINT AS cluster
    FROM ({{rows}}) a WHERE {{used}}
"""
_COUNTS = f"""
    SELECT count(*), count(*) FILTER (NOT mature),
        count(*) FILTER (mature AND truth = {Truth.WITHHELD:d} AND counted_weight > 0),
        count(*) FILTER (mature AND truth = {Truth.UNLABELLED:d}),
        least(count(a) FILTER (is_fraud), count(b) FILTER (is_fraud)),
        sum(counted_weight * flagged::INT) FILTER (mature AND a NOTNULL)
            / sum(counted_weight) FILTER (mature AND a NOTNULL)
    FROM (SELECT *, mature AND truth = {Truth.FRAUD:d} AND counted_weight > 0 AS is_fraud FROM rows)
"""


class CompareQuestion(Question):
    a: str
    b: str
    flag_rate: Share | None = None
    """Default: what A has flagged."""


class _Side(NamedTuple):
    name: str
    model: str
    rows: str
    once: str
    """The same, with one row for each id."""
    events: int
    span: Span


def compare(records: Records, asked: CompareQuestion) -> Json:
    if asked.a == asked.b:
        raise ConfigError("Name two different models, or versions as model@version.")
    span, config = records.in_ledger(asked.span(records.snapshot.config)), records.snapshot.config
    named = [_named(records, name) for name in (asked.a, asked.b)]
    with querying(records.ledger, span) as query:
        a, b = sides = [_side(records, query, span, *own) for own in named]
        final, common = records.final(span, a.model, b.model), a.span.within(b.span)
        either = Span(min(a.span.start, b.span.start), max(a.span.end, b.span.end))
        used = either if common.is_empty else common
        paired, judged = _gather(query, a, b, used, final), used.within(final)
        records = records.with_doubts_of(used)
        events, immature, stopped, unlabelled, frauds, flagged = query.one(_COUNTS)
        usual = flagged if 0 < (flagged or 0) < 1 else config.for_model(a.model).review_budget
        result: Json = {
            "a": {"name": a.name, "events": a.events},
            "b": {"name": b.name, "events": b.events},
            **ends(used),
            "paired": paired,
            "flag_rate": asked.flag_rate or usual,
            "events": events,
            "immature": immature,
            "stopped": stopped,
            "unlabelled": 0 if records.policy.silence_is_legit else unlabelled,
            "frauds": frauds,
        }
        result |= verdict.no_figures(result)
        evidence = verdict.Evidence(
            doubts=[m for own in sides for m in records.doubts(own.model, judged, _RESTS_ON)],
            of_money=[m for own in sides for m in records.doubts(own.model, judged, Fact.AMOUNTS)],
            same_time=paired or not common.is_empty,
            other_prices=config.for_model(a.model).cost != config.for_model(b.model).cost,
        )
        if paired and not verdict.stopped_matter(result):
            evidence.doubts += _unseen_declines(query, a, b, judged, events - immature)
        if frauds and not evidence.doubts:
            contest = _contest(records, query, a.model, judged, result["flag_rate"])
            verdict.judge(contest, result, evidence)
    return result | verdict.in_words(result, evidence)


def _named(records: Records, name: str) -> tuple[str, str, str]:
    """A model's own name may have an @ too."""
    for model in records.snapshot.tasks if name not in records.snapshot.tasks else ():
        if name.startswith(f"{model}@") and (version := name[len(model) + 1 :]):
            return name, records.model(model), version
    return name, records.model(name), ""


def _side(
    records: Records, query: LedgerQuery, span: Span, name: str, model: str, version: str
) -> _Side:
    where = query.where(model, span, version and VERSION, version)
    # Without the labels, which cost a look-up for each row.
    repeats = "false" if records.snapshot.config.labels else "count(key) > count(DISTINCT key)"
    events, first, last, repeated = query.one(
        f"SELECT count(score), min(instant), max(instant), {repeats} FROM predictions WHERE {where}"
    )
    if not events:
        versions = ", ".join(records.snapshot.versions.get(model, ())) or "none. Set fields.version"
        hint = f" The versions of {model} are: {versions}." if version else ""
        raise InputError(f"The ledger has no score of {name} in this period.{hint}")
    rows = _SIDE.format(truth=truth_in_doubt(records, model, span), where=where)
    once = f"SELECT DISTINCT ON (key) * FROM ({rows}) ORDER BY key, sequence" if repeated else rows
    return _Side(name, model, rows, once, events, Span(first, last + 1))


def _gather(query: LedgerQuery, a: _Side, b: _Side, used: Span, final: Span) -> bool:
    """Makes the table `rows`, and tells whether it has pairs. A few ids in common are no sample."""
    mature = _during(final, "a.instant")
    query.keep("rows", _PAIRS.format(mature=mature, a=a.once, b=b.once))
    (pairs,) = query.one("SELECT count(*) FROM rows")
    parts = [
        _UNPAIRED.format(name=name, rows=side.rows, mature=mature, used=_during(used))
        for name, side in (("a", a), ("b", b))
    ]
    sizes = (query.one(f"SELECT count(*) FROM ({own})")[0] for own in parts)
    if pairs and any(2 * pairs >= size for size in chain((a.events, b.events), sizes)):
        return True
    query.keep("rows", " UNION ALL BY NAME ".join(parts))
    return False


def _unseen_declines(
    query: LedgerQuery, a: _Side, b: _Side, span: Span, pairs: int
) -> Iterator[str]:
    """Where the pairs have no stopped events, though a fair sample of one side would."""
    for own, other in (a, b), (b, a):
        share = f"SELECT avg((truth = {Truth.WITHHELD:d})::INT) FROM ({own.rows}) WHERE "
        weighed = f"{_during(span)} AND counted_weight > 0"
        if own.events > other.events and (query.one(share + weighed)[0] or 0) * pairs > QUORUM:
            yield (
                f"{other.name} did not score the transactions that {own.name} stopped. Leaving "
                "those out would favour it, so the declines leave the answer open."
            )


def _during(span: Span, time: str = "instant") -> str:
    return f"{time} >= {span.start:d} AND {time} < {span.end:d}"


def _contest(
    records: Records, query: LedgerQuery, model: str, span: Span, flag_rate: float
) -> Contest:
    """Both sides are priced as the first model is."""

    def ranking(name: str) -> Ranking:
        rows = f"SELECT {name} AS score, * FROM rows WHERE mature AND {name} NOTNULL"
        summary, histogram, bins = exact_summary(records, query, model, rows)
        view = records.view(summary, [Series(model)], span, final=True)
        return Ranking(view, histogram, bins, flag_rate)

    sides = ranking("a"), ranking("b")
    columns = "a, b, truth, counted_weight, amount, cluster"
    return Contest(sides, query.arrays(f"SELECT {columns} FROM rows WHERE mature"))
