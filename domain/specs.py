"""What people asked for: the part of each Kubernetes object that Lahar models, and nothing that could be secret."""

from collections.abc import Mapping

from pydantic import Field

from lahar.domain.constraints import UNCONSTRAINED, Constraints, Selector, Taint
from lahar.domain.instants import SECOND, Duration
from lahar.domain.resources import Resources
from lahar.domain.value import Value

VOLCANO = "volcano"
DEFAULT_QUEUE = "default"


class Owner(Value):
    """The controlling owner, or a PodGroup's first, in the same namespace. `kind` is as Kubernetes spells it."""

    kind: str
    name: str
    uid: str = ""
    api_group: str = ""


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


class PodGroupSpec(Value):
    queue: str = DEFAULT_QUEUE
    min_member: int = 0
    min_task_member: Mapping[str, int] = Field(default_factory=dict)
    min_resources: Resources | None = None
    priority_class: str | None = None
    owner: Owner | None = None
    sla_waiting_time: Duration | None = None
    unmodelled: tuple[str, ...] = ()


class QueueSpec(Value):
    weight: int = 1
    priority: int = 0
    reclaimable: bool = True
    parent: str | None = None
    capability: Resources = Field(default_factory=dict)
    guarantee: Resources = Field(default_factory=dict)
    deserved: Resources = Field(default_factory=dict)
    unmodelled: tuple[str, ...] = ()


class NodeSpec(Value):
    allocatable: Resources | None = None
    """None when the evidence names the node without its size."""
    unhealthy: Resources = Field(default_factory=dict)
    """Devices that count in its capacity and are not allocatable."""
    labels: Mapping[str, str] = Field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True


class PriorityClassSpec(Value):
    value: int
    global_default: bool = False
    may_preempt: bool = True


class BudgetSpec(Value):
    """A PodDisruptionBudget, as the pdb plugin reads it."""

    selector: Selector | None = None
    disruptions_allowed: int = 0
    disrupted_pods: tuple[str, ...] = ()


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
