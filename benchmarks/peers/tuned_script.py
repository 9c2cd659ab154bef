"""As fast as a script gets: confluent-kafka's consume, Polars, and one NumPy histogram."""

import sys

import numpy as np
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

servers, topic, wanted = sys.argv[1], sys.argv[2], int(sys.argv[3])
consumer = Consumer(
    {"bootstrap.servers": servers, "group.id": "tuned", "enable.auto.commit": False}
    | {"fetch.queue.backoff.ms": 5, "queued.min.messages": 200_000}
)
partitions = consumer.list_topics(topic).topics[topic].partitions
consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
histogram = np.zeros(2048, np.int64)
while histogram.sum() < wanted:
    if messages := consumer.consume(20_000, 0.1):
        lines = b"\n".join([message.value() for message in messages])
        frame = pl.read_ndjson(lines, schema={"score": pl.Float64, "label": pl.Int64})
        bins = (frame["score"].to_numpy() * 1023).astype(int) + 1024 * frame["label"].to_numpy()
        histogram += np.bincount(bins, minlength=2048)
print(histogram.sum())
