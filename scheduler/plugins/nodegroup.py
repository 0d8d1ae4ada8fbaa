"""Keeps the pods of a queue to its groups of nodes."""

from functools import cache

from lahar.domain.policy import flag
from lahar.domain.reasons import NodeFiltered
from lahar.domain.specs import NODE_GROUP, NodeGroups, QueueAffinity
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import Numbers
from lahar.scheduler.plugin import NodeFilter, Plugin, Preference
from lahar.scheduler.views import QueueView, TaskView


class NodeGroup(Plugin):
    name = "nodegroup"
    since = "1.9"
    arguments = (Argument("strict"), Argument("enablePreferredOrder"))
    reasons = (NodeFiltered,)

    def open(self) -> None:
        self._groups = self.state.table.domains(NODE_GROUP)
        self._filter_of, self._scores_of = cache(self._filter), cache(self._scores)

    def filters(self, task: TaskView) -> list[NodeFilter]:
        return [] if self._is_exempt(task) else [self._filter_of(task.queue)]

    def preferences(self, task: TaskView) -> list[Preference]:
        return [] if self._is_exempt(task) else [lambda _: self._scores_of(task.queue)]

    def _is_exempt(self, task: TaskView) -> bool:
        """A log of format 1 says only that a queue has node groups, and not which."""
        is_unknown = any(queue.spec.unmodelled for queue in (task.queue, *task.queue.ancestors))
        return is_unknown or (self.state.behaviour.node_groups_by_pod and task.spec.queue is None)

    def _rules(self, queue: QueueView) -> tuple[NodeGroups, NodeGroups]:
        """The groups that it wants and those that it avoids. In a tree, the nearest queue that has any decides."""
        inherits = self.option.enables("enableHierarchy") and not self.state.behaviour.node_groups_by_pod
        lineage = (queue, *queue.ancestors) if inherits else (queue,)
        rules = next((each.spec.node_groups for each in lineage if each.spec.node_groups), QueueAffinity())
        return rules.affinity or NodeGroups(), rules.anti_affinity or NodeGroups()

    def _filter(self, queue: QueueView) -> NodeFilter:
        wanted, avoided = self._rules(queue)
        if wanted == avoided == NodeGroups():
            is_strict = flag(self.option.arguments, "strict", True) or self.state.behaviour.node_groups_by_pod
            passes = self._groups.spread(lambda group: group is None and not is_strict)
            return NodeFilter("closed to a queue that names no node group", passes, False, "nodegroup", (queue.name,))
        # As in Volcano, to avoid a group by preference is to allow it.
        allowed = {*wanted.required, *wanted.preferred} - {*avoided.required} | {*avoided.preferred}
        passes = self._groups.spread(allowed.__contains__)
        return NodeFilter("outside its queue's node groups", passes, False, "nodegroup", tuple(sorted(allowed)))

    def _scores(self, queue: QueueView) -> Numbers:
        wanted, avoided = self._rules(queue)
        places = {group: place for place, group in enumerate(wanted.preferred)}
        is_ordered = flag(self.option.arguments, "enablePreferredOrder", False)
        step = 1 / len(places) if places and is_ordered and not self.state.behaviour.node_groups_unordered else 0

        def score(group: str) -> float:
            liking = 50 * (1 - step * places[group]) if group in places else 0
            return -1 if group in avoided.preferred else 100 * (group in wanted.required) + liking

        return self._groups.spread(score, float)
