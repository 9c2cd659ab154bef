"""The sources of labels that are files, while the service runs."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from monitor.engine.pipeline import Pipeline
from monitor.errors import InputError
from monitor.events.deliveries import Delivery, Look, Versions
from monitor.inputs.files.source import FileSource
from monitor.service.feed import STEP_SECONDS
from monitor.service.reject_log import RejectLog
from monitor.time import SECOND, wall_clock

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0
REST = 30 * SECOND
"""A last line with no line feed may be half written, until its file has rested for this long."""
_RETRY = 60 * SECOND
"""A file's fault may have been the network's."""
_PAUSE_PER_SECOND, _LONGEST_PAUSE = 20, 60
"""Of listing, so that a large bucket is not asked all the time."""


class Watcher:
    def __init__(self, source: FileSource, read: Versions) -> None:
        self._source, self._read = source, dict(read)
        self._tried: dict[str, object] = {}
        self._faults: dict[str, str] = {}
        self.pause = LOOK_SECONDS

    def look(self, now: int) -> Iterator[Delivery | Look]:
        """The files that have changed. Raises nothing, whatever they hold."""
        source, started = self._source, time.monotonic()
        try:
            listed = source.versions()
        except InputError as error:
            yield Look(source.name, dict(self._read), (str(error),))
            return
        pause = _PAUSE_PER_SECOND * (time.monotonic() - started)
        self.pause = min(max(pause, LOOK_SECONDS), _LONGEST_PAUSE)
        for own in self._read, self._tried, self._faults:
            for gone in own.keys() - listed.keys():
                del own[gone]
        for name, version in listed.items():
            rested = abs(now - version[1]) > REST
            attempt = version, rested, now // _RETRY
            if version == self._read.get(name) or attempt == self._tried.get(name):
                continue
            self._tried[name] = attempt
            try:
                file = source.read(name, version, now, whole=rested)
            except Exception as error:
                known = isinstance(error, InputError)
                self._faults[name] = str(error) if known else f"{name}: {error!r}"
            else:
                self._faults.pop(name, None)
                self._read[name] = file.version
                yield file
        faults = tuple(self._faults.values())
        try:
            source.judge()
        except InputError as error:
            faults += (str(error),)
        yield Look(source.name, dict(self._read), faults)


class Watching:
    """Each source has a thread of its own, so that a bucket that hangs holds up nothing."""

    def __init__(self, pipeline: Pipeline, stop: threading.Event) -> None:
        self._pipeline, self._stop, self._rejects = pipeline, stop, RejectLog("row")
        self._news: queue.Queue[Delivery | Look] = queue.Queue(16)
        self._logged: dict[str, tuple[str, ...]] = {}
        for name, own in pipeline.files.state.items():
            pipeline.files.faults[name] = None
            watcher = Watcher(FileSource(pipeline.config, name), own.versions)
            threading.Thread(target=self._watch, args=[watcher], name=name, daemon=True).start()

    @property
    def has_looked(self) -> bool:
        """At every source, once."""
        return len(self._logged) == len(self._pipeline.files.state)

    def step(self) -> None:
        files, until = self._pipeline.files, time.monotonic() + STEP_SECONDS
        with suppress(queue.Empty):
            while time.monotonic() < until:
                news = self._news.get_nowait()
                if isinstance(news, Delivery):
                    files.faults[news.source] = files.faults[news.source] or None  # More may come.
                    self._rejects.add(self._pipeline.add_file(news, wall_clock()))
                    continue
                for fault in set(news.faults) - set(self._logged.get(news.source, ())):
                    log.error("The source %s is held back. %s", news.source, fault)
                self._logged[news.source] = news.faults
                files.looked(news)

    def _watch(self, watcher: Watcher) -> None:
        while not self._stop.is_set():
            for news in watcher.look(wall_clock()):
                self._news.put(news)
            self._stop.wait(watcher.pause)
