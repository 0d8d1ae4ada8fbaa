"""Deciding as a given release of Volcano."""

import re

import pytest

from lahar.domain.behaviour import FLAGS, RELEASES, behaviour_of
from lahar.domain.constraints import PodTerm
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Entry
from lahar.domain.requests import Container, PodResources
from lahar.replay.redecide import redecide
from lahar.testing.scenarios import (
    HOSTNAME,
    PREEMPT,
    RECLAIM,
    amounts,
    config,
    gang,
    given,
    having,
    node,
    queue,
    running,
)
from tests.support import ROOT, SHARED, lahar_json, needs_shared


@pytest.mark.parametrize(
    ("version", "release"),
    [("1.12", "1.12.4"), ("v1.9.0-eks", "1.9.0"), ("1.7", "1.7.0"), ("1.5", "1.7.0"), ("1.99", RELEASES[-1])],
)
def test_a_version_stands_for_its_last_patch_or_the_nearest_known_release(version, release):
    assert behaviour_of(version).release == release


def test_a_version_that_is_none_is_refused():
    with pytest.raises(LaharError, match="not a Volcano release"):
        behaviour_of("latest")


def test_every_flag_is_in_some_release_and_is_read_by_some_code():
    source = "".join(
        file.read_text() for folder in ("scheduler", "domain", "replay") for file in (ROOT / folder).rglob("*.py")
    )
    assert [name for name, flag in FLAGS.items() if not any(map(flag.is_in, RELEASES))] == []
    assert [name for name in FLAGS if not re.search(rf"behaviour\.{name.replace('-', '_')}\b", source)] == []


def test_the_docs_list_the_faults_of_the_newest_release():
    page = (ROOT / "docs" / "compatibility.md").read_text()
    assert [name for name in behaviour_of(RELEASES[-1]).flags if f"| `{name}` | {FLAGS[name].text} |" not in page] == []


@pytest.mark.parametrize(("release", "evicted"), [("1.10.2", {"low-0": "urgent-0"}), ("1.11", {}), (None, {})])
def test_a_policy_of_never_counts_from_1_11(release, evicted):
    cluster = given(
        node("a", gpu=8), running("low", gpu=8, priority=1), gang("urgent", gpu=8, priority=9, may_preempt=False)
    )
    assert cluster.cycle(PREEMPT, volcano_version=release).evicted == evicted


@pytest.mark.parametrize(("release", "victims"), [("1.13", 2), ("1.14", 1), ("1.15", 1)])
def test_reclaim_counts_idle_room_from_1_14(release, victims):
    cluster = given(
        node("a", gpu=8), running("hog", pods=3, gpu=2, queue="p", min_member=1), gang("new", gpu=4, queue="q")
    )
    assert len(cluster.cycle(RECLAIM, volcano_version=release).evicted) == victims


@pytest.mark.parametrize(("release", "phase"), [("1.12", "Running"), ("1.13", "Inqueue")])
def test_a_group_is_running_as_it_is_bound_before_1_13(release, phase):
    assert given(node("a"), gang("job", cpu=1)).cycle(volcano_version=release).cycle.phases == {"ml/job": phase}


@pytest.mark.parametrize(("release", "is_bound"), [("1.11", True), ("1.12", False)])
def test_a_closed_queue_counts_from_1_12(release, is_bound):
    cluster = given(queue("q", state="Closed"), node("a"), gang("job", cpu=1, queue="q"))
    assert bool(cluster.cycle(volcano_version=release).bound) == is_bound


@pytest.mark.parametrize(("release", "is_bound"), [("1.9", True), ("1.10", False)])
def test_a_sidecar_adds_to_the_request_from_1_10(release, is_bound):
    main, sidecar = Container(requests=amounts(cpu=3)), Container(requests=amounts(cpu=2), is_sidecar=True)
    job = gang("job", cpu=5, resources=PodResources(containers=(main,), init_containers=(sidecar,)))
    assert bool(given(node("a", cpu=4), job).cycle(volcano_version=release).bound) == is_bound


def test_a_plugin_is_skipped_in_a_release_that_lacks_it():
    cluster = given(queue("q", capability=amounts(cpu=1)), node("a"), gang("job", cpu=2, queue="q"))
    outcome = cluster.cycle(config("allocate", ["capacity"]), volcano_version="1.8")
    assert (outcome.bound, outcome.cycle.warnings) == (
        {"job-0": "a"},
        ("Volcano 1.8.2 has no capacity plugin, so it is skipped",),
    )


@pytest.mark.parametrize(("release", "bound"), [("1.15.1", 2), (None, 1)])
def test_a_fault_is_copied_only_when_a_release_is_asked_for(release, bound):
    apart = (PodTerm(topology_key=HOSTNAME, selector=having(app="b")),)
    cluster = given(node("n"), gang("a", cpu=1, required_anti_affinity=apart), gang("b", cpu=1, labels={"app": "b"}))
    assert len(cluster.cycle(volcano_version=release).bound) == bound


def test_a_cycle_records_its_release_and_is_decided_again_as_it():
    cluster = given(node("a"), gang("job", cpu=1))
    assert cluster.cycle(volcano_version="1.9").cycle.events[0].behaviour == behaviour_of("1.9.1")
    result = redecide(Entry(position, 1, 0, event) for position, event in enumerate(cluster.events, 1))
    assert (result.cycles, result.difference) == (1, None)


@needs_shared
@pytest.mark.parametrize(
    ("example", "key", "expected"),
    [
        ("backfill-ignores-nomination", "binds", {"job-m-worker-0": "node-3"}),
        ("dry-run-first-victim", "evicted", {"job-a-worker-0", "job-d-worker-3", "job-b-worker-0"}),
        ("nominated-preempts-again", "evicted", {"job-a-worker-0"}),
        ("victim-order-resorted", "evicted", {"job-a-worker-0", "job-b-worker-1", "job-b-worker-2"}),
        ("deserved-float-tie", "binds", {"job-g-worker-0": "node-0", "job-i-worker-1": "node-1"}),
    ],
)
def test_decides_as_volcano_was_seen_to(example, key, expected):
    folder = SHARED / "agreement" / "examples" / example
    result = lahar_json("schedule", folder / "cluster.yaml", "--config", folder / "scheduler.yaml")
    if key == "evicted":
        assert {pod.partition("/")[2] for pod in result[key]} == expected
    else:
        assert expected.items() <= {pod.partition("/")[2]: place for pod, place in result[key].items()}.items()
