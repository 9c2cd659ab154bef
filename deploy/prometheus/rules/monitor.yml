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
          summary: Events expired unread, or were in a batch that cannot be read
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

      - alert: MonitorDoubt
        expr: max without (instance, pod) (monitor_doubt) == 1
        for: 15m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: The data contradicts the monitor's settings
          description: >-
            Figures of {{ $labels.model }} are withheld: {{ $labels.reason }}. The monitor's page
            gives the evidence, and the setting that would settle it.
          runbook_url: docs/runbook.md#monitordoubt

      - alert: MonitorRegistryUnreachable
        expr: max without (instance, pod) (monitor_schema_registry_reachable) == 0
        for: 5m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor cannot reach the schema registry
          description: Intake has waited for the schema registry for 5 minutes.
          runbook_url: docs/runbook.md#monitorregistryunreachable

      - alert: MonitorLabelSourceUnreadable
        expr: max without (instance, pod) (monitor_label_source_faults) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A source of labels cannot be read
          description: Final figures wait for {{ $labels.source }}. The page and the log name the cause.
          runbook_url: docs/runbook.md#monitorlabelsourceunreadable

      - alert: MonitorLedgerUnreachable
        expr: max without (instance, pod) (monitor_ledger_reachable) == 0
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ledger's folder or bucket cannot be used
          description: Nothing is lost, but labels and alerts may wait for it. The log names the cause.
          runbook_url: docs/runbook.md#monitorledgerunreachable

      - alert: MonitorDeadLettersFailing
        expr: |
          max without (instance, pod) (
            monitor_dead_letters_failed_total > 0
            unless monitor_dead_letters_failed_total
              == last_over_time(monitor_dead_letters_failed_total[1d] offset 1h)
          )
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rejects do not reach the dead-letter topic
          description: "Rejects not copied since the monitor started: {{ $value }}."
          runbook_url: docs/runbook.md#monitordeadlettersfailing

      - alert: MonitorValuesUnreadable
        expr: |
          max without (instance, pod) (
            (delta(monitor_bad_values_total[15m]) >= 10)
            / ignoring (field) group_left () delta(monitor_events_accepted_total[15m])
          ) > 0.001
        for: 5m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor cannot read a field
          description: >-
            {{ $value | humanizePercentage }} of the last 15 minutes' events count without their
            {{ $labels.field }}.
          runbook_url: docs/runbook.md#monitorvaluesunreadable

      # The overlap with a backfill is skipped while the backlog is read, or is a small part of it.
      - alert: MonitorEventsSkipped
        expr: |
          max without (instance, pod) (
            (delta(monitor_events_skipped_total[15m]) > 0)
              > delta(monitor_events_accepted_total[15m])
            unless sum without (topic, partition) (monitor_kafka_lag) > 1000
          )
        for: 1h
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor skips new events
          description: >-
            For an hour, most events have been skipped as counted: {{ $value | humanize }}
            in the last 15 minutes.
          runbook_url: docs/runbook.md#monitoreventsskipped

      - alert: MonitorPredictionsExpired
        expr: |
          max without (instance, pod) (
            (delta(monitor_predictions_expired_total[15m]) >= 10)
              > 0.001 * delta(monitor_events_accepted_total[15m])
          )
        for: 5m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: Predictions come too late to be counted
          description: >-
            In 15 minutes, {{ $value | humanize }} predictions were older than the ledger's retention.
          runbook_url: docs/runbook.md#monitorpredictionsexpired

      # Some labels never match, so the share is held against its own past. Until there is a final
      # window, labels still come for predictions from before the monitor's time.
      - alert: MonitorLabelsUnmatched
        expr: |
          max without (instance, pod) (
            (delta(monitor_labels_unmatched[1d]) >= 50) / delta(monitor_labels_received_total[1d])
            > 0.2 + monitor_labels_unmatched offset 1d / monitor_labels_received_total offset 1d
            and ignoring (model, window, basis) monitor_events{window="all", basis="final"}
          )
        for: 1h
        keep_firing_for: 1h
        labels: {severity: warning}
        annotations:
          summary: Labels no longer match predictions
          description: "{{ $value | humanizePercentage }} of the last day's labels match no prediction."
          runbook_url: docs/runbook.md#monitorlabelsunmatched

      # Labels may come in batches: a week apart, or as far apart as maturity allows for.
      - alert: MonitorLabelsBehind
        expr: |
          min without (instance, pod) (
            monitor_clock_timestamp_seconds - monitor_label_watermark_timestamp_seconds
              > clamp_min(monitor_maturity_seconds, 8 * 86400)
            unless changes(monitor_label_watermark_timestamp_seconds[1h]) > 0
          )
        for: 1h
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor's final figures stand still
          description: Labels are {{ $value | humanizeDuration }} behind the predictions.
          runbook_url: docs/runbook.md#monitorlabelsbehind

      - alert: MonitorPartitionStalled
        expr: |
          min without (instance, pod) (
            monitor_clock_timestamp_seconds - monitor_watermark_timestamp_seconds > 900
            unless changes(monitor_watermark_timestamp_seconds[15m]) > 0
          )
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: A partition holds the monitor's alerts back
          description: A partition stands still, {{ $value | humanizeDuration }} behind the others.
          runbook_url: docs/runbook.md#monitorpartitionstalled

      - alert: MonitorWorkerNotReady
        expr: monitor_worker_ready == 0
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker of the monitor is not working
          description: "{{ $labels.instance }} has not been ready for 15 minutes."
          runbook_url: docs/runbook.md#monitorworkernotready

      # A rollout costs each worker a delta or two.
      - alert: MonitorWorkerFailing
        expr: |
          round(
            increase(monitor_worker_failures_total[15m]) + increase(monitor_worker_fenced_total[15m])
          ) >= 3
        for: 20m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker of the monitor keeps starting over
          description: "{{ $labels.instance }} has started over {{ $value }} times in 15 minutes."
          runbook_url: docs/runbook.md#monitorworkerfailing

      - alert: MonitorDeltasUnused
        expr: |
          max without (instance, pod) (
            increase(monitor_deltas_total{outcome!~"applied|old|backfilled"}[15m])
            / ignoring (outcome) group_left ()
            sum without (outcome) (increase(monitor_deltas_total[15m]))
          ) > 0.1
        for: 30m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The merger does the workers' work again
          description: >-
            {{ $value | humanizePercentage }} of the last 15 minutes' deltas could not be merged:
            {{ $labels.outcome }}.
          runbook_url: docs/runbook.md#monitordeltasunused
