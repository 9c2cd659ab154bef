# The Compose profile `scale-out`. Without `labels`, the demo's events carry their own.
kafka:
  topics: [labelled-predictions]
  group_id: monitor-workers
cluster:
  deltas_topic: monitor-deltas
segments: [country, channel]
cost:
  false_negative: {fixed: 15, per_amount: 1.0}
  false_positive: {fixed: 8, per_amount: 0.03}
  true_positive: 8
