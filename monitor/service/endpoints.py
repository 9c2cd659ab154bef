"""What a service answers over HTTP."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from typing import TypeVar

import msgspec

from monitor.analysis.compare import CompareQuestion, compare
from monitor.analysis.mistakes import MistakesQuestion, mistakes, mistakes_csv
from monitor.analysis.period import ReportQuestion, period_report
from monitor.analysis.question import PartQuestion, Question
from monitor.analysis.records import Ask, Records, answer
from monitor.analysis.threshold import ThresholdQuestion, threshold
from monitor.analysis.timeline import timeline
from monitor.analysis.worst import WorstQuestion, worst
from monitor.errors import ConfigError
from monitor.outputs.as_json import Json
from monitor.service.loop import Service
from monitor.service.published import Published, Rendering, rendered_report
from monitor.service.routes import Parameters, Response, Route, UnavailableError, probes, scrape

THREADS = 8
_SLOW_AT_ONCE = 4
"""Reports and look-ups may take this many threads. The rest are kept for scrapes and probes."""

Q = TypeVar("Q", bound=Question)
T = TypeVar("T")
Respond = Callable[[Parameters], Response]

_HTML, _CSV = "text/html; charset=utf-8", "text/csv; charset=utf-8"


class Endpoints:
    def __init__(self, service: Service) -> None:
        self._service, self._slow_threads = service, threading.Semaphore(_SLOW_AT_ONCE)
        self.routes = probes(service) | {
            "/": Route(self._page),
            "/runbook": Route(_runbook),
            "/metrics": Route(self._metrics),
            "/api/report": self._slow(self._report),
            "/api/compare": self._asking(CompareQuestion, compare),
            "/api/threshold": self._asking(ThresholdQuestion, threshold),
            "/api/worst": self._asking(WorstQuestion, worst),
            "/api/timeline": self._asking(PartQuestion, timeline),
            "/api/mistakes": self._slow(self._largest_mistakes, has_rows=True),
            "/api/mistakes/page": self._asking(MistakesQuestion, mistakes, has_rows=True),
            "/api/mistakes.csv": self._slow(self._download, has_rows=True),
        }

    @property
    def _published(self) -> Published:
        if not (published := self._service.published):
            raise UnavailableError(self._service.not_ready() or "starting")
        published.was_asked_for = True
        return published

    def _slow(self, respond: Respond, has_rows: bool = False) -> Route:
        def when_free(parameters: Parameters) -> Response:
            if not self._slow_threads.acquire(blocking=False):
                raise UnavailableError("Busy with other reports. Try again.")
            try:
                return respond(parameters)
            finally:
                self._slow_threads.release()

        return Route(when_free, has_rows=has_rows)

    def _asking(self, kind: type[Q], ask: Ask[Q, Json], has_rows: bool = False) -> Route:
        return self._slow(lambda given: _json(self._answer(ask, kind.of(given))), has_rows)

    def _answer(self, ask: Ask[Q, T], asked: Q) -> T:
        pipeline = self._service.stored.pipeline
        return answer(
            lambda: nullcontext(Records.of(pipeline, self._published.snapshot)), ask, asked
        )

    def _page(self, _: Parameters) -> Response:
        from monitor.outputs.page import render_page
        from monitor.outputs.page.about import about

        page = render_page(None, about(self._service.stored.pipeline.config))
        return Response(Rendering(page.encode), _HTML)

    def _metrics(self, _: Parameters) -> Response:
        return scrape(self._service.own_metrics(), self._published.metrics)

    def _report(self, parameters: Parameters) -> Response:
        published, asked = self._published, ReportQuestion.of(parameters)
        snapshot, body = published.snapshot, published.report
        if model := asked.model:
            if model not in snapshot.tasks:
                raise ConfigError("There is no such model. /api/report lists them.")
            snapshot = snapshot.showing(model)
        if asked.is_given:
            text = msgspec.json.encode(self._answer(period_report, asked))
            body = Rendering(lambda: text[:-1])
        elif model or asked.segment_curves:
            body = rendered_report(snapshot, segment_curves=asked.segment_curves)
        body.get()  # Now, while it counts among the slow requests.
        intake = self._service.intake(published)
        tail = b',"intake":%b}' % msgspec.json.encode(intake._asdict()) if intake else b"}"
        return Response(body, tail=tail)

    def _largest_mistakes(self, parameters: Parameters) -> Response:
        """Only the rows. Its `end` is the last instant that is included."""
        names = {"start": "from", "end": "to"}
        asked = MistakesQuestion.of({names.get(key, key): own for key, own in parameters.items()})
        if "end" in parameters and asked.end:
            asked = asked.model_copy(update={"end": asked.end + timedelta(microseconds=1)})
        return _json(self._answer(mistakes, asked)["rows"])

    def _download(self, parameters: Parameters) -> Response:
        body = self._answer(mistakes_csv, MistakesQuestion.of(parameters))
        return Response(Rendering(lambda: body), _CSV)


def _json(value: object) -> Response:
    body = msgspec.json.encode(value)
    return Response(Rendering(lambda: body))


def _runbook(_: Parameters) -> Response:
    from monitor.outputs.page.runbook import render_runbook

    return Response(Rendering(render_runbook().encode), _HTML)
