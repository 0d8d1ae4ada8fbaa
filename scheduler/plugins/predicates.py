"""Kubernetes' node filters. Whether the resources fit is the actions' business."""

from lahar.domain.constraints import Taint
from lahar.domain.policy import PluginOption, flag
from lahar.scheduler.plugin import NodeFilter, Plugin
from lahar.scheduler.plugins.neighbours import affinity_filters, port_filters, spread_filters
from lahar.scheduler.plugins.node_traits import selected, tolerated
from lahar.scheduler.views import Shape, TaskView

_CORDON = Taint(key="node.kubernetes.io/unschedulable")
_NOT_READY = Taint(key="node.kubernetes.io/not-ready")
_CHECKS = ("NodeAffinity", "TaintToleration", "NodePorts", "PodAffinity", "PodTopologySpread")


class Predicates(Plugin):
    limits_pod_count = True

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        self._checks = {check for check in _CHECKS if flag(option.arguments, f"predicate.{check}Enable", True)}

    def fixed_filters(self, shape: Shape) -> list[NodeFilter]:
        table, constraints, filters = self.state.table, shape.constraints, []
        if not constraints.tolerates(_CORDON):
            filters.append(
                NodeFilter("cordoned", ~table.partition("cordoned", lambda spec: spec.cordoned).spread(bool))
            )
        if not constraints.tolerates(_NOT_READY):
            filters.append(NodeFilter("not ready", table.partition("ready", lambda spec: spec.ready).spread(bool)))
        if "NodeAffinity" in self._checks:
            filters.append(NodeFilter("ruled out by its node selector or affinity", selected(table, constraints)))
        if "TaintToleration" in self._checks:
            filters.append(NodeFilter("ruled out by a taint", tolerated(table, constraints)))
        return [node_filter for node_filter in filters if not node_filter.passes.all()]

    def filters(self, task: TaskView) -> list[NodeFilter]:
        state, constraints, filters = self.state, task.shape.constraints, []
        if constraints.host_ports and "NodePorts" in self._checks:
            filters += port_filters(state, task)
        has_terms = constraints.required_affinity or constraints.required_anti_affinity or state.census.has_wishes
        if has_terms and "PodAffinity" in self._checks:
            filters += affinity_filters(state, task)
        if constraints.spread and "PodTopologySpread" in self._checks:
            filters += spread_filters(state, task)
        return filters
