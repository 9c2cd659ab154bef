"""How far event time has come, in each partition and as a whole. No few messages can move it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Config
from monitor.events.batch import NO_OFFSET, Batch, BinaryEvents, Rows, Truth
from monitor.events.messages import topic_of
from monitor.events.progress import Position
from monitor.limits import QUORUM
from monitor.state.schema import Clocks, Times
from monitor.time import MINUTE, UNDATED

_KEPT = 4 * QUORUM
_UNUSUAL_GAP = 8
"""Times the longest of the gaps before it. Random arrivals have one in about 600,000."""


def time_of(times: Times) -> int:
    """The latest time, unless fewer than a quorum lie beyond an unusual gap.

    >>> minutes = [n * MINUTE for n in range(20)]
    >>> [time_of(minutes + [900 * MINUTE] * more) // MINUTE for more in (0, 1, QUORUM)]
    [19, 19, 900]
    """
    if len(times) < 2 * QUORUM:
        return times[-1] if times else UNDATED
    usual = 0
    for index, (time, later) in enumerate(pairwise(times)):
        if index >= len(times) - QUORUM and later - time > max(_UNUSUAL_GAP * usual, MINUTE):
            return time
        usual = max(usual, later - time)
    return times[-1]


def start_of(negated: Times) -> int:
    """The earliest time, by the same rule."""
    return -time_of(negated) if negated else UNDATED


def merged_times(many: Iterable[Times]) -> Times:
    return sorted(chain(*many))[-_KEPT:]


def clocks_of(batch: Batch) -> Clocks:
    clocks, known = Clocks(), []
    for events in batch.predictions.values():
        events = events.take((events.offset != NO_OFFSET) & np.full(len(events), events.own_time))
        times = _votes(events)
        latest = {name: latest_of(times[rows]) for name, rows in by_partition(events)}
        own = Clocks(merged_times(latest.values()), _earliest(times))
        own.predictions, own.models = latest, events.periods()
        merge_clocks(clocks, own)
    if labels := batch.labels:
        labels = replace(labels, time=_votes(labels))
        clocks.labels = {name: latest_of(labels.time[rows]) for name, rows in by_partition(labels)}
        clocks.sources = {name: latest_of(times) for name, times in labels.times_by_source()}
        known.append(labels.time)
    elif (binary := batch.binary) and binary.offset[0] != NO_OFFSET:
        known.append(binary.label_time[binary.truth <= Truth.FRAUD])
    clocks.earliest_label = merged_times(map(_earliest, known))
    return clocks


def merge_clocks(own: Clocks, other: Clocks) -> None:
    _take_out(other.wrong.get("predictions", {}), own.predictions, [own.latest])
    _take_out(other.wrong.get("labels", {}), own.labels, own.sources.values())
    own.latest = merged_times([own.latest, other.latest])
    own.earliest = merged_times([own.earliest, other.earliest])
    own.earliest_label = merged_times([own.earliest_label, other.earliest_label])
    for mine, theirs in (
        (own.predictions, other.predictions),
        (own.labels, other.labels),
        (own.sources, other.sources),
    ):
        mine |= {name: merged_times([times, mine.get(name, [])]) for name, times in theirs.items()}
    for model, period in other.models.items():
        times = (*period, *own.models.get(model, ()))
        own.models[model] = min(times), max(times)


def _take_out(
    wrong: Mapping[str, Times], by_partition: Mapping[str, Times], joint: Collection[Times]
) -> None:
    for name, taken_back in wrong.items():
        for times in (by_partition.get(name, []), *joint):
            times[:] = [time for time in times if time not in taken_back]


def watermark(clocks: Clocks, positions: Mapping[str, Position], topics: Collection[str]) -> int:
    """A partition with lag holds it back. An idle one does not."""
    behind = (_time_in(name, clocks.predictions, clocks) for name in _lagging(positions, topics))
    return min(behind, default=time_of(clocks.latest))


def source_watermark(
    clocks: Clocks, positions: Mapping[str, Position] | None, config: Config, source: str
) -> int | None:
    """None with no label at all. A silent topic holds it back too, so that a stalled feed never
    turns into good news."""
    topics, feed = config.label_sources[source].topics, config.labels
    times = clocks.sources.get(source)
    if config.sole_source and clocks.labels:
        times = merged_times(clocks.labels.values())
    if times is None or positions is None:
        return None if times is None else time_of(times)
    by_topic = [
        time_of(merged_times(own for name, own in clocks.labels.items() if topic_of(name) == topic))
        for topic in topics
    ]
    if feed and not feed.sources.get(source, feed).topics:
        # Nobody has said that each of the predictions' topics has labels.
        by_topic = [time for time in by_topic if time > UNDATED]
    behind = [_time_in(name, clocks.labels, clocks) for name in _lagging(positions, topics)]
    return min([time_of(times), *by_topic, *behind])


def with_arrival_times(events: BinaryEvents, before: Mapping[str, Times]) -> BinaryEvents:
    """On a topic joined upstream, a truth became known no sooner than a quorum of the events
    before it in its partition were made."""
    arrived, own = events.time.copy(), _votes(events)
    for name, rows in by_partition(events):
        earlier = before.get(name, [])[-QUORUM:]
        times = np.concatenate([[UNDATED], np.array(earlier, np.int64), own[rows]])
        reached = np.maximum.accumulate(times)
        for _ in range(QUORUM - 1):  # From the n-th latest time so far to the one after it.
            reached[1:] = np.maximum.accumulate(np.minimum(times[1:], reached[:-1]))
        arrived[rows] = np.maximum(events.time[rows], reached[1 + len(earlier) :])
    return replace(events, label_time=arrived)


def _votes(rows: Rows) -> Ints:
    """The times that can move a clock, and UNDATED for the others. A message has one vote,
    however many items or models it holds."""
    first = np.ones(len(rows), bool)
    first[1:] = (rows.offset[1:] != rows.offset[:-1]) | (rows.time[1:] != rows.time[:-1])
    first[1:] |= rows.partition.codes[1:] != rows.partition.codes[:-1]
    first &= np.full(len(rows), rows.own_time)
    return rows.time if first.all() else np.where(first, rows.time, UNDATED)


def by_partition(rows: Rows) -> Iterator[tuple[str, Ints | slice]]:
    codes, names = rows.partition.codes, rows.partition.names
    if len(names) == 1:
        yield from [(names[0], slice(None))] if len(codes) else []
        return
    # A fetch has its partitions one after the other, and then nothing need be copied.
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes, np.arange(len(names) + 1), sorter=order).tolist()
    for name, (start, end) in zip(names, pairwise(edges), strict=True):
        if start < end:
            yield name, slice(start, end) if order is None else order[start:end]


def latest_of(times: Ints) -> Times:
    if len(times) > _KEPT:
        # Times mostly rise or fall, so one of the ends rules out nearly all.
        least = max(times[:_KEPT].min(), times[-_KEPT:].min())
        times = np.partition(np.append(times[times > least], [least] * _KEPT), -_KEPT)[-_KEPT:]
    return sorted(time for time in times.tolist() if time > UNDATED)


def _earliest(times: Ints) -> Times:
    return latest_of(-(times if times.min(initial=0) > UNDATED else times[times > UNDATED]))


def _time_in(partition: str, own: dict[str, Times], clocks: Clocks) -> int:
    """On a topic with both kinds, a partition may have held only the other kind so far."""
    other = clocks.predictions.get(partition, clocks.labels.get(partition, []))
    return time_of(own.get(partition, other))


def _lagging(positions: Mapping[str, Position], topics: Collection[str]) -> list[str]:
    return [name for name, at in positions.items() if at.lag != 0 and topic_of(name) in topics]
