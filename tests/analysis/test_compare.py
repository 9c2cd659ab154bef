import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from monitor import Analysis, Monitor
from monitor.analysis import histogram
from tests.support.command import monitor
from tests.support.payments import COST, RULES

COLUMNS = ["id", "timestamp", "score", "amount", "label"]


def both(frame, *more):
    a, b = frame.assign(model="a"), frame.assign(model="b", score=frame.rival)
    return pd.concat([a, b])[[*COLUMNS, "model", *more]]


def compared(rows, a="a", b="b", settings=None, **options):
    own = Monitor({"ledger": {}, "cost": COST} | (settings or {}))
    own.update_many(rows)
    return own.compare(a, b, **options)


def by_sklearn(frame, score, flagged):
    top, fraud = frame[score].rank(ascending=False) <= flagged, frame.fraud
    cost = (15 + frame.amount)[fraud & ~top].sum() + 10 * (top & ~fraud).sum()
    return top, {
        "roc_auc": roc_auc_score(fraud, frame[score]),
        "average_precision": average_precision_score(fraud, frame[score]),
        "recall": top[fraud].mean(),
        "cost_per_event": cost / len(frame),
    }


@pytest.mark.parametrize("exact_scores", [2**18, 1_000], ids=["all scores", "those of frauds"])
def test_differences_equal_scikit_learns(shop, monkeypatch, exact_scores):
    monkeypatch.setattr(histogram, "EXACT_SCORES", exact_scores)
    monkeypatch.setattr(histogram, "_OTHER_SCORES", 100)
    unshared = both(shop.head(500).assign(id=lambda own: own.id + "x")).query("model == 'a'")
    result = compared(pd.concat([both(shop), unshared]))
    flagged = (shop.score >= 0.5).sum()
    (top_a, a), (top_b, b) = (by_sklearn(shop, name, flagged) for name in ("score", "rival"))
    for name in a:
        assert result[f"{name}_difference"] == pytest.approx(b[name] - a[name], abs=1e-9)
    assert result["only_a"] == (shop.fraud & top_a & ~top_b).sum()
    assert result["only_b"] == (shop.fraud & top_b & ~top_a).sum()
    assert (result["events"], result["paired"], result["better"]) == (len(shop), True, "a")
    assert list(result.to_frame().figure) == list(a)


def test_ties_and_weights_equal_scikit_learns(shop):
    coarse = shop.assign(score=shop.score.round(2), rival=shop.rival.round(1))
    coarse["weight"] = np.where(shop.fraud, 1, 1 + shop.index % 7)
    result = compared(both(coarse, "weight"))
    for name, of in (("roc_auc", roc_auc_score), ("average_precision", average_precision_score)):
        a, b = (of(shop.fraud, coarse[k], sample_weight=coarse.weight) for k in ("score", "rival"))
        assert result[f"{name}_difference"] == pytest.approx(b - a, abs=1e-9)


def test_a_copy_that_started_late_is_no_different(shop):
    rows = both(shop.assign(rival=shop.score))
    result = compared(rows[(rows.model == "a") | (rows.index >= 9_000)])
    assert (result["events"], result["better"], result["only_b"]) == (3_000, None, 0)
    assert result["recall_difference_interval"] == pytest.approx([0, 0])
    assert result["verdict"].startswith("Too close to call")


def test_without_ids_their_common_period_is_used(shop):
    rows = both(shop).drop(columns="id")
    result = compared(rows[(rows.model == "a") | (rows.index >= 6_000)])
    a, b = (roc_auc_score(shop.fraud[6_000:], shop[k][6_000:]) for k in ("score", "rival"))
    assert (result["paired"], result["only_a"]) == (False, None)
    assert result["roc_auc_difference"] == pytest.approx(b - a)
    assert "common period" in result["notes"][0]


def test_versions_in_succession_are_compared_and_a_wrong_one_is_named(shop, saved):
    late = shop.index >= 6_000
    rows = shop.assign(build=np.where(late, "v2", "v1"), score=shop.score.where(~late, 0.3))
    path, settings = saved(rows[[*COLUMNS, "build"]]), {"fields__version": "build"}
    output = monitor("compare", "default@v1", "default@v2", path, **settings).output
    assert "default@v1 is better" in output
    assert "no common period" in " ".join(output.split())
    assert "v1, v2" in monitor("compare", "default@v1", "default@v3", path, **settings).error


@pytest.mark.parametrize("settings", [{"decisions": RULES}, {"flagged_values": "decline"}])
def test_declines_do_not_make_a_worse_shadow_look_better(shop, settings):
    declined = shop.score >= 0.4
    rows = shop.assign(decision=np.where(declined, "decline", "approve"))
    rows["label"] = rows.label.where(~declined)
    seen = rows[~declined]
    (top_a, a), (top_b, b) = (by_sklearn(shop, k, declined.sum()) for k in ("score", "rival"))
    assert (seen.fraud & top_b[~declined]).sum() > 10 > (seen.fraud & top_a[~declined]).sum()

    shadow = {"models": {"b": {"shadow": True}}}
    result = compared(both(rows, "decision"), settings=settings | shadow)
    assert (result["better"], result["recall_difference"]) == (None, None)
    assert result["roc_auc_difference"] is None
    assert "leave the answer open" in result["verdict"]
    for name in ("recall", "cost_per_event"):
        lower, upper = result[f"{name}_difference_bounds"]
        assert lower < b[name] - a[name] < upper


def test_a_shadow_that_never_saw_the_declines_gets_no_verdict(shop):
    rows = both(shop.assign(label=shop.label.where(shop.decision != "decline")), "decision")
    rows = rows[(rows.model == "a") | (rows.decision != "decline")]
    result = compared(rows, settings={"decisions": RULES, "models": {"b": {"shadow": True}}})
    assert (result["better"], result["recall_difference_interval"]) == (None, None)
    assert "b did not score the transactions that a stopped" in result["verdict"]


def test_a_doubt_about_the_scores_withholds_the_comparison(shop):
    result = compared(both(shop.assign(rival=1 - shop.rival)).drop(columns="timestamp"))
    assert (result["better"], result["roc_auc_difference"]) == (None, None)
    assert result["verdict"].startswith("No verdict")


def test_a_repeated_id_makes_one_pair(shop):
    assert compared(both(pd.concat([shop, shop.head(3)])))["events"] == len(shop)


def test_a_shadow_that_wins_whatever_the_declined_were_is_called_better(shop):
    poor = np.random.default_rng(0).random(len(shop))
    decision = np.select([poor > 0.999, poor > 0.98], ["decline", "review"], "approve")
    rows = shop.assign(score=poor, decision=decision, label=shop.label.where(poor <= 0.999))
    settings = {"decisions": RULES, "models": {"b": {"shadow": True}}}
    result = compared(both(rows, "decision"), settings=settings)
    assert (result["better"], result["recall_difference"]) == ("b", None)


def test_events_whose_labels_may_still_come_are_not_taken_as_legitimate(shop, saved):
    told = shop[shop.fraud].assign(timestamp=lambda own: own.timestamp + pd.Timedelta(days=4))
    told = told[told.timestamp <= shop.timestamp.max()][["id", "timestamp", "label"]]
    analysis = Analysis(
        {"labels": {"unlabelled": "legit", "flagged": "allowed"}, "maturity": "5d"},
        paths=saved(both(shop).drop(columns="label")),
        label_paths=saved(told, "labels"),
    )
    result = analysis.compare("a", "b")
    mature = shop.head(len(shop) - result["immature"])
    assert 4.9 < (shop.timestamp.max() - mature.timestamp.max()) / pd.Timedelta(days=1) < 6.5
    assert result["a"]["roc_auc"] == pytest.approx(roc_auc_score(mature.fraud, mature.score))
    assert analysis.compare("a", "b", start="2026-04-10")["verdict"].startswith("Too early")
