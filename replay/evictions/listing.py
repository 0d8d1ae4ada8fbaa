"""Every eviction by a scheduler, with its beneficiary where the log names one or the evidence leaves no doubt."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from pydantic import Field

from lahar.domain.instants import parse_instant
from lahar.projections.history import EvictionRow
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.cycles import EvictingCycle, evicting_cycles
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.evictions.inference import Grounds, Inference, Inquiry

MOST_CANDIDATES = 20


class Eviction(Answer):
    position: int
    at: Time
    pod: str
    uid: str
    podgroup: str | None
    queue: str | None
    node: str | None
    action: str | None
    for_pod: str | None = Field(serialization_alias="for")
    for_podgroup: str | None
    basis: Literal["decided", "observed", "inferred", "unknown"]
    """Of the link to the beneficiary."""
    grounds: Grounds | None = None
    """Of an inference."""
    candidates: tuple[str, ...] = ()
    """When `for` is null, the pods that it may have been for."""
    more_candidates: int = 0
    evidence: tuple[int, ...] = ()
    """Log positions that an inference rests on."""

    @property
    def beneficiaries(self) -> tuple[str, ...]:
        """The beneficiary, or when only its job is clear, the pods of it that it may be."""
        return (self.for_pod,) if self.for_pod else self.candidates if self.for_podgroup else ()


def evictions(recording: Recording) -> list[Eviction]:
    index = EvictionIndex(recording)
    return index.resolve_all(index.rows)


class EvictionIndex:
    """A log's evictions. The cluster is rebuilt only for those that are asked about and have no named beneficiary."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._known: dict[int, Eviction] = {}

    @cached_property
    def rows(self) -> list[EvictionRow]:
        return self._recording.eviction_rows()

    def row_of(self, uid: str) -> EvictionRow | None:
        return self._by_uid.get(uid)

    def cycle_of(self, position: int) -> EvictingCycle:
        together = self._cycles[bisect_right(self._cycles, position, key=lambda rows: rows[0].position) - 1]
        return EvictingCycle(self._recording, together)

    def resolve_all(self, rows: Iterable[EvictionRow]) -> list[Eviction]:
        """In log order, this takes one pass."""
        return [self.resolve(row) for row in rows]

    def resolve(self, row: EvictionRow) -> Eviction:
        if row.beneficiary:
            return _as_logged(row)
        if row.position not in self._known:
            cycle = self.cycle_of(row.position)
            inquiry = Inquiry(self._replayer, cycle)
            for other in cycle.rows:
                if not other.beneficiary:
                    self._known[other.position] = _inferred(other, inquiry.infer(other))
        return self._known[row.position]

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self._recording)

    @cached_property
    def _by_uid(self) -> dict[str, EvictionRow]:
        return {row.uid: row for row in self.rows}

    @cached_property
    def _cycles(self) -> list[list[EvictionRow]]:
        return list(evicting_cycles(self.rows))


def _as_logged(row: EvictionRow) -> Eviction:
    return Eviction(
        position=row.position,
        at=parse_instant(row.at),
        pod=row.pod,
        uid=row.uid,
        podgroup=row.podgroup,
        queue=row.queue,
        node=row.node,
        action=row.action,
        for_pod=row.beneficiary,
        for_podgroup=row.beneficiary_podgroup,
        basis="unknown" if row.beneficiary is None else "observed" if row.decision is None else "decided",
    )


def _inferred(row: EvictionRow, found: Inference) -> Eviction:
    names = [task.name for task in found.candidates]
    told: dict[str, object] = {"evidence": found.evidence}
    if found.grounds:
        told |= {"basis": "inferred", "grounds": found.grounds, "for_podgroup": found.candidates[0].group}
    if found.grounds and len(names) == 1:
        told |= {"for_pod": names[0]}
    else:
        told |= {"candidates": tuple(names[:MOST_CANDIDATES]), "more_candidates": len(names[MOST_CANDIDATES:])}
    return _as_logged(row).model_copy(update=told)
