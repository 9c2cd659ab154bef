"""Which deltas can be added as they are, so that each offset counts once.

A delta is only a short cut. Sums cannot be taken apart, so when one is not exactly what this
process would make of its next offsets, those offsets are read from the source instead.
"""

import logging
from collections import deque

from monitor.cluster.envelope import FORMAT, Envelope, Payload, Range, fingerprints
from monitor.cluster.prediction_topics import PredictionTopics
from monitor.config.settings import Config
from monitor.engine.pipeline import Pipeline
from monitor.quiet_log import QuietLog
from monitor.state import codec

APPLIED, OLD = "applied", "old"
REREAD = {
    "gap": "it starts past the offsets that have been counted",
    "overlap": "some of its offsets have been counted already",
    "format": "its worker is of another version",
    "settings": "it, or the labels that it would withdraw, were read with other settings",
    "incomplete": "its worker lost some of the offsets, or it is damaged",
    "no_clock": "its worker took over with no clock to measure late labels by",
    "backfilled": "it reaches into a period that was backfilled",
    "expired": "it reaches into a period that has been pruned from the ledger",
    "no_place": "it has a model or a class past the limit, or a model with another task",
}
"""Why a delta's offsets are read from the source."""
_LASTING = ("format", "settings", "backfilled", "expired", "no_place")


class Merger:
    def __init__(self, config: Config, topics: PredictionTopics) -> None:
        self.outcomes = dict.fromkeys((APPLIED, OLD, *REREAD), 0)
        self._topics = topics
        self._settings = fingerprints(config)
        self._latest = deque([APPLIED, APPLIED], maxlen=2)
        self._quiet = QuietLog(logging.getLogger(__name__))

    @property
    def wants_more(self) -> bool:
        """Owed offsets come first. But while a cause lasts, it is cheaper to give up on all the
        envelopes at hand, and to read their offsets in one go."""
        previous, last = self._latest
        return not self._topics.uncovered or (previous == last and last in _LASTING)

    def merge(self, envelope: Envelope, pipeline: Pipeline) -> None:
        self._follow_cuts(envelope)
        ahead = {name: own for name, own in envelope.ranges.items() if self._is_ahead(name, own)}
        if not ahead:
            self.outcomes[OLD] += any(own.start < own.stop for own in envelope.ranges.values())
            return
        if self._topics.uncovered:
            outcome = self._latest[-1]
        else:
            outcome = self._misfit(envelope, ahead, pipeline) or _add(envelope, pipeline)
            self._report(outcome, envelope, ahead)
        self._latest.append(outcome)
        self.outcomes[outcome] += 1
        go_to = self._topics.move if outcome == APPLIED else self._topics.mark_uncovered
        for name, own in ahead.items():
            go_to(name, own)

    def _report(self, outcome: str, envelope: Envelope, ahead: dict[str, Range]) -> None:
        if outcome in REREAD:
            named = f" ({keys})" if (keys := ", ".join(self._other_settings(envelope))) else ""
            self._quiet.error(
                f"A delta cannot be merged: {REREAD[outcome]}{named}. Its offsets of "
                f"{', '.join(ahead)} are read from the source instead, which is slower.",
                kind=outcome,
            )

    def _offset(self, name: str, own: Range) -> int | None:
        """Ours, if the range is of a topic that we read, and not of a deleted namesake."""
        at = self._topics.positions.get(name)
        return at.next_offset if at and at.topic_id == own.topic_id else None

    def _is_ahead(self, name: str, own: Range) -> bool:
        offset = self._offset(name, own)
        return offset is not None and offset < own.stop

    def _follow_cuts(self, envelope: Envelope) -> None:
        for name, own in envelope.ranges.items():
            if own.stop < own.start == self._offset(name, own):
                self._quiet.error(
                    f"{name} was CUT SHORT: going from offset {own.start} to {own.stop}"
                )
                self._topics.move(name, own)

    def _misfit(
        self, envelope: Envelope, ahead: dict[str, Range], pipeline: Pipeline
    ) -> str | None:
        if any(own.start > self._topics.positions[name].next_offset for name, own in ahead.items()):
            return "gap"
        if envelope.format != FORMAT:
            return "format"
        if self._other_settings(envelope):
            return "settings"
        read = {name: own for name, own in envelope.ranges.items() if own.start < own.stop}
        if any(own.start != self._offset(name, own) for name, own in read.items()):
            return "overlap"
        clocks = {} if pipeline.config.labels else pipeline.clocks.predictions
        if any(not own.latest and clocks.get(name) for name, own in read.items()):
            return "no_clock"
        return None

    def _other_settings(self, envelope: Envelope) -> list[str]:
        return sorted({key for key, _ in envelope.settings.items() ^ self._settings.items()})


def _add(envelope: Envelope, pipeline: Pipeline) -> str:
    try:
        contents = codec.decode(envelope.contents, Payload)
    except ValueError:
        return "incomplete"
    return pipeline.merge(contents.delta, contents.claims, contents.rows) or APPLIED
