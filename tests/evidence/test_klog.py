"""The scheduler's log, alone and beside other evidence."""

import pytest

from lahar.domain.cluster import Cluster
from lahar.evidence.following import KlogFollower
from lahar.evidence.kubernetes.objects import read_object
from lahar.evidence.kubernetes.transitions import Stamp, events_for
from lahar.evidence.records import KlogRecord, Place
from tests.evidence.making import (
    CONFIG,
    GONE,
    LONG_REFUSAL,
    SCHEDULER,
    UID,
    at,
    call,
    evictions,
    klog,
    listing,
    pod,
    preemption,
)
from tests.evidence.test_audit import EVICTED, STARTED


def tried(seconds, victim, beneficiary):
    return klog(seconds, f"Try to preempt Task <{victim}> for Task <{beneficiary}>", "preempt.go")


@pytest.mark.parametrize("arrange", [list, lambda lines: lines[::-1], lambda lines: lines + lines])
def test_an_eviction_comes_through_with_its_beneficiary_and_node(imported, arrange):
    assert evictions(imported(log=arrange(preemption(5)))) == [("ml/p", "preempt", "ml/urgent-0")]
    assert imported.one("task.evicted").node == "a"


def test_a_plan_that_was_rolled_back_is_no_eviction(imported):
    lines = [tried(1, "ml/p", "ml/big-0"), tried(1.1, "ml/other", "ml/big-0"), klog(1.2, "Discarding operations ...")]
    assert evictions(imported(log=lines + preemption(2))) == [("ml/p", "preempt", "ml/urgent-0")]


def test_in_1_15_a_discard_may_undo_one_node_and_leave_the_others(imported):
    lines = [
        tried(1, "ml/p", "ml/urgent-0"),
        tried(1.1, "ml/spared", "ml/urgent-1"),
        klog(1.2, "Discarding operations ..."),
        klog(1.3, "Committing operations ..."),
        klog(1.4, "Evicting pod ml/p, because of preempt"),
    ]
    assert evictions(imported(log=lines)) == [("ml/p", "preempt", "ml/urgent-0")]


def test_another_actions_eviction_does_not_take_a_stale_plan(imported):
    lines = [tried(1, "ml/p", "ml/big-0"), klog(1.4, "Evicting pod ml/p, because of gangpreempt")]
    assert evictions(imported(log=lines)) == [("ml/p", "gangpreempt", None)]


def test_an_eviction_that_failed_is_none(imported):
    imported(log=[*preemption(5), klog(5.1, "Failed to evict pod <ml/p>: &errors.StatusError{}", severity="E")])
    assert evictions(imported) == []
    assert imported.one("task.eviction-failed").name == "ml/p"


def test_a_reused_name_is_evicted_as_two_pods(imported):
    first, second = imported(log=preemption(5) + preemption(50)).events("task.evicted")
    assert first.uid != second.uid
    assert imported(log=preemption(5) + preemption(50)).result.events == 0


def test_a_dump_of_the_replacement_does_not_take_the_eviction(imported):
    imported(log=preemption(5), dump=listing(pod("ml/p", "2", 20, 5)))
    assert imported.one("task.evicted").uid != "2"
    assert imported.state().tasks["ml/p"].status == "Pending"


def test_the_audit_log_confirms_a_reclaim_line_that_prints_at_any_verbosity(imported):
    line = klog(19.9, "Try to reclaim Task <ml/p> for Tasks <ml/urgent-0>", "reclaim.go", "E")
    imported(log=[line], audit=[entry.replace("preempt", "reclaim") for entry in STARTED + EVICTED])
    assert evictions(imported) == [("ml/p", "reclaim", "ml/urgent-0")]


def test_only_a_committed_placement_counts_as_a_bind(imported):
    lines = [
        klog(1, "Binding Task <ml/waiting> to node <a>", "allocate.go"),
        klog(2, '"Try to allocate resource" queue="q" job="ml/g"', "allocate.go"),
        klog(3, "Binding Task <ml/p> to node <b>", "allocate.go"),
        klog(4, "Committing operations ..."),
    ]
    bound = imported(log=lines).one("task.bound")
    assert (bound.name, bound.node, bound.basis) == ("ml/p", "b", "assumed")


@pytest.mark.parametrize(
    "line",
    [
        klog(1, f"Failed to update job <ml/g>: {GONE}", severity="E"),
        f"Error while updating PodGroup with error: {GONE}",
        GONE,
    ],
)
def test_one_pasted_error_line_is_a_write_to_a_deleted_group(imported, line):
    rejection = imported(paste=line).one("status.write-rejected")
    assert (rejection.name, rejection.uid, rejection.cause, rejection.by_scheduler) == ("ml/g", UID, "deleted", True)
    assert imported.state().groups == {}
    assert imported(paste=line).result.events == 0


def test_a_failure_that_is_logged_twice_and_audited_is_one(imported):
    lines = [
        klog(2.01, f"Error while updating PodGroup with error: {GONE}", severity="E"),
        klog(2.02, f"Failed to update job <ml/g>: {GONE}", severity="E"),
    ]
    imported(log=lines, audit=[call(2, "update", "podgroups", "ml/g", by=SCHEDULER, code=409, uid=UID)])
    rejection = imported.one("status.write-rejected")
    assert (rejection.cause, rejection.sources) == ("deleted", ("audit:1", "log:1", "log:2"))


def test_the_release_is_narrowed_by_wording_and_overridden_by_the_option(imported):
    lines = [klog(1, '"SnapShot for scheduling" jobNum=1'), klog(2, "Try to allocate resource to Jobs in Queue <q>")]
    assert imported(log=lines).assumed("release") == "1.12 to 1.13"
    assert imported({"volcano_version": "v1.12.3"}, log=lines).events("volcano.release")[-1].latest == "1.12.3"


def test_cycles_and_panics_name_their_replica(imported):
    lines = [klog(1, "Open Session abc with <1> Job and <1> Queues"), "panic: runtime error: index out of range"]
    imported(**{"volcano-scheduler-1.log": lines})
    assert imported.one("volcano.session-opened").actor == "volcano-scheduler-1"
    assert imported.one("volcano.panicked").message == "panic: runtime error: index out of range"


@pytest.mark.parametrize(("between", "traces"), [(["Committing operations ..."], 1), ([], 0)])
def test_preemptors_are_lost_only_when_another_pass_used_them_up(imported, between, traces):
    messages = ["Considering Task <ml/urgent-0> on Node <a>.", *between, "No preemptor task in job <ml/urgent>."]
    imported(log=[klog(second, message, "preempt.go") for second, message in enumerate(messages)])
    assert [event.tried for event in imported.events("volcano.preemptors-lost")] == ["ml/urgent-0"] * traces


def test_a_followed_log_explains_the_eviction_of_a_known_pod():
    cluster = Cluster.of(events_for(Cluster(), read_object(pod(uid="1", node="a")), Stamp(at(0))))
    follower = KlogFollower()
    records = [KlogRecord(Place("s", 1), line, at(5), "s-0") for line in preemption(5)]
    (event,) = [event for record in records for event in follower.events_for(cluster, record, at(6))]
    assert (event.uid, event.beneficiary, event.actor, event.occurred_at) == ("1", "ml/urgent-0", "s-0", at(5.003))


def test_a_gang_that_starts_one_pod_short_has_lost_a_preemptor(imported):
    messages = [
        "Considering Task <ml/urgent-0> on Node <a>.",
        "Committing operations ...",
        "Considering Task <ml/urgent-1> on Node <a>.",
        "After pipelined Task <ml/urgent-1> to Node <a>",
        "No preemptor task in job <ml/urgent>.",
    ]
    imported(log=[klog(second, message, "preempt.go") for second, message in enumerate(messages)])
    assert imported.one("volcano.preemptors-lost").tried == "ml/urgent-0"


def test_one_log_under_two_names_is_told_once(imported):
    lines = [klog(1.000123, LONG_REFUSAL, "job_updater.go", "E"), klog(2.000456, LONG_REFUSAL, "job_updater.go", "E")]
    imported(export=[f"[pod/volcano-scheduler-x2k4q/c] {line}" for line in lines[1:]], scheduler=lines)
    assert [each.actor for each in imported.events("status.write-rejected")] == ["volcano-scheduler-x2k4q"] * 2


def test_a_cycle_may_be_split_between_files_of_any_name(imported):
    lines = preemption(1)
    assert imported(xab=lines[2:], xaa=lines[:2]).one("task.evicted").beneficiary == "ml/urgent-0"


def printed(config, seconds):
    lines = ["Successfully loaded Scheduler conf as follows:", *config.splitlines(), "Open Session 1 with"]
    return [klog(seconds + number / 10_000, line, "scheduler.go") for number, line in enumerate(lines)]


def test_the_config_is_read_from_a_log_that_prints_it(imported):
    policy = imported(log=printed(CONFIG + "    enablePreemptable: false\n", 1)[::-1]).state().policy
    assert policy.actions == ("enqueue", "allocate", "preempt")
    assert policy.tiers[0][0].switches == {"enablePreemptable": False}


def test_a_printed_config_that_changes_is_not_taken_to_hold_throughout(imported):
    lines = [*printed(CONFIG, 1), *printed(CONFIG.replace("preempt", "reclaim"), 9)]
    assert imported(log=lines).assumed("config") == "default"


def test_a_config_that_the_log_contradicts_is_doubted(imported):
    imported(log=[klog(1, "Successfully loaded Scheduler conf, actions: [allocate], plugins: []")], config=CONFIG)
    assert any("shows other actions: allocate." in each.statement for each in imported.result.assumptions)


def test_the_best_of_several_trials_is_the_bind(imported):
    messages = [
        *("Binding Task <ml/p> to node <a>", "Discarding operations ..."),
        *("Binding Task <ml/p> to node <b>", "Discarding operations ..."),
        *("After allocated Task <ml/p> to Node <a>: idle <cpu 0.00>", "Committing operations ..."),
    ]
    imported(log=[klog(1 + number / 100, message, "statement.go") for number, message in enumerate(messages)])
    assert imported.one("task.bound").node == "a"


@pytest.mark.parametrize(
    "line",
    [
        klog(1, "Observed a panic: &v1.Pod{Env:[{Name:KEY Value:hunter2}]}", "runtime.go", "E"),
        klog(1, "cannot reach https://me:hunter2@host with Bearer hunter2", "main.go", "F"),
        klog(1, 'Failed to update job <ml/g>: Put "https://host/g?key=hunter2": EOF', "job_updater.go", "E"),
    ],
)
def test_secrets_in_an_error_are_not_stored(imported, line):
    (message,) = (event.message for event in imported(scheduler=[line]).events() if hasattr(event, "message"))
    assert "hunter2" not in message
    assert message[:12] in line


@pytest.mark.parametrize(
    ("pipelined", "node"), [(["After pipelined Task <ml/urgent-0> to Node <a>: idle"], "a"), ([], None)]
)
def test_preempt_never_takes_the_node_that_reclaim_considered(imported, pipelined, node):
    lines = [
        klog(1, "Considering Task <ml/urgent-0> on Node <c>.", "reclaim.go"),
        klog(1.1, "Try to preempt Task <ml/p> for Task <ml/urgent-0>", "preempt.go"),
        *(klog(1.2, message, "statement.go") for message in [*pipelined, "Committing operations ..."]),
        klog(1.3, "Evicting pod ml/p, because of preempt"),
    ]
    assert imported(log=lines).one("task.evicted").node == node


def test_the_schedulers_last_words_are_understood(imported):
    (summary,) = imported(log=[*preemption(1), "finished without leader elect"]).result.inputs
    assert summary.not_understood == 0
