"""The scheduler's log alone says why a job waits, and is stored only when that changes."""

import pytest

from lahar.replay.causes import waits
from lahar.replay.core.recording import Recording
from lahar.store.log import Log
from tests.evidence.making import documents, group, klog

TAINT, NO_GPU = "node(s) had untolerated taint(s)", "Insufficient nvidia.com/gpu"
TURNS = {
    "1.8": "Try to allocate resource to 1 tasks of Job <ml/g>",
    "1.15": '"Try to allocate resource" queue="q" job="ml/g" nominatedHyperNode="" taskNum=1',
}
DISCARD = "Discarding operations ..."


def filtered(reason, nodes="ab"):
    return [f"Predicates failed: task ml/g-0 on node {node} fit failed: {reason}" for node in nodes]


def refused(reason):
    return [TURNS["1.15"], *filtered(reason), DISCARD]


def cycles(*each, start=0):
    return [
        klog(start + second + (index + 1) / 9973, line, "allocate.go")
        for second, lines in enumerate(each)
        for index, line in enumerate(["Open Session abc with <1> Job and <1> Queues", *lines])
    ]


def causes(imported):
    with Log.open(imported.log) as log, Recording(log) as recording:
        return [(wait.subject, wait.cause, wait.confidence) for wait in waits(recording)]


def messages(imported):
    return [event.message.rpartition(": ")[2] for event in imported.events("volcano.refusal")]


def test_only_changes_are_stored(imported):
    imported(log=cycles(*[refused(NO_GPU)] * 20, *[refused(TAINT)] * 20, *[refused(NO_GPU)] * 20, [], []))
    assert messages(imported) == [f"2 {NO_GPU}", f"2 {TAINT}", f"2 {NO_GPU}", ""]
    assert causes(imported) == []


@pytest.mark.parametrize(
    ("lines", "cause", "confidence"),
    [
        (refused(TAINT), "taint", "confirmed"),
        (
            [TURNS["1.8"], "Predicates failed for task <ml/g-0> on node <a>: node(s) resource fit failed", DISCARD],
            "node-resources",
            "confirmed",
        ),
        ([TURNS["1.8"], *filtered(TAINT, "a"), *filtered(NO_GPU, "b"), DISCARD], "node-resources", "possible"),
        (
            [TURNS["1.8"], "Queue <q> is overused when considering task <g-0>, ignore it.", DISCARD],
            "queue-share",
            "possible",
        ),
        (
            [
                TURNS["1.15"],
                "Queue <q>: deserved <cpu 8000.00>, allocated <cpu 0.00>; Candidates total request"
                " <cpu 1000.00, attachable-volumes-csi-disk 1.00>",
                DISCARD,
            ],
            "volume",
            "confirmed",
        ),
        (["Resource in cluster is overused, reject job <ml/g> to be inqueue"], "admission", "confirmed"),
        (["Queue <q> current state: Closed, is not open state, reject job <ml/g>."], "queue-closed", "confirmed"),
        (["The Queue <q> of Job <ml/g> does not exist, ignore it."], "queue-missing", "confirmed"),
        (refused("the vendor's plugin said no"), "unknown", None),
    ],
)
def test_the_log_gives_the_cause(imported, lines, cause, confidence):
    assert causes(imported(log=cycles(lines, lines))) == [("podgroup/ml/g", cause, confidence)]


def test_nodes_that_refuse_a_pod_are_no_cause_if_another_takes_it(imported):
    placed = [TURNS["1.15"], *filtered(TAINT), "Binding Task <ml/g-0> to node <c>", "Committing operations ..."]
    assert messages(imported(log=cycles(refused(NO_GPU), placed))) == [f"2 {NO_GPU}", ""]


def test_the_nodes_that_preempt_filters_are_no_cause(imported):
    assert messages(imported(log=cycles(*[[*refused(NO_GPU), *filtered(TAINT)]] * 3))) == [f"2 {NO_GPU}"]


def test_a_log_that_is_cut_within_a_turn_keeps_the_last_whole_reason(imported):
    imported(log=cycles(refused(NO_GPU), refused(NO_GPU), [TURNS["1.15"], *filtered(TAINT, "a")]))
    assert causes(imported) == [("podgroup/ml/g", "node-resources", "confirmed")]


def test_an_excerpt_is_only_possible(imported):
    assert causes(imported(ticket=["Why is this?", TURNS["1.8"], *filtered(TAINT)])) == [
        ("podgroup/ml/g", "taint", "possible")
    ]


def test_a_later_log_repeats_nothing_and_ends_what_it_lacks(imported):
    imported(first=cycles(*[refused(NO_GPU)] * 3))(second=cycles(*[refused(NO_GPU)] * 3, start=2))
    assert messages(imported) == [f"2 {NO_GPU}"]
    assert causes(imported(third=cycles(*[[]] * 5, start=60))) == []


def test_a_refusal_ends_when_another_replica_takes_over(imported):
    assert causes(imported(old=cycles(*[refused(NO_GPU)] * 3), new=cycles([], [], start=20))) == []


def test_an_overused_queue_speaks_for_its_admitted_jobs(imported):
    imported(log=cycles(["Queue <q> is overused, ignore it."]), objects=documents(group(phase="Inqueue")))
    assert causes(imported) == [("podgroup/ml/g", "queue-share", "possible")]
