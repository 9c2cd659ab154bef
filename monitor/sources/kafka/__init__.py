"""Kafka, through kafka-python."""

from monitor.sources.kafka.check import diagnose, latest_messages
from monitor.sources.kafka.dead_letters import DeadLetters
from monitor.sources.kafka.reader import KafkaStatus
from monitor.sources.kafka.source import KafkaSource

__all__ = ["DeadLetters", "KafkaSource", "KafkaStatus", "diagnose", "latest_messages"]
