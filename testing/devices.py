"""Builders for shared GPUs and DRA devices.

given(vgpu_node("a", 16_000, 16_000), gang("infer", pods=3, **vgpu(memory=8_000)))
given(node("a"), device_class(), devices_on("a", 4), claim_template("two", count=2), gang("j", **claiming("two")))
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lahar.domain import devices as dra
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.events import devices as events
from lahar.domain.events.base import Event
from lahar.domain.requests import Container, PodResources
from lahar.domain.resources import CPU, MEMORY, nonzero
from lahar.domain.vgpu import (
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_MEMORY_PERCENTAGE,
    VGPU_NUMBER,
    VGpuAssignment,
    VGpuCard,
    VGpuShare,
)
from lahar.testing.scenarios import NAMESPACE, Part, Scenario, amounts, node

DRIVER = "gpu.example.com"
"""The driver, and the class that selects its devices, unless a scenario names another."""


def shared_cards(name: str, memories: Sequence[int], **card: Any) -> tuple[tuple[VGpuCard, ...], dict[str, int]]:
    """A node's cards, name-gpu-0 and so on, and what they add to its allocatable."""
    fields = {"slots": 10, "type": "NVIDIA-A10", **card}
    cards = tuple(VGpuCard(id=f"{name}-gpu-{n}", memory=memory, **fields) for n, memory in enumerate(memories))
    return cards, {VGPU_NUMBER: fields["slots"] * len(cards), VGPU_MEMORY: sum(memories), VGPU_CORES: 100 * len(cards)}


def vgpu_node(name: str, *memories: int, **card: Any) -> Part:
    """With one card of each size. Keywords are fields of VGpuCard."""
    cards, offered = shared_cards(name, memories, **card)
    return node(name, allocatable={**amounts(64, "256Gi", pods=110), **offered}, vgpus=cards)


def vgpu(
    cards: int = 1, *, memory: int = 0, cores: int = 0, percentage: int = 0, holding: Sequence[str] = ()
) -> dict[str, Any]:
    """Keywords for `pod` or `gang`: one container that asks this of each card. A running pod is `holding` cards."""
    limits = nonzero({VGPU_NUMBER: cards, VGPU_MEMORY: memory, VGPU_CORES: cores, VGPU_MEMORY_PERCENTAGE: percentage})
    container = Container(requests={CPU: 100, MEMORY: 2**20, **limits}, shared_gpu_limits=limits)
    resources = PodResources(containers=(container,))
    shares = tuple(VGpuShare(card=card, memory=memory, cores=cores) for card in holding)
    assignment = VGpuAssignment(containers=(shares,), is_confirmed=True) if shares else None
    return {"request": resources.request(), "resources": resources, "vgpu_assignment": assignment}


def class_spec(selector: str = f"device.driver == '{DRIVER}'") -> dra.DeviceClassSpec:
    return dra.DeviceClassSpec(selectors=(dra.DeviceSelector(expression=selector),))


def slice_spec(node: str | None, devices: int | Sequence[dra.Device], **spec: Any) -> dra.ResourceSliceSpec:
    listed = [dra.Device(name=f"gpu-{n}") for n in range(devices)] if isinstance(devices, int) else devices
    access = dra.NodeAccess(node=node, all_nodes=node is None)
    fields = {"driver": DRIVER, "pool": node or "shared", "access": access, **spec}
    return dra.ResourceSliceSpec(devices=tuple(listed), **fields)


def device_request(name: str = "gpu", *, where: str | None = None, **request: Any) -> dra.DeviceRequest:
    """`where` is a selector in CEL. Further keywords are fields of DeviceRequest."""
    selectors = () if where is None else (dra.DeviceSelector(expression=where),)
    return dra.DeviceRequest(name=name, selectors=selectors, **{"device_class": DRIVER, **request})


def claim_spec(
    *requests: dra.DeviceRequest, constraints: Sequence[dra.DeviceConstraint] = (), **request: Any
) -> dra.ResourceClaimSpec:
    """Without requests, the keywords describe its only one, as for `device_request`."""
    return dra.ResourceClaimSpec(requests=requests or (device_request(**request),), constraints=tuple(constraints))


def device_class(name: str = DRIVER, *selector: str) -> Part:
    return lambda scenario: [events.DeviceClassCreated(**scenario.new(name), spec=class_spec(*selector))]


def devices_on(node: str | None, devices: int | Sequence[dra.Device], **spec: Any) -> Part:
    """A ResourceSlice of gpu-0 and so on, or of the given devices. None stands for every node."""
    made = slice_spec(node, devices, **spec)
    return lambda scenario: [
        events.ResourceSliceCreated(**scenario.new(f"{made.pool}-{len(scenario.events)}"), spec=made)
    ]


def claim_template(name: str, *requests: dra.DeviceRequest, **spec: Any) -> Part:
    made = claim_spec(*requests, **spec)
    return lambda scenario: [events.ClaimTemplateCreated(**scenario.new(f"{NAMESPACE}/{name}"), spec=made)]


def resource_claim(
    name: str, *requests: dra.DeviceRequest, holding: Mapping[str, Sequence[str]] | None = None, **spec: Any
) -> Part:
    """It may be `holding` devices, by node, for the running pods that name it. Those must come first."""

    def made(scenario: Scenario) -> Iterator[Event]:
        yield events.ResourceClaimCreated(
            **scenario.new(full := f"{NAMESPACE}/{name}"), spec=claim_spec(*requests, **spec)
        )
        for pool, names in (holding or {}).items():
            held = tuple(dra.AllocatedDevice(request="gpu", driver=DRIVER, pool=pool, device=each) for each in names)
            here = NodeTerm(fields=(Requirement(key="metadata.name", values=(pool,)),))
            pods = (task for task in scenario.cluster.residents(pool).values() if task.spec)
            users = tuple(t.uid for t in pods if t.spec and any(each.claim == full for each in t.spec.resource_claims))
            allocation = dra.DeviceAllocation(devices=held, nodes=(here,))
            status = dra.ResourceClaimStatus(allocation=allocation, reserved_for=users)
            about = scenario.about(scenario.cluster.resource_claims[full])
            yield events.ResourceClaimAllocationReported(**about, status=status)

    return made


def claiming(template: str | None = None, *, claim: str | None = None) -> dict[str, Any]:
    """Keywords for `pod` or `gang`: a claim of its own from a template, or one that exists."""
    template, claim = (name and f"{NAMESPACE}/{name}" for name in (template, claim))
    return {"resource_claims": (dra.PodResourceClaim(name="gpu", template=template, claim=claim),)}
