"""What happens to a ResourceQuota."""

from lahar.domain.events.base import Event, SpecChange, SpecCreation, StatusChange
from lahar.domain.specs import ResourceQuotaSpec, ResourceQuotaStatus


class QuotaEvent(Event):
    kind = "resourcequota"


class QuotaCreated(SpecCreation, QuotaEvent):
    """A ResourceQuota was created."""

    topic = "quota.created.v1"
    spec: ResourceQuotaSpec | None = None


class QuotaRespecified(SpecChange, QuotaEvent):
    """A quota's limits changed, or its spec was seen for the first time."""

    topic = "quota.respecified.v1"
    spec: ResourceQuotaSpec


class QuotaUsageReported(StatusChange, QuotaEvent):
    """A quota's enforced limits and their use were stored."""

    topic = "quota.usage-reported.v1"
    status: ResourceQuotaStatus


class QuotaDeleted(QuotaEvent):
    """A ResourceQuota is gone."""

    topic = "quota.deleted.v1"
    effect = "delete"
