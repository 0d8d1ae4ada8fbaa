import pytest

from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted
from lahar.domain.events.task import TaskCreated, TaskDeleted, TaskStarted
from lahar.domain.instants import MINUTE
from lahar.domain.resources import GPU
from lahar.simulation.workload import Delete, Finish, IssueCommand
from tests.simulation.workloads import CLASSES, EVICTING, at, job, node, on, role, run, runs

URGENT = at("10s", job("urgent", "5s", gpu=4, priority_class="high"))


def sweep(**spec):
    return job("sweep", "1m", replicas=2, gpu=4, priority_class="low", **spec)


def test_pods_are_created_only_once_the_group_is_enqueued():
    ran = run(node("a"), job("first", "1m", gpu=8), at("5s", job("second", "1s", gpu=8)))
    assert ran.times(PodGroupCreated, "second") == [5]
    assert ran.times(TaskCreated, "second") == ran.times(PodGroupDeleted, "first") == [61]
    assert ran.phases("second") == ["Pending", "Running", "Completed"]


@pytest.mark.parametrize(("min_available", "gpus"), [(1, 1), (3, 1 + 2 * 2), (4, 1 + 3 * 2)])
def test_the_group_asks_for_what_its_minimum_needs(min_available, gpus):
    roles = role("chief", gpu=1), role("w", replicas=4, gpu=2, minimum=2)
    (group,) = run(job("j", roles=roles, min_available=min_available)).simulation.cluster.groups.values()
    assert group.spec.min_resources[GPU] == gpus
    assert (group.spec.min_member, group.spec.min_task_member) == (min_available, {"chief": 1, "w": 2})


def test_an_evicted_pod_comes_back_under_its_name_and_does_its_work_again():
    ran = run(node("a"), *CLASSES, sweep(min_available=1), URGENT, policy=EVICTING)
    assert ran.times(TaskStarted, "sweep-w-0") == [1]
    assert len(ran.times(TaskStarted, "sweep-w-1")) == 2
    assert ran.outcome("sweep") == "completed"
    assert ran.report.lost.resource_seconds[GPU] == 4 * 10


def test_restart_job_on_eviction_restarts_every_pod_and_is_enqueued_again():
    ran = run(node("a"), *CLASSES, sweep(policies=on("PodEvicted", "RestartJob")), URGENT, policy=EVICTING)
    assert ran.phases("sweep") == ["Pending", "Running", "Restarting", "Pending", "Running", "Completed"]
    assert len(ran.times(TaskStarted, "sweep")) == 4
    assert len(ran.times(PodGroupCreated, "sweep")) == 2
    assert ran.simulation.cluster.jobs["ml/sweep"].reported.retries == 1
    assert (ran.report.lost.resource_seconds[GPU], ran.report.redone.resource_seconds) == (8 * 10, {})


def test_a_job_that_keeps_failing_fails_at_max_retry():
    ran = run(node("a"), job("j", run=runs("5s", exit_code=1), policies=on("PodFailed", "RestartJob"), max_retry=4))
    assert len(ran.times(TaskStarted, "j")) == 4
    assert ran.phases("j")[-2:] == ["Restarting", "Failed"]


@pytest.mark.parametrize(
    ("action", "restarted"),
    [("RestartPod", {"w-0"}), ("RestartTask", {"w-0", "w-1"}), ("RestartJob", {"w-0", "w-1", "ps-0"})],
)
def test_each_restart_reaches_as_far_as_its_name_says(action, restarted):
    workers = role("w", replicas=2, policies=on("PodFailed", action))
    ran = run(node("a"), job("j", roles=[role("ps"), workers]), at("10s", Finish("ml/j-w-0", 1)))
    assert {name for name in ("w-0", "w-1", "ps-0") if len(ran.times(TaskStarted, f"j-{name}")) == 2} == restarted
    assert ran.phases("j")[-1] == "Running"


def test_a_roles_policy_comes_before_the_jobs():
    workers = role(policies=on(None, "AbortJob", exit_code=3))
    for code, phase in ((3, "Aborted"), (4, "Terminated")):
        failing = job("j", roles=[workers], run=runs("1s", exit_code=code), policies=on("*", "TerminateJob"))
        assert run(node("a"), failing).phases("j")[-1] == phase


def test_a_finished_chief_completes_the_job_and_stops_the_rest():
    roles = role("chief", replicas=2, policies=on("TaskCompleted", "CompleteJob")), role("ps")
    ran = run(node("a"), job("j", roles=roles), at("5s", Finish("ml/j-chief-0")), at("9s", Finish("ml/j-chief-1")))
    assert ran.phases("j")[-2:] == ["Completing", "Completed"]
    assert ran.times(TaskDeleted, "j") == [11]
    assert ran.report.redone.resource_seconds == {}


def test_without_a_policy_a_job_fails_if_too_few_pods_succeed():
    for minimum, outcome in ((1, "completed"), (2, "failed")):
        elastic = job("j", "1m", roles=[role(replicas=2, minimum=minimum)])
        assert run(node("a"), elastic, at("5s", Finish("ml/j-w-1", 1))).outcome("j") == outcome


def test_min_success_completes_a_job_early():
    ran = run(node("a"), job("j", replicas=3, min_success=1), at("5s", Finish("ml/j-w-2")))
    assert ran.outcome("j") == "completed"
    assert ran.times(TaskDeleted, "j") == [7, 7]


def test_an_elastic_job_works_through_its_replicas():
    ran = run(node("a"), job("j", "1m", roles=[role(replicas=3, gpu=8, minimum=1)]))
    assert ran.times(TaskStarted, "j") == [1, 61, 121]
    assert ran.outcome("j") == "completed"


def test_a_pending_timeout_acts_only_on_a_pod_that_is_still_pending():
    policies = on("PodPending", "AbortJob", timeout=MINUTE)
    assert run(node("a"), job("j", "1h", policies=policies)).phases("j")[-1] == "Completed"
    slow = job("j", run=runs("1h", start_up="2m"), policies=policies)
    assert run(node("a"), slow).phases("j")[-1] == "Aborted"


def test_a_role_waits_for_the_one_that_it_depends_on():
    roles = role("db"), role("app", minimum=0, depends_on=("db",))
    ran = run(node("a"), job("j", roles=roles, by_role={"db": runs(start_up="20s")}))
    assert ran.times(TaskCreated, "j-app") == ran.times(TaskStarted, "j-db") == [21]


def test_an_aborted_job_can_be_resumed():
    commands = at("10s", IssueCommand("vcjob", "ml/j", "abort")), at("1m", IssueCommand("vcjob", "ml/j", "resume"))
    ran = run(node("a"), job("j", "30s"), *commands)
    assert ran.phases("j")[2:] == ["Aborting", "Aborted", "Restarting", "Pending", "Running", "Completed"]


def test_scaling_changes_the_pods_and_the_group():
    ran = run(node("a"), job("j", replicas=2), at("10s", job("j", replicas=4)), at("20s", job("j", replicas=1)))
    cluster = ran.simulation.cluster
    assert (ran.times(TaskCreated, "j"), list(cluster.tasks)) == ([0, 0, 10, 10], ["ml/j-w-0"])
    assert [group.spec.min_member for group in cluster.groups.values()] == [1]


def test_a_job_deleted_and_submitted_again_is_a_new_job_that_waits_for_its_pod_names():
    again = job("j", "5s", policies=on("PodEvicted", "TerminateJob"))
    ran = run(node("a"), job("j"), at("10s", Delete("vcjob", "ml/j")), at("10s", again))
    assert ran.times(TaskCreated, "j") == [0, 12]
    assert [row.outcome for row in ran.report.timeline] == ["deleted", "completed"]
