"""Who may ask for what: the token, and without one, the rule for rows."""

import hmac
import logging
import re
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from wsgiref.types import WSGIEnvironment

from monitor.config.settings import Auth
from monitor.errors import ConfigError
from monitor.inputs.logins import read_secret
from monitor.quiet_log import QuietLog

_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_PROXY_HEADERS = {"HTTP_FORWARDED", "HTTP_X_FORWARDED_FOR", "HTTP_X_REAL_IP"}
_quiet = QuietLog(logging.getLogger(__name__))


def read_token(auth: Auth) -> bytes:
    token = auth.token.get_secret_value() if auth.token else ""
    if auth.token_file:
        token = read_secret(auth.token_file, "auth.token_file")
    if len(token.strip().splitlines()) != 1:
        raise ConfigError("The token of `auth` must be one line, as `openssl rand -hex 32` prints.")
    return token.strip().encode()


def has_token(request: WSGIEnvironment, auth: Auth) -> bool:
    """The file is read each time, so a new token holds at once, and without one nobody gets in."""
    scheme, _, given = request.get("HTTP_AUTHORIZATION", "").encode("latin-1").partition(b" ")
    try:
        token = read_token(auth)
    except ConfigError as error:
        _quiet.error(f"Requests are being refused. {error}")
        return False
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return hmac.compare_digest(b64decode(given).partition(b":")[2], token)
    return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)


def is_local(request: WSGIEnvironment, listener: str) -> bool:
    """Any website can point a name of its own at 127.0.0.1, so the Host must be loopback too."""
    direct = ip_address(listener).is_loopback and not _PROXY_HEADERS & request.keys()
    return direct and bool(_LOOPBACK_HOST.fullmatch(request.get("HTTP_HOST", "")))
