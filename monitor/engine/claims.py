"""The names in some events, with the traffic by which each claims a place."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Task
from monitor.engine.places import ALWAYS_PLACED, Seen
from monitor.events.batch import (
    VERSION,
    Batch,
    Events,
    Text,
)
from monitor.state.schema import Names, Usage


@dataclass(frozen=True)
class Claims:
    """The names that some events need a place for."""

    models: dict[Task, Seen] = field(default_factory=dict)
    values: list[tuple[str, Seen]] = field(default_factory=list)
    """Each with its segment field."""
    classes: list[tuple[str, Seen]] = field(default_factory=list)
    """Each with its model."""
    versions: list[tuple[str, Seen]] = field(default_factory=list)
    """Each with its model."""

    @classmethod
    def of_models(cls, batch: Batch) -> Self:
        return cls(
            {task: usage_of(own.model, own.time, ()) for task, own in batch.predictions.items()}
        )

    @classmethod
    def within_models(cls, batch: Batch) -> Self:
        claims = cls()
        for events in batch.predictions.values():
            for name, own in events.segments.items():
                if name == VERSION:
                    claims.versions.extend(_usage_by_model(own, events))
                else:
                    claims.values.append((name, usage_of(own, events.time)))
        if classes := batch.multiclass:
            for side in classes.actual, classes.prediction:
                claims.classes.extend(_usage_by_model(side, classes))
        return claims

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return replace(cls.within_models(batch), models=cls.of_models(batch).models)

    @classmethod
    def held_by(cls, names: Names) -> Self:
        claims = cls(
            values=[(name, own.held) for name, own in names.values.items()],
            classes=[(model, own.held) for model, own in names.classes.items()],
            versions=[(model, own.held) for model, own in names.versions.items()],
        )
        for model, traffic in names.models.held.items():
            claims.models.setdefault(names.tasks[model], {})[model] = traffic
        return claims


def usage_of(column: Text, time: Ints, exempt: tuple[str, ...] = ALWAYS_PLACED) -> Seen:
    sizes = np.bincount(column.codes).tolist() if len(column.names) > 1 else [len(time)]
    counts = dict(zip(column.names, sizes, strict=False))
    first, last = column.largest(-time), column.largest(time)
    needing = (name for name in last if name not in exempt)
    return {name: Usage(last[name], counts[name], -first[name]) for name in needing}


def _usage_by_model(column: Text, events: Events) -> Iterator[tuple[str, Seen]]:
    for code in np.flatnonzero(np.bincount(events.model.codes)):
        rows = events.model.codes == code
        yield events.model.names[code], usage_of(column[rows], events.time[rows])
