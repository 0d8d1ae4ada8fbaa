"""Every job that waits at the end of a log."""

from functools import partial

from lahar.domain import job_rules
from lahar.domain.causes import CauseCode
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import DerivedGang
from lahar.domain.identity import subject
from lahar.domain.instants import EPOCH, SECOND, Instant
from lahar.domain.resources import Resources, total
from lahar.replay.causes.cause import Cause, Confidence, Waiter
from lahar.replay.causes.finder import CauseFinder
from lahar.replay.causes.history import ROUTINE, describe_wait, sample_causes
from lahar.replay.causes.remedy import describe_remedy, remedies_for, shared_remedies
from lahar.replay.causes.reports import Reports
from lahar.replay.causes.wording import settling_command
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.moments import moment_of
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.remedies import Remedy

_OBJECTS_SEARCHED = 800
"""A search for a remedy costs many cycles, so a larger cluster gets fewer, and the usual advice for the rest."""


class WaitingJob(Answer):
    subject: str
    cause: CauseCode
    confidence: Confidence | None
    summary: str
    remedy: str | None
    since: Time | None
    """None when the evidence has no time for it."""
    seconds: int | None
    queue: str | None
    requested: Resources
    """By its waiting pods, or its minResources while it has none."""
    details: Cause
    to_settle: str | None = None
    """For a cause that is possible or unknown, the one command whose output would tell."""


def waits(
    recording: Recording,
    volcano_version: str | None = None,
    *,
    search: bool = True,
    is_brief: bool = False,
    at_end: Replayer | None = None,
) -> tuple[WaitingJob, ...]:
    """Longest first. With `search`, remedies are tried for the longest wait of each cause and queue, and the others
    get those that start them too.

    They are stored with the projections, so asking again runs no scheduler until the log grows.
    `is_brief` is for a server: on a large cluster, a summary gives only the present cause.
    `at_end` is a replayer that has got there, and whose scheduler the caller needs too.
    """
    find = partial(_find_waits, recording, volcano_version, search, is_brief, at_end)
    if _has_extensions():
        return find()
    return recording.stored(f"waits {volcano_version} {search} {is_brief}", tuple[WaitingJob, ...], find)


def _has_extensions() -> bool:
    """Another package's plugin can change while the log and Lahar stay the same."""
    from importlib.metadata import entry_points

    from lahar.extensions import ENTRY_POINT_GROUP

    return bool(entry_points(group=ENTRY_POINT_GROUP))


def _find_waits(
    recording: Recording, volcano_version: str | None, search: bool, is_brief: bool, at_end: Replayer | None
) -> tuple[WaitingJob, ...]:
    end, replayer, reports = (
        moment_of(recording, None),
        at_end or Replayer(recording, volcano_version),
        Reports(recording),
    )
    cluster = replayer.seek(end.position)
    finder = CauseFinder.shared(replayer, reports, end.at)
    causes = {job: cause for job in finder.waiting() if (cause := finder.cause(job)).code != "none"}
    starts = {job: start for job in causes if (start := waiting_since(cluster, job))}
    sampled = {} if is_brief and replayer.is_large else starts
    samples = sample_causes(recording, Replayer(recording, volcano_version), reports, sampled, end, causes)
    searches = _OBJECTS_SEARCHED // replayer.size * search
    found, searched = [], set[tuple[CauseCode, str | None]]()
    for job in sorted(causes, key=lambda job: (starts.get(job, end.at), causes[job].code == "unknown", job.name)):
        cause, (queue, requested) = causes[job], _request(cluster, job, finder.derived(job))
        remedies: tuple[Remedy, ...] = ()
        if cause.obstacle and len(searched) < searches and (cause.code, queue) not in searched:
            searched.add((cause.code, queue))
            remedies = remedies_for(recording, finder, job, cause, limit=1)
        elif (cause.code, queue) in searched:
            remedies = shared_remedies(finder, job, cause)
        wait = WaitingJob(
            subject=subject(job.kind, job.name),
            cause=cause.code,
            confidence=cause.confidence,
            summary=describe_wait(cause, samples.get(job, ())),
            remedy=describe_remedy(cause, remedies),
            since=starts.get(job),
            seconds=(end.at - starts[job]) // SECOND if job in starts else None,
            queue=queue,
            requested=requested,
            details=cause,
            to_settle=settling_command(cause),
        )
        found.append(wait)
    return tuple(found)


def waiting_since(cluster: Cluster, job: Waiter) -> Instant | None:
    """A job's creation, unless it may have run since. Then it is the creation of its oldest waiting pod."""
    own = cluster.objects(job.kind).get(job.name)
    members = list(cluster.members(job.name).values()) if job.kind == "podgroup" else []
    born = own.created_at if own else None
    oldest = min((task.created_at for task in members if task.status == "Pending" and task.created_at), default=None)
    if oldest and (not born or oldest - born >= ROUTINE) and not (born and _never_ran(cluster, job.name)):
        return oldest
    return born if born and born > EPOCH else None


def _never_ran(cluster: Cluster, name: str) -> bool:
    """Volcano leaves the Scheduled condition on a group for good. A snapshot may have been trimmed of it."""
    group, pods = cluster.groups[name], cluster.members(name).values()
    was_scheduled = any(each.type == "Scheduled" for each in (group.reported.conditions if group.reported else ()))
    return cluster.coverage.follows("pod") and not was_scheduled and not any(task.node for task in pods)


def _request(cluster: Cluster, job: Waiter, played: DerivedGang | None) -> tuple[str | None, Resources]:
    if played and played.spec:
        return played.spec.queue, played.spec.min_resources or played.request
    if job.kind == "pod" and (task := cluster.tasks.get(job.name)):
        return task.spec.queue if task.spec else None, task.request
    if job.kind == "vcjob" and (spec := (vcjob := cluster.jobs[job.name]).spec):
        return spec.queue, job_rules.group_spec(cluster, vcjob, spec).min_resources or {}
    group = cluster.groups.get(job.name)
    asked = total(task.request for task in cluster.members(job.name).values() if task.status == "Pending")
    return group.queue if group else None, asked or (group and group.spec and group.spec.min_resources) or {}
