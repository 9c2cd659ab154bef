"""What a service answers over HTTP."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import timedelta
from typing import Any

import msgspec

from monitor.analysis.compare import CompareQuestion, compare
from monitor.analysis.mistakes import MistakesQuestion, mistakes, mistakes_csv
from monitor.analysis.period import ReportQuestion, period_report
from monitor.analysis.question import PartQuestion, Question
from monitor.analysis.records import Records, answer
from monitor.analysis.threshold import ThresholdQuestion, threshold
from monitor.analysis.timeline import timeline
from monitor.analysis.worst import WorstQuestion, worst
from monitor.errors import ConfigError
from monitor.service.loop import Service
from monitor.service.published import Published, Rendering, rendered_report
from monitor.service.routes import Parameters, Response, Route, probes, scrape, unavailable

THREADS = 8
_SLOW_AT_ONCE = 4
"""Reports and look-ups may take this many threads. The rest are kept for scrapes and probes."""

Respond = Callable[[Published, Parameters], Response]


class Endpoints:
    def __init__(self, service: Service) -> None:
        self._service = service
        slow, any_thread = threading.Semaphore(_SLOW_AT_ONCE), threading.Semaphore(THREADS)
        self.routes = probes(service) | {
            "/": Route(self._page),
            "/runbook": Route(_runbook),
            "/metrics": Route(self._limited(self._metrics, any_thread)),
            "/api/report": Route(self._limited(self._report, slow)),
        }
        sums = {
            "compare": self._asking(CompareQuestion, compare),
            "threshold": self._asking(ThresholdQuestion, threshold),
            "worst": self._asking(WorstQuestion, worst),
            "timeline": self._asking(PartQuestion, timeline),
        }
        rows = {
            "mistakes": self._largest_mistakes,
            "mistakes/page": self._asking(MistakesQuestion, mistakes),
            "mistakes.csv": self._download,
        }
        for name, respond in (sums | rows).items():
            self.routes[f"/api/{name}"] = Route(self._limited(respond, slow), has_rows=name in rows)

    def _limited(
        self, respond: Respond, threads: threading.Semaphore
    ) -> Callable[[Parameters], Response]:
        def when_free(query: Parameters) -> Response:
            if not (published := self._service.published):
                return unavailable(self._service.not_ready() or "starting")
            if not threads.acquire(blocking=False):
                return unavailable("Busy with other reports. Try again.")
            try:
                return respond(published, query)
            finally:
                threads.release()

        return when_free

    def _page(self, _: Parameters) -> Response:
        from monitor.outputs.page import render_page
        from monitor.outputs.page.about import about

        page = render_page(None, about(self._service.stored.pipeline.config))
        return Response(Rendering(page.encode), "text/html; charset=utf-8")

    def _metrics(self, published: Published, _: Parameters) -> Response:
        return scrape(self._service.own_metrics(), published.metrics)

    def _report(self, published: Published, query: Parameters) -> Response:
        snapshot, body = published.snapshot, published.report
        asked = ReportQuestion.of(query)
        model, curves = asked.model, asked.segment_curves
        if model:
            if model not in snapshot.tasks:
                raise ConfigError("There is no such model. /api/report lists them.")
            snapshot = replace(snapshot, tasks={model: snapshot.tasks[model]})
        if asked.is_given:
            text = msgspec.json.encode(self._answer(period_report, asked))
            body = Rendering(lambda: text[:-1])
        elif model or curves:
            body = rendered_report(snapshot, segment_curves=curves)
        body.get()  # Now, while it counts among the slow requests.
        intake = self._service.intake(published)
        tail = b',"intake":%b}' % msgspec.json.encode(intake._asdict()) if intake else b"}"
        return Response(body, tail=tail)

    def _answer(self, ask: Callable[[Records, Any], Any], asked: Question) -> Any:
        def opened() -> AbstractContextManager[Records]:
            assert self._service.published
            pipeline = self._service.stored.pipeline
            return nullcontext(Records.of(pipeline, self._service.published.snapshot))

        return answer(opened, ask, asked)

    def _asking(self, kind: type[Question], ask: Callable[[Records, Any], Any]) -> Respond:
        return lambda _, query: _json(self._answer(ask, kind.of(query)))

    def _largest_mistakes(self, _: Published, query: Parameters) -> Response:
        """Only the rows. Its `end` is the last instant that is included."""
        asked = MistakesQuestion.of(
            {{"start": "from", "end": "to"}.get(k, k): v for k, v in query.items()}
        )
        if "end" in query and asked.end:
            asked = asked.model_copy(update={"end": asked.end + timedelta(microseconds=1)})
        return _json(self._answer(mistakes, asked)["rows"])

    def _download(self, _: Published, query: Parameters) -> Response:
        body = self._answer(mistakes_csv, MistakesQuestion.of(query))
        return Response(Rendering(lambda: body), "text/csv; charset=utf-8")


def _json(value: object) -> Response:
    body = msgspec.json.encode(value)
    return Response(Rendering(lambda: body))


def _runbook(_: Parameters) -> Response:
    from monitor.outputs.page.runbook import render_runbook

    return Response(Rendering(render_runbook().encode), "text/html; charset=utf-8")
