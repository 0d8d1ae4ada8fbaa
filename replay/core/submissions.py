"""The jobs in the evidence: what the controllers would make of each manifest, beside what is shown of it."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from lahar.domain import controllers, job_rules
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.aggregates.workloads import Workload
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import DerivedGang
from lahar.domain.events.base import Event
from lahar.domain.events.job import JobSubmitted
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.task import TaskCreated
from lahar.domain.events.workload import WorkloadShown
from lahar.domain.identity import bare_name, namespace_of, subject
from lahar.domain.resources import PODS, Resources, largest, scaled, shortfall, total
from lahar.domain.specs import Owner
from lahar.replay.core.rerun import Rerunnable

SUBMITTING = (JobSubmitted, WorkloadShown, PodGroupCreated, TaskCreated)

Places: TypeAlias = Mapping[str, tuple[str, int]]
"""The file and line of each manifest, by subject."""


@dataclass
class Submission:
    """One gang. `derived` was worked out from a manifest; `group` and `pods` were seen."""

    kind: Literal["vcjob", "workload", "podgroup", "pod"]
    name: str
    derived: DerivedGang | None = None
    workload: Workload | None = None
    group: PodGroup | None = None
    pods: list[Task] = field(default_factory=list)
    reported: Literal["running", "waiting"] | None = None
    """By its own status."""

    @property
    def subject(self) -> str:
        return subject(self.kind, self.name)

    @property
    def title(self) -> str:
        """For a sentence."""
        nouns = {"vcjob": "Job", "podgroup": "PodGroup", "pod": "Pod"}
        return f"{self.workload.spec.kind if self.workload else nouns[self.kind]} {self.name}"

    @property
    def seen(self) -> Literal["running", "waiting"] | None:
        """None for a manifest that nothing shows in a cluster."""
        statuses = {task.status for task in self.pods if task.created_at or task.condition or not task.spec}
        phase = self.group.phase if self.group and self.group.reported else None
        if phase == "Running" or any(task.is_allocated for task in self.pods):
            return "running"
        return "waiting" if phase in ("Pending", "Inqueue") or "Pending" in statuses else self.reported

    def excess_minimum(self) -> Resources:
        """By how much its PodGroup's minResources exceeds all that its controller would now ask for."""
        shown = self.group.spec if self.group else None
        sized = [task.request for task in self.pods if task.spec and not task.is_finished]
        if shown and self.derived and self.derived.spec:
            asked = largest((self.derived.request, self.derived.spec.min_resources or {}))
        elif shown and sized and bare_name(self.name).startswith("podgroup-"):
            asked = total((*sized, scaled(sized[0], max(shown.min_member - len(sized), 0))))
        else:
            return {}
        return shortfall({name: amount for name, amount in (shown.min_resources or {}).items() if name != PODS}, asked)


def places_of(events: Iterable[Event]) -> Places:
    """Give it the events of the `SUBMITTING` types."""
    sources = ((event, event.sources[0].rpartition(":")) for event in events if event.sources)
    return {subject(event.kind, event.name): (file, int(line)) for event, (file, _, line) in sources if line.isdigit()}


def submissions(view: Rerunnable) -> list[Submission]:
    """A group or pod that no manifest made stands alone."""
    cluster = view.cluster
    found = [*_of_vcjobs(cluster), *_of_workloads(view)]
    makers = {each.name: each for each in reversed(found)}
    makers |= {each.derived.group: each for each in found if each.derived and each.workload and each.derived.group}
    by_group: dict[str, Submission] = {}
    for name, group in sorted(cluster.groups.items()):
        maker = makers.get(name) if group.spec and not group.spec.owner else _maker(makers, name, group)
        if maker is None or maker.group or not (maker.derived and maker.derived.group):
            found.append(maker := Submission("podgroup", name))
        maker.group, by_group[name] = group, maker
    for name, task in sorted(cluster.tasks.items()):
        if not (maker := by_group.get(task.group or "") or _maker(makers, name, task)):
            if not task.spec or task.group or task.spec.scheduler_name not in view.scope.scheduler_names:
                continue
            group_name = controllers.automatic_group(task)
            if not (maker := by_group.get(group_name)):
                found.append(maker := by_group.setdefault(group_name, Submission("pod", name)))
        maker.pods.append(task)
    return found


def in_order(cluster: Cluster, jobs: Iterable[Submission], places: Places) -> list[Submission]:
    """Oldest first, and then as their manifests stand in the files."""

    def order(each: Submission) -> tuple[object, ...]:
        own = cluster.objects(each.kind).get(each.name)
        born = own.created_at if own else None
        return not born, born or 0, places.get(each.subject, ("", 0)), each.name

    return sorted(jobs, key=order)


def _of_vcjobs(cluster: Cluster) -> Iterator[Submission]:
    for name, job in sorted(cluster.jobs.items()):
        if job.spec and job.spec.roles and job.phase in job_rules.ACTIVE:
            found = Submission("vcjob", name, controllers.derive_job(cluster, job, job.spec))
            if job.reported:
                found.reported = "running" if job.phase == "Running" else "waiting"
            yield found


def _of_workloads(view: Rerunnable) -> Iterator[Submission]:
    """Workloads whose pods name the same PodGroup are one gang."""
    sharing: dict[str, Submission] = {}
    for _, workload in sorted(view.cluster.workloads.shown.items()):
        for gang in controllers.derive_workload(view.cluster, workload.name, workload.spec, view.behaviour):
            found = Submission("workload", workload.name, gang, workload)
            first = sharing.setdefault(gang.group, found) if gang.group and not gang.spec else found
            if first is not found and first.derived:
                first.derived = first.derived._replace(sets=first.derived.sets + gang.sets)
                continue
            found.reported = "running" if workload.spec.state == "running" else None
            yield found


def _maker(makers: Mapping[str, Submission], name: str, shown: PodGroup | Task) -> Submission | None:
    """Controllers name what they make after its owner. A table shows no owner, and often no namespace."""
    if shown.spec:
        return _owning(makers, namespace_of(name), shown.spec.owner) if shown.spec.owner else None
    if namespace_of(name) == "default":
        elsewhere = {f"default/{bare_name(key)}": each for key, each in makers.items()}
        makers = {**elsewhere, **makers}
    return makers.get(_longest_stem(name, makers))


def _owning(makers: Mapping[str, Submission], namespace: str, owner: Owner) -> Submission | None:
    name = f"{namespace}/{owner.name}"
    if not (maker := makers.get(_longest_stem(name, makers))):
        return None
    kind = maker.workload.spec.kind if maker.workload else "Job"
    is_own = maker.name == name and owner.kind == kind
    return maker if is_own or (maker.workload and owner.kind in _MADE_THROUGH.get(kind, ())) else None


_MADE_THROUGH = {
    "Deployment": ("ReplicaSet",),
    "MPIJob": ("Job",),
    "TrainJob": ("Job",),
    "RayJob": ("RayCluster", "Job"),
    "SparkApplication": ("Pod",),
    "LeaderWorkerSet": ("StatefulSet", "Pod"),
}


def _longest_stem(name: str, known: Container[str]) -> str:
    while name and name not in known:
        name = name.rpartition("-")[0]
    return name
