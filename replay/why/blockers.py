"""From the scheduler's refusals, which are about one pod, to what the whole job asks for and who has it."""

from collections.abc import Iterator
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.task import TaskDeleted
from lahar.domain.invariants import has_queue_tree
from lahar.domain.policy import Policy
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.shares import claim_of
from lahar.domain.units import by_importance
from lahar.replay.causes import Causes
from lahar.replay.core.relaxed_policy import EVICTING, without_overcommit, without_quotas
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import pods_needed
from lahar.replay.remedies.room_changes import suitable_nodes
from lahar.replay.remedies.trials import Goal
from lahar.replay.why.statements import Blocker, Holder, Holding
from lahar.scheduler import Cycle


def gates(refusals: tuple[r.Refusal, ...]) -> list[r.Refusal]:
    """Those that keep a job from a node. An incomplete gang is only their effect, unless there is no other."""
    placing = [refusal for refusal in refusals if refusal.action not in EVICTING]
    causes = [refusal for refusal in placing if not isinstance(refusal.reason, r.GangIncomplete)]
    return sorted(causes or placing, key=lambda refusal: isinstance(refusal.reason, r.AwaitingRoom))


def outlooks(cluster: Cluster, policy: Policy, cycle: Cycle) -> dict[str, str]:
    """For each job that waits as a cycle begins, a clause on what that cycle makes of it."""
    told, causes = {}, Causes(cluster, policy)
    for job, refusals in cycle.refusals.items():
        if found := gates(refusals):
            is_in_line = isinstance(found[0].reason, r.AwaitingRoom)
            told[job] = (
                "it is in line for room that is being freed" if is_in_line else causes.summarise(found[0].reason)
            )
    told |= {job: "our scheduler would admit it" for job in cycle.admitted if not cluster.members(job)}
    told |= {cluster.tasks[e.beneficiary].group or "": "our scheduler would evict for it" for e in cycle.evictions}
    return told | {cluster.tasks[pod].group or "": "our scheduler would bind it" for pod in cycle.binds}


class Impediment:
    """One job's refusals in one cycle. Those of the pod that was asked about come first."""

    def __init__(self, sandbox: Sandbox, cycle: Cycle, goal: Goal) -> None:
        self.sandbox, self.goal = sandbox, goal
        self._cluster, self._cycle, self._is_tree = sandbox.cluster, cycle, has_queue_tree(sandbox.policy)
        self.causes = Causes(sandbox.cluster, sandbox.policy)
        own = cycle.pod_refusals.get(goal.pod or "")
        self.refusals = tuple(sorted(cycle.refusals.get(goal.group, ()), key=lambda refusal: refusal is not own))
        self.needed = pods_needed(self._cluster, goal)
        members, group = self._cluster.members(goal.group).values(), self._cluster.groups.get(goal.group)
        self._ready = sum(task.expected_status in ("Bound", "Running", "Succeeded") for task in members)
        self.has_minimum = bool(group and group.spec and self._ready >= group.spec.min_member)
        self.placed = self._placed()

    def blockers(self) -> tuple[Blocker, ...]:
        return tuple(blocker for refusal in gates(self.refusals) for blocker in self.blockers_of(refusal))

    def further(self) -> list[tuple["Impediment", r.Refusal]]:
        """A cycle names only the first quota that refuses a job. These are the gates that it would meet next."""
        reasons, policy = [refusal.reason for refusal in gates(self.refusals)], self.sandbox.policy
        found: list[tuple[Impediment, r.Refusal]] = []
        if any(isinstance(reason, r.ClusterFull) for reason in reasons):
            found += self._met_in(self.sandbox.fork(), without_overcommit(policy), r.QueueLimit)
        if all(isinstance(reason, r.ClusterFull | r.QueueLimit | r.QueueOverused) for reason in reasons):
            alone = self.sandbox.fork()
            for task in list(alone.cluster.tasks.values()):
                if task.expected_status == "Pending" and task.group != self.goal.group:
                    alone.write(TaskDeleted, task)
            found += self._met_in(alone, without_quotas(policy), r.NoNode)
        return found

    def _met_in(self, sandbox: Sandbox, policy: Policy, gate: type[r.Reason]) -> list[tuple["Impediment", r.Refusal]]:
        other = Impediment(sandbox, sandbox.preview(policy), self.goal)
        refusals = [refusal for refusal in gates(other.refusals) if isinstance(refusal.reason, gate)]
        return [(other, refusal) for refusal in refusals[:1]]

    def blockers_of(self, refusal: r.Refusal) -> list[Blocker]:
        """One for each resource, scarcest first."""
        reason = self._for_whole_job(refusal)
        text = self.causes.describe(refusal.reason if isinstance(reason, r.NoNode) else reason)
        blocker = partial(Blocker, gate=reason.gate, action=refusal.action, reason=text)
        if isinstance(reason, r.TooFewPods | r.GangIncomplete):
            return [blocker(resource=PODS, needed=reason.needs, available=reason.has)]
        return [
            blocker(
                resource=short.resource,
                needed=short.needed,
                available=max(short.available, 0),
                holders=self._holders(refusal, short),
                terms=short.terms,
            )
            for short in reason.shortfalls
        ] or [blocker()]

    def _for_whole_job(self, refusal: r.Refusal) -> r.Reason:
        """What the job's other pods had taken when this one was refused is given back to the gate."""
        reason, shortfalls = refusal.reason, list(refusal.reason.shortfalls)
        if refusal.action != "enqueue" and isinstance(reason, r.QueueLimit | r.QueueOverused | r.NoNode):
            asked, placed = total(task.request for task in self.needed), total(task.request for task in self.placed)
            widened = [_widened(s, asked, placed, is_queues=isinstance(reason, r.QueueOverused)) for s in shortfalls]
            shortfalls = [short for short in widened if short.needed > max(short.available, 0)] or shortfalls
        shortfalls.sort(key=lambda short: by_importance(short.resource))
        return reason.model_copy(update={"shortfalls": tuple(shortfalls)})

    def _holders(self, refusal: r.Refusal, short: r.Shortfall) -> tuple[Holder, ...]:
        """Most first. The cycle's own decisions count only as far as the gate had counted them by then."""
        taken = -sum(short.terms.get(term, 0) for term in ("allocated", "used", "inqueue"))
        amounts: dict[tuple[str, Holding], int] = {}
        for name, how, held, is_new in self._holdings(refusal):
            amount = held.get(short.resource, 0)
            if amount and not (is_new and (name == self.goal.group or (short.terms and taken <= 0))):
                amounts[name, how] = amounts.get((name, how), 0) + amount
                taken -= amount
        ranked = sorted(amounts.items(), key=lambda item: (-item[1], item[0]))
        return tuple(Holder(name=name, how=how, amount=amount) for (name, how), amount in ranked)

    def _holdings(self, refusal: r.Refusal) -> Iterator[tuple[str, Holding, Resources, bool]]:
        """What stood before the cycle, then what is new in it, in the order decided."""
        cluster, cycle, reason = self._cluster, self._cycle, refusal.reason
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
        if refusal.action == "enqueue":
            for name in (*(name for name in cluster.groups if name not in cycle.admitted), *cycle.admitted):
                yield name, "admitted", self._reserved(name, queue), name in cycle.admitted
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
