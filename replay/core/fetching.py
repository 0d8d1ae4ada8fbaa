"""The commands that fetch each kind of evidence."""

_KINDS = "nodes,pods,podgroups.scheduling.volcano.sh,queues.scheduling.volcano.sh,vcjob,priorityclasses"

SNAPSHOT = f"kubectl get {_KINDS} -A -o yaml > cluster.yaml"
CONFIG = "kubectl get configmap volcano-scheduler-configmap -n volcano-system -o yaml > config.yaml"
SCHEDULER_LOG = (
    "kubectl logs -n volcano-system -l app=volcano-scheduler --prefix --timestamps --tail=-1 > scheduler.log"
)
HISTORY = "lahar record --log incident.db"
STATUS_SUBRESOURCE = "kubectl get crd podgroups.scheduling.volcano.sh -o jsonpath='{.spec.versions[*].subresources}'"
