"""Pods that were meant for Volcano, or that its jobs were meant to displace, belong to kube-scheduler.

Quiet for pods of another scheduler that stand in nobody's way.
"""

from collections.abc import Iterator

from lahar.domain.admission import priority_class
from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.instants import Instant
from lahar.domain.resources import CPU, MEMORY, PODS
from lahar.domain.specs import PodGroupSpec
from lahar.domain.units import counted, listed
from lahar.replay.core import fetching
from lahar.replay.core.submissions import Submission, submissions
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import Rule

_LOOK = f"`{fetching.SNAPSHOT}` shows who holds the nodes."


class OtherScheduler(Rule):
    name = "other-scheduler"
    rank = 150
    purpose = "A workload names a queue, or should give way to a job, and its pods are not Volcano's"
    requires = (needs.MANIFESTS,)
    verdicts = ("suspected",)
    fix = "Set `schedulerName`"

    def findings(self, now: Instant) -> Iterator[Finding]:
        if self.scene.follows("pod") or not self.cluster.workloads.shown:
            return
        jobs = submissions(self.scene.replayer)
        waiting = [
            job for job in jobs if job.seen == "waiting" or not (job.seen or self.scene.shows("pod", "complete"))
        ]
        for job in jobs:
            sets = job.derived.sets if job.derived and job.derived.size else ()
            is_foreign = bool(sets) and all(each.spec.scheduler_name == KUBE_SCHEDULER for each in sets)
            if job.workload and is_foreign and (found := _meant_for_volcano(job) or self._in_the_way(job, waiting)):
                judgement = Judgement("suspected", *found, [job.workload.position], look=_LOOK)
                yield self.finding(job.subject, judgement, now, now)

    def _in_the_way(self, job: Submission, waiting: list[Submission]) -> tuple[str, str] | None:
        """Every cluster has such pods that use some cpu and memory. It takes a device, or a class, to mean more."""
        assert job.derived
        assert job.workload
        pod = job.derived.sets[0].spec
        is_pasted = job.workload.spec.state == "manifest" or not self.scene.shows("node")
        for other in waiting:
            if not (spec := _group_of(other)) or not spec.priority_class:
                continue
            shared = (pod.request.keys() & (spec.min_resources or {}).keys()) - {PODS}
            shared = shared - {CPU, MEMORY} or (shared if is_pasted else set())
            theirs = priority_class(self.cluster, spec.priority_class).value
            if shared and theirs > (pod.priority or 0):
                return (
                    f"{job.title} has {counted(job.derived.size, 'pod')} for {KUBE_SCHEDULER} that hold"
                    f" {listed(sorted(shared))}. Volcano evicts only pods that it manages, so {other.name} cannot"
                    f" preempt them, though it outranks them ({theirs} against {pod.priority or 0}).",
                    f"Give them schedulerName: volcano and queue {spec.queue}, or a reclaimable queue.",
                )
        return None


def _group_of(job: Submission) -> PodGroupSpec | None:
    return (job.group and job.group.spec) or (job.derived.spec if job.derived else None)


def _meant_for_volcano(job: Submission) -> tuple[str, str] | None:
    """Pods that were seen with Volcano's name got it from a webhook."""
    assert job.derived
    assert job.workload
    spec = job.workload.spec
    queue = spec.queue or spec.unread_queue
    if not (queue or job.derived.group) or any(
        task.spec and task.spec.scheduler_name != KUBE_SCHEDULER for task in job.pods
    ):
        return None
    named = f"queue {queue}" if queue else f"PodGroup {job.derived.group}"
    setting = "batchScheduler" if spec.kind == "SparkApplication" else "the pod template's schedulerName"
    return (
        f"{job.title} names {named}, but its pods go to {KUBE_SCHEDULER}, which knows no queues or gangs.",
        f"Set {setting} to volcano.",
    )
