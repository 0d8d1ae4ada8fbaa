"""Status writes that fail, and go on failing.

Quiet for conflicts between successes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from lahar.domain.events.base import Event
from lahar.domain.events.job import JobDeleted, JobStatusWritten
from lahar.domain.events.podgroup import PodGroupDeleted, PodGroupStatusDropped, PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported, QueueDeleted, QueueStateChanged
from lahar.domain.events.task import TaskBound, TaskConditionWritten, TaskDeleted, TaskEvicted, TaskNominated
from lahar.domain.events.volcano import SessionOpened
from lahar.domain.events.writes import RejectionCause, StatusWriteAccepted, StatusWriteRejected
from lahar.domain.identity import Kind, subject
from lahar.domain.instants import MINUTE, SECOND, Instant, format_duration
from lahar.domain.units import counted
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.faults import known_faults

_FEWEST_CONFLICTS = 3
_LONGEST_CYCLE = 5 * SECOND
_LONGEST_PAUSE = 2 * MINUTE

_SETTLING = (
    *(StatusWriteAccepted, PodGroupStatusWritten, PodGroupStatusDropped, QueueAllocationReported, QueueStateChanged),
    *(JobStatusWritten, TaskConditionWritten, TaskNominated, TaskBound, TaskEvicted),
    *(PodGroupDeleted, QueueDeleted, JobDeleted, TaskDeleted),
)
_CAUSES: dict[RejectionCause, tuple[str, str]] = {
    "conflict": (
        "the writer's copy was out of date",
        "Find the other writer of this object in the audit log, and leave one owner for its status."
        " If there is none, restart the writer, since its cache is stale.",
    ),
    "invalid": (
        "the API server found the status invalid",
        "Install the CRDs that belong to the writer's release: retrying cannot help.",
    ),
    "forbidden": (
        "the writer is not allowed to",
        "Give the writer's service account the right to update this status: retrying cannot help.",
    ),
    "other": ("the API server failed", "Check the API server's health and any admission webhook for this kind."),
}


@dataclass(slots=True)
class _FailedWrites:
    """One writer's failures on one object, with no success between them."""

    failures: list[StatusWriteRejected] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    settled_at: Instant | None = None
    cycle: int = 0
    """The writer's, at the last failure."""
    sees_successes: bool = False
    """Whether the evidence would have shown one between the failures."""

    @property
    def span(self) -> int:
        return self.failures[-1].occurred_at - self.failures[0].occurred_at

    @property
    def cause(self) -> RejectionCause:
        return Counter(failure.cause for failure in self.failures).most_common(1)[0][0]


class WriteConflicts(Rule):
    name = "write-conflicts"
    rank = 130
    purpose = "Status writes keep failing"
    requires = (needs.SCHEDULER_LOG,)
    verdicts = ("defect", "suspected")
    fix = "Leave one writer, or repair the CRD or role"
    hears = (StatusWriteRejected, SessionOpened, *_SETTLING)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._open: dict[str, dict[str | None, _FailedWrites]] = {}
        self._cycles: Counter[str | None] = Counter()
        self._closed: dict[str, list[_FailedWrites]] = {}
        self._is_timed: dict[Kind, bool] = {}
        """By the latest write of each kind. A saved watch shows that writes succeeded, and not when."""

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, StatusWriteRejected):
            if event.cause in _CAUSES:
                self._fail(event, position)
        elif isinstance(event, SessionOpened):
            self._cycles[event.actor] += 1
        else:
            self._is_timed[event.kind] = event.precision == "exact"
            if self._open:
                self._settle(event)

    def _settle(self, event: Event) -> None:
        about = subject(event.kind, event.name)
        for writer in list(self._open.get(about, ())):
            if event.effect == "delete" or None in (writer, event.actor) or writer == event.actor:
                self._close(about, writer, event.occurred_at)

    def _fail(self, event: StatusWriteRejected, position: int) -> None:
        about = subject(event.about, event.name)
        run = self._open.get(about, {}).get(event.actor)
        if run and run.cause in ("conflict", "other") and self._has_paused(run, event):
            self._close(about, event.actor, run.failures[-1].occurred_at)
        run = self._open.setdefault(about, {}).setdefault(event.actor, _FailedWrites())
        run.failures.append(event)
        run.positions.append(position)
        run.cycle, run.sees_successes = self._cycles[event.actor], self._sees_successes(event)

    def _has_paused(self, run: _FailedWrites, failure: StatusWriteRejected) -> bool:
        """A scheduler retries in every cycle. Where successes are not logged, a cycle without a failure was one."""
        pause = failure.occurred_at - run.failures[-1].occurred_at
        if self._sees_successes(failure):
            return pause > _LONGEST_PAUSE
        return self._cycles[failure.actor] > run.cycle + 1 if run.cycle else pause > _LONGEST_CYCLE

    def _close(self, about: str, writer: str | None, at: Instant) -> None:
        run = self._open[about].pop(writer)
        run.settled_at = at
        if not self._open[about]:
            del self._open[about]
        if self._is_stuck(run):
            self._closed.setdefault(about, []).append(run)

    def _is_stuck(self, run: _FailedWrites) -> bool:
        """A conflict or two is routine. A write that is invalid or forbidden will fail again, so one is enough."""
        if run.cause in ("invalid", "forbidden") and run.settled_at is None:
            return True
        return len(run.failures) >= _FEWEST_CONFLICTS and run.span >= self.scene.grace

    def _sees_successes(self, failure: StatusWriteRejected) -> bool:
        return self.scene.follows(failure.about) and self._is_timed.get(failure.about, True)

    def findings(self, now: Instant) -> Iterator[Finding]:
        for about in {**self._closed, **self._open}:
            runs = [*self._closed.get(about, ()), *filter(self._is_stuck, self._open.get(about, {}).values())]
            if runs:
                failures = [failure.occurred_at for run in runs for failure in run.failures]
                worst = max(runs, key=lambda run: len(run.failures))
                yield self.finding(about, self._judge(about, worst), min(failures), max(failures), len(failures))

    def _judge(self, about: str, run: _FailedWrites) -> Judgement:
        last = run.failures[-1]
        because, remedy = _CAUSES[run.cause]
        is_proven = run.cause in ("invalid", "forbidden") or run.sees_successes
        by = f" by {last.actor}" if last.actor else ""
        span = f"{' in a row' * is_proven} over {format_duration(run.span)}" if run.span else ""
        summary = f"{counted(len(run.failures), 'status write')} to {job_name_of(about)}{by} failed{span}: {because}."
        details = [f"The API server said: {last.message}"] if last.message else []
        fault = known_faults()["queue-status-contested"]
        if last.about == "queue" and run.cause == "conflict" and fault.may_affect(self.scene.release):
            details.append(f"Possible cause: {fault.describe()}.")
            if fault.affects(self.scene.release):
                remedy = fault.remedy(self.scene.release)
        if is_proven:
            return Judgement("defect", summary, remedy, run.positions, details)
        doubt = "An audit log would show whether writes succeeded in between, which the scheduler does not log."
        return Judgement("suspected", summary, f"{doubt} {remedy}", run.positions, details)

    def lacks(self) -> Need | None:
        return None if self._open or self._closed else super().lacks()
