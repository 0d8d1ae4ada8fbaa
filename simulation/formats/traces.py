"""The node and pod CSV files of Alibaba's GPU cluster trace (cluster-trace-gpu-v2023), told by their headers."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from lahar.domain.constraints import UNCONSTRAINED, Constraints, NodeTerm, Requirement
from lahar.domain.errors import InputError
from lahar.domain.instants import SECOND
from lahar.domain.resources import CPU, GPU, MEMORY, PODS, nonzero
from lahar.domain.specs import JobSpec, NodeSpec, PodSpec, PriorityClassSpec, RoleSpec
from lahar.domain.units import counted, listed
from lahar.simulation.workload import Apply, Run, Step

GPU_MODEL = "nvidia.com/gpu.product"
PRIORITIES = {"be": 10, "burstable": 100, "ls": 1000, "guaranteed": 10_000}
"""A priority class for each of the trace's QoS classes. The order is theirs, the numbers are ours."""

_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time")
_DELIMITERS = ",;\t|"
_MIB = 2**20
_POD_SLOTS = 110
_LARGEST = 10**10
_NUMBER = re.compile(r"[0-9]{1,11}(?:[.,]0{1,2})?|[0-9](?:[.,][0-9]{1,17})?[eE]\+?[0-9]{1,2}")


class Trace(NamedTuple):
    steps: list[Step]
    notes: list[str]


def is_trace(first_line: str) -> bool:
    return {"cpu_milli", "memory_mib"} <= set(map(_column, re.split(f"[{_DELIMITERS}]", first_line)))


def read_trace(lines: Iterable[str], file: str) -> Trace:
    """Each row of a pod file is a Volcano Job of one pod. Raises InputError."""
    steps: list[Step] = []
    lines_of: dict[str, int] = {}
    shared = never_scheduled = 0
    for line, row in _rows(lines, file):
        source = f"{file}:{line}"
        try:
            step = _node(row, source) if "sn" in row else _job(row, source)
            name = row["sn" if "sn" in row else "name"]
            if lines_of.setdefault(name, line) != line:
                raise ValueError(f"{name[:60]} is also on line {lines_of[name]}")
            shared += bool(row.get("gpu_milli")) and _number(row, "gpu_milli") % 1000 > 0
        except ValueError as error:
            raise InputError(file, line, str(error)) from None
        never_scheduled += row.get("scheduled_time") == ""
        steps.append(step)
    specs = (action.spec for _, action in steps if isinstance(action, Apply))
    classes = sorted({spec.priority_class for spec in specs if isinstance(spec, JobSpec) and spec.priority_class})
    notes = {
        f"{counted(shared, 'task')} of {file} asked for part of a GPU; each takes a whole one here.": shared,
        f"{counted(never_scheduled, 'task')} of {file} never started; each runs here for as long as it had waited.": (
            never_scheduled
        ),
    }
    if strange := [name for name in classes if name not in PRIORITIES]:
        notes[f"{file} has a qos other than {listed(list(PRIORITIES), 'or')}: {strange[0][:60]} gets priority 0."] = 1
    fixtures = [Step(0, Apply(name, PriorityClassSpec(value=PRIORITIES.get(name, 0)))) for name in classes]
    return Trace(fixtures + steps, [note for note, count in notes.items() if count])


def _rows(lines: Iterable[str], file: str) -> Iterator[tuple[int, Mapping[str, str]]]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip(f' "{_DELIMITERS}'))
    first_number, first = next(numbered)
    delimiter = max(_DELIMITERS, key=first.count)
    header = [_column(cell) for cell in first.split(delimiter)]
    wanted = _NODE_COLUMNS if "sn" in header else _POD_COLUMNS
    if missing := [column for column in wanted if column not in header]:
        raise InputError(file, first_number, f"a trace needs the columns {', '.join(wanted)}; {missing[0]} is missing")
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise InputError(file, first_number, f"the column {repeated[0][:60]} comes twice")
    while not header[-1]:
        header.pop()
    for number, line in numbered:
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        except csv.Error as error:
            raise InputError(file, number, str(error)) from None
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(file, number, f"this row has {len(cells)} cells, and the header has {len(header)}")
        yield number, dict(zip(header, cells, strict=False))


def _column(cell: str) -> str:
    return cell.strip().strip('"\ufeff').strip().lower().replace(" ", "_")


def _node(row: Mapping[str, str], source: str) -> Step:
    name = _name(row, "sn")
    allocatable = {
        CPU: _number(row, "cpu_milli"),
        MEMORY: _number(row, "memory_mib") * _MIB,
        GPU: _number(row, "gpu"),
        PODS: _POD_SLOTS,
    }
    labels = {GPU_MODEL: row["model"]} if row.get("model") else {}
    return Step(0, Apply(name, NodeSpec(allocatable=nonzero(allocatable), labels=labels), source=source))


def _job(row: Mapping[str, str], source: str) -> Step:
    created = _number(row, "creation_time")
    since = "scheduled_time" if row.get("scheduled_time") else "creation_time"
    seconds = _number(row, "deletion_time") - _number(row, since) if row["deletion_time"] else None
    if seconds is not None and seconds < 0:
        raise ValueError(f"deletion_time is before {since}")
    run = Run(
        None if seconds is None else seconds * SECOND, exit_code=int(row.get("pod_phase", "").lower() == "failed")
    )
    sizes = (_number(row, column) for column in ("cpu_milli", "memory_mib", "num_gpu"))
    spec = _job_spec(*sizes, row.get("gpu_spec", ""), row.get("qos", "").lower())
    return Step(created * SECOND, Apply(f"default/{_name(row, 'name')}", spec, run, time_to_live=0, source=source))


@lru_cache(maxsize=4096)
def _job_spec(cpu: int, memory: int, gpus: int, models: str, qos: str) -> JobSpec:
    constraints = UNCONSTRAINED
    if accepted := tuple(sorted({model.strip() for model in models.split("|")} - {""})):
        constraints = Constraints(required_nodes=(NodeTerm(labels=(Requirement(key=GPU_MODEL, values=accepted),)),))
    pod = PodSpec(request=nonzero({CPU: cpu, MEMORY: memory * _MIB, GPU: gpus, PODS: 1}), constraints=constraints)
    role = RoleSpec(name="main", replicas=1, min_available=1, template=pod)
    return JobSpec(min_available=1, priority_class=qos or None, roles=(role,))


def _name(row: Mapping[str, str], column: str) -> str:
    if not row[column] or "/" in row[column]:
        raise ValueError(f"{column} must be a name without a slash")
    if row[column].lower() == "total":
        raise ValueError("this looks like a spreadsheet's row of totals. Remove it")
    return row[column]


def _number(row: Mapping[str, str], column: str) -> int:
    """Spreadsheets and data frames write a whole number as 8.0 or 8.0E+03."""
    cell = row[column]
    if len(cell) <= 10 and cell.isascii() and cell.isdigit():
        return int(cell)
    number = Fraction(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
    if number is None or number.denominator != 1 or number >= _LARGEST:
        raise ValueError(f"{column} must be a whole number below {_LARGEST:,}, not {cell[:40]!r}")
    return int(number)
