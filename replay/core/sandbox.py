"""A copy of a cluster on which changes are tried."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from lahar.domain import job_rules
from lahar.domain.admission import admitted
from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.built_in_queues import missing_built_in_queues
from lahar.domain.changes import Changes
from lahar.domain.claims import claim_releases
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Constraints, Toleration
from lahar.domain.controllers import derive_job
from lahar.domain.events.base import Creation, Event
from lahar.domain.events.podgroup import PodGroupRespecified
from lahar.domain.events.queue import QueueCreated, QueueRespecified
from lahar.domain.events.task import TaskBound, TaskCreated, TaskDeleted, TaskRespecified, TaskStarted
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.resources import PODS, minus, nonzero
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.domain.specs import DEFAULT_QUEUE, PodGroupSpec, PodSpec, QueueSpec
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.releases import UNKNOWN_RELEASE, Release
from lahar.replay.core.rerun import Rerunnable

MOST_SUPPLIED_PODS = 20_000
_KUBERNETES_TAINTS = ("node.kubernetes.io/", "node-role.kubernetes.io/")


def described_nodes(cluster: Cluster) -> list[Node]:
    """Those whose totals may say more than the pods that the evidence shows."""
    if cluster.coverage.covers("pod", "complete"):
        return []
    return [node for node in cluster.nodes.values() if node.spec.requested]


class Sandbox(Rerunnable):
    """What `Replayer.fork` gives. The cluster that it was copied from is never changed."""

    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        now: Instant,
        scope: Scope = DEFAULT_SCOPE,
        release: Release = UNKNOWN_RELEASE,
        knows_config: bool = True,
        behaviour: Behaviour = OWN_BEHAVIOUR,
    ) -> None:
        self.cluster, self.policy, self.now = cluster.copy(), policy, now
        self.scope, self.release, self.knows_config, self.behaviour = scope, release, knows_config, behaviour
        self._supplied_queues: tuple[str, ...] = ()
        self._supplied_pods: dict[str, Assumption] = {}
        for node in described_nodes(self.cluster):
            self._supply_residents(node)

    def fork(self) -> "Sandbox":
        fork = Sandbox(self.cluster, self.policy, self.now, self.scope, self.release, self.knows_config, self.behaviour)
        fork._supplied_queues, fork._supplied_pods = self._supplied_queues, dict(self._supplied_pods)
        return fork

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is changed inside is undone at the end. Unlike a fork, it keeps the scheduler warm."""
        before = self.policy, self.behaviour, self._supplied_queues, dict(self._supplied_pods)
        try:
            with self.cluster.trial():
                yield
        finally:
            self.policy, self.behaviour, self._supplied_queues, self._supplied_pods = before
            self._known_for = ()

    def supplied(self, group: str | None) -> tuple[Assumption, ...]:
        """What was made up here: this group's pods, and queues."""
        pods = [self._supplied_pods[group]] if group in self._supplied_pods else []
        return *pods, *(Assumption(code="queue-assumed", names=(name,)) for name in self._supplied_queues)

    def apply(self, events: Iterable[Event]) -> None:
        for event in events:
            self.cluster.apply(event)
            for release in claim_releases(self.cluster, event):
                self.cluster.apply(release)

    def write(self, event_type: type[Event], about: Aggregate, **fields: Any) -> None:
        self.apply([event_type(uid=about.uid, name=about.name, occurred_at=self.now, basis="assumed", **fields)])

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
        tasks = self.cluster.tasks
        changed = (tasks[name] for name in self._changes.drain()["pod"] if name in tasks)
        leaving = [task for task in changed if task.expected_status == "Releasing"]
        for task in sorted(leaving, key=lambda task: task.name):
            self.write(TaskDeleted, task)
            if (task.evicted_by or task.evicting) and task.spec and task.spec.owner:
                self.create(TaskCreated, task.name, spec=task.spec)
        return bool(leaving)

    def supply_queue(self, name: str, spec: QueueSpec | None = None) -> None:
        """One that the evidence lacks is taken to be open, with the default weight and no limits."""
        if name not in self.cluster.queues:
            self.create(QueueCreated, name, spec=spec or QueueSpec())
            self._supplied_queues += (name,)

    def supply_built_in_queues(self) -> None:
        """In a full list, the default queue is absent because somebody deleted it."""
        named = {group.queue for group in self.cluster.groups.values()}
        for name, spec in missing_built_in_queues(self.cluster, self.policy, named).items():
            if name != DEFAULT_QUEUE or not self.cluster.coverage.covers("queue", "complete"):
                self.supply_queue(name, spec)

    def supply_pods(self, name: str) -> None:
        """Create a group's pods, if it has none. Once it has some, the rest are absent for a reason we cannot see."""
        group = self.cluster.groups.get(name)
        if not group or not group.spec or self.cluster.members(name):
            return
        job = self.cluster.jobs.get(job_rules.owning_job(name, group.spec) or "")
        if job and job.spec and job.spec.roles:
            self._supply_from_job(group, job)
        elif group.spec.min_resources:
            self._supply_from_minimum(name, group.spec)

    @cached_property
    def _changes(self) -> Changes:
        """Since pods last finished terminating."""
        return self.cluster.everything(self.cluster.follow())

    def _supply_residents(self, node: Node) -> None:
        """One pod that nothing evicts stands for those that only the node's totals show."""
        rest = minus(node.spec.requested, self.cluster.used(node.name))
        node.spec = node.spec.model_copy(update={"requested": {}})
        if unseen := {resource: amount for resource, amount in rest.items() if amount > 0}:
            name = f"default/(others on {node.name})"
            self.create(TaskCreated, name, spec=PodSpec(request=unseen, scheduler_name="", preemptable=False))
            self.write(TaskBound, self.cluster.tasks[name], node=node.name)
            self.write(TaskStarted, self.cluster.tasks[name])

    def _supply_from_job(self, group: PodGroup, job: Job) -> None:
        if not job.spec or job.phase not in job_rules.ACTIVE:
            return
        if sum(role.replicas for role in job.spec.roles) > MOST_SUPPLIED_PODS:
            return
        for pod, spec in derive_job(self.cluster, job, job.spec).in_group(group.name, group.spec).pods():
            self.create(TaskCreated, pod, spec=spec)
        self._supplied_pods[group.name] = Assumption(code="pods-from-template", affects="nothing")

    def _supply_from_minimum(self, name: str, spec: PodGroupSpec) -> None:
        count = max(spec.min_member, 1)
        if count > MOST_SUPPLIED_PODS:
            return
        roles = [role for role, least in spec.min_task_member.items() for _ in range(min(least, count))]
        # Their tolerations are unknown, so a taint must not pass for the cause.
        keys = sorted({taint.key for node in self.cluster.nodes.values() for taint in node.spec.taints})
        tolerations = (Toleration(key=key, operator="Exists") for key in keys if not key.startswith(_KUBERNETES_TAINTS))
        constraints = Constraints(tolerations=tuple(tolerations))
        for index in range(count):
            # What does not divide evenly goes to the first pods, so that the sum is minResources.
            parts = {r: amount // count + (index < amount % count) for r, amount in (spec.min_resources or {}).items()}
            pod = PodSpec(
                request=nonzero({**parts, PODS: 1}),
                scheduler_name=self.scope.scheduler_names[0],
                group=name,
                role=roles[index] if index < len(roles) else "",
                priority_class=spec.priority_class,
                constraints=constraints,
            )
            self.create(TaskCreated, f"{name}-{index}", spec=admitted(self.cluster, pod))
        self._supplied_pods[name] = Assumption(code="pods-assumed")
