"""Changes that make room: more usable nodes, or fewer other jobs."""

from collections.abc import Iterator

from lahar.domain import reasons as r
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.node import NodeAdded, NodeReadinessChanged, NodeTaintsChanged, NodeUncordoned
from lahar.domain.events.podgroup import PodGroupDeleted
from lahar.domain.events.task import TaskDeleted
from lahar.domain.resources import PODS, Resources, largest, minus, shortfall, total
from lahar.domain.specs import PodSpec
from lahar.domain.units import counted, describe_resources, listed, some_of
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.subjects import job_name_of
from lahar.replay.remedies.candidate_changes import Impasse, Lever
from lahar.replay.remedies.changes import Change

_HOSTNAME = "kubernetes.io/hostname"
_OUT_OF_SERVICE = tuple(f"node.kubernetes.io/{state}" for state in ("unschedulable", "not-ready", "unreachable"))
_MOST_NAMED = 5
_MOST_NEW_NODES = 1024


def room_levers(impasse: Impasse) -> Iterator[Lever]:
    if impasse.has(r.NoNode):
        yield from _return_to_service(impasse)
    if impasse.has(r.NoNode, r.ClusterFull, r.QueueLimit, r.QueueOverused):
        if jobs := _jobs_in_the_way(impasse):
            yield _wait(jobs)
        yield from _add_nodes(impasse)


def _return_to_service(impasse: Impasse) -> Iterator[Lever]:
    idle = [
        node for node in suitable_nodes(impasse.cluster, impasse.waiting) if node.spec.cordoned or not node.spec.ready
    ]
    idle.sort(key=lambda node: (not node.spec.ready, _distance(impasse, node)))

    def turn(sandbox: Sandbox, setting: int) -> Change:
        nodes = idle[: setting + 1]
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
        yield Lever("uncordon", "", turn, len(idle))


def _add_nodes(impasse: Impasse) -> Iterator[Lever]:
    usable = [node for node in suitable_nodes(impasse.cluster, impasse.waiting) if _is_tolerated(impasse.waiting, node)]
    if not usable:
        return
    like = max(usable, key=lambda node: sum((node.allocatable or {})[n] / a for n, a in impasse.need.items() if a))
    taints = tuple(taint for taint in like.spec.taints if taint.key not in _OUT_OF_SERVICE)

    def turn(sandbox: Sandbox, setting: int) -> Change:
        for index in range(setting + 1):
            name = f"{like.name}-like-{index}"
            labels = {**like.spec.labels, _HOSTNAME: name}
            fresh = {"labels": labels, "taints": taints, "cordoned": False, "ready": True}
            sandbox.create(NodeAdded, name, spec=like.spec.model_copy(update=fresh))
        size = describe_resources({name: (like.allocatable or {})[name] for name in impasse.need})
        return Change(kind="add-nodes", text=f"add {counted(setting + 1, 'node')} like {like.name} ({size})")

    wanting = sum(task.expected_status == "Pending" for task in impasse.cluster.tasks.values())
    yield Lever("add-nodes", "", turn, min(wanting + len(impasse.cluster.groups), _MOST_NEW_NODES))


def _wait(jobs: list[str]) -> Lever:
    def turn(sandbox: Sandbox, setting: int) -> Change:
        cluster, ending = sandbox.cluster, jobs[: setting + 1]
        stuck = [name for name in ending if _cannot_end(cluster, name)]
        for name in ending:
            for task in list(cluster.members(name).values()) or filter(None, [cluster.tasks.get(name)]):
                sandbox.write(TaskDeleted, task)
            if name in cluster.groups:
                sandbox.write(PodGroupDeleted, cluster.groups[name])
        doubt = f" ({_named(stuck)} {'is' if len(stuck) == 1 else 'are'} not running, and may have to be deleted)"
        return Change(kind="wait", text=f"wait for {_named(ending)} to end{doubt * bool(stuck)}", awaited=tuple(ending))

    return Lever("wait", "", turn, len(jobs), lambda item: _wait([*jobs[:item], *jobs[item + 1 :]]))


def _cannot_end(cluster: Cluster, name: str) -> bool:
    """Neither half a gang nor a group without a live pod does any work, so the wait for one may never end."""
    group, pods = cluster.groups.get(name), cluster.members(name).values()
    if not (group and group.spec) or group.phase == "Running" or (group.expected_phase == "Pending" and not pods):
        return False
    holding, done = sum(task.is_allocated for task in pods), sum(task.phase == "Succeeded" for task in pods)
    return holding + done < group.spec.min_member if holding else all(task.is_finished for task in pods)


def _named(jobs: list[str]) -> str:
    return some_of([job_name_of(name) for name in jobs], _MOST_NAMED)


def _jobs_in_the_way(impasse: Impasse) -> list[str]:
    """PodGroups, and pods that have none, in the order that frees what this job needs soonest."""
    cluster = impasse.cluster
    holding: dict[str, list[Task]] = {}
    for _, task in sorted(cluster.tasks.items()):
        if task.is_allocated and task.request.keys() & impasse.need.keys() and not _is_daemon(task):
            holding.setdefault(task.group or task.name, []).append(task)
    held: dict[str, Resources] = {name: total(task.request for task in tasks) for name, tasks in holding.items()}
    for name, group in sorted(cluster.groups.items()):
        if group.spec and group.expected_phase == "Inqueue" and name not in held:
            held[name] = group.spec.min_resources or {}
    held.pop(impasse.goal.group, None)
    ranked = sorted(held, key=lambda name: _fit(held[name], impasse.missing or impasse.need))
    first: list[str] = []
    if limited := set(impasse.limiting_queues):
        queues = {name: job.queue for name in ranked if (job := cluster.groups.get(name)) and job.queue}
        first = [name for name, queue in queues.items() if limited & {queue, *cluster.ancestors(queue)}]
    elif impasse.has(r.NoNode):
        usable = suitable_nodes(cluster, impasse.waiting, usable_only=True)
        blocking = [_jobs_to_clear(impasse, node) for node in usable]
        first = [name for names in sorted(blocking, key=len) for name in names if name in held]
    return list(dict.fromkeys([*first, *ranked, *_unadmitted_rivals(impasse)]))


def _unadmitted_rivals(impasse: Impasse) -> list[str]:
    """They hold nothing yet, but may take what is freed. Oldest first."""
    pending = [group for group in impasse.cluster.groups.values() if group.expected_phase == "Pending"]
    return [
        group.name
        for group in sorted(pending, key=lambda group: (group.created_at or 0, group.name))
        if group.name != impasse.goal.group and group.spec and impasse.need.keys() & (group.spec.min_resources or {})
    ]


def _fit(held: Resources, missing: Resources) -> tuple[float, float]:
    """A sort key: the smallest job that covers what is missing, or else the one that comes nearest."""
    parts = [held.get(name, 0) / amount for name, amount in missing.items() if amount > 0] or [0]
    return -min(*parts, 1), max(parts)


def _jobs_to_clear(impasse: Impasse, node: Node) -> list[str]:
    """The jobs that must leave a node before one more of the waiting pods fits there."""
    pod, free = _largest(impasse.waiting), minus(node.allocatable or {}, impasse.cluster.used(node.name))
    by_job: dict[str, Resources] = {}
    for name, task in sorted(impasse.cluster.residents(node.name).items()):
        if task.group != impasse.goal.group and not _is_daemon(task):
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
    size = _largest(pods)
    selectors = {each for spec in pods for each in spec.constraints.node_selector}
    affinities = {spec.constraints.required_nodes for spec in pods if spec.constraints.required_nodes}
    return [
        node
        for _, node in sorted(cluster.nodes.items())
        if node.allocatable and not shortfall(size, node.allocatable)
        if all(each.matches(node.spec.labels) for each in selectors)
        if all(any(all(e.matches(node.spec.labels) for e in term.labels) for term in terms) for terms in affinities)
        if not usable_only or (node.spec.ready and not node.spec.cordoned and _is_tolerated(pods, node))
    ]


def _is_tolerated(pods: list[PodSpec], node: Node) -> bool:
    return all(
        taint.effect == "PreferNoSchedule"
        or taint.key in _OUT_OF_SERVICE
        or any(toleration.tolerates(taint) for toleration in pod.constraints.tolerations)
        for taint in node.spec.taints
        for pod in pods[:1]
    )


def _distance(impasse: Impasse, node: Node) -> int:
    return len(shortfall(_largest(impasse.waiting), minus(node.allocatable or {}, impasse.cluster.used(node.name))))


def _largest(pods: list[PodSpec]) -> Resources:
    return {name: amount for name, amount in largest(spec.request for spec in pods).items() if name != PODS}


def _is_daemon(task: Task) -> bool:
    return bool(task.spec and task.spec.owner and task.spec.owner.kind in ("DaemonSet", "Node"))
