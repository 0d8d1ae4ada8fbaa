"""Where a pod may run: selectors, affinities, tolerations, ports and spread."""

from collections.abc import Mapping

from lahar.domain.constraints import (
    UNCONSTRAINED,
    Constraints,
    HostPort,
    NodeTerm,
    PodTerm,
    Requirement,
    Selector,
    Spread,
    Taint,
    Toleration,
)
from lahar.evidence.kubernetes.fields import Json, Memo, boolean, entries, integer, labels, mapping, text, words

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")


def read_constraints(spec: Json, pod_labels: Mapping[str, str]) -> Constraints:
    fields = {key: spec[key] for key in _FIELDS if spec.get(key)}
    ports = _host_ports(spec)
    if not fields and not ports:
        return UNCONSTRAINED
    return _remembered(fields, ports, pod_labels if "affinity" in fields else {})


def read_selector(parent: Json, key: str) -> Selector | None:
    if parent.get(key) is None:
        return None
    selector = mapping(parent, key)
    return Selector(requirements=_equalities(selector, "matchLabels") + read_requirements(selector, "matchExpressions"))


def read_node_terms(parent: Json, key: str) -> tuple[NodeTerm, ...] | None:
    if parent.get(key) is None:
        return None
    return tuple(_node_term(term) for term in entries(mapping(parent, key), "nodeSelectorTerms"))


def read_taints(parent: Json) -> tuple[Taint, ...]:
    return tuple(
        Taint(key=text(taint, "key"), value=text(taint, "value"), effect=text(taint, "effect", "NoSchedule"))
        for taint in entries(parent, "taints")
    )


def read_tolerations(parent: Json) -> tuple[Toleration, ...]:
    return tuple(_toleration(entry) for entry in entries(parent, "tolerations"))


def _constraints(spec: Json, ports: list[tuple[int, str, str]], own: Mapping[str, str]) -> Constraints:
    affinity = mapping(spec, "affinity")
    nodes, near, apart = (mapping(affinity, key) for key in ("nodeAffinity", "podAffinity", "podAntiAffinity"))
    return Constraints(
        node_selector=_equalities(spec, "nodeSelector"),
        required_nodes=read_node_terms(nodes, REQUIRED),
        preferred_nodes=tuple(
            _node_term(mapping(term, "preference"), integer(term, "weight")) for term in entries(nodes, PREFERRED)
        ),
        tolerations=read_tolerations(spec),
        host_ports=tuple(HostPort(port=port, protocol=protocol, ip=ip) for port, protocol, ip in ports),
        required_affinity=tuple(_pod_term(term, own) for term in entries(near, REQUIRED)),
        preferred_affinity=_preferred_pod_terms(near, own),
        required_anti_affinity=tuple(_pod_term(term, own) for term in entries(apart, REQUIRED)),
        preferred_anti_affinity=_preferred_pod_terms(apart, own),
        spread=tuple(_spread(entry) for entry in entries(spec, "topologySpreadConstraints")),
    )


_remembered = Memo(_constraints)


def _host_ports(spec: Json) -> list[tuple[int, str, str]]:
    """On the host's network the API server makes every container port a host port."""
    sidecars = [entry for entry in entries(spec, "initContainers") if entry.get("restartPolicy") == "Always"]
    ports = []
    for container in (*entries(spec, "containers"), *sidecars):
        for port in entries(container, "ports"):
            number = integer(port, "hostPort") or (integer(port, "containerPort") * boolean(spec, "hostNetwork"))
            if number > 0:
                ports.append((number, text(port, "protocol", "TCP"), text(port, "hostIP", "0.0.0.0")))
    return ports


def _equalities(parent: Json, key: str) -> tuple[Requirement, ...]:
    return tuple(Requirement(key=name, values=(value,)) for name, value in labels(parent, key).items())


def read_requirements(parent: Json, key: str, named_by: str = "key") -> tuple[Requirement, ...]:
    found = []
    for entry in entries(parent, key):
        if (operator := text(entry, "operator")) not in _OPERATORS:
            raise ValueError(f"the operator in {key} must be one of {', '.join(_OPERATORS)}")
        fields = {"key": text(entry, named_by), "operator": operator, "values": words(entry, "values")}
        found.append(Requirement.model_validate(fields))
    return tuple(found)


def _node_term(term: Json, weight: int = 0) -> NodeTerm:
    return NodeTerm(
        labels=read_requirements(term, "matchExpressions"), fields=read_requirements(term, "matchFields"), weight=weight
    )


def _preferred_pod_terms(affinity: Json, own: Mapping[str, str]) -> tuple[PodTerm, ...]:
    return tuple(
        _pod_term(mapping(term, "podAffinityTerm"), own, integer(term, "weight"))
        for term in entries(affinity, PREFERRED)
    )


def _pod_term(term: Json, own: Mapping[str, str], weight: int = 0) -> PodTerm:
    selector = read_selector(term, "labelSelector")
    if selector is not None:
        # The API server folds these keys into the selector; a manifest has not been through it yet.
        same = (Requirement(key=key, values=(own[key],)) for key in words(term, "matchLabelKeys") if key in own)
        other = (
            Requirement(key=key, operator="NotIn", values=(own[key],))
            for key in words(term, "mismatchLabelKeys")
            if key in own
        )
        selector = Selector(requirements=tuple(dict.fromkeys((*selector.requirements, *same, *other))))
    return PodTerm(
        topology_key=text(term, "topologyKey"),
        selector=selector,
        namespaces=words(term, "namespaces"),
        namespace_selector=read_selector(term, "namespaceSelector"),
        weight=weight,
    )


def _toleration(entry: Json) -> Toleration:
    return Toleration(
        key=text(entry, "key"),
        operator=text(entry, "operator", "Equal"),
        value=text(entry, "value"),
        effect=text(entry, "effect"),
    )


def _spread(entry: Json) -> Spread:
    return Spread(
        topology_key=text(entry, "topologyKey"),
        max_skew=integer(entry, "maxSkew", 1),
        is_required=text(entry, "whenUnsatisfiable") != "ScheduleAnyway",
        selector=read_selector(entry, "labelSelector"),
        min_domains=integer(entry, "minDomains", 1),
        match_label_keys=words(entry, "matchLabelKeys"),
        honours_node_affinity=text(entry, "nodeAffinityPolicy") != "Ignore",
        honours_taints=text(entry, "nodeTaintsPolicy") == "Honor",
    )
