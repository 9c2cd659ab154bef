"""The files of a source of labels: in a folder or a bucket, where they may be changing."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from monitor.config.settings import Config
from monitor.events.deliveries import Delivery, Versions
from monitor.inputs.files.dates import orders_shown
from monitor.inputs.files.file import File
from monitor.inputs.files.losses import STRAY_REJECTS, Losses
from monitor.inputs.files.stream import is_plain_text

if TYPE_CHECKING:
    from monitor.inputs.files.places import Place

_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-_/]?(?:month=)?(0[1-9]|1[0-2])(?:[-_/]?(?:day=)?([0-3]\d))?(?!\d)"
)


class FileSource:
    def __init__(self, config: Config, name: str) -> None:
        self.name, self._config = name, config
        self._losses: dict[str, Losses | None] = {}
        """Of each file that is there. None until it has been read."""

    @cached_property
    def _place(self) -> "Place":
        from monitor.inputs.files.places import Place  # Its library is slow to load.

        return Place(self._config.label_sources[self.name].path or "")

    def versions(self) -> Versions:
        """Raises InputError."""
        files = self._place.files()
        self._losses = {name: self._losses.get(name) for name in files}
        return {name: (own.size, (own.mtime_ns or 0) // 1000) for name, own in files.items()}

    def read(self, name: str, version: tuple[int, int], now: int, *, whole: bool) -> Delivery:
        """All of a file or, with InputError, none. Unless it is `whole`, its last line counts
        only if it has ended."""
        with TemporaryDirectory(prefix="monitor-labels-") as folder:
            copy = self._place.fetch(name, Path(folder))
            size = copy.stat().st_size if whole else _cut_to_lines(copy)
            file = File(copy, self._config, (self.name,), named=False, name=name)
            batches = list(file.batches(lambda: now, lambda: orders_shown(file.timestamps())))
        one_of_several = len(self._losses) > 1 and any(own.labels for own in batches)
        losses = Losses(name, STRAY_REJECTS if one_of_several else 0)
        for batch in batches:
            losses.add(batch)
        losses.judge()
        self._losses[name] = losses
        named = _end_of_date(self._place.below(name) or Path(name).name)
        return Delivery(
            source=self.name,
            name=name,
            version=(size, version[1]),
            came=min(named or now, version[1], now),
            is_dated=named is not None,
            batches=batches,
        )

    def judge(self) -> None:
        """Raises InputError if all files have been read, and their stray rejects add up."""
        if all(self._losses.values()):
            Losses.of_all(f"Source {self.name}", filter(None, self._losses.values())).judge()


def _cut_to_lines(path: Path) -> int:
    """Other kinds of file show by themselves that they are cut short."""
    data = path.read_bytes()
    if is_plain_text(data) and not data.rstrip(b"\0").endswith((b"\n", b"\r", b"]")):
        return path.write_bytes(data[: data.rfind(b"\n") + 1])
    return len(data)


def _end_of_date(name: str) -> int | None:
    """The last moment of the day or the month in a file's name. Copying does not change it.

    >>> [_end_of_date(name) for name in ("2026-02.csv", "cb_20260228.csv", "part-0.csv")]
    [1772323199999999, 1772323199999999, None]
    """
    with suppress(IndexError, ValueError):
        period = np.datetime64("-".join(filter(None, _DATE.findall(name)[-1])))
        return int((period + 1).astype("datetime64[us]").astype(np.int64)) - 1
    return None
