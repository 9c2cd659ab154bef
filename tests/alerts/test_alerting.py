from dataclasses import replace

import numpy as np

from monitor.alerts import budget
from monitor.alerts.kinds import KINDS, describe
from monitor.alerts.status import AlertStatus
from monitor.config.settings import Config
from monitor.events.progress import Progress
from monitor.time import DAY, HOUR, MINUTE, SECOND
from tests.alerts.streams import (
    START,
    WALL,
    assert_same,
    day,
    episodes,
    joined,
    live,
    progress_after,
    report,
    restarted,
    stream,
    weeks,
)
from tests.support.detectors import Detectors

DIP = stream([0.8, 0.3, 0.8], 30_000, 3 * SECOND)


def firing(watch):
    return {alert for (_, alert), fires in watch.status().firing.items() if fires}


def test_nothing_read_nothing_to_say():
    watch = Detectors(Config())
    watch.advance(Progress(wall=WALL, caught_up=True))
    assert restarted(watch, Config()).status() == AlertStatus()


def test_detectors_learn_for_a_day():
    rows = weeks([0.8, 0.8])
    alerts = ("recall_drop", "cost_rise", "false_positive_rise", "flag_rate_shift", "score_shift")
    for until, expected in ((HOUR // 2, "learning"), (DAY // 2, "learning"), (2 * DAY, "watching")):
        status = live(rows.take(rows.time < START + until), cuts=2).status()
        assert [status.detectors["m", alert] for alert in alerts] == [expected] * len(alerts)
        assert status.firing == {("m", alert): False for alert in (*alerts, "labels_stopped")}


def test_a_brief_episode_is_held_for_five_minutes_across_a_restart():
    now = START + 4 * SECOND
    watch = restarted(live(DIP, cuts=0, wall=now), Config())
    assert [e.resolution for e in episodes(watch, "recall_drop")] == ["recovered"]
    watch.advance(progress_after(DIP, wall=now + 5 * MINUTE - 1))
    assert "recall_drop" in firing(watch)
    watch.advance(progress_after(DIP, wall=now + 5 * MINUTE))
    assert not firing(watch)


def test_catching_up_pages_only_for_what_is_still_open_at_the_end():
    middle = DIP.take(np.arange(18_000))
    watch = live(middle, caught_up=False)
    assert episodes(watch, "recall_drop")[0].resolution is None
    assert not firing(watch)
    stopped = restarted(watch, Config())
    stopped.advance(progress_after(middle, caught_up=True))
    assert "recall_drop" in firing(stopped)
    assert not firing(live(DIP, watch=watch, first=18_000))


def test_a_reader_that_always_lags_a_little_still_pages():
    watch = live(DIP.take(np.arange(18_000)), caught_up=False, wall=START + MINUTE)
    assert "recall_drop" in firing(watch)


def test_a_silent_model_retires_only_while_another_goes_on():
    old = weeks([0.8, 0.8, 0.3], a_day=1000, model="v1")
    both = joined(old, weeks([0.8] * 9, a_day=200, model="v2"))
    expected = episodes(report(both))
    assert {(e.model, e.resolution, round(day(e.resolved))) for e in expected} == {
        ("v1", "retired", 51)
    }
    watch = live(both, restart=True)
    assert_same(episodes(watch), expected)
    assert list(watch.status().psi) == ["v2"]
    later = START + 200 * DAY
    assert "recall_drop" in firing(report(old, clock=later, watermark=later))


def test_the_state_stops_growing():
    rows = weeks([0.8] * 30, a_day=1000, shop="web")
    rows = replace(rows, score=np.random.default_rng(0).random(len(rows)))
    sizes = [
        len(live(rows.take(rows.time < START + days * DAY), cuts=5).stored()) for days in (70, 210)
    ]
    assert sizes[1] < 1.3 * sizes[0] < 250_000


def test_no_split_of_the_budget_overspends_it():
    for shares in (budget.PROMPT_LABELS, budget.LATE_LABELS, budget.REGRESSION):
        assert sum(shares.values()) <= 1 + 1e-9


def test_episodes_read_as_plain_words():
    rows = joined(weeks([0.8, 0.8, 0.2], shop="{web}"), weeks([0.8] * 3, shop="app", seed=1))
    episode = episodes(report(rows), "recall_drop")[0]
    exact = replace(episode, baseline=0.8, current=0.2, extra_cost=420_000.4, change_start=START)
    assert describe(exact) == (
        "Recall fell from 80% to 20% for shop = {web}, starting about 2024-10-04 00:00 UTC."
        " Extra cost: 420,000."
    )
    for alert in KINDS:
        assert "unknown" in describe(replace(episode, alert=alert, current=None))
