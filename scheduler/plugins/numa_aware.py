"""Places a pod where its NUMA policy can be met."""

from lahar.scheduler.plugin import Plugin


class NumaAware(Plugin):
    name = "numa-aware"
    is_modelled = False
    roles = frozenset({"filter", "score"})
