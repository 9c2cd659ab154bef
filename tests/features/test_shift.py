"""`feature_shift`, and inputs as causes."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

from monitor import Monitor
from monitor.config.load import make_config
from monitor.outputs.prometheus import exposition, snapshot_families
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import DAY, HOUR, MINUTE, parse_time
from tests.support.command import monitor
from tests.support.features import Break, at, days, model_of, played
from tests.support.world import World

BREAKS = {
    Break(0, "null", 1.11, 2): (20, "f.x0 is missing in 100% of events since 2024-10-08 02:3"),
    Break(1, "x100", 1.32, 2): (20, "f.x1 is over 5 times its usual size in 99"),
    Break(6, "stuck", 1.53, 2): (20, "f.x6 is stuck at 17.5 in 100% of values"),
    Break(9, "text", 1.74, 2): (20, "f.x9 is text, not a number, in 100%"),
    Break(8, "half", 2.05, 4): (180, "f.x8 is missing in 5"),
    Break(4, "renamed", 2.36, 4): (180, "f.x4 is a new value, such as ANDROID, in"),
    Break(5, "null", 2.77, country="DE"): (180, "f.x5 is missing in 100% of DE's events"),
}


@cache
def broken():
    return played(days(model_of(24, 1), World(days=3), 1, BREAKS, upsets=False)).snapshot()


@pytest.mark.parametrize("number", range(len(BREAKS)))
def test_each_break_is_named_in_time_and_then_resolves(number):
    own, (minutes, words) = [*BREAKS.items()][number]
    assert len(broken().incidents) == len(BREAKS)
    incident = broken().incidents[number]
    assert 0 < incident.opened - at(own.day) <= minutes * MINUTE
    assert (incident.causes[0].kind, incident.causes[0].name) == ("feature", f"f.x{own.input}")
    assert incident.description.startswith(f"The input {words}")
    assert incident.description.count("f.x") == 1
    if own.country:
        assert (incident.resolved, incident.causes[0].segment.value) == (None, "DE")
    else:
        assert 0 < incident.resolved - at(own.day + own.hours / 24) <= HOUR


def test_the_outputs_put_the_broken_input_first():
    name, own = next(iter(report(broken())["models"]["default"]["features"].items()))
    assert (name, own["rank"]) == ("f.x5", 1)
    assert own["missing_rate"] - own["baseline_missing_rate"] == pytest.approx(0.1, abs=0.04)
    scrape = exposition(snapshot_families(broken())).decode()
    assert 'monitor_feature_broken{feature="f.x5",model="default"} 1.0' in scrape
    assert 'monitor_feature_broken{feature="f.x0",model="default"} 0.0' in scrape


def test_the_source_comes_before_what_is_derived_from_it():
    stream = days(model_of(24, 2, 1), World(days=2), 2, [Break(1, "null", 1.6, 3)], upsets=False)
    (incident,) = played(stream).snapshot().incidents
    assert incident.causes[0].name == "f.x1"
    assert {cause.name for cause in incident.causes[1:3]} == {"f.x22", "f.x23"}


def frame(days=3.0, a_day=9000, seed=0):
    """The score follows `risk` alone, and `twin` is much like it."""
    rng, rows = np.random.default_rng(seed), int(days * a_day)
    time = at(0) + np.sort(rng.integers(days * DAY, size=rows))
    risk = rng.normal(size=rows)
    columns = {"risk": risk, "twin": risk + rng.normal(0, 0.5, rows), "idle": rng.normal(size=rows)}
    columns |= {"hour": time // HOUR % 24, "date": (time // DAY).astype(str), "version": "v1"}
    columns |= {"kind": rng.choice(["a", "b", "c"], rows), "label": 0}
    return pd.DataFrame(columns | {"timestamp": time, "day": (time - at(0)) / DAY})


SETTINGS = {
    "features": ["risk", "twin", "idle", "hour", "date", "kind", "rain", "fresh"],
    "threshold": 0.9,
}


def scored(events):
    return events.assign(score=1 / (1 + np.exp(-events["risk"].fillna(0))))


def watched(events, **settings):
    watch = Monitor(SETTINGS | settings)
    watch.update_many(scored(events))
    return watch.report()


def lost(name, start=2.5, end=np.inf, events=None):
    events = frame() if events is None else events
    return events.assign(**{name: events[name].mask(events["day"].between(start, end))})


@pytest.mark.parametrize(("name", "pages"), [("risk", True), ("twin", False)])
def test_it_pages_only_where_the_scores_move_with_it(name, pages):
    (incident,) = watched(lost(name))["incidents"]
    assert (incident["causes"][0]["name"], bool(incident["paged"])) == (name, pages)


def test_a_shadow_raises_a_ticket_where_a_model_that_decides_would_page():
    (incident,) = watched(lost("risk"), shadow=True)["incidents"]
    assert (incident["causes"][0]["name"], incident["severity"]) == ("risk", "ticket")


@pytest.mark.parametrize(
    ("where", "words"), [("kind", "100% of a's events"), ("coin", "% of events")]
)
def test_a_thin_stream_names_the_segment_that_holds_a_break_and_no_other(where, words):
    events = frame(4, 100, 3)
    for seed, name in ((3, "kind"), (4, "coin")):
        events[name] = np.random.default_rng(seed).choice(["a", "b"], len(events), p=[0.45, 0.55])
    events["idle"] = events["idle"].mask((events["day"] > 3) & (events[where] == "a"))
    (incident,) = watched(events, segments=["kind"], features=["idle"])["incidents"]
    assert words in incident["description"]


def test_timeouts_billing_runs_drift_and_new_categories_raise_nothing():
    events = lost("idle", 1.503, 1.503 + 10 / 1440)
    billing = (
        frame(3, 100_000, 1).query("2.2 < day < 2.45").assign(idle=np.nan, twin=9.99, kind="z")
    )
    events["idle"] += 1.5 * (events["day"] > 2)
    events.loc[(events["day"] > 2.5) & (events.index % 5 == 0), "kind"] = "d"
    events["rain"] = (events["hour"] % 11 == events["day"] // 1) * (events["hour"] + 1)
    result = watched(pd.concat([events, billing]))
    assert result["alerts"] == []
    assert result["models"]["default"]["detectors"]["feature_shift"] == "watching"
    assert result["models"]["default"]["features"]["idle"]["drift"] > 0.3


@pytest.mark.parametrize(
    ("released", "versions", "raised"), [(2.5, True, 0), (2.5, False, 0), (2.3, True, 1)]
)
def test_a_release_that_changes_the_inputs_is_no_break(released, versions, raised):
    events = lost("idle", events=frame(5))
    new = events["day"] >= released
    events = events.assign(version=np.where(new, "v2", "v1"), fresh=events["twin"].where(new))
    result = watched(events, fields={"version": "version"} if versions else {})
    assert [own["alert"] for own in result["alerts"]].count("feature_shift") == raised


def test_a_break_outlasts_its_baseline_until_it_is_mended_or_accepted():
    events = lost("idle", 2, 12, frame(14, 1500))
    (mended,) = watched(events)["alerts"]
    assert (mended["opened"][:10], mended["resolved"][:10]) == ("2024-10-09", "2024-10-19")
    accept = {"baseline_from": "2024-10-12"}
    (accepted,) = watched(lost("idle", 2, events=events), alerts=accept)["alerts"]
    assert (accepted["resolution"], accepted["resolved"][:10]) == ("accepted", "2024-10-12")


def test_live_and_through_restarts_it_finds_what_a_backtest_does():
    events, watch = lost("risk", 2.5, 2.7), Monitor(SETTINGS)
    for _, part in scored(events).groupby(events["day"].clip(lower=2.3) // 0.031):
        watch.update_many(part)
        watch = pickle.loads(pickle.dumps(watch))
    assert len(watch.report()["incidents"]) == 1
    assert watch.report()["incidents"] == watched(events)["incidents"]


def test_another_alert_names_the_input_that_moved_the_scores_before_its_correlate():
    events = frame(12, 3000)
    for name, step in {"risk": 1, "twin": 1.3, "idle": 2}.items():
        events[name] += step * (events["day"] > 10)
    (incident,) = watched(events)["incidents"]
    assert "feature_shift" not in incident["alerts"]
    named = [cause["name"] for cause in incident["causes"] if cause["kind"] == "feature"]
    assert named[0] == "risk"
    assert "idle" not in named


def test_the_terminal_lists_it_and_a_rebuild_keeps_it(tmp_path):
    scored(lost("risk", events=frame(3, 2000))).to_parquet(path := tmp_path / "events.parquet")
    listed = monitor("report", path, features="risk,idle").output.split("Inputs, worst first")[1]
    assert listed.index("risk") < listed.index("idle") < listed.index("risk is missing in 100%")

    settings = {"features": "risk,idle", "state_dir": tmp_path / "state"}
    config, reports = make_config(settings | {"ledger": {}}), []
    for command in (["backfill", path], ["rebuild"]):
        assert monitor(*command, **settings, ledger="{}").error is None
        with open_pipeline(config, config.state_dir) as stored:
            reports.append(report(stored.pipeline.snapshot()))
    before, after = ((own["alerts"], own["models"]["default"]["features"]) for own in reports)
    assert before[0][0]["alert"] == "feature_shift"
    assert after == before


def test_a_billing_run_on_a_quiet_day_is_no_break():
    events = frame(5).query("day < 4 or index % 4 > 0")
    billing = frame(5, 20_000, 1).query("4.6 < day < 4.8").assign(idle=np.nan)
    assert watched(pd.concat([events, billing]))["alerts"] == []


def test_an_ignored_period_is_not_judged():
    ignore = [{"from": "2024-10-09", "to": "2024-10-10"}]
    assert watched(lost("idle", 2.5, 2.9), alerts={"ignore": ignore})["alerts"] == []


def test_an_input_with_a_habit_of_failing_is_news_only_once_it_outlasts_that():
    events = frame(4)
    for start, hours in {1.25: 1, 1.5: 1, 2: 1, 2.5: 1, 3: 1.5, 3.5: 9}.items():
        events = lost("idle", start, start + hours / 24, events)
    opened = [own["opened"][8:13] for own in watched(events)["alerts"]]
    assert opened == ["08T06", "08T12", "09T00", "10T16"]


def with_a_flag(share):
    """Busy enough to show it stuck, which the sample of 32 events a period does not."""
    events = frame(2.2, 60_000)
    return events.assign(flag=np.random.default_rng(1).random(len(events)) < share(events["day"]))


@pytest.mark.parametrize(("share", "minutes"), [(0.1, 20), (0.015, 120)])
def test_a_flag_that_is_seldom_set_is_found_stuck_and_then_mended(share, minutes):
    events = with_a_flag(lambda day: share * ~day.between(2.001, 2.15))
    (incident,) = watched(events, features=["flag"])["incidents"]
    assert "flag is stuck at false in 100% of values since" in incident["description"]
    assert 0 < parse_time(incident["opened"]) - at(2.001) <= minutes * MINUTE
    assert 0 < parse_time(incident["resolved"]) - at(2.15) <= HOUR


def test_a_flag_that_keeps_hours_or_times_out_is_not_stuck():
    sleeps = with_a_flag(lambda day: 0.05 * (day % 1 > 0.08))
    times_out = with_a_flag(lambda day: 0.2 * ~day.between(1.5, 1.5 + 10 / 1440))
    assert watched(sleeps.assign(idle=times_out["flag"]), features="flag,idle")["alerts"] == []


@pytest.mark.parametrize(("released", "raised"), [(2.001, 0), (1.985, 1)])
def test_a_flag_that_sticks_soon_after_a_release_is_a_break_but_not_with_it(released, raised):
    events = with_a_flag(lambda day: 0.02 * (day < 2.001))
    events["version"] = np.where(events["day"] < released, "v1", "v2")
    result = watched(events, features="flag", fields={"version": "version"})
    assert len(result["alerts"]) == raised


def test_a_billing_run_in_the_baseline_does_not_hide_a_stuck_flag():
    events = frame(3.3, 30_000)
    events["flag"] = (events.index % 25 == 0) & (events["day"] < 3.1)
    billing = frame(3, 40_000, 1).query("2.3 < day < 2.55").assign(flag=True)
    (episode,) = watched(pd.concat([events, billing]), features="flag")["alerts"]
    assert episode["alert"] == "feature_shift"
    assert 0 < parse_time(episode["opened"]) - at(3.1) <= 2 * HOUR
