import subprocess
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from prometheus_client import generate_latest

from monitor import Monitor
from monitor.limits import MAX_SERIES
from monitor.metrics.binary import BINARY
from monitor.outputs.prometheus import FamilyCollector, exposition, snapshot_families
from monitor.outputs.report import report
from monitor.summaries import totals
from tests.support.payments import SETTINGS, labelled, payments
from tests.support.process import Samples
from tests.support.programs import require
from tests.support.sample_reports import ALLOWED, CONFIDENCE, PARTLY_BLOCKED
from tests.support.streams import START, feed, finish, fraud_stream, pipeline_of, scored

ODD_NAMES = ['a"b', "c\\d", "e\nf", "{{ . }}", "名", "x" * 500 + "1", "x" * 500 + "2"]


def scrape(snapshot):
    return Samples.parse(exposition(snapshot_families(snapshot)).decode())


def test_every_figure_of_the_report_has_its_gauge():
    snapshot = finish(
        pipeline_of(fraud_stream(1, 3000), segments=["country"], report_thresholds=[0.25])
    )
    samples, window = scrape(snapshot), report(snapshot)["models"]["a"]["windows"]["7d"]
    labels = {"model": "a", "window": "7d", "basis": "final"}
    for name in (
        name for name, figure in BINARY.figures.items() if figure.path == name and not figure.by
    ):
        gauges = [
            samples.value(f"monitor_{name}{end}", **labels) for end in ("", "_lower", "_upper")
        ]
        value = window[name]
        assert gauges == ([None, *value] if isinstance(value, list) else [value, None, None])
    assert samples.by("outcome", "monitor_confusion", **labels) == {
        outcome: window[outcome] for outcome in ("tp", "fp", "fn", "tn")
    }
    at_threshold = samples.value("monitor_threshold_recall", **labels, threshold="0.25")
    assert at_threshold == window["thresholds"]["0.25"]["recall"]
    assert samples.by("value", "monitor_segment_recall", **labels, field="country") == {
        value: own["recall"] for value, own in window["segments"]["country"].items()
    }


def test_decisions_and_the_model_alone_have_gauges_of_their_own():
    snapshot = finish(pipeline_of(labelled(payments(1, 3000)), **SETTINGS))
    samples, window = scrape(snapshot), report(snapshot)["models"]["default"]["windows"]["all"]
    assert samples.by("decision", "monitor_decision_events", window="all") == {
        word: own["events"] for word, own in window["decisions"].items()
    }
    lower = samples.value("monitor_model_alone_recall_bounds_lower", window="all")
    assert lower == window["model_alone"]["recall_bounds"][0]


def test_an_undefined_value_has_no_series_and_a_counter_starts_at_zero():
    samples = scrape(finish(pipeline_of(scored([], [0.1]))))
    assert samples.value("monitor_false_positive_rate") == 0
    assert not samples.where("monitor_recall")
    assert samples.value("monitor_events_rejected_total", reason="invalid_json") == 0


def test_the_text_is_what_prometheus_client_writes_of_the_same_families():
    names = ['say "0.0"', "back\\slash", "two\nlines} 0.0", "x", "Zürich"]
    table = {
        "score": [0.9, 1e-9] * 5,
        "label": [1, 0] * 5,
        "model": names * 2,
        "country": names * 2,
    }
    table["weight"] = [1e7, 0.1] * 5
    settings = {"segments": "country", "fields": {"weight": "weight"}}
    families = snapshot_families(finish(pipeline_of(pa.table(table), **settings)))
    text = exposition(families)
    assert text == generate_latest(FamilyCollector(lambda: families))
    shown = Samples.parse(text.decode())
    assert [shown.value("monitor_segment_events", value=name) for name in names] == [2] * 5


def test_a_scrape_leaves_the_histograms_of_segments_unmerged(monkeypatch):
    table = fraud_stream(0, 600)
    pipeline = pipeline_of(table[:300], segments="country")
    pipeline.snapshot()
    feed(pipeline, table[300:])
    snapshot, merged = pipeline.snapshot(), set()
    merge = totals.merged_table
    monkeypatch.setattr(totals, "merged_table", lambda *own: merged.add(own[0]) or merge(*own))
    snapshot_families(snapshot)
    assert merged & {"scores", "segment_scores"} == {"scores"}


def test_a_blocked_column_gives_bounds_and_no_value():
    with closing(Monitor(ALLOWED)) as monitor:
        monitor.update_many(PARTLY_BLOCKED)
        samples = Samples.parse(generate_latest(monitor.collector()).decode())
    for name in ("monitor_recall", "monitor_segment_recall"):
        ends = ("", "_bounds_lower", "_bounds_upper")
        assert [samples.value(name + end, window="all") for end in ends] == [None, 0.5, 0.75]


def test_a_doubt_has_a_gauge_and_is_logged_as_it_begins_and_ends(caplog):
    monitor, gauges = Monitor(), []
    healthy = {"score": [0.9, 0.1, 0.2] * 9, "decision": [1, 0, 0] * 9, "label": [1, 0, 0] * 9}
    caplog.set_level("INFO", "monitor.service.doubt_log")
    for events in (CONFIDENCE, CONFIDENCE, healthy):
        monitor.update_many(events)
        samples = Samples.parse(generate_latest(monitor.collector()).decode())
        doubt = samples.value("monitor_doubt", model="default", reason="scores_contradicted")
        gauges.append((doubt, bool(samples.where("monitor_roc_auc"))))
    assert gauges == [(1, False), (1, False), (0, True)]
    began, ended = caplog.messages
    assert ("fields.score" in began, "has cleared" in ended) == (True, True)


@pytest.mark.parametrize(
    ("decisions", "settings", "threshold"),
    [([1, 0, None], {}, None), ([1, None, None], {}, 0.5), ([1, 0, 0], {"threshold": 0.7}, 0.7)],
)
def test_the_default_threshold_is_not_in_force_beside_decisions(decisions, settings, threshold):
    snapshot = finish(pipeline_of(scored([0.9, 0.6], [0.1], decision=decisions), **settings))
    assert scrape(snapshot).value("monitor_threshold") == threshold
    assert report(snapshot)["models"]["default"]["threshold"] == threshold


def test_a_retired_model_has_no_windowed_series():
    columns = scored([0.9, 0.9], [], model=["v1", "v2"], timestamp=[START, START + 40 * 86400])
    samples = scrape(finish(pipeline_of(columns, [1])))
    assert {s.labels.get("window") for s in samples if s.labels.get("model") == "v1"} == {
        None,
        "all",
    }


def shed(samples, detail):
    return set(samples.by("model", "monitor_detail_shed", detail=detail))


def test_past_the_series_limit_small_segments_are_pooled_and_the_curves_stay():
    shops = [f"s{size}" for size in range(1, 240) for _ in range(size)]
    columns = scored([0.9, 0.1] * (len(shops) // 2), [], timestamp=[START] * len(shops))
    fields = dict.fromkeys("abcde", shops)
    samples = scrape(finish(pipeline_of(columns | fields, segments=list(fields))))
    assert len(samples) <= MAX_SERIES
    events = samples.by("value", "monitor_segment_events", field="a", window="all")
    assert (events["s239"], "s1" in events, sum(events.values())) == (239, False, len(shops))
    assert (shed(samples, "segments"), shed(samples, "curves")) == ({"default"}, set())
    assert samples.where("monitor_curve_recall")


def test_segments_with_bounds_fit_too(monkeypatch):
    monkeypatch.setattr("monitor.outputs.prometheus.figures.MAX_SERIES", 7000)
    monitor = Monitor({"segments": "shop", "labels": {"unlabelled": "unknown"}})
    rows = range(800)
    monitor.update_many(
        id=list(rows),
        score=[0.9, 0.9, 0.1, 0.1] * 200,
        label=[None, 1, 1, 0] * 200,
        blocked=[1, 0, 0, 0] * 200,
        shop=[f"s{row // 4}" for row in rows],
    )
    samples = Samples(s for family in monitor.collector().collect() for s in family.samples)
    assert samples.where("monitor_segment_recall_bounds_lower")
    assert len([s for s in samples if s.name.startswith("monitor_segment_")]) <= 1500
    assert shed(samples, "segments") == {"default"}


def test_a_hundred_models_fit_a_scrape_and_the_least_busy_lose_their_curves():
    models = [f"m{number:02}" for number in range(100) for _ in range(50 + number)]
    table = fraud_stream(3, len(models), days=0.002, fraud_rate=0.3).drop_columns("model")
    samples = scrape(finish(pipeline_of(table.append_column("model", pa.array(models)))))
    assert 0.9 * MAX_SERIES < len(samples) <= MAX_SERIES
    for name in ("monitor_recall", "monitor_roc_auc"):
        assert samples.by("model", name, window="5m").keys() == set(models)
    drawn = {sample.labels["model"] for sample in samples.where("monitor_curve_recall")}
    assert drawn == set(models) - shed(samples, "curves")
    assert min(drawn) > max(shed(samples, "curves"))


def test_recall_and_its_interval_outlast_every_other_figure(monkeypatch):
    snapshot = finish(pipeline_of(fraud_stream(1, 3000), segments=["country"]))
    whole = scrape(snapshot)
    assert not whole.where("monitor_detail_shed")
    monkeypatch.setattr("monitor.outputs.prometheus.figures.MAX_SERIES", 900)
    samples = scrape(snapshot)
    for name in ("monitor_recall", "monitor_recall_interval_lower", "monitor_alert"):
        assert samples.where(name) == whole.where(name)
    assert not samples.where("monitor_segment_events")
    assert shed(samples, "figures") == shed(samples, "segments") == {"a", "b"}


@pytest.mark.parametrize("task", ["binary", "regression", "multiclass"])
def test_promtool_accepts_a_scrape_whatever_the_names(task):
    table = fraud_stream(2, 700).drop_columns(["model", "country"])
    table = table.append_column("country", pa.array(ODD_NAMES * 100))
    table = table.append_column("model", pa.array(ODD_NAMES[:5] * 140))
    table = table.append_column("prediction", pa.array(np.arange(700) % 3)).append_column(
        "actual", table["label"]
    )
    text = exposition(
        snapshot_families(finish(pipeline_of(table, task=task, segments="country", windows="7d")))
    )
    check = subprocess.run(
        [require("promtool"), "check", "metrics"], input=text, capture_output=True, check=False
    )
    assert check.returncode == 0, check.stderr
    samples = Samples.parse(text.decode())
    assert samples.by("model", "monitor_events", window="all") == dict.fromkeys(ODD_NAMES[:5], 140)
    assert len({(s.name, *sorted(s.labels.items())) for s in samples}) == len(samples)
