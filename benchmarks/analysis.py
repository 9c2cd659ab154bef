"""Questions about a month, on a large ledger: `python -m benchmarks.analysis --rows 100000000`.

Two models score the same payments at 50,000 merchants for 116 days. The commands' code answers
from the saved state, each question in a process of its own. With --folder, the state is kept and
used again. Then `monitor run`'s routes answer the same while events keep coming.
"""

import argparse
import json
import multiprocessing
import resource
import threading
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.ledger import uuids
from monitor import Analysis
from monitor.api.intake import Intake
from monitor.commands.process import prepare_process
from monitor.config.load import make_config
from monitor.config.settings import Config
from monitor.engine.pipeline import Pipeline
from monitor.service.endpoints import Endpoints
from monitor.service.feed import Feed
from monitor.service.loop import Service
from monitor.service.serve import listening
from monitor.service.stored import DATABASE, open_pipeline
from monitor.time import DAY, format_time, parse_time, wall_clock

START, DAYS, MERCHANTS, BATCH = parse_time("2025-01-01"), 116, 50_000, 250_000
MONTH = {"start": "2025-02-01", "end": "2025-03-01"}
SETTINGS = {
    "labels": {"unlabelled": "legit", "flagged": "allowed"},
    "maturity": "30d",
    "threshold": 0.05,
    "segments": ["merchant", "country"],
    "fields": {"entity": "card"},
    "timezone": "Europe/Berlin",
    "listen": "127.0.0.1:0",
}
QUESTIONS = {
    "compare": {"a": "champion", "b": "challenger"},
    "worst": {"field": "merchant", "model": "champion"},
    "threshold": {"max_flag_rate": 0.01, "model": "champion"},
    "report": {},
}


class Payments(Feed):
    """Each is two rows. Frauds are reported at the end of their batch."""

    def __init__(self, config: Config, rows: int, done: int = 0) -> None:
        self.done, self.batch, self._spacing = done, BATCH, 2 * DAYS * DAY // rows
        self._events, self._labels = Intake(config), Intake(config, tuple(config.label_sources))

    def step(self, pipeline: Pipeline) -> None:
        self.add(pipeline)
        pipeline.advance(wall_clock(), {})

    def add(self, pipeline: Pipeline) -> None:
        rng, numbers = np.random.default_rng(self.done), self.done + np.arange(self.batch)
        self.done += self.batch
        risk, ids = rng.normal(-8.5, 2.2, self.batch), uuids(numbers)
        times = pa.array(START + numbers * self._spacing, pa.timestamp("us", "UTC"))
        shared = {
            "id": ids,
            "timestamp": times,
            "amount": rng.lognormal(3.5, 1.2, self.batch).round(2),
            "card": rng.integers(0, 5_000_000, self.batch),
            "merchant": (MERCHANTS * rng.random(self.batch) ** 3).astype(int),
            "country": rng.integers(0, 8, self.batch),
        }
        for model, noise in (("champion", 1.0), ("challenger", 0.9)):
            score = expit(risk + rng.normal(0, noise, self.batch))
            table = pa.table(shared | {"score": score, "model": pa.repeat(model, self.batch)})
            for batch in self._events.read(table, {}):
                pipeline.add(batch)
        if len(frauds := ids.filter(pa.array(rng.random(self.batch) < expit(risk)))):
            told = {"label": np.ones(len(frauds)), "timestamp": pa.repeat(times[-1], len(frauds))}
            for batch in self._labels.read(pa.table({"id": frauds} | told), {}):
                pipeline.add(batch)

    def not_ready(self) -> None:
        return None


def fill(config: Config, rows: int) -> None:
    with open_pipeline(config, config.state_dir) as stored:
        payments = Payments(config, rows)
        while 2 * payments.done < rows:
            payments.add(stored.pipeline)
        stored.pipeline.advance(wall_clock())
        stored.save()


def from_state(settings: dict, name: str) -> str:
    wall, cpu = time.monotonic(), time.process_time()
    getattr(Analysis(settings), name)(**MONTH, **QUESTIONS[name])
    wall, cpu = time.monotonic() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{name:10} from the state: {wall:5.1f} s, {cpu:5.1f} CPU-s, {peak:,.0f} MB"


def while_running(config: Config, rows: int) -> str:
    """Nothing is saved, so that the state can be used again."""
    lines, stop = [], threading.Event()
    with open_pipeline(config, config.state_dir) as stored:
        payments = Payments(config, rows, done=rows // 2 + BATCH)
        payments.batch = 500
        service = Service(type(stored)(stored.pipeline, stored.database, None), payments)
        (loop := threading.Thread(target=service.run, args=[stop])).start()
        try:
            with listening(Endpoints(service).routes, config) as address:
                while not service.published and loop.is_alive():
                    time.sleep(0.1)
                for name in (None, "compare", "worst"):
                    started, done, answers = time.monotonic(), payments.done, 0
                    # Long enough to take in the loop's own pauses, for snapshots and joins.
                    while (wall := time.monotonic() - started) < 15:
                        ask(address, name) if name else time.sleep(1)
                        answers += 1
                    rate = 2 * (payments.done - done)
                    took = f"{name:10} over HTTP: {wall / answers:5.1f} s," if name else "at rest:"
                    lines.append(f"{took} intake of {rate / wall:,.0f} rows/s")
        finally:
            stop.set()
            loop.join()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return "\n".join([*lines, f"the service's peak: {peak:,.0f} MB"])


def ask(address: str, name: str) -> None:
    given = {"from": MONTH["start"], "to": MONTH["end"]} | QUESTIONS[name]
    with urllib.request.urlopen(f"http://{address}/api/{name}?{urlencode(given)}") as answer:
        json.load(answer)


def main(rows: int, folder: Path) -> None:
    config = make_config(settings := SETTINGS | {"state_dir": str(folder)})
    print(f"{rows:,} rows up to {format_time(START + DAYS * DAY)}, of which February is asked for")
    jobs = [] if (folder / DATABASE).exists() else [(fill, config, rows)]
    jobs += [(from_state, settings, name) for name in QUESTIONS]
    for job in (*jobs, (while_running, config, rows)):
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), prepare_process
        ) as process:
            print(process.submit(*job).result() or "The ledger is full.", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        main(options.rows, options.folder or Path(scratch))
