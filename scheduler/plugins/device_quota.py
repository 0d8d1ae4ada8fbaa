"""The part of capacity that caps a queue's DRA devices, by keys such as `deviceclass/gpu.example.com`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

from lahar.domain.claims import claims_of, queue_charge
from lahar.domain.policy import PluginOption, flag
from lahar.domain.reasons import QueueLimit, Reason, Shortfall
from lahar.domain.resources import Resources, scaled, total
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import CHARGED, JobView, QueueView, Sums, TaskView, add_to, sums

_Lineage: TypeAlias = Callable[[QueueView], Sequence[QueueView]]


class DeviceQuota:
    """Serves one cycle. A claim counts once in a queue, however many of its pods share it."""

    def __init__(self, state: ClusterState, option: PluginOption, lineage: _Lineage) -> None:
        self._state, self._gate, self._lineage = state, option.name, lineage
        self._with_capacity = flag(option.arguments, "capacity.DRAConsumableCapacityEnable", False)
        self._users: defaultdict[tuple[QueueView, str], set[TaskView]] = defaultdict(set)
        self._inqueue: defaultdict[QueueView, Sums] = defaultdict(sums)

    @classmethod
    def of(cls, state: ClusterState, option: PluginOption, lineage: _Lineage) -> "DeviceQuota | None":
        is_on = flag(option.arguments, "capacity.DynamicResourceAllocationEnable", True)
        return cls(state, option, lineage) if state.claimants and is_on and not state.behaviour.claims_ignored else None

    def note_move(self, task: TaskView) -> None:
        self._count(self._allocated, task)

    def check_pod(self, task: TaskView) -> Reason | None:
        charges, _ = self._charges(task), self._allocated
        for queue in self._lineage(task.queue):
            new = total(charge for claim, charge in charges.items() if not self._users[queue, claim])
            if reason := self._check(queue, new, {}):
                return reason
        return None

    def check_job(self, job: JobView) -> Reason | None:
        minimum = total(self._minimum(job))
        reasons = (self._check(queue, minimum, self._inqueue[queue]) for queue in self._lineage(job.queue))
        return next(filter(None, reasons), None)

    def admit(self, job: JobView) -> None:
        for queue in self._lineage(job.queue):
            add_to(self._inqueue[queue], total(self._minimum(job)))

    def _minimum(self, job: JobView) -> Iterator[Resources]:
        """From its pods, so nothing for a job whose pods are made only once it is admitted."""
        pods = [(task, total(self._charges(task).values())) for _, task in sorted(job.tasks.items())]
        if not (minimums := job.spec.min_task_member):
            yield from [charge for _, charge in pods if charge][: job.spec.min_member]
        for role, charge in {task.spec.role: charge for task, charge in pods if charge}.items():
            yield scaled(charge, minimums.get(role, 0))

    def _check(self, queue: QueueView, asked: Resources, inqueue: Resources) -> Reason | None:
        caps, shortfalls = queue.spec.capability, []
        for name, needed in asked.items():
            counted = name[name.index("deviceclass/") :]
            # A count of 0 is no limit. Where a class has any limit, a capacity that is left out may not be used.
            is_capped = caps.get(name) if name == counted else any(key.endswith(counted) for key in caps)
            terms = {"capability": caps.get(name, 0), "allocated": -self._allocated[queue][name]}
            terms |= {"inqueue": -inqueue[name]} if inqueue.get(name) else {}
            if is_capped and needed > sum(terms.values()):
                shortfalls.append(Shortfall(resource=name, needed=needed, available=sum(terms.values()), terms=terms))
        if not shortfalls:
            return None
        return QueueLimit(gate=self._gate, shortfalls=tuple(shortfalls), queue=queue.name, limit="capability")

    @cached_property
    def _allocated(self) -> defaultdict[QueueView, Sums]:
        allocated: defaultdict[QueueView, Sums] = defaultdict(sums)
        for task in self._state.claimants.values():
            self._count(allocated, task)
        return allocated

    def _count(self, allocated: defaultdict[QueueView, Sums], task: TaskView) -> None:
        for claim, charge in self._charges(task).items():
            for queue in self._lineage(task.queue):
                users = self._users[queue, claim]
                was_used = bool(users)
                (users.add if task.status in CHARGED else users.discard)(task)
                add_to(allocated[queue], charge, bool(users) - was_used)

    def _charges(self, task: TaskView) -> dict[str, Resources]:
        claims = claims_of(self._state.cluster, task.source)
        return {claim.name: queue_charge(claim.spec, self._with_capacity) for claim in claims}
