from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from monitor import Analysis, ConfigError, InputError, Monitor
from monitor.analysis.calendar import previous
from monitor.api.intake import Intake
from monitor.config.load import make_config
from monitor.service.stored import open_pipeline
from monitor.summaries.history import History, Span
from monitor.time import parse_time, wall_clock
from tests.support.command import monitor
from tests.support.payments import LATE, labels_of, payments
from tests.support.streams import assert_same

COLUMNS = ["id", "timestamp", "score", "amount", "label", "country"]


def counts(rows):
    flagged = rows.score >= 0.5
    cells = {"tp": flagged & rows.fraud, "fp": flagged & ~rows.fraud, "fn": ~flagged & rows.fraud}
    return {"events": len(rows)} | {name: cell.sum() for name, cell in cells.items()}


def between(frame, start, end, zone="UTC"):
    start, end = (pd.Timestamp(time, tz=zone) for time in (start, end))
    return frame[(frame.timestamp >= start) & (frame.timestamp < end)]


@pytest.mark.parametrize(
    ("zone", "by", "rule"),
    [
        ("Europe/Berlin", "day", "D"),
        ("Australia/Lord_Howe", "week", "W"),
        ("Asia/Tokyo", "month", "M"),
    ],
)
def test_periods_equal_a_pandas_filter_across_daylight_saving(shop, saved, zone, by, rule):
    period = ("--from", "2026-03-27", "--to", "2026-04-07T10:30", "--by", by, "--json")
    result = monitor("report", saved(shop[COLUMNS]), *period, timezone=zone, segments="country")
    model = result.json()["models"]["default"]
    rows = between(shop, "2026-03-27", "2026-04-07T10:30", zone)
    local = rows.timestamp.dt.tz_convert(zone).dt.tz_localize(None).dt.to_period(rule)
    expected = [counts(own) for _, own in rows.groupby(local)]
    assert [{key: own[key] for key in expected[0]} for own in model["periods"]] == expected
    (window,) = model["windows"].values()
    assert counts(rows).items() <= window.items()
    assert counts(rows[rows.country == "DE"]).items() <= window["segments"]["country"]["DE"].items()
    assert window["roc_auc"] == pytest.approx(roc_auc_score(rows.fraud, rows.score), abs=1e-3)
    assert sum(window["trend"]["events"]) == len(rows)


def test_the_period_before_is_as_many_calendar_months_or_days():
    def before(start, end):
        return previous(Span(parse_time(start), parse_time(end)), "Europe/Berlin").start

    assert before("2026-03-01T00:00+01", "2026-04-01T00:00+02") == parse_time("2026-02-01T00:00+01")
    assert before("2026-03-30T00:00+02", "2026-04-06T00:00+02") == parse_time("2026-03-23T00:00+01")
    assert before("2026-03-30T10:00Z", "2026-03-30T12:00Z") == parse_time("2026-03-30T08:00Z")


def test_a_state_gives_late_labels_and_never_judges_what_is_immature(shop, saved, tmp_path):
    told = shop[shop.fraud].assign(timestamp=lambda own: own.timestamp + pd.Timedelta(days=4))
    told = told[told.timestamp <= shop.timestamp.max()][["id", "timestamp", "label"]]
    settings = {"labels": {"unlabelled": "legit", "flagged": "allowed"}, "maturity": "5d"}
    settings |= {"timezone": "Europe/Berlin", "state_dir": str(tmp_path / "state")}
    files = saved(shop[COLUMNS].drop(columns="label")), "--labels", saved(told, "labels")
    assert monitor("backfill", *files, **settings).error is None
    stored = {
        path: path.read_bytes() for path in (tmp_path / "state").rglob("*.*") if path.is_file()
    }

    report = Analysis(settings).report(start="2026-03-30", end="2026-04-13", by="week")
    model = report["models"]["default"]
    (mature, recent), zone = model["periods"], "Europe/Berlin"
    assert counts(between(shop, "2026-03-30", "2026-04-06", zone)).items() <= mature.items()
    assert (
        counts(between(shop, "2026-03-16", "2026-03-30", zone)).items() <= model["previous"].items()
    )
    assert recent["events"] == len(between(shop, "2026-04-06", "2026-04-13", zone))
    assert (recent["final"], recent["recall"], recent["fp"]) == (False, None, None)
    assert model["windows"]["all"]["end"] < report["mature_until"]
    assert list(report.to_frame().events) == [mature["events"], recent["events"]]
    assert "(not final)" in monitor("report", "--by", "week", **settings).output
    assert {path: path.read_bytes() for path in stored} == stored


def test_a_state_totals_its_windows_only_for_the_report_that_shows_them(
    shop, saved, tmp_path, monkeypatch
):
    path, settings = saved(shop[COLUMNS][:2_000]), {"segments": ["country"], "ledger": {}}
    state = settings | {"state_dir": str(tmp_path / "state")}
    assert monitor("backfill", path, **state).error is None
    reports = Analysis(state).report(), Analysis(settings, paths=path).report()
    assert_same(*(own["models"]["default"]["windows"] for own in reports))
    monkeypatch.delattr(History, "totals")
    assert Analysis(state).worst("country")["total"] == 3


def test_the_ledger_gives_what_history_has_with_declines_and_a_shadow(saved):
    frame = payments(2, 6_000, days=12)
    production = frame[["id", "timestamp", "score", "amount", "decision"]].assign(model="a")
    shadow = production.assign(model="b", score=frame.rival, decision=None)
    settings = LATE | {"models": {"b": {"shadow": True}}, "timezone": "Asia/Tokyo"}
    paths = saved(pd.concat([production, shadow])), saved(labels_of(frame), "labels")
    analysis = Analysis(settings, paths=paths[0], label_paths=paths[1])
    for name, model in analysis.report()["models"].items():
        window = model["windows"]["all"]
        end = pd.Timestamp(window["end"]).ceil("s")
        days = analysis.report(end=end, by="day", model=name)["models"][name]["periods"]
        assert window["unlabelled"] > 0
        for key in ("events", "unlabelled", "tp", "fp", "fn", "tn"):
            assert sum(day[key] for day in days) == window[key]


def test_a_state_is_read_while_another_keeps_saving_it(shop, tmp_path):
    settings = {"ledger": {}, "state_dir": str(tmp_path), "timezone": "Europe/Berlin"}
    config, totals = make_config(settings), []
    with open_pipeline(config, tmp_path) as stored, ThreadPoolExecutor(1) as pool:

        def take_in(starts):
            for start in starts:
                for batch in Intake(config).read(shop[COLUMNS][start : start + 1_000], {}):
                    stored.pipeline.add(batch)
                stored.pipeline.advance(wall_clock())
                stored.save()

        take_in([0])
        writer = pool.submit(take_in, range(1_000, len(shop), 1_000))
        while not totals or totals[-1] < len(shop):
            assert not writer.done() or not writer.exception()
            totals.append(Analysis(settings).report(by="month").to_frame().events.sum())
    assert totals == sorted(totals)
    assert {total % 1_000 for total in totals} == {0}


def test_history_alone_serves_its_own_edges_and_refuses_others(shop):
    own = Monitor()
    own.update_many(shop[COLUMNS])
    whole = own.report(start="2026-03-22", end="2026-03-29")["models"]["default"]["whole"]
    assert counts(between(shop, "2026-03-22", "2026-03-29")).items() <= whole.items()
    assert own.report(start="2020-01-01T01:23")["models"]["default"]["whole"]["events"] == len(shop)
    assert own.report(end="2020-01-01")["models"]["default"]["whole"]["events"] == 0
    with pytest.raises(InputError, match=r"cannot be cut at 2026-03-22T10:00:00Z.*ledger: \{\}"):
        own.report(start="2026-03-22T10:00")
    with pytest.raises(ConfigError, match="no such parameter"):
        own.report(form="2026-03-22")
    with pytest.raises(ConfigError, match="after"):
        own.report(start="2026-03-22", end="2026-03-22")


def test_rejects_that_spoil_only_the_period_withhold_its_figures(shop):
    spoiled = shop.timestamp.dt.date.astype(str).eq("2026-03-22") & (shop.index % 2 == 0)
    own = Monitor(ledger={})
    own.update_many(shop[COLUMNS].assign(score=shop.score.where(~spoiled)))
    assert own.report()["models"]["default"]["doubts"] == []
    model = own.report(start="2026-03-21", end="2026-03-24", by="day")["models"]["default"]
    assert [day["recall"] is None for day in model["periods"]] == [False, True, False]
    assert [doubt["reason"] for doubt in model["doubts"]] == ["events_rejected"]
    with pytest.raises(InputError, match="were rejected"):
        own.threshold(start="2026-03-22", end="2026-03-23")


def test_a_model_that_no_ledger_has_is_refused_alone(shop):
    own = Monitor(ledger={})
    own.update_many(shop[COLUMNS])
    own.update_many(
        timestamp=shop.timestamp,
        prediction=shop.amount,
        actual=shop.amount,
        model=["r"] * len(shop),
    )
    models = own.report(start="2026-03-22T10:00")["models"]
    assert (models["r"]["windows"], "only binary" in models["r"]["refused"]) == ({}, True)
    assert models["default"]["whole"]["events"] == (shop.timestamp >= "2026-03-22T10:00Z").sum()


def test_regression_files_are_cut_anywhere(shop, saved):
    rows = shop.assign(prediction=shop.amount * 0.9, actual=shop.amount)
    path = saved(rows[["timestamp", "prediction", "actual"]])
    frame = Analysis(paths=path, timezone="Asia/Kolkata").report(by="month").to_frame()
    months = rows.groupby(rows.timestamp.dt.tz_convert("Asia/Kolkata").dt.month).amount
    assert list(frame.events) == list(months.size())
    assert np.allclose(frame.mae, months.mean() / 10)


def test_a_period_needs_timestamps_and_a_state_has_to_exist(shop, saved, tmp_path):
    assert "timestamps" in monitor("report", saved(shop[["score"]]), "--by", "day").error
    assert "Name a FILE" in monitor("report", state_dir=tmp_path / "none").error
    assert not (tmp_path / "none").exists()


def test_a_report_displays_inline_with_names_as_text():
    own = Monitor()
    own.update(score=0.9, label=1, model='"><script>alert(1)</script>')
    frame = own.report()._repr_html_()
    assert (frame.count("<"), frame[:7]) == (2, "<iframe")
