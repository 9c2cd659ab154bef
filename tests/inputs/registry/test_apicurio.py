"""Apicurio Registry and its own serializer, from Maven Central."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from monitor.config.settings import Config
from monitor.inputs.decoder import Decoder
from monitor.inputs.kafka import latest_messages
from monitor.inputs.registry.client import Client
from monitor.time import DAY
from tests.support import maven
from tests.support.decoded import plain, rejected
from tests.support.process import ROOT, Server
from tests.support.programs import require
from tests.support.registry import Registry, avro, avro_record

VERSION = "2.3.1.Final"
ARTIFACTS = [
    f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all",
    f"io.apicurio:apicurio-registry-serdes-avro-serde:{VERSION}",
]
JAVA = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def unpack(folder):
    maven.run_in(folder, "tar", "xzf", *folder.glob("jars/*.tar.gz"))


class Apicurio(Server):
    writer = Registry.writer

    def __init__(self):
        super().__init__()
        self.home = maven.install(f"apicurio-{VERSION}", ARTIFACTS, unpack)
        self.probe = "/health/ready"
        self.compatible = f"{self.url}/apis/ccompat/v6"
        host, port = self.address.split(":")
        self.command = [*JAVA, f"-Dquarkus.http.host={host}", f"-Dquarkus.http.port={port}"]
        self.command += ["-jar", *self.home.glob("*-runner.jar")]

    def client(self):
        return SchemaRegistryClient({"url": self.compatible})


@pytest.fixture(scope="module")
def apicurio():
    require("java")
    require("mvn")
    with Apicurio() as server:
        yield server


def read(apicurio, broker, topic):
    config = Config(kafka=broker.settings(topic, schema_registry={"url": apicurio.compatible}))
    Client(config.kafka.schema_registry).ping()
    messages = latest_messages(config.kafka, [topic], 100)
    return Decoder(config).decode(messages, int(messages.time.max()) + DAY)


def test_confluents_serializers(apicurio, real_broker):
    part = Schema(json.dumps(avro_record("Part", n="int")), "AVRO")
    apicurio.client().register_schema("part", part)
    whole = avro_record(part="Part", label="int", score="double")
    as_avro = apicurio.writer(avro(whole, [SchemaReference("Part", "part", 1)]))
    values = [as_avro({"part": {"n": 7}, "label": 1, "score": 0.25})[0]]
    schema = '{"$schema": "http://json-schema.org/draft-07/schema#", "title": "E"}'
    by_title = {"subject.name.strategy": lambda _, title: title}
    as_json = apicurio.writer(lambda client, _: JSONSerializer(schema, client, conf=by_title))
    values += [as_json({"label": 0, "score": 0.5})[0], b"\0\0\0\0\x63abc"]
    real_broker.produce(topic := real_broker.create_topic(), values)
    batch = read(apicurio, real_broker, topic)
    assert plain(batch.binary.score) == [0.25, 0.5]
    assert rejected(batch) == {2: "unknown_schema"}


def test_its_own_serializer_is_read_with_the_manuals_settings_or_named(apicurio, real_broker):
    manual = (ROOT / "docs/schema-registry.md").read_text()
    advised = re.search("```properties\n(.*?)```", manual, re.DOTALL)[1]
    ways = ["", "apicurio.registry.headers.enabled=false", advised]
    topic, program = real_broker.create_topic(), Path(__file__).with_name("Produce.java")
    places = [real_broker.bootstrap_servers, topic, f"{apicurio.url}/apis/registry/v2"]
    subprocess.run([*JAVA, "-cp", apicurio.home / "jars/*", program, *places, *ways], check=True)
    header = [("apicurio.value.globalId", (1).to_bytes(8))]
    real_broker.produce(topic, [{"score": 0.5, "label": 0}, None], headers=[header] * 2)
    batch = read(apicurio, real_broker, topic)
    assert plain(batch.binary.score) == [0.75, 0.5]
    assert rejected(batch) == {0: "apicurio_framing", 1: "apicurio_framing", 4: "tombstone"}
