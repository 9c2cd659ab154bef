"""A worker's probes and metrics. It has no figures to show."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector

from monitor.cluster.worker import Worker
from monitor.outputs.prometheus import exposition
from monitor.service.http import Endpoints, Response, _probe


class WorkerEndpoints(Endpoints):
    def __init__(self, worker: Worker) -> None:
        process = ProcessCollector(registry=None)
        self._routes = {
            "/healthz": lambda _: _probe(worker.unhealthy()),
            "/readyz": lambda _: _probe(worker.not_ready()),
            "/metrics": lambda _: Response(
                exposition([*worker.metrics(), *process.collect()]), CONTENT_TYPE_PLAIN_0_0_4
            ),
        }
