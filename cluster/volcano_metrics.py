"""The metrics that the dashboards in Volcano's chart read, under Volcano's names, labels and units."""

import math
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Amounts, divide, share_of
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import SECOND, Instant
from lahar.domain.policy import Policy, is_preempt
from lahar.domain.resources import CPU, MEMORY, PODS, total
from lahar.scheduler import Cycle

_AMOUNTS = {
    "allocated": "What a queue's pods hold",
    "request": "What a queue's pods hold or wait for",
    "deserved": "A queue's share of the cluster",
    "capacity": "A queue's spec.capability",
    "real_capacity": "A queue's capability, within what the others' guarantees leave",
}


class VolcanoMetrics(Collector):
    """The loop replaces what a scrape reads, and never changes it."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, meaning: str, low: float, high: float, count: int) -> Histogram:
            buckets = [low * (high / low) ** (step / (count - 1)) for step in range(count)]
            return Histogram(f"volcano_{name}_latency_milliseconds", meaning, buckets=buckets, registry=registry)

        self._cycles = histogram("e2e_scheduling", "Time to decide one cycle.", 1, 5000, 20)
        self._waits = histogram("e2e_job_scheduling", "A PodGroup's age as each pod is placed.", 100, 120_000, 30)
        self._durations: dict[str, tuple[str, float]] = {}
        self._queues: tuple[Policy, Cycle] | None = None
        self._preemptors = self._victims = 0
        registry.register(self)

    def note(self, cluster: Cluster, cycle: Cycle, at: Instant, seconds: float) -> None:
        self._cycles.observe(seconds * 1000)
        self._queues = cluster.policy, cycle
        durations = {name: each for name, each in self._durations.items() if name in cluster.groups}
        for task in map(cluster.tasks.__getitem__, cycle.binds):
            if (group := cluster.groups.get(task.group or "")) and group.created_at is not None:
                self._waits.observe(age := max(at - group.created_at, 0) * 1000 / SECOND)
                durations[group.name] = cluster.queue_of(task) or "", age
        self._durations = durations
        if preemptors := [each.beneficiary for each in cycle.evictions if is_preempt(each.action)]:
            self._preemptors += len(set(preemptors))
            self._victims = preemptors.count(preemptors[-1])

    def stand_down(self) -> None:
        """Only the leader reports on queues and jobs, so that a sum over the replicas is right."""
        self._queues, self._durations = None, {}

    def collect(self) -> Iterator[Metric]:
        # As a counter, it would get a suffix.
        yield UnknownMetricFamily("volcano_total_preemption_attempts", "Pods preempted for.", self._preemptors)
        yield GaugeMetricFamily("volcano_pod_preemption_victims", "Victims of the last preemption.", self._victims)
        meaning, labels = "A PodGroup's age at its last placement, in ms.", ["job_namespace", "job_name", "queue"]
        durations = GaugeMetricFamily("volcano_e2e_job_scheduling_duration", meaning, labels=labels)
        for name, (queue, age) in self._durations.items():
            durations.add_metric([namespace_of(name), bare_name(name), queue], age)
        yield durations
        if queues := self._queues:
            yield from _queue_metrics(*queues)


def _queue_metrics(policy: Policy, cycle: Cycle) -> Iterator[Metric]:
    specs = {name: queue.spec for name, queue in cycle.queues.items()}
    requested = {name: queue.requested for name, queue in cycle.queues.items() if queue.requested is not None}
    division = divide(policy, cycle.total, specs, requested)
    entitlements = division.queues if division else {}
    below = {name: [name] for name in specs}
    for name, entitlement in entitlements.items():
        for ancestor in entitlement.ancestors:
            below[ancestor].append(name)
    amounts: dict[str, Mapping[str, Amounts]] = {
        "allocated": (held := {name: total(cycle.queues[q].allocated for q in names) for name, names in below.items()}),
        "request": {name: total(requested.get(q, {}) for q in names) for name, names in below.items()},
        "deserved": {name: each.deserved for name, each in entitlements.items()},
        "capacity": {name: spec.capability for name, spec in specs.items() if spec.capability},
        "real_capacity": {name: each.real_capability for name, each in entitlements.items()},
    }
    for word, by_queue in amounts.items():
        name, meaning = f"volcano_queue_{word}", _AMOUNTS[word]
        cpu = GaugeMetricFamily(f"{name}_milli_cpu", f"{meaning}.", labels=["queue_name"])
        memory = GaugeMetricFamily(f"{name}_memory_bytes", f"{meaning}.", labels=["queue_name"])
        others = GaugeMetricFamily(
            f"{name}_scalar_resources", f"{meaning}, in thousandths except for pods.", labels=["queue_name", "resource"]
        )
        for queue, amount in by_queue.items():
            cpu.add_metric([queue], amount.get(CPU, 0))
            memory.add_metric([queue], amount.get(MEMORY, 0))
            for resource in sorted({*amount, *(() if word == "capacity" else cycle.total)} - {CPU, MEMORY}):
                if (value := amount.get(resource, 0)) < math.inf:
                    others.add_metric([queue, resource], value if resource == PODS else value * 1000)
        yield from (cpu, memory, others)
    shares = GaugeMetricFamily("volcano_queue_share", "Allocated over deserved, at its most.", labels=["queue_name"])
    if division:
        for name, entitlement in entitlements.items():
            shares.add_metric([name], share_of(held[name], entitlement.deserved, division.plugin))
    yield shares
