import math
import pickle

import numpy as np
import pytest
from river import anomaly, datasets, evaluate, linear_model, metrics, preprocessing, utils
from sklearn.metrics import average_precision_score, roc_auc_score

from monitor import BinnedAveragePrecision, BinnedROCAUC, CostPerEvent


def mean_cost(truth, score, sample_weight=None):
    truth, flagged = np.array(truth), np.array(score) >= 0.3
    return np.average(np.where(truth, np.where(flagged, 2, 50), 5 * flagged), weights=sample_weight)


each_metric = pytest.mark.parametrize(
    ("prototype", "oracle"),
    [
        (BinnedROCAUC(), roc_auc_score),
        (BinnedAveragePrecision(), average_precision_score),
        (CostPerEvent(50, 5, true_positive=2, threshold=0.3), mean_cost),
    ],
)


def stream(size):
    rng = np.random.default_rng(0)
    truth = rng.random(size) < 0.1
    return truth, 1 / (1 + np.exp(-rng.normal(2 * truth - 2))), rng.random(size)


def new_model():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


@each_metric
def test_progressive_validation_agrees_with_the_oracle(prototype, oracle):
    model, truth, score = new_model(), [], []
    for x, y in datasets.Phishing():
        truth.append(y)
        score.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    together = prototype.clone() + metrics.Accuracy()
    evaluate.progressive_val_score(datasets.Phishing(), new_model(), together)
    assert together.get()[0] == pytest.approx(oracle(truth, score))


@each_metric
def test_more_weighted_scores_than_bins_and_their_reversal(prototype, oracle):
    truth, score, weight = stream(30_000)
    rows, metric = list(zip(truth, score, weight, strict=True)), prototype.clone()
    for row in rows:
        metric.update(*row)
    metric = pickle.loads(pickle.dumps(metric))
    assert metric.get() == pytest.approx(oracle(truth, score, sample_weight=weight), abs=5e-4)
    for row in rows[5000:]:
        metric.revert(*row)
    expected = oracle(truth[:5000], score[:5000], sample_weight=weight[:5000])
    assert metric.get() == pytest.approx(expected, abs=5e-4)
    for row in rows[:5000]:
        metric.revert(*row)
    assert math.isnan(metric.get())


@each_metric
def test_a_rolling_window_sees_only_its_events(prototype, oracle):
    truth, score, _ = stream(1000)
    rolling = utils.Rolling(type(prototype), window_size=200, **prototype._get_params())
    for end, row in enumerate(zip(truth, score, strict=True), 1):
        rolling.update(*row)
        if end % 250 == 0:
            assert rolling.get() == pytest.approx(oracle(truth[:end][-200:], score[:end][-200:]))


def test_undefined_is_nan_and_bad_input_changes_nothing():
    metric = BinnedROCAUC(pos_val="fraud")
    assert math.isnan(metric.get())
    metric.update("legit", {"legit": 1.0})
    assert math.isnan(metric.get())
    for score, weight in (math.nan, 1), (0.5, -1), (0.5, math.inf):
        with pytest.raises(ValueError, match="finite"):
            metric.update("fraud", score, weight)
    metric.update("fraud", {"fraud": 0.2, "legit": 0.8})
    assert metric.get() == 1


def test_river_knows_what_they_are_for():
    assert BinnedROCAUC().works_with(anomaly.HalfSpaceTrees())
    assert not BinnedROCAUC().works_with(linear_model.LinearRegression())
    cheap, dear = CostPerEvent(1, 1), CostPerEvent(9, 1)
    for metric in cheap, dear:
        metric.update(True, 0.1)
    assert cheap.is_better_than(dear)
