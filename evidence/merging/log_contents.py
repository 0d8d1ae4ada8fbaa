"""What the log already holds, which new evidence is weighed against."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished, RoomStated, WaitStated
from lahar.domain.events.leadership import MarkedHypothetical
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.volcano import ErrorReported, ReleaseIdentified, SchedulerPanicked, SessionOpened
from lahar.domain.events.workload import WorkloadShown
from lahar.domain.instants import Instant
from lahar.domain.workloads import WorkloadSpec
from lahar.evidence.formats.klog_cycles import about_scheduler
from lahar.evidence.observations import Observation
from lahar.evidence.releases import Clue

_MOST_FILES = 200


class ChangesThePast(LaharError):
    """New evidence shows a change from before the log's head, where nothing can be added."""

    def __init__(self, source: str, what: str) -> None:
        super().__init__(f"{source}: {what}")
        self.source, self.what = source, what


@dataclass
class LogContents:
    head: Instant | None = None
    """The log time, or None for an empty log."""
    is_dated: bool = False
    is_hypothetical: bool = False
    latest_version: int = 0
    coverage: Coverage = field(default_factory=Coverage)
    policies: list[PolicyChanged] = field(default_factory=list)
    releases: list[ReleaseIdentified] = field(default_factory=list)
    workloads: dict[tuple[str, str], WorkloadSpec] = field(default_factory=dict)
    files: dict[str, None] = field(default_factory=dict)
    """The base names that it was read from."""

    @property
    def release(self) -> Clue | None:
        return next((Clue(event.earliest, event.latest, event.clue) for event in self.releases[-1:]), None)


def stage_logged(events: Iterable[Event], stage: Callable[[Observation], None]) -> LogContents:
    logged = LogContents()
    for event in events:
        logged.head = max(logged.head or 0, event.occurred_at)
        logged.is_dated |= event.precision != "assumed"
        logged.is_hypothetical |= isinstance(event, MarkedHypothetical)
        logged.latest_version = max(logged.latest_version, event.resource_version or 0)
        if len(logged.files) < _MOST_FILES:
            logged.files.update(dict.fromkeys(source.rpartition(":")[0] for source in event.sources))
        if event.kind not in ("evidence", "policy", "scheduler", "workload"):
            stage(
                Observation(event.kind, event.name, "event", "log", "", event.occurred_at, uid=event.uid, detail=event)
            )
        elif isinstance(event, SessionOpened | SchedulerPanicked | ErrorReported):
            stage(about_scheduler(event, "log"))
        elif isinstance(event, CoverageEstablished | RoomStated | WaitStated):
            event.apply(logged.coverage)
        elif isinstance(event, WorkloadShown):
            logged.workloads[event.spec.kind, event.name] = event.spec
        elif isinstance(event, PolicyChanged):
            logged.policies.append(event)
        elif isinstance(event, ReleaseIdentified):
            logged.releases.append(event)
    return logged
