"""Triggers that look at the cluster and its config. Each yields the objects that meet it."""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.domain import job_rules
from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.queue import ROOT, Queue
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import derive_workload
from lahar.domain.identity import Kind, bare_name, namespace_of, subject
from lahar.domain.instants import MINUTE
from lahar.domain.resources import PODS, Resources, countable, nonzero, scaled, total
from lahar.domain.specs import JobSpec, PodSpec, QueueSpec
from lahar.domain.topology import NetworkTopology
from lahar.domain.units import counted
from lahar.domain.vgpu import VGPU_CORES, VGPU_MEMORY, card_requests
from lahar.replay.faults.wait_triggers import GENERATED, excess, extended

_PARTIAL_RESTARTS = ("RestartPod", "RestartTask", "RestartPartition")


class Sign(NamedTuple):
    subject: str
    seen: str
    position: int


def _sign(kind: Kind, about: Aggregate, seen: str) -> Sign:
    return Sign(subject(kind, about.name), seen, about.position)


def _families(cluster: Cluster) -> Iterator[tuple[Queue, QueueSpec, dict[str, QueueSpec]]]:
    """Each parent with its children, unless the config is known to treat queues as flat."""
    capacity = cluster.policy.plugin("capacity")
    if cluster.config.policy and not (capacity and capacity.enables("enableHierarchy")):
        return
    children: dict[str, dict[str, QueueSpec]] = {}
    for name, queue in cluster.queues.items():
        if queue.spec and name != ROOT and (queue.spec.parent or capacity):
            children.setdefault(queue.spec.parent or ROOT, {})[name] = queue.spec
    for name, specs in children.items():
        if (parent := cluster.queues.get(name)) and parent.spec:
            yield parent, parent.spec, specs


def _cluster_size(cluster: Cluster, root: QueueSpec) -> Resources:
    """The releases that ask for it also write it into root's deserved."""
    if cluster.coverage.covers("node", "complete"):
        return total(node.allocatable or {} for node in cluster.nodes.values())
    return root.deserved


def child_above_cluster(cluster: Cluster) -> Iterator[Sign]:
    for parent, spec, children in _families(cluster):
        for name, child in children.items() if parent.name == ROOT else ():
            if over := excess(child.capability, _cluster_size(cluster, spec)):
                yield _sign("queue", cluster.queues[name], f"queue {name} is capped at {over} that the cluster has")


def child_names_more(cluster: Cluster) -> Iterator[Sign]:
    for parent, spec, children in _families(cluster):
        for name, child in children.items() if parent.name != ROOT else ():
            if more := [each for each in extended(nonzero(child.capability)) if each not in spec.capability]:
                yield _sign("queue", parent, f"queue {name} caps {more[0]}, and its parent {parent.name} does not")


def children_above_parent(cluster: Cluster) -> Iterator[Sign]:
    for parent, spec, children in _families(cluster):
        if parent.name == ROOT:
            continue
        for name, child in children.items():
            if over := excess(child.capability, spec.capability):
                yield _sign("queue", parent, f"queue {name} is capped at {over} of its parent {parent.name}")
        for field in ("deserved", "guarantee"):
            if over := excess(total(getattr(child, field) for child in children.values()), getattr(spec, field)):
                yield _sign("queue", parent, f"the children of queue {parent.name} have as {field} {over} of its own")


def guarantees_above_parent(cluster: Cluster) -> Iterator[Sign]:
    for parent, spec, children in _families(cluster):
        limit = _cluster_size(cluster, spec) if parent.name == ROOT else spec.capability
        if over := excess(total(child.guarantee for child in children.values()), limit):
            yield _sign("queue", parent, f"the children of queue {parent.name} are guaranteed {over} that it may use")


def own_ancestor(cluster: Cluster) -> Iterator[Sign]:
    for parent, _, _ in _families(cluster):
        last = cluster.queues.get([parent.name, *cluster.ancestors(parent.name)][-1])
        if last and last.name != ROOT and last.spec and last.spec.parent == parent.name:
            yield _sign("queue", parent, f"queue {parent.name} is its own ancestor")


def open_under_closed(cluster: Cluster) -> Iterator[Sign]:
    for parent, _, children in _families(cluster):
        for name in children if parent.reported.state == "Closed" else ():
            if cluster.queues[name].is_open:
                yield _sign("queue", cluster.queues[name], f"queue {name} is Open under {parent.name}, which is Closed")


def allocated_counts_running_only(cluster: Cluster) -> Iterator[Sign]:
    for name, tasks in cluster.tasks_by_queue().items():
        queue, starting = cluster.queues.get(name), [task for task in tasks if task.status == "Bound"]
        if queue and starting and queue.reported.allocated is not None:
            running = total(task.request for task in tasks if task.status == "Running")
            compared = countable(total(task.request for task in starting)).keys() - {PODS}
            if compared and all(queue.reported.allocated.get(each, 0) == running.get(each, 0) for each in compared):
                yield _sign("queue", queue, f"the status of queue {name} leaves out {counted(len(starting), 'pod')}")


def card_parts_above_cap(cluster: Cluster) -> Iterator[Sign]:
    for name, queue in cluster.queues.items():
        capability = queue.spec.capability if queue.spec else {}
        if caps := {each: capability[each] for each in (VGPU_MEMORY, VGPU_CORES) if each in capability}:
            asked = total(scaled(pod.request, count) for _, _, pod, count, own in _pods(cluster) if own == name)
            if over := excess(asked, caps):
                yield _sign("queue", queue, f"the pods of queue {name} ask for {over} of its capability")


def part_of_card_by_percentage(cluster: Cluster) -> Iterator[Sign]:
    for kind, about, pod, _, _ in _pods(cluster):
        for each in card_requests(pod.containers) if pod.resources else ():
            if each.percentage and each.percentage < 100 and not each.memory:
                yield _sign(kind, about, f"{about.name} asks for {each.percentage}% of a card's memory")


def cards_of_another_node(cluster: Cluster) -> Iterator[Sign]:
    for task in cluster.tasks.values():
        given = task.spec.vgpu_assignment if task.spec and task.is_allocated else None
        if given and given.node and task.node and given.node != task.node:
            yield _sign("pod", task, f"{task.name} is on {task.node}, with cards of {given.node}")


def numbered_gpus_on_one_node(cluster: Cluster) -> Iterator[Sign]:
    for node in cluster.occupied_nodes():
        holders = [task for task in cluster.residents(node).values() if "volcano.sh/gpu-number" in task.request]
        if len(holders) > 1:
            yield _sign("pod", holders[1], f"{holders[0].name} and {holders[1].name} both have such cards on {node}")


def _pods(cluster: Cluster) -> Iterator[tuple[Kind, Aggregate, PodSpec, int, str | None]]:
    """Live pods, and the templates of jobs whose pods are not shown, each with its count and its queue."""
    shown = set()
    for task in cluster.tasks.values():
        if task.spec:
            shown.add(job_rules.owning_job(task.name, task.spec))
            if not task.is_finished:
                yield "pod", task, task.spec, 1, cluster.queue_of(task) or task.spec.queue
    for job, spec in _jobs(cluster):
        for role in spec.roles if job.name not in shown else ():
            yield "vcjob", job, role.template, role.replicas, spec.queue
    for workload in () if cluster.coverage.covers("pod", "complete") else cluster.workloads.shown.values():
        about = Aggregate("", workload.name, position=workload.position)
        is_shown = any(name.startswith(f"{workload.name}-") and task.spec for name, task in cluster.tasks.items())
        is_live = workload.spec.state not in ("suspended", "finished")
        for gang in derive_workload(cluster, workload.name, workload.spec) if is_live and not is_shown else ():
            yield from (
                ("workload", about, each.spec, each.replicas, gang.spec.queue) for each in gang.sets if gang.spec
            )


def nodegroup_before_predicates(cluster: Cluster) -> Iterator[Sign]:
    order = [plugin.name for tier in cluster.policy.tiers for plugin in tier if plugin.enables("enablePredicate")]
    if "nodegroup" in order and "predicates" in order[order.index("nodegroup") :]:
        yield Sign("policy/scheduler", "the config lists nodegroup before predicates", cluster.config.position)


def spare_replicaset_group(cluster: Cluster) -> Iterator[Sign]:
    return _spare_groups(cluster, "ReplicaSet")


def spare_statefulset_group(cluster: Cluster) -> Iterator[Sign]:
    return _spare_groups(cluster, "StatefulSet")


def idle_replicaset_group(cluster: Cluster) -> Iterator[Sign]:
    return _idle_groups(cluster, "ReplicaSet")


def idle_statefulset_group(cluster: Cluster) -> Iterator[Sign]:
    return _idle_groups(cluster, "StatefulSet")


def _spare_groups(cluster: Cluster, kind: str) -> Iterator[Sign]:
    for group, owner, pod in _empty_groups(cluster, kind):
        if pod and pod.group:
            yield _sign("podgroup", group, f"{kind} {owner} owns {group.name}, while its pods are in {pod.group}")


def _idle_groups(cluster: Cluster, kind: str) -> Iterator[Sign]:
    for group, owner, pod in _empty_groups(cluster, kind):
        if pod is None and group.phase == "Inqueue" and cluster.coverage.covers("pod", "complete"):
            yield _sign("podgroup", group, f"{kind} {owner} has no pods, and its PodGroup is Inqueue")


def _empty_groups(cluster: Cluster, kind: str) -> Iterator[tuple[PodGroup, str, Task | None]]:
    """The generated groups that have no pods, each with its owner and a pod of that owner's."""
    owned = [
        (group, group.spec.owner.name)
        for name, group in cluster.groups.items()
        if group.spec and group.spec.owner and group.spec.owner.kind == kind
        if bare_name(name).startswith(GENERATED) and not cluster.members(name)
    ]
    pods = {
        (namespace_of(name), task.spec.owner.name): task
        for name, task in (cluster.tasks.items() if owned else ())
        if task.spec and task.spec.owner and task.spec.owner.kind == kind
    }
    return ((group, owner, pods.get((namespace_of(group.name), owner))) for group, owner in owned)


def failed_group_inqueue(cluster: Cluster) -> Iterator[Sign]:
    for group, pods in _inqueue_groups(cluster):
        if all(pod.is_finished for pod in pods) and any(pod.phase == "Failed" for pod in pods):
            yield _sign("podgroup", group, f"{group.name} is Inqueue, though its pods have finished")


def terminating_group_inqueue(cluster: Cluster) -> Iterator[Sign]:
    for group, pods in _inqueue_groups(cluster):
        if all(pod.occupied_node and cluster.now - (pod.releasing_since or cluster.now) >= MINUTE for pod in pods):
            yield _sign("podgroup", group, f"{group.name} is Inqueue, though its pods are terminating")


def _inqueue_groups(cluster: Cluster) -> Iterator[tuple[PodGroup, list[Task]]]:
    for name, group in cluster.groups.items():
        if group.phase == "Inqueue" and group.spec and len(cluster.members(name)) >= max(group.spec.min_member, 1):
            yield group, list(cluster.members(name).values())


def _jobs(cluster: Cluster) -> Iterator[tuple[Job, JobSpec]]:
    return ((job, job.spec) for job in cluster.jobs.values() if job.spec and job.phase not in job_rules.FINISHED)


def _pods_of(cluster: Cluster, job: Job, spec: JobSpec, role: str | None = None) -> list[Task]:
    """By their names, since a table's rows do not say whose they are."""
    roles = [each for each in spec.roles if role in (None, each.name)]
    most = len(cluster.tasks)
    names = (f"{job.name}-{each.name}-{index}" for each in roles for index in range(min(each.replicas, most)))
    return [cluster.tasks[name] for name in names if name in cluster.tasks]


def dependency_finished(cluster: Cluster) -> Iterator[Sign]:
    for job, spec in _jobs(cluster):
        for role in spec.roles:
            is_held = role.depends_on and role.replicas and not _pods_of(cluster, job, spec, role.name)
            for first in role.depends_on if is_held else ():
                if {pod.phase for pod in _pods_of(cluster, job, spec, first)} == {"Succeeded"}:
                    yield _sign("vcjob", job, f"task {role.name} of {job.name} has no pods, and {first} has succeeded")


def group_newer_than_pods(cluster: Cluster) -> Iterator[Sign]:
    for name, group in cluster.groups.items():
        job = cluster.jobs.get(job_rules.owning_job(name, group.spec) or "") if group.phase == "Pending" else None
        if job and job.spec and any(each.action in _PARTIAL_RESTARTS for each in job_rules.all_policies(job.spec)):
            born = [pod.created_at for pod in cluster.members(name).values() if pod.is_allocated and pod.created_at]
            if born and group.created_at and min(born) < group.created_at:
                yield _sign("vcjob", job, f"{job.name} runs {counted(len(born), 'pod')}, and its PodGroup is Pending")


def restarts_on_own_deletions(cluster: Cluster) -> Iterator[Sign]:
    for job in cluster.jobs.values():
        if job.spec and job.reported and job.reported.retries > 1:
            policies = job_rules.all_policies(job.spec)
            if any(each.action == "RestartTask" and "PodEvicted" in each.events for each in policies):
                yield _sign("vcjob", job, f"{job.name} has that policy, and was retried {job.reported.retries} times")


def job_with_two_groups(cluster: Cluster) -> Iterator[Sign]:
    for job, _ in _jobs(cluster):
        old = cluster.groups.get(job.name)
        if old and job_rules.owning_job(old.name, old.spec) == job.name and f"{job.name}-{job.uid}" in cluster.groups:
            yield _sign("vcjob", job, f"{job.name} has a PodGroup of each name")


def running_job_all_pending(cluster: Cluster) -> Iterator[Sign]:
    for job, spec in _jobs(cluster):
        pods = _pods_of(cluster, job, spec) if job.phase == "Running" else []
        if len(pods) >= max(spec.min_available, 1) and all(pod.status == "Pending" for pod in pods):
            yield _sign("vcjob", job, f"{job.name} is Running, and its pods are Pending")


def partitions_without_minimum(cluster: Cluster) -> Iterator[Sign]:
    for job, spec in _jobs(cluster):
        for role in spec.roles:
            if role.partitions and role.replicas and not (role.partitions.min_partitions or role.min_available):
                yield _sign("vcjob", job, f"task {role.name} of {job.name} has a minAvailable of 0")


def subgroup_tier_by_name(cluster: Cluster) -> Iterator[Sign]:
    asked: list[tuple[Kind, Aggregate, NetworkTopology | None]] = [
        ("vcjob", job, role.partitions.network_topology)
        for job, spec in _jobs(cluster)
        for role in spec.roles
        if role.partitions
    ]
    for group in cluster.groups.values():
        asked += [("podgroup", group, each.network_topology) for each in (group.spec.subgroups if group.spec else ())]
    for kind, about, topology in asked:
        if topology and topology.is_hard and topology.highest_tier_name:
            yield _sign(kind, about, f"{about.name} confines its subgroups to tier {topology.highest_tier_name}")
