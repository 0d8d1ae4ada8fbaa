"""`lahar serve` on a real API server, beside bind calls that were decided in advance: the API server's own limit.

With VOLCANO_BIN and VOLCANO_CRDS set, Volcano's scheduler then gets the same work on a control plane of its own.
"""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Figure
from tests.cluster.rig.control_plane import ControlPlane
from tests.cluster.rig.daemons import Daemons
from tests.cluster.rig.objects import gang, node, path_of, queue
from tests.cluster.rig.programs import MissingProgram, cpu_seconds, until
from tests.cluster.rig.volcano import install_volcano_crds, start_volcano_scheduler, volcano_folders

NODES, GANGS, SIZE = 1000, 50, 100
PODS = GANGS * SIZE
QUEUES = 4
INSTALLED_CONFIG = """actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf, enablePreemptable: false}, {name: predicates}, {name: proportion},
            {name: nodeorder}, {name: binpack}]
"""
"""What `serve` uses where there is no ConfigMap."""


@contextmanager
def control_plane() -> Iterator[ControlPlane]:
    with TemporaryDirectory() as folder, ControlPlane(Path(folder), audit=False, kubelet=False, durable=True) as plane:
        yield plane


def furnish(plane: ControlPlane) -> None:
    plane.create_many(node(f"node-{number:05}", cpu=64) for number in range(NODES))
    plane.create_many(queue(f"team-{number}", weight=1 + number) for number in range(QUEUES))


def submit(plane: ControlPlane, prefix: str) -> None:
    plane.create_many(
        manifest
        for n in range(GANGS)
        for manifest in gang(f"{prefix}-{n}", SIZE, f"team-{n % QUEUES}", cpu=1 + n % 3, memory=f"{2 + n % 5}Gi")
    )


def served(plane: ControlPlane, folder: Path) -> tuple[float, float, float]:
    """Seconds from the process's start to its last bind, and from its decision to that; and its CPU seconds."""
    started = time.perf_counter()
    scheduler = Daemons(plane, folder).serve(folder / "log.db", "--schedule-period", 1)
    try:
        scheduler.says("Decided")
        decided = time.perf_counter()
        until(lambda: scheduler.metric('lahar_writes_total{result="ok",write="bind"}') == PODS, "the binds", every=0.2)
        ended, cpu = time.perf_counter(), cpu_seconds(scheduler.process.pid)
    finally:
        scheduler.kill()
    assert all(pod["spec"].get("nodeName") for pod in plane.list("Pod"))
    return ended - started, ended - decided, cpu


def bound_without_deciding(plane: ControlPlane, prefix: str) -> tuple[float, float]:
    """Seconds, and the control plane's CPU seconds."""

    def bind(number: int) -> None:
        name, target = f"{prefix}-{number // SIZE}-{number % SIZE}", {"name": f"node-{number % NODES:05}"}
        code, reply = plane.call(
            "POST", f"{path_of('Pod', name)}/binding", {"metadata": {"name": name}, "target": target}
        )
        assert code == 201, reply

    started, cpu = time.perf_counter(), plane.cpu_seconds()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(bind, range(PODS)))
    return time.perf_counter() - started, plane.cpu_seconds() - cpu


def bound_by_volcano(plane: ControlPlane) -> float:
    """Seconds from the process's start to its last bind."""
    install_volcano_crds(plane)
    furnish(plane)
    for number in range(QUEUES):
        plane.patch("Queue", f"team-{number}", {"status": {"state": "Open", "allocated": {}}}, "/status")
    submit(plane, "volcano")

    def is_done() -> bool:
        assert scheduler.process.poll() is None, scheduler.output
        return not plane.call("GET", f"{path_of('Pod')}?fieldSelector=spec.nodeName%3D&limit=1")[1]["items"]

    started, scheduler = time.perf_counter(), start_volcano_scheduler(plane, INSTALLED_CONFIG)
    try:
        until(is_done, "Volcano's binds", seconds=900, every=0.5)
        return time.perf_counter() - started
    finally:
        scheduler.kill()


def figures() -> Iterator[Figure]:
    try:
        with control_plane() as plane:
            furnish(plane)
            submit(plane, "served")
            whole, binding, own_cpu = served(plane, plane.folder)
            submit(plane, "bare")
            bare, plane_cpu = bound_without_deciding(plane, "bare")
    except MissingProgram as missing:
        print(f"Skipped: {missing}.", file=sys.stderr)
        return
    workload, limit = f"{PODS:,} pods on {NODES:,} nodes", "bind calls alone"
    yield Figure(f"serve, {workload}, from its start", PODS / whole, limit, PODS / bare, at_least=0.6, unit="pods/s")
    yield Figure("the same, from its first decision", PODS / binding, limit, PODS / bare, unit="pods/s")
    yield Figure(
        "its CPU time for each pod", 1000 * own_cpu / PODS, "the control plane's", 1000 * plane_cpu / PODS, unit="ms"
    )
    if os.environ.get("VOLCANO_BIN"):
        try:
            volcano_folders()
        except MissingProgram as missing:
            print(f"Skipped Volcano: {missing}.", file=sys.stderr)
            return
        with control_plane() as plane:
            volcano = bound_by_volcano(plane)
        yield Figure("serve, from its start", PODS / whole, "Volcano, from its start", PODS / volcano, unit="pods/s")
