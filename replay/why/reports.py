"""What the cluster's own components say of a job's wait. It is all there is when a rerun lacks the nodes or pods."""

from collections.abc import Iterator

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.events.base import Entry
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import Kind
from lahar.domain.invariants import capability_excess
from lahar.domain.resources import total
from lahar.domain.units import by_importance, describe_amount, figure, listed
from lahar.replay.core.relaxed_policy import queue_plugin
from lahar.replay.why.context import Context, each
from lahar.replay.why.object_events import last_word
from lahar.replay.why.statements import Blocker, Statement, logged, sentence, stated, when_seen
from lahar.replay.why.waiting import Wait

_GATES = {"queue resource quota": "its queue's quota", "resource in cluster": "the overcommit plugin"}
"""By how the message of a refused admission begins."""
_MOST_QUOTED = 3


def with_reports(context: Context, wait: Wait, group: PodGroup, history: list[Entry]) -> Wait:
    """The replayer is at the moment that is asked about. A report leads only where the rerun found no obstacle."""
    wait = wait._replace(statements=(*wait.statements, *_word_on_pods(context, group)))
    if group.phase != "Pending":
        return wait
    refusal, is_unknown = _refusal(history), wait.cause.basis == "unknown"
    if is_unknown and (capped := _reported_cap(context, group)):
        wait = wait._replace(cause=capped[0], blockers=(capped[1],))
    elif refusal and is_unknown:
        return wait._replace(cause=refusal)
    elif refusal and not (wait.blockers or context.replayer.cluster.coverage.follows("pod")):
        rerun = stated(wait.cause.basis, f"On what the evidence shows, {wait.cause.text}.")
        return wait._replace(cause=refusal, statements=(rerun, *wait.statements))
    return wait._replace(statements=(*wait.statements, *_as_sentence(refusal)))


def events_of_group(history: list[Entry]) -> Iterator[Statement]:
    """For a group of which nothing else is known."""
    yield from _as_sentence(_refusal(history))
    warnings = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.type == "Warning"]
    for entry, notice in warnings[-1:]:
        yield logged(f'The scheduler warned{when_seen(entry)}: "{notice.message}"', entry)


def failed_creations(history: list[Entry]) -> Iterator[Statement]:
    """Of a vcjob's pods."""
    failures = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.reason == "FailedCreate"]
    for entry, notice in failures[-1:]:
        yield logged(f'Its controller could not create a pod{when_seen(entry)}: "{notice.message}"', entry)


def unmade_pods(context: Context, job: Job, group: str) -> Iterator[Statement]:
    """Why a vcjob has a task without pods."""
    made = {task.spec.role for task in context.replayer.cluster.members(group).values() if task.spec}
    unmade = [role for role in (job.spec.roles if job.spec else ()) if role.replicas and role.name not in made]
    if unmade:
        yield from failed_creations(_history(context, "vcjob", job))
    for role in unmade:
        if role.depends_on:
            text = f"Task {role.name} gets its pods only once {listed(role.depends_on)} is ready (dependsOn)."
            yield stated("observed", text, context.entry(job.position))


def _history(context: Context, kind: Kind, about: Aggregate) -> list[Entry]:
    life = context.recording.history(kind, about.name, about.uid)
    return [entry for entry in life if entry.position <= context.replayer.cluster.position]


def _word_on_pods(context: Context, group: PodGroup) -> Iterator[Statement]:
    """Unless it only repeats the group's own status."""
    members = context.replayer.cluster.members(group.name)
    known = {condition.message for condition in group.reported.conditions} if group.reported else set()
    refused = [
        name
        for name, task in members.items()
        if task.status == "Pending" and task.condition and task.condition.message not in known
    ]
    return last_word(_history(context, "pod", members[min(refused)]) if refused else [])


def _as_sentence(clause: Statement | None) -> Iterator[Statement]:
    if clause:
        yield clause.model_copy(update={"text": sentence(clause.text)})


def _refusal(history: list[Entry]) -> Statement | None:
    """A repeat is not stored, so of several messages the current one is not known."""
    refusals = [(entry, notice.message) for entry, notice in each(history, NoticePosted) if notice.is_refused_admission]
    if not refusals:
        return None
    entries, messages = zip(*refusals[-_MOST_QUOTED:], strict=True)
    quoted = listed([f'"{message}"' for message in messages])
    if len(messages) > 1:
        return logged(f"enqueue has refused to admit it, with the Events {quoted}", *entries)
    gate = next((gate for opening, gate in _GATES.items() if messages[0].startswith(opening)), "enqueue")
    return logged(f"{gate} refused to admit it{when_seen(entries[0])}, with the Event {quoted}", *entries)


def _reported_cap(context: Context, group: PodGroup) -> tuple[Statement, Blocker] | None:
    """Inferred, since the status may be stale, and elastic pods do not count against an admission."""
    queue = context.replayer.cluster.queues.get(group.queue or "")
    plugin = queue_plugin(context.replayer.policy)
    if not (plugin and queue and queue.spec and queue.reported.allocated and group.spec and group.spec.min_resources):
        return None
    held, asked = queue.reported.allocated, group.spec.min_resources
    short = [name for name in capability_excess(total((held, asked)), queue.spec) if asked.get(name)]
    if not short:
        return None
    resource = min(short, key=by_importance)
    cap, used = queue.spec.capability[resource], held.get(resource, 0)
    clause = (
        f"it needs {describe_amount(resource, asked[resource])}, and queue {queue.name} reports that it holds "
        f"{figure(resource, used)} of its capability of {figure(resource, cap)}"
    )
    blocker = Blocker(
        gate=plugin,
        action="enqueue",
        resource=resource,
        needed=asked[resource],
        available=max(cap - used, 0),
        terms={"capability": cap, "allocated": -used},
        reason=clause,
    )
    return stated("inferred", clause, context.entry(queue.position), context.entry(group.position)), blocker
