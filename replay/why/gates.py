"""A waiting job's gates in sentences: the arithmetic, who holds the resource, and why it may not evict."""

from collections.abc import Iterator

from lahar.domain import reasons as r
from lahar.domain.invariants import job_priority
from lahar.domain.resources import PODS
from lahar.domain.units import counted, describe_amount, figure, listed, some_of
from lahar.domain.wording import describe, summarise
from lahar.replay.core.priorities import class_on_pods_only
from lahar.replay.core.relaxed_policy import EVICTING
from lahar.replay.remedies.job_changes import barring_taints, spell_taint
from lahar.replay.why.blockers import Impediment, gates
from lahar.replay.why.context import short
from lahar.replay.why.entitlement import describe_capability, describe_deserved
from lahar.replay.why.statements import Blocker, Holder, Statement, sentence, stated

_HOW = {"holds": "", "admitted": ", admitted but not running", "ahead": ", placed in the same cycle"}
_MOST_HOLDERS = 5
_CANDIDATES = {
    "preempt": "Preempt takes only preemptable pods of its own queue",
    "reclaim": "Reclaim takes only preemptable pods of other queues that are reclaimable",
}


def describe_gates(impediment: Impediment, *, has_named_first: bool = False) -> Iterator[Statement]:
    """With `has_named_first`, the headline has said what the first gate is, and only its figures are left."""
    for index, refusal in enumerate(gates(impediment.refusals)):
        blocker = impediment.blockers_of(refusal)[0]
        text = _figures(refusal.reason, blocker.reason) if has_named_first and not index else blocker.reason
        if text:
            yield _gate(impediment, refusal, blocker, text)
        yield from _holders(blocker, impediment.goal.group)


def describe_further(further: list[tuple[Impediment, r.Refusal]]) -> Iterator[Statement]:
    for impediment, refusal in further:
        blocker = impediment.blockers_of(refusal)[0]
        if isinstance(refusal.reason, r.NoNode):
            yield stated("recomputed", f"Quotas aside, {_of_gang(impediment, blocker.reason)}.")
        else:
            yield stated("recomputed", f"The {blocker.gate} plugin would refuse it too: {blocker.reason}.")


def describe_bars(impediment: Impediment, *, knows_config: bool) -> Iterator[Statement]:
    """Why evicting does not help, where it conceivably could."""
    gate, actions = gates(impediment.refusals)[0], impediment.sandbox.policy.actions
    if not isinstance(gate.reason, r.NoNode | r.QueueLimit | r.QueueOverused | r.ClusterFull | r.GangIncomplete):
        return
    if isinstance(gate.reason, r.NoNode) and not gate.reason.shortfalls and not set(EVICTING) & set(actions):
        return
    if not knows_config:
        yield stated("unknown", "Whether it may preempt or reclaim depends on the config. The default does neither.")
    elif not set(EVICTING) & set(actions):
        yield stated("recomputed", "It may not evict anyone: the config's actions have neither preempt nor reclaim.")
    elif gate.action == "enqueue":
        yield stated(
            "recomputed", "It may not evict anyone: preempt and reclaim serve only jobs that enqueue has admitted."
        )
    else:
        for action in EVICTING:
            bar = _bar(impediment, action) if action in actions else f"the config has no {action} action"
            yield stated("recomputed", f"It cannot {action}: {bar}.")


def _figures(reason: r.Reason, description: str) -> str:
    if isinstance(reason, r.QueueLimit):
        return description.partition(": ")[2]
    return description.removeprefix(summarise(reason)).removeprefix(": ")


def _of_gang(impediment: Impediment, text: str) -> str:
    """The scheduler's words are about one pod, on nodes that the pods before it have filled."""
    if len(impediment.needed) < 2:
        return text
    pods = f"of the {len(impediment.needed)} pods that it needs at once"
    if placed := len(impediment.placed):
        return f"{pods}, only {placed} can be placed. For the next pod, {text}"
    return f"{pods}, none can be placed. For the first, {text}"


def _gate(impediment: Impediment, refusal: r.Refusal, blocker: Blocker, text: str) -> Statement:
    reason, sandbox, details = refusal.reason, impediment.sandbox, []
    if isinstance(reason, r.NoNode) and reason.filtered:
        details = list(_filters(impediment))
    if isinstance(reason, r.NoNode):
        text = _of_gang(impediment, text)
    if isinstance(reason, r.QueueLimit | r.QueueOverused) and blocker.resource:
        is_cap = isinstance(reason, r.QueueLimit) and reason.limit == "capability"
        word = describe_capability if is_cap else describe_deserved
        details = word(sandbox.cluster, sandbox.policy, reason.queue, blocker.resource)
    if refusal.action == "enqueue" and blocker.resource and impediment.needed:
        members = sandbox.cluster.members(impediment.goal.group).values()
        asked = sum(task.request.get(blocker.resource, 0) for task in members)
        if asked < (blocker.needed or 0):
            details.append(
                f"That is its minResources. Its pods request only {describe_amount(blocker.resource, asked)}."
            )
    if isinstance(reason, r.NoNode) or sandbox.policy.plugin(reason.gate) is None:
        return stated("recomputed", sentence(text), details=details)
    return stated("recomputed", f"At {refusal.action}, {reason.gate} refuses it: {text}.", details=details)


def _filters(impediment: Impediment) -> Iterator[str]:
    """The scheduler counts the nodes that each filter rules out. This names the commonest filters."""
    nodes = [node for _, node in sorted(impediment.sandbox.cluster.nodes.items())]
    constraints = [task.spec.constraints for task in impediment.needed if task.spec]
    wanted = dict.fromkeys(label for each in constraints for label in each.node_selector)
    if unmet := [label for label in wanted if not all(label.matches(node.spec.labels) for node in nodes)]:
        spelt = [f"{label.key}={','.join(label.values)}" for label in unmet]
        yield f"Its nodeSelector asks for {listed(spelt)}."
    if taints := barring_taints(impediment.sandbox.cluster, constraints):
        yield f"It does not tolerate {some_of([spell_taint(taint) for taint in taints])}."
    if cordoned := [node.name for node in nodes if node.spec.cordoned]:
        yield f"Cordoned: {some_of(cordoned)}."


def _holders(blocker: Blocker, group: str) -> Iterator[Statement]:
    """Of the scarcest resource only: the same jobs hold the rest."""

    def worded(holder: Holder, resource: str) -> str:
        name = "its own pods" if holder.name == group else short(holder.name, group)
        is_first = holder is blocker.holders[0]
        return f"{name} ({(describe_amount if is_first else figure)(resource, holder.amount)}{_HOW[holder.how]})"

    if blocker.resource and blocker.holders:
        named = some_of([worded(holder, blocker.resource) for holder in blocker.holders], _MOST_HOLDERS)
        yield stated("recomputed", f"{'The pod slots are held' if blocker.resource == PODS else 'Held'} by {named}.")


def _bar(impediment: Impediment, action: str) -> str:
    reasons = [refusal.reason for refusal in impediment.refusals if refusal.action == action]
    if gang := next((reason for reason in reasons if isinstance(reason, r.GangIncomplete)), None):
        return f"even with evictions it would have only {gang.has} of the {counted(gang.needs, 'pod')} that it needs"
    if not reasons:
        return "none of its pods is tried"
    if isinstance(reasons[0], r.MayNotEvict) and reasons[0].because == "not-starving" and impediment.has_minimum:
        return "its job has its minimum already, so no plugin counts it as starving"
    if not isinstance(reasons[0], r.NoVictims):
        return summarise(reasons[0])
    cluster, text = impediment.sandbox.cluster, _figures(reasons[0], describe(reasons[0])) or summarise(reasons[0])
    group = cluster.groups.get(impediment.goal.group)
    if reasons[0].without_candidates and not reasons[0].vetoed:
        return f"{text}. {_CANDIDATES[action]}"
    if "priority" in reasons[0].vetoed and group and group.spec:
        text += f". It may evict only jobs below its own priority, {job_priority(cluster, group.spec)}"
        if named := class_on_pods_only(cluster, group.name):
            text += f". Its pods have priority class {named}, but a job's priority is its PodGroup's, which names none"
    return text
