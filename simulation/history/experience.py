"""What a log teaches about its cluster: how long pods run, and how quickly kubelets, controllers and cycles come."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from statistics import median_low
from typing import TYPE_CHECKING, Self

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events import task as pod_events
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.gangs import is_below_minimum
from lahar.domain.identity import namespace_of
from lahar.domain.instants import SECOND, Duration, Instant
from lahar.domain.job_rules import all_policies, owning_job
from lahar.domain.specs import DEFAULT_QUEUE, PodSpec
from lahar.simulation.history.run_time_model import RunTimeModel, Siblings
from lahar.simulation.model.kubelets import DEFAULT_DELAYS, Delays
from lahar.simulation.model.world import Observer

if TYPE_CHECKING:
    from lahar.replay.core.recording import Recording

_MEMORY = 200_000
"""How many events before a moment are learnt from."""
_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "Node")
_PAUSES = range(SECOND // 2, 9 * SECOND // 5)
"""Between the writes of two cycles in a row: Volcano sleeps for a second after each."""


class Draws:
    """The draws of one run. Each has a key, so that a change meets the same luck. Without a seed, all are medians."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed

    def quantile(self, *key: str) -> float:
        return 0.5 if self.seed is None else Random(ascii((self.seed, *key))).random()

    def pick(self, ordered: Sequence[Duration], *key: str) -> Duration | None:
        """None without a seed or without values, which leaves it to the simulation's own delays."""
        return ordered[int(self.quantile(*key) * len(ordered))] if ordered and self.seed is not None else None


class Experience:
    """An observer: it takes each event with the cluster as it is before that event."""

    def __init__(self, *, counts_every_end: bool = False) -> None:
        """A rerun has the real failures and deletions. A forecast does not, so it counts them as ends too."""
        self._counts_every_end = counts_every_end
        self.start_ups: list[Duration] = []
        self.shut_downs: list[Duration] = []
        self.is_lahars = False
        """Whether Lahar's scheduler decided, which never draws lots."""
        self.stalls: dict[str, Instant | None] = {}
        """By UID, the survivors of gangs that an eviction broke: when the gang was whole again, if it was."""
        self.siblings: dict[str, Siblings | None] = {}
        """By the UID of each pod that did not finish."""
        self._stalled: dict[str, list[str]] = {}
        self._ended: defaultdict[Siblings, list[Duration]] = defaultdict(list)
        self._seen: dict[Siblings, Duration] = {}
        self._creations: list[Duration] = []
        self._replacements: list[Duration] = []
        self._due: dict[str, Instant] = {}
        """Since when a controller has had pods to create."""
        self._periods: list[Duration] = []
        self._cycle_began = self._last_write = 0

    @classmethod
    def until(cls, recording: "Recording", position: int, *others: Observer, counts_every_end: bool = False) -> Self:
        """The other observers are shown the same events."""
        experience, cluster = cls(counts_every_end=counts_every_end), recording.state(max(position - _MEMORY, 0))
        observers: list[Observer] = [experience, *others]
        for entry in recording.entries(cluster.position, position):
            for observer in observers:
                observer(entry.event, cluster)
            cluster.apply(entry.event)
        return experience

    def __call__(self, event: Event, cluster: Cluster) -> None:
        self.is_lahars |= type(event) is CycleDecided
        if isinstance(event, PodGroupStatusWritten | pod_events.TaskEvicted) and event.precision == "exact":
            self._note_write(event.occurred_at)
        if isinstance(event, PodGroupStatusWritten):
            group = cluster.groups.get(event.name)
            if group and group.phase == "Pending" and event.status.phase == "Inqueue":
                self._note_due(event, event.name)
        elif isinstance(event, pod_events.TaskCreated) and event.spec:
            if (since := self._due.pop(_maker(event.name, event.spec), None)) and event.precision == "exact":
                lags = self._creations if owning_job(event.name, event.spec) else self._replacements
                lags.append(max(event.occurred_at - since, 0))
        elif event.kind == "pod" and (task := cluster.tasks.get(event.name)) and task.uid == event.uid:
            self._take_pod(event, task, cluster)

    def run_times(self, cluster: Cluster, now: Instant) -> RunTimeModel:
        """The cluster is as the last event left it."""
        for task in cluster.tasks.values():
            self._note_unended(task, cluster, now)
        return RunTimeModel(self._ended, self._seen)

    def delays(self) -> Delays:
        """The medians."""
        return Delays(
            start_up=median_low(self.start_ups or [0]),
            shut_down=median_low(self.shut_downs) if self.shut_downs else None,
            creation=median_low(self._creations or [0]),
            replacement=median_low(self._replacements or [0]),
            period=median_low(self._periods) if len(self._periods) > 2 else DEFAULT_DELAYS.period,
        )

    def _take_pod(self, event: Event, task: Task, cluster: Cluster) -> None:
        now, group = event.occurred_at, task.group or ""
        match event:
            case pod_events.TaskBound() if group in self._stalled and not is_below_minimum(cluster, group, plus=1):
                self.stalls.update(dict.fromkeys(self._stalled.pop(group), now))
            case pod_events.TaskStarted() if task.bound_at is not None and task.started_at is None:
                self.start_ups.append(max(now - task.bound_at, 0))
            case pod_events.TaskFinished() if task.status == "Running":
                self._note_stop(
                    task, cluster, now, is_end=event.phase == "Succeeded" or self._stays_away(task, cluster)
                )
            case pod_events.TaskDeletionRequested():
                self._note_stop(task, cluster, now, is_end=not event.reason and self._stays_away(task, cluster))
            case pod_events.TaskEvicted():
                self._note_unended(task, cluster, now)
                if is_below_minimum(cluster, group, plus=-task.is_allocated):
                    members = cluster.members(group).values()
                    self._stalled[group] = [other.uid for other in members if other.is_allocated and other is not task]
                    self.stalls.update(dict.fromkeys(self._stalled[group]))
            case pod_events.TaskDeleted():
                self._note_stop(task, cluster, now, is_end=self._stays_away(task, cluster))
                if task.releasing_since is not None and task.bound_at is not None and not task.is_finished:
                    self.shut_downs.append(max(now - task.releasing_since, 0))
                if task.evicted_by and task.spec:
                    self._note_due(event, _maker(task.name, task.spec))

    def _stays_away(self, task: Task, cluster: Cluster) -> bool:
        """Whether a pod that fails or is deleted has done its work, and will not be restarted."""
        job = cluster.jobs.get(owning_job(task.name, task.spec) or "")
        policies = all_policies(job.spec) if job and job.spec else []
        return self._counts_every_end and not any(policy.action.startswith("Restart") for policy in policies)

    def _note_stop(self, task: Task, cluster: Cluster, now: Instant, *, is_end: bool) -> None:
        siblings = siblings_of(task, cluster) if is_end and task.status == "Running" else None
        if siblings and task.started_at is not None:
            self._ended[siblings].append(max(now - (self.stalls.get(task.uid) or task.started_at), 0))
        else:
            self._note_unended(task, cluster, now)

    def _note_due(self, event: Event, maker: str) -> None:
        if event.precision == "exact":
            self._due[maker] = event.occurred_at

    def _note_unended(self, task: Task, cluster: Cluster, now: Instant) -> None:
        siblings = self.siblings[task.uid] = self.siblings.get(task.uid) or siblings_of(task, cluster)
        if siblings and task.status == "Running" and task.started_at is not None:
            self._seen[siblings] = max(self._seen.get(siblings, 0), now - task.started_at)

    def _note_write(self, now: Instant) -> None:
        if (pause := now - self._last_write) >= _PAUSES.start:
            if pause in _PAUSES:
                self._periods.append(now - self._cycle_began)
            self._cycle_began = now
        self._last_write = max(now, self._last_write)


def _maker(name: str, spec: PodSpec) -> str:
    """A Volcano Job is known by its PodGroup, since admission is what lets it create pods."""
    if spec.group and owning_job(name, spec):
        return spec.group
    return spec.owner.uid or spec.owner.name if spec.owner else name


def is_service(spec: PodSpec) -> bool:
    return spec.owner is not None and spec.owner.kind in _SERVICES


def siblings_of(task: Task, cluster: Cluster) -> Siblings | None:
    """None for a pod that is no batch work: a service's, or one that has no PodGroup."""
    spec = task.spec
    if not (spec and spec.group) or is_service(spec):
        return None
    queue = cluster.queue_of(task) or DEFAULT_QUEUE
    if spec.owner and (name := owning_job(task.name, spec)):
        return Siblings(cluster.jobs[name].uid if name in cluster.jobs else spec.owner.uid, spec.role, name, queue)
    name = f"{namespace_of(task.name)}/{spec.owner.name}" if spec.owner else spec.group
    return Siblings(spec.group, spec.role, name, queue)
