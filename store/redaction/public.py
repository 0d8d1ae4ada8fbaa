"""What a redacted log may show: words that Kubernetes, Volcano or Lahar chose, and that say nothing of a cluster."""

import re

from lahar.domain.policy import ACTIONS

_LABELS = (
    r"kubernetes\.io/(?:hostname|metadata\.name|os|arch)|topology\.kubernetes\.io/(?:zone|region)"
    r"|node\.kubernetes\.io/(?:not-ready|unreachable|unschedulable|(?:memory|disk|pid)-pressure)"
    r"|volcano\.sh/(?:job-name|job-namespace|queue-name|task-spec|task-index|preemptable)|metadata\.name"
    r"|scheduling\.volcano\.sh/queue-allocation-gate|kubernetes\.io/no-provisioner|nvidia\.com/gpu\.product"
    r"|volcano\.sh/(?:partition-id|nodegroup-name|oversubscription)|failure-domain\.beta\.kubernetes\.io/(?:zone|region)"
)
_STORAGE = (
    r"kubernetes\.io/(?:aws-ebs|azure-disk|azure-file|cinder|gce-pd|portworx-volume|vsphere-volume)"
    r"|rancher\.io/local-path|hostpath\.csi\.k8s\.io"
)
_QUOTAS = (
    r"count/pods|persistentvolumeclaims|PriorityClass|(?:Not)?(?:BestEffort|Terminating)|CrossNamespacePodAffinity"
)
_RESOURCES = (
    r"cpu|memory|pods|ephemeral-storage|storage|hugepages-\d+[KMG]i|nvidia\.com/(?:gpu|mig-\dg\.\d+gb)|amd\.com/gpu"
    r"|google\.com/tpu|volcano\.sh/v?gpu-(?:number|memory|memory-percentage|cores)"
    r"|nvidia\.com/gpu(?:mem|mem-percentage|cores)|huawei\.com/Ascend\d{3}[A-Z]?\d?(?:-memory|-core)?"
)
_STATES = (
    "Pending|Inqueue|Running|Succeeded|Failed|Unknown|Completed|Completing|Aborting|Aborted|Restarting|Terminating"
    "|Terminated|Open|Closing|Closed|True|False|Normal|Warning|Scheduled|PodScheduled|Unschedulable|Schedulable"
)
_REASONS = (
    "Evict|Evicted|FailedScheduling|NotEnoughResources|NotEnoughTasks|SchedulingGated|SchedulerError|Error|OOMKilled"
    "|DeadlineExceeded|UnexpectedAdmissionError|PreemptionByScheduler|DeletionByTaintManager|DeletionByPodGC"
    "|EvictionByEvictionAPI|TerminationByKubelet|Preempted|tasks in gang are ready to be scheduled"
)
_SETTINGS = (
    r"NoSchedule|PreferNoSchedule|NoExecute|Equal|Exists|TCP|UDP|SCTP|0\.0\.0\.0|Job|ReplicaSet|StatefulSet|DaemonSet"
    r"|(?:PyTorch|TF|MPI)Job|batch\.volcano\.sh|(?:Abort|Restart|Terminate|Complete|Resume|Sync)(?:Job|Task|Pod)"
    r"|Pod(?:Failed|Evicted|Pending|Running)|Task(?:Completed|Failed)|OutOfSync|CommandIssued|JobUpdated|\*"
    "|(?:Least|Most)Allocated|hami-core|mig|mps|NVIDIA|true|false"
)

WHOLE = re.compile(
    "|".join(
        (
            "",
            _LABELS,
            _STORAGE,
            _QUOTAS,
            _STATES,
            _REASONS,
            _SETTINGS,
            rf"(?:OutOf|requests\.|limits\.)?(?:{_RESOURCES})",
        )
    )
)
"""Values that are kept as they are."""

PARTS = (
    r"(?<![^/])(?:default|root|kube-system|volcano|default-scheduler|system-(?:cluster|node)-critical)(?![^/])"
    r"|(?<![^/])podgroup(?=-)|^OutOf|(?<![^-\s])NVIDIA(?![^-\s])"
    r"|^attachable-volumes-|(?<![^.])deviceclass(?=/)|^hugepages-|^volcano\.sh/v?gpu-|^node(?:-role)?\.kubernetes\.io/"
)
"""Parts of a name that the scheduler or a rule looks for."""

ROLES = re.compile(
    r"(?<![a-z0-9])(system:(?:serviceaccount:|node:)?|volcano|scheduler|controllers?|garbage-collector|kubelet)"
    r"(?:(?<=:)|(?![a-z0-9]))"
)
"""Parts of a user's name that say which component it is."""

PHRASES = re.compile(
    r"(tasks in gang unschedulable|pod group is (?:not )?ready|minAvailable(?: is satisfied)?|Origin reason is"
    r"|can possibly be assigned to|once resource is released|(?:all )?nodes are (?:un)?available"
    r"|node\(s\) resource fit failed|Insufficient|queue resource quota insufficient|resource in cluster is overused"
    rf"|Successfully assigned|Pod is evicted, because of (?:{'|'.join(ACTIONS)})\b|Operation cannot be fulfilled on"
    r"|(?:podgroups|queues)\.scheduling\.volcano\.sh|the object has been modified|Precondition failed|not found"
    r"|UID in (?:precondition|object meta)|StorageError|Observed a panic|runtime error|nil pointer dereference"
    r"|Volume(?:Binding|Zone|Restrictions)|NodeVolumeLimits|node\(s\)|preemption:"
    r"|taint\(s\)|didn't match(?: Pod's| pod)?|affinity(?:/selector| rules)"
    rf"|\b(?:Pod|Bound|Binding|Allocated|Pipelined|Releasing|Undetermined|{_STATES})\b)"
)
"""Parts of the messages of Volcano and the API server."""

ACTION_ARGUMENTS = (
    "enableTopologyAwarePreemption",
    "minCandidateNodesPercentage",
    "minCandidateNodesAbsolute",
    "maxCandidateNodesAbsolute",
    "predicateErrorCacheEnable",
    "maxDomains",
    "allowWholeBundle",
)
SECTION_KEYS = ("type", "weight", "enable", "resources", "resourceWeight", "resourceProportion")
VENDORS = ("nvidia.com/", "amd.com/", "google.com/", "huawei.com/")
SETTING = re.compile(
    r"[-+]?[0-9.]{1,20}|(?:[0-9.]{1,12}(?:ns|us|µs|ms|s|m|h)){1,6}|(?i:true|false|yes|no|on|off|[tfyn])|binpack|spread"
)
"""Text that is kept as the value of an argument that a plugin declares."""

GATES = ("", "nodes", "queue", "podgroup", "pod", "config", "victims")

OWN_WORDS = (
    "CycleDecided.version",
    "CycleDecided.release",
    "CycleDecided.flags",
    "PodGroupSpec.unmodelled",
    "PodSpec.unmodelled",
    "QueueSpec.unmodelled",
    "Scope.waived",
    "ReleaseIdentified.earliest",
    "ReleaseIdentified.latest",
    "ReleaseIdentified.clue",
    "SchedulerPanicked.frames",
)
"""The fields that only ever hold words from Lahar's or Volcano's code, or a release's number."""

UIDS = (
    "Event.uid",
    "Owner.uid",
    "VolumeClaimSpec.owner_uid",
    "VolumeStatus.claim_uid",
    "ResourceClaimSpec.owner_uid",
    "ResourceClaimStatus.reserved_for",
)

DEVICE_ATTRIBUTES = (
    "Device.attributes",
    "Device.versions",
    "Device.capacity",
    "Device.capacity_policies",
    "DeviceRequest.capacity",
    "DeviceConstraint.attribute",
    "AllocatedDevice.consumed",
)
"""The fields whose texts a CEL selector may name."""

PLUGIN_WORDS = ("NodeFiltered.cause", "NoNode.filtered", "Shortfall.terms")
"""The fields that hold words from the code of a plugin, which may be somebody's own."""

PLAIN_WORDS = frozenset(("a", "it", "no", "node", "nodes", "pod", "queue", "job", "preempt", "reclaim", "priority"))
"""Lahar's sentences use these, and so may a cluster: they are names only after a word that introduces one."""
