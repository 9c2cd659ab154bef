"""The deltas topic as a queue of envelopes, with a place to go on from after a restart."""

import logging
from collections import deque
from dataclasses import replace

from monitor.cluster.envelope import Envelope
from monitor.cluster.parts import Assembly
from monitor.config.settings import Kafka
from monitor.events.messages import partition_name
from monitor.events.progress import Position
from monitor.inputs.kafka import KafkaSource
from monitor.quiet_log import QuietLog


class Inbox:
    def __init__(self, settings: Kafka, topic: str, positions: dict[str, Position]) -> None:
        self.source = KafkaSource(settings, [topic], positions)
        self.unreadable = 0
        self._partition = partition_name(topic, 0)
        self._assembly = Assembly()
        self._envelopes: deque[tuple[int, Envelope]] = deque()
        self._quiet = QuietLog(logging.getLogger(__name__))

    @property
    def waiting(self) -> int:
        return len(self._envelopes)

    def fill(self, seconds: float) -> None:
        """Waits for so long at most."""
        messages = self.source.read(seconds)
        for offset, value in zip(messages.offset, messages.value, strict=True) if messages else ():
            try:
                if envelope := self._assembly.add(int(offset), value.as_py() or b""):
                    self._envelopes.append(envelope)
            except ValueError:
                self.unreadable += 1
                text = f"{self._partition} offset {offset} is no delta, and is passed over"
                self._quiet.error(text, kind="unreadable")

    def take(self) -> Envelope:
        return self._envelopes.popleft()[1]

    def resume_at(self) -> dict[str, Position]:
        """Before every envelope that has not been taken. Its lag is in records, and is left out."""
        if not (at := self.source.positions.get(self._partition)):
            return {}
        held = (*self._assembly.first_offsets(), *(offset for offset, _ in self._envelopes))
        return {self._partition: replace(at, next_offset=min(held, default=at.next_offset), lag=0)}
