"""JSON objects to raw columns.

msgspec checks each message and finds the wanted values, at any depth, without parsing them. Their
text is gathered in one buffer and cut into columns, so numbers keep every digit and a value of the
wrong type troubles no other message.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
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
_CHUNK_ROWS, _CACHED_BYTES = 512, 2**17
_NO_RECORD = str | int | float | bool | list[Raw] | None
_as_lines = msgspec.json.Encoder().encode_lines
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
        self._decode = msgspec.json.Decoder(self._record.type).decode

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
        chunks = []
        for start in range(0, len(messages), _CHUNK_ROWS):
            records = self._records(messages.slice(start, _CHUNK_ROWS).to_pylist(), start, faults)
            found = self._record.values(records)
            chunks.append(({name: _as_lines(own) for name, own in found.items()}, len(records)))
        return {
            name: b"".join([b"\n", *(lines.get(name) or b"\n" * rows for lines, rows in chunks)])
            for name in dict.fromkeys(name for lines, _ in chunks for name in lines)
        }

    def _records(self, chunk: list[Any], start: int, faults: dict[str, Bools]) -> list[Any]:
        """One for each message. Joining them for one call costs as much as it saves."""
        records: list[Any] = []
        unread = map(self._decode, chunk)
        while len(records) < len(chunk):
            try:
                records += unread
            except (msgspec.DecodeError, UnicodeError, TypeError):
                record, fault = self._second_look(chunk[len(records)])
                if fault:
                    faults[fault][start + len(records)] = True
                records.append(record)
        return records

    def _second_look(self, message: bytes | None) -> tuple[Any, str | None]:
        """The record in a message that msgspec refused. If there is none, a blank and why."""
        try:
            if isinstance(record := {} if message is None else loads(message), dict):
                return self._decode(strict(record)), None
        except ValueError:
            return self._record.type(), "invalid_json"
        return self._record.type(), "not_an_object"


def _followed(name: str, holders: dict[str, Found]) -> Found:
    found = Found.nowhere(0)
    for head, rest in cuts(name):
        if rest and (holder := holders.get(f"{head}." if rest.startswith(".") else head)):
            values, absent = follow(holder.values, rest)
            found = found.otherwise(Found(values, absent | holder.absent))
    return found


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
