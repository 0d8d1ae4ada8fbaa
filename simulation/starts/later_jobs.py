"""The jobs that are yet to be submitted, which may go first. They are copies of those that came before."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.job import JobSubmitted
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.task import TaskCreated, TaskDeleted, TaskEvicted, TaskFinished, TaskRespecified
from lahar.domain.identity import namespace_of
from lahar.domain.instants import HOUR, SECOND, Duration, Instant
from lahar.domain.job_rules import owning_job
from lahar.domain.specs import JobSpec, PodGroupSpec, PodSpec, RoleSpec
from lahar.simulation.history.experience import Draws, siblings_of
from lahar.simulation.history.run_time_model import RunTimeModel, Siblings
from lahar.simulation.workload import Apply, Run, TimedAction

_FEWEST = 5
_RECENT_JOBS, _RECENT_TIME = 200, 6 * HOUR
"""The pattern is taken from whichever reaches further back."""


@dataclass
class _PastJob:
    at: Instant
    name: str
    spec: JobSpec | PodGroupSpec
    siblings: dict[str, Siblings] = field(default_factory=dict)
    """By role."""
    pods: dict[str, PodSpec] = field(default_factory=dict)
    """Of a PodGroup, without those that replaced others."""

    def as_job(self) -> JobSpec:
        if isinstance(group := self.spec, JobSpec):
            return group
        templates = {spec.role: spec for spec in self.pods.values()}
        roles = [
            RoleSpec(name=role, replicas=pods, min_available=0, template=_as_template(templates[role]))
            for role, pods in Counter(spec.role for spec in self.pods.values()).items()
        ]
        self.spec = JobSpec(
            queue=group.queue,
            min_available=min(group.min_member, len(self.pods)),
            priority_class=group.priority_class,
            roles=tuple(roles),
            network_topology=group.network_topology,
        )
        return self.spec


class LaterJobs:
    """An observer of the past."""

    def __init__(self) -> None:
        self._jobs: list[_PastJob] = []
        self._forming: dict[str, _PastJob] = {}
        self._since: Instant | None = None
        """When the first job that it saw came."""

    def __call__(self, event: Event, cluster: Cluster) -> None:
        if isinstance(event, JobSubmitted) and (job := event.spec):
            roles = {role.name: Siblings(event.uid, role.name, event.name, job.queue) for role in job.roles}
            self._note(event, _PastJob(event.occurred_at, event.name, job, roles))
        elif isinstance(event, PodGroupCreated) and event.spec:
            if owning_job(event.name, event.spec) not in cluster.jobs:
                self._note(
                    event, self._forming.setdefault(event.name, _PastJob(event.occurred_at, event.name, event.spec))
                )
                for task in cluster.members(event.name).values():
                    self._note_pod(task, cluster)
        elif isinstance(event, TaskCreated | TaskRespecified):
            self._note_pod(Task(event.uid, event.name, spec=event.spec), cluster)
        elif isinstance(event, TaskEvicted | TaskFinished | TaskDeleted) and event.name in cluster.tasks:
            self._forming.pop(cluster.tasks[event.name].group or "", None)

    def _recent(self, now: Instant) -> list[_PastJob]:
        """Empty if there are too few to show a pattern."""
        jobs = sorted((job for job in self._jobs if job.siblings), key=lambda job: job.at)
        jobs = jobs[-max(_RECENT_JOBS, sum(job.at > now - _RECENT_TIME for job in jobs)) :]
        return jobs if len(jobs) >= _FEWEST else []

    def steps(self, now: Instant, model: RunTimeModel, draws: Draws, start_up: Duration) -> Iterator[TimedAction]:
        """The recent jobs come again, in their order and at their pace, from a drawn point and round and round.

        As likely as not, jobs keep coming for as long again as they have been seen to.
        """
        if not (jobs := self._recent(now)) or self._since is None:
            return
        first = min(jobs[0].at, max(self._since, now - _RECENT_TIME))
        span = max(now - first, SECOND)
        offset = int(draws.quantile("arrivals") * span)
        lasts = (now - self._since) * (1 / (1 - draws.quantile("arrivals end")) - 1)
        for lap in count():
            for index, job in enumerate(jobs):
                if (after := lap * span + job.at - first - offset) > lasts:
                    return
                if after > 0:
                    name, spec = f"{namespace_of(job.name)}/later.{lap}.{index}", job.as_job()
                    quantile = draws.quantile("run", name)
                    times = {
                        role.name: model.run_time(job.siblings[role.name], 0, quantile, role.template.deadline)
                        for role in spec.roles
                    }
                    # Counting the start-up as part of the run saves a quarter of the cycles.
                    runs = {role: Run(time and time + start_up, start_up=0) for role, time in times.items()}
                    yield TimedAction(after, Apply(name, spec, runs=runs, time_to_live=0))

    def _note(self, event: Event, job: _PastJob) -> None:
        """The jobs that were there when a log began, or whose times are unknown, show nothing of the pace."""
        if self._since is None:
            self._since = job.at
        if job.at > self._since and event.precision != "assumed":
            self._jobs.append(job)

    def _note_pod(self, task: Task, cluster: Cluster) -> None:
        if task.spec and (job := self._forming.get(task.group or "")) and (siblings := siblings_of(task, cluster)):
            job.pods[task.name] = task.spec
            job.siblings[task.spec.role] = siblings


def _as_template(spec: PodSpec) -> PodSpec:
    """Without what belonged to that one pod."""
    claims = tuple(claim.model_copy(update={"claim": None}) for claim in spec.resource_claims if claim.template)
    return spec.model_copy(update={"volumes": (), "gates": (), "vgpu_assignment": None, "resource_claims": claims})
