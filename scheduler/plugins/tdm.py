"""Lends revocable nodes during set hours, and evicts from them afterwards."""

from lahar.scheduler.plugin import Plugin


class Tdm(Plugin):
    name = "tdm"
    is_modelled = False
    roles = frozenset({"order", "starving", "preempt", "filter", "score"})
