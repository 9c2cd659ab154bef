"""One window in detail: further thresholds, classes and segments."""

from collections.abc import Iterator

from monitor.config.settings import Task
from monitor.metrics.binary import BINARY
from monitor.metrics.binary.decisions import ALONE
from monitor.outputs.as_json import Json
from monitor.outputs.formats import moment, number
from monitor.outputs.glossary import DECISION_COLUMNS, SEGMENT_COLUMNS, title
from monitor.outputs.terminal.layout import Grid
from monitor.outputs.terminal.windows import cells, only_bounds
from monitor.summaries.windows import ALL

_MOST_SEGMENTS = 10
_MOST_CLASSES = 12
"""With more, the confusion matrix is left to the page and the JSON."""
_SCORES = ("precision", "recall", "f1")


def breakdowns(task: Task, window: Json) -> Iterator[Grid]:
    if "decisions" in window:
        yield decisions("By decision (window all)", "Decision", window["decisions"])
    if "model_alone" in window:
        yield _model_alone(window)
    if window.get("thresholds"):
        yield _thresholds(window["thresholds"])
    if any(own["support"] for own in window.get("classes", {}).values()):
        yield _classes(window)
    if window.get("confusion") and len(window["classes"]) <= _MOST_CLASSES:
        yield _confusion(window)
    for field, segments in window["segments"].items():
        if segments:
            yield _segments(task, field, window)


def versions(model: Json) -> Grid:
    """The latest first. One with no final figures yet has its current ones, and says so."""
    blocked = only_bounds(model["windows"].get(ALL, {}))
    keys = SEGMENT_COLUMNS["blocked" if blocked else model["task"]].figures
    shown, rows = model["versions"][::-1], []
    for own in shown[:_MOST_SEGMENTS]:
        figures = (own["windows"] or own.get("current", {})).get(ALL, {})
        name = own["version"] if own["windows"] else f"{own['version']} (not final)"
        since = moment(own["first_seen"]).partition(" ")[0]
        rows.append([name, since, *cells(model["task"], keys, figures)])
    part = f"{len(rows)} of {len(shown)}, " if len(rows) < len(shown) else ""
    return Grid(
        f"By version, latest first ({part}window all)", ["Version", "Since", *_header(keys)], rows
    )


def _header(keys: tuple[str, ...]) -> list[str]:
    return ["95% interval" if key.endswith("_interval") else title(key) for key in keys]


def decisions(caption: str, heading: str, figures: Json) -> Grid:
    declared = {key: BINARY.figures[f"decision_{key}"] for key in DECISION_COLUMNS}
    rows = [
        [name, *(number(own.get(key), figure.unit) for key, figure in declared.items())]
        for name, own in figures.items()
    ]
    return Grid(caption, [heading, *(title(figure.name) for figure in declared.values())], rows)


def _model_alone(window: Json) -> Grid:
    alone = window["model_alone"]
    sides = {"Production": window, f"Model alone, from {alone['threshold']:.15g}": alone}
    rows = [[name, *cells("binary", ALONE, own)] for name, own in sides.items()]
    caption = "Production, and the model alone (window all)"
    return Grid(caption, ["Decided by", *map(title, ALONE)], rows)


def _thresholds(thresholds: Json) -> Grid:
    rows = [
        [name, number(at["precision"]), number(at["recall"])] for name, at in thresholds.items()
    ]
    return Grid("Further thresholds (window all)", ["Threshold", "Precision", "Recall"], rows)


def _classes(window: Json) -> Grid:
    rows = [
        [name, *(number(own[key]) for key in _SCORES), number(own["support"], "weight")]
        for name, own in window["classes"].items()
    ]
    averages = [
        [f"{title(kind)} average", *(number(window[f"{kind}_{key}"]) for key in _SCORES), ""]
        for kind in ("macro", "weighted")
    ]
    header = ["Class", *map(title, _SCORES), "Support"]
    return Grid("By class (window all)", header, [*rows, [], *averages])


def _confusion(window: Json) -> Grid:
    names, weights = list(window["classes"]), window["confusion"]
    rows = [
        [actual, *(number(weights.get(actual, {}).get(name, 0), "weight") for name in names)]
        for actual in names
    ]
    return Grid("Actual class down, predicted across (window all)", ["Actual", *names], rows)


def _segments(task: Task, field: str, window: Json) -> Grid:
    keys, worst, sign = SEGMENT_COLUMNS["blocked" if only_bounds(window) else task]
    withheld = {"withheld": window.get("withheld", {})}
    segments = {name: own | withheld for name, own in window["segments"][field].items()}

    def badness(name: str) -> tuple[bool, float, float]:
        own, usual = segments[name], window.get(worst)
        if worst == "cost_per_event" and own["cost_per_event_interval"] and usual is not None:
            labelled = sum(own[k] for k in ("tp", "fp", "fn", "tn"))
            least = own["cost_per_event_interval"][0]
            return True, max(least - usual, 0) * labelled, (own[worst] - usual) * labelled
        return own[worst] is not None, 0, sign * (own[worst] or 0)

    names = sorted(segments, key=badness, reverse=True)[:_MOST_SEGMENTS]
    rows = [[name, *cells(task, keys, segments[name])] for name in names]
    shown = f"{len(names)} of {len(segments)}, " if len(names) < len(segments) else ""
    ranking = "Excess cost beyond chance" if worst == "cost_per_event" else title(worst)
    caption = f"By {field}, worst first: {ranking} ({shown}window all)"
    return Grid(caption, [field, *_header(keys)], rows)
