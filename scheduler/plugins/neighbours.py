"""Constraints on a pod's neighbours, as filters and as preferences: pod affinity, topology spread and host ports."""

import math
from collections.abc import Sequence

import numpy as np

from lahar.domain.constraints import PodTerm, Requirement, Selector, Spread
from lahar.scheduler.nodes import Mask, NodeTable, NodeView, Numbers
from lahar.scheduler.plugin import NodeFilter, Preference
from lahar.scheduler.plugins.node_traits import selected, tolerated
from lahar.scheduler.pod_index import PodCounts, PodQuery
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import TaskView

_ANY_ADDRESS = "0.0.0.0"


def port_filters(state: ClusterState, task: TaskView) -> list[NodeFilter]:
    free = state.table.everywhere()
    for wanted in task.shape.constraints.host_ports:
        for port, users in state.pod_index.using(wanted.port).items():
            if port.protocol == wanted.protocol and (port.ip == wanted.ip or _ANY_ADDRESS in (port.ip, wanted.ip)):
                free &= users.array(state.table) == 0
    return [NodeFilter("short of a free host port", free, eviction_may_help=True, code="host-port")]


def affinity_filters(state: ClusterState, task: TaskView, seen_on: set[NodeView] | None) -> list[NodeFilter]:
    """With `seen_on`, other pods' anti-affinity counts only on those nodes."""
    table, constraints, filters = state.table, task.shape.constraints, []
    if terms := constraints.required_affinity:
        query = PodQuery(task.namespace, terms)
        peers = [_in_domain(table, term, state.pod_index.matching(query)) for term in terms]
        # The first pod of a set that wants to be together has nobody to join yet.
        is_first = query.matches(task) and not any(count.any() for count in peers)
        masks = [table.labelled(term.topology_key) for term in terms] if is_first else [count > 0 for count in peers]
        filters.append(NodeFilter("ruled out by pod affinity", np.logical_and.reduce(masks), code="pod-affinity"))
    foes = [(term, _selected_by(state, task, term)) for term in constraints.required_anti_affinity]
    foes += [
        (term, owners if seen_on is None else owners.only_on(seen_on))
        for kind, term, owners in state.pod_index.terms_about(task)
        if kind == "required_anti_affinity"
    ]
    if foes:
        clear = np.logical_and.reduce([_in_domain(table, term, pods) == 0 for term, pods in foes])
        filters.append(NodeFilter("ruled out by pod anti-affinity", clear, eviction_may_help=True, code="pod-affinity"))
    return filters


def affinity_preferences(state: ClusterState, task: TaskView, weight: int) -> list[Preference]:
    constraints = task.shape.constraints
    pulls = [(1, term, _selected_by(state, task, term)) for term in constraints.preferred_affinity]
    pulls += [(-1, term, _selected_by(state, task, term)) for term in constraints.preferred_anti_affinity]
    pulls += [
        (1 if kind == "preferred_affinity" else -1, term, owners)
        for kind, term, owners in state.pod_index.terms_about(task)
        if kind != "required_anti_affinity"
    ]

    def attraction(candidates: Mask) -> Numbers:
        raw: Numbers = np.sum(
            [sign * term.weight * _in_domain(state.table, term, pods) for sign, term, pods in pulls], 0
        )
        low, high = raw[candidates].min(), raw[candidates].max()
        points: Numbers = np.floor(100 * ((raw - low) / (high - low or 1)))
        return weight * points

    return [attraction] if pulls else []


def spread_filters(state: ClusterState, task: TaskView) -> list[NodeFilter]:
    rules = [rule for rule in task.shape.constraints.spread if rule.is_required]
    if not rules:
        return []
    labelled, even = _labelled(state.table, rules), state.table.everywhere()
    for rule in rules:
        counted, counts = _spread_counts(state, task, rule, labelled)
        domains = np.unique(state.table.domains(rule.topology_key).codes[counted]).size
        emptiest = counts[counted].min() if domains >= max(rule.min_domains, 1) else 0
        itself = rule.selector is not None and rule.selector.matches(task.spec.labels)
        even &= counts + itself - emptiest <= rule.max_skew
    return [
        NodeFilter("missing the label to spread over", labelled, code="topology-spread"),
        NodeFilter("ruled out by topology spread", even, eviction_may_help=True, code="topology-spread"),
    ]


def spread_preferences(state: ClusterState, task: TaskView, weight: int) -> list[Preference]:
    rules = [rule for rule in task.shape.constraints.spread if not rule.is_required]

    def evenness(candidates: Mask) -> Numbers:
        labelled, raw = _labelled(state.table, rules), np.zeros(len(state.table))
        if not (ranked := candidates & labelled).any():
            return raw
        for rule in rules:
            domains = np.unique(state.table.domains(rule.topology_key).codes[ranked]).size
            raw += _spread_counts(state, task, rule, labelled)[1] * math.log(domains + 2) + (rule.max_skew - 1)
        raw = np.floor(raw + 0.5)
        low, high = raw[ranked].min(), raw[ranked].max()
        return weight * np.where(labelled, np.floor(100 * (high + low - raw) / high) if high else 100.0, 0.0)

    return [evenness] if rules else []


def _selected_by(state: ClusterState, task: TaskView, term: PodTerm) -> PodCounts:
    return state.pod_index.matching(PodQuery(task.namespace, (term,)))


def _in_domain(table: NodeTable, term: PodTerm, pods: PodCounts) -> Numbers:
    """For each node, how many of the pods are on nodes with the same value of the term's label."""
    return table.domains(term.topology_key).pool(pods.array(table)) * table.labelled(term.topology_key)


def _labelled(table: NodeTable, rules: Sequence[Spread]) -> Mask:
    mask = table.everywhere()
    for rule in rules:
        mask &= table.labelled(rule.topology_key)
    return mask


def _spread_counts(state: ClusterState, task: TaskView, rule: Spread, labelled: Mask) -> tuple[Mask, Numbers]:
    """The nodes that count for this rule, and for each node the matching pods in its domain."""
    table, constraints, counted = state.table, task.shape.constraints, labelled
    if rule.honours_node_affinity:
        counted = counted & selected(table, constraints)
    if rule.honours_taints:
        counted = counted & tolerated(table, constraints)
    labels = task.spec.labels
    own = tuple(Requirement(key=key, values=(labels[key],)) for key in rule.match_label_keys if key in labels)
    requirements = rule.selector.requirements + own if rule.selector else ()
    if not requirements:
        return counted, np.zeros(len(table))
    term = PodTerm(topology_key=rule.topology_key, selector=Selector(requirements=requirements))
    pods = state.pod_index.matching(PodQuery(task.namespace, (term,), skips_terminating=True))
    return counted, table.domains(rule.topology_key).pool(pods.array(table) * counted)
