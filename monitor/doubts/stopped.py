"""Labels of one kind that have stopped coming. `labels/gaps.py` finds them."""

from collections.abc import Iterator

from monitor.doubts.checks import Context, Grounds, check
from monitor.metrics.fact import Fact
from monitor.summaries.history import FOREVER, Span
from monitor.time import format_time

_RESEND = "Check the job that sends them, and that their ids still match. Late ones still count."


def _findings(context: Context, kind: str, what: str, advice: str = _RESEND) -> Iterator[Grounds]:
    for gap in context.progress.gaps_of(context.model):
        if gap.kind == kind and gap.overdue and gap.missing:
            since = format_time(gap.start)
            when = f"from {since} to {format_time(gap.end)}" if gap.end else f"since {since}"
            period = Span(gap.start - (context.progress.maturity or 0), gap.end or FOREVER)
            yield Grounds(f"About {gap.missing:,} {what} {when}. {advice}", period)


@check(Fact.MISSES)
def misses_stopped(context: Context) -> Iterator[Grounds]:
    """Reports of missed frauds stopped coming, and a better model does not explain it."""
    return _findings(context, "misses", "reports of missed fraud have failed to come")


@check(Fact.CATCHES | Fact.FALSE_ALARMS)
def catches_stopped(context: Context) -> Iterator[Grounds]:
    """Flagged events stopped being confirmed as fraud, and a worse model does not explain it."""
    return _findings(context, "catches", "confirmations of caught fraud have failed to come")


@check(Fact.FALSE_ALARMS)
def false_alarms_stopped(context: Context) -> Iterator[Grounds]:
    """Flagged events stopped being cleared as legitimate, though as many are flagged."""
    return _findings(context, "false_alarms", "verdicts that clear a flag have failed to come")


@check(Fact.LABELS)
def labels_unmatched(context: Context) -> Iterator[Grounds]:
    """More labels match no prediction than before, and the model's own are as many fewer."""
    advice = "See that fields.id and labels.fields.id still hold the same id, written the same way."
    return _findings(
        context, "unmatched", "more fraud labels than usual found no prediction", advice
    )
