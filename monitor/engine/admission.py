"""Which models, versions, segment values and classes have one of a bounded number of places."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from monitor.arrays import Bools
from monitor.config.settings import Config, Task
from monitor.engine.claims import Claims, usage_of
from monitor.engine.places import is_placed, take_places
from monitor.events.batch import (
    DEFAULT_MODEL,
    OTHER,
    OTHER_MISTAKEN,
    VERSION,
    Batch,
    Events,
    MulticlassEvents,
    Rejects,
    Text,
)
from monitor.limits import (
    MAX_CLASSES,
    MAX_DETAILED_SEGMENTS,
    MAX_MODELS,
    MAX_SEGMENT_VALUES,
    MAX_SEGMENTS,
    MAX_VERSIONS,
    QUORUM,
)
from monitor.state.schema import Names, Places, Usage
from monitor.summaries.declare import TABLES
from monitor.summaries.history import Span
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series
from monitor.time import DAY

_HINTS = {
    "too_many_models": f"{MAX_MODELS} models are already active. Is `fields.model` right?",
    "wrong_task": "This model's other events are of another task. Give each model its own name, "
    "or say which is right with --set task=binary|regression|multiclass.",
}
_REJECTED_MODELS = 10
_NO_PLACES = Places()


class Admission:
    def __init__(self, names: Names, config: Config) -> None:
        self._names, self._config = names, config

    @property
    def tasks(self) -> dict[str, Task]:
        return dict(self._names.tasks)

    @property
    def versions(self) -> dict[str, dict[str, Span]]:
        """By model: from the first event of each to its last."""
        return {
            model: {v: Span(own.first_seen, own.last_seen + 1) for v, own in places.held.items()}
            for model, places in self._names.versions.items()
            if self._config.fields.version
        }

    def kept_as(self, series: Series) -> Series:
        """Versions keep coming, so one that has lost its place is pooled for good."""
        is_version = series.field == VERSION and series.model in self._names.versions
        return series._replace(value=OTHER) if is_version and self.is_pooled(series) else series

    def admit(self, batch: Batch, clock: int, reach: int) -> Batch:
        """Rejects events whose model has no place, and pools values and classes that have none.
        `reach` is how far back from the clock a window can start."""
        claims, rejects = Claims.of_models(batch), list(batch.rejects)
        self._place(claims, clock, reach)

        def of_placed_models(task: Task, events: Events) -> Events:
            seen, models = claims.models[task], events.model
            verdicts = np.array([self._refusal(m, task, seen.get(m), clock) for m in models.names])
            if not any(verdicts):
                return events
            for reason in _HINTS.keys() & set(verdicts):
                if refused := events.take((verdicts == reason)[models.codes]):
                    rejects.append(refused.rejected(reason, _HINTS[reason]))
            return events.take((verdicts == "")[models.codes])

        batch = batch.with_predictions(of_placed_models)
        self._place(Claims.within_models(batch), clock, reach)
        rejects = [self._named(own, clock) for own in rejects]
        return replace(batch.with_predictions(self._with_pools), rejects=rejects)

    def grant(self, claims: Claims, clock: int, reach: int) -> bool:
        """Gives out places as `admit` would, unless that might reject events or pool classes.
        Values that get no place are left to `pooled`."""
        names, wanted = self._names, [(m, task) for task, own in claims.models.items() for m in own]
        tasks = {model: self._config.for_model(model).task or task for model, task in wanted}
        tasks |= names.tasks
        classes = {model: set(own.held) for model, own in names.classes.items()}
        for model, seen in claims.classes:
            classes.setdefault(model, set()).update(seen)
        if (
            len(tasks) > MAX_MODELS
            or any(tasks[model] != task for model, task in wanted)
            or any(len(own) > MAX_CLASSES for own in classes.values())
        ):
            return False
        self._place(claims, clock, reach)
        return True

    def pooled(self, summary: Summary) -> Summary:
        shown_as = self.shown_as()
        return summary.pooled(lambda series: shown_as(series) or Series(""))

    def is_pooled(self, series: Series) -> bool:
        return series.value == OTHER or not _has_place(
            series, self._names.values, self._names.versions
        )

    def shown_as(self) -> Callable[[Series], Series | None]:
        """The history of a value that has lost its place is pooled. That of a model is dropped.
        Any thread may call the result."""
        models = {"", *self._names.tasks}
        values, versions = (
            {name: Places(held=dict(places.held)) for name, places in own.items()}
            for own in (self._names.values, self._names.versions)
        )

        def shown_as(series: Series) -> Series | None:
            if series.model not in models:
                return None
            return series if _has_place(series, values, versions) else series._replace(value=OTHER)

        return shown_as

    def affordable(self, summary: Summary) -> Summary:
        """Without the histograms and timelines of segments, where those are too many."""
        values = sum(len(places.held) for places in self._names.values.values())
        if self._real_models * values <= MAX_DETAILED_SEGMENTS:
            return summary
        detail = summary.only(name for name, own in TABLES.items() if own.detail)
        kept = detail.renamed(lambda series: series if series.field in ("", VERSION) else None)
        return Summary(summary.only(summary.tables.keys() - detail.tables).tables | kept.tables)

    @property
    def _real_models(self) -> int:
        return sum(own.events >= QUORUM for own in self._names.models.held.values())

    def _place(self, claims: Claims, clock: int, reach: int) -> None:
        names = self._names
        # A model's events would be lost, so it does not wait for a name to leave every window.
        for task, seen in sorted(claims.models.items(), key=lambda item: -_events(item[1])):
            earlier = {model: own.events for model, own in names.models.held.items()}
            take_places(names.models, seen, MAX_MODELS, clock, patience=DAY)
            for model in seen.keys() & names.models.held.keys():
                outvoted = earlier.get(model, 0) < min(QUORUM, seen[model].events)
                usual = task if outvoted else names.tasks[model]
                names.tasks[model] = self._config.for_model(model).task or usual
        for by_model in names.tasks, names.classes, names.versions:
            for model in by_model.keys() - names.models.held.keys():
                del by_model[model]
        room = MAX_SEGMENTS // max(self._real_models * len(self._config.segments), 1)
        for name, seen in claims.values:
            places = names.values.setdefault(name, Places())
            take_places(places, seen, min(MAX_SEGMENT_VALUES, room), clock, reach)
        for model, seen in claims.versions:
            take_places(names.versions.setdefault(model, Places()), seen, MAX_VERSIONS, clock, 0)
        for model, seen in claims.classes:
            take_places(names.classes.setdefault(model, Places()), seen, MAX_CLASSES, clock, reach)

    def _named(self, rejects: Rejects, clock: int) -> Rejects:
        """What is rejected from a model that has nothing else must not count against the others."""
        names = self._names
        if rejects.reason != "too_many_models":
            seen = usage_of(rejects.model, rejects.time, ("", DEFAULT_MODEL, *names.tasks))
            take_places(names.rejected, seen, _REJECTED_MODELS, clock, DAY)
        known = Places(names.models.held | names.rejected.held)
        return replace(rejects, model=_pooled(rejects.model, known, ""))

    def _refusal(self, model: str, task: str, seen: Usage | None, clock: int) -> str:
        if model in self._names.tasks:
            return "" if self._names.tasks[model] == task else "wrong_task"
        # One that came and went within the batch has had its turn.
        gone = seen and seen.events >= QUORUM and seen.last_seen < clock - DAY
        return "" if gone else "too_many_models"

    def _with_pools(self, _task: Task, events: Events) -> Events:
        names = self._names
        segments = {
            name: _pooled_by_model(own, events.model, names.versions)
            if name == VERSION
            else _pooled(own, names.values[name])
            for name, own in events.segments.items()
        }
        events = replace(events, segments=segments)
        return self._with_pooled_classes(events) if isinstance(events, MulticlassEvents) else events

    def _with_pooled_classes(self, events: MulticlassEvents) -> MulticlassEvents:
        actual, prediction = (
            _pooled_by_model(side, events.model, self._names.classes)
            for side in (events.actual, events.prediction)
        )
        # One pooled class mistaken for another must not become a hit.
        false_hit = _differ(events.actual, events.prediction) & ~_differ(actual, prediction)
        codes = np.where(false_hit, len(prediction.names), prediction.codes)
        prediction = Text.coded(codes, (*prediction.names, OTHER_MISTAKEN))
        return replace(events, actual=actual, prediction=prediction)


def _differ(one: Text, other: Text) -> Bools:
    code = {name: number for number, name in enumerate(one.names)}
    differ: Bools = np.array([code.get(name, -1) for name in other.names])[other.codes] != one.codes
    return differ


def _events(seen: Mapping[str, Usage]) -> int:
    return sum(own.events for own in seen.values())


def _pooled(column: Text, places: Places, pool: str = OTHER) -> Text:
    if all(is_placed(name, places) for name in column.names):
        return column
    return Text.coded(column.codes, (n if is_placed(n, places) else pool for n in column.names))


def _pooled_by_model(column: Text, model: Text, places: Mapping[str, Places]) -> Text:
    each = (places.get(name, Places()) for name in model.names)
    placed = np.array([[is_placed(name, own) for name in column.names] for own in each])
    codes = np.where(placed[model.codes, column.codes], column.codes, len(column.names))
    return Text.coded(codes, (*column.names, OTHER))


def _has_place(
    series: Series, values: Mapping[str, Places], versions: Mapping[str, Places]
) -> bool:
    places = versions.get(series.model) if series.field == VERSION else values.get(series.field)
    return is_placed(series.value, places or _NO_PLACES)
