"""Which figures each kind of model has."""

from typing import NamedTuple

from monitor.config.settings import Task
from monitor.metrics.binary import BINARY, BinaryView
from monitor.metrics.figures import Catalogue
from monitor.metrics.multiclass import MULTICLASS, MulticlassView
from monitor.metrics.regression import REGRESSION
from monitor.metrics.task_view import TaskView


class TaskMetrics(NamedTuple):
    table: str
    """The summary's table that counts each of the model's events."""
    view: type[TaskView]
    catalogue: Catalogue


TASKS: dict[Task, TaskMetrics] = {
    "binary": TaskMetrics("outcomes", BinaryView, BINARY),
    "regression": TaskMetrics("errors", TaskView, REGRESSION),
    "multiclass": TaskMetrics("classes", MulticlassView, MULTICLASS),
}
