"""The fields of the kinds that are linted, with the release of Volcano that brought each."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from lahar.domain.job_rules import POLICY_ACTIONS, POLICY_EVENTS


class Leaf(Enum):
    ANY = auto()
    TEXT = auto()
    SWITCH = auto()
    TEXTS = auto()
    """A mapping of any keys to text, such as labels."""
    RESOURCES = auto()


class Since(NamedTuple):
    release: str
    schema: Any


ANY, TEXT, SWITCH, TEXTS, RESOURCES = Leaf
COUNT, POSITIVE = range(2**31), range(1, 2**31)
"""A schema is a Leaf, a range, a frozenset of words, a list of one schema, a dict of fields, or one of them Since."""

WORDS_SINCE = {"PodPending": "1.11", "RestartPod": "1.11", "RestartTask": "1.11", "RestartPartition": "1.14"}

OTHER_NAMES = {
    "minMember": "minAvailable",
    "minAvailable": "minMember",
    "queueName": "queue",
    "priorityClassName": "priorityClass",
    "priorityClass": "priorityClassName",
    "capacity": "capability",
    "priority": "value",
}
"""What another kind calls a field, with what this one may call it."""


def _fields(unchecked: str = "", **checked: Any) -> dict[str, Any]:
    return {**dict.fromkeys(unchecked.split(), ANY), **checked}


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _object(**fields: Any) -> dict[str, Any]:
    return _fields("apiVersion kind status", metadata=_METADATA, **fields)


_METADATA = _fields(
    "creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation managedFields"
    " ownerReferences resourceVersion selfLink uid clusterName",
    name=TEXT,
    namespace=TEXT,
    labels=TEXTS,
    annotations=TEXTS,
)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_PREEMPTION = _words("Never PreemptLowerPriority")
_EXPRESSIONS = [_fields("key", operator=_words("In NotIn Exists DoesNotExist Gt Lt"), values=[TEXT])]
_SELECTOR = _fields(matchLabels=TEXTS, matchExpressions=_EXPRESSIONS)
_NODE_TERM = _fields(matchExpressions=_EXPRESSIONS, matchFields=_EXPRESSIONS)
_POD_TERM = _fields(
    "matchLabelKeys mismatchLabelKeys namespaces topologyKey", labelSelector=_SELECTOR, namespaceSelector=_SELECTOR
)
_POD_AFFINITY = {_REQUIRED: [_POD_TERM], _PREFERRED: [_fields("weight", podAffinityTerm=_POD_TERM)]}
_NODE_AFFINITY = {
    _REQUIRED: _fields(nodeSelectorTerms=[_NODE_TERM]),
    _PREFERRED: [_fields("weight", preference=_NODE_TERM)],
}
_REQUIREMENTS = _fields("claims", requests=RESOURCES, limits=RESOURCES)
_CONTAINER = _fields(
    "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe resizePolicy"
    " restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath"
    " terminationMessagePolicy tty volumeDevices volumeMounts workingDir",
    resources=_REQUIREMENTS,
)
_TOLERATION = _fields("key operator value tolerationSeconds", effect=_words("NoSchedule PreferNoSchedule NoExecute"))
_SPREAD = _fields(
    "matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy topologyKey",
    labelSelector=_SELECTOR,
    whenUnsatisfiable=_words("DoNotSchedule ScheduleAnyway"),
)
_POD_SPEC = _fields(
    "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers"
    " evictionResponders hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride imagePullSecrets"
    " nodeName os priority readinessGates resourceClaims restartPolicy runtimeClassName schedulingGates"
    " schedulingGroup securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace"
    " subdomain terminationGracePeriodSeconds volumes workloadRef",
    affinity=_fields(nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    containers=[_CONTAINER],
    initContainers=[_CONTAINER],
    nodeSelector=TEXTS,
    overhead=RESOURCES,
    preemptionPolicy=_PREEMPTION,
    priorityClassName=TEXT,
    resources=_REQUIREMENTS,
    schedulerName=TEXT,
    tolerations=[_TOLERATION],
    topologySpreadConstraints=[_SPREAD],
)
POD_TEMPLATE = _fields(metadata=_METADATA, spec=_POD_SPEC)

_TOPOLOGY = Since(
    "1.12", _fields(mode=_words("hard soft"), highestTierAllowed=COUNT, highestTierName=Since("1.14", TEXT))
)
_EVENT = frozenset(POLICY_EVENTS)
_POLICY = _fields("exitCode", action=frozenset(POLICY_ACTIONS), event=_EVENT, events=[_EVENT], timeout=TEXT)
_PARTITIONS = _fields(totalPartitions=POSITIVE, partitionSize=POSITIVE, minPartitions=COUNT, networkTopology=_TOPOLOGY)
_TASK = _fields(
    name=TEXT,
    replicas=COUNT,
    minAvailable=COUNT,
    maxRetry=COUNT,
    template=POD_TEMPLATE,
    policies=[_POLICY],
    dependsOn=_fields("iteration", name=[TEXT]),
    topologyPolicy=_words("none best-effort restricted single-numa-node"),
    partitionPolicy=Since("1.14", _PARTITIONS),
)
_JOB_SPEC = _fields(
    "runningEstimate",
    queue=TEXT,
    schedulerName=TEXT,
    priorityClassName=TEXT,
    minAvailable=COUNT,
    minSuccess=POSITIVE,
    maxRetry=COUNT,
    ttlSecondsAfterFinished=COUNT,
    tasks=[_TASK],
    policies=[_POLICY],
    plugins=_fields("ssh env svc tensorflow mpi pytorch", hcclrank=Since("1.12", ANY), ray=Since("1.13", ANY)),
    volumes=[_fields("mountPath volumeClaim volumeClaimName")],
    networkTopology=_TOPOLOGY,
)
_SUBGROUP = _fields(
    "name matchLabelKeys",
    labelSelector=_SELECTOR,
    subGroupSize=POSITIVE,
    minSubGroups=COUNT,
    networkTopology=_TOPOLOGY,
)
_GROUP_SPEC = _fields(
    "minTaskMember",
    queue=TEXT,
    priorityClassName=TEXT,
    minMember=COUNT,
    minResources=RESOURCES,
    networkTopology=_TOPOLOGY,
    subGroupPolicy=Since("1.14", [_SUBGROUP]),
)
_NODE_GROUPS = {_REQUIRED: [TEXT], _PREFERRED: [TEXT]}
_QUEUE_SPEC = _fields(
    "type extendClusters",
    weight=range(1, 65536),
    reclaimable=SWITCH,
    capability=RESOURCES,
    guarantee=_fields(resource=RESOURCES),
    deserved=Since("1.9", RESOURCES),
    parent=Since("1.9", TEXT),
    priority=Since("1.10", COUNT),
    affinity=_fields(nodeGroupAffinity=_NODE_GROUPS, nodeGroupAntiAffinity=_NODE_GROUPS),
    dequeueStrategy=Since("1.14", _words("fifo traverse")),
)
_REPLICATED = "minReadySeconds revisionHistoryLimit replicas selector"

SCHEMAS: Mapping[tuple[str, str], dict[str, Any]] = {
    ("scheduling.volcano.sh/v1beta1", "Queue"): _object(spec=_QUEUE_SPEC),
    ("scheduling.volcano.sh/v1beta1", "PodGroup"): _object(spec=_GROUP_SPEC),
    ("batch.volcano.sh/v1alpha1", "Job"): _object(spec=_JOB_SPEC),
    ("batch.volcano.sh/v1alpha1", "CronJob"): _object(
        spec=_fields(
            "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds successfulJobsHistoryLimit"
            " suspend timeZone",
            jobTemplate=_fields(metadata=_METADATA, spec=_JOB_SPEC),
        )
    ),
    ("scheduling.k8s.io/v1", "PriorityClass"): _object(
        description=ANY, value=range(-(2**31), 2**31), globalDefault=SWITCH, preemptionPolicy=_PREEMPTION
    ),
    ("v1", "Pod"): _object(spec=_POD_SPEC),
    ("apps/v1", "Deployment"): _object(
        spec=_fields(f"{_REPLICATED} paused progressDeadlineSeconds strategy", template=POD_TEMPLATE)
    ),
    ("apps/v1", "StatefulSet"): _object(
        spec=_fields(
            f"{_REPLICATED} ordinals persistentVolumeClaimRetentionPolicy podManagementPolicy serviceName"
            " updateStrategy volumeClaimTemplates",
            template=POD_TEMPLATE,
        )
    ),
    ("batch/v1", "Job"): _object(
        spec=_fields(
            "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy"
            " manualSelector maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy scheduling selector"
            " successPolicy suspend ttlSecondsAfterFinished",
            template=POD_TEMPLATE,
        )
    ),
}
"""By apiVersion and kind."""

PARTS: Mapping[str, dict[str, Any]] = {
    "schedulingPolicy": _fields(
        "scheduleTimeoutSeconds", minAvailable=COUNT, minResources=RESOURCES, priorityClass=TEXT, queue=TEXT
    ),
    "batchSchedulerOptions": _fields(queue=TEXT, priorityClassName=TEXT, resources=RESOURCES),
    "resourcesPerNode": _REQUIREMENTS,
}
"""In an operator's kind, only these fields and the pod templates are checked."""

MARKS = (
    "scheduling.volcano.sh/queue-name",
    "scheduling.volcano.sh/group-min-member",
    "scheduling.volcano.sh/group-name",
    "scheduling.k8s.io/group-name",
    "volcano.sh/queue-name",
    "volcano.sh/preemptable",
    "volcano.sh/task-priority",
    "volcano.sh/sla-waiting-time",
    "volcano.sh/hierarchy",
    "volcano.sh/hierarchy-weights",
)
"""The annotations and labels whose misspelling is looked for."""
