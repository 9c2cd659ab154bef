"""Reads all the files that the user named, each row once, and with few rejects or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.batch import Batch
from monitor.events.fields import Sources
from monitor.inputs.files.copies import without_copies
from monitor.inputs.files.dates import orders_shown
from monitor.inputs.files.file import File
from monitor.inputs.files.losses import STRAY_REJECTS, Losses
from monitor.inputs.files.paths import STDIN, expand

_SAMPLED = 10


def read_files(
    paths: Sequence[str],
    config: Config,
    now: Callable[[], int],
    *,
    labels: Sources = False,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Batch]:
    """The rows of files, folders, buckets, globs and `-`, in order: predictions, or `labels`.

    `on_progress` is given the share of all bytes that has been read. Raises InputError, also
    after a file's last batch if too many of its rows were rejects.
    """
    with _on_disk(paths) as local:
        yield from _read(local, config, now, labels, on_progress)


def fields_in_files(paths: Sequence[str], config: Config) -> list[str]:
    """The paths in the first rows of the first few files."""
    with _on_disk(paths, _SAMPLED) as local:
        files = (File(path, config, False, named=True) for path in expand(local)[:_SAMPLED])
        return [*dict.fromkeys(path for file in files for path in file.sample_fields())]


@contextmanager
def _on_disk(paths: Sequence[str], most: int | None = None) -> Iterator[list[str]]:
    """The paths, with a temporary copy in place of each bucket: of `most` of its files, or all."""
    with TemporaryDirectory(prefix="monitor-files-") as copies:
        yield [_fetched(path, Path(copies), most) if "://" in path else path for path in paths]


def _fetched(address: str, folder: Path, most: int | None) -> str:
    """The folder that a bucket's files have been copied to."""
    from monitor.inputs.files.places import Place  # Its library is slow to load.

    place, own = Place(address), Path(mkdtemp(dir=folder))
    if not [place.fetch(name, own) for name in [*place.files()][:most]]:
        raise InputError(
            f"{address.partition('?')[0]}: no such file, and no folder with data in it."
        )
    return str(own)


def _read(
    paths: Sequence[str],
    config: Config,
    now: Callable[[], int],
    labels: Sources,
    on_progress: Callable[[float], None],
) -> Iterator[Batch]:
    listed, named = expand(paths), set(map(Path, paths))
    files = {path: File(path, config, labels, path in named) for path in listed}

    @cache
    def date_order() -> set[str]:
        again = (file for path, file in files.items() if path.is_file() or path.is_dir())
        return orders_shown(column for file in again for column in file.timestamps())

    originals = without_copies(listed, lambda path: files[path].batches(now, date_order))
    sizes = {path: 0 if str(path) == STDIN else path.stat().st_size for path in originals}
    total, done, losses = max(1, sum(sizes.values())), 0, list[Losses]()
    for path, size in sizes.items():
        file = files[path]
        losses.append(of_file := Losses(file.name, STRAY_REJECTS if len(sizes) > 1 else 0))
        for batch in file.batches(now, date_order):
            if str(path) != STDIN:
                of_file.add(batch)
            yield batch
            on_progress((done + file.share_read * size) / total)
        of_file.judge()
        done += size
    Losses.of_all("The input", losses).judge()
    on_progress(1.0)
