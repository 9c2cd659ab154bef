"""A backlog on the real broker, read by the whole monitor and by its peers.

Each program runs twice, and what a short run costs is taken off the long one, so that start-up
is in nobody's figure.
"""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.data import as_json, chargebacks, transactions
from benchmarks.measure import PEERS, Cost, cpu_seconds, heading, peak_mib, row, run
from tests.support.kafka import RealBroker
from tests.support.process import Monitor

EVENTS_A_DAY = 100_000
SHORT = 40_000
PLAIN_EVENTS = 400_000
SCRAPE_EVERY = 5
QUIX = Path(__file__).parents[1] / ".venv" / "quix"
"""It pins another confluent-kafka than ours."""

Encode = Callable[[pl.DataFrame], Iterable[bytes]]


@dataclass(frozen=True)
class Case:
    name: str
    events: int
    batch: int = 500
    codec: str = "none"
    partitions: int = 8
    key: bytes | None = None
    late_labels: bool = False
    encode: Encode = as_json
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def plain_can_read(self) -> bool:
        return self.encode is as_json and not self.late_labels


def fill(broker: RealBroker, case: Case, events: int) -> tuple[str, dict[str, object]]:
    """A topic with the events, and the settings that reading it takes."""
    topic, labels = broker.create_topic(case.partitions), []
    producer = broker.producer(
        {"batch.num.messages": case.batch, "compression.type": case.codec, "linger.ms": 50}
        | {"queue.buffering.max.messages": 0, "sticky.partitioning.linger.ms": 0}
    )
    for frame in transactions(events, events / EVENTS_A_DAY):
        if case.late_labels:
            labels.append(chargebacks(frame))
        for value in case.encode(frame.drop("label") if case.late_labels else frame):
            producer.produce(topic, value, case.key)
        producer.flush()
    if not case.late_labels:
        return topic, case.settings
    broker.produce(feed := broker.create_topic(), as_json(pl.concat(labels).sort("timestamp")))
    join = {"topics": [feed], "unlabelled": "legit", "flagged": "allowed"}
    return topic, case.settings | {"labels": join, "maturity": "10d"}


def monitor_on(broker: RealBroker, topic: str, **settings: object) -> Monitor:
    kafka = broker.settings(topic).model_dump(exclude_none=True)
    return Monitor("run", settings={"kafka": kafka, "segments": ["country"]} | settings)


def accepted(monitor: Monitor) -> float:
    return float(
        re.findall(r"^monitor_events_accepted_total (.+)", monitor.get("/metrics").text, re.M)[0]
    )


def read_by_monitor(
    broker: RealBroker, case: Case, events: int, **more: object
) -> tuple[str, Cost]:
    """Until `/metrics` shows the last event."""
    topic, settings = fill(broker, case, events)
    started = time.perf_counter()
    with monitor_on(broker, topic, **settings | more) as monitor:
        pid, before = monitor.process.pid, accepted(monitor) if more else 0
        while True:
            # The next scrape comes early if the process has gone idle, to see when it was done.
            for _ in range(4 * SCRAPE_EVERY):
                cpu = cpu_seconds(pid)
                time.sleep(0.25)
                if cpu_seconds(pid) - cpu < 0.03:
                    break
            if accepted(monitor) >= before + events:
                return topic, Cost(
                    events, cpu_seconds(pid), time.perf_counter() - started, peak_mib(pid)
                )


def read_by_peer(python: object, script: str, broker: RealBroker, topic: str, events: int) -> Cost:
    command = [python, PEERS / script, broker.bootstrap_servers, topic]
    return run([*command, events], events).less(run([*command, SHORT], SHORT))


@cache
def quix_python() -> Path:
    if not (QUIX / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", QUIX], check=True)
        subprocess.run([QUIX / "bin/pip", "install", "--quiet", "quixstreams==3.28.1"], check=True)
        (QUIX / "installed").touch()
    return QUIX / "bin/python"


def show(name: str, cost: Cost, plain: Cost) -> None:
    row(
        name,
        f"{cost.events:,}",
        f"{cost.rate:,.0f}",
        f"{cost.events / cost.wall:,.0f}",
        f"{cost.peak_mib:.0f}",
        f"{cost.rate / plain.rate:.1f}",
    )


def cases() -> list[Case]:
    return [
        Case("JSON, batches of 500", 8_000_000),
        Case("a tenth of the events", 800_000),
        Case("batches of 16", 4_000_000, batch=16),
        Case("batches of 1", 2_000_000, batch=1),
        Case("zstd", 4_000_000, codec="zstd"),
        Case("lz4", 4_000_000, codec="lz4"),
        Case("64 partitions", 4_000_000, partitions=64),
        Case("late-label join", 4_000_000, late_labels=True),
    ]


def compare(broker: RealBroker, chosen: list[Case], scale: float) -> None:
    """A case that the plain loop cannot read is held against its rate on the first case."""
    heading(
        "reading", "events", "per CPU-second", "per second", "peak, MiB", "times the plain loop"
    )
    first = None
    for case in chosen:
        events = round(case.events * scale)
        topic, ours = read_by_monitor(broker, case, events)
        ours = ours.less(read_by_monitor(broker, case, SHORT)[1])
        plain = first
        if case.plain_can_read:
            plain = read_by_peer(
                sys.executable, "plain_loop.py", broker, topic, min(events, PLAIN_EVENTS)
            )
        if first is None:
            first = plain
            show("the plain loop", plain, plain)
            # Quix keeps state by key.
            keyed, _ = fill(broker, replace(case, key=b"all"), PLAIN_EVENTS)
            show(
                "Quix Streams",
                read_by_peer(quix_python(), "quix_count.py", broker, keyed, PLAIN_EVENTS),
                plain,
            )
            show(
                "the tuned script",
                read_by_peer(sys.executable, "tuned_script.py", broker, topic, events),
                plain,
            )
        show(f"**monitor**: {case.name}", ours, plain)
        broker.delete_topic(topic)


def main(scale: float = 1.0) -> None:
    with RealBroker() as broker:
        compare(broker, cases(), scale)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
