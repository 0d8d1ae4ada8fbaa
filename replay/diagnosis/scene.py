"""What all rules can see: the cluster at this point of the history, and how far the evidence for it goes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from lahar.domain.aggregates.coverage import Extent
from lahar.domain.behaviour import FLAGS
from lahar.domain.events.base import Creation, Event
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.gaps import GapMarked
from lahar.domain.events.queue import QueueCreated, QueueDeleted, QueueRespecified
from lahar.domain.events.task import TaskEvicted
from lahar.domain.gangs import ready_among
from lahar.domain.identity import Kind, namespace_of
from lahar.domain.instants import Duration, Instant
from lahar.domain.invariants import job_priority
from lahar.domain.policy import Policy
from lahar.domain.scope import Scope
from lahar.domain.statuses import TaskStatus
from lahar.projections.totals import Totals, Touched
from lahar.replay.causes import WaitingJob
from lahar.replay.core.releases import Release
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.sufficiency import counts_unseen_pods, unlisted_namespaces, unlisted_nodes, unsized_pods
from lahar.replay.diagnosis.unseen_ends import UnseenEnds

_Shared = TypeVar("_Shared")
_NOTEWORTHY = frozenset((CoverageEstablished, GapMarked, QueueCreated, QueueRespecified, QueueDeleted))


class Beneficiary(NamedTuple):
    pod: str
    is_inferred: bool = False


class Scene:
    """Rules read it and never change it."""

    def __init__(
        self, grace: Duration, beneficiaries: Mapping[str, Beneficiary], volcano_version: str | None = None
    ) -> None:
        self.grace = grace
        self._beneficiaries = beneficiaries
        self.replayer = Replayer(volcano_version=volcano_version)
        self.cluster = self.replayer.cluster
        self.ledger = Totals(self.cluster)
        self.unseen_ends = UnseenEnds(self.cluster)
        self.shows_writes = False
        """Whether the evidence shows who wrote or decided anything, as logs do and objects do not."""
        self.is_first_sight = False
        """Whether the evidence has only just begun to show the cluster, or to show it again."""
        self.seen_since: Instant = 0
        """When it last did. What is dated earlier was not seen happening, so its order is not to be trusted."""
        self.waits: Sequence[WaitingJob] = ()
        """The jobs that wait at the end of a log, once it has been read."""
        self.put_off: set[str] | None = None
        """While it is a set, a rule adds its name instead of searching for a remedy."""
        self.followers: list[Callable[[Event], None]] = [self.unseen_ends.follow]
        """Shared helpers, told of each event once it is applied."""
        self._born_in_view: set[tuple[Kind, str]] = set()
        self._families: dict[str, list[str]] | None = None
        self._unlisted: set[str] = set()
        self._shared: dict[Callable[[Scene], Any], Any] = {}

    def apply(self, event: Event) -> None:
        if not self.shows_writes and (event.actor or event.basis == "decided" or self.shows("scheduler", "changes")):
            self.shows_writes = True
        if type(event) in _NOTEWORTHY:
            self._note(event)
        if isinstance(event, Creation) and event.kind != "pod":
            is_seen = event.precision == "exact" and event.created_at is not None and self.shows("pod", "changes")
            (self._born_in_view.add if is_seen else self._born_in_view.discard)((event.kind, event.name))
        for applied in event, *self.replayer.apply(event):
            for follower in self.followers:
                follower(applied)

    def _note(self, event: Event) -> None:
        if isinstance(event, CoverageEstablished | GapMarked):
            self.is_first_sight, self.seen_since = True, max(event.occurred_at, self.cluster.now)
        else:
            self._families = None

    def rest(self) -> Touched:
        """Called before each review: what changed since the last."""
        if self.is_first_sight:
            self._unlisted = unlisted_namespaces(self.cluster)
        return self.ledger.drain()

    def shared(self, make: Callable[["Scene"], _Shared]) -> _Shared:
        """The one instance of a helper that several rules use."""
        if make not in self._shared:
            self._shared[make] = make(self)
        helper: _Shared = self._shared[make]
        return helper

    def shows(self, kind: Kind, extent: Extent = "some") -> bool:
        return self.cluster.coverage.covers(kind, extent)

    def may_show_all(self, kind: Kind) -> bool:
        """A list, or manifests that look like a whole cluster. A log of changes never does."""
        return self.shows(kind, "complete") or (
            self.shows(kind) and self.shows("node") and not self.shows(kind, "changes")
        )

    def shows_all_pods_of(self, kind: Kind, name: str) -> bool:
        """A log of changes misses old pods, but an object that was created under its eyes has none."""
        if kind == "queue" and self.ledger.unqueued and not self.shows("podgroup", "complete"):
            return False
        return (kind, name) in self._born_in_view or (self.shows("pod", "complete") and self._lists(kind, name))

    def may_show_all_pods_of(self, kind: Kind, name: str) -> bool:
        """Also true of manifests that look like a whole cluster. That is ground for a suspicion, and no more."""
        if kind != "podgroup" and not self.follows("pod") and self._has_unsized_pods(kind, name):
            return False
        if self.shows_all_pods_of(kind, name):
            return True
        if self.shows("pod", "changes") or not (self.shows("podgroup") and self._lists(kind, name)):
            return False
        # While a history runs, a later snapshot shows only the pods that survived until it.
        if self.follows("podgroup") or self.follows("node"):
            return False
        groups = [name] if kind == "podgroup" else self.cluster.groups
        if any(counts_unseen_pods(self.cluster, group) for group in groups):
            return False
        return self.shows("node") or (kind == "podgroup" and bool(self.cluster.members(name)))

    def _has_unsized_pods(self, kind: Kind, name: str) -> bool:
        """Of a node or a queue. A placed pod that is only named may be in any queue."""
        return bool(unsized_pods(self.cluster, [name] if kind == "node" else self.cluster.occupied_nodes()))

    def _lists(self, kind: Kind, name: str) -> bool:
        """False when the pod list was plainly filtered: groups run in a namespace of which it shows no pod."""
        return namespace_of(name) not in self._unlisted if kind == "podgroup" else not self._unlisted

    def lacks_nodes(self) -> bool:
        """Whether pods are on nodes that a snapshot leaves out. In a history, such a node was seen to go."""
        return not self.cluster.coverage.follows("node") and bool(unlisted_nodes(self.cluster))

    def follows(self, kind: Kind) -> bool:
        """Whether the evidence shows each change from here on. A snapshot does not, however long other logs go on."""
        return self.cluster.coverage.follows(kind) or (self.last_cycle is not None and self.shows(kind))

    @property
    def last_cycle(self) -> CycleDecided | None:
        """Set once Lahar's own scheduler is the one that decides."""
        return self.replayer.own_cycle

    @property
    def knows_config(self) -> bool:
        return self.replayer.knows_config

    @property
    def policy(self) -> Policy:
        return self.replayer.policy

    @property
    def scope(self) -> Scope:
        return self.replayer.scope

    @property
    def release(self) -> Release:
        return self.replayer.release

    def excuse(self, flags: Iterable[str]) -> str | None:
        """The first of these behaviour flags that the scheduler of this history may have, and what follows."""
        possible = [self.replayer.behaviour, *self.replayer.other_behaviours()]
        for name in flags:
            if having := [behaviour for behaviour in possible if name in behaviour.flags]:
                fixed_in = FLAGS[name].before
                sequel = f"This is {self.release}; see whether it recurs on {fixed_in} or later."
                if len(having) < len(possible):
                    sequel = f"Give the release with --volcano-version: from {fixed_in} on, this is a fault."
                return f"{FLAGS[name].describe()} {sequel}"
        return None

    def beneficiary_of(self, eviction: TaskEvicted) -> Beneficiary | None:
        return Beneficiary(eviction.beneficiary) if eviction.beneficiary else self._beneficiaries.get(eviction.uid)

    def headcount(self, group: str) -> Counter[TaskStatus]:
        return self.ledger.headcounts[group]

    def is_waiting(self, name: str) -> bool:
        """Whether a group is below its minimum and asks for more: it has Pending pods, or is not admitted yet."""
        group, pods = self.cluster.groups.get(name), self.headcount(name)
        if group is None or group.spec is None:
            return False
        if pods["Pending"]:
            return ready_among(pods) < max(group.spec.min_member, 1)
        return group.phase == "Pending" and not pods.total() and (group.reported is None or group.reported.is_known)

    def priority_of(self, name: str) -> int:
        spec = self.cluster.groups[name].spec
        return job_priority(self.cluster, spec) if spec else 0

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
