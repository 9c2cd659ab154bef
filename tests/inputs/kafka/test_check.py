import socket

import pytest

from monitor.config.settings import Kafka
from monitor.errors import InputError
from monitor.inputs.kafka import check, latest_messages
from monitor.inputs.kafka.faults import explain
from tests.support.kafka_reading import diagnose, numbered, rows_of
from tests.support.programs import free_port


def test_the_latest_messages_of_all_partitions(broker):
    topic = broker.create_topic(3)
    for partition in (0, 1):
        times = range(1 + partition, 101, 2)
        broker.produce(topic, [b"%d" % t for t in times], partition=partition, times_ms=times)
    rows = rows_of(latest_messages(broker.settings(), [topic], 5))
    assert sorted((row.value for row in rows), key=int) == numbered(96, 101)
    assert {row.partition: row.offset for row in rows} == {f"{topic}/0": 49, f"{topic}/1": 49}


def test_an_empty_topic_is_no_fault(broker):
    topic = broker.create_topic()
    assert len(latest_messages(broker.settings(), [topic], 5)) == 0
    assert diagnose(broker.settings(), [topic]) is None


def test_a_misspelt_topic_gets_the_nearest_name_and_is_not_created(real_broker):
    topic = real_broker.create_topic()
    with pytest.raises(InputError, match=f"does not exist; the nearest names are {topic}"):
        latest_messages(real_broker.settings(), [topic[1:]], 1)
    assert topic[1:] not in real_broker.topics()


def test_nothing_listens():
    address = f"127.0.0.1:{free_port()}"
    problem = diagnose(Kafka(bootstrap_servers=address), ["any"])
    assert f"{address}: the connection was refused" in problem


def test_one_dead_bootstrap_server_is_no_fault(broker):
    servers = [f"127.0.0.1:{free_port()}", broker.bootstrap_servers]
    topic = broker.create_topic()
    assert not any(diagnose(broker.settings(bootstrap_servers=servers), [topic]) for _ in range(5))


def test_a_name_that_does_not_resolve(monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert "does not resolve" in diagnose(Kafka(bootstrap_servers="kafka.invalid:9092"), ["any"])


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_a_server_that_never_answers(monkeypatch, protocol):
    monkeypatch.setitem(check._QUICK, "bootstrap_timeout_ms", 200)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        settings = Kafka(bootstrap_servers=address, options={"security_protocol": protocol})
        assert f"no answer from {address}" in diagnose(settings, ["any"])


def test_a_secret_that_an_error_quotes_is_masked():
    text = explain(ValueError("bad login hunter2"), {"sasl_plain_password": "hunter2"})
    assert text == "ValueError: bad login ***"
