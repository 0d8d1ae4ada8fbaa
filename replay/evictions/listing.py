"""Every eviction by a scheduler, with its beneficiary where the log names one or the evidence leaves no doubt."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from pydantic import Field

from lahar.domain.instants import parse_instant
from lahar.projections.history import EvictionRow
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.cycles import LONGEST_CYCLE, QUIET, EvictingCycle, ObservedCycle, split_cycles
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.evictions.inference import BeneficiaryFinder, Grounds, Inference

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
        self._cycles: dict[int, EvictingCycle] = {}

    @cached_property
    def rows(self) -> list[EvictionRow]:
        return self._recording.eviction_rows()

    def row_of(self, uid: str) -> EvictionRow | None:
        return self._by_uid.get(uid)

    def cycle_of(self, position: int) -> EvictingCycle:
        """The log is split into cycles only from the start of the burst of evictions that this one is in."""
        if position not in self._cycles:
            burst = self._bursts[bisect_right(self._bursts, position, key=lambda rows: rows[0].position) - 1]
            for part in split_cycles(self._recording.entries(burst[0].position - 1)):
                if isinstance(part, ObservedCycle):
                    self._keep(part, burst)
                    if part.entries[-1].position >= burst[-1].position:
                        break
        return self._cycles[position]

    def _keep(self, cycle: ObservedCycle, burst: list[EvictionRow]) -> None:
        if rows := [row for row in burst if cycle.before < row.position <= cycle.entries[-1].position]:
            evicting = EvictingCycle(cycle.entries[rows[0].position - cycle.before - 1 :], rows)
            self._cycles |= dict.fromkeys((row.position for row in rows), evicting)

    def resolve_all(self, rows: Iterable[EvictionRow]) -> list[Eviction]:
        """In log order, this takes one pass."""
        return [self.resolve(row) for row in rows]

    def resolve(self, row: EvictionRow) -> Eviction:
        if row.beneficiary:
            return _as_logged(row)
        if row.position not in self._known:
            cycle = self.cycle_of(row.position)
            finder = BeneficiaryFinder(self._replayer, cycle)
            for other in cycle.rows:
                if not other.beneficiary:
                    self._known[other.position] = _inferred(other, finder.infer(other))
        return self._known[row.position]

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self._recording)

    @cached_property
    def _by_uid(self) -> dict[str, EvictionRow]:
        return {row.uid: row for row in self.rows}

    @cached_property
    def _bursts(self) -> list[list[EvictionRow]]:
        bursts: list[list[EvictionRow]] = []
        first = last = 0
        for row in self.rows:
            at = parse_instant(row.at)
            if not bursts or at - last > QUIET or at - first > LONGEST_CYCLE:
                bursts.append([])
                first = at
            bursts[-1].append(row)
            last = at
        return bursts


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
