"""Deltas into a pipeline: what `monitor run` reads when there are workers."""

import time
from dataclasses import replace

from monitor.cluster.envelope import deltas_topic
from monitor.cluster.inbox import Inbox
from monitor.cluster.merger import Merger
from monitor.cluster.prediction_topics import PredictionTopics
from monitor.config.settings import Config
from monitor.engine.pipeline import Pipeline
from monitor.events.progress import Position
from monitor.inputs.kafka import KafkaSource, KafkaStatus
from monitor.outputs.prometheus.families import Families
from monitor.service.broker_feed import BrokerFeed
from monitor.service.feed import STEP_SECONDS
from monitor.time import wall_clock

_GLANCE_SECONDS = 0.02
"""A step reads one batch of labels, so a backlog of them must not wait for deltas."""


class DeltaFeed(BrokerFeed):
    """Topics that have only labels, and offsets that no delta covers, are ingested as a single
    process does it. Nothing is committed: the group's offsets belong to the workers."""

    def __init__(self, config: Config, positions: dict[str, Position]) -> None:
        super().__init__(config)
        topic = deltas_topic(config)
        self._topics = PredictionTopics(config.kafka, positions)
        self._merger = Merger(config, self._topics)
        self._inbox = Inbox(config.kafka, topic, positions)
        labelled = [name for name in config.label_topics if name not in config.kafka.topics]
        self._labels = KafkaSource(config.kafka, labelled, positions) if labelled else None
        self._applied = self._positions()
        self._resume_at: dict[str, Position] = {}

    def step(self, pipeline: Pipeline) -> None:
        intake, inbox, topics, labels = self._intake, self._inbox, self._topics, self._labels
        if intake.held or (topics.is_stalled and (inbox.waiting or topics.uncovered)):
            time.sleep(STEP_SECONDS)
        elif not inbox.waiting and not topics.uncovered:
            labels_wait = labels and any(at.lag for at in labels.positions.values())
            inbox.fill(_GLANCE_SECONDS if labels_wait else STEP_SECONDS)
        # From one reader in a step: if its messages are held, no other's offsets wait with them.
        if not intake.rest_seconds and (
            messages := intake.held or topics.step() or (labels.read(0) if labels else None)
        ):
            intake.ingest(messages, pipeline)
        if intake.held:
            self._hold_offsets()
            pipeline.advance(wall_clock(), self._applied | self._resume_at)
            return
        self._merge_waiting(pipeline)
        self._applied = self._positions()
        if not topics.uncovered:
            self._resume_at = inbox.resume_at()
        of_labels = labels.positions.values() if labels else ()
        keeping_up = topics.has_kept_up() and all(at.lag == 0 for at in of_labels)
        pipeline.advance(wall_clock(), self._applied | self._resume_at, keeping_up=keeping_up)

    def add_metrics(self, families: Families) -> None:
        super().add_metrics(families)
        help = "Deltas by what became of them. All but applied, old and unreadable are read again."
        outcomes = {**self._merger.outcomes, "unreadable": self._inbox.unreadable}
        for outcome, count in outcomes.items():
            families.add("deltas_total", help, count, outcome=outcome)

    def close(self) -> None:
        self._topics.close()
        self._intake.close()
        self._inbox.source.close()
        if self._labels:
            self._labels.close()

    def _positions(self) -> dict[str, Position]:
        return self._topics.with_lag() | (self._labels.positions if self._labels else {})

    def _followed(self) -> dict[str, Position]:
        return self._applied | self._inbox.source.positions

    def _status(self) -> KafkaStatus:
        """Of all topics. Lost deltas are made up for, so they are no loss."""
        deltas = replace(self._inbox.source.status, skipped_offsets=0, resets=0)
        every = [deltas, self._topics.status, *([self._labels.status] if self._labels else [])]
        return KafkaStatus(
            reachable=all(own.reachable for own in every),
            missing_topics=tuple(name for own in every for name in own.missing_topics),
            skipped_offsets=sum(own.skipped_offsets for own in every),
            resets=sum(own.resets for own in every),
            error=next((own.error for own in every if own.error), None),
        )

    def _merge_waiting(self, pipeline: Pipeline) -> None:
        inbox, topics, deadline = self._inbox, self._topics, time.monotonic() + STEP_SECONDS
        while inbox.waiting and topics.status.reachable and self._merger.wants_more:
            self._merger.merge(inbox.take(), pipeline)
            if time.monotonic() > deadline:
                break
