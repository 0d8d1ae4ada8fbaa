# Prometheus rules on the metrics of `lahar ui`. For the Prometheus operator, this is the spec of a PrometheusRule.
groups:
- name: lahar
  rules:
  - alert: LaharJobWaitsLong
    expr: lahar_oldest_wait_seconds * on (job, instance, queue, cause) group_left (subject, confidence) lahar_oldest_wait_info > 3600
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.subject }} has waited {{ $value | humanizeDuration }} in queue {{ $labels.queue }}: {{ $labels.cause }} ({{ $labels.confidence }})."
      description: "For the figures and a remedy, run: lahar why {{ $labels.subject }}"

  # These do not end when other jobs finish, so waiting longer will not help.
  - alert: LaharJobCannotStart
    expr: |
      lahar_oldest_wait_seconds{cause=~"queue-closed|queue-missing|podgroup-missing|config|passed-over"}
      * on (job, instance, queue, cause) group_left (subject, confidence) lahar_oldest_wait_info > 600
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.subject }} in queue {{ $labels.queue }} has been stuck for {{ $value | humanizeDuration }}: {{ $labels.cause }} ({{ $labels.confidence }})."
      description: "For the figures and a remedy, run: lahar why {{ $labels.subject }}"

  - alert: LaharSchedulerDefect
    expr: lahar_finding_age_seconds{verdict="defect"} < 900
    labels: {severity: critical}
    annotations:
      summary: "The scheduler broke its own rules for {{ $labels.subject }}: {{ $labels.rule }}."
      description: "For the evidence and a remedy, run: lahar diagnose --rule {{ $labels.rule }}"

  - alert: LaharGpuTimeLost
    expr: increase(lahar_lost_gpu_seconds_total[1h]) / 3600 > 8
    labels: {severity: warning}
    annotations:
      summary: 'Evictions cost queue {{ $labels.queue }} {{ $value | printf "%.0f" }} GPU-hours of work in the last hour.'
      description: "To see whom they were for, run: lahar usage"

  # A recorder writes at least once a minute.
  - alert: LaharIsBlind
    expr: (time() - lahar_log_timestamp_seconds{job="lahar-ui"} > 600) or absent(lahar_log_timestamp_seconds{job="lahar-ui"})
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Lahar's log has stopped growing or cannot be read, so its other alerts cannot fire."
      description: "For the cause, run: kubectl -n lahar logs deployment/lahar-recorder --all-containers"
