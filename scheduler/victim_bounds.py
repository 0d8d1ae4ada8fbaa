"""What evictions could free on every node, kept across actions and cycles. It rules most nodes out at once."""

from collections.abc import Callable, Hashable
from typing import TypeVar, get_args

from lahar.scheduler.node_sets import NodeSet, rows_in, set_of
from lahar.scheduler.nodes import NodeTable
from lahar.scheduler.plugin import Reach
from lahar.scheduler.room import Evictable
from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Election, Evicting, Tiers
from lahar.scheduler.victims import VictimPool, candidates_of_any_job, protection
from lahar.scheduler.views import QueueView, TaskView

_Key = TypeVar("_Key")
_Kept = TypeVar("_Kept")

_REMEMBERED = 64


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
        # With more, a tier or an intersection that runs empty may allow pods that were refused before.
        is_one_pair = len(self._voters) <= 2 and tiers.voting_tiers(action) == 1
        self.judges_pods_singly = is_timeless and self._reach == "node" and is_one_pair
        self._order_matters = not (tiers.is_built_in and self._reach == "node")
        self.reads_shape = self._reach == "cluster" or not tiers.is_built_in
        self._version = -1
        self._candidates: dict[tuple[QueueView, bool], Candidates] = {}
        self._unprotected: dict[int, list[TaskView]] = {}
        self._queues: dict[QueueView, list[Hashable]] = {}
        self._everywhere: NodeSet = (1 << len(self._table)) - 1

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
        key = self._tiers.victim_basis(self._action, task), task.shape if self.reads_shape else None
        allowed = candidates.allowed.get(key) or _remember(candidates.allowed, key, lambda: Allowed(self._table))
        if allowed.loaded:
            allowed.reload()
        return allowed

    def possible_victims(self, task: TaskView, pool: VictimPool) -> list[tuple[Evictable, NodeSet]]:
        """On the nodes that were voted on, and on the others."""
        allowed = self.allowed(candidates := self.candidates(task, pool), task)
        found = (allowed, allowed.nodes), (candidates, candidates.nodes & ~allowed.voted)
        return [each for each in found if each[1]]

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
