"""Takes from a source's files the rows that are new, and says when they became known."""

import zlib
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from monitor.arrays import Bools, Hashes, Ints, mix
from monitor.config.settings import Config
from monitor.engine.clocks import latest_of, time_of
from monitor.engine.label_rows import ONE_EXPORT, KnownRows, News, compare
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
_BACKDATED_SHARE = 0.1


class _Revised(NamedTuple):
    rows: Labels
    replaces: Bools


class LabelFiles:
    """A row is known by what it says, and not by its file or its place. It is remembered for
    `retention` after a new file last had it."""

    def __init__(
        self, state: dict[str, SourceFiles], store: FingerprintStore, config: Config
    ) -> None:
        self.state, self._store, self._config = state, store, config
        self.faults: dict[str, tuple[str, ...] | None] = {}
        """By source: why files cannot be read. None while some are yet to be tried."""
        self._changed: dict[str, KnownRows] = {}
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
        labels = [batch.labels for batch in file.batches if batch.labels]
        others: list[Labels | Rejects] = []
        for batch in file.batches:
            others += [*batch.passed_over, *batch.rejects]
        if not (labels or others):
            return []
        hashes = [*map(_fingerprints_both_ways, labels), *map(_fingerprints_of_others, others)]
        both_ways = np.hstack(hashes)
        # An old export that is copied again must not pass for the newest.
        if own.digests.get(file.name) == (digest := int(both_ways[0].sum())):
            return []
        own.digests[file.name] = digest
        news = self._compare(file, both_ways, wall)
        edges = np.cumsum([0, *(part.shape[1] for part in hashes)])
        places = map(slice, edges, edges[1:])
        own.revisions += bool(news.replaces.any())

        def new(rows: list[R]) -> list[R]:
            return [kept for part in rows if (kept := part.take(news.is_new[next(places)]))]

        def revised(part: Labels, place: slice) -> _Revised:
            """The ledger ranks by time, so a revision goes past its second, by a microsecond for
            each. A fraud that is sent beside its opposite wins as ever, also over a revision."""
            wins = news.replaces[place] | news.is_disputed[place] & part.fraud
            time = np.where(wins, (part.time // SECOND + 1) * SECOND - 1 + own.revisions, part.time)
            is_new = news.is_new[place]
            return _Revised(replace(part, time=time).take(is_new), news.replaces[place][is_new])

        parts = [kept for part in labels if (kept := revised(part, next(places))).rows]
        rest = [Batch(passed_over=new(b.passed_over), rejects=new(b.rejects)) for b in file.batches]
        return [*(Batch(labels=part) for part in _as_known(own, parts, file)), *rest]

    def looked(self, look: Look) -> None:
        own = self.state[look.source]
        own.versions, self.faults[look.source] = look.read, look.faults
        own.digests = {name: own.digests[name] for name in own.digests.keys() & look.read.keys()}

    def flush(self) -> None:
        for source, arrays in self._changed.items():
            self._store[_key(source)] = np.concatenate(arrays)
        self._changed = {}

    def _compare(self, file: Delivery, hashes: Hashes, wall: int) -> News:
        own, known = self.state[file.source], KnownRows(*np.zeros((4, 0), np.uint64))
        if own.has_rows:
            stored = self._changed.get(file.source) or np.split(self._store[_key(file.source)], 4)
            known = KnownRows(*stored)
        said, opposite = hashes
        name = zlib.crc32(file.name.encode(errors="backslashreplace"))
        news = compare(known, said, opposite, name, max(file.came, 0), wall)
        kept = news.known.seen > max(wall - self._config.retention, 0)
        own.has_rows, self._changed[file.source] = True, news.known.take(kept)
        return news


def _key(source: str) -> int:
    """The fingerprints of predictions are stored under positive numbers."""
    return -1 - zlib.crc32(source.encode())


def _fingerprints(said: Hashes, time: Ints) -> Hashes:
    """Times are cut to the second, as an export in another format may."""
    return mix(mix(said) ^ (time // SECOND).view(np.uint64))


def _fingerprints_both_ways(rows: Labels) -> Hashes:
    """As they are, and with the other verdict. Undated ones need no help to follow each other."""
    ids = hash_ids(rows.id)
    said, opposite = (_fingerprints(ids + own, rows.time) for own in (rows.fraud, ~rows.fraud))
    return np.array([said, opposite * (rows.time > UNDATED)])


def _fingerprints_of_others(rows: Labels | Rejects) -> Hashes:
    """Rows that do not count are nobody's opposite."""
    if isinstance(rows, Rejects):
        said = np.full(len(rows), zlib.crc32(rows.reason.encode()), np.uint64)
    else:
        said = mix(hash_ids(rows.id))
    return np.array([_fingerprints(said + rows.fraud, rows.time), np.zeros_like(said)])


def _as_known(own: SourceFiles, parts: list[_Revised], file: Delivery) -> list[Labels]:
    if not parts:
        return []
    stated = np.concatenate([part.rows.time for part in parts])
    backdated, until = _is_backdated(stated, own, file), time_of(latest_of(stated))
    if until == UNDATED:
        until = own.undated_until = max(own.undated_until, file.came)
    by_hour = {each[1] // HOUR: each for each in [*own.deliveries, (file.came, until)]}
    own.deliveries = [by_hour[hour] for hour in sorted(by_hour)][-_DELIVERIES_KEPT:]

    def known(part: Labels, replaces: Bools) -> Labels:
        """A revision is no older than the export that brought it."""
        earliest = file.came if backdated else np.where(replaces, until, UNDATED)
        facts = {"stated_time": from_numpy(part.time, part.time > UNDATED)}
        return replace(part, time=np.maximum(part.time, earliest), facts=part.facts | facts)

    return [known(*part) for part in parts]


def _is_backdated(stated: Ints, own: SourceFiles, file: Delivery) -> bool:
    """Whether rows became known only when their file came: they have no time, one that an earlier
    export had passed, or one days before the file's date. Files with no date that came together
    with the first, and those that span over a month, are history."""
    latest = time_of(latest_of(stated))
    earlier = [until for came, until in own.deliveries if came < file.came - ONE_EXPORT]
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
