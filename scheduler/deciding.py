"""The cycle."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.changes import Changes
from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.scheduler.actions import ACTIONS
from lahar.scheduler.actions.gang_eviction import GangSearch
from lahar.scheduler.cache import Cache
from lahar.scheduler.closing import CycleCloser
from lahar.scheduler.cycle import Cycle
from lahar.scheduler.fruitless_turns import FruitlessTurns
from lahar.scheduler.hypernode_search import HyperNodeSearch
from lahar.scheduler.node_sets import to_mask
from lahar.scheduler.placement import Placer
from lahar.scheduler.plugin import Plugins
from lahar.scheduler.plugins import BUILT_IN
from lahar.scheduler.plugins.gang import Gang
from lahar.scheduler.repeats import Stalemate, inputs_of
from lahar.scheduler.session import Session
from lahar.scheduler.support import cluster_warnings, config_warnings
from lahar.scheduler.tiers import Evicting, Tiers
from lahar.scheduler.unserved_devices import UnservedDevices
from lahar.scheduler.victim_bounds import VictimBounds
from lahar.scheduler.victim_search import VictimSearch
from lahar.scheduler.victims import Audit, pool_for
from lahar.scheduler.views import JobView

VERSION = "2"
"""Changes whenever the same cluster, policy and time could lead to other events."""


def decide(
    cluster: Cluster,
    policy: Policy,
    now: Instant,
    scope: Scope = DEFAULT_SCOPE,
    plugins: Plugins | None = None,
    behaviour: Behaviour = OWN_BEHAVIOUR,
) -> Cycle:
    """One cycle, as a pure function. `plugins` are the user's own, besides the built-in ones."""
    scheduler = Scheduler(cluster, scope, plugins, behaviour)
    try:
        return scheduler.decide(policy, now)
    finally:
        scheduler.close()


class Scheduler:
    """Decides as `decide` does, for a cluster that keeps changing, and reads only what changed since the last call."""

    def __init__(
        self,
        cluster: Cluster,
        scope: Scope = DEFAULT_SCOPE,
        plugins: Plugins | None = None,
        behaviour: Behaviour = OWN_BEHAVIOUR,
    ) -> None:
        self._cluster, self._scope, self._behaviour = cluster, scope, behaviour
        self._plugins = {**(plugins or {}), **BUILT_IN}
        self._changes: Changes = cluster.everything(cluster.follow())
        self._cache = Cache(cluster, scope, behaviour)
        self._policy: Policy | None = None
        self._placer: Placer | None = None
        self._idle: tuple[Cycle, Instant, bool] | None = None
        self._stalemate: Stalemate | None = None

    def close(self) -> None:
        """Stop following the cluster."""
        self._cluster.unfollow(self._changes)

    def decide(self, policy: Policy, now: Instant, *, explains: bool = True) -> Cycle:
        """Without `explains` the decisions are the same, but they are for a run that keeps no log: there are no
        refusals, evictions have no reason, and a status is written only when its phase changes.
        """
        if idle := self._still_idle(policy, now, explains):
            return idle
        session = self._open(policy, now)
        session.explains = explains
        closer, cycle = self._run(session, now)
        cycle = closer.fill(cycle)
        if cycle.events:
            cycle.events.insert(0, self._record(policy, now, len(cycle.events)))
        self._idle = None if cycle.events or self._extensions else (cycle, now, explains)
        return cycle

    def preview(
        self, policy: Policy, now: Instant, *, only: str | None = None, until: str | None = None, explains: bool = True
    ) -> Cycle:
        """What `decide` would admit, bind, evict and refuse, without events or phases. Running jobs cost nothing.

        Of the evictions for a job, only the first has its reason.
        With `only`, no other PodGroup takes a turn, though each keeps its claim on its queue. There are no warnings.
        With `until`, the actions after that one are skipped.
        """
        session = self._open(policy, now, only=only)
        session.explains, session.is_preview = explains, True
        closer, cycle = self._run(session, now, only, until)
        return closer.sketch(cycle, self._waiting(only) if explains else [])

    def best_nodes(self, policy: Policy, now: Instant, pod: str, placed: Mapping[str, str] | None = None) -> list[str]:
        """The nodes that share the best score for a pod, were it placed next. Queue limits are not looked at.

        `placed` has the node of each pod that the same cycle has bound, or pipelined if it is still pending.
        """
        session = self._open(policy, now, always=True)
        state, copies = session.state, session.copies_of_placed
        for name, node_name in (placed or {}).items():
            if (earlier := state.tasks.get(name)) and earlier.status == "Pending":
                session.move(earlier, "Pipelined", state.nodes[node_name])
            elif earlier and copies != 1:
                state.move(earlier, earlier.status, earlier.node, copies)
        task = session.state.tasks.get(pod)
        if task and task.subgroup:
            return [node.name for node in HyperNodeSearch(session, task.job, state.network.room()).best_nodes(task)]
        return [node.name for node in session.placer.best_nodes(task)] if task else []

    def audit(self, policy: Policy, now: Instant, action: str, preemptor: str, victim: str) -> Audit | None:
        """How a cycle would start out judging this eviction. None unless both jobs and the victim's node are known."""
        session = self._open(policy, now, always=True)
        task, other = session.state.tasks.get(preemptor), session.state.tasks.get(victim)
        if not (task and task.job.is_schedulable and other and other.job.is_schedulable and other.node):
            return None
        if action.startswith("gang"):
            return GangSearch(session, "gangreclaim" if action == "gangreclaim" else "gangpreempt", task.job).audit(
                task, other
            )
        plain: Evicting = "reclaim" if action == "reclaim" else "preempt"
        pool = pool_for(plain, within_job=task.job is other.job)
        return VictimSearch(session, plain).audit(task, other, other.node, pool)

    def scores(self, policy: Policy, now: Instant, pod: str) -> dict[str, float]:
        """Of the nodes that evictions could make suitable, room or not. preempt tries them from the highest."""
        session = self._open(policy, now, always=True)
        task = session.state.tasks.get(pod)
        if task is None or not (nodes := session.placer.reachable(task)):
            return {}
        reachable = to_mask(nodes, len(session.placer.table))
        scored = zip(session.placer.table.nodes, session.placer.scores(task, reachable).tolist(), strict=True)
        return {node.name: score for node, score in scored if reachable[node.row]}

    def _run(
        self, session: Session, now: Instant, only: str | None = None, until: str | None = None
    ) -> tuple[CycleCloser, Cycle]:
        warnings = () if only else (*self._config_warnings, *cluster_warnings(self._cache))
        actions = [action for action in session.policy.actions if action in ACTIONS] if session.jobs else []
        if until in actions:
            del actions[actions.index(until) + 1 :]
        try:
            if actions[:1] == ["enqueue"]:
                ACTIONS[actions.pop(0)](session)
            stalemate = self._act(session, actions, now, may_repeat=not (only or until))
        finally:
            for job in session.admitted:
                self._cache.mark_stale(job)
        if self._behaviour.rollback_marks_running:
            moved = (session.state.tasks[name].job for name in session.state.moved)
            self._cache.unreviewed.update((job.name, job) for job in moved)
        wake_at = session.tiers.wake_at(session.jobs)
        cycle = Cycle(self._cluster.position, warnings=warnings, rollbacks=session.rollbacks, wake_at=wake_at)
        return CycleCloser(session, self._cache, now, stalemate), cycle

    def _act(self, session: Session, actions: list[str], now: Instant, *, may_repeat: bool) -> Stalemate | None:
        admits = "enqueue" not in session.policy.actions
        jobs = [job for job in session.jobs if (admits if job.phase == "Pending" else job.pending)]
        inputs = inputs_of(session, jobs) if actions and may_repeat else None
        if inputs and self._stalemate and self._stalemate.holds(session, inputs, now):
            self._stalemate.repeat(session)
            return self._stalemate
        self._stalemate, admitted, moves = None, len(session.admitted), session.state.table.version
        for action in actions:
            ACTIONS[action](session)
        has_decided = session.binds or session.evictions or session.ungated or len(session.admitted) > admitted
        # The inputs differ afterwards if a plugin has come across a deadline.
        if inputs and not has_decided and inputs == inputs_of(session, jobs):
            self._stalemate = Stalemate.of(session, inputs, now, has_moved=moves != session.state.table.version)
        return self._stalemate

    def _still_idle(self, policy: Policy, now: Instant, explains: bool) -> Cycle | None:
        if self._idle is None or self._changes or policy != self._policy:
            return None
        cycle, decided_at, explained = self._idle
        is_due = now < decided_at or (cycle.wake_at is not None and now >= cycle.wake_at)
        return None if is_due or explains != explained else replace(cycle)

    def _open(self, policy: Policy, now: Instant, *, always: bool = False, only: str | None = None) -> Session:
        cache, state = self._cache, self._cache.state
        if self._changes:
            self._idle = None
        cache.refresh(self._changes)
        if policy is not self._policy and policy != self._policy:
            self._adopt(policy)
        if self._placer is None or self._placer.table is not state.table:
            self._placer = Placer(state, self._tiers, self._scope)
            self._turns = FruitlessTurns(state, self._tiers)
            self._bounds = {action: VictimBounds(state, self._tiers, action) for action in get_args(Evicting)}
        jobs = [job for job in self._waiting(only) if job in state.servable] if only else state.servable.copy()
        if jobs or always:
            self._tiers.open(state, now)
        return Session(state, policy, self._tiers, self._placer, self._bounds, self._turns, jobs, self._has_gang)

    def _waiting(self, only: str | None) -> list[JobView]:
        waiting = self._cache.state.waiting
        return [waiting[name] for name in ([only] if only else sorted(waiting)) if name in waiting]

    def _adopt(self, policy: Policy) -> None:
        guarded = UnservedDevices.added_to(policy) if self._scope.is_live else policy
        self._tiers = Tiers(guarded, {**self._plugins, UnservedDevices.name: UnservedDevices}, self._behaviour)
        self._policy, self._placer, self._idle = policy, None, None
        self._cache.state.note_everything()
        self._has_gang = policy.plugin(Gang.name) is not None
        self._config_warnings = tuple(config_warnings(policy, self._plugins, self._behaviour))
        self._extensions = tuple(sorted(name for name in self._plugins.keys() - BUILT_IN.keys() if policy.plugin(name)))
        self._cache.unreviewed.update(self._cache.state.jobs)

    def _record(self, policy: Policy, now: Instant, decisions: int) -> CycleDecided:
        in_force = self._cluster.policy
        return CycleDecided(
            name=self._scope.scheduler_names[0] if self._scope.scheduler_names else "",
            occurred_at=now,
            basis="decided",
            read=self._cluster.position,
            decisions=decisions,
            version=VERSION,
            policy=None if policy is in_force or policy == in_force else policy,
            scope=self._scope,
            extensions=self._extensions,
            release=self._behaviour.release,
            flags=self._behaviour.flags,
        )
