from itertools import product

import numpy as np
import pandas as pd
import pytest

from monitor import InputError, Monitor
from monitor.analysis import histogram
from monitor.analysis.knapsack import cheapest
from tests.support.command import monitor
from tests.support.payments import COST, SETTINGS, assert_inside, labelled, truths

COLUMNS = ["timestamp", "score", "amount", "label", "country"]


def fed(rows, **settings):
    own = Monitor({"cost": COST, "segments": ["country"]} | settings)
    own.update_many(rows)
    return own


def every_threshold(rows):
    """With how many it flags and what it costs. The first flags nothing."""
    gain = np.where(rows.fraud, -15 - rows.amount, 10)
    steps = rows.assign(gain=gain, flagged=1).groupby("score")[["flagged", "gain"]].sum()[::-1]
    table = pd.concat([pd.DataFrame(0, [np.inf], steps.columns), steps]).cumsum()
    return table.assign(cost=table.gain + (15 + rows.amount[rows.fraud]).sum())


@pytest.mark.parametrize(("rate", "digits"), [(0.004, 12), (0.03, 2), (1, 12)])
def test_the_threshold_equals_an_exhaustive_searchs(shop, monkeypatch, rate, digits):
    monkeypatch.setattr(histogram, "EXACT_SCORES", 1_000)
    monkeypatch.setattr(histogram, "_OTHER_SCORES", 100)
    rows = shop.assign(score=shop.score.round(digits))
    best = every_threshold(rows).query(f"flagged <= {rate * len(rows)}").cost.idxmin()
    result = fed(rows[COLUMNS], ledger={}).threshold(max_flag_rate=rate)
    assert (result["threshold"], result["flag_rate"]) == (best, (rows.score >= best).mean())
    for own, flagged in (result, rows.score >= best), (result["today"], rows.score >= 0.5):
        true = truths(rows, flagged)
        assert {key: own[key] for key in true} == pytest.approx(true)


def test_a_shared_capacity_equals_an_exhaustive_searchs(shop, saved):
    a, b, c = (every_threshold(own).head(121) for _, own in shop.groupby("country"))
    size, cost = (sum(np.ix_(a[k], b[k], c[k])) for k in ("flagged", "cost"))
    options = ("--max-flagged", "5.02/d", "--by", "country", "--json")
    result = monitor("threshold", saved(shop[COLUMNS]), *options, cost=COST).json()
    assert result["cost"] == pytest.approx(cost[size <= 120].min())
    lowest = shop.country.map({k: own["threshold"] for k, own in result["segments"].items()})
    assert truths(shop, shop.score >= lowest)["cost"] == pytest.approx(result["cost"])


def test_any_allocation_equals_an_exhaustive_searchs():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sizes = (rng.integers(1, 9, (3, 6)) * np.arange(6).clip(0, 1)).cumsum(1).astype(float)
        costs, capacity = rng.integers(-20, 6, (3, 6)).cumsum(1).astype(float), rng.integers(40)

        def total(values, picks):
            return values[range(3), picks].sum()

        fitting = [p for p in product(range(6), repeat=3) if total(sizes, p) <= capacity]
        chosen = tuple(cheapest(sizes, costs, capacity))
        assert chosen in fitting
        assert total(costs, chosen) == min(total(costs, picks) for picks in fitting)


@pytest.mark.parametrize("by", [None, "country"])
def test_history_alone_gives_a_threshold_whose_figures_are_true(shop, by):
    result = fed(shop[COLUMNS]).threshold(max_flag_rate=0.03, by=by)
    parts = result.get("segments") or dict.fromkeys(shop.country, result)
    flagged = shop.score >= shop.country.map({k: own["threshold"] for k, own in parts.items()})
    assert result["cost"] == pytest.approx(truths(shop, flagged)["cost"])
    assert result["flag_rate"] == flagged.mean() <= 0.03
    assert "bins" in result["notes"][0]


def test_declined_events_are_not_taken_as_legitimate(shop):
    own = fed(labelled(shop)[[*COLUMNS, "decision"]], ledger={}, **SETTINGS)
    for rate in (0.005, 0.2):
        result = own.threshold(max_flag_rate=rate)
        assert (result["cost"], result["recall"]) == (None, None)
        assert_inside(result, truths(shop, shop.score >= result["threshold"]))
        assert (result["threshold"] < 0.5) == (rate == 0.2)
        assert result["flag_rate"] > 0.0049


def test_no_advice_is_given_without_frauds_and_a_wrong_capacity_is_named(shop):
    with pytest.raises(InputError, match="no fraud"):
        fed(shop[COLUMNS].assign(label=0), ledger={}).threshold()
    assert "80/d" in monitor("threshold", "--max-flagged", "80").error


def test_no_advice_is_given_while_todays_flags_are_in_doubt(shop):
    rows = shop[COLUMNS].assign(decision=np.where(shop.score >= 0.5, "block", "pass"))
    with pytest.raises(InputError, match="decisions is `blok`"):
        fed(rows, ledger={}, flagged_values=["blok"]).threshold(max_flag_rate=0.01)
