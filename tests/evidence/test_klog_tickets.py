"""The scheduler's lines in a ticket: mangled, folded, and among those of other programs."""

import json
import textwrap

import pytest

from tests.evidence.making import (
    GONE,
    LONG_REFUSAL,
    UID,
    evictions,
    klog,
    listing,
    pod,
    preemption,
)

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
    assert bool(imported.result.inputs[0].notes or imported.events("volcano.error")) != is_the_schedulers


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


FOLDINGS = {
    "e-mail": lambda line, width: textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False),
    "terminal": lambda line, width: [line[start : start + width].rstrip() for start in range(0, len(line), width)],
}


@pytest.mark.parametrize("width", [72, 80, 100, 132])
@pytest.mark.parametrize("fold", FOLDINGS.values(), ids=FOLDINGS)
def test_folded_lines_are_put_together(imported, fold, width):
    lines = [*preemption(1), klog(2, LONG_REFUSAL, "job_updater.go", "E")]
    imported(log=[*(row for line in lines for row in fold(line, width)), "Any idea?"])
    refusal = imported.one("status.write-rejected")
    assert imported.one("task.evicted").beneficiary == "ml/urgent-0"
    assert (refusal.name, refusal.uid, refusal.cause) == ("ml/g", "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f", "deleted")
    assert "idea" not in refusal.message


def test_another_programs_klog_is_not_the_schedulers_log(imported):
    imported(paste=[klog(1, "couldn't get resource list", "memcache.go", "E"), listing(pod())])
    assert "the scheduler's log" in [each.what for each in imported.result.missing]
