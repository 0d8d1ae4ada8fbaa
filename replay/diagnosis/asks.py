"""What a cluster's objects ask of the scheduler's config, gathered over a history."""

from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupRespecified
from lahar.domain.events.queue import QueueCreated, QueueRespecified
from lahar.domain.events.task import TaskCreated
from lahar.domain.instants import Instant
from lahar.domain.resources import PODS
from lahar.domain.specs import PodGroupSpec, PodSpec, QueueSpec
from lahar.replay.diagnosis.ledger import Touched
from lahar.replay.diagnosis.reruns import Reruns
from lahar.replay.diagnosis.scene import Scene

Wish: TypeAlias = Literal[
    "priorities",
    "sharing",
    "gangs",
    "sla",
    "best-effort",
    "placement",
    "capability",
    "guarantee",
    "deserved",
    "weight",
    "tree",
]


class Ask(NamedTuple):
    clause: str
    """Such as: queue a sets a capability."""
    position: int


class Asks:
    hears = (PodGroupCreated, PodGroupRespecified, QueueCreated, QueueRespecified, TaskCreated)

    def __init__(self, scene: Scene) -> None:
        self._scene, self._cluster = scene, scene.cluster
        self.first: dict[Wish, Ask] = {}
        self.has_pods_to_spare = False
        """Whether any job has had more pods than its minimum."""
        self._ranks: dict[str, tuple[int, str]] = {}
        self._reruns = scene.shared(Reruns)
        self._runs = 0

    def hear(self, event: Event, position: int) -> None:
        spec = getattr(event, "spec", None)
        if isinstance(spec, QueueSpec) and event.name != ROOT:
            self._hear_queue(event.name, spec, position)
        elif isinstance(spec, PodGroupSpec):
            if spec.min_member > 1:
                self._note("gangs", f"PodGroup {event.name} needs {spec.min_member} pods at once", position)
            if spec.sla_waiting_time:
                self._note("sla", f"PodGroup {event.name} sets an sla-waiting-time", position)
        elif isinstance(spec, PodSpec) and spec.group and spec.scheduler_name in self._scene.scope.scheduler_names:
            if not spec.request.keys() - {PODS}:
                self._note("best-effort", f"pod {event.name} requests nothing", position)
            if spec.constraints.node_selector or spec.constraints.required_nodes:
                self._note("placement", f"pod {event.name} asks for certain nodes", position)

    def _hear_queue(self, name: str, spec: QueueSpec, position: int) -> None:
        fields: dict[Wish, object] = {
            "capability": spec.capability,
            "guarantee": spec.guarantee,
            "deserved": spec.deserved,
        }
        for wish, value in fields.items():
            if value:
                self._note(wish, f"queue {name} sets spec.{wish}", position)
        if spec.weight > 1 and not spec.deserved:
            self._note("weight", f"queue {name} has weight {spec.weight} and no spec.deserved", position)
        if spec.parent not in (None, ROOT):
            self._note("tree", f"queue {name} has the parent {spec.parent}", position)

    def review(self, touched: Touched, until: Instant) -> None:
        """Priorities are read at rest, since a group may precede its PriorityClass."""
        for name in self._cluster.groups if touched.everything else touched.groups:
            if (group := self._cluster.groups.get(name)) and group.spec:
                self.has_pods_to_spare |= self._scene.headcount(name).total() > group.spec.min_member
                if "priorities" not in self.first:
                    self._compare(name, group.spec, group.position)
        self._reruns.catch_up(touched, until, at_once=False)
        if self._runs != self._reruns.runs:
            self._runs = self._reruns.runs
            self._look_for_sharing()

    def _compare(self, name: str, spec: PodGroupSpec, position: int) -> None:
        rank = self._scene.priority_of(name), name
        low, high = sorted((rank, self._ranks.setdefault(spec.queue, rank)))
        winner = self._cluster.groups.get(high[1])
        known = self._cluster.priority_classes.get((winner and winner.spec and winner.spec.priority_class) or "")
        if low[0] < high[0] and low[1] != high[1] and not (known and known.spec and not known.spec.may_preempt):
            clause = f"{high[1]} (priority {high[0]}) outranks {low[1]} ({low[0]}) in queue {spec.queue}"
            self._note("priorities", clause, position)

    def _look_for_sharing(self) -> None:
        """Every queue is reclaimable unless it says otherwise, so only a job that waits for its share asks for it."""
        for name, chance in self._reruns.eviction_chances.items():
            first, group = chance.evictions[0], self._cluster.groups.get(name)
            if first.action == "reclaim" and group and (victim := self._cluster.tasks.get(first.name)):
                clause = f"{name} waits in queue {group.queue} while queue {self._cluster.queue_of(victim)}"
                self._note("sharing", f"{clause} holds more than its share", group.position)

    def _note(self, wish: Wish, clause: str, position: int) -> None:
        self.first.setdefault(wish, Ask(clause, position))
