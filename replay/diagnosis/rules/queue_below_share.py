"""A queue with waiting jobs stays far below its share.

Quiet when none of its jobs could run within that share anyway. Also when no other queue has its share and the jobs
fit idle room, which is for `pending-but-fits` to judge.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from lahar.domain.entitlements import Division
from lahar.domain.identity import subject
from lahar.domain.instants import Duration, Instant
from lahar.domain.units import by_importance, describe_amount, figure, listed, some_of
from lahar.projections.totals import Touched
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.deserved import division_of, sees_shares, stated
from lahar.replay.diagnosis.findings import Judgement
from lahar.replay.diagnosis.packing import could_ever_start, idle_room, lacks_idle_room, missing_minimum
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene

_FAR_BELOW = 0.5
_GRACE_PERIODS = 4
_MOST_JOBS = 20
"""Of a queue, those that have waited longest. Each costs a pass over the nodes."""


class _Deficit(NamedTuple):
    resource: str
    held: int
    deserved: float
    job: str
    """A waiting PodGroup that would fit within the share."""
    borrowers: dict[str, tuple[int, float]]
    """What each queue that is above its share holds and deserves."""


class QueueBelowShare(StateRule):
    name = "queue-below-share"
    kind = "queue"
    rank = 95
    purpose = "For four grace periods, a queue with waiting jobs holds under half its share"
    requires = (needs.HISTORY, needs.CONFIG, needs.SNAPSHOT._replace(is_met=sees_shares))
    verdicts = ("policy",)
    fix = "Let it reclaim, or pack nodes tighter"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._waiting: dict[str, None] = {}
        self._deficits: dict[str, _Deficit] = {}
        self._revised: list[str] = []
        self._is_stale = False
        self._next_look: Instant = 0

    @property
    def shortest(self) -> Duration:
        return _GRACE_PERIODS * self.scene.grace

    def review(self, touched: Touched, until: Instant) -> None:
        """Shares are costly, so they are worked out once in a grace period, and when a deficit may count or end."""
        if not self.scene.knows_config:
            return
        for name in self.cluster.groups if touched.everything else touched.groups:
            if self.scene.is_waiting(name):
                self._waiting[name] = None
            else:
                self._waiting.pop(name, None)
        self._is_stale |= bool(touched.shares or touched.everything or touched.groups or touched.queues)
        self._revised = []
        if self._is_stale and (until >= self._next_look or self.is_due(until) or self._has_recovered(touched.queues)):
            self._is_stale, self._next_look = False, self.cluster.now + self.scene.grace
            division = division_of(self.scene) if self._waiting and self.is_followed() else None
            before, self._deficits = self._deficits, self._find_deficits(division) if division else {}
            self._revised = [*before, *self._deficits]
        super().review(touched, until)

    def _has_recovered(self, queues: Iterable[str]) -> bool:
        deficits = ((self.scene.ledger.allocated[name], self._deficits.get(name)) for name in queues)
        return any(each and held[each.resource] >= _FAR_BELOW * each.deserved for held, each in deficits)

    def affected(self, touched: Touched) -> Iterable[str]:
        return self._revised

    def holds(self, name: str) -> bool:
        return name in self._deficits

    def _find_deficits(self, division: Division) -> dict[str, _Deficit]:
        shares = {name: dict(stated(due.deserved)) for name, due in division.queues.items() if due.is_leaf}
        deficits = {name: self._deficit(name, shares) for name in shares if self.cluster.queues[name].is_open}
        return {name: deficit for name, deficit in deficits.items() if deficit}

    def _deficit(self, queue: str, shares: dict[str, dict[str, float]]) -> _Deficit | None:
        allocated, deserved = self.scene.ledger.allocated, shares[queue]
        wanted = self.scene.ledger.wanted[queue]
        for resource in sorted(deserved, key=by_importance):
            held = allocated[queue][resource]
            if held >= _FAR_BELOW * min(deserved[resource], wanted[resource]):
                continue
            usage = {other: (allocated[other][resource], share.get(resource, 0)) for other, share in shares.items()}
            borrowers = {other: (has, due) for other, (has, due) in usage.items() if has > due}
            if job := self._job_within(queue, deserved, resource, is_borrowed=bool(borrowers)):
                return _Deficit(resource, held, deserved[resource], job, borrowers)
        return None

    def _job_within(self, queue: str, deserved: dict[str, float], resource: str, is_borrowed: bool) -> str | None:
        held = self.scene.ledger.allocated[queue]
        groups = self.cluster.groups
        for name in islice(
            (name for name in self._waiting if name in groups and groups[name].queue == queue), _MOST_JOBS
        ):
            minimum = missing_minimum(self.scene, name)
            fits = all(held[each] + minimum.get(each, 0) <= amount for each, amount in deserved.items())
            if not (fits and minimum.get(resource) and could_ever_start(self.scene, name)):
                continue
            if is_borrowed or lacks_idle_room(self.scene, name):
                return name
        return None

    def judge(self, name: str, lasted: bool) -> Judgement | None:
        if not lasted:
            return None
        resource, held, deserved, job, borrowers = self._deficits[name]
        above = [
            f"{queue} held {figure(resource, has)} and deserved {figure(resource, due)}"
            for queue, (has, due) in borrowers.items()
        ]
        idle = sum(max(room.get(resource, 0), 0) for room in idle_room(self.scene).values())
        no_room = f"No queue was above its share. Idle in all: {describe_amount(resource, idle)}"
        return Judgement(
            "policy",
            f"Queue {name} held {describe_amount(resource, held)} and deserved {figure(resource, deserved)},"
            f" while {job_name_of(job)} waited and would have fitted that share.",
            self._remedy(job, list(borrowers)),
            [self.cluster.groups[job].position, *(self.cluster.queues[queue].position for queue in (name, *borrowers))],
            [
                f"Above their share: {some_of(above)}."
                if above
                else f"{no_room}, too scattered or unsuitable for the job."
            ],
            [subject("podgroup", job), *(subject("queue", queue) for queue in borrowers)],
        )

    def _remedy(self, job: str, borrowers: list[str]) -> str:
        why = f"`lahar why podgroup {job_name_of(job)} --at {self.cluster.position}`"
        if not borrowers:
            return f"Reclaim cannot help, but a higher binpack.weight may keep whole nodes free. {why} shows the nodes."
        if not any(action.endswith("reclaim") for action in self.scene.policy.actions):
            return f"Add reclaim to the config's actions. {needs.UNCONFIRMED}"
        if not any((spec := self.cluster.queues[queue].spec) and spec.reclaimable for queue in borrowers):
            return f"Set spec.reclaimable: true on {listed(borrowers)}. {needs.UNCONFIRMED}"
        return f"{why} says why it could not reclaim."
