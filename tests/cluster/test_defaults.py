"""What `serve` does unasked: beside Volcano's scheduler, beside other schedulers, and when its database hangs."""

import sqlite3
import threading
from collections import Counter

import psycopg
import pytest

from lahar.cluster import clock
from lahar.cluster.api import Api
from lahar.cluster.credentials import Access
from lahar.cluster.inbox import Inbox
from lahar.cluster.rolling import KEEP_ALL, Roller
from lahar.cluster.serving import ServeOptions, Server, new_replica
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import QueueCreated
from lahar.domain.events.task import BindFailed
from lahar.domain.instants import format_instant
from lahar.store.errors import LogUnavailable
from lahar.store.log import Log
from lahar.store.sqlite import _SQLiteAppender
from tests.cluster.rig.checks import accepted_binds, assert_verified, events, notice, placements, until_running
from tests.cluster.rig.objects import PREEMPT, gang, manifest, node, path_of, pod, queue
from tests.cluster.rig.programs import until
from tests.support import lahar, lahar_json

pytestmark = pytest.mark.live


def volcanos_pod(name, *arguments):
    made = pod(name, nodeName="elsewhere")
    made["metadata"] |= {"namespace": "volcano-system", "labels": {"app": "volcano-scheduler"}}
    made["spec"]["containers"][0]["args"] = list(arguments)
    return made


def test_it_takes_over_volcanos_config_and_acts_only_while_volcanos_scheduler_is_gone(plane, daemons, log):
    held = {"holderIdentity": "vc", "leaseDurationSeconds": 3600, "renewTime": format_instant(clock.now())}
    config = {"volcano-scheduler.conf": PREEMPT}
    plane.create(manifest("ConfigMap", "volcano-scheduler-configmap", "volcano-system", data=config))
    plane.create(manifest("Lease", "volcano", "volcano-system", spec=held), node("a", cpu=8), *gang("first", 1))
    plane.create(volcanos_pod("for-others", "--scheduler-name=other"))
    scheduler = daemons.serve(log).says("holds the Lease volcano-system/volcano")
    until(lambda: scheduler.metric("lahar_volcano_alive"), "the metric")
    assert not plane.writes_by("lahar-scheduler")

    plane.call("DELETE", path_of("Lease", "volcano", "volcano-system"))
    until(lambda: "first-0" in placements(plane), "the first bind")
    assert [changed.policy.actions for changed in events(log, PolicyChanged)] == [("enqueue", "allocate", "preempt")]

    plane.create(volcanos_pod("back", "-v=3"))
    scheduler.says("its pod volcano-system/back runs")
    assert scheduler.metric("lahar_leading") == 0


class SetClock(clock.TimeSource):
    seconds = 1.0

    def monotonic(self):
        return self.seconds


class IdleInbox(Inbox):
    def spawn(self, name, work):
        """Nothing runs in the background."""


def test_a_leader_outlasts_a_late_renewal_and_gives_up_the_lease_when_its_loop_stops(plane, log):
    api = Api(Access(str(plane.kubeconfig("lahar-scheduler"))), "test")
    with clock.using(time := SetClock()), Log.open(log, create=True) as opened:
        replica = new_replica(api, "me", ServeOptions(), threading.Event())._replace(new_inbox=IdleInbox)
        server = Server(replica, opened, Roller(KEEP_ALL))
        for step in replica.volcano.look, server.turn, server.campaign, server.turn:
            step()

        def after(seconds):
            for _ in range(seconds // 5):
                time.seconds += 5
                server.campaign()
            holder = plane.get("Lease", "lahar-volcano", "lahar")["spec"]["holderIdentity"]
            return holder, replica.monitor.registry.get_sample_value("lahar_leading"), replica.monitor.is_healthy

        term, time.seconds = server.term, time.seconds + 12
        server.turn()
        assert (replica.may_act, replica.monitor.is_leading) == (False, False)
        server.campaign()
        server.turn()
        assert server.term is term

        assert after(55) == ("me", 1, True)
        assert after(10) == ("", 0, False)
        server.close()


def test_the_standard_queues_are_made_once_they_may_be(plane, daemons, log):
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/lahar-scheduler"
    rules = plane.call("GET", path)[1]["rules"]
    plane.create(node("a", cpu=1), *gang("train", 1))
    fewer = [{**rule, "verbs": ["list", "watch"]} if rule["resources"] == ["queues"] else rule for rule in rules]
    plane.call("PATCH", path, {"rules": fewer})
    try:
        daemons.serve(log).says("could not be created")
    finally:
        plane.call("PATCH", path, {"rules": rules})
    until_running(plane, 1)


def test_schedulers_that_decide_at_the_same_moment_overfill_no_node_and_no_queue(plane, daemons, tmp_path):
    names, capped = ["s0", "s1"], queue("capped")
    capped["spec"]["capability"] = {"cpu": "5"}
    plane.create(node("wide", cpu=100, pool="wide"), capped, queue("open"))
    logs = [tmp_path / f"{name}.db" for name in names]
    for name, log in zip(names, logs, strict=True):
        plane.create(*gang(f"{name}-a", 4, "open", scheduler=name, nodeSelector={"pool": "small"}))
        plane.create(*gang(f"{name}-b", 4, "capped", scheduler=name, nodeSelector={"open": "yes"}))
        daemons.serve(log, "--scheduler-name", name, "--schedule-period", 0)
    for name in names:
        notice(plane, f"{name}-a-0", "FailedScheduling")

    plane.create(node("small", cpu=6, pool="small"))
    plane.patch("Node", "wide", {"metadata": {"labels": {"open": "yes"}}})
    until_running(plane, 8)
    for scheduler in daemons.started:
        scheduler.stop()

    assert Counter(placements(plane).values()) == {"small": 4, "wide": 4}
    for log in logs:
        assert_verified(log)


def test_after_one_refused_bind_no_gang_is_left_part_bound(plane, daemons, log):
    def conditions(name):
        return {each["type"] for each in plane.get("PodGroup", name).get("status", {}).get("conditions", ())}

    policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    check = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.target.name != 'a'"}],
    }
    denial = {"policyName": "no", "validationActions": ["Deny"]}
    plane.create(node("a", cpu=1), node("b", cpu=1), node("c", cpu=1), *gang("first", 1))
    plane.call("POST", f"{policies}ies", {"metadata": {"name": "no"}, "spec": check})
    plane.call("POST", f"{policies}ybindings", {"metadata": {"name": "no"}, "spec": denial})
    try:
        trial = {"metadata": {"name": "first-0"}, "target": {"name": "a"}}
        until(
            lambda: plane.call("POST", path_of("Pod", "first-0") + "/binding?dryRun=All", trial)[0] > 400, "the policy"
        )
        scheduler = daemons.serve(log)
        until_running(plane, 1)
        plane.create(*gang("pair", 2))
        # An Event can also come earlier, while the gang has only one of its pods.
        until(lambda: {"ml/pair-0", "ml/pair-1"} <= {each.name for each in events(log, BindFailed)}, "the refusals")
        notice(plane, "pair", "Unschedulable")
        until(lambda: conditions("pair") == {"Unschedulable"}, "the status")
        assert placements(plane) == {"first-0": "b"}
    finally:
        plane.call("DELETE", f"{policies}ybindings/no")
    until_running(plane, 3)
    scheduler.stop()
    assert_verified(log)


def test_replicas_roll_a_postgresql_log_over_and_its_readers_keep_their_rights(plane, daemons, database):
    Log.open(database, create=True).close()
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("GRANT SELECT ON stored_events TO pg_monitor")
    plane.create(node("a", cpu=100), *gang("early", 1))
    replicas = [daemons.serve(database, "--roll-at", "64Ki") for _ in range(2)]
    until_running(plane, 1)
    plane.delete("Pod", "early-0")
    made = []

    def has_rolled():
        made.append(f"job-{len(made)}")
        plane.create(*gang(made[-1], 4, cpu="100m"))
        until_running(plane, 4 * len(made))
        return all("rolled over" in each.output for each in replicas)

    until(has_rolled, "both replicas to follow the log into its next part")
    plane.create(*gang("late", 1))
    until_running(plane, 4 * len(made) + 1)
    for each in replicas:
        each.stop()

    assert set(accepted_binds(plane).values()) == {1}
    assert lahar_json("why", "pod", "ml/early-0", "--log", database)["subject"] == "pod/ml/early-0"
    assert_verified(f"{database}?part=1")
    with psycopg.connect(database) as connection:
        assert connection.execute(
            "SELECT has_table_privilege('pg_monitor', 'stored_events_000002', 'SELECT')"
        ).fetchone()[0]


@pytest.mark.parametrize("command", ["record", "serve"])
def test_a_full_disk_stops_it_and_leaves_the_log_whole(command, plane, log, monkeypatch):
    def insert(self, first_position, stored):
        if first_position > 1:
            raise sqlite3.OperationalError("database or disk is full")
        store(self, first_position, stored)
        plane.create(node("news", cpu=1))

    store = _SQLiteAppender.insert
    monkeypatch.setattr(_SQLiteAppender, "insert", insert)
    result = lahar(command, "--kubeconfig", plane.kubeconfig("admin"), "--log", log)
    assert (result.code, "error: " in result.err, "the disk is full" in result.err) == (2, True, True)
    assert lahar_json("verify", "--log", log)["ok"]


def test_a_commit_that_hangs_is_given_up(postgres, database, monkeypatch):
    def require_standby(names):
        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
            connection.execute("SELECT pg_reload_conf()")

    def hangs():
        try:
            log.append([QueueCreated(uid=str(head := log.head.position), name="a", occurred_at=1)], after=head)
        except LogUnavailable as error:
            return "gave no answer" in str(error)

    Log.open(database, create=True).close()
    monkeypatch.setattr("lahar.store.postgres_parts.LIVE_ANSWER_SECONDS", 2)
    with Log.open(database, is_live=True) as log:
        require_standby("absent")
        try:
            until(hangs, "a commit to be given up")
        finally:
            require_standby("")
