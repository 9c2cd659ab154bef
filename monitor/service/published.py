"""A snapshot with its outputs, each rendered once, when it is first asked for."""

import threading
import time
from collections.abc import Callable

import msgspec

from monitor.engine.snapshot import Snapshot
from monitor.outputs.prometheus import exposition, snapshot_families
from monitor.outputs.report import report


class Rendering:
    def __init__(self, render: Callable[[Snapshot], bytes], snapshot: Snapshot) -> None:
        self._render, self._snapshot = render, snapshot
        self._lock = threading.Lock()
        self._body: bytes | None = None
        self.cpu_seconds: float | None = None

    def get(self) -> bytes:
        with self._lock:
            if self._body is None:
                started = time.thread_time()
                self._body = self._render(self._snapshot)
                self.cpu_seconds = time.thread_time() - started
            return self._body


class Published:
    def __init__(self, snapshot: Snapshot, not_ready: str | None) -> None:
        self.snapshot = snapshot
        self.not_ready = not_ready
        """As it was when the snapshot was taken."""
        self.taken_at = time.time()
        self.metrics = Rendering(lambda s: exposition(snapshot_families(s)), snapshot)
        self.report = Rendering(lambda s: msgspec.json.encode(report(s)), snapshot)
