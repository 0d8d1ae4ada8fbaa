"""Importing what `kubectl get -o yaml` gives for a full cluster with a backlog."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.full_cluster import write_snapshot
from benchmarks.harness import Figure, Run, cpu_seconds, lahar

NODES = 1000


def imported(folder: Path, nodes: int) -> tuple[float, int]:
    """The whole process's CPU seconds and peak MiB, as the best of three."""
    write_snapshot(snapshot := folder / f"{nodes}.yaml", nodes)
    runs: list[Run] = []

    def once() -> None:
        runs.append(lahar("import", snapshot, "--log", folder / f"{nodes}-{len(runs)}.db"))

    return min(cpu_seconds(once) for _ in range(3)), min(run.peak_mib for run in runs)


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        (small, _), (large, peak) = (imported(Path(folder), nodes) for nodes in (NODES // 10, NODES))
    yield Figure(f"import of {NODES:,} full nodes, CPU time", large, "its budget", 8, at_most=1)
    yield Figure("the same", large, "a tenth of them", small, at_most=12)
    yield Figure("its peak memory", peak, "the limit", 250, at_most=1, unit="MiB")
