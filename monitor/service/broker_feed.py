"""What a feed from Kafka does, whether it reads events or workers' deltas."""

from dataclasses import replace

from monitor.config.settings import Config
from monitor.events.messages import split_partition
from monitor.events.progress import Position
from monitor.inputs.kafka import KafkaStatus
from monitor.outputs.prometheus.families import Families
from monitor.service.feed import Feed
from monitor.service.message_intake import MessageIntake


class BrokerFeed(Feed):
    def __init__(self, config: Config) -> None:
        self._intake = MessageIntake(config)
        self._applied: dict[str, Position] = {}
        """Every offset before these is in the pipeline."""

    def not_ready(self) -> str | None:
        status = self._status()
        unreachable = None if status.reachable else status.error or "no broker has answered yet"
        return self._intake.outage or unreachable

    def fault(self) -> str | None:
        status = self._status()
        return self.not_ready() or (status.error if status.missing_topics else None)

    def add_metrics(self, families: Families) -> None:
        add, status = families.add, self._status()
        add("kafka_reachable", "1 if a broker answered the last request.", status.reachable)
        help = "Configured topics that do not exist."
        add("kafka_missing_topics", help, len(status.missing_topics))
        help = "Offsets that expired unread, or were in a batch that cannot be read."
        add("kafka_skipped_offsets_total", help, status.skipped_offsets)
        add("kafka_resets_total", "Topics that were recreated or cut short.", status.resets)
        for name, at in self._followed().items():
            topic, number = split_partition(name)
            add("kafka_lag", "Offsets still to read.", at.lag, topic=topic, partition=str(number))
        self._intake.add_metrics(families)

    def before_save(self) -> None:
        self._intake.flush()

    def _status(self) -> KafkaStatus:
        raise NotImplementedError

    def _followed(self) -> dict[str, Position]:
        """The partitions whose lag is shown."""
        return self._applied

    def _hold_offsets(self) -> None:
        """While messages are held, the reader's offsets are past what has been counted."""
        self._applied = {name: replace(at, lag=None) for name, at in self._applied.items()}
