"""Admits a job only if its minimum fits its namespace's ResourceQuota."""

from collections import defaultdict

from lahar.domain.aggregates.quota import ResourceQuota
from lahar.domain.identity import namespace_of
from lahar.domain.quotas import quota_shortfalls
from lahar.domain.reasons import QuotaExceeded
from lahar.domain.resources import nonzero
from lahar.scheduler.plugin import Plugin, Verdict
from lahar.scheduler.views import JobView, QueueView, Sums, add_to, sums


class ResourceQuotaPlugin(Plugin):
    name = "resourcequota"
    reads = ("resourcequota",)
    reasons = (QuotaExceeded,)

    def open(self) -> None:
        self._admitted: defaultdict[str, Sums] = defaultdict(sums)
        self._quotas: defaultdict[str, list[ResourceQuota]] = defaultdict(list)
        for name, quota in sorted(self.state.cluster.quotas.items()):
            self._quotas[namespace_of(name)].append(quota)

    def admission_basis(self, queue: QueueView) -> object:
        return {namespace: found for namespace, each in self._admitted.items() if (found := nonzero(each))}

    def vote_enqueue(self, job: JobView) -> Verdict:
        """As in Volcano, a quota's scopes are not read, and only the names that minResources has are compared."""
        namespace, minimum = namespace_of(job.name), {**(job.spec.min_resources or {}), **job.spec.min_quota}
        for quota in self._quotas[namespace]:
            if shortfalls := quota_shortfalls(quota, minimum, self._admitted[namespace]):
                return QuotaExceeded(gate=self.name, quota=quota.name, shortfalls=shortfalls)
        add_to(self._admitted[namespace], minimum)
        return True
