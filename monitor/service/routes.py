"""Routes as a WSGI application, and the probes that every process has."""

from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import NamedTuple, Protocol
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector

from monitor.errors import MonitorError
from monitor.outputs.prometheus import exposition
from monitor.outputs.prometheus.families import Families

_PROCESS = ProcessCollector(registry=None)


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


Query = dict[str, str]
Routes = dict[str, Callable[[Query], Response]]


class Router:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes

    def __call__(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        body, content_type, status = self._respond(request)
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        start(f"{status.value} {status.phrase}", list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def _respond(self, request: WSGIEnvironment) -> Response:
        route = self._routes.get(request["PATH_INFO"])
        if route is None:
            return _text(f"Not found. There are: {' '.join(self._routes)}", HTTPStatus.NOT_FOUND)
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return _text("Use GET.", HTTPStatus.METHOD_NOT_ALLOWED)
        try:
            return route(dict(parse_qsl(request.get("QUERY_STRING", ""))))
        except MonitorError as error:
            return _text(str(error), HTTPStatus.BAD_REQUEST)


class Probed(Protocol):
    def unhealthy(self) -> str | None: ...

    def not_ready(self) -> str | None: ...


def probes(process: Probed) -> Routes:
    return {
        "/healthz": lambda _: _probe(process.unhealthy()),
        "/readyz": lambda _: _probe(process.not_ready()),
    }


def scrape(own: Families, rendered: bytes = b"") -> Response:
    """With the process's CPU time and memory."""
    return Response(rendered + exposition([*own, *_PROCESS.collect()]), CONTENT_TYPE_PLAIN_0_0_4)


def unavailable(cause: str) -> Response:
    return _text(cause, HTTPStatus.SERVICE_UNAVAILABLE)


def _probe(fault: str | None) -> Response:
    return unavailable(fault) if fault else _text("ok")


def _text(text: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(f"{text}\n".encode(), status=status)
