"""Record batches, as a fetch returns them: checked, sifted of aborted data, and decompressed.

The format is at https://kafka.apache.org/documentation/#recordbatch.
"""

import gzip
import io
import struct
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import zstandard
from cramjam import lz4, snappy
from crc32c import crc32c

from monitor.arrays import Array, Bools, Ints

MAX_BATCH_BYTES = 128 * 2**20
MAX_BATCH_RECORDS = 1_000_000
"""Of one batch, decompressed. Producers stop near 1 MiB unless told otherwise."""

HEADER = np.dtype(
    [
        ("base_offset", ">i8"),
        ("length", ">i4"),
        ("leader_epoch", ">i4"),
        ("magic", "i1"),
        ("crc", ">u4"),
        ("attributes", ">i2"),
        ("last_offset_delta", ">i4"),
        ("base_time", ">i8"),
        ("max_time", ">i8"),
        ("producer", ">i8"),
        ("producer_epoch", ">i2"),
        ("base_sequence", ">i4"),
        ("count", ">i4"),
    ]
)
CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20

_LENGTH_END, _CRC_END = 12, 21
_KEEP_GIL = 0
_OPAQUE_HEADER = np.dtype((np.void, HEADER.itemsize))
"""NumPy copies these many times faster than it does a type with fields."""

Bytes = bytes | memoryview


class UnreadableError(ValueError):
    """Batches that cannot be read, up to an offset if that is known. It never quotes them."""

    def __init__(self, problem: str, to_offset: int = 0) -> None:
        super().__init__(problem)
        self.to_offset = to_offset


class Bodies(NamedTuple):
    """Where each batch has its records, once the pieces are joined."""

    pieces: list[Bytes]
    starts: Ints
    sizes: Ints

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))


class Run(NamedTuple):
    """Batches of one partition whose records are to be read."""

    partition: str
    from_offset: int
    """The first batch may begin earlier."""
    to_offset: int
    epoch: int
    """That of the leader that took the last batch."""
    headers: Array
    """Opaque: view them as HEADER."""
    bodies: Bodies
    records: int


class Batches:
    """What one fetch returned for one partition, handed out a few batches at a time.

    `aborted` holds the producer id and the first offset of each aborted transaction.
    """

    def __init__(
        self, partition: str, data: Bytes, offset: int, aborted: Iterable[tuple[int, int]] = ()
    ) -> None:
        self.partition, self._offset = partition, offset
        self._data = memoryview(data)
        self._bounds, self._headers = _sound_batches(self._data, offset)
        self._wanted = _holds_data(self._headers.view(HEADER), aborted)

    def __len__(self) -> int:
        return len(self._headers)

    def take(self, max_records: int, max_bytes: int) -> Run:
        """At least one batch."""
        headers = self._headers.view(HEADER)
        records = np.cumsum(headers["count"] * self._wanted)
        used = max(1, int(np.searchsorted(records, max_records, "right")))
        chosen = np.flatnonzero(self._wanted[:used])
        # Compaction keeps a batch's last offset, even where it removes that record.
        ends = headers["base_offset"][:used] + headers["last_offset_delta"][:used] + 1
        if records[used - 1] > MAX_BATCH_RECORDS:
            raise UnreadableError(f"a batch has over {MAX_BATCH_RECORDS:,} records", int(ends[-1]))
        try:
            bodies = self._bodies(chosen, max_bytes)
        except Exception as error:  # Each codec has errors of its own.
            problem = f"a batch cannot be decompressed within {MAX_BATCH_BYTES >> 20} MiB"
            raise UnreadableError(problem, int(ends[-1])) from error
        if (read := len(bodies.sizes)) < len(chosen):
            used = chosen[read]
        start, self._offset = self._offset, max(self._offset, int(ends[used - 1]))
        own, epoch = self._headers[chosen[:read]], int(headers["leader_epoch"][used - 1])
        run = Run(self.partition, start, self._offset, epoch, own, bodies, int(records[used - 1]))
        self._bounds, self._headers = self._bounds[used:], self._headers[used:]
        self._wanted = self._wanted[used:]
        return run

    def _bodies(self, chosen: Ints, max_bytes: int) -> Bodies:
        starts, ends = self._bounds[chosen] + HEADER.itemsize, self._bounds[chosen + 1]
        codecs = self._headers.view(HEADER)["attributes"][chosen] & CODEC
        if len(chosen) and not codecs.any():
            whole = self._data[starts[0] : ends[-1]]
            return Bodies([whole], starts - starts[0], ends - starts)
        packed = zip(codecs.tolist(), starts.tolist(), ends.tolist(), strict=True)
        pieces = _decompress(((codec, bytes(self._data[a:b])) for codec, a, b in packed), max_bytes)
        sizes = np.array([len(piece) for piece in pieces], np.int64)
        return Bodies(pieces, np.cumsum(sizes) - sizes, sizes)


def _sound_batches(data: memoryview, offset: int) -> tuple[Ints, Array]:
    """The bounds and headers of the batches before the first damaged one, which may not be first.

    The next fetch then starts at the damaged batch, and tries it again.
    """
    edges = _batch_edges(data)
    bounds = np.array(edges)
    if len(edges) == 1:
        raise UnreadableError("a batch has an impossible length")
    at_every_byte = np.ndarray(len(data) - HEADER.itemsize + 1, _OPAQUE_HEADER, data, strides=(1,))
    opaque = at_every_byte[bounds[:-1]]
    headers = opaque.view(HEADER)
    # Handing the GIL over takes longer than a batch's checksum.
    crcs = [crc32c(data[a + _CRC_END : b], 0, _KEEP_GIL) for a, b in pairwise(edges)]
    sound = (headers["crc"] == np.array(crcs, np.uint32)) & (headers["magic"] == 2)
    if not sound[0]:
        old = headers["magic"][0] in (0, 1)
        problem = "its format predates Kafka 0.11" if old else "a batch fails its CRC"
        # Its own header cannot be trusted to say where it ends.
        raise UnreadableError(problem, max([offset + 1, *headers["base_offset"][1:2].tolist()]))
    count = len(sound) if sound.all() else int(sound.argmin())
    return bounds[: count + 1], opaque[:count]


def _batch_edges(data: memoryview) -> list[int]:
    """A fetch usually ends in a part of a batch, which is left out."""
    length_at = struct.Struct(">8xi").unpack_from
    shortest, size = HEADER.itemsize - _LENGTH_END, len(data)
    edges, at, last_start = [0], 0, size - HEADER.itemsize
    while at <= last_start:
        (length,) = length_at(data, at)
        at += _LENGTH_END + length
        if length < shortest or at > size:
            break
        edges.append(at)
    return edges


def _holds_data(headers: Array, aborted: Iterable[tuple[int, int]]) -> Bools:
    """A transaction runs from its first offset to its producer's next control batch."""
    control = headers["attributes"] & CONTROL != 0
    wanted: Bools = ~control & (headers["count"] != 0)
    first_offsets: dict[int, list[int]] = {}
    for producer, first_offset in aborted:
        first_offsets.setdefault(producer, []).append(first_offset)
    for producer, firsts in first_offsets.items():
        own = (headers["producer"] == producer) & (headers["attributes"] & TRANSACTIONAL != 0)
        markers, offsets = headers["base_offset"][own & control], headers["base_offset"][own]
        # Transactions are numbered by how many markers come before them.
        begun = np.sort(firsts)
        latest = np.searchsorted(begun, offsets + headers["last_offset_delta"][own], "right") - 1
        same = np.searchsorted(markers, offsets) == np.searchsorted(markers, begun)[latest]
        wanted[own] &= ~(same & (latest >= 0))
    return wanted


def _decompress(bodies: Iterable[tuple[int, bytes]], max_bytes: int) -> list[Bytes]:
    """Stops once past `max_bytes`. No codec is let run far past the limit of a batch."""
    zstd = zstandard.ZstdDecompressor()
    codecs: dict[int, Callable[[bytes], Bytes]] = {
        0: bytes,
        1: lambda body: _bounded(gzip.GzipFile(fileobj=io.BytesIO(body)).read),
        2: _snappy,
        3: _lz4,
        4: lambda body: _bounded(zstd.stream_reader(body, read_across_frames=True).read),
    }
    pieces: list[Bytes] = []
    for codec, body in bodies:
        pieces.append(codecs[codec](body))
        if len(pieces[-1]) > MAX_BATCH_BYTES:
            raise OverflowError
        if (max_bytes := max_bytes - len(pieces[-1])) < 0:
            break
    return pieces


def _snappy(body: bytes) -> bytes:
    """One block, or as Java writes it: 16 bytes of header, and blocks that follow their sizes."""
    blocks = [body]
    if body.startswith(b"\x82SNAPPY\0"):
        blocks, stream = [], io.BytesIO(body[16:])
        while size := stream.read(4):
            blocks.append(stream.read(int.from_bytes(size)))
    if sum(map(snappy.decompress_raw_len, blocks)) > MAX_BATCH_BYTES:
        raise OverflowError
    return b"".join([memoryview(snappy.decompress_raw(block)) for block in blocks])


def _lz4(body: bytes) -> Bytes:
    if len(body) * 255 <= MAX_BATCH_BYTES:  # It cannot expand further, and this is faster.
        return memoryview(lz4.decompress(body))
    return _bounded(pa.CompressedInputStream(pa.BufferReader(body), "lz4").read)


def _bounded(read: Callable[[int], bytes]) -> bytes:
    step = 2**17
    chunks = [read(step)]
    while len(chunks[-1]) == step and len(chunks) * step <= MAX_BATCH_BYTES:
        chunks.append(read(step))
    return b"".join(chunks)
