"""One model's part of the report."""

from collections.abc import Iterator

from monitor.outputs.as_json import Json
from monitor.outputs.formats import score
from monitor.outputs.glossary import CAVEATS, title
from monitor.outputs.terminal.breakdowns import breakdowns, decisions, versions
from monitor.outputs.terminal.features import feature_blocks
from monitor.outputs.terminal.layout import Block, Paragraph
from monitor.outputs.terminal.windows import by_window, current, only_bounds
from monitor.summaries.windows import ALL
from monitor.time import SECOND, format_duration


def model_blocks(model: Json, report: Json) -> Iterator[Block]:
    if model["task"] == "binary":
        yield from settings_blocks(model)
    if "current" in model:
        yield from _late(model, report)
    else:
        yield from _figures("Figures by window", model, model["windows"])
    if ALL in model["windows"]:
        yield from breakdowns(model["task"], model["windows"][ALL])
    if model.get("versions"):
        yield versions(model)
    if model.get("features"):
        yield from feature_blocks(model["features"])


def settings_blocks(model: Json) -> Iterator[Block]:
    if model["shadow"]:
        yield Paragraph(f"Threshold: {score(model['threshold'])}. {CAVEATS['shadow']}")
    elif model["threshold"] is None:
        yield Paragraph("Threshold: none. The events' own decisions say what was flagged.")
        if model["decided"] < 1 and model["score_scale"] == "probability":
            yield Paragraph(CAVEATS["undecided"], "yellow")
    else:
        yield Paragraph(f"Threshold: {model['threshold']:.15g}, where no decision is given.")
    for assumed, lead in ((False, "Costs"), (True, "Costs not set, so assumed")):
        costs = {name: p for name, p in model["costs"].items() if p["assumed"] == assumed}
        if prices := [f"{title(name).lower()} {_price(price)}" for name, price in costs.items()]:
            yield Paragraph(f"{lead}: {', '.join(prices)}.")


def _price(price: Json) -> str:
    parts = [f"{price['fixed']:,.15g}"] if price["fixed"] or not price["per_amount"] else []
    parts += [f"{price['per_amount']:.15g} x amount"] if price["per_amount"] else []
    return " + ".join(parts)


def _late(model: Json, report: Json) -> Iterator[Block]:
    maturity = format_duration(round(report["maturity_seconds"] * SECOND))
    yield Paragraph(f"Labels take up to {maturity}, so final figures end that much earlier.")
    if model["projected"]:
        caption = "PROJECTED: estimates that allow for the labels yet to come"
        yield by_window(caption, model, model["projected"])
    else:
        yield Paragraph(CAVEATS["unprojected"])
    final = {name: window for name, window in model["windows"].items() if window["events"]}
    if final:
        yield from _figures("FINAL: the labels are in", model, final)
    else:
        yield Paragraph("Nothing is final: no event is old enough.")
    yield current("CURRENT: what needs no labels", model["current"])
    verdicts = {
        f"{word}, {name}": figures
        for name, window in reversed(model["current"].items())
        for word, figures in window.get("decisions", {}).items()
        if "labelled" in figures
    }
    if verdicts:
        yield decisions("CURRENT: the verdicts so far", "Decision, window", verdicts)


def _figures(caption: str, model: Json, windows: Json) -> Iterator[Block]:
    whole = windows.get(ALL, {})
    empty = [name for name, window in windows.items() if not window["events"]]
    same = [
        name
        for name, window in windows.items()
        if name not in (ALL, *empty) and all(window[k] == whole.get(k) for k in ("events", "end"))
    ]
    if shown := {name: window for name, window in windows.items() if name not in empty + same}:
        yield by_window(caption, model, shown)
    if same:
        yield Paragraph(f"The same events as in {ALL}: {', '.join(same)}.", "dim")
    if empty:
        yield Paragraph(f"No events: {', '.join(empty)}.", "dim")
    if any(window.get("cost_incomplete") for window in shown.values()):
        yield Paragraph(CAVEATS["incomplete"], "yellow")
    if any(map(only_bounds, shown.values())):
        yield Paragraph(CAVEATS["blocked"], "yellow")
    if any(window.get("misses_unexplained") for window in shown.values()):
        yield Paragraph(CAVEATS["unexplained"], "yellow")
    if any(window.get("recall_estimate") for window in shown.values()):
        yield Paragraph(CAVEATS["estimated"], "yellow")
    if reasons := {why for own in shown.values() for why in own.get("withheld", {}).values()}:
        yield Paragraph(f"{CAVEATS['withheld']} {', '.join(sorted(reasons))}.", "yellow")
