"""Which messages of a topic have their inputs read. Unpacking them costs more than all the rest."""

import numpy as np

from monitor.arrays import Bools, mix
from monitor.events.messages import Messages
from monitor.time import SECOND

_LEAST_SHARE = 1 / 32
"""Reading 100 inputs of so many adds about a third to the cost of a topic."""
_PACE = 5 * SECOND
"""A slower partition has more of them read, about one in this time, which fills the sample."""
_WHOLE_UNTIL = 1000
"""An offset. A new topic shows its inputs at once."""


class Thinning:
    """By offset and time, so that every batching and every replay reads the same. A restart reads
    one more message of each partition at most."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[int, int]] = {}
        """By partition: the offset and the time of the last message."""

    def eligible(self, messages: Messages) -> Bools:
        time, partition = messages.time, messages.partition
        pause = np.diff(time, prepend=0)
        starts = np.flatnonzero(np.diff(partition.codes, prepend=-1))
        for first, end in zip(starts, [*starts[1:], len(time)], strict=True):
            name = partition.names[partition.codes[first]]
            # After a restart or a seek the pause is unknown. Where one message matters, it is long.
            offset, before = self._latest.get(name, (-1, 0))
            pause[first] = time[first] - (before if offset < messages.offset[first] else 0)
            self._latest[name] = messages.offset[end - 1], time[end - 1]
        draw = mix(~messages.offset.astype(np.uint64)) / 2.0**64
        chosen: Bools = draw < np.maximum(pause / _PACE, _LEAST_SHARE)
        return chosen | (messages.offset < _WHOLE_UNTIL)
