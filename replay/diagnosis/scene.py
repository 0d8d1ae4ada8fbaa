"""What all rules can see: the cluster at this point of the history, and how far the evidence for it goes."""

from collections.abc import Iterable

from lahar.domain.aggregates.coverage import Extent
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Creation, Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.gaps import GapMarked
from lahar.domain.events.queue import QueueCreated, QueueDeleted, QueueRespecified
from lahar.domain.identity import Kind
from lahar.domain.instants import Duration
from lahar.replay.diagnosis.ledger import Ledger


class Scene:
    """Rules read it and never change it."""

    def __init__(self, grace: Duration) -> None:
        self.grace = grace
        self.cluster = Cluster()
        self.ledger = Ledger(self.cluster)
        self.shows_writes = False
        """Whether the evidence shows who wrote or decided anything, as logs do and objects do not."""
        self.is_first_sight = False
        """Whether the evidence has only just begun to show the cluster, or to show it again."""
        self._born_in_view: set[tuple[Kind, str]] = set()
        self._families: dict[str, list[str]] | None = None

    def apply(self, event: Event) -> None:
        if event.actor is not None or event.basis == "decided":
            self.shows_writes = True
        if isinstance(event, CoverageEstablished | GapMarked):
            self.is_first_sight = True
        elif isinstance(event, Creation) and event.kind != "pod":
            is_seen = event.precision == "exact" and event.created_at is not None and self.shows("pod", "changes")
            (self._born_in_view.add if is_seen else self._born_in_view.discard)((event.kind, event.name))
        if isinstance(event, QueueCreated | QueueRespecified | QueueDeleted):
            self._families = None
        self.cluster.apply(event)

    def shows(self, kind: Kind, extent: Extent = "some") -> bool:
        return self.cluster.coverage.covers(kind, extent)

    def shows_all_pods_of(self, kind: Kind, name: str) -> bool:
        """A log of changes misses old pods, but an object that was created under its eyes has none."""
        return self.shows("pod", "complete") or (kind, name) in self._born_in_view

    def misses_pods(self) -> bool:
        """Whether a list that looks complete was filtered, as by namespace: a PodGroup counts pods that it lacks."""
        return self.is_first_sight and any(
            group.reported and group.reported.running and not self.cluster.members(name)
            for name, group in self.cluster.groups.items()
        )

    def family_of(self, queue: str) -> list[str]:
        """The queue and its descendants."""
        if self._families is None:
            self._families = {name: [name] for name in self.cluster.queues}
            for name in self.cluster.queues:
                for ancestor in self.cluster.ancestors(name):
                    self._families.setdefault(ancestor, [ancestor]).append(name)
        return self._families.get(queue, [queue])

    def with_ancestors(self, queues: Iterable[str]) -> dict[str, None]:
        return {name: None for queue in queues for name in (queue, *self.cluster.ancestors(queue))}
