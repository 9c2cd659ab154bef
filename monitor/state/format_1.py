"""From format 1, which stored the classes of the first release under their own field names."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from monitor.config.settings import FEED, Config
from monitor.state import codec
from monitor.state.format_1_ledger import FILE_NAME, migrate_ledger
from monitor.state.schema import State
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series, Table
from monitor.time import UNDATED

Tree = dict[str, Any]

_EVIDENCE = {
    "totals": "periods",
    "segments": "segment_periods",
    "scores": "score_days",
    "blocks": "blocks",
}
_DELAYS = {
    "cells": "cohorts",
    "segments": "segment_cohorts",
    "lateness": "lateness",
    "pulses": "arrivals",
}
_CERTAIN = 20
"""So many equal times make a start that nothing is taken for a stray against."""


def migrated(config: Config, settings: Tree, directory: Path | None, data: bytes) -> State:
    """Of the settings, only a digest was kept, and each model's threshold: the others are taken
    as they are. Raises ValueError for damage."""
    old = codec.decode(data, Tree)
    delays, watch = old["delays"] or {}, old["watch"] or {"models": {}, "log": {"entries": []}}
    engine = {key: old[key] for key in ("counts", "positions", "watermark", "label_watermark")}
    engine |= {
        "clocks": _clocks(old, delays),
        "history": old["history"],
        "delays": delays,
        "alerts": watch | {"log": _log(watch["log"]["entries"])},
    }
    streamed = old["clocks"]["models"]
    counted = {"streamed": streamed, "backfilled": old["backfilled"]}
    tree = {
        "engine": engine,
        "names": _names(old["roster"], old["counts"]["accepted"]),
        "counted": counted | {"topic_until": UNDATED if streamed else None},
        "meanings": _meanings(config, _settings(settings, old["joins_labels"]), watch["models"]),
        "ledger_from": old["pruned_before"],
    }
    state = codec.convert(tree, State)
    state.engine.timelines = _timelines(watch, delays)
    state.engine.history.trend = merge([state.engine.history.trend])  # It gains the new columns.
    if directory and old["joins_labels"]:
        models = {
            name: config.for_model(name).model_copy(update={"threshold": own["threshold"]})
            for name, own in watch["models"].items()
        }
        as_it_was = config.model_copy(update={"models": config.models | models})
        state.ledger = migrate_ledger(as_it_was, directory, old["ledger"])
    return state


def migrated_piece(piece: Summary) -> Summary:
    """The histograms of segments were in one table with those of models."""
    both = piece.only(["scores"])
    segments = both.renamed(lambda series: series if series.field else None)["scores"]
    apart = {"scores": both.without_segments()["scores"], "segment_scores": segments}
    return merge([Summary(piece.tables | apart)])


def remove_old_files(directory: Path) -> None:
    """Once the migrated state has been saved."""
    for name in (FILE_NAME, f"{FILE_NAME}.wal"):
        (directory / name).unlink(missing_ok=True)


def _settings(present: Tree, joined_labels: bool) -> Tree:
    others = {key: value for key, value in present.items() if key not in ("labels", "ledger")}
    return others | {"labels": True, "ledger": True} if joined_labels else others


def _meanings(config: Config, settings: Tree, models: Tree) -> list[Tree]:
    """Of a threshold that had been changed already, only the time of the change was kept."""
    settings = settings | {
        f"models.{name}.threshold": own["threshold"]
        for name, own in models.items()
        if own["threshold"] != config.for_model(name).threshold
    }
    changed = {name: own["threshold_changed"] for name, own in models.items()}
    return [
        {
            "settings": settings
            | {f"models.{m}.threshold": "unknown" for m, time in changed.items() if time > start},
            "start": start,
            "until": until,
        }
        for start, until in pairwise([*sorted({UNDATED, *changed.values()}), None])
    ]


def _clocks(old: Tree, delays: Tree) -> Tree:
    clocks, models = old["clocks"], dict(old["clocks"]["models"])
    for model, periods in old["backfilled"].items():
        times = [time for period in (*periods, models.get(model, ())) for time in period]
        models[model] = min(times), max(times)

    def certain(first: int) -> list[int]:
        return [-first] * _CERTAIN if abs(first) < -UNDATED else []

    def dated(time: int) -> list[int]:
        return [time] if time > UNDATED else []

    return {
        "latest": dated(max(clocks["predictions"].values(), default=UNDATED)),
        "earliest": certain(min((first for first, _ in models.values()), default=UNDATED)),
        "earliest_label": certain(delays.get("first_label", UNDATED)),
        "predictions": {name: dated(time) for name, time in clocks["predictions"].items()},
        "labels": {name: dated(time) for name, time in clocks["labels"].items()},
        "models": models,
    }


def _names(roster: Tree, events: int) -> Tree:
    """How many events each name had was not kept, so none is taken for junk."""

    def places(last_seen: dict[str, int]) -> Tree:
        return {"held": {name: (time, events) for name, time in last_seen.items()}}

    by_owner = {
        key: {n: places(own) for n, own in roster[key].items()} for key in ("values", "classes")
    }
    return by_owner | {"models": places(roster["models"]), "tasks": roster["tasks"]}


def _log(entries: list[Tree]) -> list[Tree]:
    """What was critical is a page. Detectors learn again, and take up what is open."""
    for episode in (entry["episode"] for entry in entries):
        warning = episode["alert"] in ("flag_rate_shift", "score_shift", "labels_stopped")
        if not (warning or episode["provisional"]):
            episode |= {"pages": True, "paged": episode["opened"]}
    return entries


def _timelines(watch: Tree, delays: Tree) -> list[Summary]:
    tables = [(new, codec.convert(delays[old], Table)) for old, new in _DELAYS.items() if delays]
    for evidence in watch.get("inbox", ()):
        tables += [(new, codec.convert(evidence[old], Table)) for old, new in _EVIDENCE.items()]
    for model, own in watch["models"].items():
        record = own["record"]
        for old in ("totals", "segments", "scores"):
            for part in (record[old]["merged"], *record[old]["added"]):
                rows = codec.convert(part, Table)
                series = [Series(*name) for name in record["segment_names"]]
                codes = rows.keys.get("segment", np.zeros(len(rows), np.intp))
                names: Tree = {"series": tuple(series if old == "segments" else [Series(model)])}
                tables.append(
                    (_EVIDENCE[old], Table(rows.keys | {"series": codes}, rows.sums, names))
                )
    return [Summary({name: _counted(name, rows)}) for name, rows in tables if rows]


def _counted(name: str, rows: Table) -> Table:
    """Periods had no count of their events. Their effective number stands in."""
    if name == "arrivals":
        return Table(rows.keys | {"source": 0 * rows["slot"]}, rows.sums, {"source": (FEED,)})
    if name != "periods":
        return rows
    events = (
        np.sign(rows["weight"]) * rows["weight"] ** 2 / np.maximum(abs(rows["weight2"]), 1e-300)
    )
    return replace(rows, sums=rows.sums | {"events": events})
