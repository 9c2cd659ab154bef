"""What every reader of Kafka does with messages: decode them, and set the rejects aside."""

from collections.abc import Sequence

from monitor.config.settings import Config
from monitor.data.events import Batch, Rejects
from monitor.data.messages import Messages
from monitor.data.time import wall_clock
from monitor.decode.messages import Decoder
from monitor.service.reject_log import RejectLog
from monitor.sources.kafka import DeadLetters


class Triage:
    def __init__(self, config: Config) -> None:
        self._decoder = Decoder(config)
        self._log = RejectLog("offset")
        self.dead_letters = DeadLetters(config.kafka)
        """To be flushed before any offset moves on for good."""

    def decode(self, messages: Messages) -> Batch:
        """Raises RegistryUnavailable."""
        return self._decoder.decode(messages, wall_clock())

    def set_aside(self, messages: Messages, rejects: Sequence[Rejects]) -> None:
        self._log.add(rejects)
        self.dead_letters.send(messages, rejects)
