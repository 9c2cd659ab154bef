"""The real `monitor` process, serving on a free port of 127.0.0.1.

with Monitor("run", "--set", "kafka.topics=scores", settings={"threshold": 0.3}) as monitor:
    monitor.wait_until_accepted(100)
    monitor.metrics().value("monitor_recall", window="all")
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import free_port, wait_until

ROOT = Path(__file__).parents[2]

_DIRECT = build_opener(ProxyHandler({}))


class Response(NamedTuple):
    status: int
    text: str

    def json(self):
        assert self.status == 200, self
        return json.loads(self.text)


class Samples(list):
    """A scrape's samples, each with a `name`, `labels` and a `value`."""

    @classmethod
    def parse(cls, text):
        return cls(s for family in text_string_to_metric_families(text) for s in family.samples)

    def where(self, name, /, **labels):
        return Samples(s for s in self if s.name == name and labels.items() <= s.labels.items())

    def value(self, name, /, **labels):
        """Of the one series that matches, or None if none does."""
        found = self.where(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, name, /, **labels):
        """Such as `by("outcome", "monitor_confusion", window="all")`."""
        found = self.where(name, **labels)
        values = {sample.labels[label]: sample.value for sample in found}
        assert len(values) == len(found), found
        return values


class Server:
    """A program that answers HTTP. It runs in `folder`, which lasts until the `with` ends."""

    def __init__(self, port=None):
        self.address = f"127.0.0.1:{port or free_port()}"
        self.url = f"http://{self.address}"
        self._temporary = tempfile.TemporaryDirectory(prefix="monitor-test-")
        self.folder = Path(self._temporary.name)
        self.command, self.environment, self.probe = [], dict(os.environ), "/"
        self.process, self.headers = None, {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        self._temporary.cleanup()

    def start(self):
        """Returns once it answers `probe`, if it has one. Also after `kill` or `terminate`."""
        self.process = self.spawn()
        if self.probe:
            url = self.url + self.probe  # Until it listens, asking costs it nothing.
            self.wait_until(lambda: self.get(self.probe).status == 200, what=url, interval=0.03)

    def spawn(self):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def get(self, path, headers=None):
        """Any status is returned, not raised."""
        request = Request(self.url + path, headers=self.headers if headers is None else headers)
        try:
            response = _DIRECT.open(request, timeout=30)
        except HTTPError as error:
            response = error
        with response:
            return Response(response.status, response.read().decode())

    def wait_until(self, condition, timeout=90, *, what=None, interval=0.2):
        """The first true value of `condition()`. Fails at once, with the log, if it has exited."""

        def check():
            assert self.process.poll() is None, f"exited with {self.process.returncode}"
            return condition()

        try:
            return wait_until(check, timeout, what=what, interval=interval)
        except AssertionError as error:
            error.add_note(self.log())
            raise

    def log(self):
        """Standard output and standard error, of all starts."""
        return (self.folder / "log").read_text()

    def kill(self):
        """SIGKILL."""
        self.process.kill()
        self.process.wait()

    def terminate(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)


class Monitor(Server):
    """`python -m monitor ARGUMENTS...`, with a `--set` for each of `settings`.

    Unless `state_dir` is set, the state is in `folder`: it outlives `kill` and `start`.
    """

    def __init__(self, *arguments, settings=None, environment=None, port=None, token=None):
        super().__init__(port)
        if token:
            self.token_file = self.folder / "token"
            self.token_file.write_text(f"{token}\n")
            self.headers = {"Authorization": f"Bearer {token}"}
            settings = (settings or {}) | {"auth.token_file": self.token_file}
        self.command = [sys.executable, "-m", "monitor", *map(str, arguments)]
        for key, value in ((settings or {}) | {"listen": self.address}).items():
            self.command += ["--set", f"{key}={json.dumps(value, default=str)}"]
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("MONITOR_")}
        self.environment |= {"PYTHONPATH": str(ROOT)} | (environment or {})
        self.probe = "/metrics"

    def metrics(self):
        response = self.get("/metrics")
        assert response.status == 200, response
        return Samples.parse(response.text)

    def report(self):
        return self.get("/api/report").json()

    def wait_until_accepted(self, count, timeout=90):
        """The first scrape in which at least `count` events have been accepted."""

        def reached():
            samples = self.metrics()
            return samples.value("monitor_events_accepted_total") >= count and samples

        return self.wait_until(reached, timeout, what=f"{count} accepted events")
