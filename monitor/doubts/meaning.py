"""Figures that were counted under settings which have changed since."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from monitor.config.settings import Config, Task
from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.withholding import MATERIAL
from monitor.events.batch import Truth
from monitor.events.policy import Policy
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.summaries.layout import Layout
from monitor.summaries.table import Series, Table
from monitor.summaries.windows import ALL
from monitor.time import DAY, format_time

STALE_LABELS = "how labels are read"
"""Stands for a setting in a `Change`, while the ledger holds labels of an earlier reading."""


class Change(NamedTuple):
    """A setting under which the predictions of a period were counted, and what it is now."""

    setting: str
    old: Any
    new: Any
    period: Span
    rebuilds: bool = False
    """The ledger can redo some of the period."""


@check(Fact.EVENTS, tasks=("binary", "regression", "multiclass"))
def meaning_changed(context: Context) -> Iterable[Grounds]:
    """Earlier events were counted under a setting that has changed since, such as the threshold."""
    return context.outdated


def outdated_by(
    changes: Iterable[Change], model: str, task: Task, config: Config, outcomes: Table
) -> Iterator[Grounds]:
    """`outcomes` is the trend's table."""
    for change in changes:
        if spoils := spoiled_by(change, model, task, config, outcomes):
            yield Grounds(_message(change, model), change.period, spoils)


def left_behind(
    findings: Sequence[Grounds], windows: Iterable[Mapping[str, Span]], life: Span, layout: Layout
) -> tuple[list[Grounds], int]:
    """The findings that a sized window can still hold, and the start of an `all` without the
    others. A period that is too short to move its figures is not worth cutting `all` for."""
    starts = (
        min(span.end, life.end) - DAY if name == ALL else span.start
        for spans in windows
        for name, span in spans.items()
    )
    reach, standing, past = min(starts, default=life.start), [], []
    for finding in findings:
        # A midnight stays the edge of a bucket as buckets grow.
        edge = layout.bucket((finding.period.end - 1) // DAY * DAY + DAY - 1)[1]
        if edge <= reach:
            past.append((edge, finding.period.end - finding.period.start))
        else:
            standing.append(finding)
    matters = sum(length for _, length in past) > MATERIAL * (life.end - life.start)
    return standing, max(past)[0] if past and matters else life.start


def spoiled_by(change: Change, model: str, task: Task, config: Config, outcomes: Table) -> Fact:
    if task != "binary":
        return Fact.EVENTS if change.setting.endswith((".prediction", ".actual")) else Fact.NONE
    own = outcomes.renamed(lambda series: series if series == Series(model) else None)
    start, end = change.period
    # A bucket may have begun up to a day before the period, or hold all of the distant past.
    first = own["bucket"][own["bucket"] <= start].max(initial=-(2**63)) if own else start
    if not (rows := own and own.take((own["bucket"] >= first) & (own["bucket"] < end))):
        return Fact.NONE
    decided, by_threshold = rows["decided"].any(), rows["events"].sum() > rows["decided"].sum()
    flags = Fact.DECISIONS
    match change.setting:
        case "threshold":
            return flags if by_threshold else Fact.NONE
        case "flagged_values":
            # The first release did not count decisions. Words for them say that there were some.
            return flags if decided or (change.old and not outcomes["decided"].any()) else Fact.NONE
        case "decisions":
            # A word that is added was rejected until then, and is in no figure.
            only_added = change.old and change.old.items() <= change.new.items()
            return (
                flags
                if not only_added and (decided or config.for_model(model).shadow)
                else Fact.NONE
            )
        case "shadow":
            stops = Policy.of(config).stops_flagged
            return flags if decided or change.old or stops else Fact.NONE
        case "fields.decision":
            goes_on_without = own["bucket"].max() >= end and not own["decided"].any()
            return Fact.NONE if goes_on_without else flags
        case "fields.score" | "multiply.score":
            scores = Fact.SCORES if rows["scored"].any() else Fact.NONE
            return scores | flags if by_threshold else scores
        case "positive_label" | "negative_label":
            return flags if decided and not Policy.of(config).rules else Fact.TRUTHS
        case "rates":
            return Fact.AMOUNTS
        case "fields.amount" | "multiply.amount":
            return Fact.AMOUNTS if rows["amount"].any() else Fact.NONE
        case "labels.flagged":
            return Fact.FLAGGED if rows["flagged"].any() else Fact.NONE
        case "labels":
            silent = rows["events"][rows["truth"] > Truth.FRAUD].sum() > 0
            misread = change.old or change.rebuilds or Policy.of(config) != Policy()
            return Fact.TRUTHS if silent and misread else Fact.NONE
        case setting if setting.startswith(("fields.label", "labels.", STALE_LABELS)):
            return Fact.TRUTHS
    return Fact.NONE


def _message(change: Change, model: str) -> str:
    old, new = (json.dumps(value, ensure_ascii=False) for value in (change.old, change.new))
    until = format_time(change.period.end - 1)
    if change.setting == STALE_LABELS:
        return (
            f"{change.old} labels still stand as they were read before {change.new} changed. They "
            "are replaced as their topic is read anew: load those that it no longer has with "
            "`monitor backfill --labels`. Then stop the monitor and run `monitor rebuild`."
        )
    remedy = (
        "Stop the monitor and run `monitor rebuild` to count them anew from the ledger."
        if change.rebuilds
        else "No ledger holds what `monitor rebuild` would need. Change the setting back, read the "
        "topic into a new state_dir, or wait: this clears once they have left every window."
    )
    return (
        f"The events of model {model!r} up to {until} were counted with {change.setting} = {old}, "
        f"which is now {new}. {remedy}"
    )
