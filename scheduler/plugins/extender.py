"""Leaves decisions to an HTTP service."""

from lahar.scheduler.plugin import Plugin


class Extender(Plugin):
    name = "extender"
    is_modelled = False
    roles = frozenset({"admission", "queue", "gang", "preempt", "reclaim", "filter", "score"})
