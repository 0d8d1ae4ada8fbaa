import pytest

from lahar.domain.resources import GPU
from lahar.simulation.workload import Delete
from lahar.testing import config
from tests.simulation.workloads import CLASSES, EVICTING, at, group, job, node, on, pod, queue, role, run


def test_waits_are_told_by_queue_and_by_priority_and_jobs_that_never_start_are_counted_apart():
    report = run(
        node("a"),
        *CLASSES,
        queue("q"),
        pod("first", "100s", gpu=8, priority_class="low"),
        at("10s", pod("second", "1s", gpu=8, priority_class="high")),
        at("200s", pod("huge", "1s", gpu=9, priority_class="low", queue="q")),
    ).report
    assert (report.wait.started, report.wait.mean, report.wait.max) == (2, 45, 90)
    assert {name: (wait.max, wait.never_started) for name, wait in report.wait.by_priority.items()} == {
        "high": (90, 0),
        "low": (0, 1),
    }
    assert report.wait.by_queue["q"].max is None
    assert (report.jobs.submitted, report.jobs.finished, report.jobs.unfinished) == (3, 2, 1)


def test_utilisation_is_of_what_the_nodes_offered_at_each_moment():
    report = run(node("a"), pod("p", "100s", gpu=4), at("50s", node("b")), until="100s").report
    assert report.utilisation[GPU] == pytest.approx(400 / (800 + 400), abs=1e-5)


def test_a_gang_is_one_job_whether_its_pods_or_its_group_come_first():
    pods = [pod(f"p{index}", "10s", group="ml/g") for index in range(2)]
    for workload in ((group("g", 2), *pods), (*pods, at("5s", group("g", 2)))):
        report = run(node("a"), *workload).report
        assert [(row.name, row.outcome) for row in report.timeline] == [("ml/g", "completed")]
        assert report.wait.max == 0


def test_a_starved_queue_shows_in_fairness_and_reclaim_mends_it():
    hog = job("hog", roles=[role(replicas=8, minimum=1)], queue="a")
    workload = node("n"), queue("a"), queue("b"), hog, at("5s", job("late", gpu=4, queue="b"))
    starved, mended = run(*workload, until="1h").report, run(*workload, policy=EVICTING, until="1h").report
    assert (starved.queues["a"].fair_share, starved.queues["b"].fair_share, starved.fairness) == (1, 0, 0.5)
    assert mended.queues["a"].evictions == 4
    assert mended.queues["b"].fair_share > starved.queues["b"].fair_share


def test_a_queue_that_does_not_exist_is_owed_nothing():
    report = run(node("n"), queue("a"), job("fine", "1h", queue="a"), job("lost", queue="typo")).report
    assert (report.queues["typo"].fair_share, report.fairness) == (None, None)


def test_queues_that_never_compete_have_no_fairness():
    assert (
        run(node("n"), queue("a"), queue("b"), pod("x", "1h", queue="a"), pod("y", "1h", queue="b")).report.fairness
        is None
    )


def test_a_job_deleted_while_it_waits_is_not_finished():
    report = run(node("a"), job("huge", gpu=9), at("1m", Delete("vcjob", "ml/huge"))).report
    assert (report.jobs.deleted, report.jobs.finished, report.wait.never_started) == (1, 0, 1)


def test_a_pod_whose_group_is_still_to_come_competes_for_no_share():
    rivals = [job(name, "100s", roles=[role(replicas=8, minimum=1)], queue=name) for name in "ab"]
    workload = node("a"), queue("a"), queue("b"), *rivals
    late = pod("late", "1s", gpu=8, group="ml/g"), at("1h", group("g", queue="a"))
    first_come = config("enqueue, allocate", ["gang"])
    assert run(*workload, policy=first_come).report.fairness == 0.5
    assert run(*workload, *late, policy=first_come).report.fairness == 0.5


@pytest.mark.parametrize(("minimum", "gpu_hours_lost", "stranded"), [(4, 8, 6), (3, 2, 0)])
def test_an_eviction_that_breaks_a_gang_costs_all_its_work_and_strands_the_rest(minimum, gpu_hours_lost, stranded):
    gang = job("pretrain", roles=[role(replicas=4, gpu=2, minimum=minimum)], priority_class="low")
    urgent = at("1h", job("urgent", "1h", gpu=2, priority_class="high"))
    report = run(node("a"), *CLASSES, gang, urgent, policy=EVICTING, until="3h").report
    assert report.evictions == 1
    assert (report.lost.gpu_hours, report.stranded.gpu_hours) == pytest.approx((gpu_hours_lost, stranded), abs=0.02)
    broken = [(gang.job, gang.pods_left, gang.holding[GPU]) for gang in report.broken_gangs]
    assert broken == ([("ml/pretrain", 3, 6)] if stranded else [])


def test_the_work_of_a_broken_gang_is_lost_once_though_its_job_restarts():
    gang = job("pretrain", replicas=4, gpu=2, priority_class="low", policies=on("PodEvicted", "RestartJob"))
    urgent = at("1h", job("urgent", gpu=2, priority_class="high"))
    report = run(node("a"), *CLASSES, gang, urgent, policy=EVICTING, until="2h").report
    assert (report.lost.gpu_hours, report.redone.gpu_hours) == pytest.approx((8, 0), abs=0.01)
