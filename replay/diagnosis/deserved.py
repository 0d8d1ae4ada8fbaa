"""What each queue deserves, where the evidence is whole enough to say."""

from collections.abc import Iterator

from lahar.domain.entitlements import Amounts, Division, divide, tolerance
from lahar.domain.resources import PODS, is_countable
from lahar.replay.diagnosis.scene import Scene


def sees_shares(scene: Scene) -> bool:
    """One missing node, queue or pod changes every queue's share."""
    if not all(scene.shows(kind, "complete") for kind in ("node", "queue", "podgroup")) or scene.lacks_nodes():
        return False
    cluster = scene.cluster
    is_sized = all(node.allocatable is not None for node in cluster.nodes.values())
    return is_sized and all(scene.shows_all_pods_of("queue", name) for name in cluster.queues)


def division_of(scene: Scene) -> Division | None:
    """None also where the config has no plugin that divides the cluster."""
    if not (scene.knows_config and sees_shares(scene)):
        return None
    totals = scene.ledger
    totals.catch_up()
    specs = {name: queue.spec for name, queue in scene.cluster.queues.items() if queue.spec}
    active = {name: totals.requested[name] for name in specs if totals.requested[name] or totals.jobs_in[name]}
    return divide(scene.policy, totals.capacity, specs, active)


def stated(deserved: Amounts) -> Iterator[tuple[str, float]]:
    """The resources of a share that can be compared with what a queue's pods request."""
    for resource, amount in deserved.items():
        if resource != PODS and is_countable(resource) and amount >= tolerance(resource):
            yield resource, amount
