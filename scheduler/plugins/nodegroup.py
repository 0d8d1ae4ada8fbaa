"""Keeps the pods of a queue to its groups of nodes."""

from lahar.scheduler.plugin import Plugin


class NodeGroup(Plugin):
    name = "nodegroup"
    is_modelled = False
    since = "1.9"
    roles = frozenset({"filter", "score"})
