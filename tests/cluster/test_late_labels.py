"""The demo's company through workers, with its ledger in a real bucket, against a single process.

The bucket stays away while the workers and the merger are knocked about, and for at least
MONITOR_TESTS_OUTAGE_SECONDS.
"""

import os
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

from monitor.commands.demo import SETTINGS
from monitor.config.load import load_config
from monitor.config.settings import OWN
from monitor.demo.producer import export
from monitor.state.database import Database
from monitor.time import SECOND
from tests.cluster.deployment import QUICK, outcomes, shared_by
from tests.support.bucket import ENVIRONMENT, Bucket
from tests.support.company import START, Company, send
from tests.support.kafka import unique_name
from tests.support.process import Monitor
from tests.support.streams import assert_same

INCIDENT, END = 23, 59
OUTAGE_SECONDS = float(os.environ.get("MONITOR_TESTS_OUTAGE_SECONDS", "0"))


class Stream:
    """Each step's labels are sent before its predictions, so that many of them come early."""

    def __init__(self, broker):
        self.broker, self.company = broker, Company(load_config(SETTINGS, []), END, INCIDENT)
        self.topics = {OWN: broker.create_topic(12)}
        self.topics |= {name: broker.create_topic(2) for name in ("verdicts", "chargebacks")}
        self.settings = {
            "kafka.bootstrap_servers": broker.bootstrap_servers,
            "kafka.topics": self.topics[OWN],
            "kafka.options": QUICK,
            "labels.sources.verdicts.topics": self.topics["verdicts"],
            "labels.sources.chargebacks.topics": self.topics["chargebacks"],
            "labels.sources.chargebacks.path": None,
        }
        self.day = self.repeats = self._sent = 0

    def until(self, day):
        for name, key in ("verdicts", "id"), ("chargebacks", "transaction_id"), (OWN, "id"):
            self._send(name, self.company.of_days(self.day, day, name), key)
        self.day = day

    def repeat(self, day):
        """Under another key, and so mostly in other partitions."""
        rows = self.company.of_days(day, day + 1)
        self._send(OWN, rows, "card")
        self.repeats += 2 * len(rows.table["score"].drop_null())  # The champion and its shadow.

    def _send(self, name, rows, key):
        """At so slow a pace that every message has its inputs read. Of a quicker partition, a new
        owner may read one more, since it cannot know the pause before its first."""
        numbers = self._sent + np.arange(len(rows.time))
        send(self.broker, self.topics[name], rows, key, sent_at=START + numbers * 5 * SECOND)
        self._sent += len(numbers)

    def process(self, command, **more):
        settings = self.settings | {key.replace("__", "."): own for key, own in more.items()}
        return Monitor(command, "-c", SETTINGS, settings=settings, environment=ENVIRONMENT)

    def settled(self, process):
        """Its report, once it has read and joined all that was sent."""
        sent = {name: self.company.of_days(0, self.day, name) for name in self.topics}
        chargebacks = sent["chargebacks"]
        for_fraud = chargebacks.time[chargebacks.table["reason"].to_numpy() == "10.4"]
        wanted = {
            "watermark_timestamp_seconds": sent[OWN].time[-1] // SECOND,
            "label_watermark_timestamp_seconds": min(sent["verdicts"].time[-1], for_fraud[-1])
            // SECOND,
            "labels_received_total": len(sent["verdicts"].time) + len(for_fraud),
            "predictions_repeated_total": self.repeats,
        }

        def done():
            metrics = process.metrics()
            reached = {name: metrics.value(f"monitor_{name}") or 0 for name in wanted}
            behind = {name: (at, wanted[name]) for name, at in reached.items() if at < wanted[name]}
            assert not behind or time.monotonic() < deadline, (behind, process.log())
            return not behind and not any(own.value for own in metrics.where("monitor_kafka_lag"))

        deadline = time.monotonic() + 60
        process.wait_until(done)
        return process.report()


@pytest.fixture
def bucket():
    with Bucket() as bucket:
        bucket.system()
        yield bucket


def listed_by(state_dir):
    with closing(Database()) as database:
        database.copy_from(state_dir / "state.sqlite")
        return database.load(None).ledger


def test_figures_and_episodes_are_exact_through_every_failure(
    real_broker, bucket, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    stream, state = Stream(real_broker), tmp_path / "state"
    scaled = {
        "kafka__group_id": unique_name("workers"),
        "cluster__deltas_topic": real_broker.create_topic(),
        "ledger": {"path": bucket.uri("ledger"), "local_mb": 0},
    }

    def gauge(name):
        return merger.metrics().value(f"monitor_{name}")

    with ExitStack() as running:
        merger = running.enter_context(stream.process("run", state_dir=state, **scaled))
        stream.until(10)
        merger.wait_until(lambda: gauge("labels_unmatched"), what="labels with no predictions yet")
        first = running.enter_context(stream.process("worker", **scaled))
        stream.settled(merger)
        merger.wait_until(lambda: [*state.glob("ledger/.hashes/*")], what="files to leave")

        bucket.kill()
        away_until = time.monotonic() + OUTAGE_SECONDS
        second, third = (running.enter_context(stream.process("worker", **scaled)) for _ in "ab")
        stream.until(20)
        shared_by(first, second, third)
        merger.wait_until(lambda: gauge("ledger_reachable") == 0)
        stream.until(25)
        stream.repeat(3)
        first.kill()
        merger.kill()
        stream.until(30)
        merger.start()
        shared_by(second, third)
        second.process.send_signal(signal.SIGSTOP)
        stream.until(38)
        shared_by(third)
        stream.until(42)
        second.process.send_signal(signal.SIGCONT)
        time.sleep(max(0, away_until - time.monotonic()))
        assert gauge("ledger_reachable") == 0
        merger.wait_until(
            lambda: gauge("clock_timestamp_seconds") > gauge("watermark_timestamp_seconds"),
            what="events that are counted while their join is put off",
        )
        assert merger.get("/healthz").status == 200

        bucket.start()
        stream.repeat(40)
        stream.until(50)
        merger.wait_until(lambda: gauge("ledger_reachable") and gauge("predictions_repeated_total"))
        # Nothing so far may have needed the merger to read the source.
        assert outcomes(merger) <= {"applied", "old"}
        merger.kill()
        stream.until(END)
        merger.start()
        merged = stream.settled(merger)
        assert outcomes(merger) <= {"applied", "old"}
        worst = merger.get("/api/mistakes?model=champion").json()
        assert merger.terminate() == 0

    with stream.process("run", kafka__group_id=unique_name("one")) as process:
        single = stream.settled(process)
        assert worst == process.get("/api/mistakes?model=champion").json()
    assert merged["labels"]["repeated_predictions"] == stream.repeats
    assert {episode["alert"] for episode in merged["alerts"]} >= {"recall_drop"}
    for part in "events", "labels", "models", "alerts", "incidents":
        assert_same(merged[part], single[part])
    export(stream.company.of_days(0, END, "chargebacks"), Path("chargebacks"))
    stream.company.hold_against(merged)

    ledger = listed_by(state)
    there = {path: size for path, size in bucket.files("ledger").items() if ".owner" not in path}
    assert there == {file.path: file.size for file in ledger.files}
    here = {path.name for path in state.glob("ledger/**/*") if path.is_file()}
    assert here == {Path(file.path).name for file in ledger.files + ledger.waiting}
