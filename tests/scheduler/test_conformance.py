"""One cycle on each case taken from Volcano's own tests."""

import json
from functools import cache

import pytest

from tests.support import SHARED, lahar_json, needs_shared

pytestmark = needs_shared

CASES = SHARED / "conformance" / "cases"


@cache
def decided(case):
    return lahar_json("schedule", case / "cluster.yaml", "--config", case / "scheduler.yaml")


@pytest.mark.parametrize("case", sorted(CASES.glob("*")), ids=lambda case: case.name)
def test_decides_as_volcano_does(case):
    expected, result = json.loads((case / "expect.json").read_text()), decided(case)
    binds, evicted = result["binds"], sorted(result["evicted"])
    assert binds == expected.get("binds", binds)
    assert len(binds) == expected.get("bind_count", len(binds))
    assert evicted == sorted(expected.get("evicted", evicted))
    assert len(evicted) == expected.get("evict_count", len(evicted))
    for group, nodes in expected.get("pipelined", {}).items():
        assert set(result["pipelined"][group]) <= set(nodes)
    assert expected.get("phases", {}).items() <= result["phases"].items()


REASONS = {
    "allocate-03": ("allocate", "GangIncomplete", "gang"),
    "allocate-05": ("allocate", "QueueLimit", "proportion"),
    "capacity-02": ("allocate", "QueueLimit", "capacity"),
    "capacity-07": ("reclaim", "QueueLimit", "capacity"),
    "capacity-10": ("reclaim", "NoVictims", "victims"),
    "capacity-11": ("reclaim", "QueueLimit", "capacity"),
    "capacity-14": ("enqueue", "QueueLimit", "capacity"),
    "capacity-15": ("enqueue", "QueueNotOpen", "capacity"),
    "capacity-17": ("allocate", "QueueTreeBroken", "capacity"),
    "capacity-20": ("allocate", "QueueLimit", "capacity"),
    "capacity-22": ("enqueue", "QueueLimit", "capacity"),
    "capacity-35": ("reclaim", "NoVictims", "victims"),
    "capacity-36": ("reclaim", "NoVictims", "victims"),
    "capacity-39": ("reclaim", "NoVictims", "victims"),
    "capacity-41": ("allocate", "Missing", "queue"),
    "enqueue-04": ("enqueue", "Missing", "queue"),
    "enqueue-05": ("enqueue", "QueueLimit", "proportion"),
    "predicates-02": ("backfill", "NoNode", "nodes"),
    "predicates-03": ("preempt", "NoVictims", "victims"),
    "preempt-02": ("preempt", "MayNotEvict", "podgroup"),
    "preempt-10": ("preempt", "MayNotEvict", "pod"),
    "preempt-11": ("preempt", "NoVictims", "victims"),
    "preempt-23": ("preempt", "MayNotEvict", "pod"),
    "priority-02": ("preempt", "NoVictims", "victims"),
    "proportion-03": ("enqueue", "QueueLimit", "proportion"),
    "proportion-04": ("allocate", "QueueLimit", "proportion"),
    "proportion-05": ("enqueue", "QueueNotOpen", "proportion"),
    "reclaim-05": ("reclaim", "QueueNotOpen", "proportion"),
    "reclaim-06": ("reclaim", "QueueNotOpen", "capacity"),
    "reclaim-08": ("reclaim", "MayNotEvict", "pod"),
}


@pytest.mark.parametrize(("number", "reason"), REASONS.items())
def test_what_does_not_happen_is_refused_for_the_reason_that_the_case_is_about(number, reason):
    (case,) = CASES.glob(f"{number}-*")
    refusals = (refusal for each in decided(case)["refusals"].values() for refusal in each)
    assert reason in [(refusal["action"], refusal["reason"]["kind"], refusal["reason"]["gate"]) for refusal in refusals]
