"""What a plugin can say. Override only the points that you need; the config's switches turn each on or off."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from lahar.domain.aggregates.task import Task
from lahar.domain.causes import CauseCode
from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.domain.policy import PluginOption, number
from lahar.domain.reasons import NodeFiltered, Reason
from lahar.scheduler.declarations import ROLE_METHODS, Argument, RaiseArgument, Role, SetSwitch
from lahar.scheduler.nodes import Amount, Load, Mask, NodeView, Numbers
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import JobView, QueueView, Shape, SubgroupView, TaskView

Verdict: TypeAlias = Reason | Literal[True] | None
"""A reason rejects, True permits and None abstains."""

Reach: TypeAlias = Literal["node", "jobs", "queues", "cluster"]
"""One node's pods; also the rest of their jobs; also their queues' `victim_queue_basis`; anything."""

Key: TypeAlias = Any
"""Anything that sorts. Lower goes first."""

Scorer: TypeAlias = Callable[[Load], Amount]
"""Points for a node from its own load. It is called both with one node and with all of them."""

Preference: TypeAlias = Callable[[Mask], Numbers]
"""Points for every node, relative to the candidates that it is given."""


class NodeFilter(NamedTuple):
    cause: str
    """Completes "of 10 nodes, 3 are ...", as "cordoned" does."""
    passes: Mask
    eviction_may_help: bool = False
    code: CauseCode = "plugin"
    names: tuple[str, ...] = ()
    """The claims, classes or groups at fault. `cause` must hold no name."""
    passes_now: Mask | None = None
    """If `passes` counts on terminating pods being gone: the nodes that need not wait for that."""

    @property
    def reason(self) -> NodeFiltered:
        return NodeFiltered(gate="nodes", cause=self.cause, code=self.code, names=self.names)


class Plugin:
    """One is made per config entry. It must be a pure function of what it is shown, or `verify` will disagree."""

    name: ClassVar[str] = ""
    """In a config. An installed plugin goes by the name of its entry point."""
    is_modelled: ClassVar[bool] = True
    """False for a plugin of Volcano's that is only described here. It is skipped, and answers say so."""
    since: ClassVar[str | None] = None
    """The first release of Volcano that has it, if that is after 1.7."""
    roles: ClassVar[frozenset[Role]] = frozenset()
    """Those of the methods that it overrides are added for it."""
    reads: ClassVar[tuple[Kind, ...]] = ()
    """Besides pods, PodGroups, queues and nodes. Where the evidence lacks one, answers say so."""
    arguments: ClassVar[tuple[Argument, ...]] = ()
    """All of them, or none. Any other key in a config is then reported as a slip."""
    reasons: ClassVar[tuple[type[Reason], ...]] = ()
    remedies: ClassVar[tuple[SetSwitch | RaiseArgument, ...]] = ()
    """Changes to its own config entry. Each is suggested only if a trial shows that it helps."""

    limits_pod_count: ClassVar[bool] = False
    """Whether terminating pods keep their slots even from pods that would only be pipelined."""
    reads_idle_jobs: ClassVar[bool] = False
    """Whether a job without a pending or running pod can bear on where other jobs' pods go."""
    victim_vote_reads: ClassVar[Reach] = "cluster"
    """How far its vote on victims looks, beyond `victim_basis`. A narrower claim only saves time."""

    state: ClusterState
    now: Instant

    def __init__(self, option: PluginOption) -> None:
        self.option = option

    def __init_subclass__(cls) -> None:
        cls.roles = cls.roles | {role for role, methods in ROLE_METHODS.items() if any(map(cls.overrides, methods))}

    @classmethod
    def overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Plugin, method)

    @classmethod
    def variant(cls, option: PluginOption) -> "type[Plugin]":
        """The class to use for this config entry, where a switch gives the plugin further roles."""
        return cls

    @classmethod
    def declared_argument(cls, key: str) -> Argument | None:
        return next((argument for argument in cls.arguments if argument.matches(key)), None)

    @staticmethod
    def reads_for(cluster: Cluster, task: Task) -> tuple[Kind, ...]:
        """As `reads`, for kinds that bear only on some pods. Only answers about those pods say that one is lacking."""
        return ()

    def argument(self, key: str) -> float:
        """The number in force, with the plugin's default and limits applied."""
        return number(self.option.arguments, key, 0)

    def open(self) -> None:
        """A cycle starts, and `state` and `now` are set."""

    def reserve(self, task: TaskView, node: NodeView) -> None:
        """The pod has just been allocated or pipelined there, or its eviction was undone. `state` shows it."""

    def release(self, task: TaskView, node: NodeView) -> None:
        """The pod has just been evicted from there, or its placement was undone. `state` shows it."""

    def reservation(self, task: TaskView) -> Mapping[str, Any]:
        """The fields of `Reservation` that it chooses for a pending pod that has just been given `task.node`."""
        return {}

    def wake_at(self, job: JobView) -> Instant | None:
        """When time alone will next change its mind about this waiting job."""
        return None

    def standing(self, task: TaskView) -> Mapping[str, Any]:
        """The fields of `Standing` that it can fill in."""
        return {}

    def queue_key(self, queue: QueueView) -> Key:
        raise NotImplementedError

    def job_key(self, job: JobView) -> Key:
        raise NotImplementedError

    def task_key(self, task: TaskView) -> Key:
        raise NotImplementedError

    def subgroup_key(self, subgroup: SubgroupView) -> Key:
        raise NotImplementedError

    def victim_queue_key(self, queue: QueueView, reclaimer: QueueView) -> Key:
        """The highest loses its pods first."""
        raise NotImplementedError

    def vote_enqueue(self, job: JobView) -> Verdict:
        return None

    def admitted(self, job: JobView) -> None:
        """The job has just become Inqueue."""

    def admission_basis(self, queue: QueueView) -> object:
        """What its vote depends on, beyond the job's spec and gates and the time. Only built-in plugins are asked."""
        return None

    def check_valid(self, job: JobView) -> Reason | None:
        return None

    def check_ready(self, job: JobView) -> Reason | None:
        return None

    def vote_pipelined(self, job: JobView) -> Verdict:
        return None

    def is_subgroup_ready(self, subgroup: SubgroupView) -> bool:
        return True

    def is_subgroup_pipelined(self, subgroup: SubgroupView) -> bool:
        return True

    def is_starving(self, job: JobView) -> bool:
        raise NotImplementedError

    def check_overused(self, queue: QueueView) -> Reason | None:
        return None

    def check_allocatable(self, task: TaskView) -> Reason | None:
        return None

    def check_may_reclaim(self, task: TaskView) -> Reason | None:
        return None

    def queue_basis(self, queue: QueueView) -> object:
        """What those three checks depend on, beyond the queue's own pods. Only built-in plugins are asked."""
        return None

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView] | None:
        """The candidates that it allows as victims, or None to abstain. They come in eviction order."""
        return None

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView] | None:
        return None

    def gang_victims(self, action: str, task: TaskView, candidates: Sequence[TaskView]) -> list[TaskView] | None:
        """As `preemptable`, for gangpreempt and gangreclaim. No switch turns it off."""
        return None

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        """What its vote depends on in a preemptor, beyond its queue. It only saves time.

        The preemptor's shape may be left out if the vote reads the whole cluster.
        Overriding it is a promise that a vote for no victim stays so while pods elsewhere are evicted.
        """
        return preemptor.name

    def victim_queue_basis(self, queue: QueueView) -> Hashable:
        """What its vote on one node depends on in a victim's queue, if it reads "queues"."""
        return None

    def fixed_filters(self, shape: Shape) -> list[NodeFilter]:
        """Filters that read only nodes' specs. They are kept until a node changes."""
        return []

    def filters(self, task: TaskView) -> list[NodeFilter]:
        """Filters that read other pods. They are asked for at every placement."""
        return []

    def check_devices(self, task: TaskView, node: NodeView) -> Reason | None:
        """What the node lacks even once its terminating pods are gone. Victims are taken until it lacks nothing."""
        return None

    def hypernode_scores(self, subgroup: SubgroupView, names: Sequence[str]) -> Mapping[str, float]:
        """Points for each of the HyperNodes of one tier in which the subgroup can be placed."""
        return {}

    def scorers(self, shape: Shape) -> list[Scorer]:
        return []

    def fixed_preferences(self, shape: Shape) -> list[Preference]:
        return []

    def preferences(self, task: TaskView) -> list[Preference]:
        return []


Plugins: TypeAlias = Mapping[str, type[Plugin]]
"""By the name that a config uses."""
