"""Keeps the pods of a job close together in the tree of HyperNodes."""

from lahar.scheduler.plugin import Plugin


class NetworkTopologyAware(Plugin):
    name = "network-topology-aware"
    is_modelled = False
    since = "1.12"
    roles = frozenset({"filter", "score"})
