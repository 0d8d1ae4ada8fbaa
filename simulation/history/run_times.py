"""How long pods ran in a real log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.instants import SECOND, Duration, Instant
from lahar.simulation.workload import Run

Knowledge: TypeAlias = Literal["observed", "estimated", "still_running", "cut_short", "never_started"]
"""Of a run time. In the last three no pod of its job and role was seen to finish, so other jobs stand in."""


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
    stalled: Duration = 0
    """From its start until its gang, which an eviction broke, was last whole again."""

    @property
    def duration(self) -> Duration | None:
        start = self.started_at or self.bound_at
        return _between(start and start + self.stalled, self.finished_at)

    def seen_running(self, end: Instant) -> Duration:
        start = self.started_at and self.started_at + self.stalled
        return _between(start, self.finished_at or self.released_at or self.gone_at or end) or 0


class RunTimes:
    """What the log shows of the pods in each slot."""

    def __init__(
        self, incarnations: Mapping[str, PodTimes], stalls: Mapping[str, Instant | None], end: Instant
    ) -> None:
        self._end = end
        self._incarnations: defaultdict[Slot, list[PodTimes]] = defaultdict(list)
        self._independent = _jobs_that_carried_on(incarnations, stalls, end)
        for uid, times in incarnations.items():
            if (resumed_at := stalls.get(uid)) and times.started_at and times.siblings not in self._independent:
                times = replace(times, stalled=max(resumed_at - times.started_at, 0))
            self._incarnations[times.slot].append(times)

    def slots(self) -> Iterable[Slot]:
        return self._incarnations

    def run(self, slot: Slot) -> tuple[Run, Knowledge]:
        """It has no duration unless one was observed."""
        incarnations = self._incarnations[slot]
        last = incarnations[-1]
        run = Run(
            start_up=_start_up(incarnations),
            shut_down=_shut_down(incarnations),
            needs_gang=last.siblings not in self._independent,
        )
        if ended := [times for times in incarnations if times.duration is not None]:
            best = min(reversed(ended), key=lambda times: bool(times.exit_code))
            return run._replace(duration=best.duration, exit_code=best.exit_code), "observed"
        if all(times.bound_at is None for times in incarnations):
            return run, "never_started"
        is_running = last.bound_at is not None and last.released_at is None and last.gone_at is None
        return run, "still_running" if is_running else "cut_short"

    def seen_running(self, slot: Slot) -> Duration:
        return max(times.seen_running(self._end) for times in self._incarnations[slot])


def _jobs_that_carried_on(
    incarnations: Mapping[str, PodTimes], stalls: Mapping[str, Instant | None], end: Instant
) -> set[tuple[str, str] | None]:
    """A survivor of theirs succeeded while the gang was broken, or too soon after to have started its work again."""
    longest: Counter[tuple[str, str] | None] = Counter()
    for uid, times in incarnations.items():
        if uid not in stalls:
            longest[times.siblings] = max(longest[times.siblings], times.seen_running(end))
    return {
        times.siblings
        for uid, times in incarnations.items()
        if uid in stalls and times.started_at and times.finished_at and not times.exit_code
        if (resumed_at := stalls[uid]) is None
        or longest[times.siblings] > times.finished_at - (times.started_at + resumed_at) // 2 + SECOND
        or resumed_at > times.finished_at
    }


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
