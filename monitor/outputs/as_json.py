"""Figures and periods as JSON, for the report and for the answer to every question."""

import math
from collections.abc import Collection
from typing import Any

from monitor.arrays import Floats
from monitor.config.settings import Task
from monitor.doubts.withholding import doubted
from monitor.engine.snapshot import Snapshot
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Unit
from monitor.metrics.task_view import TaskView, Value
from monitor.metrics.tasks import TASKS
from monitor.summaries.history import FOREVER, Span
from monitor.time import UNDATED, format_time

Json = dict[str, Any]


def ends(span: Span) -> Json:
    """Null for an end that is open, or is that of events with no time."""
    start, end = (format_time(time) if UNDATED + 1 < time < FOREVER else None for time in span)
    return {"start": start, "end": end}


def explained(figures: Json, span: Span, snapshot: Snapshot, model: str) -> Json:
    """With `withheld`, which tells a figure that is in doubt from one that is undefined."""
    in_doubt = doubted(snapshot.doubts, model, span)
    withheld = {
        key: doubt.reason
        for doubt in snapshot.doubts
        if doubt.model == model and doubt.overlap(span)
        for key, facts in TASKS[snapshot.tasks[model]].catalogue.facts.items()
        if figures.get(key, 0) is None and in_doubt & doubt.spoils & (facts | Fact.EVENTS)
    }
    return figures | {"withheld": withheld} if withheld else figures


def figures_of(
    task: Task, view: TaskView, points: int = 0, names: Collection[str] = ()
) -> list[Json]:
    """For each of the view's series: all figures, or those that are named."""
    catalogue = TASKS[task].catalogue
    results: list[Json] = [{} for _ in view.series]
    for figure in catalogue.figures.values():
        for labels, value in figure.values(view) if not names or figure.name in names else ():
            *parents, key = (part.format(**labels) for part in figure.path.split("."))
            for place, own in zip(results, plain(value, figure.unit), strict=True):
                for parent in parents:
                    place = place.setdefault(parent, {})
                place[key] = own
    for index, result in enumerate(results if points else ()):
        for plot in catalogue.plots.values():
            if view.offers(plot.rests_on):
                columns = plot.points(view, index, points)
                result[plot.name] = columns and {k: _numbers(v) for k, v in columns.items()}
    return results


def plain(value: Value, unit: Unit) -> list[Any]:
    if isinstance(value, tuple):
        pairs = zip(*map(_numbers, value), strict=True)
        return [None if None in pair else list(pair) for pair in pairs]
    numbers = _numbers(value)
    if unit == "flag":
        return [None if number is None else bool(number) for number in numbers]
    if unit in ("count", "weight", "money"):
        return [
            int(n) if n is not None and n.is_integer() and abs(n) < 2**53 else n for n in numbers
        ]
    return numbers


def _numbers(values: Floats) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in values.tolist()]
