"""Why a job waits at one moment, and what would free it."""

from typing import NamedTuple

from lahar.domain import reasons as r
from lahar.domain.aggregates.task import Task
from lahar.domain.events.node import NodeAdded
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.resources import largest
from lahar.domain.specs import NodeSpec
from lahar.domain.units import by_importance, describe_amount, figure, listed, some_of
from lahar.domain.wording import describe, summarise
from lahar.replay.core.relaxed_policy import EVICTING, queue_plugin
from lahar.replay.core.sufficiency import Sufficiency
from lahar.replay.core.waivers import with_volume_trouble
from lahar.replay.remedies import Remedy, Sandbox, TrialResult, find_remedies
from lahar.replay.remedies.candidate_changes import pods_needed
from lahar.replay.remedies.changes import CONFIG_CHANGES, COSTS
from lahar.replay.remedies.trials import Goal, run_trial
from lahar.replay.why.blockers import Impediment, gates
from lahar.replay.why.context import SNAPSHOT_HINT, Context, has_nodes, short, why
from lahar.replay.why.gates import describe_bars, describe_further, describe_gates
from lahar.replay.why.object_events import last_word
from lahar.replay.why.statements import Blocker, Statement, stated
from lahar.scheduler import Cycle
from lahar.scheduler.support import config_warnings

_BOUNDLESS = 2**50
_DIAGNOSE = (("lahar", "diagnose"),)


class Wait(NamedTuple):
    cause: Statement
    """A clause, to follow the subject and a colon."""
    statements: tuple[Statement, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    next: tuple[tuple[str, ...], ...] = ()


def explain_wait(context: Context, sandbox: Sandbox, goal: Goal) -> Wait:
    """`sandbox` is a copy of the replayer's cluster."""
    pods = [task for task in sandbox.waiting_pods(goal.group) if goal.pod in (None, task.name)]
    troubled = with_volume_trouble(pods) or with_volume_trouble(pods_needed(sandbox.cluster, goal))
    wait = _recompute(context, sandbox, goal)
    return _behind_volumes(context, troubled, wait) if troubled else wait


def _behind_volumes(context: Context, task: Task, wait: Wait) -> Wait:
    """Lahar cannot see volumes, so what the scheduler says of them comes first, and no remedy can be confirmed."""
    life = context.recording.history("pod", task.name, task.uid)
    said = tuple(last_word([entry for entry in life if entry.position <= context.replayer.cluster.position]))
    clause = f"the scheduler reports a problem with the volumes of {bare_name(task.name)}"
    statements = (
        *said,
        stated("unknown", f"`kubectl describe pvc -n {namespace_of(task.name)}` shows the state of its claims."),
        stated(wait.cause.basis, f"Volumes aside, {wait.cause.text}."),
        *(statement for statement in wait.statements if statement.basis == "assumed"),
    )
    blocker = Blocker(gate="volumes", action="allocate", reason=clause)
    cause = stated("observed", clause, *(context.entry(position) for each in said for position in each.positions))
    return Wait(cause, statements, (blocker, *wait.blockers))


def _recompute(context: Context, sandbox: Sandbox, goal: Goal) -> Wait:
    has_pods = bool(sandbox.cluster.members(goal.group))
    sandbox.supply_pods(goal.group)
    if not has_nodes(sandbox.cluster):
        return _without_nodes(context, sandbox, goal)
    sandbox.supply_built_in_queues()
    cycle, outcome = sandbox.preview(), run_trial(sandbox.fork(), goal)
    if outcome.starts:
        wait = _about_to_start(sandbox, cycle, goal, outcome)
    else:
        wait = _stuck(context, Impediment(sandbox, cycle, goal), outcome)
    if not has_pods:
        wait = _before_pods(sandbox, cycle, goal, wait)
    for each in Sufficiency(context.replayer).of(goal.group):
        hides_nodes = each.code == "nodes-unlisted" and not each.names
        if hides_nodes or (each.code in ("pods-unsized", "pods-unseen") and not wait.blockers):
            wait = _in_doubt(wait, each.gap)
            break
    warnings = [warning for warning in config_warnings(sandbox.policy, sandbox.plugins) if "skipped" not in warning]
    notes = [stated("recomputed", f"In the config, {warning}.", context.config_entry()) for warning in warnings]
    return wait._replace(statements=(*wait.statements, *context.caveats(sandbox, goal.group), *notes))


def _in_doubt(wait: Wait, gap: str) -> Wait:
    cause = stated("unknown", f"{gap}, so the cause is unknown")
    without = stated(wait.cause.basis, f"With those left out, {wait.cause.text}.")
    return Wait(cause, (without, *wait.statements, stated("unknown", SNAPSHOT_HINT)))


def _before_pods(sandbox: Sandbox, cycle: Cycle, goal: Goal, wait: Wait) -> Wait:
    """Past admission, what the job waits for first is its pods. The rest is what they would meet."""
    group = sandbox.cluster.groups.get(goal.group)
    hints: tuple[Statement, ...] = ()
    if goal.group in cycle.admitted:
        opening = "our scheduler would admit it now"
    elif group and group.expected_phase != "Pending":
        opening = "it is admitted, but has no pods"
        events = f"`kubectl get events -n {namespace_of(goal.group)}`"
        hints = (stated("unknown", f"If that lasts, its controller cannot create them. {events} may say why."),)
    else:
        return wait
    if not sandbox.cluster.members(goal.group):
        unknown = stated("unknown", "The evidence does not say what its pods need.")
        if not (closed := _closed_queue(sandbox, goal)):
            return Wait(stated("recomputed", opening), (*hints, unknown))
        wait = Wait(stated("recomputed", closed.reason), (unknown,), (closed,))
    cause = stated("recomputed", f"{opening}; once it has pods, {wait.cause.text}")
    return wait._replace(cause=cause, statements=(*hints, *wait.statements))


def _closed_queue(sandbox: Sandbox, goal: Goal) -> Blocker | None:
    """Enqueue admits a group without minResources unasked, and the queue's state then refuses any pod of its."""
    queue = sandbox.cluster.queues.get(sandbox.cluster.groups[goal.group].queue or "")
    plugin = queue_plugin(sandbox.policy)
    if not (queue and plugin) or queue.is_open:
        return None
    return Blocker(gate=plugin, action="allocate", reason=f"queue {queue.name} is {queue.reported.state}")


def _about_to_start(sandbox: Sandbox, cycle: Cycle, goal: Goal, outcome: TrialResult) -> Wait:
    places = [f"{short(pod, goal.group)} to {node}" for pod, node in outcome.binds.items() if goal.pod in (None, pod)]
    binding = f"bind {some_of(places)}"
    if outcome.binds.keys() <= cycle.binds.keys():
        return Wait(stated("recomputed", f"nothing holds it back, and our scheduler would {binding}"), next=_DIAGNOSE)
    # The obstacle is what allocate meets when nobody is evicted.
    actions = tuple(action for action in sandbox.policy.actions if action not in EVICTING)
    impediment = Impediment(sandbox, sandbox.preview(sandbox.policy.model_copy(update={"actions": actions})), goal)
    then = stated("recomputed", f"Our scheduler would then {binding}.")
    if outcome.evictions:
        cause = stated("recomputed", f"it lacks room, and {_would_evict(outcome, goal)}")
        return Wait(cause, (*describe_gates(impediment), then), impediment.blockers(), next=_DIAGNOSE)
    leaving = [task for _, task in sorted(sandbox.cluster.tasks.items()) if task.expected_status == "Releasing"]
    if names := [short(task.name, goal.group) for task in leaving if task.node in outcome.binds.values()]:
        cause = stated("recomputed", f"it needs the room of {some_of(names)}, still terminating")
    elif goal.group in cycle.admitted and not (cycle.binds or cycle.pipelined):
        cause = stated("recomputed", "our scheduler would admit it now, and place it in the next cycle")
    else:
        cause = stated("recomputed", "other jobs go first, and its turn comes in a later cycle")
    return Wait(cause, (then,), impediment.blockers())


def _would_evict(outcome: TrialResult, goal: Goal) -> str:
    action = listed(list(dict.fromkeys(eviction.action for eviction in outcome.evictions)))
    victims = some_of(list(dict.fromkeys(f"{short(e.name, goal.group)} on {e.node}" for e in outcome.evictions)))
    return f"our scheduler would {action} {victims} for it"


def _stuck(context: Context, impediment: Impediment, outcome: TrialResult) -> Wait:
    sandbox, goal = impediment.sandbox, impediment.goal
    reasons = [refusal.reason for refusal in gates(impediment.refusals)]
    if all(isinstance(reason, r.AwaitingRoom) for reason in reasons):
        return _outrun(context, sandbox, goal, outcome)
    if isinstance(reasons[0], r.Missing) and not _is_surely_missing(reasons[0], sandbox):
        kind = "PodGroup" if reasons[0].gate == "podgroup" else reasons[0].gate
        cause = stated("unknown", f"its {kind} {reasons[0].name} is not in the evidence, so the cause is unknown")
        return Wait(cause, (stated("unknown", f"If it does not exist, that is the cause. {SNAPSHOT_HINT}"),))
    remedies, further = _remedies(context, sandbox, goal), impediment.further()
    oversize = _oversize(context, impediment) if reasons[0].shortfalls else None
    statements = (
        *describe_gates(impediment, has_named_first=not oversize),
        *describe_further(further),
        *(() if oversize else describe_bars(impediment, knows_config=context.replayer.knows_config)),
        _describe_remedies(remedies),
    )
    queues = [reason.queue for reason in reasons if isinstance(reason, r.QueueLimit | r.QueueOverused | r.QueueNotOpen)]
    cause = stated("recomputed", oversize or impediment.causes.summarise(reasons[0]))
    return Wait(
        cause,
        statements,
        (*impediment.blockers(), *(each for other, refusal in further for each in other.blockers_of(refusal))),
        remedies,
        tuple(why("queue", name) for name in queues[:1] if name in context.replayer.cluster.queues),
    )


def _oversize(context: Context, impediment: Impediment) -> str | None:
    """A pod that no node could hold matters more than the quota that happens to refuse it first."""
    sandbox, goal = impediment.sandbox, impediment.goal
    most = largest(node.allocatable or {} for node in sandbox.cluster.nodes.values())
    # Pods that are made up from minResources have no known size.
    pods = [t for t in sandbox.waiting_pods(goal.group) if goal.pod in (None, t.name)]
    known = [task for task in pods if task.name in context.replayer.cluster.tasks or (task.spec and task.spec.owner)]
    over = {
        task.name: found for task in known if (found := [n for n, a in task.request.items() if a > most.get(n, 0) > 0])
    }
    if not over or (not goal.pod and len(pods) - len(over) >= len(impediment.needed)):
        return None
    task = sandbox.cluster.tasks[min(over)]
    resource = min(over[task.name], key=by_importance)
    needs = f"{short(task.name, goal.group)} needs {describe_amount(resource, task.request[resource])}"
    ailing = [name for name, node in sorted(sandbox.cluster.nodes.items()) if node.spec.unhealthy.get(resource)]
    lost = f"; part of the capacity of {some_of(ailing)} is not allocatable" if ailing else ""
    return f"{needs}, and the largest node has only {figure(resource, most[resource])}{lost}"


def _outrun(context: Context, sandbox: Sandbox, goal: Goal, outcome: TrialResult) -> Wait:
    """This cycle has no objection to the job, and yet it does not start."""
    if not (later := gates(outcome.refusals)):
        return Wait(stated("unknown", "our scheduler neither places it nor names a reason"))
    remedies, reason = _remedies(context, sandbox, goal), later[0].reason
    impediment = Impediment(sandbox, Cycle(0, refusals={goal.group: outcome.refusals}), goal)
    freeing = _would_evict(outcome, goal) if outcome.evictions else "room is being freed"
    if reason.shortfalls:
        cause = f"{freeing}, but other jobs would take the room"
        statements = [stated("recomputed", f"After that, {impediment.causes.describe(reason)}.")]
    else:
        cause, statements = f"{freeing}, but then {describe(reason)}", []
    statements.append(_describe_remedies(remedies))
    return Wait(stated("recomputed", cause), tuple(statements), impediment.blockers(), remedies)


def _without_nodes(context: Context, sandbox: Sandbox, goal: Goal) -> Wait:
    """One boundless node stands in for the cluster, which leaves the refusals that hold on any cluster."""
    cluster = sandbox.cluster
    asked = [task.request for task in cluster.tasks.values()]
    asked += [group.spec.min_resources or {} for group in cluster.groups.values() if group.spec]
    sandbox.create(NodeAdded, "", spec=NodeSpec(allocatable={name: _BOUNDLESS for each in asked for name in each}))
    impediment = Impediment(sandbox, sandbox.preview(), goal)
    impediment.refusals = tuple(each for each in gates(impediment.refusals) if _holds_anywhere(each.reason, sandbox))
    lacking = stated("unknown", f"The evidence shows no node's size. {SNAPSHOT_HINT}")
    if not impediment.refusals:
        return Wait(stated("unknown", "the evidence does not show why"), (lacking,))
    cause = stated("recomputed", summarise(impediment.refusals[0].reason))
    statements = (*describe_gates(impediment, has_named_first=True), lacking, *context.caveats())
    return Wait(cause, statements, impediment.blockers())


def _holds_anywhere(reason: r.Reason, sandbox: Sandbox) -> bool:
    if isinstance(reason, r.Missing):
        return _is_surely_missing(reason, sandbox)
    return not isinstance(reason, r.NoNode | r.GangIncomplete | r.AwaitingRoom | r.TooFewPods)


def _is_surely_missing(missing: r.Missing, sandbox: Sandbox) -> bool:
    is_listed = sandbox.cluster.coverage.covers("queue" if missing.gate == "queue" else "podgroup", "complete")
    return is_listed and not missing.is_named_only


def _remedies(context: Context, sandbox: Sandbox, goal: Goal) -> tuple[Remedy, ...]:
    kinds = COSTS.keys() - CONFIG_CHANGES if context.is_config_refuted else None
    return tuple(find_remedies(sandbox, goal.group, pod=goal.pod, kinds=kinds))


def _describe_remedies(remedies: tuple[Remedy, ...]) -> Statement:
    if not remedies:
        return stated("unknown", "None of the changes that were tried would start it.")
    return stated("recomputed", remedies[0].describe(), details=(other.describe("Or") for other in remedies[1:]))
