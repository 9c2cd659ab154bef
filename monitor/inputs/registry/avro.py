"""Avro records to raw columns.

The writer's schema is walked once for a whole batch, with one position for each message. A field
that nobody wants is stepped over, and costs nothing where its size is fixed.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Bools, Ints, ranges
from monitor.events.buffers import from_bytes, from_numpy, only, sizes, slices, to_mask, to_numpy
from monitor.events.columns import Columns, Fault
from monitor.events.paths import INDEX, Found, cuts, follow, paths_in, pick
from monitor.inputs.registry import wire
from monitor.inputs.registry.avro_schema import LOGICAL, RECORDS, AvroSchema, Node
from monitor.inputs.registry.wire import Part, Spans
from monitor.inputs.varints import LOST, read_zigzag
from monitor.limits import MAX_ITEMS, MAX_NESTING

MAX_STEPS = 200_000
"""Of a walk, which takes seconds. From there on the limit of items falls, until the walk ends."""

_SIZES = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_FLOATS = {"float": "<f4", "double": "<f8"}
_TIME_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_LARGEST_COUNT = 2**24

Wanted = dict[str, str]
"""What is left of each path, and the field's whole name. A path that has arrived is ""."""


class AvroRecord:
    def __init__(self, schema: AvroSchema, names: Iterable[str]) -> None:
        self._schema = schema
        self._wanted = {f".{name}": name for name in names if schema.has(schema.root, f".{name}")}

    def read(self, payloads: Spans) -> Columns:
        rows, walk = len(payloads.start), _Walk(self._schema, payloads)
        end = walk.value(self._schema.root, np.arange(rows), payloads.start, self._wanted, 0)
        found = {name: walk.column(name) for name in walk.found}

        def records(rows: Ints) -> list[Any]:
            return [*map(self._schema.read, payloads.take(rows).each())]

        return Columns(
            rows=rows,
            values={name: own.values for name, own in found.items()},
            absent={name: own.absent for name, own in found.items()},
            fields_in=lambda row: paths_in(*records(np.array([row]))),
            records=records,
            faults=[
                Fault.of(walk.too_deep, "too_deep"),
                Fault.of(walk.items > MAX_ITEMS, "too_many_items"),
                Fault.of(end != payloads.end, "invalid_avro"),
            ],
        )


class _Walk:
    """Each method takes rows with their positions, and returns the positions after a value.

    Positions only rise, so a row that has run past its end is known by where it stops.
    """

    def __init__(self, schema: AvroSchema, payloads: Spans) -> None:
        self.schema, self.data, self.end = schema, payloads.data, payloads.end
        self.found: dict[str, list[Part]] = defaultdict(list)
        self.items = np.zeros(len(self.end), np.int64)
        self.too_deep = np.zeros(len(self.end), bool)
        self.steps = 0

    def column(self, name: str) -> Found:
        absent = np.ones(len(self.end), bool)
        for rows, _ in self.found[name]:
            absent[rows] = False
        return Found(wire.gather(self.found[name], len(absent)), absent)

    def _note(self, name: str, rows: Ints, found: Found) -> None:
        if not found.absent.all():
            self.found[name].append(
                (rows[~found.absent], found.values.filter(from_numpy(~found.absent)))
            )

    def value(self, node: Node, rows: Ints, at: Ints, wanted: Wanted, depth: int) -> Ints:
        self.steps += 1
        by_name = isinstance(node, str)
        kind, node = self.schema.resolve(node)
        if kind == "union":
            return self._union(node, rows, at, wanted, depth)
        if kind not in (*RECORDS, "array", "map"):
            return self._scalar(kind, node, rows, at, wanted)
        if "" in wanted:
            self.found[wanted[""]].append((rows, wire.unreadable(len(rows))))
        if depth >= MAX_NESTING:
            self.too_deep[rows] = True
            return np.full(len(rows), LOST)
        if kind not in RECORDS:
            return self._blocks(node, rows, at, wanted, depth + 1)
        if by_name:  # Only these can recur.
            self.items[rows] += 1
            if not self._going(rows, at).any():
                return np.full(len(rows), LOST)
        return self._record(node, rows, at, wanted, depth + 1)

    def _going(self, rows: Ints, at: Ints) -> Bools:
        if self.steps > MAX_STEPS:
            limit = MAX_ITEMS * 0.5 ** (20 * (self.steps / MAX_STEPS - 1))
            self.items[rows[self.items[rows] > limit]] = MAX_ITEMS + 1
        within: Bools = (at <= self.end[rows]) & (self.items[rows] <= MAX_ITEMS)
        return within & ~self.too_deep[rows]

    def _record(self, node: Node, rows: Ints, at: Ints, wanted: Wanted, depth: int) -> Ints:
        below: dict[str, Wanted] = defaultdict(dict)
        for path, name in wanted.items():
            head, rest = cuts(path[1:])[0] if path.startswith(".") else ("", "")
            below[head][rest] = name
        skipped = 0
        for field in node["fields"]:
            size = None if field["name"] in below else _size(field["type"])
            if size is None:
                at = self.value(
                    field["type"], rows, at + skipped, below.get(field["name"], {}), depth
                )
            skipped = 0 if size is None else skipped + size
        return at + skipped

    def _union(self, node: Node, rows: Ints, at: Ints, wanted: Wanted, depth: int) -> Ints:
        index, at = read_zigzag(self.data, at)
        at[index.view(np.uint64) >= len(node)] = LOST
        widths = [_size(branch) for branch in node]
        if not wanted and widths and None not in widths:
            at += np.array(widths).take(index, mode="clip")
            return at
        wanted = {path: name for path, name in wanted.items() if self.schema.has(node, path)}
        for number, branch in enumerate(node):
            if len(its := np.flatnonzero(index == number)):
                at[its] = self.value(branch, rows[its], at[its], wanted, depth)
        return at

    def _blocks(self, node: Node, rows: Ints, at: Ints, wanted: Wanted, depth: int) -> Ints:
        """An array or a map. Each turn of the loop takes every row one item further."""
        size = _size(node["items"]) if node["type"] == "array" else None
        after = np.full(len(rows), LOST)
        live, left = np.arange(len(rows)), np.zeros(len(rows), np.int64)
        indexed = {p: name for p, name in wanted.items() if "items" in node and INDEX.match(p)}
        runs = [(live[:0], live[:0], live[:0])]
        while len(live):
            if len(fresh := np.flatnonzero(left == 0)):
                left[fresh], at = self._block_counts(fresh, at)
                self.items[rows[live[fresh]]] += left[fresh] if size is None else 1
                after[live[left == 0]] = at[left == 0]
            going = (left > 0) & self._going(rows[live], at)
            live, left, at = live[going], left[going], at[going]
            if indexed:
                self.items[rows[live]] += 0 if size is None else left
                count = np.ones_like(left) if size is None else left
                runs.append((live, at.copy(), count * (self.items[rows[live]] <= MAX_ITEMS)))
            if size is not None:
                at, left = at + left * size, left * 0
            elif len(live):
                at, left = self._item(node, rows[live], at, wanted, depth), left - 1
        if indexed:
            owner, start, count = map(np.concatenate, zip(*runs, strict=True))
            place = ranges(np.zeros_like(count), count)
            starts = start.repeat(count) + place * (size or 0)
            self._list(node["items"], rows, owner.repeat(count), starts, indexed, depth)
        return after

    def _list(
        self, node: Node, rows: Ints, owner: Ints, starts: Ints, wanted: Wanted, depth: int
    ) -> None:
        """The items that a path picks are the rows of another walk."""
        order, counts = np.argsort(owner, kind="stable"), np.bincount(owner, minlength=len(rows))
        spans = Spans(self.data, starts[order], self.end[rows[owner[order]]])

        def read(rest: str, picked: pa.Array) -> Found:
            there = to_mask(picked.is_valid())
            own = spans.take(to_numpy(picked, np.int64)[there])
            walk = _Walk(self.schema, own)
            if there.any():
                walk.value(node, np.arange(len(own.start)), own.start, {rest: ""}, depth)
            values, absent = walk.column("")
            lacking = np.zeros(len(there), bool)
            lacking[there] = absent
            return Found(values.take(from_numpy(there.cumsum() - 1, there)), lacking)

        for path, name in wanted.items():
            step, rest = path[: path.index("]") + 1], path.partition("]")[2]
            items = from_numpy(np.arange(len(order)))
            self._note(name, rows, pick(items, counts, step, partial(read, rest)))

    def _block_counts(self, fresh: Ints, at: Ints) -> tuple[Ints, Ints]:
        count, after = read_zigzag(self.data, at[fresh])
        after[(count > _LARGEST_COUNT) | (count < -_LARGEST_COUNT)] = LOST
        after[count < 0] = read_zigzag(self.data, after[count < 0])[1]  # The block's size follows.
        at = at.copy()
        at[fresh] = after
        return np.where(after < LOST, np.abs(count), 0), at

    def _item(self, node: Node, rows: Ints, at: Ints, wanted: Wanted, depth: int) -> Ints:
        if node["type"] == "array":
            return self.value(node["items"], rows, at, {}, depth)
        start, at = self._sized(at)
        keys = self._bytes(rows, start, at) if wanted else None
        for path, name in wanted.items():
            for head, rest in cuts(path[1:]) if path.startswith(".") else ():
                key = from_bytes([head.encode()])[0]
                if len(its := np.flatnonzero(to_mask(pc.equal(keys, key)))):
                    items = self.items[rows[its]]  # The value is walked again below.
                    self.value(node["values"], rows[its], at[its], {rest: name}, depth)
                    self.items[rows[its]] = items
        return self.value(node["values"], rows, at, {}, depth)

    def _scalar(self, kind: str, node: Node, rows: Ints, at: Ints, wanted: Wanted) -> Ints:
        number = start = at
        if (size := _size(node)) is not None:
            after = at + size
        elif kind in ("string", "bytes"):
            start, after = self._sized(at)
        else:
            number, after = read_zigzag(self.data, at)
        if kind == "null":  # A null record has every field, as null.
            for name in wanted.values():
                self.found[name].append((rows, pa.nulls(len(rows))))
        elif wanted:
            if kind in _FLOATS:
                column = from_numpy(wire.read_fixed(self.data, at, _FLOATS[kind]))
            elif kind == "boolean":
                byte = self.data.take(at, mode="clip")
                column, after[byte > 1] = from_numpy(byte == 1), LOST
            elif kind == "enum":
                known = number.view(np.uint64) < len(node["symbols"])
                symbols = wire.symbols(node["symbols"])
                column, after[~known] = symbols.take(from_numpy(number, known)), LOST
            elif kind in ("int", "long"):
                column = _whole_numbers(number, node.get(LOGICAL))
            else:
                column = _logical_bytes(self._bytes(rows, start, after), node)
            for path, name in wanted.items():
                if path:
                    self._note(name, rows, follow(column, path))
                else:
                    self.found[name].append((rows, column))
        return after

    def _sized(self, at: Ints) -> tuple[Ints, Ints]:
        size, start = read_zigzag(self.data, at)
        return start, np.where(size.view(np.uint64) < _LARGEST_COUNT, start + size, LOST)

    def _bytes(self, rows: Ints, start: Ints, end: Ints) -> pa.Array:
        limit = self.end[rows]
        end = np.minimum(end, limit)
        return slices(self.data, np.minimum(start, end), end)


def _size(node: Node) -> int | None:
    """In bytes, where that is the same for every value and plain to see."""
    if isinstance(node, dict):
        fixed = node["type"] == "fixed"
        return min(max(0, node["size"]), _LARGEST_COUNT) if fixed else _size(node["type"])
    return _SIZES.get(node) if isinstance(node, str) else None


def _whole_numbers(number: Ints, logical: object) -> pa.Array:
    prefix, _, unit = str(logical).removeprefix("local-").partition("-")
    if prefix == "timestamp" and unit in _TIME_UNITS:
        zone = None if str(logical).startswith("local-") else "UTC"
        return from_numpy(number).view(pa.timestamp(_TIME_UNITS[unit], zone))
    if logical == "date":
        return from_numpy(number.clip(-(2**21), 2**21).astype(np.int32)).view(pa.date32())
    return from_numpy(number)


def _logical_bytes(column: pa.Array, node: Node) -> pa.Array:
    if node.get(LOGICAL) == "decimal" and node["type"] != "string":
        return wire.decimals(column, node.get("scale", 0))
    if node.get(LOGICAL) == "uuid" and node.get("size") == 16:
        column = only(column, sizes(column) == 16)
        return pa.ExtensionArray.from_storage(pa.uuid(), column.cast(pa.binary(16)))
    return column
