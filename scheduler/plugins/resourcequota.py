"""Admits a job only if its minimum fits its namespace's ResourceQuota."""

from collections import defaultdict

from lahar.domain.identity import namespace_of
from lahar.domain.reasons import QuotaExceeded, Shortfall
from lahar.domain.specs import ResourceQuotaStatus
from lahar.scheduler.plugin import Plugin, Verdict
from lahar.scheduler.views import JobView, Sums, add_to, sums


class ResourceQuotaPlugin(Plugin):
    name = "resourcequota"
    reads = ("resourcequota",)
    reasons = (QuotaExceeded,)

    def open(self) -> None:
        self._admitted: defaultdict[str, Sums] = defaultdict(sums)
        self._quotas: defaultdict[str, dict[str, ResourceQuotaStatus]] = defaultdict(dict)
        for name, quota in sorted(self.state.cluster.quotas.items()):
            # A manifest has no status yet. What is used is then unknown, and the limit alone may still refuse.
            if status := quota.status or (quota.spec and ResourceQuotaStatus(hard=quota.spec.hard)):
                self._quotas[namespace_of(name)][name] = status

    def vote_enqueue(self, job: JobView) -> Verdict:
        """As in Volcano, a quota's scopes are not read, and only the names that minResources has are compared."""
        namespace, minimum = namespace_of(job.name), {**(job.spec.min_resources or {}), **job.spec.min_quota}
        admitted = self._admitted[namespace]
        for name, quota in self._quotas[namespace].items():
            shortfalls = []
            for resource in sorted(minimum.keys() & quota.hard.keys()):
                used, needed = quota.used.get(resource, 0), minimum[resource]
                terms = {"hard": quota.hard[resource], "used": -used, "inqueue": -admitted[resource]}
                if needed > (available := sum(terms.values())):
                    shortfalls.append(Shortfall(resource=resource, needed=needed, available=available, terms=terms))
            if shortfalls:
                return QuotaExceeded(gate=self.name, quota=name, shortfalls=tuple(shortfalls))
        add_to(admitted, minimum)
        return True
