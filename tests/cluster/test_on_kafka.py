"""Workers and feeds as objects, on Apache Kafka."""

import threading
from collections import Counter
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import TopicPartition
from kafka.errors import CommitFailedError

from monitor.cluster.feed import DeltaFeed
from monitor.cluster.membership import Bookmark, Membership
from monitor.cluster.worker import Worker
from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.engine.snapshot import Counts
from monitor.events.progress import Position
from monitor.inputs.decoder import Decoder
from monitor.inputs.kafka import KafkaSource
from monitor.inputs.registry import RegistryUnavailable
from monitor.outputs.prometheus import exposition
from monitor.outputs.prometheus.families import Families
from monitor.outputs.report import report
from monitor.service.kafka_feed import KafkaFeed
from monitor.state.schema import Course, Stretch
from tests.cluster.deployment import QUICK, Deployment
from tests.support.kafka_reading import read_values
from tests.support.process import Samples
from tests.support.programs import wait_until
from tests.support.registry import Registry, avro, avro_record
from tests.support.streams import assert_same


@contextmanager
def working(settings):
    worker, stop = Worker(make_config(settings)), threading.Event()
    thread = threading.Thread(target=worker.run, args=[stop])
    thread.start()
    try:
        yield worker
    finally:
        stop.set()
        thread.join()
        worker.leave()


def value(worker, name):
    return Samples.parse(exposition(worker.metrics()).decode()).value(f"monitor_worker_{name}")


def publish(settings, messages):
    with working(settings) as worker:
        wait_until(lambda: value(worker, "messages_total") >= messages, 30)
    return worker


def read(deployment, pipeline, feed_type=DeltaFeed, until=None):
    """Starts a feed from the pipeline's state, and returns its last metrics."""

    def done():
        feed.step(pipeline)
        at_rest = not any(at.lag != 0 for at in pipeline.snapshot().progress.positions.values())
        counted = pipeline.counts.accepted >= deployment.sent
        return until() if until else counted and at_rest

    with closing(feed_type(pipeline.config, pipeline.positions)) as feed:
        wait_until(done, 30, interval=0)
        feed.add_metrics(families := Families())
    return Samples.parse(exposition(families).decode())


def outcomes(metrics):
    return set(+Counter(metrics.by("outcome", "monitor_deltas_total")))


def assert_as_one_process(deployment, pipeline):
    single = Pipeline(pipeline.config)
    read(deployment, single, KafkaFeed)
    merged, expected = report(pipeline.snapshot()), report(single.snapshot())
    assert merged["events"] == expected["events"]
    assert_same(merged["models"], expected["models"])


def test_moving_over_and_back_whatever_the_group_says(real_broker):
    deployment = Deployment(real_broker, 2)
    pipeline = Pipeline(make_config(deployment.scaled))
    deployment.produce(198)
    read(deployment, pipeline, KafkaFeed)

    deployment.set_group_offsets(70)  # The last commit of the single process was lost.
    deployment.produce(198)
    publish(deployment.scaled, 260)
    assert "overlap" in outcomes(read(deployment, pipeline))

    deployment.produce(198)
    deployment.set_group_offsets(300)  # Someone skipped to the end, and the topic is idle.
    with working(deployment.scaled):
        assert outcomes(read(deployment, pipeline)) == {"gap"}

    deployment.produce(198)
    publish(deployment.scaled, 200)  # These deltas are not merged before the move back.
    read(deployment, pipeline, KafkaFeed)

    deployment.produce(198)
    publish(deployment.scaled | {"threshold": 0.9}, 200)
    assert outcomes(read(deployment, pipeline)) == {"old", "settings"}
    assert_as_one_process(deployment, pipeline)


def test_a_partition_without_a_worker_holds_the_watermark(real_broker):
    deployment = Deployment(real_broker, 3)
    pipeline = Pipeline(make_config(deployment.scaled))
    real_broker.produce(deployment.topic, deployment.rows(10), partition=0)
    publish(deployment.scaled, 10)
    read(deployment, pipeline)
    held = pipeline.snapshot().progress.watermark
    assert held == pipeline.clock  # The empty partitions do not hold it.

    real_broker.produce(deployment.topic, deployment.rows(10), partition=1)
    publish(deployment.scaled, 10)
    real_broker.produce(deployment.topic, deployment.rows(7), partition=0)
    real_broker.produce(deployment.deltas, [b"not a delta"])
    metrics = read(deployment, pipeline, until=lambda: pipeline.counts.accepted == 20)
    lags = metrics.by("partition", "monitor_kafka_lag", topic=deployment.topic)
    assert lags == {"0": 7, "1": 0, "2": 0}
    assert pipeline.snapshot().progress.watermark == held < pipeline.clock
    assert not pipeline.snapshot().progress.caught_up
    assert outcomes(metrics) == {"applied", "unreadable"}


def test_a_live_stream_counts_as_caught_up_although_it_has_lag(real_broker):
    deployment = Deployment(real_broker, 1)
    pipeline = Pipeline(make_config(deployment.scaled))
    real_broker.produce(deployment.topic, deployment.rows(10))
    with closing(DeltaFeed(pipeline.config, {})) as feed:
        feed.step(pipeline)
        assert not pipeline.snapshot().progress.caught_up
        publish(deployment.scaled, 10)
        real_broker.produce(deployment.topic, deployment.rows(10))
        wait_until(lambda: feed.step(pipeline) or pipeline.counts.accepted)
        assert pipeline.snapshot().progress.caught_up
        feed.step(pipeline)
        assert not pipeline.snapshot().progress.caught_up  # No worker is left.


def test_a_delta_may_exceed_the_largest_message(real_broker):
    deployment = Deployment(real_broker, 1)
    deployment.kafka["options"] = QUICK | {"fetch_max_bytes": 2**20}  # Many fetches in a delta.
    deployment.produce(60_000)
    worker = publish(deployment.scaled, 60_002)
    pipeline = Pipeline(make_config(deployment.scaled))
    deltas = read(deployment, pipeline).by("outcome", "monitor_deltas_total")
    assert value(worker, "delta_bytes_total") / deltas["applied"] > 2**20
    assert_as_one_process(deployment, pipeline)


def test_expired_offsets_are_counted_and_a_new_topic_is_read(real_broker):
    deployment = Deployment(real_broker, 1)
    pipeline = Pipeline(make_config(deployment.scaled))
    real_broker.produce(deployment.topic, deployment.rows(10))
    publish(deployment.scaled, 10)
    read(deployment, pipeline)

    real_broker.produce(deployment.topic, deployment.rows(20))
    for done in real_broker.admin.delete_records(
        [TopicPartition(deployment.topic, 0, 25)]
    ).values():
        done.result(30)
    deployment.sent -= 15
    with working(deployment.scaled):
        assert read(deployment, pipeline).value("monitor_kafka_skipped_offsets_total") == 15
        assert pipeline.counts.accepted == 15

        real_broker.delete_topic(deployment.topic)
        real_broker.create_topic(name=deployment.topic)
        real_broker.produce(deployment.topic, deployment.rows(40))
        assert read(deployment, pipeline).value("monitor_kafka_resets_total") == 1
    assert pipeline.counts.accepted == 55


def test_an_outage_of_the_registry_pauses_and_rejects_nothing(real_broker, monkeypatch):
    deployment = Deployment(real_broker, 1)
    deployment.produce(50)
    decode, outages = Decoder.decode, []

    def flaky(*arguments):
        if outages:
            raise outages.pop()
        return decode(*arguments)

    monkeypatch.setattr(Decoder, "decode", flaky)
    outages.append(RegistryUnavailable("down"))
    assert value(publish(deployment.scaled | {"threshold": 0.9}, 52), "failures_total") == 1
    outages.append(RegistryUnavailable("down"))
    pipeline = Pipeline(make_config(deployment.scaled))
    assert outcomes(read(deployment, pipeline)) == {"settings"}
    assert not outages
    assert pipeline.counts == Counts(50, {"invalid_json": 1, "tombstone": 1})


def test_a_worker_waits_out_a_registry_that_is_down(real_broker, caplog):
    deployment, letters = Deployment(real_broker, 1), real_broker.create_topic()
    with Registry() as registry:
        url = registry.url.replace("//", "//me:hunter2@")
        deployment.kafka |= {"schema_registry": {"url": url}, "dead_letter_topic": letters}
        schema = avro_record(timestamp="long", model="string", score="double", label="int")
        write = registry.writer(avro(schema))
        values = [write(row)[0] for row in deployment.rows(20)]
        real_broker.produce(deployment.topic, [*values[:10], b"{", *values[10:]])
        registry.override = lambda _: (503, "", {})
        with working(deployment.scaled) as worker:
            wait_until(lambda: value(worker, "failures_total") >= 2, 30)
            assert "HTTP 503" in worker.not_ready()
            assert worker.unhealthy() is None
            assert value(worker, "ready") == value(worker, "messages_total") == 0
            registry.override = None
            wait_until(lambda: value(worker, "messages_total") == 21 and not worker.not_ready(), 30)
        with KafkaSource(real_broker.settings(), [letters], {}) as source:
            assert read_values(source, 1) == [b"{"]
        pipeline = Pipeline(make_config(deployment.scaled))
        assert outcomes(read(deployment, pipeline)) == {"applied"}
        assert pipeline.counts == Counts(20, {"invalid_json": 1})
        assert_as_one_process(deployment, pipeline)
    assert caplog.text.count("paused") == 1
    assert "hunter2" not in caplog.text


def test_a_delta_that_is_tried_again_copies_its_rejects_once(real_broker, monkeypatch):
    deployment, letters = Deployment(real_broker, 1), real_broker.create_topic()
    deployment.kafka["dead_letter_topic"] = letters
    deployment.produce(5)
    send, faults = Membership.publish, [CommitFailedError()]

    def flaky(member, records, bookmarks):
        if faults and any(own.position.next_offset for own in bookmarks.values()):
            raise faults.pop()
        send(member, records, bookmarks)

    monkeypatch.setattr(Membership, "publish", flaky)
    assert value(publish(deployment.scaled, 7), "fenced_total") == 1
    with KafkaSource(real_broker.settings(), [letters], {}) as source:
        assert Counter(read_values(source, 2)) == {b"{": 1, None: 1}


def test_an_expelled_member_is_fenced(real_broker):
    topic, deltas = real_broker.create_topic(), real_broker.create_topic()
    settings = real_broker.settings(topic, options=QUICK | {"max_poll_interval_ms": 2600})
    stale, heir, name = Membership(settings, deltas), Membership(settings, deltas), f"{topic}/0"
    try:
        assert wait_until(stale.renew) == {name: Bookmark()}
        times = (77,), {"predictions": Course([Stretch(70, 77, 5, 0)], 2)}
        stale.publish([b"first"], {name: Bookmark(Position(5, leader_epoch=3), *times)})
        assert wait_until(heir.renew) == {name: Bookmark(Position(5, None, "", 3), *times)}
        with pytest.raises(CommitFailedError):
            stale.publish([b"stale"], {name: Bookmark(Position(9))})
        heir.publish([b"second"], {name: Bookmark(Position(6))})
    finally:
        for member in stale, heir:
            member.forget()
            member.leave()
    with KafkaSource(settings, [deltas], {}) as source:
        assert read_values(source, 2) == [b"first", b"second"]
