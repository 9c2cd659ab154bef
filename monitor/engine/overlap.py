"""Keeps backfilled files and the topic from counting an event twice, where no id can.

An event is known by a fingerprint of its model, its second and its score, to as many decimals as
were first seen. Each stored fingerprint cancels one event, so equal events keep their number.
"""

import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Protocol

import numpy as np

from monitor.arrays import Array, Bools, Floats, Hashes, Ints, mix, ranks_among_equals
from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.batch import Batch, BinaryEvents, Events, RegressionEvents, Text
from monitor.state.schema import Counted, FingerprintSet, Period
from monitor.time import HOUR, SECOND, UNDATED, format_time

TOPIC_FINGERPRINTS = 1_000_000
"""A backfill mostly overlaps the start of a topic. To keep more would slow its intake for ever."""

_LARGEST_SET, _SMALL_SET = 2**20, 2**16
_MOST_BY_CHANCE = 0.01
_ROUNDED = range(2, 8)
"""Decimals. Fewer are a model's own steps, and a narrow float has no more."""
_SAMPLE, _VARIED = 1000, 20


class FingerprintStore(Protocol):
    """Sorted arrays by number. A dict will do."""

    def __getitem__(self, number: int, /) -> Hashes: ...
    def __setitem__(self, number: int, fingerprints: Hashes, /) -> None: ...


class Overlap:
    """One process reads either the topic or files."""

    def __init__(self, counted: Counted, store: FingerprintStore, config: Config) -> None:
        self._counted, self._store, self._config = counted, store, config
        self._load: Callable[[int], Hashes] = lru_cache(8)(store.__getitem__)
        self._earlier = list(counted.sets)
        self._met_by_files: dict[int, Array] = {}
        self._new: list[tuple[Hashes, Ints]] = []
        self._from_topic, self._decimals = False, 0

    def new_on_topic(self, batch: Batch, clock: int) -> Batch:
        counted, self._from_topic = self._counted, True
        kept = sum(own.size for own in counted.sets.values() if own.from_topic) + self._unflushed
        if counted.topic_until is None and kept >= TOPIC_FINGERPRINTS:
            counted.topic_until = clock

        def new(_task: str, events: Events) -> Events:
            if self._has_ids(events):
                return events
            events = events.take(~self._meet(events) & ~_in_periods(events, counted.backfilled))
            if counted.topic_until is None:
                self._remember(events)
            else:
                early = events.time < counted.topic_until
                self._remember(events.take(early))
                self.note_streamed(events.take(~early).periods())
            return events

        return batch.with_predictions(new)

    def new_in_files(self, batch: Batch, topic_start: int, clock: int) -> Batch:
        """Raises InputError where it cannot be known whether an event has been counted."""
        self._from_topic = False
        unknown = {model: list(own) for model, own in self._counted.backfilled.items()}
        for model, (first, last) in self._counted.streamed.items():
            unknown.setdefault(model, []).append((max(first, topic_start), min(last, clock)))

        def new(_task: str, events: Events) -> Events:
            if (events.time == UNDATED).any():
                raise InputError(
                    "A backfill needs timestamps, to tell its events from the topic's. Nothing was "
                    "saved. Name their column with --set fields.timestamp=NAME"
                )
            if self._has_ids(events):
                return events
            unsure, met = _in_periods(events, unknown), self._meet(events)
            # Where events are so alike that they would match a second later too, none is certain.
            if self._meet(events.take(met), shift=SECOND).sum() > _MOST_BY_CHANCE * len(events):
                unsure |= met
            unsure |= ~met & self._among_finer(events)
            if unsure.any():
                raise _cannot_tell(events.take(unsure))
            self._remember(events := events.take(~met))
            return events

        return batch.with_predictions(new)

    def may_be_backfilled(self, periods: Mapping[str, Period]) -> bool:
        files = [own.period for own in self._counted.sets.values() if not own.from_topic]
        return any(
            first <= end and start <= last
            for model, (first, last) in periods.items()
            for start, end in (*files, *self._counted.backfilled.get(model, ()))
        )

    def note_streamed(self, periods: Mapping[str, Period]) -> None:
        for model, period in periods.items():
            times = (*period, *self._counted.streamed.get(model, ()))
            self._counted.streamed[model] = min(times), max(times)

    def flush(self) -> None:
        if not self._new:
            return
        sets, number = self._counted.sets, len(self._counted.sets)
        last = sets.get(number - 1)
        if self._from_topic and last and last.from_topic and last.size < _SMALL_SET:
            number -= 1
            self._new.append((self._store[number], np.array(last.period)))
            self._decimals = max(self._decimals, last.decimals)
        fingerprints, times = (np.concatenate(part) for part in zip(*self._new, strict=True))
        self._store[number], self._new = np.sort(fingerprints), []
        period = (
            int(times.min()) // SECOND * SECOND,
            int(times.max()) // SECOND * SECOND + SECOND - 1,
        )
        sets[number] = FingerprintSet(period, len(fingerprints), self._from_topic)
        sets[number].decimals, self._decimals = self._decimals, 0

    @property
    def _unflushed(self) -> int:
        return sum(len(fingerprints) for fingerprints, _ in self._new)

    def _has_ids(self, events: Events) -> bool:
        """The ledger tells a repeat by its id."""
        return self._config.labels is not None and isinstance(events, BinaryEvents)

    def _remember(self, events: Events) -> None:
        if events:
            self._decimals = max(self._decimals, _decimals(_values(events)[:_SAMPLE]))
            self._new.append(
                (_fingerprints(events), np.array([events.time.min(), events.time.max()]))
            )
        if self._unflushed >= _LARGEST_SET:
            self.flush()

    def _among_finer(self, events: Events) -> Bools:
        """Where the events' scores were rounded, those in a period that was counted with more
        decimals. Their fingerprints cannot match."""
        values, within = _values(events)[:_SAMPLE], np.zeros(len(events), bool)
        if (decimals := _decimals(values)) in _ROUNDED and len(np.unique(values)) >= _VARIED:
            for own in map(self._counted.sets.__getitem__, self._earlier):
                first, last = own.period
                within |= (own.decimals > decimals) & (first <= events.time) & (events.time <= last)
        return within

    def _meet(self, events: Events, shift: int = 0) -> Bools:
        """The events that have a stored fingerprint. Unless shifted, they use it up."""
        found = np.zeros(len(events), bool)
        for number in self._earlier:
            own = self._counted.sets[number]
            if own.from_topic and self._from_topic:
                continue
            (first, last), times = own.period, events.time
            if not len(rows := np.flatnonzero(~found & (first <= times) & (times <= last))):
                continue
            bits = own.met if self._from_topic else self._met_by_files.get(number, own.met[:0])
            met = np.zeros(own.size, np.uint8) if shift or not len(bits) else np.unpackbits(bits)
            wanted = _fingerprints(events.take(rows), shift, own.decimals)
            places = _unmet_places(self._load(number), met, wanted)
            found[rows[places >= 0]] = met[places[places >= 0]] = True
            if self._from_topic:
                own.met = np.packbits(met)
            elif not shift:
                self._met_by_files[number] = np.packbits(met)
        return found


def _values(events: Events) -> Floats:
    if isinstance(events, BinaryEvents):
        return np.where(np.isnan(events.score), events.flagged, events.score)
    return events.prediction if isinstance(events, RegressionEvents) else 0 * events.weight


def _decimals(values: Floats) -> int:
    enough = (n for n in range(_ROUNDED.stop) if np.array_equal(values.round(n), values))
    return next(enough, _ROUNDED.stop)


def _fingerprints(events: Events, shift: int = 0, decimals: int = 0) -> Hashes:
    value = _values(events).round(decimals) if decimals in _ROUNDED else _values(events)
    # Exports often narrow their floats.
    bits = value.clip(-3e38, 3e38).astype(np.float32).view(np.uint32).astype(np.uint64)
    second = ((events.time + shift) // SECOND).astype(np.uint64)
    return mix(np.bitwise_xor(mix(second * np.uint64(2**32) + bits), _hashes(events.model)))


def _hashes(text: Text) -> Hashes:
    hashes: Hashes = np.array([zlib.crc32(name.encode()) for name in text.names], np.uint64)
    return hashes[text.codes]


def _unmet_places(stored: Hashes, met: Array, wanted: Hashes) -> Ints:
    """For each wanted fingerprint a place of its own among the stored ones, or -1."""
    order = np.argsort(wanted, kind="stable")
    wanted = wanted[order]
    left, right = (np.searchsorted(stored, wanted, side) for side in ("left", "right"))
    used = np.r_[0, np.cumsum(met, dtype=np.int32)]
    place = left + used[right] - used[left] + ranks_among_equals(wanted)
    places = np.empty(len(wanted), np.intp)
    places[order] = np.where(place < right, place, -1)
    return places


def _in_periods(events: Events, periods: Mapping[str, list[Period]]) -> Bools:
    within = np.zeros(len(events), bool)
    for code, model in enumerate(events.model.names):
        for first, last in periods.get(model, ()):
            rows = (events.model.codes == code) & (first <= events.time) & (events.time <= last)
            if isinstance(events, BinaryEvents):
                # A fraud that reaches the topic late was in no file that was written before.
                rows &= events.label_time <= np.maximum(periods[model][-1][1], events.time + HOUR)
            within |= rows
    return within


def _cannot_tell(events: Events) -> InputError:
    first = events.take(np.array([events.time.argmin()]))
    file, time = first.partition.names[first.partition.codes[0]], format_time(int(first.time[0]))
    return InputError(
        f"{file} has events from {time} on that may have been counted already, and nothing tells "
        f"them from new ones. Nothing was saved. Load only what is older, with --to {time}, or "
        "load all files of that period in one backfill into a new state_dir, before the topic. If "
        "the scores were rounded, export them as they are."
    )
