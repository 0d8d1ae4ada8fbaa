"""The account of one pod."""

from collections.abc import Iterator

from lahar.domain.events.base import Entry
from lahar.domain.events.node import NodeCordoned, NodeUncordoned
from lahar.domain.events.task import (
    TaskBound,
    TaskDeleted,
    TaskDeletionRequested,
    TaskFinished,
    TaskLost,
    TaskStarted,
)
from lahar.domain.instants import format_duration
from lahar.replay.causes import Cause
from lahar.replay.causes.cause import Waiter
from lahar.replay.core.moments import Moment
from lahar.replay.core.subjects import job_name_of
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Explained, each, first, last, why
from lahar.replay.why.eviction import explain_eviction
from lahar.replay.why.explanation import Account, Fact, by, logged, stated, when
from lahar.replay.why.object_events import born, last_word, lasted, spec_of
from lahar.replay.why.past import explain_past, mostly, samples_of
from lahar.replay.why.reports import failed_calls
from lahar.replay.why.waiting import explain_wait

_DISRUPTIONS = {
    "PreemptionByScheduler": "another scheduler preempted it",
    "DeletionByTaintManager": "its node had a NoExecute taint that it did not tolerate",
    "DeletionByPodGC": "its node no longer existed",
    "TerminationByKubelet": "the kubelet ended it, under node pressure or in a shutdown",
}


def explain_pod(context: Context, events: list[Entry], moment: Moment, *, in_depth: bool = True) -> Explained:
    """`events` are all of one incarnation's, some of them at or before the moment."""
    history = [entry for entry in events if entry.position <= moment.position]
    uid = events[0].event.uid
    if (row := context.evictions.row_of(uid)) and row.position <= moment.position:
        return explain_eviction(context, row, events, in_depth=in_depth)
    ending = first(history, TaskFinished, TaskDeletionRequested, TaskDeleted)
    if not (ending or first(history, TaskBound, TaskStarted, TaskLost)):
        return _waiting(context, events, history, moment)
    headline, statements = _ended(context, history, ending) if ending else _placed(history)
    statements += _wait_before(context, history, ending, in_depth=in_depth)
    statements += failed_calls(history)
    statements += _afterwards(context, events[len(history) :])
    spec = spec_of(history)
    further = (why("podgroup", job_name_of(spec.group)),) if spec and spec.group else ()
    return Explained(Account(uid=uid, headline=headline, statements=tuple(statements)), next=further)


def _waiting(context: Context, events: list[Entry], history: list[Entry], moment: Moment) -> Explained:
    name, uid, since, spec = events[0].event.name, events[0].event.uid, born(history), spec_of(history)
    pod, said = Waiter("pod", name), [*last_word(history), *failed_calls(history)]
    samples = samples_of(context, pod, since, moment)
    finder, task = context.finder(moment), context.replayer.cluster.tasks.get(name)
    is_waiting = task.uid == uid if task else finder.waits(pod)
    if not (is_waiting and (spec or finder.derived(pod) or finder.cause(pod).report)):
        text = f"The evidence names {name}, but does not show its spec or whether it had a node."
        facts = (stated("unknown", SNAPSHOT_HINT), *said)
        account = Account(uid=uid, headline=stated("unknown", text, history[0]), statements=facts)
        return Explained(account, cause=Cause(code="unknown"))
    past = explain_past(context, spec.group, samples, since, moment) if since and spec and spec.group else ()
    waited = lasted(since, moment.at)
    opening = f"{name} has waited{waited}" if waited else f"{name} waits"
    more = [*said, *past, *_afterwards(context, events[len(history) :])]
    return explain_wait(context, finder, pod, uid, opening, samples, more)


def _placed(history: list[Entry]) -> tuple[Fact, list[Fact]]:
    latest, name = last(history, TaskBound, TaskStarted, TaskLost) or history[-1], history[0].event.name
    if isinstance(latest.event, TaskLost):
        return logged(f"{name} has been in phase Unknown{_place(history)}{when(latest, 'since')}.", latest), []
    if started := first(history, TaskStarted):
        since = f",{when(started, 'since')}" if when(started) else ""
        return logged(f"{name} is running{_place(history)}{since}.", started), []
    return logged(f"{name} was bound{_place(history, 'to')}{when(latest)}, and is not seen to run.", latest), []


def _ended(context: Context, history: list[Entry], ending: Entry) -> tuple[Fact, list[Fact]]:
    event, name, place = ending.event, ending.event.name, _place(history)
    if isinstance(event, TaskFinished):
        started = first(history, TaskStarted)
        is_timed = started and when(started) and event.precision != "neighbour"
        ran = f", after {format_duration(ending.logged_at - started.logged_at)}" if started and is_timed else ""
        notes = [event.reason] * bool(event.reason) + [f"exit code {event.exit_code}"] * bool(event.exit_code)
        cause = f" ({', '.join(notes)})" if notes and event.phase == "Failed" else ""
        removal = first(history, TaskDeletionRequested, TaskDeleted)
        removed = [logged(f"It was deleted{when(removal)}{by(removal)}.", removal)] if removal else []
        return logged(f"{name} {event.phase.lower()}{cause}{place}{when(ending)}{ran}.", ending), removed
    via = event.via if isinstance(event, TaskDeletionRequested) else "unknown"
    if via == "eviction-api":
        return _through_eviction_api(context, history, ending)
    had_node = "" if first(history, TaskBound) or not spec_of(history) else ", before it had a node"
    is_leaving = place and spec_of(history) and not first(history, TaskDeleted, TaskFinished)
    lingers = f", and is still terminating{place}" if is_leaving else ""
    headline = logged(f"{name} was deleted{when(ending)}{by(ending)}{had_node}{lingers}.", ending)
    if isinstance(event, TaskDeletionRequested) and event.reason in _DISRUPTIONS:
        return headline, [logged(f"Kubernetes gave the reason {event.reason}: {_DISRUPTIONS[event.reason]}.", ending)]
    if event.actor:
        return headline, [logged("That was a plain delete, not a preemption or a reclaim.", ending)]
    return headline, [stated("unknown", "The evidence shows no eviction, nor who deleted it. An audit log would.")]


def _through_eviction_api(context: Context, history: list[Entry], ending: Entry) -> tuple[Fact, list[Fact]]:
    name, node = ending.event.name, _node(history)
    earlier = [entry for entry in context.recording.history("node", node or "") if entry.position < ending.position]
    cordon = last(earlier, NodeCordoned, NodeUncordoned)
    if cordon and isinstance(cordon.event, NodeCordoned):
        text = f"{node} was cordoned{when(cordon)}{by(cordon)}, and the pod then evicted through the eviction API."
        headline = logged(f"{name} was drained from {node}{when(ending)}{by(ending)}.", ending)
        return headline, [logged(text, cordon, ending)]
    text = "That is the call that a drain or a descheduler makes. It is not a preemption or a reclaim."
    headline = logged(f"{name} was removed through the eviction API{when(ending)}{by(ending)}.", ending)
    return headline, [logged(text, ending)]


def _wait_before(context: Context, history: list[Entry], ending: Entry | None, *, in_depth: bool) -> Iterator[Fact]:
    since, spec, bound = born(history), spec_of(history), first(history, TaskBound)
    end = bound or ending
    if not (since and end and when(end) and (bound or spec)):
        return
    waited = format_duration(max(end.event.occurred_at - since.at, 0))
    yield logged(f"It waited {waited} for a node." if bound else f"It had waited {waited}.", history[0], end)
    if in_depth and spec and spec.group:
        until = Moment(end.position - 1, end.event.occurred_at)
        samples = samples_of(context, Waiter("pod", end.event.name), since, until)
        yield from mostly(samples)
        yield from explain_past(context, spec.group, samples, since, until)


def _afterwards(context: Context, later: list[Entry]) -> Iterator[Fact]:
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


def _place(history: list[Entry], word: str = "on") -> str:
    return f" {word} {node}" if (node := _node(history)) else ""
