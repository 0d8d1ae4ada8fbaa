"""What became of each job, folded from any log: a simulated one and a real one are measured alike."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from lahar.domain.admission import priority_class
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events import job, podgroup, task
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind, bare_name, namespace_of
from lahar.domain.instants import Instant
from lahar.domain.job_rules import FINISHED, owning_job
from lahar.domain.reasons import Refusal
from lahar.domain.resources import Resources
from lahar.domain.specs import DEFAULT_QUEUE, JobSpec, PodGroupSpec, PodSpec
from lahar.projections.job_costs import lost_work
from lahar.projections.totals import accrue
from lahar.simulation.measures.gang_breaks import GangBreak
from lahar.simulation.measures.meter import Meter

Outcome: TypeAlias = Literal["completed", "failed", "running", "waiting", "lost", "deleted"]
"""lost: a pod was evicted or went down with its node, and nothing replaced it."""

_Fate: TypeAlias = Literal["Pending", "Bound", "Succeeded", "Failed", "Lost", "Deleted"]


@dataclass(slots=True)
class JobRecord:
    """A Volcano Job, a PodGroup that no such job owns, or a lone pod."""

    kind: Kind
    name: str
    uid: str
    submitted_at: Instant
    queue: str = DEFAULT_QUEUE
    priority_class: str | None = None
    priority: int = 0
    minimum: int = 1
    started_at: Instant | None = None
    """When its minimum of pods had first been bound."""
    ended_at: Instant | None = None
    phase: str | None = None
    is_deleted: bool = False
    evictions: int = 0
    fates: dict[str, _Fate] = field(default_factory=dict)
    ever_bound: set[str] = field(default_factory=set)
    refusals: tuple[Refusal, ...] = ()
    works_since: Instant = 0
    """When it last recovered from being broken. Its earlier work is counted as lost already."""

    @property
    def is_whole(self) -> bool:
        return sum(fate in ("Bound", "Succeeded") for fate in self.fates.values()) >= self.minimum

    @property
    def outcome(self) -> Outcome:
        if self.phase in FINISHED:
            return "completed" if self.phase == "Completed" else "failed"
        fates = set(self.fates.values())
        if fates and fates <= {"Succeeded", "Failed"} and self.phase is None:
            return "failed" if "Failed" in fates else "completed"
        if self.is_deleted and "Lost" not in fates:
            return "deleted"
        if "Bound" in fates:
            return "running"
        if not self.is_deleted and (not fates or "Pending" in fates or self.phase):
            return "waiting"
        return "lost" if "Lost" in fates and not self.phase else "deleted"


class EvictionRecord(NamedTuple):
    at: Instant
    pod: str
    job: JobRecord | None
    node: str | None
    action: str | None
    beneficiary: str | None
    lost: Resources
    """In resource-microseconds: its request for as long as it had run, and likewise for the rest of a gang it broke."""


class JobMetrics:
    """An observer. It starts from a cluster as it stands, and counts from that moment on."""

    def __init__(self, cluster: Cluster, since: Instant) -> None:
        self.jobs: dict[str, JobRecord] = {}
        """By a key that is the same in every run of one workload."""
        self.evictions: list[EvictionRecord] = []
        self.redone: Counter[str] = Counter()
        """Resource-microseconds that pods ran before a restart or a lost node made them start again."""
        self.gang_breaks: list[GangBreak] = []
        self.meter = Meter(since)
        self._broken: dict[str, GangBreak] = {}
        self._of_group: dict[str, JobRecord] = {}
        self._of_pod: dict[str, JobRecord] = {}
        self._interrupted: dict[tuple[str, str], Resources] = {}
        self._is_closed = False
        self._adopt(cluster)

    def __call__(self, event: Event, cluster: Cluster) -> None:
        if self._is_closed:
            return
        if event.occurred_at > self.meter.now:
            self._advance(event.occurred_at, cluster)
        handler = _HANDLERS.get(type(event))
        if handler is None:
            return
        known = cluster.objects(event.kind).get(event.name)
        if event.effect == "create":
            if known:
                _HANDLERS[_DELETIONS[event.kind]](self, event, known, cluster)
            handler(self, event, None, cluster)
        elif known and known.uid == event.uid:
            handler(self, event, known, cluster)

    def close(self, at: Instant, cluster: Cluster) -> None:
        """Count up to this moment, and nothing after it."""
        if not self._is_closed:
            self._advance(max(at, self.meter.now), cluster)
        self._is_closed = True

    def note_refusals(self, refusals: Mapping[str, tuple[Refusal, ...]]) -> None:
        """By PodGroup, as they are at the end."""
        for group, record in self._of_group.items():
            record.refusals = refusals.get(group, record.refusals)

    def _advance(self, now: Instant, cluster: Cluster) -> None:
        for broken in self._broken.values():
            broken.last(now - self.meter.now)
        self.meter.advance(now, cluster)

    def _adopt(self, cluster: Cluster) -> None:
        now = self.meter.now
        for vcjob in cluster.jobs.values():
            if not (vcjob.reported and vcjob.reported.phase in FINISHED):
                self._note_job(vcjob.name, vcjob.uid, vcjob.created_at or now, vcjob.spec, cluster)
                self.jobs[vcjob.uid].phase = vcjob.reported.phase if vcjob.reported else None
        for group in cluster.groups.values():
            members = cluster.members(group.name).values()
            if not members or not all(member.is_finished for member in members):
                self._note_group(group.name, group.uid, group.created_at or now, group.spec, cluster)
        for pod in sorted(cluster.tasks.values(), key=lambda pod: pod.bound_at or 0):
            if not pod.is_finished or pod.group in self._of_group:
                self._adopt_pod(pod)

    def _adopt_pod(self, pod: Task) -> None:
        self._note_pod(pod.name, pod.uid, pod.spec)
        if pod.bound_at is not None:
            self._note_bind(pod, pod.bound_at)
        if pod.is_finished:
            self._note_end(pod, "Succeeded" if pod.phase == "Succeeded" else "Failed")
        elif pod.releasing_since is not None:
            self._note_end(pod, "Lost" if pod.evicted_by else "Deleted")

    def _record(self, key: str, kind: Kind, name: str, uid: str, at: Instant) -> JobRecord:
        if key not in self.jobs:
            self.jobs[key] = JobRecord(kind, name, uid, at)
        return self.jobs[key]

    def _note_job(self, name: str, uid: str, at: Instant, spec: JobSpec | None, cluster: Cluster) -> None:
        record = self._record(uid, "vcjob", name, uid, at)
        if spec:
            _describe(record, spec.queue, spec.priority_class, spec.min_available, cluster)

    def _note_group(self, name: str, uid: str, at: Instant, spec: PodGroupSpec | None, cluster: Cluster) -> None:
        owner, vcjob = spec.owner if spec else None, owning_job(name, spec)
        if owner and vcjob:
            key = cluster.jobs[vcjob].uid if vcjob in cluster.jobs else owner.uid or vcjob
            record = self._record(key, "vcjob", vcjob, key, at)
        elif owner and owner.kind == "Pod":
            record = self._record(name, "pod", f"{namespace_of(name)}/{owner.name}", owner.uid, at)
        else:
            record = self._record(name if bare_name(name).startswith("podgroup-") else uid, "podgroup", name, uid, at)
        if (earlier := self._of_group.get(name)) and earlier is not record:
            self._hand_over(earlier, record, name, uid, cluster)
        self._of_group[name] = record
        if record.kind != "vcjob" or record.phase is None:
            record.is_deleted = False
        if spec:
            _describe(record, spec.queue, spec.priority_class, spec.min_member, cluster)

    def _hand_over(self, earlier: JobRecord, record: JobRecord, group: str, uid: str, cluster: Cluster) -> None:
        """Pods can precede their group or outlive it into a successor, and a group's owner can become known late."""
        if stand_in := next((key for key in (f"awaiting {group}", uid) if self.jobs.get(key) is earlier), None):
            del self.jobs[stand_in]
            record.evictions += earlier.evictions
            record.started_at, record.ever_bound = earlier.started_at, earlier.ever_bound
        for member in cluster.members(group).values():
            if member.name in earlier.fates:
                record.fates[member.name] = earlier.fates.pop(member.name)
                self._of_pod[member.uid] = record

    def _note_pod(self, name: str, uid: str, spec: PodSpec | None) -> None:
        if spec and spec.group:
            if spec.group not in self._of_group:
                self._of_group[spec.group] = self._without_group(name, spec, spec.group)
            record = self._of_pod[uid] = self._of_group[spec.group]
            record.fates[name] = "Pending"
            self.redone.update(self._interrupted.pop((record.uid, name), {}))

    def _without_group(self, pod: str, spec: PodSpec, group: str) -> JobRecord:
        """A dump keeps a finished Volcano Job and its pods, but not their PodGroup. Others' groups may yet come."""
        if spec.owner and spec.owner.uid and (vcjob := owning_job(pod, spec)):
            unseen = JobRecord("vcjob", vcjob, spec.owner.uid, self.meter.now, spec.queue or DEFAULT_QUEUE)
            return self.jobs.setdefault(spec.owner.uid, unseen)
        key = f"awaiting {group}"
        return self._record(key, "podgroup", group, key, self.meter.now)

    def _note_bind(self, pod: Task, at: Instant) -> None:
        if record := self._of_pod.get(pod.uid):
            record.fates[pod.name] = "Bound"
            record.ever_bound.add(pod.name)
            if record.started_at is None and len(record.ever_bound) >= record.minimum:
                record.started_at = at
            self._follow_broken(record, pod)

    def _note_end(self, pod: Task, fate: _Fate) -> None:
        record = self._of_pod.get(pod.uid)
        if record and record.fates.get(pod.name) in ("Pending", "Bound"):
            record.fates[pod.name] = fate
            if record.phase not in FINISHED:
                record.ended_at = self.meter.now
            self._follow_broken(record, pod)

    def _break(self, record: JobRecord, cluster: Cluster) -> None:
        rest = [cluster.tasks[name] for name, fate in record.fates.items() if fate == "Bound" and name in cluster.tasks]
        if rest:
            broken = GangBreak(record.name, self.meter.now, record.minimum, {pod.name: pod.request for pod in rest})
            self.gang_breaks.append(broken)
            self._broken[record.uid] = broken

    def _follow_broken(self, record: JobRecord, pod: Task) -> None:
        if broken := self._broken.get(record.uid):
            if record.fates[pod.name] == "Bound":
                broken.holding[pod.name] = pod.request
            else:
                broken.holding.pop(pod.name, None)
            if record.is_whole or not broken.holding:
                del self._broken[record.uid]
                record.works_since = self.meter.now

    def _work_of(self, pod: Task) -> Resources:
        work: Counter[str] = Counter()
        record = self._of_pod.get(pod.uid)
        if pod.status == "Running" and pod.started_at is not None and not (record and record.uid in self._broken):
            accrue(work, pod.request, self.meter.now - max(pod.started_at, record.works_since if record else 0))
        return work

    def _on_job(self, event: job.JobSubmitted | job.JobRespecified, _: object, cluster: Cluster) -> None:
        self._note_job(event.name, event.uid, self.meter.now, event.spec, cluster)

    def _on_job_status(self, event: job.JobStatusWritten, *_: object) -> None:
        if record := self.jobs.get(event.uid):
            if event.status.phase in FINISHED and record.phase not in FINISHED:
                record.ended_at = self.meter.now
            record.phase = event.status.phase

    def _on_job_deleted(self, _: Event, known: Any, __: Cluster) -> None:
        if record := self.jobs.get(known.uid):
            record.is_deleted = True
            if record.phase not in FINISHED:
                record.ended_at = self.meter.now

    def _on_group(self, event: podgroup.PodGroupCreated, _: object, cluster: Cluster) -> None:
        self._note_group(event.name, event.uid, self.meter.now, event.spec, cluster)

    def _on_group_deleted(self, event: Event, *_: object) -> None:
        if record := self._of_group.get(event.name):
            record.is_deleted |= record.phase is None
            record.ended_at = record.ended_at or (self.meter.now if record.is_deleted else None)

    def _on_pod(self, event: task.TaskCreated | task.TaskRespecified, known: Task | None, _: Cluster) -> None:
        if known is None or known.status in ("Pending", "Bound", "Running"):
            self._note_pod(event.name, event.uid, event.spec)
        if known and known.is_allocated and known.bound_at is not None:
            self._note_bind(known, known.bound_at)

    def _on_bound(self, _: task.TaskBound, pod: Task, __: Cluster) -> None:
        if pod.status == "Pending":
            self._note_bind(pod, self.meter.now)

    def _on_finished(self, event: task.TaskFinished, pod: Task, _: Cluster) -> None:
        self._note_end(pod, event.phase)

    def _on_evicted(self, event: task.TaskEvicted, pod: Task, cluster: Cluster) -> None:
        record, lost = self._of_pod.get(pod.uid), lost_work(cluster, pod, self.meter.now)
        was_whole = record is not None and record.is_whole
        self._note_end(pod, "Lost")
        if record:
            record.evictions += 1
            if was_whole and not record.is_whole:
                self._break(record, cluster)
        where = event.node or pod.node
        self.evictions.append(
            EvictionRecord(self.meter.now, pod.name, record, where, event.action, event.beneficiary, lost)
        )

    def _on_stopping(self, event: task.TaskDeletionRequested, pod: Task, _: Cluster) -> None:
        if record := self._of_pod.get(pod.uid):
            self._interrupted[record.uid, pod.name] = self._work_of(pod)
        self._note_end(pod, "Lost" if event.reason else "Deleted")

    def _on_pod_deleted(self, _: Event, pod: Task, __: Cluster) -> None:
        self._note_end(pod, "Deleted")
        self._of_pod.pop(pod.uid, None)


def _describe(record: JobRecord, queue: str, class_name: str | None, minimum: int, cluster: Cluster) -> None:
    record.queue, record.priority_class, record.minimum = queue, class_name, minimum
    record.priority = priority_class(cluster, class_name).value


_HANDLERS: dict[type[Event], Callable[[JobMetrics, Any, Any, Cluster], None]] = {
    job.JobSubmitted: JobMetrics._on_job,
    job.JobRespecified: JobMetrics._on_job,
    job.JobStatusWritten: JobMetrics._on_job_status,
    job.JobDeleted: JobMetrics._on_job_deleted,
    podgroup.PodGroupCreated: JobMetrics._on_group,
    podgroup.PodGroupRespecified: JobMetrics._on_group,
    podgroup.PodGroupDeleted: JobMetrics._on_group_deleted,
    task.TaskCreated: JobMetrics._on_pod,
    task.TaskRespecified: JobMetrics._on_pod,
    task.TaskBound: JobMetrics._on_bound,
    task.TaskFinished: JobMetrics._on_finished,
    task.TaskEvicted: JobMetrics._on_evicted,
    task.TaskDeletionRequested: JobMetrics._on_stopping,
    task.TaskDeleted: JobMetrics._on_pod_deleted,
}
_DELETIONS: dict[Kind, type[Event]] = {
    "vcjob": job.JobDeleted,
    "podgroup": podgroup.PodGroupDeleted,
    "pod": task.TaskDeleted,
}
