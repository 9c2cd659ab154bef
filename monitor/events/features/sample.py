"""Reads the inputs of the few events that will be kept, and of the others only whether they vary.
Which are kept follows from the events alone, so every batching and every replay keeps the same."""

from collections.abc import Container, Iterator
from itertools import compress, islice

import numpy as np

from monitor.arrays import Bools, Floats, Ints, group_rows, mix, ranks_within
from monitor.config.settings import Config
from monitor.events.batch import BinaryEvents, Events, FeatureSample, RegressionEvents, SoleValues
from monitor.events.buffers import from_numpy
from monitor.events.columns import Columns
from monitor.events.features.codes import VARIED, Encoded, encode, sole_values
from monitor.events.features.paths import in_records, in_table
from monitor.limits import MAX_FEATURES
from monitor.time import DAY, MINUTE

PERIOD = 5 * MINUTE
PER_PERIOD, PER_DAY = 32, 1024
"""The events with the lowest priority are kept: of each period to see a break soon, and of each
day for baselines."""

_INPUT_ROLES = ("amount", "currency")
"""A pattern passes over the fields that have any other role."""
_AT_A_TIME = 4096
"""Events. As Python objects, their inputs take some 50 bytes each."""


def lowest(model: Ints, time: Ints, priority: Ints, span: int, count: Ints | int) -> Bools:
    """The `count` rows of each model and span of time whose priority is lowest."""
    return ranks_within(group_rows([model, time // span]).of_row, priority) < count


def is_kept(model: Ints, time: Ints, priority: Ints) -> Bools:
    rows = model, time, priority
    return lowest(*rows, PERIOD, PER_PERIOD) | lowest(*rows, DAY, PER_DAY)


def read_samples(
    events: Events, rows: Ints, columns: Columns, eligible: Bools | None, config: Config
) -> Iterator[FeatureSample]:
    """`rows` says where the events are in `columns`."""
    if eligible is not None:
        events, rows = events.take(own := np.flatnonzero(eligible[rows])), rows[own]
    score, model, time = _scores(events), events.model.codes, events.time
    # The items of one message share its offset and its time.
    state = mix(events.offset.astype(np.uint64) + 1) + time.astype(np.uint64)
    priority = (mix(mix(state) + np.ascontiguousarray(score).view(np.uint64)) >> 1).view(np.int64)
    is_sampled = is_kept(model, time, priority)
    periods = group_rows([model, time // PERIOD])
    sampled_so_far = periods.sum(is_sampled).cumsum().astype(int)[periods.of_row]
    parts = group_rows([model, sampled_so_far // _AT_A_TIME])
    for part, example in enumerate(parts.example):
        own = np.flatnonzero(parts.of_row == part)
        kept, others = own[is_sampled[own]], own[~is_sampled[own]]
        inputs = _read(columns, rows[kept], config)
        sole = [_by_period(inputs, time[kept])]
        # What varies in the sample need not be read of the other events.
        has_others = np.isin(sole[0].time // PERIOD, time[others] // PERIOD)
        varied = set(compress(inputs.names, (sole[0].codes[has_others] == VARIED).all(axis=0)))
        for start in range(0, len(others), _AT_A_TIME):
            some = others[start : start + _AT_A_TIME]
            sole.append(_by_period(_read(columns, rows[some], config, varied), time[some]))
        yield FeatureSample(
            time=time[kept],
            model=events.model.names[model[example]],
            segments={name: segment[kept] for name, segment in events.segments.items()},
            priority=priority[kept],
            score=score[kept],
            **inputs._asdict(),
            sole_values=sole,
        )


def _scores(events: Events) -> Floats:
    if isinstance(events, BinaryEvents):
        return events.score
    if isinstance(events, RegressionEvents):
        return events.prediction
    return np.full(len(events), np.nan)


def _read(columns: Columns, rows: Ints, config: Config, but: Container[str] = ()) -> Encoded:
    if columns.records:
        found = in_records(columns.records(rows), config.features, but)
    else:
        found = in_table(columns.values, from_numpy(rows), config.features, but)
    fields = (pair for own in (config.fields, *config.fields_by_model.values()) for pair in own)
    roles = {name for role, name in fields if role not in _INPUT_ROLES} - set(config.features)
    wanted = islice((pair for pair in found if pair[0] not in roles), MAX_FEATURES)
    return encode(dict(wanted), len(rows), secret=(config.fields.id, config.fields.entity))


def _by_period(inputs: Encoded, time: Ints) -> SoleValues:
    periods, events = np.unique(time // PERIOD, return_counts=True)
    codes = sole_values(inputs.codes, time // PERIOD)
    return SoleValues(time=periods * PERIOD, events=events, names=inputs.names, codes=codes)
