"""The evidence meets the trigger of a fault in Volcano's catalogue, and the release may have that fault.

Errors and evictions count whenever they happened. Objects and waits are judged as they are at the end.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskEvicted
from lahar.domain.events.volcano import ErrorReported
from lahar.domain.events.writes import StatusWriteRejected
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.units import capitalised
from lahar.projections.totals import Touched
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.faults import FaultMatch
from lahar.replay.faults.eviction_triggers import Displacement
from lahar.replay.faults.matching import ERRORS, FaultFinder, words_of


class _Sighting(NamedTuple):
    subject: str
    match: FaultMatch
    at: Instant | None
    """None for what holds at the end."""


class KnownFault(Rule):
    name = "known-fault"
    rank = 5
    purpose = "The evidence meets the trigger of a fault that `lahar faults` lists"
    requires = (needs.RELEASE,)
    verdicts = ("defect", "suspected")
    fix = "Upgrade, or take the way round"
    hears = (*ERRORS, StatusWriteRejected, TaskEvicted)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._errors: dict[object, tuple[Event, int]] = {}
        self._recent: list[tuple[Displacement, int]] = []
        self._evictions: list[_Sighting] = []

    def hear(self, event: Event, position: int) -> None:
        if not isinstance(event, TaskEvicted):
            if not isinstance(event, StatusWriteRejected) or event.cause in ("invalid", "forbidden", "other"):
                self._errors[words_of(event)] = event, position
        elif (victim := self.cluster.tasks.get(event.name)) and not self.scene.last_cycle:
            winner = self.cluster.tasks.get(event.beneficiary or "")
            case = Displacement(self.cluster, event, victim.copy(), winner.spec if winner else None)
            self._recent.append((case, position))

    def review(self, touched: Touched, until: Instant) -> None:
        if self._recent and until - self._recent[0][0].event.occurred_at >= self.scene.grace:
            self._evictions += self._in_recent_evictions(FaultFinder(self.scene.replayer))
            self._recent.clear()

    def findings(self, now: Instant) -> Iterator[Finding]:
        by_fault: dict[str, list[_Sighting]] = {}
        for sighting in self._sightings(FaultFinder(self.scene.replayer)):
            by_fault.setdefault(sighting.match.name, []).append(sighting)
        for sightings in by_fault.values():
            times = [now if each.at is None else each.at for each in sightings]
            subjects = list(dict.fromkeys(each.subject for each in sightings))
            judgement = _judge([each.match for each in sightings])._replace(related=subjects[1:])
            is_ongoing = any(each.at is None for each in sightings)
            yield self.finding(subjects[0], judgement, min(times), max(times), len(subjects), is_ongoing)

    def _sightings(self, finder: FaultFinder) -> Iterator[_Sighting]:
        yield from (_Sighting(about, match, None) for about, match in finder.in_state())
        for event, position in self._errors.values():
            if not self._is_outdated(event, position) and (match := finder.in_message(*words_of(event), position)):
                yield _Sighting(subject(event.kind, event.name), match, event.occurred_at)
        yield from self._evictions
        yield from self._in_recent_evictions(finder)
        for wait in self.scene.waits:
            if match := wait.details.fault:
                seen = f"{job_name_of(wait.subject.partition('/')[2])} waits: {match.seen}"
                yield _Sighting(wait.subject, match.model_copy(update={"seen": seen}), None)

    def _is_outdated(self, error: Event, position: int) -> bool:
        """A refused write did no harm if a history shows that a later one went through."""
        kind, name = (error.about, error.object_name) if isinstance(error, ErrorReported) else (error.kind, error.name)
        if kind is None or not (self.scene.follows(kind) or isinstance(error, StatusWriteRejected)):
            return False
        about = self.cluster.objects(kind).get(name)
        return about.position > position if about else isinstance(error, StatusWriteRejected) and self.scene.shows(kind)

    def _in_recent_evictions(self, finder: FaultFinder) -> Iterator[_Sighting]:
        for case, position in self._recent:
            for match in finder.in_eviction(case, position):
                yield _Sighting(subject("pod", case.victim.name), match, case.event.occurred_at)


def _judge(matches: list[FaultMatch]) -> Judgement:
    first = matches[0].model_copy(update={"is_certain": any(each.is_certain for each in matches)})
    ask = "" if first.is_certain else "See whether this ends it. "
    if first.needs_release:
        ask = "Check that you run such a release, and give it with --volcano-version. "
    is_name = "/" in first.seen.partition(" ")[0] or "." in first.seen.partition(" ")[0]
    return Judgement(
        "defect" if first.is_certain else "suspected",
        f"{first.seen if is_name else capitalised(first.seen)}. {first.describe()}.",
        ask + first.remedy,
        [position for each in matches for position in each.evidence],
        first.fault.links,
    )
