# Replace this in your overlay. Secrets go in the Secret `monitor`, as MONITOR_* variables.
kafka:
  bootstrap_servers: kafka:9092
  topics: [predictions]
