"""Real programs in tests: finding them, giving them a port, and waiting for them."""

import os
import random
import shutil
import socket
import time
from contextlib import suppress

import pytest

_PORTS = iter(random.SystemRandom().sample(range(12_000, 32_000), 2000))


def strict():
    """Whether a missing program fails a test. Otherwise it skips it."""
    return os.environ.get("MONITOR_TESTS_STRICT") == "1"


def require(*names):
    """The path of a program, under the first of its names that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    stop = pytest.fail if strict() else pytest.skip
    return stop(f"{' or '.join(names)} is not installed")


def free_port():
    """Never the same one twice, and below those that outgoing connections are given."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def wait_until(condition, timeout=30.0, *, what=None, interval=0.05):
    """The first true value of `condition()`. An OSError means that a server is not up yet."""
    deadline = time.monotonic() + timeout
    error = None
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except OSError as raised:
            error = raised
        time.sleep(interval)
    raise AssertionError(f"waited {timeout:g} s for {what or condition}") from error
