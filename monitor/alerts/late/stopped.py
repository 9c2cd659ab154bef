"""`labels_stopped`: predictions go on, and labels have been silent for longer than is normal."""

import zlib
from collections.abc import Iterator

import msgspec
import numpy as np

from monitor.alerts.detector import Finding, Readiness, View
from monitor.events.messages import topic_of
from monitor.events.progress import SourceProgress
from monitor.labels.rhythm import MARGIN, Rhythm, Silence, silences_of_any
from monitor.state.cache import Cache
from monitor.summaries.cohort_grid import arrival_slot
from monitor.time import DAY, HOUR, SECOND, UNDATED

ALERT = "labels_stopped"
_BACKDATING_MEMORY = 8 * DAY


class SourceState(Cache):
    judged_until: int = UNDATED
    last_label: int = UNDATED
    silence: Silence | None = None
    """While the alert holds."""
    backdated_by: int = 0
    """The longest recent wait that ended with labels stamped long before they came."""
    backdated_at: int = UNDATED


class StoppedState(SourceState):
    """Of the source that has no name, and by name those of the others."""

    sources: dict[str, SourceState] = msgspec.field(default_factory=dict)

    @property
    def by_source(self) -> dict[str, SourceState]:
        return {"": self, **self.sources}


class LabelsStopped:
    state_type = StoppedState
    version = 1

    def readiness(self, state: StoppedState, view: View) -> dict[str, Readiness]:
        heard = any(own.last_label > UNDATED for own in state.by_source.values())
        if view.timelines.task != "binary" or not (heard or view.config.labels):
            return {}
        return {ALERT: "watching" if heard else "learning"}

    def step(self, state: StoppedState, view: View) -> Iterator[Finding]:
        names = [*(view.config.labels.sources if view.config.labels else ())]
        state.sources |= {name: SourceState() for name in names if name not in state.sources}
        for name, own in state.by_source.items():
            findings = self._step(own, view, name) if name in (names or [""]) else _removed(own)
            named = {"part": zlib.crc32(name.encode()), "source": name or None}
            yield from (msgspec.structs.replace(finding, **named) for finding in findings)

    def _step(self, state: SourceState, view: View, source: str) -> Iterator[Finding]:
        files = view.progress.sources.get(source, SourceProgress())
        if files.faults is None:
            return
        slot, last_label = arrival_slot(view.config), view.delays.last_label_of(source)
        now = max(_now(view, source) // slot * slot, state.judged_until)
        if view.timelines.task != "binary" or min(now, last_label) <= UNDATED:
            return
        if (now, last_label) == (state.judged_until, state.last_label):
            return
        rhythm = Rhythm.of(view.delays, source, files.stride)
        _learn_backdating(state, rhythm, now)
        since = state.judged_until
        if state.silence and last_label > state.silence.start:
            resumed = max(_first_after(rhythm, state.silence.start), since)
            yield _finding(state.silence, resumed, "recovered")
            state.silence, since = None, resumed
        for silence in rhythm.silences(since, now, int(MARGIN * state.backdated_by)):
            if silence.end is None and _input_ended(view, silence, now):
                continue
            if state.silence is None:
                yield _finding(silence, max(silence.overdue, since))
            if silence.end is None:
                state.silence = silence
                yield _finding(silence, now)
            else:
                yield _finding(silence, silence.end, "recovered")
                since = silence.end
        state.judged_until, state.last_label = max(now, since), last_label


class KindStoppedState(Cache):
    judged_until: int = UNDATED
    silence: Silence | None = None


class KindStopped:
    """The same alert, where only some of the labels have stopped."""

    state_type = KindStoppedState
    version = 1

    def readiness(self, state: KindStoppedState, view: View) -> dict[str, Readiness]:
        return {}

    def step(self, state: KindStoppedState, view: View) -> Iterator[Finding]:
        now = max(view.delays.last_label, view.progress.watermark, state.judged_until)
        gaps = view.progress.gaps_of(view.model)
        silences = [Silence(gap.start, gap.overdue, gap.end) for gap in gaps if gap.overdue]
        going_on = min((silence for silence in silences if silence.end is None), default=None)
        if state.silence is None:
            for past in sorted(s for s in silences if s.end and s.overdue > state.judged_until):
                # The feed as a whole has its own episode.
                if past.end and not silences_of_any(
                    view.delays, view.progress, past.start, past.end
                ):
                    yield _finding(past, past.overdue)
                    yield _finding(past, past.end, "recovered")
            if going_on:
                yield _finding(going_on, max(going_on.overdue, state.judged_until))
        elif view.progress.label_watermark > state.silence.overdue and all(g.end for g in gaps):
            yield _finding(state.silence, now, "recovered")
            state.silence = None
        state.silence, state.judged_until = going_on or state.silence, now
        if state.silence:
            yield _finding(state.silence, now)


def _removed(state: SourceState) -> Iterator[Finding]:
    if state.silence:
        yield _finding(state.silence, state.judged_until, "removed")
        state.silence = None


def _now(view: View, source: str) -> int:
    progress = view.progress
    if progress.finished:
        return min(progress.watermark, view.timelines.latest + HOUR)
    topics = view.config.label_sources[source].topics if source else view.config.label_topics
    lags = [at.lag for name, at in progress.positions.items() if topic_of(name) in topics]
    # Labels that wait to be read are not silence.
    if progress.caught_up or (lags and all(lag == 0 for lag in lags)):
        return progress.watermark
    read = progress.sources[source].watermark if source else progress.label_watermark
    return min(progress.watermark, read)


def _input_ended(view: View, silence: Silence, now: int) -> bool:
    """A file of labels just ends, unless another source shows that the export went on. Labels
    inside predictions that go on have stopped, unless they are not due yet, as on the last day."""
    if view.config.labels:
        return view.progress.finished and view.delays.last_label <= silence.overdue
    return view.progress.finished and now - silence.start <= (view.config.maturity or DAY)


def _first_after(rhythm: Rhythm, time: int) -> int:
    return int(rhythm.heard[np.searchsorted(rhythm.heard, time)])


def _learn_backdating(state: SourceState, rhythm: Rhythm, now: int) -> None:
    """A nightly export of labels stamped through the day shows no pause in their own times."""
    if now - state.backdated_at > _BACKDATING_MEMORY:
        state.backdated_by = 0
    if not UNDATED < state.last_label <= rhythm.heard[-1]:
        return
    waited = state.judged_until - state.last_label
    backdated = _first_after(rhythm, state.last_label) < state.judged_until - rhythm.slot
    if backdated and waited * MARGIN >= state.backdated_by:
        state.backdated_by, state.backdated_at = max(waited, state.backdated_by), now


def _finding(silence: Silence, time: int, resolution: str | None = None) -> Finding:
    return Finding(
        alert=ALERT,
        time=time,
        resolution=resolution,
        change_start=silence.start,
        baseline=(silence.overdue - silence.start) / SECOND,
        current=(time - silence.start) / SECOND,
    )


LABELS_STOPPED, KIND_STOPPED = LabelsStopped(), KindStopped()
