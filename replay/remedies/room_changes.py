"""Changes that make room: more usable nodes, or fewer other jobs."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from lahar.domain import reasons as r
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.devices import NodeAccess, ResourceSliceSpec
from lahar.domain.events.devices import ResourceSliceCreated
from lahar.domain.events.node import NodeAdded, NodeReadinessChanged, NodeTaintsChanged, NodeUncordoned
from lahar.domain.events.podgroup import PodGroupDeleted
from lahar.domain.events.task import TaskDeleted
from lahar.domain.gangs import count_ready
from lahar.domain.instants import MINUTE
from lahar.domain.invariants import network_of
from lahar.domain.resources import PODS, Resources, largest, minus, shortfall, total
from lahar.domain.specs import PodSpec
from lahar.domain.units import counted, describe_resources, listed, some_of
from lahar.domain.vgpu import VGPU_MEMORY_PERCENTAGE, is_shared_gpu
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.sufficiency import counts_unseen_pods
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate
from lahar.replay.remedies.changes import Change, ChangeKind

_HOSTNAME = "kubernetes.io/hostname"
_OUT_OF_SERVICE = tuple(f"node.kubernetes.io/{state}" for state in ("unschedulable", "not-ready", "unreachable"))
_SERVICES = ("ReplicaSet", "StatefulSet")
_TIME_TO_MAKE_PODS = MINUTE
_MOST_NAMED = 5
_MOST_NEW_NODES = 1024


def room_changes(blocked: BlockedJob, kinds: Collection[ChangeKind]) -> Iterator[Candidate]:
    if blocked.has(r.NoNode, r.NoHyperNode):
        yield from _return_to_service(blocked)
    if blocked.has(r.NoNode, r.NoHyperNode, r.ClusterFull, r.QueueLimit, r.QueueOverused):
        sandbox = blocked.sandbox
        all_stuck = sandbox.once(
            "stuck", lambda: {name for name in sandbox.cluster.groups if _why_stuck(sandbox, name)}
        )
        jobs = _jobs_in_the_way(blocked) if all_stuck or "wait" in kinds else []
        if stuck := [name for name in jobs if name in all_stuck]:
            yield _remove("delete", stuck)
        if running := [name for name in jobs if name not in all_stuck and _will_end(blocked.cluster, name)]:
            yield _remove("wait", running)
        yield from _add_nodes(blocked)


def _return_to_service(blocked: BlockedJob) -> Iterator[Candidate]:
    idle = [
        node for node in suitable_nodes(blocked.cluster, blocked.waiting) if node.spec.cordoned or not node.spec.ready
    ]
    idle.sort(key=lambda node: (not node.spec.ready, _distance(blocked, node)))

    def apply(sandbox: Sandbox, step: int) -> Change:
        nodes = idle[: step + 1]
        for node in nodes:
            sandbox.write(NodeUncordoned, node)
            sandbox.write(NodeReadinessChanged, node, ready=True)
            taints = tuple(taint for taint in node.spec.taints if taint.key not in _OUT_OF_SERVICE)
            sandbox.write(NodeTaintsChanged, node, taints=taints)
        cordoned = [node.name for node in nodes if node.spec.cordoned]
        down = [node.name for node in nodes if not node.spec.ready]
        clauses = [f"uncordon {some_of(cordoned)}"] * bool(cordoned) + [f"make {some_of(down)} Ready"] * bool(down)
        return Change(kind="uncordon", text=listed(clauses), command=() if down else ("kubectl", "uncordon", *cordoned))

    if idle:
        yield Candidate("uncordon", "", apply, len(idle))


def _add_nodes(blocked: BlockedJob) -> Iterator[Candidate]:
    usable = [node for node in suitable_nodes(blocked.cluster, blocked.waiting) if _is_tolerated(blocked.waiting, node)]
    if not usable:
        return
    slices = _slices_by_node(blocked)

    def room(node: Node) -> tuple[int, int, float]:
        cards = len(node.spec.vgpus) if any(map(is_shared_gpu, blocked.need)) else 0
        devices = sum(len(spec.devices) for spec in slices.get(node.name, ()))
        return devices, cards, sum((node.allocatable or {}).get(n, 0) / a for n, a in blocked.need.items() if a)

    like = max(usable, key=room)
    taints = tuple(taint for taint in like.spec.taints if taint.key not in _OUT_OF_SERVICE)

    def apply(sandbox: Sandbox, step: int) -> Change:
        for index in range(step + 1):
            name = f"{like.name}-like-{index}"
            labels = {**like.spec.labels, _HOSTNAME: name}
            fresh = {"labels": labels, "taints": taints, "cordoned": False, "ready": True}
            sandbox.create(NodeAdded, name, spec=like.spec.model_copy(update=fresh))
            for number, spec in enumerate(slices.get(like.name, ())):
                own = {"pool": f"{spec.pool}-like-{index}", "access": NodeAccess(node=name)}
                sandbox.create(ResourceSliceCreated, f"{name}-{number}", spec=spec.model_copy(update=own))
        size = describe_resources({name: n for name, n in (like.allocatable or {}).items() if name in blocked.need})
        return Change(kind="add-nodes", text=f"add {counted(step + 1, 'node')} like {like.name} ({size})")

    wanting = sum(task.expected_status == "Pending" for task in blocked.cluster.tasks.values())
    yield Candidate("add-nodes", "", apply, min(wanting + len(blocked.cluster.groups), _MOST_NEW_NODES))


def _slices_by_node(blocked: BlockedJob) -> dict[str, list[ResourceSliceSpec]]:
    """Only for a job that claims devices."""
    found: dict[str, list[ResourceSliceSpec]] = {}
    for _, known in sorted(blocked.cluster.resource_slices.items()) if _claims_devices(blocked) else ():
        if known.spec and known.spec.access and known.spec.access.node:
            found.setdefault(known.spec.access.node, []).append(known.spec)
    return found


def _claims_devices(blocked: BlockedJob) -> bool:
    return any(spec.resource_claims for spec in blocked.waiting)


def _remove(kind: Literal["wait", "delete"], jobs: list[str]) -> Candidate:
    def apply(sandbox: Sandbox, step: int) -> Change:
        cluster, going = sandbox.cluster, tuple(jobs[: step + 1])
        state = "none of which is running" if step else f"which {_why_stuck(sandbox, going[0])}"
        for name in going:
            for task in list(cluster.members(name).values()) or filter(None, [cluster.tasks.get(name)]):
                sandbox.write(TaskDeleted, task)
            if name in cluster.groups:
                sandbox.write(PodGroupDeleted, cluster.groups[name])
        if kind == "wait":
            return Change(kind=kind, text=f"wait for {_named(going)} to end", awaited=going)
        return Change(kind=kind, text=f"delete or repair {_named(going)}, {state}", deleted=going)

    return Candidate(kind, "", apply, len(jobs), lambda item: _remove(kind, [*jobs[:item], *jobs[item + 1 :]]))


def _why_stuck(sandbox: Sandbox, name: str) -> str | None:
    """For a job that holds room or a reservation and does no work. One that only awaits its turn is not stuck."""
    cluster = sandbox.cluster
    group, pods = cluster.groups.get(name), cluster.members(name).values()
    if not (group and group.spec) or group.phase == "Running" or counts_unseen_pods(cluster, name):
        return None
    ready, minimum = count_ready(pods), group.spec.min_member
    if any(task.is_allocated for task in pods):
        return f"has only {ready} of the {counted(minimum, 'pod')} that it needs" if ready < minimum else None
    is_new = group.created_at is not None and sandbox.now - group.created_at < _TIME_TO_MAKE_PODS
    waiting = [task.spec for task in sandbox.waiting_pods(name) if task.spec]
    if pods and all(task.is_finished for task in pods):
        return "still has a reservation though its pods have ended"
    if not is_new and len(waiting) + ready < max(minimum, 1) and cluster.coverage.covers("pod", "complete"):
        return f"is admitted but has {'too few' if pods else 'no'} pods"
    if waiting and not any(_suitable(cluster.nodes.values(), waiting[:1], usable_only=True)):
        return "is admitted but fits no node"
    return None


def _will_end(cluster: Cluster, name: str) -> bool:
    """Only a job that runs comes to an end, and a service never does."""
    pods = cluster.members(name).values() or filter(None, [cluster.tasks.get(name)])
    return any(task.is_allocated and _owner_kind(task) not in _SERVICES for task in pods)


def _named(jobs: Iterable[str]) -> str:
    return some_of([job_name_of(name) for name in jobs], _MOST_NAMED)


def _jobs_in_the_way(blocked: BlockedJob) -> list[str]:
    """PodGroups, and pods that have none, in the order that frees what this job needs soonest."""
    cluster = blocked.cluster
    holding: dict[str, list[Task]] = {}
    rivals, claims_devices = [], _claims_devices(blocked)
    for task in map(cluster.tasks.__getitem__, sorted(cluster.tasks)):
        if claims_devices and task.is_allocated and task.spec and task.spec.resource_claims:
            rivals.append(task.group or task.name)
            holding.setdefault(task.group or task.name, []).append(task)
        elif task.is_allocated and task.request.keys() & blocked.need.keys() and not _is_daemon(task):
            holding.setdefault(task.group or task.name, []).append(task)
    held: dict[str, Resources] = {name: total(task.request for task in tasks) for name, tasks in holding.items()}
    for name, group in sorted(cluster.groups.items()):
        if group.spec and group.expected_phase == "Inqueue" and name not in held:
            held[name] = group.spec.min_resources or {}
    held.pop(blocked.goal.group, None)
    ranked = sorted(held, key=lambda name: _fit(held[name], blocked.missing or blocked.need))
    first: list[str] = []
    if limited := set(blocked.limiting_queues):
        queues = {name: job.queue for name in ranked if (job := cluster.groups.get(name)) and job.queue}
        first = [name for name, queue in queues.items() if limited & {queue, *cluster.ancestors(queue)}]
    elif emptiest := next((why.emptiest for why in blocked.reasons(r.NoHyperNode)), None):
        nodes = network_of(cluster).nodes.get(emptiest, set())
        first = [name for name in ranked if any(task.node in nodes for task in holding.get(name, ()))]
    elif blocked.has(r.NoNode):
        usable = suitable_nodes(cluster, blocked.waiting, usable_only=True)
        blocking = [_jobs_to_clear(blocked, node) for node in usable]
        first = [name for names in sorted(blocking, key=len) for name in names if name in held]
    return list(dict.fromkeys([*first, *(name for name in rivals if name in held), *ranked]))


def _fit(held: Resources, missing: Resources) -> tuple[float, float]:
    """A sort key: the smallest job that covers what is missing, or else the one that comes nearest."""
    parts = [held.get(name, 0) / amount for name, amount in missing.items() if amount > 0] or [0]
    return -min(*parts, 1), max(parts)


def _jobs_to_clear(blocked: BlockedJob, node: Node) -> list[str]:
    """The jobs that must leave a node before one more of the waiting pods fits there."""
    pod, free = _largest(blocked.waiting), minus(node.allocatable or {}, blocked.cluster.used(node.name))
    by_job: dict[str, Resources] = {}
    for name, task in sorted(blocked.cluster.residents(node.name).items()):
        if task.group != blocked.goal.group and not _is_daemon(task):
            by_job[task.group or name] = total([by_job.get(task.group or name, {}), task.request])
    while not shortfall(pod, free) and pod:
        free = minus(free, pod)
    leaving = []
    while by_job and (missing := shortfall(pod, free)):
        leaving.append(min(by_job, key=lambda name: _fit(by_job[name], missing)))
        free = total([free, by_job.pop(leaving[-1])])
    return [] if shortfall(pod, free) else leaving


def suitable_nodes(cluster: Cluster, pods: list[PodSpec], *, usable_only: bool = False) -> list[Node]:
    """Those that are large enough and carry the labels. This only guides guesses: the scheduler has the say."""
    return sorted(_suitable(cluster.nodes.values(), pods, usable_only=usable_only), key=lambda node: node.name)


def size_needed(pods: list[PodSpec]) -> Resources:
    """What a node must offer to hold any of them."""
    return {name: amount for name, amount in _largest(pods).items() if name != VGPU_MEMORY_PERCENTAGE}


def _suitable(nodes: Iterable[Node], pods: list[PodSpec], *, usable_only: bool) -> Iterator[Node]:
    size = size_needed(pods)
    selectors = {each for spec in pods for each in spec.constraints.node_selector}
    affinities = {spec.constraints.required_nodes for spec in pods if spec.constraints.required_nodes}
    return (
        node
        for node in nodes
        if node.allocatable and not shortfall(size, node.allocatable)
        if all(each.matches(node.spec.labels) for each in selectors)
        if all(any(all(e.matches(node.spec.labels) for e in term.labels) for term in terms) for terms in affinities)
        if not usable_only or (node.spec.ready and not node.spec.cordoned and _is_tolerated(pods, node))
    )


def _is_tolerated(pods: list[PodSpec], node: Node) -> bool:
    return all(
        taint.effect == "PreferNoSchedule"
        or taint.key in _OUT_OF_SERVICE
        or any(toleration.tolerates(taint) for toleration in pod.constraints.tolerations)
        for taint in node.spec.taints
        for pod in pods[:1]
    )


def _distance(blocked: BlockedJob, node: Node) -> int:
    return len(shortfall(_largest(blocked.waiting), minus(node.allocatable or {}, blocked.cluster.used(node.name))))


def _largest(pods: list[PodSpec]) -> Resources:
    return {name: amount for name, amount in largest(spec.request for spec in pods).items() if name != PODS}


def _is_daemon(task: Task) -> bool:
    return _owner_kind(task) in ("DaemonSet", "Node")


def _owner_kind(task: Task) -> str | None:
    return task.spec.owner.kind if task.spec and task.spec.owner else None
