"""The manual's kubectl commands and the recorder collect the same objects from a real API server."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import ryaml

from lahar.domain.kinds import KIND_NAMED, KINDS
from tests.cluster.rig.checks import folded
from tests.cluster.rig.programs import program
from tests.support import EVERY_KIND, ROOT, lahar, lahar_json

pytestmark = pytest.mark.live

WITHOUT_CRD = "hypernode"
OBJECTS = {KIND_NAMED[each["kind"]]: each for each in ryaml.loads_all(EVERY_KIND.read_text())}
del OBJECTS[WITHOUT_CRD]


def collection(kind):
    row = KINDS[kind]
    return f"{row.api_path}{'/namespaces/ml' * row.is_namespaced}/{row.resource}"


@pytest.fixture
def furnished(plane):
    for kind, manifest in OBJECTS.items():
        code, answer = plane.call("POST", collection(kind), manifest)
        assert code == 201, answer
    yield plane
    for kind, manifest in OBJECTS.items():
        plane.call("DELETE", f"{collection(kind)}/{manifest['metadata']['name']}", {"gracePeriodSeconds": 0})


def test_both_collect_every_kind_that_is_served_and_show_which_are_empty(furnished, log, tmp_path):
    manual = (ROOT / "docs" / "evidence.md").read_text()
    commands = re.search(r"^kubectl get nodes,.*?> lists\.json$", manual, re.DOTALL | re.MULTILINE)[0]
    environment = {
        "KUBECONFIG": str(furnished.kubeconfig("admin")),
        "HOME": str(tmp_path),
        "PATH": f"{Path(program('kubectl')).parent}{os.pathsep}{os.environ['PATH']}",
    }
    (incident := tmp_path / "incident").mkdir()
    done = subprocess.run(["bash", "-c", commands], cwd=incident, env=environment, capture_output=True, text=True)
    assert done.stderr.count("NotFound") == 1, done.stderr
    lahar_json("import", incident, "--log", log)
    recorded = lahar(
        "record", "--once", "--kubeconfig", furnished.kubeconfig("lahar-recorder"), "--log", tmp_path / "r.db"
    )
    assert (recorded.code, "cannot be read" in recorded.err) == (0, False), recorded.err

    by_kubectl, by_recorder = folded(log), folded(tmp_path / "r.db")
    for cluster in by_kubectl, by_recorder:
        assert (cluster.coverage.uncollected(KINDS), cluster.budgets) == ((WITHOUT_CRD,), {})
    for kind in OBJECTS:
        specs = [{name: each.spec for name, each in it.objects(kind).items()} for it in (by_kubectl, by_recorder)]
        assert specs[0] == specs[1]
        assert any(spec for name, spec in specs[0].items() if "acme" in name)
