"""The table of figures, with a column for each window."""

from collections.abc import Iterable, Iterator

from monitor.config.settings import Task
from monitor.metrics.figures import Catalogue
from monitor.metrics.tasks import TASKS
from monitor.outputs.as_json import Json
from monitor.outputs.formats import UNDEFINED, moment, number, score
from monitor.outputs.glossary import WITHOUT_LABELS, title
from monitor.outputs.terminal.layout import Grid

_GROUPS = (
    ("events", "unlabelled", "fraud_rate", "flag_rate", "mean_score"),
    ("tp", "fn", "fp", "tn"),
    (
        "recall",
        "recall_estimate",
        "precision",
        "card_precision",
        "amount_recall",
        "f1",
        "false_positive_rate",
    ),
    ("accuracy", "baseline_accuracy", "macro_f1", "mcc"),
    ("roc_auc", "average_precision", "brier", "log_loss"),
    ("cost", "cost_per_event", "savings", "best_threshold", "best_cost", "best_flag_rate"),
    ("mae", "mse", "rmse", "r2", "bias"),
)
_ONLY_IF_ANY = ("unlabelled", "recall_estimate", "amount_recall")
_FROM_HISTOGRAM = ("roc_auc", "average_precision")


def by_window(caption: str, model: Json, windows: Json) -> Grid:
    catalogue = TASKS[model["task"]].catalogue
    # The longest come first: they say most, and the rest may need a second table.
    names, columns = list(windows)[::-1], list(windows.values())[::-1]
    groups = [_ends(columns)]
    groups += [[row for key in keys for row in _rows(catalogue, key, columns)] for keys in _GROUPS]
    rows = [row for group in groups if group for row in ([], *group)][1:]
    return Grid(caption, ["Window", *names], rows)


def current(caption: str, windows: Json) -> Grid:
    """Few figures and many windows, so each window is a row."""
    rows = [
        [name, moment(own["start"]), moment(own["end"]), *cells("binary", WITHOUT_LABELS, own)]
        for name, own in reversed(windows.items())
    ]
    return Grid(caption, ["Window", "From", "To", *map(title, WITHOUT_LABELS)], rows)


def only_bounds(window: Json) -> bool:
    """Whether blocked traffic hides the figures."""
    return bool(window.get("recall_bounds")) and window["recall"] is None


def _cell(catalogue: Catalogue, key: str, window: Json) -> str:
    value = window.get(key)
    if key in window.get("withheld", ()):
        return "withheld"
    if key == "best_threshold":
        return "flag none" if value is None and window["best_cost"] is not None else score(value)
    unit = catalogue.figures[key].unit if key in catalogue.figures else "weight"
    incomplete = unit == "money" and value is not None and window.get("cost_incomplete")
    return number(value, unit) + ("*" if incomplete else "")


def cells(task: Task, keys: Iterable[str], figures: Json) -> Iterator[str]:
    """Each figure, or where only its bounds are known, those."""
    for key in keys:
        bounded = figures.get(key) is None and figures.get(f"{key}_bounds")
        yield _cell(TASKS[task].catalogue, f"{key}_bounds" if bounded else key, figures)


def _ends(windows: list[Json]) -> list[list[str]]:
    if not any(window["end"] for window in windows):
        return []
    starts, ends = ([moment(w[key]).partition(" ") for w in windows] for key in ("start", "end"))
    return [
        ["From", *(date for date, _, _ in starts)],
        ["To", *(date for date, _, _ in ends)],
        ["  at", *(time or UNDEFINED for _, _, time in ends)],
    ]


def _rows(catalogue: Catalogue, key: str, windows: list[Json]) -> Iterator[list[str]]:
    def row(name: str, own: str) -> list[str]:
        return [name, *(_cell(catalogue, own, window) for window in windows)]

    if key not in windows[0] or (key in _ONLY_IF_ANY and not any(w[key] for w in windows)):
        return
    interval, bounds = f"{key}_interval", f"{key}_bounds"
    unknown = all(w[key] is None and key not in w.get("withheld", ()) for w in windows)
    has_bounds = any(_bounds_matter(key, window) for window in windows)
    if unknown and not has_bounds and all(map(only_bounds, windows)):
        return
    yield row(title(key), key)
    if any(window.get(interval) for window in windows):
        # A projection under blocked traffic has no value, and its interval bounds it.
        yield row("  bounds" if unknown else "  95% interval", interval)
    if has_bounds:
        yield row("  bounds", bounds)


def _bounds_matter(key: str, window: Json) -> bool:
    """They do in place of a value, and where the histogram leaves the third decimal in doubt."""
    if not (pair := window.get(f"{key}_bounds")):
        return False
    return window[key] is None or (key in _FROM_HISTOGRAM and pair[1] - pair[0] > 0.002)
