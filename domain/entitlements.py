"""What each queue is entitled to, from totals alone: by weight (proportion) or as its spec says (capacity)."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.policy import Policy
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, is_bytes, nonzero, total
from lahar.domain.specs import QueueSpec

Amounts: TypeAlias = Mapping[str, float]
"""Like Resources, but a share may be a fraction and a limit infinite."""

Bound: TypeAlias = Literal["weight", "request", "capability", "guarantee", "spec"]

_ALWAYS_COMPARED = (CPU, MEMORY)


@dataclass(slots=True)
class Entitlement:
    real_capability: Amounts
    """Its capability, within what the others' guarantees leave. A resource that is absent is 0."""
    guarantee: Resources
    deserved: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, Bound] = field(default_factory=dict)
    """For each deserved resource, what settled the amount."""
    offered: dict[str, float] = field(default_factory=dict)
    """proportion: its weight's part of the cluster, before limits and before what other queues leave over."""
    ancestors: tuple[str, ...] = ()
    """In a capacity tree, nearest first."""
    is_leaf: bool = True


@dataclass(slots=True)
class Division:
    plugin: Literal["proportion", "capacity"]
    total: Resources
    queues: dict[str, Entitlement]
    """With proportion, only the queues that have a job."""
    is_tree: bool = False
    fault: str | None = None
    """What is wrong with the tree. While it stands, no queue is entitled to anything."""

    @property
    def is_by_weight(self) -> bool:
        """Then a queue may not pass what it deserves. Otherwise it may borrow, up to its capability."""
        return self.plugin == "proportion"


def divide(
    policy: Policy,
    cluster_total: Resources,
    specs: Mapping[str, QueueSpec],
    requested: Mapping[str, Resources],
    behaviour: Behaviour = OWN_BEHAVIOUR,
) -> Division | None:
    """By the policy's first queue plugin; None if it has none. `requested` has a key for each queue with a job."""
    for option in (option for tier in policy.tiers for option in tier):
        if option.name == "proportion":
            return by_weight(cluster_total, specs, requested)
        if option.name == "capacity":
            return by_capacity(cluster_total, specs, requested, option.enables("enableHierarchy"), behaviour)
    return None


def tolerance(resource: str) -> float:
    """Volcano takes amounts this close as equal: a tenth of the unit that it counts in."""
    return 0.1 if resource in (CPU, MEMORY, PODS) else 0.0001


def is_within(amounts: Amounts, limits: Amounts) -> bool:
    for name, amount in amounts.items():
        if (above := amount - limits.get(name, 0)) > 0 and above >= tolerance(name):
            return False
    return True


def is_empty(amounts: Amounts) -> bool:
    return all(amount < tolerance(name) for name, amount in amounts.items() if name != PODS)


def share_of(allocated: Resources, deserved: Amounts, plugin: str, behaviour: Behaviour = OWN_BEHAVIOUR) -> float:
    """The largest fraction of what it deserves that a queue holds."""
    if plugin == "capacity" and is_empty(deserved) and not behaviour.no_deserved_goes_first:
        return 1.0
    return max((allocated.get(name, 0) / due for name, due in deserved.items() if due >= tolerance(name)), default=0.0)


def by_weight(cluster_total: Resources, specs: Mapping[str, QueueSpec], requested: Mapping[str, Resources]) -> Division:
    """Each queue is offered its weight's part; what some cannot use goes to the others, again by weight."""
    unreserved = _unreserved(cluster_total, specs.values())
    queues = {name: _entitlement(unreserved, specs[name]) for name in sorted(requested) if name in specs}
    weights = {name: max(specs[name].weight, 0) for name in queues}
    all_weight = sum(weights.values())
    if not all_weight:
        return Division("proportion", cluster_total, queues)
    left: dict[str, float] = dict(cluster_total)
    for name, queue in queues.items():
        for resource in queue.real_capability:
            offer = queue.offered[resource] = cluster_total.get(resource, 0) * weights[name] / all_weight
            _grant(queue, resource, offer, requested[name].get(resource, 0))
            left[resource] = left.get(resource, 0) - queue.deserved[resource]
    if not is_empty(left):
        for resource in cluster_total:
            _share_out(resource, left[resource], queues, weights, requested)
    return Division("proportion", cluster_total, queues)


def _share_out(
    resource: str,
    left: float,
    queues: Mapping[str, Entitlement],
    weights: Mapping[str, int],
    requested: Mapping[str, Resources],
) -> None:
    """Those who reach their limit soonest are served first, so one pass gives what Volcano's rounds converge to."""
    wanted = {
        name: min(queue.real_capability[resource], requested[name].get(resource, 0)) - queue.deserved[resource]
        for name, queue in queues.items()
    }
    hungry = sorted((want / weights[name], name) for name, want in wanted.items() if want > 0 and weights[name])
    weight_left = sum(weights[name] for _, name in hungry)
    for _, name in hungry:
        if left <= 0:
            return
        queue, before = queues[name], queues[name].deserved[resource]
        _grant(queue, resource, before + left * weights[name] / weight_left, requested[name][resource])
        left -= queue.deserved[resource] - before
        weight_left -= weights[name]


def _grant(queue: Entitlement, resource: str, offer: float, request: int) -> None:
    # A rounding error must not turn 7 GPUs into 6.999..., which would refuse the seventh.
    if abs(offer - round(offer)) < (0.01 if is_bytes(resource) else 1e-6):
        offer = round(offer)
    # Nor may it settle a tie between two queues that deserve the same.
    offer = float(f"{offer:.14g}") if offer % 1 else offer
    bound: Bound = "weight"
    if queue.real_capability[resource] <= offer:
        offer, bound = queue.real_capability[resource], "capability"
    if request <= offer:
        offer, bound = request, "request"
    if (guaranteed := queue.guarantee.get(resource, 0)) > offer:
        offer, bound = guaranteed, "guarantee"
    queue.deserved[resource], queue.bounds[resource] = offer, bound


def by_capacity(
    cluster_total: Resources,
    specs: Mapping[str, QueueSpec],
    requested: Mapping[str, Resources],
    is_tree: bool,
    behaviour: Behaviour,
) -> Division:
    is_tree = is_tree and not behaviour.queue_tree_ignored
    division = by_tree(cluster_total, specs, requested, behaviour) if is_tree else by_spec(cluster_total, specs)
    if behaviour.deserved_within_request:
        for name, queue in division.queues.items():
            below = (other for other, due in division.queues.items() if name in due.ancestors)
            asked = total(requested.get(each, {}) for each in (name, *below))
            unasked = dict.fromkeys(queue.deserved if is_tree else _ALWAYS_COMPARED, 0)
            _declare(queue, dict(queue.deserved), {**unasked, **nonzero(asked)}, "request")
    return division


def by_spec(cluster_total: Resources, specs: Mapping[str, QueueSpec]) -> Division:
    unreserved = _unreserved(cluster_total, specs.values())
    queues = {name: _entitlement(unreserved, specs[name]) for name in sorted(specs)}
    for name, queue in queues.items():
        _declare(queue, specs[name].deserved, {CPU: 0, MEMORY: 0, **queue.real_capability})
    return Division("capacity", cluster_total, queues)


def by_tree(
    cluster_total: Resources,
    specs: Mapping[str, QueueSpec],
    with_jobs: Iterable[str],
    behaviour: Behaviour = OWN_BEHAVIOUR,
) -> Division:
    children: dict[str, list[str]] = {}
    for name in sorted(specs.keys() - {ROOT}):
        children.setdefault(specs[name].parent or ROOT, []).append(name)
    queues = _descend(cluster_total, specs, children, behaviour) if ROOT in specs else {}
    faults = [
        *(
            f"the parent of queue {names[0]}, {parent}, does not exist"
            for parent, names in children.items()
            if parent not in specs
        ),
        *(f"the parents of queue {name} form a cycle" for name in sorted(specs.keys() - queues.keys())),
        *(f"queue {name} has both child queues and jobs" for name in sorted(children.keys() & with_jobs)),
    ]
    if not faults and queues and behaviour.queue_tree_strict:
        faults += _overdrawn(cluster_total, specs, children, queues)
    if faults:
        return Division("capacity", cluster_total, {}, is_tree=True, fault=faults[0])
    return Division("capacity", cluster_total, dict(sorted(queues.items())), is_tree=True)


def _overdrawn(
    cluster_total: Resources,
    specs: Mapping[str, QueueSpec],
    children: Mapping[str, list[str]],
    queues: Mapping[str, Entitlement],
) -> Iterator[str]:
    def capability(name: str) -> Resources:
        if name == ROOT:
            return cluster_total
        inherited = capability(specs[name].parent or ROOT)
        return {
            **{resource: inherited.get(resource, 0) for resource in _ALWAYS_COMPARED},
            **nonzero(specs[name].capability),
        }

    for parent, names in children.items():
        for name in names:
            if not is_within(capability(name), capability(parent)):
                yield f"queue {name} has a larger capability than its parent, {parent}"
        deserved: Counter[str] = Counter()
        for name in names:
            deserved.update(queues[name].deserved)
        if not is_within(deserved, cluster_total if parent == ROOT else queues[parent].deserved):
            yield f"the children of queue {parent} deserve more than it does"
        if not is_within(total(specs[name].guarantee for name in names), queues[parent].guarantee):
            yield f"the children of queue {parent} are guaranteed more than it is"


def _descend(
    cluster_total: Resources, specs: Mapping[str, QueueSpec], children: Mapping[str, list[str]], behaviour: Behaviour
) -> dict[str, Entitlement]:
    unlimited = dict.fromkeys((*_ALWAYS_COMPARED, *cluster_total), math.inf)
    top = [specs[name] for name in children.get(ROOT, ())]
    capability = unlimited if is_empty(specs[ROOT].capability) else specs[ROOT].capability
    queues = {
        ROOT: Entitlement(
            cluster_total if behaviour.root_is_cluster else capability, total(spec.guarantee for spec in top)
        )
    }
    reached = [ROOT]
    for parent in reached:
        names = children.get(parent, [])
        queues[parent].is_leaf = not names
        unreserved = _unreserved(queues[parent].real_capability, [specs[name] for name in names])
        for name in names:
            # A child inherits what its capability omits, which matters once its guarantee is added back.
            inherited = [specs[ancestor].capability for ancestor in (parent, *queues[parent].ancestors)]
            queues[name] = _entitlement(unreserved, specs[name], inherited)
            queues[name].ancestors = (parent, *queues[parent].ancestors)
            limits = queues[name].real_capability if behaviour.tree_deserved_clamped else {}
            _declare(queues[name], specs[name].deserved, limits)
        reached += names
    for name in children.get(ROOT, ()):
        for resource, amount in queues[name].deserved.items():
            queues[ROOT].deserved[resource] = queues[ROOT].deserved.get(resource, 0) + amount
            queues[ROOT].bounds[resource] = "spec"
    return queues


def _unreserved(whole: Amounts, specs: Iterable[QueueSpec]) -> dict[str, float]:
    reserved = total(spec.guarantee for spec in specs)
    return {name: max(amount - reserved.get(name, 0), 0) for name, amount in whole.items()}


def _entitlement(unreserved: Amounts, spec: QueueSpec, inherited: Iterable[Resources] = ()) -> Entitlement:
    limits: dict[str, int] = {}
    for capability in (spec.capability, *inherited):
        for name, amount in capability.items():
            if amount > 0 or name not in _ALWAYS_COMPARED:
                limits.setdefault(name, amount)
    real_capability = {
        name: min(unreserved.get(name, 0) + spec.guarantee.get(name, 0), limits.get(name, math.inf))
        for name in sorted({*unreserved, *spec.guarantee})
    }
    return Entitlement(real_capability, spec.guarantee)


def _declare(queue: Entitlement, deserved: Amounts, limits: Amounts, limit: Bound = "capability") -> None:
    for resource in sorted({*deserved, *queue.guarantee}):
        amount: float = deserved.get(resource, 0)
        bound: Bound = "spec"
        if limits.get(resource, math.inf) < amount:
            amount, bound = limits[resource], limit
        if (guaranteed := queue.guarantee.get(resource, 0)) > amount:
            amount, bound = guaranteed, "guarantee"
        queue.deserved[resource], queue.bounds[resource] = amount, bound
