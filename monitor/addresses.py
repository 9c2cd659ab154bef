"""Where files are: a path, or the URI of a bucket."""

import os
import re
from pathlib import Path

import pyarrow as pa
from pyarrow import fs


def locate(address: str) -> tuple[fs.FileSystem, str]:
    """The file system, and the path within it. It may ask the network, and raise OSError."""
    uri = address if "://" in address else Path(address).expanduser().absolute()
    try:
        system, path = fs.FileSystem.from_uri(uri)
    except pa.ArrowException as error:
        raise OSError(str(error).replace(address, without_secrets(address))) from None
    return system, path.rstrip("/")


def require_usable(address: str) -> None:
    """Raises OSError for what can be found against a place without writing there."""
    system, root = locate(address)
    if isinstance(system, fs.LocalFileSystem):
        nearest = next(path for path in (Path(root), *Path(root).parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise OSError(f"{nearest} is no folder that can be written")
    elif not system.get_file_info(fs.FileSelector(root, allow_not_found=True)):
        _require_bucket(system, root.partition("/")[0])


def _require_bucket(system: fs.FileSystem, name: str) -> None:
    try:
        found = system.get_file_info(name)
    except OSError:  # Keys may be good for one prefix only.
        return
    if found.type == fs.FileType.NotFound:
        raise OSError(f"there is no bucket {name}")


def without_secrets(address: str) -> str:
    """
    >>> without_secrets("s3://key:se/cr@t@risk/ledger?region=eu-west-1"), without_secrets("a@b?")
    ('s3://risk/ledger', 'a@b?')
    """
    return re.sub(r"://(?:[^@?]*:[^?]*@)?([^?]*).*", r"://\1", address)
