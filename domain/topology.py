"""The network's tree of HyperNodes, and what a job asks of it."""

from collections.abc import Iterable, Mapping, Set
from functools import lru_cache

from pydantic import Field
from pydantic_core import SchemaError, SchemaValidator, core_schema

from lahar.domain.constraints import Selector
from lahar.domain.value import Value


class HyperNodeMember(Value):
    """It selects by one of name, pattern and labels."""

    is_node: bool = True
    """Otherwise it selects HyperNodes."""
    name: str | None = None
    pattern: str | None = None
    """A regular expression in Go's syntax, which may match any part of a name."""
    selector: Selector | None = None

    def matches_pattern(self, name: str) -> bool:
        """As in Volcano, a pattern that is not valid matches nothing."""
        validator = _compiled(self.pattern) if self.pattern else None
        return validator is not None and validator.isinstance_python(name)

    def among(self, nodes: Mapping[str, Mapping[str, str]]) -> list[str]:
        """The nodes that it selects, by their names and labels. An empty selector selects none."""
        if self.name:
            return [self.name] if self.name in nodes else []
        if self.selector and self.selector.requirements:
            return [name for name, labels in nodes.items() if self.selector.matches(labels)]
        return list(filter(self.matches_pattern, nodes))


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> SchemaValidator | None:
    """pydantic's engine has nearly Go's syntax and runs in linear time, where `re` can take for ever."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return None


class HyperNodeSpec(Value):
    tier: int = 0
    tier_name: str | None = None
    members: tuple[HyperNodeMember, ...] = ()
    labels: Mapping[str, str] = Field(default_factory=dict)


class NetworkTopology(Value):
    is_hard: bool = True
    highest_tier: int | None = None
    highest_tier_name: str | None = None


class SubGroupPolicy(Value):
    """The pods that `selector` matches form one subgroup for each set of values of `match_label_keys`."""

    name: str
    size: int = 1
    min_subgroups: int = 0
    selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    network_topology: NetworkTopology | None = None


class PartitionPolicy(Value):
    """Of one of a Volcano Job's tasks. The job's controller turns it into a SubGroupPolicy."""

    partitions: int
    size: int
    min_partitions: int = 0
    network_topology: NetworkTopology | None = None


def subgroup_of(
    policies: Iterable[SubGroupPolicy], labels: Mapping[str, str]
) -> tuple[SubGroupPolicy | None, tuple[str, ...]]:
    """The first policy that takes a pod, and the values that tell its subgroup from the policy's others."""
    for policy in policies:
        values = tuple(labels.get(key, "") for key in policy.match_label_keys)
        if values and all(values) and (policy.selector is None or policy.selector.matches(labels)):
            return policy, values
    return None, ()


PLUGIN = "network-topology-aware"
CLUSTER = "<cluster>"
"""The root that Volcano puts one tier above all HyperNodes. It holds every node."""


class NetworkTree:
    """The HyperNodes over some nodes, which are given with their labels."""

    def __init__(self, specs: Mapping[str, HyperNodeSpec], nodes: Mapping[str, Mapping[str, str]]) -> None:
        specs = dict(sorted(specs.items(), key=lambda entry: (entry[1].tier, entry[0])))
        self.tiers = {name: spec.tier for name, spec in specs.items()}
        """From the lowest, and then by name."""
        self.tiers[CLUSTER] = max([0, *self.tiers.values()]) + 1
        self.tier_names = {spec.tier_name: spec.tier for spec in specs.values() if spec.tier_name}
        self.fault: str | None = None
        """Volcano places no job that has a topology while the HyperNodes are not a tree."""
        parents = self._parents(specs)
        self.lineages = {name: self._lineage(name, parents) for name in self.tiers}
        """Each HyperNode, then those above it."""
        self._below: dict[str, list[str]] = {name: [] for name in self.tiers}
        for name, lineage in self.lineages.items():
            for holder in lineage:
                self._below[holder].append(name)
        self.nodes: dict[str, set[str]] = {name: set() for name in specs} | {CLUSTER: set(nodes)}
        for name, spec in specs.items():
            members = {node for member in spec.members if member.is_node for node in member.among(nodes)}
            for holder in self.lineages[name]:
                self.nodes[holder] |= members

    def _parents(self, specs: Mapping[str, HyperNodeSpec]) -> dict[str, str]:
        parents: dict[str, str] = {}
        for name, spec in specs.items():
            for child in (member.name for member in spec.members if not member.is_node and member.name):
                if parents.setdefault(child, name) != name:
                    self.fault = f"{child} is a member of both {parents[child]} and {name}"
        return parents

    def _lineage(self, name: str, parents: Mapping[str, str]) -> tuple[str, ...]:
        lineage = {name: None}
        while name != CLUSTER:
            if (name := parents.get(name, CLUSTER)) in lineage:
                self.fault, name = f"{name} is a member of itself", CLUSTER
            lineage[name] = None
        return tuple(lineage)

    def above_both(self, name: str, other: str | None) -> str:
        return next(each for each in self.lineages[name] if each in self.lineages[other or name])

    def holding(self, nodes: Set[str]) -> str | None:
        """The lowest that has all of these nodes."""
        return next((name for name in self.tiers if nodes <= self.nodes[name]), CLUSTER) if nodes else None

    def highest_tier(self, topology: NetworkTopology | None) -> int | None:
        """None unless it is hard. As in Volcano, a tier name that no HyperNode has sets no limit."""
        if topology is None or not topology.is_hard:
            return None
        if topology.highest_tier is None:
            return self.tier_names.get(topology.highest_tier_name or "")
        return topology.highest_tier

    def allowed(self, highest_tier: int, within: str = CLUSTER, placed_in: str | None = None) -> list[str]:
        """Where pods may go that must stay under one HyperNode with those that are in `placed_in`."""
        if placed_in:
            if not (near := [each for each in self.lineages[placed_in] if self.tiers[each] <= highest_tier]):
                return []
            if near[-1] not in self.lineages[within]:
                if within not in self.lineages[near[-1]]:
                    return []
                within = near[-1]
        return [name for name in self._below[within] if self.tiers[name] <= highest_tier]
