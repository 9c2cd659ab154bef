"""The figures of a regression model."""

import numpy as np

from monitor.arrays import Floats, ratio
from monitor.memo import once
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Catalogue, Points
from monitor.metrics.task_view import TaskView

REGRESSION = Catalogue()


@once
def _sums(view: TaskView) -> dict[str, Floats]:
    return view.columns(view.table("errors"))


def _mean(view: TaskView, name: str) -> Floats:
    return ratio(_sums(view)[name], _sums(view)["weight"])


@REGRESSION.figure("count", per_segment=True, rests_on=Fact.NONE)
def events(view: TaskView) -> Floats:
    """Events in the window, labelled or not."""
    return _sums(view)["events"]


@REGRESSION.figure("count")
def unlabelled(view: TaskView) -> Floats:
    """Events whose truth is not known. They are in no figure that needs it."""
    return _sums(view)["unlabelled"]


@REGRESSION.figure("number", per_segment=True)
def mae(view: TaskView) -> Floats:
    """The mean absolute error."""
    return _mean(view, "absolute_error")


@REGRESSION.figure("number")
def mse(view: TaskView) -> Floats:
    """The mean squared error."""
    return _mean(view, "squared_error")


@REGRESSION.figure("number", per_segment=True)
def rmse(view: TaskView) -> Floats:
    """The root of the mean squared error."""
    return np.sqrt(mse(view))


@REGRESSION.figure("number")
def r2(view: TaskView) -> Floats:
    """The share of the actual values' variance that is explained. Undefined if they have none."""
    return 1 - ratio(_sums(view)["squared_error"], _sums(view)["spread"])


@REGRESSION.figure("number", per_segment=True)
def bias(view: TaskView) -> Floats:
    """The mean of prediction less actual: positive if the model predicts too much."""
    return _mean(view, "error")


@REGRESSION.plot("prediction", "actual")
def sample(view: TaskView, index: int, most: int) -> Points | None:
    """A weighted random sample of predictions and their actual values. Segments have none."""
    table = view.table("sample")
    table = table and table.take(np.flatnonzero(table["series"] == index)[:most])
    return {"prediction": table["prediction"], "actual": table["actual"]} if table else None
