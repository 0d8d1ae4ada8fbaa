"""What goes into a page, without a browser."""

import gzip
import json
import re
from base64 import b64decode
from types import SimpleNamespace

from lahar.cli import page_writing
from lahar.domain.instants import SECOND
from lahar.domain.resources import GPU
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import Reference
from lahar.replay.report import reporting
from lahar.replay.report.timeline import timeline
from lahar.replay.why.explainer import Explainer, explain
from lahar.store.log import Log
from lahar.testing.scenarios import gang, given, node, queue, running
from tests.diagnosis.support import a_config, a_job, a_node, a_queue, manifest, replayed
from tests.replay.volcano import binds, recorded


def waiting(name, **spec):
    return gang(name, **{"gpu": 8, "phase": "Inqueue", **spec})


def test_the_longest_current_waits_are_explained_first(monkeypatch):
    scenario = given(node("a", gpu=8), running("hog", gpu=8))
    for number in range(20):
        scenario.submit(waiting(f"brief-{number}")).wait(1).delete(f"brief-{number}")
    scenario.submit(waiting("old")).wait(60).submit(waiting("newer")).wait(9).submit(waiting("newest"))
    asked, answer = [], Explainer.explain
    monkeypatch.setattr(Explainer, "explain", lambda *words, **options: asked.append(1) or answer(*words, **options))
    # Each explanation takes a second.
    monkeypatch.setattr(reporting, "time", SimpleNamespace(process_time=lambda: len(asked)))
    with recorded(scenario) as recording:
        report = reporting.build_report(recording, "log", explaining_time=2 * SECOND)
    assert [job for job, _ in report.waits] == ["podgroup/ml/old", "podgroup/ml/newer"]
    assert report.unexplained == 21


def test_a_wait_that_ended_before_a_snapshot_has_a_cause_only_if_the_scheduler_gave_one(tmp_path):
    def started(name, made, bound):
        """Too large for the node as it is now, which says nothing about the nodes that there were."""
        group, pod = a_job(name, gpu=16, on="a", metadata={"creationTimestamp": f"2026-03-14T{made}:00Z"})
        pod["metadata"]["uid"] = name
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": f"2026-03-14T{bound}:00Z"}
        pod["status"]["conditions"] = [scheduled]
        return group, pod

    refusal = {
        **manifest("Event", "told.1", "ml"),
        "apiVersion": "v1",
        "involvedObject": {"kind": "Pod", "namespace": "ml", "name": "told-0", "uid": "told"},
        "reason": "FailedScheduling",
        "message": "0/1 nodes are unavailable: 1 Insufficient nvidia.com/gpu.",
        "source": {"component": "volcano"},
        "lastTimestamp": "2026-03-14T07:01:00Z",
    }
    jobs = *started("quiet", "06:00", "06:30"), *started("told", "07:00", "07:30"), *started("last", "09:00", "09:00")
    older = a_node("a"), a_queue("default")
    for each in older:
        each["metadata"]["creationTimestamp"] = "2026-03-14T05:00:00Z"
    snapshot = {"apiVersion": "v1", "kind": "List", "items": [*older, *jobs, refusal]}
    with Recording.open(replayed(tmp_path, a_config(), snapshot)["log"]) as recording:
        report = reporting.build_report(recording, "log")
    causes = {job: wait.cause for (job, _), wait in report.waits.items()}
    assert (causes, report.unexplained) == ({"podgroup/ml/quiet": "unknown", "podgroup/ml/told": "node-resources"}, 0)


def test_a_timeline_that_starts_late_has_what_was_there_by_then():
    scenario = given(node("a", gpu=8), running("gone", gpu=4), running("stays", gpu=4)).submit(waiting("x", gpu=4))
    scenario.wait(10).delete("gone").wait(10).add(queue("other"))
    after, start = len(scenario.events), scenario.cluster.now
    binds(scenario.wait(10), {"x-0": "a"})
    with recorded(scenario) as recording:
        late, whole = timeline(recording, after=after), timeline(recording)
    spans = {line.name: [(span.state, span.start - start) for span in line.spans] for line in late.jobs}
    assert spans == {"ml/stays": [("running", 0)], "ml/x": [("waiting", 0), ("running", 10 * SECOND)]}
    assert ([stay.pod for stay in late.stays], list(late.nodes)) == (["ml/stays-0", "ml/x-0"], ["a"])
    held = [row.allocated for row in late.allocations if (row.queue, row.resource) == ("default", GPU)]
    assert (held[0], held[-1]) == (4, 8)
    assert len(late.allocations) < len(whole.allocations)


def test_a_parent_queue_without_a_share_of_its_own_does_not_deserve_zero():
    with recorded(given(node("a", gpu=8), queue("root"), running("x", gpu=4))) as recording:
        latest = {row.queue: row for row in timeline(recording).allocations if row.resource == GPU}
    assert (latest["root"].allocated, latest["root"].deserved, latest["default"].deserved) == (4, None, 4)


def test_a_pod_that_has_succeeded_is_not_said_to_run():
    scenario = given(node("a", gpu=8)).submit(waiting("x", pods=3, min_member=1))
    binds(scenario, {"x-0": "a"}).kubelet().wait(10).finish("x-0").submit(running("hog", gpu=8)).wait(5)
    with recorded(scenario) as recording:
        summary = explain(recording, Reference("podgroup", "ml/x")).summary
        states = [span.state for span in timeline(recording).jobs[0].spans]
    assert "counting 1 that has succeeded, and 2 more wait" in summary
    assert states == ["partial", "waiting"]


def test_a_small_cluster_gets_its_start_ranges_and_a_large_one_does_not(tmp_path, monkeypatch):
    scenario = given(node("a", gpu=8), running("hog", gpu=8)).submit(waiting("x"))
    with Log.open(tmp_path / "log.db", create=True) as log:
        log.append(scenario.events, after=0)

    def forecast():
        page_writing.write_sides(page := tmp_path / "page.html", [page_writing.Side(tmp_path / "log.db")])
        data = json.loads(gzip.decompress(b64decode(re.search(r'id="data">([^<]*)', page.read_text())[1])))
        return data["runs"][0]["waits"][0]["forecast"]

    assert [job["name"] for job in forecast()["waits_for"]] == ["ml/hog"]
    monkeypatch.setattr(page_writing, "_MOST_PODS_FORECAST", 1)
    assert forecast() is None
