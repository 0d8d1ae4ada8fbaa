"""Why the scheduler refused or evicted, as data. `wording` turns it into sentences."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, SerializeAsAny, computed_field

from lahar.domain.resources import Resources
from lahar.domain.value import Value


class Shortfall(Value):
    """One resource of which more is needed than a gate has left."""

    resource: str
    needed: int
    available: int
    """Negative when the gate is already past its limit."""
    terms: Mapping[str, int] = Field(default_factory=dict)
    """Signed amounts that add up to `available`, such as capability 8, allocated -6, inqueue -1."""


class Reason(Value):
    gate: str
    """The plugin that refused, or one of: nodes, queue, podgroup, pod, config, victims."""
    shortfalls: tuple[Shortfall, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        return type(self).__name__

    @cached_property
    def gist(self) -> tuple[Hashable, frozenset[str]]:
        """The cause and the resources, without the figures, which move whenever any other job does."""
        return self._cause(), frozenset(shortfall.resource for shortfall in self.shortfalls)

    def _cause(self) -> Hashable:
        return type(self), self.gate


class _FixedReason(Reason):
    """A reason with no moving figures."""

    def _cause(self) -> Hashable:
        return type(self), *(getattr(self, name) for name in type(self).model_fields if name != "shortfalls")


class QueueLimit(Reason):
    """The queue, or an ancestor, would pass its real capability or its deserved share."""

    queue: str
    limit: Literal["capability", "deserved"]

    def _cause(self) -> Hashable:
        return type(self), self.gate, self.queue, self.limit


class QueueOverused(Reason):
    """The queue holds all that it deserves, so none of its jobs gets a turn."""

    queue: str


class ClusterFull(Reason):
    """Admitted jobs would need more than the cluster has, even when overcommitted by `factor`."""

    factor: float


class QueueNotOpen(_FixedReason):
    queue: str
    state: str


class QueueTreeBroken(_FixedReason):
    fault: str


class Missing(_FixedReason):
    """The job's PodGroup or queue does not exist, or the evidence only names it."""

    name: str
    is_named_only: bool = False


class TooFewPods(_FixedReason):
    """The gang has fewer live pods than its minimum, so it is not tried."""

    has: int
    needs: int
    role: str | None = None


class GangIncomplete(Reason):
    """Too few of the gang's pods found room, so none was bound."""

    has: int
    needs: int
    role: str | None = None


class NoNode(Reason):
    """A shortfall's `available` is the most that any node which passed the filters has."""

    nodes: int
    filtered: Mapping[str, int] = Field(default_factory=dict)
    """How many nodes each filter ruled out. A node counts under the first."""
    lacking: Mapping[str, int] = Field(default_factory=dict)
    """How many of the other nodes lack each resource. A node may lack several."""


class NodeFiltered(_FixedReason):
    """A filter rules out the node while its present pods are there."""

    cause: str


class AwaitingRoom(Reason):
    """Pods are pipelined: they have a place once terminating pods are gone."""

    nodes: tuple[str, ...]


class Held(_FixedReason):
    """The pod is not tried at all."""

    by: Literal["scheduling-gates", "unmodelled", "other-scheduler"]
    names: tuple[str, ...]


class ActionMissing(_FixedReason):
    """The config lacks the one action that could place the pod."""

    action: str


class ActionTooEarly(_FixedReason):
    """The action comes before allocate in the config, and pipelines the pod in every cycle without evicting."""

    action: Literal["preempt", "reclaim"]


class MayNotEvict(_FixedReason):
    because: Literal["policy-never", "nominated", "not-starving"]
    node: str | None = None


class NoVictims(Reason):
    """No node could be cleared. Each node counts once."""

    nodes: int
    filtered: int = 0
    """Nodes that no eviction would make suitable."""
    without_candidates: int = 0
    vetoed: Mapping[str, int] = Field(default_factory=dict)
    """Nodes where no candidate was allowed, by the plugin that had the last word. Under "" when none votes."""
    too_small: int = 0
    """Nodes where all the allowed victims together free too little."""
    still_refused: int = 0
    """Nodes where the queue's limit or a filter would refuse the pod even after the evictions."""


class PluginRefused(_FixedReason):
    """For plugins whose reasons have no type here."""

    message: str


_KINDS: Mapping[str, type[Reason]] = {
    reason.__name__: reason for reason in (*Reason.__subclasses__(), *_FixedReason.__subclasses__())
}


def _revive(stored: object) -> object:
    return _KINDS.get(str(stored.get("kind")), Reason).model_validate(stored) if isinstance(stored, dict) else stored


AnyReason: TypeAlias = Annotated[SerializeAsAny[Reason], BeforeValidator(_revive)]


class Refusal(Value):
    action: str
    reason: AnyReason
    pod: str | None = None
    """The first pod that was refused. None when it was the job as a whole."""
    pods: int = 0

    @property
    def gist(self) -> Hashable:
        return self.action, self.reason.gist

    def is_implied_by(self, other: "Refusal") -> bool:
        """Whether this is still true, figures aside: the cause is the same, and what it names is still short."""
        (cause, short), (other_cause, other_short) = self.reason.gist, other.reason.gist
        return (
            self.action == other.action
            and cause == other_cause
            and short <= other_short
            and bool(short) == bool(other_short)
        )


class Standing(Value):
    """What plugins compare about a pod, just before an eviction. A share is None when its plugin is not loaded."""

    group: str
    queue: str
    job_priority: int
    priority_class: str | None = None
    task_priority: int
    ready: int
    min_member: int
    job_share: float | None = None
    queue_share: float | None = None
    queue_allocated: Resources = Field(default_factory=dict)
    queue_deserved: Mapping[str, float] | None = None


class Vote(Value):
    tier: int
    """From 1."""
    plugin: str
    allows: bool


PassedOverCause: TypeAlias = Literal[
    "not-needed",
    "vetoed",
    "not-running",
    "no-podgroup",
    "other-scheduler",
    "not-preemptable",
    "not-best-effort",
    "other-queue",
    "same-queue",
    "queue-not-reclaimable",
    "same-job",
    "other-job",
]


class PassedOver(Value):
    pod: str
    cause: PassedOverCause
    vetoed_by: tuple[str, ...] = ()


class EvictionReason(Value):
    victim: Standing
    beneficiary: Standing
    lacked: tuple[Shortfall, ...] = ()
    """On the node, before any eviction for this beneficiary."""
    obstacle: AnyReason | None = None
    """The queue's limit or a node filter, if that too stood in the way."""
    votes: tuple[Vote, ...] = ()
    """On this victim, from every plugin that was asked."""
    deciding_tier: int
    passed_over: tuple[PassedOver, ...] = ()
    """The node's other pods."""
