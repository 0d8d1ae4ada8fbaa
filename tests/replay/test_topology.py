import pytest

from tests.support import SAMPLES, lahar, lahar_json

INCIDENT = SAMPLES / "network-topology"
PLUGIN = "  - name: network-topology-aware\n"


def imported(tmp_path, *patterns):
    files = [path for pattern in patterns for path in INCIDENT.glob(pattern)]
    lahar_json("import", *files, "--log", log := tmp_path / "log.db")
    return log


def test_the_recorded_wait_is_put_down_to_its_tier_and_every_bind_is_retraced(tmp_path):
    result = lahar_json("replay", INCIDENT, "--log", tmp_path / "log.db")
    (wait,) = result["waits"]
    assert (wait["cause"], wait["confidence"], result["fidelity"]["share"]) == ("topology", "likely", 1)
    assert "tier 1" in wait["summary"]
    assert "from 1 to 2" in str(wait["remedy"])


def test_without_the_hypernodes_the_cause_is_unknown(tmp_path):
    log = imported(tmp_path, "watch-[npq]*", "scheduler.yaml")
    assert lahar_json("why", "podgroup", "ml/second", "--log", log)["cause"] == "unknown"


def test_a_redacted_log_gives_the_same_cause_and_names_no_rack(tmp_path):
    lahar("schedule", INCIDENT / "dump.yaml.gz", "--config", INCIDENT / "scheduler.yaml", "--log", tmp_path / "a.db")
    shared = lahar("export", "--redact", "--log", tmp_path / "a.db").out
    assert "NoHyperNode" in shared
    assert "rack" not in shared
    lahar_json("import", "-", "--log", tmp_path / "b.db", stdin=shared.encode())
    assert [wait["cause"] for wait in lahar_json("diagnose", "--log", tmp_path / "b.db")["waits"]] == ["topology"]


@pytest.mark.parametrize(("keeps_plugin", "rules"), [(True, set()), (False, {"topology-violated", "config-trap"})])
def test_a_rerun_without_the_plugin_spreads_the_gang_and_diagnosis_says_so(tmp_path, keeps_plugin, rules):
    config, rerun = tmp_path / "config.yaml", tmp_path / "rerun.db"
    config.write_text((INCIDENT / "scheduler.yaml").read_text().replace(PLUGIN, PLUGIN * keeps_plugin))
    lahar_json("whatif", "--log", imported(tmp_path, "*"), "--config", config, "--into", rerun)
    found = {finding["rule"] for finding in lahar_json("diagnose", "--log", rerun)["findings"]}
    assert found & {"topology-violated", "config-trap"} == rules


@pytest.mark.parametrize(("tiers", "is_trap"), [("[{name: gang}]}, {plugins: [", True), ("[{name: gang}, ", False)])
def test_gangreclaim_needs_capacity_in_the_tier_that_picks_victims(tmp_path, tiers, is_trap):
    (config := tmp_path / "config.yaml").write_text(
        f"actions: allocate, gangreclaim\ntiers: [{{plugins: {tiers}{{name: capacity}}]}}]\n"
    )
    findings = lahar_json("replay", config, "--log", tmp_path / "log.db")["findings"]
    assert any("gangreclaim" in finding["summary"] for finding in findings) == is_trap
