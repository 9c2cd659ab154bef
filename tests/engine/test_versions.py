"""Versions have figures of their own, and any number can come and go."""

import numpy as np
import pandas as pd
import pytest

from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.outputs.prometheus import exposition, snapshot_families
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import SECOND, format_time
from tests.support.bursts import with_late_labels
from tests.support.command import monitor
from tests.support.process import Samples
from tests.support.streams import NOW, START, assert_same, feed, finish, fraud_stream, pipeline_of

VERSION = {"fields": {"version": "build"}}
WEEK = 7 * 86400


def releases():
    rows = fraud_stream(0, 3000).to_pandas()
    rows["build"] = [f"{week:.0f}.0" for week in (rows.timestamp - START) // WEEK]
    return rows


def test_each_version_has_the_figures_of_its_own_events():
    rows = releases()
    rows.loc[:50, "build"] = None
    model = report(finish(pipeline_of(rows, [700, 2000], **VERSION)))["models"]["a"]
    assert model["windows"]["all"]["segments"] == {}
    expected = rows[rows.model == "a"].fillna({"build": "(none)"}).groupby("build")
    assert [own["version"] for own in model["versions"]] == [*expected.groups]
    for own, (name, events) in zip(model["versions"], expected, strict=True):
        frauds = events[events.label == 1]
        recall = np.average(frauds.score >= 0.5, weights=frauds.weight)
        assert own["windows"]["all"]["events"] == len(events)
        assert own["windows"]["all"]["recall"] == pytest.approx(recall)
        assert ("24h" in own["windows"]) == (name == "5.0")
        if name != "(none)":
            seen = [format_time(int(time) * SECOND) for time in events.timestamp.iloc[[0, -1]]]
            assert [own["first_seen"], own["last_seen"]] == seen


def test_only_the_latest_have_gauges_and_the_terminal_lists_them(tmp_path):
    samples = Samples.parse(
        exposition(snapshot_families(finish(pipeline_of(releases(), **VERSION)))).decode()
    )
    shown = {own.labels["version"] for own in samples if own.name == "monitor_version_recall"}
    assert shown == {"3.0", "4.0", "5.0"}
    releases().to_csv(path := tmp_path / "releases.csv", index=False)
    text = monitor("report", path, "--set", "fields.version=build").output
    assert 0 < text.index("By version") < text.index("\n5.0 ") < text.index("\n0.0 ")
    assert "(not final)" not in text
    young = monitor("report", path, "--set", "fields.version=build", "--set", "maturity=20d").output
    assert "\n5.0 (not final) " in young
    assert "\n0.0 (not final) " not in young


def weekly(week, models, rows):
    rng = np.random.default_rng(week)
    fraud, first = rng.random(rows) < 0.3, week * rows
    events = pd.DataFrame({"id": first + np.arange(rows), "model": np.arange(rows) % models})
    events["timestamp"] = START + (week - 104 + np.arange(rows) / rows) * WEEK
    events["build"] = [f"{model}-{week}" for model in events.model]
    events["score"] = np.where(rng.random(rows) < np.where(fraud, 0.8, 0.05), 0.9, 0.1)
    return events.assign(label=fraud.astype(int))


def test_versions_without_end_lose_no_event_and_leave_the_state_flat(monkeypatch):
    monkeypatch.setattr("monitor.engine.admission.MAX_VERSIONS", 4)
    pieces, sizes = {}, []
    pipeline = Pipeline(
        make_config(VERSION | {"windows": ["7d"], "retention": "14d"}), pieces=pieces
    )
    for week in range(24):
        feed(pipeline, weekly(week, models=3, rows=150))
        pipeline.advance(NOW)
        summaries = [total.read() for total in pipeline.snapshot().totals.values()]
        summaries += pipeline.checkpoint().engine.timelines
        sizes.append(
            [len({s for own in held for s in own.series}) for held in (summaries, pieces.values())]
        )
    assert (np.max(sizes[16:], axis=0) <= np.max(sizes[8:16], axis=0)).all()
    versions = report(pipeline.snapshot())["models"]["2"]["versions"]
    events = {own["version"]: own["windows"]["all"]["events"] for own in versions}
    assert events == {"(other)": 1000, "2-20": 50, "2-21": 50, "2-22": 50, "2-23": 50}


def test_a_doubt_withholds_the_figures_of_the_versions_in_its_period(tmp_path):
    for week, threshold in enumerate([0.3, 0.5, 0.5]):
        with open_pipeline(make_config(VERSION | {"threshold": threshold}), tmp_path) as stored:
            feed(stored.pipeline, weekly(week, models=1, rows=150))
            versions = report(finish(stored.pipeline))["models"]["0"]["versions"]
            stored.save()
    first, _, last = (own["windows"]["all"] for own in versions)
    assert (first["recall"], first["withheld"]["recall"]) == (None, "meaning_changed")
    assert last["recall"] > 0.5


def test_versions_share_their_models_projections():
    events = pd.concat([weekly(week, models=1, rows=2000) for week in range(3)])
    settings = {"windows": ["7d"]}
    with_versions, without = (
        with_late_labels(events, **own) for own in (settings | VERSION, settings)
    )
    assert without["projected"]["7d"]["recall"] == pytest.approx(0.8, abs=0.05)
    assert_same(with_versions["projected"], without["projected"])


def test_a_model_that_comes_and_goes_within_a_batch_leaves_no_versions_behind(monkeypatch):
    monkeypatch.setattr("monitor.engine.admission.MAX_MODELS", 1)
    pipeline = Pipeline(make_config(VERSION))
    rows = pd.DataFrame({"model": ["brief"] * 20 + ["next"] * 11, "build": "1", "score": 0.1})
    rows = rows.assign(label=0, timestamp=START + WEEK * (rows.model == "next"))
    feed(pipeline, rows[:30])
    feed(pipeline, rows[30:])
    state = pipeline.checkpoint()
    assert (state.engine.counts.accepted, [*state.names.versions]) == (31, ["next"])
