"""How a queue's limits come about, in sentences."""

import math

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Division, Entitlement, tolerance
from lahar.domain.shares import Shares
from lahar.domain.specs import QueueSpec
from lahar.domain.units import describe_amount, figure, some_of
from lahar.replay.core.rerun import Rerunnable


def describe_capability(view: Rerunnable, queue: str, resource: str) -> list[str]:
    """Nothing when it is simply what the queue's spec says."""
    cluster, division = view.cluster, view.shares.division
    if not division or queue not in division.queues or not (limit := _limit(cluster, division, queue, resource)):
        return []
    most = describe_amount(resource, division.queues[queue].real_capability.get(resource, 0))
    return [f"Queue {queue} may hold {most} at most{limit}."]


def describe_deserved(view: Rerunnable, queue: str, resource: str) -> list[str]:
    return derivation(view.cluster, view.shares, queue, resource)


def derivation(cluster: Cluster, known: Shares, queue: str, resource: str) -> list[str]:
    division = known.division
    if not division or queue not in division.queues:
        return []
    due = division.queues[queue]
    opening = f"Queue {queue} deserves {describe_amount(resource, due.deserved.get(resource, 0))}"
    match due.bounds.get(resource):
        case "spec":
            return [f"{opening}, as its spec says."]
        case "guarantee":
            return [f"{opening}, which is its guarantee."]
        case "request":
            return [f"{opening}, which is all that its pods ask for."]
        case "capability":
            limit = _limit(cluster, division, queue, resource)
            return [f"{opening}, the most that it may hold{limit or ', by its capability'}."]
        case "weight":
            return [f"{opening}: {_by_weight(cluster, division, due, queue, resource)}."]
    return [f"{opening}: " + ("its spec names none." if division.plugin == "capacity" else "the cluster has none.")]


def _by_weight(cluster: Cluster, division: Division, due: Entitlement, queue: str, resource: str) -> str:
    weights = {name: _spec(cluster, name).weight for name in division.queues}
    offered, whole = due.offered.get(resource, 0), figure(resource, division.total.get(resource, 0))
    if len(weights) == 1:
        return "no other queue has a job, so it gets the whole cluster"
    rivals = some_of([f"{name} {weight}" for name, weight in weights.items() if name != queue])
    text = (
        f"weight {weights[queue]} of {sum(weights.values())} ({rivals}) gives it {figure(resource, offered)} of {whole}"
    )
    extra = due.deserved.get(resource, 0) - offered
    return f"{text}, and {figure(resource, extra)} more that others cannot use" if extra > tolerance(resource) else text


def _limit(cluster: Cluster, division: Division, queue: str, resource: str) -> str:
    """What sets the real capability, with its leading punctuation. Empty when the queue's own spec does."""
    due = division.queues[queue]
    if due.real_capability.get(resource, 0) in (_spec(cluster, queue).capability.get(resource), math.inf):
        return ""
    if due.ancestors:
        return f": what its parent {due.ancestors[0]} may, less what its siblings are guaranteed"
    guarantees = {name: _spec(cluster, name).guarantee.get(resource, 0) for name in sorted(cluster.queues)}
    others = [f"{name} ({figure(resource, amount)})" for name, amount in guarantees.items() if amount and name != queue]
    if not others:
        return ", which is the whole cluster"
    whole = figure(resource, division.total.get(resource, 0))
    return f": the cluster has {whole}, and the rest is guaranteed to {some_of(others)}"


def _spec(cluster: Cluster, queue: str) -> QueueSpec:
    known = cluster.queues.get(queue)
    return (known.spec if known else None) or QueueSpec()
