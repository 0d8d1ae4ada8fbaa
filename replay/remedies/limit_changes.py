"""Changes to a namespace's ResourceQuota, and to the node groups of a queue."""

import json
from collections.abc import Iterator
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.events.quota import QuotaUsageReported
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.quantities import format_quantities
from lahar.domain.specs import NODE_GROUP, NodeGroups, QueueAffinity, ResourceQuotaStatus
from lahar.domain.units import figure, listed
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate
from lahar.replay.remedies.changes import Change
from lahar.replay.remedies.room_changes import suitable_nodes


def limit_changes(blocked: BlockedJob) -> Iterator[Candidate]:
    for exceeded in blocked.reasons(r.QuotaExceeded):
        yield Candidate("quota", exceeded.quota, partial(_raise_quota, exceeded))
    if any(reason.cause_code == "nodegroup" for reason in blocked.reasons(r.NoNode)):
        groups = {node.spec.labels.get(NODE_GROUP) for node in suitable_nodes(blocked.cluster, blocked.waiting)}
        for group in sorted(filter(None, groups)):
            yield Candidate("node-group", group, partial(_allow_group, blocked.spec.queue, group))


def _raise_quota(exceeded: r.QuotaExceeded, sandbox: Sandbox, _: int) -> Change:
    quota = sandbox.cluster.quotas[exceeded.quota]
    status = quota.status or ResourceQuotaStatus(hard=quota.spec.hard if quota.spec else {})
    raised = {each.resource: each.terms["hard"] + each.needed - each.available for each in exceeded.shortfalls}
    sandbox.write(QuotaUsageReported, quota, status=status.model_copy(update={"hard": {**status.hard, **raised}}))
    patch = json.dumps({"spec": {"hard": format_quantities(raised)}})
    limits = [f"{name} to {figure(name, amount)}" for name, amount in raised.items()]
    target = ("resourcequota", bare_name(quota.name), "-n", namespace_of(quota.name))
    return Change(
        kind="quota",
        text=f"in ResourceQuota {quota.name}, raise {listed(limits)}",
        command=("kubectl", "patch", *target, "--type", "merge", "-p", patch),
    )


def _allow_group(queue: str, group: str, sandbox: Sandbox, _: int) -> Change:
    """A queue that had no groups of its own keeps those that it inherited."""
    specs = (sandbox.cluster.queues.get(name) for name in (queue, *sandbox.cluster.ancestors(queue)))
    rules = next((each.spec.node_groups for each in specs if each and each.spec and each.spec.node_groups), None)
    wanted = (rules and rules.affinity) or NodeGroups()
    widened = wanted.model_copy(update={"required": (*wanted.required, group)})
    sandbox.edit_queue(queue, node_groups=(rules or QueueAffinity()).model_copy(update={"affinity": widened}))
    return Change(kind="node-group", text=f"add node group {group} to queue {queue}'s nodeGroupAffinity")
