"""GPUs that are idle while work waits for them, and what keeps the two apart."""

from collections import Counter
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from lahar.domain.cluster import Cluster
from lahar.domain.constraints import UNCONSTRAINED, Constraints
from lahar.domain.entitlements import Division, is_within
from lahar.domain.gangs import ready_among
from lahar.domain.invariants import capability_excess
from lahar.domain.resources import PODS, Resources, is_countable, is_gpu, total
from lahar.domain.specs import NodeSpec
from lahar.projections.totals import Totals, Touched

IdleCause: TypeAlias = Literal["other", "caps", "constraints", "fragmentation", "too_few"]
"""An idle GPU is put down to the waiting job that is nearest to using it, and this is that order."""

_Amounts: TypeAlias = tuple[tuple[str, int], ...]


class _Demand(NamedTuple):
    """What a waiting job needs for its next step. Jobs that are alike are judged once."""

    queue: str
    pods: tuple[tuple[tuple[_Amounts, Constraints], int], ...]
    """Each shape of pod, and how many."""
    needed: _Amounts
    waiting: _Amounts
    """Also counts its pods beyond those."""


class IdleGpus:
    """It judges by amounts, labels and taints. What only the scheduler's plugins know falls under `other`."""

    def __init__(self, cluster: Cluster, totals: Totals) -> None:
        self._cluster, self._totals = cluster, totals
        self._groups: set[str] = set()
        self._nodes: set[str] = set()
        self._demand_of: dict[str, _Demand] = {}
        self._demands: Counter[_Demand] = Counter()
        self._rows: dict[str, int] = {}
        self._specs: list[NodeSpec] = []
        self._free: dict[str, NDArray[np.float64]] = {}
        self._allowed: dict[Constraints, NDArray[np.bool_]] = {}

    def note(self, touched: Touched) -> None:
        self._groups.update(touched.groups)
        self._nodes.update(touched.nodes)

    def split(self, division: Division | None) -> Counter[tuple[IdleCause, str]]:
        """By cause and resource. No more GPUs count than are waited for."""
        self._follow_groups()
        found: Counter[tuple[IdleCause, str]] = Counter()
        if not self._demands:
            return found
        self._follow_nodes()
        idle = {name: int(self._free_of(name).sum()) for name in self._totals.capacity if is_gpu(name)}
        if not any(idle.values()):
            return found
        wanted: Counter[tuple[IdleCause, str]] = Counter()
        for demand, jobs in self._demands.items():
            cause = self._cause(demand, idle, division)
            for name, amount in demand.waiting:
                wanted[cause, name] += amount * jobs
        for name, left in idle.items():
            for cause in get_args(IdleCause):
                found[cause, name] = min(left, wanted[cause, name])
                left -= found[cause, name]
        return found

    def _cause(self, demand: _Demand, idle: Resources, division: Division | None) -> IdleCause:
        if any(is_gpu(name) and amount > idle.get(name, 0) for name, amount in demand.needed):
            return "too_few"
        room = [(self._slots(request), constraints, pods) for (request, constraints), pods in demand.pods]
        if any(slots.sum() < pods for slots, _, pods in room):
            return "fragmentation"
        if any(slots[self._allowing(constraints)].sum() < pods for slots, constraints, pods in room):
            return "constraints"
        return "caps" if self._is_capped(demand, division) else "other"

    def _is_capped(self, demand: _Demand, division: Division | None) -> bool:
        needed, is_by_weight = dict(demand.needed), division and division.is_by_weight
        for name in (demand.queue, *self._cluster.ancestors(demand.queue)):
            queue, allocated = self._cluster.queues.get(name), self._totals.allocated_in_tree[name]
            after = {resource: allocated[resource] + amount for resource, amount in needed.items() if resource != PODS}
            if queue and queue.spec and (not queue.is_open or capability_excess(after, queue.spec)):
                return True
            due = division.queues.get(name) if division else None
            if due and not is_within(after, due.deserved if is_by_weight else due.real_capability):
                return True
        return False

    def _slots(self, request: _Amounts) -> NDArray[np.float64]:
        """How many such pods each node has room for."""
        slots = np.full(len(self._specs), np.inf)
        for name, amount in request:
            if amount > 0 and (name != PODS or name in self._totals.capacity):
                np.minimum(slots, self._free_of(name) / amount, out=slots)
        np.floor(slots, out=slots)
        return slots

    def _free_of(self, resource: str) -> NDArray[np.float64]:
        if resource not in self._free:
            self._free[resource] = np.array([self._room(node, resource) for node in self._rows], float)
        return self._free[resource]

    def _room(self, node: str, resource: str) -> int:
        return max(self._totals.sizes[node].get(resource, 0) - self._totals.used[node][resource], 0)

    def _allowing(self, constraints: Constraints) -> NDArray[np.bool_]:
        if constraints not in self._allowed:
            nodes = zip(self._rows, self._specs, strict=True)
            self._allowed[constraints] = np.array([_allows(name, spec, constraints) for name, spec in nodes], bool)
        return self._allowed[constraints]

    def _follow_nodes(self) -> None:
        nodes, sizes, rows = self._cluster.nodes, self._totals.sizes, self._rows
        changed, self._nodes = [name for name in self._nodes if name in sizes or name in rows], set()
        if all(name in sizes and name in rows and self._specs[rows[name]] is nodes[name].spec for name in changed):
            for resource, free in self._free.items():
                for name in changed:
                    free[rows[name]] = self._room(name, resource)
        else:
            self._rows = {name: row for row, name in enumerate(sizes)}
            self._specs, self._free, self._allowed = [nodes[name].spec for name in sizes], {}, {}

    def _follow_groups(self) -> None:
        for name in self._groups:
            if old := self._demand_of.pop(name, None):
                self._demands[old] -= 1
                if not self._demands[old]:
                    del self._demands[old]
            if new := self._demand(name):
                self._demand_of[name] = new
                self._demands[new] += 1
        self._groups.clear()

    def _demand(self, name: str) -> _Demand | None:
        group, members = self._cluster.groups.get(name), self._cluster.members(name).values()
        if not (group and (spec := group.spec)):
            return None
        minimum = max(spec.min_member, 1)
        if members:
            pending = (task.spec for task in members if task.status == "Pending" and task.spec)
            pods = [(_amounts(pod.request), pod.constraints) for pod in pending]
        elif spec.min_resources and group.phase in ("Pending", "Inqueue"):
            pods = [(_amounts({key: amount // minimum for key, amount in spec.min_resources.items()}), UNCONSTRAINED)]
        else:
            return None
        if members:
            missing = max(minimum - ready_among(self._totals.headcounts[name]), 1)
            first = sorted(pods, key=lambda pod: pod[0])[:missing]
            shapes, needed = Counter(first), total(dict(request) for request, _ in first)
            waiting = total(dict(request) for request, _ in pods)
        else:
            shapes = Counter({pods[0]: minimum})
            needed = waiting = dict(spec.min_resources or {})
        gpus = _amounts({key: amount for key, amount in waiting.items() if is_gpu(key)})
        return _Demand(spec.queue, tuple(shapes.items()), _amounts(needed), gpus) if gpus else None


def _amounts(resources: Resources) -> _Amounts:
    return tuple(sorted((name, amount) for name, amount in resources.items() if amount > 0 and is_countable(name)))


def _allows(name: str, node: NodeSpec, constraints: Constraints) -> bool:
    taints = (taint for taint in node.taints if taint.effect != "PreferNoSchedule")
    is_open = node.ready and not node.cordoned and all(map(constraints.tolerates, taints))
    return is_open and constraints.selects(name, node.labels)
