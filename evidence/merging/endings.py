"""When an object left the cluster: seen, or following from what else was seen."""

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskFinished
from lahar.domain.identity import namespace_of
from lahar.evidence.kubernetes.transitions import Stamp, deletion
from lahar.evidence.merging.context import Context, by_trust, sources_of, stamp_of, time_of
from lahar.evidence.merging.incarnations import Life
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.observations import Act, Observation


def apply_sweeps(life: Life, context: Context) -> None:
    """The deletion of a whole collection reaches whatever was in it."""
    act: Act = "delete" if life.kind == "pod" else "gone"
    for at, actor, source in context.survey.sweeps.get((life.kind, namespace_of(life.name)), ()):
        if life.start < at and not life.was_gone_by(at):
            life.add(Observation(life.kind, life.name, act, "audit", source, at, actor=actor, detail="delete"))


def ending(life: Life, events: list[Event], context: Context) -> list[Event]:
    """Its deletion, if a source shows it. `events` are its new ones so far."""
    if ends := sorted(life.did("gone"), key=by_trust):
        stamp = stamp_of(ends[0], sources_of(ends))
    elif ends := _deletes_without_grace(life, [*life.held, *events]):
        stamp = stamp_of(ends[0], sources_of(ends))._replace(basis="assumed")
    else:
        return []
    number = next((end.version.resource_version for end in ends if end.version), None)
    deleted = deletion(life.kind, life.uid, life.name, stamp, number)
    if ends[0].origin != "watch" or (number or 0) <= context.held.latest_version:
        context.require_recent(ends[0], deleted)
    return [deleted]


def _deletes_without_grace(life: Life, past: list[Event]) -> list[Observation]:
    """A pod that is unbound or finished goes at the first delete, which an audit log without bodies does not show."""
    unanswered = [each for each in life.did("delete") if each.version is None]
    if not unanswered:
        return []
    first = min(unanswered, key=time_of)
    was_followed = past[0].effect == "create" and past[0].basis == "observed" and past[0].actor is not None
    is_unbound = was_followed and not any(isinstance(event, TaskBound) for event in past)
    has_finished = any(isinstance(event, TaskFinished) and event.occurred_at <= time_of(first) for event in past)
    is_seen_again = any(time_of(step) > time_of(first) for step in life.steps if step.origin != "sheet" or step.uid)
    return [first] if (is_unbound or has_finished) and not is_seen_again else []


def vanishing(life: Life, events: list[Event], context: Context) -> list[Event]:
    """The deletion of an object that a later write no longer finds, or that a later list leaves out."""
    stamp = _missed_by_a_write(life) or _missed_by_a_list(life, events, context)
    return [deletion(life.kind, life.uid, life.name, stamp)] if stamp and not context.is_late(stamp.at) else []


def _missed_by_a_write(life: Life) -> Stamp | None:
    missed = [each for each in life.did("reject") if each.detail.cause in ("deleted", "recreated") and each.uid]
    first = min(missed, key=time_of, default=None)
    return first and Stamp(time_of(first), "neighbour", sources=(first.source,), basis="assumed")


def _missed_by_a_list(life: Life, events: list[Event], context: Context) -> Stamp | None:
    survey, timeline, _ = context
    showing = {step.sheet for step in life.steps}
    if not (lists := [number for number in timeline.lists.get(life.kind, ()) if number not in showing]):
        return None
    past = [*life.held, *events]
    seen_at = max([*(event.occurred_at for event in past), *map(time_of, life.steps)])
    numbers = [step.version.resource_version for step in life.steps if step.version]
    last_version = max(filter(None, [*numbers, *(event.resource_version for event in past)]), default=0)
    is_recorded = life.kind in timeline.tracked and (bool(life.steps) or seen_at >= (timeline.history.first or 0))
    for number in lists:
        sheet, (at, precision) = survey.sheets[number], timeline.moment_of(number)
        is_later = at > seen_at or (at == seen_at and not life.steps and not life.held)
        is_newer = not last_version or last_version < sheet.latest_version
        # Where every change is shown and no deletion is, the list was filtered.
        is_followed = is_recorded and at <= (timeline.history.last or 0) + SKEW and not timeline.is_outrun
        is_in_scope = namespace_of(life.name) in sheet.namespaces and precision != "assumed"
        if is_in_scope and is_later and is_newer and not is_followed and not context.is_late(at):
            return Stamp(at, precision, basis="assumed")
    return None
