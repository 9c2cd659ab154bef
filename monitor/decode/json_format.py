"""JSON objects to raw columns.

msgspec checks each message and finds the wanted values without parsing them. Their text is
gathered in one buffer and cut into columns, so numbers keep every digit and a value of the wrong
type troubles no other message.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import iadd
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.data.arrays import Array, Bools, Ints
from monitor.data.limits import MAX_MESSAGE_BYTES, MAX_NESTING
from monitor.decode.buffers import contents, from_bytes, from_numpy, only, pieces, slices, to_mask
from monitor.decode.columns import Columns, Fault
from monitor.decode.values import UNREADABLE

# Few enough messages at a time for their Python objects to stay in the processor's cache.
_CHUNK = 512
_ABSENT = msgspec.Raw(b"")
_ENCODER = msgspec.json.Encoder()
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ADVICE = {"invalid_json": "Each message, or line, must hold one object, in UTF-8."}

Found = dict[str, tuple[pa.Array, Bools]]
"""For each field that some row has: its values, and the rows that have it."""


class JsonFormat:
    def __init__(self, names: Iterable[str]) -> None:
        """A dotted name is a path through nested objects, or a key with a dot in it."""
        self._names = list(dict.fromkeys(names))
        below = defaultdict(list)
        for name in self._names:
            for dot in re.finditer(r"\.", name):
                below[name[: dot.start()]].append(name[dot.end() :])
        self._nested = {key: JsonFormat(rest) for key, rest in below.items()}
        self._keys = list(dict.fromkeys([*self._names, *below]))
        slots = {f"f{index}": key for index, key in enumerate(self._keys)}
        fields = [(slot, msgspec.Raw, _ABSENT) for slot in slots]
        record = msgspec.defstruct("Record", fields, rename=slots, gc=False)
        self._decode = msgspec.json.Decoder(record).decode
        self._blank = record()

    def read(self, messages: pa.Array) -> Columns:
        """`messages` is large binary. A null one has no fields."""
        faults: dict[str, Bools] = defaultdict(lambda: np.zeros(len(messages), bool))
        faults["too_large"] = np.diff(contents(messages)[1]) > MAX_MESSAGE_BYTES
        small = only(messages, ~faults["too_large"])
        faults["too_deep"] = _too_deep(small)
        found = self._find(_on_one_line(only(small, ~faults["too_deep"])), faults)
        return Columns(
            rows=len(messages),
            values={name: values for name, (values, _) in found.items()},
            absent={name: ~present for name, (_, present) in found.items()},
            fields_in=lambda row: fields_of(messages[row].as_py() or b""),
            faults=[
                Fault.of(rows, reason, _ADVICE.get(reason, ""))
                for reason, rows in faults.items()
                if rows.any()
            ],
        )

    def _find(self, messages: pa.Array, faults: dict[str, Bools]) -> Found:
        if messages.null_count:
            messages = pc.fill_null(messages, from_bytes([b"{}"])[0])
        chunks = range(0, len(messages), _CHUNK)
        text = b"".join([self._values_of(messages, start, faults) for start in chunks])
        data = np.frombuffer(text, np.uint8)
        edges = np.concatenate([[-1], np.flatnonzero(data == ord("\n"))])
        found: Found = {}
        step, escaped = len(self._keys), b"\\" in text
        for index, key in enumerate(self._keys):
            start, end = edges[index:-1:step] + 1, edges[index + 1 :: step]
            present = end > start
            if not present.any():
                continue
            if key in self._names:
                values = _scalars(data, start, end)
                _add(found, key, _unescaped(values) if escaped else values, present)
            if key in self._nested:
                objects = slices(data, start, end, data[start] == ord("{"))
                for rest, column in self._nested[key]._find(objects, faults).items():
                    _add(found, f"{key}.{rest}", *column)
        return found

    def _values_of(self, messages: pa.Array, start: int, faults: dict[str, Bools]) -> bytes:
        """A line for each key of each message in a chunk: the value's text, or nothing."""
        chunk = messages.slice(start, _CHUNK).to_pylist()
        records: list[Any] = []
        unread = iter(chunk)
        while len(records) < len(chunk):
            try:
                records.extend(map(self._decode, unread))
            except (msgspec.DecodeError, UnicodeError):
                try:
                    records.append(self._decode(_strict(chunk[len(records)])))
                except (ValueError, TypeError) as error:
                    reason = "not_an_object" if isinstance(error, TypeError) else "invalid_json"
                    faults[reason][start + len(records)] = True
                    records.append(self._blank)
        return _ENCODER.encode_lines(reduce(iadd, map(msgspec.structs.astuple, records), []))


def _add(found: Found, name: str, values: pa.Array, present: Bools) -> None:
    if name in found:
        earlier, had = found[name]
        values, present = pc.coalesce(earlier, values), had | present
    found[name] = values, present


def _scalars(data: Array, start: Ints, end: Ints) -> pa.Array:
    """Strings lose their quotes. Numbers, true and false stay as they were written."""
    first = data[start]
    quoted = first == ord('"')
    values = slices(data, start + quoted, end - quoted, (end > start) & (first != ord("n")))
    nested = _opens(first)
    if nested.any():
        return pc.if_else(from_numpy(nested), from_bytes([UNREADABLE])[0], values)
    return values


def _unescaped(values: pa.Array) -> pa.Array:
    escaped = pc.match_substring(values, "\\")
    if not to_mask(escaped).any():
        return values
    coded = values.filter(escaped).dictionary_encode()
    quoted = b'["' + b'","'.join(coded.dictionary.to_pylist()) + b'"]'
    plain = from_bytes([_utf8(text) for text in _loads(quoted)])
    return pc.replace_with_mask(values, escaped, plain.take(coded.indices))


def _opens(data: Array) -> Bools:
    """Where there is a `{` or a `[`, which differ in one bit."""
    opens: Bools = (data | 0x20) == ord("{")
    return opens


def _on_one_line(messages: pa.Array) -> pa.Array:
    """JSON treats a carriage return just as it does a line feed, in strings and outside."""
    data, edges = contents(messages)
    breaks = data == ord("\n")
    if not breaks.any():
        return messages
    data = data.copy()
    data[breaks] = ord("\r")
    return only(pieces(data, edges), to_mask(messages.is_valid()))


def _too_deep(messages: pa.Array) -> Bools:
    data, edges = contents(messages)
    brackets = np.diff(np.searchsorted(np.flatnonzero(_opens(data)), edges))
    deep = brackets > MAX_NESTING
    for row in np.flatnonzero(deep).tolist():
        bare = np.frombuffer(_STRING.sub(b"", messages[row].as_py() or b""), np.uint8)
        steps = _opens(bare).astype(np.int8) - ((bare | 0x20) == ord("}"))
        deep[row] = steps.cumsum().max(initial=0) > MAX_NESTING
    return deep


def _loads(message: bytes) -> Any:
    """Also takes what is not quite JSON, but common: NaN, a BOM, half a surrogate pair."""
    text = message.decode("utf-8-sig", "surrogateescape")
    return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)


def _utf8(text: str) -> bytes:
    """What was not Unicode stays so, and is rejected only if its field is read."""
    return text.encode("utf-8", "surrogatepass")


def _strict(message: bytes) -> bytes:
    record = _loads(message)
    if not isinstance(record, dict):
        raise TypeError("not an object")
    return _utf8(json.dumps(record, ensure_ascii=False))


def fields_of(message: bytes) -> list[str]:
    """The dotted path of every value in a message. None, if it cannot be read."""
    try:
        record = _loads(message)
        return list(_paths(record, "")) if isinstance(record, dict) else []
    except (ValueError, RecursionError):
        return []


def _paths(record: dict[str, Any], prefix: str) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _paths(value, f"{prefix}{key}.")
        else:
            yield prefix + key
