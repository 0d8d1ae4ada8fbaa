"""What evictions could free on every node, kept across actions and cycles. It rules most nodes out at once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias, TypeVar, get_args

import numpy as np

from lahar.scheduler.node_sets import AtLeast, NodeSet, rows_in, set_of
from lahar.scheduler.nodes import NodeTable
from lahar.scheduler.plugin import Reach
from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Election, Evicting, Tiers
from lahar.scheduler.victims import VictimPool, candidates_of_any_job, freed
from lahar.scheduler.views import QueueView, TaskView

Amounts: TypeAlias = Iterable[tuple[str, int]]

_Kept = TypeVar("_Kept")

_REMEMBERED = 64


class Evictable:
    """Some pods on each node, and what evicting them all would give."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.pods: dict[int, Sequence[TaskView]] = {}
        self.nodes: NodeSet = 0
        """The rows of `pods`. Nothing is known about the others."""
        self._room: dict[str, AtLeast] = {}
        self._freed: dict[str, AtLeast] = {}

    def put(self, row: int, pods: Sequence[TaskView]) -> None:
        self.pods[row] = pods
        self.nodes |= 1 << row
        node = self._table.nodes[row]
        for resource, room in self._room.items():
            room.put(row, node.allocatable[resource] - node.promised[resource] + freed(pods, resource))
        for resource, amounts in self._freed.items():
            amounts.put(row, freed(pods, resource))

    def with_room(self, nodes: NodeSet, needs: Amounts) -> NodeSet:
        for resource, amount in needs:
            if resource not in self._room:
                self._room[resource] = self._column(resource, with_idle=True)
            nodes &= self._room[resource][amount]
        return nodes

    def freeing(self, nodes: NodeSet, amounts: Amounts) -> NodeSet:
        for resource, amount in amounts:
            if not nodes:
                break
            if resource not in self._freed:
                self._freed[resource] = self._column(resource, with_idle=False)
            nodes &= self._freed[resource][amount]
        return nodes

    def _column(self, resource: str, *, with_idle: bool) -> AtLeast:
        amounts, nodes = np.zeros(len(self._table)), self._table.nodes
        for row, pods in self.pods.items():
            idle = nodes[row].allocatable[resource] - nodes[row].promised[resource] if with_idle else 0
            amounts[row] = idle + freed(pods, resource)
        return AtLeast(amounts)


class Allowed(Evictable):
    """The candidates that the plugins allow, for preemptors that they treat alike. Nodes are voted on as needed."""

    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self.vetoed: dict[str, NodeSet] = {}
        """Where none is allowed, by the plugin that had the last word."""
        self.voted: NodeSet = 0
        self.lasting: NodeSet = 0
        """The vetoes that no eviction elsewhere can lift: see `Plugin.victim_basis`."""
        self.loaded: NodeSet = 0
        """Where the idle room has changed since it was last read."""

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
        self._votes_last = is_timeless and self._reach != "cluster"
        self._order_matters = not (tiers.is_built_in and self._reach == "node")
        self._reads_shape = self._reach == "cluster" or not tiers.is_built_in
        self._version = -1
        self._candidates: dict[Hashable, Candidates] = {}
        self._queues: dict[QueueView, list[Hashable]] = {}
        self._idle = Evictable(self._table)
        self._stale_idle: NodeSet = (1 << len(self._table)) - 1

    def open(self) -> None:
        """The action starts."""
        if not self._votes_last:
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
            self._stale_idle = (1 << len(self._table)) - 1
        jobs = changes.respecified if self._reach == "node" else changes.respecified | changes.jobs
        of_jobs = set_of(task.node for job in jobs if job.holding for task in job.tasks.values())
        nodes = set_of(changes.nodes) | (of_jobs if changes.respecified else 0)
        self._stale_idle |= nodes
        for candidates in self._candidates.values():
            candidates.stale |= nodes
            for allowed in candidates.allowed.values():
                allowed.loaded |= nodes
                allowed.revoke(of_jobs | ~allowed.lasting if self._reach == "cluster" else of_jobs)
        self._check_queues()
        return self._stale_idle if changes.everything else nodes

    def fitting(self, nodes: NodeSet, task: TaskView) -> NodeSet:
        """Where it needs no eviction for room."""
        for row in rows_in(self._stale_idle):
            self._idle.put(row, ())
        self._stale_idle = 0
        return self._idle.with_room(nodes, task.shape.needs)

    def candidates(self, task: TaskView, pool: VictimPool) -> Candidates:
        """They include the pods of its own job, so they say nothing about the nodes where that runs."""
        key = task.queue, task.shape.is_best_effort
        candidates = self._candidates.get(key) or _remember(self._candidates, key, lambda: Candidates(self._table))
        if not candidates.stale:
            return candidates
        changed, nodes, behaviour = 0, self._table.nodes, self._state.behaviour
        for row in rows_in(candidates.stale):
            pods = candidates_of_any_job(nodes[row], task, pool, behaviour)
            if pods != candidates.pods.get(row, []):
                changed |= 1 << row
            if pods:
                candidates.put(row, pods)
            elif candidates.pods.pop(row, None):
                candidates.nodes ^= 1 << row
        candidates.stale = 0
        candidates.revoke(changed)
        return candidates

    def allowed(self, candidates: Candidates, task: TaskView) -> Allowed:
        key = self._tiers.victim_basis(self._action, task), task.shape if self._reads_shape else None
        allowed = candidates.allowed.get(key) or _remember(candidates.allowed, key, lambda: Allowed(self._table))
        if allowed.loaded:
            for row in rows_in(allowed.loaded & allowed.nodes):
                allowed.put(row, allowed.pods[row])
            allowed.loaded = 0
        return allowed

    def vote(self, task: TaskView, pool: VictimPool, nodes: NodeSet) -> Allowed:
        allowed = self.allowed(candidates := self.candidates(task, pool), task)
        for row in rows_in(nodes):
            pods = list(candidates.pods[row])
            pods = self._tiers.in_eviction_order(pods, task) if self._order_matters else pods
            allowed.note(row, self._tiers.elect_victims(self._action, task, pods))
        return allowed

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


def _remember(known: dict[Hashable, _Kept], key: Hashable, make: Callable[[], _Kept]) -> _Kept:
    if len(known) >= _REMEMBERED:
        del known[next(iter(known))]
    return known.setdefault(key, make())
