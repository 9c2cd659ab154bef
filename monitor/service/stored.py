"""A pipeline together with the files that it lives in."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from monitor.config.settings import Config
from monitor.engine.meaning import settings_of
from monitor.engine.pipeline import Pipeline
from monitor.engine.rebuild import OnProgress, rebuilt
from monitor.engine.resume import resume
from monitor.errors import StateError
from monitor.labels.ledger import Ledger
from monitor.labels.ledger.folder import ID_FILE
from monitor.state import format_1
from monitor.state.database import Database
from monitor.state.format_1_ledger import FILE_NAME
from monitor.state.schema import Counts, State

DATABASE = "state.sqlite"


@dataclass(frozen=True)
class Stored:
    pipeline: Pipeline
    database: Database
    directory: Path | None

    def save(self) -> None:
        """The ledger is written first, and counts only by the manifest that is then stored with
        history and offsets. That one commit is the moment at which all three move on."""
        self.database.save(self.pipeline.checkpoint())
        if self.pipeline.ledger:
            self.pipeline.ledger.saved()

    def size_bytes(self) -> int:
        size = self.pipeline.ledger.stats().size_bytes if self.pipeline.ledger else 0
        for path in self.directory.glob(f"{DATABASE}*") if self.directory else ():
            with suppress(FileNotFoundError):  # Journals come and go.
                size += path.stat().st_size
        return size


@contextmanager
def open_pipeline(
    config: Config, directory: Path | None = None, as_of: int | None = None
) -> Iterator[Stored]:
    """With no directory, nothing outlives the block. Leaving it does not save."""
    with _opened(config, directory) as (database, state, ledger):
        pipeline = Pipeline(config, state, database.pieces, database.fingerprints, ledger, as_of)
        yield Stored(pipeline, database, directory)


def rebuild(config: Config, on_progress: OnProgress) -> Counts:
    """The old state stands until one commit replaces it. Only then do the ledger's old files go."""
    directory = config.state_dir
    if not (directory / DATABASE).exists():
        raise StateError(f"{directory} has no state. Name the one to rebuild: --set state_dir=PATH")
    with _opened(config, directory) as (database, state, ledger):
        if not (ledger and state.ledger):
            raise StateError(
                f"A rebuild reads the ledger, and {'this state' if ledger else 'the config'} has "
                "none. Add `ledger: {}` to the config to keep one from now on. To count earlier "
                "events anew, read the topic, or backfill its files, into a new state_dir."
            )
        state = rebuilt(config, state, database.pieces, ledger, on_progress)
        database.save(state)
        assert state.ledger
        ledger.folder.saved(state.ledger)
    return state.engine.counts


@contextmanager
def _opened(
    config: Config, directory: Path | None
) -> Iterator[tuple[Database, State, Ledger | None]]:
    with ExitStack() as stack:
        if directory:
            stack.enter_context(_exclusive(directory))
        database = stack.enter_context(closing(Database(directory and directory / DATABASE)))
        state = database.load(partial(format_1.migrated, config, settings_of(config), directory))
        if directory:
            format_1.remove_old_files(directory)
        resume(state, config)
        if directory and config.fields.entity and not state.entity_key:
            state.entity_key = os.urandom(16)
        ledger = None
        if config.keeps_ledger:
            ledger = stack.enter_context(closing(Ledger(config, directory, state.ledger)))
        yield database, state, ledger


@contextmanager
def _exclusive(directory: Path) -> Iterator[None]:
    import fcntl

    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = (directory / "lock").open("a")
    except OSError as error:
        raise StateError(
            f"Cannot use {directory} for state ({error.strerror}). Choose another with "
            "--set state_dir=PATH"
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(
                f"{directory} is in use by another monitor process. Stop that one, or give this "
                "one its own with --set state_dir=PATH"
            ) from None
        has_ledger = any((directory / name).exists() for name in (ID_FILE, FILE_NAME))
        if has_ledger and not (directory / DATABASE).exists():
            raise StateError(
                f"{directory} has a ledger but no {DATABASE}. Restore that from a backup, or move "
                "the state directory away to start again from the topic."
            )
        yield
