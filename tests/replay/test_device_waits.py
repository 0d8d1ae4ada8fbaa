"""Waits for shared GPUs and DRA devices: their causes and remedies, and reruns of their history."""

import pytest

from lahar.domain.events.decisions import BindDecided
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.instants import EPOCH
from lahar.domain.kinds import KINDS
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.vgpu import VGPU_MEMORY, VGPU_NUMBER
from lahar.replay.core.subjects import Reference
from lahar.replay.why.explainer import explain
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.workload import Apply, Finish, TimedAction
from lahar.store.log import Log
from lahar.testing.devices import (
    DRIVER,
    claim_spec,
    claim_template,
    claiming,
    device_class,
    devices_on,
    resource_claim,
    vgpu,
    vgpu_node,
)
from lahar.testing.scenarios import Scenario, gang, given, node, running
from tests.replay.volcano import recorded
from tests.scheduler.test_shared_gpus import sharing
from tests.support import SHARED, lahar, lahar_json, needs_shared

RECORDING = SHARED / "recordings-1.15" / "device-claims"


def why(scenario, job="new"):
    with recorded(scenario) as recording:
        return explain(recording, Reference("podgroup", f"ml/{job}"))


def claims_taken(**where):
    holder = running("old", cpu=1, priority=1, on="b", **claiming(claim="held"))
    devices = device_class(), devices_on("b", 1), resource_claim("held", holding={"b": ["gpu-0"]})
    cluster = given(node("a"), node("b"), running("web", cpu=1), holder, *devices, claim_template("one", **where))
    return cluster.configure(INSTALLED_POLICY).submit(gang("new", cpu=1, priority=9, **claiming("one")))


def cards_taken():
    old = [running(f"old{n}", **vgpu(memory=10, holding=[f"a-gpu-{n}"])) for n in (0, 1)]
    return given(vgpu_node("a", 16, 16), *old).configure(sharing()).submit(gang("new", **vgpu(memory=10)))


@pytest.mark.parametrize(
    ("scenario", "at_fault", "awaited"), [(claims_taken, DRIVER, "ml/old"), (cards_taken, VGPU_MEMORY, "ml/old0")]
)
def test_why_names_what_is_short_and_offers_no_eviction_that_volcano_would_not_make(scenario, at_fault, awaited):
    answer = why(scenario())
    assert (answer.cause, answer.confidence, at_fault in answer.summary) == ("device", "likely", True)
    changes = [change for remedy in answer.remedies for change in remedy.changes]
    assert [(change.kind, change.awaited) for change in changes] == [("wait", (awaited,)), ("add-nodes", ())]


def test_slices_that_were_not_collected_lower_confidence_only_for_pods_with_claims():
    extents = {kind: "complete" for kind in KINDS if kind != "resourceslice"}
    cluster = Scenario().apply(CoverageEstablished(occurred_at=EPOCH, extents=extents)).configure(INSTALLED_POLICY)
    cluster.add(node("a", cpu=1), device_class(), claim_template("one"), gang("plain", cpu=2))
    cluster.add(gang("new", cpu=1, **claiming("one")))
    assert (why(cluster, "plain").confidence, why(cluster).cause) == ("likely", "unknown")
    assert [each.names for each in why(cluster).assumptions if each.code == "kind-not-collected"] == [
        ("resourceslice",)
    ]


@pytest.mark.parametrize("scenario", [lambda: claims_taken(where=f"device.driver == '{DRIVER}'"), cards_taken])
def test_a_redacted_log_gives_the_same_cause(scenario, tmp_path):
    with Log.open(log := tmp_path / "log.db", create=True) as opened:
        opened.append(scenario().events, after=0)
    (export := tmp_path / "shared.jsonl").write_text(lahar("export", "--log", log, "--redact").out)
    assert [word for word in ("example", "A10") if word in export.read_text()] == []
    (wait,) = lahar_json("replay", export, "--log", tmp_path / "theirs.db")["waits"]
    answer = lahar_json("why", wait["subject"], "--log", tmp_path / "theirs.db")
    assert (answer["cause"], answer["remedies"][0]["changes"][0]["kind"]) == ("device", "wait")


@needs_shared
def test_a_simulation_gives_a_snapshots_devices_to_the_next_job_when_their_pod_ends(tmp_path):
    ending = Finish("ml/big-worker-0")
    (later := tmp_path / "later.yaml").write_text(workload_yaml([TimedAction(5_000_000, ending)]))
    lahar(
        "simulate", RECORDING / "dump.yaml.gz", RECORDING / "scheduler.yaml", later, "--log", log := tmp_path / "run.db"
    )
    with Log.open(log) as opened:
        binds = [entry.event for entry in opened.read() if isinstance(entry.event, BindDecided)]
    assert [(bind.name, bind.occurred_at >= 5_000_000 + EPOCH) for bind in binds] == [("ml/pair-worker-0", True)]


def test_registered_cards_are_taken_to_be_shared_when_the_config_is_unknown():
    answer = why(given(vgpu_node("a", 16), gang("new", **vgpu(3, memory=1))))
    assert (answer.cause, answer.confidence) == ("device", "possible")


@needs_shared
def test_a_rerun_of_a_history_starts_the_job_that_a_smaller_claim_would_let_in(tmp_path):
    lahar("import", RECORDING, "--log", log := tmp_path / "log.db")
    smaller = Apply("ml/gpus-2", claim_spec(count=1), is_template=True)
    (change := tmp_path / "change.yaml").write_text(workload_yaml([TimedAction(0, smaller)]))
    lahar("whatif", "--apply", change, "--log", log, "--into", rerun := tmp_path / "rerun.db")
    assert [lahar_json("why", "podgroup", "ml/pair", "--log", each)["cause"] for each in (log, rerun)] == [
        "device",
        "none",
    ]


@needs_shared
def test_a_paste_that_was_trimmed_to_requests_still_asks_for_cards(tmp_path):
    ticket = SHARED / "tickets" / "vgpu-more-cards-than-node" / "cluster.yaml"
    result = lahar_json("replay", ticket, "--log", tmp_path / "log.db")
    assert (result["findings"], [VGPU_NUMBER in wait["summary"] for wait in result["waits"]]) == ([], [True])
