"""A pod was evicted for one that never started, started on another node, or did not need its room.

Quiet for victims that have yet to leave, for those that a queue's limit called for, and for the rest of a gang that
was evicted whole.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskEvicted
from lahar.domain.identity import subject
from lahar.domain.instants import Instant, format_duration
from lahar.domain.invariants import node_excess
from lahar.domain.policy import is_by_gang
from lahar.domain.resources import PODS, total
from lahar.domain.shares import shares
from lahar.domain.units import describe_resources, some_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import VERDICTS, Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.evictions.inference import WITHOUT_BENEFICIARY
from lahar.replay.evictions.outcomes import EvictionOutcome, OutcomeTracker, job_of

_PAST = {"preempt": "preempted", "gangpreempt": "preempted", "reclaim": "reclaimed", "gangreclaim": "reclaimed"}
_MOST_REPEATS = 3
_REPORT = "Report it to Volcano with this log."
_GO_FIRST = "Raise the priority of the job or of its queue, so that allocate reaches it before the others."
_LEAVE_SOONER = "Room came free elsewhere meanwhile. A shorter terminationGracePeriodSeconds makes that rarer."


class _Victim(NamedTuple):
    outcome: EvictionOutcome
    beneficiary: Task
    is_inferred: bool


class _NodeRoom(NamedTuple):
    """A node as it was before the first of an attempt's evictions there."""

    free: dict[str, int] | None
    """Counting what was being freed. None unless all its pods are known."""
    promised: list[Task]
    """Pods of other jobs that victims there were making room for."""


@dataclass
class _EvictionAttempt:
    """The evictions for one job whose victims were terminating at the same time."""

    waiting: list[Task]
    quota: dict[str, float]
    """What its queue's limit would leave once those pods were placed. Below zero, victims are needed on any node."""
    quota_at_start: dict[str, float] | None = None
    """The same when the job was first bound, had the victims stayed."""
    nodes: dict[str, _NodeRoom] = field(default_factory=dict)
    victims: list[_Victim] = field(default_factory=list)


class UselessEviction(Rule):
    name = "useless-eviction"
    rank = 80
    purpose = "The pod that another was evicted for never started, started on another node, or did not need the room"
    requires = (needs.HISTORY,)
    verdicts = ("defect", "suspected", "policy")
    fix = "Raise that job's priority, or upgrade"
    hears = OutcomeTracker.hears

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._tracker = OutcomeTracker(self.cluster)
        self._attempts: list[_EvictionAttempt] = []
        self._latest: dict[str, _EvictionAttempt] = {}
        self._by_node: dict[str, list[_Victim]] = {}
        self._has_unexplained = False

    def hear(self, event: Event, position: int) -> None:
        task = self.cluster.tasks.get(event.name)
        if isinstance(event, TaskEvicted) and task and task.uid == event.uid:
            self._hear_eviction(event, task, position)
        elif isinstance(event, TaskBound) and task and job_of(task) in self._latest:
            self._hear_start(self._latest[job_of(task)])
        self._tracker.hear(event, position)

    def _hear_start(self, attempt: _EvictionAttempt) -> None:
        if attempt.quota and attempt.quota_at_start is None:
            refunded, left = _freed_by(attempt.victims), self._quota_left(attempt.waiting)
            attempt.quota_at_start = {name: amount - refunded.get(name, 0) for name, amount in left.items()}

    def _hear_eviction(self, eviction: TaskEvicted, task: Task, position: int) -> None:
        named = self.scene.beneficiary_of(eviction)
        pod = self.cluster.tasks.get(named.pod) if named else None
        if not (named and pod and pod.spec and task.node and self.scene.follows("pod")):
            self._has_unexplained |= eviction.action not in WITHOUT_BENEFICIARY
            return
        attempt, job = self._latest.get(job_of(pod)), job_of(pod)
        if attempt is None or not _is_under_way(attempt):
            waiting = [other for other in self.cluster.members(job).values() if other.status == "Pending"] or [pod]
            quota = {} if eviction.action == "reclaim" else self._quota_left(waiting)
            attempt = self._latest[job] = _EvictionAttempt(waiting, quota)
            self._attempts.append(attempt)
        here = self._by_node.setdefault(task.node, [])
        here[:] = [each for each in here if each.outcome.code == "still-waiting" and not each.outcome.takers]
        if task.node not in attempt.nodes:
            attempt.nodes[task.node] = _NodeRoom(self._free_on(task.node), [each.beneficiary for each in here])
        victim = _Victim(self._tracker.follow(task, eviction, position, pod.name, job), pod, named.is_inferred)
        attempt.victims.append(victim)
        here.append(victim)

    def _free_on(self, name: str) -> dict[str, int] | None:
        node = self.cluster.nodes.get(name)
        staying = [task for task in self.cluster.residents(name).values() if task.status != "Releasing"]
        is_known = self.scene.shows_all_pods_of("node", name) and all(task.spec for task in staying)
        if node is None or node.allocatable is None or not is_known:
            return None
        used = total(task.request for task in staying)
        return {resource: amount - used.get(resource, 0) for resource, amount in node.allocatable.items()}

    def _quota_left(self, waiting: list[Task]) -> dict[str, float]:
        queue, wanted = self.cluster.queue_of(waiting[0]) or "", total(task.request for task in waiting)
        division = shares(self.cluster, self.scene.policy, self.scene.replayer.behaviour).division
        totals = self.scene.ledger
        if division is None:
            return {}
        totals.catch_up()
        left: dict[str, float] = {}
        for name in (queue, *(self.cluster.ancestors(queue) if division.is_tree else ())):
            if (due := division.queues.get(name)) is None:
                continue
            held = (totals.allocated_in_tree if division.is_tree else totals.allocated)[name]
            for resource in wanted.keys() - {PODS}:
                limit = due.real_capability.get(resource, 0)
                if division.is_by_weight:
                    # A queue deserves no more than it asks for, and would ask for more had the victims stayed.
                    limit = max(due.deserved.get(resource, 0), min(due.offered.get(resource, 0), limit))
                left[resource] = min(left.get(resource, inf), limit - wanted[resource] - held[resource])
        return left

    def findings(self, now: Instant) -> Iterator[Finding]:
        found: dict[str, list[tuple[Instant, Judgement]]] = {}
        for attempt in self._attempts:
            for victim, judgement in self._judge(attempt, now):
                evicted = victim.outcome.eviction
                found.setdefault(evicted.name, []).append((evicted.occurred_at, _completed(judgement, victim)))
        for name, repeats in found.items():
            worst = min((judgement for _, judgement in repeats), key=lambda each: VERDICTS.index(each.verdict))
            others = [judgement.summary for _, judgement in repeats if judgement.summary != worst.summary]
            worst = worst._replace(details=(*worst.details, *list(dict.fromkeys(others))[:_MOST_REPEATS]))
            times = [at for at, _ in repeats]
            yield self.finding(subject("pod", name), worst, min(times), max(times), len(repeats))

    def _judge(self, attempt: _EvictionAttempt, now: Instant) -> Iterator[tuple[_Victim, Judgement]]:
        """The last victim first. One that is found needless is put back before the next is looked at."""
        needed = list(attempt.victims)
        for victim in reversed(attempt.victims):
            rest = [other for other in needed if other is not victim]
            is_alone = not is_by_gang(victim.outcome.eviction.action)
            is_elsewhere, refunded = is_alone and victim.outcome.code == "started-elsewhere", _freed_by(rest)
            quota = (is_elsewhere and attempt.quota_at_start) or attempt.quota
            judgement = self._fruitless(attempt, victim, now)
            if not judgement and all(left + refunded.get(name, 0) >= 0 for name, left in quota.items()):
                judgement = self._elsewhere(attempt, victim) if is_elsewhere else self._surplus(attempt, victim, rest)
            if judgement:
                needed = rest
                yield victim, judgement

    def _fruitless(self, attempt: _EvictionAttempt, victim: _Victim, now: Instant) -> Judgement | None:
        outcome, end = victim.outcome, victim.outcome.settled_by
        if outcome.code == "room-taken":
            summary = f"{_opening(victim)}, which lost the room and had to evict there again."
            return Judgement("policy", summary, _GO_FIRST, (), _room_went_to(outcome))
        if outcome.code not in ("still-waiting", "never-started"):
            return None
        gone = [each.outcome.gone_at for each in attempt.victims]
        waited = 0 if None in gone else (end.occurred_at if end else now) - max(filter(None, gone), default=0)
        summary = f"{_opening(victim)}, which never started"
        if waited < max(self.scene.grace, 1):
            doubt = "Ask whoever deleted the job. If it was simply cancelled, nothing is wrong."
            return Judgement("suspected", f"{summary}: it was deleted first.", doubt, ()) if end else None
        summary += f": it still waited {format_duration(waited)} after the last victim had left."
        cure = _GO_FIRST if outcome.takers else f"`lahar why pod {outcome.beneficiary}` says what refuses it now."
        if self.scene.last_cycle:
            return Judgement("policy" if outcome.takers else "suspected", summary, cure, (), _room_went_to(outcome))
        causes = ["reclaim-beyond-minimum"] if outcome.eviction.action == "reclaim" else []
        return self._fault(summary, cure, causes)._replace(details=_room_went_to(outcome))

    def _elsewhere(self, attempt: _EvictionAttempt, victim: _Victim) -> Judgement:
        outcome, bind = victim.outcome, victim.outcome.settled_by
        node = bind.node if isinstance(bind, TaskBound) else None
        same_pod = (each for each in attempt.victims if each.beneficiary is victim.beneficiary and not each.is_inferred)
        if self.scene.last_cycle or not any(each.outcome.node == node for each in same_pod):
            summary = f"{_opening(victim)}, which did not use the room: it started on {node}."
            was_outrun = any(bind and (task.bound_at or 0) < bind.occurred_at for task in outcome.takers)
            cure = _GO_FIRST if was_outrun else _LEAVE_SOONER
            return Judgement("policy", summary, cure, (), _room_went_to(outcome))
        summary = f"{_opening(victim)}, which did not need its room: other pods were evicted for it on {node}."
        is_reclaim = outcome.eviction.action == "reclaim"
        return self._fault(
            summary, _REPORT, ["reclaim-ignores-idle" if is_reclaim else "evictions-kept", "preempt-repeats"]
        )

    def _surplus(self, attempt: _EvictionAttempt, victim: _Victim, rest: list[_Victim]) -> Judgement | None:
        if is_by_gang(victim.outcome.eviction.action):
            return None
        node = victim.outcome.victim.node or ""
        room, claims = attempt.nodes[node].free, _claims(attempt, node)
        if room is None or claims is None:
            return None
        wanted = total(task.request for task in claims)
        freed = _freed_by(each for each in rest if each.outcome.victim.node == node)
        if node_excess(wanted, {name: amount + freed.get(name, 0) for name, amount in room.items()}):
            return None
        needed_any, is_reclaim = bool(node_excess(wanted, room)), victim.outcome.eviction.action == "reclaim"
        need = describe_resources(victim.beneficiary.request)
        when = "once the other victims had left" if needed_any else "as it was"
        summary = f"{_opening(victim)}, which did not need its room: {node} had room for it ({need}) {when}."
        causes = ["reclaim-ignores-idle"] if is_reclaim else [] if needed_any else ["one-victim-at-least"]
        if not (needed_any or self.scene.last_cycle) or self.scene.excuse(causes):
            return self._fault(summary, _REPORT, causes)
        cure = "Set enableTopologyAwarePreemption: true on Volcano's preempt action, which spares such victims."
        if is_reclaim:
            cure = 'Annotate small pods with volcano.sh/preemptable: "false" to keep them out of it.'
        why = "Victims are taken in order until the pod fits, and none is spared afterwards."
        return Judgement("policy", summary, cure, (), [why])

    def _fault(self, summary: str, cure: str, causes: Iterable[str]) -> Judgement:
        doubt = self.scene.excuse(causes)
        return Judgement("suspected" if doubt else "defect", summary, doubt or cure, ())

    def lacks(self) -> Need | None:
        return super().lacks() or (needs.BENEFICIARIES if self._has_unexplained else None)


def _freed_by(victims: Iterable[_Victim]) -> dict[str, int]:
    return total(each.outcome.victim.request for each in victims)


def _is_under_way(attempt: _EvictionAttempt) -> bool:
    """Whether a victim is still leaving, and no pod has been bound into what the attempt freed."""
    outcomes = [each.outcome for each in attempt.victims]
    return any(each.gone_at is None for each in outcomes) and not any(
        each.gone_at and each.arrivals for each in outcomes
    )


def _claims(attempt: _EvictionAttempt, node: str) -> list[Task] | None:
    """Every pod that may have counted on this node. None when amounts alone cannot say what they needed."""
    victims = [each for each in attempt.victims if each.outcome.victim.node == node]
    first = victims[0].outcome
    arrivals = (task for each in victims for task in each.outcome.arrivals)
    arrived = [t for t in arrivals if job_of(t) == first.job or (t.created_at or 0) <= first.eviction.occurred_at]
    planned = [each.beneficiary for each in victims]
    if not any(job_of(task) == first.job for task in arrived):
        planned += attempt.waiting
    claims = list({task.name: task for task in (*planned, *arrived, *attempt.nodes[node].promised)}.values())
    constraints = [task.spec.constraints for task in (*claims, *(v.outcome.victim for v in victims)) if task.spec]
    has_neighbour_needs = any(c.host_ports or c.required_anti_affinity or c.spread for c in constraints)
    return None if has_neighbour_needs else claims


def _opening(victim: _Victim) -> str:
    outcome, link = victim.outcome, ", it seems for" if victim.is_inferred else " for"
    deed = _PAST.get(outcome.eviction.action or "", "evicted")
    return f"{outcome.victim.name} was {deed} on {outcome.node}{link} {outcome.beneficiary}"


def _room_went_to(outcome: EvictionOutcome) -> list[str]:
    takers = [f"a new {task.name}" if task.name == outcome.victim.name else task.name for task in outcome.takers]
    return [f"Volcano does not reserve freed room, and it went to {some_of(takers)}."] if takers else []


def _completed(judgement: Judgement, victim: _Victim) -> Judgement:
    outcome = victim.outcome
    judgement = judgement._replace(
        evidence=(outcome.position, outcome.settled_position), related=(subject("pod", outcome.beneficiary),)
    )
    if not victim.is_inferred:
        return judgement
    doubt = "The beneficiary is inferred. The scheduler's log at -v=3 would name it."
    return judgement._replace(verdict="suspected", remedy=doubt)
