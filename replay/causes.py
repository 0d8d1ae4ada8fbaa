"""A refusal in an operator's terms. The queue plugins call every limit a share or a capability, whatever set it."""

from functools import cached_property

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Division
from lahar.domain.policy import Policy
from lahar.domain.reasons import QueueLimit, Reason
from lahar.domain.shares import shares
from lahar.domain.units import by_importance
from lahar.domain.wording import describe, summarise


class Causes:
    """For a cluster that stands still."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy

    @cached_property
    def _division(self) -> Division | None:
        return shares(self._cluster, self._policy).division

    def summarise(self, reason: Reason) -> str:
        """A limit that is only a cap, the whole cluster, or what guarantees leave of it, is called that."""
        if not (isinstance(reason, QueueLimit) and reason.shortfalls):
            return summarise(reason)
        division, queue = self._division, self._cluster.queues.get(reason.queue)
        if not (division and queue and queue.spec and (due := division.queues.get(queue.name))):
            return summarise(reason)
        resource = min((short.resource for short in reason.shortfalls), key=by_importance)
        limit = (due.deserved if reason.limit == "deserved" else due.real_capability).get(resource, 0)
        if not division.total.get(resource):
            return f"no node has any {resource}"
        if limit == queue.spec.capability.get(resource):
            return f"queue {queue.name} would exceed its capability of {resource}"
        if limit == division.total[resource]:
            return f"the cluster has too little {resource} left for queue {queue.name}"
        if limit == due.real_capability.get(resource, 0) and not due.ancestors:
            return f"the guarantees of other queues leave too little {resource} for queue {queue.name}"
        return summarise(reason)

    def describe(self, reason: Reason) -> str:
        """With the figures."""
        return describe(reason).replace(summarise(reason), self.summarise(reason), 1)
