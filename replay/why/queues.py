"""The account of a queue: how what it deserves and what it holds come about."""

import math
from collections.abc import Iterator

from lahar.domain.events.base import Entry
from lahar.domain.events.queue import QueueAllocationReported, QueueStateChanged
from lahar.domain.invariants import allocation_gap
from lahar.domain.resources import PODS, Resources, minus, total
from lahar.domain.shares import QueueShare, Shares, shares
from lahar.domain.units import by_importance, counted, describe_amount, describe_resources, figure, some_of
from lahar.projections.history import HISTORY, HistoryFold
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import describe_hedged
from lahar.replay.core.moments import Moment
from lahar.replay.core.play import has_nodes
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.sufficiency import unsized_pods
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Explained, why
from lahar.replay.why.entitlement import derivation, describe_capability
from lahar.replay.why.explanation import Account, Fact, by, logged, stated, when_seen

_MOST_JOBS = 5


def explain_queue(context: Context, name: str, moment: Moment) -> Explained:
    """The queue is live at the moment."""
    cluster = context.replayer.seek(moment.position)
    queue, known = cluster.queues[name], shares(cluster, context.replayer.policy, context.replayer.behaviour)
    share = known.queues[name]
    is_snapshot = not cluster.coverage.follows("pod")
    has_unsized = is_snapshot and bool(unsized_pods(cluster, cluster.occupied_nodes()))
    is_denied = not cluster.coverage.denied.isdisjoint(("pod", "podgroup", "queue"))
    if has_unsized or is_denied or not cluster.coverage.covers("pod", "some"):
        lacking = "what each placed pod requests" if has_unsized else "all of its pods" if is_denied else "its pods"
        headline = stated("unknown", f"What queue {name} holds is unknown: the evidence does not show {lacking}.")
        hint = stated("unknown", SNAPSHOT_HINT)
        statements = (*_state(context, name, moment), *_reported(context, name, moment, None), hint)
        return Explained(Account(uid=queue.uid, headline=headline, statements=statements))
    waiting = _waiting(context, name, moment)
    resources = sorted({*share.requested, *share.allocated} - {PODS}, key=by_importance)
    descendants = [other for other in cluster.queues if other == name or name in cluster.ancestors(other)]
    held = total(amount for other, amount in cluster.allocated().items() if other in descendants)
    statements = (
        *_state(context, name, moment),
        _deserved(context, known, name, resources),
        *_allocated(context, share, name, resources),
        *_admission(context, share, name),
        *_reported(context, name, moment, held),
        *_describe_waiting(waiting, share),
        *context.caveats(),
    )
    account = Account(uid=queue.uid, headline=_headline(name, share, resources, len(waiting)), statements=statements)
    return Explained(account, next=tuple(why("podgroup", job_name_of(group)) for group in list(waiting)[:1]))


def _headline(name: str, share: QueueShare, resources: list[str], waiting: int) -> Fact:
    text = f"Queue {name} holds {describe_resources(share.allocated)}"
    if share.deserved and resources:
        due = share.deserved
        tightest = max(resources, key=lambda r: share.allocated.get(r, 0) / due[r] if due.get(r) else 0)
        text += f", and deserves {describe_amount(tightest, due.get(tightest, 0))}"
    jobs = f"; {counted(waiting, 'job')} {'waits' if waiting == 1 else 'wait'}" if waiting else ""
    return stated("recomputed", f"{text}{jobs}.")


def _state(context: Context, name: str, moment: Moment) -> Iterator[Fact]:
    queue = context.replayer.cluster.queues[name]
    if not queue.is_open and (entry := _latest(context, name, QueueStateChanged.topic, moment)):
        yield logged(
            f"It was set to {queue.reported.state}{when_seen(entry)}{by(entry)}, so it admits and places nothing.",
            entry,
        )
    if spec := queue.spec:
        settings = [f"weight {spec.weight}"]
        limits = {"capability": spec.capability, "guarantee": spec.guarantee, "deserved": spec.deserved}
        settings += [f"{word} {describe_resources(amounts)}" for word, amounts in limits.items() if amounts]
        settings += [f"priority {spec.priority}"] * bool(spec.priority) + [f"parent {spec.parent}"] * bool(spec.parent)
        settings += ["not reclaimable"] * (not spec.reclaimable)
        source = _latest(context, name, "queue.respecified.%", moment) or _latest(
            context, name, "queue.created.%", moment
        )
        yield stated("observed", f"Its spec: {'; '.join(settings)}.", source)


def _deserved(context: Context, known: Shares, name: str, resources: list[str]) -> Fact:
    cluster, division = context.replayer.cluster, known.division
    if not has_nodes(cluster) or not cluster.queues[name].spec:
        return stated("unknown", f"What it deserves is unknown without its spec and the nodes' sizes. {SNAPSHOT_HINT}")
    config = context.config_entry()
    if division is None:
        return stated(
            "recomputed", "The config has neither proportion nor capacity, so nothing limits a queue.", config
        )
    if division.fault:
        return stated("recomputed", f"It deserves nothing while the queue tree is broken: {division.fault}.", config)
    if name not in division.queues:
        return stated(
            "recomputed", "It has no job, and proportion shares the cluster only among queues that do.", config
        )
    shown = resources or sorted(division.queues[name].deserved.keys() - {PODS}, key=by_importance)
    lines = [line for resource in shown for line in derivation(cluster, known, name, resource)]
    use = "and it may take no more" if division.plugin == "proportion" else "beyond which it may be reclaimed from"
    return stated("recomputed", f"The {division.plugin} plugin sets what it deserves, {use}:", config, details=lines)


def _allocated(context: Context, share: QueueShare, name: str, resources: list[str]) -> Iterator[Fact]:
    cluster = context.replayer.cluster
    by_job: dict[str, list[Resources]] = {}
    for task in cluster.tasks_by_queue()[name]:
        if task.expected_status in ("Bound", "Running"):
            by_job.setdefault(task.group or task.name, []).append(task.request)
    if by_job and resources:
        amounts = {job: total(requests).get(resources[0], 0) for job, requests in by_job.items()}
        ranked = sorted(amounts, key=lambda job: (-amounts[job], job))
        named = some_of([f"{job_name_of(job)} ({figure(resources[0], amounts[job])})" for job in ranked], _MOST_JOBS)
        pods, own = counted(sum(map(len, by_job.values())), "pod"), describe_amount(resources[0], sum(amounts.values()))
        yield stated("recomputed", f"Allocated is the sum over {pods} bound or running. Of {own}: {named}.")
    if share.entitlement and not share.entitlement.is_leaf:
        children = [child for child in sorted(cluster.queues) if cluster.ancestors(child)[:1] == [name]]
        yield stated("recomputed", f"Its figures include those of its children, {some_of(children)}.")
    if share.deserved is not None:
        # Reclaim compares only the resources that deserved names, if it names any.
        over = {
            r: share.allocated[r] - due
            for r in [r for r in resources if share.deserved.get(r)] or resources
            if share.allocated.get(r, 0) > (due := share.deserved.get(r, 0))
        }
        if over and (spec := cluster.queues[name].spec):
            risk = "other queues may reclaim from it" if spec.reclaimable else "it is not reclaimable"
            if context.replayer.knows_config and not any("reclaim" in each for each in context.replayer.policy.actions):
                risk = "the config has no reclaim action to take that back"
            excess = some_of([describe_amount(resource, amount) for resource, amount in over.items()])
            yield stated("recomputed", f"It holds {excess} more than it deserves, and {risk}.")


def _admission(context: Context, share: QueueShare, name: str) -> Iterator[Fact]:
    """The sum that decides whether another job gets in, when that is not just what the queue holds."""
    resource = min(share.inqueue.keys() - {PODS}, key=by_importance, default=None)
    if resource and share.real_capability and (limit := share.real_capability.get(resource, 0)) != math.inf:
        held, promised, elastic = (part.get(resource, 0) for part in (share.allocated, share.inqueue, share.elastic))
        left = describe_amount(resource, max(limit - held - promised + elastic, 0))
        terms = [figure(resource, amount) for amount in (limit, held, promised, elastic)]
        text = (
            "New jobs may be admitted for {}: capability {} - allocated {} - admitted but not running {} + elastic {}."
        )
        details = describe_capability(context.replayer, name, resource)
        yield stated("recomputed", text.format(left, *terms), details=details)


def _reported(context: Context, name: str, moment: Moment, held: Resources | None) -> Iterator[Fact]:
    entry = _latest(context, name, QueueAllocationReported.topic, moment)
    if entry and isinstance(entry.event, QueueAllocationReported):
        reported = entry.event.allocated
        written = f", written{when_seen(entry)}{by(entry)}," if when_seen(entry) or by(entry) else ""
        verdict = "" if held is None else ", which differs" if allocation_gap(reported, held) else ", which agrees"
        text = f"Its status.allocated{written} is {describe_resources(reported)}{verdict}."
        yield logged(text, entry)


def _waiting(context: Context, name: str, moment: Moment) -> dict[str, str]:
    """Each waiting job, oldest first, with what it waits for."""
    finder, groups = context.finder(moment), context.replayer.cluster.groups
    own = [group for job in finder.waiting() if (group := groups.get(job.name)) and group.queue == name]
    own.sort(key=lambda group: (group.created_at or 0, group.name))
    return {group.name: describe_hedged(finder.cause(Waiter("podgroup", group.name))) for group in own}


def _describe_waiting(waiting: dict[str, str], share: QueueShare) -> Iterator[Fact]:
    by_cause: dict[str, list[str]] = {}
    for job, cause in waiting.items():
        by_cause.setdefault(cause, []).append(job_name_of(job))
    if by_cause:
        asked = describe_resources(minus(share.requested, share.allocated))
        lines = [f"{some_of(jobs)}: {cause}" for cause, jobs in by_cause.items()]
        text = "Waiting:" if asked == "nothing" else f"Its Pending pods ask for {asked}. Waiting:"
        yield stated("recomputed", text, details=lines)


def _latest(context: Context, name: str, topic: str, moment: Moment) -> Entry | None:
    """A queue's history is as long as the log, so it is never read whole."""
    sql = f"""SELECT position FROM {HISTORY.name} WHERE kind = 'queue' AND name = ? AND position <= ? AND topic LIKE ?
              ORDER BY position DESC LIMIT 1"""
    rows = context.recording.query(HistoryFold, sql, [name, moment.position, topic])
    entry = context.entry(rows[0]["position"]) if rows else None
    return entry if entry and entry.event.uid == context.replayer.cluster.queues[name].uid else None
