"""Queues are guaranteed more than there is.

Quiet for a child's guarantee within its parent's.
"""

from collections.abc import Iterable
from typing import NamedTuple

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.events.base import Event
from lahar.domain.events.node import NodeAdded, NodeOversubscriptionChanged, NodeRemoved, NodeResized
from lahar.domain.events.queue import QueueCreated, QueueDeleted, QueueRespecified
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.invariants import capability_excess, node_excess
from lahar.domain.resources import Resources, countable, largest, total
from lahar.domain.specs import QueueSpec
from lahar.domain.units import by_importance, counted, describe_amount, figure, some_of
from lahar.projections.totals import Touched
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Judgement, Need
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene


class _GuaranteeExcess(NamedTuple):
    resource: str
    promises: dict[str, int]
    excess: int
    limit_phrase: str
    """Words that the limit completes, such as "the 3 nodes have"."""
    other_cure: str
    is_proven: bool = True


class UnfundableGuarantee(StateRule):
    name = "unfundable-guarantee"
    kind = "queue"
    rank = 150
    purpose = "Guarantees exceed the cluster, the parent queue or the queue's cap"
    requires = (needs.SNAPSHOT,)
    verdicts = ("suspected", "policy")
    fix = "Lower them"
    hears = (
        NodeAdded,
        NodeResized,
        NodeOversubscriptionChanged,
        NodeRemoved,
        QueueCreated,
        QueueRespecified,
        QueueDeleted,
    )

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._is_stale = False
        self._has_guarantees = False
        self._excesses: dict[str, _GuaranteeExcess] = {}
        self._revised: list[str] = []

    def hear(self, event: Event, position: int) -> None:
        self._is_stale = True
        if isinstance(event, QueueCreated | QueueRespecified) and event.spec and event.spec.guarantee:
            self._has_guarantees = True

    def review(self, touched: Touched, until: Instant) -> None:
        self._revised = []
        if self._has_guarantees and (self._is_stale or touched.everything) and self.scene.shows("queue"):
            before, self._excesses, self._is_stale = self._excesses, self._find_excesses(), False
            self._revised = [*before, *self._excesses]
        super().review(touched, until)

    def is_followed(self) -> bool:
        return self.scene.follows("node")

    def affected(self, touched: Touched) -> Iterable[str]:
        return self._revised

    def holds(self, name: str) -> bool:
        return name in self._excesses

    def _find_excesses(self) -> dict[str, _GuaranteeExcess]:
        specs = {name: queue.spec for name, queue in sorted(self.cluster.queues.items()) if queue.spec and name != ROOT}
        children: dict[str, list[str]] = {}
        for name, spec in specs.items():
            children.setdefault(spec.parent if spec.parent in specs and spec.parent else ROOT, []).append(name)
        found: dict[str, _GuaranteeExcess] = {}
        # Deepest first, so that what children are promised counts against every ancestor.
        promised: dict[str, Resources] = {}
        for name in sorted(specs, key=lambda name: -len(self.cluster.ancestors(name))):
            below = {child: promised.get(child, {}) for child in children.get(name, ())}
            promised[name] = largest((specs[name].guarantee, total(below.values())))
            found |= _against_parent(name, specs[name], below)
            over_own = capability_excess(specs[name].guarantee, specs[name])
            found |= _charged({name: specs[name].guarantee}, over_own, "its own capability is", "raise its capability")
        return found | self._against_cluster({name: promised[name] for name in children.get(ROOT, ())})

    def _against_cluster(self, promised: dict[str, Resources]) -> dict[str, _GuaranteeExcess]:
        sizes = [node.allocatable for node in self.cluster.nodes.values() if node.allocatable is not None]
        if not sizes or len(sizes) < len(self.cluster.nodes) or not self.scene.shows("node"):
            return {}
        if self.scene.lacks_nodes():
            return {}
        excess = countable(node_excess(total(promised.values()), total(sizes)))
        is_complete = self.scene.shows("node", "complete")
        limit_phrase = "the cluster has" if is_complete else f"the evidence shows {counted(len(sizes), 'node')} with"
        return _charged(promised, excess, limit_phrase, "add nodes", self.scene.may_show_all("node"))

    def judge(self, name: str, lasted: bool) -> Judgement:
        resource, promises, excess, limit_phrase, other_cure, is_proven = self._excesses[name]
        summary = f"Queue {name} is guaranteed {describe_amount(resource, promises[name])}"
        if others := [queue for queue in promises if queue != name]:
            summary += f", which with {some_of(others)} makes {figure(resource, sum(promises.values()))}"
        remedy = f"spec.guarantee by {describe_amount(resource, excess)}{' in all' if others else ''}, or {other_cure}."
        return Judgement(
            "policy" if is_proven else "suspected",
            f"{summary}, but {limit_phrase} {figure(resource, sum(promises.values()) - excess)}.",
            f"Lower {remedy}" if is_proven else f"List all nodes. If there are no more, lower {remedy}",
            [self.cluster.queues[queue].position for queue in promises],
            ["Guarantees are set aside first, so they can leave other queues with nothing."],
            [subject("queue", queue) for queue in others],
        )

    def lacks(self) -> Need | None:
        has_enough = not self._has_guarantees or (self.scene.shows("node", "complete") and not self.scene.lacks_nodes())
        return None if self.scene.shows("queue") and has_enough else needs.SNAPSHOT


def _against_parent(parent: str, spec: QueueSpec, promised: dict[str, Resources]) -> dict[str, _GuaranteeExcess]:
    owed = total(promised.values())
    over = {name: owed[name] - has for name, has in spec.guarantee.items() if owed.get(name, 0) > has}
    return _charged(
        promised, capability_excess(owed, spec), f"the capability of its parent {parent} is", f"raise that of {parent}"
    ) | _charged(promised, over, f"its parent {parent} is guaranteed", f"raise that of {parent}")


def _charged(
    promised: dict[str, Resources], excess: Resources, limit_phrase: str, other_cure: str, is_proven: bool = True
) -> dict[str, _GuaranteeExcess]:
    """Each queue that was promised some of what is short, with the scarcest such resource."""
    found: dict[str, _GuaranteeExcess] = {}
    for resource in sorted(excess, key=by_importance):
        promises = {name: amounts[resource] for name, amounts in promised.items() if amounts.get(resource)}
        for name in promises:
            found.setdefault(
                name, _GuaranteeExcess(resource, promises, excess[resource], limit_phrase, other_cure, is_proven)
            )
    return found
