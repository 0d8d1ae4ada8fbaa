"""One name's history: each life from its creation to its deletion, with times that never run backwards."""

from itertools import pairwise

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.identity import namespace_of
from lahar.domain.instants import Instant
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp, advance, deletion
from lahar.evidence.merging.context import Context, by_trust, header_of, sources_of, stamp_of, time_of, too_late
from lahar.evidence.merging.lives import Life, split_lives
from lahar.evidence.merging.pod_acts import merge_bind, merge_release
from lahar.evidence.merging.remarks import REMARKS, tell_remarks
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.merging.versions import walk_versions
from lahar.evidence.observations import Observation


def tell_story(observations: list[Observation], context: Context) -> tuple[list[Event], list[Event]]:
    """The new events that change the named object, in causal order, and those that only remark on it."""
    if len(observations) == 1 and context.timeline.is_one_moment and context.held.head is None:
        # Nearly all of a large snapshot: there is nothing to weigh the object against.
        only = observations[0]
        if only.act == "show" and only.version and only.version.name == only.name:
            return _settled(advance(None, only.version, stamp_of(only, (only.source,)))), []
    lives = split_lives(observations, context)
    told = [(life, _tell_life(life, context)) for life in lives]
    present = [(life, events) for life, events in told if events or _changes(life)]
    for (life, events), (successor, later) in pairwise(present):
        if not _has_ended(life, events):
            if _changes(successor):
                # The log has moved on to the successor, which a creation would now replace.
                if any(event.effect == "create" for event in events):
                    raise too_late(life.everything()[0], events[0])
                continue
            first = later[0]
            stamp = Stamp(first.occurred_at, "neighbour", None, first.sources, "assumed")
            events.append(deletion(life.kind, life.uid, life.name, stamp))
        elif _changes(successor) and any(event.effect == "create" for event in events):
            raise too_late(life.everything()[0], events[0])
    if present and not _has_ended(*present[-1]):
        present[-1][1].extend(_vanishing(*present[-1], context))
    changes = _settled([event for _, events in present for event in events])
    return changes, [remark for life in lives for remark in tell_remarks(life, lives, changes, context)]


def _changes(life: Life) -> list[Event]:
    return [event for event in life.held if not isinstance(event, REMARKS)]


def _has_ended(life: Life, events: list[Event]) -> bool:
    return any(event.effect == "delete" for event in (*life.held, *events))


def _tell_life(life: Life, context: Context) -> list[Event]:
    held = _changes(life)
    if not life.acts or not (held or _shows_existence(life, context)):
        return []
    _apply_sweeps(life, context)
    events = walk_versions(life, held, context)
    if life.kind == "pod":
        merge_bind(life, events, context)
        merge_release(life, events, context)
    if not held:
        _begin(life, events, context)
    if (ends := sorted(life.did("gone"), key=by_trust)) and not _has_ended(life, []):
        number = next((end.version.resource_version for end in ends if end.version), None)
        events.append(deletion(life.kind, life.uid, life.name, stamp_of(ends[0], sources_of(ends)), number))
        if ends[0].origin != "watch" or (number or 0) <= context.held.latest_version:
            context.require_recent(ends[0], events[-1])
    return events


def _shows_existence(life: Life, context: Context) -> bool:
    """A mention is not enough to put an object into the cluster, where it would seem to be waiting."""
    if life.steps or life.did("delete") or any(each.origin == "audit" for each in life.did("create", "bind")):
        return True
    if life.kind != "pod":
        return any(each.origin == "audit" for each in life.did("write", "gone"))
    if life.did("evict"):
        return True
    are_pods_shown = context.held.coverage.covers("pod", "some") or "pod" in context.timeline.tracked
    are_pods_shown = are_pods_shown or any("pod" in sheet.listed for sheet in context.survey.sheets)
    return any(
        (each.origin == "klog" and "pod" not in context.timeline.tracked) or not are_pods_shown
        for each in life.did("bind")
    )


def _apply_sweeps(life: Life, context: Context) -> None:
    for kind, namespace, at, actor, source in context.survey.sweeps:
        is_reached = kind == life.kind and namespace in ("", namespace_of(life.name))
        if is_reached and life.start < at and not life.was_gone_by(at):
            act = "delete" if kind == "pod" else "gone"
            life.add(Observation(kind, life.name, act, "audit", source, at, actor=actor, detail="delete"))  # type: ignore[arg-type]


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


def _vanishing(life: Life, events: list[Event], context: Context) -> list[Event]:
    """The deletion of an object that a later list leaves out, or that a later write no longer finds."""
    survey, timeline, _ = context
    everything, past = life.everything(), [*_changes(life), *events]
    missed = [each for each in life.did("reject") if each.detail.cause in ("deleted", "recreated") and each.uid]
    if missed and not context.is_late(time_of(missed[0])):
        stamp = stamp_of(missed[0], (missed[0].source,))._replace(basis="assumed", precision="neighbour", actor=None)
        return [deletion(life.kind, life.uid, life.name, stamp)]
    seen_at = max(*(event.occurred_at for event in past), *(time_of(each) for each in life.steps), 0)
    numbers = [step.version.resource_version or 0 for step in life.steps if step.version]
    number = max(*(event.resource_version or 0 for event in past), *numbers, 0)
    for index, sheet in enumerate(survey.sheets):
        at, precision = timeline.moment_of(index)
        is_covered = life.kind in sheet.listed and namespace_of(life.name) in sheet.namespaces
        if not is_covered or ((life.kind, life.name) in sheet.names and _is_in(life, everything, index)):
            continue
        is_later = (at > seen_at or (at == seen_at and not life.steps)) and (
            not number or number < sheet.latest_version
        )
        is_followed = life.kind in timeline.tracked and at <= (timeline.history.last or 0) + SKEW
        if is_later and precision != "assumed" and not is_followed and not context.is_late(at):
            return [deletion(life.kind, life.uid, life.name, Stamp(at, precision, basis="assumed"))]
    return []


def _is_in(life: Life, observations: list[Observation], sheet: int) -> bool:
    return any(each.sheet == sheet and each.version for each in observations) or (not life.steps and bool(life.held))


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
