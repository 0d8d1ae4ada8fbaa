"""Which pods are on which nodes, indexed for pod affinity, topology spread and host ports."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from lahar.domain.constraints import UNCONSTRAINED, HostPort, PodTerm, Selector
from lahar.scheduler.nodes import NodeTable, NodeView, Numbers
from lahar.scheduler.views import TaskView

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_Outer = TypeVar("_Outer")
_Inner = TypeVar("_Inner")

Label: TypeAlias = tuple[str, str]
TermKind: TypeAlias = Literal["required_anti_affinity", "preferred_affinity", "preferred_anti_affinity"]
"""The terms of a placed pod that bear on pods which come later."""

_TERM_KINDS: tuple[TermKind, ...] = ("required_anti_affinity", "preferred_affinity", "preferred_anti_affinity")


class PodQuery(NamedTuple):
    """The pods that all of these terms select, for an owner in this namespace."""

    namespace: str
    terms: tuple[PodTerm, ...]
    skips_terminating: bool = False

    def matches(self, task: TaskView) -> bool:
        if self.skips_terminating and task.status == "Releasing":
            return False
        return all(self._selects(term, task) for term in self.terms)

    def _selects(self, term: PodTerm, task: TaskView) -> bool:
        if term.selector is None or not term.selector.matches(task.spec.labels):
            return False
        if term.namespace_selector is None:
            return task.namespace in (term.namespaces or (self.namespace,))
        return task.namespace in term.namespaces or term.namespace_selector.matches({_NAMESPACE_LABEL: task.namespace})

    @property
    def anchor(self) -> Label | None:
        """A label that every match has."""
        for requirement in (self.terms[0].selector or Selector()).requirements:
            if requirement.operator == "In" and len(requirement.values) == 1:
                return requirement.key, requirement.values[0]
        return None


class PodCounts:
    """Pods per node."""

    def __init__(self) -> None:
        self.by_node: dict[NodeView, int] = {}
        self._table: NodeTable | None = None
        self._array = np.zeros(0)

    def add(self, node: NodeView, sign: int) -> None:
        count = self.by_node[node] = self.by_node.get(node, 0) + sign
        if not count:
            del self.by_node[node]
        if 0 <= node.row < len(self._array):
            self._array[node.row] = count

    def only_on(self, nodes: set[NodeView]) -> "PodCounts":
        part = PodCounts()
        part.by_node = {node: count for node, count in self.by_node.items() if node in nodes}
        return part

    def array(self, table: NodeTable) -> Numbers:
        if table is not self._table:
            self._table, self._array = table, np.zeros(len(table))
            for node, count in self.by_node.items():
                if node.row >= 0:
                    self._array[node.row] = count
        return self._array


class PodIndex:
    """It counts as Kubernetes' plugins do: pipelined and terminating pods are there, this cycle's victims are not."""

    def __init__(self, tasks: Mapping[str, TaskView]) -> None:
        self._tasks = tasks
        self.is_queried = False
        """Until it is, a pod without constraints has nothing to add."""
        self._by_label: dict[str, dict[str, dict[str, TaskView]]] = {}
        self._queries: dict[Label | None, dict[PodQuery, PodCounts]] = {}
        self.terms: dict[Label | None, dict[tuple[TermKind, PodQuery], PodCounts]] = {}
        """Of the placed pods."""
        self._ports: dict[int, dict[HostPort, PodCounts]] = {}

    def forget_queries(self) -> None:
        self._queries.clear()

    def count(self, task: TaskView, node: NodeView, sign: int) -> None:
        if not task.copies:
            return
        for key, index in self._by_label.items():
            if (value := task.spec.labels.get(key)) is not None:
                _index(index, value, task, sign)
        if self._queries:
            for anchor in _anchors(task):
                for query, counts in self._queries.get(anchor, {}).items():
                    if query.matches(task):
                        counts.add(node, sign)
        constraints = task.shape.constraints
        if constraints is not UNCONSTRAINED:
            for port in constraints.host_ports:
                _count(self._ports, port.port, port, node, sign)
            for kind in _TERM_KINDS:
                for term in getattr(constraints, kind):
                    query = PodQuery(task.namespace, (term,))
                    _count(self.terms, query.anchor, (kind, query), node, sign)

    def matching(self, query: PodQuery) -> PodCounts:
        self.is_queried = True
        queries = self._queries.setdefault(query.anchor, {})
        if query not in queries:
            counts = queries[query] = PodCounts()
            for task in self._placed(query.anchor):
                if task.node and query.matches(task):
                    counts.add(task.node, 1)
        return queries[query]

    def terms_about(self, task: TaskView) -> Iterator[tuple[TermKind, PodTerm, PodCounts]]:
        """The terms of placed pods that select this one, each with where its owners are."""
        for anchor in _anchors(task):
            for (kind, query), owners in self.terms.get(anchor, {}).items():
                if query.matches(task):
                    yield kind, query.terms[0], owners

    def nodes_with_anti_affinity(self) -> set[NodeView]:
        terms = (each for by_key in self.terms.values() for each in by_key.items())
        return {node for (kind, _), owners in terms if kind == "required_anti_affinity" for node in owners.by_node}

    def using(self, port: int) -> Mapping[HostPort, PodCounts]:
        return self._ports.get(port, {})

    def _placed(self, label: Label | None) -> Iterable[TaskView]:
        placed = (task for task in self._tasks.values() if task.node and task.copies)
        if label is None:
            return placed
        key, value = label
        if key not in self._by_label:
            index = self._by_label[key] = {}
            for task in placed:
                if key in task.spec.labels:
                    _index(index, task.spec.labels[key], task, 1)
        return self._by_label[key].get(value, {}).values()


def _anchors(task: TaskView) -> tuple[Label | None, ...]:
    return None, *task.spec.labels.items()


def _index(index: dict[str, dict[str, TaskView]], value: str, task: TaskView, sign: int) -> None:
    if sign > 0:
        index.setdefault(value, {})[task.name] = task
    else:
        del index[value][task.name]
        if not index[value]:
            del index[value]


def _count(
    index: dict[_Outer, dict[_Inner, PodCounts]], outer: _Outer, inner: _Inner, node: NodeView, sign: int
) -> None:
    by_key = index.setdefault(outer, {})
    counts = by_key.get(inner) or by_key.setdefault(inner, PodCounts())
    counts.add(node, sign)
    if not counts.by_node:
        del by_key[inner]
    if not by_key:
        del index[outer]
