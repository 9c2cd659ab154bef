from itertools import permutations

import pyarrow as pa
import pytest
from pytest import approx

from monitor.config.load import make_config
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import DAY, SECOND
from tests.support.streams import NOW, START, feed, finish


def day(number):
    return START + number * 86400


def settings(flagged="allowed", unlabelled="legit", maturity="60d"):
    labels = {"unlabelled": unlabelled, "flagged": flagged, "topics": ["labels"]}
    return make_config({"labels": labels, "maturity": maturity})


def model_after(config, parts, as_of):
    with open_pipeline(config, as_of=round(day(as_of) * SECOND)) as stored:
        for columns in parts:
            feed(stored.pipeline, columns, labels="score" not in columns)
            stored.pipeline.advance(NOW)
        return report(finish(stored.pipeline))["models"]["default"]


def outcomes(window):
    return [window[outcome] for outcome in ("tp", "fp", "fn", "tn")]


PREDICTION = {"id": [17], "score": [0.1], "timestamp": [day(1)]}
CHARGEBACK = {"id": ["17"], "label": [1], "timestamp": [day(40)]}
REVERSAL = {"id": ["17"], "label": [0], "timestamp": [day(50)]}


def test_a_label_counts_on_its_predictions_day():
    window = model_after(settings(), [PREDICTION, CHARGEBACK], as_of=62)["windows"]["24h"]
    assert (window["start"], outcomes(window)) == ("2026-01-02T00:00:00Z", [0, 0, 1, 0])


@pytest.mark.parametrize("parts", list(permutations([PREDICTION, CHARGEBACK, REVERSAL])))
def test_a_reversal_wins_in_any_order(parts):
    window = model_after(settings(), parts, as_of=62)["windows"]["all"]
    assert (outcomes(window), window["recall"], window["roc_auc"]) == ([0, 0, 0, 1], None, None)


def test_immature_predictions_have_volume_but_no_recall():
    caught = {"id": [18], "score": [0.9], "timestamp": [day(30)], "label": [1]}
    model = model_after(settings(), [PREDICTION, caught], as_of=31)
    assert model["windows"]["all"]["events"] == 0
    assert model["projected"] == {}
    current = model["current"]["all"]
    assert (current["events"], current["flag_rate"]) == (2, 0.5)
    assert not {"recall", "tp", "cost", "curve"} & current.keys()
    assert "fraud" not in current["distribution"]


def test_a_released_sample_stands_for_blocked_traffic():
    predictions = {
        "id": list(range(25)),
        "score": [0.9] * 20 + [0.1] * 5,
        "blocked": [False] * 2 + [True] * 18 + [False] * 5,
        "weight": [10] * 2 + [1] * 23,
        "timestamp": [day(1)] * 25,
    }
    labels = {"id": [0, *range(20, 25)], "label": [1] * 6, "timestamp": [day(9)] * 6}
    window = model_after(settings("sampled"), [predictions, labels], as_of=70)["windows"]["all"]
    assert (window["recall"], window["precision"]) == approx((10 / 15, 0.5))


def test_blocked_traffic_gives_bounds_and_no_point():
    predictions = {"id": list(range(7)), "score": [0.9] * 4 + [0.1] * 3, "timestamp": [day(1)] * 7}
    labels = {"id": [0, 4], "label": [1, 1], "timestamp": [day(9)] * 2}
    window = model_after(settings("blocked"), [predictions, labels], as_of=70)["windows"]["all"]
    assert (outcomes(window), window["unlabelled"]) == ([1, 0, 1, 2], 3)
    assert window["recall"] is window["precision"] is window["roc_auc"] is None
    assert window["recall_bounds"] == approx([1 / 2, 4 / 5])
    assert window["precision_bounds"] == approx([1 / 4, 1])
    assert window["cost_bounds"] == [500, 530]


def test_with_unknown_silence_is_never_legitimate():
    window = model_after(settings(unlabelled="unknown"), [PREDICTION], as_of=90)["windows"]["all"]
    assert (outcomes(window), window["unlabelled"]) == ([0, 0, 0, 0], 1)


def test_a_silent_label_topic_holds_maturity_back():
    config = settings(maturity="10d")
    predictions = {
        "id": list(range(50)),
        "score": [0.1] * 50,
        "timestamp": list(map(day, range(50))),
    }
    positions = {"predictions/0": Position(50), "labels/0": Position(1)}
    with open_pipeline(config) as stored:
        pipeline = stored.pipeline
        label = pa.table({"id": [3], "label": [1], "timestamp": [day(20.5)]})
        pipeline.add(table_to_batch(label, config, NOW, partition="labels/0", labels=True))
        pipeline.add(table_to_batch(pa.table(predictions), config, NOW, partition="predictions/0"))
        pipeline.advance(NOW + DAY, positions)
        window = report(pipeline.snapshot())["models"]["default"]["windows"]["all"]
    assert (window["end"], outcomes(window)) == ("2026-01-10T23:59:59.999999Z", [0, 0, 1, 9])


def test_a_silent_label_topic_keeps_predictions_only_as_long_as_history():
    labels = {"unlabelled": "unknown", "topics": ["labels"], "retention": "10d"}
    config = make_config({"labels": labels, "retention": "40d"})
    rows = pa.table({"id": range(100), "score": [0.1] * 100, "timestamp": [*map(day, range(100))]})
    with open_pipeline(config) as stored:
        stored.pipeline.add(table_to_batch(rows, config, NOW, partition="predictions/0"), "topic")
        for wall in (NOW, NOW + DAY):
            stored.pipeline.advance(wall, {"predictions/0": Position(100), "labels/0": Position(0)})
            stored.pipeline.snapshot()
        assert stored.pipeline.ledger.replay().rows == 41


def test_labels_that_match_nothing_withhold_the_figures_once_they_would_matter():
    strangers = {"id": list(range(100, 130)), "label": [1] * 30, "timestamp": [day(2)] * 30}
    assert "refused" not in model_after(settings(), [PREDICTION, strangers], as_of=30)
    model = model_after(settings(), [PREDICTION, strangers], as_of=90)
    assert ("labels.fields.id" in model["refused"], model["windows"]) == (True, {})
    assert "refused" not in model_after(settings(), [PREDICTION, strangers, CHARGEBACK], as_of=90)


def test_the_only_fraud_of_any_entity_can_be_reversed():
    labels = {"unlabelled": "legit", "flagged": "allowed"}
    config = make_config({"labels": labels, "maturity": "60d", "fields": {"entity": "card"}})
    model = model_after(config, [PREDICTION | {"card": ["a"]}, CHARGEBACK, REVERSAL], as_of=70)
    assert outcomes(model["windows"]["all"]) == [0, 0, 0, 1]
