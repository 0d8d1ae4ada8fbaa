"""Who has what a job is refused. Jobs that meet the same gate share the count."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from lahar.domain import reasons as r
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.task import Task
from lahar.domain.invariants import has_queue_tree
from lahar.domain.resources import Resources, shortfall, total
from lahar.domain.shares import claim_of
from lahar.replay.causes.cause import Obstacle
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.remedies.room_changes import size_needed, suitable_nodes
from lahar.replay.why.explanation import Holder, Holding
from lahar.scheduler import Cycle


def holders_of(
    view: Rerunnable, cycle: Cycle, obstacle: Obstacle, short: r.Shortfall, group: str, needed: Sequence[Task]
) -> tuple[tuple[Holder, ...], tuple[Holder, ...]]:
    """Those that had it before the cycle, and those that the cycle serves first. Most first."""
    reason = obstacle.reason
    if obstacle.limit == "reported":
        return (), ()
    queue = reason.queue if isinstance(reason, r.QueueLimit | r.QueueOverused) else None
    nodes = None if queue or isinstance(reason, r.ClusterFull) else _nodes_for(view, needed)
    reach = view.once(("reach", queue, nodes), lambda: _Reach(view, queue, nodes))
    is_admission = obstacle.action == "enqueue"
    # The count keeps its cycle alive, so no other cycle can have that id.
    key = "count", reach, id(cycle), is_admission, short.resource
    count = view.once(key, lambda: _Count(reach, cycle, short.resource, is_admission))
    return count.holders, count.ahead_of(group, short)


def _nodes_for(view: Rerunnable, needed: Sequence[Task]) -> frozenset[str]:
    pods = [task.spec for task in needed if task.spec]
    rules = tuple(dict.fromkeys(pod.constraints for pod in pods))

    def by_size() -> list[list[Node]]:
        sizeless, alike = [pod.model_copy(update={"request": {}}) for pod in pods], dict[Hashable, list[Node]]()
        for node in suitable_nodes(view.cluster, sizeless, usable_only=True):
            alike.setdefault(tuple((node.allocatable or {}).items()), []).append(node)
        return list(alike.values())

    kinds, size = view.once(("nodes", rules), by_size), size_needed(pods)
    large = tuple(index for index, nodes in enumerate(kinds) if not shortfall(size, nodes[0].allocatable or {}))
    return view.once(("nodes", rules, large), lambda: frozenset(n.name for index in large for n in kinds[index]))


class _Reach:
    """What a gate counts: a queue, some nodes or, with neither, the whole cluster."""

    def __init__(self, view: Rerunnable, queue: str | None, nodes: frozenset[str] | None) -> None:
        self.cluster, self._queue, self._nodes = view.cluster, queue, nodes
        self._is_tree = has_queue_tree(view.policy)
        self._holders: dict[str, tuple[Holder, ...]] = {}

    def counts(self, task: Task, node: str) -> bool:
        if self._nodes is not None:
            return node in self._nodes and task.expected_status != "Releasing"
        return not self._queue or (self._has(self.cluster.queue_of(task)) and task.expected_status != "Releasing")

    def holders(self, resource: str) -> tuple[Holder, ...]:
        if resource not in self._holders:
            held = ((task.group or task.name, task.request.get(resource, 0)) for task in self._residents)
            self._holders[resource] = _ranked(_summed(held, "holds"))
        return self._holders[resource]

    def reserved(self, name: str, *, is_new: bool) -> Resources:
        group = self.cluster.groups[name]
        if not group.spec or (self._queue and not self._has(group.spec.queue)):
            return {}
        held = [task.request for task in self.cluster.members(name).values() if task.is_allocated]
        claim = claim_of(group.spec, "Inqueue" if is_new else group.expected_phase, total(held), len(held), {})
        return claim.inqueue if self._queue else claim.admitted

    @cached_property
    def _residents(self) -> list[Task]:
        return [
            task for task in self.cluster.tasks.values() if (node := task.occupied_node) and self.counts(task, node)
        ]

    def _has(self, home: str | None) -> bool:
        queue = self._queue
        return home == queue or (self._is_tree and home is not None and queue in self.cluster.ancestors(home))


class _Count:
    """Of one resource at one gate, in one cycle."""

    def __init__(self, reach: _Reach, cycle: Cycle, resource: str, is_admission: bool) -> None:
        self._cycle, self.holders = cycle, reach.holders(resource)
        if is_admission:
            new = set(cycle.admitted)
            earlier = (name for name in reach.cluster.groups if name not in new)
            reserved = ((name, reach.reserved(name, is_new=False).get(resource, 0)) for name in earlier)
            self.holders = _ranked((*self.holders, *_summed(reserved, "admitted")))
            self._served = [(name, reach.reserved(name, is_new=True).get(resource, 0)) for name in cycle.admitted]
        else:
            placed = ((reach.cluster.tasks[pod], node) for pod, node in {**cycle.binds, **cycle.pipelined}.items())
            counted = (task for task, node in placed if reach.counts(task, node))
            self._served = [(task.group or task.name, task.request.get(resource, 0)) for task in counted]

    def ahead_of(self, group: str, short: r.Shortfall) -> tuple[Holder, ...]:
        """The cycle's own decisions count only as far as the gate had counted them by then."""
        if not short.terms:
            return tuple(holder for holder in self._all_served if holder.name != group)
        taken = -sum(short.terms.get(term, 0) for term in ("allocated", "used", "inqueue")) - self._held
        before = []
        for name, amount in self._served:
            if taken <= 0:
                break
            if name != group:
                before.append((name, amount))
                taken -= amount
        return _ranked(_summed(before, "ahead"))

    @cached_property
    def _held(self) -> int:
        return sum(holder.amount for holder in self.holders)

    @cached_property
    def _all_served(self) -> tuple[Holder, ...]:
        return _ranked(_summed(self._served, "ahead"))


def _summed(amounts: Iterable[tuple[str, int]], how: Holding) -> Iterator[Holder]:
    sums: dict[str, int] = {}
    for name, amount in amounts:
        if amount:
            sums[name] = sums.get(name, 0) + amount
    return (Holder(name=name, how=how, amount=amount) for name, amount in sums.items())


def _ranked(holders: Iterable[Holder]) -> tuple[Holder, ...]:
    return tuple(sorted(holders, key=lambda holder: (-holder.amount, holder.name)))
