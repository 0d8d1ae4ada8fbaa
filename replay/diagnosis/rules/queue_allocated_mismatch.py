"""A queue's `status.allocated` is not what its pods add up to.

Quiet for a report that trails a busy queue, sums as older releases make them, and what Volcano derives from claims.
"""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.queue import QueueAllocationReported, QueueEvent
from lahar.domain.events.writes import StatusWriteRejected
from lahar.domain.instants import Instant
from lahar.domain.invariants import allocation_gap
from lahar.domain.resources import Resources, largest, minus, total
from lahar.domain.units import by_importance, counted, describe_amount, figure, listed, some_of, times
from lahar.projections.totals import Touched
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Judgement
from lahar.replay.diagnosis.rule import Interval, StateRule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.faults import known_faults

_FAULT = known_faults()["partial-allocated"]
_SHARDED = f"Likely cause: {_FAULT.describe()}."
_HARMLESS = "Scheduling never reads this field, but dashboards and autoscalers may."


class _AllocationWrite(NamedTuple):
    writer: str | None
    allocated: Resources
    position: int


@dataclass(slots=True)
class _QueueSums:
    """One queue's recent past."""

    sums: list[Resources] = field(default_factory=list)
    """Each figure that some release of Volcano would rightly report now. The first is the queue's own."""
    superseded: deque[tuple[Instant, list[Resources]]] = field(default_factory=deque)
    """Earlier sums that no write has caught up with yet, and when they ceased to be right."""
    wrong_writes: list[_AllocationWrite] = field(default_factory=list)
    """Since the sums last changed."""


class _Mismatch(NamedTuple):
    held: Resources
    pods: int
    writes: list[_AllocationWrite]
    """The list in `_QueueSums`, which goes on growing while the queue's pods stay the same."""
    standing: _AllocationWrite
    refused: int
    """How many later writes the API server had refused."""


class QueueAllocatedMismatch(StateRule):
    name = "queue-allocated-mismatch"
    kind = "queue"
    rank = 110
    purpose = "A queue's `status.allocated` is not the sum of its pods"
    requires = (needs.snapshot_of("queue"),)
    verdicts = ("defect", "suspected")
    fix = "Run one scheduler replica"
    hears = (QueueEvent, StatusWriteRejected)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._recent: dict[str, _QueueSums] = {}
        self._last_writes: dict[str, _AllocationWrite] = {}
        self._unread: list[tuple[str, _AllocationWrite]] = []
        self._refusals: Counter[str] = Counter()
        self._mismatches: dict[str, _Mismatch] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, QueueAllocationReported):
            self._last_writes[event.name] = write = _AllocationWrite(event.actor, event.allocated, position)
            self._unread.append((event.name, write))
            del self._refusals[event.name]
        elif isinstance(event, StatusWriteRejected):
            if event.about == "queue" and event.by_scheduler:
                self._refusals[event.name] += 1
        elif event.effect == "delete":
            self._recent.pop(event.name, None)

    def affected(self, touched: Touched) -> Iterable[str]:
        return self.scene.with_ancestors(touched.queues)

    def review(self, touched: Touched, until: Instant) -> None:
        if touched.queues or touched.everything:
            for name in self.cluster.queues if touched.everything else self.affected(touched):
                self._update_sums(name)
            for name, write in self._unread:
                self._read(name, write)
            self._unread.clear()
        super().review(touched, until)

    def _update_sums(self, name: str) -> None:
        ledger, recent = self.scene.ledger, self._recent.setdefault(name, _QueueSums())
        family = self.scene.family_of(name)
        sums: list[Resources] = [+ledger.allocated[name], +ledger.running[name]]
        if len(family) > 1:
            sums.append(total(+ledger.allocated[queue] for queue in family))
        if sums != recent.sums:
            recent.superseded.append((self.cluster.now, recent.sums))
            while recent.superseded[0][0] < self.cluster.now - self.scene.grace:
                recent.superseded.popleft()
            recent.sums, recent.wrong_writes = sums, []

    def _read(self, name: str, write: _AllocationWrite) -> None:
        """In a busy queue the report always trails the pods. One that was right a moment ago is no mismatch."""
        recent = self._recent.setdefault(name, _QueueSums())
        if _is_among(write.allocated, recent.sums):
            recent.superseded.clear()
            return
        for age, (ended, sums) in enumerate(recent.superseded):
            if ended >= self.cluster.now - self.scene.grace and _is_among(write.allocated, sums):
                recent.superseded = deque(list(recent.superseded)[age + 1 :])
                self.end(name)
                return
        recent.wrong_writes.append(write)

    def holds(self, name: str) -> bool:
        reported, recent = self.cluster.queues[name].reported.allocated, self._recent[name]
        if reported is None or not self.scene.shows("pod"):
            return False
        is_fought_over = len(recent.wrong_writes) > 1
        if not is_fought_over and _is_among(reported, recent.sums):
            return False
        wrong = recent.wrong_writes[-1].allocated if is_fought_over else reported
        return self._could_see_all(name) or all(_is_below(wrong, held) for held in recent.sums)

    def _could_see_all(self, name: str) -> bool:
        """More pods would only raise the sum, so a partial list proves a report too low and never too high."""
        return self.scene.may_show_all_pods_of("queue", name)

    def judge(self, name: str, lasted: bool) -> Judgement | None:
        recent = self._recent[name]
        if self._may_be_counted_otherwise(name, [*recent.wrong_writes, self._last_writes[name]]):
            return None
        is_too_low = _is_below(self._last_writes[name].allocated, recent.sums[0])
        lasted = lasted and (is_too_low or self.scene.shows_all_pods_of("queue", name))
        family = self.scene.family_of(name)
        held = recent.sums[-1] if len(family) > 1 else recent.sums[0]
        mismatch = _Mismatch(
            held, held.get("pods", 0), recent.wrong_writes, self._last_writes[name], self._refusals[name]
        )
        if lasted and len(mismatch.writes) >= len(self._mismatches.get(name, mismatch).writes):
            self._mismatches[name] = mismatch
        return _worded(name, mismatch, lasted)

    def _may_be_counted_otherwise(self, name: str, writes: list[_AllocationWrite]) -> bool:
        """Sidecars, overhead, pod-level requests and resizes came to count one by one, the last of them in 1.15."""
        if self.scene.last_cycle or not self.scene.release.may_be(None, "1.15"):
            return False
        family, margin = set(self.scene.family_of(name)), Counter[str]()
        for task in self.cluster.tasks.values():
            if (
                task.spec
                and (parts := task.spec.resources)
                and task.is_allocated
                and self.cluster.queue_of(task) in family
            ):
                containers = total(each.requests for each in parts.containers)
                plain = largest((containers, *(each.requests for each in parts.init_containers)))
                margin.update({resource: abs(gap) for resource, gap in allocation_gap(plain, task.request).items()})

        def is_near(reported: Resources, held: Resources) -> bool:
            return all(abs(gap) <= margin[resource] for resource, gap in allocation_gap(reported, held).items())

        sums = self._recent[name].sums
        return bool(margin) and all(any(is_near(write.allocated, held) for held in sums) for write in writes)

    def final_judgement(self, interval: Interval, judgement: Judgement) -> Judgement:
        mismatch = self._mismatches.get(interval.name)
        return _worded(interval.name, mismatch, lasted=True) if mismatch else judgement


def _is_among(reported: Resources, sums: list[Resources]) -> bool:
    return any(not allocation_gap(reported, held) for held in sums)


def _is_below(reported: Resources, held: Resources) -> bool:
    return any(gap < 0 for gap in allocation_gap(reported, held).values())


def _worded(name: str, mismatch: _Mismatch, lasted: bool) -> Judgement:
    writes = mismatch.writes or [mismatch.standing]
    gaps = [resource for write in writes for resource in allocation_gap(write.allocated, mismatch.held)]
    resource = min(gaps or minus(mismatch.held, {}) or ["cpu"], key=by_importance)
    figures = [figure(resource, n) for n in sorted({write.allocated.get(resource, 0) for write in writes})]
    holds = f"Queue {name} holds {describe_amount(resource, mismatch.held.get(resource, 0))}"
    holds += f" in {counted(mismatch.pods, 'pod')}"
    writers = sorted({write.writer for write in writes if write.writer})
    evidence = [write.position for write in writes]
    if not lasted:
        return Judgement(
            "suspected",
            f"{holds}, but its status reports {listed(figures, 'or')}.",
            "The status may only be a moment behind. Read the queue and the pods of all namespaces again:"
            " if they still differ, an audit log of queues/status will show who writes it.",
            evidence,
            [_HARMLESS],
        )
    if len(writers) > 1:
        return Judgement(
            "defect",
            f"{holds}, but {len(writers)} writers kept reporting {listed(figures, 'or')}: {some_of(writers, 5)}.",
            "Run one scheduler replica, or sum the queue's pods instead of reading status.allocated.",
            evidence,
            [_tally(writes, resource), _SHARDED, _HARMLESS],
        )
    if mismatch.refused and len(figures) == 1:
        return Judgement(
            "defect",
            f"{holds}, but its status still reported {figures[0]}:"
            f" the API server had refused the scheduler's last {counted(mismatch.refused, 'correction')}.",
            "End the write conflicts on this queue. Meanwhile, sum its pods instead of reading status.allocated.",
            evidence,
            [_HARMLESS],
        )
    reports = f"kept changing between {listed(figures)}" if len(figures) > 1 else f"reported {figures[0]}"
    return Judgement(
        "defect",
        f"{holds}, but its status {reports}" + (f" (written by {writers[0]})." if writers else "."),
        "Check that exactly one scheduler is running and that it may update queues/status."
        " Meanwhile, sum the queue's pods instead of reading status.allocated.",
        evidence,
        [_SHARDED, _HARMLESS] if len(figures) > 1 else [_HARMLESS],
    )


def _tally(writes: list[_AllocationWrite], resource: str) -> str:
    counts = Counter((write.writer, write.allocated.get(resource, 0)) for write in writes if write.writer)
    clauses = [f"{who} wrote {figure(resource, amount)} ({times(n)})" for (who, amount), n in sorted(counts.items())]
    return f"While its pods stayed the same, {some_of(clauses, 5)}."
