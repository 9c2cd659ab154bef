"""Which deltas can be added as they are, so that each offset counts once.

A delta is only a short cut. Sums cannot be taken apart, so when one is not exactly what this
process would make of its next offsets, those offsets are read from the source instead.
"""

import logging
from collections import deque
from dataclasses import replace

from monitor.cluster.origin import Origin
from monitor.cluster.parcel import FORMAT, Contents, Parcel, Range, fingerprints
from monitor.config.settings import Config
from monitor.data import codec
from monitor.data.time import UNDATED
from monitor.engine.delta import Delta
from monitor.engine.engine import Engine
from monitor.engine.roster import Roster
from monitor.sources.quiet_log import QuietLog

APPLIED, OLD = "applied", "old"
REREAD = {
    "gap": "it starts past the offsets that have been counted",
    "overlap": "some of its offsets have been counted already",
    "format": "its worker is of another version",
    "settings": "its worker has other settings",
    "incomplete": "its worker lost some of the offsets, or it is damaged",
    "no_clock": "its worker took over with no clock to measure late labels by",
    "backfilled": "it reaches into a period that was backfilled",
    "no_place": "it has a model or a class past the limit, or a model with another task",
}
"""Why a delta's offsets are read from the source."""
_LASTING = ("format", "settings", "backfilled", "no_place")


class Merger:
    def __init__(self, config: Config, origin: Origin) -> None:
        self.outcomes = dict.fromkeys((APPLIED, OLD, *REREAD), 0)
        self._origin = origin
        self._settings = fingerprints(config)
        self._latest = deque([APPLIED, APPLIED], maxlen=2)
        self._quiet = QuietLog(logging.getLogger(__name__))

    @property
    def wants_more(self) -> bool:
        """Owed offsets come first. But while a cause lasts, it is cheaper to give up on all the
        parcels at hand, and to read their offsets in one go."""
        previous, last = self._latest
        return not self._origin.owed or (previous == last and last in _LASTING)

    def merge(self, parcel: Parcel, engine: Engine) -> None:
        self._follow_cuts(parcel)
        ahead = {name: own for name, own in parcel.ranges.items() if self._is_ahead(name, own)}
        if not ahead:
            self.outcomes[OLD] += any(own.start < own.stop for own in parcel.ranges.values())
            return
        if self._origin.owed:
            outcome = self._latest[-1]
        else:
            outcome = self._misfit(parcel, ahead, engine) or _add(parcel, engine)
            self._report(outcome, parcel, ahead)
        self._latest.append(outcome)
        self.outcomes[outcome] += 1
        go_to = self._origin.move if outcome == APPLIED else self._origin.owe
        for name, own in ahead.items():
            go_to(name, own.stop)

    def _report(self, outcome: str, parcel: Parcel, ahead: dict[str, Range]) -> None:
        if outcome in REREAD:
            named = f" ({', '.join(self._other_settings(parcel))})" * (outcome == "settings")
            self._quiet.error(
                f"A delta cannot be merged: {REREAD[outcome]}{named}. Its offsets of "
                f"{', '.join(ahead)} are read from the source instead, which is slower.",
                kind=outcome,
            )

    def _offset(self, name: str, own: Range) -> int | None:
        """Ours, if the range is of a topic that we read, and not of a deleted namesake."""
        at = self._origin.positions.get(name)
        return at.next_offset if at and at.topic_id == own.topic_id else None

    def _is_ahead(self, name: str, own: Range) -> bool:
        offset = self._offset(name, own)
        return offset is not None and offset < own.stop

    def _follow_cuts(self, parcel: Parcel) -> None:
        for name, own in parcel.ranges.items():
            if own.stop < own.start == self._offset(name, own):
                self._quiet.error(
                    f"{name} was CUT SHORT: going from offset {own.start} to {own.stop}"
                )
                self._origin.move(name, own.stop)

    def _misfit(self, parcel: Parcel, ahead: dict[str, Range], engine: Engine) -> str | None:
        if any(own.start > self._origin.positions[name].next_offset for name, own in ahead.items()):
            return "gap"
        if parcel.format != FORMAT:
            return "format"
        if self._other_settings(parcel):
            return "settings"
        read = {name: own for name, own in parcel.ranges.items() if own.start < own.stop}
        if any(own.start != self._offset(name, own) for name, own in read.items()):
            return "overlap"
        clocks = engine.state.clocks.predictions
        if any(own.clock == UNDATED and name in clocks for name, own in read.items()):
            return "no_clock"
        return None

    def _other_settings(self, parcel: Parcel) -> list[str]:
        return sorted({key for key, _ in parcel.settings.items() ^ self._settings.items()})


def _add(parcel: Parcel, engine: Engine) -> str:
    try:
        contents = codec.decode(parcel.contents, Contents)
    except ValueError:
        return "incomplete"
    delta, state = contents.delta, engine.state
    for model, (first, last) in delta.clocks.models.items():
        if any(first <= end and start <= last for start, end in state.backfilled.get(model, ())):
            return "backfilled"
    quiet_before = engine.quiet_before(delta.clocks.latest)
    if not state.roster.grant(contents.claims, engine.config, quiet_before):
        return "no_place"
    placed = (seen.keys() <= state.roster.values[of].keys() for of, seen in contents.claims.values)
    engine.apply(delta if all(placed) else _pooled(delta, state.roster))
    return APPLIED


def _pooled(delta: Delta, roster: Roster) -> Delta:
    return replace(
        delta,
        summary=delta.summary.renamed(roster.shown_as),
        evidence=delta.evidence.renamed(roster.shown_as),
        cohorts=delta.cohorts.renamed(roster.shown_as),
    )
