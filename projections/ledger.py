"""Amounts summed over time, by queue and by namespace. They are stored for each stretch of the log, and add up."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

from pydantic_core import from_json, to_json
from sqlite_utils import Database

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Division
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.podgroup import PodGroupDeleted
from lahar.domain.events.task import TaskBound, TaskEvicted
from lahar.domain.gangs import ready_among
from lahar.domain.identity import namespace_of
from lahar.domain.instants import SECOND, Duration, Instant
from lahar.domain.job_rules import owning_job
from lahar.domain.resources import Resources
from lahar.projections.fold import Fold
from lahar.projections.idle import IdleGpus
from lahar.projections.job_costs import lost_work
from lahar.projections.table import Table
from lahar.projections.totals import NO_QUEUE, Posting, Totals
from lahar.projections.usage import current_division, whole_shares
from lahar.store.log import Log

STRETCH = 5000
"""In events."""

Account: TypeAlias = tuple[str, str, str, str]
"""A measure, `queue` or `namespace`, its name, and a resource. Or `idle`, `cause`, the cause, and a resource."""
UNDIVIDED: Account = ("undivided", "", "", "")
"""The time in which the config gave no shares to queues that had jobs."""


class JobWait(NamedTuple):
    """It ends when the job has its minimum of pods bound, or is deleted. A job may have several: the first counts."""

    key: str
    podgroup: str
    queue: str
    since: Instant
    until: Instant
    has_started: bool


class EvictionLoss(NamedTuple):
    position: int
    requested: list[str]
    lost: Resources
    """In resource-microseconds."""


@dataclass(slots=True)
class LedgerSums:
    amounts: Counter[Account] = field(default_factory=Counter)
    """In resource-microseconds."""
    waits: list[JobWait] = field(default_factory=list)
    losses: list[EvictionLoss] = field(default_factory=list)

    def add(self, later: Self) -> None:
        self.amounts.update(later.amounts)
        self.waits += later.waits
        self.losses += later.losses

    def dumps(self) -> str:
        """As JSON, since a month of byte-microseconds is too large for an integer of SQLite's."""
        return to_json([sorted(self.amounts.items()), self.waits, self.losses]).decode()

    @classmethod
    def loads(cls, text: str) -> Self:
        amounts, waits, losses = from_json(text)
        sums: dict[Any, int] = {tuple(account): amount for account, amount in amounts}
        return cls(Counter(sums), list(map(JobWait._make, waits)), list(map(EvictionLoss._make, losses)))


class Ledger:
    """It moves a cluster on. `clock` says how much time counts up to an instant, so that gaps can be left out.

    Shares and idle GPUs are worked out once in a second, as often as Volcano decides.
    """

    def __init__(self, cluster: Cluster, clock: Callable[[Instant], Duration] = int) -> None:
        self._cluster, self._clock = cluster, clock
        self._time = clock(cluster.now)
        self._sums = LedgerSums()
        self._levels: Counter[Account] = Counter()
        self._periodic: dict[str, Mapping[Account, int]] = {}
        self._division: Division | None = None
        self._totals = Totals(cluster, self._on_change)
        self._idle = IdleGpus(cluster, self._totals)
        self._stale_shares = self._stale_idle = self._is_opening = True

    def take(self, event: Event) -> None:
        cluster = self._cluster
        if event.occurred_at > cluster.now:
            self._pass(event.occurred_at)
        if type(event) is TaskEvicted:
            self._note_loss(event)
        elif type(event) is PodGroupDeleted and (group := cluster.groups.get(event.name)) and group.uid == event.uid:
            self._note_wait(self.waiting(group, max(event.occurred_at, cluster.now)))
        cluster.apply(event)
        task = cluster.tasks.get(event.name) if type(event) is TaskBound else None
        if task and (group := cluster.groups.get(task.group or "")) and self._missing(group) == 0:
            self._note_wait(self._wait(group, cluster.now, has_started=True))

    def close(self, at: Instant) -> LedgerSums:
        """The sums since the last call."""
        self._pass(at)
        sums, self._sums = self._sums, LedgerSums()
        for account, level in self._levels.items():
            sums.amounts[account] += level * self._time
            self._sums.amounts[account] = -level * self._time
        sums.amounts, self._levels = +sums.amounts, +self._levels
        self._is_opening = True
        return sums

    def waiting(self, group: PodGroup, now: Instant) -> JobWait | None:
        """Its wait so far, if it lacks its minimum of pods."""
        is_waiting = group.phase in ("Pending", "Inqueue") and self._missing(group) > 0
        return self._wait(group, now, has_started=False) if is_waiting else None

    def _missing(self, group: PodGroup) -> int:
        self._totals.catch_up()
        minimum = max(group.spec.min_member, 1) if group.spec else 1
        return minimum - ready_among(self._totals.headcounts[group.name])

    def _wait(self, group: PodGroup, until: Instant, *, has_started: bool) -> JobWait | None:
        """A Volcano Job gets a new PodGroup at each restart."""
        job = self._cluster.jobs.get(owning_job(group.name, group.spec) or "") or group
        if job.created_at is None:
            return None
        return JobWait(job.uid, group.name, group.queue or NO_QUEUE, min(job.created_at, until), until, has_started)

    def _note_wait(self, wait: JobWait | None) -> None:
        if wait:
            self._sums.waits.append(wait)

    def _note_loss(self, event: TaskEvicted) -> None:
        cluster = self._cluster
        if (victim := cluster.tasks.get(event.name)) and victim.uid == event.uid and victim.spec:
            lost = lost_work(cluster, victim, max(event.occurred_at, cluster.now))
            self._sums.losses.append(EvictionLoss(cluster.position + 1, sorted(victim.request), lost))

    def _pass(self, until: Instant) -> None:
        touched = self._totals.drain()
        self._idle.note(touched)
        self._stale_shares |= touched.shares
        self._stale_idle |= bool(touched.shares or touched.groups or touched.nodes or touched.queues)
        if self._is_opening or until // SECOND != self._cluster.now // SECOND:
            if self._stale_shares:
                self._division = current_division(self._cluster, self._totals)
                self._replace("shares", self._shares())
            if self._stale_idle:
                idle = self._idle.split(self._division).items()
                self._replace("idle", ((("idle", "cause", cause, name), gpus) for (cause, name), gpus in idle))
            self._stale_shares = self._stale_idle = self._is_opening = False
        self._time = self._clock(until)

    def _shares(self) -> Iterator[tuple[Account, int]]:
        for name, queue in self._cluster.queues.items():
            for resource, amount in queue.spec.guarantee.items() if queue.spec else ():
                yield ("guaranteed", "queue", name, resource), amount
        if self._division is None or self._division.fault:
            yield UNDIVIDED, bool(self._totals.sizes) and any(self._totals.jobs_in.values())
            return
        for name, due in whole_shares(self._division, self._division.queues).items():
            for owed in (name, *(() if self._division.is_tree else self._cluster.ancestors(name))):
                for resource, amount in due.items():
                    yield ("deserved", "queue", owed, resource), amount

    def _replace(self, name: str, parts: Iterable[tuple[Account, int]]) -> None:
        levels: dict[Account, int] = {}
        for account, amount in parts:
            levels[account] = levels.get(account, 0) + amount
        before, self._periodic[name] = self._periodic.get(name, {}), levels
        for account in before.keys() | levels.keys():
            if change := levels.get(account, 0) - before.get(account, 0):
                self._shift(account, change)

    def _on_change(self, name: str, old: Posting, new: Posting) -> None:
        before, after = _counted_as(old), _counted_as(new)
        if before == after and old.request == new.request:
            return
        for counted, request, sign in (before, old.request, -1), (after, new.request, 1):
            if counted:
                measure, queue = counted
                for resource, amount in request.items():
                    self._shift((measure, "queue", queue, resource), sign * amount)
                    self._shift((measure, "namespace", namespace_of(name), resource), sign * amount)

    def _shift(self, account: Account, change: int) -> None:
        """A change is taken to last from time 0 to the close, and the part before now is subtracted here."""
        self._levels[account] += change
        self._sums.amounts[account] -= change * self._time


def _counted_as(posting: Posting) -> tuple[str, str] | None:
    if posting.is_allocated:
        return "used", posting.allocated_in or NO_QUEUE
    return ("waited", posting.wanted_in) if posting.wanted_in and posting.held_in is None else None


class LedgerStretch(NamedTuple):
    position: int
    sums: str


LEDGER = Table("ledger", LedgerStretch)


class LedgerFold(Fold):
    name = "ledger"
    tables = (LEDGER,)

    def __init__(self, cluster: Cluster, database: Database) -> None:
        super().__init__(cluster, database)
        self._ledger = Ledger(cluster)

    def advance(self, entry: Entry) -> None:
        self._ledger.take(entry.event)
        if entry.position % STRETCH == 0:
            self.rows(LEDGER).append((entry.position, self._ledger.close(self.cluster.now).dumps()))

    @staticmethod
    def settled(log: Log, position: int) -> int:
        return position // STRETCH * STRETCH
