import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config.settings import Config
from monitor.events.batch import Text
from monitor.events.messages import Messages
from monitor.inputs.decoder import Decoder
from tests.support.sample_reports import report_on
from tests.support.streams import NOW, START, report_of

DAY = 86400


def stream(rows, days=10):
    rng = np.random.default_rng(rows)
    label = rng.random(rows) < 0.01
    score = 1 / (1 + np.exp(-rng.normal(5 * label - 4, 1.3)))
    time = np.linspace(START, START + days * DAY, rows)
    return {"id": np.arange(rows), "timestamp": time, "score": score, "label": label}


def with_copies(events, rows):
    return {name: np.r_[column, column[rows]] for name, column in events.items()}


def model_of(columns, cuts=(), **settings):
    return report_of(columns, cuts, **settings)["models"]["default"]


def reasons(model):
    return [doubt["reason"] for doubt in model["doubts"]]


@pytest.mark.parametrize("named", [{"id": "row.id"}, {}])
def test_the_versions_of_four_rows_and_the_setting_that_settles_it(tmp_path, named):
    rows = [(1, 0.9, 1), (2, 0.8, 0), (3, 0.2, 1), (4, 0.1, 0)]
    versions = [(id, score, None) for id, score, _ in rows] + rows
    lines = (json.dumps({"row": {"id": id, "p": p, "y": y}}) for id, p, y in versions)
    (path := tmp_path / "changes.jsonl").write_text("\n".join(lines))

    def read(fields, **settings):
        config = Config(fields={"score": "row.p", "label": "row.y"} | fields, **settings)
        return report_on(config, [path])["models"]["default"]

    assert "`labels`" in read(named)["doubts"][0]["message"]
    assert read(named)["windows"]["all"]["precision"] is None
    joined = read({"id": "row.id"}, labels={"unlabelled": "unknown"})
    assert (joined["doubts"], joined["windows"]["all"]["events"]) == ([], 4)


@pytest.mark.parametrize("copies", [0, 100])
def test_a_large_input_is_searched_if_its_first_rows_repeat(tmp_path, monkeypatch, copies):
    monkeypatch.setattr("monitor.inputs.files.file._BULK_BYTES", 0)
    monkeypatch.setattr("monitor.inputs.decoder._BULK_BATCH", 0)
    monkeypatch.setattr("monitor.inputs.decoder._BULK_AFTER", 0)
    table = pa.table(with_copies(stream(200), np.arange(copies)))
    pq.write_table(table, path := tmp_path / "a.parquet")
    assert ("ids_repeat" in reasons(report_on(Config(), [path])["models"]["default"])) == (
        copies > 0
    )
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    assert report_on(Config(), [path])["events"]["accepted"] == len(table)
    decoder, rows = Decoder(Config()), np.arange(len(table))
    values = pa.array([json.dumps(row).encode() for row in table.to_pylist()], pa.large_binary())
    messages = Messages(
        value=values, partition=Text.repeat("t/0", len(rows)), offset=rows, time=rows
    )
    _, later = (decoder.decode(messages, NOW).binary for _ in range(2))
    assert (later.fingerprint is not None) == (copies > 0)


def test_a_large_file_whose_second_half_is_a_copy_of_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.inputs.files.file.File._is_bulk", lambda _: True)
    events = stream(30_000)
    events |= {"timestamp": events["timestamp"].round(), "score": events["score"].round(4)}
    pq.write_table(pa.table(with_copies(events, slice(None))), path := tmp_path / "a.parquet")
    (doubt,) = report_on(Config(), [path])["models"]["default"]["doubts"]
    assert "of the passed events repeat the time, score and amount" in doubt["message"]


@pytest.mark.parametrize(
    ("scores", "days", "tick"), [(3, 10, DAY), (3, 0.2, 1), (300, 0.01, 1), (5000, 1, 3607)]
)
def test_events_that_look_alike_by_chance_are_no_copies(scores, days, tick):
    events = stream(60_000, days)
    rank = events["score"].argsort().argsort() * scores // 60_000
    coarse = {"timestamp": events["timestamp"] // tick * tick, "score": (rank + 0.5) / scores}
    assert len(set(zip(*coarse.values(), strict=True))) < 54_000
    assert "ids_repeat" not in reasons(model_of(coarse | {"label": events["label"]}))


def test_ids_that_differ_outweigh_looks():
    events = with_copies(stream(20_000), slice(None)) | {"id": np.arange(40_000)}
    assert reasons(model_of(events)) == []


def test_copies_of_the_frauds_alone_that_come_in_a_later_batch():
    events = stream(50_000)
    model = model_of(with_copies(events, events["label"]), cuts=[20_000, 50_000])
    assert reasons(model) == ["ids_repeat"]


def test_a_replay_long_ago_leaves_the_latest_windows():
    events = stream(20_000, days=40)
    windows = model_of(with_copies(events, slice(8000)))["windows"]
    assert (windows["all"]["recall"], windows["7d"]["recall"] > 0.5) == (None, True)


def test_no_doubt_on_retries_customer_ids_missing_ids_or_a_second_model():
    events = stream(20_000)
    customers = {"id": events["id"] % 50, "score": events["score"].round(2)}
    both = with_copies(events, slice(None)) | {"model": np.repeat(["default", "b"], 20_000)}
    for healthy in with_copies(events, slice(None, None, 50)), events | customers, both:
        assert reasons(model_of(healthy)) == []
    assert reasons(model_of(events | {"id": [None] * 20_000}, fields={"id": "id"})) == []


def test_two_columns_named_id_do_not_stop_a_file(tmp_path):
    (path := tmp_path / "joined.csv").write_text("id,score,id,label\n1,0.9,7,1\n")
    assert report_on(Config(), [path])["events"]["accepted"] == 1
