"""Shares GPUs among pods, card by card, as Volcano's vGPU device plugin does in its hami-core mode."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from lahar.domain.cards import CardChoice, CardFitter, CardLack, card_loads, registered_cards
from lahar.domain.policy import PluginOption, flag, whole_number
from lahar.domain.reasons import NodeFiltered, Reason
from lahar.domain.vgpu import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGpuCard
from lahar.scheduler.declarations import Argument
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.plugin import NodeFilter, Plugin, Preference
from lahar.scheduler.plugins.device_filters import DeviceFit, DeviceLack, DeviceSurvey, is_leaving
from lahar.scheduler.views import TaskView

_OTHER_DEVICES = (
    "GPUSharingEnable",
    "GPUNumberEnable",
    "GPUExclusiveRules",
    "AscendMindClusterVNPUEnable",
    "AscendHAMiVNPUEnable",
)
_UNREGISTERED = DeviceLack("without registered cards", (VGPU_NUMBER,))
_IN_MIG_MODE = DeviceLack("in MIG mode, which is not modelled", eviction_may_help=True, code="unknown")
_WHEN_EMPTY: Mapping[CardLack, DeviceLack] = {
    "cards": DeviceLack("fitted with fewer cards than one container asks for", (VGPU_NUMBER,)),
    "type": DeviceLack("fitted with too few cards of the type and mode that it asks for", (VGPU_NUMBER,)),
    "health": DeviceLack("short of healthy cards", (VGPU_NUMBER,)),
    "slots": DeviceLack("fitted with cards that too few containers may share", (VGPU_NUMBER,)),
    "memory": DeviceLack("fitted with cards that have less memory than it asks of each", (VGPU_MEMORY,)),
    "cores": DeviceLack("fitted with cards that have fewer cores than it asks of each", (VGPU_CORES,)),
}
_WHEN_IN_USE: Mapping[CardLack, DeviceLack] = {
    "group": DeviceLack("short of cards that its PodGroup does not use yet", (VGPU_NUMBER,), True),
    "slots": DeviceLack("short of cards that one more container may share", (VGPU_NUMBER,), True),
    "memory": DeviceLack("short of cards with enough free memory", (VGPU_MEMORY,), True),
    "cores": DeviceLack("short of cards with enough free cores", (VGPU_CORES,), True),
}


class DeviceShare(Plugin):
    name = "deviceshare"
    since = "1.9"
    arguments = (
        Argument("deviceshare.VGPUEnable"),
        Argument("deviceshare.SchedulePolicy"),
        Argument("deviceshare.ScheduleWeight", "a whole number"),
        Argument("deviceshare.NodeLockEnable"),
        Argument("deviceshare.KnownGeometriesCM*"),
        *(Argument(f"deviceshare.{key}", is_modelled=False) for key in _OTHER_DEVICES),
    )
    reasons = (NodeFiltered,)

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        self._is_on = flag(option.arguments, "deviceshare.VGPUEnable", False)
        self._policy = str(option.arguments.get("deviceshare.SchedulePolicy", ""))
        self._weight = whole_number(option.arguments, "deviceshare.ScheduleWeight", 0)

    def open(self) -> None:
        self._fitter = CardFitter(self._policy, self.state.behaviour)
        self._surveys: dict[Hashable, DeviceSurvey] = {}

    def filters(self, task: TaskView) -> list[NodeFilter]:
        return self._survey(task).filters() if self._applies_to(task) else []

    def preferences(self, task: TaskView) -> list[Preference]:
        if self._weight <= 0 or not self._applies_to(task):
            return []
        return [lambda candidates: self._survey(task).scores * self._weight]

    def check_devices(self, task: TaskView, node: NodeView) -> Reason | None:
        lack = self._look(task, node).lack if self._applies_to(task) else None
        return lack.reason if lack else None

    def reservation(self, task: TaskView) -> Mapping[str, Any]:
        if not (task.node and self._applies_to(task)):
            return {}
        pods = self._staying(task.node) if task.status == "Pipelined" else task.node.tasks.values()
        choice = self._choose(task, self._cards(task.node), [other for other in pods if other is not task])
        return {"cards": choice.shares} if isinstance(choice, CardChoice) else {}

    def _applies_to(self, task: TaskView) -> bool:
        return self._is_on and any(request.cards for request in task.shape.cards)

    def _survey(self, task: TaskView) -> DeviceSurvey:
        options = task.spec.vgpu_options
        key = task.shape, options, task.job if options and options.spreads_group else None
        if key not in self._surveys:
            self._surveys[key] = DeviceSurvey(self.state.table, task.shape, lambda node: self._look(task, node))
        return self._surveys[key].catch_up()

    def _look(self, task: TaskView, node: NodeView) -> DeviceFit:
        if not (cards := self._cards(node)):
            is_plainly_short = any(amount and not node.allocatable[name] for name, amount in task.shape.needs)
            return DeviceFit(None if self.state.behaviour.cardless_nodes_pass or is_plainly_short else _UNREGISTERED)
        if cards[-1].mode == "mig" and not (task.spec.vgpu_options and task.spec.vgpu_options.mode):
            return DeviceFit(_IN_MIG_MODE)
        everyone, staying = list(node.tasks.values()), self._staying(node)
        choice = self._choose(task, cards, staying)
        if not isinstance(choice, CardChoice):
            unloaded = self._choose(task, cards, [])
            if not isinstance(unloaded, CardChoice):
                return DeviceFit(_WHEN_EMPTY[unloaded])
            return DeviceFit(_WHEN_IN_USE.get(choice, _WHEN_IN_USE["slots"]))
        must_wait = len(staying) < len(everyone) and not isinstance(self._choose(task, cards, everyone), CardChoice)
        return DeviceFit(None, must_wait, math.floor(choice.score + 0.5))

    def _cards(self, node: NodeView) -> tuple[VGpuCard, ...]:
        return registered_cards(node.spec, self.state.behaviour) if node.spec else ()

    def _staying(self, node: NodeView) -> list[TaskView]:
        not_freed = self.state.behaviour.devices_not_freed
        return [other for other in node.tasks.values() if not is_leaving(other, not_freed)]

    def _choose(self, task: TaskView, cards: tuple[VGpuCard, ...], others: list[TaskView]) -> CardChoice | CardLack:
        loads = card_loads(cards, ((other.spec, other.reservation) for other in others))
        return self._fitter.choose(task.spec, task.shape.cards, loads)
