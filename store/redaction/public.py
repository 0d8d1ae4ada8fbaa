"""What a redacted log may show: words that Kubernetes, Volcano or Lahar chose, and that say nothing of a cluster."""

import re

_LABELS = (
    r"kubernetes\.io/(?:hostname|metadata\.name|os|arch)|topology\.kubernetes\.io/(?:zone|region)"
    r"|node\.kubernetes\.io/(?:not-ready|unreachable|unschedulable|(?:memory|disk|pid)-pressure)"
    r"|volcano\.sh/(?:job-name|job-namespace|queue-name|task-spec|task-index|preemptable)|metadata\.name"
)
_RESOURCES = (
    r"cpu|memory|pods|ephemeral-storage|storage|hugepages-\d+[KMG]i|nvidia\.com/(?:gpu|mig-\dg\.\d+gb)|amd\.com/gpu"
    r"|google\.com/tpu|volcano\.sh/v?gpu-(?:number|memory|cores)"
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
)

WHOLE = re.compile("|".join(("", _LABELS, _RESOURCES, _STATES, _REASONS, _SETTINGS, f"OutOf(?:{_RESOURCES})")))
"""Values that are kept as they are."""

PARTS = (
    r"(?<![^/])(?:default|root|kube-system|volcano|default-scheduler|system-(?:cluster|node)-critical)(?![^/])"
    r"|(?<![^/])podgroup(?=-)|^OutOf"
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
    r"|Successfully assigned|Pod is evicted, because of [a-z]{1,11}\b|Operation cannot be fulfilled on"
    r"|(?:podgroups|queues)\.scheduling\.volcano\.sh|the object has been modified|Precondition failed|not found"
    r"|UID in (?:precondition|object meta)|StorageError|Observed a panic|runtime error|nil pointer dereference"
    r"|\b(?:Pod|Bound|Binding|Allocated|Pipelined|Releasing|Undetermined)\b)"
)
"""Parts of the messages of Volcano and the API server."""

PLUGINS = (
    "binpack", "capacity", "cdp", "conformance", "deviceshare", "drf", "extender", "gang", "network-topology-aware",
    "nodegroup", "nodeorder", "numa-aware", "overcommit", "pdb", "predicates", "priority", "proportion", "rescheduling",
    "resource-strategy-fit", "resourcequota", "sla", "task-topology", "tdm", "usage",
)  # fmt: skip
GATES = ("", "nodes", "queue", "podgroup", "pod", "config", "victims")

OWN_WORDS = frozenset(
    {
        "BindDecided.action",
        "CycleDecided.version",
        "CycleDecided.release",
        "CycleDecided.flags",
        "EvictionDecided.action",
        "EvictionExplained.action",
        "PipeliningDecided.action",
        "TaskEvicted.action",
        "ActionMissing.action",
        "Refusal.action",
        "NodeFiltered.cause",
        "NoNode.filtered",
        "Shortfall.terms",
        "PodGroupSpec.unmodelled",
        "PodSpec.unmodelled",
        "QueueSpec.unmodelled",
        "Scope.waived",
        "Policy.actions",
        "PluginOption.switches",
        "ReleaseIdentified.earliest",
        "ReleaseIdentified.latest",
        "ReleaseIdentified.clue",
    }
)
"""The fields that are declared harmless, since they only ever hold words from the code of Lahar or Volcano."""
