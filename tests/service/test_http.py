import json
import socket
import threading
import zlib
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, IncompleteRead
from itertools import product

import pytest

from monitor.config.load import make_config
from monitor.errors import ConfigError
from monitor.service import endpoints, heartbeat, loop, outbox, published, routes
from monitor.service.endpoints import Endpoints
from monitor.service.feed import Feed
from monitor.service.serve import listening
from monitor.service.stored import open_pipeline
from tests.support.process import Monitor, Samples, Server
from tests.support.programs import wait_until
from tests.support.streams import feed, fraud_stream

ODD_VALUES = [
    "%",
    "%ff%fe",
    "%00",
    "%ed%a0%80",
    "-1",
    "1e999",
    "nan",
    "0001-01-01",
    "9999-12-31T23:59-23:59",
    "';--",
    "&&=",
]
ODD_VALUES += ["9" * 19, "-" + "9" * 30, "9" * 5000]


class SteeredFeed(Feed):
    def __init__(self):
        self.flowing, self.broken = threading.Event(), False
        self.flowing.set()

    def step(self, pipeline):
        self.flowing.wait()
        if self.broken:
            raise RuntimeError
        feed(pipeline, fraud_stream(seed=1, rows=10, days=1))
        threading.Event().wait(0.05)


@contextmanager
def serving(**settings):
    steered, stop, client = SteeredFeed(), threading.Event(), Server()
    with open_pipeline(make_config(settings | {"listen": client.address})) as stored:
        service = loop.Service(stored, steered)

        def run():
            with suppress(RuntimeError):
                service.run(stop)

        with listening(Endpoints(service).routes, stored.pipeline.config):
            assert (client.get("/healthz").status, client.get("/readyz").status) == (200, 503)
            (thread := threading.Thread(target=run)).start()
            try:
                wait_until(lambda: client.get("/readyz").status == 200)
                yield client, steered
            finally:
                stop.set()
                steered.flowing.set()
                thread.join()
                client.__exit__()


def accepted(client):
    return Samples.parse(client.get("/metrics").text).value("monitor_events_accepted_total")


def test_probes_tell_when_the_loop_is_stuck_or_dead(monkeypatch):
    monkeypatch.setattr(heartbeat, "STUCK_SECONDS", 0.5)
    with serving() as (client, steered):
        steered.flowing.clear()
        wait_until(lambda: "stuck" in client.get("/healthz").text)
        assert [client.get(path).status for path in ("/healthz", "/readyz", "/metrics")] == [
            503,
            503,
            200,
        ]
        steered.flowing.set()
        wait_until(lambda: client.get("/healthz").status == 200)
        steered.broken = True
        wait_until(lambda: "ended" in client.get("/healthz").text)
        assert client.get("/readyz").status == 503


def test_idle_and_slow_clients_block_neither_scrapes_nor_intake():
    with serving() as (client, _), ExitStack() as stack:
        host, port = client.address.split(":")
        for request in [b"", b"GET /metr", b"GET /api/report HTTP/1.1\r\nHost: x\r\n\r\n"] * 40:
            stack.enter_context(socket.create_connection((host, int(port)))).sendall(request)
        before = accepted(client)
        wait_until(lambda: accepted(client) > before)
        assert client.get("/nothing").status == 404
        wait_until(lambda: "`ledger: {}`" in client.get("/api/mistakes").text)


def asked(client, path, **headers):
    """A response whose body is still to be read."""
    with closing(HTTPConnection(client.address, timeout=30)) as connection:
        connection.request("GET", path, headers=headers | {"Connection": "close"})
        return connection.getresponse()


@pytest.mark.parametrize(
    ("accepts", "compressed"),
    [("gzip", True), ("br, GZIP;q=0.5", True), ("gzip;q=0", False), ("gzip; q=0.0, br", False)],
)
def test_gzip_is_one_stream_for_those_who_accept_it(accepts, compressed):
    with serving() as (client, _):
        for path, last in [("/metrics", b"process_cpu_seconds"), ("/api/report", b'"alerts"')] * 2:
            response = asked(client, path, **{"Accept-Encoding": accepts})
            assert response.getheader("Content-Encoding") == ("gzip" if compressed else None)
            body, stream = response.read(), zlib.decompressobj(wbits=31)
            assert last in (stream.decompress(body) if compressed else body)
            assert (stream.eof, stream.unused_data) == (compressed, b"")


def test_clients_that_do_not_read_hold_no_thread_and_the_oldest_is_cut_off(monkeypatch):
    size, client = 20 * 2**20, Server()
    monkeypatch.setattr(outbox, "_MOST_BYTES", 3 * size)
    paths = {"/large": routes.Route(lambda _: routes.text("x" * size))}
    with listening(paths, make_config({"listen": client.address})), ExitStack() as stack:
        oldest = asked(client, "/large")
        for _ in range(endpoints.THREADS):
            pipelined = stack.enter_context(socket.create_connection(client.address.split(":")))
            pipelined.sendall(b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n" * 2)
            pipelined.recv(1)
        assert client.get("/nothing").status == 404
        with pytest.raises(IncompleteRead):
            oldest.read()
        assert len(client.get("/large").text) == size + 1
    client.__exit__()


def test_answers_of_one_rendering_share_it_and_cut_nobody_off(monkeypatch):
    shared, client = published.Rendering(lambda: b"x" * 20 * 2**20), Server()
    monkeypatch.setattr(outbox, "_MOST_BYTES", len(shared.get()))
    paths = {"/": routes.Route(lambda query: routes.Response(shared, tail=query["n"].encode()))}
    with listening(paths, make_config({"listen": client.address})):
        waiting = [asked(client, f"/?n={number}") for number in range(5)]
        assert all(own.read() == b"%b%d" % (shared.get(), n) for n, own in enumerate(waiting))
    client.__exit__()


def test_an_exception_fails_its_request_alone(monkeypatch):
    with serving() as (client, _):
        with monkeypatch.context() as broken:
            broken.setattr(published, "report", lambda *_, **__: {}["a secret"])
            for _ in range(2 * endpoints.THREADS):
                status, text = client.get("/api/report?segment_curves=1")
                assert (status, "secret" in text) == (500, False)
        before = accepted(client)
        wait_until(lambda: client.get("/api/report").json()["events"]["accepted"] > before)


def test_a_report_past_its_limit_pools_segments_says_so_and_can_be_narrowed(monkeypatch):
    def countries(query):
        report = client.get(f"/api/report?{query}").json()
        windows = {name: own["windows"]["all"] for name, own in report["models"].items()}
        shown = {name: own["segments"]["country"] for name, own in windows.items()}
        for name, own in shown.items():
            assert sum(segment["events"] for segment in own.values()) == windows[name]["events"]
        return sum(map(len, shown.values())), sum(report.get("pooled_segments", {}).values())

    # Room for four segments with curves, in each of six windows.
    monkeypatch.setattr(published, "MAX_REPORT_SEGMENTS", 4 * 5 * 6)
    with serving(segments=["country"]) as (client, _):
        wait_until(lambda: accepted(client))
        everything, pooled = countries("")
        assert (everything > 4, pooled) == (True, 0)
        shown, pooled = countries("segment_curves=1")
        assert (shown <= 4, pooled) == (True, everything - 2)
        assert countries("segment_curves=1&model=a")[1] == 0
        assert client.get("/api/report?model=c").status == 400


def test_a_port_in_use_names_the_fix():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match="--set listen"),
    ):
        listening({}, make_config({"listen": f"127.0.0.1:{taken.getsockname()[1]}"})).__enter__()


def test_run_serves_files_with_their_mistakes_until_stopped(tmp_path):
    predictions, labels = tmp_path / "predictions.csv", tmp_path / "labels.jsonl"
    predictions.write_text(
        "id,score,amount,timestamp,country\n"
        "a,0.1,5,2026-01-01,DE\nb,0.2,90,2026-01-02,FR\nc,0.9,7,2026-01-02,DE\n"
    )
    labels.write_text(
        "\n".join(json.dumps({"id": id, "label": 1, "timestamp": "2026-03-01"}) for id in "abz")
    )
    settings = {"labels": {"unlabelled": "legit", "flagged": "allowed"}, "maturity": "30d"}
    settings["segments"] = ["country"]
    with Monitor("run", predictions, "--labels", labels, settings=settings) as monitor:
        monitor.wait_until(lambda: monitor.get("/readyz").status == 200)
        assert monitor.report()["labels"]["unmatched"] == 1
        assert monitor.metrics().value("monitor_confusion", window="all", outcome="fn") == 2
        assert [m["id"] for m in monitor.get("/api/mistakes?kind=missed").json()] == ["b", "a"]
        assert [m["id"] for m in monitor.get("/api/mistakes?end=2026-01-01T12:00Z").json()] == ["a"]
        assert monitor.get("/api/mistakes?start=soon").status == 400
        assert [m["id"] for m in monitor.get("/api/mistakes?field=country&value=DE").json()] == [
            "a"
        ]
        for query in ("field=country", "value=DE", "field=city&value=DE"):
            assert monitor.get(f"/api/mistakes?{query}").status == 400
        for key, value in product(("kind", "start", "end", "model", "limit", "value"), ODD_VALUES):
            for path in ("/api/mistakes?field=country&value=DE&", "/api/report?", "/"):
                assert monitor.get(f"{path}{key}={value}").status < 500, (path, key, value)
        assert monitor.terminate() == 0
        assert not (monitor.folder / "monitor-state").exists()
