"""A service as a process: its HTTP server and its signals."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from waitress import create_server, wasyncore

from monitor.config.settings import Config
from monitor.errors import ConfigError
from monitor.service.access import read_token
from monitor.service.endpoints import THREADS, Endpoints
from monitor.service.feed import Feed
from monitor.service.loop import Service
from monitor.service.routes import Route, Router
from monitor.service.stored import Stored

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 1.0


def serve(stored: Stored, feed: Feed) -> None:
    """Until SIGTERM or Ctrl-C."""
    service = Service(stored, feed)
    routes = Endpoints(service).routes
    with closing(feed), listening(routes, stored.pipeline.config) as address:
        log.info("Serving the page at http://%s/ and metrics at /metrics", address)
        service.run(stop_on_signal())


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


@contextmanager
def listening(routes: dict[str, Route], config: Config) -> Iterator[str]:
    """One thread does all reading and writing without blocking, so slow clients hold up nobody."""
    if config.auth:
        read_token(config.auth)
    host, _, port = config.listen.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {config.listen} ({error.strerror}). Choose another address with "
            "--set listen=HOST:PORT"
        ) from error
    sockets: dict[int, object] = {}
    server = create_server(
        Router(routes, config.auth, listener.getsockname()[0]),
        map=sockets,
        sockets=[listener],
        threads=THREADS,
        ident="monitor",
        connection_limit=900,
        channel_timeout=30,
        cleanup_interval=5,
        asyncore_use_poll=True,
        max_request_body_size=1024,
        max_request_header_size=2**16,
        log_socket_errors=False,
        clear_untrusted_proxy_headers=False,
        outbuf_high_watermark=sys.maxsize,  # At that mark, a thread would wait for its client.
    )
    thread = threading.Thread(target=server.run, name="http", daemon=True)
    thread.start()
    try:
        yield f"{host}:{listener.getsockname()[1]}"
    finally:
        # A request that ended later would write to a descriptor that has been closed.
        server.task_dispatcher.shutdown(timeout=_CLOSE_SECONDS)
        # Only the server's own thread may close the sockets that it polls.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(sockets))
        thread.join(_CLOSE_SECONDS)
