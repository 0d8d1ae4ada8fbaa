"""What must always hold in a simulation: the domain's invariants, and those that only a simulation can show."""

from collections.abc import Iterable, Iterator, Sequence

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import CycleDecided, PodGroupStatusDecided
from lahar.domain.identity import subject
from lahar.domain.invariants import Auditor, Violation, rest_violations, writes_to_live_uid
from lahar.domain.reasons import NoHyperNode, NoNode, QueueLimit, QueueOverused
from lahar.scheduler import Cycle
from lahar.testing.setups import Invariant, consult

REPLAY = "nondeterministic-replay"
EXCEPTION = "exception"
EVICTION_LOOP = "eviction-loop"

ALWAYS_CHECKED = (
    "node-overcommitted",
    "device-overcommitted",
    "volume-given-twice",
    "queue-over-capability",
    "partial-gang",
    "topology-violated",
    "queue-allocated-mismatch",
    "useless-eviction",
    "unlawful-victim",
    EVICTION_LOOP,
    "lost-preemptor",
    "write-to-deleted",
    "status-dropped",
    REPLAY,
    EXCEPTION,
)

_NO_ROOM = (NoNode, NoHyperNode, QueueLimit, QueueOverused)


class PropertyChecker:
    """An observer of a simulation. It keeps the events, and the first violation of each invariant."""

    def __init__(self, invariants: Sequence[Invariant] = ()) -> None:
        self.events: list[Event] = []
        self.violations: dict[str, Violation] = {}
        self._invariants = invariants
        self._auditor = Auditor()
        self._statuses: list[PodGroupStatusDecided] = []

    def __call__(self, event: Event, cluster: Cluster) -> None:
        self.note(self._auditor.hear(event, cluster))
        self.note(consult(invariant, cluster, event) for invariant in self._invariants)
        if isinstance(event, CycleDecided):
            self._check_statuses(cluster)
        elif isinstance(event, PodGroupStatusDecided):
            self._statuses.append(event)
        elif decision := getattr(event, "decision", None):
            # The object was there when the cycle decided, and may have gone before the call.
            self.note([writes_to_live_uid(cluster, self.events[decision - 1])])
        self.events.append(event)

    def pause(self, cluster: Cluster, last_cycle: Cycle | None) -> None:
        """Call it between cycles, when every write has had its outcome."""
        self.note(self._auditor.flush(cluster))
        self._check_statuses(cluster)
        if last_cycle and last_cycle.read == cluster.position:
            self.note(rest_violations(cluster))
            self.note(preemptors_are_heard(cluster, last_cycle))

    def note(self, violations: Iterable[Violation | None]) -> None:
        for violation in filter(None, violations):
            self.violations.setdefault(violation.invariant, violation)

    def _check_statuses(self, cluster: Cluster) -> None:
        self.note(status_is_stored(cluster, decided) for decided in self._statuses)
        self._statuses = []


def status_is_stored(cluster: Cluster, decided: PodGroupStatusDecided) -> Violation | None:
    """Once its write has had time to settle, a group reports what was decided."""
    group = cluster.groups.get(decided.name)
    if group is None or group.uid != decided.uid or group.reported == decided.status:
        return None
    message = f"the scheduler wrote a status with phase {decided.status.phase} to {group.name}, and it was not stored"
    return Violation("status-dropped", subject("podgroup", group.name), message)


def preemptors_are_heard(cluster: Cluster, cycle: Cycle) -> Iterator[Violation]:
    """A job for which allocate had no room gets a place from preempt, or a reason why not."""
    if "preempt" not in cluster.policy.actions:
        return
    for name, refusals in cycle.refusals.items():
        lacks_room = any(each.action == "allocate" and isinstance(each.reason, _NO_ROOM) for each in refusals)
        has_reason = any(each.action == "preempt" for each in refusals)
        is_gated = any(task.spec and task.spec.gates for task in cluster.members(name).values())
        if lacks_room and not (has_reason or is_gated) and not cycle.pipelined.keys() & cluster.members(name):
            message = f"{name} waits, and preempt neither tried to place it nor gave a reason"
            yield Violation("lost-preemptor", subject("podgroup", name), message)


def first_difference(events: Sequence[Event], again: Sequence[Event], how: str) -> Violation | None:
    """`how` says where the second history comes from."""
    for position, (one, other) in enumerate(zip([*events, None], [*again, None], strict=False), 1):
        if one != other:
            about, other_about = _named(one), _named(other)
            change = "differs" if about == other_about else f"becomes {other_about}"
            return Violation(REPLAY, "scheduler", f"event {position}, {about}, {change} {how}")
    return None


def _named(event: Event | None) -> str:
    return "the end of the log" if event is None else f"{type(event).__name__} of {event.name or 'the cluster'}"
