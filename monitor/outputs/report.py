"""A snapshot as the JSON report, which the page and the terminal table are made from too."""

from dataclasses import asdict

import numpy as np

from monitor.alerts.kinds import change, describe
from monitor.config.settings import Cost
from monitor.doubts import Doubt
from monitor.doubts.doubt import ALWAYS
from monitor.engine.snapshot import Snapshot
from monitor.events.batch import NO_VALUE, OTHER
from monitor.incidents import Incident
from monitor.labels.projection import Projection
from monitor.labels.sources import SourceStatus
from monitor.metrics.window import Window
from monitor.outputs.as_json import Json, ends, explained, figures_of, plain
from monitor.outputs.features import features_of
from monitor.state.schema import Episode
from monitor.summaries.history import Span
from monitor.summaries.table import Series, since
from monitor.time import SECOND, format_time

CURVE_POINTS = 200
SEGMENT_CURVE_POINTS = 40

_KEYS = {"final": "windows", "current": "current"}


def report(snapshot: Snapshot, *, segment_curves: bool = False) -> Json:
    counts, progress = snapshot.counts, snapshot.progress
    result: Json = {
        "clock": format_time(progress.clock),
        "maturity_seconds": progress.maturity and progress.maturity / SECOND,
        "maturity_is_measured": progress.maturity is not None and snapshot.config.maturity is None,
        "mature_until": None if progress.maturity is None else format_time(progress.mature_until),
        "events": {
            "accepted": counts.accepted,
            "rejected": sum(counts.rejected.values()),
            "rejected_by_reason": counts.rejected,
            "skipped": counts.skipped,
            "bad_values": counts.bad_values,
        },
        "models": {model: _model(snapshot, model, segment_curves) for model in snapshot.tasks},
        "incidents": [_incident(incident) for incident in snapshot.incidents],
        "alerts": [_episode(episode) for episode in snapshot.alerts.episodes],
    }
    if snapshot.config.labels and (ledger := snapshot.ledger):
        result["labels"] = {
            "received": ledger.labels,
            "unmatched": ledger.unmatched_labels,
            "repeated_predictions": ledger.repeated_predictions,
            "expired_predictions": ledger.expired_predictions,
            "complete_until": format_time(progress.label_watermark),
            "sources": {own.name: _source(own) for own in snapshot.sources()},
        }
    return result


def _source(source: SourceStatus) -> Json:
    return {
        "received": source.tally.labels,
        "unmatched": source.tally.unmatched,
        "match_rate": source.match_rate,
        "passed_over": source.passed_over,
        "complete_until": format_time(source.progress.watermark),
        "stopped": source.stopped,
        "faults": [*(source.progress.faults or ())],
        "delay": source.curve,
    }


def _model(snapshot: Snapshot, model: str, segment_curves: bool) -> Json:
    task, alerts = snapshot.tasks[model], snapshot.alerts
    doubts = [_doubt(doubt) for doubt in snapshot.doubts if doubt.model == model]
    result: Json = {"task": task, "doubts": doubts}
    if task == "binary":
        settings = snapshot.config.for_model(model)
        result |= {
            "threshold": threshold_in_force(snapshot, model),
            "decided": _decided(snapshot, model),
            "shadow": settings.shadow,
            "score_scale": settings.score_scale,
            "review_budget": settings.review_budget,
            "costs": _costs(settings.cost),
            "score_psi": alerts.psi.get(model),
        }
    if refusal := snapshot.refusal(model):
        result["refused"] = refusal
    result["firing"] = [alert for (own, alert), on in alerts.firing.items() if on and own == model]
    result["detectors"] = {a: state for (own, a), state in alerts.detectors.items() if own == model}
    result["windows"] = {}
    for basis, name, window in snapshot.windows(model):
        figures = _window(window, segment_curves)
        result.setdefault(_KEYS[basis], {})[name] = explained(
            figures, window.part(ALWAYS), snapshot, model
        )
    if "current" in result:
        result |= _outlook(snapshot, model)
    if model in snapshot.versions:
        result["versions"] = _versions(snapshot, model)
    return result | features_of(snapshot, model)


def _versions(snapshot: Snapshot, model: str) -> list[Json]:
    """The oldest first, each with the windows in which it has events."""
    named = snapshot.versions[model]
    lives, versions = dict.fromkeys((OTHER, NO_VALUE), ALWAYS) | named, dict[str, Json]()
    for basis, name, window in snapshot.windows(model):
        if view := window.by_version(lives):
            for series, own in zip(view.series, figures_of(window.task, view), strict=True):
                figures = explained(own, window.part(lives[series.value]), snapshot, model)
                versions.setdefault(series.value, {}).setdefault(_KEYS[basis], {})[name] = figures
    return [
        {
            "version": name,
            "first_seen": format_time(life.start) if name in named else None,
            "last_seen": format_time(life.end - 1) if name in named else None,
            "windows": {},
        }
        | versions[name]
        for name, life in sorted(lives.items(), key=lambda own: own[1])
        if name in versions
    ]


def threshold_in_force(snapshot: Snapshot, model: str) -> float | None:
    """The default is not in force where the events say for themselves what was flagged."""
    settings = snapshot.config.for_model(model)
    applies = settings.has_threshold and _decided(snapshot, model) < 0.5
    return settings.threshold if applies or "threshold" in settings.model_fields_set else None


def _decided(snapshot: Snapshot, model: str) -> float:
    """The share of the model's latest events that came with a decision."""
    if not (rows := snapshot.trend["outcomes"].of(Series(model))):
        return 0
    rows = since(rows, "bucket", rows["bucket"].max() - snapshot.config.longest_window)
    return float(np.sum(rows.sums.get("decided", 0)) / max(rows["events"].sum(), 1))


def _doubt(doubt: Doubt) -> Json:
    return {"reason": doubt.reason, "message": doubt.message} | ends(doubt.period)


def _costs(cost: Cost) -> Json:
    return {name: price.model_dump() | {"assumed": name in cost.assumed} for name, price in cost}


def _outlook(snapshot: Snapshot, model: str) -> Json:
    outlook = snapshot.outlook.get(model)
    if outlook is None:
        return {"projected": {}, "label_coverage": {}, "label_delay": {}}
    return {
        "projected": {
            name: explained(_projection(own), Span(own.start, own.end + 1), snapshot, model)
            for name, own in outlook.projected.items()
        },
        "label_coverage": {name: asdict(shares) for name, shares in outlook.coverage.items()},
        "label_delay": {age: asdict(shares) for age, shares in outlook.curve.items()},
    }


def _projection(projection: Projection) -> Json:
    figures = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(projection).items()}
    return figures | {"start": format_time(projection.start), "end": format_time(projection.end)}


def _window(window: Window, segment_curves: bool) -> Json:
    result = {"start": format_time(window.start), "end": format_time(window.end)}
    (whole,) = figures_of(window.task, window.whole(), CURVE_POINTS)
    segments: Json = {field: {} for field in window.config.segments}
    if view := window.by_segment():
        points = SEGMENT_CURVE_POINTS if segment_curves else 0
        each = figures_of(window.task, view, points)
        for series, figures in zip(view.series, each, strict=True):
            segments[series.field][series.value] = figures
    return result | whole | {"trend": _trend(window), "segments": segments}


def _trend(window: Window) -> Json | None:
    if not (over_time := window.over_time()):
        return None
    starts, step, view = over_time
    return {"start": [format_time(start) for start in starts], "step_seconds": step / SECOND} | {
        figure.name: plain(value, figure.unit)
        for figure in window.catalogue.figures.values()
        if figure.per_segment
        for _, value in figure.values(view)
    }


def _episode(episode: Episode) -> Json:
    own: Json = asdict(episode) | {"description": describe(episode)}
    del own["suspects"]  # They are among its incident's causes.
    for key in ("opened", "resolved", "change_start", "paged"):
        own[key] = format_time(own[key])
    for key in ("segment", "mix_segment"):
        own[key] = _segment(own[key])
    return own


def _incident(incident: Incident) -> Json:
    return {
        "id": incident.id,
        "model": incident.model,
        "severity": incident.severity,
        "state": "open" if incident.resolved is None else "resolved",
        "opened": format_time(incident.opened),
        "paged": format_time(incident.paged),
        "resolved": format_time(incident.resolved),
        "alerts": list(dict.fromkeys(episode.alert for episode in incident.episodes)),
        "extra_cost": incident.extra_cost,
        "causes": [
            {"kind": c.kind, "name": c.name, "segment": _segment(c.segment), "message": c.message}
            for c in incident.causes
        ],
        "description": incident.description,
        "also": incident.also,
        "episodes": [_episode(own) | {"change": change(own)} for own in incident.episodes],
    }


def _segment(series: Series | None) -> Json | None:
    return {series.field: series.value} if series else None
