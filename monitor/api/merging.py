"""A pipeline's contents apart from the pipeline, to be pickled, or added to another."""

from dataclasses import dataclass

import numpy as np

from monitor.config.settings import PLUMBING, Config
from monitor.engine.claims import Claims
from monitor.engine.delta import Delta
from monitor.engine.pipeline import Pipeline
from monitor.errors import ConfigError
from monitor.limits import MAX_CLASSES, MAX_MODELS
from monitor.state.schema import State
from monitor.summaries.summary import Summary

_MAY_DIFFER = (PLUMBING - {"ledger"}) | {"alerts", "fields", "files"}


@dataclass(frozen=True)
class Contents:
    config: Config
    state: State
    pieces: dict[int, Summary]
    offset: int
    """Of the next event."""


def absorb(pipeline: Pipeline, other: Contents) -> None:
    """Adds counts and history, and leaves alerts alone. Raises before it changes anything."""
    _check_settings(pipeline.config, other.config)
    theirs = other.state.engine
    totals = Delta(clocks=theirs.clocks, counts=theirs.counts)
    if pipeline.merge(totals, Claims.held_by(other.state.names)):
        raise ConfigError(
            f"Together, these monitors have more than {MAX_MODELS} models, a model with more than "
            f"{MAX_CLASSES} classes, or one with two tasks. Give each model its own name."
        )
    for number, piece in theirs.history.pieces.items():
        pipeline.merge(Delta(summary=_in_bucket(other.pieces[number], piece.span.start)), Claims())
    for timelines in theirs.timelines:
        pipeline.merge(Delta(summary=timelines.only(["bursts", "suspects"])), Claims())


def _in_bucket(summary: Summary, start: int) -> Summary:
    return summary.map(lambda table: table.with_keys(bucket=np.full(len(table), start)))


def _check_settings(own: Config, other: Config) -> None:
    if any(config.labels or config.maturity for config in (own, other)):
        raise ConfigError(
            "Monitors with `labels` or `maturity` cannot be merged: a label in one may belong to "
            "a prediction in the other. Give all events and labels to one monitor."
        )
    mine, theirs = (config.model_dump(exclude=_MAY_DIFFER) for config in (own, other))
    if different := [key for key in mine if mine[key] != theirs[key]]:
        raise ConfigError(
            f"Monitors with different settings cannot be merged: {', '.join(different)}."
        )
