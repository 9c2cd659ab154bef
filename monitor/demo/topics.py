"""Prepares the demo's topics, and finds how far an earlier producer got in them."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from monitor.config.settings import Kafka
from monitor.errors import InputError
from monitor.inputs.kafka import latest_messages
from monitor.inputs.kafka.client import producer_options
from monitor.inputs.kafka.faults import MissingTopicError, explain
from monitor.quiet_log import QuietLog

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60
_NEW_TOPIC = {"num_partitions": 1, "configs": {"retention.ms": "-1"}}
"""With one partition, the last message says exactly what has been sent. It must not expire."""


class StoryPosition(NamedTuple):
    """The field `demo` of each message: which story it is from, and its time in it."""

    start: int
    time: int


class _Message(msgspec.Struct):
    demo: StoryPosition


def await_topics(
    settings: Kafka, topics: Sequence[str], stop: threading.Event
) -> dict[str, StoryPosition]:
    """The last position of each topic that has one."""
    deadline, quiet = time.monotonic() + PATIENCE_SECONDS, QuietLog(log)
    while not stop.is_set():
        try:
            latest = {topic: _latest(settings, topic) for topic in topics}
        except (KafkaError, InputError) as error:
            cause = (
                explain(error, producer_options(settings))
                if isinstance(error, KafkaError)
                else error
            )
        else:
            return {topic: _position(own, topic) for topic, own in latest.items() if own}
        if time.monotonic() >= deadline:
            raise InputError(f"Kafka was not ready within {PATIENCE_SECONDS} seconds: {cause}")
        quiet.error(f"Waiting for Kafka: {cause}")
        stop.wait(1)
    return {}


def _latest(settings: Kafka, topic: str) -> list[bytes | None]:
    try:  # Two messages may share a millisecond.
        return list(latest_messages(settings, [topic], 2).value.to_pylist())
    except MissingTopicError:
        known, options = KafkaAdminClient.DEFAULT_CONFIG, producer_options(settings)
        with KafkaAdminClient(**{name: options[name] for name in options.keys() & known}) as admin:
            admin.create_topics({topic: _NEW_TOPIC}, wait_for_metadata=True)
        return []


def _position(messages: list[bytes | None], topic: str) -> StoryPosition:
    try:
        return max(msgspec.json.decode(own or b"", type=_Message).demo for own in messages)
    except msgspec.DecodeError:
        raise InputError(
            f"Topic {topic} holds messages that are not the demo's, and simulated ones would "
            "spoil its figures. Choose others with --set kafka.topics=NAME and, for labels, "
            "--set labels.sources.verdicts.topics=NAME"
        ) from None
