"""Names pods on busy nodes for the shuffle action to evict."""

from lahar.scheduler.plugin import Plugin


class Rescheduling(Plugin):
    name = "rescheduling"
    is_modelled = False
