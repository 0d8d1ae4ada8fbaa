"""What the manifest of a Deployment, or of an operator's job, says. `controllers` works out what becomes of it."""

from typing import Literal, TypeAlias

from lahar.domain.instants import Duration
from lahar.domain.resources import Resources
from lahar.domain.specs import PodSpec
from lahar.domain.value import Value

WorkloadKind: TypeAlias = Literal[
    "Deployment", "StatefulSet", "Job", "PyTorchJob", "TFJob", "MPIJob", "TrainJob", "TrainingRuntime",
    "RayCluster", "RayJob", "SparkApplication", "LeaderWorkerSet",
]  # fmt: skip


class ReplicaSpec(Value):
    """Pods of one template."""

    name: str
    replicas: int
    template: PodSpec
    min_replicas: int | None = None
    """How many an autoscaler keeps."""
    counted: Resources | None = None
    """A pod's size as its operator reads it, where that is not its request."""
    comes_later: bool = False
    """They are created only once the workload's other pods run."""


class WorkloadSpec(Value):
    kind: WorkloadKind
    roles: tuple[ReplicaSpec, ...] = ()
    queue: str | None = None
    priority_class: str | None = None
    min_member: int | None = None
    min_resources: Resources | None = None
    groups: int = 1
    """How many copies of its roles a LeaderWorkerSet keeps, each a gang of its own."""
    runtime: str | None = None
    """A TrainJob's TrainingRuntime."""
    is_gang: bool = True
    """Whether its operator makes the PodGroup. If not, Volcano's controller makes one for pods that name none."""
    awaits_admission: bool = False
    """Its operator creates no pod while the PodGroup is Pending."""
    is_ordered: bool = False
    """A StatefulSet that creates each pod only once the one before it is ready."""
    state: Literal["manifest", "applied", "running", "suspended", "finished"] = "manifest"
    unread_queue: str | None = None
    """A queue that is named where no controller looks."""
    deadline: Duration | None = None
    """activeDeadlineSeconds: for how long it may last, waiting included."""
