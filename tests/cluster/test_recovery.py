"""Which held-up decisions are given up."""

import pytest

from lahar.cluster.intents import Intents
from lahar.cluster.journal import Journal
from lahar.cluster.recovery import abandoned
from lahar.domain.constraints import Taint
from lahar.domain.events.node import NodeCordoned, NodeReadinessChanged, NodeRelabelled, NodeResized, NodeTaintsChanged
from lahar.domain.events.task import TaskBound
from lahar.store.log import Log
from lahar.testing.devices import claim_template, claiming, device_class, devices_on, resource_claim
from lahar.testing.scenarios import amounts, gang, given, node


def decided():
    """A gang of two with an open bind on each of two nodes."""
    cluster = given(node("a", cpu=1), node("b", cpu=1), gang("train", pods=2, cpu=1))
    cluster.cycle(settle=False)
    return cluster


def pod_for(cluster, name):
    (task,) = cluster.cluster.residents(name).values()
    return task


def change_b(cluster, event, **fields):
    return cluster.apply(event(**cluster.about(cluster.cluster.nodes["b"]), **fields))


def given_up(cluster, under_way=()):
    with Log.temporary() as log:
        log.append(cluster.events, after=0)
        intents = Intents(journal := Journal(log), "replica")
    intents.under_way.update({task.uid: intents.write_for(task) for task in under_way})
    return sorted(each.node for each in abandoned(journal.cluster, intents, "at a takeover", "replica", cluster.now))


@pytest.mark.parametrize(
    ("event", "fields"),
    [
        (NodeCordoned, {}),
        (NodeReadinessChanged, {"ready": False}),
        (NodeTaintsChanged, {"taints": (Taint(key="repair"),)}),
        (NodeResized, {"allocatable": amounts(cpu="500m", pods=110)}),
    ],
)
def test_a_gang_that_has_not_started_is_decided_afresh_when_one_node_no_longer_suits(event, fields):
    assert given_up(change_b(decided(), event, **fields)) == ["a", "b"]


def test_a_harmless_change_to_a_node_does_not_cost_a_part_bound_gang_its_place():
    cluster = decided()
    cluster.apply(TaskBound(**cluster.about(pod_for(cluster, "a")), node="a"))
    assert given_up(change_b(cluster, NodeRelabelled, labels={"inspected-at": "noon"})) == []
    assert given_up(change_b(cluster, NodeCordoned)) == ["b"]


def test_a_call_that_is_under_way_is_left_to_its_answer():
    cluster = change_b(decided(), NodeCordoned)
    assert given_up(cluster, under_way=[pod_for(cluster, "a"), pod_for(cluster, "b")]) == []


def test_a_bind_is_given_up_if_its_device_went_to_another_claim_meanwhile():
    cluster = given(node("a"), device_class(), devices_on("a", 2), claim_template("one"))
    cluster.add(gang("train", cpu=1, **claiming("one"))).cycle(settle=False)
    assert given_up(cluster.add(resource_claim("harmless", holding={"a": ["gpu-1"]}))) == []
    assert given_up(cluster.add(resource_claim("rival", holding={"a": ["gpu-0"]}))) == ["a"]
