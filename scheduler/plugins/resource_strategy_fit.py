"""Packs or spreads each resource by a strategy of its own."""

from lahar.scheduler.plugin import Plugin


class ResourceStrategyFit(Plugin):
    name = "resource-strategy-fit"
    is_modelled = False
    since = "1.13"
    roles = frozenset({"score"})
