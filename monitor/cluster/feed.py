"""Deltas into an engine: what `monitor run` reads when there are workers."""

import time

from monitor.cluster.inbox import Inbox
from monitor.cluster.merger import Merger
from monitor.cluster.origin import Origin
from monitor.cluster.parcel import deltas_topic
from monitor.config.settings import Config
from monitor.data.messages import Messages
from monitor.data.progress import Position
from monitor.data.time import wall_clock
from monitor.decode.messages import Decoder
from monitor.engine.engine import Engine
from monitor.outputs.prometheus.families import Families
from monitor.service.kafka_feed import TopicFeed
from monitor.service.reject_log import RejectLog
from monitor.sources.kafka import DeadLetters

_STEP_SECONDS = 0.5


class DeltaFeed(TopicFeed):
    """Commits to no group: `kafka.group_id` belongs to the workers."""

    def __init__(self, config: Config, positions: dict[str, Position]) -> None:
        topic = deltas_topic(config)
        self._origin = Origin(config.kafka, positions)
        self._merger = Merger(config, self._origin)
        self._decoder = Decoder(config)
        self._dead_letters = DeadLetters(config.kafka)
        self._rejects = RejectLog("offset")
        self._applied = self._origin.with_lag()
        self.source = self._inbox = Inbox(config.kafka, topic, positions, self._origin)

    def step(self, engine: Engine) -> None:
        inbox, origin = self._inbox, self._origin
        if not inbox.waiting and not origin.owed:
            inbox.fill()
        elif origin.is_stalled:
            time.sleep(_STEP_SECONDS)
        if messages := origin.step():
            self._ingest(messages, engine)
        deadline = time.monotonic() + _STEP_SECONDS
        while inbox.waiting and origin.status.reachable and self._merger.wants_more:
            self._merger.merge(inbox.take(), engine)
            if time.monotonic() > deadline:
                break
        if not origin.owed:
            engine.state.positions |= inbox.place()
        self._applied = origin.with_lag()
        engine.follow(self._applied, wall_clock(), origin.has_kept_up())

    def add_metrics(self, families: Families) -> None:
        super().add_metrics(families)
        for name, at in self._applied.items():
            topic, _, number = name.rpartition("/")
            families.add(
                "kafka_lag", "Offsets still to read.", at.lag, topic=topic, partition=number
            )
        help = "Deltas by what became of them. All but applied, old and unreadable are read again."
        outcomes = {**self._merger.outcomes, "unreadable": self._inbox.unreadable}
        for outcome, count in outcomes.items():
            families.add("deltas_total", help, count, outcome=outcome)

    def before_save(self) -> None:
        self._dead_letters.flush()

    def close(self) -> None:
        self._dead_letters.close()
        self._origin.close()
        super().close()

    def _ingest(self, messages: Messages, engine: Engine) -> None:
        rejects = engine.ingest(self._decoder.decode(messages, wall_clock()), from_kafka=True)
        self._rejects.add(rejects)
        self._dead_letters.send(messages, rejects)
