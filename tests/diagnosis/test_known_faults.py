"""Each fault of the catalogue fires on its trigger, and on nothing less."""

import pytest

from lahar.domain.behaviour import RELEASES
from lahar.domain.events.volcano import SchedulerPanicked
from lahar.domain.events.writes import StatusWriteAccepted, StatusWriteRejected
from lahar.domain.instants import EPOCH
from lahar.replay.core.recording import Recording
from lahar.replay.core.releases import named_release
from lahar.replay.diagnosis import Examination, available_rules, diagnose
from lahar.replay.faults import known_faults
from lahar.store.log import Log
from lahar.testing.scenarios import PREEMPT, gang, given, queue
from tests.diagnosis.fault_cases import CLUSTERS, CRASHES, ERRORS, NIL, NODE, cap, family, under
from tests.diagnosis.support import happen, of
from tests.support import lahar, lahar_json

FAULTS = known_faults()


def diagnosed(events, release):
    with Log.temporary() as log:
        log.append(events, after=0)
        with Recording(log) as recording:
            return diagnose(recording, rules=["known-fault"], volcano_version=release)


def verdict(name, events, release):
    """On this fault, or None. Only a wait takes a log to find."""
    fault = FAULTS[name]
    if fault.state or fault.eviction or fault.says:
        examination = Examination(rules=["known-fault"], volcano_version=release)
        for event in events:
            examination.hear(event)
        findings = examination.findings()
    else:
        findings = diagnosed(events, release).findings
    return next((finding.verdict for finding in findings if fault.text in finding.summary), None)


def check(name, hit, miss):
    fault = FAULTS[name]
    having = [each for each in RELEASES if fault.affects(named_release(each))] or [fault.releases[0][0]]
    assert verdict(name, hit, having[-1]) in (("defect",) if fault.strength == "proof" else ("defect", "suspected"))
    assert verdict(name, miss, having[-1]) is None
    for fixed in fault.fixed_in()[-1:]:
        assert verdict(name, hit, f"{fixed}.0" if fixed.count(".") == 1 else fixed) is None


def crash(message, stack):
    return SchedulerPanicked(occurred_at=EPOCH, message=message, frames=tuple(stack.split()))


@pytest.mark.parametrize("name", CLUSTERS)
def test_objects_meet_a_trigger(name):
    check(name, *(given(*CLUSTERS[name](hit)).events for hit in (True, False)))


@pytest.mark.parametrize("name", CRASHES)
def test_a_crash_is_told_by_its_place(name):
    message, stack = CRASHES[name]
    check(name, [crash(message, stack)], [crash(message, "vendor.Score")])


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_is_told_by_its_words(name):
    message, *words = ERRORS[name]
    about = {"about": "queue", "uid": "a", "name": "a", "occurred_at": EPOCH, "cause": "invalid"}
    check(name, *([StatusWriteRejected(**about, message=message.format(each))] for each in words))


def test_every_trigger_has_a_case():
    """One that another rule finds is tested with that rule."""
    assert {
        name for name, f in FAULTS.items() if not f.rule and (f.wait or f.state or f.eviction or not f.says)
    } == set(CLUSTERS)
    assert {name for name, fault in FAULTS.items() if fault.says} == {*CRASHES, *ERRORS}
    assert {fault.rule for fault in FAULTS.values() if fault.rule} <= available_rules().keys()


@pytest.mark.parametrize("release", [None, *RELEASES[::4]])
def test_a_release_alone_is_no_trigger(release):
    assert diagnosed(given(NODE, gang("g", gpu=1)).events, release).findings == ()


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("1.12.2", "defect"),
        ("1.12.3", None),
        ("1.13.0", "defect"),
        ("1.13.1", None),
        ("1.12", "suspected"),
        (None, "suspected"),
    ],
)
def test_a_backport_ends_a_fault_and_an_unsure_release_only_suspects_it(release, expected):
    name = "spare-replicaset-group"
    assert verdict(name, given(*CLUSTERS[name](True)).events, release) == expected


def test_a_trigger_that_sound_clusters_meet_needs_the_release():
    name = "vgpu-percentage-rounded-down"
    assert verdict(name, given(*CLUSTERS[name](True)).events, None) is None


@pytest.mark.parametrize("release", [None, "1.8", "1.8.2", "1.9.0"])
def test_a_cap_on_gpus_is_not_blamed_on_a_fault_of_untagged_builds(release):
    events = given(under(PREEMPT), *CLUSTERS["unlisted-pods-capped"](True)).events
    assert diagnosed(events, release).findings == ()


def test_a_wait_names_its_fault_and_the_way_round_replaces_the_usual_advice():
    fault = FAULTS["statefulset-group-stale"]
    (wait,) = diagnosed(given(*CLUSTERS[fault.name](True)).events, "1.12.1").waits
    assert (wait.cause, wait.details.fault.name) == ("queue-capability", fault.name)
    assert "issue 4516" in wait.summary
    assert wait.remedy == fault.remedy()


def test_a_broken_queue_tree_is_behind_the_waits_of_other_queues():
    (wait,) = diagnosed(given(*family(cap(cpu=65)), gang("g", gpu=1)).events, "1.12.1").waits
    assert wait.details.fault.name == "root-capability-replaced"


def test_a_refused_write_that_a_later_one_made_good_is_no_finding():
    scenario = given(queue("a"))
    happen(
        scenario, StatusWriteRejected, "a", about="queue", cause="invalid", message="status.allocated: Required value"
    )
    assert verdict("queue-status-refused", scenario.events, "1.7.0") == "defect"
    happen(scenario, StatusWriteAccepted, "a", about="queue")
    assert verdict("queue-status-refused", scenario.events, "1.7.0") is None


def test_a_crash_of_no_known_place_is_blamed_on_no_fault():
    assert diagnosed([crash(NIL, "")], "1.12.1").findings == ()


CONTROLLER_PANIC = """The controllers of Volcano 1.11.0 keep restarting.
```
panic: runtime error: slice bounds out of range [:-1]

goroutine 212 [running]:
volcano.sh/volcano/pkg/controllers/job/plugins/distributed-framework/mpi.(*Plugin).generateTaskHosts(0xc000a)
```
"""
DEPENDENCY = """Task train never starts on Volcano 1.13.0.
```yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pipe}
spec:
  tasks:
  - {name: prep, replicas: 1, template: {spec: {containers: [{name: a}]}}}
  - {name: train, replicas: 1, dependsOn: {name: [prep]}, template: {spec: {containers: [{name: a}]}}}
```
```
NAME          READY   STATUS      RESTARTS   AGE
pipe-prep-0   0/1     Completed   0          30m
```
"""
PARTITIONS = """Volcano 1.14.0 does not start this.
```yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: shards}
spec:
  tasks:
  - name: shard
    replicas: 2
    partitionPolicy: {totalPartitions: 1, partitionSize: 2, minPartitions: 1}
    template: {spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]}}
```
"""


@pytest.mark.parametrize(
    ("ticket", "name"),
    [
        (CONTROLLER_PANIC, "mpi-without-workers-panic"),
        (DEPENDENCY, "finished-dependency-not-ready"),
        (PARTITIONS, "subgroups-never-tried"),
    ],
    ids=["stack", "manifest-and-table", "manifest-alone"],
)
def test_a_pasted_ticket_is_enough(tmp_path, ticket, name):
    (tmp_path / "ticket.md").write_text(ticket)
    result = lahar_json("replay", tmp_path / "ticket.md", "--log", tmp_path / "log.db")
    assert [FAULTS[name].text in each["summary"] for each in of(result, "known-fault")] == [True]


def test_the_command_lists_the_faults_of_a_release():
    names = [{each["name"] for each in lahar_json("faults", "--volcano-version", v)} for v in ("1.14.0", "1.14.1")]
    assert names[0] - names[1] == {"subgroups-never-tried"}
    assert [each["name"] for each in lahar_json("faults", "4871")] == ["subgroups-never-tried"]
    assert lahar("faults", "no-such-fault").code == 2
