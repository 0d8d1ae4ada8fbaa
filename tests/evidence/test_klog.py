"""The scheduler's log, alone and beside other evidence."""

import json
import textwrap
from datetime import UTC, datetime, timedelta

import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.instants import format_instant
from lahar.evidence.following import KlogFollower
from lahar.evidence.kubernetes.objects import read_object
from lahar.evidence.kubernetes.transitions import Stamp, events_for
from lahar.evidence.records import KlogRecord, Place
from tests.evidence.making import CONFIG, SCHEDULER, START, at, call, klog, listing, pod, preemption
from tests.evidence.test_audit import EVICTED, STARTED

UID = "655e1ae8-ff21-4f85-ba71-c76bd84a341d"
GONE = (
    'Operation cannot be fulfilled on podgroups.scheduling.volcano.sh "g": StorageError: invalid object, Code: 4, '
    "Key: /registry/scheduling.volcano.sh/podgroups/ml/g, ResourceVersion: 0, AdditionalErrorMsg: Precondition failed: "
    f"UID in precondition: {UID}, UID in object meta: "
)


def tried(seconds, victim, beneficiary):
    return klog(seconds, f"Try to preempt Task <{victim}> for Task <{beneficiary}>", "preempt.go")


def evictions(imported):
    return [(event.name, event.action, event.beneficiary) for event in imported.events("task.evicted")]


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


def test_year_and_zone_are_taken_from_the_audit_log(imported):
    imported(log=preemption(20, start=START + timedelta(hours=8)), audit=STARTED + EVICTED)
    assert evictions(imported) == [("ml/p", "preempt", "ml/urgent-0")]
    assert (imported.assumed("year"), imported.assumed("zone")) == ("2026", "UTC+08:00")


def test_alone_the_log_has_a_stand_in_year_and_says_so(imported):
    eviction = imported(log=preemption(5)).one("task.evicted")
    assert (format_instant(eviction.occurred_at)[:19], eviction.precision) == ("2000-03-14T09:00:05", "assumed")
    assert imported.assumed("year") == "2000"


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30", "UTC+0530"])
def test_options_give_the_year_and_zone(imported, zone):
    imported({"year": 2026, "zone": zone}, log=preemption(5))
    assert imported.one("task.evicted").occurred_at == at(5.003 - 5.5 * 3600)


def test_a_wrappers_time_gives_the_year_and_zone(imported):
    imported(log=[f"2026-03-14T01:00:05.100000000Z {line}" for line in preemption(5)])
    assert imported.one("task.evicted").occurred_at == at(5.003 - 8 * 3600)


def test_a_log_may_cross_new_year(imported):
    imported({"year": 2025}, log=preemption(59.998, start=datetime(2025, 12, 31, 23, 59, tzinfo=UTC)))
    eviction = imported.one("task.evicted")
    assert (format_instant(eviction.occurred_at)[:19], eviction.beneficiary) == ("2026-01-01T00:00:00", "ml/urgent-0")


@pytest.mark.parametrize("options", [{"zone": "Mars/Olympus"}, {"year": 26}, {"volcano_version": "latest"}])
def test_a_bad_option_is_refused_before_the_log_is_made(imported, options):
    with pytest.raises(LaharError, match="is not a"):
        imported(options, log=preemption(5))
    assert not imported.log.exists()


def test_the_release_is_narrowed_by_wording_and_overridden_by_the_option(imported):
    lines = [klog(1, '"SnapShot for scheduling" jobNum=1'), klog(2, "Try to allocate resource to Jobs in Queue <q>")]
    assert imported(log=lines).assumed("release") == "1.12 to 1.13"
    assert imported({"volcano_version": "v1.12.3"}, log=lines).events("volcano.release")[-1].latest == "1.12.3"


OPENED = klog(1, "Open Session abc with <1> Job and <1> Queues")


def stack(frame):
    return ["goroutine 1 [running]:", f"{frame}.run(0x0)", f"\t/go/src/{frame}/run.go:3 +0x9"]


@pytest.mark.parametrize(
    ("lines", "is_the_schedulers"),
    [
        (["panic: boom", *stack("volcano.sh/volcano/pkg/scheduler"), OPENED], True),
        ([OPENED, "panic: boom", *stack("k8s.io/client-go/tools/cache")], True),
        ([OPENED, klog(2, "leaderelection lost", "server.go", "F")], True),
        ([OPENED, "panic: boom", *stack("volcano.sh/volcano/pkg/controllers/job")], False),
        ([OPENED, "panic: boom", *stack("example.org/trainer")], False),
        ([OPENED, "ops.cpp:1:10: fatal error: Python.h: No such file or directory"], False),
        ([f"[pod/vc-0/a] {OPENED}", f"[pod/admission-0/a] {klog(2, 'cannot listen', 'server.go', 'F')}"], False),
    ],
)
def test_only_the_schedulers_own_crashes_are_kept(imported, lines, is_the_schedulers):
    assert bool(imported(ticket=lines).events("volcano.panicked")) == is_the_schedulers
    assert bool(imported.result.inputs[0].notes) != is_the_schedulers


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


def test_a_scheduler_whose_clock_is_ahead_does_not_evict_the_replacement(imported):
    replacement = call(25.1, "create", "pods", "ml/p", answer=pod("ml/p", "2", 16, 25))
    imported(log=preemption(30), audit=[*STARTED, *EVICTED, replacement, call(90, "get", "pods", "ml/p")])
    eviction = imported.one("task.evicted")
    assert (eviction.uid, eviction.beneficiary) == ("1", "ml/urgent-0")


def test_old_pods_that_a_starting_scheduler_adds_say_nothing_of_the_zone(imported):
    imported(log=[klog(7200, "Added pod <ml/p> into cache.")], dump=listing(pod("ml/p", "1", 10, 0)))
    assert imported.assumed("zone") == "UTC"


def test_a_dump_of_the_cache_takes_the_time_of_its_log_record(imported):
    task = "Task (1:ml/p): job ml/g, status Running, pri 1, resreq cpu 1000.00, memory 0.00, preemptable true"
    job = "\nJob (ml/g): namespace ml (q), name g, minAvailable 1, podGroup <nil>"
    imported(
        {"year": 2026},
        log=[klog(1, "Open Session a with"), klog(5, job, "dumper.go"), f"\t 0: {task}", klog(9, "Close")],
    )
    assert imported.one("task.started").occurred_at == at(5)
    assert imported.state().tasks["ml/p"].spec.scheduler_name == "volcano"


def test_a_reason_that_is_cut_short_is_unknown(imported):
    assert evictions(imported(log=[klog(1, "Evicting pod ml/p, because of pre")])) == [("ml/p", None, None)]


REFUSED = klog(1, f"Failed to update job <ml/g>: {GONE}", "job_updater.go", "E")
MANGLED = {
    "wrapped": textwrap.fill(REFUSED, 72, break_long_words=False, break_on_hyphens=False),
    "curly quotes": GONE.replace('"g"', "\u201cg\u201d"),
    "escaped quotes": json.dumps(GONE)[1:-1],
    "name taken for a tag": REFUSED.replace("<ml/g>", ""),
    "structured": klog(1, f'"Failed to update job" err={json.dumps(GONE)}', "job_updater.go", "E"),
}


@pytest.mark.parametrize("form", MANGLED)
def test_an_error_line_survives_a_ticket(imported, form):
    rejected = imported(ticket=MANGLED[form]).one("status.write-rejected")
    assert (rejected.name, rejected.uid, rejected.cause) == ("ml/g", UID, "deleted")


@pytest.mark.parametrize(("opening", "closing"), [("&lt;", "&gt;"), ("\\<", "\\>")])
def test_escaped_brackets_hide_no_preemptor(imported, opening, closing):
    lines = [line.replace("<", opening).replace(">", closing) for line in preemption(1)]
    assert imported(ticket=lines).one("task.evicted").beneficiary == "ml/urgent-0"


def test_a_ticket_may_state_the_release(imported):
    assert imported(ticket=[*preemption(1), "- Volcano Version: v1.9.0"]).assumed("release") == "1.9.0"


REFUSED = (
    'Failed to update job <ml/g>: Operation cannot be fulfilled on podgroups.scheduling.volcano.sh "g": StorageError: '
    "invalid object, Code: 4, Key: /registry/scheduling.volcano.sh/podgroups/ml/g, ResourceVersion: 0, "
    "AdditionalErrorMsg: Precondition failed: UID in precondition: 0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f, "
    "UID in object meta: "
)
FOLDINGS = {
    "e-mail": lambda line, width: textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False),
    "terminal": lambda line, width: [line[start : start + width].rstrip() for start in range(0, len(line), width)],
}


@pytest.mark.parametrize("width", [72, 80, 100, 132])
@pytest.mark.parametrize("fold", FOLDINGS.values(), ids=FOLDINGS)
def test_folded_lines_are_put_together(imported, fold, width):
    lines = [*preemption(1), klog(2, REFUSED, "job_updater.go", "E")]
    imported(log=[*(row for line in lines for row in fold(line, width)), "Any idea?"])
    refusal = imported.one("status.write-rejected")
    assert imported.one("task.evicted").beneficiary == "ml/urgent-0"
    assert (refusal.name, refusal.uid, refusal.cause) == ("ml/g", "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f", "deleted")
    assert "idea" not in refusal.message


def test_one_log_under_two_names_is_told_once(imported):
    lines = [klog(1.000123, REFUSED, "job_updater.go", "E"), klog(2.000456, REFUSED, "job_updater.go", "E")]
    imported(export=[f"[pod/volcano-scheduler-x2k4q/c] {line}" for line in lines[1:]], scheduler=lines)
    assert [each.actor for each in imported.events("status.write-rejected")] == ["volcano-scheduler-x2k4q"] * 2


def test_a_cycle_may_be_split_between_files_of_any_name(imported):
    lines = preemption(1)
    assert imported(xab=lines[2:], xaa=lines[:2]).one("task.evicted").beneficiary == "ml/urgent-0"


def test_another_programs_klog_is_not_the_schedulers_log(imported):
    imported(paste=[klog(1, "couldn't get resource list", "memcache.go", "E"), listing(pod())])
    assert "the scheduler's log" in [each.what for each in imported.result.missing]


@pytest.mark.parametrize("stamp", ["2026-03-14T09:20:00Z", 1773480000000.123])
def test_a_line_that_was_shipped_late_keeps_its_own_time(imported, stamp):
    imported(log=[json.dumps({"ts": stamp, "log": line}) for line in preemption(1)])
    assert imported.one("task.evicted").occurred_at == at(1.003)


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


def replaced_pods(skew):
    """A list of three pods that replaced evicted ones, and the log of that by a clock that is `skew` seconds ahead."""
    pods, lines = [], [klog(-100, "Open Session 1 with"), klog(200, "Open Session 2 with")]
    for number, start in enumerate((10, 20, 40)):
        name, logged = f"ml/p{number}", start + skew
        pods.append(pod(name, str(number), 50 + number, start + 2, node="a", bound=start + 5))
        lines += [
            *preemption(logged, name),
            klog(logged + 1.9, f"Deleted pod <{name}> from cache."),
            klog(logged + 2.1, f"Added pod <{name}> into cache."),
            klog(logged + 5.1, f"Binding Task <{name}> to node <a>"),
            klog(logged + 5.2, "Committing operations ..."),
        ]
    return {"dump": listing(*pods), "log": lines}


@pytest.mark.parametrize(("skew", "noted"), [(0, []), (1.2, []), (7, ["7 s fast"]), (-70, ["1 min 10 s slow"])])
def test_a_clock_that_is_off_is_corrected(imported, skew, noted):
    imported(**replaced_pods(skew))
    assert [each.value for each in imported.result.assumptions if each.about == "clock"] == noted
    evicted = [(each.occurred_at - at(0)) / 1e6 for each in imported.events("task.evicted")]
    assert evicted == pytest.approx([10, 20, 40], abs=1.5)
    assert {task.uid for task in imported.state().tasks.values()} == {"0", "1", "2"}


def short_log(skew, *audit):
    """A log of a few seconds, by a clock that is off by more, and an audit log of the same acts."""
    lines = [klog(0.1 + skew, "Added pod <ml/p> into cache."), klog(1.4 + skew, "Binding Task <ml/p> to node <a>")]
    lines += [klog(1.45 + skew, "Committing operations ..."), *preemption(20 + skew)]
    return {"log": lines, "audit": [*STARTED, *EVICTED, *audit]}


@pytest.mark.parametrize("skew", [-100, 100])
def test_an_audit_log_that_spans_a_short_log_shows_its_clock_to_be_off(imported, skew):
    imported(**short_log(skew, *(call(seconds, "get", "pods", "ml/other") for seconds in (-200, 200))))
    assert imported.assumed("clock") == ("1 min 40 s fast" if skew > 0 else "1 min 40 s slow")
    assert imported.one("task.evicted").beneficiary == "ml/urgent-0"


def test_a_short_log_that_may_tell_of_later_pods_is_believed_with_a_warning(imported):
    (doubt,) = (each for each in imported(**short_log(100)).result.assumptions if each.about == "clock")
    assert "ran 1 min 40 s fast, pods and evictions are counted twice" in doubt.statement
    assert len(imported.events("task.evicted")) == 2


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


def burst():
    """Two gangs are bound and a pod is preempted, all in one millisecond."""
    messages = [
        *("Binding Task <ml/a> to node <a>", "Committing operations ..."),
        *("Binding Task <ml/b> to node <b>", "Discarding operations ..."),
        *("Binding Task <ml/b> to node <b>", "Committing operations ..."),
        *("Binding Task <ml/c> to node <b>", "Discarding operations ..."),
        *("Try to preempt Task <ml/p> for Task <ml/urgent-0>", "Committing operations ..."),
        "Evicting pod ml/p, because of preempt",
        'Failed to update job <ml/g>: podgroups.scheduling.volcano.sh "g" not found',
    ]
    opening = [klog(n + 0.000123, f"Open Session {n:036} with <1> Job") for n in (1, 2)]
    return [opening[0], *(klog(1.005 + n / 1e5, message) for n, message in enumerate(messages, 1)), opening[1]]


CUT = [line[:18] + line[21:] for line in burst()]


@pytest.mark.parametrize(
    "files",
    [
        {"a": CUT},
        {"a": CUT[::-1]},
        {"a": CUT * 2},
        {"a": CUT, "b": CUT[::-1]},
        {"a": CUT, "b": burst()},
        {"a": burst(), "b": CUT},
    ],
    ids=["alone", "newest first", "repeated", "twice", "before the exact log", "after the exact log"],
)
def test_times_that_are_cut_to_milliseconds_lose_and_double_nothing(imported, files):
    imported({"year": 2026}, **files)
    assert [(each.name, each.node) for each in imported.events("task.bound")] == [("ml/a", "a"), ("ml/b", "b")]
    assert imported.one("task.evicted").beneficiary == "ml/urgent-0"
    assert len(imported.events("status.write-rejected")) == 1
    assert len(imported.events("volcano.session-opened")) == 2


def test_a_pod_may_be_replaced_within_a_millisecond(imported):
    def bound(seconds, to):
        return [klog(seconds, f"Binding Task <ml/p> to node <{to}>"), klog(seconds, "Committing operations ...")]

    replaced = [klog(5, "Deleted pod <ml/p> from cache."), klog(5, "Added pod <ml/p> into cache.")]
    imported({"year": 2026}, log=[klog(1, "Added pod <ml/p> into cache."), *bound(2, "a"), *replaced, *bound(6, "b")])
    assert imported.story() == ["created", "bound", "deleted", "created", "bound"]
