"""Checking a log: its chain, its projections and its decisions."""

from lahar.domain.cluster import Cluster
from lahar.domain.progress import Progress
from lahar.projections.audit import differences
from lahar.replay.core.answer import Answer
from lahar.replay.core.recording import Recording
from lahar.replay.redecide import redecide
from lahar.store.chain import first_break
from lahar.store.errors import DamagedEvent
from lahar.store.log import Log


class Verification(Answer):
    ok: bool
    events: int
    head: str | None = None
    """The last event's hash. Keep it elsewhere: a chain alone cannot show that its tail was cut."""
    cycles: int = 0
    problems: list[str]
    unchecked: tuple[str, ...] = ()


def verify(log: Log, progress: Progress | None = None) -> Verification:
    try:
        events = log.head.position
    except DamagedEvent as last:
        events = last.position
    problems = [] if log.is_protected else ["The triggers that refuse changes to the log have been removed."]
    if broken := first_break(log, events, progress):
        return Verification(ok=False, events=events, problems=["Event {}: {}.".format(*broken), *problems])
    with Recording(log, progress) as recording:
        try:
            problems += _check_projections(recording, progress)
            again = redecide(recording.entries())
        except DamagedEvent as error:
            unreadable = f"Event {error.position} cannot be read: {error.cause}."
            return Verification(ok=False, events=events, problems=[unreadable, *problems])
    problems += [again.difference] if again.difference else []
    return Verification(
        ok=not problems,
        events=events,
        head=log.head_at(events).hash,
        cycles=again.cycles,
        problems=problems,
        unchecked=tuple(again.unchecked),
    )


def _check_projections(recording: Recording, progress: Progress | None) -> list[str]:
    if found := differences(recording.projector, progress):
        recording.projector.rebuild()
        return [f"{difference} The projections have been discarded, and will be rebuilt." for difference in found]
    if recording.state() != Cluster.of(entry.event for entry in recording.entries()):
        return ["The latest snapshot and the events after it do not give the state that the whole log gives."]
    return []
