"""Orders and scores a job's pods by the affinity between its roles."""

from lahar.scheduler.plugin import Plugin


class TaskTopology(Plugin):
    name = "task-topology"
    is_modelled = False
    roles = frozenset({"order", "score"})
