"""A report that is saved as a page, with the answers that its reader could otherwise ask for."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from monitor.analysis.compare import CompareQuestion, compare
from monitor.analysis.period import ReportQuestion, period_report
from monitor.analysis.question import PartQuestion, Question
from monitor.analysis.records import Records
from monitor.analysis.timeline import timeline
from monitor.analysis.worst import WorstQuestion, worst
from monitor.errors import InputError
from monitor.outputs.as_json import Json
from monitor.outputs.page import LISTED_VALUES

_OPENED = 3
"""So many of the worst values of a field, and of the latest versions, open to their timelines."""
_MOST_ANSWERS = 100
"""Each reads the ledger once. Past these, the page falls back on what its report has."""


def saved_report(records: Records, period: ReportQuestion) -> Json:
    """With `answers`, each as its route, its parameters and what it gave."""
    report = period_report(records, period)
    answers: list[tuple[str, Json, Json]] = []

    def ask(of: Callable[[Records, Any], Json], kind: type[Question], **asked: object) -> Json:
        route = of.__name__
        if len(answers) < _MOST_ANSWERS and (route, asked) not in (own[:2] for own in answers):
            with suppress(InputError):  # Such as no ledger, or no timestamps.
                question = kind.of({"from": period.start, "to": period.end} | asked)
                answers.append((route, asked, of(records, question)))
                return answers[-1][2]
        return {}

    binary = [name for name, own in report["models"].items() if own["task"] == "binary"]
    parts = [
        {"model": incident["model"], "field": field, "value": value}
        for incident in reversed(report["incidents"])
        for own in (*incident["causes"], *incident["episodes"])
        for field, value in (own["segment"] or {}).items()
    ]
    for model in binary:
        for field in records.snapshot.config.segments:
            ranking = ask(worst, WorstQuestion, model=model, field=field, limit=LISTED_VALUES)
            rows = ranking.get("rows", [])
            sure = (row["value"] for row in rows[:_OPENED] if row["excess_loss_at_least"])
            parts += ({"model": model, "field": field, "value": value} for value in sure)
    for model in binary:
        versions = report["models"][model].get("versions", ())
        names = [own["version"] for own in versions if own["first_seen"]]
        parts += ({"model": model, "version": name} for name in names[-_OPENED:])
        if len(names) > 1:
            ask(compare, CompareQuestion, a=f"{model}@{names[-2]}", b=f"{model}@{names[-1]}")
        if model != binary[0]:
            ask(compare, CompareQuestion, a=binary[0], b=model)
    for part in parts:
        ask(timeline, PartQuestion, **part)
    return report | {"answers": answers}
