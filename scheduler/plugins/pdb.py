"""Victims stay within their PodDisruptionBudgets. As in Volcano, the count starts afresh at every vote."""

from collections import Counter
from collections.abc import Hashable, Sequence

from lahar.domain.identity import bare_name
from lahar.scheduler.plugin import Plugin
from lahar.scheduler.views import TaskView


class Pdb(Plugin):
    name = "pdb"
    since = "1.9"
    reads = ("pdb",)

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        spent: Counter[str] = Counter()
        # Volcano skips a pod without labels before it can be allowed, so such a pod is never a victim.
        return [task for task in candidates if task.spec.labels and self._spend(task, spent)]

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return self.preemptable(reclaimer, candidates)

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return None

    def _spend(self, task: TaskView, spent: Counter[str]) -> bool:
        is_affordable = True
        for name, budget in self.state.budgets.get(task.namespace, {}).items():
            covers = budget.selector and budget.selector.requirements and budget.selector.matches(task.spec.labels)
            if covers and bare_name(task.name) not in budget.disrupted_pods:
                spent[name] += 1
                is_affordable &= spent[name] <= budget.disruptions_allowed
        return is_affordable
