"""An example's moves in words."""

from collections.abc import Iterable, Iterator

from lahar.domain.constraints import Constraints
from lahar.domain.instants import SECOND, format_duration
from lahar.domain.resources import PODS, Resources
from lahar.domain.specs import NodeSpec, PodSpec, PriorityClassSpec, QueueSpec
from lahar.domain.topology import HyperNodeSpec, NetworkTopology
from lahar.domain.units import counted, describe_resources
from lahar.simulation.workload import Apply, CrashScheduler, Delete, Drain, FailBind, Finish, IssueCommand
from lahar.testing.moves import Move, Race, Submit, Wait, Withdraw


def describe_moves(moves: Iterable[Move]) -> list[str]:
    """A line for each move."""
    lines, known = [], set[str]()
    for move in moves:
        lines.append(_words(move, known))
        if isinstance(move, Submit):
            known.add(move.name)
    return lines


def _words(move: Move, known: set[str]) -> str:
    match move:
        case Submit():
            verb = "delete and re-create" if move.name in known else "submit"
            kind = "vcjob" if move.is_vcjob else "podgroup"
            return f"{verb} {kind} {move.name} in queue {move.queue}: {'; '.join(_job_traits(move))}"
        case Withdraw(name):
            return f"delete job {name}"
        case Wait(seconds):
            return f"wait {format_duration(seconds * SECOND)}"
        case Race():
            return f"between the next cycle's decisions and their writes, {_words(move.move, known)}"
        case Apply():
            return ": ".join(filter(None, (f"apply {move.kind} {move.name}", "; ".join(_traits(move.spec)))))
        case Delete(kind, name):
            return f"delete {kind} {name}"
        case Finish(name, exit_code):
            return f"pod {name} {'fails' if exit_code else 'finishes'}"
        case FailBind(name):
            return f"the next bind of pod {name} fails"
        case Drain(name):
            return f"drain node {name}"
        case IssueCommand(kind, name, verb):
            return f"{verb} {kind} {name}"
        case CrashScheduler():
            return "the scheduler crashes, and starts again from the log"
    return repr(move)


def _job_traits(job: Submit) -> Iterator[str]:
    yield f"{counted(job.pods, 'pod')} of {_request(job.template.request)}"
    traits = {
        f"the first asks for {_request(job.leader or {})}": job.leader,
        **{f"claims {each.template or each.claim}": True for each in job.template.resource_claims},
        f"needs {job.min_member} to start": job.pods > 1,
        f"priority {job.priority_class}": job.priority_class,
        "states minResources": job.states_minimum and not job.is_vcjob,
        f"runs {format_duration(job.duration or 0)}": job.duration,
        "restarts when a pod is evicted" if job.is_vcjob else "evicted pods are replaced": job.restarts,
        f"sla-waiting-time {format_duration(job.sla_waiting_time or 0)}": job.sla_waiting_time,
        f"placed on {job.on} by another scheduler": job.on,
        f"topology {_topology(job.topology)}": job.topology,
    }
    yield from (text for text, holds in traits.items() if holds)
    if job.is_vcjob and (parts := job.partitions):
        yield f"partitions of {parts.size}, {parts.min_partitions} needed, topology {_topology(parts.network_topology)}"
    yield from _traits(job.template)


def _topology(topology: NetworkTopology | None) -> str:
    return "none" if not topology else f"within tier {topology.highest_tier}" if topology.is_hard else "soft"


def _traits(spec: object) -> list[str]:
    traits: dict[str, object] = {}
    match spec:
        case NodeSpec():
            size = describe_resources(spec.allocatable or {})
            traits = {
                size: True,
                "oversubscribed": spec.oversubscription,
                "cordoned": spec.cordoned,
                "not ready": not spec.ready,
            }
        case QueueSpec():
            amounts = {"capability": spec.capability, "guarantee": spec.guarantee, "deserved": spec.deserved}
            traits = {
                f"under {spec.parent}": spec.parent,
                f"weight {spec.weight}": spec.weight != 1,
                f"priority {spec.priority}": spec.priority,
                **{f"{field} {describe_resources(amount)}": amount for field, amount in amounts.items()},
                "not reclaimable": not spec.reclaimable,
            }
        case HyperNodeSpec():
            members = ", ".join(member.name or member.pattern or "by labels" for member in spec.members)
            traits = {f"tier {spec.tier}": True, f"members {members}": members}
        case PriorityClassSpec():
            traits = {f"value {spec.value}": True}
        case PodSpec():
            traits = {
                "not preemptable": not spec.preemptable,
                **{f"mounts {each.claim or 'a volume of its own'}": True for each in spec.volumes},
                "has the queue allocation gate": spec.uses_queue_gate,
                f"cooldown {format_duration(spec.cooldown or 0)}": spec.cooldown,
                "never preempts": not spec.may_preempt,
                **{f"label {key}={value}": True for key, value in spec.labels.items()},
                **_constraints(spec.constraints),
                f"takes {format_duration(spec.grace_period)} to stop": spec.grace_period != SECOND,
            }
    return [text for text, holds in traits.items() if holds]


def _constraints(constraints: Constraints) -> dict[str, object]:
    selector = ", ".join(f"{term.key}={'|'.join(term.values)}" for term in constraints.node_selector)
    return {f"only where {selector}": selector, "has pod anti-affinity": constraints.required_anti_affinity}


def _request(request: Resources) -> str:
    return describe_resources(request) if request.keys() - {PODS} else "no request"
