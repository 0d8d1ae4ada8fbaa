from dataclasses import dataclass

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.specs import ResourceQuotaSpec, ResourceQuotaStatus


@dataclass(slots=True)
class ResourceQuota(Aggregate):
    spec: ResourceQuotaSpec | None = None
    status: ResourceQuotaStatus | None = None
    """None until the quota controller is seen to have counted. Volcano reads this, and not the spec."""
