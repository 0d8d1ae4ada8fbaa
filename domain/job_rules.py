"""What Volcano's job controller makes of a job: its PodGroup, its pods, its policies and its next phase."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lahar.domain.admission import admitted, priority_class
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Requirement, Selector
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.quotas import quota_names
from lahar.domain.resources import scaled, total
from lahar.domain.specs import JobSpec, LifecyclePolicy, Owner, PodGroupSpec, PodSpec, RoleSpec
from lahar.domain.storage import with_volumes_named
from lahar.domain.topology import PartitionPolicy, SubGroupPolicy
from lahar.domain.volumes import PodVolume

JOB_API_GROUP = "batch.volcano.sh"
PARTITION_LABEL = "volcano.sh/partition-id"
ACTIVE = ("Pending", "Running")
FINISHED = ("Completed", "Failed", "Terminated", "Aborted")
POLICY_EVENTS = ("*", "PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "JobUpdated", "Unknown")
POLICY_ACTIONS = (
    *("AbortJob", "TerminateJob", "CompleteJob", "ResumeJob"),
    *("RestartJob", "RestartTask", "RestartPod", "RestartPartition"),
)


def owning_job(name: str, spec: PodSpec | PodGroupSpec | None) -> str | None:
    """The namespace/name of the Volcano Job that made this pod or PodGroup."""
    owner = spec.owner if spec else None
    if owner and owner.kind == "Job" and owner.api_group == JOB_API_GROUP:
        return f"{namespace_of(name)}/{owner.name}"
    return None


def replicas(job: str, spec: JobSpec) -> Iterator[tuple[str, RoleSpec]]:
    """Each pod's name, with its role."""
    for role in spec.roles:
        for index in range(role.replicas):
            yield f"{job}-{role.name}-{index}", role


def group_spec(cluster: Cluster, job: Job, spec: JobSpec) -> PodGroupSpec:
    minimum = _min_resources(cluster, spec)
    return PodGroupSpec(
        queue=spec.queue,
        min_member=spec.min_available,
        min_task_member=dict(sorted((role.name, role.min_available) for role in spec.roles)),
        min_resources=minimum,
        min_quota=quota_names(minimum) if cluster.quotas else {},
        priority_class=spec.priority_class,
        owner=_as_owner(job),
        sla_waiting_time=spec.sla_waiting_time,
        network_topology=spec.network_topology,
        subgroups=tuple(_subgroups(role.name, role.partitions) for role in spec.roles if role.partitions),
        preemptable=spec.preemptable,
    )


def _subgroups(role: str, partitions: PartitionPolicy) -> SubGroupPolicy:
    return SubGroupPolicy(
        name=role,
        size=partitions.size,
        min_subgroups=partitions.min_partitions,
        selector=Selector(requirements=(Requirement(key="volcano.sh/task-spec", values=(role,)),)),
        match_label_keys=(PARTITION_LABEL,),
        network_topology=partitions.network_topology,
    )


def in_partition(template: PodSpec, role: RoleSpec, pod: str) -> PodSpec:
    """The spec of one of the role's `replicas`."""
    template = with_volumes_named(template, pod)
    if not role.partitions:
        return template
    partition = int(pod.rpartition("-")[2]) // max(role.partitions.size, 1)
    labels = {**template.labels, PARTITION_LABEL: str(partition)}
    return template.model_copy(update={"labels": dict(sorted(labels.items()))})


def pod_spec(cluster: Cluster, job: Job, spec: JobSpec, role: RoleSpec, group: str) -> PodSpec:
    stamped = {
        "group": group,
        "role": role.name,
        "queue": spec.queue,
        "owner": _as_owner(job),
        "volumes": (*role.template.volumes, *_job_volumes(job, spec)),
        "priority_class": role.template.priority_class or spec.priority_class,
        "labels": dict(
            sorted(
                {
                    **role.template.labels,
                    "volcano.sh/job-name": bare_name(job.name),
                    "volcano.sh/job-namespace": namespace_of(job.name),
                    "volcano.sh/queue-name": spec.queue,
                    "volcano.sh/task-spec": role.name,
                }.items()
            )
        ),
    }
    return admitted(cluster, role.template.model_copy(update=stamped))


def all_policies(spec: JobSpec) -> list[LifecyclePolicy]:
    return [*spec.policies, *(policy for role in spec.roles for policy in role.policies)]


def matching_policy(spec: JobSpec, role: str | None, event: str, exit_code: int | None) -> LifecyclePolicy | None:
    """The first of the role's policies, then of the job's, that names this event or exit code."""
    own = next((candidate.policies for candidate in spec.roles if candidate.name == role), ())
    for policy in (*own, *spec.policies):
        names_event = event in policy.events or "*" in policy.events
        if names_event and (event != "PodPending" or policy.timeout is not None):
            return policy
        if exit_code and policy.exit_code == exit_code:
            return policy
    return None


def next_phase(spec: JobSpec, phase: str, pods: Sequence[Task]) -> str:
    """Of a Pending or Running job."""
    counts = Counter(pod.phase for pod in pods if pod.releasing_since is None)
    wanted = sum(role.replicas for role in spec.roles)
    ended = counts["Succeeded"] + counts["Failed"]
    if phase == "Pending" and counts["Running"] + ended < spec.min_available:
        return "Pending"
    if not wanted:
        return "Running"
    if spec.min_success is not None and counts["Succeeded"] >= spec.min_success:
        return "Completed"
    if ended == wanted:
        return "Completed" if _has_enough_successes(spec, pods) else "Failed"
    return "Pending" if counts["Pending"] > wanted - spec.min_available else "Running"


def count_role(pods: Sequence[Task], role: str, *statuses: str) -> int:
    return sum(pod.status in statuses for pod in pods if pod.spec and pod.spec.role == role)


def _job_volumes(job: Job, spec: JobSpec) -> Iterator[PodVolume]:
    """The controller gives a random name to a claim that it makes. Here they are numbered."""
    for index, volume in enumerate(spec.volumes):
        yield volume.model_copy(update={"name": f"job-{index}", "claim": volume.claim or f"{job.name}-pvc-{index}"})


def _has_enough_successes(spec: JobSpec, pods: Sequence[Task]) -> bool:
    if _roles_count(spec) and any(count_role(pods, role.name, "Succeeded") < role.min_available for role in spec.roles):
        return False
    return sum(pod.phase == "Succeeded" for pod in pods) >= max(spec.min_available, spec.min_success or 0)


def _roles_count(spec: JobSpec) -> bool:
    return spec.min_available >= sum(role.min_available for role in spec.roles)


def _min_resources(cluster: Cluster, spec: JobSpec) -> dict[str, int]:
    """What `minAvailable` pods ask for, taken from the roles of highest priority."""
    roles = sorted(spec.roles, key=lambda role: -priority_class(cluster, role.template.priority_class).value)
    if _roles_count(spec):
        offers = [(role, role.min_available) for role in roles]
        offers += [(role, role.replicas - role.min_available) for role in roles]
    else:
        offers = [(role, role.replicas) for role in roles]
    left, parts = spec.min_available, []
    for role, count in offers:
        if (taken := min(left, count)) > 0:
            parts.append(scaled(role.template.request, taken))
            left -= taken
    return total(parts)


def _as_owner(job: Job) -> Owner:
    return Owner(kind="Job", name=bare_name(job.name), uid=job.uid, api_group=JOB_API_GROUP)
