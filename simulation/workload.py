"""A workload: what people and hardware do to a cluster, and when. Everything else follows from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from lahar.domain import volumes
from lahar.domain.devices import DeviceClassSpec, ResourceClaimSpec, ResourceSliceSpec
from lahar.domain.identity import Kind
from lahar.domain.instants import Duration, Instant
from lahar.domain.policy import Policy
from lahar.domain.specs import (
    BudgetSpec,
    JobSpec,
    NodeSpec,
    PodGroupSpec,
    PodSpec,
    PriorityClassSpec,
    QueueSpec,
    ResourceQuotaSpec,
)
from lahar.domain.topology import HyperNodeSpec
from lahar.domain.value import Value

StorageSpec: TypeAlias = (
    volumes.VolumeClaimSpec
    | volumes.VolumeSpec
    | volumes.StorageClassSpec
    | volumes.CSINodeSpec
    | volumes.CSIDriverSpec
    | volumes.StorageCapacitySpec
)
DeviceSpec: TypeAlias = DeviceClassSpec | ResourceSliceSpec | ResourceClaimSpec
Spec: TypeAlias = (
    NodeSpec
    | HyperNodeSpec
    | QueueSpec
    | PriorityClassSpec
    | BudgetSpec
    | PodGroupSpec
    | ResourceQuotaSpec
    | StorageSpec
    | DeviceSpec
    | PodSpec
    | JobSpec
)

_KINDS: dict[type, Kind] = {
    NodeSpec: "node",
    HyperNodeSpec: "hypernode",
    QueueSpec: "queue",
    PriorityClassSpec: "priorityclass",
    BudgetSpec: "pdb",
    PodGroupSpec: "podgroup",
    PodSpec: "pod",
    JobSpec: "vcjob",
    DeviceClassSpec: "deviceclass",
    ResourceSliceSpec: "resourceslice",
    ResourceClaimSpec: "resourceclaim",
    ResourceQuotaSpec: "resourcequota",
    volumes.VolumeClaimSpec: "pvc",
    volumes.VolumeSpec: "pv",
    volumes.StorageClassSpec: "storageclass",
    volumes.CSINodeSpec: "csinode",
    volumes.CSIDriverSpec: "csidriver",
    volumes.StorageCapacitySpec: "csistoragecapacity",
}
SIMULATED = frozenset[Kind]((*_KINDS.values(), "resourceclaimtemplate"))

VERBS: Mapping[Kind, tuple[str, ...]] = {
    "queue": ("open", "close"),
    "vcjob": ("abort", "terminate", "complete", "restart", "resume"),
}


class Run(NamedTuple):
    """How a pod behaves. Each incarnation starts its work afresh."""

    duration: Duration | None = None
    """Once running. None: until something stops it."""
    exit_code: int = 0
    start_up: Duration | None = None
    """From bound to running. None: the simulation's default."""
    shut_down: Duration | None = None
    """From being told to stop until it is gone. None: the simulation's default. The grace period caps both."""
    failed_binds: int = 0
    """How many of its binds the API server refuses before one succeeds."""
    recreated: bool = False
    """Whether a controller of its own replaces it once it is evicted. A Volcano Job's pods always come back."""
    needs_gang: bool = True
    """Whether it stalls while an eviction leaves its gang below the minimum, and then starts its work again."""


@dataclass(frozen=True, slots=True)
class Apply:
    """Create an object, or update the one that has this name."""

    name: str
    spec: Spec
    run: Run = field(default_factory=Run)
    """Of a pod, or of every pod of a job that `runs` does not mention."""
    runs: Mapping[str, Run] = field(default_factory=dict)
    """For a job, by role or by a pod's namespace/name."""
    node: str | None = None
    """Where a pod runs without asking our scheduler."""
    time_to_live: Duration | None = None
    """How long a job stays once it has finished."""
    uid: str | None = None
    """An object that has this name and another UID is deleted first."""
    created_at: Instant | None = None
    if_present: bool = False
    """Only update whatever has this name: if nothing has, do nothing."""
    source: str | None = field(default=None, compare=False)
    status: Value | None = None
    """Of a claim that has been served already."""
    is_template: bool = False
    """It is a ResourceClaimTemplate, whose spec is that of a claim."""

    @property
    def kind(self) -> Kind:
        return "resourceclaimtemplate" if self.is_template else _KINDS[type(self.spec)]


@dataclass(frozen=True, slots=True)
class Delete:
    """A job takes its group and its pods along, and a node takes the pods that are on it."""

    kind: Kind
    name: str


@dataclass(frozen=True, slots=True)
class Finish:
    """A pod that is on a node exits now."""

    name: str
    exit_code: int = 0


@dataclass(frozen=True, slots=True)
class FailBind:
    """The API server refuses the next bind of this pod."""

    name: str


@dataclass(frozen=True, slots=True)
class Drain:
    """Cordon a node, and evict all but its DaemonSets' pods."""

    name: str


@dataclass(frozen=True, slots=True)
class IssueCommand:
    """One of the `VERBS`, as `vcctl` would ask for it."""

    kind: Kind
    name: str
    verb: str


@dataclass(frozen=True, slots=True)
class Configure:
    """A scheduler config comes into force."""

    policy: Policy


@dataclass(frozen=True, slots=True)
class CrashScheduler:
    """The scheduler dies, and starts again with nothing but the log."""


@dataclass(frozen=True, slots=True)
class MidCycle:
    """A race: the action lands inside the next cycle, after its decisions and before any of their writes."""

    action: "Action"


Action: TypeAlias = Apply | Delete | Finish | FailBind | Drain | IssueCommand | Configure | CrashScheduler | MidCycle
"""One that names an object that is not there does nothing."""


class TimedAction(NamedTuple):
    after: Duration
    """From the start."""
    action: Action


def in_order(steps: Iterable[TimedAction]) -> list[TimedAction]:
    """By time. Steps of one moment keep their order."""
    return sorted(steps, key=lambda step: step.after)
