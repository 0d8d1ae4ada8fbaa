"""How long pods ran in a real log, and what is assumed where the log does not show it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.instants import Duration, Instant
from lahar.simulation.model.kubelets import Delays
from lahar.simulation.workload import Run

Knowledge: TypeAlias = Literal["observed", "estimated", "still_running", "cut_short", "never_started"]
"""Of a run time. In the last three it is unknown, and the pod is taken to run until something stops it."""


class Slot(NamedTuple):
    """A pod and all that replaced it."""

    owner: str
    """The UID of its Volcano Job, or of the first of these pods."""
    name: str


@dataclass(slots=True)
class Life:
    """One incarnation of a pod."""

    slot: Slot
    kin: tuple[str, str] | None
    """Its job and its role: such pods are taken to do the same work. None for another scheduler's pod."""
    bound_at: Instant | None = None
    started_at: Instant | None = None
    finished_at: Instant | None = None
    exit_code: int = 0
    released_at: Instant | None = None
    gone_at: Instant | None = None

    @property
    def duration(self) -> Duration | None:
        return _between(self.started_at or self.bound_at, self.finished_at)

    def seen_running(self, end: Instant) -> Duration:
        return _between(self.started_at, self.finished_at or self.released_at or self.gone_at or end) or 0


class RunTimes:
    def __init__(self, lives: Iterable[Life], end: Instant) -> None:
        self._end = end
        self._lives: defaultdict[Slot, list[Life]] = defaultdict(list)
        of_kin: defaultdict[tuple[str, str], list[Duration]] = defaultdict(list)
        for life in lives:
            self._lives[life.slot].append(life)
            if life.kin and life.duration is not None and not life.exit_code:
                of_kin[life.kin].append(life.duration)
        self.of_kin = {kin: median_low(durations) for kin, durations in of_kin.items()}

    def slots(self) -> Iterable[Slot]:
        return self._lives

    def usual_delays(self) -> Delays:
        everyone = [life for lives in self._lives.values() for life in lives]
        return Delays(_start_up(everyone) or 0, _shut_down(everyone))

    def run(self, slot: Slot) -> tuple[Run, Knowledge]:
        lives = self._lives[slot]
        run = Run(start_up=_start_up(lives), shut_down=_shut_down(lives))
        if ended := [life for life in lives if life.duration is not None]:
            best = min(reversed(ended), key=lambda life: bool(life.exit_code))
            return run._replace(duration=best.duration, exit_code=best.exit_code), "observed"
        seen = max(life.seen_running(self._end) for life in lives)
        last = lives[-1]
        if last.kin in self.of_kin and last.kin and self.of_kin[last.kin] > seen:
            return run._replace(duration=self.of_kin[last.kin]), "estimated"
        if all(life.bound_at is None for life in lives):
            return run, "never_started"
        is_running = last.bound_at is not None and last.released_at is None and last.gone_at is None
        return run, "still_running" if is_running else "cut_short"


def _between(first: Instant | None, second: Instant | None) -> Duration | None:
    return None if first is None or second is None else max(second - first, 0)


def _start_up(lives: Iterable[Life]) -> Duration | None:
    return _median(_between(life.bound_at, life.started_at) for life in lives)


def _shut_down(lives: Iterable[Life]) -> Duration | None:
    return _median(_between(life.released_at, life.gone_at) for life in lives if life.bound_at and not life.finished_at)


def _median(durations: Iterable[Duration | None]) -> Duration | None:
    known = [duration for duration in durations if duration is not None]
    return median_low(known) if known else None
