from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

from monitor import Monitor
from monitor.config.load import make_config
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report as report_on
from monitor.service.stored import open_pipeline
from tests.support.command import monitor
from tests.support.label_feeds import (
    LEGIT,
    UNKNOWN,
    day_of,
    episodes,
    final,
    model_of,
    reasons,
    simulate,
    some_days,
    three_days,
    weeks,
)
from tests.support.streams import NOW, feed

FEEDS = simulate()
STOPPED = FEEDS.without(FEEDS.misses, 30)
PAGES = ("recall_drop", "cost_rise", "false_positive_rise", "recall_floor")


def assert_stopped_on_day_30(report, reason="misses_stopped"):
    assert reason in reasons(report)
    assert 21 < day_of(final(report)["end"]) <= 23
    assert day_of(report["mature_until"]) <= 23
    assert final(report)["recall"] == approx(0.7, abs=0.03)
    assert model_of(report)["projected"] == {}
    (episode,) = episodes(report, "labels_stopped", *PAGES)
    assert (episode["alert"], episode["resolved"]) == ("labels_stopped", None)
    assert 29 < day_of(episode["opened"]) < 34


def test_a_report_stops_where_the_file_of_chargebacks_did(tmp_path):
    files = {
        "predictions": FEEDS.predictions(),
        "chargebacks": STOPPED.without(FEEDS.catches).labels(),
        "confirmations": STOPPED.without(FEEDS.misses).labels(),
    }
    for name, columns in files.items():
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    labels = (f"--labels={tmp_path}/{name}.parquet" for name in ("chargebacks", "confirmations"))
    settings = {"labels__unlabelled": "legit", "labels__flagged": "allowed", "maturity": "7d"}
    result = monitor("report", tmp_path / "predictions.parquet", *labels, "--json", **settings)
    assert_stopped_on_day_30(result.json())


@pytest.mark.parametrize(("lag", "stopped"), [(0, True), (5, False)])
def test_a_topic_of_chargebacks_has_stopped_unless_they_wait_to_be_read(lag, stopped):
    config = make_config(LEGIT | {"labels": LEGIT["labels"] | {"topics": ["late", "soon"]}})
    topics = {
        "predictions/0": FEEDS.predictions(),
        "late/0": STOPPED.without(FEEDS.catches).labels(0, 75),
        "soon/0": STOPPED.without(FEEDS.misses).labels(0, 75),
    }
    with open_pipeline(config) as stored:
        for name, columns in topics.items():
            where = {"partition": name, "labels": "label" in columns}
            stored.pipeline.add(table_to_batch(pa.table(columns), config, NOW, **where), "topic")
        stored.pipeline.advance(
            NOW, {name: Position(1, lag * (name == "late/0")) for name in topics}
        )
        report = report_on(stored.pipeline.snapshot())
    if stopped:
        assert_stopped_on_day_30(report)
    else:
        assert (reasons(report), episodes(report, "labels_stopped")) == ([], [])


@pytest.mark.parametrize("delay", [some_days, three_days])
@pytest.mark.parametrize("kind", ["misses", "catches"])
def test_either_kind_can_stop_and_nobody_is_paged_about_the_model(kind, delay):
    feeds = simulate(delay=delay)
    settings = LEGIT | {"alerts": {"min_recall": 0.5}}
    *_, last = feeds.without(getattr(feeds, kind), 30).reports([30.5, 31, 33, 45], settings)
    assert_stopped_on_day_30(last, f"{kind}_stopped")


def test_verdicts_that_clear_a_flag_can_stop():
    feeds = FEEDS.with_verdicts(True)
    report = feeds.without(feeds.flagged & ~feeds.fraud, 30).report(50, UNKNOWN)
    assert_stopped_on_day_30(report, "false_alarms_stopped")
    assert final(report)["precision"] == approx(0.5, abs=0.04)


def test_a_trickle_from_elsewhere_does_not_hide_it():
    assert_stopped_on_day_30(FEEDS.without(FEEDS.misses & (FEEDS.label_id % 20 > 0), 30).report(75))


def test_misses_can_stop_on_a_topic_that_is_joined_upstream():
    (report,) = STOPPED.joined_upstream([60])
    assert reasons(report) == ["misses_stopped"]
    assert final(report)["recall"] == approx(0.7, abs=0.03)


def test_it_all_clears_when_the_backlog_comes():
    feeds = FEEDS.labelled(FEEDS.misses & (FEEDS.known > 30) & (FEEDS.known < 45), 45)
    during, after = feeds.reports([44, 55])
    assert_stopped_on_day_30(during)
    assert reasons(after) == []
    assert day_of(final(after)["end"]) > 47
    assert final(after)["recall"] == approx(feeds.recall(final(after)))
    for report in after, feeds.report(55):
        (episode,) = episodes(report, "labels_stopped", *PAGES)
        assert episode["resolution"] == "recovered"


@pytest.mark.parametrize("kind", ["misses", "catches"])
def test_labels_that_are_lost_spoil_their_period_only_and_teach_nothing(kind):
    feeds = simulate(days=110)
    report = feeds.without(getattr(feeds, kind), 20, 60).report(110)
    assert reasons(report) == [f"{kind}_stopped"]
    assert final(report)["recall"] is final(report)["cost"] is None
    assert final(report)["flag_rate"] > 0
    assert final(report, "30d")["recall"] == approx(feeds.recall(final(report, "30d")))
    trend = final(report)["trend"]
    withheld = [
        day_of(t) for t, r in zip(trend["start"], trend["recall"], strict=True) if r is None
    ]
    assert (min(withheld), max(withheld)) == approx((12, 60), abs=1.5)
    assert episodes(report, *PAGES) == []


def test_one_models_labels_can_stop_while_anothers_go_on():
    other, watcher = simulate(seed=1), Monitor(LEGIT)
    for name, feeds in ("default", STOPPED), ("other", other):
        predictions, labels = feeds.predictions(), feeds.labels(0, 75)
        for columns in predictions, labels:
            columns["id"] = columns["id"] + 10**6 * (name == "other")
        watcher.update_many(predictions | {"model": [name] * len(predictions["id"])})
        watcher.update_labels(labels)
    models = watcher.report()["models"]
    assert [len(model["doubts"]) for model in models.values()] == [1, 0]
    ends = [day_of(model["windows"]["all"]["end"]) for model in models.values()]
    assert ends == approx([22, 67.5], abs=1)


@pytest.mark.parametrize("one_in", [1, 2])
def test_ids_that_stop_matching_withhold_what_follows(one_in):
    changed = FEEDS.misses & (FEEDS.known > 30) & (FEEDS.label_id % one_in == 0)
    ids = np.char.add(np.where(changed, "tx-", ""), FEEDS.label_id.astype(str))
    assert_stopped_on_day_30(replace(FEEDS, label_id=ids).report(75), "labels_unmatched")


def test_a_restart_neither_ends_the_episode_nor_lets_the_windows_move(tmp_path):
    changed = FEEDS.misses & (FEEDS.known > 30) & (FEEDS.label_id % 2 == 0)
    feeds = replace(FEEDS, label_id=np.where(changed, -FEEDS.label_id, FEEDS.label_id))
    with open_pipeline(make_config(LEGIT), tmp_path) as stored:
        feed(stored.pipeline, feeds.predictions())
        feed(stored.pipeline, feeds.labels(0, 75), labels=True)
        stored.pipeline.advance(NOW)
        stored.save()
    with open_pipeline(make_config(LEGIT), tmp_path) as stored:
        for _ in range(2):
            assert_stopped_on_day_30(report_on(stored.pipeline.snapshot()), "labels_unmatched")
            stored.pipeline.advance(NOW)


@pytest.mark.parametrize("unscored", ["older", "always", "from day 40"])
def test_labels_for_transactions_that_were_never_scored_are_no_doubt(unscored):
    never = {
        "older": FEEDS.time < 15,
        "always": FEEDS.label_id % 2 == 0,
        "from day 40": (FEEDS.label_id % 2 == 0) & (FEEDS.time > 40),
    }[unscored]
    assert reasons(replace(FEEDS, time=np.where(never, -1, FEEDS.time)).report(75)) == []


@pytest.mark.parametrize("seed", range(12))
def test_cutting_off_one_kind_at_any_moment_does_not_raise_recall(seed):
    rng = np.random.default_rng(seed)
    feeds = simulate(seed, 60, delay=[some_days, three_days][seed % 2], burst=rng.choice([1, 3]))
    kind, cut = [feeds.misses, feeds.misses, feeds.catches][seed % 3], rng.uniform(0, 45)
    days = [cut + after for after in (0.5, 2, 8, 15)]
    for report in feeds.without(kind, cut).reports(days):
        model = model_of(report)
        for window in *model["windows"].values(), *model["projected"].values():
            if window["recall"] is not None:
                assert window["recall_interval"][0] <= feeds.recall(window)


@pytest.mark.parametrize("every", [1, "weekday", 7, 30])
@pytest.mark.parametrize(("frauds", "burst", "flagged"), [(20, 3, "allowed"), (2, 1, "blocked")])
def test_batches_of_chargebacks_are_no_doubt(every, frauds, burst, flagged):
    feeds = simulate(seed=frauds, days=100, frauds=frauds, burst=burst)
    feeds = feeds.in_batches(feeds.misses, every).without(feeds.flagged & (flagged == "blocked"))
    settings = {"labels": {"unlabelled": "legit", "flagged": flagged}, "maturity": "40d"}
    for report in feeds.reports([29, 58, 100], settings):
        assert reasons(report) == []
    assert flagged == "blocked" or episodes(report, "labels_stopped") == []


@pytest.mark.parametrize("then", [0.95, 1])
@pytest.mark.parametrize(("delay", "maturity"), [(some_days, 7), (three_days, 7), (weeks, 90)])
def test_a_model_that_improves_is_no_doubt(then, delay, maturity):
    feeds = simulate(days=maturity + 60, frauds=25, then=then, delay=delay)
    days = [34, 38, maturity + 60]
    for report in feeds.reports(days, LEGIT | {"maturity": f"{maturity}d"}):
        assert (reasons(report), episodes(report, "labels_stopped")) == ([], [])
    assert final(report, "7d")["recall"] == approx(then, abs=0.04)


@pytest.mark.parametrize("flags_as_many", [False, True])
def test_a_model_that_collapses_is_no_doubt_and_pages(flags_as_many):
    feeds = simulate(days=40, then=0)
    if flags_as_many:
        more = ~feeds.fraud & (feeds.time > 30) & (feeds.label_id % 10 == 0)
        feeds = replace(feeds, score=np.where(more, 0.9, feeds.score))
    for report in feeds.reports([31, 32, 33, 35]):
        assert (reasons(report), episodes(report, "labels_stopped")) == ([], [])
    assert "recall_drop" in model_of(report)["firing"]


def test_a_weekly_batch_stamped_through_the_week_is_no_doubt_until_it_fails_to_come():
    watcher, doubted = Monitor(LEGIT | {"maturity": "14d"}), []
    for day in range(1, 36):
        watcher.update_many(FEEDS.predictions(day - 1, day))
        watcher.update_labels(FEEDS.without(FEEDS.misses).labels(day - 1, day))
        if day in (7, 14, 21):
            watcher.update_labels(FEEDS.without(FEEDS.catches).labels(day - 7, day))
        if day % 7 in (0, 6):
            doubted += [day] * len(reasons(report := watcher.report()))
    assert doubted == [34, 35]
    assert len(episodes(report, "labels_stopped", *PAGES)) == 1
    assert final(report)["recall"] == approx(FEEDS.recall(final(report)))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_bursts_in_thin_traffic_set_no_rhythm(seed):
    feeds = simulate(107 + seed, 90, frauds=4, recall=0.9, then=0.97, change_day=40, burst=8)
    assert reasons(feeds.report(90)) == []


def test_a_small_nightly_batch_that_is_empty_for_once_pages_nobody():
    feeds = simulate(days=40, frauds=15, burst=3)
    feeds = feeds.in_batches(feeds.fraud, 1)
    assert episodes(feeds.without(feeds.fraud, 35, 36).report(40), "labels_stopped") == []
    assert episodes(feeds.without(feeds.fraud, 25, 36).report(40), "labels_stopped") != []


@pytest.mark.parametrize("cut", [0, 4.6])
def test_misses_that_stop_before_they_show_a_rate_are_waited_for_and_then_doubted(cut):
    feeds = simulate(days=60, frauds=15)
    early, late = feeds.without(feeds.misses, cut).reports([12, 60])
    assert day_of(early["mature_until"]) <= 0
    assert set(reasons(late)) & {"misses_unseen", "misses_stopped"}
    assert final(late)["recall"] is None


def test_half_of_the_misses_can_be_lost_but_half_of_the_missed_fraud_can_also_end():
    feeds = simulate(days=42, frauds=150, recall=0.3, delay=lambda rng, n: rng.uniform(0, 7, n))
    half = feeds.misses & (feeds.label_id % 2 == 0)
    report = feeds.without(half, 30).report(42)
    assert reasons(report) == ["misses_stopped"]
    assert 21.5 < day_of(final(report)["end"]) <= 23
    assert final(report)["recall"] == approx(0.3, abs=0.02)
    assert len(episodes(report, "labels_stopped")) == 1
    ended = feeds.without(half & (feeds.time > 27)).report(42)
    assert (reasons(ended), day_of(final(ended)["end"]) > 34) == ([], True)


def test_intervals_hold_a_loss_that_cannot_be_told_from_less_fraud():
    """With a fixed delay, the two give the very same labels."""
    feeds = simulate(delay=three_days)
    report = feeds.without(feeds.misses & (feeds.label_id % 2 == 0), 30).report(75)
    assert (reasons(report), episodes(report, "labels_stopped")) == ([], [])
    month, projected = final(report, "30d"), model_of(report)["projected"]["30d"]
    for window in month, final(report), projected:
        lower, upper = window["recall_interval"]
        assert lower < feeds.recall(window) < window["recall"] < upper
    whole = final(feeds.report(75), "30d")
    assert month["fn"] + month["misses_unexplained"] == approx(whole["fn"], rel=0.25)
    assert month["cost_per_event"] < whole["cost_per_event"] < month["cost_per_event_interval"][1]
    assert whole["misses_unexplained"] is projected["cost_per_event"] is None


def test_bounds_hold_such_a_loss_where_some_events_are_declined():
    feeds = simulate(delay=three_days)
    declined = feeds.score > 0.995
    feeds = feeds.without(declined)
    thinned = feeds.without(feeds.misses & (feeds.label_id % 2 == 0), 30)
    words = np.select([declined, feeds.flagged], ["decline", "review"], "approve")
    rules = {"approve": "passed", "review": "reviewed", "decline": "blocked"}
    settings = LEGIT | {"labels": {"unlabelled": "legit"}, "decisions": rules, "threshold": 0.5}
    monitor = Monitor(settings)
    monitor.update_labels(thinned.labels(0, 75))
    monitor.update_many(thinned.predictions() | {"decision": words})
    month = final(report := monitor.report(), "30d")
    monitor.close()
    recall = feeds.recall(month)
    assert month["recall_bounds"][0] < recall
    assert month["model_alone"]["recall_bounds"][0] < recall
    assert model_of(report)["projected"]["30d"]["recall_interval"][0] < recall
    assert month["cost_bounds"][1] - month["cost_bounds"][0] >= month["misses_unexplained"] > 0


def test_bounds_hold_such_a_loss_where_all_that_is_flagged_is_blocked():
    feeds = simulate(delay=three_days)
    feeds = feeds.without(feeds.flagged)
    settings = LEGIT | {"labels": {"unlabelled": "legit", "flagged": "blocked"}}
    thinned = feeds.without(feeds.label_id % 2 == 0, 30)
    reports = [own.report(75, settings) for own in (feeds, thinned)]
    whole, month = (final(report, "30d") for report in reports)
    assert whole["misses_unexplained"] is None
    assert month["fn"] + month["misses_unexplained"] == approx(whole["fn"], rel=0.25)
    assert whole["cost_bounds"][1] < month["cost_bounds"][1] < 1.1 * whole["cost_bounds"][1]
    usual, projected = (model_of(report)["projected"]["30d"] for report in reports)
    assert usual["cost_per_event_interval"]
    assert projected["cost_per_event_interval"] is None


def test_a_feed_that_stops_after_the_model_has_improved_is_not_taken_for_more_of_that():
    feeds = simulate(days=125, then=0.85, change_day=100, delay=weeks)
    report = feeds.without(feeds.misses, 115).report(125, LEGIT | {"maturity": "90d"})
    assert reasons(report) == ["misses_stopped"]


@pytest.mark.parametrize(
    ("seed", "burst", "cut", "day"), [(2020, 1, 12.7, 80), (5, 3, 23.2, 53), (17, 3, 25.8, 56)]
)
def test_a_few_more_catches_do_not_explain_away_a_thin_feeds_silence(seed, burst, cut, day):
    feeds = simulate(seed, 80, 2, delay=[some_days, three_days][seed % 2], burst=burst)
    assert day_of(feeds.without(feeds.misses, cut).report(day)["mature_until"]) <= cut - 7
