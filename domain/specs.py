"""What people asked for: the part of each Kubernetes object that Lahar models, and nothing that could be secret."""

from collections.abc import Mapping

from pydantic import Field

from lahar.domain.constraints import UNCONSTRAINED, Constraints, Selector, Taint
from lahar.domain.devices import PodResourceClaim
from lahar.domain.instants import SECOND, Duration
from lahar.domain.requests import Container, PodResources
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, nonzero, total
from lahar.domain.topology import NetworkTopology, PartitionPolicy, SubGroupPolicy
from lahar.domain.value import Value
from lahar.domain.vgpu import VGpuAssignment, VGpuCard, VGpuOptions
from lahar.domain.volumes import PodVolume

VOLCANO = "volcano"
DEFAULT_QUEUE = "default"
NODE_GROUP = "volcano.sh/nodegroup-name"
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""Both a scheduling gate, and the annotation that lets Volcano remove it once the queue has room."""


class Owner(Value):
    """The controlling owner, or a PodGroup's first, in the same namespace. `kind` is as Kubernetes spells it."""

    kind: str
    name: str
    uid: str = ""
    api_group: str = ""


class ScoringStrategy(Value):
    """A pod's own choice for the resource-strategy-fit plugin."""

    type: str
    weights: Mapping[str, int] | None = None
    """None when that annotation is missing or is not valid."""


class PodSpec(Value):
    request: Resources
    """The effective request, with one pod slot."""
    scoring_request: Resources | None = None
    """cpu and memory as node scores count them, when a container leaves one unset."""
    scheduler_name: str = VOLCANO
    group: str | None = None
    """namespace/name of its PodGroup."""
    role: str = ""
    queue: str | None = None
    """From the pod's own annotations. It counts only while nothing is known of the PodGroup."""
    owner: Owner | None = None
    priority: int | None = None
    priority_class: str | None = None
    task_priority: int | None = None
    """The annotation `volcano.sh/task-priority`, which overrides `priority`."""
    may_preempt: bool = True
    preemptable: bool = True
    labels: Mapping[str, str] = Field(default_factory=dict)
    # A factory, since pydantic would deep-copy a plain default for every pod.
    constraints: Constraints = Field(default_factory=lambda: UNCONSTRAINED)
    gates: tuple[str, ...] = ()
    grace_period: Duration = 30 * SECOND
    unmodelled: tuple[str, ...] = ()
    """What the pod asks for that bears on placement and that Lahar does not model."""
    resources: PodResources | None = None
    """What `request` is the sum of. None when the pod is one container with just that request, and in format 1."""
    volumes: tuple[PodVolume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    vgpu_options: VGpuOptions | None = None
    vgpu_assignment: VGpuAssignment | None = None
    cooldown: Duration | None = None
    """For how long after it is bound the cdp plugin protects it."""
    uses_queue_gate: bool = False
    scoring_strategy: ScoringStrategy | None = None
    deadline: Duration | None = None
    """activeDeadlineSeconds: for how long it may be on a node."""

    @property
    def claims(self) -> tuple[str, ...]:
        """Its volume claims."""
        return tuple(dict.fromkeys(volume.claim for volume in self.volumes if volume.claim))

    @property
    def containers(self) -> tuple[Container, ...]:
        if self.resources:
            return self.resources.containers
        return (Container(requests={name: amount for name, amount in self.request.items() if name != PODS}),)


class PodGroupSpec(Value):
    queue: str = DEFAULT_QUEUE
    min_member: int = 0
    min_task_member: Mapping[str, int] = Field(default_factory=dict)
    min_resources: Resources | None = None
    priority_class: str | None = None
    owner: Owner | None = None
    sla_waiting_time: Duration | None = None
    unmodelled: tuple[str, ...] = ()
    min_quota: Resources = Field(default_factory=dict)
    """The rest of `minResources`: names that only a ResourceQuota knows, such as `requests.cpu` and `count/pods`."""
    network_topology: NetworkTopology | None = None
    subgroups: tuple[SubGroupPolicy, ...] = ()
    allocated_hypernode: str | None = None
    """Where the scheduler noted that it placed the group."""
    preemptable: bool = True
    """By its own annotation or label, which only gangpreempt and gangreclaim heed."""

    @property
    def topologies(self) -> list[NetworkTopology]:
        """Its own and those of its subgroups."""
        return list(filter(None, (self.network_topology, *(each.network_topology for each in self.subgroups))))


class NodeGroups(Value):
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()


class QueueAffinity(Value):
    affinity: NodeGroups | None = None
    anti_affinity: NodeGroups | None = None


class QueueSpec(Value):
    weight: int = 1
    priority: int = 0
    reclaimable: bool = True
    parent: str | None = None
    capability: Resources = Field(default_factory=dict)
    guarantee: Resources = Field(default_factory=dict)
    deserved: Resources = Field(default_factory=dict)
    unmodelled: tuple[str, ...] = ()
    node_groups: QueueAffinity | None = None
    hierarchy: tuple[str, ...] = ()
    """Its path for hierarchical drf, from the annotation `volcano.sh/hierarchy`. It has nothing to do with `parent`."""
    hierarchy_weights: tuple[float, ...] = ()
    """One that is not a number is 0."""
    is_fifo: bool = False
    """Its `dequeueStrategy`."""


class Oversubscription(Value):
    """What Volcano's agent says that a node can offer beyond its allocatable resources."""

    cpu: int = 0
    memory: int = 0
    is_evicting_offline_jobs: bool = False


class NodeSpec(Value):
    allocatable: Resources | None = None
    """None when the evidence names the node without its size."""
    unhealthy: Resources = Field(default_factory=dict)
    """Devices that count in its capacity and are not allocatable."""
    labels: Mapping[str, str] = Field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True
    vgpus: tuple[VGpuCard, ...] = ()
    oversubscription: Oversubscription | None = None
    requested: Resources = Field(default_factory=dict)
    """By all of its pods, as `kubectl describe` added them up."""

    @property
    def schedulable(self) -> Resources | None:
        """What Volcano lets pods request: the allocatable resources, and the oversubscription on top."""
        if self.allocatable is None or not (extra := self.oversubscription):
            return self.allocatable
        return total((self.allocatable, nonzero({CPU: extra.cpu, MEMORY: extra.memory})))


class PriorityClassSpec(Value):
    value: int
    global_default: bool = False
    may_preempt: bool = True


class BudgetSpec(Value):
    """A PodDisruptionBudget, as the pdb plugin reads it."""

    selector: Selector | None = None
    disruptions_allowed: int = 0
    disrupted_pods: tuple[str, ...] = ()


class ResourceQuotaSpec(Value):
    """Amounts have a quota's own names, such as `requests.cpu`, which is in millicores as `cpu` is."""

    hard: Resources = Field(default_factory=dict)
    scopes: Selector | None = None
    """Which pods it counts. Each key is a scope's name, such as PriorityClass."""


class ResourceQuotaStatus(Value):
    hard: Resources = Field(default_factory=dict)
    used: Resources = Field(default_factory=dict)


class LifecyclePolicy(Value):
    action: str
    events: tuple[str, ...] = ()
    exit_code: int | None = None
    timeout: Duration | None = None


class RoleSpec(Value):
    """One entry of a Volcano Job's `tasks`."""

    name: str
    replicas: int
    min_available: int
    template: PodSpec
    policies: tuple[LifecyclePolicy, ...] = ()
    depends_on: tuple[str, ...] = ()
    partitions: PartitionPolicy | None = None


class JobSpec(Value):
    queue: str = DEFAULT_QUEUE
    min_available: int = 0
    min_success: int | None = None
    max_retry: int = 3
    priority_class: str | None = None
    scheduler_name: str = VOLCANO
    roles: tuple[RoleSpec, ...] = ()
    policies: tuple[LifecyclePolicy, ...] = ()
    sla_waiting_time: Duration | None = None
    network_topology: NetworkTopology | None = None
    volumes: tuple[PodVolume, ...] = ()
    """Claims that all its pods mount. For one that has only a template, the controller makes one claim for the job."""
    preemptable: bool = True
    """The controller copies this onto its PodGroup."""
