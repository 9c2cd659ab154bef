"""Kafka topics into a pipeline."""

import time

from monitor.config.settings import Config
from monitor.engine.pipeline import Pipeline
from monitor.events.progress import Position
from monitor.inputs.kafka import KafkaSource, KafkaStatus
from monitor.service.broker_feed import BrokerFeed
from monitor.service.feed import STEP_SECONDS
from monitor.time import wall_clock


class KafkaFeed(BrokerFeed):
    def __init__(self, config: Config, positions: dict[str, Position]) -> None:
        super().__init__(config)
        topics = (*config.kafka.topics, *config.label_topics)
        self._source = KafkaSource(config.kafka, topics, positions)
        self._applied = self._source.positions

    def step(self, pipeline: Pipeline) -> None:
        intake = self._intake
        if rest := intake.rest_seconds:
            time.sleep(min(rest, STEP_SECONDS))
        elif messages := intake.held or self._source.read():
            intake.ingest(messages, pipeline)
        if intake.held:
            self._hold_offsets()
        else:
            self._applied = self._source.positions
        pipeline.advance(wall_clock(), self._applied)

    def after_save(self) -> None:
        self._source.commit(self._applied)

    def close(self) -> None:
        self._intake.close()
        self._source.close()

    def _status(self) -> KafkaStatus:
        return self._source.status
