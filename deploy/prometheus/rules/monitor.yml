# Alerts about the monitor itself. `without (instance, pod)` makes one alert of all replicas.
groups:
  - name: monitor-health
    rules:
      - alert: MonitorDown
        expr: |
          max without (instance, pod) (up{job=~"monitor|monitor-.+"}) == 0
          or absent(up{job="monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor is down
          description: No replica of {{ $labels.job }} has answered a scrape for 5 minutes.
          runbook_url: docs/runbook.md#monitordown

      - alert: MonitorReplicaDown
        expr: |
          (up{job=~"monitor|monitor-.+"} == 0 or monitor_kafka_reachable == 0)
          and ignoring (instance, pod) (up == 1 unless monitor_kafka_reachable == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A replica of the monitor is down
          description: >-
            {{ $labels.instance }} has been down or cut off from Kafka for 15 minutes.
            Another replica is working.
          runbook_url: docs/runbook.md#monitorreplicadown

      - alert: MonitorRestarting
        expr: changes(process_start_time_seconds{job=~"monitor|monitor-.+"}[30m]) >= 4
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor keeps restarting
          description: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
          runbook_url: docs/runbook.md#monitorrestarting

      - alert: MonitorStuck
        expr: time() - max without (instance, pod) (monitor_snapshot_timestamp_seconds) > 300
        for: 5m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor serves old figures
          description: The figures were last computed {{ $value | humanizeDuration }} ago.
          runbook_url: docs/runbook.md#monitorstuck

      # An old clock that moves is no fault: a topic that is joined upstream is always weeks behind.
      - alert: MonitorStale
        expr: |
          time() - max without (instance, pod) (monitor_clock_timestamp_seconds) > 900
          unless max without (instance, pod) (changes(monitor_clock_timestamp_seconds[15m])) > 0
          or max without (instance, pod) (
            monitor_events_accepted_total and monitor_snapshot_timestamp_seconds
          ) == 0
        for: 15m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: No new predictions reach the monitor
          description: >-
            {{ if $value }}The latest prediction is {{ $value | humanizeDuration }} old.
            {{- else }}No prediction has been accepted yet.{{ end }}
          runbook_url: docs/runbook.md#monitorstale

      # After a crash, the event counters go back to the last save. rate() would take that for a
      # reset to 0, and see the whole total as new. So this rule and the next use delta().
      - alert: MonitorLagging
        expr: |
          max without (instance, pod) (
            sum without (topic, partition) (monitor_kafka_lag) > 1000
            unless sum without (topic, partition) (monitor_kafka_lag)
              < delta(monitor_events_accepted_total[5m])
          )
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor is behind its topics
          description: >-
            {{ $value | humanize }} offsets are waiting, which is more than 5 minutes of work.
          runbook_url: docs/runbook.md#monitorlagging

      # The limit is low because frauds are rare: a few rejects can be all of them.
      - alert: MonitorRejectsRising
        expr: |
          max without (instance, pod) (
            (delta(monitor_events_rejected_total{reason!="tombstone"}[15m]) >= 10)
            / ignoring (reason) group_left () (
              delta(monitor_events_accepted_total[15m])
              + sum without (reason) (delta(monitor_events_rejected_total{reason!="tombstone"}[15m]))
            )
          ) > 0.001
        for: 5m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor rejects events
          description: >-
            {{ $value | humanizePercentage }} of the last 15 minutes' events were rejected as
            {{ $labels.reason }}.
          runbook_url: docs/runbook.md#monitorrejectsrising

      - alert: MonitorBrokerUnreachable
        expr: max without (instance, pod) (monitor_kafka_reachable) == 0
        for: 5m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor cannot reach Kafka
          description: No broker has answered {{ $labels.job }} for 5 minutes.
          runbook_url: docs/runbook.md#monitorbrokerunreachable

      - alert: MonitorTopicMissing
        expr: max without (instance, pod) (monitor_kafka_missing_topics) > 0
        for: 5m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: A topic of the monitor is missing
          description: "Configured topics that do not exist or may not be read: {{ $value }}."
          runbook_url: docs/runbook.md#monitortopicmissing

      # Offsets mostly expire while the monitor is down, so the counter is above 0 in its very first
      # sample. increase() would miss that.
      - alert: MonitorOffsetsLost
        expr: |
          max without (instance, pod) (
            monitor_kafka_skipped_offsets_total > 0
            unless monitor_kafka_skipped_offsets_total
              == last_over_time(monitor_kafka_skipped_offsets_total[1d] offset 1h)
          )
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events expired before the monitor read them
          description: "{{ $value | humanize }} offsets have been lost since the monitor started."
          runbook_url: docs/runbook.md#monitoroffsetslost

      - alert: MonitorTopicReset
        expr: |
          max without (instance, pod) (
            monitor_kafka_resets_total > 0
            unless monitor_kafka_resets_total
              == last_over_time(monitor_kafka_resets_total[1d] offset 1h)
          )
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: A topic of the monitor was recreated or cut short
          description: "Resets since the monitor started: {{ $value }}."
          runbook_url: docs/runbook.md#monitortopicreset

      # The size shows that a process keeps state. The time is absent until its first save.
      - alert: MonitorStateNotSaved
        expr: monitor_state_size_bytes unless time() - monitor_state_saved_timestamp_seconds < 300
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor is not saving its state
          description: >-
            {{ $labels.instance }} has not saved for at least 10 minutes.
            Its state takes {{ $value | humanize1024 }}B.
          runbook_url: docs/runbook.md#monitorstatenotsaved

      - alert: MonitorModelRefused
        expr: max without (instance, pod) (monitor_model_refused) == 1
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor withholds a model's figures
          description: The figures of {{ $labels.model }} would mislead. The monitor's log says why.
          runbook_url: docs/runbook.md#monitormodelrefused
