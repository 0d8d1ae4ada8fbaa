# For `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'lahar_oldest_wait_seconds{queue="prod", cause="queue-capability"}', values: 0+60x130}
  - {series: 'lahar_oldest_wait_info{queue="prod", cause="queue-capability", subject="podgroup/ml/train", confidence="likely"}', values: 1x130}
  - {series: 'lahar_oldest_wait_seconds{queue="dev", cause="queue-closed"}', values: 0+60x20}
  - {series: 'lahar_oldest_wait_info{queue="dev", cause="queue-closed", subject="podgroup/ml/try", confidence="confirmed"}', values: 1x20}
  - {series: 'lahar_finding_age_seconds{rule="missed-preemption", verdict="defect", subject="podgroup/ml/urgent"}', values: 0+60x130}
  - {series: 'lahar_finding_age_seconds{rule="starvation", verdict="policy", subject="podgroup/ml/big"}', values: 0x130}
  - {series: 'lahar_lost_gpu_seconds_total{queue="batch"}', values: 0+600x130}
  - {series: 'lahar_log_timestamp_seconds{job="lahar-ui"}', values: 0+60x60 3600x70}
  alert_rule_test:
  - {alertname: LaharJobWaitsLong, eval_time: 59m}
  - alertname: LaharJobWaitsLong
    eval_time: 2h
    exp_alerts:
    - exp_labels: {severity: warning, queue: prod, cause: queue-capability, subject: podgroup/ml/train, confidence: likely}
      exp_annotations:
        summary: "podgroup/ml/train has waited 2h 0m 0s in queue prod: queue-capability (likely)."
        description: "For the figures and a remedy, run: lahar why podgroup/ml/train"
  - alertname: LaharJobCannotStart
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical, queue: dev, cause: queue-closed, subject: podgroup/ml/try, confidence: confirmed}
      exp_annotations:
        summary: "podgroup/ml/try in queue dev has been stuck for 15m 0s: queue-closed (confirmed)."
        description: "For the figures and a remedy, run: lahar why podgroup/ml/try"
  - alertname: LaharSchedulerDefect
    eval_time: 1m
    exp_alerts:
    - exp_labels: {severity: critical, rule: missed-preemption, verdict: defect, subject: podgroup/ml/urgent}
      exp_annotations:
        summary: "The scheduler broke its own rules for podgroup/ml/urgent: missed-preemption."
        description: "For the evidence and a remedy, run: lahar diagnose --rule missed-preemption"
  - {alertname: LaharSchedulerDefect, eval_time: 20m}
  - alertname: LaharGpuTimeLost
    eval_time: 2h
    exp_alerts:
    - exp_labels: {severity: warning, queue: batch}
      exp_annotations:
        summary: Evictions cost queue batch 10 GPU-hours of work in the last hour.
        description: "To see whom they were for, run: lahar usage"
  - {alertname: LaharIsBlind, eval_time: 1h}
  - alertname: LaharIsBlind
    eval_time: 2h
    exp_alerts:
    - exp_labels: {severity: warning, job: lahar-ui}
      exp_annotations:
        summary: Lahar's log has stopped growing or cannot be read, so its other alerts cannot fire.
        description: "For the cause, run: kubectl -n lahar logs deployment/lahar-recorder --all-containers"
