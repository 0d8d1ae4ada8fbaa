"""What the cluster's own components say of a job's wait. It is all there is when a rerun lacks the nodes or pods."""

from collections.abc import Iterator

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.events.base import Entry
from lahar.domain.events.writes import NoticePosted
from lahar.domain.invariants import capability_excess
from lahar.domain.resources import total
from lahar.domain.units import by_importance, describe_amount, figure
from lahar.replay.remedies.lifted import QUEUE_PLUGINS
from lahar.replay.why.context import Context, each
from lahar.replay.why.statements import Blocker, Statement, logged, sentence, stated, when_seen
from lahar.replay.why.waiting import Wait

_GATES = {"queue resource quota": "its queue's quota", "resource in cluster": "the overcommit plugin"}
"""By how the message of a refused admission begins."""


def with_reports(context: Context, wait: Wait, group: PodGroup, history: list[Entry]) -> Wait:
    """The cursor is at the moment that is asked about. A report leads only where the rerun found no cause."""
    if group.phase != "Pending":
        return wait
    if wait.cause.basis == "unknown":
        if capped := _reported_cap(context, group):
            wait = wait._replace(cause=capped[0], blockers=(capped[1],))
        elif refusal := _refusal(history):
            return wait._replace(cause=logged(*refusal))
    return wait._replace(statements=(*_refused_admission(history), *wait.statements))


def events_of_group(history: list[Entry]) -> Iterator[Statement]:
    """For a group of which nothing else is known."""
    yield from _refused_admission(history)
    warnings = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.type == "Warning"]
    for entry, notice in warnings[-1:]:
        yield logged(f'The scheduler warned{when_seen(entry)}: "{notice.message}"', entry)


def _refused_admission(history: list[Entry]) -> Iterator[Statement]:
    if refusal := _refusal(history):
        clause, entry = refusal
        yield logged(sentence(clause), entry)


def failed_creations(history: list[Entry]) -> Iterator[Statement]:
    """Of a vcjob's pods."""
    failures = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.reason == "FailedCreate"]
    for entry, notice in failures[-1:]:
        yield logged(f'Its controller could not create a pod{when_seen(entry)}: "{notice.message}"', entry)


def _refusal(history: list[Entry]) -> tuple[str, Entry] | None:
    """Enqueue posts a Normal Event. The Warning beside it says only that the gang is not ready."""
    for entry, notice in reversed(each(history, NoticePosted)):
        if (notice.type, notice.reason) == ("Normal", "Unschedulable"):
            gate = next((gate for opening, gate in _GATES.items() if notice.message.startswith(opening)), "enqueue")
            return f'{gate} refused to admit it{when_seen(entry)}, with the Event "{notice.message}"', entry
    return None


def _reported_cap(context: Context, group: PodGroup) -> tuple[Statement, Blocker] | None:
    """Inferred, since the status may be stale, and elastic pods do not count against an admission."""
    queue = context.cursor.cluster.queues.get(group.queue or "")
    plugin = next(filter(context.cursor.policy.plugin, QUEUE_PLUGINS), None)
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
