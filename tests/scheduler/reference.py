"""A plain, slow scheduler to compare the real one with.

It keeps only each pod's status and node, and works out everything else from them whenever it is asked: no running
sums, arrays or caches. It shares the domain with the real one, and nothing from `lahar.scheduler`.
"""

from typing import NamedTuple

from lahar.domain.policy import flag
from tests.scheduler.reference_nodes import Nodes
from tests.scheduler.reference_plugins import ReferencePlugins
from tests.scheduler.reference_world import ReferenceCluster


class Decisions(NamedTuple):
    admitted: list
    binds: dict
    evictions: list
    """Victim, beneficiary and action."""


def reference(cluster, policy, now):
    run = ReferenceCycle(ReferenceCluster(cluster, policy, now))
    for action in policy.actions:
        getattr(run, action)()
    return run.decided


class ReferenceCycle:
    def __init__(self, world):
        self.world, self.plugins, self.nodes = world, ReferencePlugins(world), Nodes(world)
        self.decided = Decisions([], {}, [])
        self.reserved, self.filtered = {}, set()

    def take(self, steps, pod, status, node, why=None):
        steps.append((pod, pod.status, pod.node, why))
        pod.status, pod.node = status, node

    def undo(self, steps):
        while steps:
            pod, status, node, _ = steps.pop()
            pod.status, pod.node = status, node

    def commit(self, steps):
        for pod, _, _, why in steps:
            if pod.status == "Allocated":
                pod.status, self.decided.binds[pod.name] = "Binding", pod.node
            elif pod.status == "Evicted":
                self.decided.evictions.append((pod.name, *why))
        steps.clear()

    def admit(self, job):
        job.phase = "Inqueue"
        self.decided.admitted.append(job.name)

    def in_order(self, jobs):
        jobs = sorted(jobs, key=self.plugins.job_order)
        queues = sorted({job.queue for job in jobs}, key=self.plugins.queue_order)
        return {queue: [job for job in jobs if job.queue == queue] for queue in queues}

    def contenders(self):
        return [job for job in self.world.jobs if job.phase != "Pending" and self.plugins.is_valid(job)]

    def pending(self, job):
        pods = (pod for pod in job.pods if pod.status == "Pending" and not pod.spec.gates)
        return sorted(pods, key=self.plugins.task_order)

    def enqueue(self):
        for jobs in self.in_order(job for job in self.world.jobs if job.phase == "Pending").values():
            for job in jobs:
                if job.spec.min_resources is None or self.plugins.may_enqueue(job):
                    self.plugins.enqueued(job)
                    self.admit(job)

    def allocate(self):
        if "enqueue" not in self.world.policy.actions:
            for job in self.world.jobs:
                if job.phase == "Pending":
                    self.admit(job)
        todo = {job: pods for job in self.contenders() if (pods := [p for p in self.pending(job) if p.asks])}
        failed = {job: set() for job in todo}
        while todo:
            queue, jobs = next(iter(self.in_order(todo).items()))
            if self.plugins.is_overused(queue):
                todo = {job: pods for job, pods in todo.items() if job.queue != queue}
                continue
            job, steps = jobs[0], []
            pods = todo.pop(job)
            self.turn(job, pods, failed[job], steps)
            if self.plugins.is_ready(job):
                self.commit(steps)
                todo |= {job: pods} if pods else {}
            elif self.plugins.is_pipelined(job):
                self.reserved[job] = steps
            else:
                self.undo(steps)

    def turn(self, job, pods, failed, steps):
        while pods:
            pod = pods.pop(0)
            if not self.plugins.is_allocatable(pod) or (pod.spec.role and pod.spec.role in failed):
                continue
            self.filtered.add(pod.name)
            if not self.place(pod, steps):
                failed.add(pod.spec.role)
                if not is_reachable(job, failed):
                    return
            elif self.plugins.is_ready(job):
                return

    def place(self, pod, steps):
        if node := self.nodes.best(pod):
            self.take(steps, pod, "Allocated" if self.nodes.fits_now(pod, node) else "Pipelined", node)
        return node

    def backfill(self):
        beneficiaries = [beneficiary for _, beneficiary, _ in self.decided.evictions]
        for pod in self.world.pods:
            if pod.status == "Pipelined" and not pod.asks and pod.name not in beneficiaries:
                pod.status, pod.node = "Pending", None
        for jobs in self.in_order(self.contenders()).values():
            for job in jobs:
                steps = self.reserved.get(job, [])
                for pod in self.pending(job):
                    if not pod.asks and self.place(pod, steps) and self.plugins.is_ready(job):
                        self.commit(steps)

    def starving(self):
        return self.in_order(job for job in self.contenders() if self.plugins.is_starving(job))

    def for_gang(self, job, attempt):
        steps = []
        for pod in self.pending(job):
            if self.plugins.is_starving(job) and pod.spec.may_preempt:
                attempt(pod, steps)
        (self.commit if self.plugins.is_pipelined(job) else self.undo)(steps)

    def preempt(self):
        for jobs in self.starving().values():
            for job in jobs:
                self.for_gang(job, lambda pod, steps: self.preempt_for(pod, steps, own_job=False))
            for job in jobs:
                for pod in self.pending(job):
                    if not (pod.spec.may_preempt and self.preempt_for(pod, steps := [], own_job=True)):
                        break
                    self.commit(steps)

    def preempt_for(self, pod, steps, own_job):
        if pod.nominated and self.nodes.must_wait_for_nominee(pod, pod.name in self.filtered):
            return False
        self.filtered.add(pod.name)

        def allowed(node):
            candidates = [
                other
                for other in self.world.on(node)
                if other.status in ("Bound", "Running") and other.spec.preemptable and other.job
                if other.job.queue == pod.job.queue and (other.job is pod.job) == own_job
                if pod.asks or not other.asks
            ]
            return self.plugins.victims("preempt", pod, candidates)

        def is_cleared(node):
            return self.nodes.fits_later(pod, node) and self.plugins.is_allocatable(pod)

        reachable = self.nodes.reachable(pod)
        if flag(self.world.policy.action_arguments.get("preempt", {}), "enableTopologyAwarePreemption", False):
            return self.dry_run(pod, steps, reachable, allowed, is_cleared)
        scores = self.nodes.scores(pod, reachable)
        by_score = sorted(reachable, key=lambda node: -scores[node])
        return any(self.clear(pod, node, allowed(node), is_cleared, steps, "preempt") for node in by_score)

    def clear(self, pod, node, victims, is_cleared, steps, action):
        trial = []
        while victims and not is_cleared(node):
            self.take(trial, pop_heap(victims, self.plugins.victim_rank), "Evicted", node, (pod.name, action))
        if not is_cleared(node):
            self.undo(trial)
            return False
        self.take(trial, pod, "Pipelined", node)
        steps += trial
        return True

    def dry_run(self, pod, steps, reachable, allowed, is_cleared):
        def works(node, victims):
            trial = []
            for victim in victims:
                self.take(trial, victim, "Evicted", node)
            outcome = is_cleared(node) and not self.nodes.failures(pod, node)
            self.undo(trial)
            return outcome

        plans = {}
        for node in reachable:
            order = allowed(node)
            victims = next((order[:n] for n in range(1, len(order) + 1) if works(node, order[:n])), [])
            for spared in victims[::-1]:
                if works(node, fewer := [victim for victim in victims if victim is not spared]):
                    victims = fewer
            if victims and len(plans) < self.world.policy.action_arguments["preempt"]["minCandidateNodesAbsolute"]:
                plans[node] = victims
        if plans:
            node = min(plans, key=lambda node: disruption(plans[node]))
            for victim in plans[node]:
                self.take(steps, victim, "Evicted", node, (pod.name, "preempt"))
            self.take(steps, pod, "Pipelined", node)
        return bool(plans)

    def reclaim(self):
        starving = self.starving()
        while starving:
            queue = min(starving, key=self.plugins.queue_order)
            jobs = starving.pop(queue)
            for job in [] if self.plugins.is_overused(queue) else jobs:
                self.for_gang(job, self.reclaim_for)

    def reclaim_for(self, pod, steps):
        if not self.plugins.may_reclaim(pod):
            return
        self.filtered.add(pod.name)
        is_leaving = [other.status in ("Releasing", "Evicted") for other in self.world.on(pod.nominated)]
        if pod.nominated and any(is_leaving) and self.nodes.best(pod) == pod.nominated:
            self.take(steps, pod, "Pipelined", pod.nominated)
            return
        for node in self.nodes.reachable(pod):
            candidates = [
                other
                for other in self.world.on(node)
                if other.status == "Running" and other.spec.preemptable and other.job
                if other.job.queue != pod.job.queue and self.world.queues[other.job.queue].spec.reclaimable
            ]
            victims = self.plugins.victims("reclaim", pod, candidates)
            if candidates and self.clear(pod, node, victims, lambda n: self.nodes.fits_later(pod, n), steps, "reclaim"):
                return


def pop_heap(heap, rank):
    """The top as it was, after which the last item sinks from there by the ranks of the moment."""
    top, heap[0], at = heap[0], heap[-1], 0
    heap.pop()
    while (
        highest := max(
            (n for n in (at, 2 * at + 1, 2 * at + 2) if n < len(heap)), key=lambda n: rank(heap[n]), default=0
        )
    ) != at:
        heap[at], heap[highest], at = heap[highest], heap[at], highest
    return top


def is_reachable(job, failed):
    minimum, roles = job.spec.min_member, job.spec.min_task_member
    if minimum >= len(job.pods):
        return False
    if minimum < sum(roles.values()):
        return job.ready() + sum(pod.status == "Pending" and pod.spec.role not in failed for pod in job.pods) >= minimum
    return all(job.ready(role) + job.best_effort(role) >= roles.get(role, 0) for role in failed)


def disruption(victims):
    priorities = [victim.spec.priority or 0 for victim in victims]
    starts = [v.task.started_at or float("inf") for v in victims if (v.spec.priority or 0) == max(priorities)]
    return priorities[-1], sum(priorities) + 2**31 * len(victims), -min(starts)
