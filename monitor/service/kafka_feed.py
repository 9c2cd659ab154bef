"""Kafka topics into an engine."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from monitor.config.settings import Config
from monitor.data.messages import Messages
from monitor.data.progress import Position
from monitor.data.time import wall_clock
from monitor.decode.messages import Decoder
from monitor.decode.registry import RegistryUnavailable
from monitor.engine.engine import Engine
from monitor.outputs.prometheus.families import Families
from monitor.service.feed import Feed
from monitor.service.reject_log import RejectLog
from monitor.sources.kafka import DeadLetters, KafkaSource
from monitor.sources.quiet_log import QuietLog

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 8.0


class TopicFeed(Feed):
    """What any feed from Kafka has: its readiness and its series."""

    def __init__(self, config: Config, topics: Sequence[str], positions: dict[str, Position]):
        self.source = KafkaSource(config.kafka, topics, positions)

    @property
    def positions(self) -> dict[str, Position]:
        return self.source.positions

    def not_ready(self) -> str | None:
        status = self.source.status
        return None if status.reachable else status.error or "no broker has answered yet"

    def add_metrics(self, families: Families) -> None:
        add, status = families.add, self.source.status
        add("kafka_reachable", "1 if a broker answered the last request.", status.reachable)
        add(
            "kafka_missing_topics",
            "Configured topics that do not exist.",
            len(status.missing_topics),
        )
        help = "Offsets that had expired before they could be read."
        add("kafka_skipped_offsets_total", help, status.skipped_offsets)
        add("kafka_resets_total", "Topics that were recreated or cut short.", status.resets)
        for name, position in self.positions.items():
            topic, _, number = name.rpartition("/")
            add("kafka_lag", "Offsets still to read.", position.lag, topic=topic, partition=number)

    def close(self) -> None:
        self.source.close()


class KafkaFeed(TopicFeed):
    def __init__(self, config: Config, positions: dict[str, Position]) -> None:
        self._decoder = Decoder(config)
        self._dead_letters = DeadLetters(config.kafka)
        self._rejects = RejectLog("offset")
        super().__init__(config, (*config.kafka.topics, *config.label_topics), positions)
        self._applied = self.source.positions
        self._has_registry = config.kafka.schema_registry is not None
        self._held: Messages | None = None
        """Read, and waiting for the schema registry. Nothing more is read meanwhile."""
        self._outage: str | None = None
        self._retry_at, self._retry_seconds = 0.0, _FIRST_RETRY_SECONDS
        self._quiet = QuietLog(log)

    @property
    def positions(self) -> dict[str, Position]:
        return self._applied

    def step(self, engine: Engine) -> None:
        if self._held and (rest := self._retry_at - time.monotonic()) > 0:
            time.sleep(min(rest, 0.5))
        elif messages := self._held or self.source.read():
            self._ingest(messages, engine)
        if self._held:
            self._applied = {name: replace(at, lag=None) for name, at in self._applied.items()}
        else:
            self._applied = self.source.positions
        engine.follow(self._applied, wall_clock())

    def _ingest(self, messages: Messages, engine: Engine) -> None:
        try:
            batch = self._decoder.decode(messages, wall_clock())
        except RegistryUnavailable as error:
            self._hold(messages, str(error))
            return
        if self._held:
            log.info("the schema registry has answered, and intake goes on")
        self._held, self._outage, self._retry_seconds = None, None, _FIRST_RETRY_SECONDS
        rejects = engine.ingest(batch, from_kafka=True)
        self._rejects.add(rejects)
        self._dead_letters.send(messages, rejects)

    def _hold(self, messages: Messages, cause: str) -> None:
        self._held, self._outage = messages, f"intake is paused: {cause}"
        self._quiet.error(self._outage)
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)

    def not_ready(self) -> str | None:
        return self._outage or super().not_ready()

    def add_metrics(self, families: Families) -> None:
        super().add_metrics(families)
        help = "Rejects that could not be copied to the dead-letter topic."
        families.add("dead_letters_failed_total", help, self._dead_letters.failed)
        if self._has_registry:
            help = "0 while intake waits for the schema registry, else 1."
            families.add("schema_registry_reachable", help, self._outage is None)

    def before_save(self) -> None:
        self._dead_letters.flush()

    def after_save(self) -> None:
        self.source.commit(self._applied)

    def close(self) -> None:
        self._dead_letters.close()
        super().close()
