"""Responses read from a socket straight into their own buffer.

kafka-python reads 4 KiB at a time and copies a response six times, which costs more than all of
our unpacking.
"""

import socket
import ssl

import numpy as np
from kafka.errors import InvalidReceiveError, KafkaConnectionError

_SIZE_BYTES = 4
_LONGEST_STRING = 2**15
"""In Kafka's protocol. The decoders need strings as `bytes`."""


class Frame:
    """As much of a file as kafka-python's decoders need."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def read(self, size: int | None = None) -> bytes | memoryview:
        """With no size, the rest. Neither that nor a partition's records are copied."""
        if size is None:
            return self._data[self._at :]
        part = self._data[self._at : self._at + size]
        self._at += size
        return part if size > _LONGEST_STRING else bytes(part)

    def seek(self, at: int) -> None:
        self._at = at

    def tell(self) -> int:
        return self._at


class FrameReader:
    """On the wire, each frame follows its size."""

    def __init__(self, connection: socket.socket, max_bytes: int) -> None:
        self._socket, self._max_bytes = connection, max_bytes
        self._expect(_SIZE_BYTES, is_frame=False)

    def receive(self) -> tuple[list[Frame], Exception | None]:
        """The frames that have come in whole, or why none ever will. Never blocks."""
        frames: list[Frame] = []
        try:
            while count := self._socket.recv_into(self._buffer[self._filled :]):
                self._filled += count
                if self._filled < len(self._buffer):
                    continue
                if self._is_frame:
                    frames.append(Frame(self._buffer))
                    self._expect(_SIZE_BYTES, is_frame=False)
                elif 0 < (size := int.from_bytes(self._buffer)) <= self._max_bytes:
                    self._expect(size, is_frame=True)
                else:
                    return [], InvalidReceiveError(f"Invalid frame length: {size}")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return frames, None
        except OSError as error:
            return [], KafkaConnectionError(error)
        # A broker says why it refuses a login, and hangs up. The next read sees the hang-up again.
        return frames, None if frames else KafkaConnectionError("socket disconnected")

    def _expect(self, size: int, *, is_frame: bool) -> None:
        self._buffer, self._filled, self._is_frame = np.empty(size, np.uint8).data, 0, is_frame
