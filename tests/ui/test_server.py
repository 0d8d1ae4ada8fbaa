"""`lahar ui` on loopback, where everybody sees everything."""

import asyncio
import socket
import subprocess
import threading

import pytest
from fastapi import HTTPException

from lahar.domain.errors import LaharError
from lahar.domain.events.gaps import LogRolledOver
from lahar.replay.live.following import Follower
from lahar.store.log import Log
from lahar.web.server import lanes
from lahar.web.server.listening import UiOptions, serving
from tests.cluster.rig.programs import until
from tests.support import EXECUTABLE, lahar, lahar_json
from tests.ui.support import client_of, metric, served


@pytest.fixture(scope="module")
def server(teams):
    with served(teams) as client:
        yield client


def events_of(log):
    with Log.open(log) as source:
        return [entry.event for entry in source.read()]


def position(client):
    return client.get("/api/head").json().get("position")


def test_the_api_answers_as_the_commands_do(server, teams):
    diagnosis = lahar_json("diagnose", "--log", teams)
    assert len(diagnosis["waits"]) >= 2
    assert server.get("/api/waits").json() == diagnosis["waits"]
    assert server.get("/api/findings").json() == diagnosis["findings"]
    assert server.get("/api/usage?by=namespace").json() == lahar_json("usage", "--by", "namespace", "--log", teams)
    for subject, at in ("pg/ml/train", ()), ("queue/covert", ()), ("pod/ml/sweep-3", ("--at", "00:15:00")):
        answer = server.get(f"/api/why/{subject}", params={"at": at[1]} if at else {})
        assert answer.json() == lahar_json("why", subject, *at, "--log", teams)
    forecast = lahar_json("why", "pg/ml/train", "--start", "--log", teams)
    assert server.get("/api/why/pg/ml/train?start=true&remedies=true").json() == forecast


def test_metrics_give_waits_by_queue_and_cause(server):
    text, waits = server.get("/metrics").text, server.get("/api/waits").json()
    [wait] = (each for each in waits if each["queue"] == "covert")
    labels = {"queue": "covert", "cause": wait["cause"]}
    assert metric(text, "lahar_waiting_jobs", **labels) == [1]
    assert metric(text, "lahar_oldest_wait_seconds", **labels) == [wait["seconds"]]
    assert metric(text, "lahar_oldest_wait_info", subject="podgroup/skunkworks/zeppelin", **labels) == [1]
    assert sum(metric(text, "lahar_waiting_jobs")) == len(waits)


def test_metrics_give_findings_and_lost_gpu_time(tmp_path):
    findings = lahar_json("demo", "--log", log := tmp_path / "demo.db")["findings"]
    with served(log) as client:
        text = client.get("/metrics").text
    assert sum(metric(text, "lahar_findings")) == len(findings) > 0
    assert metric(text, "lahar_findings", rule="missed-preemption", verdict="defect")
    lahar_json("demo", "preempt-priority", "--log", log := tmp_path / "gpus.db")
    rows = lahar_json("usage", "--log", log)["rows"]
    [lost] = (row["lost"] for row in rows if (row["name"], row["resource"]) == ("research", "nvidia.com/gpu"))
    with served(log) as client:
        assert metric(client.get("/metrics").text, "lahar_lost_gpu_seconds_total", queue="research") == [lost] != [0]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/why/pod/ml/sweep-9", 404, "Did you mean"),
        ("/api/why/banana/ml/x", 400, "is not a kind"),
        ("/api/why/pod/ml/sweep-0?at=tomorrow", 400, "time"),
        ("/api/why/pod/ml/sweep-0?at=99999", 400, "no position"),
        ("/api/why/pod/ml/%00%FF", 404, "no pod"),
        (f"/api/why/pod/ml/{'x' * 5000}", 400, "at most 320"),
        ("/api/usage?by=colour", 400, "by: "),
        ("/api/nothing", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_question_is_told_why(server, path, status, words):
    response = server.get(path)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json")
    assert words in response.json()["error"]


def test_it_only_reads_and_describes_its_routes(server):
    routes = server.get("/openapi.json").json()["paths"]
    assert {"/api/waits", "/api/findings", "/api/usage", "/api/why/{kind}/{name}", "/metrics"} <= routes.keys()
    assert {method for route in routes.values() for method in route} == {"get"}
    assert server.post("/api/waits").status_code == 405


@pytest.mark.parametrize("path", ["/", "/api/waits", "/metrics", "/openapi.json"])
def test_a_foreign_host_header_is_refused(server, path):
    def status(host):
        return server.get(path, headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost:1", "127.0.0.1", "[::1]:8780", "LOCALHOST")} == {200}
    assert {status(host) for host in ("a.example", "localhost.a.example", "127.0.0.1.a.example:80", "")} == {400}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--listen-address", "0.0.0.0:0"], "without authentication"),
        (["--listen-address", "[::]:0"], "without authentication"),
        (["--listen-address", "a.example:80"], "without authentication"),
        (["--behind-proxy"], "without authentication"),
        (["--listen-address", "0.0.0.0:0", "--authenticate"], "unencrypted"),
        (["--listen-address", "80x"], "HOST:PORT"),
        (["--tls", "nowhere"], "tls.crt"),
        (["--volcano-version", "banana"], "banana"),
    ],
)
def test_it_does_not_start_unsafely(teams, monkeypatch, options, words):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    result = lahar("ui", "--log", teams, *options)
    assert result.code == 2
    assert words in result.err


def test_a_port_that_is_taken_is_named(server, teams):
    with pytest.raises(LaharError, match="Cannot listen"), serving(teams, UiOptions(f":{server.base_url.port}")):
        pass


def test_rules_that_follow_a_growing_log_find_what_diagnose_finds(tmp_path):
    expected = lahar_json("demo", "--log", whole := tmp_path / "whole.db")["findings"]
    events = events_of(whole)
    with Log.open(growing := tmp_path / "growing.db", create=True) as log, served(growing) as client:
        assert client.get("/api/findings").json() == []
        for start in range(0, len(events), 97):
            head = log.append(events[start : start + 97], after=start)
            until(lambda head=head: position(client) == head.position, "the new events", every=0.02)
        assert client.get("/api/findings").json() == expected != []


def test_a_rolled_log_is_followed_and_its_past_is_still_explained(teams, tmp_path):
    events = events_of(teams)
    nodes = [event for event in events if event.kind == "node"]
    later = [each.model_copy(update={"occurred_at": events[-1].occurred_at + 1}) for each in nodes]
    with Log.open(path := tmp_path / "flight.db", create=True) as log, served(path) as client:
        log.append(events, after=0)
        until(lambda: client.get("/api/waits").json(), "the waits")
        log.append([LogRolledOver(occurred_at=events[-1].occurred_at)], after=len(events))
        with log.open_part(2, create=True) as second:
            second.append(later, after=0)
        until(lambda: client.get("/api/head").json().get("part") == 2, "the second part")
        assert client.get("/api/waits").json() == []
        assert client.get("/api/why/pod/ml/sweep-3?at=2000-01-01T00:15:00Z").json()["evictions"]


def test_old_answers_are_not_given_once_the_log_has_gone(teams, tmp_path):
    def write(events):
        with Log.open(tmp_path / "new.db", create=True) as log:
            log.append(events, after=0)
        return (tmp_path / "new.db").rename(tmp_path / "log.db")

    with served(write(events := events_of(teams))) as client:
        assert client.get("/api/waits").json()
        for file in tmp_path.glob("log.db*"):
            file.unlink()
        until(lambda: client.get("/healthz").status_code == 503, "it to notice")
        assert client.get("/api/waits").status_code == 503
        assert metric(text := client.get("/metrics").text, "lahar_log_outage_seconds") > [0]
        assert not metric(text, "lahar_waiting_jobs")
        write(events[:3])
        until(lambda: position(client) == 3, "the new log")


def test_an_idle_log_costs_no_new_round(teams):
    follower = Follower(teams)
    assert follower.catch_up() is follower.catch_up()
    follower.close()


def test_work_beyond_a_lanes_bounds_is_refused_and_never_done(monkeypatch):
    monkeypatch.setattr(lanes, "MOST_WAITING", 2)
    monkeypatch.setattr(lanes, "DEADLINE_SECONDS", 0.1)
    lane, release, done = lanes.Lane("test"), threading.Event(), []

    async def ask():
        asked = [lane.run(release.wait), *(lane.run(lambda: done.append(1)) for _ in range(5))]
        refusals = await asyncio.gather(*asked, return_exceptions=True)
        release.set()
        monkeypatch.setattr(lanes, "DEADLINE_SECONDS", 60)
        while not lane._waiting.empty():
            await asyncio.sleep(0.01)
        return refusals, await lane.run(lambda: "free")

    refusals, afterwards = asyncio.run(ask())
    assert [type(each) is HTTPException and each.status_code for each in refusals] == [503] * 6
    assert (afterwards, done) == ("free", [])
    lane.close()


def test_the_demo_opens_a_page_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen(
        [EXECUTABLE, "demo", "reclaim-queues", "--ui"], stdout=subprocess.PIPE, text=True, cwd=tmp_path
    ) as process:
        try:
            with client_of(process.stdout.readline().split()[1]) as client:
                assert client.base_url.host == "127.0.0.1"
                assert client.get("/").text.startswith("<!doctype html>")
                assert client.get("/api/why/queue/prod").json()["subject"] == "queue/prod"
        finally:
            process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])
