"""Takes from a source's files the rows that are new, and says when they became known."""

import zlib
from dataclasses import replace
from typing import TypeVar

import numpy as np

from monitor.arrays import Bools, Hashes, Ints, mix, ranks_among_equals
from monitor.config.settings import Config
from monitor.engine.clocks import latest_of, time_of
from monitor.engine.overlap import FingerprintStore
from monitor.events.batch import Batch, Labels, Rejects
from monitor.events.buffers import from_numpy
from monitor.events.deliveries import Delivery, Look
from monitor.events.facts import reading
from monitor.events.fingerprints import hash_ids
from monitor.events.progress import SourceProgress
from monitor.state.schema import SourceFiles
from monitor.time import DAY, HOUR, SECOND, UNDATED

R = TypeVar("R", Labels, Rejects)

_DELIVERIES_KEPT = 20
_ONE_EXPORT = 12 * HOUR
"""Files that came within this time may be parts of one."""
_BACKDATED_SHARE = 0.1


class LabelFiles:
    """A row is known by what it says, and not by its file or its place. It is remembered for
    `retention` after a new file last had it."""

    def __init__(
        self, state: dict[str, SourceFiles], store: FingerprintStore, config: Config
    ) -> None:
        self.state, self._store, self._config = state, store, config
        self.faults: dict[str, tuple[str, ...] | None] = {}
        """By source: why files cannot be read. None while some are yet to be tried."""
        self._changed: dict[str, tuple[Hashes, Hashes]] = {}
        """By source: fingerprints, and when each was last seen."""
        readings = {n: reading(config, n) for n, own in config.label_sources.items() if own.path}
        for name in [name for name in state if state[name].reading != readings.get(name)]:
            del state[name]
        state |= {name: SourceFiles(readings[name]) for name in readings.keys() - state.keys()}

    def progress(self) -> dict[str, SourceProgress]:
        return {
            name: SourceProgress(own.undated_until, _stride(own), self.faults.get(name, ()))
            for name, own in self.state.items()
        }

    def news(self, file: Delivery, wall: int) -> list[Batch]:
        own = self.state[file.source]
        own.versions[file.name] = file.version
        parts = [part for batch in file.batches for part in _parts(batch)]
        if not parts:
            return []
        is_new = self._remember(file.source, [*map(_fingerprints, parts)], wall)
        masks = iter(np.split(is_new, np.cumsum([*map(len, parts)])))

        def new(rows: list[R]) -> list[R]:
            return [kept for part in rows if (kept := part.take(next(masks)))]

        labels, others = list[Labels](), []
        for batch in file.batches:
            labels += new([batch.labels] if batch.labels else [])
            others.append(Batch(passed_over=new(batch.passed_over), rejects=new(batch.rejects)))
        return [*(Batch(labels=part) for part in _as_known(own, labels, file)), *others]

    def looked(self, look: Look) -> None:
        self.state[look.source].versions, self.faults[look.source] = look.read, look.faults

    def flush(self) -> None:
        for source, arrays in self._changed.items():
            self._store[_key(source)] = np.concatenate(arrays)
        self._changed = {}

    def _remember(self, source: str, parts: list[Hashes], wall: int) -> Bools:
        """Which rows are new. The second of two equal rows in one file is a row of its own."""
        hashes = np.concatenate(parts)
        order = np.argsort(hashes, kind="stable")
        hashes[order] += ranks_among_equals(hashes[order]).astype(np.uint64)
        own, known, seen = self.state[source], hashes[:0], hashes[:0]
        if own.has_rows:
            known, seen = self._changed.get(source) or np.split(self._store[_key(source)], 2)
        own.has_rows = True
        kept = (seen > max(wall - self._config.retention, 0)) & ~np.isin(known, hashes)
        now = np.full(len(hashes), wall, np.uint64)
        self._changed[source] = np.r_[known[kept], hashes], np.r_[seen[kept], now]
        return ~np.isin(hashes, known)


def _key(source: str) -> int:
    """The fingerprints of predictions are stored under positive numbers."""
    return -1 - zlib.crc32(source.encode())


def _parts(batch: Batch) -> list[Labels | Rejects]:
    return [*([batch.labels] if batch.labels else []), *batch.passed_over, *batch.rejects]


def _fingerprints(rows: Labels | Rejects) -> Hashes:
    """Times are cut to the second, as an export in another format may."""
    if isinstance(rows, Rejects):
        said = np.full(len(rows), zlib.crc32(rows.reason.encode()), np.uint64)
    else:
        said = hash_ids(rows.id)
    return mix(mix(said + rows.fraud) ^ (rows.time // SECOND).view(np.uint64))


def _as_known(own: SourceFiles, parts: list[Labels], file: Delivery) -> list[Labels]:
    if not parts:
        return parts
    stated = np.concatenate([part.time for part in parts])
    backdated, until = _is_backdated(stated, own, file), time_of(latest_of(stated))
    if until == UNDATED:
        until = own.undated_until = max(own.undated_until, file.came)
    by_hour = {each[1] // HOUR: each for each in [*own.deliveries, (file.came, until)]}
    own.deliveries = [by_hour[hour] for hour in sorted(by_hour)][-_DELIVERIES_KEPT:]

    def known(part: Labels) -> Labels:
        facts = {"stated_time": from_numpy(part.time, part.time > UNDATED)}
        return replace(part, time=np.maximum(part.time, file.came), facts=part.facts | facts)

    return [*map(known, parts)] if backdated else parts


def _is_backdated(stated: Ints, own: SourceFiles, file: Delivery) -> bool:
    """Whether rows became known only when their file came: they have no time, one that an earlier
    export had passed, or one days before the file's date. Files with no date that came together
    with the first, and those that span over a month, are history."""
    latest = time_of(latest_of(stated))
    earlier = [until for came, until in own.deliveries if came < file.came - _ONE_EXPORT]
    if latest == UNDATED:
        return bool(earlier) or file.is_dated
    if file.is_dated and latest < file.came - 2 * DAY and latest - stated.min() < 35 * DAY:
        return True
    passed = max(earlier, default=UNDATED)
    return latest > passed and float(np.mean(stated <= passed)) > _BACKDATED_SHARE


def _stride(own: SourceFiles) -> int:
    """How far a delivery takes the source. One long stride among many was an outage."""
    strides = np.sort(np.diff([until for _, until in own.deliveries]))
    return int(strides[-2 if len(strides) > 4 else -1]) if len(strides) else 0
