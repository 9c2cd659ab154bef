"""Intervals cover the truth when frauds come in bursts, and are as ever when they do not."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from monitor import Monitor
from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from tests.support.bursts import World, coverage, with_late_labels
from tests.support.streams import START, feed, finish, report_of, window_of

CARD = {"fields": {"entity": "card"}}


@pytest.mark.parametrize(("settings", "least"), [(CARD, 0.9), ({}, 0.85)])
def test_a_days_intervals_cover_the_truth_under_bursts_and_heavy_tails(settings, least):
    assert coverage(World(pareto=1.5), 100, **settings).min() >= least


@pytest.mark.parametrize("settings", [CARD, {}])
def test_independent_frauds_keep_wilsons_interval_even_after_a_fall_in_recall(settings):
    payments = World(burst=1).payments(15, seed=1)
    payments.loc[(payments.timestamp > START + 9 * 86400) & (payments.card % 2 == 0), "score"] = 0.1
    window = window_of(payments, window="24h", **settings)
    wilson = binomtest(window["tp"], window["tp"] + window["fn"]).proportion_ci(method="wilson")
    assert window["recall_interval"] == pytest.approx(wilson)


def test_copies_of_each_fraud_on_its_card_tell_nothing_more_and_leave_other_segments_be():
    once = World(burst=1).payments(1, seed=2).assign(shop=lambda rows: rows.card % 2)
    copied = pd.concat([once, *[once[once.shop == 1]] * 3])
    plain, bursty = (window_of(rows, segments=["shop"], **CARD) for rows in (once, copied))
    for shop, figures in plain["segments"]["shop"].items():
        for name in "recall_interval", "precision_interval":
            assert bursty["segments"]["shop"][shop][name] == pytest.approx(figures[name])


def test_one_cards_missed_burst_does_not_breach_the_floor():
    payments = World(burst=1).payments(3, seed=3)
    burst = payments.tail(200).assign(card=-1, label=1, score=0.1)
    rows = pd.concat([payments, burst]).sort_values("timestamp")
    for settings, breaches in (CARD, False), ({}, True):
        alerts = report_of(rows, alerts={"min_recall": 0.6}, **settings)["alerts"]
        assert any(own["alert"] == "recall_floor" for own in alerts) == breaches


@pytest.mark.parametrize("settings", [CARD, {}])
def test_projections_allow_for_bursts_whose_labels_come_apart(settings):
    projected = with_late_labels(World().payments(15, seed=4), **settings)["projected"]["7d"]
    cards = 7 * World.frauds / World.burst
    assert np.ptp(projected["recall_interval"]) == pytest.approx(
        2 * 1.96 * np.sqrt(0.75 * 0.25 / cards), rel=0.15
    )


def card_payments(days=9, rows=6000):
    rng = np.random.default_rng(5)
    label = rng.random(rows) < 0.05
    columns = {"timestamp": np.sort(START + rng.integers(days * 86400, size=rows))}
    columns |= {"card": rng.integers(200, size=rows), "label": label.astype(int)}
    return pd.DataFrame(columns | {"score": 1 / (1 + np.exp(-rng.normal(2 * label - 2)))})


def daily_card_precision(payments, k):
    days = payments.groupby((payments.timestamp - START) // 86400)
    return days.apply(lambda day: day.groupby("card").max().nlargest(k, "score").label.sum() / k)


@pytest.mark.parametrize("k", [3, 20, 500])
def test_card_precision_equals_pandas_in_any_order(k):
    payments = card_payments()
    shuffled, daily = payments.sample(frac=1, random_state=0), daily_card_precision(payments, k)
    model = report_of(shuffled, range(500, 6000, 500), cards_a_day=k, **CARD)["models"]["default"]
    found = {name: model["windows"][name]["card_precision"] for name in ("1h", "24h", "7d", "all")}
    expected = {"1h": None, "24h": daily[8], "7d": daily[2:].mean(), "all": daily.mean()}
    assert found == pytest.approx(expected)


def test_card_precision_with_late_labels_is_that_of_the_mature_days():
    payments = card_payments()
    windows = with_late_labels(payments, cards_a_day=20, **CARD)["windows"]
    assert windows["all"]["card_precision"] == pytest.approx(
        daily_card_precision(payments, 20)[:6].mean()
    )


def test_merged_monitors_rank_their_cards_together():
    payments, monitors = card_payments(), [Monitor(CARD | {"cards_a_day": 20}) for _ in range(2)]
    for number, monitor in enumerate(monitors):
        monitor.update_many(payments[number::2])
    window = monitors[0].merge(monitors[1]).report()["models"]["default"]["windows"]["all"]
    assert window["card_precision"] == pytest.approx(daily_card_precision(payments, 20)[:8].mean())


def test_a_settled_day_keeps_only_its_top_cards(monkeypatch):
    monkeypatch.setattr("monitor.summaries.tables.entities._SPARE_FRAUDS", 10)
    pipeline = Pipeline(make_config(CARD | {"cards_a_day": 20}))
    feed(pipeline, card_payments())
    finish(pipeline)
    rows = pipeline.snapshot().suspects["default"].read()["suspects"]
    assert len(set(rows["entity"][rows["time"] == rows["time"][0]])) == 20


def test_card_precision_is_undefined_on_a_weighted_sample_and_absent_without_entities():
    payments = card_payments()
    assert (
        window_of(payments.assign(weight=10 - 9 * payments.label), **CARD)["card_precision"] is None
    )
    assert "card_precision" not in window_of(payments)
