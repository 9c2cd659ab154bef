"""A log for what would otherwise be said at every read."""

import logging
import time

_REPEAT_SECONDS = 60


class QuietLog:
    """Says each kind of thing at most once a minute."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._next_time: dict[str, float] = {}

    def error(self, text: str, kind: str | None = None) -> None:
        """With no `kind`, each text is a kind of its own."""
        if self._is_due(kind or text):
            self._log.error("%s", text)

    def warning(self, text: str, kind: str | None = None) -> None:
        if self._is_due(kind or text):
            self._log.warning("%s", text)

    def _is_due(self, kind: str) -> bool:
        now = time.monotonic()
        if now < self._next_time.get(kind, now):
            return False
        # Replaced and never changed, since another thread may be going through it.
        pending = {k: t for k, t in self._next_time.items() if t > now}
        self._next_time = pending | {kind: now + _REPEAT_SECONDS}
        return True
