"""A quick look at whether pods could fit, by amounts alone. It spares a run of the scheduler where they cannot."""

from collections.abc import Iterable, Sequence

from lahar.domain.aggregates.task import Task
from lahar.domain.invariants import node_excess
from lahar.domain.resources import PODS, Resources, minus, total
from lahar.replay.diagnosis.scene import Scene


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
    missing = max(spec.min_member if spec else 0, 1) - pods["Bound"] - pods["Running"] - pods["Succeeded"]
    pending = [task.request for task in scene.cluster.members(group).values() if task.status == "Pending"]
    return sorted(pending, key=_size)[:missing] if len(pending) >= missing else []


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
