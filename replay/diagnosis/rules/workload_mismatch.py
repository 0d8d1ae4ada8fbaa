"""A job's manifest, its PodGroup and its pods disagree in a way that keeps it waiting.

Quiet for a gang that runs or that a known fault explains, and in a history, where a controller may lag.
"""

from collections import Counter
from collections.abc import Iterator
from shlex import quote

from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.identity import namespace_of, subject
from lahar.domain.instants import Instant
from lahar.domain.resources import minus
from lahar.domain.specs import PodGroupSpec
from lahar.domain.units import counted, describe_resources
from lahar.replay.core.submissions import Submission, submissions
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import Rule


class WorkloadMismatch(Rule):
    name = "workload-mismatch"
    rank = 45
    purpose = "A PodGroup is missing, stale or of the wrong size for its manifest or its pods"
    requires = (needs.MANIFESTS,)
    verdicts = ("suspected",)
    fix = "Correct the manifest or the PodGroup"

    def findings(self, now: Instant) -> Iterator[Finding]:
        if self.scene.follows("pod") or self.scene.follows("podgroup"):
            return
        faulted = {wait.subject for wait in self.scene.waits if wait.details.fault}
        for job in submissions(self.scene.replayer):
            about = subject("podgroup", job.group.name) if job.group else job.subject
            mismatches = _split_gang(job) if job.seen == "running" else self._mismatches(job)
            if about not in faulted and (found := next(mismatches, None)):
                shown = (job.workload, job.group, self.cluster.jobs.get(job.name), *job.pods[:1])
                look = f"`kubectl -n {quote(namespace_of(job.name))} get podgroups,pods -o yaml` shows how they stand."
                judgement = Judgement("suspected", *found, [each.position for each in shown if each], look=look)
                yield self.finding(about, judgement, now, now)

    def _mismatches(self, job: Submission) -> Iterator[tuple[str, str]]:
        """Each as what is wrong and what to do."""
        group, gang, workload = job.group, job.derived, job.workload.spec if job.workload else None
        shown = group.spec if group and group.phase in ("Pending", "Inqueue") else None
        if workload and workload.state in ("suspended", "finished"):
            return
        if gang and (spec := shown or gang.spec) and gang.size:
            yield from _too_few_pods(job, spec)
        if shown and group and (excess := job.excess_minimum()):
            minimum = {name: amount for name, amount in (shown.min_resources or {}).items() if name in excess}
            yield (
                f"PodGroup {group.name} is out of date: its minResources says {describe_resources(minimum)}, and its"
                f" pods ask for only {describe_resources(minus(minimum, excess)) or 'none'}."
                " Admission goes by minResources.",
                f"Correct its minResources, or delete {job.title if gang else 'its owner'} and create it again.",
            )
        if shown and gang and gang.spec and workload and gang.spec.queue not in (shown.queue, "default"):
            summary = f"{job.title} names queue {gang.spec.queue}, but its PodGroup is still in {shown.queue}."
            yield summary, "Delete the PodGroup and its pods, so that they are made again."
        if workload and workload.unread_queue not in (None, "default") and gang and gang.spec:
            yield (
                f"{job.title} names queue {workload.unread_queue} where its controller does not look,"
                " so its PodGroup goes to queue default.",
                f"Put it in {_QUEUE_PLACES.get(workload.kind, _IN_THE_TEMPLATE)}.",
            )
        if workload and gang and gang.group and not group and self.scene.shows("podgroup", "complete"):
            if not gang.spec:
                yield f"The pods of {job.title} name PodGroup {gang.group}, which does not exist.", "Create it."
            elif workload.is_gang and workload.state != "manifest" and not job.pods:
                yield (
                    f"{job.title} has neither pods nor the PodGroup that its operator would make.",
                    "Check that the operator runs, with Volcano as its gang scheduler.",
                )


_IN_THE_TEMPLATE = "the pod template's annotation scheduling.volcano.sh/queue-name"
_QUEUE_PLACES = {
    **dict.fromkeys(("PyTorchJob", "TFJob", "MPIJob"), "spec.runPolicy.schedulingPolicy.queue"),
    **dict.fromkeys(("RayCluster", "RayJob"), "its label volcano.sh/queue-name"),
    "LeaderWorkerSet": "its annotation scheduling.volcano.sh/queue-name",
}


def _split_gang(job: Submission) -> Iterator[tuple[str, str]]:
    """Where the pods are shown in full, `partial-gang` judges them."""
    spec, statuses = job.derived.spec if job.derived else None, Counter(task.status for task in job.pods)
    is_unseen = job.workload and job.workload.spec.is_gang and not (job.group or any(task.spec for task in job.pods))
    if is_unseen and spec and statuses["Pending"] and 0 < statuses["Running"] < spec.min_member:
        yield (
            f"{job.title} runs {statuses['Running']} of the {spec.min_member} pods of its gang while others wait,"
            " so its operator may be making no PodGroup for it.",
            "Start the operator with Volcano as its gang scheduler, and submit the job again.",
        )


def _too_few_pods(job: Submission, spec: PodGroupSpec) -> Iterator[tuple[str, str]]:
    gang = job.derived
    if gang is None or (job.group and gang.spec is None):
        # A PodGroup that somebody wrote may gather the pods of several workloads.
        return
    ours = sum(each.replicas for each in gang.sets if each.spec.scheduler_name != KUBE_SCHEDULER)
    wants = f"The gang of {job.title} needs {counted(spec.min_member, 'pod')}"
    if gang.size < spec.min_member:
        yield (
            f"{wants}, and its manifest makes only {gang.size}.",
            f"Lower the minimum to {gang.size}, or add replicas.",
        )
    elif gang.first_size < spec.min_member:
        is_ordered = job.workload and job.workload.spec.is_ordered
        at_once = "set podManagementPolicy: Parallel" if is_ordered else "have all the pods created at once"
        yield (
            f"{wants}, but only {gang.first_size} can exist before the others run, so each waits for the other.",
            f"Lower the minimum to {gang.first_size}, or {at_once}.",
        )
    elif 0 < ours < spec.min_member:
        yield f"{wants}, and only {ours} have Volcano's schedulerName.", "Set schedulerName in every template."
