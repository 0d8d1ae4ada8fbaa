"""What evictions could free on every node, kept across actions and cycles. It rules most nodes out at once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias, TypeVar, get_args

from lahar.scheduler.node_sets import AtLeast, NodeSet, rows_in, set_of
from lahar.scheduler.nodes import NodeTable
from lahar.scheduler.plugin import Reach
from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Election, Evicting, Tiers
from lahar.scheduler.victims import VictimPool, candidates_of_any_job, protection
from lahar.scheduler.views import QueueView, TaskView

Amounts: TypeAlias = Iterable[tuple[str, int]]

_Key = TypeVar("_Key")
_Kept = TypeVar("_Kept")

_REMEMBERED = 64


class Evictable:
    """Some pods on each node, and what evicting them all would give."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.pods: dict[int, Sequence[TaskView]] = {}
        self.nodes: NodeSet = 0
        """The rows of `pods`. Nothing is known about the others."""
        self.loaded: NodeSet = 0
        """Where the idle room has changed since `reload`."""
        self._totals: dict[int, dict[str, int]] = {}
        self._room = _Thresholds(self._room_on, self.pods, len(table))
        self._freed = _Thresholds(self._freed_on, self.pods, len(table))

    def put(self, row: int, pods: Sequence[TaskView]) -> None:
        self.pods[row] = pods
        self.nodes |= 1 << row
        totals = self._totals[row] = dict(pods[0].shape.request) if pods else {}
        for pod in pods[1:]:
            for resource, amount in pod.shape.request.items():
                totals[resource] = totals.get(resource, 0) + amount
        for resource, amounts in self._freed.items():
            amounts.put(row, totals.get(resource, 0))
        self._reload(row)

    def reload(self) -> None:
        for row in rows_in(self.loaded & self.nodes):
            self._reload(row)
        self.loaded = 0

    def with_room(self, nodes: NodeSet, needs: Amounts) -> NodeSet:
        room = self._room
        for resource, amount in needs:
            nodes &= room[resource][amount]
        return nodes

    def freeing(self, nodes: NodeSet, amounts: Amounts) -> NodeSet:
        for resource, amount in amounts:
            nodes &= self._freed[resource][amount]
        return nodes

    def _reload(self, row: int) -> None:
        node, totals = self._table.nodes[row], self._totals[row]
        for resource, room in self._room.items():
            room.put(row, node.allocatable[resource] - node.promised[resource] + totals.get(resource, 0))

    def _room_on(self, row: int, resource: str) -> int:
        node = self._table.nodes[row]
        return node.allocatable[resource] - node.promised[resource] + self._freed_on(row, resource)

    def _freed_on(self, row: int, resource: str) -> int:
        return self._totals[row].get(resource, 0)


class _Thresholds(dict[str, AtLeast]):
    """By resource. Each is built when it is first read."""

    def __init__(self, amount_on: Callable[[int, str], int], rows: Iterable[int], size: int) -> None:
        self._amount_on, self._rows, self._size = amount_on, rows, size

    def __missing__(self, resource: str) -> AtLeast:
        amounts = [0] * self._size
        for row in self._rows:
            amounts[row] = self._amount_on(row, resource)
        return self.setdefault(resource, AtLeast(amounts))


class Allowed(Evictable):
    """The candidates that the plugins allow, for preemptors that they treat alike. Nodes are voted on as needed."""

    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self.vetoed: dict[str, NodeSet] = {}
        """Where none is allowed, by the plugin that had the last word."""
        self.voted: NodeSet = 0
        self.lasting: NodeSet = 0
        """The vetoes that no eviction elsewhere can lift: see `Plugin.victim_basis`."""

    def note(self, row: int, election: Election) -> None:
        self.voted |= 1 << row
        if election.victims:
            self.put(row, election.victims)
            return
        self.vetoed[election.last_word] = self.vetoed.get(election.last_word, 0) | 1 << row
        if not any({ballot.tier: ballot.allowed for ballot in election.ballots}.values()):
            self.lasting |= 1 << row

    def revoke(self, nodes: NodeSet) -> None:
        if nodes & self.voted:
            self.voted &= ~nodes
            self.nodes &= ~nodes
            self.lasting &= ~nodes
            self.vetoed = {plugin: vetoed & ~nodes for plugin, vetoed in self.vetoed.items()}


class Candidates(Evictable):
    """Of one pool, for the preemptors of one queue."""

    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self.stale: NodeSet = (1 << len(table)) - 1
        self.allowed: dict[Hashable, Allowed] = {}

    def revoke(self, nodes: NodeSet) -> None:
        for allowed in self.allowed.values():
            allowed.revoke(nodes)


class VictimBounds:
    """For one action. It lasts as long as the config and the nodes' specs do."""

    def __init__(self, state: ClusterState, tiers: Tiers, action: Evicting) -> None:
        self._state, self._table, self._tiers, self._action = state, state.table, tiers, action
        self._voters = tiers.voters(action)
        reaches: list[Reach] = [plugin.victim_vote_reads for plugin in self._voters]
        self._reach = max(reaches, key=get_args(Reach).index, default="node")
        is_timeless = tiers.is_built_in and not any(plugin.overrides("wake_at") for plugin in self._voters)
        self.votes_last = is_timeless and self._reach != "cluster"
        self._order_matters = not (tiers.is_built_in and self._reach == "node")
        self._reads_shape = self._reach == "cluster" or not tiers.is_built_in
        self._version = -1
        self._candidates: dict[tuple[QueueView, bool], Candidates] = {}
        self._unprotected: dict[int, list[TaskView]] = {}
        self._queues: dict[QueueView, list[Hashable]] = {}
        self._idle = Evictable(self._table)
        self._everywhere: NodeSet = (1 << len(self._table)) - 1
        for row in range(len(self._table)):
            self._idle.put(row, ())

    def open(self) -> None:
        """The action starts."""
        if not self.votes_last:
            self._forget_votes()
        if self.catch_up() is None:
            self._check_queues()

    def note_gain(self) -> None:
        """Evictions were undone, or a running job has grown, either of which may lift a veto."""
        if self._reach == "cluster":
            self._forget_votes()

    def catch_up(self) -> NodeSet | None:
        """Returns the nodes whose pods have changed since the last call, or None if nothing has anywhere."""
        if self._version == (version := self._state.changes.settle()):
            return None
        self._version, changes = version, self._state.changes.read(self._action)
        if changes.everything:
            self._candidates.clear()
        jobs = changes.respecified if self._reach == "node" else changes.respecified | {t.job for t in changes.pods}
        of_jobs = set_of(task.node for job in jobs if job.holding for task in job.tasks.values())
        nodes = self._everywhere if changes.everything else set_of(changes.nodes)
        self._idle.loaded |= nodes
        altered = nodes | of_jobs if changes.respecified else nodes
        for row in rows_in(altered):
            self._unprotected.pop(row, None)
        queues = changes.queues
        for (queue, _), candidates in self._candidates.items():
            candidates.loaded |= nodes
            if changes.respecified or (queue in queues if self._action == "preempt" else queues != {queue}):
                candidates.stale |= altered
            for allowed in candidates.allowed.values():
                allowed.loaded |= nodes
                allowed.revoke(of_jobs | ~allowed.lasting if self._reach == "cluster" else of_jobs)
        self._check_queues()
        return nodes

    def fitting(self, nodes: NodeSet, task: TaskView) -> NodeSet:
        """Where it needs no eviction for room."""
        if self._idle.loaded:
            self._idle.reload()
        return self._idle.with_room(nodes, task.shape.needs)

    def candidates(self, task: TaskView, pool: VictimPool) -> Candidates:
        """They include the pods of its own job, so they say nothing about the nodes where that runs."""
        key = task.queue, task.shape.is_best_effort
        candidates = self._candidates.get(key) or _remember(self._candidates, key, lambda: Candidates(self._table))
        if not (candidates.stale or candidates.loaded):
            return candidates
        changed = 0
        for row in rows_in(candidates.stale):
            pods = candidates_of_any_job(self._unprotected_on(row, pool), task, pool)
            if pods == candidates.pods.get(row, []):
                continue
            changed |= 1 << row
            if pods:
                candidates.put(row, pods)
            else:
                del candidates.pods[row]
                candidates.nodes ^= 1 << row
        candidates.stale, candidates.loaded = 0, candidates.loaded & ~changed
        candidates.reload()
        candidates.revoke(changed)
        return candidates

    def allowed(self, candidates: Candidates, task: TaskView) -> Allowed:
        key = self._tiers.victim_basis(self._action, task), task.shape if self._reads_shape else None
        allowed = candidates.allowed.get(key) or _remember(candidates.allowed, key, lambda: Allowed(self._table))
        if allowed.loaded:
            allowed.reload()
        return allowed

    def vote(self, task: TaskView, pool: VictimPool, nodes: NodeSet) -> Allowed:
        allowed = self.allowed(candidates := self.candidates(task, pool), task)
        for row in rows_in(nodes):
            pods = list(candidates.pods[row])
            pods = self._tiers.in_eviction_order(pods, task) if self._order_matters else pods
            allowed.note(row, self._tiers.elect_victims(self._action, task, pods))
        return allowed

    def _unprotected_on(self, row: int, pool: VictimPool) -> list[TaskView]:
        if (pods := self._unprotected.get(row)) is None:
            residents, behaviour = self._table.nodes[row].tasks.values(), self._state.behaviour
            pods = self._unprotected[row] = [task for task in residents if not protection(task, pool, behaviour)]
        return pods

    def _forget_votes(self) -> None:
        for candidates in self._candidates.values():
            candidates.allowed.clear()

    def _check_queues(self) -> None:
        if self._reach != "queues":
            return
        before, queues = self._queues, self._state.queues.values()
        self._queues = {queue: [plugin.victim_queue_basis(queue) for plugin in self._voters] for queue in queues}
        if changed := {queue for queue, basis in self._queues.items() if basis != before.get(queue)}:
            for candidates in self._candidates.values():
                voted = 0
                for allowed in candidates.allowed.values():
                    voted |= allowed.voted
                pods = ((row, candidates.pods[row]) for row in rows_in(voted))
                candidates.revoke(sum(1 << row for row, each in pods if any(pod.queue in changed for pod in each)))


def _remember(known: dict[_Key, _Kept], key: _Key, make: Callable[[], _Kept]) -> _Kept:
    if len(known) >= _REMEMBERED:
        del known[next(iter(known))]
    return known.setdefault(key, make())
