"""`lahar schedule`, and deciding its cycles again."""

import json

import pytest

from lahar.domain.events.base import Entry
from lahar.domain.events.decisions import BindDecided, CycleDecided, EvictionDecided
from lahar.replay.redecide import redecide
from lahar.testing.scenarios import PREEMPT, config, gang, given, node, running
from tests.support import lahar, lahar_json

CONFIG = "actions: allocate, preempt\ntiers:\n- plugins:\n  - name: priority\n"


def job(name, node=None, priority_class=None):
    metadata = {"name": name, "namespace": "ml"}
    group = {"queue": "default", "minMember": 1, "priorityClassName": priority_class}
    yield {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": metadata, "spec": group}
    yield {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**metadata, "annotations": {"scheduling.k8s.io/group-name": name}},
        "spec": {
            "schedulerName": "volcano",
            "nodeName": node,
            "containers": [{"resources": {"requests": {"cpu": "2"}}}],
        },
        "status": {"phase": "Running" if node else "Pending"},
    }


@pytest.fixture
def snapshot(tmp_path):
    items = [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": "a"},
            "status": {"allocatable": {"cpu": "2", "pods": "9"}},
        },
        {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "default"}},
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 100},
        *job("old", node="a"),
        *job("urgent", priority_class="high"),
    ]
    (tmp_path / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    (tmp_path / "scheduler.yaml").write_text(CONFIG)
    return tmp_path / "cluster.json", "--config", tmp_path / "scheduler.yaml"


def test_one_cycle_evicts_and_pipelines(snapshot):
    result = lahar_json("schedule", *snapshot)
    assert (result["binds"], result["evicted"], result["pipelined"]) == ({}, ["ml/old"], {"ml/urgent": ["a"]})
    assert result["phases"]["ml/urgent"] == "Inqueue"
    assert "urgent (priority high, 100) outranks old (0) in queue default." in lahar("schedule", *snapshot).out


def test_more_cycles_run_until_nothing_happens_and_the_log_verifies(snapshot, tmp_path):
    result = lahar_json("schedule", *snapshot, "--cycles", 100, "--log", tmp_path / "log.db")
    assert (result["binds"], result["phases"]["ml/urgent"], result["pipelined"]) == ({"ml/urgent": "a"}, "Running", {})
    verified = lahar_json("verify", "--log", tmp_path / "log.db")
    assert (verified["ok"], verified["cycles"]) == (True, result["cycles"] - 1)


def test_a_deadline_that_the_snapshot_does_not_reach_is_named(snapshot, tmp_path):
    cluster = json.loads(snapshot[0].read_text())
    for item in cluster["items"]:
        item["metadata"]["creationTimestamp"] = "2024-05-01T08:00:00Z"
    snapshot[0].write_text(json.dumps(cluster))
    (tmp_path / "scheduler.yaml").write_text(CONFIG + "  - {name: sla, arguments: {sla-waiting-time: 1h}}\n")
    (warning,) = lahar_json("schedule", *snapshot)["warnings"]
    assert "deadline at 2024-05-01T09:00:00" in warning


@pytest.mark.parametrize(("cycles", "phase"), [(60, "Pending"), (61, "Inqueue")])
def test_idle_cycles_lead_up_to_a_deadline(snapshot, cycles, phase):
    cluster = json.loads(snapshot[0].read_text())
    cluster["items"][-2]["metadata"]["creationTimestamp"] = "2024-05-01T08:00:00Z"
    cluster["items"][-2]["spec"]["minResources"] = {"cpu": "9"}
    snapshot[0].write_text(json.dumps(cluster))
    sla = "{name: sla, arguments: {sla-waiting-time: 1m}}"
    snapshot[2].write_text(f"actions: enqueue\ntiers:\n- plugins: [{sla}]\n- plugins: [{{name: overcommit}}]\n")
    assert lahar_json("schedule", *snapshot, "--cycles", cycles)["phases"]["ml/urgent"] == phase


def test_a_volcano_job_and_a_member_that_names_no_scheduler_are_said_to_be_left_out(snapshot):
    cluster = json.loads(snapshot[0].read_text())
    del cluster["items"][-1]["spec"]["schedulerName"]
    spec = {"tasks": [{"replicas": 1, "template": {"spec": {"containers": [{"name": "c"}]}}}]}
    vcjob = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec}
    snapshot[0].write_text(json.dumps({**cluster, "items": [*cluster["items"], vcjob]}))
    unborn, foreign = lahar_json("schedule", *snapshot)["warnings"]
    assert unborn.endswith("pods of a Volcano Job: default/train")
    assert foreign == "left to the scheduler default-scheduler, though they are in a PodGroup: ml/urgent"


@pytest.mark.parametrize(
    ("plugin", "key", "ignored", "read"),
    [
        ("binpack", "binpack.weight", '"10"', "10"),
        ("nodeorder", "leastrequested.weight", "0.5", "5"),
        ("overcommit", "overcommit-factor", '"1.5"', "1.5"),
    ],
)
def test_a_number_of_a_type_that_volcano_ignores_is_named(snapshot, plugin, key, ignored, read):
    def warnings(value):
        snapshot[2].write_text(f"{CONFIG}  - {{name: {plugin}, arguments: {{{key}: {value}}}}}\n")
        return lahar_json("schedule", *snapshot)["warnings"]

    assert warnings(ignored)[0].startswith(f"{key} of the {plugin} plugin is ignored")
    assert warnings(read) == []


def test_a_default_queue_that_is_left_out_is_created_as_in_volcano(snapshot):
    cluster = json.loads(snapshot[0].read_text())
    snapshot[0].write_text(json.dumps({**cluster, "items": [i for i in cluster["items"] if i["kind"] != "Queue"]}))
    assert lahar_json("schedule", *snapshot)["evicted"] == ["ml/old"]


def test_an_input_with_nothing_to_schedule_is_said_to_be_so(snapshot):
    (warning,) = lahar_json("schedule", snapshot[-1])["warnings"]
    assert "no pod or PodGroup" in warning


def test_the_default_config_is_assumed_and_said(snapshot):
    result = lahar("schedule", snapshot[0])
    assert result.out.startswith("The evidence has no scheduler config")
    assert "ml/urgent waits." in result.out


def test_a_config_that_volcano_would_refuse_is_an_error(snapshot):
    snapshot[2].write_text(CONFIG.replace("preempt", "premept"))
    result = lahar("schedule", *snapshot)
    assert result.code == 2
    assert "'premept' is not an action" in result.err


def history():
    cluster = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1))
    cluster.submit(gang("release", gpu=4, priority=1000)).cycle(PREEMPT)
    cluster.kubelet().cycle()
    return cluster.events


def checked(events):
    return redecide(Entry(position, 1, event.occurred_at, event) for position, event in enumerate(events, 1))


def altered(kind, **fields):
    events = history()
    index = next(index for index, event in enumerate(events) if isinstance(event, kind))
    events[index] = events[index].model_copy(update=fields)
    return index + 1, checked(events)


def test_an_honest_log_is_decided_the_same_way_again():
    result = checked(history())
    assert (result.cycles, result.difference, result.unchecked) == (2, None, [])


def test_the_first_difference_is_named():
    position, result = altered(BindDecided, node="b")
    assert (
        result.difference
        == f"Event {position} is BindDecided for ml/release-0 with node b, where the scheduler decides a."
    )
    position, result = altered(EvictionDecided, name="ml/sweep-0")
    assert result.difference == (
        f"Event {position} is EvictionDecided for ml/sweep-0, "
        "where the scheduler decides EvictionDecided for ml/sweep-1."
    )


def test_a_decision_that_is_missing_or_belongs_to_no_cycle_is_found():
    events = history()
    index = next(index for index, event in enumerate(events) if isinstance(event, BindDecided))
    assert "The log ends where the scheduler decides BindDecided" in checked(events[:index]).difference
    assert "which the scheduler does not decide" in checked([*events, events[index]]).difference


def test_a_cycle_of_another_version_counts_as_checked_if_it_is_decided_alike():
    _, result = altered(CycleDecided, version="0")
    assert (result.cycles, result.difference, result.unchecked) == (2, None, [])


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"version": "0", "policy": config("enqueue", [])}, "scheduler version 0"),
        ({"extensions": ("mine",)}, "mine is not installed"),
        ({"flags": ("from-the-future",)}, "no behaviour flag from-the-future"),
    ],
)
def test_a_cycle_that_cannot_be_repeated_is_unchecked(fields, why):
    _, result = altered(CycleDecided, **fields)
    assert (result.cycles, result.difference) == (1, None)
    assert why in result.unchecked[0]
