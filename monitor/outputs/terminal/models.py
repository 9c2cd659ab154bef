"""One model's part of the report."""

from collections.abc import Iterator

from monitor.data.time import SECOND, format_duration
from monitor.history.windows import ALL
from monitor.outputs.glossary import title
from monitor.outputs.report import Json
from monitor.outputs.terminal.breakdowns import breakdowns
from monitor.outputs.terminal.formats import score
from monitor.outputs.terminal.layout import Block, Paragraph
from monitor.outputs.terminal.windows import by_window


def model_blocks(model: Json, maturity_seconds: float | None) -> Iterator[Block]:
    if "refused" in model:
        yield Paragraph(model["refused"], "yellow")
        return
    if model["task"] == "binary":
        yield from _settings(model)
    final = {name: window for name, window in model["windows"].items() if window["events"]}
    if "current" in model:
        yield from _late(model, final, format_duration(round((maturity_seconds or 0) * SECOND)))
    elif final:
        yield by_window("Figures by window", model, final)
    if ALL in final:
        yield from breakdowns(model["task"], final[ALL])
    yield from _caveats(final)


def _settings(model: Json) -> Iterator[Block]:
    if model["threshold"] is None:
        yield Paragraph("Threshold: none. The events' own decisions say what was flagged.")
    else:
        yield Paragraph(f"Threshold: {score(model['threshold'])}, where no decision is given.")
    prices = [f"{title(name).lower()} {_price(price)}" for name, price in model["costs"].items()]
    yield Paragraph(f"Costs: {', '.join(prices)}.")


def _price(price: Json) -> str:
    parts = [f"{price['fixed']:,.15g}"] if price["fixed"] or not price["per_amount"] else []
    parts += [f"{price['per_amount']:.15g} x amount"] if price["per_amount"] else []
    return " + ".join(parts) + (" (assumed)" if price["assumed"] else "")


def _late(model: Json, final: Json, maturity: str) -> Iterator[Block]:
    yield Paragraph(f"Labels take up to {maturity}, so final figures end that much earlier.")
    if model["projected"]:
        yield by_window(
            "PROJECTED: estimates that allow for labels yet to come", model, model["projected"]
        )
    else:
        yield Paragraph("Nothing is projected: too few recent labels, or too little history.")
    if final:
        yield by_window("FINAL: the labels are in", model, final)
    else:
        yield Paragraph("Nothing is final: no event is old enough.")
    yield by_window("CURRENT: what needs no labels", model, model["current"])


def _caveats(windows: Json) -> Iterator[Block]:
    notes = []
    if any(window.get("cost_incomplete") for window in windows.values()):
        notes.append("* Incomplete: some amounts are missing. Their class's mean stands in.")
    if any(window.get("recall_bounds") for window in windows.values()):
        notes.append(
            "Blocked transactions get no label, so only bounds are known: "
            "as if none of them was fraud, and as if all were."
        )
    for note in notes:
        yield Paragraph("")
        yield Paragraph(note, "yellow")
