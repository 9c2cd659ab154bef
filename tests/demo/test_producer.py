import json
import threading

import pytest
from confluent_kafka import Consumer, TopicPartition

from monitor.config.load import make_config
from monitor.demo import story, topics
from monitor.demo.producer import produce
from monitor.errors import InputError
from monitor.time import DAY, parse_time
from tests.support.kafka import unique_name
from tests.support.payments import RULES
from tests.support.programs import free_port


class StopAfter(threading.Event):
    def __init__(self, stretches):
        super().__init__()
        self.left = stretches

    def wait(self, timeout=None):
        self.left -= 1
        return self.left < 0


def messages(broker, topic):
    consumer = Consumer({"bootstrap.servers": broker.bootstrap_servers, "group.id": "test"})
    try:
        _, end = consumer.get_watermark_offsets(TopicPartition(topic, 0), 30)
        consumer.assign([TopicPartition(topic, 0, 0)])
        return [json.loads(message.value()) for message in consumer.consume(end, 30)]
    finally:
        consumer.close()


@pytest.mark.parametrize("labels", ["carried", "own topic", "same topic"])
def test_a_restart_on_a_later_day_repeats_and_skips_nothing(
    real_broker, monkeypatch, tmp_path, labels
):
    monkeypatch.setattr("monitor.demo.player._LONGEST_STRETCH", DAY // 3)
    names = [unique_name("predictions"), unique_name("labels")][: 1 + (labels == "own topic")]
    sources = {"verdicts": {"topics": names[1:]}, "chargebacks": {"path": str(tmp_path)}}
    config = make_config(
        {
            "kafka": {"bootstrap_servers": real_broker.bootstrap_servers, "topics": names[:1]},
            "labels": None if labels == "carried" else {"unlabelled": "legit", "sources": sources},
            "decisions": RULES,
            "maturity": "28d",
        }
    )
    for now in ("2026-03-10", "2026-03-15"):
        monkeypatch.setattr("monitor.demo.producer.wall_clock", lambda now=now: parse_time(now))
        produce(config, StopAfter(2))

    sent = [message for name in names for message in messages(real_broker, name)]
    dates = story.StoryDates.ending_at(parse_time("2026-03-10"))
    last = max(parse_time(message["timestamp"]) for message in sent)
    assert last > dates.start + DAY
    expected = story.Story(config, dates).between(dates.start - 1, last)
    rows = [row for kind in expected.values() for row in kind.table.to_pylist()]
    assert sorted((m["id"], m.get("model") or "") for m in sent) == sorted(
        (row["id"], row.get("model", "")) for row in rows
    )
    assert any(m.get("score") and m.get("label") for m in sent) == (labels == "carried")


def test_a_folder_with_real_labels_is_left_alone(tmp_path):
    (tmp_path / "2026-03-01.csv").touch()
    labels = {"unlabelled": "unknown", "sources": {"chargebacks": {"path": str(tmp_path)}}}
    with pytest.raises(InputError, match="may hold real labels"):
        produce(make_config({"labels": labels}), StopAfter(1))


def test_a_topic_with_real_messages_is_left_alone(real_broker):
    topic = real_broker.create_topic(2)
    real_broker.produce(topic, [{"score": 0.1}], partition=1)
    config = make_config(
        {"kafka": {"bootstrap_servers": real_broker.bootstrap_servers, "topics": topic}}
    )
    with pytest.raises(InputError, match="not the demo's"):
        produce(config, StopAfter(1))


def test_a_broker_that_never_comes_is_named(monkeypatch):
    monkeypatch.setattr(topics, "PATIENCE_SECONDS", 0)
    address = f"127.0.0.1:{free_port()}"
    kafka = {"bootstrap_servers": address, "options": {"bootstrap_timeout_ms": 300}}
    with pytest.raises(InputError, match=f"{address}: the connection was refused"):
        produce(make_config({"kafka": kafka}), threading.Event())
