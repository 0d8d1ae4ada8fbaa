"""Every eviction by a scheduler, with its beneficiary where that is known."""

from typing import Literal

from pydantic import Field

from lahar.domain.instants import parse_instant
from lahar.projections.history import EvictionRow
from lahar.replay.answer import Answer, Time
from lahar.replay.recording import Recording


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


def evictions(recording: Recording) -> list[Eviction]:
    return [_as_logged(row) for row in recording.eviction_rows()]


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
