"""One name's history: each incarnation from creation to its deletion, with times that never run backwards."""

from itertools import groupby, pairwise

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.instants import Instant
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp, advance, deletion
from lahar.evidence.merging.context import MergeContext, by_trust, header_of, sources_of, stamp_of, time_of, too_late
from lahar.evidence.merging.endings import apply_collection_deletes, ending, vanishing
from lahar.evidence.merging.finalizers import with_finalizers
from lahar.evidence.merging.format_one import FORMAT_ONE_KINDS
from lahar.evidence.merging.incarnations import ObservedIncarnation
from lahar.evidence.merging.log_contents import ChangesThePast
from lahar.evidence.merging.matching import split_incarnations
from lahar.evidence.merging.notices import NOTICES, merge_notices
from lahar.evidence.merging.pod_acts import merge_bind, merge_release
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.merging.versions import find_dropped_statuses, walk_versions
from lahar.evidence.observations import Observation


def merge_object(observations: list[Observation], context: MergeContext) -> tuple[list[Event], list[Event]]:
    """The new events that change the named object, in causal order, and the notices about it."""
    try:
        return _merge_object(observations, context)
    except ChangesThePast:
        if observations[0].kind in FORMAT_ONE_KINDS:
            raise
    context.survey.has_late_details = True
    kept = [
        each for each in observations if each.origin in ("log", "object-file") or not context.is_late(time_of(each))
    ]
    return _merge_object(kept, context) if kept else ([], [])


def _merge_object(observations: list[Observation], context: MergeContext) -> tuple[list[Event], list[Event]]:
    if len(observations) == 1 and context.clock.is_one_moment and context.logged.head is None:
        # Nearly all of a large snapshot: there is nothing to weigh the object against.
        only = observations[0]
        if only.act == "show" and only.version and only.version.name == only.name:
            return _settled(advance(None, only.version, stamp_of(only, (only.source,)))), []
    incarnations = split_incarnations(with_finalizers(observations), context)
    merged = [(incarnation, _merge_incarnation(incarnation, context)) for incarnation in incarnations]
    present = [(incarnation, events) for incarnation, events in merged if events or _changes(incarnation)]
    for (incarnation, events), (successor, later) in pairwise(present):
        if not _changes(successor) and not _has_ended(incarnation, events):
            stamp = Stamp(later[0].occurred_at, "neighbour", None, later[0].sources, "assumed")
            events.append(deletion(incarnation.kind, incarnation.uid, incarnation.name, stamp))
        elif _changes(successor) and not _changes(incarnation):
            # The log has moved on to the successor, which this creation would now replace.
            raise too_late(incarnation.everything()[0], events[0])
    if present and not _has_ended(*present[-1]):
        present[-1][1].extend(vanishing(*present[-1], context))
    changes = _settled([event for _, events in present for event in events])
    by_uid = {uid: list(events) for uid, events in groupby(changes, lambda event: event.uid)}
    return changes, [
        notice
        for incarnation in incarnations
        for notice in merge_notices(incarnation, incarnations, by_uid.get(incarnation.uid, []), context)
    ]


def _changes(incarnation: ObservedIncarnation) -> list[Event]:
    """The events in the log that changed it."""
    return [event for event in incarnation.logged if not isinstance(event, NOTICES)]


def _has_ended(incarnation: ObservedIncarnation, events: list[Event]) -> bool:
    return incarnation.is_deleted_in_log or any(event.effect == "delete" for event in events)


def _merge_incarnation(incarnation: ObservedIncarnation, context: MergeContext) -> list[Event]:
    logged = _changes(incarnation)
    if not incarnation.acts or not (logged or _shows_existence(incarnation, context)):
        return []
    apply_collection_deletes(incarnation, context)
    if incarnation.kind == "podgroup":
        find_dropped_statuses(incarnation)
    events = walk_versions(incarnation, logged, context)
    if incarnation.kind == "pod":
        merge_bind(incarnation, events, context)
        merge_release(incarnation, events, context)
    if not logged and (events or incarnation.kind != "pod" or set(incarnation.acts) & {"create", "write", "gone"}):
        _begin(incarnation, events, context)
    if not incarnation.is_deleted_in_log:
        events.extend(ending(incarnation, events, context) if events or logged else ())
    return events


def _shows_existence(incarnation: ObservedIncarnation, context: MergeContext) -> bool:
    """Whether to create the object. One that is merely mentioned would seem to wait for ever."""
    audited = {
        act for act, observations in incarnation.acts.items() if any(each.origin == "audit" for each in observations)
    }
    if incarnation.steps or audited & {"create", "bind", "delete"}:
        return True
    if incarnation.kind != "pod":
        return bool(audited & {"write", "gone"})
    binders = {each.origin for each in incarnation.did("bind")}
    _, clock, logged = context
    if "klog" in binders and "pod" not in clock.tracked:
        return True
    are_pods_shown = logged.coverage.covers("pod", "some") or "pod" in clock.tracked or "pod" in clock.lists
    return "evict" in incarnation.acts or (bool(binders) and not are_pods_shown)


def _begin(incarnation: ObservedIncarnation, events: list[Event], context: MergeContext) -> None:
    """Puts the creation first, at the best time known for it."""
    creations = sorted(incarnation.did("create"), key=by_trust)
    first = min(incarnation.everything(), key=time_of)
    if not events or events[0].effect != "create":
        stamp = stamp_of(first, (first.source,))._replace(basis="assumed", actor=None)
        events[:0] = advance(None, Version(incarnation.kind, incarnation.name, incarnation.uid), stamp)
        context.require_recent(first, events[0])
    created = events[0]
    if creations and not (creations[0].version and created.precision == "exact"):
        fields = header_of(
            incarnation.uid, creations[0], sources_of(creations, *(created.sources if incarnation.steps else ()))
        )
        is_witnessed = creations[0].origin == "audit"
        events[0] = created.model_copy(
            update={**fields, "basis": "observed"} if is_witnessed else {**fields, "actor": None}
        )
    elif incarnation.steps and created.precision == "assumed" and context.clock.start < created.occurred_at:
        # A manifest has no time, and is taken to have been there from the start.
        fields = {"occurred_at": min(context.clock.start, incarnation.start)}
        if isinstance(created, PodGroupCreated) and len(events) > 1:
            fields["early_status_unknown"] = True
        events[0] = created.model_copy(update=fields)
    elif time_of(first) < created.occurred_at - SKEW:
        events[0] = created.model_copy(update={"occurred_at": time_of(first), "precision": "neighbour"})


def _settled(events: list[Event]) -> list[Event]:
    """Makes times non-decreasing. An estimated time is moved before an exact one is."""
    times: list[Instant] = [event.occurred_at for event in events]
    if times == sorted(times):
        return events
    ceiling = None
    for index in reversed(range(len(events))):
        if events[index].precision == "exact":
            ceiling = times[index]
        elif ceiling is not None:
            times[index] = min(times[index], ceiling)
    floor = 0
    for index, event in enumerate(events):
        floor = max(floor, times[index])
        if floor != event.occurred_at:
            is_slight = abs(floor - event.occurred_at) < SKEW or event.precision == "assumed"
            update = {"occurred_at": floor, "precision": event.precision if is_slight else "neighbour"}
            events[index] = event.model_copy(update=update)
    return events
