"""Builders for tests that read as scenarios.

    cluster = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1))
    outcome = cluster.submit(gang("release", pods=1, gpu=4, priority=1000)).cycle(PREEMPT)
    assert outcome.evicted == {"sweep-1": "release-0"}

Amounts are Kubernetes quantities. Names without a namespace are in `ml`, and outcomes leave that prefix out.
A queue or priority class that a job names is created for it, unless the scenario has one.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypeVar

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.behaviour import behaviour_of
from lahar.domain.claims import claim_releases
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Constraints, Requirement, Selector, Taint
from lahar.domain.events.base import Event
from lahar.domain.events.budget import BudgetCreated
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.hypernode import HyperNodeCreated
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupStatusWritten
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.priority_class import PriorityClassCreated
from lahar.domain.events.queue import QueueCreated, QueueStateChanged
from lahar.domain.events.quota import QuotaCreated, QuotaUsageReported
from lahar.domain.events.task import TaskBound, TaskCreated, TaskDeleted, TaskFinished, TaskStarted
from lahar.domain.identity import bare_name
from lahar.domain.instants import EPOCH, SECOND
from lahar.domain.job_rules import PARTITION_LABEL
from lahar.domain.kinds import KINDS
from lahar.domain.outcomes import successes
from lahar.domain.policy import INSTALLED_POLICY, Policy, read_policy
from lahar.domain.quantities import parse_amount, parse_resources
from lahar.domain.reasons import Reason
from lahar.domain.resources import CPU, GPU, MEMORY, PODS, Resources, scaled, shortfall, total
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.domain.specs import (
    DEFAULT_QUEUE,
    BudgetSpec,
    NodeSpec,
    PodGroupSpec,
    PodSpec,
    PriorityClassSpec,
    QueueSpec,
    ResourceQuotaSpec,
    ResourceQuotaStatus,
)
from lahar.domain.statuses import PodGroupStatus
from lahar.domain.topology import HyperNodeMember, HyperNodeSpec, NetworkTopology, SubGroupPolicy
from lahar.domain.value import Value
from lahar.scheduler import Cycle, Plugins, decide

NAMESPACE = "ml"
HOSTNAME = "kubernetes.io/hostname"

Quantity: TypeAlias = int | float | str | None
Part: TypeAlias = Callable[["Scenario"], Iterable[Event]]
"""Something in a cluster. Each event is applied before the next is made."""
_V = TypeVar("_V", bound=Value)


def config(actions: str, *tiers: Sequence[str | Mapping[str, Any]], **arguments: Mapping[str, Any]) -> Policy:
    """Each tier lists plugins by name, or as in Volcano's file. Keywords give an action's arguments."""
    if any(isinstance(tier, str) for tier in tiers):
        raise TypeError('a tier is a list of plugins, as in config("allocate", ["gang", "predicates"])')
    return read_policy(
        {
            "actions": actions,
            "tiers": [{"plugins": [{"name": p} if isinstance(p, str) else p for p in tier]} for tier in tiers],
            "configurations": [{"name": action, "arguments": values} for action, values in arguments.items()],
        }
    )


PREEMPT = INSTALLED_POLICY.model_copy(update={"actions": (*INSTALLED_POLICY.actions, "preempt")})
RECLAIM = INSTALLED_POLICY.model_copy(update={"actions": (*INSTALLED_POLICY.actions, "reclaim")})


def amounts(cpu: Quantity = None, memory: Quantity = None, gpu: Quantity = None, pods: Quantity = None) -> Resources:
    quantities = {CPU: cpu, MEMORY: memory, GPU: gpu, PODS: pods}
    return parse_resources({name: quantity for name, quantity in quantities.items() if quantity is not None})


def having(**labels: str) -> Selector:
    return Selector(requirements=tuple(Requirement(key=key, values=(value,)) for key, value in labels.items()))


def node(
    name: str,
    *,
    cpu: Quantity = 64,
    memory: Quantity = "256Gi",
    gpu: Quantity = None,
    pods: int = 110,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[Taint] = (),
    **spec: Any,
) -> Part:
    """Further keywords are fields of NodeSpec."""
    fields = {"allocatable": amounts(cpu, memory, gpu, pods), "labels": {HOSTNAME: name, **(labels or {})}, **spec}
    return lambda scenario: [NodeAdded(**scenario.new(name), spec=built(NodeSpec, taints=tuple(taints), **fields))]


def hypernode(name: str, *members: str, tier: int = 1, tier_name: str | None = None) -> Part:
    """The members of tier 1 are nodes, and those of a higher tier are HyperNodes."""
    named = tuple(HyperNodeMember(is_node=tier == 1, name=member) for member in members)
    spec = HyperNodeSpec(tier=tier, tier_name=tier_name, members=named)
    return lambda scenario: [HyperNodeCreated(**scenario.new(name), spec=spec)]


def within(tier: int | None) -> NetworkTopology:
    """A hard topology up to this tier, or with None a soft one."""
    return NetworkTopology(is_hard=tier is not None, highest_tier=tier)


def partitions(size: int, *, needed: int = 0, topology: NetworkTopology | None = None) -> SubGroupPolicy:
    """For a gang whose pods, in order, form subgroups of this size."""
    return SubGroupPolicy(
        name="partition",
        size=size,
        min_subgroups=needed,
        match_label_keys=(PARTITION_LABEL,),
        network_topology=topology,
    )


def queue(name: str, *, state: str = "Open", **spec: Any) -> Part:
    """Keywords are fields of QueueSpec."""

    def events(scenario: Scenario) -> Iterator[Event]:
        yield QueueCreated(**scenario.new(name), spec=built(QueueSpec, **spec))
        if state != "Open":
            yield QueueStateChanged(**scenario.about(scenario.cluster.queues[name]), state=state)

    return events


def budget(name: str, *, selector: Selector, allowed: int, disrupted: Sequence[str] = ()) -> Part:
    spec = BudgetSpec(selector=selector, disruptions_allowed=allowed, disrupted_pods=tuple(disrupted))
    return lambda scenario: [BudgetCreated(**scenario.new(full_name(name)), spec=spec)]


def quota(name: str, *, hard: Mapping[str, Quantity], used: Mapping[str, Quantity] | None = None) -> Part:
    """A ResourceQuota. Amounts have its own names, such as `requests.cpu`."""
    limits, taken = ({key: parse_amount(key, value) for key, value in each.items()} for each in (hard, used or {}))

    def events(scenario: Scenario) -> Iterator[Event]:
        yield QuotaCreated(**scenario.new(full_name(name)), spec=ResourceQuotaSpec(hard=limits))
        about = scenario.about(scenario.cluster.quotas[full_name(name)])
        yield QuotaUsageReported(**about, status=ResourceQuotaStatus(hard=limits, used=taken))

    return events


def group(name: str, *, priority: int | None = None, phase: str | None = None, **spec: Any) -> Part:
    """A PodGroup without pods. Keywords are fields of PodGroupSpec."""

    def events(scenario: Scenario) -> Iterator[Event]:
        fields = built(PodGroupSpec, **{"priority_class": None if priority is None else f"p{priority}", **spec})
        if fields.queue not in scenario.cluster.queues:
            yield from queue(fields.queue)(scenario)
        if priority is not None and fields.priority_class not in scenario.cluster.priority_classes:
            yield PriorityClassCreated(
                **scenario.new(str(fields.priority_class)), spec=PriorityClassSpec(value=priority)
            )
        yield PodGroupCreated(**scenario.new(full_name(name)), spec=fields)
        if phase:
            created = scenario.cluster.groups[full_name(name)]
            yield PodGroupStatusWritten(**scenario.about(created), status=PodGroupStatus(phase=phase))

    return events


def pod(
    name: str,
    *,
    group: str | None = None,
    cpu: Quantity = None,
    memory: Quantity = None,
    gpu: Quantity = None,
    on: str | None = None,
    **spec: Any,
) -> Part:
    """Pending, or running `on` a node. Further keywords are fields of PodSpec or of Constraints."""
    if constraints := {key: spec.pop(key) for key in Constraints.model_fields if key in spec}:
        spec["constraints"] = Constraints(**constraints)
    fields = built(PodSpec, **{"request": amounts(cpu, memory, gpu, 1), "group": group and full_name(group), **spec})

    def events(scenario: Scenario) -> Iterator[Event]:
        yield TaskCreated(**scenario.new(full_name(name)), spec=fields)
        if on is not None:
            about = scenario.about(scenario.cluster.tasks[full_name(name)])
            yield TaskBound(**about, node=on or _first_with_room(scenario.cluster, fields.request))
            yield TaskStarted(**about)

    return events


def gang(
    name: str,
    *,
    pods: int = 1,
    min_member: int | None = None,
    queue: str = DEFAULT_QUEUE,
    priority: int | None = None,
    phase: str | None = None,
    min_resources: Resources | None = None,
    on: str | Sequence[str] | None = None,
    topology: NetworkTopology | None = None,
    subgroups: SubGroupPolicy | None = None,
    **spec: Any,
) -> Part:
    """A PodGroup and its pending pods, name-0 and so on. All are needed unless `min_member` says otherwise.

    Further keywords are as for `pod`. A gang that names no resource requests nothing.
    """
    minimum = pods if min_member is None else min_member
    nodes = [on] if on is None or isinstance(on, str) else on

    def events(scenario: Scenario) -> Iterator[Event]:
        fields: dict[str, Any] = {"queue": queue, "min_member": minimum, "min_resources": min_resources}
        fields |= {"network_topology": topology, "subgroups": (subgroups,) if subgroups else ()}
        yield from group(name, priority=priority, phase=phase, **fields)(scenario)
        for index in range(pods):
            place = nodes[index % len(nodes)]
            if subgroups:
                spec["labels"] = {**spec.get("labels", {}), PARTITION_LABEL: str(index // subgroups.size)}
            yield from pod(f"{name}-{index}", group=name, on=place, **{"priority": priority, **spec})(scenario)

    return events


def running(name: str, *, on: str | Sequence[str] = "", **spec: Any) -> Part:
    """A gang whose pods run on the given nodes in turn, or else each on the first node with room."""
    return gang(name, on=on, **{"phase": "Running", **spec})


def needing(pods: int, **each: Quantity) -> Resources:
    """The `min_resources` that Volcano's controller would give a gang of like pods."""
    return scaled(amounts(**each), pods)


@dataclass(frozen=True)
class Outcome:
    """A cycle, in the scenario's short names."""

    cycle: Cycle

    @property
    def bound(self) -> dict[str, str]:
        return {_short(name): node for name, node in self.cycle.binds.items()}

    @property
    def evicted(self) -> dict[str, str]:
        """Each victim with its beneficiary."""
        return {_short(eviction.name): _short(eviction.beneficiary) for eviction in self.cycle.evictions}

    @property
    def pipelined(self) -> dict[str, str]:
        return {_short(name): node for name, node in self.cycle.pipelined.items()}

    @property
    def admitted(self) -> list[str]:
        return [_short(name) for name in self.cycle.admitted]

    @property
    def phases(self) -> dict[str, str]:
        return {_short(name): phase for name, phase in self.cycle.phases.items()}

    def refusal(self, group: str, action: str | None = None) -> Reason | None:
        """The first reason why the group waits."""
        refusals = self.cycle.refusals.get(full_name(group), ())
        return next((refusal.reason for refusal in refusals if action in (None, refusal.action)), None)


class Scenario:
    """A cluster with the events that made it, which can be appended to an empty log as they are."""

    def __init__(self) -> None:
        self.cluster = Cluster()
        self.events: list[Event] = []
        self.now = EPOCH

    def apply(self, *events: Event) -> Self:
        for event in events:
            self.events.append(event)
            self.cluster.apply(event)
            self.apply(*claim_releases(self.cluster, event))
        return self

    def add(self, *parts: Part) -> Self:
        """All at the same instant, so that ties fall to names."""
        for part in parts:
            for event in part(self):
                self.apply(event)
        return self

    def submit(self, *parts: Part) -> Self:
        """A second later."""
        return self.wait(1).add(*parts)

    def wait(self, seconds: float) -> Self:
        self.now += round(seconds * SECOND)
        return self

    def configure(self, policy: Policy) -> Self:
        if policy != self.cluster.config.policy:
            self.apply(PolicyChanged(occurred_at=self.now, policy=policy))
        return self

    def cycle(
        self,
        policy: Policy | None = None,
        *,
        settle: bool = True,
        scope: Scope = DEFAULT_SCOPE,
        plugins: Plugins | None = None,
        volcano_version: str | None = None,
    ) -> Outcome:
        """Decide, and unless told otherwise let every call succeed. A policy stays in force for later cycles."""
        if policy:
            self.configure(policy)
        cycle = decide(self.cluster, self.cluster.policy, self.now, scope, plugins, behaviour_of(volcano_version))
        self.apply(*cycle.events)
        if settle:
            self.apply(*successes(cycle.events, cycle.read, self.now))
        return Outcome(cycle)

    def kubelet(self) -> Self:
        """Bound pods start, and terminating ones are gone."""
        for task in list(self.cluster.tasks.values()):
            if task.status in ("Bound", "Releasing"):
                self.apply((TaskStarted if task.status == "Bound" else TaskDeleted)(**self.about(task)))
        return self

    def finish(self, *pods: str, succeeded: bool = True) -> Self:
        for name in pods:
            about = self.about(self.cluster.tasks[full_name(name)])
            self.apply(TaskFinished(**about, phase="Succeeded" if succeeded else "Failed"))
        return self

    def delete(self, *groups: str) -> Self:
        """Each PodGroup with its pods."""
        for name in map(full_name, groups):
            self.apply(*(TaskDeleted(**self.about(task)) for task in self.cluster.members(name).values()))
            self.apply(PodGroupDeleted(**self.about(self.cluster.groups[name])))
        return self

    def about(self, aggregate: Aggregate) -> dict[str, Any]:
        """The fields of an event about this object, now."""
        return {"uid": aggregate.uid, "name": aggregate.name, "occurred_at": self.now}

    def new(self, name: str) -> dict[str, Any]:
        """The fields of an event that creates an object now. UIDs sort as names do."""
        uid = f"{bare_name(name)}!{len(self.events)}"
        return {"uid": uid, "name": name, "occurred_at": self.now, "created_at": self.now}


def given(*parts: Part) -> Scenario:
    """A cluster of which everything is known."""
    return (
        Scenario().apply(CoverageEstablished(occurred_at=EPOCH, extents=dict.fromkeys(KINDS, "complete"))).add(*parts)
    )


def built(spec_type: type[_V], /, **fields: Any) -> _V:
    """A model ignores a field that it does not have, and a test with a misspelt one would test something else."""
    if unknown := sorted(fields.keys() - spec_type.model_fields.keys()):
        raise TypeError(f"{unknown[0]} is neither an argument of this builder nor a field of {spec_type.__name__}")
    return spec_type(**fields)


def _first_with_room(cluster: Cluster, request: Resources) -> str:
    for name, known in sorted(cluster.nodes.items()):
        if not shortfall(total((cluster.used(name), request)), known.allocatable or {}):
            return name
    raise ValueError(f"no node of the scenario has room for a running pod that requests {dict(request)}")


def full_name(name: str) -> str:
    return name if "/" in name else f"{NAMESPACE}/{name}"


def _short(name: str) -> str:
    return name.removeprefix(f"{NAMESPACE}/")
