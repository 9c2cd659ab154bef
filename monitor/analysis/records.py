"""All that a question can be answered from, and what is known of a model's period."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.doubts.withholding import doubted, former_misses
from monitor.engine.pipeline import Pipeline
from monitor.engine.snapshot import Snapshot
from monitor.errors import ConfigError, InputError, StateError
from monitor.events.batch import Batch
from monitor.events.policy import Policy
from monitor.metrics.fact import Fact
from monitor.metrics.tasks import TASKS
from monitor.summaries.history import PieceStore, Span
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series
from monitor.summaries.windows import ALL
from monitor.time import UNDATED, format_time

KEEP_A_LEDGER = "Add `ledger: {}` to the config to keep one from now on, or ask about files."

_ATTEMPTS = 4
_ONE_AT_A_TIME = threading.RLock()
"""So that memory has one bound, however many ask."""

Q = TypeVar("Q")
T = TypeVar("T")


@dataclass(frozen=True)
class Records:
    snapshot: Snapshot
    pieces: PieceStore
    ledger: LedgerSnapshot | None
    ledger_from: int
    other_events: Sequence[Batch] | None = None
    """From files: the events of regression and multiclass models, which no ledger has."""

    @classmethod
    def of(cls, pipeline: Pipeline, snapshot: Snapshot) -> Self:
        rows = LedgerSnapshot(pipeline.ledger) if pipeline.ledger else None
        return cls(snapshot, pipeline.pieces, rows, pipeline.ledger_from)

    def model(self, name: str | None, *, binary: bool = True) -> str:
        name = self.snapshot.chosen_model(name, ConfigError)
        if binary and (task := self.snapshot.tasks[name]) != "binary":
            raise ConfigError(f"This is for binary models, and {name!r} is a {task} model.")
        return name

    def check_dated(self, span: Span, divided: bool = False) -> Span:
        if (divided or span != Span(UNDATED)) and self.snapshot.progress.clock == UNDATED:
            raise InputError("A period needs timestamps: name them with --set fields.timestamp=...")
        return span

    def in_ledger(self, span: Span) -> Span:
        """A span with no start begins where the ledger does. Any other is there, or is refused."""
        if not self.ledger:
            raise InputError(f"This needs single predictions, which a ledger has. {KEEP_A_LEDGER}")
        if self.ledger_has(self.check_dated(span)):
            return span
        if span.start == UNDATED and self.ledger_from < span.end:
            return Span(self.ledger_from, span.end)
        raise InputError(f"The ledger only goes back to {format_time(self.ledger_from)}.")

    def ledger_or_history(self, span: Span) -> tuple[Span, bool]:
        """Where history could answer too, less finely: the span, and whether the ledger has it."""
        if self.ledger and (span.start == UNDATED or self.ledger_has(span)):
            return self.in_ledger(span), True
        return span, False

    def ledger_has(self, span: Span) -> bool:
        return bool(self.ledger) and max(span.start, self.first) >= self.ledger_from

    @property
    def policy(self) -> Policy:
        return Policy.of(self.snapshot.config)

    @property
    def first(self) -> int:
        """The time of the first event."""
        return min(self.snapshot.first_seen.values(), default=UNDATED)

    def final(self, span: Span, *models: str) -> Span:
        """The part that has final figures: its labels are in. It may be empty."""
        for model in models:
            span = span.within(self.snapshot.spans[model]["final"].get(ALL, Span(UNDATED, UNDATED)))
        return span

    def is_final(self, span: Span, model: str) -> bool:
        seen = self.seen(span, model)
        return seen.is_empty or self.final(seen, model) == seen

    def seen(self, span: Span, model: str) -> Span:
        """Without the time before the model's first event, and after the stream's last."""
        return span.within(Span(self.snapshot.first_seen[model], self.snapshot.progress.clock + 1))

    def with_doubts_of(self, *spans: Span) -> Self:
        """With the doubts that only these periods give grounds for."""
        until_now = Span(UNDATED, self.snapshot.progress.clock + 1)
        finals = (self.final(span, *self.snapshot.tasks) for span in spans)
        asked = (span.within(until_now) for span in (*spans, *finals))
        return replace(self, snapshot=self.snapshot.doubting(*(s for s in asked if not s.is_empty)))

    def doubted(self, model: str, span: Span) -> Fact:
        return doubted(self.snapshot.doubts, model, self.seen(span, model), self.snapshot.began)

    def doubts(self, model: str, span: Span, facts: Fact) -> list[str]:
        """The messages of those that put any of these facts in question."""
        spoiled, span = self.doubted(model, span) & (facts | Fact.EVENTS), self.seen(span, model)
        own = (doubt for doubt in self.snapshot.doubts if doubt.model == model)
        return [doubt.message for doubt in own if doubt.spoils & spoiled and doubt.overlap(span)]

    def view(self, summary: Summary, series: list[Series], *spans: Span, final: bool) -> Any:
        """With one span for all series, or one for each."""
        model, snapshot = series[0].model, self.snapshot
        whole = self.seen(Span(spans[0].start, spans[-1].end), model)
        dispersion = partial(snapshot.bursts[model].dispersion, *whole, series)
        facts = [self.doubted(model, span) for span in spans]
        kind = TASKS[snapshot.tasks[model]].view
        former = former_misses(snapshot.dips[model], whole)
        return kind(summary, series, snapshot.config, final, facts, dispersion, former)


Ask = Callable[[Records, Q], T]


def answer(opened: Callable[[], AbstractContextManager[Records]], ask: Ask[Q, T], asked: Q) -> T:
    """Intake goes on meanwhile. If it merges away what was to be read, all is opened anew."""
    left = _ATTEMPTS
    while True:
        try:
            with _ONE_AT_A_TIME, opened() as records:
                return ask(records, asked)
        except StateError:
            if not (left := left - 1):
                raise
