"""One run forward from the moment asked about, for as long as it takes some jobs to start."""

from collections.abc import Collection, Iterable
from heapq import merge
from typing import NamedTuple, Self

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import automatic_group
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskFinished
from lahar.domain.gangs import is_below_minimum
from lahar.domain.instants import Duration, Instant
from lahar.domain.job_rules import owning_job
from lahar.replay.causes.cause import Waiter
from lahar.simulation.scenario import SimulationScenario, simulation_of
from lahar.simulation.workload import TimedAction

_CYCLE_COST, _REFUSAL_COST, _POD_COST = 10, 2, 3
"""In events, which take about as long as each other. A pod costs that much to copy and to read."""


class Placement(NamedTuple):
    at: Instant
    job: str
    queue: str | None
    nodes: frozenset[str]


class PodEnd(NamedTuple):
    at: Instant
    pod: str
    job: str
    queue: str | None
    node: str | None


def job_of(task: Task) -> str:
    """The name that a job keeps when its PodGroup is made again."""
    if task.spec and task.spec.owner is None and task.group in (None, automatic_group(task)):
        return task.name
    return owning_job(task.name, task.spec) or task.group or automatic_group(task)


class ForwardRun:
    def __init__(self, wanted: Collection[Waiter]) -> None:
        """Each is a pod, or a job of any other kind by its `job_of` name."""
        self.starts: dict[Waiter, Placement] = {}
        """Of those that were wanted."""
        self.costs: dict[Waiter, int] = {}
        """The work until each of those started."""
        self.jobs: dict[str, Placement] = {}
        """When each job first had its minimum of pods bound, in that order."""
        self.ends: list[PodEnd] = []
        self.reached: Instant = 0
        self.is_settled = False
        """Whether nothing more could have happened."""
        self._wanted = {(each.kind == "pod", each.name): each for each in wanted}
        self._work = self._cycles = 0

    def play(
        self, scenario: SimulationScenario, more: Iterable[TimedAction], budget: int, until: Duration | None = None
    ) -> Self:
        """The budget counts work and not seconds, so that the same question always gets the same answer."""
        simulation = simulation_of(scenario, [self])
        self._work = _POD_COST * len(simulation.cluster.tasks)
        budget += self._work

        def is_enough() -> bool:
            if simulation.cycles > self._cycles and simulation.last_cycle:
                self._cycles = simulation.cycles
                self._work += _CYCLE_COST + _REFUSAL_COST * len(simulation.last_cycle.refusals)
            return not self._wanted or self._work > budget

        ending = simulation.run(merge(scenario.steps, more, key=lambda step: step.after), until, is_enough)
        self.reached, self.is_settled = ending.at, ending.cause == "settled"
        return self

    def __call__(self, event: Event, cluster: Cluster) -> None:
        self._work += 1
        if isinstance(event, TaskBound):
            self._note_bind(event, cluster.tasks[event.name], cluster)
        elif isinstance(event, TaskFinished):
            task = cluster.tasks[event.name]
            self.ends.append(PodEnd(event.occurred_at, task.name, job_of(task), cluster.queue_of(task), task.node))

    def _note_bind(self, event: TaskBound, task: Task, cluster: Cluster) -> None:
        job, queue, own = job_of(task), cluster.queue_of(task), frozenset([event.node or ""])
        if pod := self._wanted.pop((True, task.name), None):
            self.starts[pod], self.costs[pod] = Placement(event.occurred_at, job, queue, own), self._work
        if job not in self.jobs and not is_below_minimum(cluster, task.group or "", plus=1):
            others = (each.occupied_node for each in cluster.members(task.group or "").values())
            self.jobs[job] = Placement(event.occurred_at, job, queue, own.union(filter(None, others)))
            if waiter := self._wanted.pop((False, job), None):
                self.starts[waiter], self.costs[waiter] = self.jobs[job], self._work
