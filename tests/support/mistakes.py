"""The mistakes in a ledger that has no engine beside it."""

from types import SimpleNamespace

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.analysis.mistakes import MistakesQuestion, find
from monitor.summaries.history import Span
from monitor.time import UNDATED


def mistakes(ledger, kind, first, last, *, mature_until=UNDATED, segment=(), limit=9_999, **more):
    more |= dict(zip(("field", "value"), segment, strict=False))
    asked = MistakesQuestion.of({"kind": kind, "limit": limit} | more)
    found = find(LedgerSnapshot(ledger), asked, Span(first, last + 1), mature_until, [])
    return [SimpleNamespace(**row) for row in found["rows"]]
