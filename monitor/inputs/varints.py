"""Zigzag varints, as Kafka, Avro and Confluent's framing write them, for many rows at once."""

import numpy as np

from monitor.arrays import Array, Ints

LOST = 2**60
"""The position of a row that has gone wrong: past every end, whatever is added to it."""


def read_zigzag(data: Array, at: Ints) -> tuple[Ints, Ints]:
    """The number at each position, and the position after it. A read past the end is clipped.

    >>> [a.tolist() for a in read_zigzag(np.array([3, 0x80, 1], np.uint8), np.array([0, 1]))]
    [[-2, 64], [1, 3]]
    """
    byte, after = data.take(at, mode="clip"), at + 1
    # Most have two bytes at most, and narrow numbers are several times as fast.
    value: Array = (byte & 0x7F).astype(np.uint16)
    more = byte > 0x7F
    for shift in range(7, 70, 7):
        if not np.count_nonzero(more):
            break
        byte = data.take(after, mode="clip") * more
        value = value.astype(np.uint64) if shift == 14 else value
        value |= (byte & 0x7F).astype(value.dtype) << shift
        after += more
        more = byte > (0x7F if shift < 63 else 1)
    else:
        after[more] = LOST
    signed = ((value >> 1) ^ -(value & 1)).view(f"i{value.itemsize}")
    return signed.astype(np.int64, copy=False), after
