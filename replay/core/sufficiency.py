"""Is the evidence enough for a rerun? Commands differ in how much they tolerate, but all take the facts from here."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind, namespace_of
from lahar.domain.invariants import allocation_gap
from lahar.domain.job_rules import owning_job
from lahar.replay.core.assumptions import Affects, Assumption, AssumptionCode
from lahar.replay.core.priorities import implied_classes
from lahar.replay.core.release_reruns import ReleaseReruns
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.subjects import job_name_of

_NODE_COUNT = re.compile(r"0/(\d{1,6}) nodes are (?:un)?available")
_LISTED: tuple[Kind, ...] = ("pod", "node")


def assumptions(view: Rerunnable, group: str | None = None) -> tuple[Assumption, ...]:
    return Sufficiency(view).of(group)


class Sufficiency:
    """For a cluster that stands still. What all jobs share is worked out once, and only when asked for."""

    def __init__(self, view: Rerunnable) -> None:
        self._view, self._cluster = view, view.cluster
        self.releases = ReleaseReruns(view)

    def of(self, group: str | None = None) -> tuple[Assumption, ...]:
        """What a rerun takes on trust about one PodGroup, or about all that wait."""
        waiting = (task for task in self._cluster.tasks.values() if task.status == "Pending")
        own = self._of_group(group) if group else waived_features(waiting, self._view)
        supplied = self._view.supplied(group) if isinstance(self._view, Sandbox) else ()
        return *self.of_config, *own, *supplied, *self.of_objects, *self.of_priorities

    @cached_property
    def of_config(self) -> tuple[Assumption, ...]:
        return tuple(self._config_gaps())

    @cached_property
    def of_objects(self) -> tuple[Assumption, ...]:
        cluster = self._cluster
        # In a history, a pod is often named a moment before it is shown.
        unsized = [] if cluster.coverage.follows("pod") else unsized_pods(cluster, sorted(cluster.occupied_nodes()))
        denied = cluster.coverage.denied
        return (
            *_about("list-denied", [kind for kind in (*_LISTED, "podgroup", "queue") if kind in denied]),
            *_about("list-partial", [kind for kind in cluster.coverage.uncollected(_LISTED) if kind not in denied]),
            *_about("nodes-unlisted", unlisted_nodes(cluster)),
            *_about("pods-unsized", unsized),
            *_about("pods-unseen", _owners_of_unseen_pods(cluster)),
        )

    @cached_property
    def of_priorities(self) -> tuple[Assumption, ...]:
        cluster = self._cluster
        named = {name for group in cluster.groups.values() if group.spec and (name := group.spec.priority_class)}
        absent = sorted(name for name in named - cluster.priority_classes.keys() if not name.startswith("system-"))
        implied = _about("priority-implied", [name for name in implied_classes(cluster) if name in named], "nothing")
        if cluster.coverage.covers("priorityclass", "complete"):
            return *implied, *_about("priority-class-missing", absent, "nothing")
        return *implied, *_about("priority-unknown", absent, "evictions")

    def _config_gaps(self) -> Iterator[Assumption]:
        from lahar.scheduler.actions import ACTIONS
        from lahar.scheduler.plugins import declared
        from lahar.scheduler.support import unmodelled_settings

        policy, coverage = self._view.policy, self._cluster.coverage
        if not self._view.knows_config:
            yield Assumption(code="config-assumed")
        for action in dict.fromkeys(policy.actions):
            if action not in ACTIONS:
                yield Assumption(code="action-not-modelled", names=(action,), affects="evictions")
        for option, plugin in declared(policy, self._view.plugins):
            affects = _reach_of(plugin.roles) if plugin else "anything"
            if not (plugin and plugin.is_modelled):
                yield Assumption(code="plugin-not-modelled", plugin=option.name, affects=affects)
                continue
            # Pods carry their class's value, so `of_priorities` says which classes are really lacking.
            uncollected = coverage.uncollected(kind for kind in plugin.reads if kind != "priorityclass")
            yield from _about("plugin-not-modelled", unmodelled_settings(option, plugin), affects, option.name)
            yield from _about("kind-not-collected", uncollected, affects, option.name)

    def _of_group(self, group: str) -> Iterator[Assumption]:
        if self._view.release.is_known:
            yield from _about("release-uncertain", (str(each.release) for each in self.releases.dissenting(group)))
        cluster, pods = self._cluster, self._cluster.members(group).values()
        yield from waived_features((task for task in pods if task.status == "Pending"), self._view)
        if not (cluster.coverage.covers("node", "changes") or unlisted_nodes(cluster)):
            counts = (_NODE_COUNT.match(task.condition.message) for task in pods if task.condition)
            if (missing := max((int(found[1]) for found in counts if found), default=0) - len(cluster.nodes)) > 0:
                yield Assumption(code="nodes-unlisted", count=missing)


def waived_features(pods: Iterable[Task], view: Rerunnable) -> tuple[Assumption, ...]:
    """Of these pods and their PodGroups, with the kinds that only such pods need and that were not collected."""
    from lahar.scheduler.plugins import declared

    cluster, pods = view.cluster, list(pods)
    used = {feature for task in pods for feature in unmodelled_in(task, cluster)}
    gaps = _about("feature-not-modelled", [feature for feature in view.scope.waived if feature in used])
    queues = (cluster.queues.get(name or "") for name in {cluster.queue_of(task) for task in pods})
    gaps += _about("feature-not-modelled", sorted({x for q in queues if q and q.spec for x in q.spec.unmodelled}))
    for option, plugin in declared(view.policy, view.plugins):
        if plugin and plugin.overrides("reads_for"):
            kinds = dict.fromkeys(kind for task in pods for kind in plugin.reads_for(cluster, task))
            gaps += _about("kind-not-collected", cluster.coverage.uncollected(kinds), plugin=option.name)
    return gaps


def unmodelled_in(task: Task, cluster: Cluster) -> set[str]:
    group = cluster.groups.get(task.group or "")
    return {feature for spec in (task.spec, group.spec if group else None) if spec for feature in spec.unmodelled}


def unlisted_nodes(cluster: Cluster) -> list[str]:
    """Those that have pods and are not in the evidence. With any, the cluster may be larger than it seems."""
    unlisted = sorted(name for name in cluster.occupied_nodes() if name not in cluster.nodes)
    if not cluster.coverage.covers("node", "complete"):
        return unlisted
    if cluster.coverage.follows("node"):
        return []
    # Daemons and terminating pods linger for a while on a node that has been scaled away.
    return [name for name in unlisted if any(t.group and t.is_allocated for t in cluster.residents(name).values())]


def unsized_pods(cluster: Cluster, nodes: Iterable[str]) -> list[str]:
    """The pods on these nodes that the evidence only names, as a table does."""
    return [name for node in nodes for name, task in sorted(cluster.residents(node).items()) if task.spec is None]


def counts_unseen_pods(cluster: Cluster, name: str) -> bool:
    """Whether a group's status counts more running pods than the evidence has of it."""
    group = cluster.groups.get(name)
    return bool(group and group.reported and group.reported.running > len(cluster.members(name)))


def unlisted_namespaces(cluster: Cluster) -> set[str]:
    """Those where groups run and no pod is shown, as when a list of pods was filtered."""
    running = {namespace_of(name) for name, group in cluster.groups.items() if group.phase == "Running"}
    return running - {namespace_of(pod) for pod in cluster.tasks}


def _owners_of_unseen_pods(cluster: Cluster) -> list[str]:
    """Whose status counts pods that a snapshot leaves out. In a history, a status merely lags."""
    if cluster.coverage.follows("pod"):
        return []
    if cluster.coverage.covers("pod", "changes"):
        return [f"namespace {name}" for name in sorted(unlisted_namespaces(cluster))]
    if groups := [job_name_of(name) for name in sorted(cluster.groups) if counts_unseen_pods(cluster, name)]:
        return groups
    owners = {owning_job(name, task.spec) for name, task in cluster.tasks.items()}
    if jobs := [name for name, job in sorted(cluster.jobs.items()) if job.phase == "Running" and name not in owners]:
        return jobs
    held = cluster.allocated()
    return [
        f"queue {name}"
        for name, queue in sorted(cluster.queues.items())
        if any(gap > 0 for gap in allocation_gap(queue.reported.allocated or {}, held.get(name, {})).values())
    ]


def _reach_of(roles: frozenset[str]) -> Affects:
    if roles & {"admission", "queue", "gang", "filter"}:
        return "anything"
    return "evictions" if roles & {"starving", "preempt", "reclaim"} else "node-choice"


def _about(
    code: AssumptionCode, names: Iterable[str], affects: Affects = "anything", plugin: str | None = None
) -> tuple[Assumption, ...]:
    return (Assumption(code=code, names=found, affects=affects, plugin=plugin),) if (found := tuple(names)) else ()
