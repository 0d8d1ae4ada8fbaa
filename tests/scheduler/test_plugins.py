"""What plugins declare, what they are told, and the reasons that they give."""

import json

import pytest

from lahar.domain import reasons as r
from lahar.domain.constraints import HostPort, Taint
from lahar.domain.wording import describe
from lahar.scheduler import Plugin
from lahar.scheduler.actions import ACTIONS
from lahar.scheduler.plugins import VOLCANO_PLUGINS
from lahar.scheduler.session import Operation, Statement
from lahar.testing.scenarios import config, gang, given, having, node, running
from tests.support import ROOT


def row(plugin):
    if not plugin.is_modelled:
        return None
    keys = [f"`{argument.key}`" for argument in plugin.arguments if argument.is_modelled]
    cells = (f"`{plugin.name}`", plugin.since or "", sorted(plugin.roles), plugin.reads, keys)
    return f"| {' | '.join(cell if isinstance(cell, str) else ', '.join(cell) for cell in cells)} |".replace("  ", " ")


def test_the_docs_list_each_plugin_as_it_declares_itself():
    plugins = sorted(VOLCANO_PLUGINS.values(), key=lambda plugin: plugin.name)
    table = "\n".join(filter(None, map(row, plugins)))
    skipped = ", ".join(f"`{plugin.name}`" for plugin in plugins if not plugin.is_modelled)
    page = (ROOT / "docs" / "compatibility.md").read_text()
    assert f"---|\n{table}\n\n" in page, f"Put this in docs/compatibility.md:\n{table}"
    assert f"| Plugins {skipped}, and unknown names |" in page


class OverBudget(r.PluginReason, kind="test.OverBudget", cause="resource-quota"):
    team: str
    spent: int = 0

    @property
    def summary(self):
        return f"team {self.team} is over its budget"

    @property
    def remedy(self):
        return "Ask finance."


def stored(reason):
    return r.Refusal(action="enqueue", reason=reason).model_dump_json(exclude_defaults=True)


def test_a_plugins_own_reason_reads_back_whole():
    reason = OverBudget(gate="budget", team="vision", spent=7)
    assert r.Refusal.model_validate_json(stored(reason)).reason == reason


def test_without_its_plugin_it_keeps_its_fields_wording_and_bytes(monkeypatch):
    reason = OverBudget(gate="budget", team="vision", spent=7)
    monkeypatch.delitem(r.REASONS, reason.kind)
    read = r.Refusal.model_validate_json(stored(reason)).reason
    assert (read.spent, read.cause_code, read.remedy, read.gist) == (7, "resource-quota", "Ask finance.", reason.gist)
    assert describe(read) == "team vision is over its budget"
    assert json.loads(stored(read)) == json.loads(stored(reason))


def test_a_code_belongs_to_one_class():
    with pytest.raises(TypeError, match="NoNode already belongs"):

        class Impostor(r.Reason, kind="NoNode"):
            pass


TAINTED = {"taints": [Taint(key="dedicated")]}
PORT = {"host_ports": (HostPort(port=80),)}


@pytest.mark.parametrize(
    ("parts", "asks", "cause"),
    [
        ([node("a", gpu=8, **TAINTED), node("b")], {}, "taint"),
        ([node("a", gpu=8, **TAINTED), node("b", gpu=8), running("old", gpu=8, on="b")], {}, "node-resources"),
        ([node("a", gpu=2, **TAINTED), node("b", gpu=2)], {}, "node-resources"),
        ([node("a", gpu=8)], {"node_selector": having(zone="x").requirements}, "node-selector"),
        (
            [node("a", gpu=8), node("b", gpu=8), running("p", cpu=1, on="a", **PORT), running("old", gpu=8, on="b")],
            PORT,
            "host-port",
        ),
    ],
)
def test_a_filter_is_the_cause_only_if_it_rules_out_the_nodes_that_would_do(parts, asks, cause):
    outcome = given(*parts, gang("job", gpu=4, **asks)).cycle(config("allocate", ["predicates"]))
    assert outcome.refusal("job").cause_code == cause


def follower(heard):
    class Follower(Plugin):
        def reserve(self, task, node):
            heard.append(f"+{task.name[3:]}")

        def release(self, task, node):
            heard.append(f"-{task.name[3:]}")

    return {"follower": Follower}


def test_a_plugin_hears_of_each_placement_and_of_its_rollback():
    heard = []
    cluster = given(node("a", gpu=8), gang("big", pods=3, gpu=4), gang("small", gpu=1))
    cluster.cycle(config("allocate", ["gang", "follower"]), plugins=follower(heard))
    assert heard == ["+big-0", "+big-1", "-big-1", "-big-0", "+small-0"]


def test_a_statement_rolls_back_to_a_checkpoint(monkeypatch):
    def action(session):
        old, new, place = session.state.tasks["ml/old-0"], session.state.tasks["ml/new-0"], session.state.nodes["a"]
        statement = Statement(session)
        statement.take(Operation("allocate", new, place), "Allocated")
        checkpoint = statement.checkpoint()
        statement.take(Operation("preempt", old, place), "Evicted")
        statement.rollback(checkpoint)
        statement.commit()

    monkeypatch.setitem(ACTIONS, "allocate", action)
    heard, cluster = [], given(node("a", gpu=8), running("old", gpu=4), gang("new", gpu=4, phase="Inqueue"))
    outcome = cluster.cycle(config("allocate", ["follower"]), plugins=follower(heard))
    assert (outcome.bound, outcome.evicted, heard) == ({"new-0": "a"}, {}, ["+new-0", "-old-0", "+old-0"])
