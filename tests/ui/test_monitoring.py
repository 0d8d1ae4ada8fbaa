"""The alerts and the dashboard in deploy/monitoring."""

import json
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest
import yaml

from lahar.domain.causes import CauseCode
from tests.cluster.conftest import available
from tests.cluster.rig.programs import program
from tests.support import ROOT, lahar
from tests.ui.support import served

FOLDER = ROOT / "deploy" / "monitoring"


@pytest.fixture(scope="module")
def metrics(teams):
    with served(teams) as client:
        return client.get("/metrics").text


def promtool(*arguments, stdin=None):
    done = subprocess.run([available(program, "promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_with_its_cause_in_its_text():
    promtool("check", "config", "--syntax-only", FOLDER / "scrape.yaml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def test_the_metrics_and_the_dashboards_queries_are_well_formed(metrics, tmp_path):
    promtool("check", "metrics", stdin=metrics)
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel:{each['id']}", "expr": target["expr"]} for each in panels for target in each["targets"]]
    (file := tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", file)


def test_they_use_only_metrics_and_causes_that_exist(metrics):
    text = (FOLDER / "alerts.yaml").read_text() + (FOLDER / "dashboard.json").read_text()
    assert set(re.findall(r"lahar_\w+", text)) <= set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    assert set(re.search(r'cause=~"(.*?)"', text)[1].split("|")) <= set(get_args(CauseCode))


def test_the_containers_arguments_are_accepted(teams, monkeypatch):
    for name in "KUBECONFIG", "KUBERNETES_SERVICE_HOST":
        monkeypatch.delenv(name, raising=False)
    pod = yaml.safe_load((ROOT / "deploy" / "ui" / "container.yaml").read_text())["spec"]["template"]["spec"]
    arguments = [each.replace("0.0.0.0", "127.0.0.1") for each in pod["containers"][-1]["args"]]
    assert "Name the cluster" in lahar(*arguments, "--log", teams).err
