"""Protects a pod from eviction for its `volcano.sh/cooldown-time`."""

from lahar.scheduler.plugin import Plugin


class Cdp(Plugin):
    name = "cdp"
    is_modelled = False
    roles = frozenset({"preempt", "reclaim"})
