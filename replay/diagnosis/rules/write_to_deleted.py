"""The scheduler wrote to a PodGroup that was gone.

Quiet for version conflicts.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import PodGroupStatusDecided
from lahar.domain.events.podgroup import PodGroupDeleted
from lahar.domain.events.writes import StatusWriteRejected
from lahar.domain.identity import subject
from lahar.domain.instants import Instant, format_duration
from lahar.domain.invariants import writes_to_live_uid
from lahar.domain.units import times
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.faults import known_faults

_FAULT = known_faults()["write-to-deleted"]


class _StaleWrite(NamedTuple):
    event: Event
    position: int


class WriteToDeleted(Rule):
    name = "write-to-deleted"
    rank = 140
    purpose = "The scheduler wrote to a deleted PodGroup"
    requires = (needs.SCHEDULER_LOG,)
    verdicts = ("defect",)
    fix = "None needed"
    hears = (StatusWriteRejected, PodGroupStatusDecided, PodGroupDeleted)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._writes: dict[str, list[_StaleWrite]] = {}
        self._deletions: dict[str, tuple[Instant, int]] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, PodGroupDeleted):
            if event.precision == "exact":
                self._deletions[event.uid] = event.occurred_at, position
        elif self._misses(event):
            self._writes.setdefault(event.name, []).append(_StaleWrite(event, position))

    def _misses(self, event: Event) -> bool:
        if isinstance(event, StatusWriteRejected):
            return event.about == "podgroup" and event.by_scheduler and event.cause in ("deleted", "recreated")
        return writes_to_live_uid(self.cluster, event) is not None

    def findings(self, now: Instant) -> Iterator[Finding]:
        for name, writes in self._writes.items():
            since, until = writes[0].event.occurred_at, writes[-1].event.occurred_at
            yield self.finding(subject("podgroup", name), self._judge(name, writes), since, until, len(writes))

    def _judge(self, name: str, writes: list[_StaleWrite]) -> Judgement:
        first = writes[0].event
        evidence = [write.position for write in writes]
        when = "after it had been deleted"
        if deletion := self._deletions.get(first.uid):
            evidence.append(deletion[1])
            if first.occurred_at - deletion[0] >= 100_000:
                when = f"{format_duration(first.occurred_at - deletion[0])} {when}"
        if isinstance(first, StatusWriteRejected) and first.cause == "recreated":
            when += " and created again under the same name"
        repeats = f", {times(len(writes))} in all" if len(writes) > 1 else ""
        return Judgement(
            "defect",
            f"The scheduler wrote the status of PodGroup {job_name_of(name)} {when}{repeats}. No decision was harmed.",
            f"Nothing needs repair. {_FAULT.remedy()}",
            evidence,
            [] if self.scene.last_cycle else [f"Cause: {_FAULT.describe()}."],
        )

    def lacks(self) -> Need | None:
        return None if self._writes else super().lacks()
