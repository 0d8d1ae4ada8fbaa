"""Following each eviction until the job that it was for has started."""

from dataclasses import dataclass, field
from math import inf

from lahar.domain.aggregates.task import Task
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskEvicted
from lahar.domain.instants import SECOND, Instant
from lahar.domain.resources import PODS, total
from lahar.domain.shares import shares
from lahar.replay.diagnosis.scene import Scene


@dataclass(slots=True)
class Victim:
    task: Task
    eviction: TaskEvicted
    position: int
    beneficiary: Task
    is_inferred: bool
    gone_at: Instant | None = None


@dataclass(slots=True)
class Site:
    """A node on which room was made."""

    room: dict[str, int] | None
    """What was free or being freed before the first eviction. None unless all its pods are known."""
    rivals: dict[str, Task]
    """Pods of other jobs that may have been promised some of it."""
    victims: list[Victim] = field(default_factory=list)
    arrivals: list[Task] = field(default_factory=list)


@dataclass(slots=True)
class Clearing:
    """The evictions for one job."""

    job: str
    waiting: list[Task]
    """Its pods that had no node at the first of them."""
    quota: dict[str, float]
    """What its queue's limit would leave once they were placed. Below zero, victims are needed wherever they run."""
    sites: dict[str, Site] = field(default_factory=dict)
    started_at: Instant | None = None
    withdrawn_at: Instant | None = None
    outcome: int = 0
    """The position of its start or its withdrawal."""

    @property
    def victims(self) -> list[Victim]:
        return [victim for site in self.sites.values() for victim in site.victims]

    @property
    def cleared_at(self) -> Instant | None:
        """When the last victim left."""
        times = [victim.gone_at for victim in self.victims]
        return None if None in times else max(filter(None, times), default=None)


class Clearings:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._cluster = scene, scene.cluster
        self.all: list[Clearing] = []
        self.has_unexplained = False
        """Whether some eviction could not be followed."""
        self._latest: dict[str, Clearing] = {}
        self._by_node: dict[str, list[Clearing]] = {}
        self._leaving: dict[str, Victim] = {}

    def hear_eviction(self, eviction: TaskEvicted, task: Task, position: int) -> None:
        named = self._scene.beneficiary_of(eviction)
        winner = self._cluster.tasks.get(named.pod) if named else None
        if not (named and winner and winner.spec and task.node and self._scene.follows("pod")):
            self.has_unexplained |= eviction.action != "shuffle"
            return
        clearing = self._clearing_for(winner, eviction)
        if task.node not in clearing.sites:
            clearing.sites[task.node] = Site(self._room_on(task.node), self._rivals_on(task.node))
            self._by_node.setdefault(task.node, []).append(clearing)
        self._leaving[task.uid] = victim = Victim(task, eviction, position, winner, named.is_inferred)
        clearing.sites[task.node].victims.append(victim)

    def hear_bind(self, bind: TaskBound, task: Task, position: int) -> None:
        for clearing in self._open_on(bind.node or ""):
            clearing.sites[bind.node or ""].arrivals.append(task)
        if (own := self._latest.get(job_of(task))) and own.started_at is None:
            own.started_at, own.withdrawn_at, own.outcome = bind.occurred_at, None, position

    def hear_deletion(self, deletion: TaskDeleted, task: Task, position: int) -> None:
        if victim := self._leaving.pop(task.uid, None):
            victim.gone_at = deletion.occurred_at
        clearing = self._latest.get(job_of(task))
        if clearing and clearing.started_at is None and len(self._cluster.members(clearing.job)) <= 1:
            clearing.withdrawn_at, clearing.outcome = deletion.occurred_at, position

    def _clearing_for(self, winner: Task, eviction: TaskEvicted) -> Clearing:
        job = job_of(winner)
        clearing = self._latest.get(job)
        # Evictions and binds are separate calls, so one that lands just after the start still belongs to it.
        if clearing is None or (clearing.started_at and eviction.occurred_at - clearing.started_at > SECOND):
            waiting = [task for task in self._cluster.members(job).values() if task.status == "Pending"] or [winner]
            quota = {} if eviction.action == "reclaim" else self._quota_left(waiting)
            clearing = self._latest[job] = Clearing(job, waiting, quota, started_at=winner.bound_at)
            self.all.append(clearing)
        return clearing

    def _room_on(self, name: str) -> dict[str, int] | None:
        node = self._cluster.nodes.get(name)
        staying = [task for task in self._cluster.residents(name).values() if task.status != "Releasing"]
        is_known = self._scene.shows_all_pods_of("node", name) and all(task.spec for task in staying)
        if node is None or node.allocatable is None or not is_known:
            return None
        used = total(task.request for task in staying)
        return {resource: amount - used.get(resource, 0) for resource, amount in node.allocatable.items()}

    def _rivals_on(self, node: str) -> dict[str, Task]:
        victims = (victim for clearing in self._open_on(node) for victim in clearing.sites[node].victims)
        return {victim.beneficiary.name: victim.beneficiary for victim in victims if not victim.beneficiary.node}

    def _quota_left(self, waiting: list[Task]) -> dict[str, float]:
        queue, wanted = self._cluster.queue_of(waiting[0]) or "", total(task.request for task in waiting)
        queues, division = shares(self._cluster, self._scene.policy)
        if division is None:
            return {}
        self._scene.ledger.catch_up()
        left: dict[str, float] = {}
        for name in (queue, *(self._cluster.ancestors(queue) if division.is_tree else ())):
            share = queues.get(name)
            limit = share and (share.deserved if division.plugin == "proportion" else share.real_capability)
            if not limit:
                continue
            family = self._scene.family_of(name) if division.is_tree else [name]
            asked = total((wanted, *(self._scene.ledger.allocated[member] for member in family)))
            for resource in wanted.keys() - {PODS}:
                left[resource] = min(left.get(resource, inf), limit.get(resource, 0) - asked[resource])
        return left

    def _open_on(self, node: str) -> list[Clearing]:
        """The room is given out within a grace period of the last victim's leaving."""
        clearings = self._by_node.get(node, [])
        horizon = self._cluster.now - self._scene.grace
        clearings[:] = [clearing for clearing in clearings if (clearing.cleared_at or horizon) >= horizon]
        return clearings


def job_of(task: Task) -> str:
    return task.group or task.name
