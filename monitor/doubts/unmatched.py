"""Labels and predictions that do not meet. Where silence is legitimate, that is good news."""

from collections.abc import Iterator

from monitor.doubts.checks import Context, Grounds, check
from monitor.events.reasons import BIASING_SHARE, HANDFUL
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.time import UNDATED, format_time

_LEAST_MATCHED = 0.01


@check(Fact.LABELS, refuses=True)
def labels_match_nothing(context: Context) -> Iterator[Grounds]:
    """Hardly any label has ever matched a prediction."""
    ledger, mature = context.ledger, context.first_seen <= context.progress.mature_until
    if not (ledger and mature and context.policy.silence_is_legit):
        return
    matched = ledger.labels - ledger.unmatched_labels
    if ledger.labels > HANDFUL and matched < _LEAST_MATCHED * ledger.labels:
        yield Grounds(
            f"Hardly any label matches a prediction, so model {context.model!r} would seem to have "
            "had no fraud. Name the fields that hold the same id in both, with "
            "--set fields.id=NAME --set labels.fields.id=NAME"
        )


@check(Fact.LABELS)
def labels_began_late(context: Context) -> Iterator[Grounds]:
    """The first predictions lack labels, since the labels that were read begin after them."""
    if until := context.progress.labelled_from.get(context.model):
        time = format_time(until)
        yield Grounds(
            f"The labels, or one kind of them, begin at about {time}. Earlier predictions have far "
            "fewer frauds than later ones, so the rest would pass for legitimate. Add the earlier "
            f"labels, or leave those predictions out with --from {time}",
            Span(UNDATED, until),
        )


@check(Fact.EVENTS)
def ids_not_unique(context: Context) -> Iterator[Grounds]:
    """With `labels`, a tenth of the predictions share an id with one of another time and score."""
    if (ledger := context.ledger) and (lost := ledger.clashing_predictions) > HANDFUL:
        every = lost + ledger.predictions
        if lost / every >= BIASING_SHARE:
            yield Grounds(
                f"{lost:,} of {every:,} predictions have the id of an earlier one, but another "
                "time and score. They were taken for repeats, and left out. Name the field that "
                "tells transactions apart with --set fields.id=NAME, in a new state_dir."
            )
