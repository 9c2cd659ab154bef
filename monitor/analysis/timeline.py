"""The figures of a model, of one segment value or of one version over time, up to now."""

from monitor.analysis.counts import outcomes
from monitor.analysis.query import querying
from monitor.analysis.question import PartQuestion
from monitor.analysis.records import Records
from monitor.analysis.so_far import COUNTED, cells_by, known_so_far, view_of, with_finality
from monitor.metrics.tasks import TASKS
from monitor.outputs.as_json import Json, figures_of, plain
from monitor.summaries.history import Span
from monitor.summaries.layout import layout_at
from monitor.summaries.table import Series, Table, concat
from monitor.time import DAY, HOUR, SECOND, UNDATED, WEEK, format_time

MAX_STEPS = 2_000


def timeline(records: Records, asked: PartQuestion) -> Json:
    """With no start, it reaches as far back as the longest final window."""
    snapshot, config = records.snapshot, records.snapshot.config
    model = records.model(asked.model, binary=False)
    task, series = snapshot.tasks[model], Series(model, *asked.part(config))
    span = records.seen(records.check_dated(asked.span(config), divided=True), model)
    if not asked.start:
        reach = max(config.longest_window, WEEK) + (snapshot.progress.maturity or 0)
        span = span.within(Span(max(snapshot.began, span.end - reach)))
    if snapshot.shown_as(series) != series:  # History has it only among the others.
        span = span.within(records.in_ledger(span if asked.start else Span(UNDATED)))
    from_ledger = task == "binary" and records.ledger_has(span)
    first, after = layout_at(snapshot.progress.clock, config).bucket(span.start)
    length = span.end - span.start
    hourly = length <= WEEK and (from_ledger or after - first <= HOUR)
    step = HOUR if hourly else DAY * max(length // (DAY * MAX_STEPS), 1)
    span = Span(span.start // step * step, -(-span.end // step) * step)
    rows = (_from_ledger if from_ledger else _from_history)(records, series, span, step)

    starts = sorted(int(own.value) for own in rows.series)
    spans = [Span(start, start + step) for start in starts]
    records, finals = (
        records.with_doubts_of(*spans),
        [records.is_final(own, model) for own in spans],
    )
    result: Json = {"model": model, "step_seconds": step / SECOND}
    result |= {"start": [*map(format_time, starts)], "final": finals, "events": []}
    if not starts:
        return result
    steps = [Series(model, "time", str(start)) for start in starts]
    if_not, if_final = (
        figures_of(
            task, view_of(records, with_finality(rows, own), steps, spans, own), names=COUNTED
        )
        for own in (False, True)
    )
    each = [if_final[n] if final else if_not[n] for n, final in enumerate(finals)]
    result |= {key: [own.get(key) for own in each] for key in if_final[0]}
    if task == "binary":
        so_far = known_so_far(*(view_of(records, rows, steps, spans, own) for own in (True, False)))
        result |= {name: plain(own, "money") for name, own in so_far.items()}
    return result


def _from_ledger(records: Records, series: Series, span: Span, step: int) -> Table:
    with querying(records.ledger, span) as query:
        start = f"{span.start:d} + (instant - {span.start:d}) // {step:d} * {step:d}"
        cells = cells_by(start, records, query, series, span)
        named = f"SELECT * REPLACE (value::VARCHAR AS value) FROM ({cells})"
        return outcomes(query, named, series.model, "time")


def _from_history(records: Records, series: Series, span: Span, step: int) -> Table:
    snapshot, tables = records.snapshot, []
    final, name = records.final(span, series.model), TASKS[snapshot.tasks[series.model]].table
    for number, (bucket, _) in reversed(snapshot.pieces.items()):
        if span.holds(bucket) and bucket.end - bucket.start <= step:
            own = Series(series.model, "time", str(bucket.start // step * step))
            rows = records.pieces[number][name].renamed(snapshot.shown_as)
            tables.append(with_finality(rows.renamed({series: own}.get), final.holds(bucket)))
    return concat(tables)
