"""The part of predicates that allocates DRA devices to a pod's ResourceClaims."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lahar.domain.aggregates.task import Task
from lahar.domain.claims import DeviceId, PodClaim, allocations, claims_of, device_id
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import NodeTerm
from lahar.domain.devices import DeviceAllocation, DeviceRequest, ResourceSliceSpec
from lahar.domain.identity import Kind
from lahar.domain.policy import PluginOption, flag
from lahar.domain.reasons import Reason
from lahar.domain.reservations import ClaimAllocation
from lahar.domain.resources import Resources
from lahar.scheduler.nodes import Mask, NodeView
from lahar.scheduler.plugin import NodeFilter
from lahar.scheduler.plugins.claim_allocator import ClaimAllocator, DeviceUse, Offer, SearchStopped
from lahar.scheduler.plugins.device_filters import DeviceFit, DeviceLack, DeviceSurvey, is_leaving
from lahar.scheduler.plugins.node_traits import matching_term
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import TaskView

_MOST_USERS = 256
_STOPS = {
    "fails": DeviceLack("fitted with a device on which a selector gives an error"),
    "unreadable": DeviceLack("fitted with devices whose selector cannot be read", code="unknown"),
    None: DeviceLack("fitted with too many combinations of devices to try", code="unknown"),
}


def kinds_read_for(cluster: Cluster, task: Task) -> tuple[Kind, ...]:
    claims, kinds = claims_of(cluster, task), list[Kind]()
    if any(claim.template and not claim.spec for claim in claims):
        kinds.append("resourceclaimtemplate")
    if any(not claim.status.allocation for claim in claims):
        kinds += ["resourceclaim", "resourceslice"]
        if any(not claim.spec or _unknown_classes(cluster, claim) for claim in claims):
            kinds.append("deviceclass")
    return tuple(kinds)


@dataclass(slots=True)
class _Holding:
    """An allocated claim."""

    allocation: DeviceAllocation
    users: dict[TaskView, None] = field(default_factory=dict)
    is_pinned: bool = False
    """It stays allocated whatever becomes of `users`."""
    is_written: bool = False


class DeviceClaims:
    """Serves one cycle, and does nothing until a pod with claims is asked about."""

    def __init__(self, state: ClusterState, offers: dict[str, list[Offer]]) -> None:
        """`offers` is by slice. It is kept between cycles, since it remembers what the selectors said."""
        self._state, self._cluster, self._known_offers = state, state.cluster, offers
        self._surveys: dict[Hashable, DeviceSurvey] = {}
        self._taken: defaultdict[DeviceId, dict[str, _Holding]] = defaultdict(dict)

    @classmethod
    def of(cls, state: ClusterState, option: PluginOption, offers: dict[str, list[Offer]]) -> "DeviceClaims | None":
        """None if no pod has claims, or the release and its config ignore them."""
        ours = (
            claim
            for task in state.claimants.values()
            if task.is_ours
            for claim in claims_of(state.cluster, task.source)
        )
        # A claim that this scheduler has allocated shows that DRA is on, whatever is known of its config.
        is_usual = not state.behaviour.claims_ignored or any(claim.status.allocation for claim in ours)
        is_on = flag(option.arguments, "predicate.DynamicResourceAllocationEnable", is_usual)
        return cls(state, offers) if state.claimants and is_on and not state.behaviour.predates("1.12") else None

    def filters(self, task: TaskView) -> list[NodeFilter]:
        claims, table = claims_of(self._cluster, task.source), self._state.table
        if lack := self._unusable(task, claims):
            return [NodeFilter(lack.cause, ~table.everywhere(), code=lack.code, names=lack.names)]
        cause, filters = "out of reach of the devices that its claim already has", []
        for claim in claims:
            if (holding := self._holdings.get(claim.name)) and holding.allocation.nodes is not None:
                reach = self._matching(holding.allocation.nodes)
                filters.append(NodeFilter(cause, reach, code="device", names=(claim.name,)))
            if holding and holding.users and not holding.is_pinned and not any(map(_holds_now, holding.users)):
                filters.append(NodeFilter("", table.everywhere(), True, passes_now=~table.everywhere()))
        if wanted := self._unallocated(claims):
            key = task.shape, *(claim.spec and repr((claim.spec.requests, claim.spec.constraints)) for claim in wanted)
            if key not in self._surveys:
                self._surveys[key] = DeviceSurvey(table, task.shape, lambda node: self._look(wanted, node))
            filters += self._surveys[key].catch_up().filters()
        return filters

    def check(self, task: TaskView, node: NodeView) -> Reason | None:
        wanted = self._unallocated(claims_of(self._cluster, task.source))
        lack = self._look(wanted, node).lack if wanted else None
        return lack.reason if lack else None

    def choose(self, task: TaskView) -> tuple[ClaimAllocation, ...]:
        assert task.node
        claims = claims_of(self._cluster, task.source)
        chosen = self._search(self._unallocated(claims), task.node, later=task.status == "Pipelined")
        for name, allocation in chosen.items() if isinstance(chosen, dict) else ():
            self._hold(self._holdings, name, allocation)
        held = {claim.name: self._holdings[claim.name] for claim in claims if claim.name in self._holdings}
        for holding in held.values():
            holding.users[task] = None
        self.note_move(task)
        return tuple(ClaimAllocation(claim=name, allocation=holding.allocation) for name, holding in held.items())

    def note_move(self, task: TaskView) -> None:
        if "_holdings" not in vars(self):
            return
        for chosen in task.reservation.claims if task.status == "Pending" and task.reservation else ():
            holding = self._holdings[chosen.claim]
            holding.users.pop(task, None)
            if not (holding.users or holding.is_written):
                del self._holdings[chosen.claim]
                for device in holding.allocation.devices:
                    self._taken[device_id(device)].pop(chosen.claim, None)
        if self._roaming:
            self._surveys.clear()

    def _unusable(self, task: TaskView, claims: list[PodClaim]) -> DeviceLack | None:
        """What is wrong whatever the node. A rerun passes over what may only be missing from the evidence."""
        is_live = self._state.is_live

        def is_absent(kind: Kind) -> bool:
            return is_live or not self._cluster.coverage.uncollected([kind])

        for claim in claims:
            if claim.template and not claim.spec and is_absent("resourceclaimtemplate"):
                return DeviceLack("ruled out by a ResourceClaimTemplate that does not exist", (claim.template,))
            if claim.template and is_live:
                return DeviceLack("ruled out until its ResourceClaim is made from the template", (claim.template,))
            if not (claim.template or claim.spec) and is_absent("resourceclaim"):
                return DeviceLack("ruled out by a ResourceClaim that does not exist", (claim.name,))
            if claim.status.is_deleting:
                return DeviceLack("ruled out by a ResourceClaim that is being deleted", (claim.name,))
            holding = self._holdings.get(claim.name)
            users = {*claim.status.reserved_for, *(user.source.uid for user in holding.users)} if holding else set()
            if len(users - {task.source.uid}) >= _MOST_USERS:
                return DeviceLack("ruled out by a ResourceClaim that no more pods may share", (claim.name,))
            if not holding and (classes := _unknown_classes(self._cluster, claim)) and is_absent("deviceclass"):
                return DeviceLack("ruled out by a DeviceClass that does not exist", classes)
        return None

    def _unallocated(self, claims: list[PodClaim]) -> list[PodClaim]:
        return [
            claim
            for claim in claims
            if claim.spec and claim.name not in self._holdings and not _unknown_classes(self._cluster, claim)
        ]

    def _look(self, claims: list[PodClaim], node: NodeView) -> DeviceFit:
        if not (self._slices or self._state.is_live) and self._cluster.coverage.uncollected(["resourceslice"]):
            return DeviceFit()
        found = self._search(claims, node, later=True)
        if isinstance(found, DeviceLack):
            return DeviceFit(found)
        if found is not None:
            is_freeing = self._roaming or node.is_freeing_room
            return DeviceFit(
                must_wait=bool(is_freeing) and not isinstance(self._search(claims, node, later=False), dict)
            )
        classes = tuple(dict.fromkeys(request.device_class for claim in claims for request in _requests(claim)))
        if self._search(claims, node, later=None) is None:
            return DeviceFit(DeviceLack("fitted with too few devices that meet its claims", classes))
        return DeviceFit(DeviceLack("short of free devices for its claims", classes, True))

    def _search(
        self, claims: list[PodClaim], node: NodeView, later: bool | None
    ) -> dict[str, DeviceAllocation] | DeviceLack | None:
        """Now, `later` when terminating pods are gone, or with None as if no device were taken."""
        offers, use = self._offers_on(node), DeviceUse(self._counters)
        pools = {offer.id[:2]: None for offer in offers if offer.device.consumes}
        rivals = dict.fromkeys((*offers, *(offer for pool in pools for offer in self._pools[pool])))
        for offer in () if later is None else rivals:
            for holding in self._taken.get(offer.id, {}).values():
                if not (later and self._is_lapsing(holding)):
                    for device in holding.allocation.devices:
                        if device_id(device) == offer.id and not device.admin_access:
                            use.count(offer, device.consumed)
        try:
            return ClaimAllocator(node.name, offers, use, self._selectors).allocate(claims)
        except SearchStopped as stop:
            return _STOPS[stop.fault]._replace(names=(stop.device_class,))

    def _is_lapsing(self, holding: _Holding) -> bool:
        """Volcano frees no devices that a claim's status shows, even once it has evicted the claim's pods."""
        return not (holding.is_pinned or self._state.behaviour.devices_not_freed) and all(
            is_leaving(user, False) for user in holding.users
        )

    @cached_property
    def _holdings(self) -> dict[str, _Holding]:
        holdings: dict[str, _Holding] = {}
        placed = [task for task in self._state.claimants.values() if task.source.occupied_node]
        for name, allocation in allocations(self._cluster, (task.source for task in placed)).items():
            self._hold(holdings, name, allocation).is_written = True
        for task in placed:
            chosen = (each.claim for each in task.source.reservation.claims) if task.source.reservation else ()
            for name in (*chosen, *(claim.name for claim in claims_of(self._cluster, task.source))):
                if name in holdings:
                    holdings[name].users[task] = None
        for name, holding in holdings.items():
            known = self._cluster.resource_claims.get(name)
            named = set(known.status.reserved_for if known and known.status else ())
            holding.is_pinned = not holding.users or not named <= {user.source.uid for user in holding.users}
        return holdings

    def _hold(self, holdings: dict[str, _Holding], claim: str, allocation: DeviceAllocation) -> _Holding:
        holding = holdings[claim] = _Holding(allocation)
        for device in allocation.devices:
            self._taken[device_id(device)][claim] = holding
        return holding

    @cached_property
    def _selectors(self) -> dict[str, list[str]]:
        specs = {name: known.spec for name, known in self._cluster.device_classes.items() if known.spec}
        return {name: [each.expression for each in spec.selectors] for name, spec in specs.items()}

    @cached_property
    def _slices(self) -> dict[tuple[str, str], dict[str, ResourceSliceSpec]]:
        """By pool. A pool whose newest generation is only partly published is not used."""
        pools: defaultdict[tuple[str, str], dict[str, ResourceSliceSpec]] = defaultdict(dict)
        for name, known in sorted(self._cluster.resource_slices.items()):
            if known.spec:
                pools[known.spec.driver, known.spec.pool][name] = known.spec
        usable, is_partial = {}, self._cluster.coverage.uncollected(["resourceslice"])
        for pool, slices in sorted(pools.items()):
            newest = max(spec.generation for spec in slices.values())
            current = {name: spec for name, spec in slices.items() if spec.generation == newest}
            if is_partial or all(spec.slice_count <= len(current) for spec in current.values()):
                usable[pool] = current
        return usable

    @cached_property
    def _counters(self) -> dict[tuple[str, str], dict[str, Resources]]:
        return {
            pool: {name: sizes for spec in slices.values() for name, sizes in spec.counters.items()}
            for pool, slices in self._slices.items()
        }

    @cached_property
    def _pools(self) -> dict[tuple[str, str], list[Offer]]:
        earlier, pools = self._known_offers.copy(), defaultdict[tuple[str, str], list[Offer]](list)
        self._known_offers.clear()
        for pool, slices in self._slices.items():
            for name, spec in slices.items():
                offers = earlier.get(name)
                if not (offers and offers[0].source is spec):
                    offers = [Offer(spec, device) for device in spec.devices]
                self._known_offers[name] = offers
                # A bind does not wait for a device to be attached, so a live scheduler leaves such devices alone.
                pools[pool] += (o for o in offers if not (self._state.is_live and o.device.binding_conditions))
        return pools

    @cached_property
    def _by_node(self) -> dict[str, list[Offer]]:
        found, nodes = defaultdict[str, list[Offer]](list), self._state.table.nodes
        reach: dict[tuple[NodeTerm, ...] | None, list[str]] = {None: [node.name for node in nodes]}
        for offer in (offer for offers in self._pools.values() for offer in offers):
            access = offer.access
            if access.terms not in reach and access.terms is not None:
                reach[access.terms] = [nodes[row].name for row in np.flatnonzero(self._matching(access.terms))]
            for name in (
                [access.node] if access.node else reach[access.terms] if access.terms or access.all_nodes else ()
            ):
                found[name].append(offer)
        return found

    @cached_property
    def _roaming(self) -> bool:
        """Whether a pod on one node can take devices from another."""
        homes = ({offer.access.node for offer in offers} for offers in self._pools.values())
        return any(None in nodes or len(nodes) > 1 for nodes in homes)

    def _offers_on(self, node: NodeView) -> list[Offer]:
        return self._by_node.get(node.name, [])

    def _matching(self, terms: tuple[NodeTerm, ...]) -> Mask:
        mask = ~self._state.table.everywhere()
        for term in terms:
            mask |= matching_term(self._state.table, term)
        return mask


def _holds_now(task: TaskView) -> bool:
    return task.status != "Pipelined"


def _requests(claim: PodClaim) -> Iterator[DeviceRequest]:
    for request in claim.spec.requests if claim.spec else ():
        yield from request.first_available or (request,)


def _unknown_classes(cluster: Cluster, claim: PodClaim) -> tuple[str, ...]:
    named = dict.fromkeys(request.device_class for request in _requests(claim))
    return tuple(name for name in named if not ((known := cluster.device_classes.get(name)) and known.spec))
