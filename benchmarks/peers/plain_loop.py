"""The usual way: kafka-python's poll, json.loads, and river's metrics and ADWIN."""

import json
import sys

from kafka import KafkaConsumer, TopicPartition
from river import drift, metrics

servers, topic, wanted = sys.argv[1], sys.argv[2], int(sys.argv[3])
consumer = KafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest")
consumer.assign([TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)])
confusion, auc, adwin = metrics.ConfusionMatrix(), metrics.ROCAUC(), drift.ADWIN()
while confusion.n_samples < wanted:
    for records in consumer.poll(timeout_ms=500).values():
        for record in records:
            event = json.loads(record.value)
            fraud, flagged = bool(event["label"]), event["score"] >= 0.5
            confusion.update(fraud, flagged)
            auc.update(fraud, event["score"])
            if fraud:
                adwin.update(flagged)
print(confusion.n_samples)
