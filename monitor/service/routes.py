"""Routes as a WSGI application, and the probes that every process has."""

import re
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from monitor.config.settings import Auth
from monitor.errors import MonitorError
from monitor.outputs.prometheus import exposition
from monitor.outputs.prometheus.families import Families
from monitor.service.access import has_token, is_local
from monitor.service.outbox import Outbox
from monitor.service.published import Rendering

_PROCESS = ProcessCollector(registry=None)
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?![.\d]*[1-9]))", re.IGNORECASE)
_NO_TOKEN = "Send the token of `auth`: as a bearer token, or as the password with any user name."
_NO_ROWS = (
    "Ids and amounts are withheld. Set auth.token_file or auth.token, and send the token. "
    "Without `auth` they are only served where `listen` and the Host are loopback addresses."
)


class Response(NamedTuple):
    body: Rendering
    content_type: str = "application/json"
    status: HTTPStatus = HTTPStatus.OK
    tail: bytes = b""
    """Follows the body, and is this answer's own."""


Parameters = dict[str, str]


class UnavailableError(Exception):
    """The same request may be answered later."""


class Route(NamedTuple):
    respond: Callable[[Parameters], Response]
    is_probe: bool = False
    has_rows: bool = False


class Router:
    def __init__(self, routes: dict[str, Route], auth: Auth | None, listener: str) -> None:
        self._routes, self._auth, self._listener = routes, auth, listener
        self._outbox = Outbox()

    def __call__(self, request: WSGIEnvironment, start: StartResponse) -> Any:
        body, content_type, status, tail = self._respond(request)
        gzip = _ACCEPTS_GZIP.search(request.get("HTTP_ACCEPT_ENCODING", ""))
        head, tail = body.gzipped(tail) if gzip else (body.get(), tail)
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(len(head) + len(tail)),
            "Content-Encoding": gzip and "gzip",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "WWW-Authenticate": status == 401 and 'Basic realm="monitor", charset="UTF-8"',
        }
        start(f"{status.value} {status.phrase}", [(k, v) for k, v in headers.items() if v])
        if request["REQUEST_METHOD"] == "HEAD":
            return []
        return request["wsgi.file_wrapper"](self._outbox.add(head, tail))

    def _respond(self, request: WSGIEnvironment) -> Response:
        route = self._routes.get(request["PATH_INFO"])
        if self._auth and not (route and route.is_probe) and not has_token(request, self._auth):
            return text(_NO_TOKEN, HTTPStatus.UNAUTHORIZED)
        if route is None:
            return text(f"Not found. There are: {' '.join(self._routes)}", HTTPStatus.NOT_FOUND)
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return text("Use GET.", HTTPStatus.METHOD_NOT_ALLOWED)
        if route.has_rows and not (self._auth or is_local(request, self._listener)):
            return text(_NO_ROWS, HTTPStatus.FORBIDDEN)
        try:
            given = parse_qsl(request.get("QUERY_STRING", ""), keep_blank_values=True)
            return route.respond(dict(given))
        except UnavailableError as error:
            return text(str(error), HTTPStatus.SERVICE_UNAVAILABLE)
        except MonitorError as error:
            return text(str(error), HTTPStatus.BAD_REQUEST)


class Probed(Protocol):
    def unhealthy(self) -> str | None: ...

    def not_ready(self) -> str | None: ...


def probes(process: Probed) -> dict[str, Route]:
    def probe(fault: Callable[[], str | None], _: Parameters) -> Response:
        if cause := fault():
            raise UnavailableError(cause)
        return text("ok")

    faults = {"/healthz": process.unhealthy, "/readyz": process.not_ready}
    return {path: Route(partial(probe, fault), is_probe=True) for path, fault in faults.items()}


def scrape(own: Families, figures: Rendering | None = None) -> Response:
    """With the process's CPU time and memory."""
    tail = exposition(own) + generate_latest(_PROCESS)
    return Response(figures or Rendering(bytes), CONTENT_TYPE_PLAIN_0_0_4, tail=tail)


def text(line: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(Rendering(f"{line}\n".encode), "text/plain; charset=utf-8", status)
