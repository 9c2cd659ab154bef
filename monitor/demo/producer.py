"""The story as JSON on Kafka and as nightly files. A restart goes on where the topics end."""

import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from kafka.errors import KafkaError
from pyarrow.csv import write_csv

from monitor.config.settings import OWN, Config
from monitor.demo.player import STEP_SECONDS, Player
from monitor.demo.story import Story, StoryDates, StoryRows, Stretch
from monitor.demo.topics import StoryPosition, await_topics
from monitor.errors import InputError
from monitor.inputs.kafka.client import check_topics, producer_options
from monitor.inputs.kafka.faults import explain
from monitor.inputs.kafka.internals import open_producer
from monitor.time import DAY, HOUR, format_time, wall_clock

log = logging.getLogger(__name__)

_TURN = HOUR
_OPTIONS = {"batch_size": 2**18, "linger_ms": 50, "enable_idempotence": True}


def produce(config: Config, stop: threading.Event) -> None:
    sources = config.label_sources
    folders = {name: _folder(own.path) for name, own in sources.items() if own.path}
    topics = {OWN: config.kafka.topics[0]} | {
        n: s.topics[0] for n, s in sources.items() if s.topics
    }
    check_topics(config.kafka, names := [*dict.fromkeys(topics.values())])
    positions = await_topics(config.kafka, names, stop)
    if stop.is_set():
        return
    dates = _dates(positions)
    sent = dict.fromkeys(names, dates.start - 1) | {t: at.time for t, at in positions.items()}
    if positions:
        log.info("Going on from %s, where the topics end.", format_time(min(sent.values())))
    log.info("Producing to %s. Give `monitor run` the same settings.", " and ".join(sent))
    player = Player(Story(config, dates), after=min(sent.values()))
    options = _OPTIONS | producer_options(config.kafka)
    try:
        producer = open_producer(**options)
        try:
            while not stop.wait(0 if player.behind else STEP_SECONDS):
                stretch = player.next_stretch()
                for name, folder in folders.items():
                    export(stretch[name], folder)
                for topic, rows in _in_turns(stretch, topics):
                    _send(producer, topic, rows.between(sent[topic], wall_clock()), dates)
        finally:
            producer.close(timeout=1)
    except (KafkaError, OSError) as error:
        cause = explain(error, options) if isinstance(error, KafkaError) else error
        raise InputError(f"Cannot produce: {cause}. A restart goes on from there.") from None


def export(rows: StoryRows, folder: Path) -> None:
    """A file for each night."""
    folder.mkdir(parents=True, exist_ok=True)
    for night in np.unique(rows.time).tolist():
        file = folder / f"demo-{np.datetime64(night // DAY, 'D')}.csv"
        write_csv(rows.between(night - 1, night).table, file)


def _folder(path: str) -> Path:
    if "://" in path or {*Path(path).glob("*")} - {*Path(path).glob("demo-*.csv")}:
        raise InputError(f"{path} may hold real labels. Give the demo an empty folder as `path`.")
    return Path(path)


def _dates(positions: dict[str, StoryPosition]) -> StoryDates:
    starts = {position.start for position in positions.values()}
    if len(starts) > 1:
        raise InputError(
            f"The topics {' and '.join(positions)} are from different runs of the demo, so their "
            "ids do not match. Delete both, or choose others."
        )
    return StoryDates(starts.pop()) if starts else StoryDates.ending_at(wall_clock())


def _in_turns(stretch: Stretch, topics: dict[str, str]) -> Iterator[tuple[str, StoryRows]]:
    """If predictions ran days ahead, the labels would seem to have stopped."""
    by_topic = {
        topic: StoryRows.joined(stretch[name] for name in topics if topics[name] == topic)
        for topic in topics.values()
    }
    for turn in np.unique(np.concatenate([rows.time for rows in by_topic.values()]) // _TURN):
        for topic, rows in by_topic.items():
            yield topic, rows.between(turn * _TURN - 1, (turn + 1) * _TURN - 1)


def _send(producer: Any, topic: str, rows: StoryRows, dates: StoryDates) -> None:
    futures = []
    for row, time in zip(rows.table.to_pylist(), rows.time.tolist(), strict=True):
        message = msgspec.json.encode(row | {"demo": StoryPosition(dates.start, time)})
        futures.append(producer.send(topic, message, partition=0, timestamp_ms=time // 1000))
    producer.flush()
    if failed := next((future for future in futures if future.failed()), None):
        raise failed.exception
