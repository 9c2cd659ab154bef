"""A comparison, advice on a threshold, and a report's periods."""

from collections.abc import Iterator
from datetime import datetime

from monitor.outputs.as_json import Json
from monitor.outputs.formats import UNDEFINED, difference, moment, number, score
from monitor.outputs.glossary import COMPARED, title
from monitor.outputs.terminal.layout import Block, Grid, Paragraph
from monitor.outputs.terminal.windows import cells
from monitor.time import time_zone

_ADVISED = ("flag_rate", "flagged_per_day", "recall", "precision", "tp", "fn", "fp", "cost")
_BY_PERIOD = {
    "binary": ("events", "flag_rate", "fraud_rate", "recall", "precision", "roc_auc", "cost"),
    "regression": ("events", "mae", "rmse", "r2", "bias"),
    "multiclass": ("events", "accuracy", "macro_f1"),
}


def comparison_blocks(result: Json) -> Iterator[Block]:
    a, b = result["a"], result["b"]
    yield Paragraph(result["verdict"], "bold")
    scored = "that both scored" if result["paired"] else "together"
    yield Paragraph(f"{result['events']:,} events {scored}{_during(result)}.")
    if a["threshold"] is not None:
        rows = [["Threshold", score(a["threshold"]), score(b["threshold"]), "", ""]]
        for key in COMPARED:
            gap = result[f"{key}_difference_bounds"] or result[f"{key}_difference"]
            gaps = map(difference, (gap, result[f"{key}_difference_interval"]))
            rows.append([title(key), number(a[key]), number(b[key]), *gaps])
        if result["paired"]:
            alone = (number(result[key], "weight") for key in ("only_a", "only_b"))
            rows.append(["Frauds only it catches", *alone, "", ""])
        header = ["", a["name"], b["name"], "Difference", "95% interval"]
        yield Grid(f"Each flagging {result['flag_rate']:.2%} of the events", header, rows)
    yield from _notes(result)


def advice_blocks(result: Json) -> Iterator[Block]:
    yield Paragraph(result["advice"], "bold")
    room = f"at most {result['max_flag_rate']:.2%} flagged"
    yield Paragraph(f"{result['events']:,} events of {result['model']}{_during(result)}, {room}.")
    both = result["today"], result
    rows = [["Threshold", *(score(own["threshold"]) for own in both)]]
    columns = (cells("binary", _ADVISED, own) for own in both)
    rows += map(list, zip(map(title, _ADVISED), *columns, strict=True))
    yield Grid("What it would have done", ["", "Today", "Advised"], rows)
    if segments := result.get("segments"):
        keys = ("events", "flag_rate", "recall", "cost")
        header = [result["by"], "Threshold", *map(title, keys), "Cost today"]
        rows = [
            [
                value,
                "flag none" if own["threshold"] is None else score(own["threshold"]),
                *cells("binary", keys, own),
                *cells("binary", ["cost"], own["today"]),
            ]
            for value, own in segments.items()
        ]
        yield Grid(f"By {result['by']}", header, rows)
    yield from _notes(result)


def period_blocks(model: Json, report: Json) -> Iterator[Block]:
    keys = _BY_PERIOD[model["task"]]

    def grid(caption: str, named: dict[str, Json]) -> Grid:
        rows = [
            [name if own["final"] else f"{name} (not final)", *cells(model["task"], keys, own)]
            for name, own in named.items()
        ]
        return Grid(caption, ["From", *map(title, keys)], rows)

    def day(own: Json) -> str:
        return _local(own["start"], report["period"]["timezone"])

    if "period" in report and "refused" in model:
        yield Paragraph(model["refused"], "yellow")
    if (before := model.get("previous")) and (whole := model.get("whole")):
        yield grid("Beside the period before", {day(own): own for own in (before, whole)})
    if periods := model.get("periods"):
        caption = "By {by}, in {timezone}".format(**report["period"])
        yield grid(caption, {day(own): own for own in periods})


def span_blocks(report: Json) -> Iterator[Block]:
    if (period := report.get("period")) and (period["start"] or period["end"]):
        zone, words = period["timezone"], {"start": "from", "end": "until"}
        ends = (f"{word} {_local(period[key], zone)}" for key, word in words.items() if period[key])
        yield Paragraph(f"The window `all` is the period {' '.join(ends)}, in {zone}.")


def _local(time: str, zone: str) -> str:
    local = datetime.fromisoformat(time).astimezone(time_zone(zone))
    return f"{local:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _during(result: Json) -> str:
    start, end = moment(result["start"]), moment(result["end"])
    return "" if start == UNDEFINED else f", from {start} to {end} UTC"


def _notes(result: Json) -> Iterator[Block]:
    yield from (Paragraph(note, "yellow") for note in ["", *result["notes"]] if result["notes"])
