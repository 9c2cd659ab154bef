"""The detectors in the world as it is. `python -m benchmarks.alerts` measures what these sample."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from monitor import Monitor
from monitor.errors import ConfigError
from monitor.time import DAY, HOUR, MINUTE, format_time
from tests.alerts.streams import assert_same
from tests.support.streams import report_of
from tests.support.world import START, Fault, World, at, simulate

SHORT = World(days=30)
ONE_CHANNEL = World(frauds_a_day=100, events_a_day=5000, channels=((1, 0.8),), fields=())


def of(stream, alert):
    return [episode for episode in stream.episodes if episode.alert == alert]


def pages(stream):
    return [episode for episode in stream.episodes if episode.pages]


def test_false_alarms_keep_to_the_setting():
    """Over 540 days, 90d allows 6. Over 180, 3d allows 60."""
    streams = [simulate(replace(ONE_CHANNEL, days=180, tied=1), seed) for seed in range(3)]

    def count(streams, every):
        played = (own.played(alerts={"false_alarm_every": every}) for own in streams)
        return sum(len({e.opened for e in own.status().episodes}) for own in played)

    assert count(streams, "90d") <= 6
    assert 6 < count(streams[:1], "3d") <= 60


def test_a_campaign_in_a_weak_channel_is_no_drop_unless_the_mix_is_unknown():
    world = replace(SHORT, days=60, frauds_a_day=1000, channels=((0.2, 0.4), (0.8, 0.9)))
    stream = simulate(replace(world, campaign=True), 5)
    assert not pages(stream)
    (rise,) = of(stream, "cost_rise")
    assert (max(rise.parts, key=rise.parts.get), rise.mix_segment.value) == ("mix", "c0")
    assert rise.resolution == "settled"
    assert of(replace(stream, world=replace(stream.world, fields=())), "recall_drop")


@pytest.mark.parametrize("fields", [("entity",), ()])
def test_card_testing_and_retrains_page_nobody(fields):
    world = replace(SHORT, days=45, card_testing=True, retrains=True, fields=fields)
    assert not simulate(world, 2).episodes


@pytest.mark.parametrize(("cause", "how"), [("fraud_volume", "volume"), ("amounts", "amounts")])
def test_a_dearer_world_is_a_ticket_that_says_why(cause, how):
    stream = simulate(SHORT, 2, Fault(20, days=5, **{how: 3}))
    (rise,) = (own for own in of(stream, "cost_rise") if own.opened > at(20))
    assert rise.parts[cause] > 0.7
    assert (pages(stream), rise.resolution) == ([], "recovered")


@pytest.mark.parametrize(
    ("release", "blamed"),
    [
        ("version", ("gbm", "bad", "v1")),
        ("canary", ("gbm", "bad", "v1")),
        ("name", ("gbm-2", "gbm-2", "gbm")),
    ],
)
def test_a_bad_release_is_blamed_and_its_page_ends_with_the_rollback(release, blamed):
    stream = simulate(SHORT, 2, Fault(15.3, days=6, drop=0.3, release=release))
    (drop,) = of(stream, "recall_drop")
    assert (drop.model, drop.version, drop.predecessor) == blamed
    assert (drop.baseline, drop.current) == pytest.approx((0.8, 0.5), abs=0.06)
    assert at(15.3) < drop.paged < at(19) < at(21.3) < drop.resolved
    assert all(episode.resolution for episode in stream.episodes)


@pytest.mark.parametrize("labels", ["prompt", "late"])
@pytest.mark.parametrize("release", ["version", "name"])
def test_a_release_that_flags_nearly_everything_pages_in_minutes(release, labels):
    stream = simulate(
        replace(SHORT, days=3, labels=labels), 2, Fault(2.51, 0.1, flags=0.95, release=release)
    )
    (live,) = (
        e
        for e in stream.played(2.5 + np.arange(20) / 1440 * 2).status().episodes
        if e.alert == "flag_rate_shift"
    )
    for shift in live, *of(stream, "flag_rate_shift"):
        assert 0 < shift.paged - at(2.51) < 15 * MINUTE
        assert shift.version


def test_the_third_day_is_watched():
    (drop,) = of(simulate(SHORT, 2, Fault(2.5, drop=0.2)), "recall_drop")
    assert drop.paged < at(4.5)
    assert drop.resolution is None


@pytest.mark.parametrize("labels", ["prompt", "late"])
def test_a_broken_input_pages_and_its_repair_does_not(labels):
    world = replace(SHORT, days=65, labels=labels)
    stream = simulate(world, 2, Fault(20, days=21, drop=0.45, false_positives=0.3))
    assert at(20) < min(episode.paged for episode in pages(stream)) < at(22)
    assert all(episode.opened < at(41) < episode.resolved for episode in pages(stream))


def test_a_downsampled_stream_is_watched():
    world = replace(SHORT, days=22, kept=0.05)
    assert of(simulate(world, 2, Fault(20, flags=0)), "flag_rate_shift")[0].paged < at(20.3)
    more = simulate(world, 2, Fault(20, false_positives=4))
    assert of(more, "false_positive_rise")[0].paged < at(20.3)


def test_monthly_files_raise_nothing_but_a_drop_and_the_same_live():
    world = replace(SHORT, days=150, events_a_day=10_000, labels="monthly")
    stream = simulate(world, 2, Fault(95, drop=0.2))
    (drop,) = of(stream, "recall_drop")
    assert (drop.opened > at(95), drop.resolution) == (True, None)
    live = stream.played([50, 90, 117, 119, 130]).status().episodes
    assert [e.opened for e in live if e.alert == "recall_drop"] == [drop.opened]


def test_a_region_that_runs_a_day_late_has_the_episodes_of_a_backtest():
    world = replace(SHORT, days=24, events_a_day=3000, false_positive_rate=0.02)
    stream = simulate(world, 2, Fault(15, drop=0.4, channel=1))
    table, live = stream.table(), Monitor(stream.settings)
    time = table["timestamp"].cast(pa.int64()).to_numpy()
    arrival = time + DAY * (np.array(table["channel"]) == "c1")
    for end in range(START, stream.end + DAY, 12 * HOUR):
        live.update_many(table.filter((arrival >= end) & (arrival < end + 12 * HOUR)))
    found, expected = (
        [e for e in own["alerts"] if e["alert"] == "recall_drop"]
        for own in (live.report(), report_of(table, **stream.settings))
    )
    assert [(e["segment"], e["resolved"]) for e in found] == [({"channel": "c1"}, None)]
    assert found[0]["opened"] == expected[0]["opened"]


def test_a_live_run_has_the_episodes_of_a_report():
    world = replace(SHORT, retrains=True, waves=True, card_testing=True, events_a_day=20_000)
    stream = simulate(world, 3, Fault(17.2, days=5, drop=0.3, release="canary"))
    assert_same(stream.played(np.arange(0.3, 30, 0.77)).status().episodes, stream.episodes)


def test_an_ignored_period_is_neither_judged_nor_learned_in_its_own_zone():
    stream = simulate(SHORT, 2, Fault(10 - 9 / 24, days=3, flags=0.5))
    dates = {"from": format_time(at(10))[:10], "to": format_time(at(13))[:10]}
    alerts = {"ignore": [dates], "max_flag_rate": 0.05}
    assert not stream.played(alerts=alerts, timezone="Asia/Tokyo").status().episodes
    assert stream.played(alerts=alerts).status().episodes
    with pytest.raises(ConfigError, match="later than its `from`"):
        stream.played(alerts={"ignore": [dates | {"to": dates["from"]}]})


def test_baseline_from_accepts_single_alerts():
    alerts = {"baseline_from": {"flag_rate_shift": format_time(at(22))}}
    played = simulate(SHORT, 2, Fault(20, false_positives=3)).played(alerts=alerts)
    ends = {episode.alert: episode.resolution for episode in played.status().episodes}
    assert (ends["flag_rate_shift"], ends["false_positive_rise"]) == ("accepted", None)


@pytest.mark.parametrize(("share", "alerts"), [(0, ["floor"]), (0.02, []), (0.1, ["ceiling"])])
def test_flag_rate_limits_need_no_labels_and_no_history(share, alerts):
    columns = {
        "score": (np.arange(5000) % 100 < 100 * share) * 0.9,
        "label": pa.nulls(5000, pa.bool_()),
    }
    found = report_of(columns, alerts={"min_flag_rate": 0.002, "max_flag_rate": 0.05})["alerts"]
    assert [(e["alert"], e["pages"], e["current"]) for e in found] == [
        (f"flag_rate_{alert}", True, pytest.approx(share)) for alert in alerts
    ]


@pytest.mark.parametrize("bias", [0, -0.5, 0.5])
def test_regression_bias(bias):
    rng, day = np.random.default_rng(0), np.arange(10_000) / 500
    actual = rng.normal(100, 20, len(day))
    prediction = actual + 4 * (rng.normal(size=len(day)) + bias * (day > 15))
    columns = {"timestamp": START / 1e6 + day * 86400, "prediction": prediction, "actual": actual}
    found = [e for e in report_of(columns)["alerts"] if e["alert"] == "bias_shift" or not bias]
    assert [e["current"] for e in found] == [pytest.approx(4 * bias, abs=0.3)] * bool(bias)


def test_a_class_that_is_no_longer_found_is_named_and_a_new_mix_of_classes_is_no_drop():
    rng, day = np.random.default_rng(0), np.arange(20_000) / 1000
    actual = (rng.random(len(day)) * np.where(day > 10, 2.5, 5)).astype(int)
    recall = np.where(actual == 0, 0.6, np.where((actual == 1) & (day > 16), 0.6, 0.9))
    prediction = np.where(rng.random(len(day)) < recall, actual, (actual + 1) % 5)
    columns = {"timestamp": START / 1e6 + day * 86400, "prediction": prediction, "actual": actual}
    (drop,) = report_of(columns, task="multiclass")["alerts"]
    assert (drop["alert"], drop["segment"]) == ("recall_drop", {"(class)": "1"})
    assert drop["opened"] > format_time(at(16))


def test_a_field_that_follows_the_decision_is_neither_blamed_nor_an_excuse():
    stream = simulate(replace(ONE_CHANNEL, days=20), 2, Fault(14, drop=0.3))
    table = stream.table()
    route = np.where(table["score"].to_numpy() >= 0.5, "review", "auto")
    found = report_of(table.append_column("route", [route]), segments=["route"])["alerts"]
    assert [e["segment"] for e in found if e["alert"] == "recall_drop"] == [None]


def test_a_change_everywhere_is_not_laid_on_a_tiny_merchant():
    shares = 1 / np.arange(1, 61) ** 1.5
    merchants = tuple((share, 0.8) for share in shares / shares.sum())
    world = World(days=23, channels=merchants, fields=("channel",), lumps=1)
    episodes = simulate(world, 3, Fault(20, volume=3)).episodes
    assert {"cost_rise", "flag_rate_shift"} <= {own.alert for own in episodes}
    assert not any(own.segment for own in episodes)
