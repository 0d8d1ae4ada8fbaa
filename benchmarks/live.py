"""`lahar serve` on a real API server, beside bind calls that were decided in advance: the API server's own limit."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Figure
from tests.cluster.rig.control_plane import ControlPlane
from tests.cluster.rig.daemons import Daemons
from tests.cluster.rig.objects import gang, node, path_of, queue
from tests.cluster.rig.programs import MissingProgram, cpu_seconds, until

NODES, GANGS, SIZE = 1000, 50, 100
PODS = GANGS * SIZE


def submit(plane: ControlPlane, prefix: str) -> None:
    plane.create_many(
        manifest
        for n in range(GANGS)
        for manifest in gang(f"{prefix}-{n}", SIZE, f"team-{n % 4}", cpu=1 + n % 3, memory=f"{2 + n % 5}Gi")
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


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        try:
            plane = ControlPlane(Path(folder), audit=False, kubelet=False, durable=True)
        except MissingProgram as missing:
            print(f"Skipped: {missing}.", file=sys.stderr)
            return
        with plane:
            plane.create_many(node(f"node-{number:05}", cpu=64) for number in range(NODES))
            plane.create_many(queue(f"team-{number}", weight=1 + number) for number in range(4))
            submit(plane, "served")
            whole, binding, own_cpu = served(plane, Path(folder))
            submit(plane, "bare")
            bare, plane_cpu = bound_without_deciding(plane, "bare")
    workload, limit = f"{PODS:,} pods on {NODES:,} nodes", "bind calls alone"
    # 330 pods/s, where bind calls alone reach 880, is 2.5 times Volcano's best.
    yield Figure(f"serve, {workload}, from its start", PODS / whole, limit, PODS / bare, at_least=0.375, unit="pods/s")
    yield Figure("the same, from its first decision", PODS / binding, limit, PODS / bare, unit="pods/s")
    yield Figure(
        "its CPU time for each pod", 1000 * own_cpu / PODS, "the control plane's", 1000 * plane_cpu / PODS, unit="ms"
    )
