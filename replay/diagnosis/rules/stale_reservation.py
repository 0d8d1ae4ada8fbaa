"""A PodGroup that will never run still counts against its queue's admission quota.

Quiet for a vcjob that is still making its pods.
"""

import re
from collections.abc import Iterable
from typing import Literal

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.events.base import Event
from lahar.domain.events.job import JobDeleted, JobStatusWritten, JobSubmitted
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import is_derived, namespace_of, subject
from lahar.domain.instants import EPOCH, MINUTE, Instant
from lahar.domain.reasons import ClusterFull, QueueLimit
from lahar.domain.units import describe_resources, some_of
from lahar.projections.totals import Touched
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Judgement, Need
from lahar.replay.diagnosis.plugin_roles import giving
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene

_ENDED = ("Completed", "Failed", "Aborted", "Terminated")
_TIME_TO_MAKE_PODS = 10 * MINUTE
_NO_PODS = re.compile(r"\d+/0 tasks in gang")
_OWNERS = {
    "none": "no owner",
    "gone": "its owner is gone or has finished",
    "suspended": "its owner is suspended",
    "unknown": "the evidence does not show its owner",
}


class StaleReservation(StateRule):
    name = "stale-reservation"
    kind = "podgroup"
    rank = 90
    purpose = "An Inqueue PodGroup holds quota, with no live pod or owner"
    requires = (needs.snapshot_of("podgroup"),)
    verdicts = ("defect", "suspected")
    fix = "Delete it"
    hears = (JobSubmitted, JobStatusWritten, JobDeleted, PodGroupCreated, PodGroupDeleted, NoticePosted)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._had_pods: set[str] = set()
        self._deleted_jobs: set[str] = set()
        self._groups_of_jobs: dict[str, str] = {}
        self._orphans: dict[str, None] = {}
        self._lacks_owners = False
        self._said_empty: dict[str, int] = {}
        """The groups of which the scheduler last said that they have no pods, and where."""

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, NoticePosted):
            if event.kind == "podgroup" and "tasks in gang" in event.message and not self.scene.shows("pod", "changes"):
                self._said_empty[event.name] = position if _NO_PODS.match(event.message) else 0
                self._orphans[event.name] = None
        elif isinstance(event, PodGroupCreated):
            if event.spec and event.spec.owner:
                self._groups_of_jobs[f"{namespace_of(event.name)}/{event.spec.owner.name}"] = event.name
        elif isinstance(event, PodGroupDeleted):
            self._had_pods.discard(event.name)
        elif group := self._groups_of_jobs.get(event.name):
            self._orphans[group] = None
            (self._deleted_jobs.add if isinstance(event, JobDeleted) else self._deleted_jobs.discard)(event.name)

    def affected(self, touched: Touched) -> Iterable[str]:
        return touched.groups | self._orphans

    def review(self, touched: Touched, until: Instant) -> None:
        super().review(touched, until)
        self._orphans.clear()

    def holds(self, name: str) -> bool:
        group, pods = self.cluster.groups[name], self.scene.headcount(name)
        if pods.total():
            self._had_pods.add(name)
        if group.phase != "Inqueue" or not (group.spec and any((group.spec.min_resources or {}).values())):
            return False
        is_said_empty = bool(self._said_empty.get(name))
        is_known = is_said_empty or self.scene.may_show_all_pods_of("podgroup", name)
        if pods.total() > pods["Succeeded"] + pods["Failed"] or not is_known:
            return False
        policy = self.scene.policy
        if "enqueue" not in policy.actions or not giving(policy, QueueLimit, ClusterFull):
            return False
        owner = self._owner(group)
        if owner == "unknown" and not self.is_followed():
            self._lacks_owners = True
        is_deserted = name in self._had_pods or is_said_empty or self._is_old(group)
        return owner in ("none", "gone", "suspended") or (owner == "unknown" and is_deserted)

    def _owner(self, group: PodGroup) -> Literal["none", "live", "gone", "suspended", "unknown"]:
        owner = group.spec.owner if group.spec else None
        if owner is None:
            return "none"
        name = f"{namespace_of(group.name)}/{owner.name}"
        if owner.kind == "Pod":
            return "live" if (pod := self.cluster.tasks.get(name)) and not pod.is_finished else "gone"
        workload = self.cluster.workloads.shown.get(f"{owner.kind}/{name}")
        if workload and workload.spec.state in ("suspended", "finished") and not self.is_followed():
            return "suspended" if workload.spec.state == "suspended" else "gone"
        if owner.kind != "Job" or owner.api_group == "batch":
            return "unknown"
        if (job := self.cluster.jobs.get(name)) is None:
            return "gone" if name in self._deleted_jobs or self.scene.may_show_all("vcjob") else "unknown"
        is_namesake = bool(owner.uid) and owner.uid != job.uid and not is_derived(job.uid)
        return "gone" if is_namesake or (job.reported and job.reported.phase in _ENDED) else "live"

    def _is_old(self, group: PodGroup) -> bool:
        return group.created_at not in (None, EPOCH) and self.cluster.now - (group.created_at or 0) > _TIME_TO_MAKE_PODS

    def judge(self, name: str, lasted: bool) -> Judgement:
        group = self.cluster.groups[name]
        owner = self._owner(group)
        held = describe_resources((group.spec.min_resources if group.spec else None) or {})
        groups = self.cluster.groups.items()
        blocked = sorted(other for other, g in groups if g.queue == group.queue and g.phase == "Pending")
        is_dead = owner == "gone" or (owner == "none" and name in self._had_pods and bool(blocked))
        is_proven = lasted and is_dead and self.scene.shows_all_pods_of("podgroup", name)
        cure = f"PodGroup {name} to free the quota."
        return Judgement(
            "defect" if is_proven else "suspected",
            f"PodGroup {job_name_of(name)} is Inqueue and holds {held} of queue {group.queue}'s admission quota,"
            f" but has no live pod and {_OWNERS[owner]}.",
            f"Delete {cure}" if is_proven else f"List its pods and its owner again. If no pod is coming, delete {cure}",
            [group.position, self._said_empty.get(name, 0)],
            [f"Waiting for admission in that queue: {some_of([job_name_of(each) for each in blocked])}."]
            if blocked
            else [],
            [subject("podgroup", other) for other in blocked],
        )

    def lacks(self) -> Need | None:
        return super().lacks() or (needs.OWNERS if self._lacks_owners else None)
