"""The reference scheduler's plugins for queues and jobs. A capacity tree is left to the conformance cases."""

from lahar.domain.entitlements import is_empty, is_within
from lahar.domain.instants import parse_duration
from lahar.domain.resources import minus, total
from lahar.domain.shares import excess, shares
from tests.scheduler.reference_world import HOLDING

QUOTAS = ("proportion", "capacity")


def stays_within(sum_, limits, asked):
    return all(sum_.get(name, 0) <= limits.get(name, 0) for name, amount in asked.items() if amount and name != "pods")


class ReferencePlugins:
    def __init__(self, world):
        self.world, self.having = world, world.having
        self.shares = shares(world.cluster, world.policy).queues
        self.inqueue = {name: share.inqueue for name, share in self.shares.items()}
        self.used = total(pod.request for pod in world.pods if pod.node in world.nodes)
        self.admitted = total(map(self.claim_on_cluster, world.jobs))

    def claim_on_cluster(self, job):
        minimum = job.spec.min_resources or {}
        if job.phase == "Running" and job.count(HOLDING) >= job.spec.min_member:
            return excess(excess(minimum, job.allocated()), job.gated())
        return excess(minimum, job.gated()) if job.phase == "Inqueue" else {}

    def allocated(self, queue):
        return total(job.allocated() for job in self.world.jobs if job.queue == queue)

    def dominant_share(self, held):
        return max((held.get(name, 0) / size for name, size in self.world.total.items() if size), default=0)

    def deadline(self, job, option):
        waiting_time = job.spec.sla_waiting_time or parse_duration(option.arguments.get("sla-waiting-time", "0"))
        return job.created_at + waiting_time if waiting_time else float("inf")

    def queue_order(self, name):
        queue, key = self.world.queues[name], []
        for option in self.having(QUOTAS, "enableQueueOrder"):
            deserved, allocated = self.shares[name].deserved, self.allocated(name)
            share = max((allocated.get(r, 0) / due for r, due in deserved.items() if due), default=0)
            has_none = option.name == "capacity" and is_empty(deserved)
            key += [-queue.spec.priority, 1 if has_none else share, has_none]
        return *key, queue.created_at, name

    def job_keys(self, job):
        keys = {
            "priority": lambda _: -job.priority,
            "gang": lambda _: job.ready() + job.best_effort() >= job.spec.min_member,
            "drf": lambda _: self.dominant_share(job.allocated()),
            "sla": lambda option: self.deadline(job, option),
        }
        return [keys[option.name](option) for option in self.having(keys, "enableJobOrder")]

    def job_order(self, job):
        return self.job_keys(job), job.created_at, job.name

    def task_order(self, pod):
        parts = pod.name.split("-")
        index = int(parts[-1]) if len(parts) > 2 and parts[-1].isdigit() else 0
        priority = pod.priority if self.having(["priority"], "enableTaskOrder") else 0
        return -priority, index, pod.task.created_at, pod.task.uid

    def gang_has(self, job, count):
        minimum, roles = job.spec.min_member, job.spec.min_task_member
        by_role = minimum < sum(roles.values()) or all(count(role) >= needs for role, needs in roles.items())
        return count(None) >= minimum and by_role

    def is_valid(self, job):
        return not self.having(["gang"]) or self.gang_has(
            job, lambda role: job.ready(role) + job.count(("Pending", "Pipelined"), role)
        )

    def is_ready(self, job):
        return not self.having(["gang"], "enableJobReady") or self.gang_has(
            job, lambda role: job.ready(role) + job.best_effort(role)
        )

    def vote(self, switch, voters):
        for tier in self.world.policy.tiers:
            votes = []
            for option in self.having(voters, switch, tier):
                votes.append(voters[option.name](option))
                if votes[-1] is False:
                    return False
            if any(votes):
                return True
        return True

    def is_overdue(self, job, option):
        return self.deadline(job, option) <= self.world.now or None

    def is_pipelined(self, job):
        def gang(_):
            return self.gang_has(job, lambda r: job.ready(r) + job.best_effort(r) + job.count(["Pipelined"], r))

        return self.vote("enableJobPipelined", {"gang": gang, "sla": lambda option: self.is_overdue(job, option)})

    def is_starving(self, job):
        has, wants = job.ready() + job.count(["Pipelined"]), {"gang": job.spec.min_member, "priority": len(job.pods)}
        for tier in self.world.policy.tiers:
            if options := self.having(wants, "enableJobStarving", tier):
                return all(has < wants[option.name] for option in options)
        return False

    def may_enqueue(self, job):
        minimum, queue = job.spec.min_resources, job.queue

        def quota(_):
            share = self.shares[queue]
            needed = minus(total((minimum, self.allocated(queue), self.inqueue[queue])), share.elastic)
            if not (self.world.queues[queue].is_open and stays_within(needed, share.real_capability, minimum)):
                return False
            self.inqueue[queue] = total((self.inqueue[queue], excess(minimum, job.gated())))
            return True

        def overcommit(_):
            room = {name: size * 12 // 10 - self.used.get(name, 0) for name, size in self.world.total.items()}
            return stays_within(total((self.admitted, minimum)), room, minimum)

        voters = {**dict.fromkeys(QUOTAS, quota), "overcommit": overcommit, "sla": lambda o: self.is_overdue(job, o)}
        return self.vote("enableJobEnqueued", voters)

    def enqueued(self, job):
        self.admitted = total((self.admitted, excess(job.spec.min_resources or {}, job.gated())))

    def is_overused(self, queue):
        return self.having(["proportion"], "enabledOverused") and is_within(
            self.shares[queue].deserved, self.allocated(queue)
        )

    def has_room(self, pod, option):
        queue, share = pod.job.queue, self.shares[pod.job.queue]
        limits = share.deserved if option.name == "proportion" else share.real_capability
        after = total((self.allocated(queue), pod.request))
        return self.world.queues[queue].is_open and stays_within(after, limits, pod.asks)

    def is_allocatable(self, pod):
        return all(self.has_room(pod, option) for option in self.having(QUOTAS, "enabledAllocatable"))

    def may_reclaim(self, pod):
        for option in self.having(QUOTAS, "enablePreemptive"):
            after, deserved = total((self.allocated(pod.job.queue), pod.request)), self.shares[pod.job.queue].deserved
            is_owed = option.name == "proportion" or any(after[name] <= deserved.get(name, 0) for name in pod.asks)
            if not (is_owed and self.has_room(pod, option)):
                return False
        return True

    def victim_rank(self, pod):
        return self.queue_order(pod.job.queue), self.job_keys(pod.job), self.task_order(pod)

    def victims(self, action, pod, candidates):
        order = sorted(candidates, key=self.victim_rank)[::-1]
        voters = ("gang", "conformance", "pdb", *(("priority", "drf") if action == "preempt" else QUOTAS))
        for tier in self.world.policy.tiers:
            agreed = []
            for option in self.having(
                voters, "enablePreemptable" if action == "preempt" else "enableReclaimable", tier
            ):
                allowed = []
                for index, victim in enumerate(order):
                    if getattr(self, f"{option.name}_allows")(pod, victim, allowed, order[: index + 1]):
                        allowed.append(victim)
                agreed = [victim for victim in allowed if not agreed or victim in agreed]
                if not allowed:
                    break
            if agreed:
                return agreed
        return []

    def priority_allows(self, pod, victim, allowed, seen):
        return victim.priority < pod.priority if victim.job is pod.job else victim.job.priority < pod.job.priority

    def gang_allows(self, pod, victim, allowed, seen):
        return victim.job.ready() - sum(other.job is victim.job for other in allowed) > victim.job.spec.min_member

    def conformance_allows(self, pod, victim, allowed, seen):
        return victim.spec.priority_class != "system-node-critical"

    def pdb_allows(self, pod, victim, allowed, seen):
        return bool(victim.spec.labels) and all(
            sum(budget.spec.selector.matches(other.spec.labels) for other in seen) <= budget.spec.disruptions_allowed
            for budget in self.world.cluster.budgets.values()
            if budget.spec.selector.matches(victim.spec.labels)
        )

    def drf_allows(self, pod, victim, allowed, seen):
        left = minus(victim.job.allocated(), total(other.request for other in seen if other.job is victim.job))
        return self.dominant_share(total((pod.job.allocated(), pod.request))) <= self.dominant_share(left) + 1e-6

    def left_in_queue(self, victim, allowed):
        queue = victim.job.queue
        return minus(self.allocated(queue), total(other.request for other in allowed if other.job.queue == queue))

    def proportion_allows(self, pod, victim, allowed, seen):
        return not is_within(self.left_in_queue(victim, allowed), self.shares[victim.job.queue].deserved)

    def capacity_allows(self, pod, victim, allowed, seen):
        left, due = self.left_in_queue(victim, allowed), self.shares[victim.job.queue].entitlement
        if not (victim.asks.keys() & pod.asks.keys() and is_within(due.guarantee, minus(left, victim.request))):
            return False
        stated = [name for name in victim.asks if due.deserved.get(name) or ("/" in name and name in due.deserved)]
        return not any(due.deserved.get(name) for name in victim.request) or any(
            left[name] > due.deserved[name] for name in stated
        )
