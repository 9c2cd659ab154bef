"""Inputs in every format, and what is kept of them."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor import Monitor
from monitor.cluster.envelope import Payload, pack
from monitor.config.load import make_config
from monitor.events.batch import Text
from monitor.events.features.categories import Categories
from monitor.events.features.codes import (
    FIRST_NUMBER,
    NULL,
    VARIED,
    number_codes,
    number_of,
    text_code,
)
from monitor.events.features.thinning import Thinning
from monitor.events.messages import Messages
from monitor.events.rows import table_to_batch
from monitor.limits import MAX_FEATURES
from monitor.state import codec
from monitor.summaries.source import Source
from monitor.summaries.summary import merge, summarise
from monitor.time import MINUTE, SECOND
from tests.support.command import monitor
from tests.support.decoded import decode
from tests.support.registry import Registry, avro, avro_record, proto3, protobuf
from tests.support.streams import NOW, START, report_of

ROWS = 600
FEATURES = ["f.*", "device"]


def events():
    return [
        {
            "score": row / ROWS,
            "label": row % 2,
            "f": {"age": None if row % 4 == 0 else row + 0.5, "price": 9.99, "new": row % 5 == 0},
            "device": ["ios", "ios", "web"][row % 3],
            "note": "not an input",
        }
        for row in range(ROWS)
    ]


def features_of(report):
    return report["models"]["default"]["features"]


def through(way, folder):
    flat = pd.json_normalize(events())
    writers = {
        "jsonl": lambda path: path.write_text("\n".join(map(json.dumps, events()))),
        "csv": lambda path: flat.to_csv(path, index=False),
        "german.csv": lambda path: flat.to_csv(path, index=False, sep=";", decimal=","),
        "parquet": lambda path: pq.write_table(pa.Table.from_pylist(events()), path),
    }
    if way in writers:
        writers[way](path := folder / f"events.{way}")
        return monitor("report", path, "--json", features=",".join(FEATURES)).json()
    watch = Monitor(features=FEATURES)
    for event in events() * (way == "update"):
        watch.update(event)
        event["f"].clear()
    if way != "update":
        as_text = pd.DataFrame(events()).assign(f=lambda frame: frame["f"].map(json.dumps))
        watch.update_many({"frame": flat, "text": as_text}[way])
    return watch.report()


@pytest.mark.parametrize(
    "way", ["jsonl", "csv", "german.csv", "parquet", "update", "frame", "text"]
)
def test_every_way_in_gives_the_same_figures(way, tmp_path):
    keys = ("type", "missing_rate", "most_common", "most_common_rate", "drift")
    found = features_of(through(way, tmp_path))
    assert {name: [own[key] for key in keys] for name, own in found.items()} == {
        "f.age": ["number", 0.25, None, None, None],
        "f.price": ["number", 0, 9.99, 1, None],
        "f.new": ["text", 0, "false", 0.8, None],
        "device": ["text", 0, "ios", 0.6667, None],
    }


def values_of(batch):
    def plain(code):
        return float(number_of(code)) if code >= FIRST_NUMBER else None if code == NULL else code

    (sample,) = batch.features
    columns = zip(sample.names, sample.codes.T.tolist(), strict=True)
    return {name: [*map(plain, codes)] for name, codes in columns}


def test_avro_protobuf_and_json_in_one_batch():
    inputs = {"type": "map", "values": ["null", "double", "string"]}
    schema = avro_record(score="double", label="int", f=inputs, out=avro_record("Out", p="double"))
    event = proto3("double score; optional bool label; map f; Output out")
    with Registry() as registry:
        as_avro, as_protobuf = registry.writer(avro(schema)), registry.writer(protobuf(event))
        pairs = [
            as_avro({"score": 0.1, "label": 0, "f": {"a": 1.5, "b": "x"}, "out": {"p": 7}}),
            (b"not JSON", None),
            as_protobuf(event(score=0.2, f={"a": "2.5"}, out={"p": 0})),
            (b'{"score": 0.3, "label": 0, "f": {"a": NaN, "b": 3}}', None),
        ]
        batch = registry.decode(pairs, features=["f", "out.*"])
    expected = {"f.a": [1.5, 2.5, None], "f.b": [text_code("x"), None, 3], "out.p": [7, 0, None]}
    assert values_of(batch) == expected


def test_no_value_of_an_input_costs_the_event():
    odd = [10**400, float("inf"), "\ud800", "", True, -0.0, "1e5"]
    batch = decode(
        [{"score": 0.5, "label": 0, "x": own, "v": [1, own]} for own in odd], features="*"
    )
    assert (batch.size, batch.rejects) == (len(odd), [])
    assert values_of(batch).keys() == {"x", "v[0]", "v[1]"}
    assert values_of(batch)["x"][3:] == [None, text_code("true"), 0, 100_000]


def test_a_second_model_in_the_message_has_its_inputs_too():
    messages = [{"score": 0.5, "other": 0.1, "label": 0, "x": x} for x in (1, 2)]
    batch = decode(messages, features="*", models={"b": {"fields": {"score": "other"}}})
    found = {own.model: (own.names, number_of(own.codes).tolist()) for own in batch.features}
    assert found == dict.fromkeys(["default", "b"], (("x",), [[1], [2]]))


def test_numbers_keep_their_order_and_three_digits():
    numbers = np.sort(np.random.default_rng(0).lognormal(3, 3, 5000) * ([-1, 1] * 2500))
    codes = number_codes(numbers)
    assert (np.diff(codes.astype(int)) >= 0).all()
    assert number_of(codes) == pytest.approx(numbers, rel=0.005)


def busy(rows=12_000):
    rng = np.random.default_rng(1)
    return {
        "timestamp": START + np.sort(rng.integers(2 * 86400, size=rows)),
        "score": rng.random(rows),
        "label": rng.integers(2, size=rows),
        "x": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
        "kind": rng.choice(["a", "b"], rows),
    }


def test_any_batching_keeps_the_same_sample():
    whole, cut = (report_of(busy(), cuts, features="x,kind") for cuts in ((), (7, 900, 901, 8000)))
    assert features_of(whole) == features_of(cut)
    assert features_of(whole)["x"]["missing_rate"] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize(("pause", "share"), [(0, 1 / 32), (SECOND, 0.2), (MINUTE, 1)])
def test_a_topic_is_thinned_by_its_pace_and_not_by_its_batches(pause, share):
    def eligible(*cuts):
        thinning, parts = Thinning(), np.split(np.arange(5000, 15_000), cuts)
        each = (
            Messages(
                value=None, partition=Text.repeat("t/0", len(own)), offset=own, time=own * pause
            )
            for own in parts
        )
        return np.concatenate([*map(thinning.eligible, each)])

    assert (eligible() == eligible(1, 2, 500, 7777)).all()
    assert eligible().mean() == pytest.approx(share, rel=0.15)


def test_a_slow_partition_is_read_whole_after_a_restart_and_after_a_seek():
    offsets, thinning = np.arange(5000, 5010), Thinning()
    partition = Text.repeat("t/0", len(offsets))
    slow = Messages(value=None, partition=partition, offset=offsets, time=offsets * MINUTE)
    assert [thinning.eligible(slow).all() for _ in range(2)] == [True, True]


def test_ids_and_free_text_are_kept_nowhere():
    """Not even the card that is being tested, which is the most common value by far."""
    rng = np.random.default_rng(0)
    secrets = {
        "card": [
            "secret-hot" if rng.random() < 0.6 else f"secret-{chr(0x100 + n)}" for n in range(400)
        ],
        "email": ["secret@example.org"] * 400,
        "memo": ["a secret that comes again and again"] * 400,
        "user": ["secret-a", "secret-b"] * 200,
    }
    columns = secrets | {"pan": [4111222233334444] * 400, "kind": ["open"] * 400}
    settings = {"features": [*columns], "fields": {"entity": "user"}}
    frame = pd.DataFrame(columns | {"score": 0.5, "label": 0})
    watch, screen, sent = Monitor(settings), Categories().screen, []
    for start in range(0, 400, 50):
        watch.update_many(part := frame[start : start + 50])
        batch = screen(decode(part.to_dict("records"), **settings))
        sent.append(codec.decode(pack(batch, {}, make_config(settings), {})[0].contents, Payload))
    for kept in pickle.dumps(watch), pickle.dumps(sent), json.dumps(watch.report()).encode():
        assert b"open" in kept
        assert b"secret" not in kept
        assert b"411122" not in kept


def test_the_inputs_are_bounded_and_a_misspelt_one_shows():
    watch = Monitor(features=["f.*", "devise"])
    for part in range(3):
        many = dict.fromkeys((f"k{part}-{n}" for n in range(700)), 1)
        watch.update(score=0.5, label=0, f=many | {"usual": 1})
        found = features_of(watch.report())
    assert len(found) == MAX_FEATURES + 1
    assert (found["f.usual"]["missing_rate"], found["devise"]["missing_rate"]) == (0, 1)


@pytest.mark.parametrize("kind", [None, pa.map_(pa.string(), pa.float64())])
def test_whether_an_input_varied_is_known_of_every_event_in_any_batching(kind):
    rng, rows, config = np.random.default_rng(2), 6000, make_config({"features": ["f"]})
    inputs = pd.DataFrame({n: 1.0 * (rng.random(rows) < 1 / int(n)) for n in ("2", "200", "900")})
    inputs = inputs.mask(rng.random(inputs.shape) < 0.2)
    time = START + np.sort(rng.integers(2 * 3600, size=rows))
    table = pa.table({"timestamp": time, "score": rng.random(rows), "label": np.zeros(rows)})
    table = table.append_column("f", pa.array(inputs.to_dict("records"), kind))

    def summary(part):
        return summarise(Source(table_to_batch(part, config, NOW), config, NOW), ["feature_runs"])

    periods = inputs.groupby(time // 300)
    for parts in [table], [table[900:], table[:7], table[7:900]]:
        runs = merge(map(summary, parts))["feature_runs"]
        assert (runs["events"] == periods.size()).all()
        assert ((runs["codes"] == VARIED) == (periods.nunique() > 1)).all(axis=None)
