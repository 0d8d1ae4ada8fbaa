"""Packs or spreads each resource by a strategy of its own, and keeps room beside scarce devices."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lahar.domain.policy import PluginOption, flag, number, whole_number
from lahar.domain.reasons import NodeFiltered
from lahar.domain.resources import CPU, MEMORY
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import Amount, Load, Numbers
from lahar.scheduler.plugin import NodeFilter, Plugin, Preference, Scorer
from lahar.scheduler.views import Shape, TaskView

_MOST, _LEAST = "MostAllocated", "LeastAllocated"
_UNITS = {CPU: 1000, MEMORY: 10**9}
"""Of `resourceProportion`: cores and gigabytes."""


class ResourceStrategyFit(Plugin):
    name = "resource-strategy-fit"
    since = "1.13"
    arguments = (
        Argument("resourceStrategyFitWeight", "a whole number"),
        *map(Argument, ("resources", "sra", "proportional")),
    )
    reasons = (NodeFiltered,)

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        arguments = option.arguments
        weight = whole_number(arguments, "resourceStrategyFitWeight", 10)
        self._points = 100.0 * (weight if weight >= 0 else 10)
        listed = _section(arguments, "resources") or {CPU: {}, MEMORY: {}}
        self._strategies = {name: _strategy(_section(listed, name)) for name in listed if name != "*"}
        sra, proportional = _section(arguments, "sra"), _section(arguments, "proportional")
        self._scarce = {name: _amount(sra, "resourceWeight", name) for name in _resources_of(sra)}
        self._scarce_points = 100.0 * whole_number(sra, "weight", 0) * flag(sra, "enable", False)
        self._kept = {
            device: {
                name: unit * _amount(proportional, "resourceProportion", f"{device}.{name}")
                for name, unit in _UNITS.items()
            }
            for device in _resources_of(proportional)
        }

    def filters(self, task: TaskView) -> list[NodeFilter]:
        request, table = task.shape.request, self.state.table
        if not self._kept or any(request.get(device) for device in self._kept):
            return []
        load, passes = table.load(), table.everywhere()
        for device, shares in self._kept.items():
            idle = load.allocatable[device] - load.used[device]
            for name, share in shares.items():
                left = load.allocatable[name] - load.used[name] - request.get(name, 0)
                passes &= (left >= idle * share) | (load.has[device] == 0)
        return [NodeFilter("keeping cpu and memory for idle devices", passes, names=tuple(self._kept))]

    def scorers(self, shape: Shape) -> list[Scorer]:
        all_weight = sum(self._scarce.values())

        def sparing(load: Load) -> Amount:
            score = 1 - sum(weight * load.has[name] for name, weight in self._scarce.items()) / all_weight
            for name, _ in shape.asks:
                score = score * load.has[name]
            return score * self._scarce_points

        return [sparing] if all_weight and self._scarce_points > 0 else []

    def preferences(self, task: TaskView) -> list[Preference]:
        """Not a scorer, since pods of one shape may each name a strategy of their own."""
        return [lambda _: self._fit(task)] if self._points else []

    def _fit(self, task: TaskView) -> Numbers:
        table = self.state.table
        load, score, fits, all_weight = table.load(), np.zeros(len(table)), table.everywhere(), 0
        for resource, amount in sorted(task.shape.request.items()):
            strategy, weight = self._strategy_for(task, resource) if amount else (_LEAST, 0)
            all_weight += weight
            if weight and strategy in (_MOST, _LEAST):
                used, size, has = load.used[resource] + amount, load.divisor[resource], load.has[resource]
                score += (used if strategy == _MOST else size - used) * weight / size * has
                fits &= used * has <= size
        return fits * score / max(all_weight, 1) * self._points

    def _strategy_for(self, task: TaskView, resource: str) -> tuple[str, int]:
        if own := task.spec.scoring_strategy:
            return own.type, (own.weights or {}).get(resource, 0)
        patterns = (name for name in self._strategies if name.endswith("*") and resource.startswith(name[:-1]))
        name = resource if resource in self._strategies else max(patterns, key=len, default="")
        return self._strategies.get(name, (_LEAST, 0))


def _section(arguments: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return value if isinstance(value := arguments.get(key), Mapping) else {}


def _strategy(section: Mapping[str, Any]) -> tuple[str, int]:
    return _MOST if section.get("type") == _MOST else _LEAST, max(whole_number(section, "weight", 1), 1)


def _resources_of(section: Mapping[str, Any]) -> list[str]:
    names = str(section.get("resources", "")).split(",") if flag(section, "enable", False) else ()
    return [name.strip() for name in names if name.strip()]


def _amount(section: Mapping[str, Any], table: str, key: str) -> float:
    amount = number(_section(section, table), key, 1)
    return amount if amount >= 0 else 1
