"""The report of a period, with the period before it and with its days, weeks or months."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from monitor.analysis import calendar
from monitor.analysis.period_sums import PeriodSums, refusal, summing
from monitor.analysis.question import ModelQuestion
from monitor.analysis.records import Records
from monitor.engine.snapshot import Snapshot, Spans
from monitor.errors import ConfigError, InputError
from monitor.outputs.as_json import Json, ends, explained, figures_of
from monitor.outputs.report import report
from monitor.summaries.declare import TABLES
from monitor.summaries.history import FOREVER, Span
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series
from monitor.summaries.totals import Total
from monitor.summaries.windows import ALL
from monitor.time import UNDATED

MAX_PERIODS = 5_000
"""Of all models together."""


class ReportQuestion(ModelQuestion):
    by: calendar.CalendarUnit | None = None
    segment_curves: bool = False

    @property
    def is_given(self) -> bool:
        return bool(self.start or self.end or self.by)


def period_report(records: Records, asked: ReportQuestion) -> Json:
    """With no period asked for, the usual windows."""
    snapshot, zone = records.snapshot, records.snapshot.config.timezone
    models = [records.model(asked.model, binary=False)] if asked.model else [*snapshot.tasks]
    if not asked.is_given:
        return report(snapshot.showing(*models), segment_curves=asked.segment_curves)
    span = records.check_dated(asked.span(snapshot.config), bool(asked.by))
    periods = _periods(records, span, asked.by, len(models)) if asked.by else []
    unserved = {m: why for m in models if (why := _refusal(records, [span, *periods], m))}
    if unserved and not (models := [model for model in models if model not in unserved]):
        raise InputError(next(iter(unserved.values())))
    before = _before(records, span, models)
    records = records.with_doubts_of(span, *before, *periods)
    finals = {records.final(span, model) for model in models}
    with summing(records, [span, *finals, *periods, *before], models) as sums:
        narrowed = _narrowed(sums, span, models, unserved)
        rows = [
            _figures(records, sums.total(own, segments=False), own, models)
            for own in (*before, *periods)
        ]
    result = report(narrowed, segment_curves=asked.segment_curves)
    whole = _figures(records, narrowed.summary(span).read(), span, models)
    for model in (model for model in models if not snapshot.refusal(model)):
        own = [row[model] for row in rows]
        previous = own.pop(0) if before else None
        previous = previous if previous and previous["events"] else None
        result["models"][model] |= {"whole": whole[model], "previous": previous}
        result["models"][model] |= {"periods": own} if asked.by else {}
    for model, why in unserved.items():
        result["models"][model]["refused"] = why
    for key, every in ("alerts", snapshot.alerts.episodes), ("incidents", snapshot.incidents):
        lives = (Span(own.opened or UNDATED, (own.resolved or FOREVER) + 1) for own in every)
        touching = (not life.within(span).is_empty for life in lives)
        result[key] = [*compress(result[key], touching)]
    return result | {"period": ends(span) | {"by": asked.by, "timezone": zone}}


def _refusal(records: Records, spans: list[Span], model: str) -> str | None:
    return next(filter(None, (refusal(records, span, [model]) for span in spans)), None)


def _before(records: Records, span: Span, models: list[str]) -> list[Span]:
    """The period before, if it can be had. With no end given, as long as this one is so far."""
    snapshot = records.snapshot
    so_far = Span(span.start, snapshot.progress.clock + 1 if span.end == FOREVER else span.end)
    if span.start <= records.first or so_far.is_empty:
        return []
    before = calendar.previous(so_far, snapshot.config.timezone)
    return [] if refusal(records, before, models) else [before]


def _periods(records: Records, span: Span, unit: calendar.CalendarUnit, models: int) -> list[Span]:
    """From the first event that is no stray, to the last."""
    snapshot, most = records.snapshot, MAX_PERIODS // max(models, 1)
    start = span.start if span.start > UNDATED else max(records.first, snapshot.began)
    used = span.within(Span(max(start, records.first), snapshot.progress.clock + 1))
    every = [] if used.is_empty else calendar.periods(used, unit, snapshot.config.timezone)
    if len(periods := [own.within(span) for own in islice(every, most + 1)]) > most:
        raise ConfigError(
            f"That is over {most:,} {unit}s. Ask for a shorter time, or longer units."
        )
    return periods


def _narrowed(sums: PeriodSums, span: Span, models: list[str], unserved: Iterable[str]) -> Snapshot:
    """The snapshot in which `all` is this span."""
    records, snapshot = sums.records, sums.records.snapshot
    spans: dict[str, Spans] = {model: {"final": {}} for model in unserved}
    for model in models:
        final = records.final(span, model)
        spans[model] = {"final": {} if final.is_empty else {ALL: final}}
        if "current" in snapshot.spans[model]:
            spans[model]["current"] = {ALL: span}
    totals, trend = {}, Total()
    for own in {span, *(own for by in spans.values() for own in by["final"].values())}:
        totals[own] = Total()
        for start, part in sums.parts(own):
            totals[own] = totals[own].plus(part)
            trend = trend.plus(_as_trend(part, start)) if own == span else trend
    return replace(
        snapshot,
        tasks={model: task for model, task in snapshot.tasks.items() if model in spans},
        first_seen={model: max(first, span.start) for model, first in snapshot.first_seen.items()},
        spans=spans,
        totals=totals,
        trend=merge([trend.read()]),
        outlook={},
        features=snapshot.features if span.end > snapshot.progress.clock else {},
        doubts=tuple(own for own in snapshot.doubts if own.refuses or own.overlap(span)),
    )


def _as_trend(part: Summary, start: int) -> Summary:
    counts = part.only(name for name, declared in TABLES.items() if declared.trend)
    return counts.without_segments().map(
        lambda rows: rows.with_keys(bucket=np.full(len(rows), start))
    )


def _figures(records: Records, summary: Summary, span: Span, models: list[str]) -> dict[str, Json]:
    """A period is final as a whole, or not at all."""
    result = {}
    for model in models:
        seen, final = records.seen(span, model), records.is_final(span, model)
        views = (
            records.view(summary, [Series(model)], span, final=f) for f in sorted({final, True})
        )
        figures, *of_final = (figures_of(records.snapshot.tasks[model], view)[0] for view in views)
        figures = explained(figures, seen, records.snapshot, model)
        unknown = {key: None for own in of_final for key in own}
        result[model] = ends(span) | {"final": final} | unknown | figures
    return result
