"""Times for what has none of its own: watch streams, lists and manifests."""

from bisect import bisect_left, bisect_right
from collections import Counter
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from lahar.domain.events.base import Precision
from lahar.domain.identity import Kind
from lahar.domain.instants import EPOCH, SECOND, Instant
from lahar.evidence.observations import Observation
from lahar.evidence.survey import Anchors, ObjectFile, Survey, TimeRange

SKEW = 2 * SECOND
"""How far apart two sources may put one happening: clocks differ, fields are cut to the second, and caches lag."""


class EstimatedTime(NamedTuple):
    at: Instant
    precision: Precision


class VersionClock:
    """Resource versions count the writes of the whole cluster, so any dated version dates those around it."""

    def __init__(self, survey: Survey, not_before: Instant | None) -> None:
        self._survey = survey
        watches = [object_file for object_file in survey.object_files if object_file.watched]
        self.history = TimeRange(survey.audit.first, survey.audit.last)
        """The stretch in which changes were being recorded."""
        for object_file in watches:
            if object_file.first_change is not None:
                self.history.extend(self.time_of(object_file.first_change))
                self.history.extend(self.time_of(object_file.latest_version))
        has_history = self.history.first is not None
        self.watched: set[Kind] = (
            {kind for object_file in watches for kind in object_file.watched} if has_history else set()
        )
        self.tracked = self.watched | (survey.audited - survey.bodiless)
        """The kinds whose every change in that stretch is shown."""

        reach = [
            self.history.last,
            survey.klog.last,
            survey.notices.last,
            *(object_file.shown_at for object_file in survey.object_files),
        ]
        last = max(filter(None, reach), default=None)
        self.is_dated = last is not None
        self.end = EstimatedTime(last or not_before or EPOCH, self._precision_of(last))
        self._moments = self._place_object_files()
        self.lists: dict[Kind, list[int]] = {}
        """For each kind, the files that list it in full, earliest first."""
        for number in sorted(range(len(survey.object_files)), key=self._moments.__getitem__):
            for kind in survey.object_files[number].listed:
                if kind != "pod" or not self._lacks_pods(number):
                    self.lists.setdefault(kind, []).append(number)
        starts = [self.history.first, survey.klog.first, *(moment.at for moment in self._moments)]
        self.start = min(filter(None, starts), default=self.end.at)
        self.is_one_moment = self.start == self.end.at and not any(
            object_file.is_moving for object_file in survey.object_files
        )

    def moment_of(self, object_file: int) -> EstimatedTime:
        """When a file of objects was taken, as far as can be told: no earlier than this."""
        return self._moments[object_file]

    def time_of(self, number: int) -> Instant | None:
        """The earliest that this version can have been written."""
        numbers, floors = self._floors
        floor = floors[index - 1] if (index := bisect_right(numbers, number)) else None
        numbers, ceilings = self._ceilings
        if floor is not None and (index := bisect_left(numbers, number)) < len(numbers):
            return min(floor, ceilings[index])
        return floor

    def dated(self, observation: Observation) -> Observation:
        if observation.at is not None:
            return observation
        at, precision = self.end if observation.object_file is None else self._moments[observation.object_file]
        version = observation.version
        if version and version.resource_version is not None and observation.object_file is not None:
            object_file = self._survey.object_files[observation.object_file]
            is_stream = object_file.is_moving or observation.origin == "watch"
            if is_stream or version.kind in self.tracked:
                floor = self.time_of(version.resource_version) or self.start
                if is_stream or self._was_recorded(version.resource_version, floor):
                    at = floor
        elif version and version.shown_at and observation.object_file is not None:
            at = version.shown_at if self._survey.object_files[observation.object_file].is_moving else at
        return observation._replace(at=at, precision=precision if version else "assumed")

    @cached_property
    def ended_early(self) -> bool:
        """Whether other evidence shows a write that the recording would hold, had it not ended by then."""
        survey, last = self._survey, self.history.last
        if last is None:
            return False
        announced_by = last if last == survey.audit.last else last + SKEW
        if (survey.announced.last or 0) > announced_by and "pod" in self.tracked:
            return True
        if (survey.echoed.last or 0) > last + SKEW and (survey.audited or "pod" in self.tracked):
            return True
        if not self._latest_recorded:
            # Requests do not show the versions that they made.
            return any((object_file.shown_at or 0) > last + SKEW for object_file in survey.object_files)
        return any(survey.latest_shown(kind) > self._latest_recorded for kind in self.tracked)

    def _lacks_pods(self, number: int) -> bool:
        """Whether a list was filtered: groups and jobs count more pods than it has. One such count may be stale."""
        object_files, at = self._survey.object_files, self._moments[number].at
        together = [
            object_file for object_file, moment in zip(object_files, self._moments, strict=True) if moment.at == at
        ]
        shown = sum((object_file.members for object_file in together), Counter[str]())
        counted = (pair for object_file in together if not object_file.watched for pair in object_file.running.items())
        short = {owner for owner, running in counted if running > shown[owner]}
        return len(short) > 1 or any(shown[owner] for owner in short)

    def _was_recorded(self, number: int, floor: Instant) -> bool:
        """Whether a listed version dates from before the recording ended, and not from a later time of its own."""
        return floor < (self.history.last or 0) and number <= self._latest_recorded

    @cached_property
    def _latest_recorded(self) -> int:
        watched = (object_file.latest_version for object_file in self._survey.object_files if object_file.watched)
        return max(max(self._survey.written.versions, default=0), *watched, 0)

    @cached_property
    def _floors(self) -> tuple[list[int], list[Instant]]:
        numbers, times = _sorted(self._survey.written, self._survey.shown)
        return numbers, list(accumulate(times, max))

    @cached_property
    def _ceilings(self) -> tuple[list[int], list[Instant]]:
        """Only the API server's own clock bounds a time from above, which also checks a kubelet's fast clock."""
        numbers, times = _sorted(self._survey.written)
        return numbers, list(accumulate(reversed(times), min))[::-1]

    def _precision_of(self, last: Instant | None) -> Precision:
        if last is None:
            return "assumed"
        return "exact" if last in (self._survey.audit.last, self._survey.klog.last) else "neighbour"

    def _place_object_files(self) -> list[EstimatedTime]:
        """Files that share no object were collected together, and take the latest time that any of them shows."""
        object_files = self._survey.object_files
        moments = [EstimatedTime(self.end.at, "assumed")] * len(object_files)
        collections: list[tuple[Instant, set[tuple[Kind, str]]]] = []
        dated = [
            (self._shown_at(object_file), object_file.latest_version, number)
            for number, object_file in enumerate(object_files)
        ]
        for at, _, number in sorted((entry for entry in dated if entry[0]), reverse=True):
            object_file = object_files[number]
            collection = next((each for each in collections if object_file.names.isdisjoint(each[1])), None)
            if collection:
                collection[1].update(object_file.names)
            elif self.history.first is None or (object_file.names and not object_file.is_moving):
                collections.append((at, set(object_file.names)))
            moments[number] = EstimatedTime(collection[0] if collection else at, "neighbour")
        return moments

    def _shown_at(self, object_file: ObjectFile) -> Instant:
        survey, shown_at = self._survey, object_file.shown_at or 0
        by_version = (
            self.time_of(object_file.latest_version) if object_file.latest_version and survey.written.times else None
        )
        return max(shown_at, by_version or 0)


def _sorted(*anchors: Anchors) -> tuple[list[int], list[Instant]]:
    pairs = sorted(pair for each in anchors for pair in zip(each.versions, each.times, strict=True))
    return [number for number, _ in pairs], [at for _, at in pairs]
