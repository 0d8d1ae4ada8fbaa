"""A waiting job's obstacles in sentences: the arithmetic, who holds the resource, and why it may not evict."""

from collections.abc import Iterator

from lahar.domain import reasons as r
from lahar.domain.invariants import job_priority
from lahar.domain.policy import EVICTING
from lahar.domain.resources import PODS
from lahar.domain.units import describe_amount, figure, some_of
from lahar.domain.wording import figures_of, summarise
from lahar.replay.causes.cause import Cause, Obstacle
from lahar.replay.causes.wording import describe_obstacle, describe_with_figures
from lahar.replay.core.priorities import class_on_pods_only
from lahar.replay.why.blockers import RefusedJob
from lahar.replay.why.context import short
from lahar.replay.why.entitlement import describe_capability, describe_deserved
from lahar.replay.why.explanation import Blocker, Fact, Holder, sentence, stated

_MOST_HOLDERS = 5
_CANDIDATES = {
    "preempt": "Preempt takes only preemptable pods of its own queue",
    "reclaim": "Reclaim takes only preemptable pods of other queues that are reclaimable",
    "gangpreempt": "It takes only preemptable pods of lower jobs in its own queue",
    "gangreclaim": "It takes only preemptable pods of other queues that are reclaimable",
}


def describe_gates(job: RefusedJob, cause: Cause, blockers: list[list[Blocker]]) -> Iterator[Fact]:
    """`blockers` has those of each obstacle. The headline names the cause's own, so only its figures are left."""
    for obstacle, own in zip(cause.obstacles, blockers, strict=True):
        is_named = obstacle is cause.obstacle
        if not is_named:
            finds = "also finds" if cause.obstacle else "finds instead"
            yield stated("recomputed", f"Lahar's scheduler {finds} that {describe_obstacle(obstacle)}.")
        if obstacle.limit not in ("node-size", "reported"):
            yield from _figures(job, obstacle, own[0])
            yield from _holders(own[0], job.goal.group)


def describe_further(further: list[tuple[RefusedJob, Obstacle]]) -> Iterator[Fact]:
    for job, obstacle in further:
        text = describe_with_figures(job.for_whole_job(obstacle) if obstacle.limit else obstacle)
        if isinstance(obstacle.reason, r.NoNode):
            yield stated("recomputed", f"Even without quotas, {_of_gang(job, text)}.")
        else:
            yield stated("recomputed", f"The {obstacle.reason.gate} plugin would refuse it too: {text}.")


def describe_bars(job: RefusedJob, obstacle: Obstacle) -> Iterator[Fact]:
    """Why evicting does not help, where it conceivably could."""
    reason, actions = obstacle.reason, job.view.policy.actions
    evicts = bool(set(EVICTING) & set(actions))
    could_help = reason.shortfalls or reason.is_secondary or (evicts and isinstance(reason, r.NoNode | r.NoHyperNode))
    if not could_help or obstacle.limit in ("node-size", "reported"):
        return
    if not job.view.knows_config:
        yield stated("unknown", "Whether it may preempt or reclaim depends on the config. The default does neither.")
    elif not evicts:
        yield stated("recomputed", "It may not evict anyone: the config's actions have neither preempt nor reclaim.")
    elif obstacle.action == "enqueue":
        yield stated("recomputed", "It may not evict anyone: only a job that enqueue has admitted may.")
    else:
        for verb in ("preempt", "reclaim"):
            for action in [each for each in (verb, f"gang{verb}") if each in actions] or [verb]:
                bar = _bar(job, action) if action in actions else f"the config has no {action} action"
                yield stated("recomputed", f"It cannot {action}: {bar}.")


def _of_gang(job: RefusedJob, text: str) -> str:
    """The scheduler's words are about one pod, on nodes that the pods before it have filled."""
    if len(job.needed) < 2:
        return text
    pods = f"of the {len(job.needed)} pods that it needs at once"
    if placed := len(job.placed):
        return f"{pods}, only {placed} can be placed. For the next pod, {text}"
    return f"{pods}, none can be placed. For the first, {text}"


def _figures(job: RefusedJob, obstacle: Obstacle, blocker: Blocker) -> Iterator[Fact]:
    reason, view, details = obstacle.reason, job.view, []
    if isinstance(reason, r.NoNode):
        cordoned = view.once("cordoned", lambda: sorted(n.name for n in view.cluster.nodes.values() if n.spec.cordoned))
        details = [f"Cordoned: {some_of(cordoned)}."] if cordoned and reason.filtered else []
        text = "; ".join(figures_of(reason)) or summarise(reason)
        yield stated("recomputed", sentence(_of_gang(job, text)), details=details)
        return
    if isinstance(reason, r.QueueLimit | r.QueueOverused) and blocker.resource:
        is_cap = isinstance(reason, r.QueueLimit) and reason.limit == "capability"
        word = describe_capability if is_cap else describe_deserved
        details = word(view, reason.queue, blocker.resource)
    if obstacle.action == "enqueue" and blocker.resource and job.needed:
        asked = sum(task.request.get(blocker.resource, 0) for task in view.cluster.members(job.goal.group).values())
        if asked < (blocker.needed or 0):
            details += [f"That is its minResources. Its pods request only {describe_amount(blocker.resource, asked)}."]
    if figures := figures_of(job.for_whole_job(obstacle).reason):
        text = f"At {obstacle.action}, {reason.gate} refuses it: {'; '.join(figures)}."
        yield stated("recomputed", text, details=details)


def _holders(blocker: Blocker, group: str) -> Iterator[Fact]:
    """Of the scarcest resource only: the same jobs hold the rest."""
    resource = blocker.resource or PODS

    def named(everyone: tuple[Holder, ...]) -> str:
        holders = everyone[: _MOST_HOLDERS + 1]
        names = ["its own pods" if holder.name == group else short(holder.name, group) for holder in holders]
        amounts = [(figure if index else describe_amount)(resource, each.amount) for index, each in enumerate(holders)]
        notes = [", admitted but not running" * (holder.how == "admitted") for holder in holders]
        worded = [f"{n} ({a}{note})" for n, a, note in zip(names, amounts, notes, strict=True)]
        return some_of(worded + [""] * (len(everyone) - len(holders)), _MOST_HOLDERS)

    if blocker.holders:
        held = "The pod slots are held" if resource == PODS else "Held"
        yield stated("recomputed", f"{held} by {named(blocker.holders)}.")
    if blocker.ahead:
        yield stated("recomputed", f"Lahar's scheduler would first serve {named(blocker.ahead)}, also waiting.")


def _bar(job: RefusedJob, action: str) -> str:
    reasons = [refusal.reason for refusal in job.refusals if refusal.action == action]
    if gang := next((reason for reason in reasons if isinstance(reason, r.GangIncomplete)), None):
        return f"even with evictions it would have only {figures_of(gang)[0]}"
    if not reasons:
        return "none of its pods is tried"
    if isinstance(reasons[0], r.MayNotEvict) and reasons[0].because == "not-starving" and job.has_minimum:
        return "its job has its minimum already, so no plugin counts it as starving"
    if not isinstance(reasons[0], r.NoVictims):
        return summarise(reasons[0])
    cluster, text = job.view.cluster, "; ".join(figures_of(reasons[0])) or summarise(reasons[0])
    group = cluster.groups.get(job.goal.group)
    if reasons[0].without_candidates and not reasons[0].vetoed:
        return f"{text}. {_CANDIDATES[action]}"
    if "priority" in reasons[0].vetoed and group and group.spec:
        text += f". It may evict only jobs below its own priority, {job_priority(cluster, group.spec)}"
        if named := class_on_pods_only(cluster, group.name):
            text += f". Its pods have priority class {named}, but a job's priority is its PodGroup's, which names none"
    return text
