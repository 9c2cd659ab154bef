"""Delta traffic and merge cost per million events, and the workers that one merger could carry.

No broker takes part: fetching and transactions are left out of both sides.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.data import DAY_MS, END_MS, as_json, transactions
from benchmarks.measure import heading, row
from monitor.cluster.envelope import Range, pack
from monitor.cluster.gather import joined
from monitor.cluster.merger import Merger
from monitor.cluster.parts import Assembly, split
from monitor.cluster.prediction_topics import PredictionTopics
from monitor.cluster.worker import DELTA_MESSAGES, DELTA_SECONDS, LEDGER_DELTA_MESSAGES
from monitor.commands.process import prepare_process
from monitor.config.load import make_config
from monitor.config.settings import Config
from monitor.events.batch import Text
from monitor.events.messages import Messages
from monitor.events.progress import Position
from monitor.inputs.decoder import Decoder
from monitor.service.stored import open_pipeline
from monitor.time import SECOND, UNDATED

LEAST_EVENTS, LEAST_DELTAS = 1_000_000, 5
EVENTS_A_SECOND = 200_000
FEATURES = 200
NARROW_FETCH, WIDE_FETCH = 50_000, 2_500
"""About as many messages as one fetch holds."""
WIDE_EVENTS = 100_000
PARTITION = "predictions/0"
NOW = END_MS * 1000


def fetches(frame: pl.DataFrame, first_offset: int, size: int) -> Iterator[Messages]:
    for number, part in enumerate(frame.iter_slices(size)):
        start = first_offset + number * size
        yield Messages(
            value=pa.array(as_json(part), pa.large_binary()),
            partition=Text.repeat(PARTITION, len(part)),
            offset=np.arange(start, start + len(part)),
            time=np.full(len(part), UNDATED),
        )


def work(frame: pl.DataFrame, size: int, fetch: int, config: Config) -> tuple[list[bytes], float]:
    """The records, and the CPU-seconds for each million events."""
    decoder, records, clock, courses, cpu = Decoder(config), [], [], {}, 0.0
    for start in range(0, len(frame), size):
        fetched = list(fetches(frame.slice(start, size), start, fetch))
        started = time.process_time()
        batch = joined([decoder.decode(messages, NOW) for messages in fetched])
        ranges = {PARTITION: Range(start, start + size, "", clock)}
        envelope, clocks = pack(batch, ranges, config, courses)
        records += split(envelope)
        clock = clocks.predictions[PARTITION]
        cpu += time.process_time() - started
    return records, cpu * 1e6 / len(frame)


def merge(records: list[bytes], events: int, config: Config) -> float:
    """CPU-seconds for each million events, with a snapshot for each second of them, and a save."""
    with tempfile.TemporaryDirectory() as folder, open_pipeline(config, Path(folder)) as stored:
        pipeline, topics = stored.pipeline, PredictionTopics(config.kafka, {PARTITION: Position(0)})
        merger, assembly, shown = Merger(config, topics), Assembly(), 0
        started = time.process_time()
        for offset, record in enumerate(records):
            if whole := assembly.add(offset, record):
                merger.merge(whole[1], pipeline)
            if pipeline.counts.accepted >= shown + EVENTS_A_SECOND:
                shown = pipeline.counts.accepted
                pipeline.advance(NOW + shown * SECOND // EVENTS_A_SECOND, dict(topics.positions))
                pipeline.snapshot()
        pipeline.join(NOW, now=True)
        stored.save()
        assert pipeline.counts.accepted == events
        return (time.process_time() - started) * 1e6 / events


def widened(frame: pl.DataFrame) -> pl.DataFrame:
    features = np.random.default_rng(0).normal(size=(FEATURES, len(frame))).round(4)
    return frame.with_columns(pl.Series(f"feature_{n}", own) for n, own in enumerate(features))


def stream(events: int, models: int, values: int) -> pl.DataFrame:
    days = events / EVENTS_A_SECOND * 1000 / DAY_MS
    return pl.concat(transactions(events, days, models=models, values=values))


def main(*sizes: int) -> None:
    sizes = sizes or (5_000, 100_000, DELTA_MESSAGES)
    prepare_process()
    config = make_config({"segments": ["country"]})
    heading(
        "models x values",
        "events in a delta",
        "delta MB",
        "merger CPU-s",
        "worker CPU-s, narrow",
        "worker CPU-s, wide",
        "workers, narrow (estimate)",
        "workers, wide (estimate)",
    )
    warm_up = stream(WIDE_EVENTS, 2, 8)  # Some libraries are imported when they are first needed.
    merge(work(warm_up, WIDE_EVENTS, NARROW_FETCH, config)[0], WIDE_EVENTS, config)
    late = make_config({"segments": ["country"], "labels": {"unlabelled": "unknown"}})
    cases = [*product([(2, 8), (10, 100)], sizes, [config]), ((2, 8), LEDGER_DELTA_MESSAGES, late)]
    for (models, values), size, config in cases:
        frame = stream(max(LEAST_EVENTS, LEAST_DELTAS * size), models, values)
        frame = frame.drop("label") if config.labels else frame
        records, narrow = work(frame, size, NARROW_FETCH, config)
        wide = work(widened(frame.head(WIDE_EVENTS)), size, WIDE_FETCH, config)[1]
        merger = merge(records, len(frame), config)
        megabytes = sum(map(len, records)) / len(frame)
        costs = (f"{cost:.2f}" for cost in (merger, narrow, wide))
        carried = (
            f"{cost / merger:.1f}"
            if cost * size / 1e6 <= DELTA_SECONDS
            else "its deltas are smaller"
            for cost in (narrow, wide)
        )
        name = f"{models} x {values}" + ", with the ledger" * config.keeps_ledger
        row(name, f"{size:,}", f"{megabytes:.1f}", *costs, *carried)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
