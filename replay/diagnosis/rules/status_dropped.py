"""The API server accepted a PodGroup's status and did not store it.

Quiet for manifests that never had a status.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupStatusDropped, PodGroupStatusWritten
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.statuses import PodGroupStatus
from lahar.domain.units import capitalised, counted
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene

_CAUSE = (
    "This is what happens when the PodGroup CRD declares a status subresource: Volcano updates the main resource,"
    " and the API server answers 200 and ignores the status."
)
_REPAIR = "remove `subresources.status` from the PodGroup CRD, or install the CRDs of your Volcano release again."


@dataclass(slots=True)
class _Drops:
    first: PodGroupStatusDropped
    last: PodGroupStatusDropped
    positions: list[int] = field(default_factory=list)


class StatusDropped(StateRule):
    """With request bodies a drop is seen. Without them, its trace is a stored group that never gains a phase."""

    name = "status-dropped"
    kind = "podgroup"
    rank = 30
    purpose = "A PodGroup's status was accepted and not stored"
    requires = (needs.REQUEST_BODIES,)
    verdicts = ("defect", "suspected")
    fix = "Reinstall the CRD"
    hears = (PodGroupStatusDropped, PodGroupStatusWritten, PodGroupCreated, NoticePosted)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._drops: dict[str, _Drops] = {}
        self._announced_ready: dict[str, int] = {}
        self._read_from_server: set[str] = set()
        self._stores_phases = False

    def hear(self, event: Event, position: int) -> None:
        match event:
            case PodGroupStatusDropped():
                drops = self._drops.setdefault(event.name, _Drops(event, event))
                drops.last = event
                drops.positions.append(position)
            case PodGroupStatusWritten() if event.status.phase and (event.status.conditions or event.decision):
                self._stores_phases = True
            case PodGroupStatusWritten() if event.status.phase not in (None, "Pending"):
                self._stores_phases = True
            case PodGroupCreated() if event.resource_version is not None and not self._stores_phases:
                self._read_from_server.add(event.name)
            case NoticePosted(about="podgroup", reason="Scheduled") if not self._stores_phases:
                self._announced_ready.setdefault(event.name, position)

    def holds(self, name: str) -> bool:
        if self._stores_phases or name not in self._read_from_server or not self.scene.shows("podgroup"):
            return False
        status = self.cluster.groups[name].reported
        if status and (status.phase or not status.is_known):
            return False
        return any(task.bound_at is not None or task.condition for task in self.cluster.members(name).values())

    def judge(self, name: str, lasted: bool) -> Judgement:
        members = self.cluster.members(name).values()
        return Judgement(
            "suspected",
            f"PodGroup {job_name_of(name)} has no status, though the scheduler has already handled its pods."
            " Its status writes may be getting lost.",
            f"Run {needs.REQUEST_BODIES.command}. If it shows a status, {_REPAIR}",
            [self.cluster.groups[name].position, *(task.position for task in members)],
            [_CAUSE],
        )

    def findings(self, now: Instant) -> Iterator[Finding]:
        for name, drops in self._drops.items():
            since, until = drops.first.occurred_at, drops.last.occurred_at
            yield self.finding(subject("podgroup", name), self._seen(name, drops), since, until, len(drops.positions))
        if not self._drops and not self._stores_phases:
            yield from super().findings(now)

    def _seen(self, name: str, drops: _Drops) -> Judgement:
        details, evidence = [_CAUSE], list(drops.positions)
        if name in self._announced_ready and _is_unschedulable(drops.last.sent) and drops.last.sent.phase != "Running":
            details.insert(0, 'The group was unschedulable, yet its Events announced "pod group is ready".')
            evidence.append(self._announced_ready[name])
        return Judgement(
            "defect",
            f"The API server accepted {counted(len(drops.positions), 'status write')} for PodGroup"
            f" {job_name_of(name)} without storing {'them' if len(drops.positions) > 1 else 'it'}:"
            f" the scheduler sent {_gist(drops.last.sent)},"
            f" and {_gist(drops.last.stored)} was stored.",
            capitalised(_REPAIR),
            evidence,
            details,
        )

    def lacks(self) -> Need | None:
        return None if self._drops or self._stores_phases else needs.REQUEST_BODIES


def _is_unschedulable(status: PodGroupStatus) -> bool:
    return any(condition.type == "Unschedulable" and condition.status == "True" for condition in status.conditions)


def _gist(status: PodGroupStatus) -> str:
    phase = f"phase {status.phase}" if status.phase else "no phase"
    return f"{phase} with condition Unschedulable" if _is_unschedulable(status) else phase
