"""The nodes on which one search for victims fails, by cause."""

from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.reasons import NoVictims
from lahar.scheduler.node_sets import NodeSet
from lahar.scheduler.room import Amounts, Evictable
from lahar.scheduler.victim_bounds import Allowed
from lahar.scheduler.views import Shape


class Veto(NamedTuple):
    plugin: str


DeadEnd: TypeAlias = Literal["without_candidates", "too_small", "still_refused"] | Veto


class DeadEnds:
    __slots__ = ("still_refused", "too_small", "vetoed", "without_candidates")

    def __init__(self) -> None:
        self.without_candidates = self.too_small = self.still_refused = 0
        self.vetoed: dict[str, NodeSet] = {}

    def add(self, end: DeadEnd, nodes: NodeSet) -> None:
        if isinstance(end, Veto):
            self.vetoed[end.plugin] = self.vetoed.get(end.plugin, 0) | nodes
        else:
            setattr(self, end, getattr(self, end) | nodes)

    def adopt(self, other: "DeadEnds", nodes: NodeSet) -> NodeSet:
        """Take over what a like search found on these nodes. Returns the rest."""
        self.without_candidates |= nodes & other.without_candidates
        self.too_small |= nodes & other.too_small
        self.still_refused |= nodes & other.still_refused
        nodes &= ~(other.without_candidates | other.too_small | other.still_refused)
        return self._keep_unvetoed(nodes, other.vetoed)

    def keep_sufficient(self, nodes: NodeSet, pods: Evictable, shape: Shape, deficit: Amounts) -> NodeSet:
        """Returns the nodes where evicting all these pods would make room and cover the queue's deficit."""
        if not nodes:
            return 0
        roomy = nodes & pods.fitting(shape)
        enough = pods.freeing(roomy, deficit) if deficit else roomy
        self.too_small |= nodes ^ roomy
        self.still_refused |= roomy ^ enough
        return enough

    def keep_allowed(self, nodes: NodeSet, allowed: Allowed, shape: Shape, deficit: Amounts) -> NodeSet:
        self._keep_unvetoed(nodes, allowed.vetoed)
        return self.keep_sufficient(nodes & allowed.nodes, allowed, shape, deficit)

    def _keep_unvetoed(self, nodes: NodeSet, vetoes: dict[str, NodeSet]) -> NodeSet:
        for plugin, vetoed in vetoes.items():
            if vetoed := vetoed & nodes:
                self.vetoed[plugin] = self.vetoed.get(plugin, 0) | vetoed
                nodes ^= vetoed
        return nodes

    def refusal(self, all_nodes: int) -> NoVictims:
        """Call it once every reachable node is among them."""
        return _no_victims(
            all_nodes,
            self.without_candidates.bit_count(),
            self.too_small.bit_count(),
            self.still_refused.bit_count(),
            *[(plugin, nodes.bit_count()) for plugin, nodes in self.vetoed.items()],
        )


@lru_cache(maxsize=8192)
def _no_victims(nodes: int, without: int, too_small: int, still_refused: int, *vetoed: tuple[str, int]) -> NoVictims:
    """A backlog gets the same few answers, cycle after cycle."""
    return NoVictims(
        gate="victims",
        nodes=nodes,
        filtered=nodes - without - too_small - still_refused - sum(count for _, count in vetoed),
        without_candidates=without,
        vetoed=dict(sorted(vetoed)),
        too_small=too_small,
        still_refused=still_refused,
    )
