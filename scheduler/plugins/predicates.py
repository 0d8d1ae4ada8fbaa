"""Kubernetes' node filters. Whether the resources fit is the actions' business."""

from collections.abc import Mapping
from typing import Any

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Taint
from lahar.domain.identity import Kind
from lahar.domain.policy import PluginOption, flag
from lahar.domain.reasons import NodeFiltered, Reason
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.plugin import NodeFilter, Plugin
from lahar.scheduler.plugins.claim_allocator import Offer
from lahar.scheduler.plugins.device_claims import DeviceClaims, kinds_read_for
from lahar.scheduler.plugins.neighbours import affinity_filters, port_filters, spread_filters
from lahar.scheduler.plugins.node_traits import selected, tolerated
from lahar.scheduler.plugins.volume_reach import VolumeReach
from lahar.scheduler.plugins.volumes import VolumePlanner, kinds_lacking
from lahar.scheduler.views import Shape, TaskView

_CORDON = Taint(key="node.kubernetes.io/unschedulable")
_NOT_READY = Taint(key="node.kubernetes.io/not-ready")
_CHECKS = ("NodeAffinity", "TaintToleration", "NodePorts", "PodAffinity", "PodTopologySpread")
_CHECKS_OF_CLAIMS = ("NodeVolumeLimits", "VolumeZone", "VolumeBinding", "DynamicResourceAllocation")
_UNMODELLED_CHECKS = ("GPUSharing", "GPUNumber", "VGPU", "NodeLock", "Proportional")


class Predicates(Plugin):
    name = "predicates"
    arguments = (
        *(Argument(f"predicate.{check}Enable") for check in (*_CHECKS, *_CHECKS_OF_CLAIMS, "Cache")),
        *(Argument(f"predicate.{check}Enable", is_modelled=False) for check in _UNMODELLED_CHECKS),
        *(
            Argument(key, is_modelled=False)
            for key in ("predicate.resources*", "volumebinding.*", "dynamicresources.*")
        ),
    )
    reasons = (NodeFiltered,)
    limits_pod_count = True

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        checks = (*_CHECKS, *_CHECKS_OF_CLAIMS)
        self._checks = {check for check in checks if flag(option.arguments, f"predicate.{check}Enable", True)}
        self._offers: dict[str, list[Offer]] = {}
        self._reach: VolumeReach | None = None

    @staticmethod
    def reads_for(cluster: Cluster, task: Task) -> tuple[Kind, ...]:
        return *kinds_read_for(cluster, task), *(kinds_lacking(cluster, task.spec) if task.spec else ())

    def open(self) -> None:
        self._planner: VolumePlanner | None = None
        self._claims = DeviceClaims.of(self.state, self.option, self._offers)
        is_stale = self.state.behaviour.new_anti_affinity_unseen
        self._anti_affinity_seen_on = self.state.pod_index.nodes_with_anti_affinity() if is_stale else None

    @property
    def _volumes(self) -> VolumePlanner:
        """Made only in a cycle that looks at a pod with volume claims."""
        if self._planner is None:
            if self._reach is None or self._reach.table is not self.state.table:
                self._reach = VolumeReach(self.state.table)
            self._planner = VolumePlanner(self.state, self._reach, self._checks)
        return self._planner

    def fixed_filters(self, shape: Shape) -> list[NodeFilter]:
        table, constraints, filters = self.state.table, shape.constraints, []
        if not constraints.tolerates(_CORDON):
            cordoned = table.partition("cordoned", lambda spec: spec.cordoned).spread(bool)
            filters.append(NodeFilter("cordoned", ~cordoned, code="taint"))
        if not constraints.tolerates(_NOT_READY):
            ready = table.partition("ready", lambda spec: spec.ready).spread(bool)
            filters.append(NodeFilter("not ready", ready, code="taint"))
        if "NodeAffinity" in self._checks:
            wanted = selected(table, constraints)
            filters.append(NodeFilter("ruled out by its node selector or affinity", wanted, code="node-selector"))
        if "TaintToleration" in self._checks:
            filters.append(NodeFilter("ruled out by a taint", tolerated(table, constraints), code="taint"))
        return [node_filter for node_filter in filters if not node_filter.passes.all()]

    def filters(self, task: TaskView) -> list[NodeFilter]:
        state, constraints, filters = self.state, task.shape.constraints, []
        if constraints.host_ports and "NodePorts" in self._checks:
            filters += port_filters(state, task)
        has_terms = constraints.required_affinity or constraints.required_anti_affinity or state.pod_index.terms
        if has_terms and "PodAffinity" in self._checks:
            filters += affinity_filters(state, task, self._anti_affinity_seen_on)
        if constraints.spread and "PodTopologySpread" in self._checks:
            filters += spread_filters(state, task)
        if task.spec.volumes:
            filters += self._volumes.filters(task)
        if self._claims and task.spec.resource_claims:
            filters += self._claims.filters(task)
        return filters

    def check_devices(self, task: TaskView, node: NodeView) -> Reason | None:
        if task.spec.volumes and (reason := self._volumes.check_limit(task, node)):
            return reason
        return self._claims.check(task, node) if self._claims and task.spec.resource_claims else None

    def reservation(self, task: TaskView) -> Mapping[str, Any]:
        chosen: dict[str, Any] = {}
        if self._claims and task.spec.resource_claims:
            chosen["claims"] = self._claims.choose(task)
        if task.spec.volumes and (volumes := self._volumes.chosen.get(task.name)):
            chosen["volumes"] = volumes
        return chosen

    def reserve(self, task: TaskView, node: NodeView) -> None:
        if self._claims and task.spec.resource_claims:
            self._claims.note_move(task)
        if task.spec.volumes:
            self._volumes.note_move(task, node)

    release = reserve
