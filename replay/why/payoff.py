"""Whether an eviction paid off: did the pod that it was for get a node?"""

from typing import Literal, NamedTuple

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.events.base import Entry
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskDeletionRequested, TaskEvicted
from lahar.domain.instants import Duration, Instant
from lahar.replay.evictions import Eviction
from lahar.replay.recording import Recording


class Payoff(NamedTuple):
    outcome: Literal["started", "started-elsewhere", "never-started", "still-waiting", "unknown"]
    """never-started: it was deleted without a node. still-waiting: so it stood when the log ended."""
    pod: str | None = None
    """The beneficiary. When only its job is known, the candidate that fared best."""
    uid: str | None = None
    after: Duration | None = None
    """From the eviction to the bind, the deletion or the log's end."""
    started_at: Instant | None = None
    node: str | None = None
    position: int | None = None
    """Of the bind or the deletion."""
    evicted_in_turn: int | None = None
    """The position of the beneficiary's own eviction."""


_BEST_FIRST = ("started", "started-elsewhere", "still-waiting", "never-started", "unknown")


def payoff(recording: Recording, eviction: Eviction) -> Payoff:
    fates = [_fate(recording, eviction, pod) for pod in eviction.heirs]
    return min(fates, key=lambda fate: (_BEST_FIRST.index(fate.outcome), fate.after), default=Payoff("unknown"))


def _fate(recording: Recording, eviction: Eviction, pod: str) -> Payoff:
    history = life_at(recording, pod, eviction.position)
    if not history:
        return Payoff("unknown", pod)
    uid = history[0].event.uid
    in_turn = next((entry.position for entry in history if isinstance(entry.event, TaskEvicted)), None)
    for position, _, at, event in history:
        after = max(at - eviction.at, 0)
        if isinstance(event, TaskBound):
            is_elsewhere = None not in (event.node, eviction.node) and event.node != eviction.node
            outcome: Literal["started", "started-elsewhere"] = "started-elsewhere" if is_elsewhere else "started"
            return Payoff(outcome, pod, uid, after, at, event.node, position, in_turn)
        if isinstance(event, TaskDeletionRequested | TaskDeleted) and _shows_every_bind(recording):
            return Payoff("never-started", pod, uid, after, position=position)
    if in_turn or not _shows_every_bind(recording):
        return Payoff("unknown", pod, uid, evicted_in_turn=in_turn)
    return Payoff("still-waiting", pod, uid, recording.head.logged_at - eviction.at)


def life_at(recording: Recording, pod: str, position: int) -> list[Entry]:
    """The whole history of the incarnation that had a name at a position, or failing that of the next one."""
    spans = recording.spans("pod", pod)
    begun = [uid for uid, first, _ in spans if first <= position]
    return recording.history("pod", pod, begun[-1] if begun else spans[0][0]) if spans else []


def _shows_every_bind(recording: Recording) -> bool:
    coverage = Coverage()
    for entry in recording.history("evidence", "evidence"):
        entry.event.apply(coverage)
    return coverage.covers("pod", "changes")
