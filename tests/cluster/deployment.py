"""Topics, a stream, and the processes of a deployment."""

import json
import time

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from tests.support.kafka import unique_name
from tests.support.process import Monitor
from tests.support.streams import START

QUICK = {"session_timeout_ms": 2500, "heartbeat_interval_ms": 250, "transaction_timeout_ms": 3000}


class Deployment:
    def __init__(self, broker, partitions, **settings):
        self.broker, self.partitions = broker, partitions
        self.topic, self.deltas = broker.create_topic(partitions), broker.create_topic()
        self.kafka = broker.settings(self.topic, options=QUICK).model_dump(exclude_none=True)
        self.single = {"kafka": self.kafka, "segments": ["country"]} | settings
        self.scaled = self.single | {"cluster": {"deltas_topic": self.deltas}}
        self.sent = 0
        self._rng = np.random.default_rng(0)

    def rows(self, size):
        rng, fraud = self._rng, self._rng.random(size) < 0.05
        columns = {
            "timestamp": START + 5 * np.arange(self.sent, self.sent + size),
            "model": rng.choice(["a", "b"], size),
            "score": (1 / (1 + np.exp(-rng.normal(4 * fraud - 3, 1.5)))).round(6),
            "label": fraud.astype(int),
            "amount": rng.integers(1, 500, size),
            "country": rng.choice(["DE", "FR", "NO"], size),
        }
        self.sent += size
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in values]

    def produce(self, size):
        """Evenly over the partitions, with two messages that are rejected."""
        producer = self.broker.producer()
        for number, value in enumerate([*map(json.dumps, self.rows(size)), b"{", None]):
            producer.produce(self.topic, value, partition=number % self.partitions)
        assert producer.flush(60) == 0

    def produce_aborted(self):
        """Uses up offsets with records that must not count, and with control records."""
        producer = self.broker.producer({"transactional.id": unique_name("aborting")})
        producer.init_transactions(60)
        producer.begin_transaction()
        for partition in range(self.partitions):
            producer.produce(self.topic, b'{"score": 1, "label": 0}', partition=partition)
        producer.flush(60)
        producer.abort_transaction(60)

    def worker(self, **more):
        return Monitor("worker", settings=self.scaled | more)

    def merger(self, **more):
        return Monitor("run", settings=self.scaled | more)

    def single_process(self, **more):
        return Monitor("run", settings=self.single | more)

    def reference(self):
        """The report of one process that reads everything, in a group of its own."""
        with self.single_process(kafka=self.kafka | {"group_id": unique_name("one")}) as process:
            return self.settled(process)

    def settled(self, process):
        """Its report, once it has counted all that was sent."""

        def done():
            metrics = process.metrics()
            lags = metrics.by("partition", "monitor_kafka_lag", topic=self.topic)
            clocks = (
                metrics.value(f"monitor_{c}_timestamp_seconds") for c in ("clock", "watermark")
            )
            complete = metrics.value("monitor_events_accepted_total") >= self.sent
            idle = list(lags.values()) == [0] * self.partitions
            return complete and idle and len(set(clocks)) == 1

        process.wait_until(done, 60)
        taken = process.metrics().value("monitor_snapshot_timestamp_seconds")
        process.wait_until(
            lambda: process.metrics().value("monitor_snapshot_timestamp_seconds") > taken
        )
        return process.report()

    def set_group_offsets(self, offset):
        own = {"bootstrap.servers": self.broker.bootstrap_servers}
        consumer = Consumer(own | {"group.id": self.kafka["group_id"]})
        places = [TopicPartition(self.topic, number, offset) for number in range(self.partitions)]
        consumer.commit(offsets=places, asynchronous=False)
        consumer.close()


def outcomes(merger):
    """Those that any delta has had."""
    return {name for name, n in merger.metrics().by("outcome", "monitor_deltas_total").items() if n}


def partitions(worker):
    return worker.metrics().value("monitor_worker_partitions")


def shared_by(*workers):
    """Waits until these have twelve partitions between them, and have worked on them."""

    def even():
        return [partitions(worker) for worker in workers] == [12 // len(workers)] * len(workers)

    workers[0].wait_until(even, 40, what=f"a group of {len(workers)}")
    time.sleep(1)
