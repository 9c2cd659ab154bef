"""JSON objects to raw columns.

msgspec checks each message and finds the wanted values, at any depth, without parsing them. Their
text is gathered in one buffer and cut into columns, so numbers keep every digit and a value of the
wrong type troubles no other message.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw
from msgspec.structs import astuple

from monitor.arrays import Bools, Ints
from monitor.errors import ConfigError
from monitor.events import buffers
from monitor.events.columns import Columns, Fault, interleave
from monitor.events.json_text import ABSENT, loads, opens, parsed, scalars, strict
from monitor.events.paths import EACH, INDEX, Found, cuts, follow, paths_in
from monitor.inputs.kafka_connect import PAYLOAD, with_decimals
from monitor.limits import MAX_MESSAGE_BYTES, MAX_NESTING

# Read at a time, since escapes can take many times their room on the way.
_PART_BYTES = 2**24
# Little enough for Python's objects, and temporary arrays, to stay in the processor's cache.
_CHUNK_ROWS, _CACHED_BYTES = 1024, 2**17
_NO_RECORD = str | int | float | bool | list[Raw] | None
_as_lines = msgspec.json.Encoder().encode_lines
_REFUSALS = (msgspec.DecodeError, UnicodeError)
_EMPTY_OBJECT, _LINE_FEED = buffers.from_bytes([b"{}", b"\n"])
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ADVICE = {"invalid_json": "Each message, or line, must hold one object, in UTF-8."}


class _Record:
    """The wanted keys of an object, and the type that it is decoded to."""

    def __init__(self, names: Collection[str], path: str = "") -> None:
        below = defaultdict(list)
        for name in names:
            for dot in re.finditer(r"\.", name):
                below[name[: dot.start()]].append(name[dot.end() :])
        self._path = path
        self._names = {name: path + name for name in names}
        self._below = {key: _Record(rest, f"{path}{key}.") for key, rest in below.items()}
        self.types: dict[str, Any] = dict.fromkeys(names, Raw)
        self.types |= {key: record.type | _NO_RECORD for key, record in self._below.items()}
        slots = {f"f{index}": key for index, key in enumerate(self.types)}
        fields = [(slot, self.types[key], ABSENT) for slot, key in slots.items()]
        try:
            self.type: Any = msgspec.defstruct("Record", fields, rename=slots, gc=False)
        except ValueError as error:
            raise ConfigError("A JSON field's name cannot hold a quote or a backslash.") from error

    def values(self, records: list[Any]) -> dict[str, list[Any]]:
        """By name, less the fields that no record has."""
        flat: list[Any] = reduce(iadd, map(astuple, records), [])
        found, absent = {}, [ABSENT] * len(records)
        for index, key in enumerate(self.types):
            if (own := flat[index :: len(self.types)]) == absent:
                continue
            if key in self._names:
                found[self._names[key]] = own
            for name, more in self._below[key]._inside(own).items() if key in self._below else ():
                found[name] = list(map(_either, found[name], more)) if name in found else more
        return found

    def _inside(self, values: list[Any]) -> dict[str, list[Any]]:
        """A null record has every field, as null. What is no record has none, but a string may
        hold one: it is passed on under the record's path, with its dot."""
        kind, null, empty = self.type, self.type(*[None] * len(self.types)), self.type()
        odd = None
        records = [v if type(v) is kind else null if v is None else (odd := empty) for v in values]
        found = self.values(records)
        if odd is not None:
            found[self._path] = [v if type(v) is str else ABSENT for v in values]
        return found


def _either(dotted: Any, nested: Any) -> Any:
    return nested if nested is not ABSENT and dotted in (ABSENT, None, Raw(b"null")) else dotted


class JsonFormat:
    def __init__(self, names: Iterable[str]) -> None:
        """A name is a path, or a key that looks like one. Lists are left to `follow`."""
        self._names = list(map(str, names))
        self._lists = {INDEX.split(name)[0] for name in self._names if INDEX.search(name)}
        keys = (name for name in self._names if EACH not in name)
        self._record = _Record(list(dict.fromkeys([*keys, *sorted(self._lists)])))
        self._decoder = msgspec.json.Decoder(self._record.type)

    def read(self, messages: pa.Array) -> Columns:
        """`messages` is large binary. A null one has no fields."""
        ends = np.flatnonzero(np.diff(buffers.contents(messages)[1][1:] // _PART_BYTES)) + 1
        parts = pairwise([0, *ends.tolist(), len(messages)])
        return interleave([(np.arange(a, b), self._read(messages[a:b])) for a, b in parts])

    def _read(self, messages: pa.Array) -> Columns:
        faults: dict[str, Bools] = defaultdict(lambda: np.zeros(len(messages), bool))
        faults["too_large"] = buffers.sizes(messages) > MAX_MESSAGE_BYTES
        small = buffers.only(messages, ~faults["too_large"])
        faults["too_deep"] = _too_deep(small)
        readable = buffers.only(small, ~faults["too_deep"])
        read, holders, quoted = {}, {}, {}
        for name, text in self._lines(readable, faults).items():
            breaks = np.frombuffer(text, np.uint8) == ord("\n")
            if np.count_nonzero(breaks) > len(messages) + 1:
                # A value has lines of its own. To JSON, a carriage return is as a line feed.
                return self._read(pc.replace_substring(messages, "\n", "\r"))
            edges = np.flatnonzero(breaks)
            first, end = edges[:-1] + 1, edges[1:]
            if name in self._names:
                read[name] = Found(scalars(text, first, end), end == first)
            if name.startswith(PAYLOAD):
                quoted[name] = np.frombuffer(text, np.uint8)[first] == ord('"')
            if name in self._lists or name.endswith("."):
                holders[name] = Found(scalars(text, first, end, nested=True), end == first)
        for name in self._names if holders else ():
            if not (own := _followed(name, holders)).absent.all():
                read[name] = read[name].otherwise(own) if name in read else own
                quoted.pop(name, None)
        values = {name: own.values for name, own in read.items()}

        def records(rows: Ints) -> list[Any]:
            return [*map(parsed, messages.take(buffers.from_numpy(rows)).to_pylist())]

        return Columns(
            rows=len(messages),
            values=with_decimals(readable, values, quoted),
            absent={name: own.absent for name, own in read.items()},
            fields_in=lambda row: paths_in(messages[row].as_py()),
            records=records,
            faults=[Fault.of(own, why, _ADVICE.get(why, "")) for why, own in faults.items()],
        )

    def _lines(self, messages: pa.Array, faults: dict[str, Bools]) -> dict[str, bytes]:
        """By name, each message's value between two line feeds. An absent one is empty."""
        chunks = [
            ({name: _as_lines(own) for name, own in self._record.values(some).items()}, len(some))
            for some in self._chunks(messages, faults)
        ]
        return {
            name: b"".join([b"\n", *(lines.get(name) or b"\n" * rows for lines, rows in chunks)])
            for name in dict.fromkeys(name for lines, _ in chunks for name in lines)
        }

    def _chunks(self, messages: pa.Array, faults: dict[str, Bools]) -> Iterator[list[Any]]:
        """A record for each message, a chunk at a time.

        JSON has `}`, a line feed and `{` in a row only between two whole documents. So among
        messages that start and end in a brace, none can run into the next, and if there are no
        more records than messages, each has exactly one.
        """
        messages = pc.coalesce(messages, _EMPTY_OBJECT)
        braced, starts = _in_braces(messages), np.arange(0, len(messages), _CHUNK_ROWS)
        counts = np.minimum(len(messages) - starts, _CHUNK_ROWS)
        texts = pc.binary_join(buffers.listed(messages, counts), _LINE_FEED)
        for text, start, count in zip(texts, starts.tolist(), counts.tolist(), strict=True):
            records = []
            with suppress(*_REFUSALS):
                if braced[start : start + count].all():
                    records = self._decoder.decode_lines(text.as_py())
            if len(records) != count:
                each = enumerate(messages.slice(start, count).to_pylist(), start)
                records = [self._alone(message, row, faults) for row, message in each]
            yield records

    def _alone(self, message: bytes, row: int, faults: dict[str, Bools]) -> Any:
        """A blank record, if the message is at fault."""
        try:
            return self._decoder.decode(message)
        except _REFUSALS:
            fault = "invalid_json"
        with suppress(ValueError):
            if isinstance(value := loads(message), dict):
                return self._decoder.decode(strict(value))
            fault = "not_an_object"
        faults[fault][row] = True
        return self._record.type()


def _followed(name: str, holders: dict[str, Found]) -> Found:
    found = Found.nowhere(0)
    for head, rest in cuts(name):
        if rest and (holder := holders.get(f"{head}." if rest.startswith(".") else head)):
            values, absent = follow(holder.values, rest)
            found = found.otherwise(Found(values, absent | holder.absent))
    return found


def _in_braces(messages: pa.Array) -> Bools:
    """The end of a line may follow."""
    data, edges = buffers.contents(messages)
    first, last = edges[:-1], edges[1:] - 1
    starts, ends = buffers.bytes_at(data, first), buffers.bytes_at(data, last)
    for line_end in b"\n\r":
        if (rows := ends == line_end).any():
            ends = buffers.bytes_at(data, last := last - rows)
    braced: Bools = (first < last) & (starts == ord("{")) & (ends == ord("}"))
    return braced


def _too_deep(messages: pa.Array) -> Bools:
    data, edges = buffers.contents(messages)
    # Only a message with that many brackets, in the 64-byte words it touches, needs a closer look.
    bits = np.zeros(len(data) // 64 * 8 + 8, np.uint8)
    for at in range(0, len(data), _CACHED_BYTES):
        block = np.packbits(opens(data[at : at + _CACHED_BYTES]))
        bits[at // 8 :][: len(block)] = block
    before = np.append(0, np.bitwise_count(bits.view(np.uint64)).cumsum(dtype=int))
    deep: Bools = before[edges[1:] // 64 + 1] - before[edges[:-1] // 64] > MAX_NESTING
    for row in np.flatnonzero(deep):
        bare = np.frombuffer(_STRING.sub(b"", messages[row].as_py() or b""), np.uint8)
        steps = opens(bare).astype(np.int8) - ((bare | 0x20) == ord("}"))
        deep[row] = steps.cumsum().max(initial=0) > MAX_NESTING
    return deep
