"""Quotations of what the cluster's own components said about a job."""

from collections.abc import Iterator

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.events.base import Entry
from lahar.domain.events.task import BindFailed, EvictionFailed
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import Kind, bare_name
from lahar.domain.units import counted, listed
from lahar.replay.why.context import Context, each
from lahar.replay.why.explanation import Fact, logged, stated, when, when_seen
from lahar.replay.why.object_events import last_word

_MOST_QUOTED = 3


def refused_admissions(history: list[Entry]) -> Iterator[Fact]:
    refusals = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.is_refused_admission]
    for entry, notice in refusals[-_MOST_QUOTED:]:
        yield logged(f'Enqueue refused to admit it{when_seen(entry)}: "{notice.message}"', entry)


def last_warning(history: list[Entry]) -> Iterator[Fact]:
    warnings = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.type == "Warning"]
    for entry, notice in warnings[-1:]:
        yield logged(f'The scheduler warned{when_seen(entry)}: "{notice.message}"', entry)


def failed_creations(history: list[Entry]) -> Iterator[Fact]:
    """Of a vcjob's pods."""
    failures = [(entry, notice) for entry, notice in each(history, NoticePosted) if notice.reason == "FailedCreate"]
    for entry, notice in failures[-1:]:
        yield logged(f'Its controller could not create a pod{when_seen(entry)}: "{notice.message}"', entry)


def failed_calls(history: list[Entry]) -> Iterator[Fact]:
    for call, failures in (("bind", each(history, BindFailed)), ("evict", each(history, EvictionFailed))):
        for entry, event in failures[-1:]:
            calls = f"{counted(len(failures), 'call')} to {call} {bare_name(event.name)}"
            answer = f': "{event.message}"' if event.message else "."
            yield logged(f"{calls} failed, the last{when(entry)}{answer}", entry)


def unmade_pods(context: Context, job: Job, group: str) -> Iterator[Fact]:
    """Why a vcjob has a task without pods."""
    made = {task.spec.role for task in context.replayer.cluster.members(group).values() if task.spec}
    unmade = [role for role in (job.spec.roles if job.spec else ()) if role.replicas and role.name not in made]
    if unmade:
        yield from failed_creations(_history(context, "vcjob", job))
    for role in unmade:
        if role.depends_on:
            text = f"Task {role.name} gets its pods only once {listed(role.depends_on)} is ready (dependsOn)."
            yield stated("observed", text, context.entry(job.position))


def word_on_pods(context: Context, group: PodGroup) -> Iterator[Fact]:
    """Of one waiting pod, unless the group's own status says the same."""
    said = " ".join(condition.message for condition in group.reported.conditions) if group.reported else ""
    refused = [
        (task.condition.reason == "Schedulable", name, task)
        for name, task in context.replayer.cluster.members(group.name).items()
        if task.status == "Pending" and task.condition and task.condition.message not in said
    ]
    if refused and not min(refused)[0]:
        yield from last_word(_history(context, "pod", min(refused)[2]))


def _history(context: Context, kind: Kind, about: Aggregate) -> list[Entry]:
    events = context.recording.history(kind, about.name, about.uid)
    return [entry for entry in events if entry.position <= context.replayer.cluster.position]
