"""The account of a PodGroup or a Volcano Job."""

from collections import Counter
from collections.abc import Iterator

from lahar.domain import job_rules
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.domain.events.job import JobDeleted, JobStatusWritten
from lahar.domain.events.podgroup import PodGroupDeleted, PodGroupStatusDropped, PodGroupStatusWritten
from lahar.domain.events.volcano import PreemptorsLost
from lahar.domain.gangs import count_ready
from lahar.domain.instants import format_clock, format_duration
from lahar.domain.resources import total
from lahar.domain.units import counted, describe_resources, listed, some_of
from lahar.replay.causes import Cause
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import ROUTINE
from lahar.replay.causes.waits import waiting_since
from lahar.replay.core.moments import Moment
from lahar.replay.core.subjects import job_name_of
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Explained, each, first, last
from lahar.replay.why.explanation import Account, Fact, by, logged, stated, when, when_seen
from lahar.replay.why.object_events import born, lasted
from lahar.replay.why.past import describe_skips, explain_past, mostly, samples_of
from lahar.replay.why.reports import failed_creations, last_warning, refused_admissions, unmade_pods, word_on_pods
from lahar.replay.why.waiting import explain_wait


def explain_group(context: Context, events: list[Entry], moment: Moment, *, in_depth: bool = True) -> Explained:
    """`events` are all of one incarnation's, some of them at or before the moment."""
    history = [entry for entry in events if entry.position <= moment.position]
    name, uid, title = events[0].event.name, events[0].event.uid, job_name_of(events[0].event.name)
    deletion = first(history, PodGroupDeleted)
    end = Moment(deletion.position - 1, deletion.logged_at) if deletion else moment
    started = _start(context, history, end)
    past = list(_wait_before(context, history, started, end, in_depth=in_depth and bool(started or deletion)))
    finder, cluster = context.finder(end), context.replayer.cluster
    group, pods = cluster.groups.get(name), _pods(cluster, name)
    if group and not deletion and finder.waits(Waiter("podgroup", name)):
        more = [*past, *_afterwards(events[len(history) :])]
        return _waiting(context, history, moment, more, has_started=started is not None, in_depth=in_depth)
    has_waiting_pods = any(task.status == "Pending" for task in pods)
    if in_depth and (has_waiting_pods or not group) and name not in context.replayer.seek(moment.position).groups:
        finder, job = context.finder(moment), Waiter("podgroup", name)
        if finder.waits(job):
            said = [logged(f"It was deleted{when(deletion)}{by(deletion)}.", deletion)] if deletion else []
            said += _said_of_unshown(context, history)
            return explain_wait(context, finder, job, uid, f"{title} waits", more=said)
    cluster = context.replayer.seek(end.position)
    if not (group and group.spec):
        text = f"The evidence names {title}, but does not show its spec."
        facts = [stated("unknown", SNAPSHOT_HINT), *_said_of_unshown(context, history), *_last_word(history)]
        facts += [logged(f"It was deleted{when(deletion)}{by(deletion)}.", deletion)] if deletion else []
        account = Account(uid=uid, headline=stated("unknown", text, history[0]), statements=tuple(facts))
        return Explained(account, cause=Cause(code="none" if deletion or (group and group.phase) else "unknown"))
    owner = cluster.jobs.get(job_rules.owning_job(name, group.spec) or "")
    if owner and not (pods or deletion) and group.phase in ("Pending", "Inqueue"):
        text = f"{title} is {owner.phase}, so no pod is being made for it, though its PodGroup is {group.phase}."
        return Explained(
            Account(uid=uid, headline=stated("observed", text, context.entry(owner.position), history[-1]))
        )
    # A list of pods may be partial, so only a failure shows that one is missing.
    missing = min(max(group.spec.min_member - count_ready(pods), 0), sum(task.phase == "Failed" for task in pods))
    headline = _settled(title, pods, history, deletion, missing, has_started=started is not None)
    statements = (*_pod_counts(pods, group.spec.queue, group.spec.min_member, is_gone=bool(deletion)), *past)
    return Explained(Account(uid=uid, headline=headline, statements=statements))


def explain_job_without_group(context: Context, events: list[Entry], moment: Moment) -> Explained:
    """A vcjob whose PodGroup the evidence does not show by the moment."""
    history = [entry for entry in events if entry.position <= moment.position]
    name, uid, finder = events[0].event.name, events[0].event.uid, context.finder(moment)
    job, about = context.replayer.cluster.jobs.get(name), Waiter("vcjob", name)
    if job and job.uid == uid and finder.waits(about):
        return explain_wait(context, finder, about, uid, f"{name} waits")
    ending = first(history, JobDeleted)
    state = f"was deleted{when(ending)}{by(ending)}" if ending else f"is {job.phase}" if job and job.spec else None
    text = f"{name} {state or 'is named in the evidence'}, and the evidence shows no PodGroup for it."
    return Explained(
        Account(uid=uid, headline=logged(text, history[-1])), cause=Cause(code="none" if state else "unknown")
    )


def job_status(events: list[Entry], moment: Moment) -> Iterator[Fact]:
    history = [entry for entry in events if entry.position <= moment.position]
    for entry, event in each(history, JobStatusWritten)[-1:]:
        since = f", set{when_seen(entry)}" if when_seen(entry) else ""
        restarts = f", after {counted(event.status.retries, 'restart')}" if event.status.retries else ""
        yield logged(f"The vcjob's phase is {event.status.phase or 'Pending'}{since}{restarts}.", entry)
    yield from failed_creations(history)
    if deletion := first(history, JobDeleted):
        yield logged(f"The vcjob was deleted{when(deletion)}{by(deletion)}.", deletion)


def _waiting(
    context: Context, history: list[Entry], moment: Moment, more: list[Fact], *, has_started: bool, in_depth: bool
) -> Explained:
    name, job = history[0].event.name, Waiter("podgroup", history[0].event.name)
    start = waiting_since(context.replayer.cluster, job)
    since = Moment(context.recording.position_at(start), start) if start else born(history)
    samples = samples_of(context, job, since, moment) if in_depth else []
    finder, cluster = context.finder(moment), context.replayer.cluster
    group, pods, title = cluster.groups[name], _pods(cluster, name), job_name_of(name)
    ready, minimum = count_ready(pods), group.spec.min_member if group.spec else 0
    if ready and ready >= minimum:
        pending = len([task for task in pods if task.status == "Pending"])
        done = sum(task.phase == "Succeeded" for task in pods)
        counting = f", counting {done} that {'has' if done == 1 else 'have'} succeeded" if done else ""
        opening = f"{title} has its minimum of pods{counting}, and {pending} more {'waits' if pending == 1 else 'wait'}"
    elif has_started or ready:
        has = f"{title} has {ready} of the {counted(minimum, 'pod')} that it needs"
        opening = f"{has}, and waits {'again' if has_started else 'for the rest'}"
    else:
        waited = lasted(since, moment.at, "for" if start in (None, group.created_at) else "for at least")
        opening = f"{title} has waited{waited}" if waited else f"{title} waits"
    owner = cluster.jobs.get(job_rules.owning_job(name, group.spec) or "")
    facts = [
        *(unmade_pods(context, owner, name) if owner else ()),
        *word_on_pods(context, group),
        *(refused_admissions(history) if group.spec and group.phase == "Pending" else ()),
        *(() if group.spec else _said_of_unshown(context, history)),
        *_last_word(history),
        *(explain_past(context, name, samples, since, moment) if since else ()),
    ]
    return explain_wait(context, finder, job, group.uid, opening, samples, [*facts, *more])


def _said_of_unshown(context: Context, history: list[Entry]) -> Iterator[Fact]:
    yield from describe_skips(context, [entry for entry, _ in each(history, PreemptorsLost)])
    yield from refused_admissions(history)
    yield from last_warning(history)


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
    return Moment(min(context.recording.position_at(times[0] - 1), position), times[needed - 1])


def _wait_before(
    context: Context, history: list[Entry], started: Moment | None, end: Moment, *, in_depth: bool
) -> Iterator[Fact]:
    """A wait that has ended. Moves the replayer."""
    if not (since := born(history)):
        return
    # Unless its pods were watched from the start, it may have run and lost them unseen.
    is_watched = context.recording.coverage(history[0].position).covers("pod", "changes")
    name, until = history[0].event.name, started or end
    samples = samples_of(context, Waiter("podgroup", name), since, until) if in_depth else []
    if started and started.at - since.at >= ROUTINE and not is_watched:
        made, placed = format_clock(since.at), format_clock(started.at)
        yield logged(f"It was created at {made}, and its present pods got their nodes at {placed}.", history[0])
    elif started:
        waited = format_duration(max(started.at - since.at, 0))
        yield logged(f"It waited {waited}, and got its nodes at {format_clock(started.at)}.", history[0])
    if in_depth:
        yield from mostly(samples)
        yield from explain_past(context, name, samples, since, until)


def _settled(
    title: str, pods: list[Task], history: list[Entry], deletion: Entry | None, missing: int, *, has_started: bool
) -> Fact:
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


def _pod_counts(pods: list[Task], queue: str, minimum: int, *, is_gone: bool) -> Iterator[Fact]:
    counts = [f"{count} {status}" for status, count in sorted(Counter(task.status for task in pods).items())]
    if counts:
        text = f"Its pods{' at the end' * is_gone}: {listed(counts)}, against a minimum of {minimum}, in queue {queue}."
        yield stated("observed", text)


def _last_word(history: list[Entry]) -> Iterator[Fact]:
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


def _afterwards(later: list[Entry]) -> Iterator[Fact]:
    running = [entry for entry, event in each(later, PodGroupStatusWritten) if event.status.phase == "Running"]
    if running:
        yield logged(f"Afterwards it was reported Running{when(running[0])}.", running[0])
    elif deletion := first(later, PodGroupDeleted):
        yield logged(f"Afterwards it was deleted{when(deletion)}{by(deletion)}.", deletion)
