"""Small workloads in the field's words."""

from typing import NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.instants import EPOCH, SECOND, parse_duration
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.specs import (
    JobSpec,
    LifecyclePolicy,
    NodeSpec,
    PodGroupSpec,
    PodSpec,
    PriorityClassSpec,
    QueueSpec,
    RoleSpec,
)
from lahar.simulation.engine import Ending, EventList, Simulation
from lahar.simulation.measures.job_metrics import JobMetrics
from lahar.simulation.model.kubelets import DEFAULT_DELAYS
from lahar.simulation.reports import Report, report_of
from lahar.simulation.workload import Apply, Run, TimedAction, in_order
from lahar.testing.scenarios import amounts, config

EVICTING = config(
    "enqueue, allocate, preempt, reclaim",
    ["priority", {"name": "gang", "enablePreemptable": False, "enableReclaimable": False}],
    ["predicates", {"name": "proportion", "enableJobEnqueued": False}, "nodeorder"],
)
CLASSES = [Apply("low", PriorityClassSpec(value=10)), Apply("high", PriorityClassSpec(value=1000))]


def at(time, action):
    return TimedAction(parse_duration(time), action)


def runs(duration=None, **more):
    times = {key: parse_duration(value) if isinstance(value, str) else value for key, value in more.items()}
    return Run(duration and parse_duration(duration), **times)


def node(name, gpu=8, **spec):
    return Apply(name, NodeSpec(allocatable=amounts(cpu=64, memory="64Gi", gpu=gpu, pods=110), **spec))


def queue(name, **spec):
    return Apply(name, QueueSpec(**spec))


def template(gpu=1, **spec):
    return PodSpec(request=amounts(cpu=1, memory="1Gi", gpu=gpu, pods=1), **{"grace_period": 2 * SECOND, **spec})


def role(name="w", replicas=1, gpu=1, minimum=None, **spec):
    minimum = replicas if minimum is None else minimum
    return RoleSpec(name=name, replicas=replicas, min_available=minimum, template=template(gpu), **spec)


def job(name, duration=None, *, replicas=1, gpu=1, roles=None, run=None, by_role=None, **spec):
    roles = tuple(roles or [role(replicas=replicas, gpu=gpu)])
    spec = {"min_available": sum(each.min_available for each in roles), **spec}
    return Apply(f"ml/{name}", JobSpec(roles=roles, **spec), run or runs(duration), by_role or {})


def group(name, min_member=1, **spec):
    return Apply(f"ml/{name}", PodGroupSpec(min_member=min_member, **spec))


def pod(name, duration=None, *, gpu=1, run=None, node=None, **spec):
    return Apply(f"ml/{name}", template(gpu, **spec), run or runs(duration), node=node)


def on(event, action, **more):
    return (LifecyclePolicy(events=(event,) if event else (), action=action, **more),)


def steps_of(*parts):
    return in_order(part if isinstance(part, TimedAction) else TimedAction(0, part) for part in parts)


class Ran(NamedTuple):
    simulation: Simulation
    events: EventList
    ending: Ending
    report: Report

    def times(self, event_type, name):
        """In seconds from the start."""
        found = (event for event in self.events if type(event) is event_type and event.name.startswith(f"ml/{name}"))
        return [(event.occurred_at - EPOCH) / SECOND for event in found]

    def phases(self, name):
        written = (event for event in self.events if event.topic == "job.status-written.v1")
        return [event.status.phase for event in written if event.name == f"ml/{name}"]

    def outcome(self, name):
        (row,) = (row for row in self.report.timeline if row.name == f"ml/{name}")
        return row.outcome


def run(*parts, policy=INSTALLED_POLICY, until=None, delays=DEFAULT_DELAYS):
    events, metrics = EventList(), JobMetrics(Cluster(), EPOCH)
    simulation = Simulation(policy, [events, metrics], delays=delays)
    ending = simulation.run(steps_of(*parts), until and parse_duration(until))
    metrics.close(ending.at, simulation.cluster)
    return Ran(simulation, events, ending, report_of(metrics, "test", ending=ending.cause))
