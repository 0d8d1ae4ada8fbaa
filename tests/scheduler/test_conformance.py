"""One cycle on each case taken from Volcano's own tests."""

import json

import pytest
import ryaml

from lahar.domain.cluster import Cluster
from lahar.domain.instants import EPOCH
from lahar.domain.policy import read_policy
from lahar.evidence.kubernetes.objects import read_object
from lahar.evidence.kubernetes.transitions import Stamp, events_for
from lahar.scheduler import decide
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

CASES = SHARED / "conformance" / "cases"


def decided(case):
    cluster = Cluster()
    for manifest in filter(None, ryaml.loads_all((case / "cluster.yaml").read_text())):
        for event in events_for(cluster, read_object(manifest), Stamp(EPOCH)):
            cluster.apply(event)
    return cluster, decide(cluster, read_policy(ryaml.loads((case / "scheduler.yaml").read_text())), EPOCH)


@pytest.mark.parametrize("case", sorted(CASES.glob("*")), ids=lambda case: case.name)
def test_decides_as_volcano_does(case):
    expected = json.loads((case / "expect.json").read_text())
    cluster, cycle = decided(case)
    evicted = sorted(eviction.name for eviction in cycle.evictions)
    assert cycle.binds == expected.get("binds", cycle.binds)
    assert len(cycle.binds) == expected.get("bind_count", len(cycle.binds))
    assert evicted == sorted(expected.get("evicted", evicted))
    assert len(evicted) == expected.get("evict_count", len(evicted))
    for group, nodes in expected.get("pipelined", {}).items():
        used = {node for pod, node in cycle.pipelined.items() if cluster.tasks[pod].group == group}
        assert used
        assert used <= set(nodes)
    for group, phase in expected.get("phases", {}).items():
        assert cycle.phases.get(group, cluster.groups[group].phase) == phase
