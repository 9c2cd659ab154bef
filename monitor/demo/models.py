"""The company's river models."""

from typing import Any

import numpy as np
import pyarrow as pa
from river import linear_model, optim

from monitor.arrays import Floats
from monitor.demo.transactions import FeatureValues, Transactions

CHAMPION, CHALLENGER, FORECAST = "champion", "challenger", "spend_forecast"

_INPUTS = {
    CHAMPION: ("device_risk", "velocity"),
    CHALLENGER: ("distance", "velocity"),
    FORECAST: ("usual_spend",),
}
_STEPS = 70
"""Enough for the scores to be probabilities."""


class Models:
    """One week's versions."""

    def __init__(self, past: Transactions) -> None:
        self._models: dict[str, Any] = {
            name: linear_model.LogisticRegression(
                optim.SGD(20), intercept_lr=50, intercept_init=-3.5
            )
            for name in (CHAMPION, CHALLENGER)
        } | {FORECAST: linear_model.LinearRegression(optim.SGD(0.1), intercept_lr=0.1)}
        for name, model in self._models.items():
            truth = np.log(past.euros) if name == FORECAST else past.fraud
            frame, target = _frame(name, past.inputs), pa.chunked_array([truth])
            for _ in range(_STEPS):
                model.learn_many(frame, target)

    def score(self, name: str, inputs: FeatureValues) -> Floats:
        _legit, fraud = self._models[name].predict_proba_many(_frame(name, inputs)).columns
        return np.asarray(fraud).round(6)

    def expected_euros(self, inputs: FeatureValues) -> Floats:
        logarithm = self._models[FORECAST].predict_many(_frame(FORECAST, inputs))
        return np.asarray(np.exp(logarithm)).round(2)


def _frame(name: str, inputs: FeatureValues) -> pa.Table:
    """As in most feature stores, a value that is missing is served as the average."""
    return pa.table({own: np.nan_to_num(inputs[own]) for own in _INPUTS[name]})
