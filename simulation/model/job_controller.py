"""Volcano's job controller. It reacts at once, but may take a while to create pods."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import partial

from lahar.domain import job_rules
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.events.job import JobDeleted, JobRespecified, JobStatusWritten, JobSubmitted
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupRespecified, PodGroupStatusWritten
from lahar.domain.events.task import TaskCreated, TaskDeleted, TaskFinished, TaskStarted
from lahar.domain.instants import Duration, Instant
from lahar.domain.job_rules import ACTIVE, FINISHED, count_role, owning_job
from lahar.domain.specs import JobSpec, PodSpec, RoleSpec
from lahar.domain.statuses import JobStatus
from lahar.simulation.model.kubelets import stop
from lahar.simulation.model.world import World

JOB_CONTROLLER = "job-controller"
GARBAGE_COLLECTOR = "garbage-collector"

_WINDING_DOWN = {"AbortJob": "Aborting", "TerminateJob": "Terminating", "CompleteJob": "Completing"}
_WOUND_DOWN = {"Aborting": "Aborted", "Terminating": "Terminated", "Completing": "Completed"}


class JobController:
    def __init__(self, world: World, creation: Duration = 0) -> None:
        self._world, self._creation = world, creation
        self._creates_at: dict[str, Instant] = {}
        self._group_names: dict[str, str] = {}
        self._dismissed: set[str] = set()
        """Pods that the controller itself gave up, whose ends set off no policy."""
        self._unknown_groups: set[str] = set()
        self._timeouts: defaultdict[str, list[Hashable]] = defaultdict(list)
        self._respecified: set[str] = set()
        world.watch(JobSubmitted, lambda _, job: self.resync(job.name))
        world.watch(JobRespecified, self._on_respecified)
        world.watch(JobDeleted, self._collect_garbage)
        world.watch(PodGroupStatusWritten, self._on_group_status)
        world.watch(PodGroupDeleted, lambda _, group: self.resync(owning_job(group.name, group.spec)))
        world.watch(TaskCreated, lambda _, task: self._on_pod(task, "PodPending"))
        world.watch(TaskStarted, self._on_pod_started)
        world.watch(TaskFinished, self._on_pod_finished)
        world.watch(TaskDeleted, self._on_pod_deleted)

    def adopt(self) -> None:
        """Take over the jobs of a cluster that has a past."""
        cluster = self._world.cluster
        for name, group in sorted(cluster.groups.items()):
            if job := cluster.jobs.get(owning_job(name, group.spec) or ""):
                self._group_names[job.uid] = name
        for name in sorted(cluster.jobs):
            self.resync(name)

    def resync(self, job: str | None) -> None:
        if job:
            self._world.soon(("vcjob", job), partial(self._sync, job))

    def act(self, name: str, action: str, pod: Task | None = None) -> None:
        """Carry out a policy's action, or a person's command."""
        job = self._world.cluster.jobs.get(name)
        if not job:
            return
        phase, retries = _status(job)
        if action == "ResumeJob" and phase in ("Aborting", "Aborted"):
            self._report(job, "Restarting", retries + 1)
        elif phase in ACTIVE and action in _WINDING_DOWN:
            self._kill(job, (task for task in self._pods(job) if not task.is_finished))
            self._report(job, _WINDING_DOWN[action], retries)
        elif phase in ACTIVE and action.startswith("Restart"):
            self._kill(job, (task for task in self._pods(job) if _is_restarted(task, action, pod)))
            self._report(job, "Restarting", retries + 1)
        self.resync(name)

    def _sync(self, name: str) -> None:
        job = self._world.cluster.jobs.get(name)
        if not job or not job.spec:
            return
        spec, (phase, retries) = job.spec, _status(job)
        if phase in FINISHED:
            return
        if phase not in ACTIVE:
            phase = self._after_kill(job, spec, phase, retries)
        if phase in ACTIVE:
            self._report(job, phase, retries)
            if self._ensure_group(job, spec).phase != "Pending":
                self._ensure_pods(job, spec)
            phase = job_rules.next_phase(spec, phase, self._pods(job))
        self._report(job, phase, retries)
        if phase in FINISHED:
            self._kill(job, (task for task in self._pods(job) if not task.is_finished))
            self._expire(job)

    def _after_kill(self, job: Job, spec: JobSpec, phase: str, retries: int) -> str:
        terminating = sum(task.releasing_since is not None for task in self._pods(job))
        if phase in _WOUND_DOWN:
            return phase if terminating else _WOUND_DOWN[phase]
        if retries >= spec.max_retry:
            return "Failed"
        return "Pending" if sum(role.replicas for role in spec.roles) - terminating >= spec.min_available else phase

    def _ensure_group(self, job: Job, spec: JobSpec) -> PodGroup:
        world, name = self._world, self._group_name(job)
        if name not in world.cluster.groups:
            wanted = job_rules.group_spec(world.cluster, job, spec)
            world.create(PodGroupCreated, "podgroup", name, JOB_CONTROLLER, spec=wanted)
        elif job.uid in self._respecified:
            wanted = job_rules.group_spec(world.cluster, job, spec)
            if wanted != world.cluster.groups[name].spec:
                world.write(PodGroupRespecified, world.cluster.groups[name], JOB_CONTROLLER, spec=wanted)
        self._respecified.discard(job.uid)
        return world.cluster.groups[name]

    def _ensure_pods(self, job: Job, spec: JobSpec) -> None:
        world, pods = self._world, self._pods(job)
        wanted = dict(job_rules.replicas(job.name, spec))
        ready_roles = {role.name for role in spec.roles if _may_start(role, spec, pods)}
        missing = [
            name for name, role in wanted.items() if name not in world.cluster.tasks and role.name in ready_roles
        ]
        templates: dict[str, PodSpec] = {}
        if missing and self._is_time_to_create(job):
            for name in missing:
                role = wanted[name]
                if role.name not in templates:
                    templates[role.name] = job_rules.pod_spec(world.cluster, job, spec, role, self._group_name(job))
                pod = job_rules.in_partition(templates[role.name], role, name)
                world.create(TaskCreated, "pod", name, JOB_CONTROLLER, spec=pod)
        self._dismiss(task for task in pods if task.name not in wanted)

    def _is_time_to_create(self, job: Job) -> bool:
        world = self._world
        if (due := self._creates_at.pop(job.uid, world.now + self._creation)) > world.now:
            self._creates_at[job.uid] = due
            world.clock.set(("create", job.uid), due, partial(self.resync, job.name))
        return due <= world.now

    def _kill(self, job: Job, pods: Iterable[Task], actor: str = JOB_CONTROLLER) -> None:
        """Every kill, even of one pod, deletes the PodGroup, so the job must be enqueued again."""
        self._dismiss(pods, actor)
        for key in self._timeouts.pop(job.uid, ()):
            self._world.clock.cancel(key)
        if group := self._world.cluster.groups.get(self._group_name(job)):
            self._world.write(PodGroupDeleted, group, actor)

    def _dismiss(self, pods: Iterable[Task], actor: str = JOB_CONTROLLER) -> None:
        for task in pods:
            self._dismissed.add(task.uid)
            stop(self._world, task, actor)

    def _expire(self, job: Job) -> None:
        order = self._world.orders.get(job.uid)
        if order and order.time_to_live is not None and _status(job)[0] != "Aborted":
            delete = partial(self._world.write, JobDeleted, job, GARBAGE_COLLECTOR)
            self._world.after(("ttl", job.uid), order.time_to_live, delete)

    def _collect_garbage(self, _: JobDeleted, job: Job) -> None:
        self._world.clock.cancel(("ttl", job.uid))
        self._kill(job, self._pods(job), GARBAGE_COLLECTOR)

    def _on_respecified(self, _: JobRespecified, job: Job) -> None:
        self._respecified.add(job.uid)
        self.resync(job.name)

    def _on_group_status(self, event: PodGroupStatusWritten, group: PodGroup) -> None:
        job = self._world.cluster.jobs.get(owning_job(group.name, group.spec) or "")
        if not job:
            return
        if event.status.phase != "Unknown":
            self._unknown_groups.discard(group.uid)
        elif group.uid not in self._unknown_groups:
            self._unknown_groups.add(group.uid)
            self._consult_policies(job, "Unknown", None, None)
        self.resync(job.name)

    def _on_pod_started(self, _: TaskStarted, task: Task) -> None:
        self._world.clock.cancel(("timeout", task.name))
        self.resync(owning_job(task.name, task.spec))

    def _on_pod_finished(self, event: TaskFinished, task: Task) -> None:
        if event.phase == "Failed":
            self._on_pod(task, "PodFailed", event.exit_code)
        elif task.spec and owning_job(task.name, task.spec):
            # Once for all the pods that finish together, since it counts the whole role.
            self._world.soon((task.group, task.spec.role), partial(self._on_pod, task, "TaskCompleted"))

    def _on_pod_deleted(self, _: TaskDeleted, task: Task) -> None:
        self._on_pod(task, "PodEvicted")
        self._dismissed.discard(task.uid)

    def _on_pod(self, task: Task, event: str, exit_code: int | None = None) -> None:
        name = owning_job(task.name, task.spec)
        job = self._world.cluster.jobs.get(name or "")
        if job and task.group == self._group_name(job) and task.uid not in self._dismissed:
            self._consult_policies(job, event, task, exit_code)
        self.resync(name)

    def _consult_policies(self, job: Job, event: str, task: Task | None, exit_code: int | None) -> None:
        role = task.spec.role if task and task.spec else None
        policy = job_rules.matching_policy(job.spec, role, event, exit_code) if job.spec else None
        if not policy or (event == "TaskCompleted" and not self._has_completed(job, role)):
            return
        if policy.timeout:
            key = ("timeout", task.name if task else job.uid)
            self._timeouts[job.uid].append(key)
            self._world.after(key, policy.timeout, partial(self.act, job.name, policy.action, task))
        else:
            self.act(job.name, policy.action, task)

    def _has_completed(self, job: Job, name: str | None) -> bool:
        roles = (role for role in (job.spec.roles if job.spec else ()) if role.name == name)
        return any(count_role(self._pods(job), role.name, "Succeeded") >= role.replicas for role in roles)

    def _report(self, job: Job, phase: str, retries: int) -> None:
        if not job.reported or (job.reported.phase, job.reported.retries) != (phase, retries):
            self._world.write(JobStatusWritten, job, JOB_CONTROLLER, status=JobStatus(phase=phase, retries=retries))

    def _group_name(self, job: Job) -> str:
        return self._group_names.get(job.uid) or f"{job.name}-{job.uid}"

    def _pods(self, job: Job) -> list[Task]:
        return [task for _, task in sorted(self._world.cluster.members(self._group_name(job)).items())]


def _status(job: Job) -> tuple[str, int]:
    return job.phase, job.reported.retries if job.reported else 0


def _is_restarted(task: Task, action: str, cause: Task | None) -> bool:
    if not (cause and cause.spec and task.spec) or action == "RestartJob":
        return True
    return task.name == cause.name if action == "RestartPod" else task.spec.role == cause.spec.role


def _may_start(role: RoleSpec, spec: JobSpec, pods: list[Task]) -> bool:
    awaited = (other for other in spec.roles if other.name in role.depends_on)
    return all(count_role(pods, other.name, "Running", "Succeeded") >= other.min_available for other in awaited)
