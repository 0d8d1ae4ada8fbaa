"""What the log already holds, which new evidence is weighed against."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.leadership import MarkedHypothetical
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.volcano import ReleaseIdentified, SchedulerPanicked, SessionOpened
from lahar.domain.instants import Instant
from lahar.evidence.formats.klog_cycles import about_scheduler
from lahar.evidence.observations import Observation
from lahar.evidence.releases import Clue

_MOST_FILES = 200


class ChangesThePast(LaharError):
    """New evidence tells of a change from before the log's head, where nothing can be added."""

    def __init__(self, source: str, what: str) -> None:
        super().__init__(f"{source}: {what}")
        self.source, self.what = source, what


@dataclass
class Held:
    head: Instant | None = None
    """The log time, or None for an empty log."""
    is_dated: bool = False
    is_hypothetical: bool = False
    latest_version: int = 0
    coverage: Coverage = field(default_factory=Coverage)
    policies: list[PolicyChanged] = field(default_factory=list)
    releases: list[ReleaseIdentified] = field(default_factory=list)
    files: dict[str, None] = field(default_factory=dict)
    """The base names that it was read from."""

    @property
    def release(self) -> Clue | None:
        return next((Clue(event.earliest, event.latest, event.clue) for event in self.releases[-1:]), None)


def stage_held(events: Iterable[Event], stage: Callable[[Observation], None]) -> Held:
    held = Held()
    for event in events:
        held.head = max(held.head or 0, event.occurred_at)
        held.is_dated |= event.precision != "assumed"
        held.is_hypothetical |= isinstance(event, MarkedHypothetical)
        held.latest_version = max(held.latest_version, event.resource_version or 0)
        if len(held.files) < _MOST_FILES:
            held.files.update(dict.fromkeys(source.rpartition(":")[0] for source in event.sources))
        if event.kind not in ("evidence", "policy", "scheduler"):
            stage(
                Observation(event.kind, event.name, "event", "log", "", event.occurred_at, uid=event.uid, detail=event)
            )
        elif isinstance(event, SessionOpened | SchedulerPanicked):
            stage(about_scheduler(event, "log"))
        elif isinstance(event, CoverageEstablished):
            event.apply(held.coverage)
        elif isinstance(event, PolicyChanged):
            held.policies.append(event)
        elif isinstance(event, ReleaseIdentified):
            held.releases.append(event)
    return held
