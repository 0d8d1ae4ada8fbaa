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
class PodTimes:
    """One incarnation of a pod."""

    slot: Slot
    siblings: tuple[str, str] | None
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
    def __init__(self, incarnations: Iterable[PodTimes], end: Instant) -> None:
        self._end = end
        self._incarnations: defaultdict[Slot, list[PodTimes]] = defaultdict(list)
        of_siblings: defaultdict[tuple[str, str], list[Duration]] = defaultdict(list)
        for times in incarnations:
            self._incarnations[times.slot].append(times)
            if times.siblings and times.duration is not None and not times.exit_code:
                of_siblings[times.siblings].append(times.duration)
        self.of_siblings = {siblings: median_low(durations) for siblings, durations in of_siblings.items()}

    def slots(self) -> Iterable[Slot]:
        return self._incarnations

    def usual_delays(self) -> Delays:
        everyone = [times for incarnations in self._incarnations.values() for times in incarnations]
        return Delays(_start_up(everyone) or 0, _shut_down(everyone))

    def run(self, slot: Slot) -> tuple[Run, Knowledge]:
        incarnations = self._incarnations[slot]
        run = Run(start_up=_start_up(incarnations), shut_down=_shut_down(incarnations))
        if ended := [times for times in incarnations if times.duration is not None]:
            best = min(reversed(ended), key=lambda times: bool(times.exit_code))
            return run._replace(duration=best.duration, exit_code=best.exit_code), "observed"
        seen = max(times.seen_running(self._end) for times in incarnations)
        last = incarnations[-1]
        if last.siblings in self.of_siblings and last.siblings and self.of_siblings[last.siblings] > seen:
            return run._replace(duration=self.of_siblings[last.siblings]), "estimated"
        if all(times.bound_at is None for times in incarnations):
            return run, "never_started"
        is_running = last.bound_at is not None and last.released_at is None and last.gone_at is None
        return run, "still_running" if is_running else "cut_short"


def _between(first: Instant | None, second: Instant | None) -> Duration | None:
    return None if first is None or second is None else max(second - first, 0)


def _start_up(incarnations: Iterable[PodTimes]) -> Duration | None:
    return _median(_between(times.bound_at, times.started_at) for times in incarnations)


def _shut_down(incarnations: Iterable[PodTimes]) -> Duration | None:
    return _median(
        _between(times.released_at, times.gone_at) for times in incarnations if times.bound_at and not times.finished_at
    )


def _median(durations: Iterable[Duration | None]) -> Duration | None:
    known = [duration for duration in durations if duration is not None]
    return median_low(known) if known else None
