"""Whatever the cluster, every command names the same cause, and less evidence never gives another sure one."""

from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st

from lahar.domain.constraints import Taint
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.task import TaskConditionWritten
from lahar.domain.events.writes import NoticePosted
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.statuses import Condition
from lahar.replay.causes import waits
from lahar.replay.core.subjects import parse_reference
from lahar.replay.diagnosis import diagnose
from lahar.replay.why.explainer import Explainer
from lahar.testing.scenarios import PREEMPT, Scenario, amounts, gang, given, group, node, queue, running
from tests.diagnosis.support import happen
from tests.replay.volcano import recorded

TAINT = Taint(key="team", effect="NoSchedule")
QUEUES = st.sampled_from(["default", "q"])
EVENTS = {"queue-capability": "queue resource quota insufficient", "admission": "resource in cluster is overused"}
CONDITIONS = {
    "node-resources": "0/1 nodes are unavailable: 1 Insufficient nvidia.com/gpu.",
    "taint": "0/1 nodes are unavailable: 1 node(s) had untolerated taint(s).",
}
VOLUMES = "0/1 nodes are unavailable: 1 node(s) had volume node affinity conflict."


@st.composite
def waiting_jobs(draw, name):
    gpu, pods = draw(st.sampled_from([1, 4, 8])), draw(st.integers(0, 2))
    fields = {
        "queue": draw(QUEUES),
        "phase": draw(st.sampled_from(["Pending", "Inqueue"])),
        "min_member": max(pods, 1) + draw(st.sampled_from([0, 0, 0, 1])),
        "min_resources": draw(st.sampled_from([None, amounts(gpu=gpu * max(pods, 1))])),
        "priority": draw(st.sampled_from([None, 100])),
    }
    extra = draw(st.sampled_from([{}, {}, {"gates": ("hold",)}, {"unmodelled": ("volume claims",)}]))
    return gang(name, pods=pods, gpu=gpu, **fields, **extra) if pods else group(name, **fields)


@st.composite
def clusters(draw):
    """With the messages that Volcano would have written."""
    nodes = [node(name, gpu=8, taints=draw(st.sampled_from([[], [], [TAINT]]))) for name in "ab"]
    limits = draw(st.sampled_from([{}, {"capability": amounts(gpu=4)}, {"state": "Closed"}, {"weight": 3}]))
    holders = [running(f"on-{on}", gpu=draw(st.sampled_from([1, 5, 8])), queue=draw(QUEUES), on=on) for on in "ab"]
    scenario = given(*nodes, queue("q", **limits), *holders).configure(
        draw(st.sampled_from([INSTALLED_POLICY, PREEMPT]))
    )
    scenario.submit(*(draw(waiting_jobs(name)) for name in "xy"))
    for wait in found(scenario).values():
        name, obstacle = wait.subject.removeprefix("podgroup/"), wait.details.obstacle
        pods = list(scenario.cluster.members(name).values())
        if obstacle and obstacle.action == "enqueue" and wait.cause in EVENTS:
            happen(scenario, NoticePosted, name, about="podgroup", reason="Unschedulable", message=EVENTS[wait.cause])
        elif pods and (message := CONDITIONS.get(wait.cause) or (pods[0].spec.unmodelled and not obstacle and VOLUMES)):
            condition = Condition(type="PodScheduled", status="False", message=message)
            happen(scenario, TaskConditionWritten, pods[0].name, condition=condition)
    return scenario


def found(scenario):
    with recorded(scenario) as recording:
        return {wait.subject: wait for wait in waits(recording, search=False)}


def with_less(scenario, lost_objects, loses_messages):
    """A kind that loses an object is no longer listed in full."""
    kept = [
        event
        for event in scenario.events
        if (event.kind, event.name) not in lost_objects
        if not (loses_messages and isinstance(event, NoticePosted | TaskConditionWritten))
    ]
    partial = {kind: "some" for kind, _ in lost_objects if kind != "policy"}
    coverage = CoverageEstablished(occurred_at=kept[0].occurred_at, extents={**kept[0].extents, **partial})
    return Scenario().apply(coverage, *kept[1:])


@settings(max_examples=40, deadline=None)
@for_all(clusters(), st.data())
def test_less_evidence_never_gives_another_sure_cause(scenario, data):
    objects = sorted({(event.kind, event.name) for event in scenario.events[1:]})
    lost = data.draw(st.sets(st.sampled_from(objects), max_size=3))
    before, after = found(scenario), found(with_less(scenario, lost, data.draw(st.booleans())))
    sure = {subject: wait.cause for subject, wait in after.items() if wait.confidence in ("confirmed", "likely")}
    assert sure == {subject: before[subject].cause for subject in sure}


@settings(max_examples=10, deadline=None)
@for_all(clusters())
def test_why_and_diagnose_name_the_same_cause(scenario):
    with recorded(scenario) as recording:
        listed, explainer = diagnose(recording, rules=["starvation"]).waits, Explainer(recording)
        answers = [explainer.explain(parse_reference([wait.subject])) for wait in listed]
    assert len(listed) == 2
    assert [(each.cause, each.confidence) for each in answers] == [(each.cause, each.confidence) for each in listed]
