"""A label that is read again under other settings withdraws its earlier reading."""

import numpy as np
import pyarrow as pa

from monitor.arrays import Bools, Hashes, Ints, mix
from monitor.config.settings import OWN, Config
from monitor.events.batch import NO_OFFSET
from monitor.events.facts import reading
from monitor.events.fingerprints import hash_ids
from monitor.events.messages import topic_of
from monitor.labels.ledger.files import NO_ROWS, LedgerFiles
from monitor.labels.ledger.hashes import IdSet
from monitor.labels.ledger.manifest import LedgerFile
from monitor.labels.ledger.rows import column, known, text
from monitor.time import UNDATED

VOID = "passed over"
"""The reading of a row that a filter has left out."""
_BY_ID = -2
"""Which of `_keys` is made of the partition and the id."""


def present_readings(config: Config) -> set[str]:
    return {VOID, *(reading(config, source) for source in (*config.label_sources, OWN))}


def stale_labels(file: LedgerFile, present: set[str]) -> int:
    return sum(count for name, count in file.readings.items() if name not in present)


def withdrawn_rows(labels: LedgerFiles, new: LedgerFiles, config: Config) -> Ints:
    """The rows of an earlier reading that `new` has read again, and those of `new` that were
    passed over, which are there for no other purpose."""
    present = present_readings(config)
    if not new or not any(
        stale_labels(file, present) or VOID in file.readings for file in labels.files
    ):
        return NO_ROWS
    tables = map(new.folder.read, new.files)
    again = IdSet(np.hstack([_keys(t, config)[:, ~_stale(t, present)].ravel() for t in tables]))
    rows = [NO_ROWS]
    for file, start in zip(labels.files, labels.starts, strict=False):
        if stale_labels(file, present) or VOID in file.readings:
            table = labels.folder.read(file)
            keys = _keys(table, config)
            # In one partition, an id tells the message only where no offset was kept.
            keys[_BY_ID, column(table, "offset") != NO_OFFSET] = 0
            held = again.holds(keys.ravel()).reshape(keys.shape).any(axis=0)
            rows.append(
                start + np.flatnonzero((held & _stale(table, present)) | ~known(table, "fraud"))
            )
    return np.concatenate(rows)


def _stale(labels: pa.Table, present: set[str]) -> Bools:
    readings = text(labels, "reading")
    stale: Bools = np.array([name not in present for name in readings.names])[readings.codes]
    return stale


def _keys(labels: pa.Table, config: Config) -> Hashes:
    """Any one of them tells the same message; 0 tells nothing. An offset in a topic is enough. A
    file may have been replaced, so its row must keep its time or its id. With no offset, the id.
    So too in a source of files, which may have been exported again in any order."""
    partitions, time = text(labels, "partition"), column(labels, "stated_time")
    offset, ids = column(labels, "offset"), column(labels, "hash")
    topics = (*config.label_topics, *config.kafka.topics)
    on_topic = np.array([topic_of(name) in topics for name in partitions.names])[partitions.codes]
    partition = hash_ids(labels["partition"].combine_chunks())
    place = mix(partition + offset.view(np.uint64)) * (offset != NO_OFFSET)
    with_time = mix(place ^ time.view(np.uint64)) * (time != UNDATED)
    by_place = np.array([place * on_topic, with_time, mix(place ^ ids)]) * (place != 0)
    source, sources = text(labels, "source"), config.label_sources
    watched = np.array([bool(n in sources and sources[n].path) for n in source.names])[source.codes]
    in_source = mix(hash_ids(labels["source"].combine_chunks()) ^ ids) * watched
    return np.vstack([by_place, mix(partition ^ ids), in_source])
