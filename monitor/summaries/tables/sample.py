"""A bounded, weighted sample of a model's (prediction, actual) pairs.

A pair's priority comes from its content and the lowest are kept, so samples merge, and the same
events give the same sample in any order.
"""

import numpy as np

from monitor.arrays import Floats, group_rows, mix, ranks_among_equals
from monitor.events.batch import RegressionEvents
from monitor.summaries.declare import windowed
from monitor.summaries.source import Source
from monitor.summaries.table import Table, series_of

SAMPLE_SIZE = 500


def compact(table: Table) -> Table:
    if not table:
        return table
    sample = group_rows(list(table.keys.values())).of_row
    order = np.argsort(table["priority"])
    order = order[np.argsort(sample[order], kind="stable")]
    return table.take(order[ranks_among_equals(sample[order]) < SAMPLE_SIZE])


def _uniform(events: RegressionEvents) -> Floats:
    """A number between 0 and 1 for each event, made from its bits."""
    state = np.zeros(len(events), np.uint64)
    for column in (events.prediction, events.actual, events.time):
        state = mix(state + np.ascontiguousarray(column).view(np.uint64) + 1)
    return ((state >> 12) + 0.5) / 2.0**52


@windowed((), ("priority", "prediction", "actual"), compact=compact)
def sample(source: Source) -> Table:
    if not (events := source.batch.regression):
        return Table()
    bucket = source.bucket(events.time)
    counted = ~np.isnan(events.actual) & (events.weight > 0)
    events = events.take(counted)
    series, names = series_of(events)[0]
    # Efraimidis and Spirakis: the lowest of -ln(u) / w are a weighted sample.
    priority = np.log(-np.log(_uniform(events))) - np.log(events.weight)
    pairs = {"priority": priority, "prediction": events.prediction, "actual": events.actual}
    return compact(Table({"series": series, "bucket": bucket[counted]}, pairs, {"series": names}))
