"""Why a job waits when its manifest is played."""

from functools import cached_property

from lahar.domain import reasons as r
from lahar.domain.invariants import job_priority
from lahar.domain.policy import EVICTING, is_preempt, is_reclaim
from lahar.replay.causes.cause import Forecast, Obstacle, OutOfReach, Rivals, Waiter
from lahar.replay.causes.one_cycle import OneCycle, Outlook
from lahar.replay.core.play import Play, PlayedJob, play_when_full
from lahar.replay.remedies.trials import Goal

_OF_THE_PLAY = ("list-partial", "object-unseen", "pods-unseen", "nodes-unlisted", "pods-unsized")
"""The play's own assumptions say the same more exactly."""


class PlayedWaits:
    def __init__(self, play: Play) -> None:
        self.play = play = (_is_crowded_out(play) and play_when_full(play)) or play
        self._jobs: dict[Waiter, PlayedJob] = {}
        for job in sorted(play.jobs, key=play.is_whole):
            own = job.submission
            aliases = [Waiter(own.kind, own.name), *(Waiter("pod", task.name) for task in own.pods)]
            for alias in (*aliases, Waiter("podgroup", job.gang.group)):
                self._jobs.setdefault(alias, job)

    @cached_property
    def cycle(self) -> OneCycle:
        return OneCycle(self.play.sandbox, self.play.sandbox.now, has_nodes=True)

    def job(self, waiter: Waiter) -> PlayedJob | None:
        return self._jobs.get(waiter)

    def waiting(self) -> list[Waiter]:
        """Those that are seen to wait, and those that wait in the play and are not seen to run."""
        found: dict[Waiter, None] = {}
        for job in self.play.jobs:
            own = job.submission
            is_in_doubt = own.derived is None and job is self.play.jobs[-1]
            is_refused = not (own.seen or self.play.loop) and bool(self.outlook(job).obstacles)
            if own.seen == "waiting" or is_refused or (is_in_doubt and not own.seen):
                found[Waiter("podgroup", own.group.name) if own.group else Waiter(own.kind, own.name)] = None
        return list(found)

    def told_of(self) -> list[Waiter]:
        """For a ticket which says that a job waits, and shows none: its last manifest."""
        own = self.play.jobs[-1].submission
        is_told = self.play.sandbox.cluster.coverage.stated_wait and own.seen != "running" and not self.play.loop
        return [Waiter(own.kind, own.name)] if is_told and not own.group else []

    def outlook(self, job: PlayedJob) -> Outlook:
        play, goal = self.play, Goal(job.gang.group)
        obstacles, forecast, assumed = self.cycle.outlook(goal)
        assumptions = [*play.assumptions, *(each for each in assumed if each.code not in _OF_THE_PLAY)]
        if not play.shows_nodes:
            obstacles, forecast = [each for each in obstacles if self._holds_on_any_nodes(job, each)], None
        if job.quota:
            obstacles = [self.cycle.obstacles.of(r.Refusal(action="create", reason=job.quota))]
        elif play.is_whole(job):
            members = play.sandbox.cluster.members(goal.group)
            places = {name: task.node for name, task in sorted(members.items()) if task.node}
            return Outlook([], Forecast(move="bind", pods=places) if play.shows_nodes else None, assumptions)
        return Outlook([self._explained(job, each) for each in obstacles], forecast, assumptions)

    def _holds_on_any_nodes(self, job: PlayedJob, obstacle: Obstacle) -> bool:
        """The nodes were made up, so a filter says nothing, unless it would refuse every node there could be."""
        if obstacle.code != "nodegroup":
            is_filtered = isinstance(obstacle.reason, r.NoNode) and obstacle.code != "node-resources"
            return not is_filtered and obstacle.code != "topology"
        cluster, name = self.play.sandbox.cluster, job.gang.spec.queue if job.gang.spec else ""
        supplied = {queue for each in self.play.sandbox.supplied(None) for queue in each.names}
        specs = (cluster.queues[each].spec for each in (name, *cluster.ancestors(name)) if each in cluster.queues)
        return name not in supplied and not any(spec is None or spec.node_groups for spec in specs)

    def _explained(self, job: PlayedJob, obstacle: Obstacle) -> Obstacle:
        return obstacle.model_copy(
            update={"is_certain": self._is_certain(job, obstacle), "rivals": self._rivals(job, obstacle)}
        )

    def _is_certain(self, job: PlayedJob, obstacle: Obstacle) -> bool:
        """The manifests settle it if the job could not start even alone, under the config that they hold."""
        sandbox, reason = self.play.sandbox, obstacle.reason
        derived = job.submission.derived
        if not (sandbox.knows_config and derived and derived.spec) or self.play.starts(job):
            return False
        if obstacle.limit == "capability" and obstacle.action == "enqueue":
            return obstacle.is_too_large
        return isinstance(reason, r.TooFewPods) and job.gang.first_size < reason.needs and not reason.role

    def _rivals(self, job: PlayedJob, obstacle: Obstacle) -> Rivals:
        play, cluster, spec = self.play, self.play.sandbox.cluster, job.gang.spec
        short = {each.resource for each in obstacle.reason.shortfalls}
        if not (spec and short) or job.quota:
            return Rivals()
        queue = obstacle.reason.queue if isinstance(obstacle.reason, r.QueueLimit | r.QueueOverused) else None
        own, later = job_priority(cluster, spec), play.submitted_after(job)
        holders, outranked, overtakers, queues = [], [], [], set()
        for other in play.jobs:
            theirs, name = other.gang.spec, other.submission.name
            if other is job or not (theirs and play.starts(other) and short & other.gang.request.keys()):
                continue
            if queue and queue not in (theirs.queue, *cluster.ancestors(theirs.queue)):
                continue
            is_junior = other in later and theirs.queue == spec.queue and job_priority(cluster, theirs) <= own
            if is_junior and not play.starts(job):
                overtakers.append(name)
                continue
            holders.append(name)
            queues.add(theirs.queue)
            if theirs.queue == spec.queue and job_priority(cluster, theirs) < own:
                outranked.append(name)
        is_shut_out = obstacle.action == "enqueue"
        actions = play.sandbox.policy.actions
        lends = any(each.gang.spec and each.gang.spec.queue != spec.queue for each in play.jobs if play.starts(each))
        idle = "preempt" if outranked else "reclaim" if lends and queue != spec.queue else None
        return Rivals(
            holders=tuple(holders),
            overtakers=tuple(overtakers),
            unserved_by=idle if is_shut_out and idle in actions else None,
            out_of_reach=None if is_shut_out else self._out_of_reach(spec.queue, queues, bool(outranked)),
            vetoes=tuple(
                each.reason
                for each in self.cycle.cycle.refusals.get(job.gang.group, ())
                if isinstance(each.reason, r.NoVictims | r.MayNotEvict) and (outranked or is_reclaim(each.action))
            )[:1],
        )

    def _out_of_reach(self, own: str, theirs: set[str], outranks: bool) -> OutOfReach | None:
        sandbox = self.play.sandbox
        preempts, reclaims = (any(map(kind, sandbox.policy.actions)) for kind in (is_preempt, is_reclaim))
        is_expected = sandbox.cluster.coverage.stated_wait == "for-eviction"
        if is_expected and outranks and not preempts:
            return "no-preempt"
        if is_expected and theirs - {own} and not (preempts or reclaims):
            return "no-reclaim"
        if not theirs or own in theirs or not (preempts or reclaims):
            return None
        if not reclaims:
            return "other-queue"
        specs = (sandbox.cluster.queues[name].spec for name in theirs)
        return None if any(spec is None or spec.reclaimable for spec in specs) else "not-reclaimable"


def _is_crowded_out(play: Play) -> bool:
    """Ample room would start the last job, yet it waits where an eviction is expected."""
    *earlier, last = play.jobs
    if play.sandbox.cluster.coverage.stated_wait == "for-eviction" and last.submission.seen != "running":
        return all(map(play.is_whole, play.jobs))
    is_contested = last.submission.seen == "waiting" and any(job.submission.seen == "running" for job in earlier)
    evicts = play.sandbox.knows_config and not set(play.sandbox.policy.actions).isdisjoint(EVICTING)
    return is_contested and evicts and play.is_whole(last)
