"""What needs no control plane: bad options, an overloaded server, a lost answer."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lahar.cluster import checkpoints, monitoring, observing, throttle
from lahar.cluster.api import Api, ApiError
from lahar.cluster.backoff import Backoff
from lahar.cluster.config_source import ConfigFile
from lahar.cluster.credentials import Access
from lahar.cluster.journal import Fenced, Journal
from lahar.cluster.lease import lease_name
from lahar.cluster.selectors import read_scope
from lahar.cluster.throttle import Throttled
from lahar.domain.errors import LaharError
from lahar.domain.events.gaps import WatchesAdvanced
from lahar.domain.events.queue import QueueCreated
from lahar.store.errors import LogUnavailable
from lahar.store.log import Log
from tests.cluster.rig.programs import free_port, until
from tests.support import lahar


def kubeconfig(folder, port, user=None):
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{port}/behind/a/proxy"}}],
        "users": [{"name": "test", "user": user or {"token": "hunter2"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return str(folder / "kubeconfig")


@contextmanager
def answering(*answers):
    """A server that gives these answers in turn: a code, and headers. It notes when and how it was asked."""
    remaining, asked = list(answers), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((time.monotonic(), self.path, self.headers))
            code, headers = remaining.pop(0)
            self.send_response(code)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b'{"message": "slow down"}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1], asked
        server.shutdown()


def test_every_call_waits_after_a_429_or_a_503(tmp_path):
    with answering((429, {"Retry-After": "1"}), (503, {}), (200, {})) as (port, asked):
        gate = Throttled(Api(Access(kubeconfig(tmp_path, port)), "test"), lambda: True)
        for path in "/a", "/b":
            with pytest.raises(ApiError, match="slow down") as refusal:
                gate.call("GET", path)
            assert refusal.value.is_transient
        gate.call("GET", "/c")
    first, second, third = (at for at, _, _ in asked)
    assert second - first >= 1
    assert third - second >= 0.15


def test_a_403_is_not_final_while_the_server_may_still_be_starting(tmp_path, monkeypatch):
    with answering((403, {}), (503, {}), (403, {}), (403, {})) as (port, _):
        gate = Throttled(Api(Access(kubeconfig(tmp_path, port)), "test"), lambda: True)

        def is_retried():
            with pytest.raises(ApiError) as refusal:
                gate.call("GET", "/a")
            return refusal.value.is_transient

        assert [is_retried(), is_retried(), is_retried()] == [False, True, True]
        monkeypatch.setattr(throttle, "STARTING_SECONDS", 0)
        assert not is_retried()


def test_the_pause_doubles_up_to_its_limit_and_starts_again_after_a_success(monkeypatch):
    backoff, clock, pauses = Backoff(longest=0.5), [0.0], []
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("random.uniform", max)
    for succeeds in False, False, False, True, False:
        backoff.failed()
        backoff.failed()
        pauses.append(backoff.remaining)
        clock[0] += 1
        if succeeds:
            backoff.succeeded()
    assert pauses == pytest.approx([0.1, 0.2, 0.4, 0.5, 0.1])


def test_an_exec_plugin_supplies_the_token_and_the_servers_path_is_kept(tmp_path):
    version = "client.authentication.k8s.io/v1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "minted"}})
    user = {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({credential!r})"]}}
    with answering((200, {})) as (port, asked):
        Api(Access(kubeconfig(tmp_path, port, user)), "test").get("/version")
    assert (asked[0][1], asked[0][2]["Authorization"]) == ("/behind/a/proxy/version", "Bearer minted")


def plugin_running(script):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}}


def test_after_an_outage_of_an_exec_plugin_it_is_run_again_and_nothing_was_sent_as_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("lahar.cluster.api._RELOAD_SECONDS", 0)
    (minted := tmp_path / "minted.json").write_text('{"status": {"token": "old"}}')
    with answering((401, {}), (401, {}), (200, {})) as (port, asked):
        api = Api(Access(kubeconfig(tmp_path, port, plugin_running("cat minted.json"))), "test")
        for mend in minted.unlink, lambda: minted.write_text('{"status": {"token": "new"}}'):
            mend()
            with pytest.raises(ApiError):
                api.get("/a")
        api.get("/a")
    assert [headers["Authorization"] for _, _, headers in asked] == ["Bearer old", "Bearer old", "Bearer new"]


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin_running("exec sleep 60"), "gave no answer"),
        (plugin_running("echo log in first >&2; exit 3"), "exited with 3. log in first"),
        (plugin_running("echo hunter2"), "gave no token"),
        ({"token": "hunter2", "as-groups": ["viewers"]}, "need `as`"),
    ],
)
def test_a_user_who_cannot_be_who_the_kubeconfig_says_is_refused(user, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("lahar.cluster.credentials.PLUGIN_SECONDS", 0.2 if "answer" in cause else 60)
    with pytest.raises(LaharError, match=cause) as error:
        Api(Access(kubeconfig(tmp_path, free_port(), user)), "test")
    assert "hunter2" not in str(error.value)


def test_a_token_file_is_trimmed_and_impersonation_is_sent(tmp_path):
    (tmp_path / "token").write_text("secret\r\n")
    user = {"tokenFile": "token", "as": "me", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x/y": ["z"]}}
    with answering((200, {})) as (port, asked):
        Api(Access(kubeconfig(tmp_path, port, user)), "test").get("/a")
    sent = {"Authorization": ["Bearer secret"], "Impersonate-User": ["me"], "Impersonate-Uid": ["7"]}
    sent |= {"Impersonate-Group": ["a", "b"], "Impersonate-Extra-x%2Fy": ["z"]}
    assert {name: asked[0][2].get_all(name) for name in sent} == sent


@pytest.mark.parametrize(("plugin", "is_refused"), [("extender", True), ("vendor", True), ("rescheduling", False)])
def test_a_config_is_refused_if_a_plugin_that_decides_is_not_modelled(plugin, is_refused, tmp_path):
    (path := tmp_path / "config.yaml").write_text("actions: allocate\ntiers: [{plugins: [{name: gang}]}]")
    config = ConfigFile(path)
    path.write_text(f"actions: allocate\ntiers: [{{plugins: [{{name: {plugin}}}]}}]")
    config.look()
    config.look()
    config.refresh()
    assert (config.policy.plugin(plugin) is None) == is_refused
    if is_refused:
        assert f"does not model {plugin}" in lahar("serve", "--config", path, "--log", tmp_path / "log.db").err


def test_a_signal_ends_a_process_whose_main_thread_is_stuck():
    script = """
import os, signal, time
from lahar.cli import daemon
daemon.STOP_SECONDS = 0
with daemon.running():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 2


@pytest.mark.parametrize("command", ["record", "serve"])
def test_a_cluster_must_be_named(command, tmp_path):
    result = lahar(command, "--log", tmp_path / "log.db")
    assert (result.code, "Name the cluster" in result.err) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text", ["", "users: [token: hunter2", "- hunter2", "current-context: hunter\ncontexts: []", "\0"]
)
def test_a_broken_kubeconfig_is_named_and_not_quoted(text, tmp_path):
    (path := tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(LaharError, match="kubeconfig") as error:
        Api(Access(str(path)), "test")
    assert "hunter2" not in str(error.value)


def test_a_server_that_is_not_there_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(observing, "_FIRST_CONTACT_SECONDS", 0)
    with pytest.raises(LaharError, match=r"http://127\.0\.0\.1:\d+ cannot be reached: .*refused"):
        observing.identify(Api(Access(kubeconfig(tmp_path, free_port())), "test"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --log x.db --node-selector pool==a=b", "not a label selector"),
        ("serve --log x.db --scheduler-name a,", "cannot be empty"),
        ("serve --log x.db --config missing.yaml", "missing.yaml"),
        ("serve --log x.db --config plain.db", "neither a scheduler config"),
        ("record --log x.db --roll-at big", "takes a size"),
        ("serve --log x.db --roll-at 1Ki", "takes a size"),
    ],
)
def test_bad_options_are_refused_before_any_cluster_is_needed(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.db").write_text("something else")
    result = lahar(*arguments.split())
    assert result.code == 2
    assert cause in result.err


def test_values_of_one_label_are_alternatives_and_every_label_must_match():
    scope = read_scope([], ["pool=a", "pool:b,!spot", "zone!=x"])

    def admits(**labels):
        return all(requirement.matches(labels) for requirement in scope.node_selector)

    assert [admits(pool="a"), admits(pool="b", zone="y")] == [True, True]
    assert [admits(), admits(pool="a", spot=""), admits(pool="b", zone="x")] == [False, False, False]


def test_replicas_share_a_lease_and_other_schedulers_do_not():
    assert lease_name(read_scope([], [])) == "lahar-volcano"
    assert lease_name(read_scope(["b", "a"], ["x=1", "y"])) == lease_name(read_scope(["a,b"], ["y", "x:1"]))
    scopes = [(["a", "b"], []), (["a-b"], []), (["A-B"], []), (["a-b"], ["x=1"]), (["a-b"], ["x=2"])]
    assert len({lease_name(read_scope(*scope)) for scope in scopes}) == len(scopes)


def created(name, *sources):
    return QueueCreated(uid=name, name=name, occurred_at=1, sources=sources)


@pytest.mark.parametrize("went_through", [True, False])
def test_an_append_whose_answer_was_lost_is_stored_exactly_once(went_through, monkeypatch):
    with Log.temporary() as log:
        journal = Journal(log)

        def unanswered(events, after):
            monkeypatch.undo()
            if went_through:
                log.append(events, after)
            raise LogUnavailable("the connection broke")

        monkeypatch.setattr(log, "append", unanswered)
        journal.add([created("a")])
        assert not journal.flush()
        journal.add([created("b")])
        until(journal.flush, "the next attempt")
        assert [entry.event.name for entry in log.read()] == ["a", "b"]


def test_a_journal_that_was_overtaken_appends_nothing():
    with Log.temporary() as log:
        journal = Journal(log)
        journal.add([created("late")])
        log.append([created("successor")], after=0)
        with pytest.raises(Fenced):
            journal.flush()
        assert log.head.position == 1


@pytest.mark.parametrize("rewritten", [[], ["x"], ["x", "y"]])
def test_a_standby_notices_that_a_failover_lost_events_it_had_followed(rewritten):
    with Log.temporary() as primary, Log.temporary() as promoted:
        standby = Journal(primary)
        primary.append([created("a"), created("lost")], after=0)
        promoted.append(map(created, ["a", *rewritten]), after=0)
        standby.follow()
        standby.log = promoted
        with pytest.raises(Fenced, match="has lost events"):
            standby.follow()


def test_watches_resume_from_the_last_checkpoint_and_the_events_after_it(monkeypatch):
    monkeypatch.setattr(checkpoints, "EVERY", 2)
    mark = WatchesAdvanced(occurred_at=0, cluster="c", versions={"pods": 7, "queues": 3})
    with Log.temporary() as log:
        later = [created("b", "watch-queues:9"), created("c", "audit.log:99"), created("d", "watch-pods.json:400")]
        log.append([created("a", "watch-pods:2"), mark, *later], after=0)
        assert checkpoints.last_checkpoint(log, 1) is None
        found = checkpoints.last_checkpoint(log, 5)
        assert (found.cluster, found.versions["pods"], found.versions["queues"]) == ("c", 7, 9)


def test_a_stalled_loop_is_unhealthy_and_a_bad_address_is_refused(monkeypatch):
    monitor = monitoring.SchedulerMonitor("test")
    monitor.is_leading = True
    assert monitor.is_healthy
    monkeypatch.setattr(monitoring, "STALLED_SECONDS", 0)
    assert not monitor.is_healthy
    assert monitor.registry.get_sample_value("lahar_leading") == 0
    with pytest.raises(LaharError, match="takes HOST:PORT"), monitor.listening("127.0.0.1:http"):
        pass
