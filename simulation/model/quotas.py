"""The controller that counts what a namespace's pods use of its ResourceQuotas."""

from lahar.domain.events.quota import QuotaCreated, QuotaRespecified, QuotaUsageReported
from lahar.domain.events.task import TaskCreated, TaskDeleted, TaskFinished
from lahar.domain.identity import namespace_of
from lahar.domain.quotas import is_of_requests, quota_names
from lahar.domain.resources import total
from lahar.domain.specs import ResourceQuotaStatus
from lahar.simulation.model.world import World


class QuotaController:
    """Only for the resourcequota plugin to read: no pod's creation is refused."""

    def __init__(self, world: World) -> None:
        self._world, self._is_watching = world, False
        for news in (QuotaCreated, QuotaRespecified):
            world.watch(news, self._on_news)
        self._on_news()

    def _on_news(self, *_: object) -> None:
        if not self._world.cluster.quotas:
            return
        self._world.soon("quotas", self._recount)
        for news in () if self._is_watching else (TaskCreated, TaskFinished, TaskDeleted):
            self._world.watch(news, self._on_news)
        self._is_watching = True

    def _recount(self) -> None:
        """What pods' requests do not tell, such as limits or a scope's share, stays as it was last reported."""
        cluster = self._world.cluster
        for name, quota in sorted(cluster.quotas.items()):
            if quota.spec is None:
                continue
            namespace = f"{namespace_of(name)}/"
            pods = (task for pod, task in cluster.tasks.items() if pod.startswith(namespace) and not task.is_finished)
            requested = total(task.request for task in pods)
            amounts, countable = requested | quota_names(requested), filter(is_of_requests, quota.spec.hard)
            counted = {} if quota.spec.scopes else {resource: amounts.get(resource, 0) for resource in countable}
            used = {**(quota.status.used if quota.status else {}), **counted}
            if (status := ResourceQuotaStatus(hard=quota.spec.hard, used=used)) != quota.status:
                self._world.write(QuotaUsageReported, quota, "resourcequota-controller", status=status)
