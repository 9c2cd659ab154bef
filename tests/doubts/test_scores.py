import numpy as np
import pytest

from tests.support.streams import START, report_of

DAY = 86400


def model_of(columns, **settings):
    return report_of(columns, **settings)["models"]["default"]


def stream(seed, rows=6000, gap=3.0, fraud_rate=0.05):
    """Thirty days. `gap` is how far frauds score above the rest, in logits."""
    rng = np.random.default_rng(seed)
    label = rng.random(rows) < fraud_rate
    score = 1 / (1 + np.exp(-rng.normal(gap * label - 2.5, 1.3)))
    time = np.linspace(START, START + 30 * DAY, rows)
    return {"timestamp": time, "score": score, "label": label, "decision": score >= 0.5}


def without(columns, name):
    return {key: column for key, column in columns.items() if key != name}


@pytest.mark.parametrize(("rows", "fraud_rate"), [(6000, 0.05), (6000, 0.6), (30, 0.4)])
def test_confidence_in_the_predicted_class(rows, fraud_rate):
    events = stream(1, rows, 3.5, fraud_rate)
    model = model_of(events | {"score": np.maximum(events["score"], 1 - events["score"])})
    assert ["fields.score" in doubt["message"] for doubt in model["doubts"]] == [True]
    window = model["windows"]["all"]
    assert (window["roc_auc"], window["withheld"]["roc_auc"]) == (None, "scores_contradicted")
    assert window["recall"] == pytest.approx(events["decision"][events["label"]].mean())


def test_five_events_are_enough_where_the_lowest_are_flagged():
    events = {"score": [-3, -1, 2, 4, 5], "decision": [1, 1, 0, 0, 0], "label": [1, 0, 1, 0, 0]}
    model = model_of(events, score_scale="raw")
    assert "multiply.score=-1" in model["doubts"][0]["message"]
    assert [model["windows"]["all"][key] for key in ("roc_auc", "recall")] == [None, 0.5]
    mended = model_of(events, score_scale="raw", multiply={"score": -1})
    assert (mended["doubts"], mended["windows"]["all"]["roc_auc"]) == ([], pytest.approx(5 / 6))


@pytest.mark.parametrize("decided", [True, False])
def test_the_probability_of_being_legitimate(decided):
    events = stream(2)
    events["score"] = 1 - events["score"]
    model = model_of(events if decided else without(events, "decision"))
    assert "multiply.score=-1" in model["doubts"][0]["message"]
    window = model["windows"]["all"]
    assert (window["roc_auc"], window["recall"] is None) == (None, not decided)


def test_decisions_that_mean_approved_cost_recall_and_not_the_ranking():
    events = stream(3)
    model = model_of(events | {"decision": ~events["decision"]})
    assert "flagged_values" in model["doubts"][0]["message"]
    assert model["windows"]["all"]["recall"] is None
    assert model["windows"]["all"]["roc_auc"] > 0.9


def test_the_doubt_ends_where_the_scores_were_mended():
    events = stream(4, 12_000)
    mended = events["timestamp"] >= START + 27 * DAY
    model = model_of(events | {"score": np.where(mended, events["score"], 1 - events["score"])})
    assert model["doubts"][0]["end"].startswith("2026-01-28")
    assert model["windows"]["24h"]["roc_auc"] > 0.9
    assert model["windows"]["7d"]["roc_auc"] is None


def test_a_model_that_turns_upside_down_alerts_and_raises_no_doubt():
    events = without(stream(5, 30_000), "decision")
    broken = events["timestamp"] >= START + 5 * DAY
    model = model_of(events | {"score": np.where(broken, 1 - events["score"], events["score"])})
    assert model["windows"]["7d"]["roc_auc"] < 0.1
    assert (model["doubts"], bool(model["firing"])) == ([], True)


@pytest.mark.parametrize("seed", range(12))
def test_no_doubt_on_a_useless_model_whoever_decides(seed):
    events, rng = stream(seed, 1500, gap=0), np.random.default_rng(seed + 100)
    others = {"decision": rng.random(1500) < (0.02, 0.5)[seed % 2]}
    shapes = (events["score"], rng.random(1500), np.full(1500, 0.7))
    assert model_of(events)["doubts"] == []
    assert model_of(events | others | {"score": shapes[seed % 3]})["doubts"] == []


def test_no_doubt_on_a_queue_of_high_scores_or_on_selective_labels():
    events = stream(6, 20_000)
    queue = {key: column[events["score"] >= 0.5] for key, column in events.items()}
    assert model_of(queue | {"decision": queue["score"] >= 0.7})["doubts"] == []
    known = np.where(events["decision"] | events["label"], events["label"], np.nan)
    reasons = [doubt["reason"] for doubt in model_of(events | {"label": known})["doubts"]]
    assert "scores_contradicted" not in reasons


@pytest.mark.parametrize(("word", "doubts"), [("review", []), ("reveiw", ["flag_word_unseen"])])
def test_a_misspelt_word_for_flagged_is_no_recall_of_zero(word, doubts):
    events = stream(0, 1000)
    decisions = np.where(events["decision"], "review", "approve")
    model = model_of(events | {"decision": decisions}, flagged_values=[word])
    assert [doubt["reason"] for doubt in model["doubts"]] == doubts
    window = model["windows"]["all"]
    assert (window["recall"] is None, window["roc_auc"] is None) == (bool(doubts), False)
