"""A quick look at whether pods could fit, by amounts alone. It spares a run of the scheduler where they cannot."""

from collections.abc import Iterable, Sequence

from lahar.domain.aggregates.task import Task
from lahar.domain.gangs import ready_among
from lahar.domain.invariants import capability_excess, node_excess
from lahar.domain.messages import meaning_of
from lahar.domain.resources import PODS, Resources, minus, total
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.remedies.room_changes import suitable_nodes


def idle_room(scene: Scene) -> dict[str, dict[str, int]]:
    """What is free on each node that takes new pods."""
    return {
        name: {resource: amount - scene.ledger.used[name][resource] for resource, amount in node.allocatable.items()}
        for name, node in scene.cluster.nodes.items()
        if node.allocatable is not None and not node.spec.cordoned
    }


def room_without(room: dict[str, dict[str, int]], leaving: Iterable[Task]) -> dict[str, dict[str, int]]:
    room = dict(room)
    for task in leaving:
        if task.node in room and task.node:
            room[task.node] = total((room[task.node], task.request))
    return room


def missing_requests(scene: Scene, group: str) -> list[Resources]:
    """Of the smallest Pending pods that would bring a group to its minimum."""
    spec, pods = scene.cluster.groups[group].spec, scene.headcount(group)
    missing = max(spec.min_member if spec else 0, 1) - ready_among(pods)
    pending = [task.request for task in scene.cluster.members(group).values() if task.status == "Pending"]
    return sorted(pending, key=_size)[:missing] if len(pending) >= missing else []


def missing_minimum(scene: Scene, group: str) -> Resources:
    """What a waiting group needs to start. Its minResources stand in for pods that do not exist yet."""
    spec = scene.cluster.groups[group].spec
    return total(missing_requests(scene, group)) or (spec and spec.min_resources) or {}


def could_ever_start(scene: Scene, group: str) -> bool:
    """Whether a waiting group would fit its queue's cap and the nodes that it may use, if they were empty."""
    cluster, members = scene.cluster, scene.cluster.members(group).values()
    usable = suitable_nodes(cluster, [task.spec for task in members if task.spec], usable_only=True)
    sizes = [node.allocatable for node in usable if node.allocatable is not None]
    requests, minimum = missing_requests(scene, group), missing_minimum(scene, group)
    queue = cluster.queues.get(cluster.groups[group].queue or "")
    if not minimum or not sizes or (queue and queue.spec and capability_excess(minimum, queue.spec)):
        return False
    if is_refused_for_volumes(members) or any(task.spec and task.spec.gates for task in members):
        return False
    return packs(requests, sizes) if requests else not node_excess(minimum, total(sizes))


def is_refused_for_volumes(pods: Iterable[Task]) -> bool:
    """Whether a scheduler has written on one that waits that its volumes keep it from a node."""
    meanings = (meaning_of(task.condition.message) for task in pods if task.status == "Pending" and task.condition)
    return any(meaning and "volume" in meaning.codes for meaning in meanings)


def lacks_idle_room(scene: Scene, group: str) -> bool:
    """Whether a waiting group's pods exist, and do not fit what is free on the nodes that they may use."""
    pods, room = [task.spec for task in scene.cluster.members(group).values() if task.spec], idle_room(scene)
    usable = suitable_nodes(scene.cluster, pods, usable_only=True)
    return not packs(missing_requests(scene, group), (room[node.name] for node in usable))


def packs(requests: Sequence[Resources], room: Iterable[Resources]) -> bool:
    """First fit, largest first. It is exact when the pods are alike."""
    left = sorted(requests, key=_size)
    for free in room:
        index = len(left) - 1
        refused: Resources | None = None
        while index >= 0:
            if left[index] != refused and not node_excess(left[index], free):
                free = {name: amount for name, amount in minus(free, left.pop(index)).items() if name in free}
            elif left[index] == left[0]:
                break
            else:
                refused = left[index]
            index -= 1
        if not left:
            return True
    return not left


def _size(request: Resources) -> list[tuple[str, int]]:
    return sorted(((name, amount) for name, amount in request.items() if name != PODS), reverse=True)
