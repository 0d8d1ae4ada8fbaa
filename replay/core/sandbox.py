"""A copy of a cluster on which changes are tried."""

from collections.abc import Iterable
from typing import Any

from lahar.domain import job_rules
from lahar.domain.admission import admitted
from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Creation, Event
from lahar.domain.events.podgroup import PodGroupRespecified
from lahar.domain.events.queue import QueueCreated, QueueRespecified
from lahar.domain.events.task import TaskCreated, TaskDeleted, TaskRespecified
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.resources import PODS, nonzero
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.domain.specs import PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.units import counted, describe_resources
from lahar.extensions import plugins_for
from lahar.scheduler import Cycle, Scheduler, decide

MOST_SUPPLIED_PODS = 20_000


class Sandbox:
    """The cluster that it is given is never changed."""

    def __init__(self, cluster: Cluster, policy: Policy, now: Instant, scope: Scope = DEFAULT_SCOPE) -> None:
        self.cluster, self.policy, self.now, self.scope = cluster.copy(), policy, now, scope

    def fork(self) -> "Sandbox":
        return Sandbox(self.cluster, self.policy, self.now, self.scope)

    def scheduler(self) -> Scheduler:
        """A new one, which follows the copy from now on."""
        return Scheduler(self.cluster, self.scope, plugins_for(self.policy))

    def decide(self, policy: Policy | None = None) -> Cycle:
        return decide(self.cluster, policy or self.policy, self.now, self.scope, plugins_for(self.policy))

    def apply(self, events: Iterable[Event]) -> None:
        for event in events:
            self.cluster.apply(event)

    def write(self, event_type: type[Event], about: Aggregate, **fields: Any) -> None:
        self.cluster.apply(event_type(uid=about.uid, name=about.name, occurred_at=self.now, basis="assumed", **fields))

    def create(self, event_type: type[Creation], name: str, **fields: Any) -> None:
        self.write(event_type, Aggregate(f"assumed-{self.cluster.position}", name), created_at=self.now, **fields)

    def edit_queue(self, name: str, **fields: Any) -> None:
        queue = self.cluster.queues.get(name)
        if queue and queue.spec:
            self.write(QueueRespecified, queue, spec=queue.spec.model_copy(update=fields))

    def edit_group(self, name: str, **fields: Any) -> None:
        group = self.cluster.groups.get(name)
        if group and group.spec:
            self.write(PodGroupRespecified, group, spec=group.spec.model_copy(update=fields))

    def edit_pod(self, task: Task, **fields: Any) -> None:
        if task.spec:
            self.write(TaskRespecified, task, spec=task.spec.model_copy(update=fields))

    def waiting_pods(self, group: str) -> list[Task]:
        return [task for _, task in sorted(self.cluster.members(group).items()) if task.expected_status == "Pending"]

    def finish_terminations(self) -> bool:
        """Terminating pods go. A controller puts a Pending pod in the place of one that was evicted."""
        leaving = [task for _, task in sorted(self.cluster.tasks.items()) if task.expected_status == "Releasing"]
        for task in leaving:
            self.write(TaskDeleted, task)
            if (task.evicted_by or task.evicting) and task.spec and task.spec.owner:
                self.create(TaskCreated, task.name, spec=task.spec)
        return bool(leaving)

    def supply_queue(self, name: str) -> None:
        """One that the evidence lacks is taken to be open, with the default weight and no limits."""
        if name not in self.cluster.queues:
            self.create(QueueCreated, name, spec=QueueSpec())

    def supply_pods(self, name: str) -> tuple[str, ...]:
        """Create the pods that a group's controller has yet to. Returns what had to be assumed about them."""
        group = self.cluster.groups.get(name)
        if not group or not group.spec:
            return ()
        job = self.cluster.jobs.get(job_rules.owning_job(name, group.spec) or "")
        if job and job.spec and job.spec.roles:
            return self._supply_from_job(group, job)
        if self.cluster.members(name) or not group.spec.min_resources:
            return ()
        return self._supply_from_minimum(name, group.spec)

    def _supply_from_job(self, group: PodGroup, job: Job) -> tuple[str, ...]:
        # Once the group is admitted and has pods, one that is absent is absent for a reason that we cannot see.
        if not job.spec or job.phase not in job_rules.ACTIVE or self.cluster.members(group.name):
            return ()
        if sum(role.replicas for role in job.spec.roles) > MOST_SUPPLIED_PODS:
            return ()
        specs = {
            role.name: job_rules.pod_spec(self.cluster, job, job.spec, role, group.name) for role in job.spec.roles
        }
        for pod, role in job_rules.replicas(job.name, job.spec):
            self.create(TaskCreated, pod, spec=specs[role.name])
        return ("its pods, which do not exist yet, are as the vcjob's templates say",)

    def _supply_from_minimum(self, name: str, spec: PodGroupSpec) -> tuple[str, ...]:
        count = max(spec.min_member, 1)
        if count > MOST_SUPPLIED_PODS:
            return ()
        roles = [role for role, least in spec.min_task_member.items() for _ in range(min(least, count))]
        for index in range(count):
            # What does not divide evenly goes to the first pods, so that the sum is minResources.
            parts = {r: amount // count + (index < amount % count) for r, amount in (spec.min_resources or {}).items()}
            pod = PodSpec(
                request=nonzero({**parts, PODS: 1}),
                scheduler_name=self.scope.scheduler_names[0],
                group=name,
                role=roles[index] if index < len(roles) else "",
                priority_class=spec.priority_class,
            )
            self.create(TaskCreated, f"{name}-{index}", spec=admitted(self.cluster, pod))
        whole = describe_resources(spec.min_resources or {})
        return (f"it will have {counted(count, 'pod')} sharing its minResources ({whole}) evenly, with no constraints",)
