"""Where files are: a path, or the URI of a bucket."""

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


def without_secrets(address: str) -> str:
    """
    >>> without_secrets("s3://key:se/cr@t@risk/ledger?region=eu-west-1"), without_secrets("a@b?")
    ('s3://risk/ledger', 'a@b?')
    """
    return re.sub(r"://(?:[^@?]*:[^?]*@)?([^?]*).*", r"://\1", address)
