"""Changes to queues."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.events.queue import QueueCreated, QueueStateChanged
from lahar.domain.quantities import format_quantities
from lahar.domain.resources import CPU, MEMORY, Resources, total
from lahar.domain.specs import QueueSpec
from lahar.domain.units import describe_resources, listed
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate
from lahar.replay.remedies.changes import Change

_WEIGHT_STEPS = 64


def queue_changes(blocked: BlockedJob) -> Iterator[Candidate]:
    for missing in blocked.reasons(r.Missing):
        if missing.gate == "queue" and not missing.is_named_only:
            yield Candidate("create", missing.name, partial(_create, missing.name))
    for closed in blocked.reasons(r.QueueNotOpen):
        yield Candidate("open-queue", closed.queue, partial(_open, closed.queue), is_common=True)
    for queue in blocked.limiting_queues:
        yield from _capability(blocked, queue)
        yield from _guarantees(blocked, queue)
    if blocked.limiting_queues or blocked.has(r.NoVictims):
        yield from _share(blocked)
    if any(blocked.reasons(r.NoVictims, "reclaim")) or any(blocked.reasons(r.NoVictims, "gangreclaim")):
        yield from _reclaimable(blocked)


def _create(name: str, sandbox: Sandbox, _: int) -> Change:
    sandbox.create(QueueCreated, name, spec=QueueSpec())
    return Change(kind="create", text=f"create queue {name}", command=("vcctl", "queue", "create", "--name", name))


def _open(name: str, sandbox: Sandbox, _: int) -> Change:
    sandbox.write(QueueStateChanged, sandbox.cluster.queues[name], state="Open")
    command = ("vcctl", "queue", "operate", "--name", name, "--action", "open")
    return Change(kind="open-queue", text=f"open queue {name}", command=command)


def _capability(blocked: BlockedJob, name: str) -> Iterator[Candidate]:
    queue = blocked.cluster.queues.get(name)
    if not queue or not queue.spec:
        return
    capability = queue.spec.capability
    capped = [resource for resource, cap in capability.items() if cap > 0 or resource not in (CPU, MEMORY)]
    levels = _raises(blocked, name, {resource: capability[resource] for resource in capped})

    def apply(sandbox: Sandbox, step: int) -> Change:
        raised = levels[step]
        sandbox.edit_queue(name, capability={**capability, **raised})
        was = describe_resources({resource: capability[resource] for resource in raised})
        text = f"raise queue {name}'s capability from {was} to {describe_resources(raised)}"
        return Change(kind="capability", text=text, command=_patch(name, {"capability": format_quantities(raised)}))

    if levels:
        yield Candidate("capability", name, apply, len(levels))


def _raises(blocked: BlockedJob, queue: str, limits: Resources) -> list[dict[str, int]]:
    """Ever higher limits: room for this job, then for each other job that waits in the queue and may go first."""
    if not limits:
        return []
    share = blocked.shares.queues.get(queue)
    minimum = blocked.spec.min_resources or {}
    own = {resource: max(blocked.need.get(resource, 0), minimum.get(resource, 0)) for resource in limits}
    demand = total([share.allocated if share else {}, own])
    levels: list[dict[str, int]] = []
    for extra in ({}, *_rivals(blocked, queue)):
        demand = total([demand, extra])
        level = {name: demand[name] for name, limit in limits.items() if own[name] and demand[name] > limit}
        if level and level not in levels[-1:]:
            levels.append(level)
    return levels


def _rivals(blocked: BlockedJob, queue: str) -> Iterator[Resources]:
    """What the waiting pods and podless jobs of a queue and its descendants ask for, oldest first."""
    cluster = blocked.cluster
    for group in sorted(cluster.groups.values(), key=lambda group: (group.created_at or 0, group.name)):
        if group.spec and (group.spec.queue == queue or queue in cluster.ancestors(group.spec.queue)):
            if cluster.members(group.name):
                yield from (task.request for task in blocked.sandbox.waiting_pods(group.name))
            elif group.name != blocked.goal.group:
                yield group.spec.min_resources or {}


def _guarantees(blocked: BlockedJob, name: str) -> Iterator[Candidate]:
    """What other queues are guaranteed is taken off this queue's capability, whether or not they use it."""
    for other, queue in sorted(blocked.cluster.queues.items()):
        if other != name and queue.spec and queue.spec.guarantee.keys() & blocked.need.keys():
            yield _lower_guarantee(blocked, other, queue.spec.guarantee)


def _lower_guarantee(blocked: BlockedJob, name: str, guarantee: Resources) -> Candidate:
    short = blocked.missing
    amounts = {resource: short[resource] for resource in guarantee if short.get(resource, 0) > 0}
    amounts = amounts or {resource: blocked.need[resource] for resource in guarantee if blocked.need.get(resource)}

    def apply(sandbox: Sandbox, step: int) -> Change:
        lowered = {resource: max(guarantee[resource] - amount * (step + 1), 0) for resource, amount in amounts.items()}
        sandbox.edit_queue(name, guarantee={**guarantee, **lowered})
        was = describe_resources({resource: guarantee[resource] for resource in lowered})
        text = f"lower queue {name}'s guarantee from {was} to {describe_resources(lowered)}"
        command = _patch(name, {"guarantee": {"resource": format_quantities(lowered)}})
        return Change(kind="guarantee", text=text, command=command)

    steps = max((math.ceil(guarantee[resource] / amount) for resource, amount in amounts.items()), default=1)
    return Candidate("guarantee", name, apply, max(steps, 1))


def _share(blocked: BlockedJob) -> Iterator[Candidate]:
    name, division = blocked.spec.queue, blocked.shares.division
    queue = blocked.cluster.queues.get(name)
    if not division or not queue or not queue.spec or len(division.queues) < 2:
        return
    spec = queue.spec
    heaviest = max(other.spec.weight for other in blocked.cluster.queues.values() if other.spec)
    deserved = {resource: spec.deserved.get(resource, 0) for resource in blocked.need}

    def apply_weight(sandbox: Sandbox, step: int) -> Change:
        weight = spec.weight + step + 1
        sandbox.edit_queue(name, weight=weight)
        text = f"raise queue {name}'s weight from {spec.weight} to {weight}"
        return Change(kind="share", text=text, command=_patch(name, {"weight": weight}))

    def apply_deserved(sandbox: Sandbox, step: int) -> Change:
        sandbox.edit_queue(name, deserved={**spec.deserved, **levels[step]})
        text = f"raise queue {name}'s deserved to {describe_resources(levels[step])}"
        return Change(kind="share", text=text, command=_patch(name, {"deserved": format_quantities(levels[step])}))

    if division.is_by_weight:
        yield Candidate("share", name, apply_weight, _WEIGHT_STEPS * max(heaviest, 1), is_common=True)
    elif levels := _raises(blocked, name, deserved):
        yield Candidate("share", name, apply_deserved, len(levels))


def _reclaimable(blocked: BlockedJob) -> Iterator[Candidate]:
    names = [
        name
        for name, queue in sorted(blocked.cluster.queues.items())
        if name != blocked.spec.queue and queue.spec and not queue.spec.reclaimable
        if blocked.shares.queues[name].allocated
    ]

    def apply(sandbox: Sandbox, step: int) -> Change:
        for name in names[: step + 1]:
            sandbox.edit_queue(name, reclaimable=True)
        text = f"set reclaimable: true on queue{'s' if step else ''} {listed(names[: step + 1])}"
        command = () if step else _patch(names[0], {"reclaimable": True})
        return Change(kind="reclaimable", text=text, command=command)

    if names:
        yield Candidate("reclaimable", "", apply, len(names))


def _patch(queue: str, spec: Mapping[str, object]) -> tuple[str, ...]:
    patch = json.dumps({"spec": spec}, separators=(",", ":"))
    return "kubectl", "patch", "queue", queue, "--type=merge", "-p", patch
