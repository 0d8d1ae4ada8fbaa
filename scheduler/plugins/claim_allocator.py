"""Finds the devices for a pod's claims on one node: the first combination that meets every request and constraint."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.cel import SelectorFault, selects
from lahar.domain.claims import DeviceId, PodClaim
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.devices import (
    AllocatedDevice,
    CapacityPolicy,
    Device,
    DeviceAllocation,
    DeviceConstraint,
    DeviceRequest,
    NodeAccess,
    ResourceSliceSpec,
)
from lahar.domain.resources import Resources

_MOST_DEVICES = 32
"""In one claim's allocation."""
_MOST_STEPS = 20_000
"""For one pod and node. Kubernetes gives up after a time instead."""


@dataclass(slots=True, eq=False)
class Offer:
    """A device in a slice."""

    source: ResourceSliceSpec
    device: Device
    _verdicts: dict[str, bool | SelectorFault] = field(default_factory=dict)

    @property
    def id(self) -> DeviceId:
        return self.source.driver, self.source.pool, self.device.name

    @property
    def access(self) -> NodeAccess:
        return self.source.access or self.device.access or NodeAccess()

    def verdict(self, expressions: Sequence[str]) -> bool | SelectorFault:
        for expression in expressions:
            if expression not in self._verdicts:
                self._verdicts[expression] = selects(expression, self.source.driver, self.device)
            if self._verdicts[expression] is not True:
                return self._verdicts[expression]
        return True

    def attribute(self, qualified: str) -> tuple[type, object] | None:
        names = qualified, qualified.removeprefix(f"{self.source.driver}/")
        found = (values[n] for values in (self.device.attributes, self.device.versions) for n in names if n in values)
        return next(((type(value), value) for value in found), None)


class DeviceUse:
    """What is taken of some devices and of their pools' counters."""

    def __init__(self, counters: dict[tuple[str, str], dict[str, Resources]]) -> None:
        self._counters = counters
        self._claims: Counter[DeviceId] = Counter()
        self._taken: Counter[tuple[str, ...]] = Counter()

    def count(self, offer: Offer, consumed: Resources, sign: int = 1) -> None:
        was_used = self._claims[offer.id] > 0
        self._claims[offer.id] += sign
        for name, amount in consumed.items():
            self._taken["capacity", *offer.id, name] += sign * amount
        if was_used != (self._claims[offer.id] > 0):
            for key, amount, _ in self._counted(offer):
                self._taken[key] += sign * amount

    def has_room(self, offer: Offer, consumed: Resources) -> bool:
        sizes = offer.device.capacity
        if any(self._taken["capacity", *offer.id, name] + n > sizes[name] for name, n in consumed.items()):
            return False
        if self._claims[offer.id]:
            return offer.device.is_shareable
        return all(self._taken[key] + amount <= size for key, amount, size in self._counted(offer))

    def _counted(self, offer: Offer) -> Iterator[tuple[tuple[str, ...], int, int]]:
        pool = offer.source.driver, offer.source.pool
        for group, amounts in offer.device.consumes.items():
            for name, amount in amounts.items():
                yield ("counter", *pool, group, name), amount, self._counters[pool].get(group, {}).get(name, 0)


class SearchStopped(Exception):
    def __init__(self, fault: SelectorFault | None, device_class: str) -> None:
        """Without a fault, there were too many combinations."""
        self.fault, self.device_class = fault, device_class


class _Pick(NamedTuple):
    claim: PodClaim
    path: str
    """`request` or `request/alternative`."""
    request: DeviceRequest
    offer: Offer
    consumed: Resources


class ClaimAllocator:
    """Serves one search. `selectors` has the expressions of each device class."""

    def __init__(self, node: str, offers: Sequence[Offer], use: DeviceUse, selectors: dict[str, list[str]]) -> None:
        self._node, self._offers, self._use, self._selectors = node, offers, use, selectors
        self._picks: list[_Pick] = []
        self._steps = 0

    def allocate(self, claims: Sequence[PodClaim]) -> dict[str, DeviceAllocation] | None:
        wants = [(claim, request) for claim in claims if claim.spec for request in claim.spec.requests]
        if not self._meet(wants):
            return None
        return {claim.name: self._allocation([pick for pick in self._picks if pick.claim is claim]) for claim in claims}

    def _meet(self, wants: list[tuple[PodClaim, DeviceRequest]]) -> bool:
        if not wants:
            return True
        (claim, parent), *rest = wants
        for request in parent.first_available or (parent,):
            path = parent.name if request is parent else f"{parent.name}/{request.name}"
            candidates = list(self._candidates(claim, path, request))
            count = len(candidates) if request.count is None else request.count
            has_space = count + sum(pick.claim is claim for pick in self._picks) <= _MOST_DEVICES
            if count and has_space and self._take(candidates, count, rest):
                return True
        return False

    def _candidates(self, claim: PodClaim, path: str, request: DeviceRequest) -> Iterator[_Pick]:
        """With a count, only the free ones. A request for all devices fails if one is taken."""
        expressions = self._expressions(request)
        for offer in self._offers:
            if offer.verdict(expressions) is not False and (consumed := _consumed(request, offer)) is not None:
                pick = _Pick(claim, path, request, offer, consumed)
                if request.count is None or self._is_free(pick):
                    yield pick

    def _expressions(self, request: DeviceRequest) -> list[str]:
        return [*self._selectors[request.device_class], *(each.expression for each in request.selectors)]

    def _take(self, candidates: list[_Pick], count: int, rest: list[tuple[PodClaim, DeviceRequest]]) -> bool:
        if not count:
            return self._meet(rest)
        for index, pick in enumerate(candidates[: max(len(candidates) - count + 1, 0)]):
            self._steps += 1
            verdict = pick.offer.verdict(self._expressions(pick.request))
            if isinstance(verdict, str) or self._steps > _MOST_STEPS:
                raise SearchStopped(verdict if isinstance(verdict, str) else None, pick.request.device_class)
            if self._is_free(pick) and self._meets_constraints(pick):
                self._count(pick, 1)
                self._picks.append(pick)
                if self._could_meet(rest) and self._take(candidates[index + 1 :], count - 1, rest):
                    return True
                self._count(self._picks.pop(), -1)
        return False

    def _could_meet(self, wants: list[tuple[PodClaim, DeviceRequest]]) -> bool:
        """Whether each has enough candidates left, so that a hopeless search ends early."""
        return all(
            any(
                len(list(self._candidates(claim, "", each))) >= (each.count or 1)
                for each in request.first_available or (request,)
            )
            for claim, request in wants
        )

    def _count(self, pick: _Pick, sign: int) -> None:
        if not pick.request.admin_access:
            self._use.count(pick.offer, pick.consumed, sign)

    def _is_free(self, pick: _Pick) -> bool:
        barriers = (taint for taint in pick.offer.device.taints if taint.effect in ("NoSchedule", "NoExecute"))
        if not all(any(each.tolerates(taint) for each in pick.request.tolerations) for taint in barriers):
            return False
        return pick.request.admin_access or self._use.has_room(pick.offer, pick.consumed)

    def _meets_constraints(self, pick: _Pick) -> bool:
        for constraint in pick.claim.spec.constraints if pick.claim.spec else ():
            if not _binds(constraint, pick):
                continue
            peers = (other for other in self._picks if other.claim is pick.claim and _binds(constraint, other))
            values = [other.offer.attribute(constraint.attribute) for other in (*peers, pick)]
            if None in values or len(set(values)) != (len(values) if constraint.must_differ else 1):
                return False
        return True

    def _allocation(self, picks: list[_Pick]) -> DeviceAllocation:
        devices = tuple(
            AllocatedDevice(
                request=pick.path,
                driver=pick.offer.source.driver,
                pool=pick.offer.source.pool,
                device=pick.offer.device.name,
                admin_access=pick.request.admin_access,
                consumed=pick.consumed,
            )
            for pick in picks
        )
        if any(pick.offer.access.node or pick.offer.device.binds_to_node for pick in picks):
            here = Requirement(key="metadata.name", values=(self._node,))
            return DeviceAllocation(devices=devices, nodes=(NodeTerm(fields=(here,)),))
        # The API server lets a slice's selector have only one term.
        terms = [term for pick in picks for term in (pick.offer.access.terms or ())[:1]]
        merged = NodeTerm(
            labels=tuple(dict.fromkeys(each for term in terms for each in term.labels)),
            fields=tuple(dict.fromkeys(each for term in terms for each in term.fields)),
        )
        return DeviceAllocation(devices=devices, nodes=(merged,) if terms else None)


def _binds(constraint: DeviceConstraint, pick: _Pick) -> bool:
    return not constraint.requests or not {pick.path, pick.path.partition("/")[0]}.isdisjoint(constraint.requests)


def _consumed(request: DeviceRequest, offer: Offer) -> Resources | None:
    """What the request would take of a shareable device. None if the device is too small for it."""
    device = offer.device
    if any(name not in device.capacity or amount > device.capacity[name] for name, amount in request.capacity.items()):
        return None
    consumed = {}
    for name, size in device.capacity.items() if device.is_shareable else ():
        amount = _rounded(request.capacity.get(name), size, device.capacity_policies.get(name, CapacityPolicy()))
        if amount is None:
            return None
        consumed[name] = amount
    return consumed


def _rounded(asked: int | None, size: int, policy: CapacityPolicy) -> int | None:
    """Up to the next amount that the device's policy allows."""
    if asked is None:
        return size if policy.default is None else policy.default
    if policy.valid_values:
        return min((value for value in policy.valid_values if value >= asked), default=None)
    amount = max(asked, least := policy.minimum or 0)
    amount += (least - amount) % (policy.step or 1)
    return amount if policy.maximum is None or amount <= policy.maximum else None
