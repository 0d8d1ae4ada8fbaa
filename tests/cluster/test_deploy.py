"""The manifests, as far as they can be checked without a cluster."""

from itertools import combinations

import pytest
import yaml

from tests.cluster.rig.control_plane import DEPLOY
from tests.support import lahar

PARTS = ("namespace", "recorder", "scheduler")


def objects_in(folder):
    for name in yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]:
        path = folder / name
        yield from objects_in(path) if path.is_dir() else yaml.safe_load_all(path.read_text())


def test_deleting_the_recorder_or_the_scheduler_takes_nothing_of_the_other():
    parts = [{(each["kind"], each["metadata"]["name"]) for each in objects_in(DEPLOY / part)} for part in PARTS]
    assert all(one.isdisjoint(other) for one, other in combinations(parts, 2))
    assert [any(kind == "Namespace" for kind, _ in part) for part in parts] == [True, False, False]


@pytest.mark.parametrize("part", PARTS[1:])
def test_the_containers_arguments_are_accepted(part, tmp_path):
    [deployment] = (each for each in objects_in(DEPLOY / part) if each["kind"] == "Deployment")
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    arguments = [each.replace("0.0.0.0", "127.0.0.1") for each in container["args"]]
    assert "Name the cluster" in lahar(*arguments, "--log", tmp_path / "log.db").err
