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
from lahar.replay.remedies.candidate_changes import Impasse, Lever
from lahar.replay.remedies.changes import Change

_WEIGHT_STEPS = 64


def queue_levers(impasse: Impasse) -> Iterator[Lever]:
    for missing in impasse.reasons(r.Missing):
        if missing.gate == "queue" and not missing.is_named_only:
            yield Lever("create", missing.name, partial(_create, missing.name))
    for closed in impasse.reasons(r.QueueNotOpen):
        yield Lever("open-queue", closed.queue, partial(_open, closed.queue))
    for queue in impasse.limiting_queues:
        yield from _capability(impasse, queue)
        yield from _guarantees(impasse, queue)
    if impasse.limiting_queues or impasse.has(r.NoVictims):
        yield from _share(impasse)
    if any(impasse.reasons(r.NoVictims, "reclaim")):
        yield from _reclaimable(impasse)


def _create(name: str, sandbox: Sandbox, _: int) -> Change:
    sandbox.create(QueueCreated, name, spec=QueueSpec())
    return Change(kind="create", text=f"create queue {name}", command=("vcctl", "queue", "create", "--name", name))


def _open(name: str, sandbox: Sandbox, _: int) -> Change:
    sandbox.write(QueueStateChanged, sandbox.cluster.queues[name], state="Open")
    command = ("vcctl", "queue", "operate", "--name", name, "--action", "open")
    return Change(kind="open-queue", text=f"open queue {name}", command=command)


def _capability(impasse: Impasse, name: str) -> Iterator[Lever]:
    queue = impasse.cluster.queues.get(name)
    if not queue or not queue.spec:
        return
    capability = queue.spec.capability
    capped = [resource for resource, cap in capability.items() if cap > 0 or resource not in (CPU, MEMORY)]
    levels = _raises(impasse, name, {resource: capability[resource] for resource in capped})

    def turn(sandbox: Sandbox, setting: int) -> Change:
        raised = levels[setting]
        sandbox.edit_queue(name, capability={**capability, **raised})
        was = describe_resources({resource: capability[resource] for resource in raised})
        text = f"raise queue {name}'s capability from {was} to {describe_resources(raised)}"
        return Change(kind="capability", text=text, command=_patch(name, {"capability": format_quantities(raised)}))

    if levels:
        yield Lever("capability", name, turn, len(levels))


def _raises(impasse: Impasse, queue: str, limits: Resources) -> list[dict[str, int]]:
    """Ever higher limits: room for this job, then for each other job that waits in the queue and may go first."""
    share = impasse.shares.queues.get(queue)
    minimum = impasse.spec.min_resources or {}
    own = {resource: max(impasse.need.get(resource, 0), minimum.get(resource, 0)) for resource in limits}
    demand = total([share.allocated if share else {}, own])
    levels: list[dict[str, int]] = []
    for extra in ({}, *_rivals(impasse, queue)):
        demand = total([demand, extra])
        level = {name: demand[name] for name, limit in limits.items() if own[name] and demand[name] > limit}
        if level and level not in levels[-1:]:
            levels.append(level)
    return levels


def _rivals(impasse: Impasse, queue: str) -> Iterator[Resources]:
    """What the waiting pods and podless jobs of a queue and its descendants ask for, oldest first."""
    cluster = impasse.cluster
    for group in sorted(cluster.groups.values(), key=lambda group: (group.created_at or 0, group.name)):
        if group.spec and (group.spec.queue == queue or queue in cluster.ancestors(group.spec.queue)):
            if cluster.members(group.name):
                yield from (task.request for task in impasse.sandbox.waiting_pods(group.name))
            elif group.name != impasse.goal.group:
                yield group.spec.min_resources or {}


def _guarantees(impasse: Impasse, name: str) -> Iterator[Lever]:
    """What other queues are guaranteed is taken off this queue's capability, whether or not they use it."""
    for other, queue in sorted(impasse.cluster.queues.items()):
        if other != name and queue.spec and queue.spec.guarantee.keys() & impasse.need.keys():
            yield _lower_guarantee(impasse, other, queue.spec.guarantee)


def _lower_guarantee(impasse: Impasse, name: str, guarantee: Resources) -> Lever:
    short = impasse.missing
    steps = {resource: short[resource] for resource in guarantee if short.get(resource, 0) > 0}
    steps = steps or {resource: impasse.need[resource] for resource in guarantee if impasse.need.get(resource)}

    def turn(sandbox: Sandbox, setting: int) -> Change:
        lowered = {resource: max(guarantee[resource] - step * (setting + 1), 0) for resource, step in steps.items()}
        sandbox.edit_queue(name, guarantee={**guarantee, **lowered})
        was = describe_resources({resource: guarantee[resource] for resource in lowered})
        text = f"lower queue {name}'s guarantee from {was} to {describe_resources(lowered)}"
        command = _patch(name, {"guarantee": {"resource": format_quantities(lowered)}})
        return Change(kind="guarantee", text=text, command=command)

    settings = max((math.ceil(guarantee[resource] / step) for resource, step in steps.items()), default=1)
    return Lever("guarantee", name, turn, max(settings, 1))


def _share(impasse: Impasse) -> Iterator[Lever]:
    name, division = impasse.spec.queue, impasse.shares.division
    queue = impasse.cluster.queues.get(name)
    if not division or not queue or not queue.spec or len(division.queues) < 2:
        return
    spec = queue.spec
    heaviest = max(other.spec.weight for other in impasse.cluster.queues.values() if other.spec)
    levels = _raises(impasse, name, {resource: spec.deserved.get(resource, 0) for resource in impasse.need})

    def turn_weight(sandbox: Sandbox, setting: int) -> Change:
        weight = spec.weight + setting + 1
        sandbox.edit_queue(name, weight=weight)
        text = f"raise queue {name}'s weight from {spec.weight} to {weight}"
        return Change(kind="share", text=text, command=_patch(name, {"weight": weight}))

    def turn_deserved(sandbox: Sandbox, setting: int) -> Change:
        sandbox.edit_queue(name, deserved={**spec.deserved, **levels[setting]})
        text = f"raise queue {name}'s deserved to {describe_resources(levels[setting])}"
        return Change(kind="share", text=text, command=_patch(name, {"deserved": format_quantities(levels[setting])}))

    if division.plugin == "proportion":
        yield Lever("share", name, turn_weight, _WEIGHT_STEPS * max(heaviest, 1))
    elif levels:
        yield Lever("share", name, turn_deserved, len(levels))


def _reclaimable(impasse: Impasse) -> Iterator[Lever]:
    names = [
        name
        for name, queue in sorted(impasse.cluster.queues.items())
        if name != impasse.spec.queue and queue.spec and not queue.spec.reclaimable
        if impasse.shares.queues[name].allocated
    ]

    def turn(sandbox: Sandbox, setting: int) -> Change:
        for name in names[: setting + 1]:
            sandbox.edit_queue(name, reclaimable=True)
        text = f"set reclaimable: true on queue{'s' if setting else ''} {listed(names[: setting + 1])}"
        command = () if setting else _patch(names[0], {"reclaimable": True})
        return Change(kind="reclaimable", text=text, command=command)

    if names:
        yield Lever("reclaimable", "", turn, len(names))


def _patch(queue: str, spec: Mapping[str, object]) -> tuple[str, ...]:
    patch = json.dumps({"spec": spec}, separators=(",", ":"))
    return "kubectl", "patch", "queue", queue, "--type=merge", "-p", patch
