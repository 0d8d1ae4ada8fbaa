"""Every command reruns the same scheduler, and takes the same things on trust."""

from importlib.metadata import EntryPoint

import pytest

from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.reasons import PluginRefused
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import Reference
from lahar.replay.core.sufficiency import assumptions
from lahar.replay.remedies import find_remedies
from lahar.replay.why.explainer import explain
from lahar.scheduler import Plugin
from lahar.testing.scenarios import EPOCH, Scenario, config, gang, given, node, pod, running
from tests.diagnosis.support import found
from tests.replay.volcano import recorded


class SmallGangs(Plugin):
    def check_valid(self, job):
        return PluginRefused(gate="small", message="gangs have at most 2 pods") if job.spec.min_member > 2 else None


def replayer_of(scenario):
    replayer = Replayer()
    for event in scenario.events:
        replayer.apply(event)
    return replayer


def listing(*kinds):
    return Scenario().apply(CoverageEstablished(occurred_at=EPOCH, extents=dict.fromkeys(kinds, "complete")))


def assumed(scenario):
    return [(each.code, each.plugin, each.names, each.affects) for each in assumptions(replayer_of(scenario), "ml/x")]


@pytest.mark.parametrize(("pods", "gates", "verdicts"), [(3, ["small"], []), (2, [], ["defect"])])
def test_an_installed_plugin_refuses_alike_under_why_and_diagnose(monkeypatch, pods, gates, verdicts):
    point = EntryPoint("small", f"{__name__}:SmallGangs", "lahar.plugins")
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [point] * (group == point.group))
    # The config changes after a first rerun, so a scheduler that is kept warm has to take the plugin in.
    scenario = given(node("a", gpu=8)).configure(INSTALLED_POLICY).submit(gang("first", gpu=16)).wait(10)
    scenario.configure(config("enqueue, allocate", ["gang", "small"])).submit(gang("x", pods=pods, gpu=1))
    with recorded(scenario) as recording:
        assert [each.gate for each in explain(recording, Reference("podgroup", "ml/x")).blockers] == gates
    assert [each.verdict for each in found(scenario.wait(1), "pending-but-fits", after=60)] == verdicts
    assert assumed(scenario) == []


@pytest.mark.parametrize(
    ("actions", "plugin", "expected"),
    [
        ("allocate", "binpack", []),
        ("allocate", "vendor", [("plugin-not-modelled", "vendor", (), "anything")]),
        ("allocate", "task-topology", [("plugin-not-modelled", "task-topology", (), "node-choice")]),
        ("allocate", "pdb", [("kind-not-collected", "pdb", ("pdb",), "evictions")]),
        ("allocate, shuffle", "binpack", [("action-not-modelled", None, ("shuffle",), "evictions")]),
    ],
)
def test_what_a_config_asks_for_and_a_rerun_cannot_give(actions, plugin, expected):
    scenario = listing("pod", "node").add(node("a", gpu=8), gang("x", gpu=4))
    assert assumed(scenario.configure(config(actions, ["gang", plugin]))) == expected


def test_what_a_partial_snapshot_leaves_out():
    scenario = listing("pod").add(node("a", gpu=8), gang("x", gpu=4), pod("stray", gpu=1, on="b"))
    assert [(code, names) for code, _, names, _ in assumed(scenario)] == [
        ("config-assumed", ()),
        ("list-partial", ("node",)),
        ("nodes-unlisted", ("b",)),
    ]


@pytest.mark.parametrize(("kinds", "is_known"), [(("pdb",), True), ((), False)])
def test_budgets_that_were_not_collected_put_an_eviction_in_doubt(kinds, is_known):
    def cluster(actions):
        scenario = listing("pod", "podgroup", "queue", "node", "priorityclass", *kinds)
        scenario.configure(config(actions, ["priority", "pdb"], ["gang", "predicates"]))
        scenario.add(node("a", gpu=8), running("low", gpu=8, priority=1, labels={"app": "low"}))
        return scenario.submit(gang("x", gpu=8, priority=9))

    (finding,) = found(cluster("allocate, preempt"), "missed-preemption", after=60)
    assert ("were not collected" in finding.remedy) != is_known
    remedies = find_remedies(replayer_of(cluster("allocate")).fork(), "ml/x")
    confirmed = {remedy.changes[0].kind: remedy.confirmed for remedy in remedies}
    assert confirmed == {"action": is_known, "wait": True, "add-nodes": True}


def test_a_replayer_at_another_position_leaves_the_first_where_it_is():
    scenario = given(node("a", gpu=8))
    early = len(scenario.events)
    with recorded(scenario.submit(gang("x", gpu=4))) as recording:
        replayer = Replayer(recording).at(recording.head.position)
        assert (replayer.at(early).preview().binds, replayer.preview().binds) == ({}, {"ml/x-0": "a"})
