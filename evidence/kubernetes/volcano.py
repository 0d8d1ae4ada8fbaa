"""Volcano's own kinds: PodGroup, Queue and Job."""

from lahar.domain.instants import Duration, parse_duration
from lahar.domain.quantities import is_quota_name
from lahar.domain.resources import nonzero
from lahar.domain.specs import (
    DEFAULT_QUEUE,
    VOLCANO,
    JobSpec,
    LifecyclePolicy,
    NodeGroups,
    PodGroupSpec,
    QueueAffinity,
    QueueSpec,
    RoleSpec,
)
from lahar.domain.statuses import JobStatus, PodGroupStatus, QueueStatus
from lahar.evidence.kubernetes import storage, topology
from lahar.evidence.kubernetes.constraints import PREFERRED, REQUIRED
from lahar.evidence.kubernetes.fields import (
    GO_TRUE,
    NOTHING,
    Json,
    Memo,
    amounts,
    boolean,
    choice,
    entries,
    integer,
    mapping,
    number,
    optional_integer,
    resources,
    text,
    words,
)
from lahar.evidence.kubernetes.metadata import read_owner
from lahar.evidence.kubernetes.pod_specs import PREEMPTABLE, read_pod_spec
from lahar.evidence.kubernetes.pod_states import read_condition

ALLOCATED_HYPERNODE = "volcano.sh/job-allocated-hypernode"
HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"

_SLA_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")


def read_group_spec(metadata: Json, spec: Json) -> PodGroupSpec:
    owners = {"ownerReferences": metadata.get("ownerReferences")}
    hypernode = text(mapping(metadata, "annotations"), ALLOCATED_HYPERNODE)
    return _group_specs(owners, spec, _sla(metadata), _preemptable_marks(metadata), hypernode)


def _group_spec(metadata: Json, spec: Json, sla: Duration | None, marks: Json, hypernode: str) -> PodGroupSpec:
    roles = {str(role): count for role, count in mapping(spec, "minTaskMember").items()}
    return PodGroupSpec(
        queue=text(spec, "queue", DEFAULT_QUEUE),
        min_member=_count(spec, "minMember"),
        min_task_member={role: _count(roles, role) for role in sorted(roles)},
        min_resources=None if spec.get("minResources") is None else resources(spec, "minResources"),
        priority_class=text(spec, "priorityClassName") or None,
        owner=read_owner(metadata, must_control=False),
        sla_waiting_time=sla,
        min_quota={name: amount for name, amount in amounts(spec, "minResources").items() if is_quota_name(name)},
        network_topology=topology.read_network_topology(spec),
        subgroups=topology.read_subgroups(spec),
        allocated_hypernode=hypernode or None,
        preemptable=_is_preemptable(marks),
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


def read_queue_spec(metadata: Json, spec: Json) -> QueueSpec:
    annotations = mapping(metadata, "annotations")
    return _queue_specs(spec, text(annotations, HIERARCHY), text(annotations, HIERARCHY_WEIGHTS))


def _queue_spec(spec: Json, hierarchy: str, weights: str) -> QueueSpec:
    return QueueSpec(
        weight=_count(spec, "weight") or 1,
        priority=integer(spec, "priority"),
        reclaimable=boolean(spec, "reclaimable", True),
        parent=text(spec, "parent") or None,
        capability=resources(spec, "capability"),
        guarantee=resources(mapping(spec, "guarantee"), "resource"),
        deserved=resources(spec, "deserved"),
        node_groups=None if spec.get("affinity") is None else _queue_affinity(mapping(spec, "affinity")),
        hierarchy=tuple(hierarchy.split("/")) if hierarchy else (),
        hierarchy_weights=tuple(map(number, weights.split("/"))) if weights else (),
        is_fifo=choice(spec, "dequeueStrategy", "traverse", "fifo") == "fifo",
    )


def _queue_affinity(affinity: Json) -> QueueAffinity:
    def groups(key: str) -> NodeGroups | None:
        if affinity.get(key) is None:
            return None
        rule = mapping(affinity, key)
        return NodeGroups(required=words(rule, REQUIRED), preferred=words(rule, PREFERRED))

    return QueueAffinity(affinity=groups("nodeGroupAffinity"), anti_affinity=groups("nodeGroupAntiAffinity"))


def _queue_status(state: str, status: Json) -> QueueStatus:
    is_reported = status["allocated"] is not None
    return QueueStatus(state=state, allocated=nonzero(resources(status, "allocated")) if is_reported else None)


def read_queue_status(status: Json) -> QueueStatus:
    """The state is empty when the status has none, which leaves the queue's as it was."""
    return _queue_statuses(text(status, "state"), {"allocated": status.get("allocated")})


def read_job_spec(namespace: str, metadata: Json, spec: Json) -> JobSpec:
    """With the defaults that Volcano's admission webhook fills in."""
    return _job_specs(namespace, spec, _sla(metadata), _preemptable_marks(metadata))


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
        network_topology=topology.read_network_topology(spec),
        volumes=storage.read_job_volumes(namespace, spec),
        preemptable=_is_preemptable(marks),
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
        partitions=topology.read_partitions(task),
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


def _preemptable_marks(metadata: Json) -> Json:
    """The annotation first, since it wins over the label."""
    return {
        field: own[PREEMPTABLE]
        for field in ("annotations", "labels")
        if PREEMPTABLE in (own := mapping(metadata, field))
    }


def _is_preemptable(marks: Json) -> bool:
    return next((text(marks, field) in GO_TRUE for field in marks), True)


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


_queue_specs = Memo(_queue_spec)
_group_specs = Memo(_group_spec)
_queue_statuses = Memo(_queue_status)
_job_specs = Memo(_job_spec)
_job_statuses = Memo(lambda phase, retries: JobStatus(phase=phase, retries=retries))
