import queue
import time
from collections import Counter
from dataclasses import replace

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from kafka.protocol.admin import AlterClientQuotasRequest

from monitor.events.messages import topic_of
from monitor.inputs.kafka import KafkaSource, KafkaStatus, fetcher
from monitor.inputs.kafka.client import consumer_options
from monitor.inputs.kafka.internals import BulkConsumer
from tests.support.kafka import unique_name
from tests.support.kafka_reading import caught_up, numbered, read_until, read_values, rows_of


def open_source(broker, *topics, positions=None, **options):
    settings = broker.settings(options=broker.options | options)
    return KafkaSource(settings, topics, positions or {})


def read_once(broker, topic, count, positions=None):
    with open_source(broker, topic, positions=positions) as source:
        return read_values(source, count), source.positions, source.status


@pytest.mark.parametrize("kind", ["broker", "mock_broker"])
def test_a_restart_from_any_positions_reads_each_record_once(kind, request, monkeypatch):
    monkeypatch.setattr(fetcher, "MAX_RECORDS", 300)
    broker = request.getfixturevalue(kind)
    topic, values = broker.create_topic(3), numbered(0, 3000)
    broker.produce(topic, values, keys=values, config={"batch.num.messages": 50})
    with open_source(broker, topic) as source:
        rows = read_until(source, lambda rows: len(rows) > 500)
        saved = source.positions
    assert len(rows) < 3000
    moved = {name: at.next_offset for name, at in saved.items() if at.next_offset}
    assert moved == Counter(row.partition for row in rows)
    rest, _, status = read_once(broker, topic, 3000 - len(rows), saved)
    assert sorted([row.value for row in rows] + rest, key=int) == values
    assert status == KafkaStatus(reachable=True)


def test_partitions_with_a_backlog_take_turns(real_broker):
    topics = [real_broker.create_topic(3), real_broker.create_topic(3)]
    for topic in topics:
        for partition in (0, 1):  # The third stays idle.
            config = {"batch.num.messages": 10}
            real_broker.produce(topic, [bytes(1000)] * 600, partition=partition, config=config)
    small = {"fetch_max_bytes": 60_000, "fetch_min_bytes": 1}
    with open_source(real_broker, *topics, **small) as source:
        rows = read_until(source, lambda rows: len(rows) >= 800)
    counts = Counter(row.partition for row in rows)
    assert len(counts) == 4
    assert max(counts.values()) <= 2 * min(counts.values())


def test_the_end_of_a_backlog_does_not_wait_for_more(real_broker):
    topic, values = real_broker.create_topic(), [bytes(1000)] * 2500
    real_broker.produce(topic, values, config={"batch.num.messages": 10})
    patient = {"fetch_max_bytes": 2**20, "fetch_min_bytes": 10**6, "fetch_max_wait_ms": 300_000}
    with open_source(real_broker, topic, **patient, request_timeout_ms=305_000) as source:
        assert read_values(source, len(values)) == values


def test_a_message_larger_than_a_fetch_is_read(real_broker):
    topic = real_broker.create_topic(2, config={"max.message.bytes": "20000000"})
    values = [bytes(15_000_000), b"next"]
    real_broker.produce(topic, values, partition=1, config={"message.max.bytes": 20_000_000})
    assert read_once(real_broker, topic, 2)[0] == values


def test_aborted_and_open_transactions_leave_no_lag(real_broker):
    topic = real_broker.create_topic()
    producer = real_broker.producer({"transactional.id": topic})
    producer.init_transactions(60)
    producer.list_topics(topic)
    for end in (producer.abort_transaction, producer.flush):
        producer.begin_transaction()
        producer.produce(topic, b"not committed")
        producer.flush()
        end(60)
    values, positions, _ = read_once(real_broker, topic, 0)
    assert values == []
    assert positions[f"{topic}/0"].next_offset == 2


def test_new_topics_and_partitions_are_noticed(real_broker, caplog):
    first, later = real_broker.create_topic(), unique_name("later")
    real_broker.produce(first, [b"first"])
    with open_source(real_broker, first, later) as source:
        assert read_values(source, 1) == [b"first"]
        assert source.status.missing_topics == (later,)
        assert later not in real_broker.topics()
        real_broker.grow_topic(first, 2)
        real_broker.produce(first, [b"grown"], partition=1)
        real_broker.produce(real_broker.create_topic(name=later), [b"later"])
        assert sorted(read_values(source, 2)) == [b"grown", b"later"]
        assert Counter(map(topic_of, source.positions)) == {first: 2, later: 1}
        assert source.status == KafkaStatus(reachable=True)
    assert caplog.text.count(f"topic {later} does not exist") == 1


def test_expired_offsets_are_counted_but_not_on_a_first_start(real_broker, caplog):
    topic = real_broker.create_topic()
    real_broker.produce(topic, numbered(0, 10))
    _, saved, _ = read_once(real_broker, topic, 10)
    real_broker.produce(topic, numbered(10, 50))
    (deleted,) = real_broker.admin.delete_records([TopicPartition(topic, 0, 35)]).values()
    deleted.result()
    for positions, skipped in ((saved, 25), ({}, 0)):
        values, _, status = read_once(real_broker, topic, 15, positions)
        assert values == numbered(35, 50)
        assert status == KafkaStatus(reachable=True, skipped_offsets=skipped)
    assert caplog.text.count("25 offsets EXPIRED") == 1


def test_a_recreated_topic_is_read_anew_even_if_it_has_grown_past_our_offset(real_broker, caplog):
    topic = real_broker.create_topic(2)
    real_broker.produce(topic, numbered(0, 10), partition=0)
    with open_source(real_broker, topic) as source:
        read_values(source, 10)
        saved = source.positions
        real_broker.delete_topic(topic)
        real_broker.produce(real_broker.create_topic(name=topic), numbered(100, 130))
        while_running = read_values(source, 30), source.positions, source.status
    for values, positions, status in (while_running, read_once(real_broker, topic, 30, saved)):
        assert values == numbered(100, 130)
        assert [at.next_offset for at in positions.values()] == [30]
        assert status == KafkaStatus(reachable=True, resets=1)
    assert caplog.text.count("RECREATED") == 2


@pytest.mark.parametrize(("api_version", "read_again"), [("auto", 0), ("2.3", 5)])
def test_an_offset_past_the_end(real_broker, caplog, api_version, read_again):
    """With a topic id, the log was cut short. Without, it is taken for a new topic."""
    topic = real_broker.create_topic()
    real_broker.produce(topic, numbered(0, 5))
    with open_source(real_broker, topic, api_version=api_version) as source:
        read_values(source, 5)
        ahead = {name: replace(at, next_offset=99) for name, at in source.positions.items()}
    with open_source(real_broker, topic, positions=ahead, api_version=api_version) as source:
        assert read_values(source, read_again) == numbered(0, read_again)
        assert source.positions[f"{topic}/0"].next_offset == 5
        assert source.status.resets == 1
    assert "CUT SHORT" in caplog.text


def test_commits_reach_the_group_and_never_decide_where_we_start(real_broker):
    topic = real_broker.create_topic()
    settings = real_broker.settings(topic)

    def committed():
        request = [ConsumerGroupTopicPartitions(settings.group_id, [TopicPartition(topic, 0)])]
        deadline = time.monotonic() + 30
        while True:
            (answer,) = real_broker.admin.list_consumer_group_offsets(request).values()
            try:
                return answer.result().topic_partitions[0].offset
            except KafkaException as error:
                loading = error.args[0].code() == KafkaError.COORDINATOR_LOAD_IN_PROGRESS
                if not loading or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    real_broker.produce(topic, numbered(0, 5))
    with KafkaSource(settings, [topic], {}) as source:
        read_values(source, 5)
        read_until(source, lambda _: source.commit(source.positions) or committed() == 5)
    real_broker.produce(topic, numbered(5, 7))
    with KafkaSource(settings, [topic], {}) as source:
        assert read_values(source, 7) == numbered(0, 7)
        source.commit(source.positions)
    assert committed() == 7


def test_a_trickle_is_gathered(real_broker):
    """The mock cluster hands out one record batch a fetch, so nothing gathers there."""
    topic, producer = real_broker.create_topic(), real_broker.producer({"linger.ms": 0})
    with open_source(real_broker, topic) as source:
        read_until(source, lambda _: caught_up(source))
        started = time.monotonic()
        for value in numbered(0, 50):
            producer.produce(topic, value)
            producer.flush()
            time.sleep(0.01)
        sizes = []
        while sum(sizes) < 50 and time.monotonic() < started + 30:
            sizes.append(len(rows_of(source.read())))
    assert sum(sizes) == 50
    assert max(sizes) >= 10


def set_quota(broker, client_id, bytes_a_second):
    entry, answers = AlterClientQuotasRequest.EntryData, queue.SimpleQueue()
    entity = entry.EntityData(entity_type="client-id", entity_name=client_id)
    rate = entry.OpData(key="consumer_byte_rate", value=bytes_a_second, remove=False)
    request = AlterClientQuotasRequest(entries=[entry(entity=[entity], ops=[rate])])
    with BulkConsumer(**consumer_options(broker.settings())) as client:
        client.send(request, 1, answers.put)
        assert [entry.error_code for entry in answers.get(timeout=30).entries] == [0]


def test_under_a_quota_lag_stays_known_and_current(real_broker, caplog, monkeypatch):
    monkeypatch.setattr(fetcher, "_SILENCE_SECONDS", 1)
    topic, client_id, lags = real_broker.create_topic(), unique_name("throttled"), []
    set_quota(real_broker, client_id, 500_000)
    real_broker.produce(topic, [bytes(1000)] * 20_000)

    def behind_by_all_that_is_unread(rows):
        (at,) = source.positions.values()
        lags.append(at.lag)
        return at.lag == 20_100 - at.next_offset and len(lags) > 8

    with open_source(real_broker, topic, client_id=client_id) as source:
        read_until(source, lambda rows: rows and "THROTTLING" in caplog.text)
        real_broker.produce(topic, numbered(0, 100))
        read_until(source, behind_by_all_that_is_unread)
        assert source.status == KafkaStatus(reachable=True)
    assert all(lags)
    assert caplog.text.count("THROTTLING") == 1
