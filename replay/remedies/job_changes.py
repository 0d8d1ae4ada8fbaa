"""Changes to the waiting job itself."""

from collections.abc import Iterator
from functools import partial
from itertools import dropwhile

from lahar.domain import reasons as r
from lahar.domain.admission import admitted, priority_class
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Constraints, Taint, Toleration
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.task import TaskCreated
from lahar.domain.gangs import count_ready
from lahar.domain.job_rules import owning_job
from lahar.domain.resources import largest, total
from lahar.domain.specs import PodGroupSpec
from lahar.domain.topology import NetworkTopology
from lahar.domain.units import by_importance, counted, describe_amount, describe_resources, listed
from lahar.replay.core.priorities import class_on_pods_only
from lahar.replay.core.sandbox import MOST_SUPPLIED_PODS, Sandbox
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate, pods_needed
from lahar.replay.remedies.changes import Change, ChangeKind

_MOST_TAINTS = 4
_SET_BY_KUBERNETES = "node.kubernetes.io/"


def job_changes(blocked: BlockedJob) -> Iterator[Candidate]:
    group = blocked.goal.group
    if any(why.gate == "podgroup" and not why.is_named_only for why in blocked.reasons(r.Missing)):
        yield Candidate("create", group, partial(_create_group, group))
    if any(held.by == "scheduling-gates" for held in blocked.reasons(r.Held)):
        yield Candidate("ungate", group, partial(_ungate, group))
    if any(ban.because == "policy-never" for ban in blocked.reasons(r.MayNotEvict)):
        yield Candidate("preemption-policy", group, partial(_allow_preempting, group))
    for few in blocked.reasons(r.TooFewPods):
        has_model = not few.subgroup and any(not few.role or spec.role == few.role for spec in blocked.waiting)
        if has_model and few.needs <= MOST_SUPPLIED_PODS:
            yield Candidate("create", f"{group} {few.role}", partial(_create_pods, blocked, few))
    if any(blocked.reasons(r.NoVictims, "preempt")) or any(blocked.reasons(r.NoVictims, "gangpreempt")):
        yield from _priority(blocked)
    if blocked.has(r.NoNode) and not blocked.has_made_up_pods:
        yield from _constraints(blocked)
        yield from _request(blocked)
    for refusal in blocked.reasons(r.NoHyperNode):
        yield from _higher_tier(blocked, refusal)
    yield from _min_member(blocked)


def _higher_tier(blocked: BlockedJob, refusal: r.NoHyperNode) -> Iterator[Candidate]:
    """Each tier above the one that it allows, and last the whole cluster."""
    tiers = sorted({known.spec.tier for known in blocked.cluster.hypernodes.values() if known.spec})
    group, subgroup, limit = blocked.goal.group, refusal.subgroup, refusal.highest_tier
    higher = [*(tier for tier in tiers if limit is not None and tier > limit), None]

    def apply(sandbox: Sandbox, step: int) -> Change:
        tier, spec = higher[step], sandbox.cluster.groups[group].spec or blocked.spec
        edit = {"network_topology": NetworkTopology(is_hard=tier is not None, highest_tier=tier)}
        if subgroup:
            policies = (each.model_copy(update=edit) if each.name == subgroup else each for each in spec.subgroups)
            sandbox.edit_group(group, subgroups=tuple(policies))
        else:
            sandbox.edit_group(group, **edit)
        whose = f"the networkTopology of its {subgroup} subgroups" if subgroup else "its networkTopology"
        text = (
            f"raise highestTierAllowed in {whose} from {limit} to {tier}"
            if tier is not None
            else f"set mode: soft in {whose}"
        )
        return Change(kind="topology", text=text)

    if limit is not None:
        yield Candidate("topology", subgroup or "", apply, len(higher))


def _create_group(group: str, sandbox: Sandbox, _: int) -> Change:
    queues = [task.spec.queue for task in sandbox.waiting_pods(group) if task.spec and task.spec.queue]
    spec = PodGroupSpec(min_member=1, queue=queues[0]) if queues else PodGroupSpec(min_member=1)
    sandbox.create(PodGroupCreated, group, spec=spec)
    return Change(kind="create", text=f"create PodGroup {group} in queue {spec.queue}, with minMember 1")


def _create_pods(blocked: BlockedJob, few: r.TooFewPods, sandbox: Sandbox, _: int) -> Change:
    like = next(spec for spec in blocked.waiting if not few.role or spec.role == few.role)
    for index in range(few.has, few.needs):
        name = f"{blocked.goal.group}-{few.role or 'missing'}-{index}"
        sandbox.create(TaskCreated, name, spec=like)
    role = f" of role {few.role}" if few.role else ""
    return Change(kind="create", text=f"create {counted(few.needs - few.has, 'more pod')}{role} like its others")


def _ungate(group: str, sandbox: Sandbox, _: int) -> Change:
    pods = sandbox.waiting_pods(group)
    gates = sorted({gate for task in pods if task.spec for gate in task.spec.gates})
    for task in pods:
        sandbox.edit_pod(task, gates=())
    return Change(kind="ungate", text=f"remove the scheduling gate{'s' if len(gates) > 1 else ''} {listed(gates)}")


def _allow_preempting(group: str, sandbox: Sandbox, _: int) -> Change:
    for task in sandbox.waiting_pods(group):
        # A pod without a priority of its own would take the policy from its class again.
        if task.spec:
            sandbox.edit_pod(task, may_preempt=True, priority=admitted(sandbox.cluster, task.spec).priority)
    return Change(kind="preemption-policy", text="give its pods a preemptionPolicy other than Never")


def _priority(blocked: BlockedJob) -> Iterator[Candidate]:
    own = priority_class(blocked.cluster, blocked.spec.priority_class).value
    higher = sorted(
        (known.spec.value, name)
        for name, known in blocked.cluster.priority_classes.items()
        if known.spec and known.spec.value > own and not name.startswith("system-")
    )

    if blocked.goal.group in blocked.cluster.groups:
        meant = class_on_pods_only(blocked.cluster, blocked.goal.group)
        higher = list(dropwhile(lambda each: each[1] != meant, higher)) or higher

    def apply(sandbox: Sandbox, step: int) -> Change:
        value, name = higher[step]
        sandbox.edit_group(blocked.goal.group, priority_class=name)
        return Change(kind="priority", text=f"give it priority class {name} ({value})")

    if higher:
        yield Candidate("priority", blocked.goal.group, apply, len(higher))


def barring_taints(cluster: Cluster, constraints: list[Constraints]) -> list[Taint]:
    """The taints that an operator has set, and that keep some of these pods off a node."""
    taints = dict.fromkeys(
        taint
        for _, node in sorted(cluster.nodes.items())
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule" and not taint.key.startswith(_SET_BY_KUBERNETES)
    )
    return [t for t in taints if any(not any(o.tolerates(t) for o in each.tolerations) for each in constraints)]


def spell_taint(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def _constraints(blocked: BlockedJob) -> Iterator[Candidate]:
    group, constraints = blocked.goal.group, [spec.constraints for spec in blocked.waiting]
    for taint in barring_taints(blocked.cluster, constraints)[:_MOST_TAINTS]:
        yield Candidate("tolerate", spell_taint(taint), partial(_tolerate, group, taint))
    for field, text, empty in (
        ("node_selector", "nodeSelector", ()),
        ("required_nodes", "required node affinity", None),
        ("required_affinity", "required pod affinity", ()),
        ("required_anti_affinity", "required pod anti-affinity", ()),
        ("spread", "topology spread constraints", ()),
        ("host_ports", "host ports", ()),
    ):
        if any(getattr(each, field) for each in constraints):
            yield Candidate("node-selector", field, partial(_drop, group, {field: empty}, text))


def _tolerate(group: str, taint: Taint, sandbox: Sandbox, _: int) -> Change:
    toleration = Toleration(key=taint.key, value=taint.value, effect=taint.effect)
    for task in sandbox.waiting_pods(group):
        if task.spec:
            tolerations = (*task.spec.constraints.tolerations, toleration)
            sandbox.edit_pod(task, constraints=task.spec.constraints.model_copy(update={"tolerations": tolerations}))
    return Change(kind="tolerate", text=f"let its pods tolerate the taint {spell_taint(taint)}")


def _drop(group: str, emptied: dict[str, object], text: str, sandbox: Sandbox, _: int) -> Change:
    for task in sandbox.waiting_pods(group):
        if task.spec:
            sandbox.edit_pod(task, constraints=task.spec.constraints.model_copy(update=emptied))
    return Change(kind="node-selector", text=f"drop its pods' {text}")


def _request(blocked: BlockedJob) -> Iterator[Candidate]:
    """Only for a pod that is larger than any node, which no amount of waiting helps."""
    biggest = largest(node.allocatable or {} for node in blocked.cluster.nodes.values())
    asked = largest(spec.request for spec in blocked.waiting)
    limits = {name: biggest[name] for name, amount in asked.items() if amount > biggest.get(name, 0) > 0}

    def apply(sandbox: Sandbox, _: int) -> Change:
        for task in sandbox.waiting_pods(blocked.goal.group):
            request = {name: min(amount, limits.get(name, amount)) for name, amount in task.request.items()}
            sandbox.edit_pod(task, request=request)
        text = f"ask for at most {describe_resources(limits)} a pod, the largest node's size"
        return _with_minimum_resources(sandbox, blocked, "request", text)

    if limits:
        yield Candidate("request", blocked.goal.group, apply)


def _min_member(blocked: BlockedJob) -> Iterator[Candidate]:
    group, minimum = blocked.goal.group, blocked.spec.min_member
    ready = count_ready(blocked.cluster.members(group).values())

    def apply(sandbox: Sandbox, step: int) -> Change:
        sandbox.edit_group(group, min_member=minimum - step - 1)
        field = "minAvailable" if owning_job(group, blocked.spec) else "minMember"
        text = f"lower its {field} from {minimum} to {minimum - step - 1}"
        return _with_minimum_resources(sandbox, blocked, "min-member", text)

    if blocked.waiting and minimum - ready > 1:
        yield Candidate("min-member", group, apply, minimum - ready - 1)


def _with_minimum_resources(sandbox: Sandbox, blocked: BlockedJob, kind: ChangeKind, text: str) -> Change:
    """Lowers minResources to what the pods now need. Only Volcano's job controller is known to do that by itself."""
    group, spec, before = blocked.goal.group, blocked.spec, blocked.spec.min_resources or {}
    holding = [task for task in sandbox.cluster.members(group).values() if task.is_allocated]
    asked = total(task.request for task in (*holding, *pods_needed(sandbox.cluster, blocked.goal)))
    lowered = {name: asked[name] for name, amount in before.items() if asked.get(name, amount) < amount}
    if lowered:
        sandbox.edit_group(group, min_resources={**before, **lowered})
    if not owning_job(group, spec):
        amounts = listed([describe_amount(name, lowered[name]) for name in sorted(lowered, key=by_importance)])
        text += f" and lower its minResources to {amounts}" if lowered else ""
        if spec.owner and spec.owner.kind != "Pod":
            text += f" (through {spec.owner.kind} {spec.owner.name}, which may undo an edit of the PodGroup)"
    return Change(kind=kind, text=text, min_resources=lowered)
