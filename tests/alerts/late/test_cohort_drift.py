from dataclasses import replace

import numpy as np
import pytest

from monitor.summaries.table import Series
from monitor.time import DAY
from tests.support.late_labels import Monitor, day, joined_upstream, settings, stream

DRIFT = "recall_drop", "cost_rise"


def report(events, last_day=60, **changes):
    return Monitor(settings(**changes)).report(events, last_day)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"weekdays_only": True},
        {"change_day": 35, "drop": -0.1},
        {"change_day": 35, "volume": 0.3},
    ],
    ids=str,
)
def test_no_alert_without_harm(shape):
    assert report(stream(**shape)).episodes(*DRIFT) == []


def test_a_drop_is_provisional_until_mature_cohorts_confirm_it():
    events = stream(days=70, change_day=40, drop=0.2)
    early = report(events, 52).episodes("recall_drop")[-1]
    assert early.provisional
    assert day(40) < early.opened <= day(47)
    assert abs(early.change_start - day(40)) <= DAY
    assert (early.baseline, early.current) == pytest.approx((0.8, 0.6), abs=0.03)
    extra = (events.truth(day(40), day(52))[2] - events.truth(day(0), day(40))[2]) * 12 * 500_000
    assert early.extra_cost == pytest.approx(extra, rel=0.25)
    later = report(events, 70).episodes("recall_drop")[-1]
    assert (later.opened, later.provisional, later.resolution) == (early.opened, False, None)


def test_it_starts_before_any_cohort_has_matured_and_shows_no_naive_figure():
    (episode,) = report(stream(change_day=18, drop=0.2), 28, maturity="60d").episodes("recall_drop")
    assert (episode.baseline, episode.current, episode.provisional) == (None, None, True)


def test_live_through_restarts_finds_what_a_report_does():
    events = stream(change_day=25, change_days=10, drop=0.5, drop_in="B")
    config = settings(segments=["region"])
    live = Monitor(config).live(events, np.arange(0, 52, 1.7)).episodes(*DRIFT)
    replayed = Monitor(config).report(events, 51).episodes(*DRIFT)
    times = [[(e.alert, e.opened, e.resolved, e.segment) for e in run] for run in (live, replayed)]
    assert times[0] == times[1] != []


def test_a_segment_is_named_with_its_own_figures():
    events = stream(change_day=40, drop=0.5, drop_in="B")
    (episode,) = report(events, 55, segments=["region"]).episodes("recall_drop")
    assert episode.segment == Series("default", "region", "B")
    assert (episode.baseline, episode.current) == pytest.approx((0.8, 0.3), abs=0.05)
    everywhere = report(stream(change_day=40, drop=0.2), 55, segments=["region"])
    assert [episode.segment for episode in everywhere.episodes("recall_drop")] == [None]


def test_a_new_segment_in_which_nothing_is_caught_is_named():
    events = stream(change_day=40, drop=1, drop_in="B")
    new = (events.segment == 1) & (events.time >= day(40)) & ~events.flagged
    events = replace(
        events, segment=np.where(new, 1, np.where(events.segment == 1, 0, events.segment))
    )
    (episode,) = report(events, 55, segments=["region"]).episodes("recall_drop")
    assert episode.segment == Series("default", "region", "B")
    assert (episode.baseline, episode.current) == pytest.approx((0.8, 0), abs=0.05)


def test_larger_amounts_raise_cost_and_not_recall():
    (episode,) = report(stream(change_day=40, amounts=2), 55).episodes(*DRIFT)
    assert episode.alert == "cost_rise"
    assert episode.current / episode.baseline == pytest.approx(1.8, abs=0.25)


def test_recovery_is_seen_before_it_has_matured():
    events = stream(change_day=25, change_days=10, drop=0.3)
    (episode,) = report(events).episodes("recall_drop")
    assert episode.resolution == "recovered"
    assert day(35) < episode.resolved < day(35 + 25)


def test_chargebacks_that_come_sooner_are_refuted_once():
    events = stream(days=90, change_day=30, delays=0.6)
    (episode,) = report(events, 90).episodes("recall_drop")
    assert (episode.resolution, episode.provisional) == ("unconfirmed", True)


def alerts_with_declines(events, flagged):
    unnamed = replace(events, fraud=events.fraud & ~events.flagged, flagged=flagged)
    monitor = report(unnamed, 52, labels={"unlabelled": "legit", "flagged": "blocked"})
    return {episode.alert for episode in monitor.episodes(*DRIFT)}


def test_with_declines_the_best_case_of_recall_and_the_cost_of_misses_are_watched():
    events = stream(change_day=40, drop=0.2)
    assert alerts_with_declines(events, events.flagged) == set(DRIFT)


def test_to_decline_fewer_good_customers_is_no_drop_in_recall():
    events = stream()
    before = events.time < day(36)
    assert not alerts_with_declines(events, events.flagged & (events.fraud | before))


def test_a_topic_joined_upstream_is_watched_too():
    batch = joined_upstream(stream(change_day=40, drop=0.2), day(0), day(50))
    monitor = Monitor(settings(labels=None, maturity=None)).read(batch, day(50))
    assert [episode.provisional for episode in monitor.episodes("recall_drop")] == [True]


def test_a_stall_with_a_backlog_neither_raises_nor_resolves():
    def stalled(events):
        held = (events.label_time > day(45)) & (events.label_time < day(53))
        return replace(events, label_time=np.where(held, day(53), events.label_time))

    assert report(stalled(stream())).episodes(*DRIFT) == []
    (episode,) = report(stalled(stream(change_day=35, drop=0.2))).episodes("recall_drop")
    assert episode.resolution is None


def test_labels_lost_in_a_stall_raise_no_provisional_alert():
    events = stream()
    lost = (events.label_time > day(40)) & (events.label_time < day(45))
    assert report(replace(events, fraud=events.fraud & ~lost), 58).episodes(*DRIFT) == []


def test_baseline_from_accepts_the_new_level():
    events = stream(change_day=25, drop=0.2)
    monitor = report(events, 40).restart(settings(alerts={"baseline_from": "2024-10-30"}))
    episodes = monitor.live(events, [40, 50, 60]).episodes("recall_drop")
    assert [episode.resolution for episode in episodes] == ["accepted"]


def test_limits_are_held_against_the_projected_window():
    events = stream(change_day=30, change_days=12, drop=0.4)
    limits = {"min_recall": 0.6, "max_cost_per_event": 0.15}
    monitor = report(events, 49, alerts=limits, windows=["14d", "30d"])
    episodes = [e for e in monitor.episodes("recall_floor", "cost_ceiling") if e.provisional]
    assert sorted(episode.alert for episode in episodes) == ["cost_ceiling", "recall_floor"]
    assert all(day(32) < episode.opened < day(46) for episode in episodes)
