"""The ledger with many predictions waiting: `python -m benchmarks.ledger --rows 100000000`.

Intake runs on a simulated clock, with the saves and joins that the service would make.
Times are CPU seconds of the ledger's calls, unless they say wall.
"""

import argparse
import multiprocessing
import resource
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.analysis.mistakes import MistakesQuestion, find
from monitor.config.settings import FEED, Config
from monitor.events.batch import BinaryEvents, Labels, Text, Truth
from monitor.events.facts import SEGMENT, reading, strings
from monitor.labels.ledger import Ledger, Manifest
from monitor.summaries.history import Span
from monitor.time import DAY, SECOND

CONFIG = Config.model_validate(
    {"labels": {"unlabelled": "unknown"}, "segments": ["country"], "maturity": "60d"}
)
MODELS = ("champion", "challenger")
COUNTRIES = tuple(f"country {number}" for number in range(8))
PARTITIONS = tuple(f"predictions/{number}" for number in range(8))
START = 20_000 * DAY
SPACING = SECOND // 10
"""Event time between predictions: 100 million take 116 days."""
CATCH_UP_RATE, CATCH_UP_BATCH = 300_000, 50_000
SAVE_EVERY = 3 * SECOND
FRAUD_SHARE = 0.002
LABEL_DELAY_ROWS = 20 * DAY // SPACING


def uuids(numbers: np.ndarray) -> pa.Array:
    """A random-looking UUID for each number, always the same, so that labels can name it."""
    words = np.column_stack([2 * numbers, 2 * numbers + 1]).astype(np.uint64)
    for _ in range(3):
        words = (words ^ (words >> 29)) * np.uint64(0xD6E8FEB86659FD93) + np.uint64(1)
    digits = np.frombuffer(words.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    offsets = np.arange(len(numbers) + 1, dtype=np.int32) * 36
    return pa.StringArray.from_buffers(
        len(numbers), pa.py_buffer(offsets), pa.py_buffer(np.ascontiguousarray(text))
    )


class Service:
    """Feeds a ledger, and calls it as the service does."""

    def __init__(self, directory: Path, manifest: Manifest | None = None) -> None:
        self.ledger = Ledger(CONFIG, directory, manifest)
        self.rows = manifest.predictions if manifest else 0
        self.wall = self.saved_at = 0
        self.cpu = 0.0
        self.rng = np.random.default_rng(self.rows)

    def predictions(self, count: int) -> BinaryEvents:
        numbers = np.arange(self.rows, self.rows + count)
        self.rows += count
        times = START + numbers * SPACING + self.rng.integers(0, SPACING, count)
        score = self.rng.beta(0.1, 5, count)
        country = Text(self.rng.integers(0, len(COUNTRIES), count), COUNTRIES)
        return BinaryEvents(
            id=uuids(numbers),
            time=times,
            label_time=times,
            offset=numbers,
            partition=Text(self.rng.integers(0, len(PARTITIONS), count), PARTITIONS),
            model=Text(numbers % len(MODELS), MODELS),
            segments={"country": country},
            facts={SEGMENT + "country": strings(country), "weight": pa.array(np.ones(count))},
            score=score,
            flagged=score >= 0.5,
            truth=np.full(count, Truth.UNLABELLED),
            amount=self.rng.lognormal(3.5, 1.2, count).round(2),
            weight=np.ones(count),
            sign=np.ones(count),
        )

    def labels(self, count: int) -> Labels:
        """Chargebacks with a median delay of 20 days, or anywhere in a younger ledger."""
        ages = self.rng.lognormal(np.log(LABEL_DELAY_ROWS), 0.6, count).astype(int) % self.rows
        return Labels(
            id=uuids(self.rows - 1 - ages),
            time=np.full(count, START + self.rows * SPACING),
            fraud=np.ones(count, bool),
            partition=Text.repeat("chargebacks/0", count),
            offset=np.zeros(count, int),
            facts={
                "source": strings(Text.repeat(FEED, count)),
                "reading": strings(Text.repeat(reading(CONFIG, FEED), count)),
            },
        )

    def feed(self, rows: int, rate: int, batch: int) -> float:
        """Returns the CPU seconds that the ledger took."""
        before = self.cpu
        for _ in range(rows // batch):
            predictions = self.predictions(batch)
            labels = self.labels(self.rng.binomial(batch, FRAUD_SHARE))
            self.wall += batch * SECOND // rate
            with self.timed():
                self.ledger.add(predictions, labels)
                if self.ledger.join_due(self.wall):
                    deque(self.ledger.join(), 0)
                if self.wall - self.saved_at >= SAVE_EVERY:
                    self.saved_at = self.wall
                    self.save()
        return self.cpu - before

    def save(self) -> Manifest:
        manifest = self.ledger.commit()
        self.ledger.saved()
        return manifest

    def settle(self) -> float:
        """Joins and saves what still waits. Returns the CPU seconds that this took."""
        before = self.cpu
        with self.timed():
            deque(self.ledger.join(), 0)
            self.save()
        return self.cpu - before

    def label_delay(self) -> float:
        """The longest wait, in wall seconds: that of a label which comes just after a join."""
        self.ledger.add(None, self.labels(1))
        self.ledger.join_due(self.wall)
        deque(self.ledger.join(), 0)
        self.ledger.add(None, self.labels(100))
        came = self.wall
        while not self.ledger.join_due(self.wall):
            self.wall += SECOND // 10
        started = time.perf_counter()
        if not sum(map(len, self.ledger.join())):
            raise AssertionError("the labels corrected nothing")
        return (self.wall - came) / SECOND + time.perf_counter() - started

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.process_time()
        yield
        self.cpu += time.process_time() - started


def show(name: str, value: float, unit: str) -> None:
    print(f"  {name:<44}{value:>10.2f} {unit}", flush=True)


def show_live(service: Service) -> None:
    show("at 100 events a second", service.feed(12_000, 100, 20) / 120 * 100, "% of a core")
    show("longest wait of a label", service.label_delay(), "s wall")


def show_memory() -> None:
    show("peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, "MiB")


def fill(directory: Path, rows: int) -> Manifest:
    service = Service(directory)
    print("Small ledger")
    show_live(service)
    rows -= rows % CATCH_UP_BATCH
    print(f"Intake of {rows:,} predictions")
    seconds = service.feed(rows, CATCH_UP_RATE, CATCH_UP_BATCH) + service.settle()
    show("with saves and joins", seconds / rows * 1e6, "µs a prediction")
    manifest = service.save()
    show("disk", service.ledger.stats().size_bytes / service.rows, "bytes a prediction")
    show_memory()
    # A crash: these rows are beyond the manifest, and the ledger is not closed.
    service.ledger.add(service.predictions(CATCH_UP_RATE), None)
    service.ledger.commit()
    return manifest


def reopen(directory: Path, manifest: Manifest) -> None:
    print("Full ledger, in a new process")
    started, cpu = time.perf_counter(), time.process_time()
    service = Service(directory, manifest)
    show("reopening", time.perf_counter() - started, "s wall")
    show("reopening", time.process_time() - cpu, "s")
    show_live(service)
    end = START + service.rows * SPACING
    for kind in ("missed", "false_alarm"):
        cpu = time.process_time()
        find(
            LedgerSnapshot(service.ledger),
            MistakesQuestion(kind=kind),
            Span(end - 30 * DAY, end),
            end,
            [],
        )
        show(f"listing 30 days: {kind}", time.process_time() - cpu, "s")
    deque(service.ledger.join(), 0)
    cpu = time.process_time()
    service.ledger.prune(START + (end - START) // 100)
    service.save()
    show("pruning a hundredth", time.process_time() - cpu, "s")
    show_memory()
    service.ledger.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    if rows < CATCH_UP_BATCH:
        parser.error(f"--rows must be at least {CATCH_UP_BATCH}")
    spawn = multiprocessing.get_context("spawn")
    with (
        TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        manifest = processes.submit(fill, Path(directory), rows).result()
        processes.submit(reopen, Path(directory), manifest).result()


if __name__ == "__main__":
    main()
