"""`ledger.path`: a folder or a bucket that is brought in line with each save, in the background.

A file is durable in the state directory before it is copied here, so no save waits for this place.
"""

import logging
import posixpath
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from pyarrow import fs

from monitor.addresses import locate, without_secrets
from monitor.errors import StateError
from monitor.labels.ledger import disk
from monitor.labels.ledger.disk import FAULTS, missing
from monitor.labels.ledger.manifest import LedgerFile
from monitor.quiet_log import QuietLog

log = logging.getLogger(__name__)


class Remote:
    def __init__(self, address: str, local: Path, id_file: Path) -> None:
        self._address, self._local, self._id_file = address, local, id_file
        self.name = without_secrets(address)
        self.sizes: dict[str, int] = {}
        """Of our files that are known to be there, by path."""
        self.fault: str | None = None
        self._saved: dict[str, LedgerFile] = {}
        self._thread, self._quiet = ThreadPoolExecutor(1, "ledger"), QuietLog(log)
        self._copying: Future[None] | None = None

    def file(self, path: str) -> disk.RemoteFile:
        system, root = self._place
        return disk.RemoteFile(system, f"{root}/{path}")

    def open(self, files: Iterable[LedgerFile]) -> None:
        """Raises StateError if a file is in neither place. An outage must not keep a monitor from
        starting, but with no file yet it is more likely a mistake."""
        self._saved = {file.path: file for file in files}
        try:
            self._look()
        except FAULTS as error:
            self.failed(error)
            if not self._saved:
                raise StateError(f"{self.fault} Check ledger.path and its credentials.") from error

    def follow(self, files: Iterable[LedgerFile]) -> None:
        """These are the files of the latest save. Those that wait for a join are not among them."""
        self._saved = {file.path: file for file in files}
        if self._copying and self._copying.done():
            self._copying.result()
        elif self._copying:
            self._copying.cancel()
        self._copying = self._thread.submit(self._catch_up)

    def failed(self, error: Exception) -> None:
        cause = str(error).partition("\n")[0].rstrip(".")
        self.fault = f"The ledger in {self.name} cannot be used: {cause}."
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
            system, claim = self._claim
            if self.fault or not system.get_file_info(claim).is_file:
                self._look()
            saved = self._saved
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
        self.sizes = {
            own.path.removeprefix(f"{root}/"): own.size
            for own in found
            if own.is_file and own.base_name.lstrip(".").startswith(f"{self._owner}-")
        }
        for file in self._saved.values():
            if self.sizes.get(file.path) != file.size and self._is_lost(file):
                raise missing(f"{self.name}/{file.path}")
        self._stake_claim()

    def _is_lost(self, file: LedgerFile) -> bool:
        """In this order, as a later save may have replaced it meanwhile."""
        return not (self._local / file.path).exists() and file.path in self._saved

    def _stake_claim(self) -> None:
        """A copy of a state lists the same files as its original, and would delete them."""
        system, claim = self._claim
        if system.get_file_info(claim).is_file:
            with system.open_input_stream(claim) as stream:
                other = Path(stream.read().decode())
            if other != self._id_file and other.is_file() and other.read_text() == self._owner:
                raise StateError(
                    f"The ledger in {self.name} belongs to {other.parent}, of which this state is "
                    f"a copy. Copy the ledger too, without {posixpath.basename(claim)}, and name "
                    "it in ledger.path."
                )
        if self._is_folder:
            system.create_dir(self._place[1])
        with system.open_output_stream(claim) as stream:
            stream.write(str(self._id_file).encode())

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
