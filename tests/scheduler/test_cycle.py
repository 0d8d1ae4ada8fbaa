"""What a cycle writes, what it warns of, and users' own plugins."""

import re
from importlib.metadata import EntryPoint

import pytest

from lahar.domain.errors import LaharError
from lahar.domain.events.decisions import RefusalChanged
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.task import BindFailed
from lahar.domain.events.writes import StatusWriteRejected
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.reasons import PluginRefused
from lahar.domain.specs import NodeSpec
from lahar.extensions import plugins_for
from lahar.scheduler import Plugin, Scheduler
from lahar.testing.scenarios import config, gang, given, node, pod, queue, running
from tests.support import ROOT


def kinds(outcome):
    return [type(event).__name__ for event in outcome.cycle.events]


def test_a_group_goes_through_its_phases():
    cluster = given(node("a"), gang("job", pods=2, cpu=1))
    assert cluster.cycle().phases == {"job": "Inqueue"}
    assert cluster.kubelet().cycle().phases == {"job": "Running"}
    assert cluster.finish("job-0", "job-1").cycle().phases == {"job": "Completed"}
    assert cluster.cluster.groups["ml/job"].reported.succeeded == 2


def test_a_running_gang_that_loses_a_pod_is_unknown():
    cluster = given(node("a"), running("job", pods=2, cpu=1))
    assert cluster.finish("job-0", succeeded=False).cycle().phases == {"job": "Unknown"}


def test_a_gang_that_starts_again_is_pending_until_its_binds_have_settled():
    cluster = given(node("a"), gang("job", cpu=1, phase="Running"))
    outcome = cluster.cycle()
    assert (outcome.bound, outcome.phases) == ({"job-0": "a"}, {"job": "Pending"})
    assert cluster.cycle().phases == {"job": "Running"}


def test_a_gang_that_cannot_fit_is_marked_unschedulable():
    cluster = given(node("a", gpu=4), node("b", gpu=4), gang("job", gpu=6))
    cluster.cycle()
    (condition,) = cluster.cluster.groups["ml/job"].reported.conditions
    assert (condition.type, condition.reason) == ("Unschedulable", "NotEnoughResources")
    assert condition.message == "1/1 tasks in gang unschedulable: no suitable node has enough nvidia.com/gpu"


def test_a_queues_allocation_rolls_up_to_its_ancestors():
    queues = queue("root"), queue("team"), queue("leaf", parent="team")
    cluster = given(node("a"), *queues, running("one", queue="leaf", cpu=1), gang("two", cpu=2))
    cluster.cycle()
    reported = {name: known.reported.allocated["cpu"] for name, known in cluster.cluster.queues.items()}
    assert reported == {"root": 3000, "team": 1000, "leaf": 1000, "default": 2000}


def test_decisions_are_not_repeated_while_they_are_unsettled():
    cluster = given(node("a", gpu=8), gang("job", gpu=4), gang("stuck", gpu=1, pods=2, min_member=3))
    assert "BindDecided" in kinds(cluster.cycle(settle=False))
    assert kinds(cluster.cycle(settle=False)) == []


def test_what_failed_is_decided_again():
    cluster = given(node("a"), gang("job", cpu=1))
    cluster.cycle(settle=False)
    task, group = cluster.cluster.tasks["ml/job-0"], cluster.cluster.groups["ml/job"]
    rejection = {"about": "podgroup", "cause": "conflict", "decision": group.writing.position}
    cluster.apply(BindFailed(**cluster.about(task)), StatusWriteRejected(**cluster.about(group), **rejection))
    assert kinds(cluster.cycle()) == ["CycleDecided", "BindDecided", "PodGroupStatusDecided"]


def test_a_refusal_is_logged_when_its_cause_changes_and_not_when_its_figures_do():
    cluster = given(node("a", gpu=4), node("b", gpu=4), gang("job", gpu=6))
    cluster.cycle()
    moved = cluster.submit(node("c", gpu=5)).cycle()
    assert (moved.refusal("job").shortfalls[0].available, kinds(moved)) == (5, [])
    cluster.submit(node("d", gpu=6)).cycle()
    assert [len(event.refusals) for event in cluster.events if isinstance(event, RefusalChanged)] == [1, 0]


def test_a_refusal_is_not_logged_again_while_what_it_names_stays_short():
    cluster = given(node("a", cpu=4, gpu=1), gang("job", cpu=2, gpu=2))
    for round_ in range(3):
        cluster.cycle(config("allocate", []))
        cluster.submit(running(f"busy{round_}", cpu=3)).cycle()
        cluster.delete(f"busy{round_}")
    logged = [event.refusals[0].reason for event in cluster.events if isinstance(event, RefusalChanged)]
    assert [[shortfall.resource for shortfall in reason.shortfalls] for reason in logged] == [["nvidia.com/gpu"]]


def test_what_is_not_modelled_or_not_known_is_named():
    cluster = given(node("a"), gang("job", cpu=1, unmodelled=("DRA claims",)), pod("stray", cpu=1))
    cluster.apply(NodeAdded(**cluster.new("vague"), spec=NodeSpec()))
    policy = config("allocate, shuffle", ["usage", "gnag", {"name": "gang", "enabledPreemptable": False}])
    assert cluster.cycle(policy).cycle.warnings == (
        "the shuffle action is not modelled, and is skipped",
        "the usage plugin is not modelled, and is skipped",
        "no plugin is called 'gnag', so it is skipped",
        "enabledPreemptable in the gang plugin is not a key that Volcano reads, so it is ignored",
        "left out, since their size is unknown: node vague",
        "left pending until Volcano's controller gives them a PodGroup: pod ml/stray",
        "left pending, since Lahar does not model DRA claims: pod ml/job-0",
    )


class SmallGangs(Plugin):
    def check_valid(self, job):
        limit = self.option.arguments.get("limit", 8)
        if job.spec.min_member > limit:
            return PluginRefused(gate="small-gangs", message=f"gangs here have at most {limit} pods")
        return None


def install(monkeypatch, target):
    points = [
        EntryPoint("small-gangs", target, "lahar.plugins"),
        EntryPoint("unused", "broken:Plugin", "lahar.plugins"),
    ]
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: points)
    return config("allocate", ["gang", {"name": "small-gangs", "arguments": {"limit": 2}}])


def test_a_users_plugin_is_found_by_entry_point_and_recorded(monkeypatch):
    policy = install(monkeypatch, f"{__name__}:SmallGangs")
    cluster = given(node("a"), gang("large", pods=3, cpu=1), gang("small", cpu=1))
    outcome = cluster.cycle(policy, plugins=plugins_for(policy, INSTALLED_POLICY))
    assert outcome.bound == {"small-0": "a"}
    assert outcome.refusal("large").message == "gangs here have at most 2 pods"
    assert outcome.cycle.events[0].extensions == ("small-gangs",)


def test_the_plugin_in_the_docs_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "compatibility.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["cluster"].cluster.groups["ml/large"].refusals[0].reason.gate == "small-gangs"


@pytest.mark.parametrize(("target", "cause"), [("absent:Plugin", "cannot be loaded"), ("json:loads", "not a subclass")])
def test_a_broken_plugin_is_named(monkeypatch, target, cause):
    with pytest.raises(LaharError, match=f"small-gangs .* {cause}"):
        plugins_for(install(monkeypatch, target))


def test_a_preview_can_leave_out_other_jobs_and_later_actions():
    scenario = given(node("a", cpu=2), gang("first", cpu=2, priority=100), gang("second", cpu=2, priority=10))
    scheduler, asked = Scheduler(scenario.cluster), (INSTALLED_POLICY, scenario.now)
    assert scheduler.preview(*asked).binds == {"ml/first-0": "a"}
    assert scheduler.preview(*asked, only="ml/second").binds == {"ml/second-0": "a"}
    enqueued = scheduler.preview(*asked, until="enqueue")
    assert (enqueued.admitted[0], enqueued.binds) == ("ml/first", {})
