"""Keeps the pods of a job close together in the tree of HyperNodes, and fills HyperNodes one after another."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind
from lahar.domain.policy import PluginOption, flag, number, whole_number
from lahar.domain.reasons import NoHyperNode, TopologyBroken
from lahar.domain.resources import Resources, total
from lahar.domain.topology import PLUGIN
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import Amount, Mask, Numbers
from lahar.scheduler.plugin import Plugin, Preference
from lahar.scheduler.plugins.binpack import resource_weights
from lahar.scheduler.views import SubgroupView, TaskView

_PACKING = "hypernode.binpack"
MOST_EVICTION_DOMAINS = "hypernode.gradient.evict.max-hypernodes"
_MOST_TIERS = 32


class NetworkTopologyAware(Plugin):
    name = PLUGIN
    since = "1.12"
    roles = frozenset({"filter"})
    arguments = (
        *(Argument(key, "a whole number") for key in ("weight", MOST_EVICTION_DOMAINS)),
        *(Argument(f"{_PACKING}.{key}", "a whole number") for key in ("cpu", "memory", "resources.*")),
        *(Argument(f"{_PACKING}.{key}") for key in ("resources", "normal-pod.enable")),
        Argument(f"{_PACKING}.normal-pod.fading", "a number"),
    )
    reasons = (NoHyperNode, TopologyBroken)

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        arguments = option.arguments
        weight, fading = whole_number(arguments, "weight", 1), number(arguments, f"{_PACKING}.normal-pod.fading", -1)
        self._points = 100.0 * (1 if weight < 0 else weight)
        self._fading = 0.8 if fading < 0 else fading
        self._weights = resource_weights(option, _PACKING)
        self._packs_other_pods = flag(arguments, f"{_PACKING}.normal-pod.enable", True)

    @staticmethod
    def reads_for(cluster: Cluster, task: Task) -> tuple[Kind, ...]:
        group = cluster.groups.get(task.group or "")
        return ("hypernode",) if group and group.spec and group.spec.topologies else ()

    def open(self) -> None:
        load = self.state.table.load()
        self._terminating = {resource: load.used[resource] - load.promised[resource] for resource in self._weights}

    def hypernode_scores(self, subgroup: SubgroupView, names: Sequence[str]) -> Mapping[str, float]:
        network = self.state.network
        if self.state.behaviour.topology_unpacked:
            placed_in = network.placed_in(subgroup.tasks)
            scores = {name: network.closeness(name, placed_in) for name in names}
        else:
            request = total(task.shape.request for task in subgroup.tasks)
            scores = {name: float(self._fullness(request, network.masks[name].dot)) for name in names}
        highest = max(scores.values())
        if len(tied := [name for name in names if scores[name] == highest]) > 1:
            nodes = Counter(task.node.name for task in subgroup.tasks if task.node)
            for name in tied:
                scores[name] += sum(nodes[node] for node in nodes.keys() & network.nodes[name]) / len(subgroup.tasks)
        return {name: self._points * score for name, score in scores.items()}

    def preferences(self, task: TaskView) -> list[Preference]:
        if not self.state.hypernodes:
            return []
        subgroup, is_unpacked = task.subgroup, self.state.behaviour.topology_unpacked
        if subgroup and subgroup.topology:
            is_scored = subgroup.placed_in is not None and not (is_unpacked and subgroup.topology.is_hard)
            return [lambda candidates: self._near_its_peers(subgroup, candidates)] if is_scored else []
        return [lambda _: self._packed(task)] if self._packs_other_pods and not is_unpacked else []

    def _near_its_peers(self, subgroup: SubgroupView, candidates: Mask) -> Numbers:
        network, placed_in = self.state.network, subgroup.placed_in
        leaves, peers = next(iter(network.by_tier.values())), np.zeros(len(candidates))
        for task in subgroup.tasks:
            if task.node and task.node.spec and (leaf := leaves.values[leaves.codes[task.node.row]]):
                peers[task.node.row] += 1
                if task.status in ("Allocated", "Pipelined"):
                    placed_in = network.above_both(leaf, placed_in)
        if not placed_in:
            return np.zeros(len(candidates))
        scores = network.closeness_of_nodes(placed_in)
        tied = candidates & (scores == scores[candidates].max(initial=0))
        if np.count_nonzero(tied) > 1:
            scores = scores + tied * leaves.pool(peers) / len(subgroup.tasks)
        return self._points * scores

    def _packed(self, task: TaskView) -> Numbers:
        """Lower tiers weigh more. A node outside any HyperNode counts as full, so that such pods go there first."""
        tiers, scores, all_weight = self.state.network.by_tier, np.zeros(len(self.state.table)), 0.0
        for step, tier in enumerate(range(min(tiers), max(tiers) + 1)[:_MOST_TIERS]):
            weight, hypernodes = self._fading**step, tiers.get(tier)
            if hypernodes is None:
                scores += weight
            else:
                scores += weight * np.where(hypernodes.codes, self._fullness(task.shape.request, hypernodes.pool), 1)
            all_weight += weight
        return self._points * scores / all_weight

    def _fullness(self, request: Resources, pool: Callable[[Numbers], Amount]) -> Amount:
        """How full the request would leave a HyperNode, or 0 if it is too much. `pool` adds up over its nodes."""
        load, score, fits, all_weight = self.state.table.load(), 0.0, True, 0
        for resource, weight in self._weights.items():
            if amount := request.get(resource):
                used = pool(load.promised[resource] + self._terminating[resource]) + amount
                size = pool(load.allocatable[resource])
                score = score + weight * used / np.maximum(size, 1)
                fits, all_weight = fits & (used <= size), all_weight + weight
        return fits * score / (all_weight or 1)
