"""The selectors, variables and small panels that several dashboards share.

Queries read one replica, `$instance`: a maximum over two would mix the points of their curves.
"""

from collections.abc import Callable

from deploy.generate.panels import (
    COUNT,
    DATE,
    NUMBER,
    SHARE,
    Json,
    Line,
    Query,
    Style,
    graph,
    stat,
    variable,
)

INSTANCE = variable("instance", "Monitor", "monitor_model_info", "instance")
FALSE_POSITIVE_RATE, RECALL = ("False positive rate", SHARE), ("Recall", SHARE)
THRESHOLD = ("Threshold", NUMBER)

_CHOSEN = {"model": "$model", "window": "$window"}
_WORST = {
    "recall": "_lower",
    "precision": "_lower",
    "false_positive_rate": "_upper",
    "cost": "_upper",
}
_LOOKS: dict[str, tuple[Style, str]] = {
    "final": ("plain", "blue"),
    "projected": ("dashed", "orange"),
}


def series(name: str, /, **labels: str) -> str:
    """A label's value that starts with ~ is a pattern, and one with ! is what it must not be."""
    matchers = (f'{key}="{value}"' for key, value in ({"instance": "$instance"} | labels).items())
    return f"monitor_{name}{{{', '.join(matchers)}}}".replace('="~', '=~"').replace('="!', '!="')


def gauge(name: str, /, basis: str = "final", **labels: str) -> str:
    """A figure of the chosen model and window."""
    return series(name, **_CHOSEN | {"basis": basis} | labels)


def latest(name: str, **labels: str) -> str:
    """A figure that needs no labels. With prompt labels, the final window is what ends now."""
    current, final = gauge(name, "current", **labels), gauge(name, **labels)
    late = series("window_end_timestamp_seconds", model="$model", basis="current")
    return f"{current} or ({final} unless on () {late})"


def model(task: str, name: str = "model", default: str = "champion", **labels: str) -> Json:
    """Where no model has the default's name, Grafana takes the first."""
    return variable(name, name.title(), series("model_info", task=task, **labels), "model", default)


def window(model: str = "$model") -> Json:
    windows = series("window_end_timestamp_seconds", model=model, basis="final")
    return variable("window", "Window", windows, "window", "7d")


def firing(model: str = "$model") -> str:
    return series("alert", model=model) + " == 1"


def window_end(*, hidden: bool = False, model: str = "$model") -> Query:
    expression = gauge("window_end_timestamp_seconds", model=model) + " * 1000"
    return Query("Final up to", expression, DATE, "hidden" if hidden else "plain", "text")


def span(width: int = 6) -> Json:
    return stat(
        "Window",
        "The predictions that this dashboard's final figures cover. With late labels the window "
        "ends in the past, at the last time whose labels are all in.",
        Query("From", gauge("window_start_timestamp_seconds") + " * 1000", DATE),
        window_end(),
        Query("Events", gauge("events"), COUNT),
        width=width,
    )


def estimate(name: str, basis: str, unit: str = SHARE) -> list[Query]:
    """A figure and its 95% interval or, with declines, its bounds."""
    return [
        Query(basis.title(), gauge(name, basis), unit),
        Query("95% from", gauge(f"{name}_interval_lower", basis), unit),
        Query("95% to", gauge(f"{name}_interval_upper", basis), unit),
        *(bounds("With declines", name, unit) if basis == "final" else ()),
    ]


def bounds(title: str, name: str, unit: str, of: Callable[[str], str] = gauge) -> list[Query]:
    """What stands in for a figure where declines get no label."""
    ends = {"at least": "lower", "at most": "upper"}
    return [Query(f"{title}, {word}", of(f"{name}_bounds_{ends[word]}"), unit) for word in ends]


def money(title: str, name: str, of: Callable[[str], str] = gauge) -> Query:
    return Query(title, f"round({of(name)})", COUNT)


def rank(expression: str) -> Query:
    """A table is sorted by it, rising, and does not show it."""
    return Query("Rank", expression, style="hidden")


def over_time(title: str, description: str, name: str, unit: str = SHARE) -> Json:
    """The final and the projected figure, each with its interval."""
    lines = []
    for basis, (style, color) in _LOOKS.items():
        value, *ends = estimate(name, basis, unit)
        lines.append(Query(value.name, value.expression, unit, style, color))
        lines += [
            Query(f"{value.name}, {b.name}", b.expression, unit, "bound", color) for b in ends
        ]
    description += (
        " Blue is final, for the window that ends on the date in the legend. Orange is projected "
        "from the labels so far, for the window that ends now. Dots are 95% intervals, or bounds."
    )
    return graph(title, description, *lines, window_end(hidden=True), width=8)


def curve(name: str, x: str, y: str, **labels: str) -> list[Line]:
    """The curve, and its worst case, which stands in for it with declines."""

    def axis(figure: str, end: str = "") -> str:
        return gauge(f"curve_{figure}{end}", **labels)

    worst_x, worst_y = (axis(own, _WORST.get(own, "")) for own in (x, y))
    return [Line(name, axis(x), axis(y)), Line(f"{name}, at worst", worst_x, worst_y)]


def marked(line: Line, worst: Line) -> list[Line]:
    """A curve, with its points at the threshold in force and at the cheapest one."""
    thresholds = gauge("curve_threshold")
    in_force = f"bottomk(1, {thresholds} >= scalar({series('threshold', model='$model')}))"
    best = f"{thresholds} == scalar({gauge('best_threshold')})"
    x, y = f"{line.x} or {worst.x}", f"({line.y}) or ({worst.y})"
    points = {"In force": in_force, "Best": best}
    marks = (Line(name, x, f"({y}) and on (point) ({at})", "points") for name, at in points.items())
    return [line, *marks, worst]
