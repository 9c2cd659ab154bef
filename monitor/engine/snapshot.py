"""A frozen picture of the engine, from which every output is made."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

from monitor.alerts.alerting import AlertStatus
from monitor.config.settings import Config, Task
from monitor.doubts import Context, Doubt, find_doubts
from monitor.doubts.checks import Grounds
from monitor.doubts.doubt import ALWAYS
from monitor.doubts.fading import dips_of
from monitor.doubts.meaning import Change, left_behind, outdated_by
from monitor.doubts.rejects import only_rejected
from monitor.doubts.withholding import doubted, former_odds, without_doubted
from monitor.engine.engine import Engine
from monitor.errors import InputError
from monitor.events.progress import Dip, Progress
from monitor.incidents import Incident, gather
from monitor.labels.ledger import LedgerStats, SourceTally
from monitor.labels.projection import Outlook
from monitor.labels.sources import SourceStatus, delay_curve
from monitor.metrics.bursts import Bursts
from monitor.metrics.features.profiles import Features
from monitor.metrics.features.sample import Sample
from monitor.metrics.window import Window
from monitor.state.schema import Counts
from monitor.summaries.history import History, Piece, Span
from monitor.summaries.layout import layout_at
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series, between
from monitor.summaries.totals import LazySummary, Total
from monitor.summaries.windows import (
    ALL,
    spans_ending_by,
    spans_ending_now,
    starting_after,
)
from monitor.time import DAY, UNDATED, parse_duration

Basis = Literal["final", "current"]
Spans = dict[Basis, dict[str, Span]]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    config: Config
    progress: Progress
    counts: Counts
    tasks: dict[str, Task]
    """By model, in the order of their names."""
    first_seen: dict[str, int]
    began: int
    """The first prediction that is no stray."""
    spans: dict[str, Spans]
    """By model."""
    totals: Mapping[Span, LazySummary]
    pieces: dict[int, Piece]
    trend: Summary
    versions: dict[str, dict[str, Span]]
    """By model: when each was in use."""
    bursts: dict[str, Bursts]
    suspects: dict[str, Total]
    outlook: dict[str, Outlook]
    alerts: AlertStatus
    ledger: LedgerStats | None
    doubts: tuple[Doubt, ...]
    dips: dict[str, tuple[Dip, ...]]
    contexts: list[Context]
    features: dict[str, Features]
    """By model, with the `features` setting."""
    shown_as: Callable[[Series], Series | None]
    """Drops or pools series."""
    version: int
    """Changes whenever the history does."""
    _shown: dict[Span, LazySummary] = field(default_factory=dict, init=False)

    def sources(self) -> Iterator[SourceStatus]:
        for name, own in self.progress.sources.items():
            tally = self.ledger.sources.get(name, SourceTally()) if self.ledger else SourceTally()
            stopped = bool({name, ""} & self.alerts.stopped)
            passed = self.counts.passed_over.get(name, 0)
            curve = delay_curve(tally, own.watermark - (self.progress.maturity or 0))
            yield SourceStatus(name, own, tally, passed, stopped, curve)

    def refusal(self, model: str) -> str | None:
        """Why the model has no windows at all, if so."""
        return next((d.message for d in self.doubts if d.model == model and d.refuses), None)

    def doubting(self, *spans: Span) -> "Snapshot":
        """Rejects can spoil a period and no window. Their checks read nothing that changes."""
        doubts = list(self.doubts)
        for context in self.contexts:
            known = {doubt.reason for doubt in self.doubts if doubt.model == context.model}
            asked = replace(context, totals=dict.fromkeys(spans, Total()))
            doubts += find_doubts(asked, {"events_rejected", "labels_rejected"} - known)
        return replace(self, doubts=tuple(doubts))

    def chosen_model(self, model: str | None, error: type[Exception]) -> str:
        """It need not be named while there is only one."""
        known = list(self.tasks)
        if not known:
            raise error(f"No event has been accepted. Rejected: {self.counts.rejected or 0}")
        if model is None and len(known) == 1:
            model = known[0]
        if model is None or model not in known:
            raise error(f"Name one of the models: {', '.join(map(repr, known))}")
        if refusal := self.refusal(model):
            raise InputError(refusal)
        return model

    def windows(self, model: str) -> Iterator[tuple[Basis, str, Window]]:
        if self.refusal(model):
            return
        clock, task = self.progress.clock, self.tasks[model]
        layout = layout_at(clock, self.config)
        for basis, spans in self.spans[model].items():
            for name, span in spans.items():
                start = self.first_seen[model] if name == ALL else span.start
                window = Window(
                    model=model,
                    task=task,
                    config=self.config,
                    final=basis == "final",
                    doubted=partial(doubted, self.doubts, model, began=self.began),
                    former_odds=former_odds(self.dips[model], span),
                    start=min(start, span.end - 1),
                    end=min(span.end - 1, clock),
                    summary=self.summary(span),
                    trend=self.trend,
                    layout=layout,
                    bursts=self.bursts[model],
                    suspects=between(self.suspects[model]["suspects"], *self._days(name, span)),
                )
                yield basis, name, window

    def _days(self, window: str, span: Span) -> Span:
        """As many days as fit into a window: the last that have ended in it, or with the input."""
        clock = self.progress.clock
        end = clock + DAY if self.progress.finished and span.end > clock else min(span.end, clock)
        end = end // DAY * DAY
        return Span(span.start if window == ALL else end - parse_duration(window), end)

    @cached_property
    def incidents(self) -> list[Incident]:
        episodes = self.alerts.episodes
        shadows = {own.model for own in episodes if self.config.for_model(own.model).shadow}
        return gather(episodes, self.progress.watermark, shadows)

    def most_windows(self, basis: Basis) -> int:
        """That any one model has."""
        return max((len(own.get(basis, ())) for own in self.spans.values()), default=0)

    def shows_the_same(self, other: "Snapshot") -> bool:
        ours, theirs = (
            (s.version, s.counts, replace(s.progress, wall=0), s.alerts, s.ledger)
            for s in (self, other)
        )
        return ours == theirs

    def summary(self, span: Span) -> LazySummary:
        if span not in self._shown:
            self._shown[span] = self.totals[span].pooled(self.shown_as)
        return self._shown[span]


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
