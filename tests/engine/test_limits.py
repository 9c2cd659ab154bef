import numpy as np
import pytest

from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.limits import MAX_CLASSES, MAX_MODELS, MAX_SEGMENT_VALUES
from monitor.outputs.report import report
from tests.support.streams import NOW, START, feed, finish, pipeline_of, report_of, window_of


def frauds(rows, **columns):
    return {"score": [0.9] * rows, "label": [1] * rows, **columns}


def test_an_id_like_segment_is_pooled_and_still_adds_up():
    merchants = [f"m{number}" for number in range(10_000)] + ["big"] * 50
    window = window_of(frauds(len(merchants), merchant=merchants), segments=["merchant"])
    values = window["segments"]["merchant"]
    assert len(values) == MAX_SEGMENT_VALUES + 1
    assert values["big"]["events"] == 50
    assert sum(value["tp"] for value in values.values()) == window["tp"] == len(merchants)


def test_a_quiet_value_gives_its_place_back():
    old = [f"m{number}" for number in range(MAX_SEGMENT_VALUES)]
    times = [START] * len(old) + [START + 86400] + [START + 40 * 86400] * 5
    columns = frauds(len(times), merchant=[*old, "early", *["m7"] * 4, "new"], timestamp=times)
    cuts = [len(old), len(old) + 1]
    values = window_of(columns, cuts, segments=["merchant"])["segments"]["merchant"]
    assert "early" not in values
    assert (values["new"]["events"], values["m7"]["events"], values["(other)"]["events"]) == (
        1,
        5,
        2,
    )
    assert sum(value["events"] for value in values.values()) == len(times)


def test_models_past_the_limit_are_rejected_until_one_has_gone_quiet():
    models = [f"v{number}" for number in range(MAX_MODELS + 5)] + ["v0", "late"]
    times = [START] * (MAX_MODELS + 5) + [START + 40 * 86400] * 2
    columns = frauds(len(models), model=models, timestamp=times)
    result = report_of(columns, [MAX_MODELS + 5], windows=["30d"])
    assert result["events"]["rejected_by_reason"] == {"too_many_models": 5}
    assert len(result["models"]) == MAX_MODELS
    assert {"v0", "late"} <= result["models"].keys()


def test_a_stray_event_of_another_task_is_rejected_alone():
    columns = {
        "score": [None, 0.9, 0.1],
        "label": [None, 1, 0],
        "prediction": [3.0, None, None],
        "actual": [2.0, None, None],
    }
    result = report_of(columns)
    assert result["events"]["rejected_by_reason"] == {"wrong_task": 1}
    assert result["models"]["default"]["task"] == "binary"


def test_classes_past_the_limit_are_pooled():
    names = [f"c{number}" for number in np.arange(MAX_CLASSES + 20)]
    window = window_of({"actual": names, "prediction": names[::-1]}, task="multiclass")
    assert len(window["classes"]) == MAX_CLASSES + 1
    assert sum(own["support"] for own in window["classes"].values()) == len(names)


def test_regression_on_nothing_but_0_and_1_is_refused_unless_confirmed():
    columns = {"prediction": [0, 1, 1], "actual": [0, 0, 1]}
    model = report_of(columns)["models"]["default"]
    assert "--set task=regression" in model["refused"]
    assert model["windows"] == {}
    assert window_of(columns, task="regression")["mae"] == 1 / 3


def test_junk_names_give_way_to_a_model_that_starts_later():
    models = [f"request-{number}" for number in range(150)] + ["gbm"] * 20
    times = [START] * 150 + [START + 2 * 86400 + second for second in range(20)]
    result = report_of(frauds(170, model=models, timestamp=times), range(150, 170))
    assert result["models"]["gbm"]["windows"]["all"]["events"] == 20


def test_junk_names_give_way_at_once_to_real_traffic_and_never_displace_it():
    junk = [f"request-{number}" for number in range(5000)]
    models = junk[:150] + ["gbm"] * 20 + junk[150:]
    times = [START] * 170 + (START + np.arange(4850) * 100).tolist()
    result = report_of(frauds(len(models), model=models, timestamp=times), [150, 170, 2000, 4000])
    assert result["models"]["gbm"]["windows"]["all"]["events"] == 20
    assert len(result["models"]) == MAX_MODELS


@pytest.mark.parametrize("days_a_batch", [1, 130])
def test_a_new_name_each_day_loses_no_event(days_a_batch):
    days = np.repeat(np.arange(130), 20)
    columns = frauds(len(days), model=[f"v{day}" for day in days], timestamp=START + days * 86400)
    result = report_of(columns, range(0, len(days), 20 * days_a_batch), maturity="90d")
    assert (result["events"]["accepted"], result["events"]["rejected"]) == (len(days), 0)
    assert result["models"]["v129"]["current"]["all"]["events"] == 20


def test_a_first_event_of_another_task_does_not_settle_the_task():
    columns = frauds(20, prediction=[3.0] + [None] * 19, actual=[2.0] + [None] * 19)
    columns["score"][0] = None
    assert window_of(columns, [1])["tp"] == 19


def test_many_models_leave_each_field_fewer_places_and_no_partial_histogram(monkeypatch):
    monkeypatch.setattr("monitor.engine.admission.MAX_SEGMENTS", 40)
    monkeypatch.setattr("monitor.engine.admission.MAX_DETAILED_SEGMENTS", 30)
    rows = np.arange(2000)
    columns = {"score": rows % 2 * 0.9, "label": rows % 2, "shop": rows // 2 % 20}
    columns["model"] = np.where(rows < 1000, 0, rows // 40 % 4)
    pipeline = pipeline_of({name: own[:1000] for name, own in columns.items()}, segments="shop")

    def shops():
        window = report(finish(pipeline))["models"]["0"]["windows"]["all"]
        shown = window["segments"]["shop"].values()
        assert (window["roc_auc"], sum(own["events"] for own in shown)) == (1, window["events"])
        return len(shown), {own["roc_auc"] for own in shown}, {own["recall"] for own in shown}

    assert shops() == (20, {1}, {1})
    feed(pipeline, {name: own[1000:] for name, own in columns.items()})
    assert shops() == (10 + 1, {None}, {1})


def test_alerts_forget_the_values_and_versions_that_have_gone(monkeypatch):
    monkeypatch.setattr("monitor.alerts.alerting.MAX_SEGMENT_VALUES", 5)
    pipeline = Pipeline(make_config({"segments": ["shop"], "fields": {"version": "version"}}))
    rng, rows = np.random.default_rng(0), 6000
    for month in range(5):
        # Shop 9 opens in the second month, and stays. The others stay for a month.
        shop = np.where(rng.random(rows) < 0.3 * (month > 0), 9, rng.integers(8, size=rows))
        fraud, recall = rng.random(rows) < 0.4, np.where(shop == 9, 0.9 - (month == 4) / 2, 0.7)
        days = 30 * (month + np.sort(rng.random(rows)))
        score = 0.1 + 0.8 * (rng.random(rows) < np.where(fraud, recall, 0.02))
        columns = {"timestamp": START + days * 86400, "label": fraud, "score": score}
        feed(pipeline, columns | {"version": days // 7, "shop": shop + 10 * month * (shop != 9)})
        pipeline.advance(NOW)
    known = pipeline.checkpoint().engine.alerts.models["default"]
    assert max(len(known.segments), len(known.versions)) < 20
    *_, drop = (own for own in pipeline.snapshot().alerts.episodes if own.alert == "recall_drop")
    assert (drop.segment.value, drop.baseline) == ("9", pytest.approx(0.9, abs=0.03))
