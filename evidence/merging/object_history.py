"""One name's history: each life from its creation to its deletion, with times that never run backwards."""

from itertools import groupby, pairwise

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.instants import Instant
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp, advance, deletion
from lahar.evidence.merging.context import Context, by_trust, header_of, sources_of, stamp_of, time_of, too_late
from lahar.evidence.merging.endings import apply_sweeps, ending, vanishing
from lahar.evidence.merging.finalizers import with_finalizers
from lahar.evidence.merging.incarnations import Life, split_lives
from lahar.evidence.merging.notices import REMARKS, tell_remarks
from lahar.evidence.merging.pod_acts import merge_bind, merge_release
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.merging.versions import find_dropped_statuses, walk_versions
from lahar.evidence.observations import Observation


def tell_story(observations: list[Observation], context: Context) -> tuple[list[Event], list[Event]]:
    """The new events that change the named object, in causal order, and those that only remark on it."""
    if len(observations) == 1 and context.timeline.is_one_moment and context.held.head is None:
        # Nearly all of a large snapshot: there is nothing to weigh the object against.
        only = observations[0]
        if only.act == "show" and only.version and only.version.name == only.name:
            return _settled(advance(None, only.version, stamp_of(only, (only.source,)))), []
    lives = split_lives(with_finalizers(observations), context)
    told = [(life, _tell_life(life, context)) for life in lives]
    present = [(life, events) for life, events in told if events or _changes(life)]
    for (life, events), (successor, later) in pairwise(present):
        if not _changes(successor) and not _has_ended(life, events):
            stamp = Stamp(later[0].occurred_at, "neighbour", None, later[0].sources, "assumed")
            events.append(deletion(life.kind, life.uid, life.name, stamp))
        elif _changes(successor) and not _changes(life):
            # The log has moved on to the successor, which this creation would now replace.
            raise too_late(life.everything()[0], events[0])
    if present and not _has_ended(*present[-1]):
        present[-1][1].extend(vanishing(*present[-1], context))
    changes = _settled([event for _, events in present for event in events])
    by_uid = {uid: list(events) for uid, events in groupby(changes, lambda event: event.uid)}
    return changes, [
        remark for life in lives for remark in tell_remarks(life, lives, by_uid.get(life.uid, []), context)
    ]


def _changes(life: Life) -> list[Event]:
    """The events in the log that changed it."""
    return [event for event in life.held if not isinstance(event, REMARKS)]


def _has_ended(life: Life, events: list[Event]) -> bool:
    return life.is_deleted_in_log or any(event.effect == "delete" for event in events)


def _tell_life(life: Life, context: Context) -> list[Event]:
    held = _changes(life)
    if not life.acts or not (held or _shows_existence(life, context)):
        return []
    apply_sweeps(life, context)
    if life.kind == "podgroup":
        find_dropped_statuses(life)
    events = walk_versions(life, held, context)
    if life.kind == "pod":
        merge_bind(life, events, context)
        merge_release(life, events, context)
    if not held and (events or life.kind != "pod" or set(life.acts) & {"create", "write", "gone"}):
        _begin(life, events, context)
    if not life.is_deleted_in_log:
        events.extend(ending(life, events, context) if events or held else ())
    return events


def _shows_existence(life: Life, context: Context) -> bool:
    """A mention is not enough to put an object into the cluster, where it would seem to be waiting."""
    audited = {act for act, observations in life.acts.items() if any(each.origin == "audit" for each in observations)}
    if life.steps or audited & {"create", "bind", "delete"}:
        return True
    if life.kind != "pod":
        return bool(audited & {"write", "gone"})
    binders = {each.origin for each in life.did("bind")}
    _, timeline, held = context
    if "klog" in binders and "pod" not in timeline.tracked:
        return True
    are_pods_shown = held.coverage.covers("pod", "some") or "pod" in timeline.tracked or "pod" in timeline.lists
    return "evict" in life.acts or (bool(binders) and not are_pods_shown)


def _begin(life: Life, events: list[Event], context: Context) -> None:
    """Puts the creation first, at the best time known for it."""
    creations = sorted(life.did("create"), key=by_trust)
    first = min(life.everything(), key=time_of)
    if not events or events[0].effect != "create":
        stamp = stamp_of(first, (first.source,))._replace(basis="assumed", actor=None)
        events[:0] = advance(None, Version(life.kind, life.name, life.uid), stamp)
        context.require_recent(first, events[0])
    created = events[0]
    if creations and not (creations[0].version and created.precision == "exact"):
        fields = header_of(life.uid, creations[0], sources_of(creations, *(created.sources if life.steps else ())))
        is_witnessed = creations[0].origin == "audit"
        events[0] = created.model_copy(
            update={**fields, "basis": "observed"} if is_witnessed else {**fields, "actor": None}
        )
    elif life.steps and created.precision == "assumed" and context.timeline.start < created.occurred_at:
        # A manifest has no time, and is taken to have been there from the start.
        fields = {"occurred_at": min(context.timeline.start, life.start)}
        if isinstance(created, PodGroupCreated) and len(events) > 1:
            fields["early_status_unknown"] = True
        events[0] = created.model_copy(update=fields)
    elif time_of(first) < created.occurred_at - SKEW:
        events[0] = created.model_copy(update={"occurred_at": time_of(first), "precision": "neighbour"})


def _settled(events: list[Event]) -> list[Event]:
    """An estimate gives way to an exact time that follows it. After that, nothing precedes its cause."""
    if len(events) < 2:
        return events
    times: list[Instant] = [event.occurred_at for event in events]
    if all(earlier <= later for earlier, later in pairwise(times)):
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
