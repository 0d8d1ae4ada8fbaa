"""Small clusters, and jobs that are sized to compete for them. Sizes are in eighths, and the simplest comes first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from hypothesis import strategies as st

from lahar.domain.admission import SYSTEM_CLASSES
from lahar.domain.aggregates.queue import ROOT
from lahar.domain.constraints import Constraints, PodTerm, Requirement, Toleration
from lahar.domain.identity import bare_name
from lahar.domain.instants import SECOND
from lahar.domain.invariants import has_queue_tree
from lahar.domain.policy import Policy, flag
from lahar.domain.requests import Container, PodResources
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, largest, total
from lahar.domain.specs import BudgetSpec, NodeSpec, Oversubscription, PodSpec, PriorityClassSpec, QueueSpec
from lahar.domain.topology import PLUGIN, HyperNodeMember, HyperNodeSpec, NetworkTopology, PartitionPolicy
from lahar.domain.vgpu import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, is_shared_gpu
from lahar.simulation.workload import Apply
from lahar.testing import devices, furnishings
from lahar.testing.moves import Submit
from lahar.testing.scenarios import HOSTNAME, NAMESPACE, amounts, having
from lahar.testing.setups import Setup

_FULL_NODE = amounts(cpu=16, memory="64Gi", gpu=8)
_CLASSES = {"normal": PriorityClassSpec(value=100), "urgent": PriorityClassSpec(value=1000)}
_TEAMS = ("team-a", "team-b", "team-c")
_GRAINS = {CPU: 100, MEMORY: 2**20}
_GUARDED = {"guarded": "true"}
_MOST_PODS = 12
_T = TypeVar("_T")


@dataclass(frozen=True)
class Layout:
    """A cluster without jobs."""

    policy: Policy
    nodes: Mapping[str, NodeSpec]
    queues: Mapping[str, QueueSpec]
    priority_classes: Mapping[str, PriorityClassSpec]
    hypernodes: Mapping[str, HyperNodeSpec] = field(default_factory=dict)
    has_storage: bool = False
    has_dra: bool = False
    """Each node then has four DRA devices."""

    @property
    def leaves(self) -> list[str]:
        """The queues that take jobs."""
        parents = {ROOT, *(spec.parent for spec in self.queues.values() if has_queue_tree(self.policy))}
        return [name for name in self.queues if name not in parents]

    @property
    def ranks(self) -> list[str | None]:
        """No class, then the classes from the lowest up."""
        return [None, *sorted(self.priority_classes, key=lambda name: (self.priority_classes[name].value, name))]

    def manifests(self) -> list[Apply]:
        storage = furnishings.storage(self.nodes) if self.has_storage else []
        return [*self._fixtures(), *storage, *furnishings.quotas(self.policy)]

    def _fixtures(self) -> list[Apply]:
        budget = BudgetSpec(selector=having(**_GUARDED), disruptions_allowed=1)
        budgets = {f"{NAMESPACE}/guarded": budget} if self.policy.plugin("pdb") else {}
        kinds: list[Mapping[str, Any]] = [self.nodes, self.hypernodes, self.queues, self.priority_classes, budgets]
        objects = [Apply(name, spec) for specs in kinds for name, spec in specs.items()]
        return [*objects, *self._dra_objects()] if self.has_dra else objects

    def _dra_objects(self) -> list[Apply]:
        return [
            Apply(devices.DRIVER, devices.class_spec()),
            *(Apply(name, devices.slice_spec(name, 4)) for name in self.nodes),
            *(Apply(f"{NAMESPACE}/gpus-{n}", devices.claim_spec(count=n), is_template=True) for n in (1, 3)),
            Apply(f"{NAMESPACE}/shared", devices.claim_spec(count=2)),
        ]


def eighths(resources: Resources, count: int) -> dict[str, int]:
    """Of what pods compete for: cpu, memory and devices. It is rounded down to a readable amount, but not to none."""
    part = {}
    for name, amount in sorted(resources.items()):
        if amount > 0 and (name in _GRAINS or "/" in name):
            exact = amount * count // 8
            part[name] = exact - exact % _GRAINS.get(name, 1) or max(exact, 1)
    return part


def _choose(draw: st.DrawFn, options: Sequence[_T]) -> _T:
    """Cheaper than a new `sampled_from` for each draw. Repeating an option makes it likelier."""
    return options[draw(st.integers(0, len(options) - 1))] if len(options) > 1 else options[0]


@st.composite
def layouts(draw: st.DrawFn, setup: Setup) -> Layout:
    """The setup's own nodes, queues and priority classes, with those that it lacks made up to suit them."""
    nodes = setup.nodes or _nodes(draw, setup.queues)
    classes = {name: spec for name, spec in setup.priority_classes.items() if name not in SYSTEM_CLASSES}
    has_dra = not setup.nodes and _turns_on(setup.policy, "predicates", "predicate.DynamicResourceAllocationEnable")
    if not setup.nodes and _turns_on(setup.policy, "deviceshare", "deviceshare.VGPUEnable"):
        nodes = {name: _with_cards(name, spec) for name, spec in nodes.items()}
    layout = Layout(setup.policy, nodes, setup.queues, classes or _CLASSES, has_dra=has_dra)
    if setup.policy.plugin(PLUGIN):
        layout = replace(layout, hypernodes=setup.hypernodes or _hypernodes(draw, list(nodes)))
    if not setup.nodes and setup.policy.plugin("nodegroup"):
        layout = replace(layout, nodes=furnishings.in_node_groups(layout.nodes))
    if not setup.nodes and setup.policy.plugin("predicates"):
        layout = replace(layout, has_storage=_choose(draw, (*[False] * 5, True)))
    if layout.leaves:
        return layout
    made = furnishings.with_plugin_settings(_queues(draw, setup.policy, _capacity(nodes)), setup.policy, layout.nodes)
    return replace(layout, queues={**made, **setup.queues})


def _nodes(draw: st.DrawFn, queues: Mapping[str, QueueSpec]) -> dict[str, NodeSpec]:
    """The first can fund every guarantee, and reach any queue's limit."""
    limits = [limit for spec in queues.values() for limit in (spec.capability, spec.deserved)]
    guarantees = total(spec.guarantee for name, spec in queues.items() if name != ROOT and spec.parent in (None, ROOT))
    full = {**_FULL_NODE, **eighths(largest([*limits, guarantees]), 8)}
    sizes = [8, *(_choose(draw, (8, 8, 4)) for _ in range(_choose(draw, (0, 1, 1, 2))))]
    return {
        (name := f"node-{number}"): NodeSpec(allocatable={**eighths(full, size), PODS: 110}, labels={HOSTNAME: name})
        for number, size in enumerate(sizes, 1)
    }


def _hypernodes(draw: st.DrawFn, nodes: list[str]) -> dict[str, HyperNodeSpec]:
    """Up to two racks, perhaps under a spine. A node may be in neither."""
    homes = {node: _choose(draw, ("rack-1", "rack-2", "rack-1", "rack-2", None)) for node in nodes}
    found = {
        rack: HyperNodeSpec(tier=1, members=tuple(HyperNodeMember(name=node) for node in nodes if homes[node] == rack))
        for rack in ("rack-1", "rack-2")
    }
    spine = HyperNodeSpec(tier=2, members=tuple(HyperNodeMember(is_node=False, name=rack) for rack in found))
    return found | _choose(draw, ({}, {"spine": spine}))


def _with_topology(draw: st.DrawFn, job: Submit, layout: Layout) -> Submit:
    tiers = sorted({spec.tier for spec in layout.hypernodes.values()})
    options = [None, *(NetworkTopology(highest_tier=tier) for tier in tiers * 2), NetworkTopology(is_hard=False)]
    job = replace(job, topology=_choose(draw, options))
    if not (job.is_vcjob and job.pods % 2 == 0 and not job.leader and _choose(draw, (False, True))):
        return job
    counts = {"partitions": job.pods // 2, "size": 2, "min_partitions": job.min_member // 2}
    return replace(job, partitions=PartitionPolicy(**counts, network_topology=_choose(draw, options)))


def _turns_on(policy: Policy, plugin: str, argument: str) -> bool:
    option = policy.plugin(plugin)
    return option is not None and flag(option.arguments, argument, False)


def _with_cards(name: str, spec: NodeSpec) -> NodeSpec:
    cards, offered = devices.shared_cards(name, (16_000, 24_000), slots=3)
    return spec.model_copy(update={"vgpus": cards, "allocatable": {**(spec.allocatable or {}), **offered}})


def _capacity(nodes: Mapping[str, NodeSpec]) -> Resources:
    return total(spec.schedulable or {} for spec in nodes.values())


def _queues(draw: st.DrawFn, policy: Policy, capacity: Resources) -> dict[str, QueueSpec]:
    queues = {name: _queue(draw, policy, capacity) for name in _TEAMS[: _choose(draw, (2, 2, 3))]}
    if not has_queue_tree(policy):
        return queues
    parents, children = {ROOT: QueueSpec()}, _TEAMS[: _choose(draw, (0, 1, 2, 2))]
    if specs := [queues[name] for name in children]:
        deserved, cap = total(spec.deserved for spec in specs), _cap(draw, capacity)
        floor = largest([cap, deserved, *(spec.capability for spec in specs)])
        parents["division"] = QueueSpec(
            parent=ROOT,
            capability={name: floor[name] for name in cap},
            guarantee=total(spec.guarantee for spec in specs),
            deserved=deserved,
        )
    homes = {name: "division" if name in children else ROOT for name in queues}
    return parents | {name: spec.model_copy(update={"parent": homes[name]}) for name, spec in queues.items()}


def _queue(draw: st.DrawFn, policy: Policy, capacity: Resources) -> QueueSpec:
    """As Volcano's webhook demands, guarantee <= deserved <= capability."""
    quirk = _choose(draw, (None, None, None, None, "guarantee", "priority", "unreclaimable"))
    deserved = eighths(capacity, _choose(draw, (2, 4, 4))) if policy.plugin("capacity") else {}
    guarantee = eighths(capacity, 2) if quirk == "guarantee" else {}
    spec = QueueSpec(
        weight=_choose(draw, (1, 1, 3)),
        priority=int(quirk == "priority"),
        reclaimable=quirk != "unreclaimable",
        guarantee=guarantee,
        deserved=deserved,
    )
    return _capped(spec, _cap(draw, capacity))


def _cap(draw: st.DrawFn, capacity: Resources) -> Resources:
    if not (size := _choose(draw, (0, 0, 0, 0, 6, 4, 2))) or not (part := eighths(capacity, size)):
        return {}
    name = _choose(draw, sorted(part, reverse=True))
    return {name: part[name]}


def _capped(spec: QueueSpec, cap: Resources) -> QueueSpec:
    floor = largest([cap, spec.guarantee, spec.deserved])
    return spec.model_copy(update={"capability": {name: floor[name] for name in cap}})


@st.composite
def queue_edits(draw: st.DrawFn, layout: Layout) -> Apply:
    """A queue of the layout with one setting changed, within what its ancestors allow."""
    name = _choose(draw, layout.leaves)
    spec = layout.queues[name]
    match _choose(draw, ("weight", "capability", "capability", "priority", "reclaimable")):
        case "capability":
            ceiling = {**_capacity(layout.nodes), **spec.capability}
            if parent := layout.queues.get(spec.parent or ROOT):
                ceiling |= {key: min(cap, ceiling.get(key, cap)) for key, cap in parent.capability.items()}
            return Apply(name, _capped(spec, _cap(draw, ceiling)))
        case "reclaimable":
            return Apply(name, spec.model_copy(update={"reclaimable": not spec.reclaimable}))
        case setting:
            return Apply(name, spec.model_copy(update={setting: getattr(spec, setting) + _choose(draw, (1, 4))}))


@st.composite
def node_edits(draw: st.DrawFn, layout: Layout) -> Apply:
    """A node of the layout as it was, resized, short of devices, cordoned or not ready."""
    name = _choose(draw, list(layout.nodes))
    spec = layout.nodes[name]
    full, half = spec.allocatable or {}, eighths(spec.allocatable or {}, 4)
    changes: tuple[dict[str, Any], ...] = (
        {},
        {"allocatable": {**full, **half}},
        {"allocatable": {**full, **eighths(full, 16)}},
        {"allocatable": {**full, **{device: half[device] for device in half if device not in _GRAINS}}},
        {"cordoned": True},
        {"oversubscription": Oversubscription(cpu=half.get(CPU, 0), memory=half.get(MEMORY, 0))},
        {"ready": False},
    )
    return Apply(name, spec.model_copy(update=_choose(draw, changes)))


@st.composite
def jobs(draw: st.DrawFn, layout: Layout, name: str = "job") -> Submit:
    """A gang or a Volcano Job, whose pods each ask for part of one of the layout's nodes."""
    queue, node = _choose(draw, layout.leaves), _choose(draw, list(layout.nodes))
    pods = _choose(draw, (1, 2, 2, 3, 4))
    job = Submit(
        f"{NAMESPACE}/{name}",
        queue,
        _template(draw, layout.nodes[node], layout.queues[queue]),
        pods,
        min_member=_choose(draw, (1, pods, pods, max(pods - 1, 1))),
        priority_class=_choose(draw, layout.ranks),
        is_vcjob=_choose(draw, (False, True)),
        duration=_choose(draw, (None, None, 10 * SECOND, 20 * SECOND)),
    )
    job = _with_devices(draw, _with_quirk(draw, job, layout, node), layout, layout.nodes[node])
    return _with_topology(draw, job, layout) if layout.hypernodes else job


@st.composite
def hogs(draw: st.DrawFn, layout: Layout, name: str = "job") -> Submit:
    """A low job with enough pods to fill the cluster, which can spare all but one."""
    job = draw(jobs(layout, name))
    pods = sum(_room(spec.schedulable or {}, job.template.request) for spec in layout.nodes.values())
    rank = _choose(draw, (None, None, job.priority_class))
    return replace(job, pods=max(min(pods, _MOST_PODS), job.pods), min_member=1, priority_class=rank, partitions=None)


def _room(allocatable: Resources, request: Resources) -> int:
    return min((allocatable.get(name, 0) // amount for name, amount in request.items() if name != PODS), default=0)


def _template(draw: st.DrawFn, node: NodeSpec, queue: QueueSpec) -> PodSpec:
    whole = {name: amount for name, amount in (node.schedulable or {}).items() if not is_shared_gpu(name)}
    # A queue that is small beside the nodes would otherwise never run anything.
    if any(0 < cap < whole.get(name, 0) for name, cap in queue.capability.items()) and _choose(draw, (True, False)):
        whole = {name: min(amount, queue.capability.get(name) or amount) for name, amount in whole.items()}
    request = eighths(whole, _choose(draw, (4, 4, 8, 2, 2, 1, 3)))
    tolerations = tuple(Toleration(key=taint.key, operator="Exists") for taint in node.taints if node.ready)
    return PodSpec(
        request={**request, PODS: 1},
        grace_period=_choose(draw, (1, 1, 3)) * SECOND,
        constraints=Constraints(tolerations=tolerations),
    )


def _with_devices(draw: st.DrawFn, job: Submit, layout: Layout, node: NodeSpec) -> Submit:
    """Most jobs ask for part of a card or claim DRA devices, where the layout has them."""
    fields: dict[str, Any] = {}
    if node.vgpus and (parts := _choose(draw, (5, 3, 8, 0))):
        limits = {VGPU_NUMBER: _choose(draw, (1, 1, 2)), VGPU_MEMORY: node.vgpus[0].memory * parts // 8}
        limits |= _choose(draw, ({}, {VGPU_CORES: 60}))
        asked = {name: amount for name, amount in job.template.request.items() if name != PODS} | limits
        resources = PodResources(
            containers=(Container(requests={CPU: 0, MEMORY: 0, **asked}, shared_gpu_limits=limits),)
        )
        fields = {"request": resources.request(), "resources": resources}
    if layout.has_dra:
        claims = [devices.claiming("gpus-3"), devices.claiming("gpus-1"), devices.claiming(claim="shared"), {}]
        fields |= _choose(draw, claims)
    return replace(job, template=job.template.model_copy(update=fields))


def _with_quirk(draw: st.DrawFn, job: Submit, layout: Layout, node: str) -> Submit:
    """Two jobs in three have one unusual trait."""
    if layout.has_storage:
        job = replace(job, template=job.template.model_copy(update={"volumes": _choose(draw, furnishings.mounts())}))
    template, own_name = job.template, bare_name(job.name)
    without_devices = {name: amount for name, amount in template.request.items() if "/" not in name}
    of_job: list[dict[str, Any]] = [
        {"states_minimum": True},
        *[{"restarts": True}] * 2,
        {"leader": {**eighths(without_devices, 4), PODS: 1}},
        {"name": f"kube-system/{own_name}"},
        *[{"sla_waiting_time": 2 * SECOND}] * (4 if layout.policy.plugin("sla") else 0),
    ]
    of_pods: list[dict[str, Any]] = [
        {"request": without_devices},
        {"request": {PODS: 1}},
        {"preemptable": False},
        {"may_preempt": False},
        *furnishings.pod_quirks(layout.policy),
        *[{"labels": _GUARDED}] * (4 if layout.policy.plugin("pdb") else 0),
    ]
    if host := layout.nodes[node].labels.get(HOSTNAME):
        pinned = {"node_selector": (Requirement(key=HOSTNAME, values=(host,)),)}
        apart = {"required_anti_affinity": (PodTerm(topology_key=HOSTNAME, selector=having(job=own_name)),)}
        of_pods.append({"constraints": template.constraints.model_copy(update=pinned)})
        of_pods.append({"constraints": template.constraints.model_copy(update=apart), "labels": {"job": own_name}})
    quirks = [*of_job, *({"template": template.model_copy(update=fields)} for fields in of_pods)]
    return replace(job, **_choose(draw, [*[{}] * (len(quirks) // 2), *quirks]))
