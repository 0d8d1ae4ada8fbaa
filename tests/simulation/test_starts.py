"""`why --start`: the jobs ahead, what a job waits for, and when no range can be given."""

from contextlib import contextmanager

import pytest
import yaml

from lahar import forecast_start, forecast_starts, import_evidence
from lahar.domain.errors import LaharError
from lahar.domain.instants import EPOCH, HOUR, MINUTE, SECOND, format_instant, parse_duration, parse_instant
from lahar.domain.specs import Owner
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import Reference
from lahar.simulation.scenario import SimulationScenario, play
from lahar.simulation.starts import ensemble
from lahar.simulation.workload import Delete, IssueCommand
from lahar.store.log import Log
from tests.simulation.workloads import CLASSES, at, group, job, node, pod, queue, steps_of
from tests.support import lahar, lahar_json

NOON = "2026-03-01T12:00:00Z"


@contextmanager
def recorded(*history):
    with Log.temporary() as log:
        play(SimulationScenario(steps_of(*CLASSES, *history)), log)
        with Recording(log) as recording:
            yield recording


def moment(text):
    return format_instant(EPOCH + parse_duration(text))


def ask(name, when, *history, kind="vcjob"):
    with recorded(*history) as recording:
        return forecast_start(recording, Reference(kind, f"ml/{name}"), moment(when))


def minutes(forecast):
    return tuple(round((each - EPOCH) / MINUTE) for each in (forecast.start.earliest, forecast.start.latest))


def earlier(name, *durations):
    """They run side by side from the beginning, so they teach run times and no pace of submissions."""
    return [job(f"{name}-{n}", duration) for n, duration in enumerate(durations)]


TRAINED = [node("a"), *earlier("train", "50m", "55m", "60m", "65m", "70m"), at("2h", job("train-9", "1h", gpu=8))]


def test_a_job_starts_when_the_one_in_its_way_has_run_as_long_as_its_like():
    forecast = ask("next", "2h10m", *TRAINED, at("2h5m", job("next", "1m", gpu=8)))
    earliest, latest = minutes(forecast)
    assert 170 <= earliest < 180 < latest <= 190
    assert [(each.name, each.basis) for each in forecast.waits_for] == [("ml/train-9", "name")]
    assert (forecast.ahead, forecast.reason) == ((), None)


def test_a_more_urgent_job_is_ahead_and_its_run_time_is_added():
    waiting = at("2h1m", job("next", "1m", gpu=8)), at("2h2m", job("train-10", "1h", gpu=8, priority_class="high"))
    with recorded(*TRAINED, *waiting) as recording:
        alone = forecast_start(recording, Reference("vcjob", "ml/next"), moment("2h10m"))
        together = forecast_starts(recording, moment("2h10m"))
    assert alone.ahead == ("ml/train-10",)
    assert 220 <= minutes(alone)[0] < 240 < minutes(alone)[1] <= 260
    assert [each for subject, each in together.items() if subject.startswith("podgroup/ml/next-")] == [alone]


def test_urgent_jobs_that_keep_coming_go_first():
    def start_with(priority_class):
        hourly = [at(f"{30 * n}m", job(f"etl-{n}", "20m", gpu=8, priority_class=priority_class)) for n in range(1, 9)]
        late = at("4h1m", job("etl-20", "20m", gpu=8, priority_class="high")), at("4h2m", job("next", "1m", gpu=8))
        return ask("next", "4h3m", node("a"), *hourly, *late)

    calm, overtaken = start_with(None), start_with("high")
    assert (minutes(calm), calm.later_jobs_ahead) == ((280, 280), 0)
    assert minutes(overtaken)[0] >= 300
    assert overtaken.later_jobs_ahead >= 1


def test_nothing_after_the_moment_is_used():
    past = [at(f"{7 * n}m", job(f"etl-{n}", f"{10 + n}m", gpu=4)) for n in range(1, 13)]
    future = at("90m", node("b")), at("91m", job("etl-99", "1s"))
    question = Reference("vcjob", "ml/etl-12"), moment("85m")
    with recorded(node("a"), *past, *future) as whole, Log.temporary() as log:
        log.append((entry.event for entry in whole.entries(upto=whole.log.position_at(EPOCH + 85 * MINUTE))), 0)
        with Recording(log) as cut:
            assert cut.head.position < whole.head.position
            assert (forecast := forecast_start(whole, *question)) == forecast_start(cut, *question)
    assert forecast.start.earliest < forecast.start.latest


def test_jobs_that_people_delete_teach_run_times_too():
    notebooks = [job(f"notebook-{n}") for n in range(5)] + [
        at("1h", Delete("vcjob", f"ml/notebook-{n}")) for n in range(5)
    ]
    later = at("2h", job("notebook-9", gpu=8)), at("2h1m", job("next", gpu=8))
    assert minutes(ask("next", "2h2m", node("a"), *notebooks, *later)) == (180, 180)


@pytest.mark.parametrize("history", [[], earlier("train", *["1m"] * 6)], ids=["no job ended", "only shorter jobs"])
def test_without_history_there_is_no_range_and_still_an_order(history):
    waiting = at("2h", job("next", gpu=8)), at("2h", job("first", gpu=8, priority_class="high"))
    forecast = ask("next", "3h", node("a"), *history, at("1h", job("train-9", gpu=8)), *waiting)
    assert (forecast.start, forecast.reason_code, forecast.ahead) == (None, "history", ("ml/first",))
    assert "ml/train-9" in forecast.reason


SERVICE = pod("web", gpu=1, owner=Owner(kind="ReplicaSet", name="web", uid="rs"))


@pytest.mark.parametrize(
    "parts",
    [
        [at("2m", job("next", gpu=9))],
        [SERVICE, at("2m", job("next", gpu=8))],
        [queue("q", capability={"nvidia.com/gpu": 2}), at("2m", job("next", gpu=4, queue="q"))],
        [queue("q"), IssueCommand("queue", "q", "close"), at("2m", job("next", queue="q"))],
    ],
    ids=["too large", "behind a service", "over its cap", "closed queue"],
)
def test_a_job_that_no_end_would_help_never_starts(parts):
    forecast = ask("next", "5m", node("a"), job("other", "1h", gpu=2), *parts)
    assert (forecast.start, forecast.reason_code) == (None, "never")


def test_a_gang_that_lacks_pods_is_not_simulated():
    forecast = ask("g", "5m", node("a"), group("g", 2), pod("g-0", group="ml/g"), kind="podgroup")
    assert (forecast.start, forecast.reason_code) == (None, "not-simulated")


def test_a_start_beyond_the_work_allowed_gets_only_a_lower_bound(monkeypatch):
    monkeypatch.setattr(ensemble, "_BUDGET", 300)
    backlog = [at("2h1m", job(f"train-{n}", "1h", gpu=8, priority_class="high")) for n in range(10, 18)]
    forecast = ask("next", "2h5m", *TRAINED, *backlog, at("2h2m", job("next", gpu=8)))
    assert (forecast.start, forecast.reason_code, forecast.runs_started) == (None, "far-off", 0)
    assert forecast.at < forecast.not_before < EPOCH + 11 * HOUR


def test_a_running_job_has_no_start_and_a_queue_is_refused():
    with recorded(*TRAINED) as recording:
        assert forecast_start(recording, Reference("vcjob", "ml/train-9"), moment("2h5m")).reason_code == "not-waiting"
        with pytest.raises(LaharError, match="not a queue"):
            forecast_start(recording, Reference("queue", "default"))


def snapshot(folder, holder_spec=(), holder_metadata=(), others=()):
    """One node, held since 11:00 by a pod, and at noon a pod that waits for it."""

    def manifest(kind, name, created, spec, status=(), api="v1", **more):
        metadata = {"name": name, "namespace": "ml", "uid": f"{kind}-{name}", "creationTimestamp": created, **more}
        return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec, "status": dict(status)}

    def gang(name, created, phase, spec=(), metadata=()):
        containers = [{"name": "c", "resources": {"requests": {"cpu": "8"}}}]
        spec = {"schedulerName": "volcano", "containers": containers, **dict(spec)}
        status = {"phase": phase, **({"startTime": created} if phase == "Running" else {})}
        marks = {"annotations": {"scheduling.k8s.io/group-name": name}, **dict(metadata)}
        state = {"phase": "Running" if phase == "Running" else "Inqueue"}
        yield manifest("PodGroup", name, created, {"minMember": 1, "queue": "default"}, state, volcano)
        yield manifest("Pod", f"{name}-0", created, spec, status, **marks)

    volcano, early = "scheduling.volcano.sh/v1beta1", "2026-03-01T11:00:00Z"
    size = {
        "allocatable": {"cpu": "8", "memory": "8Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    items = [
        manifest("Node", "a", early, {}, size, namespace=None),
        manifest("Queue", "default", early, {"weight": 1}, {"state": "Open"}, volcano, namespace=None),
        *gang("holder", early, "Running", {"nodeName": "a", **dict(holder_spec)}, holder_metadata),
        *gang("next", NOON, "Pending"),
        *others,
    ]
    (path := folder / "dump.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}))
    with Log.open(log := str(folder / "log.db"), create=True) as opened:
        import_evidence([path], opened)
    return log


def start_in(log):
    with Recording.open(log) as recording:
        return forecast_start(recording, Reference("pod", "ml/next-0"))


OWNED = {"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}]}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "j", "namespace": "ml", "uid": "j"},
    "spec": {"activeDeadlineSeconds": 7200, "template": {"spec": {"containers": [{"name": "c"}]}}},
    "status": {"ready": 1},
}


@pytest.mark.parametrize("given", [[{"activeDeadlineSeconds": 7200}], [(), OWNED, [JOB]]], ids=["pod's", "Job's"])
def test_a_deadline_gives_a_range_from_a_snapshot_alone(tmp_path, given):
    forecast = start_in(snapshot(tmp_path, *given))
    assert forecast.start.latest == pytest.approx(parse_instant(NOON) + HOUR, abs=3 * SECOND)
    assert forecast.start.earliest < parse_instant(NOON) + HOUR / 2
    assert [(each.name, each.basis) for each in forecast.waits_for] == [("ml/holder", "deadline")]


def test_a_pod_that_is_stuck_terminating_is_not_taken_to_go_at_once(tmp_path):
    leaving = {"deletionTimestamp": "2026-03-01T11:30:00Z", "deletionGracePeriodSeconds": 30}
    forecast = start_in(snapshot(tmp_path, (), leaving))
    assert (forecast.start, forecast.reason_code) == (None, "terminating")
    assert "ml/holder-0" in forecast.reason


def test_a_pod_that_asks_for_more_cards_than_a_node_has_never_starts_though_the_config_is_unknown(tmp_path):
    register = {"volcano.sh/node-vgpu-register": "GPU-0,10,24000,NVIDIA-L4,true,hami-core:"}
    size = {"cpu": "8", "pods": "110", "volcano.sh/vgpu-number": "10", "volcano.sh/vgpu-memory": "24000"}
    limits = {"volcano.sh/vgpu-number": 3, "volcano.sh/vgpu-memory": 2500}
    one_card = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "b", "annotations": register},
        "status": {"allocatable": size, "capacity": size, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    metadata = {"name": "render", "namespace": "ml", "creationTimestamp": NOON}
    gang = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": metadata}
    gang |= {"spec": {"minMember": 1, "queue": "default"}, "status": {"phase": "Inqueue"}}
    render = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**metadata, "annotations": {"scheduling.k8s.io/group-name": "render"}},
        "spec": {"schedulerName": "volcano", "containers": [{"name": "c", "resources": {"limits": limits}}]},
        "status": {"phase": "Pending"},
    }
    with Recording.open(snapshot(tmp_path, others=[one_card, gang, render])) as recording:
        forecast = forecast_start(recording, Reference("pod", "ml/render"))
    assert (forecast.start, forecast.reason_code) == (None, "never")
    assert any("config" in each.code for each in forecast.start_assumptions)


def test_the_command_adds_the_forecast_to_why(tmp_path):
    log = snapshot(tmp_path, {"activeDeadlineSeconds": 7200})
    answer = lahar_json("why", "pg", "ml/next", "--start", "--log", log)
    assert NOON <= answer["start"]["earliest"][:19] + "Z" < answer["start"]["latest"] < "2026-03-01T13:01"
    assert (answer["ahead"], answer["reason"], answer["subject"]) == ([], None, "podgroup/ml/next")
    assert "It should start between 12:" in lahar("why", "pg", "ml/next", "--start", "--log", log).out
