"""HyperNodes, and what PodGroups and jobs ask of the network."""

from lahar.domain.topology import HyperNodeMember, HyperNodeSpec, NetworkTopology, PartitionPolicy, SubGroupPolicy
from lahar.evidence.kubernetes.constraints import read_selector
from lahar.evidence.kubernetes.fields import (
    Json,
    choice,
    entries,
    integer,
    labels,
    mapping,
    optional_integer,
    text,
    words,
)


def read_hypernode(manifest: Json) -> HyperNodeSpec:
    spec = mapping(manifest, "spec")
    return HyperNodeSpec(
        tier=integer(spec, "tier"),
        tier_name=text(spec, "tierName") or None,
        members=tuple(map(_member, entries(spec, "members"))),
        labels=labels(mapping(manifest, "metadata")),
    )


def read_network_topology(parent: Json) -> NetworkTopology | None:
    if parent.get("networkTopology") is None:
        return None
    topology = mapping(parent, "networkTopology")
    return NetworkTopology(
        is_hard=choice(topology, "mode", "hard", "soft") == "hard",
        highest_tier=optional_integer(topology, "highestTierAllowed"),
        highest_tier_name=text(topology, "highestTierName") or None,
    )


def read_subgroups(spec: Json) -> tuple[SubGroupPolicy, ...]:
    return tuple(
        SubGroupPolicy(
            name=text(policy, "name"),
            size=integer(policy, "subGroupSize", 1),
            min_subgroups=integer(policy, "minSubGroups"),
            selector=read_selector(policy, "labelSelector"),
            match_label_keys=words(policy, "matchLabelKeys"),
            network_topology=read_network_topology(policy),
        )
        for policy in entries(spec, "subGroupPolicy")
    )


def read_partitions(task: Json) -> PartitionPolicy | None:
    if not (policy := mapping(task, "partitionPolicy")):
        return None
    return PartitionPolicy(
        partitions=integer(policy, "totalPartitions"),
        size=integer(policy, "partitionSize"),
        min_partitions=integer(policy, "minPartitions"),
        network_topology=read_network_topology(policy),
    )


def _member(entry: Json) -> HyperNodeMember:
    selector = mapping(entry, "selector")
    return HyperNodeMember(
        is_node=choice(entry, "type", "Node", "HyperNode") == "Node",
        name=text(mapping(selector, "exactMatch"), "name") or None,
        pattern=text(mapping(selector, "regexMatch"), "pattern") or None,
        selector=read_selector(selector, "labelMatch"),
    )
