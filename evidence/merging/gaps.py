"""Periods in which an audit log or a watch did not follow a kind, although it was running."""

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound
from lahar.domain.identity import Kind
from lahar.domain.instants import MINUTE, Instant
from lahar.evidence.merging.context import MergeContext

STRAIGHT_AFTER = 5 * MINUTE
"""How long after a recording a list may be taken, and still count as its end."""

_NEVER = 2**63


class Gaps:
    def __init__(self, context: MergeContext) -> None:
        self._survey, self._clock, _ = context
        self.opaque_until: dict[Kind, Instant] = {}
        """The last time at which some object of a kind was known by its name alone."""
        self._last_unshown_bind = 0

    def note(self, changes: list[Event]) -> None:
        """Takes the events of one name."""
        opaque, until = None, 0
        for event in changes:
            if event.effect == "create":
                is_opaque = getattr(event, "spec", True) is None and self._is_in_the_audit_log(event.uid, changes)
                opaque = event.uid if is_opaque else None
            elif opaque == event.uid and (event.effect == "delete" or getattr(event, "spec", None)):
                opaque, until = None, event.occurred_at
            elif isinstance(event, TaskBound) and event.resource_version is None:
                self._last_unshown_bind = max(self._last_unshown_bind, event.occurred_at)
        if opaque or until:
            kind = changes[0].kind
            self.opaque_until[kind] = max(self.opaque_until.get(kind, 0), _NEVER if opaque else until)

    def _is_in_the_audit_log(self, uid: str, changes: list[Event]) -> bool:
        """Events and the scheduler's log also name objects that were gone before it began."""
        holds = self._survey.audit.holds
        return any(each.uid == uid and each.basis == "observed" and holds(each.occurred_at) for each in changes)

    def followed_until(self) -> dict[Kind, Instant]:
        """For each kind whose recording is known to have ended before the other evidence, when it did."""
        survey, clock = self._survey, self._clock
        ends = dict.fromkeys(clock.tracked, clock.history.last or 0) if clock.ended_early else {}
        # A watch's end is only a lower bound, so a quiet one may have run for as long as the other evidence.
        if (end := survey.audit.last) is not None and (clock.ended_early or end + STRAIGHT_AFTER < clock.end.at):
            ends |= dict.fromkeys(clock.tracked - clock.watched, end)
        # The API server ends each watch at a time of its own.
        for kind in clock.watched - (survey.audited - survey.bodiless):
            reached = max(
                object_file.latest_versions.get(kind, 0)
                for object_file in survey.object_files
                if kind in object_file.watched
            )
            end = max(clock.time_of(reached) or 0, clock.history.first or 0)
            if survey.latest_shown(kind) > reached or (kind == "pod" and self._last_unshown_bind >= end):
                ends[kind] = end
        return ends
