"""A snapshot with its outputs, each rendered and compressed once, when it is first asked for."""

import threading
import time
import zlib
from collections.abc import Callable

import msgspec

from monitor.engine.snapshot import Snapshot
from monitor.limits import MAX_REPORT_SEGMENTS
from monitor.outputs.pooling import traffic, with_pooled_segments
from monitor.outputs.prometheus import exposition, snapshot_families
from monitor.outputs.report import report

_SIZE_WITH_CURVES = 5
"""Of a segment in the report, against one without."""


class Rendering:
    def __init__(self, render: Callable[[], bytes]) -> None:
        self._render, self._lock = render, threading.RLock()
        self._plain: bytes | None = None
        self._gzip, self._compressed = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=31), b""
        self.cpu_seconds: float | None = None

    def get(self) -> bytes:
        with self._lock:
            if self._plain is None:
                started = time.thread_time()
                self._plain = self._render()
                self.cpu_seconds = time.thread_time() - started
            return self._plain

    def gzipped(self, tail: bytes) -> tuple[bytes, bytes]:
        """The tail goes on in the same stream, since some clients stop at the end of the first."""
        with self._lock:
            self._compressed = self._compressed or self._gzip.compress(self.get())
            rest = self._gzip.copy()
        return self._compressed, rest.compress(tail) + rest.flush()


class Throttle:
    """Work that competes with intake: one piece at a time, with as long a rest after each."""

    def __init__(self) -> None:
        self._lock, self._rest_until = threading.Lock(), 0.0

    def in_turn(self, work: Callable[[], bytes]) -> bytes:
        with self._lock:
            time.sleep(max(0, self._rest_until - time.monotonic()))
            started, done = time.monotonic(), work()
            self._rest_until = 2 * time.monotonic() - started
            return done


_REPORTS = Throttle()


class Published:
    def __init__(self, snapshot: Snapshot, not_ready: str | None) -> None:
        self.snapshot = snapshot
        self.not_ready = not_ready
        """As it was when the snapshot was taken."""
        self.taken_at, self.was_asked_for = time.time(), False
        url = snapshot.config.page_url
        self.metrics = Rendering(lambda: exposition(snapshot_families(snapshot, url)))
        self.report = rendered_report(snapshot)


def rendered_report(snapshot: Snapshot, *, segment_curves: bool = False) -> Rendering:
    """Without its closing brace, so that each request can add what is true at its own time."""

    def render() -> bytes:
        windows = snapshot.most_windows("final") + snapshot.most_windows("current")
        size = max(windows, 1) * (_SIZE_WITH_CURVES if segment_curves else 1)
        shown, pooled = with_pooled_segments(
            snapshot, traffic(snapshot), MAX_REPORT_SEGMENTS // size
        )
        notice = {"pooled_segments": dict(pooled)} if pooled else {}
        return msgspec.json.encode(report(shown, segment_curves=segment_curves) | notice)[:-1]

    return Rendering(lambda: _REPORTS.in_turn(render))
