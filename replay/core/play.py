"""Playing manifests through the scheduler, one after another, where the evidence does not show what became of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lahar.domain import controllers
from lahar.domain.admission import admitted, quota_refusal
from lahar.domain.behaviour import Behaviour
from lahar.domain.built_in_queues import missing_built_in_queues
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import UNCONSTRAINED
from lahar.domain.controllers import DerivedGang, PodSet
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupStatusWritten
from lahar.domain.events.task import TaskBound, TaskCreated, TaskDeleted, TaskStarted
from lahar.domain.gangs import count_ready
from lahar.domain.identity import namespace_of
from lahar.domain.instants import MINUTE, SECOND
from lahar.domain.outcomes import successes
from lahar.domain.policy import Policy
from lahar.domain.reasons import QuotaExceeded
from lahar.domain.resources import PODS, Resources, largest, minus, total
from lahar.domain.specs import NodeSpec, PodGroupSpec, PodSpec
from lahar.domain.statuses import PodGroupStatus
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.submissions import Submission, in_order, submissions
from lahar.replay.core.sufficiency import Sufficiency

MOST_JOBS = 40
MOST_PODS = 2000
AMPLE = 2**50

_MOST_CYCLES = 40
_ROUNDS_OF_A_LOOP = 3
_ELSEWHERE = "unseen"
"""The node of pods that only a queue's status shows."""


@dataclass(eq=False)
class PlayedJob:
    submission: Submission
    gang: DerivedGang
    """As it was played: what is shown, with the rest derived."""
    quota: QuotaExceeded | None = None
    """The ResourceQuota that refused to let one of its pods be created."""


class Play:
    """Each job is submitted once the scheduler has done all it can for those before it. None of them ends.

    The room is the nodes that are shown, or else what the evidence says of it, or else ample. `room` overrides
    the last two with one node of that size. `view` is not changed.
    """

    def __init__(self, view: Rerunnable, jobs: Sequence[Submission], room: Resources | None = None) -> None:
        self._view, self._room = view, room
        self.sandbox = sandbox = Sandbox(
            view.cluster, view.policy, view.now, view.scope, view.release, view.knows_config, view.behaviour
        )
        self.jobs = [PlayedJob(each, self._take_out(each)) for each in jobs]
        self.evictions: list[EvictionDecided] = []
        self.loop: list[EvictionDecided] = []
        """One round of the evictions that go on for ever, if any do."""
        unseen = (each for each in Sufficiency(view).of_objects if each.code == "pods-unseen")
        self.assumptions = [*(unseen if has_nodes(view.cluster) else ()), Assumption(code="manifests-played")]
        self.shows_nodes = has_nodes(sandbox.cluster)
        self.has_room = self.shows_nodes or bool(room or sandbox.cluster.coverage.stated_room)
        """Whether the room is other than ample."""
        self._submitted: list[PlayedJob] = []
        self._created: dict[str, Resources] = {}
        """By namespace, what the play has added to its quotas' use."""
        self._supply_room(room)
        self._supply_queues()
        running = self._taken_to_run()
        for job in running:
            self._submit(job)
        self._fill_queues()
        for job in sorted(self.jobs, key=lambda job: job.submission.seen == "waiting"):
            if job not in running:
                self._submit(job)

    def again(
        self, policy: Policy | None = None, behaviour: Behaviour | None = None, room: Resources | None = None
    ) -> "Play":
        """The same play with something changed."""
        view = self._view
        changed = Sandbox(view.cluster, policy or view.policy, view.now, view.scope, view.release, view.knows_config)
        changed.behaviour = behaviour or view.behaviour
        return Play(changed, [job.submission for job in self.jobs], room or self._room)

    def starts(self, job: PlayedJob) -> bool:
        """Whether it has its minimum at the end."""
        cluster = self.sandbox.cluster
        group = cluster.groups.get(job.gang.group)
        minimum = group.spec.min_member if group and group.spec else 1
        return count_ready(cluster.members(job.gang.group).values()) >= max(minimum, 1)

    def is_whole(self, job: PlayedJob) -> bool:
        """Whether all of its pods run at the end."""
        members = self.sandbox.cluster.members(job.gang.group).values()
        return self.starts(job) and not job.quota and all(task.status != "Pending" for task in members)

    def job_of(self, group: str) -> PlayedJob | None:
        return next((job for job in self.jobs if job.gang.group == group), None)

    def submitted_after(self, job: PlayedJob) -> list[PlayedJob]:
        return self._submitted[self._submitted.index(job) + 1 :]

    def _take_out(self, submission: Submission) -> DerivedGang:
        """Remove what is shown of it, so that it can be created again in its turn."""
        sandbox, group, gang = self.sandbox, submission.group, submission.derived
        for task in submission.pods:
            sandbox.write(TaskDeleted, task)
        if group:
            sandbox.write(PodGroupDeleted, group)
        if gang is None:
            pods = (task for task in submission.pods if not task.is_finished)
            sets = (PodSet(task.name, 1, admitted(sandbox.cluster, task.spec)) for task in pods if task.spec)
            gang = DerivedGang("", None, tuple(sets))
        if group:
            return gang.in_group(group.name, group.spec or gang.spec)
        if submission.kind == "pod":
            first = submission.pods[0]
            spec = controllers.automatic_group_spec(gang.sets[0].spec, controllers.pod_owner(first))
            return gang.in_group(controllers.automatic_group(first), spec)
        return gang

    def _supply_room(self, room: Resources | None) -> None:
        sandbox, cluster = self.sandbox, self.sandbox.cluster
        if self.shows_nodes:
            return
        stated = cluster.coverage.stated_room
        count, size = (1, room) if room or not stated else (stated.nodes, stated.each)
        asked = (amounts for job in self.jobs for amounts in _amounts(job.gang))
        held = (queue.reported.allocated or {} for queue in cluster.queues.values())
        ample = dict.fromkeys(total([*asked, *held]), AMPLE)
        for index in range(count):
            sandbox.create(NodeAdded, f"node-{index + 1}", spec=NodeSpec(allocatable={**ample, **(size or {})}))
        self.assumptions.append(Assumption(code="room-assumed", room=size, count=count))
        # Nothing is known of the nodes' labels, volumes or cards, so none may pass for the cause.
        for job in self.jobs:
            job.gang = job.gang._replace(sets=tuple(map(_placed_anywhere, job.gang.sets)))

    def _supply_queues(self) -> None:
        sandbox, cluster = self.sandbox, self.sandbox.cluster
        named = [job.gang.spec.queue for job in self.jobs if job.gang.spec]
        named += [queue.spec.parent for queue in cluster.queues.values() if queue.spec and queue.spec.parent]
        for name, spec in missing_built_in_queues(cluster, sandbox.policy, named).items():
            sandbox.supply_queue(name, spec)
        if not cluster.coverage.covers("queue", "complete"):
            for name in named:
                sandbox.supply_queue(name)

    def _taken_to_run(self) -> list[PlayedJob]:
        """Those seen running, and those that a queue's status has room for. The last manifest is the one in doubt."""
        unexplained = self._unexplained()
        running = []
        for job in sorted(self.jobs, key=lambda job: job.submission.seen != "running"):
            queue = job.gang.spec.queue if job.gang.spec else ""
            left = unexplained.get(queue, {})
            asked = {name: amount for name, amount in job.gang.request.items() if name in left and name != PODS}
            fits = bool(asked) and all(amount <= left[name] for name, amount in asked.items())
            if job.submission.seen == "running" or (fits and not job.submission.seen and job is not self.jobs[-1]):
                running.append(job)
                unexplained[queue] = minus(left, asked)
        return running

    def _unexplained(self) -> dict[str, Resources]:
        """What each queue reports beyond its pods and its children's reports."""
        cluster = self.sandbox.cluster
        if cluster.coverage.covers("pod", "changes"):
            return {}
        held, found = cluster.allocated(), dict[str, Resources]()
        for name, queue in sorted(cluster.queues.items(), key=lambda item: -len(cluster.ancestors(item[0]))):
            below = [child for child in cluster.queues if name in cluster.ancestors(child)]
            known = total(part for each in (name, *below) for part in (held.get(each, {}), found.get(each, {})))
            left = minus(queue.reported.allocated or {}, known)
            found[name] = {resource: amount for resource, amount in left.items() if amount > 0}
        return found

    def _fill_queues(self) -> None:
        """A pod that nothing can evict stands for those that only a queue's status shows."""
        sandbox, cluster = self.sandbox, self.sandbox.cluster
        parents = {parent for name in cluster.queues for parent in cluster.ancestors(name)}
        unexplained = {name: held for name, held in self._unexplained().items() if held.keys() - {PODS}}
        for queue, held in unexplained.items():
            name = leaf = f"{queue}-{_ELSEWHERE}"
            if queue in parents and (spec := cluster.queues[queue].spec):
                sandbox.supply_queue(leaf, type(spec)(parent=queue))
            name = f"default/{name}"
            sandbox.create(PodGroupCreated, name, spec=PodGroupSpec(queue=leaf if queue in parents else queue))
            sandbox.write(PodGroupStatusWritten, cluster.groups[name], status=PodGroupStatus(phase="Running"))
            sandbox.create(TaskCreated, name, spec=PodSpec(request=held, group=name, preemptable=False))
            sandbox.write(TaskBound, cluster.tasks[name], node=_ELSEWHERE if self.has_room else min(cluster.nodes))
            sandbox.write(TaskStarted, cluster.tasks[name])
        if unexplained:
            self.assumptions.append(Assumption(code="allocation-trusted", names=tuple(sorted(unexplained))))

    def _submit(self, job: PlayedJob) -> None:
        sandbox, gang, shown = self.sandbox, job.gang, job.submission.group
        sandbox.now += MINUTE
        self._submitted.append(job)
        if gang.spec:
            sandbox.create(PodGroupCreated, gang.group, spec=gang.spec)
            if job.submission.seen == "running" or (shown and shown.phase == "Inqueue"):
                admission = PodGroupStatus(phase="Inqueue")
                sandbox.write(PodGroupStatusWritten, sandbox.cluster.groups[gang.group], status=admission)
        if not self.loop:
            self._settle()

    def _settle(self) -> None:
        sandbox, cluster = self.sandbox, self.sandbox.cluster
        rounds: dict[object, list[int]] = {}
        for _ in range(_MOST_CYCLES):
            sandbox.now += SECOND
            self._create_pods()
            cycle = sandbox.scheduler.decide(sandbox.policy, sandbox.now)
            if cycle.evictions:
                state = Counter((task.group, task.status) for task in cluster.tasks.values())
                starts = rounds.setdefault(frozenset(state.items()), [])
                starts.append(len(self.evictions))
                if len(starts) == _ROUNDS_OF_A_LOOP:
                    self.loop = self.evictions[starts[-2] :]
                    return
                self.evictions += cycle.evictions
            sandbox.apply([*cycle.events, *successes(cycle.events, cycle.read, sandbox.now)])
            for pod in cycle.binds:
                sandbox.write(TaskStarted, cluster.tasks[pod])
            if not (sandbox.finish_terminations() or cycle.binds or cycle.admitted):
                return

    def _create_pods(self) -> None:
        sandbox, cluster = self.sandbox, self.sandbox.cluster
        for job in self._submitted:
            gang, group = job.gang, cluster.groups.get(job.gang.group)
            is_admitted = group is not None and group.expected_phase != "Pending"
            if is_admitted and not gang.sets:
                sandbox.supply_pods(gang.group)
            if job.quota or (gang.awaits_admission and not is_admitted):
                continue
            placed = sum(task.is_allocated for task in cluster.members(gang.group).values())
            for name, spec in gang.pods(later=None if placed >= gang.first_size else False):
                if name not in cluster.tasks and not job.quota:
                    self._create_pod(job, name, spec)

    def _create_pod(self, job: PlayedJob, name: str, spec: PodSpec) -> None:
        """A quota's use already counts the pods that were seen."""
        namespace = namespace_of(name)
        if not (job.submission.pods or job.submission.seen == "running"):
            added = self._created.get(namespace, {})
            job.quota = quota_refusal(self.sandbox.cluster, namespace, spec.request, added)
            self._created[namespace] = added if job.quota else total((added, spec.request))
        if not job.quota:
            self.sandbox.create(TaskCreated, name, spec=spec)


def playable(view: Replayer) -> list[Submission]:
    """The jobs of which the evidence has a manifest and no placed pod. None for a history, a whole list or a crowd."""
    cluster, coverage = view.cluster, view.cluster.coverage
    if view.is_own or coverage.follows("pod") or coverage.follows("podgroup") or len(cluster.tasks) > MOST_PODS:
        return []
    if coverage.denied:
        # A live cluster shows what became of each job that the user may see.
        return []
    is_listed = coverage.covers("pod", "complete") and has_nodes(cluster)
    if is_listed and not (cluster.workloads.shown or cluster.jobs):
        return []
    found = [each for each in submissions(view) if _is_open(view, each, is_listed=is_listed)]
    pods = sum(each.derived.size if each.derived else len(each.pods) for each in found)
    return in_order(view.cluster, found, view.places()) if 0 < len(found) <= MOST_JOBS and pods <= MOST_PODS else []


def play(view: Replayer) -> Play | None:
    """None when there is nothing to play."""
    jobs = playable(view)
    is_as_shown = len(jobs) == 1 and not (jobs[0].derived or view.cluster.coverage.stated_room or _reports_use(view))
    return Play(view, jobs) if jobs and not is_as_shown else None


def play_when_full(played: Play) -> Play | None:
    """Again, on just the room that the jobs before the last one fill. Ample room would never call for an eviction."""
    *earlier, last = played.jobs
    filled = total(job.gang.request for job in earlier)
    contested = [name for name, amount in last.gang.request.items() if amount and filled.get(name) and name != PODS]
    if played.has_room or not contested:
        return None
    minimum = (last.gang.spec and last.gang.spec.min_resources) or {}
    room = largest((filled, minimum, *(each.spec.request for each in last.gang.sets)))
    return played.again(room={name: room[name] for name in contested})


def has_nodes(cluster: Cluster) -> bool:
    return any(node.allocatable is not None for node in cluster.nodes.values())


def _reports_use(view: Rerunnable) -> bool:
    return any(queue.reported.allocated for queue in view.cluster.queues.values())


def _is_open(view: Rerunnable, job: Submission, *, is_listed: bool) -> bool:
    if any(task.spec and task.node for task in job.pods) or (job.group and job.group.phase == "Completed"):
        return False
    if job.derived is None:
        has_spec = bool(job.group.spec) if job.group else any(task.status == "Pending" for task in job.pods)
        return has_spec and not is_listed
    state = job.workload.spec.state if job.workload else "applied" if job.reported else "manifest"
    is_shown_elsewhere = view.cluster.coverage.covers("podgroup", "complete") and not job.workload
    if state in ("suspended", "finished") or is_shown_elsewhere or (is_listed and (state != "manifest" or job.pods)):
        return False
    ours = (each.replicas for each in job.derived.sets if each.spec.scheduler_name != controllers.KUBE_SCHEDULER)
    return any(ours) and bool(job.derived.spec or (job.group and job.group.spec))


def _amounts(gang: DerivedGang) -> Iterator[Resources]:
    yield gang.request
    yield (gang.spec and gang.spec.min_resources) or {}
    yield {PODS: 1}


def _placed_anywhere(pods: PodSet) -> PodSet:
    fields = {"constraints": UNCONSTRAINED, "volumes": (), "resource_claims": (), "unmodelled": ()}
    if given := pods.spec.resources:
        containers = tuple(each.model_copy(update={"shared_gpu_limits": {}}) for each in given.containers)
        fields["resources"] = given.model_copy(update={"containers": containers})
    return pods._replace(spec=pods.spec.model_copy(update=fields))
