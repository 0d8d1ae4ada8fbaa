"""What Kubernetes adds to the pods and nodes that it is given."""

from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Taint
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


def with_outage_taint(spec: NodeSpec) -> NodeSpec:
    """It is this taint, and not the condition, that keeps pods off a node that is not ready."""
    if any(taint.key in OUTAGE_TAINTS for taint in spec.taints):
        return spec
    return spec.model_copy(update={"taints": (*spec.taints, Taint(key=OUTAGE_TAINTS[0]))})
