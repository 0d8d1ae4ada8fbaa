"""The account of one pod, whatever became of it."""

from collections.abc import Iterator

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Entry
from lahar.domain.events.node import NodeCordoned, NodeUncordoned
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.task import (
    BindFailed,
    EvictionFailed,
    TaskBound,
    TaskDeleted,
    TaskDeletionRequested,
    TaskFinished,
    TaskLost,
    TaskStarted,
)
from lahar.domain.identity import namespace_of
from lahar.domain.instants import format_duration
from lahar.domain.specs import DEFAULT_QUEUE, VOLCANO, PodGroupSpec
from lahar.domain.units import counted
from lahar.replay.core.moments import Moment
from lahar.replay.core.subjects import job_name_of
from lahar.replay.remedies.trials import Goal
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Told, each, first, last, why
from lahar.replay.why.eviction import explain_eviction
from lahar.replay.why.object_events import born, last_word, lasted, spec_of
from lahar.replay.why.past import explain_past
from lahar.replay.why.statements import Account, Statement, by, logged, stated, when
from lahar.replay.why.waiting import Wait, explain_wait

_DISRUPTIONS = {
    "PreemptionByScheduler": "another scheduler preempted it",
    "DeletionByTaintManager": "its node had a NoExecute taint that it did not tolerate",
    "DeletionByPodGC": "its node no longer existed",
    "TerminationByKubelet": "the kubelet ended it, under node pressure or in a shutdown",
}


def explain_pod(context: Context, life: list[Entry], moment: Moment, *, in_depth: bool = True) -> Told:
    """`life` is all of one incarnation's events, some of which are at or before the moment."""
    history = [entry for entry in life if entry.position <= moment.position]
    name, uid = life[0].event.name, life[0].event.uid
    if (row := context.evictions.row_of(uid)) and row.position <= moment.position:
        return explain_eviction(context, row, life, in_depth=in_depth)
    ending = first(history, TaskFinished, TaskDeletionRequested, TaskDeleted)
    if not (ending or first(history, TaskBound, TaskStarted, TaskLost)):
        return _waiting(context, life, history, moment)
    headline, statements = _ended(context, history, ending) if ending else _placed(history)
    statements += _wait_before(context, history, ending, in_depth=in_depth)
    statements += _failed_calls(history)
    statements += _afterwards(context, life[len(history) :])
    spec = spec_of(history)
    further = (why("podgroup", job_name_of(spec.group)),) if spec and spec.group else ()
    headline = headline.model_copy(update={"text": f"{name} {headline.text}."})
    return Told(Account(uid=uid, headline=headline, statements=tuple(statements)), next=further)


def _waiting(context: Context, life: list[Entry], history: list[Entry], moment: Moment) -> Told:
    name, uid, since = life[0].event.name, life[0].event.uid, born(history)
    spec = spec_of(history)
    past = list(explain_past(context, Goal(spec.group, name), since, moment)) if since and spec and spec.group else []
    task = context.replayer.seek(moment.position).tasks.get(name)
    if task is None or task.uid != uid or task.spec is None:
        text = f"{name} is named in the evidence, which does not show its spec or whether it had a node."
        hint = stated("unknown", SNAPSHOT_HINT)
        statements = (*last_word(history), *_failed_calls(history), hint)
        return Told(Account(uid=uid, headline=stated("unknown", text, history[0]), statements=statements))
    wait = _wait_of(context, task, moment, history[0])
    waited = lasted(since, moment.at)
    text = f"{name} {f'has waited{waited}' if waited else 'waits'}: {wait.cause.text}."
    statements = (
        *wait.statements,
        *last_word(history),
        *_failed_calls(history),
        *past,
        *_afterwards(context, life[len(history) :]),
    )
    account = Account(uid=uid, headline=wait.cause.model_copy(update={"text": text}), statements=statements)
    return Told(account, wait.blockers, wait.remedies, wait.next)


def _wait_of(context: Context, task: Task, moment: Moment, created: Entry) -> Wait:
    scheduler = task.spec.scheduler_name if task.spec else VOLCANO
    if task.binding:
        text = f"the scheduler has chosen {task.binding.node} for it, and the bind has not yet taken effect"
        return Wait(stated("decided", text, context.entry(task.binding.position)))
    if task.group:
        return explain_wait(context, context.replayer.fork(moment.at), Goal(task.group, task.name))
    if scheduler not in context.replayer.scope.scheduler_names:
        return Wait(logged(f"it is for the scheduler {scheduler} to place, whose reasons are not known here", created))
    sandbox, group = context.replayer.fork(moment.at), f"{namespace_of(task.name)}/podgroup-{task.uid}"
    queue = (task.spec.queue if task.spec else None) or DEFAULT_QUEUE
    priority_class = task.spec.priority_class if task.spec else None
    spec = PodGroupSpec(queue=queue, min_member=1, min_resources=task.request, priority_class=priority_class)
    sandbox.create(PodGroupCreated, group, spec=spec)
    sandbox.edit_pod(task, group=group)
    wait = explain_wait(context, sandbox, Goal(group, task.name))
    clause = f"Volcano's controller has yet to give it a PodGroup; once it has one, {wait.cause.text}"
    return wait._replace(cause=stated(wait.cause.basis, clause, created))


def _placed(history: list[Entry]) -> tuple[Statement, list[Statement]]:
    latest = last(history, TaskBound, TaskStarted, TaskLost) or history[-1]
    place = _place(history)
    if isinstance(latest.event, TaskLost):
        return logged(f"has been in phase Unknown{place}{when(latest, 'since')}", latest), []
    if started := first(history, TaskStarted):
        return logged(f"is running{place}{when(started, 'since').replace(' since', ', since')}", started), []
    return logged(f"was bound{place.replace(' on', ' to', 1)}{when(latest)}, and is not seen to run", latest), []


def _ended(context: Context, history: list[Entry], ending: Entry) -> tuple[Statement, list[Statement]]:
    event, place = ending.event, _place(history)
    if isinstance(event, TaskFinished):
        started = first(history, TaskStarted)
        ran = (
            lasted(Moment(0, started.logged_at), ending.logged_at, ", after").lstrip()
            if started and when(started) and event.precision != "neighbour"
            else ""
        )
        notes = [event.reason] * bool(event.reason) + [f"exit code {event.exit_code}"] * bool(event.exit_code)
        cause = f" ({', '.join(notes)})" if notes and event.phase == "Failed" else ""
        removal = first(history, TaskDeletionRequested, TaskDeleted)
        removed = [logged(f"It was deleted{when(removal)}{by(removal)}.", removal)] if removal else []
        return logged(f"{event.phase.lower()}{cause}{place}{when(ending)}{ran}", ending), removed
    via = event.via if isinstance(event, TaskDeletionRequested) else "unknown"
    if via == "eviction-api":
        return _through_eviction_api(context, history, ending)
    had_node = "" if first(history, TaskBound) or not spec_of(history) else ", before it had a node"
    is_leaving = place and spec_of(history) and not first(history, TaskDeleted, TaskFinished)
    lingers = f", and is still terminating{place}" if is_leaving else ""
    headline = logged(f"was deleted{when(ending)}{by(ending)}{had_node}{lingers}", ending)
    if isinstance(event, TaskDeletionRequested) and event.reason in _DISRUPTIONS:
        return headline, [logged(f"Kubernetes gave the reason {event.reason}: {_DISRUPTIONS[event.reason]}.", ending)]
    if event.actor:
        return headline, [logged("That was a plain delete, not a preemption or a reclaim.", ending)]
    return headline, [stated("unknown", "The evidence shows no eviction, nor who deleted it. An audit log would.")]


def _through_eviction_api(context: Context, history: list[Entry], ending: Entry) -> tuple[Statement, list[Statement]]:
    node = _node(history)
    earlier = [entry for entry in context.recording.history("node", node or "") if entry.position < ending.position]
    cordon = last(earlier, NodeCordoned, NodeUncordoned)
    if cordon and isinstance(cordon.event, NodeCordoned):
        text = f"{node} was cordoned{when(cordon)}{by(cordon)}, and the pod then evicted through the eviction API."
        return logged(f"was drained from {node}{when(ending)}{by(ending)}", ending), [logged(text, cordon, ending)]
    text = "That is the call that a drain or a descheduler makes. It is not a preemption or a reclaim."
    return logged(f"was removed through the eviction API{when(ending)}{by(ending)}", ending), [logged(text, ending)]


def _wait_before(
    context: Context, history: list[Entry], ending: Entry | None, *, in_depth: bool
) -> Iterator[Statement]:
    since, spec, bound = born(history), spec_of(history), first(history, TaskBound)
    end = bound or ending
    if not (since and end and when(end) and (bound or spec)):
        return
    waited = format_duration(max(end.event.occurred_at - since.at, 0))
    yield logged(f"It waited {waited} for a node." if bound else f"It had waited {waited}.", history[0], end)
    if in_depth and spec and spec.group:
        until = Moment(end.position - 1, end.event.occurred_at)
        yield from explain_past(context, Goal(spec.group, end.event.name), since, until)


def _failed_calls(history: list[Entry]) -> Iterator[Statement]:
    for call, failures in (("bind", each(history, BindFailed)), ("evict", each(history, EvictionFailed))):
        if failures:
            entry, event = failures[-1]
            answer = f': "{event.message}"' if event.message else "."
            yield logged(f"{counted(len(failures), 'call')} to {call} it failed, the last{when(entry)}{answer}", entry)


def _afterwards(context: Context, later: list[Entry]) -> Iterator[Statement]:
    """For a moment before the log's end."""
    row = context.evictions.row_of(later[0].event.uid) if later else None
    steps = [(entry, f"bound to {event.node or 'a node'}") for entry, event in each(later, TaskBound)[:1]]
    if row:
        steps += [(entry, "evicted") for entry in later if entry.position == row.position]
    elif ending := first(later, TaskFinished, TaskDeletionRequested, TaskDeleted):
        steps.append((ending, "finished" if isinstance(ending.event, TaskFinished) else "deleted"))
    if steps:
        told = ", then ".join(f"{what}{when(entry)}" for entry, what in steps)
        yield logged(f"Afterwards: {told}.", *(entry for entry, _ in steps))


def _node(history: list[Entry]) -> str | None:
    return next((event.node for _, event in each(history, TaskBound) if event.node), None)


def _place(history: list[Entry]) -> str:
    return f" on {node}" if (node := _node(history)) else ""
