"""Bucketed summaries in a store, and their totals over spans of time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from itertools import chain
from typing import NamedTuple, Protocol

from monitor.summaries.declare import TABLES
from monitor.summaries.layout import Layout
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series, Table
from monitor.summaries.totals import DeferredSummary, LazySummary, Total, together, too_many

FOREVER = 2**62

_MOST_PIECES = 12


class PieceStore(Protocol):
    """Summaries by number. A dict will do."""

    def __getitem__(self, number: int, /) -> Summary: ...
    def __setitem__(self, number: int, summary: Summary, /) -> None: ...
    def __delitem__(self, number: int, /) -> None: ...


class Span(NamedTuple):
    """The times from `start` up to, but without, `end`."""

    start: int
    end: int = FOREVER

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    def within(self, other: "Span") -> "Span":
        return Span(max(self.start, other.start), min(self.end, other.end))

    @property
    def is_empty(self) -> bool:
        return self.start >= self.end


class Piece(NamedTuple):
    """A stored summary of some of the events in a bucket."""

    span: Span
    rows: int


@dataclass
class HistoryState:
    pieces: dict[int, Piece] = field(default_factory=dict)
    next_piece: int = 0
    trend: Summary = field(default_factory=Summary)
    """The models' counts by bucket, without segments or histograms, for plots over time."""


class History:
    """New events add a piece to their bucket, and pieces merge when that is worth its cost.

    A late label thus writes a few rows, not its whole day. A total is only ever a merge of
    pieces: nothing is subtracted when a bucket leaves a window.
    """

    def __init__(
        self, store: PieceStore, state: HistoryState, kept_as: Callable[[Series], Series]
    ) -> None:
        self.state = state
        self._store, self._kept_as = store, kept_as
        self._unsettled: list[Summary] = []
        self._totals: dict[Span, Total] = {}
        self._recent: dict[tuple[Span, ...], Total] = {}
        """What these totals have yet to be given. It is merged once for all of them."""

    def add(self, summary: Summary, layout: Layout) -> None:
        if summary.rows:
            self._unsettled.append(summary)
        if too_many([own.rows for own in self._unsettled]):
            self.settle(layout)

    def settle(self, layout: Layout) -> None:
        """Moves what was added into the store."""
        if not self._unsettled:
            return
        added, self._unsettled = self._unsettled, []
        self._extend_trend(added, layout)
        layout, buckets = layout.of_pieces, defaultdict(list)
        folded = (summary.folded_before(layout.edges[0]) for summary in added)
        for start, summary in chain.from_iterable(summary.by_bucket() for summary in folded):
            buckets[Span(*layout.bucket(start))].append(summary)
        for span, parts in buckets.items():
            summary = Total(*parts).read()
            self._put(span, summary)
            if held := tuple(own for own in self._totals if own.holds(span)):
                self._recent[held] = self._recent.get(held, Total()).plus(summary)
        self._merge_pieces(layout)

    def put_aside(self, summary: Summary) -> int:
        """Unless it is listed as a piece, it has to be taken back before a save."""
        number = self.state.next_piece
        self._store[number] = summary
        self.state.next_piece += 1
        return number

    def take_back(self, number: int) -> Summary:
        summary = self._store[number]
        del self._store[number]
        return summary

    def edge_before(self, time: int) -> int:
        """The latest time, up to this one, that no stored piece straddles."""
        spans = (piece.span for piece in self.state.pieces.values())
        return min((start for start, end in spans if start < time < end), default=time)

    def first_start_after(self, time: int) -> int:
        starts = (piece.span.start for piece in self.state.pieces.values())
        return min((start for start in starts if start > time), default=FOREVER)

    def totals(self, spans: Iterable[Span]) -> dict[Span, LazySummary]:
        """The settled events of each span. Totals are kept for the next call, to be added to."""
        wanted = sorted(set(spans), key=lambda span: span.end - span.start)
        kept = (*self._totals.values(), *self._recent.values())
        if self._totals.keys() != set(wanted) or self._needs_pooling(*kept):
            self._hand_out_recent()
            for span in wanted:
                if span not in self._totals:
                    self._totals[span] = self._build(span)
            self._totals = {span: self._pooled(self._totals[span]) for span in wanted}
        return {
            span: together([total, *(new for held, new in self._recent.items() if span in held)])
            for span, total in self._totals.items()
        }

    def deferred(
        self, spans: Collection[Span]
    ) -> tuple[dict[Span, LazySummary], dict[Span, LazySummary]]:
        """For a history that no longer changes: the totals, and the same without segments, which
        are nearly all of the cost. Each is made only if it is read."""

        def whole(span: Span, name: str) -> Table:
            return self.totals([*self._totals, span])[span][name]

        @cache
        def of_models(span: Span) -> Total:
            numbers = (n for n, piece in self.state.pieces.items() if span.holds(piece.span))
            return reduce(Total.plus, (self._store[n].without_segments() for n in numbers), Total())

        def own(span: Span, name: str) -> Table:
            return of_models(span)[name]

        return (
            {span: DeferredSummary(partial(whole, span)) for span in spans},
            {span: DeferredSummary(partial(own, span)) for span in spans},
        )

    def _hand_out_recent(self) -> None:
        for held, recent in self._recent.items():
            added = recent.read()
            self._totals |= {s: total.plus(added) for s, total in self._totals.items() if s in held}
        self._recent = {}

    def _needs_pooling(self, *totals: Total) -> bool:
        """Later parts can wait until they have been merged into the first."""
        firsts = (first.series for total in totals for first, *_ in list(total.parts.values()))
        return any(self._kept_as(series) != series for series in set().union(*firsts))

    def _pooled(self, total: Total) -> Total:
        return Total(total.read().pooled(self._kept_as)) if self._needs_pooling(total) else total

    def _build(self, span: Span) -> Total:
        """From the known total inside the span that leaves the least to be read."""
        pieces = {n: piece for n, piece in self.state.pieces.items() if span.holds(piece.span)}

        def outside(known: Span) -> list[int]:
            return [number for number, piece in pieces.items() if not known.holds(piece.span)]

        inside = [known for known in self._totals if span.holds(known)]
        if not inside:
            return self._with_pieces(Total(), pieces)
        best = min(inside, key=lambda known: sum(pieces[n].rows for n in outside(known)))
        return self._with_pieces(Total(self._totals[best].read()), outside(best))

    def _with_pieces(self, total: Total, numbers: Iterable[int]) -> Total:
        for number in numbers:
            total = total.plus(self._store[number].pooled(self._kept_as))
        return total

    def _put(self, span: Span, summary: Summary) -> None:
        self.state.pieces[self.put_aside(summary)] = Piece(span, summary.rows)
        # A total that ends or starts inside this piece can no longer be told from it.
        for total in [total for total in self._totals if _cuts(total, span)]:
            del self._totals[total]

    def _extend_trend(self, added: list[Summary], layout: Layout) -> None:
        counts = (summary.only(name for name in TABLES if TABLES[name].trend) for summary in added)
        totals = (own.without_segments() for own in counts)
        self.state.trend = merge(s.rebucketed(layout.starts) for s in (self.state.trend, *totals))

    def _merge_pieces(self, layout: Layout) -> None:
        pieces = self.state.pieces
        buckets = defaultdict(list)
        for number, piece in pieces.items():
            buckets[Span(*layout.bucket(piece.span.start))].append(number)
        for bucket, numbers in buckets.items():
            if chosen := _worth_merging({number: pieces[number].rows for number in numbers}):
                # A piece made under other windows may be wider than its bucket is now.
                end = max(bucket.end, *(pieces[number].span.end for number in chosen))
                self._put(Span(bucket.start, end), self._with_pieces(Total(), chosen).read())
                for number in chosen:
                    del self._store[number], pieces[number]


def _worth_merging(rows: dict[int, int]) -> list[int]:
    """All of a bucket's pieces once the others outweigh the largest; else those others, if many."""
    largest, *others = sorted(rows, key=rows.__getitem__, reverse=True)
    if others and sum(rows[number] for number in others) >= rows[largest]:
        return [largest, *others]
    return others if len(others) >= _MOST_PIECES else []


def _cuts(total: Span, piece: Span) -> bool:
    return piece.start < total.start < piece.end or piece.start < total.end < piece.end
