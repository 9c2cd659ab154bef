"""Which facts the doubts put in question for a period, and a projection without those."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monitor.doubts.doubt import Doubt
from monitor.events.progress import Dip, Misses
from monitor.labels.projection import Outlook, Projection
from monitor.metrics.binary import BINARY
from monitor.metrics.fact import Fact
from monitor.summaries.history import FOREVER, Span
from monitor.time import UNDATED

MATERIAL = 0.01
"""Doubts about less of a period than this move its figures by less than their noise."""


def doubted(doubts: Sequence[Doubt], model: str, span: Span, began: int = UNDATED) -> Fact:
    # One event from 1970 must not make every period a small part of `all`.
    span = Span(began, span.end) if span.start < began < span.end else span
    overlaps = [(doubt.spoils, doubt.overlap(span)) for doubt in doubts if doubt.model == model]
    facts = Fact.NONE
    for fact in Fact if overlaps else ():
        overlap = sum(length for spoils, length in overlaps if fact in spoils)
        if overlap > MATERIAL * (span.end - span.start):
            facts |= fact
    return facts


def former_misses(dips: Sequence[Dip], span: Span) -> Misses:
    """The most of any dip that the period has a part in."""
    met = (own.former for own in dips if own.start < span.end and span.start < (own.end or FOREVER))
    return Misses(*map(max, zip(*met, strict=True)))


def without_doubted(
    outlook: Outlook, doubts: Sequence[Doubt], model: str, dips: Sequence[Dip]
) -> Outlook:
    def known(projection: Projection) -> Projection:
        span = Span(projection.start, projection.end)
        facts = doubted(doubts, model, span)
        withheld: dict[str, Any] = {
            name: None
            for name, figure in BINARY.figures.items()
            if hasattr(projection, name) and facts & (figure.facts | Fact.EVENTS)
        }
        return replace(projection.allowing_for(former_misses(dips, span)), **withheld)

    projected = {name: known(each) for name, each in outlook.projected.items()}
    left = {n: p for n, p in projected.items() if p.recall_interval or p.precision_interval}
    return replace(outlook, projected=left)
