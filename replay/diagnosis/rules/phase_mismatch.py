"""A PodGroup's phase contradicts its pods, or keeps changing while they do not.

Quiet for a group that has no status yet.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupDeleted, PodGroupRespecified, PodGroupStatusWritten
from lahar.domain.events.task import (
    TaskBound,
    TaskCreated,
    TaskDeleted,
    TaskDeletionRequested,
    TaskEvicted,
    TaskFinished,
    TaskLost,
    TaskStarted,
)
from lahar.domain.gangs import ready_among
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.units import counted, listed, some_of
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene

_MOST_CHANGES = 3
"""Running, Unknown, Pending, Inqueue is the longest way that a phase can rightly go while its pods stand still."""

_POD_CHANGES = (
    TaskCreated,
    TaskBound,
    TaskStarted,
    TaskFinished,
    TaskLost,
    TaskEvicted,
    TaskDeletionRequested,
    TaskDeleted,
)


class _PhaseChange(NamedTuple):
    write: PodGroupStatusWritten
    position: int


class PhaseMismatch(StateRule):
    name = "phase-mismatch"
    kind = "podgroup"
    rank = 120
    purpose = "A PodGroup's phase contradicts its pods, or keeps changing"
    requires = (needs.snapshot_of("podgroup"),)
    verdicts = ("defect", "suspected")
    fix = "Leave one writer"
    hears = (PodGroupStatusWritten, PodGroupRespecified, PodGroupDeleted, *_POD_CHANGES)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._unprompted: dict[str, list[_PhaseChange]] = {}
        self._flaps: dict[str, list[_PhaseChange]] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, PodGroupStatusWritten):
            self._note_write(event, position)
        elif event.kind == "podgroup":
            self._unprompted.pop(event.name, None)
        elif pod := event.spec if isinstance(event, TaskCreated) else self.cluster.tasks.get(event.name):
            self._unprompted.pop(pod.group or "", None)

    def _note_write(self, write: PodGroupStatusWritten, position: int) -> None:
        group = self.cluster.groups.get(write.name)
        before = group.reported.phase if group and group.reported else None
        if before and write.status.phase not in (None, before) and self.scene.follows("pod"):
            changes = self._unprompted.setdefault(write.name, [])
            changes.append(_PhaseChange(write, position))
            if len(changes) > max(_MOST_CHANGES, len(self._flaps.get(write.name, ()))):
                self._flaps[write.name] = changes

    def holds(self, name: str) -> bool:
        group, pods = self.cluster.groups[name], self.scene.headcount(name)
        if group.spec is None or group.reported is None or not self.scene.shows("pod"):
            return False
        match group.reported.phase:
            case "Pending" | "Inqueue":
                return ready_among(pods) >= max(group.spec.min_member, 1)
            case "Running":
                placed = pods.total() - pods["Pending"]
                return placed < group.spec.min_member and self.scene.may_show_all_pods_of("podgroup", name)
            case "Completed":
                return pods["Bound"] + pods["Running"] > 0
        return False

    def judge(self, name: str, lasted: bool) -> Judgement:
        group, pods = self.cluster.groups[name], self.scene.headcount(name)
        minimum = group.spec.min_member if group.spec else 0
        has = listed([counted(count, f"{status} pod") for status, count in sorted(pods.items()) if count])
        has = f"it has {has}" if has else "it has no pods"
        summary = (
            f"PodGroup {job_name_of(name)} reports phase {group.phase}, but {has}, against a minimum of {minimum}."
        )
        evidence = [group.position, *(task.position for task in self.cluster.members(name).values())]
        cure = "check that the scheduler is running, that its queue exists, and that its log shows no failed update."
        if lasted and (group.phase != "Running" or self.scene.shows_all_pods_of("podgroup", name)):
            return Judgement("defect", summary, f"The scheduler writes the phase: {cure}", evidence)
        doubt = "The phase may only be a cycle behind. Read the group and all its pods again; if they still differ,"
        return Judgement("suspected", summary, f"{doubt} {cure}", evidence)

    def findings(self, now: Instant) -> Iterator[Finding]:
        flapping = {subject("podgroup", name): changes for name, changes in self._flaps.items()}
        for about, changes in flapping.items():
            since, until = changes[0].write.occurred_at, changes[-1].write.occurred_at
            yield self.finding(about, _flapping(changes), since, until, len(changes))
        yield from (finding for finding in super().findings(now) if finding.subject not in flapping)


def _flapping(changes: list[_PhaseChange]) -> Judgement:
    phases = list(dict.fromkeys(str(change.write.status.phase) for change in changes))
    writers = sorted({change.write.actor for change in changes if change.write.actor})
    return Judgement(
        "defect",
        f"The phase of PodGroup {job_name_of(changes[0].write.name)} flapped between {listed(phases)}:"
        f" {counted(len(changes), 'change')} while its pods and its spec stayed the same.",
        "Leave one writer for the status: look for a second scheduler, or a controller that resets the group.",
        [change.position for change in changes],
        [f"Written by {some_of(writers)}."] if writers else [],
    )
