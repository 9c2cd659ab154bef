"""`monitor run` with many predictions waiting for labels: `python -m benchmarks.ledger`.

A state is filled with `--rows` predictions at 1,000 a second. The real process then reads as many
a second from a broker, with labels for random old ones, and is killed and started again.

`--days` pads the ledger to that many days with hard links to its first files. They are in the page
cache, so the figures leave out the time that a disk would take to deliver 8 bytes a row.
"""

import argparse
import json
import os
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from benchmarks.measure import cpu_seconds, heading, peak_mib, row
from benchmarks.topics import monitor_on, total
from monitor.config.load import make_config
from monitor.events.batch import Batch
from monitor.events.rows import table_to_batch
from monitor.service.stored import DATABASE, open_pipeline
from monitor.state.database import Database
from monitor.time import DAY, SECOND, wall_clock
from tests.support.kafka import RealBroker
from tests.support.process import Monitor

RATE, LABELS_A_SECOND = 1000, 2
SETTINGS = {"segments": ["country"], "maturity": "180d", "labels": {"unlabelled": "unknown"}}
BATCH = 2**18
SAVE_EVERY = 40
"""Batches, during the fill."""
NEVER_LABELLED = 0.1
"""The share of the rows, from the first on, that padding is made of."""


def uuids(numbers: np.ndarray) -> pa.Array:
    """A random-looking UUID for each number, always the same, so that labels can name it."""
    words = (3 * numbers[:, None] + np.arange(3)).astype(np.uint64)
    for _ in range(3):
        words = (words ^ (words >> 29)) * np.uint64(0xD6E8FEB86659FD93) + np.uint64(1)
    digits = bytearray(words.view(np.uint8)[:, :18].tobytes().hex().encode())
    np.frombuffer(digits, np.uint8).reshape(-1, 36)[:, [8, 13, 18, 23]] = ord("-")
    offsets = np.arange(len(numbers) + 1, dtype=np.int32) * 36
    return pa.StringArray.from_buffers(len(numbers), pa.py_buffer(offsets), pa.py_buffer(digits))


def predictions(numbers: np.ndarray, times: np.ndarray) -> pa.Table:
    rng, count = np.random.default_rng(numbers[0]), len(numbers)
    return pa.table(
        {
            "id": uuids(numbers),
            "timestamp": times // 1000,
            "model": rng.choice(["gbm", "rules"], count),
            "score": rng.beta(0.1, 5, count),
            "amount": rng.lognormal(3.5, 1.2, count).round(2),
            "country": rng.choice([f"country {number}" for number in range(8)], count),
        }
    )


def fill(state: Path, rows: int) -> None:
    config, end = make_config(SETTINGS), wall_clock()
    events = table_to_batch(predictions(np.arange(BATCH), np.full(BATCH, end)), config, end).binary
    with open_pipeline(config, state) as stored:
        pipeline = stored.pipeline
        # These ids are distinct, so the fill is spared the search for repeats.
        pipeline.ledger.config = make_config({"ledger": {}})
        for count, start in enumerate(range(0, rows, BATCH), 1):
            numbers = np.arange(start, start + BATCH)
            times = end - (rows - numbers) * (SECOND // RATE)
            own = replace(events, id=uuids(numbers), time=times, label_time=times, offset=numbers)
            pipeline.add(Batch(binary=own.take(numbers < rows)))
            pipeline.join(end, now=True)
            if count % SAVE_EVERY == 0 or numbers[-1] >= rows - 1:
                pipeline.advance(end)
                stored.save()


@contextmanager
def copied(state: Path, days: float) -> Iterator[tuple[Path, int]]:
    """A state to run on, which shares the ledger's files with this one, and its rows."""
    with TemporaryDirectory(dir=state.parent) as folder, closing(Database()) as original:
        original.copy_from(state / DATABASE)
        saved, own = original.load(None), Path(folder)
        (own / "ledger.id").write_text((state / "ledger.id").read_text())
        files = {file.path: (file, file.path) for file in saved.ledger.files}
        rows, first = saved.ledger.predictions, saved.ledger.files[0].first
        for file in cycle(saved.ledger.files[: int(len(files) * NEVER_LABELLED) or 1]):
            if rows >= days * DAY / SECOND * RATE:
                break
            link = copy(file)
            link.last, link.first = first, (first := first - (file.last - file.first))
            link.path = f"predictions/{first // DAY}/{Path(file.path).stem}-{rows}.parquet"
            files[link.path], rows = (link, file.path), rows + file.rows
        for path, (_, source) in files.items():
            (own / "ledger" / path).parent.mkdir(parents=True, exist_ok=True)
            os.link(state / "ledger" / source, own / "ledger" / path)
        saved.ledger.files = tuple(sorted((f for f, _ in files.values()), key=lambda f: f.first))
        (own / DATABASE).write_bytes((state / DATABASE).read_bytes())
        with closing(Database(own / DATABASE)) as database:
            database.save(saved)
        yield own, rows


def observe(
    broker: RealBroker, monitor: Monitor, topics: list[str], filled: int, seconds: float
) -> tuple[float, float]:
    """The share of a core, and the longest that a label took to show, over whole joins."""
    producer, rng, pid = broker.producer(), np.random.default_rng(0), monitor.process.pid
    sent: deque[float] = deque()
    started, cpu, shown, longest, ticks = time.monotonic(), cpu_seconds(pid), 0, 0.0, 0
    while True:
        now, numbers = wall_clock(), filled + RATE * ticks + np.arange(RATE)
        old = uuids(rng.integers(filled * NEVER_LABELLED + BATCH, filled, LABELS_A_SECOND))
        labels = [{"id": own, "label": 1, "timestamp": now // 1000} for own in old.to_pylist()]
        made = predictions(numbers, np.full(RATE, now)).to_pylist()
        for topic, messages in zip(topics, (made, labels), strict=True):
            for message in messages:
                producer.produce(topic, json.dumps(message))
        producer.flush()
        sent.extend([time.monotonic()] * LABELS_A_SECOND)
        scrape = monitor.get("/metrics").text
        assert not total(scrape, "labels_unmatched")
        if joined := int(total(scrape, "label_source_labels")) - shown:
            longest, shown = max(longest, time.monotonic() - sent[0]), shown + joined
            for _ in range(joined):
                sent.popleft()
            if (elapsed := time.monotonic() - started) > seconds:
                return (cpu_seconds(pid) - cpu) / elapsed, longest
        time.sleep(max(0, started + (ticks := ticks + 1) - time.monotonic()))


def measure(state: Path, filled: int, days: float, seconds: float) -> None:
    with RealBroker() as broker, copied(state, days) as (own, rows):
        topics = [broker.create_topic(12), broker.create_topic()]
        settings = SETTINGS | {"state_dir": own, "labels.topics": topics[1]}
        with monitor_on(broker, topics[0], **settings) as monitor:
            share, longest = observe(broker, monitor, topics, filled, seconds)
            peak, size = (
                peak_mib(monitor.process.pid),
                total(monitor.get("/metrics").text, "state_size_bytes"),
            )
            monitor.kill()
            started = time.monotonic()
            monitor.start()
            reopened = time.monotonic() - started
    figures = (
        f"{peak:.0f}",
        f"{reopened:.1f}",
        f"{longest:.0f}",
        f"{share:.0%}",
        f"{size / rows:.0f}",
    )
    row(f"{rows:,}", f"{rows / RATE * SECOND / DAY:.1f}", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--days", type=float, nargs="*", default=[0])
    parser.add_argument("--seconds", type=float, default=150, help="to watch it for, at least")
    parser.add_argument("--state", type=Path, help="keeps the filled state for the next run")
    asked = parser.parse_args()
    with TemporaryDirectory() as folder:
        state = asked.state or Path(folder, "state")
        if not state.exists():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                process.submit(fill, state, asked.rows).result()
        figures = "peak, MiB", "restart, s", "a label's longest wait, s", "share of a core"
        heading("predictions", "days", *figures, "bytes on disk for each")
        for days in asked.days:
            measure(state, asked.rows, days, asked.seconds)


if __name__ == "__main__":
    main()
