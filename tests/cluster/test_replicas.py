"""Several schedulers, and what happens when they, the API server or the database die."""

import random
import time
from collections import Counter

import pytest

from lahar.domain.events.decisions import BindDecided
from lahar.domain.events.gaps import GapMarked
from lahar.domain.events.leadership import EpochStarted
from lahar.domain.events.task import BindFailed, TaskBound, TaskCreated, TaskDeleted, TaskStarted
from lahar.scheduler import decide
from lahar.store.log import Log
from tests.cluster.rig.checks import (
    accepted_binds,
    allocated_cpu,
    assert_verified,
    entries,
    events,
    folded,
    phase_of,
    placements,
    until_running,
)
from tests.cluster.rig.daemons import leader_among
from tests.cluster.rig.objects import gang, node, pod, queue
from tests.cluster.rig.postgres import PASSWORD
from tests.cluster.rig.programs import until
from tests.support import lahar, lahar_json

pytestmark = pytest.mark.live

QUICK_LEASE = ("--lease-duration", 4)
JOBS = [f"job-{number}" for number in range(5)]


def assert_settles_at_ten_cpus(plane, schedulers):
    """Settled is when every scheduler has run a cycle on the final state; then ten more cycles each write nothing."""
    until_running(plane, 10)
    until(lambda: all(plane.get("PodGroup", job).get("status", {}).get("running") == 2 for job in JOBS), "statuses")

    def status_writes():
        return sum(each["objectRef"]["resource"] != "events" for each in plane.writes_by("lahar-scheduler"))

    def run_cycles(count):
        goals = [each.metric("lahar_cycle_seconds_count") + count for each in schedulers]

        def have_run():
            plane.patch("Node", "n0", {"metadata": {"labels": {"nudge": str(time.time_ns())}}})
            readings.add(allocated_cpu(plane, "team"))
            cycles = (each.metric("lahar_cycle_seconds_count") for each in schedulers)
            return all(done >= goal for done, goal in zip(cycles, goals, strict=True))

        readings = set()
        until(have_run, f"{count} more cycles")
        return readings

    until(lambda: run_cycles(3) == {"10"} and not any(each.metric("lahar_open_writes") for each in schedulers), "calm")
    before = status_writes()
    assert run_cycles(10) == {"10"}
    assert status_writes() == before


def test_three_replicas_report_ten_cpus_and_outlive_a_killed_and_a_paused_leader(plane, daemons, database):
    plane.create(node("n0", cpu=16), queue("team"), *(each for job in JOBS for each in gang(job, 2, "team")))
    replicas = [daemons.serve(database, *QUICK_LEASE) for _ in range(3)]
    until_running(plane, 10)
    assert_settles_at_ten_cpus(plane, [first := leader_among(replicas)])

    first.kill()
    replicas.remove(first)
    plane.create(pod("brief"))
    plane.delete("Pod", "brief")
    plane.create(*gang("after-kill", 2, "team"))
    until_running(plane, 12)
    assert "ml/brief" in {each.name for each in events(database, TaskCreated)} & {
        each.name for each in events(database, TaskDeleted)
    }
    assert not events(database, GapMarked)

    (sleeper := leader_among(replicas)).pause()
    replicas.remove(sleeper)
    plane.create(*gang("after-pause", 2, "team"))
    until_running(plane, 14)
    takeover = entries(database, EpochStarted)[-1]
    sleeper.wake()
    sleeper.says("No longer leading")
    until(lambda: sleeper.metric("lahar_epoch") == takeover.event.epoch, "it to follow the log again")
    until(lambda: allocated_cpu(plane, "team") == "14", "the queue's status")

    assert {entry.event.actor for entry in entries(database)[takeover.position :]} == {None, takeover.event.holder}
    assert set(accepted_binds(plane).values()) == {1}
    assert len(events(database, BindDecided)) == len(events(database, TaskBound)) == 14
    assert_verified(database)
    assert not any(PASSWORD in each.output for each in daemons.started)


def test_three_active_schedulers_all_report_ten_cpus(plane, daemons, tmp_path):
    plane.create(*(node(f"n{number}", cpu=4, pool=f"p{number}") for number in range(3)), queue("team"))
    schedulers = [
        daemons.serve(tmp_path / f"{number}.db", "--scheduler-name", f"s{number}", "--node-selector", f"pool=p{number}")
        for number in range(3)
    ]
    for number, job in enumerate(JOBS):
        plane.create(*gang(job, 2, "team", scheduler=f"s{number % 3}"))

    assert_settles_at_ten_cpus(plane, schedulers)
    assert placements(plane) == {f"{job}-{pod}": f"n{number % 3}" for number, job in enumerate(JOBS) for pod in (0, 1)}
    assert [len(events(tmp_path / f"{number}.db", BindDecided)) for number in range(3)] == [4, 4, 2]
    for number, scheduler in enumerate(schedulers):
        assert not scheduler.complaints
        assert_verified(tmp_path / f"{number}.db")

    other = ("--kubeconfig", plane.kubeconfig("lahar-scheduler"), "--scheduler-name", "s9")
    assert "needs its own log" in lahar("serve", *other, "--log", tmp_path / "0.db").err


def test_kills_an_api_server_restart_and_a_database_outage_lose_nothing(plane, daemons, postgres, database):
    size, chance, gangs = 20, random.Random(6), []
    plane.create(*(node(f"n{number}", cpu=20) for number in range(8)))
    replicas = [daemons.serve(database, *QUICK_LEASE) for _ in range(2)]

    def submit_until_binding():
        """Returns at a random moment among the new gang's binds."""
        gangs.append(name := f"gang-{len(gangs)}")
        group, *pods = gang(name, size)
        plane.create_many(pods)
        leader = leader_among(replicas)
        plane.create(group)
        until(lambda: f"ml/{name}-0" in {each.name for each in events(database, BindDecided)}, "a decision", every=0.01)
        time.sleep(chance.uniform(0, 0.03))
        return leader

    for _ in range(3):
        (leader := submit_until_binding()).kill()
        replicas.remove(leader)
        replicas.append(daemons.serve(database, *QUICK_LEASE))
        until_running(plane, size * len(gangs))

    submit_until_binding()
    postgres.crash()
    until_running(plane, size * len(gangs))
    plane.create(pod("brief"))
    plane.delete("Pod", "brief")
    until(lambda: any("log is back" in each.output for each in replicas), "the outage to be noticed")
    postgres.start()
    until(lambda: [each.name for each in events(database, TaskDeleted)] == ["ml/brief"], "what happened meanwhile")

    submit_until_binding()
    plane.kill_api_server()
    plane.start_api_server()
    submit_until_binding()
    until_running(plane, size * len(gangs))
    until(lambda: all(phase_of(plane, name) == "Running" for name in gangs), "every group's phase")
    until(lambda: len(events(database, TaskStarted)) == size * len(gangs), "the log to show every pod running")

    placed = {f"ml/{name}": where for name, where in placements(plane).items()}
    assert set(accepted_binds(plane).values()) == {1}
    assert max(Counter(placed.values()).values()) <= 20
    decided = {entry.position: (entry.event.name, entry.event.node) for entry in entries(database, BindDecided)}
    assert sorted(decided.values()) == sorted(placed.items())
    assert sorted((each.decision, (each.name, each.node)) for each in events(database, TaskBound)) == sorted(
        decided.items()
    )
    assert_verified(database)
    assert not lahar_json("diagnose", "--log", database, "--grace", "1m")["findings"]


def test_a_successor_finishes_the_binds_it_inherits_and_decides_again_where_a_node_is_gone(plane, daemons, log):
    plane.create(queue("default"), node("a", cpu=2, pool="a"), node("b", cpu=2, pool="b"))
    plane.create(*gang("kept", 2, nodeSelector={"pool": "a"}), *gang("moved", 2, nodeSelector={"pool": "b"}))
    assert lahar("record", "--once", "--kubeconfig", plane.kubeconfig("lahar-recorder"), "--log", log).code == 0
    with Log.open(log) as crashed:
        cluster = folded(log)
        crashed.append(decide(cluster, cluster.policy, cluster.now).events, after=cluster.position)
    inherited = {entry.event.name: entry.position for entry in entries(log, BindDecided)}
    plane.delete("Node", "b")
    plane.create(node("c", cpu=2, pool="b"))

    daemons.serve(log).says("finishing 4 decisions")
    until_running(plane, 4)
    until(lambda: len(events(log, TaskBound)) >= 4, "the log to hold the binds")

    assert placements(plane) == {"kept-0": "a", "kept-1": "a", "moved-0": "c", "moved-1": "c"}
    assert {each.decision for each in events(log, BindFailed)} == {inherited["ml/moved-0"], inherited["ml/moved-1"]}
    assert {each.decision for each in events(log, TaskBound)} > {inherited["ml/kept-0"], inherited["ml/kept-1"]}
    assert_verified(log)
