"""Random clusters and configs. A seed makes each: drawn value by value, they are mostly too tame to evict."""

from lahar.domain.constraints import HostPort, NodeTerm, PodTerm, Spread, Taint, Toleration
from lahar.domain.instants import SECOND
from lahar.testing.scenarios import HOSTNAME, amounts, budget, config, group, having, node, pod, queue

QUEUES = ("a", "b", "c")
_ACTIONS = (
    "enqueue, allocate, backfill, preempt, reclaim",
    "enqueue, reclaim, allocate, backfill, preempt",
    "allocate, preempt, backfill",
    "enqueue, preempt, reclaim, allocate",
)
_SWITCHES = ("enablePreemptable", "enableReclaimable", "enableJobStarving", "enableJobPipelined", "enableJobOrder")


def some(rng, chance, value):
    return value if rng.random() < chance else None


def a_policy(rng):
    names = ["priority", "gang", "conformance", "overcommit", "drf", "predicates", "nodeorder", "binpack"]
    names = [name for name in [*names, rng.choice(["proportion", "capacity"])] if rng.random() < 0.85]
    names += [name for name in ("sla", "pdb") if rng.random() < 0.25]
    if rng.random() < 0.5:
        rng.shuffle(names)
    plugins = [{"name": name, **{switch: False for switch in _SWITCHES if rng.random() < 0.2}} for name in names]
    split = rng.randint(0, len(plugins))
    dry_run = {"enableTopologyAwarePreemption": rng.random() < 0.3, "minCandidateNodesAbsolute": rng.randint(1, 3)}
    return config(rng.choice(_ACTIONS), plugins[:split], plugins[split:], preempt=dry_run)


def a_node(rng, name):
    return node(
        name,
        cpu=rng.choice([4, 6, 8]),
        memory=rng.choice(["8Gi", "12Gi"]),
        gpu=rng.choice([None, 2, 4]),
        pods=rng.choice([3, 10, 10]),
        labels=some(rng, 0.85, {"zone": rng.choice("xy")}),
        taints=some(rng, 0.2, [Taint(key="spot", effect=rng.choice(["NoSchedule", "PreferNoSchedule"]))]) or (),
        cordoned=rng.random() < 0.05,
    )


def a_queue(rng, name, **spec):
    def limit(chance):
        return some(rng, chance, amounts(cpu=rng.choice([None, 2, 6, 12]), gpu=rng.choice([None, None, 0, 2]))) or {}

    return queue(
        name,
        weight=rng.randint(1, 3),
        priority=int(rng.random() < 0.15),
        reclaimable=rng.random() < 0.9,
        state="Open" if rng.random() < 0.95 else "Closed",
        capability=limit(0.25),
        guarantee=limit(0.15),
        deserved=limit(0.8),
        **spec,
    )


def _constraints(rng):
    key, selector = rng.choice(["zone", HOSTNAME]), having(app=rng.choice("uv"))
    term = PodTerm(topology_key=key, selector=selector, weight=rng.choice([10, 30]))
    zone = having(zone=rng.choice("xy")).requirements
    choices = {
        "node_selector": zone,
        "preferred_nodes": (NodeTerm(labels=zone, weight=5),),
        "tolerations": (Toleration(key="spot"),),
        "host_ports": (HostPort(port=80),),
        "spread": (Spread(topology_key=key, selector=selector, is_required=rng.random() < 0.5),),
        **dict.fromkeys(("required_affinity", "required_anti_affinity"), (term,)),
        **dict.fromkeys(("preferred_affinity", "preferred_anti_affinity"), (term,)),
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.06}


def a_job(rng, name, nodes=()):
    """Running on the given nodes, whether or not it fits there, or else pending."""
    size, priority = rng.randint(1, 4), rng.choice([10, 10, 100] if nodes else [10, 100, 1000])
    yield group(
        name,
        queue=rng.choice(QUEUES),
        priority=priority,
        phase="Running" if nodes else rng.choice([None, "Inqueue"]),
        min_member=rng.randint(1, size),
        min_task_member=some(rng, 0.15, {"lead": 1, "worker": rng.randint(0, 2)}) or {},
        min_resources=some(rng, 0.4, amounts(cpu=rng.randint(1, 6))),
        sla_waiting_time=some(rng, 0.3, rng.choice([1, 3600]) * SECOND),
    )
    has_roles, shared = (
        rng.random() < 0.5,
        {"labels": some(rng, 0.8, {"app": rng.choice("uv")}) or {}, **_constraints(rng)},
    )
    for index in range(size):
        if index == 0 or rng.random() < 0.3:
            asks = {
                "cpu": rng.choice([1, 1, 2, 3]),
                "memory": rng.choice([None, "1Gi", "3Gi"]),
                "gpu": some(rng, 0.3, 1),
            }
            request = some(rng, 0.92, asks) or {}
        yield pod(
            f"{name}-pod-{index}",
            group=name,
            on=some(rng, 0.9, rng.choice(nodes)) if nodes else None,
            role=("worker" if index else "lead") if has_roles else "",
            priority=priority + int(rng.random() < 0.2),
            priority_class=some(rng, 0.03, "system-node-critical"),
            preemptable=rng.random() < 0.95,
            may_preempt=rng.random() < 0.95,
            gates=some(rng, 0.03, ("wait",)) or (),
            **request,
            **shared,
        )


def a_cluster(rng):
    """Queues, which a scenario needs first, and then the other parts."""
    nodes = [f"n{index}" for index in range(rng.randint(1, 5))]
    parts = [a_node(rng, name) for name in nodes] + [budget("u", selector=having(app="u"), allowed=rng.randint(0, 2))]
    for index in range(rng.randint(len(nodes) - 1, 2 * len(nodes))):
        parts += a_job(rng, f"old{index}", nodes)
    for index in range(rng.randint(1, 6)):
        parts += a_job(rng, f"new{index}")
    return [a_queue(rng, name) for name in QUEUES], parts
