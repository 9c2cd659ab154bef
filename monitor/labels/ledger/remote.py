"""`ledger.path`: a folder or a bucket that is brought in line with each save, in the background.

A file is durable in the state directory before it is copied here, so no save waits for this place.
"""

import logging
import os
import posixpath
import re
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pyarrow import fs

from monitor.addresses import locate, without_secrets
from monitor.errors import StateError
from monitor.labels.ledger import disk
from monitor.labels.ledger.disk import FAULTS, missing
from monitor.labels.ledger.manifest import KINDS, LedgerFile, Manifest
from monitor.quiet_log import QuietLog

log = logging.getLogger(__name__)

ADVICE = "Check ledger.path and its credentials."


def unusable(address: str, error: Exception) -> str:
    cause = str(error).partition("\n")[0].rstrip(".")
    return f"The ledger in {without_secrets(address)} cannot be used: {cause}."


class _Save(NamedTuple):
    files: dict[str, LedgerFile]
    rows_read: int

    @classmethod
    def of(cls, manifest: Manifest) -> "_Save":
        return cls({file.path: file for file in manifest.files}, manifest.next_sequence)


class Remote:
    def __init__(self, address: str, local: Path, id_file: Path) -> None:
        self._address, self._local, self._id_file = address, local, id_file
        self.name = without_secrets(address)
        self.sizes: dict[str, int] = {}
        """Of our files that are known to be there, by path."""
        self.fault: str | None = None
        self._saved = _Save({}, 0)
        self._thread, self._quiet = ThreadPoolExecutor(1, "ledger"), QuietLog(log)
        self._copying: Future[None] | None = None

    def file(self, path: str) -> disk.RemoteFile:
        system, root = self._place
        return disk.RemoteFile(system, f"{root}/{path}")

    def open(self, manifest: Manifest) -> None:
        """Raises StateError if a file is in neither place. An outage must not keep a monitor from
        starting, but with no file yet it is more likely a mistake."""
        self._saved = _Save.of(manifest)
        try:
            self._look()
        except FAULTS as error:
            self.failed(error)
            if not manifest.files:
                raise StateError(f"{self.fault} {ADVICE}") from error

    def follow(self, manifest: Manifest) -> None:
        """That of the latest save. Files that wait for a join are not copied."""
        self._saved = _Save.of(manifest)
        if self._copying and self._copying.done():
            self._copying.result()
        elif self._copying:
            self._copying.cancel()
        self._copying = self._thread.submit(self._catch_up)

    def failed(self, error: Exception) -> None:
        self.fault = unusable(self._address, error)
        self._quiet.error(self.fault, kind="fault")

    def close(self) -> None:
        self._thread.shutdown()
        if self._copying and self.fault:
            log.warning("The ledger's newest files stay in %s until the next start.", self._local)

    @cached_property
    def _place(self) -> tuple[fs.FileSystem, str]:
        return locate(self._address)

    @property
    def _is_folder(self) -> bool:
        return isinstance(self._place[0], fs.LocalFileSystem)

    @cached_property
    def _owner(self) -> str:
        return self._id_file.read_text()

    @property
    def _claim(self) -> disk.RemoteFile:
        return self.file(f".{self._owner}.owner")

    def _catch_up(self) -> None:
        try:
            # Asking for the claim also notices an outage, or a folder that is no longer mounted.
            if self.fault or (claim := self._read_claim()) is None:
                self._look()
            else:
                self._renew(claim)
            saved = self._saved.files
            for file in saved.values():
                if self.sizes.get(file.path) != file.size:
                    self._put(file)
            for path in self.sizes.keys() - saved.keys():
                self._delete(path)
        except (*FAULTS, StateError) as error:
            self.failed(error)
        else:
            if self.fault:
                log.info("The ledger in %s is up to date again.", self.name)
            self.fault = None

    def _look(self) -> None:
        """Lists our files, and claims them once all that count are found."""
        system, root = self._place
        found = system.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
        sizes = {own.path.removeprefix(f"{root}/"): own.size for own in found if own.is_file}
        # Files of the same names may lie further down: the state directory's, or a backup's.
        ours = re.compile(rf"(\.|({'|'.join(KINDS)})/[^/]+/){re.escape(self._owner)}-[^/]+")
        self.sizes = {path: size for path, size in sizes.items() if ours.fullmatch(path)}
        for file in self._saved.files.values():
            if self.sizes.get(file.path) != file.size and self._is_lost(file):
                raise missing(f"{self.name}/{file.path}")
        self._renew(self._read_claim() or "")

    def _is_lost(self, file: LedgerFile) -> bool:
        """In this order, as a later save may have replaced it meanwhile."""
        return not (self._local / file.path).exists() and file.path in self._saved.files

    def _read_claim(self) -> str | None:
        system, path = self._claim
        if not system.get_file_info(path).is_file:
            return None
        with system.open_input_stream(path) as stream:
            return str(stream.read().decode())

    def _renew(self, claim: str) -> None:
        """A copy of a state would delete its original's files. This place only follows saves, so
        it is never ahead of the original, even after a crash."""
        system, path = self._claim
        rows_read, _, id_file = claim.partition(" ")
        other, name = Path(id_file), posixpath.basename(path)
        # What cannot be read is another machine's path, or another user's.
        is_readable = other != self._id_file and os.access(id_file, os.R_OK)
        is_nearby = is_readable and other.read_text() == self._owner
        if is_nearby or int(rows_read or 0) > self._saved.rows_read:
            raise StateError(
                f"The ledger in {self.name} belongs to {other.parent}, of which this state is a "
                f"copy or an older backup. Copy the ledger too, without {name}, and name it in "
                "ledger.path. If the original is gone, delete that file instead."
            )
        if (ours := f"{self._saved.rows_read} {self._id_file}") != claim:
            if self._is_folder:
                system.create_dir(self._place[1])
            with system.open_output_stream(path) as stream:
                stream.write(ours.encode())

    def _put(self, file: LedgerFile) -> None:
        try:
            data = (self._local / file.path).read_bytes()
        except FileNotFoundError:
            if self._is_lost(file):
                raise
            return
        system, target = self.file(file.path)
        if self._is_folder:
            root = Path(self._place[1])
            (draft := root / f".{posixpath.basename(target)}.draft").write_bytes(data)
            disk.move_in({file.path: draft}, root)
        else:
            with system.open_output_stream(target) as stream:
                stream.write(data)
        self.sizes[file.path] = file.size

    def _delete(self, path: str) -> None:
        system, target = self.file(path)
        if self._is_folder:
            disk.remove(Path(target))
        else:
            system.delete_file(target)
        del self.sizes[path]
