"""History and alerts of binary models, worked out again from the ledger."""

import logging
import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np

from monitor.alerts.features.shift import ALERT as ABOUT_INPUTS
from monitor.config.settings import Config
from monitor.engine.meaning import redo, spoiling, unlike_until
from monitor.engine.pipeline import Pipeline
from monitor.errors import StateError
from monitor.events.facts import reading, reinterpreted
from monitor.labels.delays import DelaysState
from monitor.labels.ledger import Ledger
from monitor.state.schema import EngineState, LogEntry, ModelAlerts, State
from monitor.summaries.declare import TABLES
from monitor.summaries.history import PieceStore
from monitor.summaries.summary import Summary
from monitor.summaries.table import concat
from monitor.time import DAY, UNDATED, format_time, wall_clock

log = logging.getLogger(__name__)

OnProgress = Callable[[float], None]

_READING_SHARE = 0.8
"""Of the progress bar. The join and the alerts come after it."""
_NOT_IN_THE_LEDGER = ("rejects", "feature_sample", "feature_traffic", "feature_runs", "categories")


def rebuilt(
    config: Config, state: State, pieces: PieceStore, ledger: Ledger, on_progress: OnProgress
) -> State:
    """To be stored with the pieces, in one commit. Until then, the old state is whole."""
    for name, own in state.label_files.items():
        # The rows get their new meaning here, so only those that were rejected are left to read.
        if own.reading != (meant := reinterpreted(own.reading, reading(config, name))):
            own.reading, own.versions = meant, {}
    pipeline = Pipeline(config, state, pieces, ledger=ledger)
    pipeline.join(wall_clock(), now=True)
    state = pipeline.checkpoint()
    binary = {model for model, task in state.names.tasks.items() if task == "binary"}
    since, old = _start(state, binary), deepcopy(replace(state.engine, timelines=[]))
    replay = ledger.replay(since)
    if not (rows := replay.rows):
        raise StateError(
            "The ledger holds no whole day of predictions yet, so there is nothing to rebuild. "
            "To count older events anew, read the topic into a new state_dir."
        )
    redo(state, config, since)
    _forget(state.engine, pieces, binary, since)
    no_inputs = config.model_copy(update={"features": ()})
    pipeline = Pipeline(no_inputs, state, pieces, ledger=ledger.successor(since))
    done = 0
    for batch in replay:
        # The next ledger is made of what is read here, so a reject would be gone for good.
        for rejects in batch.rejects:
            raise StateError(
                f"These settings reject rows of the ledger as {rejects.reason}, so nothing "
                f"has been changed. {rejects.hint}"
            )
        pipeline.add(batch)
        done += batch.size
        on_progress(_READING_SHARE * min(done / rows, 1))
    pipeline.join(wall_clock(), now=True)
    state = pipeline.checkpoint()
    accepted = state.engine.counts.accepted
    state.engine.counts, state.engine.clocks = replace(old.counts, accepted=accepted), old.clocks
    state.meanings[-1].accepted += accepted - old.counts.accepted
    state = _judged(config, state, pieces, old, binary, since)
    _tell(config, state, binary, since)
    return state


def _start(state: State, binary: set[str]) -> int:
    """The first edge of buckets and cohorts from which the ledger has every prediction."""
    engine = state.engine
    periods = engine.clocks.models
    if all(periods[model][0] >= state.ledger_from for model in binary & periods.keys()):
        return UNDATED
    spans = (piece.span for piece in engine.history.pieces.values())
    edge = max([state.ledger_from, *(end for start, end in spans if start < state.ledger_from)])
    step = math.lcm(DAY, engine.delays.step or DAY)
    return -(-edge // step) * step


def _forget(engine: EngineState, pieces: PieceStore, binary: set[str], since: int) -> None:
    """Takes out of a state that is not in use all that a replay will put back."""

    def without(summary: Summary) -> Summary:
        tables = {}
        for name, rows in summary.tables.items():
            gone = np.full(len(rows), name not in _NOT_IN_THE_LEDGER)
            if "series" in rows.keys:
                gone &= np.array([own.model in binary for own in rows.series])[rows["series"]]
            if (time := TABLES[name].time_key) in rows.keys:
                gone &= rows[time] >= (since if since > UNDATED else -math.inf)
            if kept := concat([rows.take(~gone)]):
                tables[name] = kept
        return Summary(tables)

    history, trend = engine.history, without(engine.history.trend)
    forgotten = _events(history.trend) - _events(trend)
    engine.counts = replace(engine.counts, accepted=engine.counts.accepted - forgotten)
    history.trend, engine.timelines = trend, [*map(without, engine.timelines)]
    for number, piece in list(history.pieces.items()):
        if piece.span.start >= since and (rest := without(pieces[number])).rows:
            pieces[number], history.pieces[number] = rest, piece._replace(rows=rest.rows)
        elif piece.span.start >= since:
            del pieces[number], history.pieces[number]
    if since == UNDATED:
        engine.delays = DelaysState()


def _events(trend: Summary) -> int:
    return round(trend["outcomes"]["events"].sum()) if trend["outcomes"] else 0


def _judged(
    config: Config, state: State, pieces: PieceStore, old: EngineState, binary: set[str], since: int
) -> State:
    """The detectors of binary models start afresh. Episodes from before `since` stay."""

    def is_redone(entry: LogEntry) -> bool:
        return entry.episode.model in binary and entry.episode.alert != ABOUT_INPUTS

    alerts = state.engine.alerts
    alerts.watermark = alerts.closed_until = UNDATED
    alerts.log = [entry for entry in alerts.log if not is_redone(entry)]
    for model in binary & alerts.models.keys():
        restart = unlike_until(state, config, model)
        kept = {k: own for k, own in alerts.models[model].caches.items() if k == ABOUT_INPUTS}
        alerts.models[model] = ModelAlerts(config.for_model(model).threshold, restart, caches=kept)
    pipeline = Pipeline(config, state, pieces)
    # Nothing is known of the lag now, so the watermarks stay where the last run left them.
    unknown = {name: replace(at, lag=None) for name, at in old.positions.items()}
    pipeline.advance(wall_clock(), unknown)
    state = pipeline.checkpoint()
    engine = state.engine
    engine.positions, engine.watermark = old.positions, old.watermark

    def is_earlier(entry: LogEntry) -> bool:
        return is_redone(entry) and (entry.episode.opened or UNDATED) < since

    def outlasts(entry: LogEntry) -> bool:
        return entry.episode.resolved is None or entry.episode.resolved > since

    going_on = {
        (entry.episode.model, entry.episode.alert): entry
        for entry in filter(outlasts, filter(is_earlier, engine.alerts.log))
    }
    entries = [entry for entry in engine.alerts.log if not is_earlier(entry)]
    for entry in filter(is_earlier, old.alerts.log):
        if not outlasts(entry):
            entries.append(entry)
        elif (entry.episode.model, entry.episode.alert) not in going_on:
            entries.append(LogEntry(replace(entry.episode, resolved=since, resolution="restarted")))
    engine.alerts.log = sorted([*entries, *going_on.values()], key=lambda e: e.episode.opened or 0)
    # What was firing, and is still open, goes on firing: nobody is to be paged for it again.
    fired = {(e.episode.model, e.episode.alert): e.fired_at for e in old.alerts.log if e.holders}
    for entry in (entry for entry in engine.alerts.log if entry.holders):
        entry.fired_at = entry.fired_at or fired.get((entry.episode.model, entry.episode.alert))
    return state


def _tell(config: Config, state: State, binary: set[str], since: int) -> None:
    if since > UNDATED:
        log.warning("Not rebuilt, as no ledger has it: the history before %s.", format_time(since))
    if others := sorted(state.names.tasks.keys() - binary):
        log.warning("Not rebuilt, as the ledger has only binary models: %s.", others)
    if left := {own.setting for model in binary for own in spoiling(state, config, model)}:
        log.warning("Some events still stand under an earlier %s.", ", ".join(sorted(left)))
