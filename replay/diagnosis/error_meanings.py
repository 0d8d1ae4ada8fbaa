"""What each reported error means for jobs, and what to do about it."""

import re

from lahar.domain.events.volcano import ErrorCode, ErrorReported, SchedulerPanicked
from lahar.domain.policy import ACTIONS
from lahar.domain.spelling import spelling_of
from lahar.domain.units import describe_amount, figure
from lahar.replay.diagnosis.findings import Judgement, Verdict

_WEBHOOK = "so the object was refused. Until that ends, no job, queue, PodGroup or HyperNode can be created"
_MEANINGS: dict[ErrorCode, tuple[Verdict, str, str]] = {
    "config-rejected": (
        "defect",
        "The scheduler rejected its whole config. It keeps the last one that it loaded. After a restart that is its"
        " built-in default: enqueue, allocate and backfill with proportion, which never preempts or reclaims.",
        "Correct the config, then check the actions that the scheduler logs on loading it.",
    ),
    "plugin-unknown": (
        "defect",
        "The config names a plugin that this scheduler does not have, so it runs without it.",
        "Correct the name, or run a release that has the plugin.",
    ),
    "queue-tree": (
        "defect",
        "The capacity plugin finds the queue tree invalid, and then admits and places nothing in any queue.",
        "Keep each child's capability, deserved and guarantee within its parent's, and root's within the cluster.",
    ),
    "queue-not-leaf": (
        "defect",
        "A job is in a queue that has children, and only leaf queues are served. It may stop all other jobs too.",
        "Move that job to a leaf queue, or delete it.",
    ),
    "webhook-down": (
        "suspected",
        f"Volcano's admission webhook was not listening, {_WEBHOOK}.",
        "Run `kubectl -n volcano-system get pods,endpoints`. Once volcano-admission is ready, submit the object again,"
        " or restart the controller that made it. If Volcano was uninstalled, delete its webhook configurations.",
    ),
    "webhook-unreachable": (
        "suspected",
        f"The API server got no answer from Volcano's admission webhook, {_WEBHOOK}.",
        "Run `kubectl -n volcano-system get pods,endpoints -o wide`. If volcano-admission is ready, check the route"
        " from the API server to its port: a firewall, a proxy setting or the network plugin.",
    ),
    "webhook-certificate": (
        "defect",
        f"The API server does not trust the certificate of Volcano's admission webhook, {_WEBHOOK}.",
        "Delete the secret volcano-admission-secret, run the admission init job again, and restart volcano-admission.",
    ),
    "webhook-denied": (
        "policy",
        "Volcano's admission webhook refused the object, so the scheduler never sees it.",
        "Correct what the message names, and submit it again.",
    ),
    "quota-exceeded": (
        "policy",
        "The namespace's ResourceQuota has no room, so the API server refuses to create the pod and the scheduler never"
        " sees it. Volcano's job controller retries 15 times by default, and then terminates the job.",
        "Enable the resourcequota plugin so that jobs wait at enqueue, put the limit on the queue, or raise the quota.",
    ),
    "quota-unmet": (
        "policy",
        "The namespace's ResourceQuota covers a resource that the pod does not state, so the pod cannot be created.",
        "Give every container that request or limit, or add a LimitRange with defaults.",
    ),
    "create-refused": (
        "policy",
        "The API server refuses something that a controller must create for the job, so the job cannot start.",
        "Correct what the message names in the job's template or its namespace.",
    ),
    "status-invalid": (
        "defect",
        "The API server rejects a status that Volcano writes, since the installed CRD does not allow it. The status"
        " stays as it was. That alone does not show why a job waits.",
        "Install the CRDs of the release that runs.",
    ),
    "api-missing": (
        "defect",
        "The API server does not serve a kind that is needed. A component that watches it may never start its work.",
        "Install that CRD, or run a release of Volcano that supports your version of Kubernetes.",
    ),
    "api-forbidden": (
        "defect",
        "A service account lacks a right that it needs. A component that cannot list a kind may never start its work.",
        "Add that verb and resource to its ClusterRole, or apply the roles of the release that runs.",
    ),
    "kubelet-no-room": (
        "suspected",
        "A kubelet refused a pod that was bound to its node, so it and the scheduler disagreed on what the node held.",
        "List the node's pods with their schedulers and finish times: `kubectl get pods -A -o yaml --field-selector"
        " spec.nodeName=NODE`. Look for a second scheduler, or for pods that had just finished and still held room.",
    ),
    "kubelet-device": (
        "suspected",
        "A kubelet refused a pod that was bound to its node, since the device plugin did not give it its devices.",
        "Read the device plugin's log on that node. Look for its restart, for unhealthy cards, and for a second plugin"
        " or scheduler that hands out the same cards.",
    ),
    "gang-veto": (
        "policy",
        "The gang plugin forbids the eviction, since the victim's job would fall below its minimum.",
        "Lower that job's minAvailable, or set enablePreemptable: false on the gang plugin.",
    ),
    "priority-veto": (
        "policy",
        "The priority plugin forbids the eviction, since the victim's priority is not lower.",
        "Give the waiting job a higher priorityClassName, on the job or PodGroup and not only on its pods.",
    ),
    "share-veto": (
        "policy",
        "Reclaim takes nothing for this pod, since with it the queue would hold more than it deserves.",
        "Raise the queue's deserved or weight until it covers the job, in each resource that the job requests.",
    ),
    "component-crashed": (
        "defect",
        "Volcano's controller or webhook crashed. While it is down, no job gets its PodGroup or its pods.",
        "Find the object that its log names just before the crash, and correct or delete it.",
    ),
}
_DENIALS = (
    ("unable to find job queue|unable to find queue", "Create the queue, or correct the job's `queue`."),
    ("with state `Open`", "Open the queue. One with no state has not been seen by Volcano's controller: check that."),
    ("leaf queue|to root queue", "Submit the job to a queue that has no children."),
    ("failed to get PodGroup", "Create the PodGroup that the pod names, in the pod's namespace, before the pod."),
    ("podgroup phase is Pending", "Its PodGroup is not admitted yet. `kubectl describe podgroup` says what holds it."),
)
_CRASHES = (
    (
        "resource is not sufficient .*checkHierarchicalQueue",
        "The guarantees of a queue's children add up to more than that queue may have.",
        "Lower the children's guarantees, or raise the parent's capability.",
    ),
    (
        r"resource is not sufficient .* api\.(?:AddTask|RemoveTask|SetNode|setNode|FutureIdle|allocateIdle)",
        "A node's pods hold more than it now has, as when it loses a card.",
        "Find the node whose allocatable fell, and drain it.",
    ),
    (
        "resource is not sufficient",
        "It took an amount from a smaller one, as when guarantees or requests exceed a queue or the cluster.",
        "Look for the amounts in the message among the queues. PANIC_ON_ERROR=false in the scheduler's environment"
        " makes it log this and go on.",
    ),
    (
        "failed init default queue|failed calling webhook",
        "It could not create its default queue.",
        "Check that volcano-admission is ready, that the API server reaches it, and that the CRDs are installed.",
    ),
    ("concurrent map", "Two of its threads used one map at once.", "No setting causes that. Upgrade, or report it."),
)
_NO_ROOM = re.compile(r"resource: (\S+), requested: (\d{1,30}), used: (\d{1,30}), capacity: (\d{1,30})")
_ACTION = re.compile(r"failed to find Action (\w+)")
_PLUMBING = ("assert.", "api.", "util.")


def explain_error(error: ErrorReported) -> Judgement | None:
    if error.code not in _MEANINGS:
        return None
    verdict, meaning, remedy = _MEANINGS[error.code]
    if error.code == "webhook-denied":
        remedy = next((own for pattern, own in _DENIALS if re.search(pattern, error.message)), remedy)
    elif (action := _ACTION.search(error.message)) and (spelling := spelling_of(action[1], ACTIONS)):
        remedy = f"Write {spelling.meant} for {action[1]}: the names of actions must match exactly, in case too."
    elif amounts := _NO_ROOM.search(error.message):
        resource, (asked, used, size) = amounts[1], map(int, amounts.groups()[1:])
        over = describe_amount(resource, asked + used - size)
        total = f"{figure(resource, asked)} asked for and {figure(resource, used)} in use"
        meaning += f" {total} are {over} more than its {figure(resource, size)}."
    return Judgement(verdict, meaning, remedy, (), [f"It said: {error.message}"])


def explain_crash(crash: SchedulerPanicked) -> Judgement | None:
    """None unless its message or its stack says where to look."""
    place = next((frame for frame in crash.frames if not frame.startswith(_PLUMBING)), None)
    lead = f"The scheduler crashes{f' in {place}' if place else ''}."
    for pattern, meaning, remedy in _CRASHES:
        if re.search(pattern, " ".join((crash.message, *crash.frames))):
            return Judgement("defect", f"{lead} {meaning}", remedy, ())
    if place is None:
        return None
    remedy = f"If {place.partition('.')[0]} is a plugin or an action, take it out of the config until you can upgrade."
    return Judgement("defect", lead, f"Find the object that its log names just before the crash. {remedy}", ())
