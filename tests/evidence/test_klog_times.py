"""When the scheduler's lines were written: their year and zone, a clock that is off, and times that are cut."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from lahar.domain.errors import LaharError
from lahar.domain.instants import format_instant
from tests.evidence.making import (
    START,
    at,
    call,
    evictions,
    klog,
    listing,
    pod,
    preemption,
)
from tests.evidence.test_audit import EVICTED, STARTED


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


@pytest.mark.parametrize("stamp", ["2026-03-14T09:20:00Z", 1773480000000.123])
def test_a_line_that_was_shipped_late_keeps_its_own_time(imported, stamp):
    imported(log=[json.dumps({"ts": stamp, "log": line}) for line in preemption(1)])
    assert imported.one("task.evicted").occurred_at == at(1.003)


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


@pytest.mark.parametrize("skew", [-100, -40, 40, 100])
@pytest.mark.parametrize("audit", [STARTED + EVICTED, EVICTED], ids=["whole", "from the eviction on"])
def test_a_log_that_is_shorter_than_its_skew_doubles_no_eviction(imported, skew, audit):
    imported(log=short_log(skew)["log"], audit=audit)
    assert imported.one("task.evicted").beneficiary == "ml/urgent-0"


@pytest.mark.parametrize("skew", [-200, 10, 200])
def test_a_skewed_log_of_one_eviction_may_follow_the_audit_log(imported, skew):
    lines = [klog(-400, "Open Session 1 with"), *preemption(20 + skew), klog(400, "Open Session 2 with")]
    imported(audit=STARTED + EVICTED)(log=lines)(log=lines)
    assert imported.one("task.evicted").occurred_at == at(20.1)
    assert imported.one("task.eviction-explained").beneficiary == "ml/urgent-0"


@pytest.mark.parametrize(("options", "skew"), [({"year": 2026}, -100), ({}, 0)], ids=["slow clock", "no year"])
def test_an_audit_log_cannot_repeat_an_eviction_that_was_imported_at_a_wrong_time(imported, options, skew):
    imported(options, log=short_log(skew)["log"])
    with pytest.raises(LaharError, match="pod ml/p was evicted at another time"):
        imported(audit=STARTED + EVICTED)


def test_a_later_round_of_an_eviction_loop_is_not_taken_for_a_skew(imported):
    later = [klog(60, "Added pod <ml/p> into cache."), klog(70, "Binding Task <ml/p> to node <a>")]
    imported(audit=STARTED + EVICTED, log=[*later, klog(70.1, "Committing operations ..."), *preemption(140)])
    assert len(imported.events("task.evicted")) == 2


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
