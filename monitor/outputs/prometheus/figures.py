"""The gauges of each model's windows, in as much detail as one scrape has room for."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from monitor.arrays import Floats
from monitor.engine.snapshot import Basis, Snapshot
from monitor.labels.projection import Outlook
from monitor.limits import MAX_SERIES
from monitor.metrics.binary import BINARY
from monitor.metrics.figures import Figure
from monitor.metrics.task_view import TaskView, Value
from monitor.metrics.window import Window
from monitor.outputs.pooling import traffic, with_pooled_segments
from monitor.outputs.prometheus.families import Families, LabelSet, label_set, seconds
from monitor.summaries.table import Series

CURVE_POINTS = 30
LATEST_VERSIONS = 3
"""Of those with events in a window: a release, its predecessor and a canary."""

_PROJECTED = ("recall", "precision", "cost_per_event")
_GAUGES_PER_SEGMENT: dict[Basis, int] = {"final": 8, "current": 2}
_MATRIX_CELLS = 400
_KEPT_FOR_THE_PROCESS = 500
"""Its own series, and those that say what was shed."""
_KEPT_FOR_CURVES = MAX_SERIES // 10
"""So that many segments do not cost the busiest models their curves."""


class _Whole(NamedTuple):
    """A model's series, but for those of its segments."""

    headline: Families
    """The figures that segments have too, with their intervals, bounds and projections."""
    figures: Families
    curves: Families


def add_figures(families: Families, snapshot: Snapshot) -> None:
    """Detail by detail, and the busiest model first. A model has all of a detail, or none."""
    events = traffic(snapshot)
    models = sorted(snapshot.tasks, key=lambda model: -events[Series(model)])
    room = MAX_SERIES - _KEPT_FOR_THE_PROCESS - len(snapshot.progress.positions)
    shed: set[tuple[str, str]] = set()

    def admit(detail: str, parts: Iterable[Families]) -> None:
        for rank, part in enumerate(parts):
            if part.series and families.series + part.series > room:
                shed.update((model, detail) for model in models[rank:])
                return
            families.extend(part)

    wholes: list[_Whole] = []
    for model in models:
        # Curves take the longest, so those that cannot fit are not worked out.
        fits = sum(part.series for whole in wholes for part in whole) < room
        wholes.append(_whole(snapshot, model, with_curves=fits))
        shed.update([] if fits else [(model, "curves")])
    admit("headline", (whole.headline for whole in wholes))
    admit("figures", (whole.figures for whole in wholes))
    admit("versions", (_versions(snapshot, model) for model in models))
    spare = max(room - families.series - _KEPT_FOR_CURVES, 0)
    most = spare // max(
        sum(n * snapshot.most_windows(b) for b, n in _GAUGES_PER_SEGMENT.items()), 1
    )
    while True:
        shown, pooled = with_pooled_segments(snapshot, events, most)
        if (segments := _segments(shown)).series <= spare:
            break
        most //= 2  # With bounds, a segment has more gauges.
    families.extend(segments)
    shed.update((model, "segments") for model in pooled)
    admit("curves", (whole.curves for whole in wholes))
    help = "1 if the scrape has no room for all of this detail of the model."
    for model, detail in sorted(shed):
        families.add("detail_shed", help, 1, model=model, detail=detail)


def _windows(snapshot: Snapshot, model: str) -> Iterator[tuple[Window, dict[str, str]]]:
    for basis, name, window in snapshot.windows(model):
        if not window.is_empty:
            yield window, {"model": model, "window": name, "basis": basis}


def _add_span(families: Families, start: int, end: int, labels: dict[str, str]) -> None:
    for edge, time in ("start", start), ("end", end):
        name, help = f"window_{edge}_timestamp_seconds", f"The {edge} of the window, in event time."
        families.add(name, help, seconds(time), **labels)


def _whole(snapshot: Snapshot, model: str, *, with_curves: bool) -> _Whole:
    headline, rest, curves = whole = _Whole(Families(), Families(), Families())
    for window, labels in _windows(snapshot, model):
        _add_span(headline, window.start, window.end, labels)
        view, figures = window.whole(), window.catalogue.figures
        for figure in figures.values():
            main = figures.get(figure.name.removesuffix("_interval").removesuffix("_bounds"))
            part, values = headline if main and main.per_segment else rest, [*figure.values(view)]
            # A large confusion matrix is in the JSON report alone: part of one would mislead.
            for by, value in values if len(values) <= _MATRIX_CELLS else ():
                for name, numbers in _gauges(figure, value):
                    part.add(name, figure.help, numbers[0], **labels, **by)
        points = [label_set(**labels, point=str(point)) for point in range(CURVE_POINTS)]
        for plot in window.catalogue.plots.values() if with_curves else ():
            columns = plot.points(view, 0, CURVE_POINTS) or {}
            for column in (column for column in plot.gauges if column in columns):
                curves.add_each(f"{plot.name}_{column}", plot.help, columns[column], points)
    if model in snapshot.outlook:
        _add_outlook(headline, model, snapshot.outlook[model])
    return whole


def _segments(snapshot: Snapshot) -> Families:
    families = Families()
    for window, labels in (own for model in snapshot.tasks for own in _windows(snapshot, model)):
        if view := window.by_segment():
            each = [label_set(**labels, field=own.field, value=own.value) for own in view.series]
            _add_breakdown(families, "segment", window, view, each)
    return families


def _versions(snapshot: Snapshot, model: str) -> Families:
    families, lives = Families(), snapshot.versions.get(model, {})
    versions = dict(sorted(lives.items(), key=lambda own: own[1].end, reverse=True))
    for version, life in [*versions.items()][:LATEST_VERSIONS]:
        name, help = "version_first_seen_timestamp_seconds", "The time of a version's first event."
        families.add(name, help, seconds(life.start), model=model, version=version)
    for window, labels in _windows(snapshot, model) if versions else ():
        if view := window.by_version(versions, LATEST_VERSIONS):
            each = [label_set(**labels, version=series.value) for series in view.series]
            _add_breakdown(families, "version", window, view, each)
    return families


def _add_breakdown(
    families: Families, prefix: str, window: Window, view: TaskView, labels: list[LabelSet]
) -> None:
    for figure in window.catalogue.figures.values():
        for _, value in figure.values(view) if figure.per_segment else ():
            for name, numbers in _gauges(figure, value):
                families.add_each(f"{prefix}_{name}", figure.help, numbers, labels)


def _gauges(figure: Figure, value: Value) -> Iterator[tuple[str, Floats]]:
    if isinstance(value, tuple):
        yield f"{figure.name}_lower", value[0]
        yield f"{figure.name}_upper", value[1]
    else:
        yield figure.name, value


def _add_outlook(families: Families, model: str, outlook: Outlook) -> None:
    for window, projection in outlook.projected.items():
        labels = {"model": model, "window": window, "basis": "projected"}
        _add_span(families, projection.start, projection.end, labels)
        for name in (f"{name}{suffix}" for name in _PROJECTED for suffix in ("", "_interval")):
            if (value := getattr(projection, name)) is not None:
                figure = BINARY.figures[name]
                for gauge, number in _gauges(figure, value):
                    families.add(gauge, figure.help, float(number), **labels)
    for frauds in ("caught", "missed"):
        for window, shares in outlook.coverage.items():
            help = "The share of the window's fraud labels that has arrived."
            share = getattr(shares, frauds)
            families.add("label_coverage", help, share, model=model, window=window, frauds=frauds)
        for age, shares in outlook.curve.items():
            help = "The share of fraud labels that arrives within an age."
            families.add(
                "label_delay", help, getattr(shares, frauds), model=model, age=age, frauds=frauds
            )
