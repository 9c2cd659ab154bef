"""What a save says about the ledger. The names of these fields are the stored format."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

Kind = Literal["predictions", "labels"]
KINDS: tuple[Kind, Kind] = ("predictions", "labels")


class LedgerFile(Struct, kw_only=True):
    path: str
    """Within the ledger's folder."""
    kind: Kind
    rows: int
    first: int
    last: int
    size: int = 0
    checksum: int = 0
    readings: dict[str, int] = field(default_factory=dict)
    """The number of labels, by the settings that they were read with."""
    unknown_decisions: int = 0
    counted: bool = True
    """False for predictions that the next join has yet to count."""


class LabelHour(NamedTuple):
    """The labels of one hour of label time, counted once a join has looked for their ids."""

    source: str
    start: int
    """UNDATED for labels with no time."""
    labels: int
    frauds: int
    unmatched: int
    """Those that have met no prediction so far."""
    unmatched_frauds: int


class SourceTally(NamedTuple):
    """The labels of one source that stand, once a join has looked for their ids."""

    labels: int = 0
    unmatched: int = 0
    delays: tuple[tuple[int, ...], ...] = ()
    """For each of the latest cohorts: its start, and its labels by the first of `AGES` that they
    came within, or after all of them."""


class Manifest(Struct, kw_only=True):
    """The default is an empty ledger. Values are replaced, never changed, so copies are cheap."""

    files: tuple[LedgerFile, ...] = ()
    """Each of these predictions has been corrected by all of these labels, and by no other.
    A day's files are in the order read."""
    waiting: tuple[LedgerFile, ...] = ()
    """For the next join, in the order read."""
    next_sequence: int = 0
    pruned: dict[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    """By model: the first and the last time of each run of deleted predictions."""
    predictions: int = 0
    repeated_predictions: int = 0
    clashing_predictions: int = 0
    expired_predictions: int = 0
    labels: int = 0
    unmatched_labels: int = 0
    hours: tuple[LabelHour, ...] = ()
    sources: dict[str, SourceTally] = field(default_factory=dict)

    @property
    def all_files(self) -> tuple[LedgerFile, ...]:
        return self.files + self.waiting
