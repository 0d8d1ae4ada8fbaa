"""The account of a PodGroup or a Volcano Job."""

from collections import Counter
from collections.abc import Iterator

from lahar.domain import job_rules
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.domain.events.job import JobDeleted, JobStatusWritten
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupStatusDropped, PodGroupStatusWritten
from lahar.domain.events.volcano import PreemptorsLost
from lahar.domain.instants import format_clock, format_duration
from lahar.domain.resources import total
from lahar.domain.units import counted, describe_resources, listed, some_of
from lahar.replay.core.moments import Moment
from lahar.replay.core.subjects import job_name_of
from lahar.replay.remedies.trials import Goal
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Told, each, first, last
from lahar.replay.why.object_events import born, lasted
from lahar.replay.why.past import ROUTINE, describe_skips, explain_past
from lahar.replay.why.reports import events_of_group, failed_creations, unmade_pods, with_reports
from lahar.replay.why.statements import Account, Statement, by, logged, stated, when, when_seen
from lahar.replay.why.waiting import Wait, explain_wait


def explain_group(context: Context, life: list[Entry], moment: Moment, *, in_depth: bool = True) -> Told:
    """`life` is all of one incarnation's events, some of which are at or before the moment."""
    history = [entry for entry in life if entry.position <= moment.position]
    name, uid, title = life[0].event.name, life[0].event.uid, job_name_of(life[0].event.name)
    deletion = first(history, PodGroupDeleted)
    end = Moment(deletion.position - 1, deletion.logged_at) if deletion else moment
    is_watched = _is_watched_from_birth(context, history)
    started = _start(context, history, end)
    past = list(_wait_before(context, history, started, end, is_watched=is_watched, in_depth=in_depth))
    cluster = context.replayer.seek(end.position)
    group, pods = cluster.groups.get(name), _pods(cluster, name)
    if not (group and group.spec):
        text = f"{title} is named in the evidence, which does not show its spec."
        told = list(describe_skips(context, [entry for entry, _ in each(history, PreemptorsLost)]))
        told += [*_last_word(history), *events_of_group(history)]
        told += [logged(f"It was deleted{when(deletion)}{by(deletion)}.", deletion)] if deletion else []
        hint = stated("unknown", SNAPSHOT_HINT)
        return Told(Account(uid=uid, headline=stated("unknown", text, history[0]), statements=(*told, hint)))
    ready = sum(task.is_allocated or task.phase == "Succeeded" for task in pods)
    is_waiting = any(task.status == "Pending" for task in pods) or (not pods and group.phase in ("Pending", "Inqueue"))
    if deletion or not is_waiting:
        # A list of pods may be partial, so only a failure shows that one is missing.
        missing = min(max(group.spec.min_member - ready, 0), sum(task.phase == "Failed" for task in pods))
        headline = _settled(title, pods, history, deletion, missing, has_started=started is not None)
        statements = (*_census(pods, group.spec.queue, group.spec.min_member, is_gone=bool(deletion)), *past)
        return Told(Account(uid=uid, headline=headline, statements=statements))
    owner = cluster.jobs.get(job_rules.owning_job(name, group.spec) or "")
    if owner and not pods and owner.phase not in job_rules.ACTIVE:
        text = f"{title} is {owner.phase}, so no pod is being made for it, though its PodGroup is {group.phase}."
        headline = stated("observed", text, context.entry(owner.position), history[-1])
        return Told(Account(uid=uid, headline=headline, statements=tuple(past)))
    if chosen := [task.binding for task in pods if task.binding]:
        text = "the scheduler has chosen nodes for it, and the binds have not yet taken effect"
        wait = Wait(stated("decided", text, context.entry(chosen[0].position)))
    else:
        wait = explain_wait(context, context.replayer.fork(moment.at), Goal(name))
        wait = with_reports(context, wait, group, history)
        wait = wait._replace(statements=(*(unmade_pods(context, owner, name) if owner else ()), *wait.statements))
    pending = sum(task.status == "Pending" for task in pods)
    if ready and ready >= group.spec.min_member:
        opening = f"{title} runs with {counted(ready, 'pod')}, and {pending} more {'waits' if pending == 1 else 'wait'}"
    elif started or ready:
        has = f"{title} has {ready} of the {counted(group.spec.min_member, 'pod')} that it needs"
        opening = f"{has}, and waits {'again' if started else 'for the rest'}"
    else:
        waited = _waited(born(history), pods, moment, is_watched=is_watched)
        opening = f"{title} has waited{waited}" if waited else f"{title} waits"
    return _told(uid, opening, wait, *_last_word(history), *past, *_afterwards(life[len(history) :]))


def explain_job_without_group(context: Context, life: list[Entry], moment: Moment) -> Told:
    """A vcjob whose PodGroup the evidence does not show by the moment."""
    history = [entry for entry in life if entry.position <= moment.position]
    name, uid = life[0].event.name, life[0].event.uid
    job = context.replayer.seek(moment.position).jobs.get(name)
    if not job or job.uid != uid or not job.spec or job.phase != "Pending":
        ending = first(history, JobDeleted)
        state = f"was deleted{when(ending)}{by(ending)}" if ending else f"is {job.phase}" if job and job.spec else None
        text = f"{name} {state or 'is named in the evidence'}, and the evidence shows no PodGroup of its."
        return Told(Account(uid=uid, headline=logged(text, history[-1])))
    sandbox, group = context.replayer.fork(moment.at), f"{name}-{uid}"
    sandbox.create(PodGroupCreated, group, spec=job_rules.group_spec(sandbox.cluster, job, job.spec))
    wait = explain_wait(context, sandbox, Goal(group))
    assumed = stated(
        "assumed", "It has no PodGroup in the evidence, so one is made from its spec, as its controller would."
    )
    return _told(uid, f"{name} waits", wait, assumed)


def job_status(life: list[Entry], moment: Moment) -> Iterator[Statement]:
    history = [entry for entry in life if entry.position <= moment.position]
    for entry, event in each(history, JobStatusWritten)[-1:]:
        since = f", set{when_seen(entry)}" if when_seen(entry) else ""
        restarts = f", after {counted(event.status.retries, 'restart')}" if event.status.retries else ""
        yield logged(f"The vcjob's phase is {event.status.phase or 'Pending'}{since}{restarts}.", entry)
    yield from failed_creations(history)
    if deletion := first(history, JobDeleted):
        yield logged(f"The vcjob was deleted{when(deletion)}{by(deletion)}.", deletion)


def _told(uid: str, opening: str, wait: Wait, *more: Statement) -> Told:
    headline = wait.cause.model_copy(update={"text": f"{opening}: {wait.cause.text}."})
    account = Account(uid=uid, headline=headline, statements=(*wait.statements, *more))
    return Told(account, wait.blockers, wait.remedies, wait.next)


def _pods(cluster: Cluster, group: str) -> list[Task]:
    return [task for _, task in sorted(cluster.members(group).items())]


def _start(context: Context, history: list[Entry], end: Moment) -> Moment | None:
    """When its minimum had been bound, read off its pods when it was first reported to run, or else at the end."""
    running = (entry for entry, event in each(history, PodGroupStatusWritten) if event.status.running)
    position = next((entry.position for entry in running), end.position)
    cluster = context.replayer.seek(position)
    group = cluster.groups.get(history[0].event.name)
    times = sorted(task.bound_at for task in _pods(cluster, history[0].event.name) if task.bound_at is not None)
    needed = max(group.spec.min_member, 1) if group and group.spec else 1
    if len(times) < needed:
        return None
    return Moment(min(context.recording.log.position_at(times[0] - 1), position), times[needed - 1])


def _is_watched_from_birth(context: Context, history: list[Entry]) -> bool:
    """If not, it may have run and lost its pods unseen. Moves the replayer."""
    return context.replayer.seek(history[0].position).coverage.covers("pod", "changes")


def _waited(since: Moment | None, pods: list[Task], moment: Moment, *, is_watched: bool) -> str:
    oldest = min((task.created_at for task in pods if task.created_at), default=None)
    if since and oldest and oldest - since.at >= ROUTINE and not is_watched:
        return lasted(since._replace(at=oldest), moment.at, "for at least")
    return lasted(since, moment.at)


def _wait_before(
    context: Context, history: list[Entry], started: Moment | None, end: Moment, *, is_watched: bool, in_depth: bool
) -> Iterator[Statement]:
    if not (since := born(history)):
        return
    if started and started.at - since.at >= ROUTINE and not is_watched:
        made, placed = format_clock(since.at), format_clock(started.at)
        text = f"It was created at {made}, and its present pods got their nodes at {placed}."
        yield logged(text, history[0])
    elif started:
        waited = format_duration(max(started.at - since.at, 0))
        yield logged(f"It waited {waited}, and got its nodes at {format_clock(started.at)}.", history[0])
    if in_depth:
        yield from explain_past(context, Goal(history[0].event.name), since, started or end)


def _settled(
    title: str, pods: list[Task], history: list[Entry], deletion: Entry | None, missing: int, *, has_started: bool
) -> Statement:
    phases = {task.phase for task in pods}
    status = last(history, PodGroupStatusWritten) or history[0]
    if phases and phases <= {"Succeeded", "Failed"}:
        ended = f"{title} has finished" + (", with failed pods" if "Failed" in phases else "")
        if deletion:
            return logged(f"{ended}, and its PodGroup was deleted{when(deletion)}.", deletion)
        return logged(f"{ended}.", status)
    if deletion:
        early = "" if has_started else ", and is not seen to have started"
        return logged(f"{title}'s PodGroup was deleted{when(deletion)}{by(deletion)}{early}.", deletion)
    if not (held := [task for task in pods if task.is_allocated]):
        if not pods and isinstance(status.event, PodGroupStatusWritten) and (running := status.event.status.running):
            return logged(f"{title} reports {counted(running, 'running pod')}, and the evidence shows none.", status)
        return logged(f"{title} has no pod that runs or waits.", status)
    nodes = sorted({task.node for task in held if task.node})
    amount = describe_resources(total(task.request for task in held))
    state = "is running" if "Running" in phases else "has its nodes"
    state += f", {counted(missing, 'pod')} short of its minimum" if missing else ""
    return logged(f"{title} {state}: it holds {amount}{f' on {some_of(nodes)}' if nodes else ''}.", status)


def _census(pods: list[Task], queue: str, minimum: int, *, is_gone: bool) -> Iterator[Statement]:
    counts = [f"{count} {status}" for status, count in sorted(Counter(task.status for task in pods).items())]
    if counts:
        text = f"Its pods{' at the end' * is_gone}: {listed(counts)}, against a minimum of {minimum}, in queue {queue}."
        yield stated("observed", text)


def _last_word(history: list[Entry]) -> Iterator[Statement]:
    for entry, event in each(history, PodGroupStatusWritten)[-1:]:
        message = next((c.message for c in event.status.conditions if c.type == "Unschedulable" and c.message), None)
        written = f", last written{when_seen(entry)}," if when_seen(entry) else ""
        quoted = f', with the message "{message}"' if message and event.status.phase != "Running" else "."
        yield logged(f"Its status{written} says {event.status.phase or 'Pending'}{quoted}", entry)
    if dropped := each(history, PodGroupStatusDropped):
        text = (
            f"{counted(len(dropped), 'write')} of its status succeeded and stored nothing, so its phase means little."
        )
        yield logged(text, dropped[0][0], dropped[-1][0])


def _afterwards(later: list[Entry]) -> Iterator[Statement]:
    running = [entry for entry, event in each(later, PodGroupStatusWritten) if event.status.phase == "Running"]
    if running:
        yield logged(f"Afterwards it was reported Running{when(running[0])}.", running[0])
    elif deletion := first(later, PodGroupDeleted):
        yield logged(f"Afterwards it was deleted{when(deletion)}{by(deletion)}.", deletion)
