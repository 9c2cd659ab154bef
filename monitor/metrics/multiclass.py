"""The figures of a multiclass model."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.events.batch import OTHER, OTHER_MISTAKEN
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Catalogue, Figure, Keyed
from monitor.metrics.per_class import PER_CLASS
from monitor.metrics.task_view import TaskView
from monitor.summaries.table import Table

MULTICLASS = Catalogue()

_NO_LABEL = ""
_SIDES = ("actual", "predicted")
_EXACT_WHEN_POOLED = ("accuracy", "weighted_recall", "class_recall", "class_support")


class MulticlassView(TaskView):
    @cached_property
    def rows(self) -> Table:
        return self.table("classes")

    @cached_property
    def labelled(self) -> Table:
        if not self.rows:
            return self.rows
        named = np.array([name != _NO_LABEL for name in self.rows.names["actual"]])
        return self.rows.take(named[self.rows["actual"]])

    @cached_property
    def classes(self) -> tuple[str, ...]:
        rows = self.labelled
        used = {
            str(rows.names[side][code]) for side in _SIDES if rows for code in np.unique(rows[side])
        }
        return tuple(sorted(used))

    @cached_property
    def matrix(self) -> Floats:
        rows, index = self.labelled, {name: number for number, name in enumerate(self.classes)}
        numbered = {
            side: np.array([index.get(str(name), 0) for name in rows.names[side]])[rows[side]]
            for side in _SIDES
            if rows
        }
        axes = dict.fromkeys(_SIDES, len(index))
        return self.columns(rows.with_keys(**numbered), **axes)["weight"]

    @cached_property
    def unknown(self) -> Ints:
        """Means over classes are not known once some classes have been pooled."""
        pool = np.array([name == OTHER for name in self.classes], bool)
        pooled = self.matrix[:, pool].any(axis=(1, 2)) | self.matrix[:, :, pool].any(axis=(1, 2))
        return np.where(pooled, self.doubted | Fact.CLASSES.value, self.doubted)


@MULTICLASS.figure("count", per_segment=True, rests_on=Fact.NONE)
def events(view: MulticlassView) -> Floats:
    """Events in the window, labelled or not."""
    return view.columns(view.rows)["events"]


@MULTICLASS.figure("count", rests_on=Fact.LABELS)
def unlabelled(view: MulticlassView) -> Floats:
    """Events whose truth is not known. They are in no figure that needs it."""
    return events(view) - view.columns(view.labelled)["events"]


@MULTICLASS.figure("weight", by=("class", "predicted"), path="confusion.{class}.{predicted}")
def class_confusion(view: MulticlassView) -> Keyed:
    """The weight of each class that was predicted as each. Pairs that never occur are left out."""
    return {
        (view.classes[actual], view.classes[predicted]): view.matrix[:, actual, predicted]
        for actual, predicted in np.argwhere(view.matrix.any(axis=0))
    }


def _adopted(figure: Figure) -> Figure:
    exact = figure.by or figure.name in _EXACT_WHEN_POOLED

    def each_class(view: MulticlassView) -> Keyed:
        by_class = dict(cast(Keyed, figure.compute(view)))
        by_class.pop((OTHER_MISTAKEN,), None)
        if (OTHER,) in by_class and figure.name not in _EXACT_WHEN_POOLED:
            by_class[OTHER,] = np.full(len(view.series), np.nan)
        return by_class

    return replace(
        figure,
        compute=each_class if figure.by else figure.compute,
        rests_on=Fact.DECISIONS if exact else Fact.DECISIONS | Fact.CLASSES,
        per_segment=figure.name in ("accuracy", "macro_f1"),
    )


MULTICLASS.figures |= {name: _adopted(figure) for name, figure in PER_CLASS.figures.items()}
