# Replace this in your overlay. `cluster` cannot be used together with `labels`.
kafka:
  bootstrap_servers: kafka:9092
  topics: [predictions]
cluster:
  deltas_topic: monitor-deltas
