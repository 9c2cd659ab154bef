"""Hashes of ids, and what tells one prediction from another where its id is not kept."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats, Hashes, Ints, mix
from monitor.config.settings import Config
from monitor.events.buffers import contents, sizes
from monitor.events.columns import Columns
from monitor.events.fields import spare_ids
from monitor.events.reader import ColumnReader
from monitor.events.values import as_bytes
from monitor.limits import MAX_NAME_LENGTH

NO_FINGERPRINT = 2**40
"""Above all others, which are too short to give an id away."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def hash_ids(ids: pa.Array) -> Hashes:
    """Folds in eight bytes of every id at a time. Its results are stored, so it can never change.

    >>> [hex(value) for value in hash_ids(pa.array(["17", "a longer id, café"]))]
    ['0x308c69c78f66d667', '0xa2e3ee31b627621c']
    """
    data, edges = contents(ids.cast(pa.large_binary()))
    text = b"".join([data.data, bytes(8)])
    word_at: Hashes = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    starts, lengths = edges[:-1], np.diff(edges)
    hashes = lengths.astype(np.uint64) * _GOLDEN
    shortest = lengths.min()
    for done in range(0, lengths.max(), 8):
        rows = slice(None) if done < shortest else np.flatnonzero(lengths > done)
        words = word_at[starts[rows] + done]
        if done + 8 > shortest:
            words &= _LOW_BYTES[np.minimum(lengths[rows] - done, 8)]
        words ^= hashes[rows]
        hashes[rows] = mix(words)
    return hashes


def fingerprints(reader: ColumnReader, score: Floats, time: Ints) -> Ints | None:
    config, values = reader.config, reader.columns.values
    if not (name := next((name for name in spare_ids(config) if name in values), None)):
        return None
    ids = as_bytes(values[name])
    if (lengths := sizes(ids)).max() > MAX_NAME_LENGTH:
        ids = pc.binary_slice(ids, 0, MAX_NAME_LENGTH)
    hashes = hash_ids(ids)
    if "id" not in config.fields.model_fields_set:
        # It may be a customer's, or a row number. So the score must be the same too, and the
        # time where scores are so round that chance would see to that.
        hashes ^= mix(score.view(np.uint64) + _GOLDEN)
        if config.fields.timestamp in values:
            hashes += mix(time.astype(np.uint64) * ~(abs(score.round(4) - score) > 0))
    return np.where(lengths > 0, (hashes >> 24).view(np.int64), NO_FINGERPRINT)


def seem_to_repeat(columns: Columns, config: Config) -> bool:
    """Whether the first rows of a large input make it worth reading the ids of all."""
    reader = ColumnReader(columns, config)
    score = reader.parsed(config.fields.score).values
    found = fingerprints(reader, score, np.zeros(len(score), np.int64)) if len(score) else None
    return found is not None and 0 in np.diff(np.sort(found[found != NO_FINGERPRINT]))
