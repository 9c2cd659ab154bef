"""Which bucket a time belongs to, as seen from the stream's clock."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Config
from monitor.time import DAY, HOUR, MINUTE, SECOND, UNDATED, parse_duration

WIDTHS = (SECOND // 25, SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY)
"""Each divides the next, so that buckets nest."""


def floored(time: Ints, period: int) -> Ints:
    """The start of each time's period. What is undated stays so."""
    return np.maximum(time // period * period, UNDATED)


def width_for(window: int) -> int:
    """The widest bucket that lets a window start at most 1/24 of its length early."""
    return max(width for width in WIDTHS if width * 24 <= window)


@dataclass(frozen=True)
class Layout:
    """From `edges[i]` on, buckets are `widths[i]` wide. All older times share one bucket."""

    edges: tuple[int, ...]
    widths: tuple[int, ...]
    reach: int = UNDATED
    """Before this time, only the trend has a use for buckets."""

    @classmethod
    def at(cls, clock: int, windows: Iterable[int], retention: int) -> Self:
        """Every age gets the width that the shortest window to reach it needs."""
        reach = {width_for(window): window for window in sorted(windows)} | {DAY: retention}
        widths = sorted(reach, reverse=True)
        # An edge is aligned to the wider buckets before it, so that none of them straddles it.
        edges = [
            (clock - reach[width]) // wider * wider
            for width, wider in zip(widths, [DAY, *widths], strict=False)
        ]
        return cls(tuple(max(edge, UNDATED + 1) for edge in edges), tuple(widths))

    @property
    def of_pieces(self) -> "Layout":
        return Layout((max(self.edges[0], self.reach), *self.edges[1:]), self.widths)

    def starts(self, times: Ints) -> Ints:
        earliest, latest = times.min(initial=-UNDATED), times.max(initial=UNDATED)
        start, end = self.bucket(int(earliest))
        width = end - start
        starts = times // width * width if start > UNDATED else np.full(len(times), UNDATED)
        for edge, width in zip(self.edges, self.widths, strict=True):
            if earliest < edge <= latest:
                np.copyto(starts, times // width * width, where=times >= edge)
        return starts

    def bucket(self, time: int) -> tuple[int, int]:
        """The start and the end of the bucket that holds a time."""
        for edge, width in zip(self.edges[::-1], self.widths[::-1], strict=True):
            if time >= edge:
                return time // width * width, time // width * width + width
        return UNDATED, self.edges[0]


def layout_at(clock: int, config: Config) -> Layout:
    layout = Layout.at(clock, map(parse_duration, config.windows), config.retention)
    return replace(layout, reach=(clock - config.reach) // DAY * DAY)
