import random
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from monitor.config.settings import Config
from monitor.errors import ConfigError
from monitor.inputs.decoder import Decoder
from monitor.inputs.registry import RegistryUnavailable, schemas
from monitor.inputs.registry.client import Client
from monitor.outputs.prometheus.families import Families
from monitor.service.kafka_feed import KafkaFeed
from monitor.service.stored import open_pipeline
from tests.support.decoded import NOW, rejected
from tests.support.kafka import _write_certificate
from tests.support.programs import wait_until
from tests.support.registry import Registry, avro, avro_record, messages_of, proto3, protobuf


def event_on(registry):
    return registry.writer(avro(avro_record(score="double", label="int")))({"score": 1, "label": 1})


FAILURES = [
    *[(code, {"error_code": code}) for code in (401, 403, 404, 422, 503, 302)],
    (404, "proxy"),
    (200, "garbage"),
    (500, {"error_code": 40403}),
]
STRAY = (b"\0\0\0\0\x63abc", None)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(schemas, "PATIENCE_SECONDS", 0.1)


def failing(registry, part, status, body="", spare="nothing"):
    """From now on, the paths with `part` in them fail."""
    answer = status, body, {"Location": registry.url + "/elsewhere"}
    registry.override = lambda path: part in path and spare not in path and answer


@pytest.mark.parametrize(("status", "body"), [*FAILURES, (429, "")])
@pytest.mark.parametrize("met_before", [False, True])
def test_a_registry_that_serves_nothing_is_waited_for(registry, status, body, met_before):
    old = registry.writer(avro(avro_record(score="float")))({"score": 1})
    messages = messages_of([event_on(registry)])
    decoder = Decoder(registry.config({"url": registry.url.replace("//", "//me:hunter%32@")}))
    registry.requests.clear()
    if met_before:
        decoder.decode(messages_of([old]), NOW)
    failing(registry, "/schemas/ids" if met_before else "/", status, body)
    with pytest.raises(RegistryUnavailable, match=f"at {registry.url}: it answered HTTP {status}"):
        decoder.decode(messages, NOW)
    assert {login for _, login in registry.requests} == {"Basic bWU6aHVudGVyMg=="}
    assert not any("elsewhere" in path for path, _ in registry.requests)
    registry.override = None
    assert decoder.decode(messages, NOW).size == 1


@pytest.mark.parametrize(("status", "body"), FAILURES)
@pytest.mark.parametrize("met_before", [False, True])
def test_a_schema_that_alone_cannot_be_had_costs_its_messages(registry, status, body, met_before):
    event, decoder = event_on(registry), Decoder(registry.config())
    if met_before:
        decoder.decode(messages_of([event]), NOW)
    failing(registry, "/ids/99", status, body)
    batch = decoder.decode(messages_of([STRAY, STRAY, event]), NOW)
    assert (batch.size, rejected(batch)) == (1, {0: "refused_schema", 1: "refused_schema"})
    assert f"Schema 99: it answered HTTP {status}" in batch.rejects[0].hint


def test_a_schema_that_fails_for_a_moment_is_not_given_up(registry, monkeypatch):
    monkeypatch.setattr(schemas, "PATIENCE_SECONDS", 1)
    old = registry.writer(avro(avro_record(score="float", label="int")))({"score": 1, "label": 0})
    new, failures = event_on(registry), [(503, "", {})] * 3
    registry.override = lambda path: "/ids/2" in path and failures and failures.pop()
    assert registry.decode([old, new]).size == 2


@pytest.mark.parametrize("status", [403, 500])
def test_a_registry_that_is_up_and_serves_no_schema_costs_one_message(registry, status):
    event, decoder = messages_of([event_on(registry)]), Decoder(registry.config())
    failing(registry, "/", status, spare="/types")
    assert rejected(decoder.decode(event, NOW)) == {0: "refused_schema"}
    with pytest.raises(RegistryUnavailable):
        decoder.decode(event, NOW)


def test_a_guid_that_gets_a_plain_404(registry):
    event_on(registry)
    failing(registry, "/schemas/", 404)
    assert set(rejected(registry.decode([(b"x", b"\1" + bytes(16))] * 2)).values()) == {
        "refused_schema"
    }


def test_protobuf_text_in_place_of_a_descriptor(registry):
    message = proto3("double score")
    pairs = [event_on(registry), registry.writer(protobuf(message))(message(score=0.5))]
    registry.schemas[-1]["schema"] = 'syntax = "proto3";'
    batch = registry.decode(pairs)
    assert (batch.size, rejected(batch)) == (1, {1: "bad_schema"})
    assert "?format=serialized" in batch.rejects[0].hint


def test_only_a_registry_that_answers_passes_the_check(registry):
    client = Client(registry.config().kafka.schema_registry)
    failing(registry, "/ids/", 403)
    client.ping()
    failing(registry, "/", 403)
    with pytest.raises(RegistryUnavailable, match="403"):
        client.ping()


def test_a_slow_registry_holds_up_no_call(registry, monkeypatch):
    messages, go = messages_of([event_on(registry)]), threading.Event()
    registry.override = lambda _: go.wait(30) and (200, registry.schemas[0], {})
    decoder = Decoder(registry.config())
    with monkeypatch.context() as patch:
        patch.setattr(schemas, "WAIT_SECONDS", 0.05)
        with pytest.raises(RegistryUnavailable, match="not answered yet"):
            decoder.decode(messages, NOW)
    go.set()
    assert decoder.decode(messages, NOW).size == 1


@pytest.mark.parametrize("status", [None, 403])
@pytest.mark.parametrize("kind", ["random", "small", "repeated", "guid"])
def test_a_flood_of_unknown_ids_is_not_asked_for_and_hides_no_real_one(registry, kind, status):
    rng = random.Random(0)
    noise = {
        "random": lambda _: (b"\0" + rng.randbytes(9), None),
        "small": lambda n: (b"\0" + (n + 2).to_bytes(4), None),
        "repeated": lambda n: (b"\0" + (n // 3 + 2).to_bytes(4), None),
        "guid": lambda _: (b"", b"\1" + rng.randbytes(16)),
    }[kind]
    messages = messages_of([*map(noise, range(6000)), event_on(registry)])
    if status:
        failing(registry, "ids/", status, spare="/ids/1?")
    decoder = Decoder(registry.config())

    def decoded():
        with suppress(RegistryUnavailable):
            return [decoder.decode(messages, NOW)]

    (batch,) = wait_until(decoded)
    assert (batch.size, len(rejected(batch))) == (1, 6000)
    assert len(registry.requests) < 600


@pytest.mark.parametrize("login", ["me:hunter2/x", "me:1/hunter2", "me:hunter2#", "me:[hunter2"])
def test_a_url_that_cannot_be_read_is_not_quoted(login):
    with pytest.raises(ConfigError) as error:
        Decoder(Config(kafka={"schema_registry": {"url": f"http://{login}@127.0.0.1"}}))
    assert "hunter2" not in str(error.value)


def test_no_format_is_imported_before_its_first_message():
    code = """if True:
        import sys
        from monitor.config.settings import Config
        from monitor.service.message_intake import MessageIntake
        MessageIntake(Config(kafka={"schema_registry": {"url": "http://127.0.0.1"}}))
        assert not {"fastavro", "ptars", "google.protobuf"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_ca_file(registry, tmp_path):
    _write_certificate(tmp_path / "ca.pem", tmp_path / "key.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "key.pem")
    with Registry(tls) as secure:
        pairs, secure.schemas = [event_on(registry)], registry.schemas
        with pytest.raises(RegistryUnavailable, match="ca_file"):
            secure.decode(pairs)
        assert secure.decode(pairs, registry={"ca_file": tmp_path / "ca.pem"}).size == 1


def test_an_outage_pauses_intake_and_loses_nothing(registry, broker, caplog):
    topic = broker.create_topic()
    broker.produce(topic, [event_on(registry)[0]] * 5, partition=0)
    registry.override = lambda _: (503, "", {})
    url = registry.url.replace("//", "//me:hunter2@")
    config = Config(kafka=broker.settings(topic, schema_registry={"url": url}))
    feed = KafkaFeed(config, {})

    def step():
        feed.step(pipeline)
        feed.add_metrics(families := Families())
        return {f.name: f.samples[0].value for f in families}["monitor_schema_registry_reachable"]

    def next_offset():
        return pipeline.snapshot().progress.positions[f"{topic}/0"].next_offset

    with open_pipeline(config) as stored:
        pipeline = stored.pipeline
        try:
            wait_until(lambda: not step())
            broker.produce(topic, [{"score": 0.1, "label": 0}], partition=0)
            assert not any(step() for _ in range(3))
            assert next_offset() == 0
            assert "HTTP 503" in feed.not_ready()
            registry.override = None
            wait_until(lambda: step() and next_offset() == 6)
        finally:
            feed.close()
        counts = pipeline.snapshot().counts
    assert (counts.accepted, sum(counts.rejected.values()), feed.not_ready()) == (6, 0, None)
    assert "paused" in caplog.text
    assert "hunter2" not in caplog.text
