"""The registry's REST API."""

import re
from contextlib import suppress
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from monitor.config.settings import SchemaRegistry
from monitor.inputs.registry import RegistryUnavailable
from monitor.inputs.registry.connection import SETTING, WRONG_URL, Connection

T = TypeVar("T")

TYPES = "/schemas/types"
"""A registry that is up lists these, whatever else it can do."""
SUBJECTS = "/subjects"
"""Under access control, only those that this user may see."""

_LARGEST_ID = 2**31 - 1
_NOT_FOUND = (40401, 40402, 40403)
"""No such subject, version or schema. A wrong path gets a plain 404, even from a registry."""
_ADVICE = {
    200: f" with no schema; {WRONG_URL}",
    401: f"; check {SETTING}.username and password, or token",
    403: "; let this user read the schema's subject",
    404: f"; {WRONG_URL}",
} | dict.fromkeys(
    range(300, 400), f"; redirects are not followed, so put their target in {SETTING}.url"
)


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class _SchemaBody(msgspec.Struct):
    schema: str
    kind: str | None = msgspec.field(default=None, name="schemaType")
    references: list[Reference] | None = None
    subject: str | None = None


class _Failure(msgspec.Struct):
    error_code: int


class Key(NamedTuple):
    topic: str
    """Each context of a registry has ids of its own, and the topic's subject leads to one."""
    id: int | str
    """Or a GUID."""


class LookupFailed(RegistryUnavailable):
    def __init__(self, address: str, cause: str, *, may_pass: bool) -> None:
        super().__init__(f"cannot use the schema registry at {address}: {cause}")
        self.cause, self.may_pass = cause, may_pass


class Schema(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    """For Protobuf, a serialized descriptor in base64."""
    references: tuple[tuple[str, str], ...]
    """By name, each after those that it refers to. Any that the registry lacks is left out."""


class Client:
    def __init__(self, settings: SchemaRegistry) -> None:
        """Raises ConfigError."""
        self._connection = Connection(settings)
        self.address = self._connection.address

    def schema(self, key: Key) -> Schema | None:
        """None if the registry says that it has none such. Raises RegistryUnavailable."""
        if not (found := self._find(key)):
            return None
        path, query, answer = found
        kind = answer.kind or "AVRO"
        # Asked for only now, since some registries refuse this format for Avro.
        form = {"format": "serialized"} if kind == "PROTOBUF" else {}
        if form:
            answer = self._get(path, _SchemaBody, **query, **form) or answer
        references: dict[str, str] = {}
        if kind != "JSON":
            self._follow(answer, form, references, set())
        return Schema(kind, answer.schema, tuple(references.items()))

    def serves(self, key: Key) -> bool:
        with suppress(LookupFailed):
            return bool(self._find(key))
        return False

    def lists(self, path: str) -> bool:
        """Whether TYPES or SUBJECTS is answered with at least one."""
        with suppress(LookupFailed):
            return bool(self._get(path, list[str]))
        return False

    def ping(self) -> None:
        """Raises RegistryUnavailable. Not every registry has the lists, or shows them to all."""
        if not (self.lists(TYPES) or self.lists(SUBJECTS)):
            self._get("/schemas/ids/1", _SchemaBody)

    def unavailable(self, cause: str, *, may_pass: bool = True) -> LookupFailed:
        return LookupFailed(self.address, cause, may_pass=may_pass)

    def _find(self, key: Key) -> tuple[str, dict[str, str], _SchemaBody] | None:
        """A schema may be under another subject than the topic's, as when it is named by record."""
        queries: list[dict[str, str]]
        if isinstance(key.id, str):
            path, queries = f"/schemas/guids/{key.id}", [{}]
        elif key.id <= _LARGEST_ID:
            path, queries = f"/schemas/ids/{key.id}", [{"subject": f"{key.topic}-value"}, {}]
        else:
            return None
        for query in queries:
            if answer := self._get(path, _SchemaBody, **query):
                return path, query, answer
        return None

    def _follow(
        self, answer: _SchemaBody, form: dict[str, str], found: dict[str, str], seen: set[str]
    ) -> None:
        """A reference that names no context is in that of the schema that has it."""
        context = "".join(re.findall(r"^:\.[^:]*:", answer.subject or ""))
        for reference in answer.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                subject = reference.subject
                subject = subject if subject.startswith(":.") else context + subject
                path = f"/subjects/{quote(subject, '')}/versions/{reference.version}"
                if other := self._get(path, _SchemaBody, deleted="true", **form):
                    self._follow(other, form, found, seen)
                    found[reference.name] = other.schema

    def _get(self, path: str, kind: type[T], **query: str) -> T | None:
        try:
            status, body = self._connection.get(path, query)
        except ConnectionError as error:
            raise self.unavailable(str(error)) from None
        if status == 200 and (answer := _parsed(body, kind)) is not None:
            return answer
        failure = _parsed(body, _Failure)
        if status == 404 and failure and failure.error_code in _NOT_FOUND:
            return None
        cause = f"it answered HTTP {status}{_ADVICE.get(status, '')}"
        failed = self.unavailable(cause, may_pass=not 400 <= status < 500)
        # Too many requests say nothing about the schema, however often.
        raise RegistryUnavailable(str(failed)) if status == 429 else failed


def _parsed(body: bytes, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
