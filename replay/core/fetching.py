"""The commands that fetch each kind of evidence."""

from collections.abc import Iterable

from lahar.domain.identity import Kind
from lahar.domain.kinds import KINDS

_IN_A_SNAPSHOT: dict[Kind, str] = {
    "node": "nodes",
    "pod": "pods",
    "podgroup": "podgroups.scheduling.volcano.sh",
    "queue": "queues.scheduling.volcano.sh",
    "vcjob": "vcjob",
    "priorityclass": "priorityclasses",
}

SNAPSHOT = f"kubectl get {','.join(_IN_A_SNAPSHOT.values())} -A -o yaml > cluster.yaml"
RELEASE = "kubectl -n volcano-system get deployment volcano-scheduler -o yaml > scheduler-deployment.yaml"
CONFIG = "kubectl get configmap volcano-scheduler-configmap -n volcano-system -o yaml > config.yaml"
SCHEDULER_LOG = (
    "kubectl logs -n volcano-system -l app=volcano-scheduler --prefix --timestamps --tail=-1 > scheduler.log"
)
HISTORY = "lahar record --log incident.db"
STATUS_SUBRESOURCE = "kubectl get crd podgroups.scheduling.volcano.sh -o jsonpath='{.spec.versions[*].subresources}'"


def command_for(kinds: Iterable[Kind]) -> str:
    """What fetches these kinds.

    Most clusters have no object of some kind. The List that `kubectl get` prints does not say what was asked for, so
    it cannot show that. The API server's own list names its kind even when it is empty.
    """
    wanted = set(kinds)
    commands = [SNAPSHOT] if wanted & _IN_A_SNAPSHOT.keys() else []
    for kind, row in KINDS.items():
        if kind in wanted and kind not in _IN_A_SNAPSHOT:
            commands.append(f"kubectl get --raw {row.api_path}/{row.resource} > {row.resource}.json")
    return "; ".join(commands)
