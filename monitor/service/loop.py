"""The consuming loop: step the feed, publish a snapshot, save."""

import gc
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from monitor.outputs.prometheus.families import Families
from monitor.service.doubt_log import DoubtLog
from monitor.service.feed import Feed
from monitor.service.heartbeat import Heartbeat
from monitor.service.intake_state import IntakeState, intake_state
from monitor.service.published import Published
from monitor.service.stored import Stored
from monitor.service.watching import Watching
from monitor.time import UNDATED, wall_clock

PUBLISH_SECONDS = 0.15
SAVE_SECONDS = 5.0
SLOW_SCRAPE_SECONDS = 1.0
"""Metrics that take longer to render are rendered here, so that no scrape times out. That costs
much more, as most snapshots are never scraped."""


class Pace(NamedTuple):
    rest_per_second: float
    """Of a chore's own work."""
    longest_rest: float


_PROMPT, _UNASKED, _THRIFTY = Pace(10, 1.5), Pace(50, 2), Pace(50, 30)


class Chore:
    """Work that is done at an interval, but takes a bounded share of the loop's time."""

    def __init__(self, work: Callable[[], None], interval: float) -> None:
        self._work, self._interval = work, interval
        self._ended, self._cost = time.monotonic(), 0.0

    def run(self) -> None:
        started = time.thread_time()
        self._work()
        self._ended, self._cost = time.monotonic(), time.thread_time() - started

    def is_due(self, pace: Pace) -> bool:
        rest = max(self._interval, min(pace.rest_per_second * self._cost, pace.longest_rest))
        return time.monotonic() - self._ended >= rest


class Service:
    def __init__(self, stored: Stored, feed: Feed) -> None:
        self.stored = stored
        self.published: Published | None = None
        self._feed = feed
        self._heartbeat = Heartbeat()
        self._watching: Watching | None = None
        self._ended = False
        self._saved_at: float | None = None
        self._render_seconds = 0.0
        self._doubts = DoubtLog()
        self._last_arrival = UNDATED

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set, and then saves. After an error nothing more is saved, since the
        engine may be halfway through a batch."""
        publish, save = Chore(self._publish, PUBLISH_SECONDS), Chore(self._save, SAVE_SECONDS)
        if ledger := self.stored.pipeline.ledger:
            # A long join, or one that waits for a bucket, is no reason for a restart.
            ledger.folder.keep_going = partial(self._keep_going, stop)
        try:
            self._watching = Watching(self.stored.pipeline, stop)
            publish.run()
            gc.freeze()  # Each search for cycles among the libraries' objects would take 0.1 s.
            while not stop.is_set():
                self._heartbeat.beat()
                self._watching.step()
                self._feed.step(self.stored.pipeline)
                if publish.is_due(self._pace()):
                    publish.run()
                    # Right after a snapshot, most of the work of a save has been done.
                    if save.is_due(_THRIFTY):
                        save.run()
            save.run()
        finally:
            self._ended = True

    def unhealthy(self) -> str | None:
        """Why the process should be restarted, if so. A broker that is down is no such reason."""
        return "the consuming loop has ended" if self._ended else self._heartbeat.stuck()

    def not_ready(self) -> str | None:
        if self.published is None:
            return "the state is being loaded"
        return self.unhealthy() or self._feed.not_ready() or self.published.not_ready

    def intake(self, published: Published) -> IntakeState | None:
        """None for files that have been read to their end."""
        if published.snapshot.progress.finished:
            return None
        if fault := self.unhealthy() or self._feed.fault():
            return IntakeState("blind", f"{fault[0].upper()}{fault[1:]}.")
        if cause := self._feed.not_ready() or published.not_ready:
            return IntakeState("behind", f"The figures are not current: {cause}.")
        if (ledger := self.stored.pipeline.ledger) and (fault := ledger.held_up):
            return IntakeState("behind", f"Labels and alerts wait. {fault}")
        return intake_state(published.snapshot, wall_clock(), self._last_arrival)

    def own_metrics(self) -> Families:
        """About the process, as it is now and not as of the snapshot."""
        families = Families()
        self._feed.add_metrics(families)
        taken_at = self.published.taken_at if self.published else None
        families.add("snapshot_timestamp_seconds", "When the figures were taken.", taken_at)
        if self.stored.directory:
            help = "When the state was last saved."
            families.add("state_saved_timestamp_seconds", help, self._saved_at)
            families.add("state_size_bytes", "The state's size on disk.", self.stored.size_bytes())
            if ledger := self.stored.pipeline.ledger:
                help = "0 while ledger.path cannot be used, else 1."
                families.add("ledger_reachable", help, not ledger.folder.fault)
        return families

    def _keep_going(self, stop: threading.Event) -> bool:
        self._heartbeat.beat()
        return not stop.is_set()

    def _pace(self) -> Pace:
        if not self.stored.pipeline.is_current:
            return _THRIFTY
        return _PROMPT if self.published and self.published.was_asked_for else _UNASKED

    def _publish(self) -> None:
        # On Kafka, a bucket that hangs must not take the monitor out of service.
        read = self.stored.directory or (self._watching and self._watching.has_looked)
        unread = None if read else "the files are still being read"
        last, new = (
            self.published,
            Published(self.stored.pipeline.snapshot(), self._feed.not_ready() or unread),
        )
        if last:
            self._render_seconds = last.metrics.cpu_seconds or self._render_seconds
            if new.snapshot.shows_the_same(last.snapshot):
                new.metrics, new.report = last.metrics, last.report
            grew = new.snapshot.counts.accepted > last.snapshot.counts.accepted
            if grew and last.snapshot.progress.caught_up:
                self._last_arrival = wall_clock()
        self._doubts.update(new.snapshot.doubts)
        if not last or self._render_seconds > SLOW_SCRAPE_SECONDS:
            new.metrics.get()
        self.published = new

    def _save(self) -> None:
        if self.stored.directory:
            self._feed.before_save()
            self.stored.save()
            self._saved_at = time.time()
            self._feed.after_save()
