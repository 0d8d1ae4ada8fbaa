"""What must hold whatever the config says. Property tests assert these, and diagnosis reports where they fail."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.device_invariants import devices_overgiven
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import (
    BindDecided,
    CycleDecided,
    EvictionDecided,
    PipeliningDecided,
    PodGroupStatusDecided,
    QueueAllocationDecided,
)
from lahar.domain.gangs import is_ready, missing_members
from lahar.domain.identity import subject
from lahar.domain.policy import Policy, is_preempt, is_reclaim
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, countable, minus, nonzero, total
from lahar.domain.specs import PodGroupSpec, QueueSpec
from lahar.domain.topology import CLUSTER, PLUGIN, NetworkTopology, NetworkTree, subgroup_of
from lahar.domain.units import describe_amount, describe_resources, listed, some_of
from lahar.domain.vgpu import VGPU_MEMORY_PERCENTAGE
from lahar.domain.volume_invariants import volumes_given_twice

_ON_EVERY_NODE = (CPU, MEMORY, PODS, "ephemeral-storage")
_WRITES = (BindDecided, EvictionDecided, PipeliningDecided, PodGroupStatusDecided, QueueAllocationDecided)


class Violation(NamedTuple):
    invariant: str
    """The name of the diagnosis rule, where there is one."""
    subject: str
    message: str


def node_excess(used: Resources, allocatable: Resources) -> dict[str, int]:
    """By how much a node is over. It has none of a device that it omits. What every real node has is then unknown."""
    return {
        name: amount - allocatable.get(name, 0)
        for name, amount in used.items()
        if amount > allocatable.get(name, 0) and (name in allocatable or name not in _ON_EVERY_NODE)
    }


def capability_excess(allocated: Resources, spec: QueueSpec) -> dict[str, int]:
    """By how much a queue is over. An omitted resource is unlimited, and so is cpu or memory of 0."""
    return {
        name: allocated.get(name, 0) - cap
        for name, cap in spec.capability.items()
        if allocated.get(name, 0) > cap and name != PODS and (cap > 0 or name not in (CPU, MEMORY))
    }


def allocation_gap(reported: Resources, held: Resources) -> dict[str, int]:
    """Reported minus held, in what can be counted from pods. Releases differ on whether pod slots are reported."""
    return {name: gap for name, gap in countable(nonzero(minus(reported, held))).items() if name != PODS}


def has_queue_tree(policy: Policy) -> bool:
    """Whether a queue's limits bind its descendants too."""
    capacity = policy.plugin("capacity")
    return capacity is not None and capacity.enables("enableHierarchy")


def job_priority(cluster: Cluster, spec: PodGroupSpec) -> int:
    """Of its PriorityClass, else of the global default class, else 0."""
    if (named := cluster.priority_classes.get(spec.priority_class or "")) and named.spec:
        return named.spec.value
    classes = (known.spec for known in cluster.priority_classes.values())
    return min((known.value for known in classes if known and known.global_default), default=0)


def bind_fits_node(cluster: Cluster, event: Event) -> Violation | None:
    """With the node's other pods, of every scheduler and terminating ones too."""
    if not isinstance(event, BindDecided) or not (task := cluster.tasks.get(event.name)):
        return None
    node = cluster.nodes.get(event.node)
    if node is None or node.allocatable is None:
        return Violation("node-overcommitted", subject("node", event.node), f"{event.name} was bound to no known node")
    used = total(resident.request for resident in {**cluster.residents(event.node), task.name: task}.values())
    used.pop(VGPU_MEMORY_PERCENTAGE, None)
    if over := _requested_part(node_excess(used, node.allocatable), task):
        message = f"binding {event.name} left {event.node} over its allocatable by {over}"
        return Violation("node-overcommitted", subject("node", event.node), message)
    return None


def bind_fits_devices(cluster: Cluster, event: Event) -> Violation | None:
    """No card or DRA device is given twice, or over its size."""
    if not isinstance(event, BindDecided):
        return None
    if what := devices_overgiven(cluster, event.name, event.node, event.reservation):
        return Violation("device-overcommitted", subject("node", event.node), f"{event.name} was given {what}")
    return None


def volume_is_given_once(cluster: Cluster, event: Event) -> Violation | None:
    """To one claim, and a ReadWriteOncePod claim to one pod."""
    message = next(volumes_given_twice(cluster, event), None) if isinstance(event, BindDecided) else None
    return Violation("volume-given-twice", subject("pod", event.name), message) if message else None


def binds_within_capability(cluster: Cluster, decisions: Sequence[Event]) -> Iterable[Violation]:
    """Judged on the whole cycle, which lists its binds first though an eviction may have made room for one."""
    found = filter(None, (_over_capability(cluster, event) for event in decisions))
    return {violation.subject: violation for violation in found}.values()


def _over_capability(cluster: Cluster, event: Event) -> Violation | None:
    """Of the pod's queue, and in a queue tree of each ancestor."""
    if not isinstance(event, BindDecided) or not (task := cluster.tasks.get(event.name)):
        return None
    if (queue := cluster.queue_of(task)) is None:
        return None
    is_tree = has_queue_tree(cluster.policy)
    for name in [queue, *(cluster.ancestors(queue) if is_tree else ())]:
        if not ((known := cluster.queues.get(name)) and known.spec and known.spec.capability):
            continue
        held = total(
            pod.request
            for home, pods in cluster.tasks_by_queue().items()
            if home == name or (is_tree and name in cluster.ancestors(home))
            for pod in pods
            if pod is task or pod.expected_status in ("Bound", "Running")
        )
        if over := _requested_part(capability_excess(held, known.spec), task):
            message = f"binding {event.name} left queue {name} over its capability by {over}"
            return Violation("queue-over-capability", subject("queue", name), message)
    return None


def writes_to_live_uid(cluster: Cluster, event: Event) -> Violation | None:
    """A decision is about an incarnation that exists."""
    if not isinstance(event, _WRITES):
        return None
    known = cluster.objects(event.kind).get(event.name)
    if known is not None and known.uid == event.uid:
        return None
    message = f"the scheduler wrote to {event.name} with UID {event.uid}, which was gone"
    return Violation("write-to-deleted", subject(event.kind, event.name), message)


def victim_is_lawful(cluster: Cluster, event: Event) -> Violation | None:
    """The limits that no plugin can lift, and the word of the tier that decided."""
    if isinstance(event, EvictionDecided) and (objection := _objection(cluster, event)):
        message = f"{event.name} was evicted ({event.action}) for {event.beneficiary}, though {objection}"
        return Violation("unlawful-victim", subject("pod", event.name), message)
    return None


def gangs_start_whole(cluster: Cluster, decisions: Sequence[Event]) -> Iterator[Violation]:
    """A cycle that binds any member brings the gang to its minimum. A later action may break it again."""
    evicted = {event.name for event in decisions if isinstance(event, EvictionDecided)}
    binds = (cluster.tasks.get(event.name) for event in decisions if isinstance(event, BindDecided))
    for name in dict.fromkeys(task.group for task in binds if task and task.group):
        if (group := cluster.groups.get(name)) and group.spec:
            ready = (task for task in cluster.members(name).values() if task.name in evicted or _counts_as_ready(task))
            roles = [task.spec.role for task in ready if task.spec]
            for role, count in missing_members(group.spec, roles).items():
                message = f"{name} was bound {count} short of its minimum" + (f" of role {role}" if role else "")
                yield Violation("partial-gang", subject("podgroup", name), message)


def network_of(cluster: Cluster) -> NetworkTree:
    specs = {name: known.spec for name, known in cluster.hypernodes.items() if known.spec}
    return NetworkTree(specs, {name: node.spec.labels for name, node in cluster.nodes.items()})


def topology_breaches(cluster: Cluster, network: NetworkTree, name: str, only: Set[str] | None = None) -> Iterator[str]:
    """Of a group's hard topologies, or with `only`, those that bind one of these pods. Backfill heeds none."""
    if not ((group := cluster.groups.get(name)) and (spec := group.spec)):
        return
    parts: dict[tuple[str, NetworkTopology | None], dict[str, str]] = {}
    for task in cluster.members(name).values():
        is_placed = task.expected_status in ("Bound", "Running") and task.request.keys() - {PODS}
        if is_placed and task.spec and (node := task.occupied_node) and node in cluster.nodes:
            parts.setdefault(("its pods", spec.network_topology), {})[task.name] = node
            policy, values = subgroup_of(spec.subgroups, task.spec.labels)
            if policy:
                title = f"the pods of its subgroup {'-'.join((policy.name, *values))}"
                parts.setdefault((title, policy.network_topology), {})[task.name] = node
    for (title, topology), pods in parts.items():
        limit, nodes = network.highest_tier(topology), set(pods.values())
        is_over = limit is not None and network.tiers[network.holding(nodes) or CLUSTER] > limit
        if is_over and (only is None or not only.isdisjoint(pods)):
            yield f"{title} are on {some_of(sorted(nodes))}, which no HyperNode of tier {limit} or lower holds"


def hard_topologies_hold(cluster: Cluster, decisions: Sequence[Event]) -> Iterator[Violation]:
    plugin = cluster.policy.plugin(PLUGIN)
    if plugin and plugin.enables("enabledHyperNodeGradient"):
        bound = {event.name for event in decisions if isinstance(event, BindDecided)}
        network = network_of(cluster)
        for name in sorted({task.group for pod in bound if (task := cluster.tasks.get(pod)) and task.group}):
            for breach in topology_breaches(cluster, network, name, bound):
                yield Violation("topology-violated", subject("podgroup", name), f"{name} was bound so that {breach}")


def evictions_have_beneficiaries(cluster: Cluster, decisions: Iterable[Event]) -> Iterator[Violation]:
    """The cycle that evicts a pod also gives its beneficiary a place."""
    for event in decisions:
        if isinstance(event, EvictionDecided):
            winner = cluster.tasks.get(event.beneficiary)
            if not (winner and ((winner.pipelined and winner.pipelined.node) or winner.binding)):
                message = f"{event.name} was evicted for {event.beneficiary}, which was not pipelined"
                yield Violation("useless-eviction", subject("pod", event.name), message)


def allocations_add_up(cluster: Cluster) -> Iterator[Violation]:
    """A queue reports the sum of its pods and its descendants' pods, whoever placed them."""
    held: dict[str, list[Resources]] = {}
    for queue, own in cluster.allocated().items():
        for name in (queue, *cluster.ancestors(queue)):
            held.setdefault(name, []).append(own)
    for name, known in sorted(cluster.queues.items()):
        reported, amount = known.reported.allocated or {}, total(held[name])
        if allocation_gap(reported, amount):
            message = f"queue {name} holds {describe_resources(amount)} and reports {describe_resources(reported)}"
            yield Violation("queue-allocated-mismatch", subject("queue", name), message)


def violations(cluster: Cluster, event: Event) -> list[Violation]:
    """What this event would break. Call it before the event is applied."""
    checks = (writes_to_live_uid, bind_fits_node, bind_fits_devices, volume_is_given_once, victim_is_lawful)
    return [violation for check in checks if (violation := check(cluster, event))]


def cycle_violations(cluster: Cluster, decisions: Sequence[Event]) -> list[Violation]:
    """What a cycle broke. Call it once all its decisions are applied, and before any outcome is."""
    checks = (binds_within_capability, gangs_start_whole, hard_topologies_hold, evictions_have_beneficiaries)
    return [violation for check in checks for violation in check(cluster, decisions)]


def rest_violations(cluster: Cluster) -> list[Violation]:
    """What is wrong once a cycle has seen the last change and its writes have settled."""
    return list(allocations_add_up(cluster))


class Auditor:
    """Checks each decision and each cycle in a stream of events."""

    def __init__(self) -> None:
        self._decisions: list[Event] = []
        self._awaited = 0

    def hear(self, event: Event, cluster: Cluster) -> list[Violation]:
        """Call it before the event is applied."""
        found = self.flush(cluster)
        if isinstance(event, CycleDecided):
            self._decisions, self._awaited = [], event.decisions
        elif self._awaited:
            self._decisions.append(event)
            self._awaited -= 1
        return found + violations(cluster, event)

    def flush(self, cluster: Cluster) -> list[Violation]:
        """Check the last cycle, if all of it has been applied."""
        if self._awaited or not self._decisions:
            return []
        decisions, self._decisions = self._decisions, []
        return cycle_violations(cluster, decisions)


def _requested_part(excess: Resources, task: Task) -> str:
    """A bind is not to blame for an excess of something that the pod does not request."""
    return listed([describe_amount(name, amount) for name, amount in excess.items() if task.request.get(name)])


def _counts_as_ready(task: Task) -> bool:
    return is_ready(task) or (task.expected_status == "Pending" and not task.request.keys() - {PODS})


def _objection(cluster: Cluster, event: EvictionDecided) -> str | None:
    victim, winner = cluster.tasks.get(event.name), cluster.tasks.get(event.beneficiary)
    if not (victim and victim.spec and winner and winner.spec):
        return "one of the two does not exist"
    home, reason = cluster.queue_of(victim), event.reason
    queue = cluster.queues.get(home or "")
    is_same_queue, reclaims = home == cluster.queue_of(winner), is_reclaim(event.action)
    allowers = [v.plugin for v in reason.votes if v.tier == reason.deciding_tier and v.allows] if reason else None
    objections = {
        "it was not running": victim.expected_status not in ("Bound", "Running"),
        "it is marked as not preemptable": not victim.spec.preemptable,
        "the beneficiary's preemptionPolicy is Never": not winner.spec.may_preempt,
        "it is in no queue": queue is None,
        "preempt may not cross queues": is_preempt(event.action) and not is_same_queue,
        "reclaim may not take from its own queue": reclaims and is_same_queue,
        "its queue is not reclaimable": reclaims and bool(queue and queue.spec and not queue.spec.reclaimable),
        "no plugin allowed it": allowers == [],
        "priority allowed it and it does not rank lower": "priority" in (allowers or ())
        and event.action != "gangreclaim"
        and not _ranks_lower(cluster, victim, winner),
    }
    return next((objection for objection, stands in objections.items() if stands), None)


def _ranks_lower(cluster: Cluster, victim: Task, winner: Task) -> bool:
    def rank(task: Task) -> int:
        group = cluster.groups.get(task.group or "")
        if victim.group != winner.group:
            return job_priority(cluster, group.spec) if group and group.spec else 0
        priorities = (task.spec.task_priority, task.spec.priority) if task.spec else ()
        return next((priority for priority in priorities if priority is not None), 1)

    return rank(victim) < rank(winner)
