"""Where events come from: Kafka and files."""
