"""Where a pod may run, in Kubernetes' own terms. All of it is hashable, so equal shapes can share work."""

from collections.abc import Mapping
from typing import Literal

from lahar.domain.value import Value


class Requirement(Value):
    """One test of a label. `matchLabels` and `nodeSelector` entries become `In` with one value."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] = "In"
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            (bound,) = self.values
            return int(value or "") > int(bound) if self.operator == "Gt" else int(value or "") < int(bound)
        except ValueError:
            return False


class Selector(Value):
    """All requirements hold. Empty matches everything; where Kubernetes has a nil selector, use None."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)


class NodeTerm(Value):
    labels: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()
    weight: int = 0
    """Of a preferred term."""


class PodTerm(Value):
    topology_key: str
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    weight: int = 0
    """Of a preferred term."""


class Spread(Value):
    topology_key: str
    max_skew: int = 1
    is_required: bool = True
    selector: Selector | None = None
    min_domains: int = 1
    match_label_keys: tuple[str, ...] = ()
    honours_node_affinity: bool = True
    honours_taints: bool = False


class Taint(Value):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(Value):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class HostPort(Value):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class Constraints(Value):
    node_selector: tuple[Requirement, ...] = ()
    required_nodes: tuple[NodeTerm, ...] | None = None
    """Any one term must hold. None: the pod has no required node affinity."""
    preferred_nodes: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    required_affinity: tuple[PodTerm, ...] = ()
    preferred_affinity: tuple[PodTerm, ...] = ()
    required_anti_affinity: tuple[PodTerm, ...] = ()
    preferred_anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)

    def selects(self, node: str, labels: Mapping[str, str]) -> bool:
        """By its node selector and its required node affinity. A term without requirements matches no node."""
        matches = (
            (term.labels or term.fields)
            and all(each.matches(labels) for each in term.labels)
            and all(each.matches({"metadata.name": node}) for each in term.fields)
            for term in self.required_nodes or ()
        )
        return all(each.matches(labels) for each in self.node_selector) and (
            self.required_nodes is None or any(matches)
        )


UNCONSTRAINED = Constraints()
