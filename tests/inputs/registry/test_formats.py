import io
import json
import random
from dataclasses import replace
from decimal import Decimal
from uuid import UUID

import fastavro
import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from google.protobuf.message import DecodeError

from monitor.events.batch import Text, Truth
from monitor.inputs.decoder import Decoder
from monitor.inputs.registry.formats import RegistryFormats
from tests.support.decoded import NOW, RECORD_TIME, plain, records, rejected
from tests.support.registry import avro, avro_record, messages_of, proto3, protobuf

SIMPLE = avro_record(score="double", label=["null", "boolean"])
TIME = 1_770_000_000_123_000


def damaged(value, rng, keep):
    at = rng.randrange(keep, len(value))
    noise = rng.randbytes(rng.randrange(3))
    return value[:at] + noise + rng.choice([b"", value[at:], value[at + 1 :]])


@pytest.mark.parametrize("header", [False, True])
def test_all_formats_and_schema_versions_in_one_batch(registry, header):
    event, schema = proto3("double score; optional bool label"), '{"title": "E", "type": "object"}'
    makers = [avro(SIMPLE), avro(avro_record(new="long", label="int", score="float"))]
    makers += [lambda client, conf: JSONSerializer(schema, client, conf=conf), protobuf(event)]
    old, new, as_json, as_proto = (registry.writer(make, header=header) for make in makers)
    pairs = [
        old({"score": 0.1, "label": None}),
        as_proto(event(score=0.0, label=False)),
        new({"new": -5, "score": 0.29, "label": 1}),
        (b'{"score": 0.4, "label": 0}', None),
        as_json({"score": 0.5, "label": "yes"}),
        as_proto(event(score=0.6)),
        (None, None),
        (b"\0\0\0\0\x63abc", None),
        (b"abc", b"?"),
    ]
    batch = registry.decode(pairs)
    assert plain(batch.binary.score) == [0.1, 0, 0.29, 0.4, 0.5, 0.6]
    assert plain(batch.binary.truth) == [2, 0, 1, 0, 1, 2]
    assert rejected(batch) == {6: "tombstone", 7: "unknown_schema", 8: "unknown_schema"}


def test_avro_references_unions_maps_and_logical_types(registry):
    output = Schema(json.dumps(avro_record("Output", p=["null", "double", "string"])), "AVRO")
    reference = SchemaReference("Output", "a/b", registry.client().register_schema("a/b", output))
    schema = avro_record(
        features={"type": "array", "items": "double"},
        tags={"type": "map", "values": ["null", "string"]},
        out=["null", "Output"],
        id={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
        model={"type": "enum", "name": "Model", "symbols": ["gbm", "net"]},
        timestamp={"type": "long", "logicalType": "timestamp-millis"},
        amount={"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
    )
    write = registry.writer(avro(schema, [reference]))
    base = {"features": [1.0] * 70, "id": UUID(int=7).bytes, "timestamp": TIME // 1000}
    base |= {"model": "net", "tags": {"x": "y", "geo.cc": "DE"}, "amount": Decimal("1234.56")}
    changes = [
        {"out": {"p": 0.25}},
        {"out": {"p": "0.75"}, "tags": {}, "amount": Decimal("-1.00")},
        {"out": None},
    ]
    settings = {"fields": {"score": "out.p"}, "segments": ["tags.geo.cc"]}
    pairs = [write(base | change) for change in changes]
    batch = registry.decode(
        pairs, labels={"topics": "l", "unlabelled": "unknown"}, timezone="Asia/Tokyo", **settings
    )
    keys = ("score", "amount", "tags.geo.cc", "model", "time", "id")
    assert [[row[key] for key in keys] for row in records(batch.binary)] == [
        [0.25, 1234.56, "DE", "net", TIME, str(UUID(int=7))],
        [0.75, None, "(none)", "net", TIME, str(UUID(int=7))],
    ]
    assert rejected(batch) == {2: "missing_value"}


def test_damaged_avro_is_rejected_alone_or_read_as_fastavro_reads_it(registry):
    chain = avro_record("Link", n="long", next=["null", "Link"])
    lists = {"type": "map", "values": {"type": "array", "items": ["null", "long"]}}
    schema = avro_record(a=lists, model="string", b=chain, score="double", label=["null", "int"])
    write, rng, pairs = registry.writer(avro(schema)), random.Random(1), []
    for n in range(1500):
        link = {"n": -(n**5), "next": {"n": 1, "next": None} if n % 3 else None}
        event = {"a": {"k": [n, None] * (n % 4)}, "model": "m", "b": link, "label": n % 2}
        value, _ = write(event | {"score": rng.random()})
        pairs.append((damaged(value, rng, 5) if n % 2 else value, None))
    batch = registry.decode(pairs)
    assert {*range(0, 1500, 2)} <= {*batch.binary.offset.tolist()}
    assert list(rejected(batch).values()).count("invalid_avro") > 400
    for row in records(batch.binary):
        stream = io.BytesIO(pairs[row["offset"]][0][5:])
        event = fastavro.schemaless_reader(stream, schema, handle_unicode_errors="ignore")
        label = Truth.UNLABELLED if event["label"] is None else event["label"]
        assert (row["score"], row["truth"], stream.read()) == (event["score"], label, b"")


def test_avro_limits(registry):
    schema = avro_record(score="double", label="int", next=["null", "Event"])
    schema["fields"].append({"name": "list", "type": {"type": "array", "items": "string"}})
    write, event = registry.writer(avro(schema)), {"score": 0.5, "label": 1, "list": []}
    deep = event | {"next": None}
    pairs = [write(deep), write(deep | {"list": [""] * 10_001})]
    for _ in range(70):
        deep = event | {"next": deep}
    assert rejected(registry.decode([*pairs, write(deep)])) == {1: "too_many_items", 2: "too_deep"}


def test_avro_that_takes_too_long_spares_the_rest_of_its_batch(registry, monkeypatch):
    monkeypatch.setattr("monitor.inputs.registry.avro.MAX_STEPS", 2000)
    lists = {"type": "array", "items": {"type": "array", "items": "long"}}
    write = registry.writer(avro(avro_record(a=lists, b=lists, score="double", label="int")))
    event = {"a": [[1, 2]], "b": [[3]], "score": 0.5, "label": 1}
    # Each is within the limit, but no two have their long list in the same place.
    slow = [write(event | {"a": [[]] * n + [[0] * 1000]}) for n in range(20)]
    batch = registry.decode([write(event), *slow])
    assert batch.binary.offset[0] == 0
    assert list(rejected(batch).values()).count("too_many_items") > 15


def test_protobuf_nested_past_any_stack_is_rejected_alone(registry):
    event = proto3("double score; optional bool label; bytes other")
    write = registry.writer(protobuf(event))
    value, _ = write(event(score=0.5, label=True))
    groups = [(value + b"\x7b" * depth, None) for depth in (16_000, 3_000_000)]
    large = write(event(score=0.25, label=False, other=bytes(100_000)))
    assert rejected(registry.decode(groups[:1])) == {0: "invalid_protobuf"}
    batch = registry.decode([groups[1], large])
    assert (plain(batch.binary.score), rejected(batch)) == ([0.25], {0: "invalid_protobuf"})


def test_a_batch_that_is_read_in_pieces_keeps_its_order(registry, monkeypatch):
    monkeypatch.setattr("monitor.inputs.registry.framing._PIECE_BYTES", 100)
    write, scores = registry.writer(avro(SIMPLE)), [n / 64 for n in range(64)]
    batch = registry.decode([write({"score": score, "label": True}) for score in scores])
    assert plain(batch.binary.score) == scores


def test_protobuf_imports_wrappers_enums_maps_and_unset_fields(registry):
    event = proto3(
        "Output out; Truth label; google.protobuf.Timestamp timestamp; map tags; bool decision;"
        "confluent.type.Decimal amount; google.protobuf.DoubleValue weight"
    )
    full = event(
        out={"p": 0.9},
        label="FRAUD",
        timestamp={"seconds": TIME // 10**6, "nanos": 123_000_000},
        tags={"x": "y", "cc": "DE"},
        decision=True,
        amount={"value": (1999).to_bytes(2), "precision": 4, "scale": 2},
        weight={"value": 0},
    )
    write = registry.writer(protobuf(event))
    pairs = [write(m) for m in (full, event(out={}), event(label="LEGIT"), event(label=9))]
    names = {"positive_label": "FRAUD", "negative_label": "LEGIT"}
    batch = registry.decode(
        pairs, fields={"score": "out.p"}, segments=["tags.cc"], timezone="Asia/Tokyo", **names
    )
    keys = ("score", "truth", "time", "tags.cc", "flagged", "amount", "weight")
    assert [[row[key] for key in keys] for row in records(batch.binary)] == [
        [0.9, Truth.FRAUD, TIME, "DE", True, 19.99, 0],
        [0, Truth.UNLABELLED, RECORD_TIME, "(none)", False, None, 1],
        [None, Truth.LEGIT, RECORD_TIME, "(none)", False, None, 1],
    ]
    assert rejected(batch) == {3: "bad_label"}


def test_protobuf_ids_and_models_are_not_made_up(registry):
    event = proto3("float score; int64 id; string model")
    write = registry.writer(protobuf(event))
    pairs = [write(event(score=0.29, id=5)), write(event(score=0.5))]
    batch = registry.decode(pairs, labels={"topics": "labels", "unlabelled": "unknown"})
    assert [(r["score"], r["id"], r["model"]) for r in records(batch.binary)] == [
        (0.29, "5", "default")
    ]
    assert rejected(batch) == {1: "missing_value"}


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_a_schema_with_none_of_the_fields_lists_its_own(registry, kind):
    event = proto3("Output out")
    if kind == "avro":
        schema = avro_record(out=avro_record("Output", p="double"))
        pair = registry.writer(avro(schema))({"out": {"p": 0.5}})
    else:
        pair = registry.writer(protobuf(event))(event(out={"p": 0.5}))
    (rejects,) = registry.decode([pair, pair]).rejects
    assert (rejects.reason, len(rejects.offset)) == ("missing_field", 2)
    assert "Fields found: out.p." in rejects.hint


def test_a_schema_that_cannot_be_read(registry):
    pair = registry.writer(avro(SIMPLE))({"score": 0.5, "label": None})
    registry.schemas[0]["schema"] = json.dumps(avro_record(score="Nowhere"))
    assert rejected(registry.decode([pair])) == {0: "bad_schema"}


def test_wrong_defaults_and_logical_types_in_fields_that_are_not_read(registry):
    schema = avro_record(a="int", b="bytes", c="int", score="double", label="int")
    pair = registry.writer(avro(schema))({"a": 1, "b": b"x", "c": 0, "score": 0.5, "label": 1})
    a, b, c, *_ = schema["fields"]
    a["default"] = "none"
    b["type"] = {"type": "bytes", "logicalType": "decimal", "precision": -1, "scale": "two"}
    c["type"] = {"type": "enum", "name": "C", "symbols": ["x"], "default": "y"}
    registry.schemas[0]["schema"] = json.dumps(schema)
    assert plain(registry.decode([pair]).binary.score) == [0.5]


def test_one_id_is_another_schema_in_each_context(registry):
    value, _ = registry.writer(avro(avro_record(score="float", x="float", label="int")))(
        {"score": 0.25, "x": 0.75, "label": 1}
    )
    swapped = json.dumps(avro_record(x="float", score="float", label="int"))
    reference = {"name": "Event", "subject": "event", "version": 1}
    answers = {
        "/schemas/ids/1?subject=b-value": {"schema": '"Event"', "references": [reference]},
        "/subjects/%3A.eu%3Aevent/versions/1?deleted=true": {"schema": swapped},
    }

    def in_context(path):
        if path in answers:
            return 200, answers[path] | {"subject": ":.eu:b-value"}, {}
        return "subject=by-record" in path and (404, {"error_code": 40403}, {})

    registry.override, topics = in_context, ["a", "b", "by-record"]
    places = Text(np.arange(3), tuple(f"{topic}/0" for topic in topics))
    messages = replace(messages_of([(value, None)] * 3), partition=places)
    batch = Decoder(registry.config()).decode(messages, NOW)
    assert plain(batch.binary.score) == [0.25, 0.75, 0.25]


def test_noise_after_a_known_id_is_read_in_one_go(registry):
    rng, event = random.Random(3), proto3("double score; optional bool label")
    value, header = registry.writer(avro(SIMPLE), header=True)({"score": 0.5, "label": True})
    framed, _ = registry.writer(protobuf(event))(event(score=0.5))
    pairs = [(value, header + rng.randbytes(8)) for _ in range(5000)]
    pairs += [(framed[:5] + b"\x7e" + rng.randbytes(200), None) for _ in range(5000)]
    messages = messages_of(pairs)
    formats = RegistryFormats(registry.config().kafka.schema_registry, registry.config())
    assert len(formats.read(messages, np.arange(len(pairs)), ("score",))) <= 3
    batch = registry.decode(pairs)
    assert (batch.size, set(rejected(batch).values())) == (5000, {"invalid_protobuf"})


def test_a_label_with_no_presence_is_never_legitimate(registry):
    event = proto3("double score; bool label; int64 id; double weight; double amount")
    write = registry.writer(protobuf(event))
    pairs = [write(event(score=0.9, id=1, weight=1)), write(event(id=1, label=True))]
    batch = registry.decode(pairs)
    assert rejected(batch) == {0: "no_presence", 1: "no_presence"}
    assert "`label` as `optional`" in batch.rejects[0].hint

    late = {"labels": {"unlabelled": "legit", "flagged": "allowed"}, "maturity": "1d"}
    batch = registry.decode([*pairs, write(event(score=0.2, id=2))], **late)
    assert [(row["truth"], row["amount"]) for row in records(batch.binary)] == [(2, None)]
    assert [(row["id"], row["fraud"]) for row in records(batch.labels)] == [("1", True)]
    assert rejected(batch) == {2: "no_presence"}


def test_damaged_protobuf_is_rejected_alone_or_read_as_protobuf_reads_it(registry):
    event = proto3("double score; optional bool label; bytes model; bytes other")
    write, rng, pairs = registry.writer(protobuf(event)), random.Random(2), []
    for n in range(1500):
        value, _ = write(event(score=rng.random(), label=n % 3 == 0, model=b"m", other=b"xyz"))
        pairs.append((damaged(value, rng, 5) if n % 2 else value, None))
    pairs.append((value + b"\x1a" + b"\xff" * 9 + b"\x01", None))
    batch = registry.decode(pairs)
    accepted = {row["offset"]: row["score"] for row in records(batch.binary)}
    assert {*range(0, 1500, 2)} <= accepted.keys()
    assert rejected(batch)[1500] == "invalid_protobuf"
    for offset, (payload, _) in enumerate(pairs):
        try:
            score = event.FromString(payload[8:]).score
        except DecodeError:
            score = None
        if payload[:8] == value[:8] and offset in accepted:
            assert accepted[offset] == score
