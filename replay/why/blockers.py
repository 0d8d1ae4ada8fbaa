"""From the scheduler's refusals, which are about one pod, to what the whole job asks for and who has it."""

from collections.abc import Iterator, Sequence
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.aggregates.task import Task
from lahar.domain.events.task import TaskDeleted
from lahar.domain.gangs import count_ready
from lahar.domain.invariants import has_queue_tree
from lahar.domain.policy import Policy
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.shares import claim_of
from lahar.domain.units import by_importance
from lahar.replay.causes.cause import Obstacle
from lahar.replay.causes.obstacles import Obstacles, gates
from lahar.replay.causes.wording import describe_with_figures
from lahar.replay.core.relaxed_policy import without_overcommit, without_quotas
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import pods_needed
from lahar.replay.remedies.room_changes import suitable_nodes
from lahar.replay.remedies.trials import Goal
from lahar.replay.why.explanation import Blocker, Holder, Holding
from lahar.scheduler import Cycle


class RefusedJob:
    """One job's refusals in one cycle."""

    def __init__(self, sandbox: Sandbox, cycle: Cycle, goal: Goal) -> None:
        self.sandbox, self.goal = sandbox, goal
        self._cluster, self._cycle, self._is_tree = sandbox.cluster, cycle, has_queue_tree(sandbox.policy)
        self.refusals = cycle.refusals.get(goal.group, ())
        self.needed = pods_needed(self._cluster, goal)
        group = self._cluster.groups.get(goal.group)
        self._ready = count_ready(self._cluster.members(goal.group).values())
        self.has_minimum = bool(group and group.spec and self._ready >= group.spec.min_member)
        self.placed = self._placed()

    def further(self, met: Sequence[Obstacle]) -> list[tuple["RefusedJob", Obstacle]]:
        """A cycle names only the first quota that refuses a job. These are the gates that it would meet next."""
        reasons, policy = [each.reason for each in met if each.limit != "reported"], self.sandbox.policy
        found: list[tuple[RefusedJob, Obstacle]] = []
        if any(isinstance(reason, r.ClusterFull) for reason in reasons):
            found += self._met_in(self.sandbox.fork(), without_overcommit(policy), r.QueueLimit)
        if reasons and all(isinstance(reason, r.ClusterFull | r.QueueLimit | r.QueueOverused) for reason in reasons):
            alone = self.sandbox.fork()
            for task in list(alone.cluster.tasks.values()):
                if task.expected_status == "Pending" and task.group != self.goal.group:
                    alone.write(TaskDeleted, task)
            found += self._met_in(alone, without_quotas(policy), r.NoNode)
        return found

    def _met_in(self, sandbox: Sandbox, policy: Policy, gate: type[r.Reason]) -> list[tuple["RefusedJob", Obstacle]]:
        other = RefusedJob(sandbox, sandbox.preview(policy), self.goal)
        refusals = [refusal for refusal in gates(other.refusals) if isinstance(refusal.reason, gate)]
        return [(other, Obstacles(sandbox).of(refusal)) for refusal in refusals[:1]]

    def blockers(self, obstacle: Obstacle) -> list[Blocker]:
        """One for each resource, scarcest first."""
        whole = self.for_whole_job(obstacle)
        reason, text = whole.reason, describe_with_figures(obstacle if isinstance(whole.reason, r.NoNode) else whole)
        blocker = partial(Blocker, gate=reason.gate, action=obstacle.action, reason=text)
        if isinstance(reason, r.TooFewPods | r.GangIncomplete):
            return [blocker(resource=PODS, needed=reason.needs, available=reason.has)]
        found = []
        for short in reason.shortfalls:
            holders = () if obstacle.limit == "reported" else self._holders(obstacle, short)
            found.append(
                blocker(
                    resource=short.resource,
                    needed=short.needed,
                    available=max(short.available, 0),
                    holders=tuple(holder for holder in holders if holder.how != "ahead"),
                    ahead=tuple(holder for holder in holders if holder.how == "ahead"),
                    terms=short.terms,
                )
            )
        return found or [blocker()]

    def for_whole_job(self, obstacle: Obstacle) -> Obstacle:
        """What the job's other pods had taken when this one was refused is given back to the gate."""
        reason, shortfalls = obstacle.reason, list(obstacle.reason.shortfalls)
        if obstacle.action != "enqueue" and isinstance(reason, r.QueueLimit | r.QueueOverused | r.NoNode):
            asked, placed = total(task.request for task in self.needed), total(task.request for task in self.placed)
            widened = [_widened(s, asked, placed, is_queues=isinstance(reason, r.QueueOverused)) for s in shortfalls]
            shortfalls = [short for short in widened if short.needed > max(short.available, 0)] or shortfalls
        shortfalls.sort(key=lambda short: by_importance(short.resource))
        return obstacle.model_copy(update={"reason": reason.model_copy(update={"shortfalls": tuple(shortfalls)})})

    def _holders(self, obstacle: Obstacle, short: r.Shortfall) -> tuple[Holder, ...]:
        """Most first. The cycle's own decisions count only as far as the gate had counted them by then."""
        taken = -sum(short.terms.get(term, 0) for term in ("allocated", "used", "inqueue"))
        amounts: dict[tuple[str, Holding], int] = {}
        for name, how, held, is_new in self._holdings(obstacle):
            amount = held.get(short.resource, 0)
            if amount and not (is_new and (name == self.goal.group or (short.terms and taken <= 0))):
                amounts[name, how] = amounts.get((name, how), 0) + amount
                taken -= amount
        ranked = sorted(amounts.items(), key=lambda item: (-item[1], item[0]))
        return tuple(Holder(name=name, how=how, amount=amount) for (name, how), amount in ranked)

    def _holdings(self, obstacle: Obstacle) -> Iterator[tuple[str, Holding, Resources, bool]]:
        """What stood before the cycle, then what is new in it, in the order decided."""
        cluster, cycle, reason = self._cluster, self._cycle, obstacle.reason
        queue = reason.queue if isinstance(reason, r.QueueLimit | r.QueueOverused) else None
        pods = [task.spec for task in self.needed if task.spec]
        nodes = {node.name for node in suitable_nodes(cluster, pods, usable_only=True)}

        def counts(task: Task, node: str) -> bool:
            if isinstance(reason, r.ClusterFull):
                return True
            is_within = self._is_in(cluster.queue_of(task), queue) if queue else node in nodes
            return is_within and task.expected_status != "Releasing"

        for name, task in cluster.tasks.items():
            if task.occupied_node and counts(task, task.occupied_node):
                yield task.group or name, "holds", task.request, False
        if obstacle.action == "enqueue":
            for name in (*(name for name in cluster.groups if name not in cycle.admitted), *cycle.admitted):
                yield (
                    name,
                    "ahead" if name in cycle.admitted else "admitted",
                    self._reserved(name, queue),
                    name in cycle.admitted,
                )
            return
        for name, node in {**cycle.binds, **cycle.pipelined}.items():
            if counts(task := cluster.tasks[name], node):
                yield task.group or name, "ahead", task.request, True

    def _reserved(self, name: str, queue: str | None) -> Resources:
        group = self._cluster.groups[name]
        if not group.spec or (queue and not self._is_in(group.spec.queue, queue)):
            return {}
        held = [task.request for task in self._cluster.members(name).values() if task.is_allocated]
        phase = "Inqueue" if name in self._cycle.admitted else group.expected_phase
        claim = claim_of(group.spec, phase, total(held), len(held), {})
        return claim.inqueue if queue else claim.admitted

    def _is_in(self, home: str | None, queue: str) -> bool:
        return home == queue or (self._is_tree and home is not None and queue in self._cluster.ancestors(home))

    def _placed(self) -> list[Task]:
        """The pods that found room in a turn that was then undone."""
        turn = [refusal for refusal in self.refusals if refusal.action == "allocate"]
        counts = [
            e.reason.has - self._ready for e in turn if isinstance(e.reason, r.GangIncomplete) and not e.reason.role
        ]
        count = min(max([*counts, 0]), len(self.needed) - 1)
        refused = {refusal.pod for refusal in turn}
        return sorted(self.needed, key=lambda task: task.name in refused)[:count]


def _widened(short: r.Shortfall, asked: Resources, placed: Resources, *, is_queues: bool) -> r.Shortfall:
    """An overused queue's shortfall is of all its jobs together."""
    returned, needed = placed.get(short.resource, 0), asked.get(short.resource, 0)
    return r.Shortfall(
        resource=short.resource,
        needed=needed if is_queues else max(needed, short.needed + returned),
        available=short.available + returned,
        terms={name: amount + returned * (name == "allocated") for name, amount in short.terms.items()},
    )
