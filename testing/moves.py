"""The steps of an example. A job is one step here, however many manifests it takes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from lahar.domain.cluster import Cluster
from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.instants import Duration
from lahar.domain.invariants import node_excess
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.specs import JobSpec, LifecyclePolicy, PodGroupSpec, PodSpec, RoleSpec
from lahar.domain.topology import NetworkTopology, PartitionPolicy
from lahar.simulation.workload import Action, Apply, Delete, MidCycle, Run

_RESTART = LifecyclePolicy(action="RestartJob", events=("PodEvicted",))


@dataclass(frozen=True, slots=True)
class Submit:
    """A PodGroup with its pods, or a Volcano Job. Whatever has the name is deleted first."""

    name: str
    queue: str
    template: PodSpec
    pods: int = 1
    min_member: int = 1
    priority_class: str | None = None
    is_vcjob: bool = False
    duration: Duration | None = None
    leader: Resources | None = None
    """The request of a first pod that differs from the others."""
    states_minimum: bool = False
    """Whether a plain PodGroup has minResources. A Volcano Job's always does."""
    restarts: bool = False
    """After an eviction a Volcano Job starts over, and a plain pod is replaced."""
    sla_waiting_time: Duration | None = None
    on: str | None = None
    """The node where another scheduler puts its pods, if they fit."""
    topology: NetworkTopology | None = None
    partitions: PartitionPolicy | None = None
    """Of a Volcano Job's workers."""

    def templates(self) -> list[PodSpec]:
        """One for each pod."""
        leaders = [self.template.model_copy(update={"request": self.leader})] if self.leader else []
        return [*leaders, *[self.template] * self.pods][: self.pods]


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Delete a Volcano Job, or a PodGroup with its pods."""

    name: str


@dataclass(frozen=True, slots=True)
class Wait:
    """Let the scheduler run, a cycle to a second."""

    seconds: int = 1


@dataclass(frozen=True, slots=True)
class Race:
    """It happens inside the next cycle, between the decisions and their writes."""

    move: Submit | Withdraw | Action


Move: TypeAlias = Submit | Withdraw | Wait | Race | Action


def actions_of(move: Submit | Withdraw | Race | Action, cluster: Cluster) -> list[Action]:
    match move:
        case Race():
            return [MidCycle(action) for action in actions_of(move.move, cluster)]
        case Withdraw():
            return list(_withdrawal(move.name, cluster))
        case Submit(on=str(node)) if not _has_room(cluster, node, move):
            return []
        case Submit(is_vcjob=True, on=None):
            return [*_withdrawal(move.name, cluster), _vcjob(move)]
        case Submit():
            return [*_withdrawal(move.name, cluster), *_gang(move)]
    return [move]


def _withdrawal(name: str, cluster: Cluster) -> Iterator[Action]:
    if name in cluster.jobs:
        yield Delete("vcjob", name)
    yield from (Delete("pod", pod) for pod in sorted(cluster.members(name)))
    if name in cluster.groups:
        yield Delete("podgroup", name)


def _has_room(cluster: Cluster, node: str, job: Submit) -> bool:
    known = cluster.nodes.get(node)
    used = total([cluster.used(node), *(template.request for template in job.templates())])
    return bool(known and known.allocatable and not node_excess(used, known.allocatable))


def _gang(job: Submit) -> Iterator[Action]:
    templates = job.templates()
    minimum = total(template.request for template in templates[: job.min_member])
    group = PodGroupSpec(
        queue=job.queue,
        min_member=job.min_member,
        min_resources={name: minimum[name] for name in minimum if name != PODS} if job.states_minimum else None,
        priority_class=job.priority_class,
        sla_waiting_time=job.sla_waiting_time,
        network_topology=job.topology,
    )
    yield Apply(job.name, group)
    stamp = {"group": job.name, "priority_class": job.priority_class}
    if job.on:
        stamp["scheduler_name"] = KUBE_SCHEDULER
    run = Run(duration=job.duration, recreated=job.restarts and not job.on)
    for index, template in enumerate(templates):
        yield Apply(f"{job.name}-{index}", template.model_copy(update=stamp), run, node=job.on)


def _vcjob(job: Submit) -> Action:
    leaders = 1 if job.leader else 0
    roles = (
        RoleSpec(name="leader", replicas=leaders, min_available=leaders, template=job.templates()[0]),
        RoleSpec(
            name="worker",
            replicas=job.pods - leaders,
            min_available=job.min_member - leaders,
            template=job.template,
            partitions=job.partitions,
        ),
    )
    spec = JobSpec(
        queue=job.queue,
        min_available=job.min_member,
        priority_class=job.priority_class,
        roles=tuple(role for role in roles if role.replicas),
        policies=(_RESTART,) if job.restarts else (),
        sla_waiting_time=job.sla_waiting_time,
        network_topology=job.topology,
    )
    return Apply(job.name, spec, Run(duration=job.duration))


def resized(job: Submit, pods: int) -> Submit:
    return replace(job, pods=pods, min_member=min(job.min_member, pods))
