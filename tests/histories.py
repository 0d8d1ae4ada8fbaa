"""Arbitrary histories, as untidy as production: few names, so that they are reused, and events in any order."""

from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from hypothesis import strategies as st

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import BindDecided
from lahar.domain.events.node import NodeAdded, NodeResized
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupRespecified, PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported, QueueCreated, QueueRespecified, QueueStateChanged
from lahar.domain.events.registry import LIFECYCLES, TOPICS
from lahar.domain.events.task import EvictionExplained, TaskBound, TaskCreated, TaskEvicted, TaskRespecified
from lahar.domain.events.writes import AnyKindEvent
from lahar.domain.instants import EPOCH, SECOND
from lahar.domain.kinds import KINDS, NAMESPACED
from lahar.domain.policy import INSTALLED_POLICY, PluginOption, Policy
from lahar.domain.reasons import QueueLimit, Reason, TooFewPods
from lahar.domain.specs import NodeSpec, PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.statuses import PodGroupStatus
from lahar.domain.value import Value

PODS, GROUPS, QUEUES, NODES = ("ml/a", "ml/b", "ml/c"), ("ml/g", "ml/h"), ("q", "r", "root"), ("m", "n")
NAMES = {kind: ("ml/x", "ml/y") if kind in NAMESPACED else ("x", "y") for kind in KINDS}
NAMES |= {"pod": PODS, "podgroup": GROUPS, "queue": QUEUES, "node": NODES}
CAPACITY = Policy(actions=("allocate",), tiers=((PluginOption(name="capacity"),),))
TREE = Policy(actions=("allocate",), tiers=((PluginOption(name="capacity", switches={"enableHierarchy": True}),),))


def one(*choices):
    return st.sampled_from(choices)


amounts = st.builds(lambda cpu, gpu: {"cpu": cpu, **gpu}, one(500, 2000, 8000), one({}, {"nvidia.com/gpu": 2}))
pod_specs = st.builds(
    PodSpec, request=amounts.map(lambda r: {**r, "pods": 1}), group=one(*GROUPS, None), queue=one(None, *QUEUES)
)
group_specs = st.builds(PodGroupSpec, queue=one(*QUEUES, "missing"), min_member=one(1, 2))
queue_specs = st.builds(
    QueueSpec,
    weight=one(1, 3),
    parent=one(None, None, *QUEUES, "missing"),
    capability=one({}, {"cpu": 4000}),
    deserved=one({}, {"cpu": 3000}),
)
_eviction = {"action": one("preempt", "reclaim", None), "node": one(None, *NODES), "beneficiary": one(None, *PODS)}

_MEANINGFUL = {
    TaskCreated: {"spec": pod_specs | st.none()},
    TaskRespecified: {"spec": pod_specs},
    TaskBound: {"node": one(*NODES, None)},
    BindDecided: {"node": one(*NODES)},
    TaskEvicted: _eviction,
    EvictionExplained: _eviction,
    PodGroupCreated: {"spec": group_specs | st.none()},
    PodGroupRespecified: {"spec": group_specs},
    PodGroupStatusWritten: {"status": st.builds(PodGroupStatus, phase=one("Inqueue", "Running", None))},
    QueueCreated: {"spec": queue_specs},
    QueueRespecified: {"spec": queue_specs},
    QueueAllocationReported: {"allocated": amounts | st.just({})},
    QueueStateChanged: {"state": one("Open", "Closed")},
    NodeAdded: {"spec": st.builds(NodeSpec, allocatable=amounts)},
    NodeResized: {"allocatable": amounts},
}
"""Fields whose values must meet one another's. Every other field is drawn from its type."""

_OF_TYPE = {
    NoneType: st.none(),
    bool: st.booleans(),
    int: one(1, 2, 0),
    float: one(0.5, 2.0),
    str: one("cpu", "q", "m", "ml/a"),
    Policy: one(INSTALLED_POLICY, CAPACITY, TREE),
    PodSpec: pod_specs,
    Reason: one(TooFewPods(gate="gang", has=1, needs=2), QueueLimit(gate="capacity", queue="q", limit="capability")),
}
_DEEPEST = 4


def of_type(annotation, depth=0):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return of_type(arguments[0], depth)
    if origin is Literal:
        return one(*arguments)
    if origin in (Union, UnionType):
        return st.one_of(*(of_type(each, depth) for each in arguments))
    if origin is tuple and arguments[-1] is not ...:
        return st.tuples(*(of_type(each, depth) for each in arguments))
    if origin is tuple:
        return st.lists(of_type(arguments[0], depth), max_size=2).map(tuple) if depth < _DEEPEST else st.just(())
    if origin in (Mapping, dict):
        return st.dictionaries(*(of_type(each, depth) for each in arguments), max_size=2)
    if annotation in _OF_TYPE:
        return _OF_TYPE[annotation]
    assert issubclass(annotation, Value), f"tests/histories.py cannot draw a {annotation}"
    return st.deferred(
        lambda: st.fixed_dictionaries(_fields(annotation, depth + 1)).map(lambda fields: annotation(**fields))
    )


def _fields(model, depth, but=()):
    model.model_rebuild()
    return {name: of_type(field.annotation, depth) for name, field in model.model_fields.items() if name not in but}


@cache
def events_of(event_type):
    """A name has two incarnations, and most events are about the first."""
    meaningful = _MEANINGFUL.get(event_type, {})
    own = st.fixed_dictionaries(
        _fields(event_type, 0, but=(*Event.model_fields, "created_at", *meaningful)) | meaningful
    )

    @st.composite
    def events(draw):
        fields = draw(own)
        if event_type.model_fields["name"].is_required():
            name = draw(one(*NAMES.get(fields.get("about") or event_type.kind, ("x",))))
            fields |= {"name": name, "uid": f"{name}#{draw(one(0, 0, 0, 1))}"}
        return event_type(occurred_at=0, **fields)

    return events()


def _any_of(event_types):
    return st.sampled_from(list(event_types)).flatmap(events_of)


_GANG_KINDS = ("pod", "podgroup", "queue", "node", "policy")
_any_event = st.one_of(
    _any_of(_MEANINGFUL),
    _any_of(each for each in TOPICS.values() if issubclass(each, AnyKindEvent) or each.kind in _GANG_KINDS),
    _any_of(TOPICS.values()),
)


@st.composite
def histories(draw):
    opening = (NodeAdded, QueueCreated, PodGroupCreated, TaskCreated, TaskBound)
    events = [event for each in opening for event in draw(st.lists(events_of(each), min_size=1, max_size=3))]
    events += draw(st.lists(_any_of(each.created for each in LIFECYCLES.values()), max_size=4))
    events += draw(st.lists(_any_event, min_size=5, max_size=25))
    now, timed = EPOCH, []
    for event in events:
        now += draw(one(0, SECOND // 3, 2 * SECOND, -SECOND))
        timed.append(event.model_copy(update={"occurred_at": now}))
    return timed
