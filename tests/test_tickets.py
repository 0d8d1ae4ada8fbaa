"""Tickets rewritten from public reports. The right answers are model-labelled.

Each lists what its first three findings and waits may be, by rule or cause. The first is the right answer, with the
words or figures that it must give. Anything that is not listed counts as wrong.
"""

import pytest

from lahar.replay.incident import replay_incident
from lahar.store.log import Log
from tests.support import ROOT

TICKETS = ROOT / "tests" / "tickets"

ANSWERS = {
    "action-name-case-rejects-whole-config": {"reported-error": ["gangreclaim", "built-in default"]},
    "actions-line-replaces-config": {"reported-error": ["gang", "minimum"], "queue-capability": ["studio"]},
    "child-cap-above-cluster": {"known-fault": ["120", "96", "1.13"]},
    "controller-status-write-rejected": {"known-fault": ["status.allocated"], "reported-error": []},
    "fair-shares-smaller-than-either-pod": {"queue-share": ["3.5 GPUs", "4 GPUs"]},
    "full-queue-stops-urgent-job-at-enqueue": {"queue-capability": ["hotfix-report", "reindex", "enqueue"]},
    "gang-short-of-pods-event": {"gang-incomplete": ["4", "5"]},
    "guarantee-eaten-by-siblings": {"guarantee-taken": ["blue", "20", "21"]},
    "hypernodes-lost-to-early-webhook-failure": {"known-fault": ["5027"], "reported-error": []},
    "kubelet-rejection-fragment": {"reported-error": ["kubelet", "1.5"]},
    "nameless-events-refused": {"admission": ["Inqueue"]},
    "namespace-quota-refuses-the-pods": {"reported-error": ["ResourceQuota"], "resource-quota": []},
    "nodegroup-without-affinity": {"nodegroup": ["speech", "nodeGroupAffinity"], "config-trap": ["nodegroup"]},
    "old-release-zeroes-unlisted-resources": {"known-fault": ["3426"], "queue-capability": ["pods"]},
    "other-schedulers-pods-are-not-victims": {"other-scheduler": ["captioner"], "node-resources": []},
    "panic-not-tied-to-guarantees": {"known-fault": ["guarantees", "1.12"], "reported-error": ["guarantees"]},
    "partitions-without-hard-topology": {"known-fault": ["4871"], "passed-over": ["4871"]},
    "podgroup-keeps-old-size-after-edit": {"known-fault": ["4516"], "queue-capability": ["minResources"]},
    "reclaim-loop-from-manifests": {"wrong-eviction": ["loop", "north", "south", "1.10"]},
    "second-tier-lets-low-evict-high": {"wrong-eviction": ["drf", "tier 2", "enablePreemptable"]},
    "small-jobs-overtake-from-config": {"queue-capability": ["second-big", "small", "sla"], "config-trap": ["gang"]},
    "spark-application-not-read": {"queue-capability": ["invoices", "queue data", "reclaim"]},
    "suspended-owner-holds-quota": {"stale-reservation": ["10 CPUs", "delete"], "gang-incomplete": []},
    "vgpu-cap-ignored-broken-yaml": {"known-fault": ["vGPU memory", "1.13"]},
    "vgpu-more-cards-than-node": {"device": ["physical cards"]},
    "vgpu-percentage-sized-by-one-card": {"known-fault": ["4713"], "device": ["46068"]},
}


@pytest.mark.parametrize("path", sorted(TICKETS.glob("*.md")), ids=lambda path: path.stem)
def test_the_first_three_answers_name_the_cause(path):
    with Log.temporary() as log:
        result = replay_incident([path], log)
    found = [(each.rule, each) for each in result.findings] + [(each.cause, each) for each in result.waits]
    expected = ANSWERS[path.stem]
    assert next(iter(expected)) in [code for code, _ in found[:3]]
    for code, each in found[:3]:
        text = f"{each.subject} {each.summary} {each.remedy}"
        assert code in expected
        assert [words for words in expected[code] if words not in text] == []
    assert result.fragments.to_settle or not any(each.confidence in ("possible", None) for each in result.waits)


def test_every_answer_has_its_ticket():
    assert {path.stem for path in TICKETS.glob("*.md")} == ANSWERS.keys()
