"""Why the scheduler refused or evicted, as data. `wording` turns it into sentences."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, SerializeAsAny, ValidationError, computed_field

from lahar.domain.causes import CauseCode
from lahar.domain.resources import Resources
from lahar.domain.value import Value

REASONS: dict[str, type["Reason"]] = {}
"""By the code that the log stores as `kind`. A code never changes, whatever becomes of its class."""


class Shortfall(Value):
    """One resource of which more is needed than a gate has left."""

    resource: str
    needed: int
    available: int
    """Negative when the gate is already past its limit."""
    terms: Mapping[str, int] = Field(default_factory=dict)
    """Signed amounts that add up to `available`, such as capability 8, allocated -6, inqueue -1."""


class Reason(Value):
    """A subclass registers its code and its cause: `class Full(Reason, kind="Full", cause="admission")`."""

    is_secondary: ClassVar[bool] = False
    """Whether it only follows from another refusal, which is then the better answer."""
    _kind: ClassVar[str] = "Reason"
    _cause_code: ClassVar[CauseCode] = "plugin"

    gate: str
    """The plugin that refused, or one of: nodes, queue, podgroup, pod, config, victims."""
    shortfalls: tuple[Shortfall, ...] = ()

    def __init_subclass__(cls, kind: str | None = None, cause: CauseCode | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        path = f"{cls.__module__}.{cls.__qualname__}"
        cls._kind, cls._cause_code = kind or path, cause or cls._cause_code
        holder = REASONS.get(cls._kind, cls)
        if f"{holder.__module__}.{holder.__qualname__}" != path:
            raise TypeError(f"The reason code {kind} already belongs to {holder.__module__}.{holder.__qualname__}.")
        REASONS[cls._kind] = cls

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        return self._kind

    @property
    def cause_code(self) -> CauseCode:
        return self._cause_code

    @property
    def remedy(self) -> str | None:
        """A plugin's own advice, as a sentence."""
        return None

    @cached_property
    def gist(self) -> tuple[Hashable, frozenset[str]]:
        """The cause and the resources, without the figures, which move whenever any other job does."""
        return (self.kind, self.gate, self._particulars()), frozenset(short.resource for short in self.shortfalls)

    @cached_property
    def deficit(self) -> tuple[tuple[str, int], ...]:
        """By how much each resource falls short."""
        return tuple((short.resource, short.needed - short.available) for short in self.shortfalls)

    def _particulars(self) -> Hashable:
        return None


class _FixedReason(Reason):
    """A reason with no moving figures."""

    def _particulars(self) -> Hashable:
        return tuple(getattr(self, name) for name in type(self).model_fields if name != "shortfalls")


class QueueLimit(Reason, kind="QueueLimit"):
    """The queue, or an ancestor, would pass its real capability or its deserved share."""

    queue: str
    limit: Literal["capability", "deserved"]

    @property
    def cause_code(self) -> CauseCode:
        return "queue-capability" if self.limit == "capability" else "queue-share"

    def _particulars(self) -> Hashable:
        return self.queue, self.limit


class QueueOverused(Reason, kind="QueueOverused", cause="queue-share"):
    """The queue holds all that it deserves, so none of its jobs gets a turn."""

    queue: str


class ClusterFull(Reason, kind="ClusterFull", cause="admission"):
    """Admitted jobs would need more than the cluster has, even when overcommitted by `factor`."""

    factor: float


class QuotaExceeded(Reason, kind="QuotaExceeded", cause="resource-quota"):
    """The job's minimum does not fit a ResourceQuota of its namespace. Shortfalls have the quota's own names."""

    quota: str

    def _particulars(self) -> Hashable:
        return self.quota


class QueueNotOpen(_FixedReason, kind="QueueNotOpen", cause="queue-closed"):
    queue: str
    state: str


class QueueTreeBroken(_FixedReason, kind="QueueTreeBroken", cause="config"):
    fault: str


class Missing(_FixedReason, kind="Missing"):
    """The job's PodGroup or queue does not exist, or the evidence only names it."""

    name: str
    is_named_only: bool = False

    @property
    def cause_code(self) -> CauseCode:
        return "unknown" if self.is_named_only else "queue-missing" if self.gate == "queue" else "podgroup-missing"


class TooFewPods(_FixedReason, kind="TooFewPods", cause="gang-incomplete"):
    """The gang has fewer live pods than its minimum, so it is not tried."""

    has: int
    needs: int
    role: str | None = None
    subgroup: str | None = None
    """If it names a policy, the counts are of that policy's subgroups."""


class GangIncomplete(Reason, kind="GangIncomplete", cause="node-resources"):
    """Too few of the gang's pods found room, so none was bound."""

    is_secondary = True

    has: int
    needs: int
    role: str | None = None
    subgroup: str | None = None


class NoHyperNode(Reason, kind="NoHyperNode", cause="topology"):
    """The pods would be placed but for their topology. A shortfall's `available` is what `emptiest` has free."""

    highest_tier: int | None = None
    """None for a soft topology."""
    tier_name: str | None = None
    subgroup: str | None = None
    """The policy whose topology it is, if it is not the job's."""
    placed_in: str | None = None
    """The HyperNode that holds the pods that are placed already."""
    hypernodes: int = 0
    """How many it may use."""
    emptiest: str | None = None

    def _particulars(self) -> Hashable:
        return self.highest_tier, self.subgroup, self.placed_in


class TopologyBroken(_FixedReason, kind="TopologyBroken", cause="topology"):
    fault: str


class NodeFiltered(_FixedReason, kind="NodeFiltered"):
    """A filter rules out a node."""

    cause: str
    code: CauseCode = "unknown"
    names: tuple[str, ...] = ()
    """The claims, classes or groups at fault. They are kept out of `cause`, which redaction leaves as it is."""

    @property
    def cause_code(self) -> CauseCode:
        return self.code


class NoNode(Reason, kind="NoNode"):
    """A shortfall's `available` is the most that any node which passed the filters has."""

    nodes: int
    filtered: Mapping[str, int] = Field(default_factory=dict)
    """How many nodes each filter ruled out. A node counts under the first."""
    lacking: Mapping[str, int] = Field(default_factory=dict)
    """How many of the other nodes lack each resource. A node may lack several."""
    blocking_filter: NodeFiltered | None = None
    """The filter that is at fault, unless it is a lack of room."""

    @property
    def cause_code(self) -> CauseCode:
        if self.blocking_filter:
            return self.blocking_filter.code
        return "node-resources" if self.shortfalls else "unknown"

    def _particulars(self) -> Hashable:
        return self.blocking_filter and self.blocking_filter.code


class AwaitingRoom(Reason, kind="AwaitingRoom", cause="victims-terminating"):
    """Pods are pipelined: they have a place once terminating pods are gone."""

    nodes: tuple[str, ...]


class Held(_FixedReason, kind="Held"):
    """The pod is not tried at all."""

    by: Literal["scheduling-gates", "queue-gate", "unmodelled", "other-scheduler"]
    names: tuple[str, ...]

    @property
    def cause_code(self) -> CauseCode:
        if self.by == "unmodelled":
            return "unknown"
        return "other-scheduler" if self.by == "other-scheduler" else "scheduling-gate"

    @property
    def remedy(self) -> str | None:
        advice = "If that lasts, start the scheduler with --feature-gates=SchedulingGatesQueueAdmission=true."
        return advice if self.by == "queue-gate" else None


class ActionMissing(_FixedReason, kind="ActionMissing", cause="config"):
    """The config lacks the one action that could place the pod."""

    action: str


class ActionTooEarly(_FixedReason, kind="ActionTooEarly", cause="config"):
    """The action comes before allocate in the config, and pipelines the pod in every cycle without evicting."""

    action: Literal["preempt", "reclaim"]


class MayNotEvict(_FixedReason, kind="MayNotEvict", cause="node-resources"):
    is_secondary = True

    because: Literal["policy-never", "nominated", "not-starving", "topology"]
    node: str | None = None


class NoVictims(Reason, kind="NoVictims", cause="node-resources"):
    """No node could be cleared. Each node counts once."""

    is_secondary = True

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


class PluginRefused(_FixedReason, kind="PluginRefused"):
    """For a plugin that has only a sentence to give."""

    message: str


class ReasonWording(Value):
    cause: CauseCode
    message: str
    remedy: str | None = None


class PluginReason(Reason):
    """The base of a reason that a plugin defines. Its wording is stored with it, for readers that lack the plugin."""

    @property
    def summary(self) -> str:
        """A clause without the figures that move, such as "the quota of namespace ml is used up"."""
        raise NotImplementedError

    @computed_field  # type: ignore[prop-decorator]
    @property
    def wording(self) -> ReasonWording:
        return ReasonWording(cause=self.cause_code, message=self.summary, remedy=self.remedy)

    def _particulars(self) -> Hashable:
        return self.summary


class UnregisteredReason(Reason):
    """A stored reason whose plugin is not loaded. It keeps every field, and is stored again as it was."""

    model_config = ConfigDict(extra="allow")

    stored_kind: str = Field(validation_alias="kind", exclude=True)
    wording: ReasonWording | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        return self.stored_kind

    @property
    def cause_code(self) -> CauseCode:
        return self.wording.cause if self.wording else "plugin"

    @property
    def remedy(self) -> str | None:
        return self.wording.remedy if self.wording else None

    def _particulars(self) -> Hashable:
        return self.wording and self.wording.message


def _revive(stored: object) -> object:
    if not isinstance(stored, dict):
        return stored
    # A plugin's next version may have changed its fields, and the log must still open.
    with suppress(KeyError, ValidationError):
        return REASONS[str(stored.get("kind"))].model_validate(stored)
    return UnregisteredReason.model_validate(stored)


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
    "not-lower",
    "breaks-gang",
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
    hypernode: str | None = None
    """The one that gangpreempt or gangreclaim cleared."""
    bundle: Literal["spare", "whole"] | None = None
    """For those two actions: whether its gang could spare the victim, or went whole."""
