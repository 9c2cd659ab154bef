"""A file, a folder or a bucket, through pyarrow's file systems."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj

import pyarrow as pa
from pyarrow import fs

from monitor.addresses import locate, without_secrets
from monitor.errors import InputError
from monitor.inputs.files.paths import is_data, natural

_OF_A_TABLE = ("/_delta_log/", "/.hoodie/", ".metadata.json")


class Place:
    """Everything here raises InputError."""

    def __init__(self, address: str) -> None:
        self._shown = without_secrets(address)
        with self._explained():
            self._system, self._root = locate(address)

    def files(self) -> dict[str, fs.FileInfo]:
        """Those that are taken for data, by the name that a user knows them by, in its order."""
        with self._explained():
            if (root := self._system.get_file_info(self._root)).is_file:
                return {self._shown: root}
            # A prefix with no objects is not found. Its bucket is.
            is_bucket = "://" in self._shown and self._system.type_name != "local"
            if is_bucket and root.type == fs.FileType.NotFound:
                self._system.get_file_info(fs.FileSelector(self._root.partition("/")[0]))
                return {}
            found = self._system.get_file_info(fs.FileSelector(self._root, recursive=True))
        below = {own.path.removeprefix(self._root): own for own in found if own.is_file}
        if any(sign in path for path in below for sign in _OF_A_TABLE):
            raise InputError(
                f"{self._shown} holds a table of a data lake, whose files include changed and "
                "deleted rows. Export its current rows to another folder, and name that."
            )
        data = (path for path in sorted(below, key=natural) if all(map(is_data, path.split("/"))))
        return {self._shown.rstrip("/") + path: below[path] for path in data}

    def below(self, name: str) -> str:
        """What a file's name adds to that of this place."""
        return name.removeprefix(self._shown.rstrip("/"))

    def fetch(self, name: str, folder: Path) -> Path:
        """A copy, which cannot change while it is read. It keeps the names of its folders."""
        path = self._root + self.below(name)
        copy = folder / posixpath.normpath(f"/{path}").lstrip("/")
        with self._explained(), self._system.open_input_stream(path, compression=None) as stream:
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                copyfileobj(stream, file)
        return copy

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self._shown}: cannot be read: {error}") from error
