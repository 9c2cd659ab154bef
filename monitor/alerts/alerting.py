"""Steps every model's detectors as the clocks move, and keeps the episodes that they find."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from monitor.alerts import stragglers
from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.drift import Drift
from monitor.alerts.drift_state import DriftState
from monitor.alerts.episodes import EpisodeLog
from monitor.alerts.features.suspects import with_suspects
from monitor.alerts.late.drift import CohortDrift
from monitor.alerts.registry import DETECTORS
from monitor.alerts.status import AlertStatus
from monitor.alerts.succession import Turn, note_successors, note_turns
from monitor.alerts.timelines import FIRST_SEGMENT, Timelines
from monitor.config.settings import Config, Task
from monitor.events.progress import Progress
from monitor.labels.delays import Delays
from monitor.limits import MAX_SEGMENT_VALUES
from monitor.metrics.features.sample import Sample
from monitor.state import codec
from monitor.state.schema import AlertsState, Episode, ModelAlerts
from monitor.summaries.store import Store
from monitor.summaries.summary import Summary
from monitor.summaries.tables.periods import SLOT
from monitor.time import HOUR, UNDATED

News = tuple[int, str, int, Finding | Turn | int]
"""Its time, and the path that it comes from with its rank."""
_BEST_FIRST: tuple[Readiness, ...] = ("watching", "learning", "too_little_data")


class Alerting:
    def __init__(
        self,
        config: Config,
        store: Store,
        delays: Delays,
        state: AlertsState,
        tasks: Mapping[str, Task],
    ) -> None:
        self._config, self._store, self._delays, self._state = config, store, delays, state
        self._log = EpisodeLog(state.log)
        self._progress = Progress(wall=UNDATED)
        self._tasks = tasks
        self._clocks: object = None
        self._memory: dict[str, dict[str, Any]] = {}
        self._relearning: set[tuple[str, str]] = set()
        for name, model in state.models.items():
            self._wake(name, model)

    def update_caches(self) -> None:
        """Brings the state up to date, to be stored."""
        for name, model in self._state.models.items():
            model.caches = {
                path: (DETECTORS[path].version, codec.encode(learned))
                for path, learned in self._memory[name].items()
                if (name, path) not in self._relearning
            }

    def resume(self, progress: Progress) -> None:
        """Detectors that have lost what they had learned do so again before anything is shown."""
        if self._relearning:
            self._progress = replace(progress, watermark=self._state.watermark)
            self._step()

    def rewind(self, progress: Progress) -> None:
        """The clocks had leapt ahead by mistake. What was found there is void, and detectors
        learn again, or they would wait until the stream has got that far."""
        state, now = self._state, max(progress.watermark, progress.label_watermark)
        state.watermark, state.closed_until = progress.watermark, UNDATED
        state.log[:] = [own for own in state.log if (own.episode.opened or UNDATED) <= now]
        self._log = EpisodeLog(state.log)
        for name, model in state.models.items():
            model.caches, model.retired = {}, False
            model.last_seen = min(model.last_seen, progress.watermark - HOUR)
            self._wake(name, model)

    def notice(self, added: Summary) -> None:
        if self._state.closed_until <= UNDATED:
            return
        for code, rows in added["traffic"].split("series"):
            if model := self._state.models.get(rows.series[code].model):
                stragglers.count(model.stragglers, rows, self._state.closed_until)

    def advance(self, progress: Progress, tasks: Mapping[str, Task]) -> None:
        clocks = replace(progress, wall=0), self._store.version
        self._progress, self._tasks = progress, tasks
        if clocks != self._clocks:
            self._clocks = clocks
            self._step()
        self._log.fire(progress)

    def status(self) -> AlertStatus:
        detectors = {
            (name, alert): readiness
            for name in self._state.models
            if name in self._tasks
            for alert, readiness in self._readiness(name).items()
        }
        firing = self._log.firing(self._progress)
        now = max(self._progress.clock, self._progress.label_watermark, self._state.watermark)
        episodes = [_not_after(now, entry.episode) for entry in self._log.entries]
        episodes.sort(key=lambda e: (e.opened or UNDATED, e.model, e.alert))
        return AlertStatus(
            tuple(episodes),
            dict.fromkeys(detectors, False) | dict.fromkeys(firing, True),
            detectors,
            self.stopped(),
            self._psi(),
        )

    @property
    def longest_wait(self) -> int:
        """How far behind the watermark detectors stay, for stragglers."""
        now, models = self._progress.watermark, self._state.models.values()
        return max((stragglers.wait(own.stragglers, now) for own in models), default=0)

    def stopped(self) -> frozenset[str]:
        states = (own["labels_stopped"].by_source for own in self._memory.values())
        return frozenset(name for sources in states for name in sources if sources[name].silence)

    def _psi(self) -> dict[str, float]:
        active = (name for name, model in self._state.models.items() if not model.retired)
        known = {name: self._memory[name]["score_shift"].psi for name in active}
        return {name: psi for name, psi in known.items() if psi is not None}

    def _wake(self, name: str, model: ModelAlerts, *, new: bool = False) -> None:
        self._memory[name] = {}
        for path, detector in DETECTORS.items():
            version, data = model.caches.get(path, (None, b""))
            usable = version == detector.version
            learned = codec.decode(data, detector.state_type) if usable else detector.state_type()
            self._memory[name][path] = learned
            if not (usable or new):
                self._relearning.add((name, path))
        threshold = self._config.for_model(name).threshold
        if threshold != model.threshold:
            model.threshold, model.threshold_changed = threshold, self._state.watermark

    def _view(self, name: str) -> View:
        model, progress = self._state.models[name], self._progress
        return View(
            model=name,
            config=self._config,
            progress=progress.held(name),
            timelines=Timelines(self._store, name, self._tasks[name], self._state.models),
            delays=self._delays,
            log=self._log.entries,
            stragglers=0
            if progress.finished
            else stragglers.wait(model.stragglers, progress.watermark),
            resumed=model.took_over,
        )

    def _step(self) -> None:
        state, judged = self._state, self._state.watermark
        state.watermark = max(judged, self._progress.watermark)
        self._follow_models()
        successors: set[str] = set()
        if state.watermark // SLOT > judged // SLOT:
            successors = note_successors(state, self._store, self._tasks, judged)
        closed = (self._progress.watermark // HOUR + self._progress.finished) * HOUR
        new_hour = self._progress.watermark > UNDATED and closed > state.closed_until
        turns = {}
        if new_hour:
            state.closed_until = closed
            window = self._config.longest_window or self._config.retention
            turns = note_turns(state, self._store, window)
        for name, model in sorted(state.models.items(), key=lambda own: (own[1].took_over, own[0])):
            # Beyond the watermark, a lagging partition may have had a version sooner.
            model.versions = {own: first for own, first in model.versions.items() if first < judged}
            if new_hour:
                stragglers.note(model.stragglers, state.watermark)
                self._forget_segments(name)
            if name in successors and model.predecessor:
                self._inherit(name, model.predecessor)
            view = self._view(name)
            streams = [
                self._findings(view, rank, path, judged) for rank, path in enumerate(DETECTORS)
            ]
            turned = ((turn.time, "", 0, turn) for turn in turns.get(name, ()))
            self._record(name, heapq.merge(turned, *streams, key=itemgetter(0)))

    def _forget_segments(self, name: str) -> None:
        """Values come and go, as merchants do. Once many have gone, their baselines go too."""
        model = self._state.models[name]
        if len(model.segments) <= MAX_SEGMENT_VALUES:
            return
        drifts = [own for own in self._memory[name].values() if isinstance(own, DriftState)]
        present = set(self._view(name).timelines.segments())
        columns = [n for n, own in enumerate(model.segments, FIRST_SEGMENT) if own in present]
        if len(model.segments) - len(columns) > MAX_SEGMENT_VALUES:
            blamed = [own.alarm.column for own in drifts if own.alarm and not own.by_quantile]
            kept = np.unique([*range(FIRST_SEGMENT), *columns, *blamed])
            model.segments = [model.segments[n - FIRST_SEGMENT] for n in kept[FIRST_SEGMENT:]]
            for own in drifts:
                own.keep_columns(kept)

    def _inherit(self, name: str, predecessor: str) -> None:
        self._memory[name]["sudden"].inherit(self._memory[predecessor]["sudden"])
        for path, detector in DETECTORS.items():
            if isinstance(detector, Drift | CohortDrift):
                self._memory[name][path] = detector.state_type()
                self._relearning.add((name, path))

    def _follow_models(self) -> None:
        models = self._state.models
        for name in models.keys() - self._tasks.keys():
            self._retire(name, self._state.watermark)
            del models[name], self._memory[name]
        for name in (self._tasks.keys() & self._store.models("periods")) - models.keys():
            models[name] = ModelAlerts(self._config.for_model(name).threshold)
            self._wake(name, models[name], new=True)

    def _findings(self, view: View, rank: int, path: str, judged: int) -> Iterator[News]:
        step = partial(DETECTORS[path].step, self._memory[view.model][path])
        if (view.model, path) in self._relearning:
            self._relearning.remove((view.model, path))
            held = self._log.held_by(view.model, path)
            by_alert = {alert: episode for (alert, _), episode in held.items()}
            view = replace(view, resumed=max(judged, view.resumed), held=by_alert)
            findings = _news(step(view), view.resumed, held.keys())
        else:
            findings = iter(step(view))
        for own in findings:
            time = own.time if isinstance(own, Finding) else own
            # What a predecessor's baseline shows is not known before the takeover is.
            if isinstance(own, Finding) and time < view.resumed:
                # The mature data that it speaks of stays as old as it is.
                own.time, own.delay = view.resumed, own.delay and own.delay + view.resumed - time
            yield max(time, view.resumed), path, rank, own

    def _retire(self, name: str, time: int) -> None:
        for alert in self._log.open_alerts(name):
            self._log.close(name, alert, time, "retired")

    def _record(self, name: str, news: Iterable[News]) -> None:
        model, log = self._state.models[name], self._log
        for time, path, rank, item in news:
            if isinstance(item, Turn):
                model.retired = item.retired
                if item.retired:
                    self._retire(name, time)
            elif isinstance(item, Finding) and not model.retired:
                if self._config.features and item.alert not in log.open_alerts(name):
                    item = with_suspects(item, Sample.of(self._store, name))
                log.apply(name, path, rank, item)
                log.page_for_inputs(name, time)
        if still_open := log.open_alerts(name):
            for alert in set(still_open) - self._readiness(name).keys():
                log.close(name, alert, self._state.watermark, "removed")

    def _readiness(self, name: str) -> dict[str, Readiness]:
        """Each alert is as ready as the readiest of its paths."""
        view, best = self._view(name), dict[str, Readiness]()
        for path, detector in DETECTORS.items():
            for alert, readiness in detector.readiness(self._memory[name][path], view).items():
                best[alert] = min(readiness, best.get(alert, readiness), key=_BEST_FIRST.index)
        return best


def _news(
    findings: Iterable[Finding | int], judged: int, held: AbstractSet[tuple[str, int]]
) -> Iterator[Finding | int]:
    """Of a detector that has gone over the past again: how things stood, and what came since."""
    past, rest, first = {}, iter(findings), []
    for own in rest:
        if (own.time if isinstance(own, Finding) else own) > judged:
            first = [own]
            break
        if isinstance(own, Finding):
            past[own.alert, own.part] = own
    standing = {key: own for key, own in past.items() if own.resolution is None}
    yield from standing.values()
    for alert, part in held - standing.keys():
        yield Finding(alert=alert, time=judged, part=part, resolution="restarted")
    yield from chain(first, rest)


def _not_after(now: int, episode: Episode) -> Episode:
    """What is found in a period that is still open is dated by the period's end."""
    if now <= UNDATED or max(episode.opened or 0, episode.paged or 0, episode.resolved or 0) <= now:
        return episode
    return replace(
        episode,
        opened=episode.opened and min(episode.opened, now),
        paged=episode.paged and min(episode.paged, now),
        resolved=episode.resolved and min(episode.resolved, now),
    )
