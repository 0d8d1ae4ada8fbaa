"""Waiting jobs share the scheduler's work, and each gets the answer that it would get alone."""

import sqlite3
import time
from collections import Counter
from contextlib import closing
from random import Random

import pytest

from lahar.cli import terminal
from lahar.cli.views import findings as findings_view
from lahar.domain.policy import INSTALLED_POLICY
from lahar.replay.causes import waits
from lahar.replay.core import replayer, rerun
from lahar.replay.core.recording import Recording
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.subjects import Reference
from lahar.replay.diagnosis import diagnose
from lahar.replay.remedies import find_remedies
from lahar.replay.remedies.trials import Goal, TrialRun, run_trial
from lahar.replay.why.explainer import Explainer
from lahar.scheduler import Scheduler
from lahar.testing.scenarios import PREEMPT, amounts, gang, given, node, queue, running
from tests.diagnosis.support import a_config, a_job, a_node, a_queue, replayed
from tests.replay.volcano import recorded
from tests.scheduler.test_prospects import a_full_cluster, a_policy
from tests.support import lahar, lahar_json

NODES = range(7)


@pytest.fixture
def cycles(monkeypatch):
    count = Counter()

    def counting(name):
        run = getattr(Scheduler, name)
        return lambda *arguments, **more: count.update([name]) or run(*arguments, **more)

    for name in ("decide", "preview"):
        monkeypatch.setattr(Scheduler, name, counting(name))
    return count


@pytest.fixture
def log(tmp_path):
    jobs = [a_job(f"w{n}", gpu=16) for n in range(3)]
    return replayed(tmp_path, a_config(), a_node("a"), a_queue("default"), *jobs)["log"]


def outranked(policy=INSTALLED_POLICY):
    """Every node is full of work that a waiting job outranks."""
    low = [running(f"low{n}", gpu=8, priority=1, on=f"n{n}") for n in NODES]
    urgent = [gang(f"x{n}", gpu=8, priority=100, phase="Inqueue") for n in NODES]
    return given(*(node(f"n{n}", gpu=8) for n in NODES), *low, *urgent).configure(policy)


def test_listing_the_waits_again_runs_no_scheduler(cycles):
    with recorded(outranked(PREEMPT)) as recording:
        first = waits(recording)
        cycles.clear()
        assert (len(first), waits(recording), cycles.total()) == (7, first, 0)


def test_the_stored_waits_are_not_those_of_a_longer_log_or_another_release(log, tmp_path, cycles):
    with Recording.open(log) as recording:
        assert (len(waits(recording)), cycles.clear()) == (3, None)
        assert (len(waits(recording, "1.9.0")), cycles.total() > 0) == (3, True)
    late = tmp_path / "late.yaml"
    late.write_text("{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: late}, spec: {}}")
    lahar("import", late, "--log", log)
    with Recording.open(log) as recording:
        assert "podgroup/default/late" in [wait.subject for wait in waits(recording)]


def test_a_damaged_answer_is_worked_out_again(log):
    before = lahar_json("diagnose", "--log", log)
    with closing(sqlite3.connect(f"{log}.projections")) as database, database:
        assert database.execute("UPDATE answers SET answer = x'00'").rowcount
    assert lahar_json("diagnose", "--log", log) == before


def test_why_reads_the_cycles_that_an_earlier_question_ran(monkeypatch, cycles):
    monkeypatch.setattr(replayer, "_WORTH_STORING", 0)
    with recorded(outranked(PREEMPT)) as recording:
        waits(recording, search=False)
        ask = lambda: Explainer(recording).explain(Reference("podgroup", "ml/x3"), remedies=False)  # noqa: E731
        first = ask()
        cycles.clear()
        assert (first.details.forecast.move, ask()) == ("preempt", first)
        assert cycles.total() <= 1, "only the job's own turn without quotas"


def test_every_finding_gets_the_remedy_that_one_trial_confirms():
    with recorded(outranked()) as recording:
        diagnosis = diagnose(recording)
    missed = [each.remedy for each in diagnosis.findings if each.rule == "missed-preemption"]
    assert len(missed) == 7
    assert all("add preempt" in text and "confirms it" in text for text in missed)


def test_a_shared_trial_gives_each_job_the_remedies_that_it_gets_alone(cycles):
    scenario = outranked()
    fresh = lambda: Sandbox(scenario.cluster, INSTALLED_POLICY, scenario.now)  # noqa: E731
    alone = [find_remedies(fresh(), f"ml/x{n}", 1) for n in NODES]
    apart, shared = cycles.pop("decide"), fresh()
    assert all(alone)
    assert [find_remedies(shared, f"ml/x{n}", 1) for n in NODES] == alone
    assert cycles["decide"] * 3 < apart


def test_one_explainer_answers_as_a_new_one_would():
    jobs = [gang(f"x{n}", gpu=2 + n, queue="ab"[n % 2], phase="Inqueue") for n in range(5)]
    scenario = given(
        node("a", gpu=8), node("b", gpu=8), queue("a"), queue("b"), running("hog", gpu=6, queue="a"), *jobs
    )
    asked = [Reference("podgroup", f"ml/x{n}") for n in range(5)]
    with recorded(scenario.configure(INSTALLED_POLICY)) as recording:
        warm = Explainer(recording)
        answers = [warm.explain(each, remedies=False) for each in asked]
        assert answers == [Explainer(recording).explain(each, remedies=False) for each in asked]
    assert any(blocker.ahead for answer in answers for blocker in answer.blockers)


@pytest.mark.parametrize(
    ("long_backlog", "flags", "tries"),
    [(1, [], True), (1, ["--no-remedies"], False), (0, [], False), (0, ["--remedies"], True)],
)
def test_in_a_long_backlog_remedies_are_tried_on_request(tmp_path, monkeypatch, long_backlog, flags, tries):
    monkeypatch.setattr(rerun, "_LARGE", 0)
    monkeypatch.setattr(rerun, "_LONG_BACKLOG", long_backlog)
    jobs = a_job("w", gpu=4), a_queue("default", capability={"nvidia.com/gpu": 2})
    question = "why", "pg", "w", *flags, "--log", replayed(tmp_path, a_config(), a_node("a"), *jobs)["log"]
    answer = lahar_json(*question)
    assert (answer["cause"], answer["blockers"][0]["needed"]) == ("queue-capability", 4)
    assert (bool(answer["remedies"]), answer["remedies_untried"]) == (tries, not tries)
    assert ("Add --remedies" in lahar(*question).out) == (not tries and not flags)


def test_in_a_long_backlog_the_findings_are_the_same_and_no_remedy_is_called_confirmed(monkeypatch, cycles):
    def findings():
        with recorded(outranked()) as recording:
            return diagnose(recording, rules=["missed-preemption"]).findings

    tried = findings()
    monkeypatch.setattr(rerun, "_LARGE", 0)
    monkeypatch.setattr(rerun, "_LONG_BACKLOG", 6)
    cycles.clear()
    untried = findings()
    assert [(each.subject, each.summary) for each in untried] == [(each.subject, each.summary) for each in tried]
    assert (len(untried), cycles["decide"]) == (7, 0)
    assert not any("confirms it" in each.remedy for each in untried)


@pytest.mark.parametrize(("lines", "is_shown"), [(10, False), (40, True)])
def test_only_a_remedy_that_fits_the_screen_is_searched_for(tmp_path, monkeypatch, cycles, lines, is_shown):
    queues = a_queue("capped", capability={"nvidia.com/gpu": 1}), a_queue("default")
    log = replayed(tmp_path, a_config(), a_node("a"), *queues, a_job("x", queue="capped"), a_job("fits"))["log"]
    monkeypatch.setattr(findings_view, "_SCREEN_LINES", lines)
    cycles.clear()
    screen = lahar("diagnose", "--log", log).out
    assert ("Remedy: To start it" in screen, cycles["decide"] > 0) == (is_shown, is_shown)
    assert "Remedy: To start it" in lahar("diagnose", "--all", "--log", log).out
    assert "confirms it" in lahar_json("diagnose", "--log", log)["findings"][-1]["remedy"]
    monkeypatch.setattr(findings_view, "fitting_in_full", None)
    assert lahar("diagnose", "--log", log).out == screen


def test_a_job_that_is_placed_at_once_starts_in_the_whole_trial_with_no_victim():
    reached = Counter()
    for seed in range(150):
        random = Random(seed)
        scenario = a_full_cluster(random)
        sandbox = Sandbox(scenario.cluster, a_policy(random), scenario.now)
        trial = TrialRun(sandbox, lambda copy: copy.edit_queue("a", capability={}) or ())
        for result in map(trial.result, map(Goal, sorted(trial.placed_at_once))):
            assert (result.starts, result.evictions) == (True, []), seed
            reached[bool(result.other_victims)] += 1
    assert reached[True], reached


def test_a_trial_that_another_interrupts_ends_as_it_would_alone():
    scenario = outranked().submit(gang("huge", gpu=16, phase="Inqueue"))
    fresh = lambda: Sandbox(scenario.cluster, PREEMPT, scenario.now)  # noqa: E731
    shared, goals = fresh(), [Goal("ml/x0"), Goal("ml/huge")]
    results = []
    for goal in goals:
        results.append(run_trial(shared, goal))
        TrialRun(shared, lambda copy: copy.edit_group("ml/x1", min_member=2) or ()).result(goals[0])
    assert results == [run_trial(fresh(), goal) for goal in goals]
    assert [(each.starts, bool(each.refusals)) for each in results] == [(True, False), (False, True)]
    assert shared.cluster == scenario.cluster


def test_a_server_tells_only_the_present_cause_of_a_large_cluster(monkeypatch):
    scenario = given(node("a", gpu=8), queue("q", capability=amounts(gpu=2))).configure(INSTALLED_POLICY)
    scenario.submit(gang("x", gpu=4, queue="q", phase="Inqueue")).wait(600).submit(node("b", gpu=8))
    with recorded(scenario) as recording:

        def cycles_run(**how):
            moments, preview = set(), Scheduler.preview
            with monkeypatch.context() as patch:
                patch.setattr(Scheduler, "preview", lambda s, p, now, **k: moments.add(now) or preview(s, p, now, **k))
                assert Explainer(recording, **how).explain(Reference("podgroup", "ml/x"), remedies=False).confidence
            return len(moments)

        assert cycles_run(is_brief=True) == cycles_run() > 1
        monkeypatch.setattr(rerun, "_LARGE", 0)
        assert cycles_run(is_brief=True) == 1 < cycles_run()


def test_long_work_without_a_total_shows_a_bar(monkeypatch):
    shown = []
    monkeypatch.setattr(terminal, "_PATIENCE_SECONDS", 0.001)
    monkeypatch.setattr(terminal, "_start_bar", shown.append)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with terminal.working("Trying changes"):
        deadline = time.monotonic() + 10
        while not shown and time.monotonic() < deadline:
            time.sleep(0.01)
    assert shown[:1] == ["Trying changes"]


def test_a_job_that_would_get_the_room_left_by_another_jobs_victim_does_not_wait_for_terminating_pods():
    urgent = (gang(name, gpu=4, priority=rank, phase="Inqueue") for name, rank in (("first", 100), ("second", 50)))
    scenario = given(node("a", gpu=8), running("low", gpu=8, priority=1), *urgent)
    with recorded(scenario.configure(PREEMPT)) as recording:
        found = {wait.subject: wait.cause for wait in waits(recording)}
    assert found == {"podgroup/ml/first": "node-resources", "podgroup/ml/second": "node-resources"}
