"""A period's summary, exactly: from history's whole buckets, and from single events at its ends."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from monitor.analysis.query import LedgerQuery, querying
from monitor.analysis.records import KEEP_A_LEDGER, Records
from monitor.errors import InputError
from monitor.events.batch import Batch, Events
from monitor.labels.ledger.rows import as_counted
from monitor.summaries.declare import TABLES
from monitor.summaries.history import Span
from monitor.summaries.source import Source
from monitor.summaries.summary import Summary, summarise
from monitor.summaries.totals import Total
from monitor.time import format_time

_WINDOWED = [name for name, declared in TABLES.items() if not declared.is_timeline]


@dataclass(frozen=True)
class PeriodSums:
    records: Records
    query: LedgerQuery | None

    def total(self, span: Span, *, segments: bool = True) -> Summary:
        total = Total()
        for _, part in self.parts(span, segments=segments):
            total = total.plus(part)
        return total.read()

    def parts(self, span: Span, *, segments: bool = True) -> Iterator[tuple[int, Summary]]:
        """Each with the start of its bucket."""
        records, (inner, ends) = self.records, _split(self.records, span)
        # The newest first, as they are the ones that intake soon merges away.
        for number, piece in reversed(records.snapshot.pieces.items()):
            if inner.holds(piece.span):
                part = records.pieces[number]
                yield piece.span.start, part if segments else part.without_segments()
        for batch in (batch for end in ends for batch in self._events(end)):
            if not segments:
                batch = batch.with_predictions(lambda _, events: replace(events, segments={}))
            source = Source(batch, records.snapshot.config, records.snapshot.progress.clock)
            yield from summarise(source, _WINDOWED).by_bucket()

    def _events(self, span: Span) -> Iterator[Batch]:
        def inside(_: object, events: Events) -> Events:
            return events.take((span.start <= events.time) & (events.time < span.end))

        yield from (batch.with_predictions(inside) for batch in self.records.other_events or ())
        if query := self.query:
            unread = "* REPLACE (NULL::VARCHAR AS id)"
            for rows in query.tables(
                f"SELECT {unread} FROM judged WHERE {query.where(None, span)}"
            ):
                yield from (Batch(binary=events) for events in as_counted(rows, 1.0))


@contextmanager
def summing(
    records: Records, spans: Sequence[Span], models: Collection[str]
) -> Iterator[PeriodSums]:
    """Refuses spans that cannot be made up for these models."""
    for span in spans:
        if reason := refusal(records, span, models):
            raise InputError(reason)
    ends = [end for span in spans for end in _split(records, span)[1]]
    with ExitStack() as stack:
        asks = ends and records.ledger
        yield PeriodSums(
            records, stack.enter_context(querying(records.ledger, *ends)) if asks else None
        )


def refusal(records: Records, span: Span, models: Collection[str]) -> str | None:
    binary = {records.snapshot.tasks[model] == "binary" for model in models}
    for end in _split(records, span)[1]:
        if False in binary and records.other_events is None:
            why = "A ledger has only binary models: ask about files."
        elif True in binary and not records.ledger_has(end):
            since = format_time(records.ledger_from)
            why = f"The ledger only goes back to {since}." if records.ledger else KEEP_A_LEDGER
        else:
            continue
        time, (start, stop) = next((t, own) for t in span if (own := _bucket_cut_by(records, t)))
        return (
            f"History has one sum from {format_time(start) or 'its start'} to {format_time(stop)}, "
            f"so it cannot be cut at {format_time(time)}. Let the period begin and end at such "
            f"edges, like the midnights of UTC. Any other time needs single events. {why}"
        )
    return None


def _split(records: Records, span: Span) -> tuple[Span, list[Span]]:
    """The part that is made of whole buckets, and what is left on either side."""
    if span.is_empty or span.start > records.snapshot.progress.clock or span.end <= records.first:
        return span, []
    first, last = (_bucket_cut_by(records, time) for time in span)
    start = first.end if first else _widened(records, span.start).start
    inner = Span(start, last.start if last else _widened(records, span.end).end)
    if inner.is_empty:
        return inner, [span] if first or last else []
    ends = Span(span.start, inner.start), Span(inner.end, span.end)
    return inner, [end for end in ends if not end.is_empty]


def _widened(records: Records, time: int) -> Span:
    """The bucket that a time lies inside. Empty if it is an edge."""
    around = [own for own, _ in records.snapshot.pieces.values() if own.start < time < own.end]
    return Span(min([time, *(own.start for own in around)]), max([time, *(o.end for o in around)]))


def _bucket_cut_by(records: Records, time: int) -> Span | None:
    """A time before the first event, or after the last, cuts nothing."""
    bucket, amid = _widened(records, time), records.first < time <= records.snapshot.progress.clock
    return bucket if amid and not bucket.is_empty else None
