"""Kubernetes' own workloads, and those of the Kubeflow, KubeRay, Spark and LeaderWorkerSet operators."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from lahar.domain.controllers import KUBE_SCHEDULER, TRAINER
from lahar.domain.quantities import parse_amount
from lahar.domain.resources import CPU, MEMORY
from lahar.domain.specs import VOLCANO, PodSpec
from lahar.domain.workloads import ReplicaSpec, WorkloadSpec
from lahar.evidence.kubernetes.fields import (
    NOTHING,
    Json,
    boolean,
    entries,
    lenient_integer,
    mapping,
    mappings,
    number,
    optional_integer,
    resources,
    text,
)
from lahar.evidence.kubernetes.pod_specs import read_deadline, read_pod_spec

_QUEUE = "scheduling.volcano.sh/queue-name"
_QUEUE_LABEL = "volcano.sh/queue-name"
_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_RAY_SUBMITTER = {"spec": {"containers": [{"resources": {"requests": {CPU: "500m", MEMORY: "200Mi"}}}]}}
_JAVA_SIZE = re.compile(r"(\d{1,9}) ?([kmgt]?)i?b?", re.IGNORECASE)
_MIB = 2**20

_Fields: TypeAlias = dict[str, Any]


class ShownWorkload(NamedTuple):
    name: str
    spec: WorkloadSpec


class _Manifest(NamedTuple):
    namespace: str
    api_version: str
    metadata: Json
    spec: Json


def is_workload(manifest: Json) -> bool:
    kind, api_version = manifest.get("kind"), manifest.get("apiVersion")
    if not (isinstance(kind, str) and kind in _READERS):
        return False
    return not api_version or str(api_version).rpartition("/")[0] in _READERS[kind][0]


def read_workload(manifest: Json) -> ShownWorkload | None:
    """None for another kind, and for an excerpt that shows no pod template. Raises ValueError."""
    if not is_workload(manifest):
        return None
    kind, metadata, spec = text(manifest, "kind"), mapping(manifest, "metadata"), mapping(manifest, "spec")
    if not (bare := text(metadata, "name") or text(metadata, "generateName").rstrip("-")):
        raise ValueError(f"{kind}: metadata.name is missing")
    namespace = text(metadata, "namespace") or "default"
    name = bare if kind == "ClusterTrainingRuntime" else f"{namespace}/{bare}"
    try:
        fields = _READERS[kind][1](_Manifest(namespace, text(manifest, "apiVersion"), metadata, spec))
        state = _state(metadata, spec, mapping(manifest, "status"))
    except ValueError as error:
        raise ValueError(f"{kind} {name}: {error}") from None
    if not fields["roles"]:
        return None
    fields["deadline"] = read_deadline(spec) or read_deadline(mapping(spec, "runPolicy"))
    return ShownWorkload(name, WorkloadSpec(**{"kind": kind.removeprefix("Cluster"), "state": state, **fields}))


def _state(metadata: Json, spec: Json, status: Json) -> str:
    if boolean(spec, "suspend") or boolean(mapping(spec, "runPolicy"), "suspend"):
        return "suspended"
    said = {text(each, "type").lower() for each in entries(status, "conditions") if text(each, "status") == "True"}
    said |= {text(status, key).lower() for key in ("state", "jobDeploymentStatus")}
    said.add(text(mapping(status, "applicationState"), "state").lower())
    if said & {"complete", "completed", "succeeded", "failed"}:
        return "finished"
    if said & {"running", "ready"} or status.get("readyReplicas") or status.get("ready"):
        return "running"
    return "applied" if status or metadata.get("uid") else "manifest"


def _count(parent: Json, key: str, default: int = 1) -> int:
    count = optional_integer(parent, key)
    if count is not None and not 0 <= count < 2**31:
        raise ValueError(f"{key} must be between 0 and {2**31 - 1}")
    return default if count is None else count


def _pod(shown: _Manifest, template: Json, scheduler: str = KUBE_SCHEDULER, *, is_forced: bool = False) -> PodSpec:
    spec = {**mapping(template, "spec"), **({"schedulerName": scheduler} if is_forced else {})}
    return read_pod_spec(shown.namespace, mapping(template, "metadata"), spec, NOTHING, scheduler)


def _has_containers(template: Json) -> bool:
    return bool(mapping(template, "spec").get("containers"))


def _annotation(metadata: Json, key: str) -> str | None:
    return text(mapping(metadata, "annotations"), key) or None


def _queues(read: str | None, *places: Json) -> _Fields:
    """The queue that the controller reads, or else one that these metadata name in some other way."""
    marks = (mapping(place, field) for place in places for field in ("annotations", "labels"))
    named = next((queue for each in marks for key in (_QUEUE, _QUEUE_LABEL) if (queue := text(each, key))), None)
    return {"queue": read, "unread_queue": None if read else named}


def _plain(shown: _Manifest, replicas: int) -> _Fields:
    template = mapping(shown.spec, "template")
    own = mapping(template, "metadata")
    minimum = lenient_integer(mapping(shown.metadata, "annotations"), _MIN_MEMBER)
    return {
        "roles": (ReplicaSpec(name="", replicas=replicas, template=_pod(shown, template)),) * _has_containers(template),
        "min_member": minimum if minimum is not None and 0 <= minimum < 2**31 else None,
        "is_gang": False,
        **_queues(_annotation(own, _QUEUE), own, shown.metadata),
    }


def _replicated(shown: _Manifest) -> _Fields:
    return _plain(shown, _count(shown.spec, "replicas"))


def _stateful_set(shown: _Manifest) -> _Fields:
    return {**_replicated(shown), "is_ordered": text(shown.spec, "podManagementPolicy") != "Parallel"}


def _batch_job(shown: _Manifest) -> _Fields:
    return _plain(shown, min(_count(shown.spec, "parallelism"), _count(shown.spec, "completions", 2**31)))


def _kubeflow(shown: _Manifest) -> _Fields:
    """MPIJobs of v2beta1 have an operator of their own. The rest are the Training Operator's."""
    spec, is_mpi_operator = shown.spec, "/v2" in shown.api_version
    replicas = mappings(spec, next((key for key in spec if str(key).endswith("ReplicaSpecs")), ""))
    policy = mapping(mapping(spec, "runPolicy"), "schedulingPolicy")
    waits = text(spec, "launcherCreationPolicy") == "WaitForWorkersReady"
    roles = tuple(
        ReplicaSpec(
            name=name.lower(),
            replicas=_count(each, "replicas"),
            template=_pod(shown, template, VOLCANO, is_forced=is_mpi_operator),
            comes_later=waits and name == "Launcher",
        )
        for name, each in sorted(replicas.items())
        if _has_containers(template := mapping(each, "template"))
    )
    classes = (role.template.priority_class for role in roles if is_mpi_operator)
    queue = text(policy, "queue") or (_annotation(shown.metadata, _QUEUE) if is_mpi_operator else None)
    return {
        "roles": roles,
        "priority_class": text(policy, "priorityClass") or next(filter(None, classes), None),
        "min_member": None if policy.get("minAvailable") is None else _count(policy, "minAvailable"),
        "min_resources": resources(policy, "minResources") or None,
        "awaits_admission": not is_mpi_operator,
        **_queues(queue, shown.metadata),
    }


def _train_job(shown: _Manifest) -> _Fields:
    trainer, runtime = mapping(shown.spec, "trainer"), text(mapping(shown.spec, "runtimeRef"), "name")
    template = _pod(shown, {"spec": {"containers": [{"resources": mapping(trainer, "resourcesPerNode")}]}}, VOLCANO)
    patches = (mapping(each, "trainingRuntimeSpec") for each in entries(shown.spec, "runtimePatches"))
    places = (shown.spec, *(mapping(mapping(each, "template"), "metadata") for each in patches))
    return {
        "roles": (ReplicaSpec(name=TRAINER, replicas=_count(trainer, "numNodes", 0), template=template),),
        "runtime": runtime or None,
        "queue": next(filter(None, (_annotation(place, _QUEUE) for place in reversed(places))), None),
    }


def _training_runtime(shown: _Manifest) -> _Fields:
    job_set, is_gang = mapping(shown.spec, "template"), "volcano" in mapping(shown.spec, "podGroupPolicy")
    roles = []
    for each in entries(mapping(job_set, "spec"), "replicatedJobs"):
        name, job = text(each, "name"), mapping(mapping(each, "template"), "spec")
        nodes = _count(mapping(shown.spec, "mlPolicy"), "numNodes")
        role = ReplicaSpec(
            name=name,
            replicas=nodes if name == TRAINER else _count(each, "replicas") * _count(job, "parallelism"),
            template=_pod(shown, mapping(job, "template"), VOLCANO if is_gang else KUBE_SCHEDULER),
            comes_later=bool(each.get("dependsOn")),
        )
        roles.append(role)
    return {
        "roles": tuple(roles),
        "queue": _annotation(mapping(job_set, "metadata"), _QUEUE),
        "priority_class": next(filter(None, (role.template.priority_class for role in reversed(roles))), None),
        "is_gang": is_gang,
    }


def _ray_cluster(shown: _Manifest) -> _Fields:
    head, marks = mapping(mapping(shown.spec, "headGroupSpec"), "template"), mapping(shown.metadata, "labels")
    roles = [ReplicaSpec(name="head", replicas=1, template=_pod(shown, head, VOLCANO, is_forced=True))]
    for group in entries(shown.spec, "workerGroupSpecs"):
        least, hosts = _count(group, "minReplicas", 0), _count(group, "numOfHosts") * (not boolean(group, "suspend"))
        role = ReplicaSpec(
            name=f"{text(group, 'groupName')}-worker".lstrip("-"),
            replicas=hosts * max(min(_count(group, "replicas", 0), _count(group, "maxReplicas", 2**31)), least),
            template=_pod(shown, mapping(group, "template"), VOLCANO, is_forced=True),
            min_replicas=hosts * least if boolean(shown.spec, "enableInTreeAutoscaling") else None,
        )
        roles.append(role)
    return {
        "roles": tuple(roles) if _has_containers(head) else (),
        "priority_class": text(marks, "ray.io/priority-class-name") or None,
        **_queues(text(marks, _QUEUE_LABEL) or None, shown.metadata),
    }


def _ray_job(shown: _Manifest) -> _Fields:
    fields = _ray_cluster(shown._replace(spec=mapping(shown.spec, "rayClusterSpec")))
    if fields["roles"] and text(shown.spec, "submissionMode", "K8sJobMode") in ("K8sJobMode", "SidecarMode"):
        template = _pod(shown, mapping(shown.spec, "submitterPodTemplate") or _RAY_SUBMITTER, VOLCANO, is_forced=True)
        fields["roles"] += (ReplicaSpec(name="submitter", replicas=1, template=template, comes_later=True),)
    return fields


def _spark(shown: _Manifest) -> _Fields:
    spec, options = shown.spec, mapping(shown.spec, "batchSchedulerOptions")
    dynamic, has_driver = mapping(spec, "dynamicAllocation"), text(spec, "mode", "cluster") != "client"
    executors = _count(mapping(spec, "executor"), "instances", 0 if boolean(dynamic, "enabled") else 2)
    if boolean(dynamic, "enabled"):
        executors = max(executors, _count(dynamic, "initialExecutors", 0), _count(dynamic, "minExecutors", 0))
    driver = _spark_role(shown, "driver", mapping(spec, "driver"), 1, comes_later=False)
    executor = _spark_role(shown, "exec", mapping(spec, "executor"), executors, comes_later=has_driver)
    return {
        "roles": () if not spec.get("driver") else (driver, executor) if has_driver else (executor,),
        "queue": text(options, "queue") or None,
        "priority_class": text(options, "priorityClassName") or None,
        "min_resources": resources(options, "resources") or None,
    }


def _spark_role(shown: _Manifest, name: str, role: Json, replicas: int, *, comes_later: bool) -> ReplicaSpec:
    """Spark reads sizes as Java does. For the PodGroup, its operator reads them as quantities, and leaves out GPUs."""
    cores = role.get("coreRequest") or role.get("cores") or 1
    heap = _java_bytes(text(role, "memory", "1g"))
    default = "0.4" if text(shown.spec, "type") in ("Python", "R") else "0.1"
    factor = min(number(text(shown.spec, "memoryOverheadFactor", default)), 100)
    overhead = max(int(heap / _MIB * factor), 384) * _MIB
    requests = {CPU: cores, MEMORY: heap + (_java_bytes(text(role, "memoryOverhead", "0")) or overhead)}
    if gpu := mapping(role, "gpu"):
        requests[text(gpu, "name")] = _count(gpu, "quantity")
    counted = {CPU: parse_amount(CPU, cores), MEMORY: 0}
    for key in ("memory", "memoryOverhead"):
        with suppress(ValueError):
            counted[MEMORY] += parse_amount(MEMORY, text(role, key, "0"))
    placement = {key: role.get(key) or shown.spec.get(key) for key in ("nodeSelector", "tolerations", "affinity")}
    spec = {"containers": [{"resources": {"requests": requests}}], **placement}
    scheduler = text(shown.spec, "batchScheduler") or text(role, "schedulerName", KUBE_SCHEDULER)
    template = _pod(shown, {"spec": {**spec, "priorityClassName": role.get("priorityClassName")}}, scheduler)
    return ReplicaSpec(name=name, replicas=replicas, template=template, counted=counted, comes_later=comes_later)


def _java_bytes(size: str) -> int:
    if not (found := _JAVA_SIZE.fullmatch(size)):
        raise ValueError(f"{size[:40]!r} is not a size such as 512m or 4g")
    return int(found[1]) << 10 * (" kmgt".index(found[2].lower() or "m"))


def _leader_worker_set(shown: _Manifest) -> _Fields:
    templates = mapping(shown.spec, "leaderWorkerTemplate")
    worker = mapping(templates, "workerTemplate")
    roles = (
        ReplicaSpec(name="leader", replicas=1, template=_pod(shown, mapping(templates, "leaderTemplate") or worker)),
        ReplicaSpec(
            name="worker",
            replicas=max(_count(templates, "size") - 1, 0),
            template=_pod(shown, worker),
            comes_later=text(shown.spec, "startupPolicy") == "LeaderReady",
        ),
    )
    return {
        "roles": roles if _has_containers(worker) else (),
        "groups": _count(shown.spec, "replicas"),
        **_queues(_annotation(shown.metadata, _QUEUE), shown.metadata),
    }


_READERS: dict[str, tuple[tuple[str, ...], Callable[[_Manifest], _Fields]]] = {
    "Deployment": (("apps",), _replicated),
    "StatefulSet": (("apps",), _stateful_set),
    "Job": (("batch",), _batch_job),
    "PyTorchJob": (("kubeflow.org",), _kubeflow),
    "TFJob": (("kubeflow.org",), _kubeflow),
    "MPIJob": (("kubeflow.org",), _kubeflow),
    "TrainJob": (("trainer.kubeflow.org",), _train_job),
    "TrainingRuntime": (("trainer.kubeflow.org",), _training_runtime),
    "ClusterTrainingRuntime": (("trainer.kubeflow.org",), _training_runtime),
    "RayCluster": (("ray.io",), _ray_cluster),
    "RayJob": (("ray.io",), _ray_job),
    "SparkApplication": (("sparkoperator.k8s.io",), _spark),
    "LeaderWorkerSet": (("leaderworkerset.x-k8s.io",), _leader_worker_set),
}
"""With the API groups of each kind."""
