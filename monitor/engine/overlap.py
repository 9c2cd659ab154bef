"""Keeps backfilled files and the topic from counting the same period twice."""

from collections.abc import Mapping, Sequence

import numpy as np

from monitor.data.events import Batch, Events

Periods = Mapping[str, Sequence[tuple[int, int]]]
"""By model: the first and the last time of each period that has been counted."""


def without_periods(batch: Batch, periods: Periods, before: int) -> Batch:
    """Drops the predictions that are in one of their model's periods, and earlier than `before`."""

    def uncounted(_task: str, events: Events) -> Events:
        counted = np.zeros(len(events), bool)
        for code, model in enumerate(events.model.names):
            for first, last in periods.get(model, ()):
                within = (first <= events.time) & (events.time <= min(last, before - 1))
                counted |= within & (events.model.codes == code)
        return events.take(~counted)

    return batch.with_predictions(uncounted) if periods else batch
