"""From the scheduler's refusals, and from the objects themselves, to what an operator would call the obstacle."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from lahar.domain import reasons as r
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.causes import CauseCode
from lahar.domain.entitlements import Division
from lahar.domain.identity import namespace_of
from lahar.domain.instants import MINUTE
from lahar.domain.invariants import capability_excess
from lahar.domain.policy import EVICTING
from lahar.domain.quotas import quota_names, quota_shortfalls
from lahar.domain.resources import Resources, largest, total
from lahar.domain.shares import excess
from lahar.domain.specs import PodGroupSpec
from lahar.domain.units import by_importance
from lahar.replay.causes.cause import Limit, Obstacle
from lahar.replay.core.relaxed_policy import queue_plugin
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.remedies.job_changes import spell_taint
from lahar.replay.remedies.room_changes import suitable_nodes

TIME_TO_MAKE_PODS = 10 * MINUTE


def gates(refusals: Iterable[r.Refusal]) -> list[r.Refusal]:
    """Those that keep a job from a node. An incomplete gang is only their effect, unless there is no other."""
    placing = [refusal for refusal in refusals if refusal.action not in EVICTING]
    causes = [refusal for refusal in placing if not refusal.reason.is_secondary]
    return sorted(causes or placing, key=lambda refusal: isinstance(refusal.reason, r.AwaitingRoom))


class Obstacles:
    """For a cluster that stands still."""

    def __init__(self, view: Rerunnable) -> None:
        self._view = view
        self._cluster, self._policy, self._behaviour = view.cluster, view.policy, view.behaviour

    def of(self, refusal: r.Refusal) -> Obstacle:
        reason, code, limit = refusal.reason, refusal.reason.cause_code, self._limit(refusal.reason)
        # Enqueue's Event calls every limit the queue's, and the two must agree.
        if limit and refusal.action != "enqueue":
            is_of_nodes = limit in ("cluster", "no-such-resource")
            code = "node-resources" if is_of_nodes else "queue-share" if limit == "share" else "queue-capability"
        task = self._cluster.tasks.get(refusal.pod or "")
        return Obstacle(
            code=code,
            action=refusal.action,
            reason=reason,
            limit=limit,
            names=tuple(self._at_fault(code, reason, task)),
            is_certain=self._is_certain(reason),
            idle_groups=self._idle_holders(reason) if refusal.action == "enqueue" else (),
        )

    def too_large(self, pods: Sequence[Task], needed: int) -> Obstacle | None:
        """A pod that no node could hold, when the job cannot have `needed` pods without such a one."""
        over = {
            task.name: found
            for task in pods
            if (found := [name for name, amount in task.request.items() if amount > self._largest.get(name, 0) > 0])
        }
        if not over or len(pods) - len(over) >= needed:
            return None
        task = self._cluster.tasks[min(over)]
        resource = min(over[task.name], key=by_importance)
        short = r.Shortfall(resource=resource, needed=task.request[resource], available=self._largest[resource])
        ailing = [name for name, node in sorted(self._cluster.nodes.items()) if node.spec.unhealthy.get(resource)]
        reason = r.NoNode(gate="nodes", shortfalls=(short,), nodes=len(self._cluster.nodes))
        names = (task.name, *ailing)
        return Obstacle(code="node-resources", action="allocate", reason=reason, limit="node-size", names=names)

    def closed_queue(self, group: PodGroup) -> Obstacle | None:
        """Enqueue admits a group without minResources unasked, and the queue's state then refuses its pods."""
        queue, plugin = self._cluster.queues.get(group.queue or ""), queue_plugin(self._policy)
        if not (queue and plugin) or queue.is_open or self._behaviour.queue_state_ignored:
            return None
        reason = r.QueueNotOpen(gate=plugin, queue=queue.name, state=queue.reported.state)
        is_asked = group.phase == "Pending" and group.spec and group.spec.min_resources
        return self.of(r.Refusal(action="enqueue" if is_asked else "allocate", reason=reason))

    def reported_capability(self, group: PodGroup) -> Obstacle | None:
        """By the queue's own status, which may be stale, and which counts elastic pods that enqueue does not."""
        queue, plugin = self._cluster.queues.get(group.queue or ""), queue_plugin(self._policy)
        asked = group.spec.min_resources if group.spec and group.phase == "Pending" else None
        if not (plugin and asked and queue and queue.spec and (held := queue.reported.allocated)):
            return None
        over = [name for name in capability_excess(total((held, asked)), queue.spec) if asked.get(name)]
        if not over:
            return None
        resource = min(over, key=by_importance)
        terms = {"capability": queue.spec.capability[resource], "allocated": -held.get(resource, 0)}
        short = r.Shortfall(resource=resource, needed=asked[resource], available=sum(terms.values()), terms=terms)
        reason = r.QueueLimit(gate=plugin, shortfalls=(short,), queue=queue.name, limit="capability")
        return Obstacle(code="queue-capability", action="enqueue", reason=reason, limit="reported")

    def _idle_holders(self, reason: r.Reason) -> tuple[str, ...]:
        short = {each.resource for each in reason.shortfalls if each.terms.get("inqueue")}
        queue = reason.queue if isinstance(reason, r.QueueLimit) else None
        return tuple(
            name
            for name, spec in (self._idle_groups if short else {}).items()
            if short & (spec.min_resources or {}).keys()
            and queue in (None, spec.queue, *self._cluster.ancestors(spec.queue))
        )

    @cached_property
    def _idle_groups(self) -> dict[str, PodGroupSpec]:
        """In a history, a group that was admitted a moment ago has no pods either."""
        cluster, coverage = self._cluster, self._cluster.coverage
        newest = cluster.now - TIME_TO_MAKE_PODS if coverage.follows("pod") else cluster.now
        return {
            name: group.spec
            for name, group in (sorted(cluster.groups.items()) if coverage.covers("pod", "complete") else ())
            if group.spec and group.phase == "Inqueue" and (group.created_at or 0) <= newest
            if all(task.is_finished for task in cluster.members(name).values())
        }

    def over_quota(self, group: PodGroup) -> Obstacle | None:
        """Whatever the config, the API server creates no pod that would take its namespace over a ResourceQuota."""
        pods = self._cluster.members(group.name).values()
        if not (group.spec and group.spec.min_resources) or len(pods) >= max(group.spec.min_member, 1):
            return None
        lacking = excess(group.spec.min_resources, total(task.request for task in pods))
        for name, quota in sorted(self._cluster.quotas.items()):
            is_own = namespace_of(name) == namespace_of(group.name) and not (quota.spec and quota.spec.scopes)
            if is_own and (short := quota_shortfalls(quota, {**lacking, **quota_names(lacking)}, {})):
                reason = r.QuotaExceeded(gate="pod", quota=name, shortfalls=short)
                return Obstacle(code="resource-quota", action="create", reason=reason)
        return None

    @cached_property
    def _division(self) -> Division | None:
        return self._view.shares.division

    @cached_property
    def _largest(self) -> Resources:
        return largest(node.allocatable or {} for node in self._cluster.nodes.values())

    def _limit(self, reason: r.Reason) -> Limit | None:
        """The queue plugins call every limit a share or a capability, whatever set it."""
        if not (isinstance(reason, r.QueueLimit | r.QueueOverused) and reason.shortfalls):
            return None
        division, queue = self._division, self._cluster.queues.get(reason.queue)
        if not (division and queue and queue.spec and (due := division.queues.get(queue.name))):
            return None
        is_share = isinstance(reason, r.QueueOverused) or reason.limit == "deserved"
        resource = min((short.resource for short in reason.shortfalls), key=by_importance)
        limit = (due.deserved if is_share else due.real_capability).get(resource, 0)
        if "deviceclass/" in resource:
            return "capability"
        if not division.total.get(resource):
            return "no-such-resource"
        if limit == queue.spec.capability.get(resource):
            return "capability"
        if limit == division.total[resource]:
            return "cluster"
        if limit == due.real_capability.get(resource, 0) and not due.ancestors:
            return "guarantees"
        return "share" if is_share else None

    def _is_certain(self, reason: r.Reason) -> bool:
        if isinstance(reason, r.TooFewPods):
            return self._cluster.coverage.covers("pod", "complete")
        return isinstance(reason, r.QueueNotOpen | r.Missing | r.Held)

    def _at_fault(self, code: CauseCode, reason: r.Reason, task: Task | None) -> Iterator[str]:
        cluster = self._cluster
        if isinstance(reason, r.AwaitingRoom):
            pods = (pod for node in reason.nodes for _, pod in sorted(cluster.residents(node).items()))
            yield from (pod.name for pod in pods if pod.expected_status == "Releasing")
        elif isinstance(reason, r.NoNode) and reason.blocking_filter and reason.blocking_filter.names:
            yield from reason.blocking_filter.names
        elif code == "node-selector" and task and task.spec:
            yield from (f"{label.key}={','.join(label.values)}" for label in task.spec.constraints.node_selector)
        elif code == "taint" and task and task.spec:
            nodes = suitable_nodes(cluster, [task.spec]) or cluster.nodes.values()
            tolerates = task.spec.constraints.tolerates
            taints = (taint for node in nodes for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
            yield from dict.fromkeys(spell_taint(taint) for taint in taints if not tolerates(taint))
