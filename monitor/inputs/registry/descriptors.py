"""Protobuf descriptors: the writer's, and a narrow one that has only the wanted fields."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

from monitor.events.paths import EACH, INDEX, cuts
from monitor.inputs.registry.framing import MessageIndexes
from monitor.inputs.registry.wire import MAX_FIELDS_LISTED

Descriptor = Any
"""Of a message or a file. Which classes these are depends on how protobuf was built."""

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
VALUE_TYPES = {
    **{f"google.protobuf.{kind}Value": ("value",) for kind in _WRAPPED},
    "google.type.Decimal": ("value",),
    "google.protobuf.Timestamp": ("seconds", "nanos"),
    "google.type.Money": ("units", "nanos"),
    "confluent.type.Decimal": ("value", "scale"),
}
"""Messages that stand for one value, and the fields that make it up."""

_DECIMAL = "confluent/type/decimal.proto"
_Field = FieldDescriptorProto
# Text is checked later, and only where it is used. An enum's unknown numbers must not be dropped.
_LENIENT = {_Field.TYPE_STRING: _Field.TYPE_BYTES, _Field.TYPE_ENUM: _Field.TYPE_INT32}


class Step(NamedTuple):
    field: FieldDescriptor
    key: str | None = None
    """The entry to take, if the field is a map."""
    item: str = ""
    """`[n]` or `[*]`, if it is repeated."""
    rest: str = ""
    """What is left of the path, if it is text that holds JSON."""


def load(schema: str, references: Mapping[str, str]) -> dict[MessageIndexes, Descriptor]:
    """The messages of a file, from serialized descriptors in base64."""
    pool, added = DescriptorPool(), set()

    def add(name: str, file: FileDescriptorProto) -> None:
        added.add(name)
        for other in file.dependency:
            if other not in added:
                given = references.get(other)
                add(other, _parse(given) if given else _built_in(other))
        file.name = name
        pool.AddSerializedFile(file.SerializeToString())

    def walk(
        messages: Any, path: MessageIndexes, scope: str
    ) -> Iterator[tuple[MessageIndexes, Descriptor]]:
        for index, message in enumerate(messages):
            name = f"{scope}.{message.name}".lstrip(".")
            yield (*path, index), pool.FindMessageTypeByName(name)
            yield from walk(message.nested_type, (*path, index), name)

    add("(schema)", file := _parse(schema))
    return dict(walk(file.message_type, (), file.package))


def _parse(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except ValueError:
        raise ValueError("the registry does not serve it with ?format=serialized") from None


def _built_in(name: str) -> FileDescriptorProto:
    """Registries give no reference for these. One that only declares options can stay empty."""
    file = FileDescriptorProto()
    if re.fullmatch(r"google/(protobuf|type)/\w+\.proto", name):
        with suppress(ImportError):
            module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
            import_module(module).DESCRIPTOR.CopyToProto(file)
    elif name == "confluent/types/decimal.proto":
        file = FileDescriptorProto(dependency=[_DECIMAL], public_dependency=[0])
    elif name == _DECIMAL:
        file = FileDescriptorProto(package="confluent.type", syntax="proto3")
        add = file.message_type.add(name="Decimal").field.add
        add(name="value", number=1, type=_Field.TYPE_BYTES, label=_Field.LABEL_OPTIONAL)
        add(name="scale", number=3, type=_Field.TYPE_INT32, label=_Field.LABEL_OPTIONAL)
    return file


def find(message: Descriptor | None, path: str) -> list[Step]:
    """The steps of a path. None at all, if there is no such field."""
    head, rest = cuts(path)[0]
    if not (field := message and message.fields_by_name.get(head)):
        return []
    step, inner = Step(field), field.message_type
    if rest.startswith(".") and _is_map(field):
        plain = not inner.fields_by_name["value"].message_type
        key, rest = cuts(rest[1:])[-1 if plain and "[" not in rest else 0]
        step, rest = Step(field, key), f".value{rest}"
    elif field.is_repeated and (index := INDEX.match(rest)):
        step, rest = Step(field, item=index[0]), rest[index.end() :]
    elif field.is_repeated and rest:
        return []
    if not rest or field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        return [step._replace(rest=rest)]
    return [step, *steps] if rest[0] == "." and (steps := find(inner, rest[1:])) else []


def _is_map(field: Descriptor) -> bool:
    entry = field.message_type
    is_entry = entry and entry.GetOptions().map_entry
    return bool(is_entry and entry.fields_by_name["key"].type == field.TYPE_STRING)


def paths(message: Descriptor, within: Sequence[str] = ()) -> Iterator[str]:
    within = (*within, message.full_name)
    for field in message.fields:
        inner, below = field.message_type, [""]
        if _is_map(field):
            below = [".*"]
        elif inner and inner.fields and inner.full_name not in (*within, *VALUE_TYPES):
            below = [f".{path}" for path in islice(paths(inner, within), MAX_FIELDS_LISTED)]
        for path in below:
            index = "[0]" if EACH in path else EACH
            yield field.name + index * (field.is_repeated and not _is_map(field)) + path


def project(routes: Iterable[Sequence[FieldDescriptor]]) -> Descriptor:
    """A message with only these fields. It is proto2, so that every field has presence."""
    file = FileDescriptorProto(name="projection")
    root = file.message_type.add(name="M0")
    for route in routes:
        message = root
        for field in route:
            narrow = next((f for f in message.field if f.number == field.number), None)
            if narrow is None:
                kind: Any = field.type
                label = _Field.LABEL_REPEATED if field.is_repeated else _Field.LABEL_OPTIONAL
                narrow = message.field.add(
                    name=field.name, number=field.number, type=_LENIENT.get(kind, kind), label=label
                )
                if field.message_type:
                    narrow.type_name = file.message_type.add(name=f"M{len(file.message_type)}").name
            if field.message_type:
                message = next(m for m in file.message_type if m.name == narrow.type_name)
    return DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name["M0"]
