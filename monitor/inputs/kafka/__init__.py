"""Kafka, through kafka-python."""

from monitor.inputs.kafka.check import latest_messages
from monitor.inputs.kafka.dead_letters import DeadLetters
from monitor.inputs.kafka.reader import KafkaStatus
from monitor.inputs.kafka.source import KafkaSource

__all__ = ["DeadLetters", "KafkaSource", "KafkaStatus", "latest_messages"]
