"""Triggers that look at one waiting job. Each gives what it saw, as a clause, or None."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from lahar.domain import job_rules
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.causes import CauseCode
from lahar.domain.cluster import Cluster
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.invariants import job_priority
from lahar.domain.policy import Policy
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, countable, largest, scaled
from lahar.domain.specs import DEFAULT_QUEUE, Owner, PodGroupSpec, PodSpec
from lahar.domain.topology import NetworkTopology
from lahar.domain.units import by_importance, counted, describe_amount, figure, listed
from lahar.domain.vgpu import VGPU_MEMORY_PERCENTAGE, card_requests

GENERATED = "podgroup-"
"""How the names begin of the PodGroups that Volcano's controller makes for plain workloads."""


@dataclass
class Suspect:
    """A waiting job, with whatever the evidence shows of its PodGroup, its Volcano Job and its pods."""

    cluster: Cluster
    policy: Policy
    group_name: str
    job: Job | None
    pods: list[PodSpec]
    """The waiting ones, or the job's templates while it has none."""
    cause: CauseCode
    has_obstacle: bool
    words: str
    """What the scheduler said of it."""

    @property
    def group(self) -> PodGroup | None:
        return self.cluster.groups.get(self.group_name)

    @property
    def spec(self) -> PodGroupSpec | None:
        return self.group.spec if self.group else None

    @property
    def queue(self) -> str:
        spec = (self.job and self.job.spec) or self.spec
        return spec.queue if spec else next((pod.queue for pod in self.pods if pod.queue), DEFAULT_QUEUE)

    def capability(self, queue: str) -> Resources:
        known = self.cluster.queues.get(queue)
        return known.spec.capability if known and known.spec else {}

    def owner(self, kind: str) -> Owner | None:
        """The workload for which the controller generated its PodGroup."""
        owners = (pod.owner for pod in self.pods if pod.owner and pod.owner.kind == kind)
        return next(owners, None) if bare_name(self.group_name).startswith(GENERATED) else None

    @cached_property
    def subgroup_topologies(self) -> list[NetworkTopology | None]:
        """One for each partitioned task or subgroup policy."""
        roles = self.job.spec.roles if self.job and self.job.spec else ()
        found = [role.partitions.network_topology for role in roles if role.partitions]
        return found or [each.network_topology for each in (self.spec.subgroups if self.spec else ())]

    @property
    def topologies(self) -> list[NetworkTopology]:
        own = [spec.network_topology for spec in (self.spec, self.job and self.job.spec) if spec]
        return [each for each in (*own, *self.subgroup_topologies) if each]


def every_job(job: Suspect) -> bool:
    return True


def needs_hypernodes(job: Suspect) -> bool:
    return not job.cluster.hypernodes and any(each.is_hard for each in job.topologies)


def admitted_above_parent(job: Suspect) -> str | None:
    if job.group and job.group.phase == "Inqueue" and job.spec:
        for parent in job.cluster.ancestors(job.queue):
            if over := excess(job.spec.min_resources or {}, job.capability(parent)):
                return f"it was admitted for {over} that queue {parent} allows"
    return None


def asks_for_unlisted(job: Suspect) -> str | None:
    capability = job.capability(job.queue)
    unlisted = sorted({name for pod in job.pods for name in extended(pod.request)} - capability.keys())
    if unlisted and _is_capped_by_proportion(job):
        return f"the capability of queue {job.queue} names {extended(capability)[0]}, and not {listed(unlisted)}"
    return None


def pods_unlisted(job: Suspect) -> str | None:
    capability = job.capability(job.queue)
    if PODS not in capability and _is_capped_by_proportion(job):
        if any(
            each.queue == job.queue and each.phase in ("Inqueue", "Running") for each in job.cluster.groups.values()
        ):
            return None
        return f"the capability of queue {job.queue} names {extended(capability)[0]}, and not pods"
    return None


def _is_capped_by_proportion(job: Suspect) -> bool:
    """A rerun has no such fault, so an obstacle that it meets is reason enough."""
    return bool(extended(job.capability(job.queue)) and job.policy.plugin("proportion")) and not job.has_obstacle


def statefulset_group_too_large(job: Suspect) -> str | None:
    if not (job.owner("StatefulSet") and job.spec and job.group and job.group.phase == "Pending"):
        return None
    wanted = job.spec.min_resources or {}
    asked = scaled(largest(pod.request for pod in job.pods), max(job.spec.min_member, 1))
    over = excess(countable(wanted), dict.fromkeys(wanted, 0) | asked)
    return over and f"its PodGroup's minResources say {over} that its pods ask for"


def job_group_too_large(job: Suspect) -> str | None:
    if not (job.job and job.job.spec and len(job.job.spec.roles) > 1 and job.spec):
        return None
    needed = job_rules.group_spec(job.cluster, job.job, job.job.spec).min_resources or {}
    over = excess(countable(job.spec.min_resources or {}), needed)
    return over and f"its PodGroup's minResources say {over} that its tasks' minimums need"


def replicaset_without_group(job: Suspect) -> str | None:
    return _without_group(job, "ReplicaSet")


def statefulset_without_group(job: Suspect) -> str | None:
    return _without_group(job, "StatefulSet")


def _without_group(job: Suspect, kind: str) -> str | None:
    owner, is_named = job.owner(kind), any(pod.group for pod in job.pods)
    if owner and is_named and job.cause == "podgroup-missing":
        return f"the pods of {kind} {owner.name} name a PodGroup that is gone"
    return None


def group_never_seen(job: Suspect) -> str | None:
    is_unseen = job.group and job.group.reported is None and job.cause == "passed-over"
    return "its PodGroup has no status" if is_unseen and job.owner("ReplicaSet") else None


def surge_below_minimum(job: Suspect) -> str | None:
    owner, count = job.owner("ReplicaSet"), len(job.cluster.members(job.group_name))
    if not (owner and job.spec and count < job.spec.min_member):
        return None
    for name, task in job.cluster.tasks.items():
        old = task.spec.owner if task.spec and task.is_allocated else None
        is_sibling = old and old != owner and old.name.rpartition("-")[0] == owner.name.rpartition("-")[0]
        if old and is_sibling and namespace_of(name) == namespace_of(job.group_name):
            return f"ReplicaSet {owner.name} has {count} of {job.spec.min_member} pods, while {old.name} still runs"
    return None


def roles_complete_yet_refused(job: Suspect) -> str | None:
    if not (job.spec and job.spec.min_task_member and "Not enough valid pods of each task" in job.words):
        return None
    members = job.cluster.members(job.group_name).values()
    roles = Counter(task.spec.role for task in members if task.spec and task.status not in ("Failed", "Releasing"))
    is_complete = all(roles[role] >= least for role, least in job.spec.min_task_member.items())
    return "each role in its minTaskMember has enough pods" if is_complete else None


def subgroups_without_hard_topology(job: Suspect) -> str | None:
    is_met = job.subgroup_topologies and not any(each.is_hard for each in job.topologies)
    return "it has a partitionPolicy or subgroups, and no hard network topology" if is_met else None


def topology_job_outranks(job: Suspect) -> str | None:
    if not (job.topologies and job.spec and "preempt" in job.policy.actions):
        return None
    own = job_priority(job.cluster, job.spec)
    for name, group in job.cluster.groups.items():
        is_rival = group.queue == job.queue and group.phase == "Running"
        if is_rival and group.spec and job_priority(job.cluster, group.spec) < own:
            return f"it has a network topology, and outranks {name}, which runs in its queue"
    return None


def cards_of_two_sizes(job: Suspect) -> str | None:
    """The cards are tried from the last to the first."""
    for pod in job.pods:
        wanted = max((each.cards for each in card_requests(pod.containers) if each.percentage == 100), default=0)
        for name, node in job.cluster.nodes.items() if wanted > 1 else ():
            sizes = [card.memory for card in node.spec.vgpus]
            fitting = sum(size >= sizes[-1] for size in sizes)
            is_allowed = all(each.matches(node.spec.labels) for each in pod.constraints.node_selector)
            if is_allowed and fitting < wanted <= len(sizes):
                return (
                    f"on {name} 100% becomes {sizes[-1]} MiB and the smallest card has {min(sizes)},"
                    f" so only {fitting} of the {wanted} cards that it asks for fit"
                )
    return None


def asks_for_percentage(job: Suspect) -> str | None:
    is_met = any(VGPU_MEMORY_PERCENTAGE in pod.request for pod in job.pods)
    return f"it asks for {VGPU_MEMORY_PERCENTAGE}" if is_met else None


def registered_cards_unseen(job: Suspect) -> str | None:
    nodes = job.cluster.nodes.values()
    is_met = "not initialized with device" in job.words and nodes and all(node.spec.vgpus for node in nodes)
    return "the nodes that the scheduler calls not initialized have registered cards" if is_met else None


def shares_cards_in_use(job: Suspect) -> str | None:
    if job.has_obstacle or not any(card_requests(pod.containers) for pod in job.pods):
        return None
    placed = (task for task in job.cluster.tasks.values() if task.spec and task.is_allocated)
    other = next((task for task in placed if task.spec and card_requests(task.spec.containers)), None)
    return f"it asks for a vGPU, and {other.name} already has one" if other else None


def negative_weight(job: Suspect) -> str | None:
    for plugin in (plugin for tier in job.policy.tiers for plugin in tier):
        for key, value in plugin.arguments.items():
            if key.lower().endswith("weight") and isinstance(value, int | float) and value < 0:
                return f"{key} is {value}"
    return None


def claim_being_provisioned(job: Suspect) -> str | None:
    for name, claim in job.cluster.volume_claims.items() if job.cause == "passed-over" else ():
        if claim.status and claim.status.selected_node and claim.status.phase == "Pending":
            return f"claim {name} is still being provisioned for {claim.status.selected_node}"
    return None


def best_effort_beside_full_node(job: Suspect) -> str | None:
    for name, node in job.cluster.nodes.items() if any(pod.request.keys() <= {PODS} for pod in job.pods) else ():
        if 0 < (limit := (node.allocatable or {}).get(PODS, 0)) <= len(job.cluster.residents(name)):
            return f"it requests nothing, and {name} is at its limit of {counted(limit, 'pod')}"
    return None


def has_gate(job: Suspect) -> str | None:
    return next((f"a pod of it has the gate {pod.gates[0]}" for pod in job.pods if pod.gates), None)


def extended(resources: Resources) -> list[str]:
    return sorted(resources.keys() - {CPU, MEMORY, PODS})


def excess(amounts: Resources, limits: Resources) -> str | None:
    """Such as "6 GPUs, more than the 4". A resource that `limits` leaves out has no limit."""
    over = [name for name, limit in limits.items() if amounts.get(name, 0) > limit]
    if not over:
        return None
    name = min(over, key=by_importance)
    return f"{describe_amount(name, amounts[name])}, more than the {figure(name, limits[name])}"
