"""Time, kubelets, nodes and queues."""

from random import Random

import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Constraints, PodTerm, Taint, Toleration
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.queue import QueueStateChanged
from lahar.domain.events.task import (
    BindFailed,
    EvictionFailed,
    TaskBound,
    TaskCreated,
    TaskDeleted,
    TaskEvicted,
    TaskFinished,
    TaskStarted,
)
from lahar.domain.instants import EPOCH, HOUR, MINUTE, SECOND
from lahar.domain.specs import Owner
from lahar.simulation.engine import EventList, Simulation
from lahar.simulation.model import loops
from lahar.simulation.model.kubelets import Delays
from lahar.simulation.reports import report_of
from lahar.simulation.scenario import SimulationScenario, play
from lahar.simulation.workload import Configure, CrashScheduler, Delete, Drain, FailBind, Finish, IssueCommand, MidCycle
from lahar.store.log import Log
from lahar.testing.scenarios import amounts, config, having
from tests.simulation.workloads import CLASSES, EVICTING, at, group, job, node, on, pod, queue, run, runs, steps_of

LOW, HIGH = {"priority_class": "low"}, {"priority_class": "high"}
# Volcano's built-in tiers: when the first tier names no victim, conformance alone lets equals evict each other.
LAWLESS = config("enqueue, allocate, preempt", [{"name": "gang", "enablePreemptable": False}, "conformance"])


def test_a_year_of_waiting_takes_a_handful_of_cycles():
    ran = run(node("a"), job("first", "8760h", gpu=8), job("second", "1h", gpu=8))
    assert ran.report.jobs.completed == 2
    assert ran.times(TaskStarted, "second")[0] >= 8760 * 3600
    assert ran.simulation.cycles < 20


def test_cycles_fall_on_whole_seconds():
    ran = run(node("a"), at("2500ms", pod("p", "1s")))
    assert ran.times(TaskCreated, "p") == [2.5]
    assert ran.times(TaskBound, "p") == [3]


def test_a_pod_starts_after_its_start_up_and_then_runs_for_its_duration():
    slow = pod("slow", run=runs("10s", start_up="7s"))
    ran = run(node("a"), slow, pod("usual", "10s"), delays=Delays(start_up=3 * SECOND))
    assert (ran.times(TaskStarted, "slow"), ran.times(TaskFinished, "slow")) == ([7], [17])
    assert ran.times(TaskFinished, "usual") == [13]


def test_a_victim_holds_its_node_for_its_grace_period_and_the_preemptor_is_bound_next():
    victim = pod("victim", "1h", gpu=8, grace_period=30 * SECOND, **LOW)
    ran = run(node("a"), *CLASSES, victim, at("10s", pod("urgent", "5s", gpu=8, **HIGH)), policy=EVICTING)
    assert ran.times(TaskEvicted, "victim") == [10]
    assert ran.times(TaskDeleted, "victim") == ran.times(TaskBound, "urgent") == [40]
    assert ran.times(TaskFinished, "victim") == []
    assert ran.outcome("victim") == "lost"


def test_shutting_down_is_capped_by_the_grace_period():
    quick = pod("quick", run=runs(shut_down="1s"), grace_period=30 * SECOND)
    stubborn = pod("stubborn", run=runs(shut_down="1h"), grace_period=30 * SECOND)
    ran = run(node("a"), quick, stubborn, at("10s", Delete("pod", "ml/quick")), at("10s", Delete("pod", "ml/stubborn")))
    assert (ran.times(TaskDeleted, "quick"), ran.times(TaskDeleted, "stubborn")) == ([11], [40])


def test_a_pod_that_is_told_to_stop_does_not_outlast_its_work():
    nearly_done = pod("nearly-done", "15s", grace_period=30 * SECOND)
    ran = run(node("a"), nearly_done, at("10s", Delete("pod", "ml/nearly-done")))
    assert ran.times(TaskDeleted, "nearly-done") == [15]


def test_a_pod_with_a_controller_comes_back_after_an_eviction_and_not_after_a_delete():
    web = pod("web", gpu=8, run=runs(recreated=True), **LOW)
    urgent = at("10s", pod("urgent", "5s", gpu=8, **HIGH))
    ran = run(node("a"), *CLASSES, web, urgent, at("1m", Delete("pod", "ml/web")), policy=EVICTING)
    assert ran.times(TaskStarted, "web") == [0, 17]
    assert "ml/web" not in ran.simulation.cluster.tasks


def test_a_name_is_reused_only_once_its_holder_is_gone():
    ran = run(node("a"), pod("p"), at("10s", Delete("pod", "ml/p")), at("10s", pod("p", "1s")))
    first, second = (event for event in ran.events if isinstance(event, TaskCreated))
    assert first.uid != second.uid
    assert ran.times(TaskCreated, "p") == [0, 12]


def test_plain_pods_of_one_owner_share_a_group_and_a_lone_pod_has_its_own():
    owner = Owner(kind="ReplicaSet", name="web", uid="u1", api_group="apps")
    ran = run(node("a"), queue("q"), pod("web-1", owner=owner, queue="q"), pod("web-2", owner=owner), pod("lone"))
    cluster = ran.simulation.cluster
    assert list(cluster.members("ml/podgroup-u1")) == ["ml/web-1", "ml/web-2"]
    assert cluster.groups["ml/podgroup-u1"].queue == "q"
    assert f"ml/podgroup-{cluster.tasks['ml/lone'].uid}" in cluster.groups
    assert {task.status for task in cluster.tasks.values()} == {"Running"}


def test_a_failed_bind_is_decided_again_a_cycle_later():
    ran = run(node("a"), pod("p", run=runs("1s", failed_binds=2)), pod("q"), FailBind("ml/q"))
    assert (ran.times(BindFailed, "p"), ran.times(TaskBound, "p")) == ([0, 1], [2])
    assert (ran.times(BindFailed, "q"), ran.times(TaskBound, "q")) == ([0], [1])


def test_a_lost_node_takes_its_pods_and_the_job_starts_again_elsewhere():
    ran = run(node("a"), job("j", "1h", gpu=8), at("30m", Delete("node", "a")), at("40m", node("b")))
    assert ran.times(TaskDeleted, "j") == [1800]
    assert ran.outcome("j") == "completed"
    assert ran.report.evictions == 0
    assert round(ran.report.redone.gpu_hours) == 4


def test_a_node_that_is_not_ready_gets_no_pods_and_loses_its_own_after_five_minutes():
    ran = run(node("a"), pod("old"), at("1m", node("a", ready=False)), at("2m", pod("new")))
    assert ran.times(TaskDeleted, "old") == [6 * 60 + 2]
    assert ran.outcome("new") == "waiting"


def test_a_no_execute_taint_stops_the_pods_that_do_not_tolerate_it():
    hardy = pod("hardy", constraints=Constraints(tolerations=(Toleration(key="broken", operator="Exists"),)))
    tainted = (node("a", taints=(Taint(key="broken", effect=effect),)) for effect in ("NoSchedule", "NoExecute"))
    ran = run(node("a"), pod("frail"), hardy, *map(at, ("1m", "2m"), tainted))
    assert (ran.times(TaskDeleted, "frail"), ran.outcome("frail"), ran.outcome("hardy")) == ([122], "lost", "running")


def test_a_node_that_recovers_in_time_keeps_its_pods():
    ran = run(node("a"), pod("old"), at("1m", node("a", ready=False)), at("2m", pod("new")), at("3m", node("a")))
    assert (ran.outcome("old"), ran.times(TaskBound, "new")) == ("running", [180])


def test_lost_gpus_stop_no_running_pod_and_keep_new_ones_out():
    ran = run(node("a"), pod("old", "1h", gpu=6), at("1m", node("a", gpu=4)), at("2m", pod("new", "1s", gpu=2)))
    assert ran.outcome("old") == "completed"
    assert ran.times(TaskBound, "new") == [3600]


def test_a_drain_moves_a_job_to_another_node():
    ran = run(node("a"), job("j"), at("5s", node("b")), at("10s", Drain("a")))
    assert [event.node for event in ran.events if isinstance(event, TaskBound)] == ["a", "b"]


def test_a_kubelet_refuses_a_pinned_pod_that_does_not_fit():
    foreign = {"scheduler_name": "default-scheduler", "node": "a"}
    ran = run(node("a"), pod("first", gpu=6, **foreign), at("1s", pod("second", gpu=6, **foreign)))
    assert [task.status for task in ran.simulation.cluster.tasks.values()] == ["Running", "Failed"]


def test_a_closed_queue_starts_nothing_until_it_is_opened():
    closed, opened = IssueCommand("queue", "q", "close"), at("1h", IssueCommand("queue", "q", "open"))
    ran = run(node("a"), queue("q"), closed, job("j", "1s", queue="q"), opened)
    assert ran.times(TaskCreated, "j") == [3600]


def test_a_queue_is_closing_until_its_groups_are_gone_and_takes_its_children_along():
    tree = queue("team"), queue("sub", parent="team"), queue("other")
    close, reopen = at("10s", IssueCommand("queue", "team", "close")), at("1h", IssueCommand("queue", "team", "open"))
    ran = run(node("a"), *tree, job("j", "1m", queue="sub"), close, reopen)
    assert [(event.name, event.state) for event in ran.events if isinstance(event, QueueStateChanged)] == [
        ("team", "Closed"),
        ("sub", "Closing"),
        ("sub", "Closed"),
        ("team", "Open"),
        ("sub", "Open"),
    ]


def test_an_sla_deadline_wakes_the_scheduler():
    policy = config("enqueue, allocate", ["sla", "gang"], ["overcommit"])
    late = job("late", gpu=8, sla_waiting_time=HOUR)
    ran = run(node("a"), job("hog", gpu=8), at("10s", late), policy=policy)
    assert ran.times(TaskCreated, "late") == [3610]


def test_a_config_takes_effect_when_it_is_applied():
    jobs = pod("victim", gpu=8, **LOW), at("1s", group("g", **HIGH)), at("1s", pod("urgent", gpu=8, group="ml/g"))
    assert run(node("a"), *CLASSES, *jobs, at("1h", Configure(EVICTING))).times(TaskEvicted, "victim") == [3600]


def test_it_ends_when_pods_have_no_duration_and_others_can_never_fit():
    ran = run(node("a"), job("endless", gpu=8), job("huge", "1s", gpu=9))
    assert ran.ending.cause == "settled"
    assert ran.ending.at < EPOCH + MINUTE
    assert (ran.outcome("endless"), ran.outcome("huge")) == ("running", "waiting")


def test_an_endless_eviction_loop_is_named():
    ran = run(node("a"), job("one", "1h", gpu=8), job("two", "1h", gpu=8), policy=LAWLESS)
    assert ran.ending.cause == "eviction-loop"
    assert set(ran.ending.looping) <= {"ml/one-w-0", "ml/two-w-0"}
    assert ran.report.evictions >= loops.ROUNDS
    assert ran.report.jobs.finished == 0


def test_a_loop_that_a_later_node_will_end_is_played_through():
    ran = run(node("a"), job("one", "1h", gpu=8), job("two", "1h", gpu=8), at("3m", node("b")), policy=LAWLESS)
    assert ran.report.evictions > 2 * loops.ROUNDS
    assert (ran.ending.cause, ran.report.jobs.completed) == ("settled", 2)


def test_a_loop_is_not_played_for_a_year_just_because_something_is_due_then(monkeypatch):
    monkeypatch.setattr(loops, "MOST_ROUNDS", 20)
    ran = run(node("a"), job("one", "1h", gpu=8), job("two", "1h", gpu=8), at("8760h", node("b")), policy=LAWLESS)
    assert ran.ending.cause == "eviction-loop"


def test_a_job_that_may_retry_without_end_is_a_loop_too(monkeypatch):
    monkeypatch.setattr(loops, "MOST_ROUNDS", 20)
    doomed = job("j", run=runs("1s", exit_code=1), policies=on("PodFailed", "RestartJob"), max_retry=10**9)
    ending = run(node("a"), doomed).ending
    assert (ending.cause, ending.looping) == ("restart-loop", ("ml/j",))


def test_virtual_time_stays_within_the_calendar():
    ran = run(node("a"), *(job(f"j{index}", "2500000h", gpu=8) for index in range(30)))
    assert ran.ending.cause == "horizon"
    assert ran.report.model_dump(mode="json")["until"] < "4"


def test_the_horizon_stops_a_run_that_has_more_to_come():
    assert run(node("a"), job("j", "2h"), until="1h").ending == ("horizon", EPOCH + HOUR, ())
    assert run(node("a"), at("2h", job("j", "1s")), until="1h").report.jobs.submitted == 0
    assert run(node("a"), job("j", "1m"), until="1h").ending.cause == "settled"


def test_nothing_is_written_to_a_group_that_is_replaced_during_a_cycle():
    replacing = MidCycle(Delete("podgroup", "ml/g")), MidCycle(group("g"))
    ran = run(node("a"), group("g"), pod("p", group="ml/g"), *replacing)
    written = {event.uid for event in ran.events if isinstance(event, PodGroupStatusWritten)}
    assert written == {ran.simulation.cluster.groups["ml/g"].uid}


def test_a_bind_to_a_node_that_is_lost_during_the_cycle_fails():
    ran = run(node("a"), pod("p"), MidCycle(Delete("node", "a")))
    assert (ran.times(BindFailed, "p"), ran.outcome("p")) == ([0], "waiting")


def test_a_victim_that_finishes_during_the_cycle_is_not_evicted():
    race = at("9s", pod("urgent", "5s", gpu=8, **HIGH)), at("9s", MidCycle(Finish("ml/victim")))
    ran = run(node("a"), *CLASSES, pod("victim", gpu=8, **LOW), *race, policy=EVICTING)
    assert (ran.times(EvictionFailed, "victim"), ran.report.evictions, ran.report.jobs.completed) == ([9], 0, 2)


def test_a_crash_changes_no_decision():
    workload = node("a"), *CLASSES, job("low", "1m", replicas=2, gpu=4, **LOW), at("9s", job("high", "9s", **HIGH))
    crashes = [at(f"{second}s", CrashScheduler()) for second in range(0, 40, 3)]
    assert run(*workload, *crashes, policy=EVICTING).events == run(*workload, policy=EVICTING).events


def test_steps_done_one_by_one_replay_as_a_workload():
    events = EventList()
    simulation = Simulation(EVICTING, [events])
    for action in (node("a"), *CLASSES, queue("q", capability=amounts(gpu=8)), job("low", gpu=8, queue="q", **LOW)):
        simulation.do(action)
    simulation.advance(3 * SECOND)
    simulation.restart(Cluster.of(events))
    simulation.do(job("high", "5s", queue="q", min_available=1, **HIGH))
    simulation.advance()
    simulation.do(node("a", gpu=16))
    simulation.run()
    assert run(*simulation.steps, policy=EVICTING).events == events


def test_a_jobs_pods_can_be_selected_by_their_queue():
    apart = PodTerm(topology_key="host", selector=having(**{"volcano.sh/queue-name": "default"}))
    shy = pod("shy", constraints=Constraints(required_anti_affinity=(apart,)))
    assert run(node("a", labels={"host": "a"}), job("j", "1m"), at("5s", shy)).times(TaskBound, "shy") == [61]


def test_a_tree_gets_its_root_though_no_queue_names_it():
    tree = config("enqueue, allocate", ["gang", {"name": "capacity", "enableHierarchy": True}])
    workload = node("n"), queue("org"), queue("team", parent="org"), job("j", "1m", queue="team")
    assert run(*workload, policy=tree).outcome("j") == "completed"
    stuck = config("enqueue, backfill", ["gang"])
    assert run(*workload, at("1m", Configure(tree)), policy=stuck).outcome("j") == "completed"
    assert "root" not in run(*workload).simulation.cluster.queues


@pytest.mark.parametrize("seed", range(6))
def test_a_run_that_keeps_no_log_has_the_same_report(seed):
    random, queues = Random(seed), ["a", "b", "c"]

    def a_job(index):
        size = {"replicas": random.choice([1, 1, 2, 4]), "gpu": random.choice([1, 2, 4, 8])}
        rank = {"queue": random.choice(queues), "priority_class": random.choice(CLASSES).name}
        duration = random.choice(["3m", "10m", "25m", None if seed % 2 else "1m"])
        return at(f"{max(index - 12, 0) * 90}s", job(f"j{index}", duration, **size, **rank))

    parts = *CLASSES, *map(queue, queues), *(node(f"n{index}") for index in range(4)), *map(a_job, range(30))
    scenario = SimulationScenario(steps_of(*parts), EVICTING)
    with Log.temporary() as log:
        kept, unkept = (play(scenario, each) for each in (log, None))
    assert unkept.ending == kept.ending
    assert report_of(unkept.metrics, "test", ending="settled") == report_of(kept.metrics, "test", ending="settled")
    assert kept.metrics.evictions


@pytest.mark.parametrize("runs_until_idle", [False, True])
def test_a_cycle_follows_one_that_only_explained_if_that_is_asked_for(runs_until_idle):
    simulation = Simulation(EVICTING, runs_until_idle=runs_until_idle)
    simulation.run(steps_of(node("a"), job("huge", gpu=16)))
    assert (simulation.last_cycle.read == simulation.cluster.position) == runs_until_idle
