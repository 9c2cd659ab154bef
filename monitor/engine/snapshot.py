"""A frozen picture of the engine, from which every output is made."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

from monitor.alerts.status import AlertStatus
from monitor.config.settings import Config, Task
from monitor.doubts import CHECKS, Context, Doubt, find_doubts
from monitor.doubts.withholding import doubted, former_misses
from monitor.errors import InputError
from monitor.events.progress import Dip, Progress
from monitor.incidents import Incident, gather
from monitor.labels.ledger import LedgerStats, SourceTally
from monitor.labels.projection import Outlook
from monitor.labels.sources import SourceStatus, delay_curve
from monitor.metrics.bursts import Bursts
from monitor.metrics.features.profiles import Features
from monitor.metrics.window import Window
from monitor.state.schema import Counts
from monitor.summaries.history import Piece, Span
from monitor.summaries.layout import layout_at
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series, between
from monitor.summaries.totals import LazySummary, Total
from monitor.summaries.windows import (
    ALL,
)
from monitor.time import DAY, parse_duration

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
        """With the doubts about these periods: rejects can spoil one, and no window."""
        doubts = list(self.doubts)
        for context in self.contexts:
            known = {doubt.reason for doubt in self.doubts if doubt.model == context.model}
            asked = replace(context, totals=dict.fromkeys(spans, Total()))
            checks = (own for own in CHECKS if own.any_period and own.reason not in known)
            doubts += find_doubts(asked, checks)
        return replace(self, doubts=tuple(doubts))

    def showing(self, *models: str) -> "Snapshot":
        return replace(self, tasks={model: self.tasks[model] for model in models})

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
                    former_misses=former_misses(self.dips[model], span),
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
