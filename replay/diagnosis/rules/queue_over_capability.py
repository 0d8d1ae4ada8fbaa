"""A queue holds more than its capability.

Quiet for resources without a cap.
"""

from collections.abc import Iterable

from lahar.domain.claims import queue_charges
from lahar.domain.events.queue import QueueRespecified
from lahar.domain.events.task import TaskBound
from lahar.domain.instants import format_clock
from lahar.domain.invariants import capability_excess, has_queue_tree
from lahar.domain.resources import Resources, is_part_of_a_card, total
from lahar.domain.units import by_importance, describe_amount, figure
from lahar.projections.totals import Touched
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.excess import ExcessRule
from lahar.replay.diagnosis.findings import Judgement
from lahar.replay.faults import known_faults
from lahar.scheduler.plugins import having

_CLASS = "deviceclass/"


class QueueOverCapability(ExcessRule):
    name = "queue-over-capability"
    kind = "queue"
    rank = 20
    purpose = "A queue holds more than its capability"
    requires = (needs.snapshot_of("queue"),)
    verdicts = ("defect", "suspected", "policy")
    fix = "Run one scheduler, or enforce the cap"
    hears = (TaskBound, QueueRespecified)

    def _family(self, name: str) -> list[str]:
        return self.scene.family_of(name) if has_queue_tree(self.scene.policy) else [name]

    def _held(self, name: str) -> dict[str, int]:
        family, spec = self._family(name), self.cluster.queues[name].spec
        held = total(self.scene.ledger.allocated[queue] for queue in family)
        if not (spec and (capped := [key for key, cap in spec.capability.items() if cap and key.startswith(_CLASS)])):
            return held
        claimants = (task for task in self.cluster.tasks.values() if task.spec and task.spec.resource_claims)
        pods = (task for task in claimants if task.is_allocated and self.cluster.queue_of(task) in family)
        return held | {key: count for key, count in queue_charges(self.cluster, pods).items() if key in capped}

    def excess(self, name: str, extra: Resources | None = None) -> dict[str, int]:
        queue = self.cluster.queues.get(name)
        if queue is None or queue.spec is None or not queue.spec.capability:
            return {}
        return capability_excess(total((self._held(name), extra or {})), queue.spec)

    def affected(self, touched: Touched) -> Iterable[str]:
        return self.scene.with_ancestors(touched.queues)

    def charged_by(self, bind: TaskBound) -> Iterable[str]:
        queue = self.cluster.queue_of(self.cluster.tasks[bind.name])
        if queue is None:
            return ()
        return self.scene.with_ancestors([queue]) if has_queue_tree(self.scene.policy) else (queue,)

    def judge(self, name: str, lasted: bool) -> Judgement:
        queue, resource = self.cluster.queues[name], min(self.excess(name), key=by_importance)
        cap = figure(resource, queue.spec.capability[resource] if queue.spec else 0)
        state = (
            f"Queue {name} holds {describe_amount(resource, self._held(name)[resource])}, over its capability of {cap}"
        )
        event, position = self.triggers.get(name, (None, 0))
        evidence = [position, queue.position]
        if isinstance(event, QueueRespecified):
            return Judgement(
                "policy",
                f"{state}: the queue was changed at {format_clock(event.occurred_at)}, under pods that already ran.",
                f"Lowering a cap evicts nobody. Wait for jobs to finish, or raise spec.capability of queue {name}.",
                evidence,
            )
        if lapse := self._lapse():
            return Judgement("policy", f"{state}: {lapse[0]}.", lapse[1], [*evidence, self.cluster.config.position])
        if resource.startswith(_CLASS) and not self._caps_devices():
            summary = f"{state}: only the capacity plugin of Volcano 1.15 or later enforces a limit on DRA devices."
            return Judgement("policy", summary, "Use that plugin and release, or a ResourceQuota.", evidence)
        fault, release = known_faults()["card-parts-uncounted"], self.scene.release
        if is_part_of_a_card(resource) and not self.scene.last_cycle and fault.may_affect(release):
            doubt = "" if fault.affects(release) else "Give the release with --volcano-version. "
            summary = f"{state}: {fault.describe()}."
            return Judgement("suspected" if doubt else "policy", summary, doubt + fault.remedy(release), evidence)
        if isinstance(event, TaskBound):
            by = f" by {event.actor}" if event.actor else ""
            return Judgement(
                "defect",
                f"{state}: {event.name} was bound{by} at {format_clock(event.occurred_at)} although it did not fit.",
                "Check for several scheduler replicas, each of which applies the cap to its own jobs alone, and for"
                " pods of this queue that another scheduler places.",
                evidence,
                [] if self.scene.knows_config else [needs.ASSUMED_CONFIG],
                [f"pod/{event.name}"],
            )
        return Judgement(
            "suspected",
            f"{state}. The evidence does not show whether a bind passed the cap or the cap was lowered afterwards.",
            "An audit log of the queue and of its pods' binds would show which came first.",
            evidence,
        )

    def _caps_devices(self) -> bool:
        return self.scene.policy.plugin("capacity") is not None and not self.scene.replayer.behaviour.claims_ignored

    def _lapse(self) -> tuple[str, str] | None:
        """Why the config does not enforce caps, and the cure."""
        plugins = having(self.scene.policy, "queue", self.scene.replayer.plugins)
        if not plugins:
            return (
                "nothing enforces it, since the config has neither the proportion nor the capacity plugin",
                "Add the proportion or the capacity plugin to the scheduler's config.",
            )
        if not any(option.enables("enabledAllocatable") for option in plugins):
            return (
                f"nothing enforces it, since plugin {plugins[0].name} has enabledAllocatable: false",
                f"Remove enabledAllocatable: false from plugin {plugins[0].name}.",
            )
        return None
