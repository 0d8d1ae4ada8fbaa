"""Keeps a live scheduler from binding a pod whose devices its config would not allocate. The pod could never start."""

from lahar.domain.policy import PluginOption, Policy, flag
from lahar.scheduler.plugin import NodeFilter, Plugin
from lahar.scheduler.views import TaskView


class UnservedDevices(Plugin):
    name = "unserved-devices"

    @classmethod
    def added_to(cls, policy: Policy) -> Policy:
        served = {
            "cards": _checks(policy.plugin("deviceshare"), "deviceshare.VGPUEnable", False),
            "claims": _checks(policy.plugin("predicates"), "predicate.DynamicResourceAllocationEnable", True),
        }
        return policy.model_copy(update={"tiers": (*policy.tiers, (PluginOption(name=cls.name, arguments=served),))})

    def filters(self, task: TaskView) -> list[NodeFilter]:
        if task.shape.cards and not self.option.arguments["cards"]:
            cause = "ruled out until the config has deviceshare with deviceshare.VGPUEnable"
        elif task.spec.resource_claims and not self.option.arguments["claims"]:
            cause = "ruled out until the config has predicates with DRA turned on"
        else:
            return []
        return [NodeFilter(cause, ~self.state.table.everywhere(), code="config")]


def _checks(option: PluginOption | None, argument: str, default: bool) -> bool:
    return option is not None and option.enables("enablePredicate") and flag(option.arguments, argument, default)
