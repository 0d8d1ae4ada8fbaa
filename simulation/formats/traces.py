"""The node and pod CSV files of Alibaba's GPU cluster trace (cluster-trace-gpu-v2023), told by their headers."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from lahar.domain.constraints import UNCONSTRAINED, Constraints, NodeTerm, Requirement
from lahar.domain.errors import InputError
from lahar.domain.identity import bare_name
from lahar.domain.instants import SECOND, Duration
from lahar.domain.resources import CPU, GPU, MEMORY, PODS, nonzero
from lahar.domain.specs import JobSpec, NodeSpec, PodSpec, PriorityClassSpec, RoleSpec
from lahar.domain.units import counted, listed
from lahar.simulation.formats.trace_tables import TraceRow, read_rows
from lahar.simulation.workload import Apply, Run, TimedAction

GPU_MODEL = "nvidia.com/gpu.product"
PRIORITIES = {"be": 10, "burstable": 100, "ls": 1000, "guaranteed": 10_000}
"""A priority class for each of the trace's QoS classes. The order is theirs, the numbers are ours."""

_MIB = 2**20
_POD_SLOTS = 110


class Trace(NamedTuple):
    steps: list[TimedAction]
    gpu_fractions: dict[str, int]
    """For each job that asks for part of a GPU, how many thousandths."""
    notes: list[str]


def read_trace(lines: Iterable[str], file: str) -> Trace:
    """Each row of a pod file is a Volcano Job of one pod. Raises InputError."""
    steps: list[TimedAction] = []
    fractions: dict[str, int] = {}
    lines_of: dict[str, int] = {}
    rows = read_rows(lines, file)
    for row in rows:
        try:
            after, order = (_node if "sn" in row.cells else _job)(row, f"{file}:{row.line}")
            if lines_of.setdefault(order.name, row.line) != row.line:
                raise ValueError(f"{bare_name(order.name)[:60]} is also on line {lines_of[order.name]}")
            if row.cells.get("gpu_milli") and 0 < (milli := row.number("gpu_milli")) < 1000:
                fractions[order.name] = milli
        except ValueError as error:
            raise InputError(file, row.line, str(error)) from None
        steps.append(TimedAction(after, order))
    classes = sorted({row.cells.get("qos", "").lower() for row in rows} - {""})
    notes = []
    if count := sum(row.cells.get("scheduled_time") == "" for row in rows):
        notes.append(f"{counted(count, 'task')} of {file} never started; each runs here for as long as it had waited.")
    if strange := [name for name in classes if name not in PRIORITIES]:
        notes.append(
            f"{file} has a qos other than {listed(list(PRIORITIES), 'or')}: {strange[0][:60]} gets priority 0."
        )
    fixtures = [TimedAction(0, Apply(name, PriorityClassSpec(value=PRIORITIES.get(name, 0)))) for name in classes]
    return Trace(fixtures + steps, fractions, notes)


def _node(row: TraceRow, source: str) -> tuple[Duration, Apply]:
    name = _name(row, "sn")
    allocatable = {
        CPU: row.number("cpu_milli"),
        MEMORY: row.number("memory_mib") * _MIB,
        GPU: row.number("gpu"),
        PODS: _POD_SLOTS,
    }
    labels = {GPU_MODEL: row.cells["model"]} if row.cells.get("model") else {}
    return 0, Apply(name, NodeSpec(allocatable=nonzero(allocatable), labels=labels), source=source)


def _job(row: TraceRow, source: str) -> tuple[Duration, Apply]:
    cells, created = row.cells, row.number("creation_time")
    since = "scheduled_time" if cells.get("scheduled_time") else "creation_time"
    seconds = row.number("deletion_time") - row.number(since) if cells["deletion_time"] else None
    if seconds is not None and seconds < 0:
        raise ValueError(f"deletion_time is before {since}")
    has_failed = cells.get("pod_phase", "").lower() == "failed"
    run = Run(None if seconds is None else seconds * SECOND, exit_code=int(has_failed))
    sizes = map(row.number, ("cpu_milli", "memory_mib", "num_gpu"))
    spec = _job_spec(*sizes, cells.get("gpu_spec", ""), cells.get("qos", "").lower())
    return created * SECOND, Apply(f"default/{_name(row, 'name')}", spec, run, time_to_live=0, source=source)


@lru_cache(maxsize=4096)
def _job_spec(cpu: int, memory: int, gpus: int, models: str, qos: str) -> JobSpec:
    constraints = UNCONSTRAINED
    if accepted := tuple(sorted({model.strip() for model in models.split("|")} - {""})):
        constraints = Constraints(required_nodes=(NodeTerm(labels=(Requirement(key=GPU_MODEL, values=accepted),)),))
    pod = PodSpec(request=nonzero({CPU: cpu, MEMORY: memory * _MIB, GPU: gpus, PODS: 1}), constraints=constraints)
    role = RoleSpec(name="main", replicas=1, min_available=1, template=pod)
    return JobSpec(min_available=1, priority_class=qos or None, roles=(role,))


def _name(row: TraceRow, column: str) -> str:
    name = row.cells[column]
    if not name or "/" in name:
        raise ValueError(f"{column} must be a name without a slash")
    if name.lower() == "total":
        raise ValueError("this looks like a spreadsheet's row of totals. Remove it")
    return name
