"""The ledger's files, wherever each of them is.

A new file is held in memory, then written as a draft that no glob matches, then published in the
state directory for a save. Most small ones are merged away before they are ever written. With
`ledger.path`, a saved file is copied there, and in time only its hashes stay behind.
"""

import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pyarrow as pa

from monitor.arrays import Ints
from monitor.config.settings import Config
from monitor.errors import StateError
from monitor.labels.ledger import disk
from monitor.labels.ledger.disk import FAULTS, RemoteFile
from monitor.labels.ledger.manifest import KINDS, Kind, LedgerFile, Manifest
from monitor.labels.ledger.rows import column, expanded
from monitor.time import format_time

if TYPE_CHECKING:
    from monitor.labels.ledger.remote import Remote

ID_FILE = "ledger.id"
"""In the state directory. Its files' names start with this id, and it deletes no others."""
FILE_ROWS = 262_144
"""The most in one file, and in memory."""

_PRIVATE, _HASHES = ".waiting", ".hashes"
_RETRY_SECONDS = 1.0
_CHUNK_ROWS = 4096
"""Smaller chunks cost more to go through than to join."""


class Folder:
    """With no state directory, it is temporary."""

    def __init__(self, config: Config, state_dir: Path | None) -> None:
        self._scratch = None if state_dir else TemporaryDirectory(prefix="monitor-ledger-")
        state = (state_dir or Path(self._scratch.name)).resolve()  # type: ignore[union-attr]
        self.root, self.temporary = state / "ledger", not state_dir
        self.keep_going: Callable[[], bool] = lambda: False
        """Called at each read. While it says so, one from `ledger.path` is tried again."""
        self._id_file, self._owner = state / ID_FILE, ""
        self._remote = _remote(config, self.root, self._id_file) if state_dir else None
        self._room_bytes = config.ledger.local_mb * 2**20 if config.ledger else 0
        self._held: dict[str, tuple[LedgerFile, pa.Table]] = {}
        self._drafts: set[str] = set()
        self._published: set[str] = set()

    @property
    def fault(self) -> str | None:
        """Why `ledger.path` cannot be used, if so."""
        return self._remote.fault if self._remote else None

    def has_left(self, file: LedgerFile) -> bool:
        """Whether it is only in `ledger.path`."""
        return file.path not in self._held and not self._path(file).exists()

    def local_bytes(self, files: Collection[LedgerFile]) -> int:
        """Of those that a save has left in the state directory."""
        return sum(file.size for file in files if file.path in self._published)

    def open(self, manifest: Manifest) -> None:
        """For writing. Removes what a crash left behind, once all that counts is found whole."""
        with self._explained():
            for file in manifest.all_files:
                self._check(file)
            self._owner = _owner(self._id_file)
            folders = _PRIVATE, _HASHES, *(f"{kind}/*" for kind in KINDS)
            own = (path for name in folders for path in self.root.glob(f"{name}/{self._owner}-*"))
            self._published = {path.relative_to(self.root).as_posix() for path in own}
        if self._remote:
            self._remote.open(manifest)
        self.saved(manifest)

    def new(self, kind: Kind, rows: pa.Table, *, waiting: bool = False) -> LedgerFile:
        """Waiting rows are in their compact form."""
        times = column(rows, "time")
        first, last = int(times.min()), int(times.max())
        name, day = f"{self._owner}-{uuid.uuid4().hex[:16]}", format_time(first) or "undated"
        path = f"{_PRIVATE}/{name}.arrow" if waiting else f"{kind}/{day[:10]}/{name}.parquet"
        file = LedgerFile(path=path, kind=kind, rows=len(rows), first=first, last=last)
        if kind == "labels":
            counts = rows["reading"].value_counts().to_pylist()
            file.readings = {count["values"]: count["counts"] for count in counts}
        else:
            file.unknown_decisions = int((~column(rows, "decision_known")).sum())
        scattered = len(rows) < _CHUNK_ROWS * rows["id"].num_chunks
        self._held[path] = file, rows.combine_chunks() if waiting or scattered else rows
        if sum(held.rows for held, _ in self._held.values()) >= FILE_ROWS:
            self._write_held()
        return file

    def source(self, file: LedgerFile) -> pa.Table | Path | RemoteFile:
        """Any thread may ask. The file may be gone a moment later."""
        if held := self._held.get(file.path):
            return held[1]
        remote = self._remote
        return remote.file(file.path) if remote and self.has_left(file) else self._path(file)

    def read(
        self, file: LedgerFile, columns: Sequence[str] | None = None, rows: Ints | None = None
    ) -> pa.Table:
        """`rows` are indexes."""
        self.keep_going()
        if self._remote and self.has_left(file):
            return self._read_remote(self._remote, file, columns, rows)
        return self.read_local(file, columns, rows)

    def read_local(
        self, file: LedgerFile, columns: Sequence[str] | None = None, rows: Ints | None = None
    ) -> pa.Table:
        """Any thread may ask. A file that is gone is not waited for, and is no outage."""
        if held := self._held.get(file.path):
            return expanded(disk.picked(held[1], columns, rows))
        with self._explained(path := self._path(file)):
            if _is_parquet(file.path):
                return disk.read_parquet(path, columns, rows)
            return expanded(disk.picked(disk.read_arrow(path), columns, rows))

    def forget_others(self, files: Collection[LedgerFile]) -> None:
        """Of the files that no save lists yet, only these are still needed."""
        paths = {file.path for file in files}
        self._held = {path: held for path, held in self._held.items() if path in paths}
        with self._explained():
            for path in self._drafts - paths:
                self._draft(path).unlink()
        self._drafts &= paths

    def publish(self) -> None:
        """Makes every file durable, under its own name."""
        self._write_held()
        with self._explained():
            disk.move_in({path: self._draft(path) for path in self._drafts}, self.root)
        self._published, self._drafts = self._published | self._drafts, set()

    def saved(self, manifest: Manifest) -> None:
        """This one has been stored for good, so the files that it does not list can go."""
        paths = {file.path for file in manifest.all_files}
        with self._explained():
            if self._remote:
                self._remote.follow(manifest)
                paths |= {_hashes_of(file) for file in manifest.files}
                paths -= self._let_go(self._remote, manifest.files)
            for path in self._published - paths:
                disk.remove(self.root / path)
        self._published &= paths

    def close(self) -> None:
        self.forget_others(())
        if self._remote:
            self._remote.close()
        if self._scratch:
            self._scratch.cleanup()

    def _check(self, file: LedgerFile) -> None:
        path, parquet = self.root / file.path, _is_parquet(file.path)
        if not path.exists() and self._remote and parquet:
            return
        found = disk.fingerprint(path, parquet=parquet) if path.exists() else None
        if found != (file.size, file.checksum):
            raise disk.missing(path)

    def _path(self, file: LedgerFile) -> Path:
        return self._draft(file.path) if file.path in self._drafts else self.root / file.path

    def _let_go(self, remote: "Remote", files: Collection[LedgerFile]) -> set[str]:
        """The oldest of the files that have been copied. Every join reads their hashes, so those
        get a file of their own."""
        leaving, room = set(), self._room_bytes
        local = [file for file in files if file.path in self._published]
        for file in sorted(local, key=lambda file: file.last, reverse=True):
            room -= file.size
            if room < 0 and not remote.fault and remote.sizes.get(file.path) == file.size:
                hashes = _hashes_of(file)
                disk.write(self.read(file, ["hash"]), self._draft(hashes), parquet=True)
                disk.move_in({hashes: self._draft(hashes)}, self.root)
                self._published.add(hashes)
                leaving.add(file.path)
        return leaving

    def _read_remote(
        self, remote: "Remote", file: LedgerFile, columns: Sequence[str] | None, rows: Ints | None
    ) -> pa.Table:
        if columns == ["hash"] and _hashes_of(file) in self._published:
            with self._explained(path := self.root / _hashes_of(file)):
                return disk.read_parquet(path, columns, rows)
        while True:
            try:
                return disk.read_parquet(remote.file(file.path), columns, rows)
            except FAULTS as error:
                remote.failed(error)
                if not self.keep_going():
                    raise StateError(f"{remote.fault} The last save is intact.") from error
            time.sleep(_RETRY_SECONDS)

    def _draft(self, path: str) -> Path:
        return self.root / _PRIVATE / f"{Path(path).stem}.draft"

    def _write_held(self) -> None:
        for path, (file, rows) in list(self._held.items()):
            with self._explained():
                draft, parquet = self._draft(path), _is_parquet(path)
                self._drafts.add(path)
                disk.write(rows, draft, parquet=parquet)
                if not self.temporary:  # Which is never opened again.
                    file.size, file.checksum = disk.fingerprint(draft, parquet=parquet)
            del self._held[path]

    @contextmanager
    def _explained(self, path: Path | None = None) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            cause = str(error).partition("\n")[0]
            raise StateError(
                f"Cannot use the ledger {path or self.root}: {cause}. If the disk is full, make "
                f"room and start again: the last save is intact. If a file is damaged: "
                f"{disk.RESTORE}"
            ) from error


def _remote(config: Config, root: Path, id_file: Path) -> "Remote | None":
    address = config.ledger and config.ledger.path
    if not address or Path(address.removeprefix("file://")).expanduser().resolve() == root:
        return None
    from monitor.labels.ledger.remote import Remote  # Its file systems are slow to load.

    return Remote(address, root, id_file)


def _owner(id_file: Path) -> str:
    if not id_file.exists() or not id_file.read_text():
        id_file.parent.mkdir(parents=True, exist_ok=True)
        id_file.write_text(uuid.uuid4().hex[:12])
        disk.sync(id_file)
    return id_file.read_text()


def _is_parquet(path: str) -> bool:
    return path.endswith(".parquet")


def _hashes_of(file: LedgerFile) -> str:
    return f"{_HASHES}/{file.path.rpartition('/')[2]}"
