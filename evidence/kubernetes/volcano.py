"""Volcano's own kinds: PodGroup, Queue and Job."""

from lahar.domain.instants import Duration, parse_duration
from lahar.domain.resources import nonzero
from lahar.domain.specs import DEFAULT_QUEUE, VOLCANO, JobSpec, LifecyclePolicy, PodGroupSpec, QueueSpec, RoleSpec
from lahar.domain.statuses import JobStatus, PodGroupStatus, QueueStatus
from lahar.evidence.kubernetes.fields import (
    NOTHING,
    Json,
    Memo,
    boolean,
    entries,
    integer,
    mapping,
    optional_integer,
    resources,
    text,
    words,
)
from lahar.evidence.kubernetes.pod_specs import PREEMPTABLE, read_owner, read_pod_spec
from lahar.evidence.kubernetes.pod_states import read_condition

_SLA_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")


def read_group_spec(metadata: Json, spec: Json) -> PodGroupSpec:
    return _group_specs({"ownerReferences": metadata.get("ownerReferences")}, spec, _sla(metadata))


def _group_spec(metadata: Json, spec: Json, sla: Duration | None) -> PodGroupSpec:
    roles = {str(role): count for role, count in mapping(spec, "minTaskMember").items()}
    return PodGroupSpec(
        queue=text(spec, "queue", DEFAULT_QUEUE),
        min_member=_count(spec, "minMember"),
        min_task_member={role: _count(roles, role) for role in sorted(roles)},
        min_resources=None if spec.get("minResources") is None else resources(spec, "minResources"),
        priority_class=text(spec, "priorityClassName") or None,
        owner=read_owner(metadata, must_control=False),
        sla_waiting_time=sla,
        unmodelled=_used(spec, networkTopology="network topology", subGroupPolicy="subgroups"),
    )


def read_group_status(status: Json) -> PodGroupStatus | None:
    if not status:
        return None
    conditions = tuple(read_condition(entry) for entry in entries(status, "conditions"))
    return PodGroupStatus(
        phase=text(status, "phase") or None,
        conditions=conditions,
        running=integer(status, "running"),
        succeeded=integer(status, "succeeded"),
        failed=integer(status, "failed"),
    )


def _queue_spec(spec: Json) -> QueueSpec:
    return QueueSpec(
        weight=_count(spec, "weight") or 1,
        priority=integer(spec, "priority"),
        reclaimable=boolean(spec, "reclaimable", True),
        parent=text(spec, "parent") or None,
        capability=resources(spec, "capability"),
        guarantee=resources(mapping(spec, "guarantee"), "resource"),
        deserved=resources(spec, "deserved"),
        unmodelled=_used(spec, affinity="node groups"),
    )


def _queue_status(state: str, status: Json) -> QueueStatus:
    is_reported = status["allocated"] is not None
    return QueueStatus(state=state, allocated=nonzero(resources(status, "allocated")) if is_reported else None)


def read_queue_status(status: Json) -> QueueStatus:
    """The state is empty when the status has none, which leaves the queue's as it was."""
    return _queue_statuses(text(status, "state"), {"allocated": status.get("allocated")})


def read_job_spec(namespace: str, metadata: Json, spec: Json) -> JobSpec:
    """With the defaults that Volcano's admission webhook fills in."""
    marks = {
        field: own[PREEMPTABLE]
        for field in ("annotations", "labels")
        if PREEMPTABLE in (own := mapping(metadata, field))
    }
    return _job_specs(namespace, spec, _sla(metadata), marks)


def _job_spec(namespace: str, spec: Json, sla: Duration | None, marks: Json) -> JobSpec:
    scheduler = text(spec, "schedulerName", VOLCANO)
    roles = tuple(_role(namespace, index, task, scheduler, marks) for index, task in enumerate(entries(spec, "tasks")))
    return JobSpec(
        queue=text(spec, "queue", DEFAULT_QUEUE),
        min_available=_count(spec, "minAvailable") or sum(role.min_available for role in roles),
        min_success=optional_integer(spec, "minSuccess"),
        max_retry=_count(spec, "maxRetry") or 3,
        priority_class=text(spec, "priorityClassName") or None,
        scheduler_name=scheduler,
        roles=roles,
        policies=_policies(spec),
        sla_waiting_time=sla,
    )


def read_job_status(status: Json) -> JobStatus | None:
    phase = text(mapping(status, "state"), "phase")
    return _job_statuses(phase, integer(status, "retryCount")) if phase else None


def _role(namespace: str, index: int, task: Json, scheduler: str, marks: Json) -> RoleSpec:
    """`marks` are the job's own preemptable annotation and label, which its controller copies onto each pod."""
    template, replicas = mapping(task, "template"), _count(task, "replicas")
    own = mapping(template, "metadata")
    metadata = {**own, **{field: {**mapping(own, field), PREEMPTABLE: mark} for field, mark in marks.items()}}
    return RoleSpec(
        name=text(task, "name", f"default{index}"),
        replicas=replicas,
        min_available=replicas if task.get("minAvailable") is None else _count(task, "minAvailable"),
        template=read_pod_spec(namespace, metadata, mapping(template, "spec"), NOTHING, scheduler),
        policies=_policies(task),
        depends_on=words(mapping(task, "dependsOn"), "name"),
    )


def _policies(parent: Json) -> tuple[LifecyclePolicy, ...]:
    return tuple(
        LifecyclePolicy(
            action=text(policy, "action"),
            events=tuple(filter(None, (text(policy, "event"), *words(policy, "events")))),
            exit_code=optional_integer(policy, "exitCode"),
            timeout=parse_duration(timeout) if (timeout := text(policy, "timeout")) else None,
        )
        for policy in entries(parent, "policies")
    )


def _sla(metadata: Json) -> Duration | None:
    """As in Volcano, a value that is not a positive duration is ignored."""
    annotations = mapping(metadata, "annotations")
    for key in _SLA_KEYS:
        if key in annotations:
            try:
                return parse_duration(text(annotations, key)) or None
            except ValueError:
                continue
    return None


def _count(parent: Json, key: str) -> int:
    if not 0 <= (count := integer(parent, key)) < 2**31:
        raise ValueError(f"{key} must be between 0 and {2**31 - 1}")
    return count


def _used(spec: Json, **features: str) -> tuple[str, ...]:
    return tuple(feature for key, feature in features.items() if spec.get(key))


read_queue_spec = Memo(_queue_spec)
_group_specs = Memo(_group_spec)
_queue_statuses = Memo(_queue_status)
_job_specs = Memo(_job_spec)
_job_statuses = Memo(lambda phase, retries: JobStatus(phase=phase, retries=retries))
