"""Answers on their way to clients. The server sends each as a file, and then closes it."""

import io
import sys
import threading

_MOST_BYTES = 192 * 2**20


class UnsentBody(io.RawIOBase):
    """A head that many answers share, so it is never copied, and a tail of its own."""

    def __init__(self, head: bytes, tail: bytes) -> None:
        self.head, self._tail, self._at = head, tail, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, len(self.head) + len(self._tail))[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        """As with any raw stream, it may be less than was asked for."""
        head, at, size = self.head, self._at, size if size >= 0 else sys.maxsize
        if self.closed:
            raise ConnectionAbortedError
        part = head[at : at + size] or self._tail[at - len(head) :][:size]
        self._at += len(part)
        return part

    def close(self) -> None:
        super().close()
        self.head = b""


class Outbox:
    """A client that does not read would keep its answer for ever, so the oldest are cut off."""

    def __init__(self) -> None:
        self._unsent: list[UnsentBody] = []
        self._lock = threading.Lock()

    def add(self, head: bytes, tail: bytes) -> UnsentBody:
        with self._lock:
            unsent = self._unsent = [own for own in self._unsent if not own.closed]
            while sum({id(own.head): len(own.head) for own in unsent}.values()) > _MOST_BYTES:
                unsent.pop(0).close()
            unsent.append(UnsentBody(head, tail))
            return unsent[-1]
