"""A running monitor: a large state, a trickle of events, and how soon an event shows."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.data import as_json, transactions
from benchmarks.measure import MONITOR, cpu_seconds, heading, peak_mib, row, run
from benchmarks.topics import accepted, monitor_on, total
from tests.support.kafka import RealBroker
from tests.support.process import Monitor

RATE = 100
TICK, SCRAPE_EVERY = 0.1, 5


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Trickle:
    """Sends RATE events a second, stamped with the time of sending."""

    def __init__(self, broker: RealBroker, topic: str, models: int, values: int) -> None:
        self._producer, self._topic = broker.producer({"linger.ms": 0}), topic
        self._events = next(transactions(100_000, 1, models=models, values=values))
        self.sent_at: list[float] = []
        self._started = 0.0

    def tick(self) -> None:
        """Makes up for any time that a scrape has taken."""
        now = time.monotonic()
        self._started = self._started or now
        due = round((now - self._started + TICK) * RATE) - len(self.sent_at)
        events = self._events.slice(len(self.sent_at), due)
        for value in as_json(events.with_columns(timestamp=time.time_ns() // 10**6)):
            self._producer.produce(self._topic, value)
        self._producer.flush()
        self.sent_at += [now] * len(events)
        time.sleep(TICK)


def observe(monitor: Monitor, trickle: Trickle, history: int, seconds: int) -> list[str]:
    pid, scrapes, ages = monitor.process.pid, [], []
    started, cpu = time.monotonic(), cpu_seconds(pid)
    for due in range(SCRAPE_EVERY, seconds + 1, SCRAPE_EVERY):
        while (now := time.monotonic()) < started + due:
            trickle.tick()
        scrape = monitor.get("/metrics").text
        scrapes.append(time.monotonic() - now)
        unseen = trickle.sent_at[int(total(scrape, "events_accepted_total")) - history :]
        ages.append(now - min(unseen, default=now))
    share = (cpu_seconds(pid) - cpu) / (time.monotonic() - started)

    def until_visible() -> None:
        wanted = history + len(trickle.sent_at)
        while accepted(monitor) < wanted:
            trickle.tick()

    delays = [timed(until_visible) for _ in range(12) if not trickle.tick()]
    series = monitor.get("/metrics").text.count("\nmonitor_")
    return [
        f"{share:.1%}",
        f"{1000 * statistics.median(scrapes):.0f}; {1000 * max(scrapes):.0f}",
        f"{statistics.median(ages):.1f}; {max(ages):.1f}",
        f"{statistics.median(delays):.1f}; {max(delays):.1f}",
        f"{series:,}",
        f"{timed(lambda: monitor.get('/api/report')):.2f}",
        f"{peak_mib(pid):.0f}",
    ]


def main(scale: float = 1.0) -> None:
    heading(
        f"at {RATE} events a second",
        "share of a core",
        "scrape, ms: median; worst",
        "a scrape is behind by, s",
        "visible to polling after, s",
        "series",
        "`/api/report`, s",
        "peak, MiB",
        "start, s",
        "its backfill: s; peak, MiB",
    )
    with RealBroker() as broker:
        for models, values, rows in (2, 8, 2_000_000), (10, 100, round(24_000_000 * scale)):
            with TemporaryDirectory() as folder:
                state, now = Path(folder, "state"), time.time_ns() // 10**6
                history = transactions(rows, 120, models=models, values=values, end_ms=now)
                pl.concat(history).write_parquet(path := Path(folder, "history.parquet"))
                settings = "--set=segments=country", f"--set=state_dir={state}"
                backfill = run([*MONITOR, "backfill", path, *settings])
                topic = broker.create_topic(4)
                trickle, started = Trickle(broker, topic, models, values), time.monotonic()
                with monitor_on(broker, topic, state_dir=state) as monitor:
                    start = time.monotonic() - started
                    for _ in range(100):
                        trickle.tick()
                    cells = observe(monitor, trickle, rows, seconds=65)
                name = f"{models} models x {values} values, {rows:,} events in 120 days"
                row(name, *cells, f"{start:.1f}", f"{backfill.wall:.0f}; {backfill.peak_mib:.0f}")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
