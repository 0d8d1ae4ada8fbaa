"""`why` and `evictions` on a log of a million events, and fidelity as history grows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Figure, lahar, seconds
from benchmarks.history import history, write_history
from benchmarks.rebuilding import EVENTS, rebuild
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import ObservationEnded
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.task import TaskEvicted
from lahar.domain.instants import MINUTE
from lahar.domain.resources import GPU
from lahar.domain.specs import PodGroupSpec
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import evictions
from lahar.replay.fidelity import fidelity
from lahar.store.log import Log

_SHORT = 25_000
_STUCK = "ml/stuck"


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        path = write_history(Path(folder, "lahar.db"), EVENTS)
        _append_stuck_job(path)
        rebuilding = seconds(lambda: rebuild(path))
        for what, words in _questions(path).items():
            took = min(lahar("why", *words, "--log", path).seconds for _ in range(2))
            yield Figure(f"`why` {what}, whole process", took, "the rebuild", rebuilding, at_most=0.2)

        for what, work in (("Inferring every beneficiary", evictions), ("Fidelity", fidelity)):
            short, long = (_timed(work, Path(folder, f"{size}.db"), size) for size in (_SHORT, 8 * _SHORT))
            yield Figure(f"{what}, on 8 times the history", long, f"{_SHORT:,} events", short, at_most=12)


def _append_stuck_job(path: Path) -> None:
    """It has waited for ten minutes for four whole nodes of a full cluster."""
    with Log.open(path) as log:
        now = log.head.logged_at
        about = {"uid": "stuck", "name": _STUCK, "occurred_at": now, "created_at": now}
        spec = PodGroupSpec(queue="prod", min_member=4, min_resources={GPU: 32})
        events = [PodGroupCreated(**about, spec=spec), ObservationEnded(occurred_at=now + 10 * MINUTE)]
        log.append(events, after=log.head.position)


def _questions(path: Path) -> dict[str, tuple[object, ...]]:
    """The first of them also builds the index, which benchmarks/rebuilding.py times."""
    with Recording.open(path) as recording:
        victim = recording.eviction_rows()[-1]
    return {
        "for an evicted pod": ("pod", victim.pod),
        "for a job that is stuck, with its remedies": ("podgroup", _STUCK),
        "for a queue": ("queue", victim.queue),
        "for a node": ("node", victim.node),
    }


def _timed(work: Callable[[Recording], object], path: Path, events: int) -> float:
    if not path.exists():
        with Log.open(path, create=True) as log:
            log.append(map(_anonymous, history(events)), after=0)
    with Recording.open(path) as recording:
        recording.eviction_rows()
        return seconds(lambda: work(recording))


def _anonymous(event: Event) -> Event:
    """As an audit log has it."""
    return event.model_copy(update={"beneficiary": None}) if isinstance(event, TaskEvicted) else event
