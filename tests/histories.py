"""Arbitrary histories, as untidy as production: few names, so that they are reused, and events in any order."""

from hypothesis import strategies as st

from lahar.domain.events.decisions import BindDecided
from lahar.domain.events.node import NodeAdded, NodeCordoned, NodeRemoved, NodeResized
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupRespecified, PodGroupStatusWritten
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import (
    QueueAllocationReported,
    QueueCreated,
    QueueDeleted,
    QueueRespecified,
    QueueStateChanged,
)
from lahar.domain.events.task import (
    BindFailed,
    TaskBound,
    TaskCreated,
    TaskDeleted,
    TaskDeletionRequested,
    TaskEvicted,
    TaskFinished,
    TaskLost,
    TaskRespecified,
    TaskStarted,
)
from lahar.domain.events.writes import StatusWriteRejected
from lahar.domain.instants import EPOCH, SECOND
from lahar.domain.policy import INSTALLED_POLICY, PluginOption, Policy
from lahar.domain.specs import NodeSpec, PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.statuses import PodGroupStatus

PODS, GROUPS, QUEUES, NODES = ("ml/a", "ml/b", "ml/c"), ("ml/g", "ml/h"), ("q", "r"), ("m", "n")
CAPACITY = Policy(actions=("allocate",), tiers=((PluginOption(name="capacity"),),))


def one(*choices):
    return st.sampled_from(choices)


amounts = st.builds(lambda cpu, gpu: {"cpu": cpu, **gpu}, one(500, 2000, 8000), one({}, {"nvidia.com/gpu": 2}))
pod_specs = st.builds(
    PodSpec, request=amounts.map(lambda r: {**r, "pods": 1}), group=one(*GROUPS, None), queue=one(None, *QUEUES)
)
group_specs = st.builds(PodGroupSpec, queue=one(*QUEUES, "missing"), min_member=one(1, 2))
queue_specs = st.builds(QueueSpec, weight=one(1, 3), capability=one({}, {"cpu": 4000}), deserved=one({}, {"cpu": 3000}))


def about(names, event_type, /, **fields):
    return st.tuples(one(*names), one(0, 0, 0, 1)).flatmap(
        lambda who: st.builds(
            event_type, uid=st.just(f"{who[0]}#{who[1]}"), name=st.just(who[0]), occurred_at=st.just(0), **fields
        )
    )


_pods_created = about(PODS, TaskCreated, spec=pod_specs | st.none())
_pods_bound = about(PODS, TaskBound, node=one(*NODES, None))
_groups_created = about(GROUPS, PodGroupCreated, spec=group_specs | st.none())
_queues_created = about(QUEUES, QueueCreated, spec=queue_specs)
_nodes_added = about(NODES, NodeAdded, spec=st.builds(NodeSpec, allocatable=amounts))
_any_event = st.one_of(
    _pods_created,
    _pods_bound,
    _groups_created,
    _queues_created,
    _nodes_added,
    about(PODS, TaskRespecified, spec=pod_specs),
    about(PODS, BindDecided, node=one(*NODES)),
    about(PODS, TaskEvicted, action=one("preempt", None), beneficiary=one(None, *PODS)),
    about(PODS, TaskFinished, phase=one("Succeeded", "Failed")),
    *(about(PODS, each) for each in (TaskStarted, TaskDeleted, TaskDeletionRequested, TaskLost, BindFailed)),
    about(GROUPS, PodGroupRespecified, spec=group_specs),
    about(GROUPS, PodGroupStatusWritten, status=st.builds(PodGroupStatus, phase=one("Inqueue", "Running", None))),
    about(GROUPS, PodGroupDeleted),
    about(GROUPS, StatusWriteRejected, about=st.just("podgroup"), cause=st.just("deleted")),
    about(QUEUES, QueueRespecified, spec=queue_specs),
    about(QUEUES, QueueAllocationReported, allocated=amounts | st.just({})),
    about(QUEUES, QueueStateChanged, state=one("Open", "Closed")),
    about(QUEUES, QueueDeleted),
    about(NODES, NodeResized, allocatable=amounts),
    about(NODES, NodeCordoned),
    about(NODES, NodeRemoved),
    st.builds(PolicyChanged, occurred_at=st.just(0), policy=one(INSTALLED_POLICY, CAPACITY)),
)


@st.composite
def histories(draw):
    opening = (_nodes_added, _queues_created, _groups_created, _pods_created, _pods_bound)
    events = [event for each in opening for event in draw(st.lists(each, min_size=1, max_size=3))]
    events += draw(st.lists(_any_event, min_size=5, max_size=25))
    now, timed = EPOCH, []
    for event in events:
        now += draw(one(0, SECOND // 3, 2 * SECOND, -SECOND))
        timed.append(event.model_copy(update={"occurred_at": now}))
    return timed
