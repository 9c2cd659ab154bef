"""A SQLite file with the history's pieces and the engine's state. Changes wait for `save`."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from monitor.errors import StateError
from monitor.state import codec
from monitor.state.format_1 import migrated_piece
from monitor.state.schema import FORMAT, State
from monitor.summaries.summary import Summary

T = TypeVar("T")

_BLOBS = "CREATE TABLE {} (number INTEGER PRIMARY KEY, summary BLOB NOT NULL)"
_PATIENCE = 90
"""Seconds that a save waits for a reader in another process, and that one for a save."""
_DAMAGED = (
    "{path} is damaged ({cause}). It has been left as it is. Restore it from a backup, or move "
    "the state directory away to start again from the topic."
)
_UNWRITABLE = (
    "Cannot write to {path} ({cause}). The last save is intact: make room or allow writing, "
    "and start again to go on from there."
)


class Database:
    """With no path, a temporary file that keeps a long report's history out of memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._name, self._lock = str(path or "the temporary history"), threading.RLock()
        with self.explained():
            if path and not path.exists():
                _create(path)
            self._connection = _connect(path)
            if not path:
                _initialise(self._connection)
        self.pieces = Blobs(self, "pieces", Summary)
        self.fingerprints = Blobs(self, "fingerprints", np.ndarray)

    def load(self, migrate: Callable[[bytes], State]) -> State:
        """A state of format 1 is migrated, and saved, in one transaction."""
        version = self.one("PRAGMA user_version")
        if version > FORMAT:
            raise StateError(
                f"{self._name} has format {version}, and this version of monitor reads up to "
                f"{FORMAT}. It has been left as it is: upgrade monitor."
            )
        data = self.one("SELECT state FROM engine")
        with self.explained():
            if version == FORMAT:
                return codec.decode(data, State)
            state = migrate(data)
            self._connection.execute("BEGIN")
            _from_format_1(self._connection)
        for number in state.engine.history.pieces:
            self.pieces[number] = migrated_piece(self.pieces[number])
        self.save(state)
        return state

    def copy_from(self, path: Path) -> None:
        """Its last save, whole, while another process may be writing the next."""
        self._name = str(path)
        with self.explained(), closing(sqlite3.connect(path, _PATIENCE)) as original:
            # Only a database with nothing in it yet can take on the original's size of page.
            self._connection.close()
            self._connection = _connect(None)
            original.backup(self._connection)

    def save(self, state: State) -> None:
        self.execute("UPDATE engine SET state = ?", codec.encode(state))
        with self.explained():
            self._connection.commit()

    def close(self) -> None:
        """Drops what has not been saved."""
        self._connection.close()

    def execute(self, query: str, *values: object) -> Any:
        with self.explained():
            return self._connection.execute(query, values).fetchone()

    def one(self, query: str, *values: int) -> Any:
        if (row := self.execute(query, *values)) is None:
            raise StateError(_DAMAGED.format(path=self._name, cause="a record is missing"))
        return row[0]

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (ValueError, TypeError, KeyError) as error:
            raise StateError(_DAMAGED.format(path=self._name, cause=error)) from error
        except (sqlite3.Error, OSError) as error:
            kind = getattr(error, "sqlite_errorname", "")
            damaged = kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))
            message = _DAMAGED if damaged else _UNWRITABLE
            raise StateError(message.format(path=self._name, cause=error)) from error


class Blobs(Generic[T]):
    """Large values that seldom change, by number."""

    def __init__(self, database: Database, table: str, kind: type[T]) -> None:
        self._database, self._table, self._kind = database, table, kind

    def __getitem__(self, number: int) -> T:
        data = self._database.one(f"SELECT summary FROM {self._table} WHERE number = ?", number)
        with self._database.explained():
            return codec.decode(data, self._kind)

    def __setitem__(self, number: int, value: T) -> None:
        query = f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?)"
        self._database.execute(query, number, codec.encode(value))

    def __delitem__(self, number: int) -> None:
        self._database.execute(f"DELETE FROM {self._table} WHERE number = ?", number)


def _connect(path: Path | None) -> sqlite3.Connection:
    connection = sqlite3.connect(path or "", _PATIENCE, check_same_thread=False)
    # Some builds would journal and then overwrite every page of a deleted piece.
    connection.execute("PRAGMA secure_delete = FAST")
    return connection


def _create(path: Path) -> None:
    """Under another name first, so that an empty file is never taken for a first start."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection:
        _initialise(connection)
    draft.replace(path)


def _initialise(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA page_size = 16384")  # Nearly all of the file is large values.
    connection.execute("CREATE TABLE engine (state BLOB NOT NULL)")
    connection.execute("INSERT INTO engine VALUES (?)", [codec.encode(State())])
    connection.execute(_BLOBS.format("pieces"))
    _from_format_1(connection)
    connection.commit()


def _from_format_1(connection: sqlite3.Connection) -> None:
    connection.execute(_BLOBS.format("fingerprints"))
    connection.execute(f"PRAGMA user_version = {FORMAT}")
