"""A backlog on the real broker, read by the whole monitor and by its peers.

    python -m benchmarks.topics                        # every case
    python -m benchmarks.topics json join --scale 0.5  # these two, at half their size

Each program runs twice, and what a short run costs is taken off the long one, so that start-up
is in nobody's figure.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import polars as pl

from benchmarks.data import as_decided, as_json, late_labels, transactions, with_inputs
from benchmarks.framed import as_avro, as_protobuf
from benchmarks.measure import Cost, cpu_seconds, heading, peak_mib, row, run
from benchmarks.peers import FLINK, FLINK_JOIN, PLAIN_LOOP, QUIX, TUNED_SCRIPT, Peer
from tests.support.kafka import RealBroker
from tests.support.process import Monitor
from tests.support.registry import Registry

EVENTS_A_DAY = 100_000
SHORT = 40_000
SCRAPE_SECONDS, GLANCE_SECONDS = 5, 0.1
JOIN = {
    "fields": {"decision": "decision", "version": "version", "entity": "card"},
    "decisions": {"approve": "passed", "review": "reviewed", "decline": "blocked"},
    "maturity": "10d",
}

Settings = dict[str, object]
Encode = Callable[[pl.DataFrame], Iterable[bytes]]


@dataclass(frozen=True)
class Case:
    title: str
    events: int
    peers: tuple[Peer, ...] = ()
    batch: int = 500
    codec: str = "none"
    partitions: int = 8
    joins: bool = False
    encode: Encode = as_json
    settings: Settings = field(default_factory=dict)


def cases(registry: Registry) -> dict[str, Case]:
    framed = {"kafka.schema_registry.url": registry.url}
    watched = {"features": ["features.*"]}
    joined = "decisions, versions, entity and two label sources"
    return {
        "json": Case("labelled JSON", 8_000_000, (TUNED_SCRIPT, FLINK)),
        "join": Case(joined, 4_000_000, (FLINK_JOIN,), joins=True),
        "small": Case("a tenth of the events", 800_000, (PLAIN_LOOP, QUIX)),
        "batch16": Case("producer batches of 16", 4_000_000, (TUNED_SCRIPT,), batch=16),
        "batch1": Case("producer batches of 1", 2_000_000, (TUNED_SCRIPT,), batch=1),
        "zstd": Case("zstd", 4_000_000, (TUNED_SCRIPT,), codec="zstd"),
        "lz4": Case("lz4", 4_000_000, (TUNED_SCRIPT,), codec="lz4"),
        "partitions": Case("64 partitions", 4_000_000, (TUNED_SCRIPT,), partitions=64),
        "protobuf": Case("Protobuf", 3_000_000, encode=as_protobuf(registry), settings=framed),
        "avro": Case("Avro", 3_000_000, encode=as_avro(registry), settings=framed),
        "wide": Case("100 inputs, not watched", 1_000_000, (TUNED_SCRIPT,), encode=wide),
        "inputs": Case("100 inputs, watched", 1_000_000, encode=wide, settings=watched),
    }


def wide(frame: pl.DataFrame) -> list[bytes]:
    return as_json(with_inputs(frame))


class Backlog(NamedTuple):
    topic: str
    events: int
    label_topics: dict[str, str]
    """By source."""
    labels: int

    @property
    def topics(self) -> list[str]:
        return [self.topic, *self.label_topics.values()]


def fill(broker: RealBroker, case: Case, events: int, key: bytes | None = None) -> Backlog:
    topic, labels = broker.create_topic(case.partitions), defaultdict(list)
    producer = broker.producer(
        {"batch.num.messages": case.batch, "compression.type": case.codec, "linger.ms": 50}
        | {"queue.buffering.max.messages": 0, "sticky.partitioning.linger.ms": 0}
    )
    for frame in transactions(events, events / EVENTS_A_DAY):
        for source, own in late_labels(frame).items() if case.joins else ():
            labels[source].append(own)
        for value in case.encode(as_decided(frame) if case.joins else frame):
            producer.produce(topic, value, key)
        producer.flush()
    label_topics = {source: broker.create_topic() for source in labels}
    for source, frames in labels.items():
        broker.produce(label_topics[source], as_json(pl.concat(frames).sort("timestamp")))
    count = sum(len(frame) for frames in labels.values() for frame in frames)
    return Backlog(topic, events, label_topics, count)


def settings_for(case: Case, backlog: Backlog) -> Settings:
    sources = {source: {"topics": [topic]} for source, topic in backlog.label_topics.items()}
    join = JOIN | {"labels": {"unlabelled": "legit", "sources": sources}}
    return case.settings | (join if case.joins else {})


def monitor_on(broker: RealBroker, topic: str, **settings: object) -> Monitor:
    kafka = broker.settings(topic).model_dump(exclude_none=True)
    return Monitor("run", settings={"kafka": kafka, "segments": ["country"]} | settings)


def total(scrape: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^monitor_{name}\b.* (\S+)$", scrape, re.M)))


def accepted(monitor: Monitor) -> float:
    return total(monitor.get("/metrics").text, "events_accepted_total")


def shows_all(scrape: str, backlog: Backlog) -> bool:
    """Every event has been counted, and every label has met its prediction."""
    return (
        total(scrape, "events_accepted_total") >= backlog.events
        and total(scrape, "label_source_labels") >= backlog.labels
        and not total(scrape, "labels_unmatched")
    )


def read_by_monitor(broker: RealBroker, backlog: Backlog, settings: Settings) -> tuple[Cost, Cost]:
    """What it has cost when it first answers, and when `/metrics` shows all of the backlog."""
    started = time.perf_counter()
    with monitor_on(broker, backlog.topic, **settings) as monitor:
        pid = monitor.process.pid

        def so_far(events: int) -> Cost:
            return Cost(events, cpu_seconds(pid), time.perf_counter() - started, peak_mib(pid))

        start_up = so_far(0)
        while not shows_all(monitor.get("/metrics").text, backlog):
            # The next scrape comes early if the process has gone idle, to see when it was done.
            for _ in range(round(SCRAPE_SECONDS / GLANCE_SECONDS)):
                cpu = cpu_seconds(pid)
                time.sleep(GLANCE_SECONDS)
                if cpu_seconds(pid) - cpu < GLANCE_SECONDS / 5:
                    break
        return start_up, so_far(backlog.events)


def measure_monitor(broker: RealBroker, case: Case, whole: Backlog, short: Backlog) -> Cost:
    start_up = read_by_monitor(broker, short, settings_for(case, short))[1]
    return read_by_monitor(broker, whole, settings_for(case, whole))[1].less(start_up)


def measure_peer(broker: RealBroker, peer: Peer, whole: Backlog, short: Backlog) -> Cost:
    def read(backlog: Backlog) -> Cost:
        command = peer.command(broker.bootstrap_servers, backlog.topics, backlog.events)
        return run(command, backlog.events)

    return read(whole).less(read(short))


def compare(broker: RealBroker, case: Case, scale: float) -> None:
    backlog, before = cache(partial(fill, broker, case)), set(broker.topics())
    events = round(case.events * scale)
    ours = measure_monitor(broker, case, backlog(events, None), backlog(SHORT, None))
    show(f"**monitor**: {case.title}", ours)
    for peer in case.peers:
        most = min(events, peer.most_events)
        sizes = most, max(SHORT, round(most * peer.warm_up))
        theirs = measure_peer(broker, peer, *(backlog(size, peer.key) for size in sizes))
        ratios = ours.rate / theirs.rate, per_second(ours) / per_second(theirs)
        show(peer.name, theirs, *(f"{ratio:.2f}" for ratio in ratios))
    for topic in set(broker.topics()) - before - {"__consumer_offsets"}:
        broker.delete_topic(topic)


def per_second(cost: Cost) -> float:
    return cost.events / cost.wall


def show(name: str, cost: Cost, by_cpu: str = "", by_wall: str = "") -> None:
    figures = cost.events, cost.rate, per_second(cost), cost.peak_mib
    row(name, *(f"{figure:,.0f}" for figure in figures), by_cpu, by_wall)


def main(scale: float = 1.0, names: Sequence[str] = ()) -> None:
    with Registry() as registry:
        known = cases(registry)
        if unknown := set(names) - known.keys():
            raise SystemExit(f"No case {', '.join(unknown)}. Choose from: {', '.join(known)}.")
        ratios = "the monitor, times as fast by CPU", "by wall time"
        heading("reading", "events", "per CPU-second", "per second", "peak, MiB", *ratios)
        with RealBroker() as broker:
            for name in names or known:
                compare(broker, known[name], scale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="of each case's size")
    main(**vars(parser.parse_args()))
