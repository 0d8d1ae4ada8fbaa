"""A component of Volcano, the API server or a kubelet said what went wrong.

Quiet for errors whose meaning Lahar does not know, which `lahar events scheduler` lists.
"""

from collections.abc import Iterator

from lahar.domain.events.base import Event
from lahar.domain.events.volcano import ErrorReported, SchedulerPanicked, SessionOpened
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.error_meanings import explain_crash, explain_error
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene

_HALTING = ("api-missing", "api-forbidden")
_WENT_ON = "The scheduler ran cycles after this, so it was not held up itself."


class ReportedError(Rule):
    name = "reported-error"
    rank = 8
    purpose = "The scheduler, a controller, the webhook or a kubelet reported an error, or crashed"
    requires = (needs.SCHEDULER_LOG,)
    fix = "The one for that error"
    hears = (ErrorReported, SchedulerPanicked, SessionOpened)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._heard: dict[tuple[str, ...], list[tuple[Event, Judgement, int]]] = {}
        self._last_cycle: Instant = 0

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, SessionOpened):
            self._last_cycle = event.occurred_at
        elif isinstance(event, ErrorReported) and (judgement := explain_error(event)):
            self._heard.setdefault((event.code, judgement.remedy), []).append((event, judgement, position))
        elif isinstance(event, SchedulerPanicked) and (judgement := explain_crash(event)):
            self._heard.setdefault((judgement.summary,), []).append((event, judgement, position))

    def findings(self, now: Instant) -> Iterator[Finding]:
        for heard in self._heard.values():
            (first, judgement, _), last = heard[0], heard[-1][0]
            subjects = list(dict.fromkeys(_subject(event) for event, _, _ in heard))
            whole = judgement._replace(evidence=[position for _, _, position in heard], related=subjects[1:])
            if isinstance(first, ErrorReported) and first.code in _HALTING and self._last_cycle > first.occurred_at:
                whole = whole._replace(verdict="suspected", details=[*whole.details, _WENT_ON])
            yield self.finding(subjects[0], whole, first.occurred_at, last.occurred_at, len(subjects))

    def lacks(self) -> Need | None:
        return None if self._heard else super().lacks()


def _subject(event: Event) -> str:
    if isinstance(event, ErrorReported) and event.about:
        return subject(event.about, event.object_name)
    return subject(event.kind, event.name)
