"""Gangs that could not start even if nothing else ran."""

from collections.abc import Iterator
from functools import cached_property

from lahar.domain.admission import quota_refusal
from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.events.podgroup import PodGroupDeleted
from lahar.domain.events.queue import QueueAllocationReported, QueueStateChanged
from lahar.domain.events.task import TaskDeleted
from lahar.domain.identity import namespace_of
from lahar.domain.invariants import capability_excess, has_queue_tree, node_excess
from lahar.domain.quantities import format_quantity
from lahar.domain.resources import PODS, Resources, countable, largest, total
from lahar.domain.specs import PodGroupSpec, PodSpec
from lahar.domain.units import by_importance, describe_amount, figure
from lahar.replay.causes.cause import Cause, Obstacle, Waiter
from lahar.replay.causes.faults import suspect_of
from lahar.replay.causes.played import PlayedWaits
from lahar.replay.causes.wording import advice, describe_with_figures
from lahar.replay.core.play import MOST_PODS, Play, has_nodes
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.submissions import Submission, submissions
from lahar.replay.faults.matching import FaultFinder
from lahar.replay.lint.documents import FieldPath, LinedDocument
from lahar.replay.lint.drafts import Draft
from lahar.replay.lint.problems import Problem

MINIMUM = ("minAvailable", "minMember", "scheduling.volcano.sh/group-min-member")

_SIZE = (*MINIMUM, "replicas", "parallelism")
_LASTING = {
    "node-selector": ("nodeSelector", "nodeAffinity"),
    "taint": ("tolerations", "containers"),
    "nodegroup": ("queue",),
    "topology": ("networkTopology",),
    "pod-affinity": ("podAntiAffinity",),
    "topology-spread": ("topologySpreadConstraints",),
    "host-port": ("hostPort",),
    **dict.fromkeys(("node-resources", "queue-capability", "queue-share", "admission"), _SIZE),
}
"""The causes that nothing outside the manifests and the nodes could lift, with the fields to point at."""
_ASK_FOR_LESS = "Ask for less, or add nodes."


class Fitting:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._view, self._cluster = draft, draft.replayer, draft.replayer.cluster
        self._shows_nodes = has_nodes(self._cluster) and self._cluster.coverage.covers("node", "complete")
        self._played: dict[str, Obstacle | None] = {}

    def problems(self) -> Iterator[Problem]:
        for job in submissions(self._view):
            manifest = self._draft.by_subject.get(job.subject)
            spec = (job.group and job.group.spec) or (job.derived and job.derived.spec)
            if (
                manifest
                and (spec or job.kind == "pod")
                and (found := self._why_never(job, spec or None, manifest.document))
            ):
                yield found
        yield from self._stranded()

    def _why_never(self, job: Submission, spec: PodGroupSpec | None, document: LinedDocument) -> Problem | None:
        pods = _pods_of(job)
        queue = spec.queue if spec else pods[0][0].queue or "default"
        needed = largest(((spec and spec.min_resources) or {}, _least(pods, max(spec.min_member, 1) if spec else 1)))
        if fault := self._over_capability(queue, needed) or self._over_quota(job, needed) or self._over_nodes(needed):
            return document.problem(
                "never-fits", document.find(*_SIZE), f"{job.title} can never start: {fault[0]}.", fault[1]
            )
        if problem := self._known_fault(job, document):
            return problem
        if not (self._shows_nodes and pods and (obstacle := self._obstacle(job, spec, pods))):
            return None
        summary = f"{job.title} could not start even on the empty cluster: {describe_with_figures(obstacle)}."
        usual = advice(Cause(code=obstacle.code, obstacles=(obstacle,))) or ""
        remedy = (
            _ASK_FOR_LESS
            if _LASTING[obstacle.code] is _SIZE and obstacle.limit not in ("node-size", "guarantees")
            else usual
        )
        return document.problem("never-fits", _path_of(document, obstacle), summary, remedy)

    def _over_capability(self, queue: str, needed: Resources) -> tuple[str, str] | None:
        is_tree = has_queue_tree(self._view.policy) or not self._view.knows_config
        for name in (queue, *self._cluster.ancestors(queue) * is_tree):
            spec = self._cluster.queues[name].spec if name in self._cluster.queues else None
            if spec and (over := countable(capability_excess(needed, spec))):
                resource = min(over, key=by_importance)
                asked, cap = describe_amount(resource, needed[resource]), figure(resource, spec.capability[resource])
                enough = format_quantity(resource, needed[resource])
                return (
                    f"it needs {asked} at once, and queue {name} is capped at {cap}",
                    f"Ask for less, or raise {resource} in that capability to {enough}.",
                )
        return None

    def _over_quota(self, job: Submission, needed: Resources) -> tuple[str, str] | None:
        if not (refusal := quota_refusal(self._cluster, namespace_of(job.name), needed, {})):
            return None
        short = refusal.shortfalls[0]
        asked, hard = describe_amount(short.resource, short.needed), figure(short.resource, short.available)
        return (
            f"it needs {asked} at once, and ResourceQuota {refusal.quota} allows {hard}",
            "Ask for less, or raise it.",
        )

    def _over_nodes(self, needed: Resources) -> tuple[str, str] | None:
        """A resource that no node has at all is reported where it is written."""
        over = [name for name in countable(node_excess(needed, self._room)) if self._room.get(name)]
        if not (self._shows_nodes and over):
            return None
        resource = min(over, key=by_importance)
        asked, room = describe_amount(resource, needed[resource]), figure(resource, self._room[resource])
        return f"it needs {asked} at once, and all the nodes together have {room}", _ASK_FOR_LESS

    def _known_fault(self, job: Submission, document: LinedDocument) -> Problem | None:
        if not self._view.release.is_known:
            return None
        suspect = suspect_of(self._view, Waiter(job.kind, job.name), Cause(code="unknown"), job.derived)
        match = FaultFinder(self._view).behind(suspect, is_settled=False)
        if not (match and match.fault.always_blocks and not match.needs_release):
            return None
        summary = f"{job.title} can never start: {match.seen}. {match.describe()}."
        return document.problem("known-fault", document.find("queue"), summary, match.remedy)

    def _obstacle(self, job: Submission, spec: PodGroupSpec | None, pods: list[tuple[PodSpec, int]]) -> Obstacle | None:
        """Played alone. Jobs of one shape that start are played once."""
        unmet = {name for pod, _ in pods for name, amount in pod.request.items() if amount and name not in self._room}
        needs_others = any(pod.constraints.required_affinity or pod.resource_claims for pod, _ in pods)
        if unmet - {PODS} or needs_others or sum(count for _, count in pods) > MOST_PODS:
            return None
        shape = repr(
            [
                spec and spec.model_copy(update={"owner": None}),
                [(p.request, p.constraints, p.queue, n) for p, n in pods],
            ]
        )
        if self._played.get(shape, True) is not None:
            self._empty.scope = self._view.scope.model_copy(update={"scheduler_names": _schedulers(pods)})
            play = Play(self._empty, [job])
            found = [] if play.starts(play.jobs[0]) else PlayedWaits(play).outlook(play.jobs[0]).obstacles
            self._played[shape] = next((each for each in found[:1] if each.code in _LASTING), None)
        return self._played[shape]

    def _stranded(self) -> Iterator[Problem]:
        """Jobs that wait in the cluster now, and that a lower cap would leave waiting for ever."""
        real = self._draft.real
        for name, group in sorted(real.groups.items()):
            manifest, before = self._draft.by_subject.get(f"queue/{group.queue}"), real.queues.get(group.queue or "")
            needed = group.spec.min_resources if group.spec and group.phase in ("Pending", "Inqueue") else None
            if not (needed and manifest and manifest.spec and before and before.spec):
                continue
            over = countable(capability_excess(needed, manifest.spec))
            if (
                over
                and not capability_excess(needed, before.spec)
                and (fault := self._over_capability(manifest.name, needed))
            ):
                summary = f"{job_name_of(name)}, which waits in the cluster, could then never start: {fault[0]}."
                path = ("spec", "capability", min(over, key=by_importance))
                yield manifest.document.problem("never-fits", path, summary, fault[1])

    @cached_property
    def _room(self) -> Resources:
        return total(node.spec.schedulable or {} for node in self._cluster.nodes.values())

    @cached_property
    def _empty(self) -> Sandbox:
        sandbox = self._view.fork()
        for task in list(sandbox.cluster.tasks.values()):
            sandbox.write(TaskDeleted, task)
        for group in list(sandbox.cluster.groups.values()):
            sandbox.write(PodGroupDeleted, group)
        for queue in sandbox.cluster.queues.values():
            sandbox.write(QueueAllocationReported, queue, allocated={})
            sandbox.write(QueueStateChanged, queue, state="Open")
        return sandbox


def _pods_of(job: Submission) -> list[tuple[PodSpec, int]]:
    if gang := job.derived:
        return [(each.spec, each.replicas) for each in gang.sets if each.replicas]
    return [(task.spec, 1) for task in job.pods if task.spec]


def _least(pods: list[tuple[PodSpec, int]], count: int) -> Resources:
    """In each resource, what the smallest `count` of the pods ask for."""
    least = {}
    for resource in {name for pod, _ in pods for name in pod.request}:
        left, least[resource] = count, 0
        for amount, replicas in sorted((pod.request.get(resource, 0), replicas) for pod, replicas in pods):
            least[resource] += amount * min(left, replicas)
            left -= min(left, replicas)
    return least


def _schedulers(pods: list[tuple[PodSpec, int]]) -> tuple[str, ...]:
    return tuple(sorted({"volcano", *(pod.scheduler_name for pod, _ in pods)} - {KUBE_SCHEDULER}))


def _path_of(document: LinedDocument, obstacle: Obstacle) -> FieldPath:
    if obstacle.limit == "node-size":
        short = obstacle.reason.shortfalls[0]
        amounts = [path for path, _ in document.fields() if path[-1] == short.resource]
        if len({path[:-2] for path in amounts}) == 1:
            return amounts[0]
    return document.find(*_LASTING[obstacle.code])
