"""`schedule` and `simulate` on a full cluster where jobs wait, in CPU seconds of the whole process.

LAHAR_BASELINE may name the `lahar` command of commit fc97146, which then runs too.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.full_cluster import write_snapshot
from benchmarks.harness import Figure, cpu_seconds, lahar, run

CONFIG = Path(__file__).resolve().parents[1] / "examples" / "configs" / "evicting.yaml"
QUEUES, CLASSES = {"research": 2, "product": 2, "vision": 1, "batch": 1}, {"low": 10, "normal": 100, "high": 1000}
REPLICAS, GPUS, MINUTES = (1, 1, 1, 2, 2, 4), (1, 1, 2, 2, 4, 8), (10, 20, 30, 60, 120)
NODES, BACKLOG, LOAD = 32, 50, 0.9


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        for priority, what in (None, "`schedule`, {:,} full nodes"), ("low", "the same, only reclaiming, {:,} nodes"):

            def schedule(nodes: int, priority: str | None = priority) -> list[object]:
                return ["schedule", write_snapshot(folder / "cluster.yaml", nodes, priority)]

            yield from _at_ten_times(what.format(1000), _cost(schedule(100)), _cost(schedule(1000)), budget=15)
            yield from _against_baseline(what.format(400), schedule(400), times=3)

        def simulate(jobs: int) -> list[object]:
            return ["simulate", write_workload(folder / "workload.yaml", jobs), "--config", CONFIG]

        yield from _at_ten_times("`simulate`, 2,000 jobs", _cost(simulate(200)), _cost(simulate(2000)), budget=30)
        yield from _against_baseline("`simulate`, 240 jobs", simulate(240), times=8)
        kept = _cost([*simulate(240), "--log", folder / "run.db"])
        yield Figure("the same with `--log`, which adds the reasons", kept, "without", _cost(simulate(240)))


def _cost(arguments: list[object]) -> float:
    return cpu_seconds(lambda: lahar(*arguments))


def _at_ten_times(what: str, tenth: float, whole: float, budget: float) -> Iterator[Figure]:
    yield Figure(what, whole, "its budget", budget, at_most=1)
    yield Figure(what, whole, "a tenth of it", tenth, at_most=12)


def _against_baseline(what: str, arguments: list[object], times: float) -> Iterator[Figure]:
    if baseline := os.environ.get("LAHAR_BASELINE"):
        before = cpu_seconds(lambda: run(baseline, *arguments))
        yield Figure(f"fc97146: {what}", before, "today", _cost(arguments), at_least=times)


def write_workload(path: Path, jobs: int) -> Path:
    """Fifty more jobs than fit arrive at once, and the rest at 90% of the rate that the GPUs could serve."""
    path.write_text("".join(f"---\n{json.dumps(manifest)}\n" for manifest in _manifests(jobs)))
    return path


def _manifests(jobs: int) -> Iterator[dict[str, Any]]:
    def manifest(api: str, kind: str, metadata: dict[str, Any], **body: Any) -> dict[str, Any]:
        return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}

    room = {"cpu": 96, "memory": "768Gi", "nvidia.com/gpu": 8, "pods": 110}
    for index in range(NODES):
        yield manifest("v1", "Node", {"name": f"gpu-{index}"}, status={"allocatable": room})
    for name, weight in QUEUES.items():
        yield manifest("scheduling.volcano.sh/v1beta1", "Queue", {"name": name}, spec={"weight": weight})
    for name, value in CLASSES.items():
        yield manifest("scheduling.k8s.io/v1", "PriorityClass", {"name": name}, value=value)
    random, at, fitting = Random(1), 0.0, NODES * 8 / (fmean(REPLICAS) * fmean(GPUS))
    for index in range(jobs):
        if index > fitting + BACKLOG:
            at += random.expovariate(LOAD * fitting / (fmean(MINUTES) * 60))
        queue, replicas, gpus = random.choice(list(QUEUES)), random.choice(REPLICAS), random.choice(GPUS)
        cpu, memory = gpus * random.choice((4, 8)), gpus * random.choice((32, 64))
        main = {
            "name": "main",
            "resources": {"requests": {"cpu": cpu, "memory": f"{memory}Gi", "nvidia.com/gpu": gpus}},
        }
        duration = random.choice(MINUTES) * 60 + random.randrange(120)
        timing = {"lahar/submit-after": f"{int(at)}s", "lahar/duration": f"{duration}s"}
        spec = {
            "queue": queue,
            "priorityClassName": random.choices(list(CLASSES), (3, 6, 1))[0],
            "minAvailable": replicas,
            "ttlSecondsAfterFinished": 600,
            "tasks": [{"name": "worker", "replicas": replicas, "template": {"spec": {"containers": [main]}}}],
        }
        metadata = {"name": f"job-{index}", "namespace": queue, "annotations": timing}
        yield manifest("batch.volcano.sh/v1alpha1", "Job", metadata, spec=spec)
