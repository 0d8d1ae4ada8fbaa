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
from lahar.domain.resources import PODS, largest, total
from lahar.domain.specs import PodGroupSpec
from lahar.domain.units import counted, describe_resources, listed
from lahar.replay.core.priorities import class_on_pods_only
from lahar.replay.core.sandbox import MOST_SUPPLIED_PODS, Sandbox
from lahar.replay.remedies.candidate_changes import Impasse, Lever, pods_needed
from lahar.replay.remedies.changes import Change

_MOST_TAINTS = 4
_SET_BY_KUBERNETES = "node.kubernetes.io/"


def job_levers(impasse: Impasse) -> Iterator[Lever]:
    group = impasse.goal.group
    if any(why.gate == "podgroup" and not why.is_named_only for why in impasse.reasons(r.Missing)):
        yield Lever("create", group, partial(_create_group, group))
    if any(held.by == "scheduling-gates" for held in impasse.reasons(r.Held)):
        yield Lever("ungate", group, partial(_ungate, group))
    if any(ban.because == "policy-never" for ban in impasse.reasons(r.MayNotEvict)):
        yield Lever("preemption-policy", group, partial(_allow_preempting, group))
    for few in impasse.reasons(r.TooFewPods):
        if any(not few.role or spec.role == few.role for spec in impasse.waiting) and few.needs <= MOST_SUPPLIED_PODS:
            yield Lever("create", f"{group} {few.role}", partial(_create_pods, impasse, few))
    if any(impasse.reasons(r.NoVictims, "preempt")):
        yield from _priority(impasse)
    if impasse.has(r.NoNode):
        yield from _constraints(impasse)
        yield from _request(impasse)
    yield from _min_member(impasse)


def _create_group(group: str, sandbox: Sandbox, _: int) -> Change:
    queues = [task.spec.queue for task in sandbox.waiting_pods(group) if task.spec and task.spec.queue]
    spec = PodGroupSpec(min_member=1, queue=queues[0]) if queues else PodGroupSpec(min_member=1)
    sandbox.create(PodGroupCreated, group, spec=spec)
    return Change(kind="create", text=f"create PodGroup {group} in queue {spec.queue}")


def _create_pods(impasse: Impasse, few: r.TooFewPods, sandbox: Sandbox, _: int) -> Change:
    like = next(spec for spec in impasse.waiting if not few.role or spec.role == few.role)
    for index in range(few.has, few.needs):
        name = f"{impasse.goal.group}-{few.role or 'missing'}-{index}"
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


def _priority(impasse: Impasse) -> Iterator[Lever]:
    own = priority_class(impasse.cluster, impasse.spec.priority_class).value
    higher = sorted(
        (known.spec.value, name)
        for name, known in impasse.cluster.priority_classes.items()
        if known.spec and known.spec.value > own and not name.startswith("system-")
    )

    if impasse.goal.group in impasse.cluster.groups:
        meant = class_on_pods_only(impasse.cluster, impasse.goal.group)
        higher = list(dropwhile(lambda each: each[1] != meant, higher)) or higher

    def turn(sandbox: Sandbox, setting: int) -> Change:
        value, name = higher[setting]
        sandbox.edit_group(impasse.goal.group, priority_class=name)
        return Change(kind="priority", text=f"give it priority class {name} ({value})")

    if higher:
        yield Lever("priority", impasse.goal.group, turn, len(higher))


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


def _constraints(impasse: Impasse) -> Iterator[Lever]:
    group, constraints = impasse.goal.group, [spec.constraints for spec in impasse.waiting]
    for taint in barring_taints(impasse.cluster, constraints)[:_MOST_TAINTS]:
        yield Lever("tolerate", spell_taint(taint), partial(_tolerate, group, taint))
    for field, text, empty in (
        ("node_selector", "nodeSelector", ()),
        ("required_nodes", "required node affinity", None),
        ("required_affinity", "required pod affinity", ()),
        ("required_anti_affinity", "required pod anti-affinity", ()),
        ("spread", "topology spread constraints", ()),
        ("host_ports", "host ports", ()),
    ):
        if any(getattr(each, field) for each in constraints):
            yield Lever("node-selector", field, partial(_drop, group, {field: empty}, text))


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


def _request(impasse: Impasse) -> Iterator[Lever]:
    """Only for a pod that is larger than any node, which no amount of waiting helps."""
    biggest = largest(node.allocatable or {} for node in impasse.cluster.nodes.values())
    asked = largest(spec.request for spec in impasse.waiting)
    limits = {name: biggest[name] for name, amount in asked.items() if amount > biggest.get(name, 0) > 0}

    def turn(sandbox: Sandbox, _: int) -> Change:
        for task in sandbox.waiting_pods(impasse.goal.group):
            request = {name: min(amount, limits.get(name, amount)) for name, amount in task.request.items()}
            sandbox.edit_pod(task, request=request)
        _fit_minimum(sandbox, impasse)
        return Change(
            kind="request", text=f"ask for at most {describe_resources(limits)} a pod, the largest node's size"
        )

    if limits:
        yield Lever("request", impasse.goal.group, turn)


def _min_member(impasse: Impasse) -> Iterator[Lever]:
    group, minimum = impasse.goal.group, impasse.spec.min_member
    ready = sum(task.is_allocated or task.phase == "Succeeded" for task in impasse.cluster.members(group).values())

    def turn(sandbox: Sandbox, setting: int) -> Change:
        sandbox.edit_group(group, min_member=minimum - setting - 1)
        _fit_minimum(sandbox, impasse)
        return Change(kind="min-member", text=f"lower its minMember from {minimum} to {minimum - setting - 1}")

    if impasse.waiting and minimum - ready > 1:
        yield Lever("min-member", group, turn, minimum - ready - 1)


def _fit_minimum(sandbox: Sandbox, impasse: Impasse) -> None:
    """minResources follows the pods, as it does when a controller writes it."""
    if impasse.spec.min_resources:
        holding = [task for task in sandbox.cluster.members(impasse.goal.group).values() if task.is_allocated]
        asked = total(task.request for task in (*holding, *pods_needed(sandbox.cluster, impasse.goal)))
        minimum = {name: min(amount, asked.get(name, amount)) for name, amount in impasse.spec.min_resources.items()}
        sandbox.edit_group(impasse.goal.group, min_resources={n: a for n, a in minimum.items() if n != PODS})
