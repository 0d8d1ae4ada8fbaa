"""In a redacted log, whatever selects nodes, cards or devices by their names still selects the same ones."""

import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.topology import HyperNodeMember
from lahar.domain.vgpu import is_of_type
from lahar.store.log import Log
from lahar.store.redaction.patterns import PatternRedactor
from lahar.store.redaction.redactor import redacted
from tests.support import EVERY_KIND, lahar, lahar_json

OTHER_NODE = """
---
apiVersion: v1
kind: Node
metadata: {name: acme-zed.acme.com, annotations: {volcano.sh/node-vgpu-register: "GPU-2,1,1,NVIDIA-T4,true,hami-core:"}}
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("patterns") / "log.db"
    lahar_json("import", "-", "--log", path, stdin=(EVERY_KIND.read_text() + OTHER_NODE).encode())
    return path


@pytest.fixture(scope="module")
def shared(log):
    with Log.open(log) as opened:
        return Cluster.of(entry.event for entry in redacted(opened.read))


def only(objects):
    (aggregate,) = objects.values()
    return aggregate


def test_no_name_survives(log):
    export = lahar("export", "--redact", "--log", log).out
    assert [word for word in ("acme", "A10", "V100", "firmware", "count/pods") if word in export] == ["count/pods"]


def test_a_hypernode_has_the_same_members(shared):
    by_name, by_pattern, _ = only(shared.hypernodes).spec.members
    assert (len(shared.nodes), list(filter(by_pattern.matches_pattern, shared.nodes))) == (2, [by_name.name])


def test_a_pod_may_use_the_same_cards(shared):
    wanted = only(shared.tasks).spec.vgpu_options.only_types
    types = [card.type for _, node in sorted(shared.nodes.items()) for card in node.spec.vgpus]
    assert [("NVIDIA" in each, is_of_type(each, wanted)) for each in types] == [
        (True, True),
        (True, True),
        (True, False),
    ]


def test_a_claim_selects_the_same_device(shared):
    published = only(shared.resource_slices).spec
    attribute, value = next(iter(published.devices[0].attributes.items()))
    (selector,) = only(shared.resource_claims).spec.requests[0].selectors
    assert selector.expression == f'device.attributes["{published.driver}"]["{attribute}"] == "{value}"'
    assert only(shared.device_classes).spec.selectors[0].expression == f'device.driver == "{published.driver}"'


@pytest.mark.parametrize(
    ("cel", "expected"),
    [
        (
            "device.capacity['d'].mem.compareTo(quantity('40Gi')) >= 0",
            'device.capacity["D"]["MEM"].compareTo(quantity(\'40Gi\')) >= 0',
        ),
        ("device.attributes['d'].?n.orValue(0) in [1, 2]", 'device.attributes["D"][?"N"].orValue(0) in [1, 2]'),
        ("device.attributes['d'].model.contains('x')", ""),
        ("device.driver == 'd' // for a customer", ""),
        ("cel.bind(mine, device.driver, mine == 'd')", ""),
        ('device.driver == """d"""', ""),
    ],
)
def test_cel_keeps_its_meaning_or_is_left_out(cel, expected):
    assert PatternRedactor(str.upper).expression(cel) == expected


@pytest.mark.parametrize("pattern", ["(a+)+$", "("])
def test_a_slow_or_broken_pattern_just_fails_to_match(pattern):
    assert not HyperNodeMember(pattern=pattern).matches_pattern("a" * 60 + "(")
