# Replace this in your overlay. The workers read `kafka.topics`, and the merger joins the labels.
kafka:
  bootstrap_servers: kafka:9092
  topics: [predictions]
cluster:
  deltas_topic: monitor-deltas
labels:
  topics: [labels]
  unlabelled: unknown
# For a ledger that outgrows the merger's volume. Its keys go into the Secret `monitor-buckets`.
# ledger: {path: "s3://risk/monitor-ledger?region=eu-west-1"}
# Where links in notifications lead. This one works with `kubectl port-forward`.
external_url: http://127.0.0.1:9108
