"""Pods that the cluster itself depends on are not victims."""

from collections.abc import Hashable, Sequence

from lahar.scheduler.plugin import Plugin
from lahar.scheduler.views import TaskView

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin):
    name = "conformance"
    victim_vote_reads = "node"

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return [
            task for task in candidates if task.namespace != "kube-system" and task.spec.priority_class not in _CRITICAL
        ]

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return self.preemptable(reclaimer, candidates)

    def gang_victims(self, action: str, task: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return self.preemptable(task, candidates)

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return None
