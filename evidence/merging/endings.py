"""When an object left the cluster: seen, or following from what else was seen."""

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskFinished
from lahar.domain.identity import namespace_of
from lahar.evidence.kubernetes.transitions import Stamp, deletion
from lahar.evidence.merging.context import MergeContext, by_trust, sources_of, stamp_of, time_of
from lahar.evidence.merging.incarnations import ObservedIncarnation
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.observations import Act, Observation


def apply_collection_deletes(incarnation: ObservedIncarnation, context: MergeContext) -> None:
    """The deletion of a whole collection reaches whatever was in it."""
    act: Act = "delete" if incarnation.kind == "pod" else "gone"
    for at, actor, source in context.survey.collection_deletes.get(
        (incarnation.kind, namespace_of(incarnation.name)), ()
    ):
        if incarnation.start < at and not incarnation.was_gone_by(at):
            incarnation.add(
                Observation(incarnation.kind, incarnation.name, act, "audit", source, at, actor=actor, detail="delete")
            )


def ending(incarnation: ObservedIncarnation, events: list[Event], context: MergeContext) -> list[Event]:
    """Its deletion, if a source shows it. `events` are its new ones so far."""
    if ends := sorted(incarnation.did("gone"), key=by_trust):
        stamp = stamp_of(ends[0], sources_of(ends))
    elif ends := _deletes_without_grace(incarnation, [*incarnation.logged, *events]):
        stamp = stamp_of(ends[0], sources_of(ends))._replace(basis="assumed")
    else:
        return []
    number = next((end.version.resource_version for end in ends if end.version), None)
    deleted = deletion(incarnation.kind, incarnation.uid, incarnation.name, stamp, number)
    if ends[0].origin != "watch" or (number or 0) <= context.logged.latest_version:
        context.require_recent(ends[0], deleted)
    return [deleted]


def _deletes_without_grace(incarnation: ObservedIncarnation, past: list[Event]) -> list[Observation]:
    """A pod that is unbound or finished goes at the first delete, which an audit log without bodies does not show."""
    unanswered = [each for each in incarnation.did("delete") if each.version is None]
    if not unanswered:
        return []
    first = min(unanswered, key=time_of)
    was_followed = past[0].effect == "create" and past[0].basis == "observed" and past[0].actor is not None
    is_unbound = was_followed and not any(isinstance(event, TaskBound) for event in past)
    has_finished = any(isinstance(event, TaskFinished) and event.occurred_at <= time_of(first) for event in past)
    is_seen_again = any(
        time_of(step) > time_of(first) for step in incarnation.steps if step.origin != "object-file" or step.uid
    )
    return [first] if (is_unbound or has_finished) and not is_seen_again else []


def vanishing(incarnation: ObservedIncarnation, events: list[Event], context: MergeContext) -> list[Event]:
    """The deletion of an object that a later write no longer finds, or that a later list leaves out."""
    stamp = _missed_by_a_write(incarnation) or _missed_by_a_list(incarnation, events, context)
    return (
        [deletion(incarnation.kind, incarnation.uid, incarnation.name, stamp)]
        if stamp and not context.is_late(stamp.at)
        else []
    )


def _missed_by_a_write(incarnation: ObservedIncarnation) -> Stamp | None:
    missed = [each for each in incarnation.did("reject") if each.detail.cause in ("deleted", "recreated") and each.uid]
    first = min(missed, key=time_of, default=None)
    return first and Stamp(time_of(first), "neighbour", sources=(first.source,), basis="assumed")


def _missed_by_a_list(incarnation: ObservedIncarnation, events: list[Event], context: MergeContext) -> Stamp | None:
    survey, clock, _ = context
    showing = {step.object_file for step in incarnation.steps}
    if not (lists := [number for number in clock.lists.get(incarnation.kind, ()) if number not in showing]):
        return None
    past = [*incarnation.logged, *events]
    seen_at = max([*(event.occurred_at for event in past), *map(time_of, incarnation.steps)])
    numbers = [step.version.resource_version for step in incarnation.steps if step.version]
    last_version = max(filter(None, [*numbers, *(event.resource_version for event in past)]), default=0)
    is_recorded = incarnation.kind in clock.tracked and (
        bool(incarnation.steps) or seen_at >= (clock.history.first or 0)
    )
    for number in lists:
        object_file, (at, precision) = survey.object_files[number], clock.moment_of(number)
        is_later = at > seen_at or (at == seen_at and not incarnation.steps and not incarnation.logged)
        is_newer = not last_version or last_version < max(object_file.latest_version, object_file.raw_version)
        # Where every change is shown and no deletion is, the list was filtered.
        is_followed = is_recorded and at <= (clock.history.last or 0) + SKEW and not clock.ended_early
        is_in_scope = object_file.raw_version or (
            namespace_of(incarnation.name) in object_file.namespaces and precision != "assumed"
        )
        if is_in_scope and is_later and is_newer and not is_followed and not context.is_late(at):
            return Stamp(at, precision, basis="assumed")
    return None
