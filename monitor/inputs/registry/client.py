"""The registry's REST API."""

import re
import ssl
from contextlib import suppress
from http.client import HTTPException
from typing import NamedTuple, TypeVar
from urllib.error import URLError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request

import msgspec

from monitor.config.settings import SchemaRegistry
from monitor.errors import ConfigError
from monitor.inputs.logins import ask, basic, one_token, read_secret
from monitor.inputs.registry import RegistryUnavailable

T = TypeVar("T")

TYPES = "/schemas/types"
"""A registry that is up lists these, whatever else it can do."""
SUBJECTS = "/subjects"
"""Under access control, only those that this user may see."""

_LARGEST_ID = 2**31 - 1
_NOT_FOUND = (40401, 40402, 40403)
"""No such subject, version or schema. A wrong path gets a plain 404, even from a registry."""
_SETTING = "kafka.schema_registry"
_WRONG_URL = f"check {_SETTING}.url"
_ADVICE = {
    200: f" with no schema; {_WRONG_URL}",
    401: f"; check {_SETTING}.username and password, or token",
    403: "; let this user read the schema's subject",
    404: f"; {_WRONG_URL}",
} | dict.fromkeys(
    range(300, 400), f"; redirects are not followed, so put their target in {_SETTING}.url"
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
        """Raises ConfigError. No error quotes the URL, which may hold a password."""
        self._settings = settings
        try:
            url = urlsplit(settings.url)
            host = url.netloc.rpartition("@")[2]
            sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            sound = False
        if not sound or url.query or url.fragment or "@" in url.path or "," in settings.url:
            raise ConfigError(
                f"{_SETTING}.url must be one http:// or https:// URL. Give a password with "
                f"special characters as {_SETTING}.password"
            )
        self.address = f"{url.scheme}://{host}"
        """Safe to show."""
        self._base = self.address + quote(url.path.rstrip("/"), "/%:")
        self._user = settings.username or unquote(url.username or "")
        self._url_password = unquote(url.password or "")
        secrets = ("password", "password_file", "token", "token_file")
        if len(given := [name for name in secrets if getattr(settings, name)]) > 1:
            raise ConfigError(f"{_SETTING}.{given[0]} and {given[1]} are both set: keep one")
        self._login()
        self._tls = self._tls_context()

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
        if isinstance(key.id, int) and key.id > _LARGEST_ID:
            return None
        by_id = isinstance(key.id, int)
        path = f"/schemas/{'ids' if by_id else 'guids'}/{key.id}"
        for query in [{"subject": f"{key.topic}-value"}] * by_id + [{}]:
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
                subject = context * (not reference.subject.startswith(":.")) + reference.subject
                path = f"/subjects/{quote(subject, '')}/versions/{reference.version}"
                if other := self._get(path, _SchemaBody, deleted="true", **form):
                    self._follow(other, form, found, seen)
                    found[reference.name] = other.schema

    def _get(self, path: str, kind: type[T], **query: str) -> T | None:
        headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        try:
            headers |= self._login()
            request = Request(f"{self._base}{path}?{urlencode(query)}".rstrip("?"), headers=headers)
            status, body = ask(request, self._tls)
        except (OSError, HTTPException, ValueError, ConfigError) as error:
            raise self.unavailable(_cause(error, self._tls)) from None
        if status == 200 and (answer := _parsed(body, kind)) is not None:
            return answer
        failure = _parsed(body, _Failure)
        if status == 404 and failure and failure.error_code in _NOT_FOUND:
            return None
        cause = f"it answered HTTP {status}{_ADVICE.get(status, '')}"
        failed = self.unavailable(cause, may_pass=not 400 <= status < 500)
        # Too many requests say nothing about the schema, however often.
        raise RegistryUnavailable(str(failed)) if status == 429 else failed

    def _login(self) -> dict[str, str]:
        password, token = self._secret("password") or self._url_password, self._secret("token")
        if token is not None and self._user:
            raise ConfigError(f"{_SETTING} has both a user name and a token: keep one")
        if token is not None:
            return {"Authorization": f"Bearer {one_token(token, f'{_SETTING}.token or its file')}"}
        if password and not self._user:
            raise ConfigError(f"{_SETTING}.username is needed with a password")
        return {"Authorization": basic(self._user, password)} if self._user else {}

    def _secret(self, name: str) -> str | None:
        """A file is read anew each time, so that it can be rotated."""
        if file := getattr(self._settings, f"{name}_file", None):
            return read_secret(file, f"{_SETTING}.{name}_file")
        secret = getattr(self._settings, name)
        return secret.get_secret_value() if secret else None

    def _tls_context(self) -> ssl.SSLContext | None:
        own, name = self._settings, "ca_file"
        if (own.key_file or own.key_password) and not own.cert_file:
            raise ConfigError(f"{_SETTING}.cert_file is needed with a key")
        if self.address.startswith("http:"):
            for name in ("ca_file", "cert_file"):
                if getattr(own, name):
                    raise ConfigError(
                        f"{_SETTING}.{name} would be ignored: the URL is not https://"
                    )
            return None
        try:
            context = ssl.create_default_context(cafile=own.ca_file)
            if own.cert_file:
                name = "cert_file, with key_file and key_password,"
                # With no password at all, OpenSSL would ask for one on the terminal.
                password = self._secret("key_password") or ""
                context.load_cert_chain(own.cert_file, own.key_file, password)
        except OSError as error:
            raise ConfigError(f"{_SETTING}.{name} cannot be loaded: {error.strerror}") from None
        return context


def _parsed(body: bytes, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _cause(error: Exception, tls: ssl.SSLContext | None) -> str:
    """Never what the other side sent, which could echo our request."""
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"its TLS certificate is refused ({reason.verify_message}); see {_SETTING}.ca_file"
    hung_up = isinstance(reason, ssl.SSLEOFError | ConnectionResetError | BrokenPipeError)
    if tls and (hung_up or re.search("ALERT_(.*CERTIFICATE|UNKNOWN_CA)", str(error))):
        return f"it hung up, as one does that wants a client certificate; see {_SETTING}.cert_file"
    if isinstance(reason, TimeoutError):
        return "it does not answer"
    if isinstance(error, ConfigError):
        return str(error)
    return f"{getattr(reason, 'strerror', None) or type(error).__name__}; {_WRONG_URL}"
