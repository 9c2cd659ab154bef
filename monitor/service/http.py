"""The HTTP endpoints, as a WSGI application."""

import threading
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector

from monitor.errors import MonitorError
from monitor.outputs.mistakes import list_mistakes
from monitor.outputs.prometheus import exposition
from monitor.outputs.report import report
from monitor.service.loop import Service
from monitor.service.published import Published

THREADS = 8
_SLOW_AT_ONCE = 4
"""Reports and look-ups may take this many threads. The rest are kept for scrapes and probes."""

Query = dict[str, str]


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Endpoints:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._process = ProcessCollector(registry=None)
        self._slow = threading.BoundedSemaphore(_SLOW_AT_ONCE)
        self._routes: dict[str, Callable[[Query], Response]] = {
            "/": lambda _: _page(),
            "/healthz": lambda _: _probe(service.unhealthy()),
            "/readyz": lambda _: _probe(service.not_ready()),
            "/metrics": lambda _: self._when_published(self._metrics),
            "/api/report": lambda query: self._slowly(lambda at: _report(at, query)),
            "/api/mistakes": lambda query: self._slowly(lambda at: self._mistakes(at, query)),
        }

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

    def _when_published(self, respond: Callable[[Published], Response]) -> Response:
        published = self._service.published
        return respond(published) if published else _probe(self._service.not_ready() or "starting")

    def _slowly(self, respond: Callable[[Published], Response]) -> Response:
        if not self._slow.acquire(blocking=False):
            return _text("Busy with other reports. Try again.", HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            return self._when_published(respond)
        finally:
            self._slow.release()

    def _metrics(self, published: Published) -> Response:
        own = exposition([*self._service.own_metrics(), *self._process.collect()])
        return Response(published.metrics.get() + own, CONTENT_TYPE_PLAIN_0_0_4)

    def _mistakes(self, published: Published, query: Query) -> Response:
        ledger = self._service.stored.engine.ledger
        found = list_mistakes(ledger, published.snapshot.progress, query)
        return Response(msgspec.json.encode(found), "application/json")


def _report(published: Published, query: Query) -> Response:
    if query.get("segment_curves") in ("1", "true"):
        body = msgspec.json.encode(report(published.snapshot, segment_curves=True))
    else:
        body = published.report.get()
    return Response(body, "application/json")


def _page() -> Response:
    from monitor.outputs.page import render_page

    return Response(render_page(None).encode(), "text/html; charset=utf-8")


def _probe(fault: str | None) -> Response:
    return _text(fault, HTTPStatus.SERVICE_UNAVAILABLE) if fault else _text("ok")


def _text(text: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(f"{text}\n".encode(), status=status)
