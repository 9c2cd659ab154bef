"""The real process on a broker."""

import time
from collections import Counter
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

from tests.support.forked import AlwaysSavingMonitor
from tests.support.process import Monitor
from tests.support.programs import free_port
from tests.support.streams import START


def monitor_on(broker, topic, kind=Monitor, **settings):
    kafka = broker.settings(topic).model_dump(exclude_none=True)
    return kind("run", settings={"kafka": kafka} | settings)


def events(rng, size, recall=0.8, fraud_rate=0.05):
    fraud = rng.random(size) < fraud_rate
    flagged = rng.random(size) < np.where(fraud, recall, 0.01)
    scores = (rng.random(size) + flagged) / 2
    return [{"score": s, "label": y} for s, y in zip(scores.tolist(), fraud.tolist(), strict=True)]


def outcomes(rows):
    names = {(1, 1): "tp", (1, 0): "fp", (0, 1): "fn", (0, 0): "tn"}
    return Counter(names[row["score"] >= 0.5, row["label"]] for row in rows)


def confusion(monitor):
    return monitor.metrics().by("outcome", "monitor_confusion", window="all", basis="final")


@pytest.mark.parametrize(("later_recall", "firing"), [(0.4, 1), (0.8, 0)])
def test_a_burst_alerts_only_if_recall_collapses(broker, later_recall, firing):
    rng, topic = np.random.default_rng(1), broker.create_topic(3)
    rows = events(rng, 50_000, 0.8, 0.02) + events(rng, 50_000, later_recall, 0.02)
    with monitor_on(broker, topic) as monitor:
        broker.produce(topic, rows)
        monitor.wait_until_accepted(len(rows))
        monitor.wait_until(
            lambda: monitor.metrics().value("monitor_alert", alert="recall_drop") == firing
        )
        assert confusion(monitor) == outcomes(rows)
        assert bool(monitor.report()["alerts"]) == firing


def test_bad_messages_are_rejected_alone_and_sigterm_saves(broker):
    topic, good = broker.create_topic(), {"score": 0.9, "label": 1}
    broker.produce(topic, [good, b"{s3cret", {"p": 0.9, "label": 1}, None, good], partition=0)
    with monitor_on(broker, topic) as monitor:
        rejected = monitor.wait_until_accepted(2).by("reason", "monitor_events_rejected_total")
        assert +Counter(rejected) == {"invalid_json": 1, "missing_field": 1, "tombstone": 1}
        assert f"{topic}/0 offset 1" in monitor.log()
        assert "--set fields.score=" in monitor.log()
        assert "s3cret" not in monitor.log()
        assert monitor.terminate() == 0
        # With no broker to read them from again, the counts can only have been saved.
        monitor.command += ["--set", f"kafka.bootstrap_servers=127.0.0.1:{free_port()}"]
        monitor.start()
        assert monitor.metrics().value("monitor_events_accepted_total") == 2
        assert (monitor.get("/healthz").status, monitor.get("/readyz").status) == (200, 503)


def test_putting_a_field_name_right_loses_nothing(broker):
    topic = broker.create_topic()
    broker.produce(topic, [{"p": 0.9, "label": 1}] * 3)
    with monitor_on(broker, topic) as monitor:
        monitor.wait_until(lambda: monitor.report()["events"]["rejected"] == 3)
        monitor.terminate()
        monitor.command += ["--set", "fields.score=p"]
        monitor.start()
        assert monitor.wait_until_accepted(3).value("monitor_recall", window="all") == 1


@contextmanager
def killed_under_load(monitor, kills, produce):
    rng = np.random.default_rng(2)
    produce()
    with monitor:
        for _ in range(kills):
            produce()
            time.sleep(rng.uniform(0, 0.7))
            monitor.kill()
            monitor.start()
        yield


def test_fifty_kills_under_load_lose_and_double_nothing(real_broker):
    rng, topic, rows = np.random.default_rng(3), real_broker.create_topic(4), []

    def produce():
        rows.extend(events(rng, 2000))
        real_broker.produce(topic, rows[-2000:])

    monitor = monitor_on(real_broker, topic, AlwaysSavingMonitor)
    with killed_under_load(monitor, 50, produce):
        scrape = monitor.wait_until_accepted(len(rows))
        assert scrape.value("monitor_events_accepted_total") == len(rows)
        assert confusion(monitor) == outcomes(rows)


def test_kills_lose_and_double_nothing_with_late_labels(real_broker):
    rng, ids, days, rows = np.random.default_rng(4), count(), count(), []
    topic, label_topic = real_broker.create_topic(3), real_broker.create_topic(2)

    def produce():
        when = START + 86400 * next(days)
        new = [row | {"id": next(ids), "timestamp": when} for row in events(rng, 2000)]
        rows.extend(new)
        predictions = [{key: row[key] for key in ("id", "score", "timestamp")} for row in new]
        chargebacks = [
            {"id": r["id"], "label": 1, "timestamp": when + 9000} for r in new if r["label"]
        ]
        real_broker.produce(label_topic, chargebacks * 2)
        real_broker.produce(topic, predictions + predictions[:50])

    labels = {"topics": [label_topic], "unlabelled": "legit", "flagged": "allowed"}
    monitor = monitor_on(real_broker, topic, AlwaysSavingMonitor, labels=labels, maturity="1d")
    with killed_under_load(monitor, 8, produce):
        real_broker.produce(
            label_topic, [{"id": "none", "label": 1, "timestamp": START + 30 * 86400}] * 50
        )
        monitor.wait_until(lambda: confusion(monitor) == outcomes(rows))
        assert monitor.report()["events"]["accepted"] == len(rows)
