"""Deltas into an engine: what `monitor run` reads when there are workers."""

import time
from collections.abc import Sequence

from monitor.cluster.inbox import Inbox
from monitor.cluster.merger import Merger
from monitor.cluster.origin import Origin
from monitor.cluster.parcel import deltas_topic
from monitor.config.settings import Config
from monitor.data.progress import Position
from monitor.data.time import wall_clock
from monitor.engine.engine import Engine
from monitor.outputs.prometheus.families import Families
from monitor.service.kafka_feed import KafkaFeed, TopicFeed

_STEP_SECONDS = 0.5


class _FromDeltas(TopicFeed):
    """Takes the place of KafkaFeed's base, so that its source is the deltas topic."""

    def __init__(self, config: Config, topics: Sequence[str], positions: dict[str, Position]):
        topic = deltas_topic(config)
        self._origin = Origin(config.kafka, positions)
        self._merger = Merger(config, self._origin)
        self.source = self._inbox = Inbox(config.kafka, topic, positions, self._origin)


class DeltaFeed(KafkaFeed, _FromDeltas):
    """Offsets that no delta covers are ingested as a single process does it."""

    @property
    def positions(self) -> dict[str, Position]:
        return self._applied | self._inbox.positions

    def step(self, engine: Engine) -> None:
        inbox, origin = self._inbox, self._origin
        if self._held or (origin.is_stalled and (inbox.waiting or origin.owed)):
            time.sleep(_STEP_SECONDS)
        elif not inbox.waiting and not origin.owed:
            inbox.fill()
        if time.monotonic() >= self._retry_at and (messages := self._held or origin.step()):
            self._ingest(messages, engine)
        if self._held:  # The origin's offsets are past messages that have not been counted.
            return
        self._merge_waiting(engine)
        self._applied = origin.with_lag()
        engine.follow(self._applied, wall_clock(), origin.has_kept_up())

    def add_metrics(self, families: Families) -> None:
        super().add_metrics(families)
        help = "Deltas by what became of them. All but applied, old and unreadable are read again."
        outcomes = {**self._merger.outcomes, "unreadable": self._inbox.unreadable}
        for outcome, count in outcomes.items():
            families.add("deltas_total", help, count, outcome=outcome)

    def after_save(self) -> None:
        """The group's offsets belong to the workers."""

    def close(self) -> None:
        self._origin.close()
        super().close()

    def _merge_waiting(self, engine: Engine) -> None:
        inbox, origin, deadline = self._inbox, self._origin, time.monotonic() + _STEP_SECONDS
        while inbox.waiting and origin.status.reachable and self._merger.wants_more:
            self._merger.merge(inbox.take(), engine)
            if time.monotonic() > deadline:
                break
        if not origin.owed:
            engine.state.positions |= inbox.place()
