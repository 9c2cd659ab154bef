"""What was read, the doubts and the incidents."""

from collections import defaultdict
from collections.abc import Iterator

from monitor.alerts.kinds import RESOLUTIONS
from monitor.config.settings import FEED
from monitor.events.reasons import REASONS
from monitor.outputs.as_json import Json
from monitor.outputs.formats import moment
from monitor.outputs.glossary import CAVEATS, READINESS, title
from monitor.outputs.terminal.layout import Block, Grid, Heading, Paragraph


def input_blocks(report: Json) -> Iterator[Block]:
    events = report["events"]
    until = f", up to {moment(report['clock'])} (all times in UTC)" if report["clock"] else ""
    yield Paragraph(f"Events: {events['accepted']:,} accepted{until}.")
    if events["skipped"]:
        yield Paragraph(f"Skipped, because a backfill had counted them: {events['skipped']:,}.")
    if events["rejected"]:
        yield Paragraph(f"Rejected, and in no figure: {events['rejected']:,}.", "yellow")
    for reason, count in sorted(events["rejected_by_reason"].items(), key=lambda item: -item[1]):
        yield Paragraph(f"{count:,} {reason}: {REASONS.get(reason, '')}", indent=2)
    for name, count in events["bad_values"].items():
        yield Paragraph(f"Counted without `{name}`, which could not be read: {count:,}.", "yellow")
    if events["bad_values"]:
        advice = "If that is text with accents in a file, set files.encoding."
        yield Paragraph(f"{advice} If it is a currency, add it to rates.", indent=2)
    if labels := report.get("labels"):
        yield Paragraph(
            f"Labels: {labels['received']:,} received, {labels['unmatched']:,} of them unmatched."
        )
        for key in ("repeated_predictions", "expired_predictions"):
            if labels[key]:
                yield Paragraph(f"{title(key)}: {labels[key]:,}.")
        if [*labels["sources"]] != [FEED]:
            yield from _sources(labels["sources"])


def _sources(sources: Json) -> Iterator[Block]:
    columns = ["source", "labels", "matched", "passed over", "90% within", "complete until"]
    rows = [
        [
            name + " (stopped)" * own["stopped"],
            f"{own['received']:,}",
            "" if own["match_rate"] is None else f"{own['match_rate']:.1%}",
            f"{own['passed_over']:,}",
            _usual_delay(own["delay"]),
            moment(own["complete_until"]) if own["complete_until"] else "",
        ]
        for name, own in sources.items()
    ]
    yield Grid("Sources of labels", columns, rows)


def _usual_delay(curve: dict[str, float]) -> str:
    """The curve has few ages, so the time by which 90% have come lies between two of them.

    >>> _usual_delay({"7d": 0.2, "14d": 0.6, "30d": 1.0, "60d": 1.0})
    '14d-30d'
    """
    early = [age for age, share in curve.items() if share < 0.9]
    late = [age for age in curve if age not in early]
    return "-".join(early[-1:] + late[:1]) if late else ""


def doubt_blocks(report: Json) -> Iterator[Block]:
    doubts = [(name, own) for name, model in report["models"].items() for own in model["doubts"]]
    if doubts:
        yield Heading("Doubts: the data contradicts the settings")
    for name, doubt in doubts:
        edges = (("from", doubt["start"]), ("to", doubt["end"]))
        period = "".join(f" {word} {moment(time)}" for word, time in edges if time)
        yield Paragraph(f"DOUBT: {doubt['reason']}, model {name}{period}", "bold yellow")
        yield Paragraph(doubt["message"], indent=2)


def alert_blocks(report: Json) -> Iterator[Block]:
    going_on = [own for own in report["incidents"] if own["state"] == "open"]
    resolved = [own for own in report["incidents"] if own["state"] != "open"]
    yield Heading(f"Incidents: {len(going_on) or 'none'} open, {len(resolved) or 'none'} resolved")
    for incident in going_on + resolved:
        yield from _incident(incident)
    for gap, names in _gaps(report["models"]).items():
        yield Paragraph(f"{gap}: {', '.join(names)}", "dim")


def _gaps(models: Json) -> dict[str, list[str]]:
    """What cannot alert, and for which models."""
    gaps = defaultdict(list)
    for name, model in models.items():
        if not model["detectors"]:
            gaps[CAVEATS["unwatched"]].append(name)
        for state, meaning in READINESS.items():
            if waiting := [title(a).lower() for a, s in model["detectors"].items() if s == state]:
                gaps[f"{meaning} ({', '.join(waiting)})"].append(name)
    return gaps


def _incident(incident: Json) -> Iterator[Block]:
    severity, is_open = incident["severity"], incident["state"] == "open"
    name = severity.upper() if is_open else f"Resolved {severity}"
    keys = ("opened", "paged", "resolved")
    times = "".join(f", {key} {moment(incident[key])}" for key in keys if incident[key])
    colour = {"page": " red", "ticket": " yellow"}[severity] if is_open else ""
    yield Paragraph(f"{name}: model {incident['model']}{times}", f"bold{colour}")
    yield Paragraph(incident["description"], indent=2)
    for message in incident["also"]:
        yield Paragraph(f"Also: {message}.", indent=2)
    for episode in incident["episodes"]:
        resolution = episode["resolution"]
        state = "Resolved" if resolution else "FIRING"
        words = f"{episode['change']} {RESOLUTIONS.get(resolution, '')}".strip()
        found = f", found {moment(episode['opened'])}" if episode["opened"] else ""
        yield Paragraph(f"{state}: {title(episode['alert'])}{found}. {words}", "dim", indent=4)
