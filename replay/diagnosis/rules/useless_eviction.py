"""A pod was evicted for a job that never started, or that did not need its room.

Quiet for victims that have yet to leave.
"""

from collections.abc import Iterable, Iterator

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskEvicted
from lahar.domain.identity import subject
from lahar.domain.instants import Instant, format_duration
from lahar.domain.invariants import node_excess
from lahar.domain.resources import minus, total
from lahar.domain.units import describe_resources, some_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.clearings import Clearing, Clearings, Site, Victim, job_of
from lahar.replay.diagnosis.findings import VERDICTS, Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene

_Judged = Iterator[tuple[Victim, Judgement]]
_PAST = {"preempt": "preempted", "reclaim": "reclaimed"}


class UselessEviction(Rule):
    name = "useless-eviction"
    rank = 80
    purpose = "The job that a pod was evicted for never started, or did not need its room"
    requires = (needs.HISTORY,)
    verdicts = ("defect", "suspected", "policy")
    fix = "Raise that job's priority, or upgrade"
    hears = (TaskEvicted, TaskBound, TaskDeleted)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._clearings = Clearings(scene)

    def hear(self, event: Event, position: int) -> None:
        task = self.cluster.tasks.get(event.name)
        if task is None or task.uid != event.uid:
            return
        match event:
            case TaskEvicted():
                self._clearings.hear_eviction(event, task, position)
            case TaskBound():
                self._clearings.hear_bind(event, task, position)
            case TaskDeleted():
                self._clearings.hear_deletion(event, task, position)

    def findings(self, now: Instant) -> Iterator[Finding]:
        found: dict[str, list[tuple[Victim, Judgement]]] = {}
        for clearing in self._clearings.all:
            for victim, judgement in list(self._wasted(clearing, now)) or self._needless(clearing):
                found.setdefault(victim.task.name, []).append((victim, _completed(judgement, victim, clearing)))
        for name, repeats in found.items():
            since, until = repeats[0][0].eviction.occurred_at, repeats[-1][0].eviction.occurred_at
            worst = min(
                (judgement for _, judgement in repeats), key=lambda judgement: VERDICTS.index(judgement.verdict)
            )
            yield self.finding(subject("pod", name), worst, since, until, len(repeats))

    def _wasted(self, clearing: Clearing, now: Instant) -> _Judged:
        if clearing.started_at is not None:
            return
        ended = clearing.withdrawn_at or now
        waited = ended - (clearing.cleared_at or ended)
        had_its_chance = waited >= max(self.scene.grace, 1)
        for site in clearing.sites.values():
            evicted = {victim.task.name for victim in site.victims}
            takers = [f"a new {task.name}" if task.name in evicted else task.name for task in site.arrivals]
            details = [f"Volcano does not reserve freed room, and it went to {some_of(takers)}."] if takers else []
            for victim in site.victims:
                summary = f"{_opening(victim)}, whose job never started"
                if had_its_chance:
                    summary += f": it still waited {format_duration(waited)} after the last victim had left."
                    yield victim, self._unrewarded(victim, summary, bool(takers))._replace(details=details)
                elif clearing.withdrawn_at:
                    doubt = "Ask whoever deleted the job. If it was simply cancelled, nothing is wrong."
                    yield victim, Judgement("suspected", f"{summary}: it was deleted first.", doubt, ())

    def _unrewarded(self, victim: Victim, summary: str, is_room_taken: bool) -> Judgement:
        if is_room_taken:
            cure = "Raise the priority of the job or of its queue, so that allocate reaches it before the others."
        else:
            cure = f"`lahar why pod {victim.beneficiary.name}` says what refuses it now that the room is free."
        if self.scene.last_cycle:
            return Judgement("policy" if is_room_taken else "suspected", summary, cure, ())
        causes = ["reclaim-beyond-minimum"] if victim.eviction.action == "reclaim" else []
        return self._fault(summary, cure, causes)

    def _needless(self, clearing: Clearing) -> _Judged:
        refunded = total(victim.task.request for victim in clearing.victims)
        for node, site in clearing.sites.items():
            claims = _claims(clearing, node, site)
            if site.room is None or claims is None:
                continue
            wanted = total(task.request for task in claims)
            free = total((site.room, *(victim.task.request for victim in site.victims)))
            for victim in reversed(site.victims):
                without = {name: left for name, left in minus(free, victim.task.request).items() if name in site.room}
                rest = minus(refunded, victim.task.request)
                fits_queue = all(left + rest.get(name, 0) >= 0 for name, left in clearing.quota.items())
                if fits_queue and not node_excess(wanted, without):
                    free, refunded = without, rest
                    yield victim, self._spared(victim, node, claims, needed_any=bool(node_excess(wanted, site.room)))

    def _spared(self, victim: Victim, node: str, claims: list[Task], needed_any: bool) -> Judgement:
        is_reclaim = victim.eviction.action == "reclaim"
        summary = f"{_opening(victim)}, which did not need its room: "
        if victim.beneficiary.name not in {task.name for task in claims}:
            summary += f"other pods were evicted for it on {victim.beneficiary.node}, where it then ran."
            causes = ["reclaim-ignores-idle" if is_reclaim else "evictions-kept", "preempt-repeats"]
            if self.scene.last_cycle:
                return Judgement("policy", summary, "Shorten the victims' terminationGracePeriodSeconds.", ())
            return self._fault(summary, "Report it to Volcano with this log.", causes)
        need = describe_resources(victim.beneficiary.request)
        summary += (
            f"{node} had room for it ({need}) {'once the other victims had left' if needed_any else 'as it was'}."
        )
        causes = ["reclaim-ignores-idle"] if is_reclaim else [] if needed_any else ["one-victim-at-least"]
        if not (needed_any or self.scene.last_cycle) or self.scene.excuse(causes):
            return self._fault(summary, "Report it to Volcano with this log.", causes)
        cure = "Set enableTopologyAwarePreemption: true on Volcano's preempt action, which spares such victims."
        if is_reclaim:
            cure = 'Annotate small pods with volcano.sh/preemptable: "false" to keep them out of it.'
        why = "Victims are taken in order until the pod fits, and none is spared afterwards."
        return Judgement("policy", summary, cure, (), [why])

    def _fault(self, summary: str, cure: str, causes: Iterable[str]) -> Judgement:
        doubt = self.scene.excuse(causes)
        return Judgement("suspected" if doubt else "defect", summary, doubt or cure, ())

    def lacks(self) -> Need | None:
        return super().lacks() or (needs.BENEFICIARIES if self._clearings.has_unexplained else None)


def _claims(clearing: Clearing, node: str, site: Site) -> list[Task] | None:
    """Every pod that may have counted on this node. None when amounts alone cannot say what they needed."""
    first = site.victims[0].eviction.occurred_at
    arrived = [task for task in site.arrivals if job_of(task) == clearing.job or (task.created_at or 0) <= first]
    planned = [victim.beneficiary for victim in site.victims if not _had_two_clearings(victim, clearing, node)]
    if clearing.started_at is None or (planned and not any(job_of(task) == clearing.job for task in arrived)):
        planned += clearing.waiting
    claims = list({task.name: task for task in (*planned, *arrived, *site.rivals.values())}.values())
    constraints = [task.spec.constraints for task in (*claims, *(v.task for v in site.victims)) if task.spec]
    has_neighbour_needs = any(c.host_ports or c.required_anti_affinity or c.spread for c in constraints)
    return None if has_neighbour_needs else claims


def _had_two_clearings(victim: Victim, clearing: Clearing, node: str) -> bool:
    """Whether its beneficiary ran on another node that was also cleared for that very pod."""
    winner = victim.beneficiary
    other = clearing.sites.get(winner.node or "") if winner.node != node and not victim.is_inferred else None
    return other is not None and any(each.beneficiary is winner and not each.is_inferred for each in other.victims)


def _opening(victim: Victim) -> str:
    deed = _PAST.get(victim.eviction.action or "", "evicted")
    link = ", it seems for" if victim.is_inferred else " for"
    return f"{victim.task.name} was {deed} on {victim.task.node}{link} {victim.beneficiary.name}"


def _completed(judgement: Judgement, victim: Victim, clearing: Clearing) -> Judgement:
    judgement = judgement._replace(
        evidence=(victim.position, clearing.outcome), related=(subject("pod", victim.beneficiary.name),)
    )
    if not victim.is_inferred:
        return judgement
    doubt = "The beneficiary is inferred. The scheduler's log at -v=3 would name it."
    return judgement._replace(verdict="suspected", remedy=doubt)
