"""The account of a node: what is on it, and why what is free stays free."""

from collections.abc import Iterator

from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.domain.events.node import NodeAdded, NodeCordoned, NodeReadinessChanged, NodeResized, NodeTaintsChanged
from lahar.domain.invariants import node_excess
from lahar.domain.reasons import NoNode
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, minus, shortfall
from lahar.domain.units import by_importance, counted, describe_amount, describe_resources, figure, listed, some_of
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import describe_hedged
from lahar.replay.core.moments import Moment
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.sufficiency import unsized_pods
from lahar.replay.remedies.job_changes import spell_taint
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Explained, each, last, why
from lahar.replay.why.explanation import Account, Fact, by, logged, stated, when_seen

_MOST_PODS = 10
_OUTBID = "the rest of its gang has no room, or another job takes this room first"


def explain_node(context: Context, history: list[Entry], moment: Moment) -> Explained:
    """The node is live at the moment, where `history` ends."""
    cluster = context.replayer.seek(moment.position)
    node = cluster.nodes[history[0].event.name]
    residents = [task for _, task in sorted(cluster.residents(node.name).items()) if task.node]
    statements = [*_condition(node, history), *_residents(context, residents)]
    if lacking := _lacking(cluster, node):
        place = f"{node.name}, which is {state}," if (state := _state(node)) else node.name
        headline = stated("unknown", f"What is free on {place} is unknown: the evidence does not show {lacking}.")
        statements.append(stated("unknown", SNAPSHOT_HINT))
        return Explained(Account(uid=node.uid, headline=headline, statements=tuple(statements)))
    size, used = node.allocatable or {}, cluster.used(node.name)
    free = minus(size, used)
    if excess := node_excess(used, size):
        over = listed([describe_amount(resource, amount) for resource, amount in excess.items()])
        statements.append(stated("recomputed", f"Its pods request {over} more than it has."))
    passed_by = _passed_by(context, node, free, moment)
    by_cause: dict[str, list[str]] = {}
    for job, cause in passed_by.items():
        by_cause.setdefault(cause, []).append(job_name_of(job))
    if by_cause:
        lines = [f"{some_of(jobs)}: {cause}" for cause, jobs in by_cause.items()]
        statements.append(stated("recomputed", "Waiting jobs with a pod that would fit on it:", details=lines))
    elif (pending := _pending(cluster)) and not _fitting(pending, free):
        statements.append(stated("recomputed", "No waiting pod is small enough for its free room."))
    account = Account(uid=node.uid, headline=_headline(node, used, free), statements=(*statements, *context.caveats()))
    return Explained(account, next=tuple(why("podgroup", job_name_of(job)) for job in list(passed_by)[:1]))


def _lacking(cluster: Cluster, node: Node) -> str | None:
    if node.allocatable is None:
        return "its size"
    if unsized_pods(cluster, [node.name]):
        return "what each of its pods requests"
    if "pod" in cluster.coverage.denied:
        return "the pods of other namespaces"
    return None if cluster.coverage.covers("pod", "some") else "its pods"


def _state(node: Node) -> str:
    return listed(["cordoned"] * node.spec.cordoned + ["not Ready"] * (not node.spec.ready))


def _headline(node: Node, used: Resources, free: Resources) -> Fact:
    size = node.allocatable or {}
    shown = [r for r in size if r != PODS and size[r] and (r in (CPU, MEMORY) or "/" in r or used.get(r))]
    room = [f"{figure(r, max(free[r], 0))} of {describe_amount(r, size[r])}" for r in sorted(shown, key=by_importance)]
    state = f"is {_state(node)}, and " if _state(node) else ""
    return stated("recomputed", f"{node.name} {state}has {listed(room) or 'nothing'} free.")


def _condition(node: Node, history: list[Entry]) -> Iterator[Fact]:
    spec = node.spec
    if spec.cordoned and (entry := last(history, NodeCordoned)):
        yield logged(f"It was cordoned{when_seen(entry)}{by(entry)}.", entry)
    if not spec.ready and (entry := last(history, NodeReadinessChanged)):
        yield logged(f"It stopped being Ready{when_seen(entry)}.", entry)
    if spec.taints and (entry := last(history, NodeTaintsChanged, NodeAdded)):
        yield logged(f"Its taints: {listed([spell_taint(taint) for taint in spec.taints])}.", entry)
    if spec.unhealthy and (entry := last(history, NodeResized, NodeAdded)):
        yield logged(f"Of its capacity, {describe_resources(spec.unhealthy)} cannot be allocated.", entry)
    sizes = [event.spec.allocatable for _, event in each(history, NodeAdded)]
    sizes += [event.allocatable for _, event in each(history, NodeResized)]
    if len(sizes) > 1 and sizes[-2] and sizes[-1] and sizes[-2] != sizes[-1] and (entry := last(history, NodeResized)):
        before, after = sizes[-2], sizes[-1]
        changed = sorted((r for r in {*before, *after} if before.get(r, 0) != after.get(r, 0)), key=by_importance)
        steps = [f"from {figure(r, before.get(r, 0))} to {describe_amount(r, after.get(r, 0))}" for r in changed]
        yield logged(f"Its size last changed{when_seen(entry)}, {listed(steps)}.", entry)


def _residents(context: Context, residents: list[Task]) -> Iterator[Fact]:
    def line(task: Task) -> str:
        queue = context.replayer.cluster.queue_of(task)
        notes = [f"queue {queue}"] if queue else [f"scheduler {task.spec.scheduler_name}"] if task.spec else []
        notes += ["terminating"] * (task.status == "Releasing")
        request = describe_resources(task.request) if task.spec else "requests unknown"
        return f"{task.name}: {request}" + (f" ({', '.join(notes)})" if notes else "")

    if residents:
        scarcest = min((resource for task in residents for resource in task.request), key=by_importance, default=PODS)
        largest = sorted(residents, key=lambda task: -task.request.get(scarcest, 0))[:_MOST_PODS]
        entries = context.recording.log.entries(task.position for task in largest)
        text = f"It has {counted(len(residents), 'pod')}{'; the largest' if len(residents) > _MOST_PODS else ''}:"
        yield stated("observed", text, *entries, details=map(line, largest))


def _pending(cluster: Cluster) -> list[Task]:
    return [task for _, task in sorted(cluster.tasks.items()) if task.status == "Pending"]


def _fitting(pods: list[Task], free: Resources) -> list[Task]:
    room = {**free, PODS: free.get(PODS, 1)}
    return [task for task in pods if not shortfall(task.request, room)]


def _passed_by(context: Context, node: Node, free: Resources, moment: Moment) -> dict[str, str]:
    """The jobs with a Pending pod that would fit, and what each waits for."""
    finder, replayer, causes = context.finder(moment), context.replayer, dict[str, str]()
    for task in _fitting(_pending(replayer.cluster), free):
        if not task.group or task.group in causes:
            continue
        cause = finder.cause(Waiter("pod", task.name))
        causes[task.group] = describe_hedged(cause)
        if cause.obstacle and isinstance(cause.obstacle.reason, NoNode):
            passes = node.name in replayer.scheduler.scores(replayer.policy, moment.at, task.name)
            causes[task.group] = _OUTBID if passes else "a filter rules this node out"
    return causes
