"""Separates what people and hardware did in a log from how schedulers and controllers reacted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lahar.domain import job_rules
from lahar.domain.aggregates.devices import ResourceClaim, ResourceClaimTemplate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.storage import PersistentVolume, PersistentVolumeClaim
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import KUBE_SCHEDULER, automatic_group
from lahar.domain.errors import LaharError
from lahar.domain.events import task as pod_events
from lahar.domain.events.base import Event
from lahar.domain.events.devices import ResourceClaimAllocationReported
from lahar.domain.events.gaps import GapMarked
from lahar.domain.events.job import JobStatusWritten
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import QueueStateChanged
from lahar.domain.identity import bare_name
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.specs import VOLCANO, JobSpec, PodSpec, PriorityClassSpec
from lahar.domain.units import counted
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.fetching import SNAPSHOT
from lahar.replay.core.priorities import classes_shown_by, unknown_class
from lahar.simulation.history.admissions import Admissions
from lahar.simulation.history.run_times import PodTimes, Slot
from lahar.simulation.history.storage import StorageArrivals
from lahar.simulation.workload import SIMULATED, Action, Apply, Configure, Delete, Drain, IssueCommand, TimedAction

_MACHINERY = ("controller", "garbage-collector", "kubelet", "system:node:")
_COMMANDED = {"Aborting": "abort", "Aborted": "abort", "Terminating": "terminate", "Terminated": "terminate"}
_FORCED = ("DeletionByTaintManager", "DeletionByPodGC")


class Arrivals:
    """Takes the events after a moment one by one, and gathers steps and the times of each pod."""

    def __init__(self, cluster: Cluster, at: Instant) -> None:
        self.cluster, self.start = cluster, at
        self._steps: list[TimedAction] = []
        self._orphans: dict[int, list[PodTimes]] = {}
        """For each step that deletes a PodGroup, the pods that it left behind."""
        self.incarnations: dict[str, PodTimes] = {}
        self.scheduler_names: set[str] = set()
        self.admissions = Admissions()
        self._storage = StorageArrivals(cluster)
        self.job_specs: dict[str, tuple[str, JobSpec]] = {}
        self.replaced: set[Slot] = set()
        self.standing: list[Apply] = []
        self._vacancies: defaultdict[str, list[Slot]] = defaultdict(list)
        """By owner: pods that were forced out, whose replacements are no new arrivals."""
        self._former: defaultdict[str, dict[Slot, str]] = defaultdict(dict)
        """By PodGroup: its pods that are gone, each with its family."""
        self._specs: dict[str, object] = {}
        self._unknown_pods: dict[str, str] = {}
        self._foreign_claims: set[str] = set()
        self._gaps = 0
        self._implied_classes: dict[str, PriorityClassSpec] = {}
        self._unseen_classes = {unknown_class(cluster, group) for group in cluster.groups}
        self.finished_before = {name for name, task in cluster.tasks.items() if task.is_finished}
        self._has_sized_nodes = any(node.allocatable for node in cluster.nodes.values())
        for job in cluster.jobs.values():
            if job.spec:
                self.job_specs[job.uid] = job.name, job.spec
                self.standing.append(Apply(job.name, job.spec, uid=job.uid))
        for task in cluster.tasks.values():
            self._meet(task)
            if task.spec and task.uid in self.incarnations and not self._job_of(task):
                self.standing.append(Apply(task.name, task.spec, uid=task.uid))
        for group in self.cluster.groups.values():
            if not self._job_of(group):
                self.admissions.note_new(group, cluster)
        for kind in SIMULATED - {"pod"}:
            self._specs.update((known.uid, known.spec) for known in cluster.objects(kind).values() if known.spec)

    @property
    def now(self) -> Instant:
        return max(self.cluster.now, self.start)

    def take(self, event: Event) -> None:
        objects = self.cluster.objects(event.kind)
        known = objects.get(event.name)
        phase = known.reported.phase if isinstance(known, Job) and known.reported else None
        self.cluster.apply(event)
        subject = objects.get(event.name, known)
        if isinstance(event, PolicyChanged):
            self._step(Configure(event.policy))
        elif isinstance(event, GapMarked):
            self._gaps += 1
        elif subject is None or subject.uid != event.uid or event.kind not in SIMULATED:
            return
        elif isinstance(subject, Task):
            self._take_pod(event, subject)
        elif isinstance(subject, PersistentVolumeClaim | PersistentVolume):
            self._take_storage(event, subject)
        elif isinstance(event, QueueStateChanged):
            self._step(IssueCommand("queue", event.name, "open" if event.state == "Open" else "close"))
        elif isinstance(event, JobStatusWritten):
            self._take_command(subject, phase)
        elif isinstance(event, PodGroupStatusWritten) and isinstance(subject, PodGroup):
            self.admissions.note_status(subject, self.now)
        elif isinstance(event, ResourceClaimAllocationReported):
            self._take_allocation(subject)
        elif event.effect == "delete":
            self._take_deletion(event, subject)
        elif subject.spec and subject.spec is not self._specs.get(subject.uid):
            self._take_spec(subject)

    def steps(self) -> list[TimedAction]:
        """Where times are coarse, a finished group's clean-up can come just before the news that its pods finished."""
        clean_ups = {
            index for index, incarnations in self._orphans.items() if all(times.finished_at for times in incarnations)
        }
        implied = (TimedAction(0, Apply(name, spec)) for name, spec in sorted(self._implied_classes.items()))
        return [*implied, *(step for index, step in enumerate(self._steps) if index not in clean_ups)]

    def first_policy(self) -> Policy | None:
        return next((action.policy for _, action in self._steps if isinstance(action, Configure)), None)

    def require_enough(self) -> None:
        remedy = "Import it again with a snapshot:"
        if not self._has_sized_nodes:
            raise LaharError(
                f"This log does not show how large any node is, so nothing can be scheduled. {remedy}", SNAPSHOT
            )
        if self._unknown_pods and not self.incarnations:
            raise LaharError(f"This log names pods and does not show what they ask for. {remedy}", SNAPSHOT)

    def notes(self) -> list[str]:
        missed = f"The recorder missed changes {counted(self._gaps, 'time')}; arrivals then may be missing."
        return [missed] if self._gaps else []

    def assumptions(self) -> Iterator[Assumption]:
        known = {*self._implied_classes, *self.cluster.priority_classes}
        if unknown := sorted(name for name in self._unseen_classes if name and name not in known):
            yield Assumption(code="priority-unknown", names=tuple(unknown), affects="evictions")
        if self._implied_classes:
            yield Assumption(code="priority-implied", names=tuple(sorted(self._implied_classes)), affects="nothing")
        if self._unknown_pods:
            yield Assumption(code="pods-unsized", names=tuple(sorted(set(self._unknown_pods.values()))))

    def _step(self, action: Action) -> None:
        self._steps.append(TimedAction(self.now - self.start, action))

    def _take_spec(self, subject: Any) -> None:
        is_new = subject.uid not in self._specs
        self._specs[subject.uid] = subject.spec
        if isinstance(subject, PodGroup):
            self._unseen_classes.add(unknown_class(self.cluster, subject.name))
            if self._job_of(subject):
                return
            if is_new:
                self._end_earlier_job(subject.name)
                self.admissions.note_new(subject, self.cluster)
        if isinstance(subject, Job) and subject.spec:
            self.job_specs[subject.uid] = subject.name, subject.spec
        self._has_sized_nodes |= bool(getattr(subject, "allocatable", None))
        # Our own controller will have made the group of a plain pod already, under the same name.
        is_ours = isinstance(subject, PodGroup) and bare_name(subject.name).startswith("podgroup-")
        uid = None if is_ours else subject.uid
        order = Apply(subject.name, subject.spec, uid=uid, created_at=subject.created_at, if_present=not is_new)
        self._step(replace(order, is_template=isinstance(subject, ResourceClaimTemplate)))

    def _take_allocation(self, claim: ResourceClaim) -> None:
        """Only for pods that are another scheduler's or not seen, since the rerun allocates for its own."""
        users = [self._specs.get(uid) for uid in claim.status.reserved_for] if claim.status else []
        if any(not isinstance(spec, PodSpec) or is_foreign(spec) for spec in users):
            self._foreign_claims.add(claim.uid)
        if claim.spec and claim.uid in self._foreign_claims:
            self._step(Apply(claim.name, claim.spec, status=claim.status, if_present=True))

    def _take_storage(self, event: Event, subject: PersistentVolumeClaim | PersistentVolume) -> None:
        """The rerun makes the claims of its pods' ephemeral volumes itself."""
        is_ephemeral = isinstance(self._specs.get(getattr(subject.spec, "owner_uid", "")), PodSpec)
        if (action := self._storage.action(event, subject)) and not is_ephemeral:
            self._step(action)

    def _end_earlier_job(self, group: str) -> None:
        """A name that is used again is a new job: the old pods are not its members, and its own replace none."""
        filled = {
            self.incarnations[task.uid].slot
            for task in self.cluster.members(group).values()
            if task.uid in self.incarnations
        }
        for slot, family in self._former.pop(group, {}).items():
            if slot in self._vacancies[family]:
                self._vacancies[family].remove(slot)
            if slot not in filled and slot.name not in self.cluster.tasks:
                self._step(Delete("pod", slot.name))

    def _take_command(self, job: Job, before: str | None) -> None:
        """A phase that none of the job's policies can lead to was asked for by a person."""
        if not (job.spec and job.reported and job.reported.phase):
            return
        verb = "resume" if (before, job.reported.phase) == ("Aborted", "Restarting") else None
        verb = verb or _COMMANDED.get(job.reported.phase)
        policies = job_rules.all_policies(job.spec)
        if verb and all(policy.action != f"{verb.capitalize()}Job" for policy in policies):
            self._step(IssueCommand("vcjob", job.name, verb))

    def _take_deletion(self, event: Event, subject: Any) -> None:
        """Deleting what has finished is no reason to stop it at that time in a rerun, where it may run later."""
        if isinstance(subject, Job) and subject.reported and subject.reported.phase in job_rules.FINISHED:
            return
        if isinstance(subject, ResourceClaim) and subject.spec and subject.spec.owner_uid:
            return
        if isinstance(subject, PodGroup):
            if subject.phase == "Completed" or self._job_of(subject):
                return
            if members := self.cluster.members(subject.name).values():
                self._orphans[len(self._steps)] = [
                    self.incarnations[task.uid] for task in members if task.uid in self.incarnations
                ]
        self._step(Delete(event.kind, event.name))

    def _job_of(self, subject: Task | PodGroup) -> Job | None:
        """Its Volcano Job, if the log shows enough of that for our job controller to take over."""
        owner = subject.spec.owner if subject.spec else None
        name = job_rules.owning_job(subject.name, subject.spec)
        if not (owner and name):
            return None
        job = self.cluster.jobs.get(name)
        if owner.uid in self.job_specs:
            return Job(owner.uid, name)
        return job if job and job.spec else None

    def _meet(self, task: Task) -> bool:
        """Start the record of a pod. True when it is a new arrival."""
        if task.spec is None:
            self._unknown_pods[task.uid] = task.name
            return False
        self._unknown_pods.pop(task.uid, None)
        self._specs[task.uid] = task.spec
        self._implied_classes = classes_shown_by(self.cluster, [task]) | self._implied_classes
        if task.is_finished:
            return False
        if task.spec.group and task.spec.scheduler_name != KUBE_SCHEDULER:
            self.scheduler_names.add(task.spec.scheduler_name)
        job, vacancies = self._job_of(task), self._vacancies[_family(task.name, task.spec)]
        slot = Slot(job.uid if job else task.uid, task.name)
        if is_replacement := bool(vacancies and not job):
            slot = next((vacancy for vacancy in vacancies if vacancy.name == task.name), vacancies[0])
            vacancies.remove(slot)
            self.replaced.add(slot)
        siblings = None if is_foreign(task.spec) else (job.uid if job else _job_name(task), task.spec.role)
        times = PodTimes(slot, siblings, task.bound_at, task.started_at, released_at=task.releasing_since)
        self.incarnations[task.uid] = times
        if task.evicted_by:
            vacancies.append(slot)
        return not (job or is_replacement)

    def _take_pod(self, event: Event, task: Task) -> None:
        if task.uid not in self._specs:
            if self._meet(task) and task.spec and (task.node or not is_foreign(task.spec)):
                self._arrive(task, task.spec)
            return
        times, spec = self.incarnations.get(task.uid), task.spec
        if not (times and spec):
            return
        match event:
            case pod_events.TaskRespecified() if not self._job_of(task):
                self._step(Apply(times.slot.name, spec, uid=times.slot.owner, if_present=True))
            case pod_events.TaskBound():
                times.bound_at = times.bound_at or event.occurred_at
                if is_foreign(spec) and not self._job_of(task):
                    self._arrive(task, spec)
            case pod_events.TaskStarted():
                times.started_at = times.started_at or event.occurred_at
            case pod_events.TaskFinished() if times.released_at is None:
                times.finished_at = event.occurred_at
                times.exit_code = event.exit_code or int(event.phase == "Failed")
            case pod_events.TaskEvicted() | pod_events.TaskDeletionRequested() | pod_events.TaskDeleted():
                if times.released_at is None and times.finished_at is None:
                    self._take_stop(event, task, spec, times)
                if event.effect == "delete":
                    times.gone_at = event.occurred_at
                    if spec.group and spec.group != automatic_group(task) and not self._job_of(task):
                        self._former[spec.group][times.slot] = _family(task.name, spec)

    def _arrive(self, task: Task, spec: PodSpec) -> None:
        node = task.node if is_foreign(spec) else None
        order = Apply(task.name, spec, node=node, uid=task.uid)
        if not self.admissions.claims(self.cluster.groups.get(task.group or ""), order, self.now):
            self._step(replace(order, created_at=task.created_at))

    def _take_stop(self, event: Event, task: Task, spec: PodSpec, times: PodTimes) -> None:
        is_forced = isinstance(event, pod_events.TaskEvicted)
        node = self.cluster.nodes.get(task.node or "")
        if event.effect != "delete":
            times.released_at = event.occurred_at
        if isinstance(event, pod_events.TaskDeletionRequested) and node:
            is_drained = event.via == "eviction-api" and node.spec.cordoned
            is_forced = is_drained or event.reason in _FORCED
            if is_drained:
                self._step(Drain(node.name))
        is_forced |= task.node is not None and node is None and self._has_sized_nodes
        if is_forced and not is_foreign(spec):
            self._vacancies[_family(task.name, spec)].append(times.slot)
        elif not self._job_of(task) or (event.actor and not any(word in event.actor for word in _MACHINERY)):
            self._step(Delete("pod", times.slot.name))


def is_foreign(spec: PodSpec) -> bool:
    """Another scheduler places it, so in a rerun it lands where and when it really did."""
    return spec.scheduler_name == KUBE_SCHEDULER or (spec.scheduler_name != VOLCANO and spec.group is None)


def _job_name(task: Task) -> str:
    return job_rules.owning_job(task.name, task.spec) or task.group or automatic_group(task)


def _family(name: str, spec: PodSpec) -> str:
    return spec.owner.uid or spec.owner.name if spec.owner else name
