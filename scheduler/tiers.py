"""How the answers of several plugins combine."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from heapq import merge
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from lahar.domain.behaviour import Behaviour
from lahar.domain.gangs import MOST_REFUSALS
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.reasons import PassedOverCause, Reason
from lahar.scheduler.heap import StaleHeap
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.plugin import Key, NodeFilter, Plugin, Plugins, Preference, Scorer, Verdict
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import JobView, QueueView, Shape, SubgroupView, TaskView

Evicting: TypeAlias = Literal["preempt", "reclaim"]
GangEvicting: TypeAlias = Literal["gangpreempt", "gangreclaim"]

_Subject = TypeVar("_Subject")
Check: TypeAlias = Callable[[_Subject], Reason | None]


class Ballot(NamedTuple):
    tier: int
    """From 1."""
    plugin: str
    allowed: list[TaskView]


class Election(NamedTuple):
    ballots: list[Ballot]
    deciding_tier: int | None
    victims: list[TaskView]
    spared: Mapping[TaskView, PassedOverCause | None] | None = None
    """By the action's own rules."""

    @property
    def last_word(self) -> str:
        return self.ballots[-1].plugin if self.ballots else ""


class Tiers:
    def __init__(self, policy: Policy, available: Plugins, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        available = {name: plugin for name, plugin in available.items() if not behaviour.predates(plugin.since)}
        self._tiers = [
            [available[option.name].variant(option)(option) for option in tier if option.name in available]
            for tier in policy.tiers
        ]
        self._plugins = [plugin for tier in self._tiers for plugin in tier]
        self.is_built_in = all(type(plugin).__module__.startswith("lahar.scheduler.") for plugin in self._plugins)
        """Of an installed plugin, nobody knows what it reads, so none of its answers is kept."""
        self.has_queue_tree = any(plugin.option.enables("enableHierarchy") for plugin in self._plugins)
        self.reads_idle_jobs = any(plugin.reads_idle_jobs for plugin in self._plugins)
        self._queue_keys = self._hooks("queue_key", "enableQueueOrder")
        self._job_keys = self._hooks("job_key", "enableJobOrder")
        self._task_rank = _combined(self._hooks("task_key", "enableTaskOrder"))
        self._subgroup_keys = self._hooks("subgroup_key", "enabledSubJobOrder")
        self._subgroup_ready = self._hooks("is_subgroup_ready", "enabledSubJobReady")
        self._subgroup_pipelined = self._hooks("is_subgroup_pipelined", "enabledSubJobPipelined")
        self._hypernode_scores = self._hooks("hypernode_scores", "enabledHyperNodeOrder")
        self._victim_queue_keys = self._hooks("victim_queue_key")
        self._enqueue_votes = self._hooks_by_tier("vote_enqueue", "enableJobEnqueued")
        self._admitted = self._hooks("admitted", "enableJobEnqueued")
        self.check_valid: Check[JobView] = _first_rejection(self._hooks("check_valid"))
        self.check_ready: Check[JobView] = _first_rejection(self._hooks("check_ready", "enableJobReady"))
        self._pipelined_votes = self._hooks_by_tier("vote_pipelined", "enableJobPipelined")
        self._starving = next(filter(None, self._hooks_by_tier("is_starving", "enableJobStarving")), [])
        self.check_overused: Check[QueueView] = _first_rejection(self._hooks("check_overused", "enabledOverused"))
        self.check_allocatable: Check[TaskView] = _first_rejection(
            self._hooks("check_allocatable", "enabledAllocatable")
        )
        self.check_may_reclaim: Check[TaskView] = _first_rejection(self._hooks("check_may_reclaim", "enablePreemptive"))
        self._admission_bases = self._hooks("admission_basis", "enableJobEnqueued")
        self._queue_bases = self._hooks("queue_basis")
        self._voters = {
            "preempt": self._having("preemptable", "enablePreemptable"),
            "reclaim": self._having("reclaimable", "enableReclaimable"),
            **dict.fromkeys(("gangpreempt", "gangreclaim"), self._having("gang_victims", None)),
        }
        self._victim_bases = {
            action: [plugin.victim_basis for tier in tiers for plugin in tier] for action, tiers in self._voters.items()
        }
        self._fixed_filters = self._hooks("fixed_filters", "enablePredicate")
        self._filters = self._hooks("filters", "enablePredicate")
        self._filters_blind_to_dry_runs = [
            plugin.filters
            for tier in self._having("filters", "enablePredicate")
            for plugin in tier
            if not (plugin.option.enables("enablePreemptable") or plugin.option.enables("enabledAllocatable"))
        ]
        self._scorers = self._hooks("scorers", "enableNodeOrder")
        self._fixed_preferences = self._hooks("fixed_preferences", "enableNodeOrder")
        self._preferences = self._hooks("preferences", "enableNodeOrder")
        self.on_reserve, self.on_release = self._hooks("reserve"), self._hooks("release")
        self.reservations = self._hooks("reservation")
        self._device_checks: list[Callable[..., Reason | None]] = self._hooks("check_devices", "enablePredicate")
        self._alarms = self._hooks("wake_at")
        self.has_predicates = any(plugin.limits_pod_count for plugin in self._plugins)
        self.follows_pods = self.has_predicates or not behaviour.scores_need_predicates
        """Whether Kubernetes' filters and scores see what the cycle does."""
        self.limits_pod_count = any(p.limits_pod_count and p.option.enables("enablePredicate") for p in self._plugins)

    def _having(self, point: str, switch: str | None) -> list[list[Plugin]]:
        return [
            [plugin for plugin in tier if plugin.overrides(point) and (switch is None or plugin.option.enables(switch))]
            for tier in self._tiers
        ]

    def _hooks_by_tier(self, point: str, switch: str | None) -> list[list[Callable[..., Any]]]:
        return [[getattr(plugin, point) for plugin in tier] for tier in self._having(point, switch)]

    def _hooks(self, point: str, switch: str | None = None) -> list[Callable[..., Any]]:
        return [hook for tier in self._hooks_by_tier(point, switch) for hook in tier]

    def open(self, state: ClusterState, now: Instant) -> None:
        self._state = state
        self._queue_orders: dict[QueueView, tuple[int, Key]] = {}
        for plugin in self._plugins:
            plugin.state, plugin.now = state, now
            plugin.open()

    def wake_at(self, jobs: Sequence[JobView]) -> Instant | None:
        times = (alarm(job) for alarm in self._alarms for job in jobs)
        return min((time for time in times if time is not None), default=None)

    def standing(self, task: TaskView) -> dict[str, Any]:
        return {name: value for plugin in reversed(self._plugins) for name, value in plugin.standing(task).items()}

    def queue_order(self, queue: QueueView) -> Key:
        version, order = self._queue_orders.get(queue, (None, ()))
        if version != queue.version:
            order = [key(queue) for key in self._queue_keys], queue.seniority
            if self.is_built_in and not self.has_queue_tree:
                self._queue_orders[queue] = queue.version, order
        return order

    def job_order(self, job: JobView) -> Key:
        if job.order:
            return job.order
        order = *[key(job) for key in self._job_keys], job.created_at, job.name
        job.order = order if self.is_built_in else None
        return order

    def subgroup_order(self, subgroup: SubgroupView) -> Key:
        first = subgroup.values[0] if subgroup.values else ""
        index = int(first) if first.isdecimal() and len(first) < 19 else 0
        name = "-".join((subgroup.policy.name, *subgroup.values)) if subgroup.policy else ""
        return [key(subgroup) for key in self._subgroup_keys], index, name

    def victim_queue_order(self, queue: QueueView, reclaimer: QueueView) -> Key:
        """The highest loses its pods first."""
        keys = self._victim_queue_keys
        return ([key(queue, reclaimer) for key in keys], self.queue_order(queue)) if keys else self.queue_order(queue)

    def in_task_order(self, tasks: list[TaskView]) -> list[TaskView]:
        return _in_order(tasks, self._task_rank) if len(tasks) > 1 else tasks

    def in_eviction_order(self, candidates: list[TaskView], preemptor: TaskView) -> list[TaskView]:
        """Whoever would be served last goes first: by queue, then job, then pod."""
        if len(candidates) < 2:
            return candidates
        jobs, task_rank = self._victim_ranks(candidates, preemptor), self._task_rank
        # The queue tree's order need not be transitive, so the starting order must be fixed too.
        by_name = sorted(candidates, key=attrgetter("name"))
        return _in_order(by_name, lambda task: (jobs[task.job], task_rank(task)))[::-1]

    def as_they_are_evicted(self, victims: list[TaskView], preemptor: TaskView) -> Iterator[TaskView]:
        """Victims in eviction order, which each eviction changes, since it lowers a share or breaks a gang."""
        if len(victims) < 3 or all(task.job is victims[0].job for task in victims):
            yield from victims
            return
        known = self._job_places(victims, preemptor)
        heap = StaleHeap(victims, victims.index)
        yield heap.pop()
        while heap:
            if (places := self._job_places(victims, preemptor)) != known:
                known, heap.key = places, self.in_eviction_order(victims, preemptor).index
            yield heap.pop()

    def _job_places(self, tasks: list[TaskView], preemptor: TaskView) -> list[int]:
        """For each of their jobs, how many of the others rank lower."""
        ranks = list(self._victim_ranks(tasks, preemptor).values())
        return list(map(sorted(ranks).index, ranks))

    def _victim_ranks(self, tasks: list[TaskView], preemptor: TaskView) -> dict[JobView, Key]:
        with_age, ranks = None if self.behaviour.newer_job_first else -2, {}
        queues: dict[QueueView, Key] = dict.fromkeys([task.job.queue for task in tasks], ())
        if len(queues) > 1 and not self.behaviour.victim_queues_unordered:
            for queue in queues:
                queues[queue] = self.victim_queue_order(queue, preemptor.queue)
        for task in tasks:
            job = task.job
            ranks[job] = queues[job.queue], (job.order or self.job_order(job))[:with_age]
        return ranks

    def check_enqueue(self, job: JobView) -> Reason | None:
        return _vote(self._enqueue_votes, job)

    def admitted(self, job: JobView) -> None:
        for hook in self._admitted:
            hook(job)

    def is_ready(self, job: JobView) -> bool:
        return self.check_ready(job) is None

    def check_pipelined(self, job: JobView) -> Reason | None:
        return _vote(self._pipelined_votes, job)

    def is_subgroup_ready(self, subgroup: SubgroupView) -> bool:
        if not subgroup.has_policies:
            return self.is_ready(subgroup.job)
        return all(is_ready(subgroup) for is_ready in self._subgroup_ready)

    def is_subgroup_pipelined(self, subgroup: SubgroupView) -> bool:
        if not subgroup.has_policies:
            return not self.check_pipelined(subgroup.job)
        return all(is_pipelined(subgroup) for is_pipelined in self._subgroup_pipelined)

    def hypernode_scores(self, subgroup: SubgroupView, names: Sequence[str]) -> dict[str, float]:
        each = [score(subgroup, names) for score in self._hypernode_scores]
        return {name: sum(scores.get(name, 0.0) for scores in each) for name in names}

    def is_starving(self, job: JobView) -> bool:
        return bool(self._starving) and all(is_starving(job) for is_starving in self._starving)

    def queue_basis(self, action: str, queue: QueueView) -> object:
        return [basis(queue) for basis in (self._admission_bases if action == "enqueue" else self._queue_bases)]

    def voters(self, action: Evicting) -> list[Plugin]:
        return [plugin for tier in self._voters[action] for plugin in tier]

    def voting_tiers(self, action: Evicting) -> int:
        return sum(map(bool, self._voters[action]))

    def victim_basis(self, action: Evicting, preemptor: TaskView) -> Hashable:
        return tuple([basis(preemptor) for basis in self._victim_bases[action]])

    def elect_victims(
        self, action: Evicting | GangEvicting, preemptor: TaskView, candidates: list[TaskView]
    ) -> Election:
        """The first tier whose plugins agree on any victim decides. A tier that allows none is no veto."""
        ballots: list[Ballot] = []
        is_intersecting = False
        for number, tier in enumerate(self._voters[action], 1):
            agreed: set[TaskView] = set()
            for plugin in tier:
                if action == "preempt":
                    allowed = plugin.preemptable(preemptor, candidates)
                elif action == "reclaim":
                    allowed = plugin.reclaimable(preemptor, candidates)
                else:
                    allowed = plugin.gang_victims(action, preemptor, candidates)
                if allowed is None:
                    continue
                ballots.append(Ballot(number, plugin.option.name, allowed))
                # As in Volcano, an intersection that ran empty starts again from the next answer.
                agreed = agreed.intersection(allowed) if agreed or is_intersecting else set(allowed)
                is_intersecting |= bool(allowed) and self.behaviour.emptied_victims
                if not allowed:
                    break
            if agreed:
                return Election(ballots, number, [task for task in candidates if task in agreed])
        return Election(ballots, None, [])

    def fixed_filters(self, shape: Shape) -> list[NodeFilter]:
        return _gathered(self._fixed_filters, shape)

    def filters(self, task: TaskView) -> list[NodeFilter]:
        filters = _gathered(self._filters, task)
        if refused := task.source.refused_nodes:
            passes = self._state.table.everywhere() & (len(refused) < MOST_REFUSALS)
            passes[[node.row for node in self._state.table.nodes if node.name in refused]] = False
            filters.append(NodeFilter("ruled out by a refused bind", passes, code="bind-refused"))
        return filters

    def filters_blind_to_dry_runs(self, task: TaskView) -> list[NodeFilter]:
        """Volcano tells a plugin of a dry run's evictions only if it has enablePreemptable or enabledAllocatable."""
        return _gathered(self._filters_blind_to_dry_runs, task)

    def check_devices(self, task: TaskView, node: NodeView) -> Reason | None:
        for check in self._device_checks:
            if reason := check(task, node):
                return reason
        return None

    def scorers(self, shape: Shape) -> list[Scorer]:
        return _gathered(self._scorers, shape)

    def fixed_preferences(self, shape: Shape) -> list[Preference]:
        return _gathered(self._fixed_preferences, shape)

    def preferences(self, task: TaskView) -> list[Preference]:
        return _gathered(self._preferences, task)


def _in_order(tasks: list[TaskView], rank: Callable[[TaskView], Key]) -> list[TaskView]:
    """By rank. Then two pods that both have an index go by it, and any other two by seniority.

    Those comparisons can contradict each other. Merging follows them wherever they do not, and is a total order.
    """
    indexed = sorted([t for t in tasks if t.index is not None], key=lambda t: (rank(t), t.index, t.seniority))
    if len(indexed) == len(tasks):
        return indexed
    others = sorted([t for t in tasks if t.index is None], key=lambda t: (rank(t), t.seniority))
    return list(merge(indexed, others, key=lambda t: (rank(t), t.seniority))) if indexed else others


def _combined(keys: list[Callable[[Any], Key]]) -> Callable[[Any], Key]:
    return keys[0] if len(keys) == 1 else lambda subject: [key(subject) for key in keys]


def _first_rejection(checks: list[Check[Any]]) -> Check[Any]:
    def check_all(subject: object) -> Reason | None:
        for check in checks:
            if reason := check(subject):
                return reason
        return None

    return checks[0] if len(checks) == 1 else check_all


def _vote(tiers: list[list[Callable[..., Verdict]]], job: JobView) -> Reason | None:
    """One rejection settles it. Otherwise a tier in which anyone permits hides the later ones."""
    for tier in tiers:
        is_permitted = False
        for vote in tier:
            verdict = vote(job)
            if verdict is True:
                is_permitted = True
            elif verdict is not None:
                return verdict
        if is_permitted:
            break
    return None


def _gathered(hooks: list[Callable[..., list[Any]]], subject: object) -> list[Any]:
    found = []
    for hook in hooks:
        found += hook(subject)
    return found
