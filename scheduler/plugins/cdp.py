"""Protects a pod from eviction for its `volcano.sh/cooldown-time`."""

from collections.abc import Hashable, Sequence

from lahar.domain.instants import Instant
from lahar.scheduler.plugin import Plugin
from lahar.scheduler.views import JobView, TaskView


class Cdp(Plugin):
    name = "cdp"
    victim_vote_reads = "node"

    def open(self) -> None:
        self._first_end: Instant | None = None

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return [task for task in candidates if not self._protects(task)]

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView] | None:
        return None if self.state.behaviour.reclaim_ignores_cooldown else self.preemptable(reclaimer, candidates)

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return None

    def wake_at(self, job: JobView) -> Instant | None:
        return self._first_end

    def _protects(self, task: TaskView) -> bool:
        pod, cooldown = task.source, task.spec.cooldown
        if cooldown is None or pod.phase != "Running" or pod.bound_at is None or pod.bound_at + cooldown <= self.now:
            return False
        end = pod.bound_at + cooldown
        self._first_end = min(end, self._first_end or end)
        return True
