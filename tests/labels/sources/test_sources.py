"""Several sources through the command line and the Python API, against a join in pandas."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from monitor import Monitor
from monitor.config.load import make_config
from monitor.errors import ConfigError
from monitor.events.progress import Position
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import SECOND
from tests.support.command import monitor
from tests.support.sources import DAY, company, settings
from tests.support.streams import NOW, START, assert_same, feed

PRIORITY = "labels__sources__chargebacks__priority"


def export(folder, world, maturity="20d", **chargebacks):
    """The arguments that name the company's predictions and its config."""
    (folder / "cb").mkdir(exist_ok=True)
    world.predictions.to_parquet(folder / "scores.parquet")
    world.analysts.to_csv(folder / "cases.csv", index=False)
    paths = {"path": str(folder / "cases.csv")}, {"path": str(folder / "cb")} | chargebacks
    config = settings(*paths, maturity) | {"state_dir": str(folder / "state")}
    (folder / "config").write_text(json.dumps(config))
    return folder / "scores.parquet", "-c", folder / "config"


def stored(folder, *changes):
    config = make_config(folder / "config", *changes)
    with open_pipeline(config, config.state_dir) as own:
        own.pipeline.advance(NOW)
        return report(own.pipeline.snapshot())


def test_a_report_reads_each_source_and_each_row_once(tmp_path):
    world = company()
    arguments, rows = export(tmp_path, world), world.chargebacks
    rows[:200].to_csv(tmp_path / "cb/a.csv", index=False)
    rows[:300].sample(frac=1, random_state=1).to_parquet(tmp_path / "cb/b.parquet")
    rows[100:].to_json(tmp_path / "cb/c.jsonl", orient="records", lines=True)
    result = monitor("report", *arguments, "--json").json()
    world.assert_joined(result)
    analysts, chargebacks = result["labels"]["sources"].values()
    assert (analysts["received"], analysts["match_rate"]) == (len(world.analysts), 1)
    others = (rows.code == "13.1").sum()
    assert (chargebacks["received"], chargebacks["passed_over"]) == (len(rows) - others, others)
    assert analysts["delay"]["1d"] > 0.98
    assert chargebacks["delay"]["7d"] == pytest.approx(0.8, abs=0.07)
    assert "chargebacks" in monitor("report", *arguments).output
    world.assert_joined(
        monitor("report", *arguments, "--json", **{PRIORITY: -1}).json(), priority=-1
    )
    assert world.confusion(np.inf, priority=-1) != world.confusion(np.inf)


def test_a_stalled_source_holds_the_maturity_line_and_is_named(tmp_path):
    world = company()
    arguments, rows = export(tmp_path, world), world.chargebacks
    rows[rows.posted < START + 35 * DAY].to_csv(tmp_path / "cb/a.csv", index=False)
    result = monitor("report", *arguments, "--json").json()
    assert result["mature_until"].startswith("2026-01-15")
    assert [own["stopped"] for own in result["labels"]["sources"].values()] == [False, True]
    (episode,) = result["alerts"]
    assert (episode["alert"], episode["source"]) == ("labels_stopped", "chargebacks")
    assert not result["models"]["default"].get("projected")


def test_a_quick_source_that_ends_with_the_predictions_holds_nothing_back(tmp_path):
    world = company()
    early = world.predictions[world.predictions.timestamp < START + 25 * DAY]
    cases = world.analysts[
        world.analysts.case.isin(early.id) & (world.analysts.closed < START + 26 * DAY)
    ]
    world = world._replace(predictions=early, analysts=cases)
    arguments = export(tmp_path, world)
    world.chargebacks.to_csv(tmp_path / "cb/a.csv", index=False)
    window = monitor("report", *arguments, "--json").json()["models"]["default"]["windows"]["all"]
    assert (window["events"], window["fn"]) == (len(early), world.confusion(np.inf)["fn"])


def test_labels_alone_are_backfilled_and_a_changed_source_is_read_anew(tmp_path):
    world = company()
    arguments, rows = export(tmp_path, world), world.chargebacks
    assert monitor("backfill", *arguments).error is None
    assert stored(tmp_path)["mature_until"] is None
    rows.to_csv(tmp_path / "cb/a.csv", index=False)
    for _ in range(2):
        assert monitor("backfill", *arguments[1:]).error is None
    world.assert_joined(result := stored(tmp_path))
    assert result["labels"]["received"] == len(world.analysts) + (rows.code != "13.1").sum()

    export(tmp_path, world, priority=-1)
    assert stored(tmp_path)["models"]["default"]["doubts"]
    for command in "rebuild", "backfill":
        assert monitor(command, *arguments[1:]).error is None
    world.assert_joined(again := stored(tmp_path), priority=-1)
    assert again["labels"]["received"] == result["labels"]["received"]

    export(tmp_path, world, where={"code": "10.4"})
    rows[::-1].to_csv(tmp_path / "cb/a.csv", index=False)
    assert monitor("backfill", *arguments[1:]).error is None
    world.assert_joined(stored(tmp_path), codes=["10.4"])


def test_a_file_of_labels_is_told_by_its_name_or_its_columns(tmp_path):
    world = company()
    scores, *_ = export(tmp_path, world)
    world.chargebacks.to_csv(disputes := tmp_path / "cb/a.csv", index=False)
    (tmp_path / "config").write_text(json.dumps(settings()))
    labels = "--labels", tmp_path / "cases.csv", "--labels", f"chargebacks={disputes}"
    world.assert_joined(
        monitor("report", scores, *labels, "-c", tmp_path / "config", "--json").json()
    )


def test_the_api_takes_sources_in_any_order():
    world, results = company(days=60, a_day=200, drop_from=35), []
    for order in permutations(["analysts", "chargebacks"]):
        watched = Monitor(settings())
        watched.update_many(world.predictions)
        for source in order:
            watched.update_labels(getattr(world, source), source=source)
            result = watched.report()
        world.assert_joined(result)
        results.append(result["alerts"])
    with pytest.raises(ConfigError, match="source="):
        watched.update_labels(world.analysts)
    assert results[0] == results[1]
    assert "recall_drop" in [episode["alert"] for episode in results[0]]


@pytest.mark.parametrize("times", ["own", "none", "of the transaction"])
@pytest.mark.parametrize("every", ["W", "M"])
def test_batches_get_projections(tmp_path, every, times):
    world = company(days=250, a_day=200, median_days=15)
    fields = {"id": "txn", "label": "status", "timestamp": None if times == "none" else "posted"}
    arguments, rows = export(tmp_path, world, "60d", fields=fields), world.chargebacks
    periods = pd.to_datetime(rows.posted, unit="s").dt.to_period(every)
    if times == "none":
        rows = rows.drop(columns="posted")
    elif times != "own":
        made = rows.txn.map(world.predictions.set_index("id").timestamp)
        rows = rows.assign(posted=made + (rows.status == "reversed"))
    for period, batch in list(rows.groupby(periods.to_numpy()))[:-1]:
        batch.to_csv(tmp_path / f"cb/{period.end_time:%Y-%m-%d}.csv", index=False)
    result = monitor("report", *arguments, "--json").json()
    model = result["models"]["default"]
    assert not any(own["stopped"] for own in result["labels"]["sources"].values())
    projected = model["projected"]["30d"]
    assert projected["recall"] == pytest.approx(model["windows"]["all"]["recall"], abs=0.05)
    assert not model["doubts"]
    assert {episode["alert"] for episode in result["alerts"]} <= {"labels_stopped"}


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ({"topics": "a", "path": "b"}, "topics or a path"),
        ({"positive_label": None}, "go together"),
        ({"prority": 1}, "Did you mean labels.sources.analysts.priority"),
        ({"path": "s3://key:secret@bucket"}, "no place for credentials"),
    ],
)
def test_a_wrong_source_is_explained(source, says):
    with pytest.raises(ConfigError, match=says):
        make_config(settings(source))


def test_alerts_are_the_same_when_labels_are_read_before_their_predictions():
    world, config = company(drop_from=25), settings({"topics": ["l"]}, {"topics": ["l"]})
    at_once, rows = Monitor(config), world.predictions
    at_once.update_many(rows)
    with open_pipeline(make_config(config)) as own:
        for source in "analysts", "chargebacks":
            at_once.update_labels(getattr(world, source), source=source)
            feed(own.pipeline, getattr(world, source), labels=(source,), partition="l/0")
        # The third part is not joined at once.
        for start, end, seconds in (0, 2950, 0), (2950, 4000, 9), (4000, 5000, 9), (0, 0, 99):
            feed(own.pipeline, rows[start:end], partition="predictions/0")
            lag = (len(rows) - end) % len(rows)
            positions = {"l/0": Position(1), "predictions/0": Position(1, lag)}
            own.pipeline.advance(NOW + seconds * SECOND, positions)
            alerts = report(own.pipeline.snapshot())["alerts"]
    assert "recall_drop" in [episode["alert"] for episode in alerts]
    assert_same(alerts, at_once.report()["alerts"])


def test_a_rebuild_keeps_the_final_windows_of_a_source_whose_topic_was_never_read(tmp_path):
    world = company()
    scores, *config = export(tmp_path, world)
    world.chargebacks.to_csv(tmp_path / "cb/a.csv", index=False)
    for priority, command in (
        (0, ["backfill", scores, "--labels", f"analysts={tmp_path}/cases.csv"]),
        (2, ["rebuild"]),
    ):
        own = settings({"topics": ["l"], "priority": priority}, {"path": str(tmp_path / "cb")})
        (tmp_path / "config").write_text(json.dumps(own | {"state_dir": str(tmp_path / "state")}))
        assert monitor(*command, *config).error is None
    world.assert_joined(monitor("report", *config, "--json").json(), priority=-1)


def test_predictions_that_lag_have_not_ended():
    """So a source that has stalled is not passed, however quick it is."""
    world, topics = company(), ({"topics": ["cases"]}, {"topics": ["disputes"]})
    with open_pipeline(make_config(settings(*topics))) as own:
        pipeline, stalled = own.pipeline, START + 20 * DAY
        verdicts = world.analysts[world.analysts.closed < stalled]
        feed(pipeline, world.predictions[:500], partition="predictions/0")
        feed(pipeline, verdicts, labels=("analysts",), partition="cases/0")
        feed(pipeline, world.chargebacks, labels=("chargebacks",), partition="disputes/0")
        pipeline.advance(NOW, {"predictions/0": Position(500, lag=4500)})
        assert 0 < pipeline.snapshot().progress.label_watermark < stalled * SECOND
