"""Takes a snapshot: where each window lies, and what is in doubt there."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from monitor.alerts.status import AlertStatus
from monitor.config.settings import Config, Task
from monitor.doubts import Context, find_doubts
from monitor.doubts.checks import Grounds
from monitor.doubts.doubt import ALWAYS
from monitor.doubts.fading import dips_of
from monitor.doubts.meaning import Change, left_behind, outdated_by
from monitor.doubts.rejects import only_rejected
from monitor.doubts.withholding import without_doubted
from monitor.engine.engine import Engine
from monitor.engine.snapshot import Snapshot, Spans
from monitor.events.progress import Progress
from monitor.labels.ledger import LedgerStats
from monitor.metrics.features.profiles import Features
from monitor.metrics.features.sample import Sample
from monitor.summaries.history import History, Span
from monitor.summaries.layout import layout_at
from monitor.summaries.table import Series
from monitor.summaries.windows import (
    ALL,
    spans_ending_by,
    spans_ending_now,
    starting_after,
)
from monitor.time import UNDATED


def take_snapshot(
    engine: Engine,
    shown_as: Callable[[Series], Series | None],
    ledger: LedgerStats | None,
    changes: Callable[[str], list[Change]],
    versions: dict[str, dict[str, Span]],
    last: bool = False,
) -> Snapshot:
    """Of an engine that has settled. If it is the `last`, totals can wait until they are read."""
    config, delays, history = engine.config, engine.delays, engine.store.history
    progress = replace(engine.progress, clock=engine.clock, maturity=delays.maturity())
    first_seen = {model: first for model, (first, _) in engine.state.clocks.models.items()}
    # Of the time before reading began, a topic joined upstream holds only the late misses.
    stragglers = not config.labels and delays.extent.first_prediction < delays.read_from
    since = delays.read_from if stragglers else None
    # A model's first event may still be waiting in the ledger.
    counted = {model: engine.tasks[model] for model in engine.tasks.keys() & first_seen}
    rejected = only_rejected(history.state.trend["rejects"], counted, progress.clock)
    first_seen |= rejected
    tasks = {
        model: counted.get(model) or config.for_model(model).task or "binary"
        for model in sorted(counted | rejected)
    }
    spans = {m: _spans(task, config, progress.held(m), history, since) for m, task in tasks.items()}
    if delays.traffic_delay:
        whole = spans_ending_by(progress.watermark, progress.clock, config, history)
        spans = {
            m: own | {"current": whole} if "current" in own else own for m, own in spans.items()
        }
    outdated = {}
    for model in counted:
        outdated[model], first_seen[model] = _outdated(engine, model, changes(model), spans[model])
    wanted = {ALWAYS} | {s for own in spans.values() for by in own.values() for s in by.values()}
    totals, of_models = history.deferred(wanted) if last else (history.totals(wanted),) * 2
    contexts = [
        Context(
            model=model,
            task=task,
            config=config,
            progress=progress.held(model),
            first_seen=first_seen[model],
            totals=of_models,
            final=spans[model]["final"].get(ALL, Span(UNDATED, UNDATED)),
            trend=history.state.trend,
            store=engine.store,
            delays=delays,
            ledger=ledger,
            outdated=outdated.get(model, ()),
        )
        for model, task in tasks.items()
    ]
    doubts = tuple(doubt for context in contexts for doubt in find_doubts(context))
    dips = {context.model: dips_of(context) for context in contexts}
    alerts = engine.alerting.status().without_doubted(doubts, progress.maturity or 0)
    outlook = delays.outlook(progress, between_batches=not engine.alerting.stopped())
    return Snapshot(
        config=config,
        progress=progress.held(*tasks),
        counts=engine.state.counts,
        tasks=tasks,
        first_seen=first_seen,
        began=delays.extent.first_prediction,
        spans=spans,
        totals=totals,
        pieces=dict(history.state.pieces),
        version=history.state.next_piece,
        trend=history.state.trend,
        versions=versions,
        bursts={model: delays.bursts(model) for model in tasks},
        suspects={model: engine.store.total("suspects", model) for model in tasks},
        alerts=alerts,
        features=dict(_features(engine, tasks, alerts)) if config.features else {},
        outlook={m: without_doubted(own, doubts, m, dips.get(m, ())) for m, own in outlook.items()},
        ledger=ledger,
        doubts=doubts,
        dips=dips,
        contexts=contexts,
        shown_as=shown_as,
    )


def _features(
    engine: Engine, models: Iterable[str], alerts: AlertStatus
) -> Iterator[tuple[str, Features]]:
    for model in models:
        if sample := Sample.of(engine.store, model):
            broken = {own.name: own.broke or 0 for own in alerts.broken_inputs(model)}
            yield model, Features(sample, engine.config.features, engine.clock, broken)


def _outdated(
    engine: Engine, model: str, changes: list[Change], spans: Spans
) -> tuple[list[Grounds], int]:
    """What changed settings still spoil, and the start of `all`, which `spans` are cut to."""
    config, first = engine.config, engine.state.clocks.models[model][0]
    outcomes = engine.store.history.state.trend["outcomes"]
    found = [*outdated_by(changes, model, engine.tasks[model], config, outcomes)]
    layout = layout_at(engine.clock, config)
    standing, start = left_behind(found, spans.values(), Span(first, engine.clock), layout)
    for named in spans.values() if start > first else ():
        if ALL in named:
            named[ALL] = Span(max(named[ALL].start, start), named[ALL].end)
    return standing, start


def _spans(
    task: Task, config: Config, progress: Progress, history: History, stragglers_before: int | None
) -> Spans:
    now = spans_ending_now(progress.clock, config, history)
    # Only binary models have late labels: the others' windows always end now.
    if progress.maturity is None or task != "binary":
        return {"final": now}
    if progress.mature_until >= progress.clock:
        return {"final": now, "current": now}
    final = spans_ending_by(progress.mature_until, progress.clock, config, history)
    if stragglers_before is not None:
        final = starting_after(stragglers_before, final, layout_at(progress.clock, config))
    return {"final": final, "current": now}
