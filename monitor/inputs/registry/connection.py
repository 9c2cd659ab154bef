"""Where the registry is, and how to log in to it."""

import re
import ssl
from http.client import HTTPException
from urllib.error import URLError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request

from monitor.config.settings import SchemaRegistry
from monitor.errors import ConfigError
from monitor.inputs.logins import ask, basic, one_token, read_secret

SETTING = "kafka.schema_registry"
WRONG_URL = f"check {SETTING}.url"
_ACCEPT = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}


class Connection:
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
                f"{SETTING}.url must be one http:// or https:// URL. Give a password with "
                f"special characters as {SETTING}.password"
            )
        self.address = f"{url.scheme}://{host}"
        """Safe to show."""
        self._base = self.address + quote(url.path.rstrip("/"), "/%:")
        self._user = settings.username or unquote(url.username or "")
        self._url_password = unquote(url.password or "")
        secrets = ("password", "password_file", "token", "token_file")
        if len(given := [name for name in secrets if getattr(settings, name)]) > 1:
            raise ConfigError(f"{SETTING}.{given[0]} and {given[1]} are both set: keep one")
        self._login()
        self._tls = self._tls_context()

    def get(self, path: str, query: dict[str, str]) -> tuple[int, bytes]:
        """The status and the body. Raises ConnectionError, with a cause that is safe to show."""
        url = f"{self._base}{path}?{urlencode(query)}".rstrip("?")
        try:
            return ask(Request(url, headers=_ACCEPT | self._login()), self._tls)
        except (OSError, HTTPException, ValueError, ConfigError) as error:
            raise ConnectionError(_cause(error, self._tls)) from None

    def _login(self) -> dict[str, str]:
        password, token = self._secret("password") or self._url_password, self._secret("token")
        if token is not None and self._user:
            raise ConfigError(f"{SETTING} has both a user name and a token: keep one")
        if token is not None:
            return {"Authorization": f"Bearer {one_token(token, f'{SETTING}.token or its file')}"}
        if password and not self._user:
            raise ConfigError(f"{SETTING}.username is needed with a password")
        return {"Authorization": basic(self._user, password)} if self._user else {}

    def _secret(self, name: str) -> str | None:
        """A file is read anew each time, so that it can be rotated."""
        if file := getattr(self._settings, f"{name}_file", None):
            return read_secret(file, f"{SETTING}.{name}_file")
        secret = getattr(self._settings, name)
        return secret.get_secret_value() if secret else None

    def _tls_context(self) -> ssl.SSLContext | None:
        own, name = self._settings, "ca_file"
        if (own.key_file or own.key_password) and not own.cert_file:
            raise ConfigError(f"{SETTING}.cert_file is needed with a key")
        if self.address.startswith("http:"):
            for name in ("ca_file", "cert_file"):
                if getattr(own, name):
                    raise ConfigError(f"{SETTING}.{name} would be ignored: the URL is not https://")
            return None
        try:
            context = ssl.create_default_context(cafile=own.ca_file)
            if own.cert_file:
                name = "cert_file, with key_file and key_password,"
                # With no password at all, OpenSSL would ask for one on the terminal.
                password = self._secret("key_password") or ""
                context.load_cert_chain(own.cert_file, own.key_file, password)
        except OSError as error:
            raise ConfigError(f"{SETTING}.{name} cannot be loaded: {error.strerror}") from None
        return context


def _cause(error: Exception, tls: ssl.SSLContext | None) -> str:
    """Never what the other side sent, which could echo our request."""
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"its TLS certificate is refused ({reason.verify_message}); see {SETTING}.ca_file"
    hung_up = isinstance(reason, ssl.SSLEOFError | ConnectionResetError | BrokenPipeError)
    if tls and (hung_up or re.search("ALERT_(.*CERTIFICATE|UNKNOWN_CA)", str(error))):
        return f"it hung up, as one does that wants a client certificate; see {SETTING}.cert_file"
    if isinstance(reason, TimeoutError):
        return "it does not answer"
    if isinstance(error, ConfigError):
        return str(error)
    return f"{getattr(reason, 'strerror', None) or type(error).__name__}; {WRONG_URL}"
