"""Prefers the node that the pod would leave fullest."""

from lahar.domain.policy import PluginOption, whole_number
from lahar.domain.resources import CPU, MEMORY
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import Amount, Load
from lahar.scheduler.plugin import Plugin, Scorer
from lahar.scheduler.views import Shape


class Binpack(Plugin):
    name = "binpack"
    arguments = (
        *(Argument(f"binpack.{key}", "a whole number") for key in ("weight", "cpu", "memory", "resources.*")),
        Argument("binpack.resources"),
    )

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        self._weights = resource_weights(option, "binpack")
        self._points = 100.0 * whole_number(option.arguments, "binpack.weight", 1)

    def scorers(self, shape: Shape) -> list[Scorer]:
        weighted = [
            (resource, amount, float(self._weights[resource]))
            for resource, amount in sorted(shape.request.items())
            if amount > 0 and self._weights.get(resource)
        ]
        all_weight, points = sum(weight for _, _, weight in weighted), self._points

        def fullness(load: Load) -> Amount:
            score, fits = 0.0, True
            for resource, amount, weight in weighted:
                used, size = (load.used[resource] + amount) * load.has[resource], load.divisor[resource]
                score = score + used * weight / size
                fits = fits & (used <= size)
            return fits * score / all_weight * points

        return [fullness] if weighted and points else []


def resource_weights(option: PluginOption, prefix: str) -> dict[str, int]:
    listed = option.arguments.get(f"{prefix}.resources")
    names = [name.strip() for name in listed.split(",")] if isinstance(listed, str) else []
    keys = {name: f"{prefix}.resources.{name}" for name in names} | {CPU: f"{prefix}.cpu", MEMORY: f"{prefix}.memory"}
    weights = {resource: whole_number(option.arguments, key, 1) for resource, key in keys.items()}
    return {resource: 1 if weight < 0 else weight for resource, weight in weights.items()}
