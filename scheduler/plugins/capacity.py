"""Each queue states what it deserves and may borrow up to its capability, optionally within a tree of queues."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cmp_to_key

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.entitlements import Amounts, Division, by_capacity, is_empty, is_within
from lahar.domain.policy import whole_number
from lahar.domain.reasons import PluginRefused, QueueLimit, QueueNotOpen, QueueOverused, QueueTreeBroken, Reason
from lahar.domain.resources import CPU, MEMORY, Resources, minus, total
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.plugin import Key, Verdict
from lahar.scheduler.plugins.device_quota import DeviceQuota
from lahar.scheduler.plugins.quota import QuotaPlugin
from lahar.scheduler.views import JobView, QueueView, TaskView

_Branches = list[tuple[str, tuple[float, bool]]]


class Capacity(QuotaPlugin):
    name = "capacity"
    since = "1.9"
    arguments = (
        Argument("ancestorReclaimLevel", "a whole number"),
        Argument("capacity.DynamicResourceAllocationEnable"),
        Argument("capacity.DRAConsumableCapacityEnable"),
    )
    reasons = (QueueLimit, QueueNotOpen, QueueTreeBroken, PluginRefused)

    def divide(self, requested: Mapping[str, Resources]) -> Division:
        state = self.state
        return by_capacity(
            state.total, state.queue_specs, requested, self.option.enables("enableHierarchy"), state.behaviour
        )

    def open(self) -> None:
        super().open()
        has_levels = self.division.is_tree and not self.state.behaviour.ancestor_reclaim_ignored
        self._levels = max(whole_number(self.option.arguments, "ancestorReclaimLevel", 0), 0) if has_levels else 0
        # As in Volcano, the share of an inner queue stays as it was at the start of the cycle.
        inner = (self.state.queues[name] for name, queue in self.division.queues.items() if not queue.is_leaf)
        self._past_gate: dict[QueueView, dict[TaskView, None]] = {}
        for task in (task for job in self.state.waiting.values() for task in job.gate_users):
            if task.source.ungating or not task.spec.gates:
                self._past_gate.setdefault(task.queue, {})[task] = None
        self._inner_needs = {queue: self._need(queue) for queue in inner}
        self._devices = DeviceQuota.of(self.state, self.option, self.lineage)

    def reserve(self, task: TaskView, node: NodeView) -> None:
        if self._devices:
            self._devices.note_move(task)

    release = reserve

    def vote_enqueue(self, job: JobView) -> Verdict:
        if not self._devices:
            return super().vote_enqueue(job)
        verdict = self.check_usable(job.queue) or self._devices.check_job(job) or super().vote_enqueue(job)
        if verdict is True:
            self._devices.admit(job)
        return verdict

    def admission_basis(self, queue: QueueView) -> object:
        """Claims are counted afresh in each cycle."""
        return self._devices or super().admission_basis(queue)

    def queue_key(self, queue: QueueView) -> Key:
        if not self.division.is_tree or self.division.fault:
            return -self.priority(queue), self._need(queue)
        branches = [(ancestor.name, self._inner_needs[ancestor]) for ancestor in reversed(queue.ancestors)]
        return -self.priority(queue), _by_branch([*branches, (queue.name, self._need(queue))])

    def _need(self, queue: QueueView) -> tuple[float, bool]:
        return self.share(queue), is_empty(self.deserved(queue)) and not self.state.behaviour.no_deserved_goes_first

    def victim_queue_key(self, queue: QueueView, reclaimer: QueueView) -> int:
        """The closest relatives give way first."""
        return len(set(self.lineage(queue)[1:]) & set(self.lineage(reclaimer)[1:]))

    def check_allocatable(self, task: TaskView) -> Reason | None:
        reason = self.check_usable(task.queue)
        for queue in self.lineage(task.queue):
            reason = reason or self.check_within(queue, task, "capability")
        if task.hold and not reason:
            self._past_gate.setdefault(task.queue, {})[task] = None
        return reason or (self._devices.check_pod(task) if self._devices else None)

    def queue_basis(self, queue: QueueView) -> object:
        return super().queue_basis(queue), [list(self._past_gate.get(each, ())) for each in self.lineage(queue)]

    def kept_in(self, queue: QueueView, task: TaskView) -> Resources | None:
        """A pod that has passed the queue allocation gate keeps its room while it waits for a node."""
        others = self._past_gate.get(queue)
        return total(t.shape.request for t in others if t is not task and t.status == "Pending") if others else None

    def check_may_reclaim(self, task: TaskView) -> Reason | None:
        """It must stay within what its queue, or a near ancestor, deserves in at least one resource."""
        behaviour = self.state.behaviour
        if reason := self.check_usable(task.queue):
            return reason
        if behaviour.reclaim_until_deserved:
            has_all = is_within(self.deserved(task.queue), self.allocated(task.queue))
            return QueueOverused(gate=self.name, queue=task.queue.name) if has_all else None
        if behaviour.reclaim_within_deserved:
            return self.check_within(task.queue, task, "deserved")
        if not behaviour.reclaim_past_capability and (reason := self.check_within(task.queue, task, "capability")):
            return reason
        for queue in (task.queue, *self._near_ancestors(task.queue)):
            allocated, deserved = self.allocated(queue), self.deserved(queue)
            if any(allocated.get(name, 0) + amount <= deserved.get(name, 0) for name, amount in task.shape.asks):
                return None
        return self.check_within(task.queue, task, "deserved") or PluginRefused(
            gate="capacity", message="a pod that requests nothing may not reclaim"
        )

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        if self.division.fault:
            return []
        is_borrowing = _is_above_anywhere if self.state.behaviour.victims_of_any_resource else _is_borrowing
        left: dict[QueueView, Resources] = {}
        victims = []
        for task in candidates:
            judges = (task.queue, *self._unshared_ancestors(task.queue, reclaimer.queue))
            for queue in judges:
                left.setdefault(queue, self.allocated(queue))
            if self._may_take(task, reclaimer, left[task.queue]) and all(
                is_borrowing(task, left[queue], self.deserved(queue)) for queue in judges
            ):
                left.update({queue: minus(left[queue], task.shape.request) for queue in judges})
                victims.append(task)
        return victims

    def gang_victims(self, action: str, task: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        """Unlike reclaim, gangreclaim looks at neither ancestors nor what the reclaimer asks for."""
        if action == "gangpreempt":
            return list(candidates)
        left, victims = {each.queue: self.allocated(each.queue) for each in candidates}, []
        for each in () if self.division.fault else candidates:
            entitlement, after = self.division.queues[each.queue.name], minus(left[each.queue], each.shape.request)
            if is_within(entitlement.guarantee, after) and _is_borrowing(each, left[each.queue], entitlement.deserved):
                left[each.queue] = after
                victims.append(each)
        return victims

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        # What a reclaimer gains also counts toward ancestors that judge later victims.
        return preemptor.name if self._levels else None

    def _may_take(self, task: TaskView, reclaimer: TaskView, allocated: Resources) -> bool:
        is_useless = dict(task.shape.asks).keys().isdisjoint(dict(reclaimer.shape.asks))
        if (is_useless and not self.state.behaviour.victims_of_any_resource) or self.is_spared(allocated, reclaimer):
            return False
        if not is_within(self.division.queues[task.queue.name].guarantee, minus(allocated, task.shape.request)):
            return False
        are_kin = not set(self._near_ancestors(task.queue)).isdisjoint(self._near_ancestors(reclaimer.queue))
        return not are_kin or any(_has_stake(pod, self.deserved(pod.queue)) for pod in (task, reclaimer))

    def _near_ancestors(self, queue: QueueView) -> list[QueueView]:
        return [ancestor for ancestor in queue.ancestors[: self._levels] if ancestor.name != ROOT]

    def _unshared_ancestors(self, queue: QueueView, reclaimer: QueueView) -> list[QueueView]:
        return [
            ancestor
            for level, ancestor in enumerate(self._near_ancestors(queue))
            if reclaimer.ancestors[level : level + 1] != (ancestor,)
        ]


def _has_stake(task: TaskView, deserved: Amounts) -> bool:
    return any(amount > 0 and deserved.get(resource, 0) > 0 for resource, amount in task.shape.request.items())


def _is_borrowing(task: TaskView, allocated: Resources, deserved: Amounts) -> bool:
    """The queue deserves nothing that the pod uses, or holds more than it deserves of something that it uses."""
    stated = {resource for resource, amount in deserved.items() if amount > 0 or resource not in (CPU, MEMORY)}
    return not _has_stake(task, deserved) or any(
        resource in stated and allocated.get(resource, 0) > deserved[resource] for resource, _ in task.shape.asks
    )


def _is_above_anywhere(task: TaskView, allocated: Resources, deserved: Amounts) -> bool:
    """A queue that holds none of a device that it deserves counts as above its share too."""
    stated = {CPU: 0, MEMORY: 0, **deserved}
    return any(
        allocated.get(resource, 0) > amount or (resource not in (CPU, MEMORY) and not allocated.get(resource))
        for resource, amount in stated.items()
    )


def _compare_branches(left: _Branches, right: _Branches) -> int:
    """Two leaves compare as their branches do, just below the ancestor that they share."""
    for (name, need), (other, other_need) in zip(left, right, strict=False):
        if name != other:
            return (need > other_need) - (need < other_need)
    return 0


_by_branch = cmp_to_key(_compare_branches)
