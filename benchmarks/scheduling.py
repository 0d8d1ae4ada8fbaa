"""Scheduling: the whole command, the hard cases at two sizes, and the plain reference as a baseline."""

import gc
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import Figure, lahar, seconds
from lahar.domain.constraints import PodTerm
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.scheduler import Cycle, Scheduler, decide
from lahar.testing.scenarios import (
    HOSTNAME,
    PREEMPT,
    RECLAIM,
    Scenario,
    gang,
    given,
    having,
    needing,
    node,
    queue,
    running,
)
from tests.scheduler.reference import reference

_CONFIG = Path(__file__).resolve().parents[1] / "logs" / "samples" / "healthy" / "scheduler.yaml"

NEAR_LINEAR = 15
"""The most that ten times the input may cost, as a multiple."""


def _nodes(count: int, **size: Any) -> Scenario:
    return given(*(node(f"node-{index:05}", **size) for index in range(count)))


def gangs(tenths: int) -> Scenario:
    scenario = _nodes(100 * tenths).add(*(queue(f"team-{index}", weight=1 + index) for index in range(4)))
    for index in range(5 * tenths):
        size = {"cpu": 1 + index % 3, "memory": f"{2 + index % 5}Gi"}
        scenario.add(
            gang(f"gang-{index}", pods=100, queue=f"team-{index % 4}", min_resources=needing(100, **size), **size)
        )
    return scenario


def _full(tenths: int, victim: Callable[[int], dict[str, Any]]) -> Scenario:
    scenario = _nodes(100 * tenths, gpu=8)
    for index in range(100 * tenths):
        scenario.add(
            running(f"old-{index}", pods=8, min_member=1, cpu=4, gpu=1, on=f"node-{index:05}", **victim(index))
        )
    return scenario


def preemptors(tenths: int) -> Scenario:
    """The half of the nodes that is tried first holds nothing that may be evicted."""
    scenario = _full(tenths, lambda index: {"priority": 2000 if index < 50 * tenths else 10})
    return scenario.submit(
        *(gang(f"urgent-{i}", cpu=8, gpu=2 + 2 * (i % 4), priority=1000) for i in range(50 * tenths))
    )


def hopeless_preemptors(tenths: int) -> Scenario:
    scenario = _full(tenths, lambda _: {"priority": 2000})
    return scenario.submit(
        *(gang(f"urgent-{i}", cpu=8, gpu=2 + 2 * (i % 4), priority=1000) for i in range(50 * tenths))
    )


def reclaimers(tenths: int) -> Scenario:
    scenario = _full(tenths, lambda _: {"queue": "borrower"})
    return scenario.submit(*(gang(f"owner-{i}", queue="owner", cpu=8, gpu=2 + 2 * (i % 3)) for i in range(50 * tenths)))


def mixed_shapes(tenths: int) -> Scenario:
    shapes = (
        {"cpu": f"{500 * (1 + i % 7)}m", "memory": f"{1 + i % 11}Gi", "gpu": i % 3 or None} for i in range(500 * tenths)
    )
    jobs = (gang(f"job-{index}", queue=f"team-{index % 4}", **shape) for index, shape in enumerate(shapes))
    return _nodes(100 * tenths, gpu=8).submit(*jobs)


def spread_out(tenths: int) -> Scenario:
    """Each gang has its own anti-affinity, and prefers to keep to one zone."""
    scenario = given(*(node(f"node-{index:05}", labels={"zone": str(index % 5)}) for index in range(100 * tenths)))
    for name in (f"gang-{index}" for index in range(10 * tenths)):
        apart, together = (PodTerm(topology_key=key, selector=having(job=name), weight=1) for key in (HOSTNAME, "zone"))
        wishes = {"required_anti_affinity": (apart,), "preferred_affinity": (together,)}
        scenario.add(gang(name, pods=50, cpu=1, labels={"job": name}, **wishes))
    return scenario


def unplaceable(tenths: int) -> Scenario:
    jobs = (gang(f"job-{index}", pods=10, min_member=1, cpu=65 + index % 5) for index in range(100 * tenths))
    return _nodes(100 * tenths).submit(*jobs)


def _cold(scenario: Scenario, policy: Policy, holds: Callable[[Cycle], bool]) -> float:
    def work() -> None:
        if not holds(decide(scenario.cluster, policy, scenario.now)):
            raise RuntimeError("the scheduler did not do the work that is being timed")

    gc.collect()
    gc.freeze()
    try:
        return seconds(work, best_of=3)
    finally:
        gc.unfreeze()


def _idle(tenths: int) -> float:
    """Seconds per warm cycle with nothing to decide. The log moves each time, so the last answer cannot be reused."""
    scenario = _full(tenths, lambda _: {}).submit(gang("waiting", gpu=8))
    while scenario.cycle(INSTALLED_POLICY).cycle.events:
        pass
    scheduler, heartbeat = Scheduler(scenario.cluster), scenario.events[0]

    def work() -> None:
        for _ in range(200):
            if scheduler.decide(INSTALLED_POLICY, scenario.apply(heartbeat).now).events:
                raise RuntimeError("an idle cycle wrote something")

    return seconds(work, best_of=5) / 200


def _manifests(nodes: int, jobs: int) -> Iterator[dict[str, Any]]:
    volcano = {"apiVersion": "scheduling.volcano.sh/v1beta1"}
    for index in range(nodes):
        status = {"allocatable": {"cpu": "64", "memory": "256Gi", "pods": "110"}}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"node-{index:05}"}, "status": status}
    for index in range(4):
        yield {**volcano, "kind": "Queue", "metadata": {"name": f"team-{index}"}, "spec": {"weight": 1 + index}}
    for index in range(jobs):
        name, requests = f"gang-{index}", {"cpu": str(1 + index % 3), "memory": f"{2 + index % 5}Gi"}
        spec = {"queue": f"team-{index % 4}", "minMember": 100}
        yield {**volcano, "kind": "PodGroup", "metadata": {"name": name, "namespace": "ml"}, "spec": spec}
        for member in range(100):
            annotations = {"scheduling.k8s.io/group-name": name}
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": f"{name}-{member}", "namespace": "ml", "annotations": annotations},
                "spec": {
                    "schedulerName": "volcano",
                    "containers": [{"name": "main", "resources": {"requests": requests}}],
                },
            }


def _whole_command(nodes: int, jobs: int) -> float:
    with TemporaryDirectory() as folder:
        snapshot = Path(folder, "cluster.json")
        snapshot.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(_manifests(nodes, jobs))}))
        command = "schedule", snapshot, "--config", _CONFIG, "-o", "json"
        return min(lahar(*command, "--log", Path(folder, f"{run}.db")).seconds for run in range(3))


def figures() -> Iterator[Figure]:
    large, small = _whole_command(5000, 500), _whole_command(1000, 50)
    yield Figure(
        "`lahar schedule`, log included: 50,000 pods on 5,000 nodes", large, "5,000 on 1,000", small, at_most=12
    )

    scenario = _nodes(100).add(*(gang(f"gang-{index}", pods=50, cpu=1 + index, memory="2Gi") for index in range(4)))
    plain = seconds(lambda: reference(scenario.cluster, INSTALLED_POLICY, scenario.now))
    tuned = _cold(scenario, INSTALLED_POLICY, lambda cycle: len(cycle.binds) == 200)
    yield Figure(
        "the tests' reference scheduler, which caches nothing: 200 pods on 100 nodes",
        plain,
        "Lahar",
        tuned,
        at_least=15,
    )

    cases: list[tuple[str, Callable[[int], Scenario], Policy, Callable[[Cycle, int], bool]]] = [
        ("5,000 pods in gangs of 100", gangs, INSTALLED_POLICY, lambda c, n: len(c.binds) == 500 * n),
        ("5,000 one-pod jobs of 231 shapes", mixed_shapes, INSTALLED_POLICY, lambda c, n: len(c.binds) == 500 * n),
        ("5,000 pods with pod affinity", spread_out, INSTALLED_POLICY, lambda c, n: len(c.binds) == 500 * n),
        (
            "10,000 pods that cannot be placed",
            unplaceable,
            INSTALLED_POLICY,
            lambda c, n: len(c.pod_refusals) == 1000 * n,
        ),
        ("500 preemptors, all nodes full", preemptors, PREEMPT, lambda c, n: len(c.pipelined) == 50 * n),
        ("500 preemptors that find no victim", hopeless_preemptors, PREEMPT, lambda c, n: len(c.refusals) == 50 * n),
        ("500 reclaimers, all nodes full", reclaimers, RECLAIM, lambda c, n: len(c.pipelined) == 50 * n),
    ]
    for what, build, policy, holds in cases:
        large, small = (_cold(build(n), policy, lambda cycle, n=n, holds=holds: holds(cycle, n)) for n in (10, 1))
        yield Figure(f"a cold cycle on 1,000 nodes: {what}", large, "a tenth of each", small, at_most=NEAR_LINEAR)
    idle, small = _idle(10) * 1000, _idle(1) * 1000
    yield Figure("an idle cycle on 1,000 nodes with 8,000 pods", idle, "a tenth of each", small, at_most=2, unit="ms")
