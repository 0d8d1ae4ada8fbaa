"""The rules for nodes and for queue caps count cards and DRA devices."""

import pytest

from lahar.domain.policy import INSTALLED_POLICY
from lahar.testing.devices import DRIVER, claiming, device_class, devices_on, resource_claim, vgpu, vgpu_node
from lahar.testing.scenarios import given, node, queue, running
from tests.diagnosis.support import verdicts


def two_claims(second, *parts):
    pods = (running(name, cpu=1, on="a", queue="team", **claiming(claim=name)) for name in "xy")
    claims = resource_claim("x", holding={"a": ["gpu-0"]}), resource_claim("y", holding={"a": [second]})
    return given(node("a"), device_class(), devices_on("a", 2), *parts, *pods, *claims).configure(INSTALLED_POLICY)


@pytest.mark.parametrize(("card", "expected"), [("a-gpu-0", {"node/a": "suspected"}), ("a-gpu-1", {})])
def test_a_card_is_over_its_size_though_its_node_is_not(card, expected):
    pods = running("x", **vgpu(memory=10, holding=["a-gpu-0"])), running("y", **vgpu(memory=10, holding=[card]))
    assert verdicts(given(vgpu_node("a", 16, 16), *pods), "node-overcommitted", after=60) == expected


@pytest.mark.parametrize(("device", "expected"), [("gpu-0", {"node/a": "suspected"}), ("gpu-1", {})])
def test_a_device_is_allocated_twice(device, expected):
    assert verdicts(two_claims(device), "node-overcommitted", after=60) == expected


@pytest.mark.parametrize(("cap", "expected"), [(1, {"queue/team": "policy"}), (2, {}), (0, {})])
def test_proportion_does_not_enforce_a_limit_on_a_device_class(cap, expected):
    cluster = two_claims("gpu-1", queue("team", capability={f"deviceclass/{DRIVER}": cap}))
    assert verdicts(cluster, "queue-over-capability", after=60) == expected
