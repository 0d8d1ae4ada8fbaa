"""Strategies for clusters and configs. A failure shrinks to fewer nodes and jobs, each with the usual values."""

from hypothesis import strategies as st

from lahar.domain.constraints import HostPort, NodeTerm, PodTerm, Spread, Taint, Toleration
from lahar.domain.instants import SECOND
from lahar.testing.scenarios import HOSTNAME, amounts, budget, config, given, group, having, node, pod, queue

QUEUES = ("a", "b", "c")
_ACTIONS = (
    "enqueue, allocate, backfill, preempt, reclaim",
    "enqueue, reclaim, allocate, backfill, preempt",
    "allocate, preempt, backfill",
    "enqueue, preempt, reclaim, allocate",
)
_SWITCHES = ("enablePreemptable", "enableReclaimable", "enableJobStarving", "enableJobPipelined", "enableJobOrder")


class Picks:
    """The choices that make one part, a byte each. One draw for each choice would take ten times as long."""

    def __init__(self, drawn):
        self._bytes = iter(drawn)

    def between(self, low, high):
        return low + next(self._bytes, 0) * (high - low + 1) // 256

    def choice(self, options):
        return options[self.between(0, len(options) - 1)]

    def chance(self, likelihood):
        """Zero, which shrinking works toward, gives the likelier answer."""
        fraction = self.between(0, 255) / 256
        return fraction < likelihood if likelihood >= 0.5 else fraction >= 1 - likelihood

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.between(0, len(left) - 1)) for _ in range(len(left))]


picks = st.binary(min_size=96, max_size=96).map(Picks)


def some(pick, chance, value):
    return value if pick.chance(chance) else None


def a_policy(pick):
    names = ["priority", "gang", "conformance", "overcommit", "drf", "predicates", "nodeorder", "binpack"]
    names = [name for name in [*names, pick.choice(["proportion", "capacity"])] if pick.chance(0.85)]
    names += [name for name in ("sla", "pdb") if pick.chance(0.25)]
    if pick.chance(0.5):
        names = pick.shuffled(names)
    plugins = [{"name": name, **{switch: False for switch in _SWITCHES if pick.chance(0.2)}} for name in names]
    split = pick.between(0, len(plugins))
    dry_run = {"enableTopologyAwarePreemption": pick.chance(0.3), "minCandidateNodesAbsolute": pick.between(1, 3)}
    return config(pick.choice(_ACTIONS), plugins[:split], plugins[split:], preempt=dry_run)


def a_node(pick, name):
    return node(
        name,
        cpu=pick.choice([4, 6, 8]),
        memory=pick.choice(["8Gi", "12Gi"]),
        gpu=pick.choice([None, 2, 4]),
        pods=pick.choice([3, 10, 10]),
        labels=some(pick, 0.85, {"zone": pick.choice("xy")}),
        taints=some(pick, 0.2, [Taint(key="spot", effect=pick.choice(["NoSchedule", "PreferNoSchedule"]))]) or (),
        cordoned=pick.chance(0.05),
    )


def a_queue(pick, name, **spec):
    def limit(chance):
        return some(pick, chance, amounts(cpu=pick.choice([None, 2, 6, 12]), gpu=pick.choice([None, None, 0, 2]))) or {}

    return queue(
        name,
        weight=pick.between(1, 3),
        priority=int(pick.chance(0.15)),
        reclaimable=pick.chance(0.9),
        state="Open" if pick.chance(0.95) else "Closed",
        capability=limit(0.25),
        guarantee=limit(0.15),
        deserved=limit(0.8),
        **spec,
    )


def _constraints(pick):
    key, selector = pick.choice(["zone", HOSTNAME]), having(app=pick.choice("uv"))
    term = PodTerm(topology_key=key, selector=selector, weight=pick.choice([10, 30]))
    zone = having(zone=pick.choice("xy")).requirements
    choices = {
        "node_selector": zone,
        "preferred_nodes": (NodeTerm(labels=zone, weight=5),),
        "tolerations": (Toleration(key="spot"),),
        "host_ports": (HostPort(port=80),),
        "spread": (Spread(topology_key=key, selector=selector, is_required=pick.chance(0.5)),),
        **dict.fromkeys(("required_affinity", "required_anti_affinity"), (term,)),
        **dict.fromkeys(("preferred_affinity", "preferred_anti_affinity"), (term,)),
    }
    return {name: value for name, value in choices.items() if pick.chance(0.06)}


def a_job(pick, name, nodes=()):
    """Running on the given nodes, whether or not it fits there, or else pending."""
    size, priority = pick.between(1, 4), pick.choice([10, 10, 100] if nodes else [10, 100, 1000])
    yield group(
        name,
        queue=pick.choice("aabc" if nodes else QUEUES),
        priority=priority,
        phase="Running" if nodes else pick.choice([None, "Inqueue"]),
        min_member=pick.between(1, size),
        min_task_member=some(pick, 0.15, {"lead": 1, "worker": pick.between(0, 2)}) or {},
        min_resources=some(pick, 0.4, amounts(cpu=pick.between(1, 6))),
        sla_waiting_time=some(pick, 0.3, pick.choice([1, 3600]) * SECOND),
    )
    has_roles, shared = (
        pick.chance(0.5),
        {"labels": some(pick, 0.8, {"app": pick.choice("uv")}) or {}, **_constraints(pick)},
    )
    for index in range(size):
        if index == 0 or pick.chance(0.3):
            asks = {
                "cpu": pick.choice([1, 1, 2, 3]),
                "memory": pick.choice([None, "1Gi", "3Gi"]),
                "gpu": some(pick, 0.3, 1),
            }
            request = some(pick, 0.92, asks) or {}
        yield pod(
            f"{name}-pod-{index}",
            group=name,
            on=some(pick, 0.9, pick.choice(nodes)) if nodes else None,
            role=("worker" if index else "lead") if has_roles else "",
            priority=priority + int(pick.chance(0.2)),
            priority_class=some(pick, 0.03, "system-node-critical"),
            preemptable=pick.chance(0.95),
            may_preempt=pick.chance(0.95),
            gates=some(pick, 0.03, ("wait",)) or (),
            **request,
            **shared,
        )


policies = picks.map(a_policy)


@st.composite
def clusters(draw):
    def several(fewest, most):
        return enumerate(draw(st.lists(picks, min_size=fewest, max_size=most)))

    queues = [a_queue(draw(picks), name) for name in QUEUES]
    nodes = {f"n{index}": a_node(pick, f"n{index}") for index, pick in several(1, 4)}
    parts = [*queues, *nodes.values(), budget("u", selector=having(app="u"), allowed=draw(st.integers(0, 2)))]
    for index, pick in several(len(nodes), 2 * len(nodes) + 1):
        parts += a_job(pick, f"old{index}", list(nodes))
    for index, pick in several(2, 7):
        parts += a_job(pick, f"new{index}")
    return given(*parts).wait(2)
