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
from lahar.evidence.merging.context import Context, by_trust, sources_of, stamp_of, time_of, too_late
from lahar.evidence.merging.incarnations import Life
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.observations import Observation

_RELEASES = ("task.evicted.v1", "task.deletion-requested.v1")
_LIST_LAG = 10 * SECOND
_ONCE = ("task.bound.v1", "task.started.v1", "task.finished.v1", *_RELEASES)


class Step(NamedTuple):
    """One version: its most trusted sighting, and where all of them were read."""

    seen: Observation
    sources: tuple[str, ...]


def walk_versions(life: Life, held: list[Event], context: Context) -> list[Event]:
    """`held` are the log's events that changed this object. What they already tell is left out."""
    steps = _ordered(life.steps)
    known: Any = blank(life.kind, life.uid, life.name) if held else None
    cuts, applied = _cuts(steps, held) if held else [0] * len(steps), 0
    events: list[Event] = []
    for (seen, sources), cut in zip(steps, cuts, strict=True):
        if cut > applied:
            if held[cut - 1].effect == "delete":
                break
            for event in held[applied:cut]:
                event.apply(known)
            applied = cut
        stamp = stamp_of(seen, sources)
        if known is None and seen.act != "create" and not context.survey.is_scheduler(stamp.actor):
            # What an object holds when it is first seen need not be this writer's doing.
            stamp = stamp._replace(actor=None)
        if known is None and seen.origin == "audit" and "create" not in life.acts:
            stamp = stamp._replace(witnessed=False)
        for event in advance(known, _version(seen, life, known), stamp):
            known = known or blank(life.kind, life.uid, life.name)
            event.apply(known)
            if not _is_yet_to_come(event, held, applied):
                if context.held.head is not None and _is_late(seen, held, context):
                    raise too_late(seen, event)
                events.append(event)
    return events


def find_dropped_statuses(life: Life) -> None:
    """Requests are taken at their word, unless the stored group later has no phase: no writer takes one away."""
    stored = [step for step in life.steps if _number(step) is not None]
    sent = [step for step in life.steps if step.origin == "audit" and _number(step) is None and _phase(step)]
    is_whole = all(step.version and not step.version.partial for step in stored)
    if not (stored and sent and is_whole) or any(map(_phase, stored)):
        return
    if min(map(time_of, sent)) < max(map(time_of, stored)):
        life.steps = [step for step in life.steps if not _phase(step)]
        for step in sent:
            life.add(step._replace(act="drop", version=None, detail=(step.version and step.version.status, None)))


def _phase(step: Observation) -> str | None:
    return step.version.status.phase if step.version and step.version.status else None


def _version(seen: Observation, life: Life, known: Any) -> Version:
    version = seen.version
    if version is None:
        patch: Patch = seen.detail
        return patch.applied_to(Version(life.kind, life.name, life.uid, spec=known and known.spec))
    if known is None or version.name != life.name:
        return version._replace(uid=life.uid, name=life.name)
    return version


def _number(observation: Observation) -> int | None:
    return observation.version.resource_version if observation.version else None


def _ordered(sightings: list[Observation]) -> list[Step]:
    """By resource version, since audit order is not commit order. Those without one are fitted in by time."""
    if len(sightings) == 1:
        return [Step(sightings[0], (sightings[0].source,))]
    numbered = sorted((each for each in sightings if _number(each) is not None), key=lambda each: _number(each) or 0)
    steps = [step for _, same in groupby(numbered, _number) for step in _merged(list(same))]
    if len(numbered) == len(sightings):
        return steps
    others = sorted((each for each in sightings if _number(each) is None), key=time_of)
    unnumbered = [Step(each, (each.source,)) for each in others]
    return list(heapq.merge(steps, unnumbered, key=_latest_time))


def _latest_time(step: Step) -> Instant:
    """A list was taken some time after the latest time that it shows."""
    return time_of(step.seen) + (_LIST_LAG if step.seen.origin == "sheet" and step.seen.precision != "assumed" else 0)


def _merged(same: list[Observation]) -> list[Step]:
    if len(same) == 1:
        return [Step(same[0], (same[0].source,))]
    if all(each.origin == "sheet" for each in same) and len({_contents(each) for each in same}) > 1:
        # A copy that was edited by hand keeps its resource version.
        return [Step(each, (each.source,)) for each in same]
    same.sort(key=by_trust)
    return [Step(same[0], sources_of(each for each in same if each.origin != "read" or each is same[0]))]


def _contents(observation: Observation) -> str:
    version = observation.version
    return repr((version.spec, version.status)) if version else ""


def _cuts(steps: list[Step], held: list[Event]) -> list[int]:
    """For each step, how many of the held events it reflects. The creation is always among them."""
    citing = {(source, event.resource_version): n for n, event in enumerate(held, 1) for source in event.sources}
    numbered = [(event.resource_version, n) for n, event in enumerate(held, 1) if event.resource_version is not None]
    numbers = list(accumulate((number for number, _ in numbered), max))
    times = list(accumulate((event.occurred_at for event in held), max))
    # What a list showed was so by the end of its lag, and perhaps no sooner.
    settled = list(accumulate((event.occurred_at + _LIST_LAG * _is_from_a_list(event) for event in held), max))
    cuts = []
    for seen, sources in steps:
        number = _number(seen)
        cited = max(citing.get((source, number), 0) for source in sources)
        if cited and (seen.origin == "sheet" or abs(held[cited - 1].occurred_at - time_of(seen)) < SKEW):
            cut = cited
        elif number is not None and numbers:
            index = bisect_right(numbers, number)
            cut = numbered[index - 1][1] if index else 1
            # A bind or a deletion may have no version. It counts if nothing numbered follows it, and it is past.
            cut = max(cut, bisect_right(times, time_of(seen))) if index == len(numbers) else cut
        else:
            cut = len(held) if seen.origin == "sheet" else bisect_right(settled, time_of(seen))
        cuts.append(max(cut, 1))
    return list(accumulate(reversed(cuts), min))[::-1]


def _is_from_a_list(event: Event) -> bool:
    return event.precision == "neighbour" and event.resource_version is not None


def _is_yet_to_come(event: Event, held: list[Event], applied: int) -> bool:
    """Sources differ on which version first shows a transition, and it happens only once."""
    if not held or event.topic not in _ONCE:
        return False
    topics = _RELEASES if event.topic in _RELEASES else (event.topic,)
    return any(later.topic in topics for later in held[applied:])


def _is_late(seen: Observation, held: list[Event], context: Context) -> bool:
    if seen.origin in ("audit", "read"):
        return context.is_late(time_of(seen))
    # The times of lists and watches are only lower bounds, so their versions decide where they can.
    number = _number(seen)
    if held and held[-1].effect == "delete":
        return True
    if seen.origin == "watch":
        return (number or 0) <= context.held.latest_version and context.is_late(time_of(seen))
    if held:
        return number is not None and any(number < (event.resource_version or 0) for event in held)
    sheet = seen.sheet or 0
    return (
        context.held.coverage.covers(seen.kind, "changes")
        and 0 < context.survey.sheets[sheet].latest_version < context.held.latest_version
        and context.is_late(context.timeline.moment_of(sheet).at)
    )
