"""What the built-in plugins say about a waiting job from that job alone, so that it is asked once."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from lahar.domain.reasons import Reason
from lahar.domain.resources import scaled
from lahar.scheduler.tiers import Tiers
from lahar.scheduler.views import JobView, Shape, TaskView


class JobFacts:
    def __init__(self, job: JobView, tiers: Tiers) -> None:
        self._job, self._tiers = job, tiers
        self._merged: dict[int, TaskView] = {}
        self.as_logged: list[Hashable] | None = None
        """The keys of its rejections, if they were all that stood against it and the log said as much."""

    @cached_property
    def invalid(self) -> Reason | None:
        return self._tiers.check_valid(self._job)

    @cached_property
    def unready(self) -> Reason | None:
        return self._tiers.check_ready(self._job)

    @cached_property
    def is_starving(self) -> bool:
        return self._tiers.is_starving(self._job)

    @cached_property
    def placeable(self) -> list[TaskView]:
        return self._tiers.in_task_order([task for task in self._job.pending.values() if not task.hold])

    @cached_property
    def has_held_pod(self) -> bool:
        return any(task.hold for task in self._job.pending.values())

    @cached_property
    def has_like_pods(self) -> bool:
        """Whether what refuses one of its placeable pods refuses them all, unless a pod's labels matter."""
        return not self._job.gate_users and len(set(map(_likeness, self.placeable))) == 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether its queue and the pods on the nodes are all that bears on where its pods can go."""
        return not self._job.gate_users and not any(task.shape.cards or _has_ties(task) for task in self.placeable)

    @cached_property
    def typical_pod(self) -> TaskView | None:
        """If it is plain and its placeable pods are alike, any of them."""
        return self.placeable[0] if self.is_plain and self.has_like_pods and not self._job.subgroups else None

    @cached_property
    def victim_basis(self) -> Hashable:
        """In preempt, jobs of one queue that agree in this have the same victims."""
        return self.placeable[0].shape.is_best_effort, self._tiers.victim_basis("preempt", self.placeable[0])

    def as_one_pod(self, pods: int) -> TaskView:
        """What so many of its like pods ask of their queue together."""
        if pods not in self._merged:
            task = self.placeable[0]
            self._merged[pods] = replace(task, shape=Shape(task.spec, scaled(task.shape.request, pods)))
        return self._merged[pods]


def _has_ties(task: TaskView) -> bool:
    spec, source = task.spec, task.source
    has_claims = spec.volumes or spec.resource_claims or spec.vgpu_options
    return bool(has_claims or source.expected_nomination or source.refused_nodes)


def _likeness(task: TaskView) -> Hashable:
    spec, rules = task.spec, task.shape.constraints
    if _has_ties(task) or rules.spread or rules.required_affinity or rules.required_anti_affinity:
        return task.name
    return task.shape, task.priority, spec.priority, spec.priority_class, spec.may_preempt
