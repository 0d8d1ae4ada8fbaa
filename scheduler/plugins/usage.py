"""Filters and scores nodes by their measured load."""

from lahar.scheduler.plugin import Plugin


class UsagePlugin(Plugin):
    name = "usage"
    is_modelled = False
    roles = frozenset({"filter", "score"})
