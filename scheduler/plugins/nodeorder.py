"""Kubernetes' node scores. Each gives whole points from 0 to 100, times its weight."""

from functools import partial

import numpy as np

from lahar.domain.policy import whole_number
from lahar.domain.resources import CPU, GPU, MEMORY, Resources
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import Amount, Load, Mask, Numbers
from lahar.scheduler.plugin import Plugin, Preference, Scorer
from lahar.scheduler.plugins.neighbours import affinity_preferences, spread_preferences
from lahar.scheduler.plugins.node_traits import matching_term, untolerated
from lahar.scheduler.views import Shape, TaskView

_DEFAULT_WEIGHTS = {
    "leastrequested": 1,
    "mostrequested": 0,
    "balancedresource": 1,
    "nodeaffinity": 2,
    "podaffinity": 2,
    "tainttoleration": 3,
    "podtopologyspread": 2,
}


class NodeOrder(Plugin):
    name = "nodeorder"
    arguments = (
        *(Argument(f"{score}.weight", "a whole number") for score in _DEFAULT_WEIGHTS),
        Argument("imagelocality.weight", "a whole number", is_modelled=False),
    )

    def open(self) -> None:
        defaults = _DEFAULT_WEIGHTS
        if self.state.behaviour.score_weights:
            defaults = {**defaults, "nodeaffinity": 1, "podaffinity": 1, "tainttoleration": 1}
        self._weights = {
            name: whole_number(self.option.arguments, f"{name}.weight", default) for name, default in defaults.items()
        }

    def scorers(self, shape: Shape) -> list[Scorer]:
        scorers: list[Scorer] = []
        if weight := self._weights["leastrequested"]:
            scorers.append(partial(_allocation, float(weight), shape.scored, True))
        if weight := self._weights["mostrequested"]:
            scorers.append(partial(_allocation, float(weight), shape.scored, False))
        weight = self._weights["balancedresource"]
        asks = any(shape.request.get(resource) for resource in (CPU, MEMORY, GPU))
        if weight and (asks or self.state.behaviour.best_effort_balanced):
            balance = _balance_with_gpus if shape.request.get(GPU) else _balance
            scorers.append(partial(balance, float(weight), shape.request))
        return scorers

    def fixed_preferences(self, shape: Shape) -> list[Preference]:
        table, constraints = self.state.table, shape.constraints
        preferences: list[Preference] = []
        if constraints.preferred_nodes and (weight := self._weights["nodeaffinity"]):
            liking = np.sum(
                [float(term.weight) * matching_term(table, term) for term in constraints.preferred_nodes], 0
            )
            preferences.append(
                partial(_absolute if self.state.behaviour.node_affinity_unscaled else _relative, weight, liking)
            )
        dislike = untolerated(table, constraints, ("PreferNoSchedule",))
        if dislike.any() and (weight := self._weights["tainttoleration"]):
            preferences.append(partial(_relative, -weight, dislike))
        return preferences

    def preferences(self, task: TaskView) -> list[Preference]:
        state, constraints, preferences = self.state, task.shape.constraints, []
        has_terms = constraints.preferred_affinity or constraints.preferred_anti_affinity or state.pod_index.terms
        if has_terms and (weight := self._weights["podaffinity"]):
            preferences += affinity_preferences(state, task, weight)
        if constraints.spread and (weight := self._weights["podtopologyspread"]):
            preferences += spread_preferences(state, task, weight)
        return preferences


def _allocation(weight: float, request: Resources, prefers_empty: bool, load: Load) -> Amount:
    points = resources = 0
    for resource, amount in request.items():
        size = load.allocatable[resource]
        taken = load.least(load.scored[resource] + amount, size)
        points = points + load.floor((size - taken if prefers_empty else taken) * 100 / load.divisor[resource])
        resources = resources + load.has[resource]
    return weight * load.floor(points / (resources + (resources == 0)))


def _fraction(load: Load, resource: str, request: Resources) -> Amount:
    taken = load.least(load.requested[resource] + request.get(resource, 0), load.allocatable[resource])
    return taken / load.divisor[resource]


def _balance(weight: float, request: Resources, load: Load) -> Amount:
    has_both = load.has[CPU] * load.has[MEMORY]
    deviation = has_both * abs(_fraction(load, CPU, request) - _fraction(load, MEMORY, request)) / 2
    return weight * load.floor((1 - deviation) * 100)


def _balance_with_gpus(weight: float, request: Resources, load: Load) -> Amount:
    parts = [(load.has[resource], _fraction(load, resource, request)) for resource in (CPU, MEMORY, GPU)]
    count: Amount = 0
    mean = variance = 0.0
    for has, fraction in parts:
        count, mean = count + has, mean + fraction
    count = count + (count == 0)
    mean = mean / count
    for has, fraction in parts:
        distance = fraction - mean
        variance = variance + has * distance * distance
    return weight * load.floor((1 - load.sqrt(variance / count)) * 100)


def _absolute(weight: int, raw: Numbers, candidates: Mask) -> Numbers:
    return weight * raw


def _relative(weight: int, raw: Numbers, candidates: Mask) -> Numbers:
    points: Numbers = np.floor(100 * raw / (raw[candidates].max() or 1))
    return weight * points
