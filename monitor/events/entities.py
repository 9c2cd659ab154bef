"""Whose event it is, as a number that does not give the card or the account away."""

import numpy as np

from monitor.arrays import Bools, Hashes
from monitor.events.buffers import to_mask
from monitor.events.fingerprints import hash_ids
from monitor.events.reader import ColumnReader

NO_ENTITY = 0

_INITIAL = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)


def read_entity(reader: ColumnReader) -> Hashes | None:
    """Not keyed yet: the pipeline sees to that, since the key is part of its state."""
    if not (name := reader.config.fields.entity):
        return None
    ids = reader.optional_ids(reader.good, name)
    return _usable(hash_ids(ids), to_mask(ids.is_valid()))


def keyed(entities: Hashes, key: bytes) -> Hashes:
    return _usable(siphash(entities, key), entities != NO_ENTITY) if key else entities


def siphash(words: Hashes, key: bytes) -> Hashes:
    """SipHash-1-3 of each word, under a key of 16 bytes. Its results are stored."""
    v = np.repeat((_INITIAL ^ np.frombuffer(key * 2, "<u8"))[:, None], len(words), axis=1)

    def rotate(lane: Hashes, bits: int) -> None:
        wrapped = lane >> 64 - bits
        lane <<= bits
        lane |= wrapped

    def scramble() -> None:
        for a, b, bits in ((0, 1, 13), (2, 3, 16), (2, 1, 17), (0, 3, 21)):
            v[a] += v[b]
            rotate(v[b], bits)
            v[b] ^= v[a]
            if b == 1:
                rotate(v[a], 32)

    for block in (words, np.uint64(8 << 56)):
        v[3] ^= block
        scramble()
        v[0] ^= block
    v[2] ^= 0xFF
    for _ in range(3):
        scramble()
    hashes: Hashes = np.bitwise_xor.reduce(v)
    return hashes


def _usable(hashes: Hashes, present: Bools) -> Hashes:
    """Never NO_ENTITY by chance, and small enough for the signed keys of a table."""
    return (hashes >> 1 | 1) * present
