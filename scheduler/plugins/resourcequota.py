"""Admits a job only if its minimum fits its namespace's ResourceQuota."""

from lahar.scheduler.plugin import Plugin


class ResourceQuotaPlugin(Plugin):
    name = "resourcequota"
    is_modelled = False
    roles = frozenset({"admission"})
