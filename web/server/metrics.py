"""What /metrics says of the cluster. deploy/monitoring has alerts and a dashboard on it."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from lahar.domain.instants import SECOND
from lahar.domain.resources import is_gpu
from lahar.replay.causes import WaitingJob
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.usage import UNQUEUED, Usage
from lahar.store.log import Head

# Each scrape has a registry of its own, so its time would say that every counter had just been reset.
disable_created_metrics()  # type: ignore[no-untyped-call]


def server_metrics(outage_seconds: float) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("lahar_log_outage_seconds", "How long the log has been failing.", registry=registry).set(outage_seconds)
    return generate_latest(registry)


def cluster_metrics(head: Head, diagnosis: Diagnosis, ledger: Usage) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"lahar_{name}", meaning, labels, registry=registry)

    gauge("log_position", "The last event stored or followed.").set(head.position)
    gauge("log_timestamp_seconds", "The time of that event. Waits are measured up to it.").set(head.logged_at / SECOND)

    waiting = gauge("waiting_jobs", "Jobs that wait.", "queue", "cause")
    oldest = gauge("oldest_wait_seconds", "The longest of those waits.", "queue", "cause")
    which = gauge("oldest_wait_info", "Whose that wait is.", "queue", "cause", "subject", "confidence")
    longest: dict[tuple[str, str], WaitingJob] = {}
    for wait in diagnosis.waits:
        waiting.labels(wait.queue or UNQUEUED, wait.cause).inc()
        longest.setdefault((wait.queue or UNQUEUED, wait.cause), wait)
    for labels, wait in longest.items():
        which.labels(*labels, wait.subject, wait.confidence or "unknown").set(1)
        if wait.seconds is not None:
            oldest.labels(*labels).set(wait.seconds)

    findings = gauge("findings", "Findings in the log's newest part.", "rule", "verdict")
    ages = gauge("finding_age_seconds", "How long ago the latest of them last held.", "rule", "verdict", "subject")
    for finding in diagnosis.findings:
        findings.labels(finding.rule, finding.verdict).inc()
    latest = {(each.rule, each.verdict): each for each in sorted(diagnosis.findings, key=lambda each: each.until)}
    for labels, finding in latest.items():
        ages.labels(*labels, finding.subject).set(max(head.logged_at - finding.until, 0) / SECOND)

    lost = Counter("lahar_lost_gpu_seconds", "GPU time that evictions threw away.", ["queue"], registry=registry)
    parents = {row.parent for row in ledger.rows}
    for row in ledger.rows:
        if is_gpu(row.resource) and row.lost is not None and row.name not in parents:
            lost.labels(row.name).inc(row.lost)
    return generate_latest(registry)
