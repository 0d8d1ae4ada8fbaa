"""What Kubernetes adds to the pods and nodes that it is given."""

from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Taint
from lahar.domain.identity import namespace_of
from lahar.domain.reasons import QuotaExceeded, Shortfall
from lahar.domain.resources import Resources
from lahar.domain.specs import NodeSpec, PodSpec, PriorityClassSpec

SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClassSpec(value=2_000_000_000),
    "system-node-critical": PriorityClassSpec(value=2_000_001_000),
}
_NO_CLASS = PriorityClassSpec(value=0)
OUTAGE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def priority_class(cluster: Cluster, name: str | None) -> PriorityClassSpec:
    """The named class, or else the global default. One that does not exist counts as priority 0."""
    if name:
        known = cluster.priority_classes.get(name)
        return (known.spec if known else None) or SYSTEM_CLASSES.get(name, _NO_CLASS)
    defaults = (known.spec for known in cluster.priority_classes.values() if known.spec and known.spec.global_default)
    return min(defaults, key=lambda spec: spec.value, default=_NO_CLASS)


def admitted(cluster: Cluster, spec: PodSpec) -> PodSpec:
    if spec.priority is not None:
        return spec
    resolved = priority_class(cluster, spec.priority_class)
    return spec.model_copy(
        update={"priority": resolved.value, "may_preempt": spec.may_preempt and resolved.may_preempt}
    )


def quota_refusal(cluster: Cluster, namespace: str, request: Resources, added: Resources) -> QuotaExceeded | None:
    """Why the API server would not create such a pod, once pods that ask for `added` have been created.

    A pod's limits are not stored, so a quota on them is passed over, and so is one with scopes.
    """
    for name, quota in sorted(cluster.quotas.items()):
        if namespace_of(name) != namespace or (quota.spec and quota.spec.scopes):
            continue
        limits, shortfalls = quota.spec or quota.status, []
        for key, hard in sorted(limits.hard.items() if limits else ()):
            resource = key.removeprefix("requests.").removeprefix("count/")
            used = (quota.status.used.get(key, 0) if quota.status else 0) + added.get(resource, 0)
            if (needed := request.get(resource, 0)) > max(hard - used, 0):
                terms = {"hard": hard, "used": -used}
                shortfalls.append(Shortfall(resource=key, needed=needed, available=hard - used, terms=terms))
        if shortfalls:
            return QuotaExceeded(gate="pod", quota=name, shortfalls=tuple(shortfalls))
    return None


def with_outage_taint(spec: NodeSpec) -> NodeSpec:
    """It is this taint, and not the condition, that keeps pods off a node that is not ready."""
    if any(taint.key in OUTAGE_TAINTS for taint in spec.taints):
        return spec
    return spec.model_copy(update={"taints": (*spec.taints, Taint(key=OUTAGE_TAINTS[0]))})
