"""Keeps a `ClusterState` equal to a cluster, at a cost that follows what changed and not the cluster's size."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from operator import attrgetter
from weakref import WeakValueDictionary

from lahar.domain.aggregates.task import Task
from lahar.domain.behaviour import Behaviour
from lahar.domain.changes import Changes
from lahar.domain.cluster import Cluster
from lahar.domain.gangs import role_minimums
from lahar.domain.identity import is_derived, namespace_of
from lahar.domain.reasons import Held
from lahar.domain.resources import Resources, nonzero, total
from lahar.domain.scope import Scope
from lahar.domain.shares import NO_USAGE, claim_of, excess, is_gated
from lahar.domain.specs import QUEUE_GATE, PodSpec
from lahar.domain.vgpu import VGPU_MEMORY_PERCENTAGE, VGPU_PARTS, card_requests
from lahar.scheduler.nodes import NodeTable, NodeView
from lahar.scheduler.refusals import obstacle_to
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import JobView, QueueView, Shape, Status, TaskView, add_to, sums

_DEFAULT_TASK_PRIORITY = 1
_FOLLOWED = ("pod", "podgroup", "queue", "vcjob", "members", "residents", "scheduler")
"""The changes that the views follow one by one. Any other may bear on any job."""


class Cache:
    def __init__(self, cluster: Cluster, scope: Scope, behaviour: Behaviour) -> None:
        self.cluster, self.scope = cluster, scope
        self.state = ClusterState(cluster, behaviour, scope.is_live)
        self.unreviewed: dict[str, JobView] = {}
        """Jobs whose reported status may be out of date."""
        self.pipelined: set[TaskView] = set()
        """Our pods that the log has as waiting for room on a node."""
        self.unknown_tasks: set[str] = set()
        """Pods that take up an unknown amount of a node."""
        self.unsized_nodes: set[str] = set()
        self.with_unmodelled: set[JobView] = set()
        """Jobs that ask for something that is not modelled, themselves or through a pending pod."""
        self._queues: dict[str | None, QueueView] = {None: QueueView("")}
        self.no_job = JobView("", self._queues[None])
        """Holds the pods that name no PodGroup."""
        self._shapes: WeakValueDictionary[Hashable, Shape] = WeakValueDictionary()
        self._rules: dict[int, str] = {}
        """Only during one refresh."""
        self._stale_jobs: dict[str, None] = {}
        self._podless: dict[str, str] = {}
        """For each PodGroup without pods, the Volcano Job that owns it."""
        self._default_priority = 0

    def refresh(self, changes: Changes) -> None:
        names, state = changes.drain(), self.state
        state.pod_index.forget_queries()
        if any(changed for aspect, changed in names.items() if aspect not in _FOLLOWED):
            state.changes.note_other()
        if names["queue"]:
            self._read_queues(names["queue"])
        if names["node"]:
            self._read_nodes(names["node"])
        if names["hypernode"]:
            state.hypernodes = {name: each.spec for name, each in self.cluster.hypernodes.items() if each.spec}
        for name in names["pdb"]:
            self._read_budget(name)
        pods = {**state.moved, **names["pod"]}
        for group in names["podgroup"]:
            if self._changes_queue(group):
                pods.update(dict.fromkeys(self.cluster.members(group)))
        for name in pods:
            self._read_task(name)
        state.moved.clear()
        self._rules.clear()
        if state.behaviour.not_ready_dropped and (names["node"] or state.behaviour.overfull_dropped):
            self._leave_out_nodes()

        stale = self._stale_jobs | names["podgroup"]
        if owners := names["vcjob"]:
            stale.update({group: None for group, owner in self._podless.items() if owner in owners})
        if names["priorityclass"]:
            self._read_priority_classes()
            stale.update(dict.fromkeys(state.jobs))
        for name in stale:
            self._read_job(name)
        self._stale_jobs = {}
        state.changes.settle()
        state.changes.drop_backlog()

    def mark_stale(self, job: JobView) -> None:
        self._stale_jobs[job.name] = None

    def _read_queues(self, names: Iterable[str]) -> None:
        is_reshaped = False
        for name in names:
            view, queue = self._queue(name), self.cluster.queues.get(name)
            spec = queue.spec if queue else None
            is_reshaped |= queue is not view.source or (spec is not None and spec is not view.spec)
            if view.exists != (spec is not None) and view.jobs:
                self._stale_jobs.update({job.name: None for job in self.state.jobs.values() if job.queue is view})
            view.source, view.spec, view.exists = queue, spec or view.spec, spec is not None
        if not is_reshaped:
            return
        self.state.note_everything()
        for view in list(self._queues.values()):
            view.ancestors = tuple(map(self._queue, self.cluster.ancestors(view.name)))
            view.allocated_below.clear()
            view.version += 1
        for view in self._queues.values():
            for ancestor in view.ancestors:
                add_to(ancestor.allocated_below, view.allocated)
        existing = sorted(view.name for view in self._queues.values() if view.exists)
        self.state.queues = {name: self._queues[name] for name in existing}
        self.state.queue_specs = {name: view.spec for name, view in self.state.queues.items()}

    def _read_nodes(self, names: Iterable[str]) -> None:
        state, cluster_total, is_changed = self.state, sums(), False
        add_to(cluster_total, state.total)
        for name in names:
            view, node = self._node(name), self.cluster.nodes.get(name)
            spec = node.spec if node and node.allocatable is not None else None
            (self.unsized_nodes.add if node and not spec else self.unsized_nodes.discard)(name)
            if spec is not view.spec:
                add_to(cluster_total, view.allocatable, -1)
                view.respecify(spec)
                add_to(cluster_total, view.allocatable)
                is_changed = True
        if is_changed:
            state.nodes = {name: view for name, view in state.nodes.items() if view.spec or view.tasks}
            state.total = nonzero(cluster_total)
            state.table = NodeTable([view for view in state.nodes.values() if view.spec])
            state.note_everything()

    def _leave_out_nodes(self) -> None:
        def is_overfull(node: NodeView) -> bool:
            return state.behaviour.overfull_dropped and bool(excess(node.used, node.allocatable))

        state = self.state
        state.uncounted_nodes = [n for n in state.table.nodes if n.spec and (not n.spec.ready or is_overfull(n))]
        uncounted = set(state.uncounted_nodes)
        before = state.total
        state.total = nonzero(total(node.allocatable for node in state.table.nodes if node not in uncounted))
        if state.total != before:
            state.note_everything()

    def _read_priority_classes(self) -> None:
        specs = {name: known.spec for name, known in self.cluster.priority_classes.items() if known.spec}
        self._default_priority = min((spec.value for spec in specs.values() if spec.global_default), default=0)
        self.state.classes_that_never_preempt = frozenset(name for name, spec in specs.items() if not spec.may_preempt)

    def _read_budget(self, name: str) -> None:
        budget, budgets = self.cluster.budgets.get(name), self.state.budgets.setdefault(namespace_of(name), {})
        budgets.pop(name, None)
        if budget and budget.spec:
            budgets[name] = budget.spec

    def _changes_queue(self, name: str) -> bool:
        job, group = self.state.jobs.get(name), self.cluster.groups.get(name)
        return not (job and job.exists and group and group is job.source and group.queue == job.queue.name)

    def _read_task(self, name: str) -> None:
        state, task, view = self.state, self.cluster.tasks.get(name), self.state.tasks.get(name)
        queue = self._queue(self.cluster.queue_of(task) if task else None)
        if view:
            self._stale_jobs[view.job.name] = None
            if not (task is view.source and view.source.spec is view.spec and queue is view.queue):
                self._drop(view)
                view = None
        if task is None or task.spec is None:
            (self.unknown_tasks.add if task and task.occupied_node else self.unknown_tasks.discard)(name)
            return

        status: Status = task.expected_status
        if status == "Bound" and task.bound_at is None:
            status = "Binding"
        node = self._node(occupied) if (occupied := task.occupied_node) else None
        if view is None:
            view = self._add(task, task.spec, queue, status, node)
        elif status != view.status or node is not view.node or view.copies != 1:
            state.move(view, status, node)
        view.reservation = task.reservation
        is_pipelined = (task.pipelined or task.nominated_node) and status == "Pending" and view.is_ours
        (self.pipelined.add if is_pipelined else self.pipelined.discard)(view)
        if view.record != (record := _read_by_actions(task)):
            view.record, view.job.facts = record, None
            state.changes.note_record(view)
        if view.is_requested != (status in ("Pending", "Binding", "Bound", "Running")):
            view.is_requested = not view.is_requested
            add_to(queue.requested, view.shape.request, 1 if view.is_requested else -1)

    def _add(self, task: Task, spec: PodSpec, queue: QueueView, status: Status, node: NodeView | None) -> TaskView:
        job = self.no_job if spec.group is None else self._job(spec.group)
        is_ours = spec.scheduler_name in self.scope.scheduler_names
        priority = spec.priority if spec.task_priority is None else spec.task_priority
        view = TaskView(
            source=task,
            spec=spec,
            name=task.name,
            namespace=namespace_of(task.name),
            shape=self._shape(spec),
            job=job,
            queue=queue,
            priority=_DEFAULT_TASK_PRIORITY if priority is None else priority,
            index=_index_in(task.name),
            seniority=_seniority(task),
            hold=_hold(spec, self.scope, self.state.behaviour),
            is_ours=is_ours,
            status=status,
            node=node,
        )
        self.state.tasks[task.name] = job.tasks[task.name] = view
        if spec.resource_claims:
            self.state.claimants[task.name] = view
        job.own_tasks += is_ours
        self.state.count(view, 1)
        self.state.changes.note_pod(view)
        self._stale_jobs[job.name] = None
        self.unknown_tasks.discard(task.name)
        return view

    def _drop(self, view: TaskView) -> None:
        self.state.count(view, -1)
        if view.node or view.status == "Pending" or view.spec.resource_claims or not view.job.is_idle:
            self.state.changes.note_pod(view)
        if view.is_requested:
            add_to(view.queue.requested, view.shape.request, -1)
        view.job.own_tasks -= view.is_ours
        self.pipelined.discard(view)
        self.state.claimants.pop(view.name, None)
        del self.state.tasks[view.name], view.job.tasks[view.name]

    def _read_job(self, name: str) -> None:
        if not name:
            return
        state, job, group = self.state, self._job(name), self.cluster.groups.get(name)
        before = _standing_of(job)
        self._count_usage(job, -1)
        job.source, job.exists, job.usage = group, bool(group and group.spec), NO_USAGE
        job.queue = self._queue(group.queue if group else None)
        job.is_ours, job.is_schedulable = job.own_tasks > 0, job.exists and job.queue.exists
        self._podless.pop(name, None)
        if group and (spec := group.spec):
            if (
                spec.min_resources
                and (summed := _summed(spec.min_resources, state.behaviour)) is not spec.min_resources
            ):
                spec = spec.model_copy(update={"min_resources": summed})
            if spec.subgroups and state.behaviour.subgroups_ignored:
                spec = spec.model_copy(update={"subgroups": ()})
            if spec.network_topology and state.behaviour.topology_ignored:
                spec = spec.model_copy(update={"network_topology": None})
            job.spec, job.phase, job.created_at = spec, group.expected_phase, group.created_at or 0
            if spec.network_topology or spec.subgroups or job.subgroups:
                job.form_subgroups(state.behaviour)
            priority_class = self.cluster.priority_classes.get(spec.priority_class or "")
            job.priority = (
                priority_class.spec.value if priority_class and priority_class.spec else self._default_priority
            )
            job.hold = _hold_for_features("podgroup", self.scope.unwaived(spec.unmodelled))
            job.role_minimums = tuple(sorted(role_minimums(spec).items()))
            special = [task for task in job.pending.values() if task.spec.gates or task.spec.uses_queue_gate]
            job.gated = total(task.shape.request for task in special if is_gated(task.spec, state.behaviour))
            job.gate_users = () if state.behaviour.queue_gate_ignored else special and list(filter(_uses_gate, special))
            job.usage = claim_of(spec, job.phase, job.allocated, job.holding, job.gated, state.behaviour)
            if not job.tasks:
                job.is_ours = self._will_be_ours(job)
        self._count_usage(job, 1)
        if _standing_of(job) != before:
            job.facts = job.order = None
            if not job.is_idle:
                state.changes.note_job(job)

        self._line_up(job)
        is_unmodelled = any(task.spec.unmodelled or job.spec.unmodelled for task in job.pending.values())
        (self.with_unmodelled.add if is_unmodelled else self.with_unmodelled.discard)(job)
        self.unreviewed[name] = job
        if not group and not job.tasks:
            del state.jobs[name], self.unreviewed[name]

    def _line_up(self, job: JobView) -> None:
        waiting, line = self.state.waiting, self.state.servable
        at = bisect_left(line, job.name, key=_name) if waiting.pop(job.name, None) else len(line)
        if at < len(line) and line[at] is job:
            del line[at]
        if job.pending or (job.exists and job.phase == "Pending"):
            waiting[job.name] = job
            if job.is_ours and not obstacle_to(job):
                insort(line, job, key=_name)

    def _will_be_ours(self, job: JobView) -> bool:
        if job.spec.owner is None or job.spec.owner.kind != "Job":
            return True
        name = self._podless[job.name] = f"{namespace_of(job.name)}/{job.spec.owner.name}"
        owner = self.cluster.jobs.get(name)
        return not (owner and owner.spec) or owner.spec.scheduler_name in self.scope.scheduler_names

    def _count_usage(self, job: JobView, sign: int) -> None:
        if job.exists:
            job.queue.jobs += sign
            add_to(job.queue.inqueue, job.usage.inqueue, sign)
            add_to(job.queue.elastic, job.usage.elastic, sign)
            add_to(job.queue.admitted, job.usage.admitted, sign)

    def _shape(self, spec: PodSpec) -> Shape:
        request = _request(spec, self.state.behaviour) if spec.resources else spec.request
        # Hashing and comparing the models takes longer. Most pods share one of a few, which their specs keep alive.
        if (rules := self._rules.get(id(spec.constraints))) is None:
            rules = self._rules[id(spec.constraints)] = spec.constraints.model_dump_json(exclude_defaults=True)
        key = (
            tuple(request.items()),
            card_requests(spec.resources.containers) if spec.resources else (),
            spec.scoring_request and tuple(spec.scoring_request.items()),
            rules,
        )
        return self._shapes.get(key) or self._shapes.setdefault(key, Shape(spec, request))

    def _queue(self, name: str | None) -> QueueView:
        return self._queues.get(name) or self._queues.setdefault(name, QueueView(name or ""))

    def _job(self, name: str) -> JobView:
        return self.state.jobs.get(name) or self.state.jobs.setdefault(name, JobView(name, self._queues[None]))

    def _node(self, name: str) -> NodeView:
        return self.state.nodes.get(name) or self.state.nodes.setdefault(name, NodeView(name))


_name = attrgetter("name")
_read_by_actions = attrgetter(
    "expected_nomination",
    "refused_nodes",
    "evicting",
    "evicted_by",
    "ungating",
    "bound_at",
    "started_at",
    "reservation",
)
"""What actions and plugins read from a pod's aggregate, and not from its view."""


def _standing_of(job: JobView) -> tuple[object, ...]:
    """What a vote on its pods can read, besides those pods."""
    return job.exists, job.queue, job.spec, job.priority, job.created_at


def _request(spec: PodSpec, behaviour: Behaviour) -> Resources:
    """As the release adds it up."""
    resources = spec.resources
    if resources and resources.pod_level and behaviour.pod_level_requests_ignored:
        resources = resources.model_copy(update={"pod_level": {}})
    if resources and resources.init_containers and behaviour.sidecars_ignored:
        plain = tuple(each.model_copy(update={"is_sidecar": False}) for each in resources.init_containers)
        resources = resources.model_copy(update={"init_containers": plain})
    request = resources.request() if resources and resources is not spec.resources else spec.request
    return _summed(request, behaviour)


def _summed(amounts: Resources, behaviour: Behaviour) -> Resources:
    """Without the parts of a card that only deviceshare counts."""
    if amounts.keys().isdisjoint(VGPU_PARTS) or (behaviour.percentage_summed and not behaviour.card_parts_uncounted):
        return amounts
    left_out = VGPU_PARTS if behaviour.card_parts_uncounted else (VGPU_MEMORY_PERCENTAGE,)
    return {name: amount for name, amount in amounts.items() if name not in left_out}


def _index_in(name: str) -> int | None:
    parts = name.rpartition("/")[2].split("-")
    return int(parts[-1]) if len(parts) >= 3 and parts[-1].isdecimal() and len(parts[-1]) < 19 else None


def _seniority(task: Task) -> tuple[int, str, str]:
    """Age, then UID, then name. A UID that we derived says nothing."""
    return task.created_at or 0, "" if is_derived(task.uid) else task.uid, task.name


def _uses_gate(task: TaskView) -> bool:
    return task.is_ours and task.spec.uses_queue_gate and task.spec.gates in ((), (QUEUE_GATE,))


def _hold(spec: PodSpec, scope: Scope, behaviour: Behaviour) -> Held | None:
    if spec.scheduler_name not in scope.scheduler_names:
        return Held(gate="pod", by="other-scheduler", names=(spec.scheduler_name,))
    if spec.gates:
        is_ours_to_lift = spec.uses_queue_gate and spec.gates == (QUEUE_GATE,) and not behaviour.queue_gate_ignored
        return Held(gate="pod", by="queue-gate" if is_ours_to_lift else "scheduling-gates", names=spec.gates)
    return _hold_for_features("pod", scope.unwaived(spec.unmodelled)) if spec.unmodelled else None


def _hold_for_features(gate: str, names: tuple[str, ...]) -> Held | None:
    return Held(gate=gate, by="unmodelled", names=names) if names else None
