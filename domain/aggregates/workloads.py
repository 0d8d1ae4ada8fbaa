from dataclasses import dataclass, field

from lahar.domain.workloads import WorkloadSpec


@dataclass(slots=True)
class Workload:
    name: str
    spec: WorkloadSpec
    position: int


@dataclass(slots=True)
class Workloads:
    """The workload stream. They are read from files and never watched, so each stays as it was last shown."""

    shown: dict[str, Workload] = field(default_factory=dict)
    """By Kind/namespace/name."""
    position: int = 0
