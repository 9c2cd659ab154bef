"""These stop their broker or need it set up differently, so they have one of their own."""

import signal
import threading

import pytest

from monitor.inputs.kafka import DeadLetters, KafkaSource, KafkaStatus, reader
from tests.support.kafka import RealBroker
from tests.support.kafka_reading import diagnose, numbered, read_until, read_values, rejecting
from tests.support.programs import free_port, require, wait_until

NOWHERE = f"127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def own_broker():
    require("java")
    require("mvn")
    properties = {
        "auto.create.topics.enable": "false",
        "ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "certificate.pem",
    }
    with RealBroker(properties, advertise={"SASL_PLAINTEXT": NOWHERE}) as broker:
        yield broker


def lags(source):
    return [at.lag for at in source.positions.values()]


def kafka_threads():
    return [thread for thread in threading.enumerate() if "kafka" in thread.name]


def test_a_broker_killed_or_down_at_the_start_comes_back(own_broker, caplog):
    topic, threads = own_broker.create_topic(), kafka_threads()
    settings = own_broker.settings(topic, dead_letter_topic=own_broker.create_topic())
    own_broker.produce(topic, numbered(0, 10))
    letters = DeadLetters(settings)
    letters.send(*rejecting([b"stored"]))
    letters.flush()
    with KafkaSource(settings, [topic], {}) as running:
        assert read_values(running, 10) == numbered(0, 10)
        own_broker.kill()
        with KafkaSource(settings, [topic], {}) as starting:
            letters.send(*rejecting([b"lost"]))
            letters.close()
            assert letters.failed == 1
            assert not read_until(running, lambda _: lags(running) == [None])
            for source in (running, starting):
                assert "refused" in source.status.error
                assert not source.status.reachable
            own_broker.start()
            own_broker.produce(topic, numbered(10, 20))
            assert read_values(starting, 20) == numbered(0, 20)
        assert read_values(running, 10) == numbered(10, 20)
        assert running.status == KafkaStatus(reachable=True)
    assert 2 <= caplog.text.count("cannot read from Kafka") <= 6
    wait_until(lambda: set(kafka_threads()) <= set(threads), what="the clients' threads to end")


def test_a_frozen_broker_does_not_look_like_an_idle_topic(own_broker, monkeypatch):
    topic = own_broker.create_topic()
    with KafkaSource(own_broker.settings(), [topic], {}) as source:
        read_values(source, 0)
        own_broker.send_signal(signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(reader, "_ANSWER_MS", 300)
                read_until(source, lambda _: lags(source) == [None])
            assert not source.status.reachable
            assert "no answer" in source.status.error
        finally:
            own_broker.send_signal(signal.SIGCONT)
        own_broker.produce(topic, [b"thawed"])
        assert read_values(source, 1) == [b"thawed"]


def test_a_missing_dead_letter_topic_is_reported_once(own_broker, caplog):
    letters = DeadLetters(own_broker.settings(dead_letter_topic="absent"))
    for _ in range(3):
        letters.send(*rejecting(numbered(0, 100)))
        letters.flush()
    letters.close()
    assert letters.failed == 300
    assert caplog.text.count("NOT being copied to absent") == 1


def test_an_advertised_address_that_cannot_be_reached_is_named(own_broker):
    problem = diagnose(own_broker.secured("SASL_PLAINTEXT", "PLAIN"), ["any"])
    assert f"cannot connect to {NOWHERE}" in problem
    assert "advertised.listeners" in problem


def test_a_client_certificate(own_broker):
    topic, certificate = own_broker.create_topic(), own_broker.folder / "keystore.pem"
    assert "client certificate" in diagnose(own_broker.secured("SSL"), [topic])
    assert diagnose(own_broker.secured("SSL", ssl_certfile=certificate), [topic]) is None
