"""The ledger's files as they stood at one moment, while intake goes on merging them."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from monitor.errors import StateError
from monitor.labels.ledger import Ledger
from monitor.labels.ledger.disk import RemoteFile
from monitor.labels.ledger.folder import FILE_ROWS
from monitor.labels.ledger.manifest import KINDS, LedgerFile
from monitor.time import DAY


class LedgerSnapshot:
    def __init__(self, ledger: Ledger) -> None:
        self.config, self.files, self._folder = ledger.config, ledger.settled, ledger.folder
        self._held: dict[str, pa.Table] = {}

    def hold_youngest(self) -> None:
        """The small files of the latest day are soon merged away, so they are read at once."""
        for kind in () if self._folder.temporary or self._held else KINDS:
            own, room = [file for file in self.files if file.kind == kind], FILE_ROWS
            latest = max((file.last for file in own), default=0)
            for file in sorted(own, key=lambda file: file.rows):
                is_young = file.last > latest - DAY and not self._folder.has_left(file)
                if is_young and (room := room - file.rows) >= 0:
                    with suppress(StateError):  # The query will find it gone too.
                        self._held[file.path] = self._folder.read_local(file)

    def source(self, file: LedgerFile) -> pa.Table | Path | RemoteFile:
        return self._held.get(file.path) or self._folder.source(file)
