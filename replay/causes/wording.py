"""Causes as sentences. Nothing reads them back."""

from lahar.domain import reasons as r
from lahar.domain.behaviour import FLAGS
from lahar.domain.causes import CauseCode
from lahar.domain.identity import bare_name
from lahar.domain.units import by_importance, capitalised, describe_amount, figure, listed, some_of
from lahar.domain.wording import describe, figures_of, summarise
from lahar.replay.causes.cause import Cause, Forecast, Limit, Obstacle, Rivals, SchedulerReport
from lahar.replay.core import fetching
from lahar.replay.core.assumptions import Assumption, blocking
from lahar.replay.core.subjects import job_name_of

_MEANINGS: dict[CauseCode, str] = {
    "queue-capability": "its queue has no room under its capability",
    "queue-share": "its queue has no room within its share",
    "queue-closed": "its queue is not open",
    "queue-missing": "its queue does not exist",
    "admission": "the cluster's admission budget is taken",
    "resource-quota": "its namespace's ResourceQuota is too small",
    "gang-incomplete": "too few of its pods exist",
    "podgroup-missing": "it has no PodGroup",
    "scheduling-gate": "a scheduling gate holds it",
    "node-resources": "no suitable node has room",
    "node-selector": "its node selector or affinity rules out the nodes",
    "taint": "the nodes that it could use are tainted, cordoned or not ready",
    "pod-affinity": "pod affinity or anti-affinity rules out the nodes",
    "topology-spread": "a topology spread constraint rules out the nodes",
    "host-port": "its host port is taken on the nodes",
    "nodegroup": "its queue's node group rules out the nodes with room",
    "volume": "one of its volumes rules out the nodes",
    "device": "the devices that it claims are not available",
    "topology": "no part of the network topology has room for it",
    "victims-terminating": "room is being freed for it",
    "bind-refused": "its bind was refused",
    "other-scheduler": "another scheduler is to place it",
    "config": "the scheduler's config cannot place it",
    "plugin": "a plugin refuses it",
    "passed-over": "nothing refuses it, and the scheduler has not placed it",
}
_USUAL_REMEDIES: dict[CauseCode, str] = {
    "queue-capability": "Raise the capability, or wait for the queue's other jobs.",
    "queue-share": "Raise the queue's weight or deserved, or wait for its other jobs.",
    "queue-closed": "Open the queue.",
    "queue-missing": "Create the queue, or submit the job to another.",
    "admission": "List the PodGroups first: an Inqueue one with no pods still holds its minResources, so delete it if"
    " it is dead. Otherwise wait for admitted jobs to end.",
    "resource-quota": "Raise the ResourceQuota, or ask for less.",
    "gang-incomplete": "Have its controller create the missing pods, or lower its minMember: a controller that"
    " waits for the others to run will wait for ever. If the job is dead, delete its PodGroup.",
    "podgroup-missing": "Create the PodGroup, or check that Volcano's controller is running.",
    "scheduling-gate": "Have the gate's controller remove it.",
    "node-resources": "Wait for running jobs to end, ask for less, or add nodes.",
    "node-selector": "Correct the selector, or label a node.",
    "taint": "Tolerate the taint, or bring the nodes back into service.",
    "pod-affinity": "Relax the rule, or add nodes that meet it.",
    "topology-spread": "Raise its maxSkew, or add nodes where there are fewest pods.",
    "host-port": "Use another host port, or add nodes.",
    "nodegroup": "Give the queue a nodeGroupAffinity that takes in nodes with room, or add nodes to its group.",
    "volume": "Check its claims with `kubectl describe pvc`.",
    "device": "Compare the cards or devices that it asks for with those that are free on each node.",
    "topology": "Allow a higher tier, or free a whole domain.",
    "victims-terminating": "Wait for those pods to terminate.",
    "bind-refused": "Remove what refuses the bind, or cordon that node.",
    "other-scheduler": "Ask that scheduler, or correct the pod's schedulerName.",
    "config": "Correct the config.",
    "plugin": "See that plugin's documentation.",
    "passed-over": "If that lasts, check that the scheduler is running, and read its log.",
}
_REMEDIES_BY_LIMIT: dict[Limit | None, str] = {
    "node-size": "Ask for less, or add larger nodes.",
    "no-such-resource": "Correct the resource's name, or add nodes that have it.",
    "cluster": _USUAL_REMEDIES["node-resources"],
    "guarantees": "Lower the other queues' guarantees, or add nodes.",
}
_SOURCES = {
    "condition": "the scheduler wrote",
    "event": "the scheduler posted",
    "bind": "the answer was",
    "decision": "the scheduler logged",
    "controller": "its controller posted",
}
_OUT_OF_REACH = {
    "not-reclaimable": ("That queue is not reclaimable", "Set reclaimable: true on that queue, or wait."),
    "other-queue": (
        "That is in another queue, and preempt evicts only within a job's own",
        "Put both in one queue, or add the reclaim action.",
    ),
    "no-preempt": ("The config has no preempt action", "Add preempt to the config's actions."),
    "no-reclaim": ("The config has no reclaim action", "Add reclaim to the config's actions."),
}
_ONCE = {"pods": "once it has pods, ", "podgroup": "once it has a PodGroup, ", None: ""}
_GENERAL_GAPS = ("list-partial", "config-assumed", "podgroup-assumed")
_LONGEST_QUOTE = 240


def describe_cause(cause: Cause) -> str:
    """A clause without the figures that move. It names what is at fault."""
    if cause.code == "none":
        return "the scheduler has chosen its nodes, and the binds have yet to take effect"
    if cause.code == "unknown":
        gaps = [doubt.gap for doubt in doubts(cause)[:1]]
        if cause.assumptions and cause.assumptions[0].code == "manifests-played":
            gaps = ["nothing refuses it when its manifest is played"]
        reason = f"{quote(cause.report)}, which Lahar cannot interpret" if cause.report else "".join(gaps)
        return f"the cause is unknown{f', because {reason}' if reason else ''}"
    text = describe_obstacle(cause.obstacle) if cause.obstacle else _MEANINGS[cause.code]
    if cause.report and not cause.obstacle:
        text = f"{text} ({quote(cause.report)})"
    if cause.fault:
        return f"{text}; {cause.fault.seen}. {cause.fault.describe()}"
    if cause.release_flag:
        return (
            f"{text}. That is because in Volcano {FLAGS[cause.release_flag].releases}, {FLAGS[cause.release_flag].text}"
        )
    if cause.forecast and cause.forecast.evicts:
        return f"{text}, though Lahar's scheduler would {describe_forecast(cause.forecast)}"
    return text


def describe_obstacle(obstacle: Obstacle) -> str:
    if obstacle.rivals:
        return _among_rivals(obstacle, obstacle.rivals)
    idle = some_of([job_name_of(name) for name in obstacle.idle_groups])
    held = f", since admitted PodGroups with no pods hold part of it ({idle})" if idle else ""
    return _ONCE[obstacle.needs] + _obstacle(obstacle) + held


def _among_rivals(obstacle: Obstacle, rivals: Rivals) -> str:
    """A play stands still, so its figures do not move."""
    reason = obstacle.reason
    if (
        isinstance(reason, r.NoNode)
        and (bar := reason.blocking_filter)
        and reason.filtered == {bar.cause: reason.nodes}
    ):
        return f"by the manifests, every node is {bar.cause}" + (f" ({listed(obstacle.names)})" * bool(obstacle.names))
    sentences = [f"by the manifests, {describe_with_figures(obstacle)}"]
    if obstacle.action == "create":
        sentences.append("The API server would refuse the pod, so the scheduler never sees it")
    if rivals.holders:
        sentences.append(f"The room is held by {some_of(rivals.holders)}")
    if rivals.unserved_by:
        sentences.append(f"It is refused at enqueue, and {rivals.unserved_by} serves only jobs that are admitted")
    if rivals.out_of_reach:
        sentences.append(_OUT_OF_REACH[rivals.out_of_reach][0])
    else:
        sentences += [capitalised(describe(veto)) for veto in rivals.vetoes]
    if rivals.overtakers:
        later = some_of(rivals.overtakers)
        sentences.append(f"Nothing keeps room for a job that is skipped, so {later} came later and started first")
    return ". ".join(sentences)


def describe_with_figures(obstacle: Obstacle) -> str:
    figures = figures_of(obstacle.reason)
    return f"{_obstacle(obstacle)}: {'; '.join(figures)}" if figures else _obstacle(obstacle)


def describe_forecast(forecast: Forecast) -> str:
    """It follows "would"."""
    if forecast.move == "admit":
        return "admit it"
    if forecast.move == "bind":
        return f"bind {some_of([f'{bare_name(pod)} to {node}' for pod, node in forecast.pods.items()])}"
    return f"{forecast.move} {some_of([f'{pod} on {node}' for pod, node in forecast.pods.items()])} for it"


def quote(report: SchedulerReport) -> str:
    words = report.words if len(report.words) <= _LONGEST_QUOTE else f"{report.words[:_LONGEST_QUOTE]}..."
    return f'{_SOURCES[report.source]} "{words}"'


def advice(cause: Cause) -> str | None:
    """The usual way out, untried. For an unknown cause, what would tell."""
    if cause.fault:
        return cause.fault.remedy
    if cause.code == "unknown":
        if command := next((doubt.fetch for doubt in doubts(cause) if doubt.fetch and not cause.report), None):
            return f"To find out, add the output of `{command}`."
        return f"To find out, read the scheduler's log, best at -v=4: `{fetching.SCHEDULER_LOG}`."
    if cause.obstacle and (particular := particular_advice(cause.obstacle)):
        return particular
    if cause.obstacle and cause.obstacle.is_too_large:
        more = "raise the capability" if cause.obstacle.limit == "capability" else "add nodes"
        return f"It would not fit even alone, so ask for less, or {more}."
    if cause.obstacle and cause.obstacle.limit in _REMEDIES_BY_LIMIT:
        return _REMEDIES_BY_LIMIT[cause.obstacle.limit]
    if cause.report and not cause.obstacle and "enough gpu cards" in cause.report.words:
        return "A container's vgpu-number may not exceed the node's physical cards. Ask for fewer, with more memory."
    own = cause.obstacle.reason.remedy if cause.obstacle else None
    return own or _USUAL_REMEDIES.get(cause.code)


def particular_advice(obstacle: Obstacle) -> str | None:
    """What comes before any advice to raise a limit."""
    if obstacle.is_oversized:
        return "Correct its PodGroup's minResources, which is more than its pods ask for."
    if obstacle.idle_groups:
        return f"If no pods are coming for {some_of(obstacle.idle_groups)}, delete those PodGroups."
    if obstacle.action == "create":
        return (
            "Raise the ResourceQuota, or ask for less. With the resourcequota plugin, a job waits at enqueue instead."
        )
    rivals = obstacle.rivals or Rivals()
    if rivals.unserved_by:
        switch = f"set enableJobEnqueued: false on {obstacle.reason.gate}, or drop the enqueue action"
        return f"For {rivals.unserved_by} to serve it, {switch}. Otherwise raise the limit, or wait."
    if rivals.out_of_reach:
        return _OUT_OF_REACH[rivals.out_of_reach][1]
    if rivals.overtakers:
        return "Add the sla plugin, so that a job which has waited long keeps its place, or raise the limit."
    return None


def settling_command(cause: Cause) -> str | None:
    """The one that would turn a possible or unknown cause into a known one."""
    if cause.confidence in ("confirmed", "likely") or cause.code == "none":
        return None
    is_unread = cause.code == "unknown" and cause.report is not None
    return next((doubt.fetch for doubt in doubts(cause) if doubt.fetch and not is_unread), fetching.SCHEDULER_LOG)


def doubts(cause: Cause) -> list[Assumption]:
    """The assumptions that could change it, the most particular first."""
    return sorted(blocking(cause.assumptions, evicting=False), key=lambda doubt: doubt.code in _GENERAL_GAPS)


def _obstacle(obstacle: Obstacle) -> str:
    reason, names = obstacle.reason, obstacle.names
    if obstacle.limit:
        return _limit(obstacle)
    if isinstance(reason, r.AwaitingRoom) and names:
        return f"it needs the room of {some_of(names)}, still terminating"
    if isinstance(reason, r.TooFewPods) and not (reason.has or reason.role):
        return "it is admitted, but has no pods"
    if not isinstance(reason, r.NoNode) or obstacle.code in ("node-resources", "plugin", "unknown"):
        return summarise(reason)
    if obstacle.code == "device" and reason.blocking_filter:
        return f"the nodes that it could use are {reason.blocking_filter.cause} ({listed(names)})"
    if obstacle.code == "taint" and names:
        return f"it does not tolerate {some_of(names)} on the nodes that it could use"
    return _MEANINGS[obstacle.code] + (f" ({listed(names)})" if names else "")


def _limit(obstacle: Obstacle) -> str:
    reason = obstacle.reason
    short = min(reason.shortfalls, key=lambda short: by_importance(short.resource))
    resource, needs = short.resource, describe_amount(short.resource, short.needed)
    queue = reason.queue if isinstance(reason, r.QueueLimit | r.QueueOverused) else ""
    match obstacle.limit:
        case "node-size":
            pod, *ailing = obstacle.names
            lost = f"; part of the capacity of {some_of(ailing)} is not allocatable" if ailing else ""
            most = figure(resource, short.available)
            return f"{bare_name(pod)} needs {needs}, and the largest node has only {most}{lost}"
        case "reported":
            held, cap = (figure(resource, abs(short.terms[term])) for term in ("allocated", "capability"))
            return f"it needs {needs}, and queue {queue} reports that it holds {held} of its capability of {cap}"
        case "no-such-resource":
            return f"no node has any {resource}"
        case "capability":
            return f"queue {queue} would exceed its capability of {resource}"
        case "cluster":
            return f"the cluster has too little {resource} left for queue {queue}"
        case "guarantees":
            return f"the guarantees of other queues leave too little {resource} for queue {queue}"
    return summarise(reason)
