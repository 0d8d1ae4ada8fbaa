"""Whether an eviction paid off: did the pod that it was for get a node?"""

from typing import Literal, NamedTuple

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.events.base import Entry
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskDeletionRequested, TaskEvicted
from lahar.domain.instants import Duration
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import Eviction


class Payoff(NamedTuple):
    outcome: Literal["started", "started-elsewhere", "never-started", "still-waiting", "unknown"]
    """never-started: it was deleted without a node. still-waiting: so it stood when the log ended."""
    pod: str | None = None
    """The beneficiary. When only its job is known, the candidate that fared best."""
    uid: str | None = None
    after: Duration | None = None
    """From the eviction to the bind, the deletion or the log's end."""
    node: str | None = None
    position: int | None = None
    """Of the bind or the deletion."""


_BEST_FIRST = ("started", "started-elsewhere", "still-waiting", "never-started", "unknown")


def payoff(recording: Recording, eviction: Eviction) -> Payoff:
    fates = [_fate(recording, eviction, pod) for pod in eviction.beneficiaries]
    return min(fates, key=lambda fate: (_BEST_FIRST.index(fate.outcome), fate.after), default=Payoff("unknown"))


def _fate(recording: Recording, eviction: Eviction, pod: str) -> Payoff:
    history = _life_at(recording, pod, eviction.position)
    if not history:
        return Payoff("unknown", pod)
    uid = history[0].event.uid
    was_evicted = any(isinstance(entry.event, TaskEvicted) for entry in history)
    for position, _, at, event in history:
        after = max(at - eviction.at, 0)
        if isinstance(event, TaskBound):
            is_elsewhere = None not in (event.node, eviction.node) and event.node != eviction.node
            outcome: Literal["started", "started-elsewhere"] = "started-elsewhere" if is_elsewhere else "started"
            return Payoff(outcome, pod, uid, after, event.node, position)
        if isinstance(event, TaskDeletionRequested | TaskDeleted) and _shows_every_bind(recording):
            return Payoff("never-started", pod, uid, after, position=position)
    if was_evicted or not _shows_every_bind(recording):
        return Payoff("unknown", pod, uid)
    return Payoff("still-waiting", pod, uid, recording.head.logged_at - eviction.at)


def _life_at(recording: Recording, pod: str, position: int) -> list[Entry]:
    """The whole history of the incarnation that had a name at a position, or failing that of the next one."""
    spans = recording.spans("pod", pod)
    begun = [uid for uid, first, _ in spans if first <= position]
    return recording.history("pod", pod, begun[-1] if begun else spans[0][0]) if spans else []


def _shows_every_bind(recording: Recording) -> bool:
    coverage = Coverage()
    for entry in recording.history("evidence", "evidence"):
        entry.event.apply(coverage)
    return coverage.covers("pod", "changes")
