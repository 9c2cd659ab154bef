"""Kafka topics into an engine."""

from collections.abc import Sequence

from monitor.config.settings import Config
from monitor.data.progress import Position
from monitor.data.time import wall_clock
from monitor.decode.messages import Decoder
from monitor.engine.engine import Engine
from monitor.outputs.prometheus.families import Families
from monitor.service.feed import Feed
from monitor.service.reject_log import RejectLog
from monitor.sources.kafka import DeadLetters, KafkaSource


class TopicFeed(Feed):
    """What any feed from Kafka has: its readiness and its series."""

    def __init__(self, config: Config, topics: Sequence[str], positions: dict[str, Position]):
        self.source = KafkaSource(config.kafka, topics, positions)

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
        for name, position in self.source.positions.items():
            topic, _, number = name.rpartition("/")
            add("kafka_lag", "Offsets still to read.", position.lag, topic=topic, partition=number)

    def close(self) -> None:
        self.source.close()


class KafkaFeed(TopicFeed):
    def __init__(self, config: Config, positions: dict[str, Position]) -> None:
        self._decoder = Decoder(config)
        self._dead_letters = DeadLetters(config.kafka)
        self._rejects = RejectLog("offset")
        self._applied: dict[str, Position] = {}
        super().__init__(config, (*config.kafka.topics, *config.label_topics), positions)

    def step(self, engine: Engine) -> None:
        if messages := self.source.read():
            batch = self._decoder.decode(messages, wall_clock())
            rejects = engine.ingest(batch, from_kafka=True)
            self._rejects.add(rejects)
            self._dead_letters.send(messages, rejects)
        self._applied = self.source.positions
        engine.follow(self._applied, wall_clock())

    def before_save(self) -> None:
        self._dead_letters.flush()

    def after_save(self) -> None:
        self.source.commit(self._applied)

    def close(self) -> None:
        self._dead_letters.close()
        super().close()
