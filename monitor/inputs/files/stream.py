"""From a file's bytes to numbered lines, in batches of a bounded size."""

import codecs
import io
import json
import os
import select
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.arrays import Bools, Ints
from monitor.errors import ConfigError, InputError
from monitor.events.buffers import from_numpy, only, pieces
from monitor.events.columns import Columns
from monitor.events.values import matches
from monitor.limits import MAX_MESSAGE_BYTES

BLOCK_BYTES = 12 * 2**20
BATCH_ROWS = 200_000

_PIPE_WAIT_SECONDS = 0.25
# By content, since Athena and Firehose leave extensions off.
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2", b'\x04"M\x18': "lz4"}
_UNREAD = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"ARROW1": "an Arrow file",
    b"Obj\x01": "Avro, compressed again or in a pipe",
    b"\xfd7zXZ": "compressed with xz",
    b"PAR1": "Parquet, compressed again or in a pipe",
}


class RawRecords(NamedTuple):
    text: pa.Array
    """Large binary."""
    number: Ints
    """Where a person finds each: its line, or its place among JSON objects. From 1."""

    def without(self, blank: str, maybe: Bools) -> "RawRecords":
        """Leaves out those that match a pattern, which only the records in `maybe` can."""
        if not maybe.any():
            return self
        kept = ~matches(only(self.text, maybe), blank)
        return RawRecords(self.text.filter(from_numpy(kept)), self.number[kept])


class Part(NamedTuple):
    """What each kind of file is read into: some consecutive rows."""

    columns: Columns
    number: Ints
    found: Sequence[str]
    """All the file's fields."""


def file_blocks(file: io.BufferedReader, encoding: str | None) -> Iterator[bytes]:
    """UTF-8 with line feeds. A bad byte is passed on, so that it spoils one row at most."""
    for magic, codec in _CODECS.items():
        if file.peek(4).startswith(magic):
            file = io.BufferedReader(pa.CompressedInputStream(file, codec))
    start = file.peek(8)
    for magic, kind in _UNREAD.items():
        if start.startswith(magic):
            raise InputError(f"This is {kind}. Save it as CSV, JSON Lines or Parquet.")
    try:
        text = io.TextIOWrapper(file, encoding or json.detect_encoding(start), "surrogateescape")
    except LookupError as error:
        raise ConfigError(f"files.encoding: {error}. Try utf-8, utf-16 or cp1252.") from error
    encode = partial(str.encode, errors="surrogateescape")
    with text:
        # Small pieces are decoded within the processor's cache.
        step = min(BLOCK_BYTES, 2**16)
        encoded = iter(lambda: encode(text.read(step)), b"")
        while parts := [*islice(encoded, BLOCK_BYTES // step)]:
            # After a block that ends with its line, the next need not be copied to join its rest.
            parts.append(encode(text.readline(step)))
            yield b"".join(parts).removeprefix(codecs.BOM_UTF8)


def is_plain_text(start: bytes) -> bool:
    return not start.startswith((*_CODECS, *_UNREAD))


def pipe_blocks(descriptor: int) -> Iterator[bytes]:
    """Waits a moment for more, since a pipe holds too little for an efficient batch."""
    while block := bytearray(more := os.read(descriptor, 2**20)):
        deadline = time.monotonic() + _PIPE_WAIT_SECONDS
        while more and len(block) < BLOCK_BYTES and (wait := deadline - time.monotonic()) > 0:
            if select.select([descriptor], [], [], wait)[0]:
                block += (more := os.read(descriptor, 2**20))
        yield bytes(block)
        if not more:
            return


def lines(blocks: Iterable[bytes]) -> Iterator[RawRecords]:
    """Each ends in a line feed. One over the size limit may be cut, but stays over the limit."""
    rest, count = b"", 0
    for block in chain(blocks, [None]):
        text = rest + (block if block is not None else b"\n" if rest else b"")
        edges = np.concatenate(
            [[0], np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1]
        )
        rest = text[edges[-1] : edges[-1] + MAX_MESSAGE_BYTES + 1]
        yield from in_batches(pieces(text, edges), count)
        count += len(edges) - 1


def in_batches(text: pa.Array, earlier: int) -> Iterator[RawRecords]:
    for start in range(0, len(text), BATCH_ROWS):
        some = text.slice(start, BATCH_ROWS)
        yield RawRecords(some, earlier + start + 1 + np.arange(len(some)))
