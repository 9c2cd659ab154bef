"""A look at the latest messages of a topic, for `check` and `init`."""

from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.batch import Batch
from monitor.events.columns import Columns
from monitor.events.messages import Messages
from monitor.inputs.decoder import Decoder
from monitor.inputs.kafka import latest_messages
from monitor.inputs.kafka.faults import MissingTopicError, NoBrokerError
from monitor.inputs.registry import RegistryUnavailable
from monitor.time import wall_clock

_REGISTRY_TRIES = 6


def latest(config: Config, topic: str, count: int) -> Messages:
    try:
        return latest_messages(config.kafka, [topic], count)
    except NoBrokerError as error:
        fix = "Name the brokers with --set kafka.bootstrap_servers=HOST:PORT."
        raise InputError(f"{error}.\n{fix}") from None
    except MissingTopicError as error:
        topics = "kafka.topics" if topic in config.kafka.topics else "labels.topics"
        raise InputError(f"{error}.\nName the topics with --set {topics}=NAME.") from None


def decoded(decoder: Decoder, messages: Messages) -> tuple[Columns, Batch]:
    """Each try waits only briefly, and a registry may be slow."""
    tries = 1
    while True:
        try:
            return decoder.columns(messages), decoder.decode(messages, wall_clock())
        except RegistryUnavailable:
            if (tries := tries + 1) > _REGISTRY_TRIES:
                raise
