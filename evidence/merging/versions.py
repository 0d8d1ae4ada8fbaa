"""From the versions of one object, in the order in which they were written, to the events between them."""

import heapq
from bisect import bisect_right
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.instants import SECOND, Instant
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.patches import Patch
from lahar.evidence.kubernetes.transitions import advance, blank
from lahar.evidence.merging.context import MergeContext, by_trust, sources_of, stamp_of, time_of, too_late
from lahar.evidence.merging.format_one import is_beyond_format_one
from lahar.evidence.merging.incarnations import ObservedIncarnation
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.observations import Observation

_RELEASES = ("task.evicted.v1", "task.deletion-requested.v1")
_LIST_LAG = 10 * SECOND
_ONCE = ("task.bound.v1", "task.started.v1", "task.finished.v1", *_RELEASES)


class VersionStep(NamedTuple):
    """One version: its most trusted sighting, and where all of them were read."""

    seen: Observation
    sources: tuple[str, ...]


def walk_versions(incarnation: ObservedIncarnation, logged: list[Event], context: MergeContext) -> list[Event]:
    """`logged` are the log's events that changed this object. They are not repeated."""
    steps = _ordered(incarnation.steps)
    known: Any = blank(incarnation.kind, incarnation.uid, incarnation.name) if logged else None
    cuts, applied = _cuts(steps, logged) if logged else [0] * len(steps), 0
    events: list[Event] = []
    for (seen, sources), cut in zip(steps, cuts, strict=True):
        if cut > applied:
            if logged[cut - 1].effect == "delete":
                break
            for event in logged[applied:cut]:
                event.apply(known)
            applied = cut
        stamp = stamp_of(seen, sources)
        if known is None and seen.act != "create" and not context.survey.is_scheduler(stamp.actor):
            # What an object holds when it is first seen need not be this writer's doing.
            stamp = stamp._replace(actor=None)
        if known is None and seen.origin == "audit" and "create" not in incarnation.acts:
            stamp = stamp._replace(witnessed=False)
        for event in advance(known, _version(seen, incarnation, known), stamp):
            if logged and is_beyond_format_one(event, known) and _is_late(seen, logged, context):
                context.survey.has_late_details = True
                continue
            known = known or blank(incarnation.kind, incarnation.uid, incarnation.name)
            event.apply(known)
            if not _is_yet_to_come(event, logged, applied):
                if context.logged.head is not None and _is_late(seen, logged, context):
                    raise too_late(seen, event)
                events.append(event)
    return events


def find_dropped_statuses(incarnation: ObservedIncarnation) -> None:
    """Marks status writes as dropped if the stored group later has no phase, since no writer removes one."""
    stored = [step for step in incarnation.steps if _number(step) is not None]
    sent = [step for step in incarnation.steps if step.origin == "audit" and _number(step) is None and _phase(step)]
    is_whole = all(step.version and not step.version.partial for step in stored)
    if not (stored and sent and is_whole) or any(map(_phase, stored)):
        return
    if min(map(time_of, sent)) < max(map(time_of, stored)):
        incarnation.steps = [step for step in incarnation.steps if not _phase(step)]
        for step in sent:
            incarnation.add(
                step._replace(act="drop", version=None, detail=(step.version and step.version.status, None))
            )


def _phase(step: Observation) -> str | None:
    return step.version.status.phase if step.version and step.version.status else None


def _version(seen: Observation, incarnation: ObservedIncarnation, known: Any) -> Version:
    version = seen.version
    if version is None:
        patch: Patch = seen.detail
        return patch.applied_to(Version(incarnation.kind, incarnation.name, incarnation.uid, spec=known and known.spec))
    if known is None or version.name != incarnation.name:
        return version._replace(uid=incarnation.uid, name=incarnation.name)
    return version


def _number(observation: Observation) -> int | None:
    return observation.version.resource_version if observation.version else None


def _ordered(sightings: list[Observation]) -> list[VersionStep]:
    """By resource version, since audit order is not commit order. Those without one are fitted in by time."""
    if len(sightings) == 1:
        return [VersionStep(sightings[0], (sightings[0].source,))]
    numbered = sorted((each for each in sightings if _number(each) is not None), key=lambda each: _number(each) or 0)
    steps = [step for _, same in groupby(numbered, _number) for step in _merged(list(same))]
    if len(numbered) == len(sightings):
        return steps
    others = sorted((each for each in sightings if _number(each) is None), key=time_of)
    unnumbered = [VersionStep(each, (each.source,)) for each in others]
    return list(heapq.merge(steps, unnumbered, key=_latest_time))


def _latest_time(step: VersionStep) -> Instant:
    """A list was taken some time after the latest time that it shows."""
    return time_of(step.seen) + (
        _LIST_LAG if step.seen.origin == "object-file" and step.seen.precision != "assumed" else 0
    )


def _merged(same: list[Observation]) -> list[VersionStep]:
    if len(same) == 1:
        return [VersionStep(same[0], (same[0].source,))]
    if all(each.origin == "object-file" for each in same) and len({_contents(each) for each in same}) > 1:
        # A copy that was edited by hand keeps its resource version.
        return [VersionStep(each, (each.source,)) for each in same]
    same.sort(key=by_trust)
    return [VersionStep(same[0], sources_of(each for each in same if each.origin != "read" or each is same[0]))]


def _contents(observation: Observation) -> str:
    version = observation.version
    return repr((version.spec, version.status)) if version else ""


def _cuts(steps: list[VersionStep], logged: list[Event]) -> list[int]:
    """For each step, how many of the logged events it reflects. The creation is always among them."""
    citing = {(source, event.resource_version): n for n, event in enumerate(logged, 1) for source in event.sources}
    numbered = [(event.resource_version, n) for n, event in enumerate(logged, 1) if event.resource_version is not None]
    numbers = list(accumulate((number for number, _ in numbered), max))
    times = list(accumulate((event.occurred_at for event in logged), max))
    # What a list showed was so by the end of its lag, and perhaps no sooner.
    settled = list(accumulate((event.occurred_at + _LIST_LAG * _is_from_a_list(event) for event in logged), max))
    cuts = []
    for seen, sources in steps:
        number = _number(seen)
        cited = max(citing.get((source, number), 0) for source in sources)
        if cited and (seen.origin == "object-file" or abs(logged[cited - 1].occurred_at - time_of(seen)) < SKEW):
            cut = cited
        elif number is not None and numbers:
            index = bisect_right(numbers, number)
            cut = numbered[index - 1][1] if index else 1
            # A bind or a deletion may have no version. It counts if nothing numbered follows it, and it is past.
            cut = max(cut, bisect_right(times, time_of(seen))) if index == len(numbers) else cut
        else:
            cut = len(logged) if seen.origin == "object-file" else bisect_right(settled, time_of(seen))
        cuts.append(max(cut, 1))
    return list(accumulate(reversed(cuts), min))[::-1]


def _is_from_a_list(event: Event) -> bool:
    return event.precision == "neighbour" and event.resource_version is not None


def _is_yet_to_come(event: Event, logged: list[Event], applied: int) -> bool:
    """Sources differ on which version first shows a transition, and it happens only once."""
    if not logged or event.topic not in _ONCE:
        return False
    topics = _RELEASES if event.topic in _RELEASES else (event.topic,)
    return any(later.topic in topics for later in logged[applied:])


def _is_late(seen: Observation, logged: list[Event], context: MergeContext) -> bool:
    if seen.origin in ("audit", "read"):
        return context.is_late(time_of(seen))
    # The times of lists and watches are only lower bounds, so their versions decide where they can.
    number = _number(seen)
    if logged and logged[-1].effect == "delete":
        return True
    if seen.origin == "watch":
        return (number or 0) <= context.logged.latest_version and context.is_late(time_of(seen))
    if logged:
        return number is not None and any(number < (event.resource_version or 0) for event in logged)
    object_file = seen.object_file or 0
    return (
        context.logged.coverage.covers(seen.kind, "changes")
        and 0 < context.survey.object_files[object_file].latest_version < context.logged.latest_version
        and context.is_late(context.clock.moment_of(object_file).at)
    )
