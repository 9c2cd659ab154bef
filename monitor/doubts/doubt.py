"""A doubt: evidence against the settings, with the figures and the period that it spoils."""

from collections.abc import Callable
from dataclasses import dataclass, field

from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.time import UNDATED

ALWAYS = Span(UNDATED)


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """It is worked out afresh for each snapshot and never stored, so it clears by itself."""

    model: str
    reason: str
    """The value of a Prometheus label."""
    message: str
    """The evidence, and the setting that would settle it. Plain text."""
    spoils: Fact
    period: Span = ALWAYS
    """The times of the predictions that it concerns."""
    concerns: Callable[[Span], bool] | None = field(default=None, compare=False)
    """Where a window's own events tell whether it is spoiled, and not its overlap with `period`."""
    refuses: bool = False
    """Nothing about the model can be right: it has no windows, and `report` fails."""

    def overlap(self, span: Span) -> int:
        if self.concerns:
            return (span.end - span.start) * self.concerns(span)
        return max(0, min(self.period.end, span.end) - max(self.period.start, span.start))
