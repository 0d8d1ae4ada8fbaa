"""What a rerun learns from the log, what it draws, and when it calls a difference real."""

import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.events.task import TaskBound, TaskFinished
from lahar.domain.instants import EPOCH, HOUR, MINUTE, SECOND
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.specs import Owner
from lahar.replay.core.recording import Recording
from lahar.replay.importing.importer import import_evidence
from lahar.simulation.bands import bands_of, check_of, parse_conditions
from lahar.simulation.engine import EventList, Past, Simulation
from lahar.simulation.history.experience import Experience
from lahar.simulation.history.run_time_model import RunTimeModel, Siblings
from lahar.simulation.model.kubelets import Delays
from lahar.simulation.whatif import whatif
from lahar.simulation.workload import Delete
from lahar.store.log import Log
from tests.simulation.test_whatif import CONTENDED, FIRST_COME, imported
from tests.simulation.workloads import CLASSES, EVICTING, at, job, node, pod, run, runs, steps_of
from tests.support import SAMPLES, SHARED, lahar, lahar_json, needs_shared


def named(name, queue="q"):
    return Siblings(name, "worker", f"ml/{name}", queue)


def test_a_run_time_comes_from_siblings_then_from_jobs_of_the_same_name_then_from_the_rest():
    ended = {named(f"etl-{n}"): [MINUTE] for n in range(9)} | {named(f"train-{n}"): [HOUR] for n in range(5)}
    model = RunTimeModel({**ended, named("own"): [5 * MINUTE]}, {})
    guesses = [(model.basis(named(name)), model.run_time(named(name))) for name in ("own", "train-77", "other")]
    assert guesses == [("siblings", 5 * MINUTE), ("name", HOUR), ("queue", MINUTE)]
    assert model.run_time(named("other"), seen=10 * MINUTE) == HOUR


def test_jobs_that_have_not_ended_keep_the_estimate_from_being_too_short():
    model = RunTimeModel({named("quick"): [MINUTE]}, {named(f"long-{n}"): HOUR for n in range(9)})
    assert model.run_time(named("new"), quantile=0.05) == MINUTE
    assert model.run_time(named("new")) > HOUR
    assert model.basis(named("long-0"), HOUR) == "age"
    assert model.run_time(named("long-0"), HOUR) == pytest.approx(2 * HOUR)


def test_a_job_with_no_observed_end_ends_as_earlier_jobs_did(rerun):
    history = node("a"), *(job(f"j{n}", "10m", gpu=8) for n in range(4))
    result = rerun(*history, stop=25 * MINUTE, at="00:24:00", until=HOUR, runs=5)
    assert result.happened.jobs.completed == 0
    assert (result.bands["finished"].low, result.unchanged.timeline[-1].ended_at // MINUTE) == (2, EPOCH // MINUTE + 40)


def learnt(ran):
    experience, cluster = Experience(), Cluster()
    for event in ran.events:
        experience(event, cluster)
        cluster.apply(event)
    return experience.delays()


def test_delays_and_the_period_of_cycles_are_learnt():
    delays = Delays(start_up=3 * SECOND, shut_down=SECOND, creation=SECOND // 4, period=13 * SECOND // 10)
    urgent = (at(f"{n}m", job(f"j{n}", "9s", gpu=8, priority_class="high")) for n in range(1, 4))
    parts = node("a"), *CLASSES, job("long", "9m", gpu=8), *urgent
    assert learnt(run(*parts, policy=EVICTING, delays=delays)) == delays


def test_the_time_that_a_controller_takes_to_replace_a_pod_is_learnt():
    web = pod("web", gpu=8, priority_class="low", owner=Owner(kind="StatefulSet", name="web"), run=runs(recreated=True))
    parts = node("a"), *CLASSES, web, at("1m", job("urgent", "9s", gpu=8, priority_class="high"))
    assert learnt(run(*parts, policy=EVICTING, delays=Delays(replacement=MINUTE))).replacement == MINUTE


def test_a_seed_draws_among_equally_good_nodes_and_gives_the_same_draw_again():
    def chosen(seed):
        events = EventList()
        simulation = Simulation(INSTALLED_POLICY, [events], past=Past(Cluster(), EPOCH, tie_seed=seed))
        simulation.run(steps_of(node("a"), node("b"), node("c", gpu=0), job("j")))
        return next(event.node for event in events if type(event) is TaskBound)

    assert {chosen(seed) for seed in range(8)} == {"a", "b"}
    assert (chosen(None), chosen(3)) == ("a", chosen(3))


def broken_gang(**run_options):
    gang = job("gang", gpu=4, replicas=2, run=runs("10m", **run_options))
    return node("a"), *CLASSES, gang, at("5m", job("urgent", "20m", gpu=4, priority_class="high"))


def test_the_survivor_of_a_broken_gang_starts_again_with_the_replacement():
    survivor, replacement = run(*broken_gang(), policy=EVICTING).times(TaskFinished, "gang")
    assert survivor == replacement == pytest.approx(35 * 60, abs=10)


@pytest.mark.parametrize("needs_gang", [True, False])
def test_a_rerun_follows_what_the_log_shows_of_a_gangs_survivors(rerun, needs_gang):
    result = rerun(*broken_gang(needs_gang=needs_gang), policy=EVICTING)
    assert result.happened.evictions == 1
    assert result.unchanged.utilisation == result.happened.utilisation


def test_no_wait_improves_because_a_job_never_starts(rerun):
    history = *CONTENDED, node("big", gpu=16), job("hog", "5m", gpu=16), at("1m", job("large", "1m", gpu=16))
    result = rerun(*history, change=[Delete("node", "big"), Delete("vcjob", "ml/second")], fail_if=["wait.p95"])
    assert result.changed.wait.never_started == 2
    assert (result.bands["wait_p95"].effect, result.check.outcome) == ("worse", "failed")


@pytest.mark.parametrize(
    ("expression", "outcome"),
    [
        ("evictions", "passed"),
        ("finished", "passed"),
        ("wait_p95", "failed"),
        ("any", "failed"),
        ("evictions, wait_p95>30s", "failed"),
        ("wait_p95 > 1m", "passed"),
        ("wait_p95>+500%", "passed"),
        ("utilisation>10%", "failed"),
        ("wait_p95/queue/typo", "undecided"),
    ],
)
def test_only_what_is_worse_than_the_noise_and_the_margin_fails(expression, outcome):
    unchanged = [{"evictions": n, "wait_p95": 10, "finished": 5, "utilisation": 0.8} for n in range(9)]
    changed = [{"evictions": 7, "wait_p95": 50, "finished": 9, "utilisation": 0.6}] * 9
    assert check_of(parse_conditions([expression]), bands_of({}, unchanged, changed)).outcome == outcome


@pytest.mark.parametrize("expression", ["", "evictons", "evictions<3", "evictions>3s", "lost/queue/q"])
def test_a_condition_that_means_nothing_is_refused(expression):
    with pytest.raises(LaharError):
        parse_conditions([expression])


def test_a_regression_is_exit_1_and_the_same_config_again_is_not(tmp_path):
    log, own = imported(tmp_path, SAMPLES / "preempt-priority"), SAMPLES / "preempt-priority" / "scheduler.yaml"
    gate = "whatif", "--log", log, "--runs", "5", "--fail-if", "any"
    assert [lahar(*gate, *change).code for change in (["--config", FIRST_COME], ["--config", own], [])] == [1, 0, 2]
    assert lahar_json(*gate, "--config", own)["differences"] == []


@needs_shared
def test_the_real_evictions_of_a_busy_cluster_lie_in_the_band():
    with Log.temporary() as log:
        import_evidence([SHARED / "recordings-1.15" / "busy"], log)
        with Recording(log) as recording:
            result = whatif(recording, "06:17:50", runs=5)
    band = result.bands["evictions"]
    assert band.low <= band.happened == 6 <= band.high
    assert band.unchanged < 15
    assert result.agreement.same_start >= 0.8 * result.agreement.jobs > 0
