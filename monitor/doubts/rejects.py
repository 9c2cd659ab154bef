"""Rejects that take so much of a period that what is left may not stand for it."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, ratio
from monitor.doubts.checks import Context, Grounds, check
from monitor.events.batch import DEFAULT_MODEL, Truth
from monitor.events.reasons import BIASING_SHARE, HANDFUL, REASONS, TOMBSTONE
from monitor.memo import once
from monitor.metrics.fact import Fact
from monitor.metrics.tasks import TASKS
from monitor.summaries.history import FOREVER, Span
from monitor.summaries.layout import layout_at
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series, Table, concat
from monitor.summaries.tables.rejects import label_reading
from monitor.time import DAY, UNDATED

_HARMLESS = (TOMBSTONE, "too_many_models")
"""They take nothing from the models that are shown."""
_SETTINGS = {
    "no_schema_registry": "kafka.schema_registry.url",
    "missing_field": "fields",
    "missing_value": "fields",
    "bad_timestamp": "fields.timestamp",
    "future_timestamp": "timezone",
    "bad_score": "fields.score",
    "score_out_of_range": "multiply.score or score_scale",
    "no_threshold": "threshold",
    "bad_label": "positive_label and negative_label",
    "bad_decision": "decisions or flagged_values",
    "bad_prediction": "task",
    "bad_actual": "task",
    "wrong_task": "task",
}

Sum = Callable[[int, int], float]
"""Over the buckets that start in a period."""


class _Loss(NamedTuple):
    what: str
    lost: float
    kept: float
    column: str = "events"
    """Of the rejects: the one that tells which reason is most to blame."""


@check(Fact.EVENTS, tasks=tuple(TASKS), needs_events=False, any_period=True)
def events_rejected(context: Context) -> Iterator[Grounds]:
    """Rejects take a tenth of a window's events or frauds, or stray decisions of its flags."""
    own, nameless = (_rejects(context, model, labels=False) for model in (context.model, ""))
    if (rejects := concat([own, nameless])) and rejects["events"].sum() > HANDFUL:
        rows = context.over_time(TASKS[context.task].table)
        kept, kept_by_all = _sum(rows, "events"), _sum(_all_events(context.trend), "events")
        lost, lost_by_any = _sum(own, "events"), _sum(nameless, "events")
        frauds, lost_frauds = _sum(_with_truth(context, Truth.FRAUD), "events"), _sum(own, "frauds")
        strays = _sum(
            own and own.take(np.equal(own.names["reason"], "bad_decision")[own["reason"]]), "events"
        )
        flagged = _sum(
            rows and rows.take(rows.keys.get("flagged", 0 * rows["bucket"]) == 1), "events"
        )
        # With late labels, a rejected fraud is known only by its label.
        shadow = context.config.labels and context.config.for_model(context.model).shadow
        lacking = (_fewer_than_production if shadow else _unmatched)(context, frauds)

        def losses(*span: int) -> Iterator[_Loss]:
            # What cannot be read names no model, so each bears a part by its traffic.
            part = kept(*span) / kept_by_all(*span) if kept_by_all(*span) else 1
            yield _Loss("events", lost(*span) + part * lost_by_any(*span), kept(*span))
            yield _Loss("frauds", lost_frauds(*span), frauds(*span), "frauds")
            yield _Loss("likely frauds", min(lost(*span), lacking(*span)), frauds(*span), "frauds")
            yield _Loss("events that may have been flagged", strays(*span), flagged(*span))

        yield from _findings(context, rejects, losses)


@check(Fact.LABELS, any_period=True)
def labels_rejected(context: Context) -> Iterator[Grounds]:
    """Rejects take a tenth of a window's late labels, or of those that say fraud."""
    if (rejects := _rejects(context, "", labels=True)) and rejects["events"].sum() > HANDFUL:
        delay = context.progress.maturity or 0
        busiest = _busiest(context)
        # Labels name no model, and several may share them: the busiest shows how many there are.
        kept = _sum(_with_truth(context, Truth.LEGIT, Truth.FRAUD, model=busiest), "events")
        frauds = _sum(_with_truth(context, Truth.FRAUD, model=busiest), "events")
        lost, lost_frauds = _sum(rejects, "events"), _sum(rejects, "frauds")

        def losses(start: int, end: int) -> Iterator[_Loss]:
            """Of the labels that came while those of the window could."""
            came, made = (start, end + delay), (start - delay // 2, end + delay // 2)
            yield _Loss("labels", lost(*came), kept(*made))
            yield _Loss("fraud labels", lost_frauds(*came), frauds(*made), "frauds")

        yield from _findings(context, rejects, losses, delay)


@check(Fact.LABELS)
def fraud_label_unseen(context: Context) -> Iterator[Grounds]:
    """Labels are rejected, and none is `positive_label`: a misspelt rare class has few rejects."""
    rejects = concat([_rejects(context, context.model, False), _rejects(context, "", True)])
    if "bad_label" not in rejects.names.get("reason", ()):
        return
    config, hours = context.config, context.ledger.unmatched_by_time if context.ledger else ()
    unseen = {"": not _with_truth(context, Truth.FRAUD) and config.positive_label}
    for name in {own.source for own in hours} - {own.source for own in hours if own.frauds}:
        if config.labels and name in config.labels.sources:
            unseen[f"labels.sources.{name}."] = config.labels.sources[name].positive_label
    for prefix, word in sorted(unseen.items()):
        if word:
            yield Grounds(
                f"No label is `{word}`, while some are rejected as neither positive_label nor "
                f"negative_label. Correct it with --set {prefix}positive_label=NAME"
            )


def only_rejected(rejects: Table, counted: Collection[str], clock: int) -> dict[str, int]:
    """The models that have had rejects of late and never an event, each with its first time."""
    first = {}
    for series in rejects.series:
        name = series.model or DEFAULT_MODEL
        if name not in counted and (series.model or not counted):
            own = _harmful(rejects.of(series))
            own = own and own.take(own["is_label"] == 0)
            if own and own["events"].sum() > HANDFUL and own["bucket"].max() >= clock - 2 * DAY:
                first[name] = int(own["bucket"].min())
    return first


def _findings(
    context: Context, rejects: Table, losses: Callable[[int, int], Iterator[_Loss]], delay: int = 0
) -> Iterator[Grounds]:
    layout = layout_at(context.progress.clock, context.config)

    def buckets(span: Span) -> Span:
        return span._replace(start=layout.bucket(max(span.start, context.first_seen))[0])

    def biasing(span: Span) -> _Loss | None:
        for own in losses(*buckets(span)):
            if own.lost > HANDFUL and own.lost / (own.lost + own.kept) >= BIASING_SHARE:
                return own
        return None

    if spoiled := {span: loss for span in sorted(context.totals) if (loss := biasing(span))}:
        start, end = buckets(min(spoiled)).start, max(span.end for span in spoiled) + delay
        rejects = rejects.take((rejects["bucket"] >= start) & (rejects["bucket"] < end))
        what, lost, kept, column = spoiled[min(spoiled)]
        words = f"{lost:,.0f} of {lost + kept:,.0f} {what} were rejected"
        counts = rejects[column if rejects[column].any() else "events"]
        reason = str(rejects.names["reason"][np.bincount(rejects["reason"], counts).argmax()])
        fix = f"Check {_SETTINGS[reason]}" if reason in _SETTINGS else "Mend the producer"
        first, last = (int(edge(rejects["bucket"])) for edge in (np.min, np.max))
        yield Grounds(
            f"{words}, which would bias the figures. Most are {reason}: {REASONS.get(reason, '')} "
            f"{fix}; the log and `monitor check` give the details.",
            Span(first - delay, layout.bucket(last)[1] if last > UNDATED else FOREVER),
            concerns=lambda span: biasing(span) is not None,
        )


def _fewer_than_production(context: Context, frauds: Sum) -> Sum:
    """The frauds that a shadow lacks. Their labels have met production's predictions."""
    production = _busiest(context)
    ours, theirs = (
        _sum(context.trend["outcomes"].of(Series(model)), "events")
        for model in (context.model, production)
    )
    known = _sum(_with_truth(context, Truth.FRAUD, model=production), "events")
    return lambda *span: known(*span) * ours(*span) / max(theirs(*span), 1) - frauds(*span)


def _unmatched(context: Context, frauds: Sum) -> Sum:
    """The fraud labels that found no prediction. The first and the last may be for predictions
    that were never read, so this goes by the third of them that has the fewest."""
    hours = context.ledger.unmatched_by_time if context.ledger else ()
    labels, unmatched = np.array([(0, 0), *((h.frauds, h.unmatched_frauds) for h in hours)]).T
    third = 3 * (labels.cumsum() - labels) // max(labels.sum(), 1)
    odds = ratio(np.bincount(third, unmatched), np.bincount(third, labels - unmatched))
    return lambda *span: float(np.nan_to_num(np.fmin.reduce(odds))) * frauds(*span)


def _busiest(context: Context) -> str:
    rows = context.trend["outcomes"]
    if not rows:
        return context.model
    return rows.series[np.bincount(rows["series"], rows["events"]).argmax()].model


def _rejects(context: Context, model: str, labels: bool) -> Table:
    rows = _harmful(context.trend["rejects"].of(Series(model)))
    reading = label_reading(context.config) if labels else 0
    return rows and rows.take((rows["is_label"] == labels) & (rows["reading"] == reading))


def _harmful(rows: Table) -> Table:
    return rows and rows.take(~np.isin(rows.names["reason"], _HARMLESS)[rows["reason"]])


def _with_truth(context: Context, *truths: Truth, model: str | None = None) -> Table:
    rows = context.trend["outcomes"].of(Series(model or context.model))
    return rows and rows.take(np.isin(rows["truth"], truths) & (rows["events"] != 0))


@once
def _all_events(trend: Summary) -> Table:
    tables = filter(None, (trend[task.table] for task in TASKS.values()))
    each = (Table({"bucket": own["bucket"]}, {"events": own["events"]}) for own in tables)
    return concat(each).summed()


def _sum(table: Table, column: str) -> Sum:
    if not table:
        return lambda *_: 0.0
    order = np.argsort(table["bucket"])
    starts = table["bucket"][order]
    before: Floats = np.r_[0, table[column][order].cumsum()]
    return lambda start, end: float(np.diff(before[starts.searchsorted([start, end])])[0])
