"""The views of one cluster, with every sum that a cycle reads. All of them change through `move`."""

from lahar.domain.behaviour import Behaviour
from lahar.domain.cluster import Cluster
from lahar.domain.resources import Resources
from lahar.domain.specs import BudgetSpec, QueueSpec
from lahar.domain.topology import HyperNodeSpec
from lahar.scheduler.net_changes import NetChanges
from lahar.scheduler.network import Network
from lahar.scheduler.nodes import NodeTable, NodeView
from lahar.scheduler.pod_index import PodIndex
from lahar.scheduler.views import CHARGED, HOLDING, JobView, QueueView, Status, TaskView, add_to


class ClusterState:
    def __init__(self, cluster: Cluster, behaviour: Behaviour, is_live: bool = False) -> None:
        self.cluster = cluster
        """For the kinds that have no views. It does not show what the cycle has done."""
        self.behaviour, self.is_live = behaviour, is_live
        self.tasks: dict[str, TaskView] = {}
        self.claimants: dict[str, TaskView] = {}
        """The pods that have ResourceClaims."""
        self.jobs: dict[str, JobView] = {}
        self.queues: dict[str, QueueView] = {}
        """Those that exist, by name."""
        self.queue_specs: dict[str, QueueSpec] = {}
        self.nodes: dict[str, NodeView] = {}
        self.table = NodeTable([])
        self.hypernodes: dict[str, HyperNodeSpec] = {}
        self._network: Network | None = None
        self.budgets: dict[str, dict[str, BudgetSpec]] = {}
        """By namespace."""
        self.classes_that_never_preempt: frozenset[str] = frozenset()
        self.pod_index = PodIndex(self.tasks)
        self.total: Resources = {}
        """What all nodes offer, usable or not."""
        self.uncounted_nodes: list[NodeView] = []
        """Those that an old release leaves out of `total`."""
        self.waiting: dict[str, JobView] = {}
        """Jobs that are not admitted or have a pending pod, when the cycle starts."""
        self.servable: list[JobView] = []
        """Those of them that this scheduler can do something for, by name."""
        self.moved: dict[str, None] = {}
        """The pods that a cycle moved. They are read from the cluster again before the next one."""
        self.changes = NetChanges()

    @property
    def network(self) -> Network:
        if not (self._network and self._network.specs is self.hypernodes and self._network.table is self.table):
            self._network = Network(self.hypernodes, self.table)
        return self._network

    def note_everything(self) -> None:
        """The config, the nodes or the queues have changed, so nothing that was worked out from them still holds."""
        self.changes.note_everything()
        for job in self.jobs.values():
            job.facts = job.order = None

    def may_preempt(self, task: TaskView) -> bool:
        """A pod without a priority has not been through admission, which would copy its class's policy into it."""
        spec = task.spec
        is_barred = spec.priority is None and spec.priority_class in self.classes_that_never_preempt
        return (spec.may_preempt and not is_barred) or self.behaviour.never_policy_ignored

    def move(self, task: TaskView, status: Status, node: NodeView | None, copies: int = 1) -> None:
        self.moved[task.name] = None
        if task not in self.changes.moved:
            self.changes.moved[task] = task.status, task.node, task.copies
        job, left = task.job, task.node
        if node is left and status in HOLDING and task.status in HOLDING and copies == task.copies:
            job.statuses[task.status] -= 1
            job.statuses[status] += 1
            task.status = status
            return
        job.count(task, -1, self.behaviour)
        if sign := (status in CHARGED) - (task.status in CHARGED):
            add_to(job.allocated, task.shape.request, sign)
            charge_queue(task, sign)
        if left:
            self._index(task, left, -1)
            if left is node:
                left.recount(task, status, copies)
            else:
                left.count(task, -1)
        task.status, task.node, task.copies = status, node, copies
        job.count(task, 1, self.behaviour)
        if node:
            self._index(task, node, 1)
            if node is not left:
                node.count(task, 1)

    def count(self, task: TaskView, sign: int) -> None:
        """Add the pod to every sum that its status puts it in, or with -1 take it out."""
        task.job.count(task, sign, self.behaviour)
        if task.status in CHARGED:
            add_to(task.job.allocated, task.shape.request, sign)
            charge_queue(task, sign)
        if node := task.node:
            node.count(task, sign)
            self._index(task, node, sign)

    def _index(self, task: TaskView, node: NodeView, sign: int) -> None:
        if task.shape.affects_neighbours or self.pod_index.is_queried:
            self.pod_index.count(task, node, sign)
        if node.row >= 0:
            self.table.note_change(node.row)


def charge_queue(task: TaskView, sign: int) -> None:
    """Every pod counts, whichever scheduler placed it."""
    add_to(task.queue.allocated, task.shape.request, sign)
    task.queue.version += 1
    for ancestor in task.queue.ancestors:
        ancestor.version += 1
        add_to(ancestor.allocated_below, task.shape.request, sign)
