"""JSON files: one object a line, an array of objects, or objects in a row however laid out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from monitor.arrays import Ints
from monitor.errors import InputError
from monitor.events.buffers import first_bytes, pieces
from monitor.events.columns import Columns
from monitor.events.names import match_names
from monitor.events.paths import paths_in
from monitor.inputs.files.stream import Part, RawRecords, in_batches
from monitor.inputs.json_format import JsonFormat
from monitor.limits import MAX_MESSAGE_BYTES

_SAMPLE = 100
_BETWEEN = r"[\s\x1a,\[\]]*"


def read_json(records: Iterable[RawRecords], names: Sequence[str]) -> Iterator[Part]:
    found: list[str] = []
    seen = False
    for some in records:
        batch = some.without(r"[\s\x1a]*", first_bytes(some.text) <= ord(" "))
        if not len(batch.text):
            continue
        if not seen:
            sample = batch.text[:_SAMPLE]
            found = list(
                dict.fromkeys(key for text in sample.to_pylist() for key in paths_in(text))
            )
            keys = keys_for(names, found)
            reader = JsonFormat(keys.values())
        columns = renamed(reader.read(batch.text), keys)
        seen = seen or bool(columns.values)
        yield Part(columns, batch.number, found)


def keys_for(names: Sequence[str], found: Sequence[str]) -> dict[str, str]:
    """Each name as the file spells it."""
    matched = {name: "".join(own) for name, own in match_names(names, found).items()}
    return {name: name for name in names} | matched


def renamed(columns: Columns, keys: dict[str, str]) -> Columns:
    values = {name: columns.values[key] for name, key in keys.items() if key in columns.values}
    return replace(columns, values=values)


def objects(blocks: Iterable[bytes]) -> Iterator[RawRecords]:
    """Cuts at the outermost braces. Parsers that can stream are five times slower at it."""
    rest, count, in_array = b"", 0, False
    for block in blocks:
        in_array |= not (count or rest) and block.lstrip().startswith(b"[")
        text = rest + block
        edges = np.append(0, _outer_braces(text))
        edges = edges[np.diff(edges, prepend=-1) > 0]
        found = RawRecords(pieces(text, edges), edges[:-1])
        found = found.without(_BETWEEN, first_bytes(found.text) != ord("{"))
        yield from in_batches(found.text, count)
        rest, count = text[edges[-1] :], count + len(found.text)
        if len(rest) > MAX_MESSAGE_BYTES:
            break
    if not re.fullmatch(_BETWEEN.encode(), rest) or (in_array and b"]" not in rest):
        raise InputError(
            f"Object {count + 1} does not end: the file is cut short, a quote or a bracket is "
            f"not closed, or the object has more than {MAX_MESSAGE_BYTES // 2**20} MiB."
        )


def _outer_braces(text: bytes) -> Ints:
    """Where each object starts, and where it has ended."""
    data = np.frombuffer(re.sub(rb'\\[\\"]', b"__", text) if b"\\" in text else text, np.uint8)
    place = np.flatnonzero((data == ord("{")) | (data == ord("}")))
    place = place[np.flatnonzero(data == ord('"')).searchsorted(place) % 2 == 0]
    closes = data[place] == ord("}")
    depth = np.where(closes, -1, 1).cumsum(dtype=np.int32)
    edges: Ints = (place + closes)[depth + closes == 1]
    return edges
