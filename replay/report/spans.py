"""Each job's life as spans of one state, and each pod's stay on a node."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.domain.resources import Resources
from lahar.domain.specs import VOLCANO
from lahar.domain.statuses import TaskStatus
from lahar.projections.totals import Totals

JobState: TypeAlias = Literal["unadmitted", "waiting", "partial", "running", "unknown"]
"""partial: some of its pods are placed and others wait."""


@dataclass(slots=True)
class Span:
    state: JobState
    start: Instant
    end: Instant | None = None
    """None while it lasts."""


@dataclass(slots=True)
class JobLine:
    """A PodGroup's name through all of its incarnations, or a pod that has no group."""

    kind: Kind
    name: str
    queue: str | None = None
    priority_class: str | None = None
    spans: list[Span] = field(default_factory=list)
    pods: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Stay:
    pod: str
    job: JobLine | None
    node: str
    request: Resources | None
    start: Instant
    leaving_since: Instant | None = None
    end: Instant | None = None


class JobTracker:
    def __init__(self, cluster: Cluster, totals: Totals) -> None:
        self._cluster, self._totals = cluster, totals
        self.lines: dict[tuple[Kind, str], JobLine] = {}
        self.stays: list[Stay] = []
        self._line_of: dict[str, JobLine] = {}
        self._open_stays: dict[str, Stay] = {}
        self._changed: dict[tuple[Kind, str], JobLine] = {}
        for name in cluster.groups:
            self._touch(self._line("podgroup", name))
        for name in cluster.tasks:
            self._follow_pod(name, is_new=True)

    def hear(self, event: Event) -> None:
        """Once the cluster has applied the event."""
        if event.kind == "podgroup" and (event.name in self._cluster.groups or ("podgroup", event.name) in self.lines):
            self._touch(self._line("podgroup", event.name))
        elif event.kind == "pod":
            self._follow_pod(event.name, is_new=event.effect == "create")

    def end_instant(self) -> None:
        """Before time moves on, and once the totals have caught up."""
        while self._changed:
            line = self._changed.popitem()[1]
            state, current = self._state_of(line), line.spans[-1] if line.spans and line.spans[-1].end is None else None
            if state != (current and current.state):
                if current:
                    current.end = self._cluster.now
                if state:
                    line.spans.append(Span(state, self._cluster.now))

    def _follow_pod(self, pod: str, *, is_new: bool) -> None:
        task = self._cluster.tasks.get(pod)
        self._follow_stay(pod, task, self._follow_line(pod, task), is_new)

    def _line(self, kind: Kind, name: str) -> JobLine:
        if (kind, name) not in self.lines:
            self.lines[kind, name] = JobLine(kind, name)
        return self.lines[kind, name]

    def _follow_line(self, pod: str, task: Task | None) -> JobLine | None:
        old_line, line = self._line_of.pop(pod, None), None
        if task and task.group:
            line = self._line("podgroup", task.group)
            line.queue = self._cluster.queue_of(task) or line.queue
        elif task and (task.spec is None or task.spec.scheduler_name == VOLCANO):
            line = self._line("pod", pod)
        if line:
            self._line_of[pod] = line
            line.pods.add(pod)
        for each in old_line, line:
            if each:
                self._touch(each)
        return line

    def _touch(self, line: JobLine) -> None:
        group = self._cluster.groups.get(line.name) if line.kind == "podgroup" else None
        if group and group.spec:
            line.queue, line.priority_class = group.spec.queue, group.spec.priority_class
        self._changed[line.kind, line.name] = line

    def _pods_of(self, line: JobLine) -> Counter[TaskStatus]:
        if line.kind == "podgroup":
            return self._totals.headcounts[line.name] + self._totals.leftovers[line.name]
        return Counter([self._cluster.tasks[line.name].status] if self._line_of.get(line.name) is line else [])

    def _state_of(self, line: JobLine) -> JobState | None:
        pods = self._pods_of(line)
        placed, waiting = pods["Bound"] + pods["Running"], pods["Pending"]
        if placed:
            return "partial" if waiting else "running"
        if line.kind == "pod":
            if waiting and self._cluster.tasks[line.name].spec is None:
                return "unknown"
            return "waiting" if waiting else "running" if pods["Releasing"] else None
        group = self._cluster.groups.get(line.name)
        if group is None or group.spec is None or (group.reported and not group.reported.is_known):
            return "waiting" if waiting else "unknown" if group else None
        if not waiting and (pods["Succeeded"] or pods["Failed"] or group.phase == "Completed"):
            return None
        if not waiting and group.phase == "Running" and not pods["Releasing"]:
            return "unknown"
        return "unadmitted" if group.phase == "Pending" else "waiting"

    def _follow_stay(self, pod: str, task: Task | None, line: JobLine | None, is_new: bool) -> None:
        node = task.node if task and not task.is_finished else None
        request = task.request if task and task.spec else None
        stay, now = self._open_stays.get(pod), self._cluster.now
        if stay and ((stay.node, stay.request) != (node, request) or stay.job is not line or is_new):
            stay.end = now
            del self._open_stays[pod]
        if task and node:
            if pod not in self._open_stays:
                self._open_stays[pod] = Stay(pod, line, node, request, now)
                self.stays.append(self._open_stays[pod])
            stay = self._open_stays[pod]
            if task.releasing_since is not None and stay.leaving_since is None:
                stay.leaving_since = now
