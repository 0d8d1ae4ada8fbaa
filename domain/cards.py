"""Which of a node's shared GPUs a pod gets, and what each card then holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias, get_args

from lahar.domain.behaviour import Behaviour
from lahar.domain.policy import INSTALLED_POLICY, PluginOption, Policy
from lahar.domain.reservations import Reservation
from lahar.domain.specs import NodeSpec, PodSpec
from lahar.domain.vgpu import (
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    CardRequest,
    VGpuCard,
    VGpuOptions,
    VGpuShare,
    is_of_type,
)

WHOLE_CARD = 100
"""In cores."""

Shares: TypeAlias = tuple[tuple[VGpuShare, ...], ...]
"""For each container that asks for cards."""

CardLack: TypeAlias = Literal["cards", "type", "health", "group", "slots", "memory", "cores"]

_NO_OPTIONS = VGpuOptions()


@dataclass(slots=True)
class CardLoad:
    card: VGpuCard
    containers: int = 0
    memory: int = 0
    cores: int = 0
    groups: frozenset[str | None] = frozenset()

    def add(self, share: VGpuShare) -> None:
        self.containers += 1
        self.memory += share.memory
        self.cores += share.cores

    @property
    def excess(self) -> dict[str, int]:
        over = {
            VGPU_NUMBER: self.containers - self.card.slots,
            VGPU_MEMORY: self.memory - self.card.memory,
            VGPU_CORES: self.cores - WHOLE_CARD,
        }
        return {resource: amount for resource, amount in over.items() if amount > 0}


class CardChoice(NamedTuple):
    shares: Shares
    score: float


def registered_cards(node: NodeSpec, behaviour: Behaviour) -> tuple[VGpuCard, ...]:
    """From 1.12 on, Volcano cannot read what a device plugin that names no mode has registered."""
    return node.vgpus if behaviour.predates("1.12") or all(card.mode for card in node.vgpus) else ()


def assumed_policy(nodes: Iterable[NodeSpec]) -> Policy:
    """For a cluster whose config is unknown. Cards are registered only where the config shares them."""
    *first, last = INSTALLED_POLICY.tiers
    sharing = PluginOption(name="deviceshare", arguments={"deviceshare.VGPUEnable": True})
    has_cards = any(node.vgpus for node in nodes)
    return INSTALLED_POLICY.model_copy(update={"tiers": (*first, (*last, sharing))}) if has_cards else INSTALLED_POLICY


def held_shares(spec: PodSpec, reservation: Reservation | None) -> Shares:
    """Of a pod that is on a node. Our own choice comes first, since annotations may be left from a bind that failed."""
    if reservation and reservation.cards:
        return reservation.cards
    return spec.vgpu_assignment.containers if spec.vgpu_assignment else ()


def card_loads(cards: Sequence[VGpuCard], pods: Iterable[tuple[PodSpec, Reservation | None]]) -> list[CardLoad]:
    loads = {card.id: CardLoad(card) for card in cards}
    for spec, reservation in pods:
        for container in held_shares(spec, reservation):
            for share in container:
                if load := loads.get(share.card):
                    load.add(share)
                    load.groups |= {spec.group}
    return list(loads.values())


class CardFitter(NamedTuple):
    """Gives each container the first cards that have room, in the order of the policy."""

    policy: str
    """binpack, spread or neither."""
    behaviour: Behaviour

    def choose(self, spec: PodSpec, requests: Sequence[CardRequest], loads: list[CardLoad]) -> CardChoice | CardLack:
        """When it fails, it gives what was wrong with the card that came nearest."""
        loads, shares, score = [replace(load) for load in loads], [], 0.0
        for request in requests:
            if request.cards > len(loads):
                return "cards"
            taken: list[VGpuShare] = []
            lacks: list[CardLack] = []
            for load, memory in self._in_order(request, loads):
                if len(taken) == request.cards:
                    break
                if lack := self._lack(spec, load, memory, request.cores):
                    lacks.append(lack)
                    continue
                taken.append(VGpuShare(card=load.card.id, memory=memory, cores=request.cores))
                load.add(taken[-1])
                score += self._score(load)
            if len(taken) < request.cards:
                return max(lacks, key=get_args(CardLack).index)
            shares.append(tuple(taken))
        return CardChoice(tuple(shares), score)

    def _in_order(self, request: CardRequest, loads: list[CardLoad]) -> Iterator[tuple[CardLoad, int]]:
        """Each card with the memory that the container would take of it."""
        if self.behaviour.last_card_first or self.policy not in ("binpack", "spread"):
            loads = loads[::-1]
        else:
            loads = sorted(loads, key=lambda load: -load.memory if self.policy == "binpack" else load.containers)
        first = next((load for load in loads if load.containers < load.card.slots), loads[0])
        for load in loads:
            if request.percentage is None or (request.memory and self.behaviour.percentage_sized_once):
                yield load, request.memory
            else:
                sized = first if self.behaviour.percentage_sized_once else load
                yield load, sized.card.memory * request.percentage // 100

    def _lack(self, spec: PodSpec, load: CardLoad, memory: int, cores: int) -> CardLack | None:
        card, options = load.card, spec.vgpu_options or _NO_OPTIONS
        if not _is_wanted(card, options):
            return "type"
        if not (card.healthy or self.behaviour.unhealthy_cards_given):
            return "health"
        if options.spreads_group and spec.group and spec.group in load.groups and not self.behaviour.last_card_first:
            return "group"
        if load.containers >= card.slots:
            return "slots"
        if load.memory + memory > card.memory:
            return "memory"
        # A container that takes all cores has the card to itself, even beside those that ask for none.
        is_exclusive = WHOLE_CARD in (cores, load.cores)
        return "cores" if load.cores + cores > WHOLE_CARD or (is_exclusive and load.containers) else None

    def _score(self, load: CardLoad) -> float:
        if self.policy == "binpack":
            return 100 * (load.memory / load.card.memory) if load.card.memory else 0
        was_idle = load.containers == 1 and not self.behaviour.spread_scores_nothing
        return 100 if self.policy == "spread" and was_idle else 0


def _is_wanted(card: VGpuCard, options: VGpuOptions) -> bool:
    if "NVIDIA" not in card.type or options.mode not in (None, "mig" if card.mode == "mig" else "hami-core"):
        return False
    if options.only_types is not None:
        return is_of_type(card.type, options.only_types)
    return not is_of_type(card.type, options.except_types or ())
