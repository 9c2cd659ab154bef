"""Logs a few rejects of each reason, by position and never by content."""

import logging
import time
from collections.abc import Iterable

from monitor.data.events import Rejects
from monitor.decode.reasons import TOMBSTONE

log = logging.getLogger(__name__)

_POSITIONS = 3
_PAUSE_SECONDS = 60


class RejectLog:
    def __init__(self, position: str) -> None:
        """`position` is what an offset is called in this source."""
        self._position = position
        self._logged_at: dict[str, float] = {}
        self.hints: dict[str, str] = {}
        """The first of each reason."""

    def add(self, rejects: Iterable[Rejects]) -> None:
        now = time.monotonic()
        for group in rejects:
            self.hints.setdefault(group.reason, group.hint)
            recently = now - self._logged_at.get(group.reason, -_PAUSE_SECONDS) < _PAUSE_SECONDS
            if group.reason != TOMBSTONE and not recently:
                self._logged_at[group.reason] = now
                count = len(group.offset)
                log.warning(
                    "Rejected %d (%s) at %s. %s", count, group.reason, self._at(group), group.hint
                )

    def _at(self, group: Rejects) -> str:
        first = zip(group.partition.codes[:_POSITIONS], group.offset, strict=False)
        places = [f"{group.partition.names[code]} {self._position} {at}" for code, at in first]
        return ", ".join(places) + (" and more" if len(group.offset) > _POSITIONS else "")
