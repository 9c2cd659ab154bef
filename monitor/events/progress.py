"""How far the inputs have been read."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from monitor.time import UNDATED


@dataclass(frozen=True)
class Position:
    """A reader's place in one partition."""

    next_offset: int
    lag: int | None = 0
    """Offsets still to read. None while unknown, which counts as lagging."""
    topic_id: str = ""
    """Tells a recreated topic from the one that the offset belongs to."""
    leader_epoch: int = -1
    """Of the last batch read, or -1. A new leader can tell by it whether the log was cut."""


class SourceProgress(NamedTuple):
    """Of one source of labels."""

    watermark: int = UNDATED
    stride: int = 0
    """For files: how much time a delivery usually covers."""
    faults: tuple[str, ...] | None = ()
    """For files: why some cannot be read. None while some are yet to be tried."""


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A time in which one model's labels of one kind were due, and did not come."""

    kind: str
    start: int
    end: int | None
    overdue: int | None = None
    """When it became longer than normal. None while it may be a pause, or the model's doing."""
    missing: int = 0
    """About how many labels. 0 once they have come after all."""


class Misses(NamedTuple):
    """How many there were at most."""

    per_catch: float = 0.0
    per_event: float = 0.0
    """0 unless catches are blocked, and so get no labels."""


class Dip(NamedTuple):
    """Predictions that have fewer misses than those before them, where nothing tells yet whether
    less fraud was missed or less of it is reported."""

    start: int
    end: int | None
    former: Misses


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The clocks that the core is given. Each time is UNDATED until it is known."""

    wall: int
    clock: int = UNDATED
    """The latest accepted prediction."""
    watermark: int = UNDATED
    """Predictions are complete up to here: no lagging partition is further back."""
    label_watermark: int = UNDATED
    """Labels are complete, and joined, up to here. With no label feed, the watermark."""
    maturity: int | None = None
    """How long a label can take, as set or as measured. None if labels are prompt."""
    positions: dict[str, Position] = field(default_factory=dict)
    """Every offset before `next_offset` has been applied. It falls if a topic is recreated."""
    caught_up: bool = False
    """No partition has lag."""
    finished: bool = False
    """The inputs are files and have ended: silence after their last event means nothing."""
    sources: dict[str, SourceProgress] = field(default_factory=dict)
    gaps: dict[str, tuple[Gap, ...]] = field(default_factory=dict)
    """By model, for those that have any."""
    dips: dict[str, tuple[Dip, ...]] = field(default_factory=dict)
    """Likewise."""

    labelled_from: dict[str, int] = field(default_factory=dict)
    """By model, where the labels begin too late for its first predictions."""

    def gaps_of(self, model: str) -> tuple[Gap, ...]:
        return self.gaps.get(model, ())

    def held(self, *models: str) -> "Progress":
        """With the label watermark where the labels of any of the models have stopped."""
        stops = [gap.start for model in models for gap in self.gaps_of(model) if gap.end is None]
        return replace(self, label_watermark=min(self.label_watermark, *stops)) if stops else self

    def in_step(self) -> "Progress":
        """With labels no further than predictions, while more of those are to be read or joined."""
        if self.finished or (self.caught_up and self.watermark == self.clock):
            return self
        return replace(self, label_watermark=min(self.label_watermark, self.watermark))

    def incomplete(self, model: str) -> list[tuple[int, int]]:
        """The periods whose predictions lost labels, at the start or in a gap that has ended."""
        lost = (gap for gap in self.gaps_of(model) if gap.overdue and gap.missing)
        periods = [(gap.start - (self.maturity or 0), gap.end) for gap in lost if gap.end]
        return (
            [(0, self.labelled_from[model]), *periods] if model in self.labelled_from else periods
        )

    @property
    def mature_until(self) -> int:
        """Predictions before this time have all the labels that they will get."""
        if self.maturity is None:
            return self.watermark
        return max(UNDATED, min(self.watermark, self.label_watermark - self.maturity))
