"""What a cluster's objects ask of the scheduler's config, gathered over a history."""

from typing import Literal, NamedTuple, TypeAlias

from lahar.domain import job_rules
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.queue import ROOT
from lahar.domain.events.base import Event
from lahar.domain.events.job import JobRespecified, JobSubmitted
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupRespecified
from lahar.domain.events.queue import QueueCreated, QueueRespecified
from lahar.domain.events.task import TaskCreated
from lahar.domain.instants import Instant
from lahar.domain.invariants import job_priority
from lahar.domain.resources import PODS
from lahar.domain.specs import JobSpec, PodGroupSpec, PodSpec, QueueSpec
from lahar.projections.totals import Touched
from lahar.replay.core.priorities import has_known_priority
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis.reruns import Reruns
from lahar.replay.diagnosis.scene import Scene

ConfigFeature: TypeAlias = Literal[
    "priorities",
    "sharing",
    "gangs",
    "sla",
    "best-effort",
    "placement",
    "capability",
    "guarantee",
    "deserved",
    "weight",
    "tree",
    "topology",
]


class ConfigRequirement(NamedTuple):
    clause: str
    """Such as: queue a sets a capability."""
    position: int


class ConfigRequirements:
    hears = (
        *(JobSubmitted, JobRespecified, PodGroupCreated, PodGroupRespecified),
        *(QueueCreated, QueueRespecified, TaskCreated),
    )

    def __init__(self, scene: Scene) -> None:
        self._scene, self._cluster = scene, scene.cluster
        self.first: dict[ConfigFeature, ConfigRequirement] = {}
        self.has_pods_to_spare = False
        """Whether any job has had more pods than its minimum."""
        self._rivals: dict[str, tuple[str, PodGroupSpec]] = {}
        """Each queue's first job, with which the later ones are compared."""
        self._new_jobs: dict[str, None] = {}
        self._reruns = scene.shared(Reruns)
        self._runs = 0

    def hear(self, event: Event, position: int) -> None:
        spec = getattr(event, "spec", None)
        if isinstance(spec, QueueSpec) and event.name != ROOT:
            self._hear_queue(event.name, spec, position)
        elif isinstance(spec, PodGroupSpec):
            self._hear_group(f"PodGroup {job_name_of(event.name)}", spec, position)
        elif isinstance(spec, PodSpec) and spec.group:
            self._hear_pod(f"pod {event.name}", spec, position)
        elif isinstance(spec, JobSpec):
            self._new_jobs[event.name] = None

    def _hear_group(self, title: str, spec: PodGroupSpec, position: int) -> None:
        if spec.min_member > 1:
            self._note("gangs", f"{title} needs {spec.min_member} pods at once", position)
        if any(each.is_hard for each in spec.topologies):
            self._note("topology", f"{title} asks for a hard network topology", position)
        if spec.sla_waiting_time:
            self._note("sla", f"{title} sets an sla-waiting-time", position)

    def _hear_pod(self, title: str, spec: PodSpec, position: int) -> None:
        if spec.scheduler_name not in self._scene.scope.scheduler_names:
            return
        if not spec.request.keys() - {PODS}:
            self._note("best-effort", f"{title} requests nothing", position)
        if spec.constraints.node_selector or spec.constraints.required_nodes:
            self._note("placement", f"{title} asks for certain nodes", position)

    def _hear_queue(self, name: str, spec: QueueSpec, position: int) -> None:
        fields: dict[ConfigFeature, object] = {
            "capability": spec.capability,
            "guarantee": spec.guarantee,
            # Newer webhooks demand a deserved beside each guarantee, whichever plugin runs.
            "deserved": spec.deserved if spec.deserved != spec.guarantee else None,
        }
        for feature, value in fields.items():
            if value:
                self._note(feature, f"queue {name} sets spec.{feature}", position)
        if spec.weight > 1 and not spec.deserved:
            self._note("weight", f"queue {name} has weight {spec.weight} and no spec.deserved", position)
        if spec.parent not in (None, ROOT):
            self._note("tree", f"queue {name} has the parent {spec.parent}", position)

    def review(self, touched: Touched, until: Instant) -> None:
        """Priorities are read at rest, since a group may precede its PriorityClass."""
        for name in self._cluster.groups if touched.everything else touched.groups:
            if (group := self._cluster.groups.get(name)) and group.spec:
                self.has_pods_to_spare |= self._scene.headcount(name).total() > group.spec.min_member
                self._compare(name, group.spec, group.position)
        for name in self._cluster.jobs if touched.everything else self._new_jobs:
            if (job := self._cluster.jobs.get(name)) and job.spec and job.phase in job_rules.ACTIVE:
                self._review_job(job, job.spec)
        self._new_jobs.clear()
        self._reruns.catch_up(touched, until, at_once=False)
        if self._runs != self._reruns.runs:
            self._runs = self._reruns.runs
            self._look_for_sharing()

    def _review_job(self, job: Job, spec: JobSpec) -> None:
        """People often hold only the manifest that they submitted, so it stands for its PodGroup and pods."""
        if spec.scheduler_name not in self._scene.scope.scheduler_names:
            return
        group = job_rules.group_spec(self._cluster, job, spec)
        self.has_pods_to_spare |= sum(role.replicas for role in spec.roles) > spec.min_available
        self._hear_group(f"vcjob {job.name}", group, job.position)
        for role in spec.roles:
            self._hear_pod(f"task {role.name} of vcjob {job.name}", role.template, job.position)
        self._compare(job.name, group, job.position)

    def _compare(self, name: str, spec: PodGroupSpec, position: int) -> None:
        cluster = self._cluster
        if "priorities" in self.first or not has_known_priority(cluster, spec):
            return
        job = job_rules.owning_job(name, spec) or job_name_of(name), spec
        rival = self._rivals.setdefault(spec.queue, job)
        (loser, lower), (winner, higher) = sorted((job, rival), key=lambda each: job_priority(cluster, each[1]))
        low, high = job_priority(cluster, lower), job_priority(cluster, higher)
        known = cluster.priority_classes.get(higher.priority_class or "")
        if low < high and loser != winner and not (known and known.spec and not known.spec.may_preempt):
            clause = f"{winner} (priority {high}) outranks {loser} ({low}) in queue {spec.queue}"
            self._note("priorities", clause, position)

    def _look_for_sharing(self) -> None:
        """Every queue is reclaimable unless it says otherwise, so only a job that waits for its share asks for it."""
        for name, chance in self._reruns.eviction_chances.items():
            first, group = chance.evictions[0], self._cluster.groups.get(name)
            if first.action == "reclaim" and group and (victim := self._cluster.tasks.get(first.name)):
                clause = (
                    f"{job_name_of(name)} waits in queue {group.queue} while queue {self._cluster.queue_of(victim)}"
                )
                self._note("sharing", f"{clause} holds more than its share", group.position)

    def _note(self, feature: ConfigFeature, clause: str, position: int) -> None:
        self.first.setdefault(feature, ConfigRequirement(clause, position))
