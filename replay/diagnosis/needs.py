"""The evidence that rules can lack, and how to fetch it."""

from lahar.replay.diagnosis.findings import Need

SNAPSHOT = Need(
    "a full snapshot of the cluster",
    "kubectl get nodes,pods,podgroups,queues,vcjob,priorityclasses,pdb -A -o yaml > dump.yaml",
)
CONFIG = Need(
    "the scheduler's config",
    "kubectl -n volcano-system get configmap volcano-scheduler-configmap -o yaml > scheduler.yaml",
)
SCHEDULER_LOG = Need(
    "the scheduler's log, or an API audit log",
    "kubectl -n volcano-system logs deploy/volcano-scheduler --timestamps > scheduler.log",
)
HISTORY = Need("a history of pods and PodGroups: an audit log with bodies, or watches", "lahar record --log live.db")
REQUEST_BODIES = Need(
    "an audit log of PodGroups at level RequestResponse, or a look at whether their CRD has a status subresource",
    "kubectl get crd podgroups.scheduling.volcano.sh -o jsonpath='{.spec.versions[*].subresources}'",
)
