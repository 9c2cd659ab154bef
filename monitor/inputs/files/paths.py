"""From what the user typed to a list of files and tables, each of them once."""

import glob
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from monitor.errors import InputError
from monitor.inputs.files import lake

log = logging.getLogger(__name__)

STDIN = "-"

# What programs write beside data.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|\.DS_Store|\._.*|\.git\w+|.*\$folder\$"
    r"|.*\.(crc|md5|sha\d+|metadata)|(MD5|SHA\d+)SUMS|_delta_log"
)
# Hidden, unless it is a partition; still being written; or a document, which may show examples.
_NO_DATA = re.compile(
    r"\..*|_[^=]*|.*\.(tmp|_COPYING_|inprogress|crdownload|md|rst|html?|ipynb)"
    r"|.*manifest(\.csv)?"
)


def expand(paths: Sequence[str]) -> list[Path]:
    """In the order given. A folder in the result is a Delta table."""
    is_table = cache(lake.is_delta_table)

    def walk(entries: list[Path], found: dict[tuple[int, int], Path]) -> None:
        for entry in entries:
            status = entry.stat()
            is_new = found.setdefault((status.st_dev, status.st_ino), entry) is entry
            if is_new and entry.is_dir() and not is_table(entry.resolve()):
                walk(_data_among(entry.iterdir()), found)

    files: dict[tuple[int, int], Path] = {}
    for path in (path for path in paths if path != STDIN):
        found: dict[tuple[int, int], Path] = {}
        try:
            walk(_matches(path), found)
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from error
        found = {key: f for key, f in found.items() if not f.is_dir() or is_table(f.resolve())}
        if not found:
            raise InputError(f"{path}: no such file, and no folder with data in it.")
        files |= {key: file for key, file in found.items() if key not in files}
    by_table: dict[Path | None, list[Path]] = defaultdict(list)
    for file in files.values():
        real = file.resolve()
        by_table[next(filter(is_table, [real, *real.parents]), None)].append(file)
    listed = [lake.current(table, some) if table else some for table, some in by_table.items()]
    return [*chain(*listed), *[Path(STDIN)] * (STDIN in paths)]


def _matches(pattern: str) -> list[Path]:
    if Path(pattern).exists():
        return [Path(pattern)]
    typed = Path(pattern).expanduser()

    def unless_hidden(match: Path) -> Path:
        """A wildcard also reaches into the likes of `_temporary`."""
        wild = (folder for folder in reversed(match.parents) if folder.name not in typed.parts)
        return next((folder for folder in wild if _NO_DATA.fullmatch(folder.name)), match)

    matches = glob.glob(str(typed), recursive=True)  # noqa: PTH207
    return _data_among({unless_hidden(Path(match)) for match in matches})


def _data_among(paths: Iterable[Path]) -> list[Path]:
    """Links come last, so that a file is read under its own name."""
    data = []
    for path in sorted(paths, key=lambda path: (path.is_symlink(), natural(str(path)))):
        if _MARKER.fullmatch(path.name):
            continue
        if _NO_DATA.fullmatch(path.name) or path.is_fifo() or path.is_socket():
            log.warning("Passed over %s, which is not taken for data. Name it to read it.", path)
        else:
            data.append(path)
    return data


def is_data(name: str) -> bool:
    return not (_MARKER.fullmatch(name) or _NO_DATA.fullmatch(name))


def natural(name: str) -> list[str | int]:
    """Puts part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def folder_fields(path: Path) -> dict[str, str]:
    """The columns that a partitioned export moved into the names of folders.

    >>> folder_fields(Path("scores/model=gbm/part-0.parquet"))
    {'model': 'gbm'}
    """
    pairs = [part.split("=", 1) for part in path.parent.parts if "=" in part]
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
