global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# The rules look for jobs named `monitor` and `monitor-*`. Replicas of one deployment share a job.
scrape_configs:
  - job_name: monitor
    authorization: {credentials_file: /run/monitor/token}
    static_configs:
      - targets: [monitor:9108]

  # These two have targets only while the Compose profile `scale-out` runs.
  - job_name: monitor-merger
    authorization: {credentials_file: /run/monitor/token}
    dns_sd_configs:
      - {names: [merger], type: A, port: 9108}
  - job_name: monitor-worker
    authorization: {credentials_file: /run/monitor/token}
    dns_sd_configs:
      - {names: [worker], type: A, port: 9108}
