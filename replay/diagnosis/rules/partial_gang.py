"""A gang holds some pods, and fewer than it needs.

Quiet for members that have succeeded.
"""

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupDeleted
from lahar.domain.events.task import BindFailed, TaskDeleted, TaskEvicted
from lahar.domain.gangs import missing_members
from lahar.domain.identity import subject
from lahar.domain.policy import is_by_gang
from lahar.domain.resources import total
from lahar.domain.statuses import TaskStatus
from lahar.domain.units import counted, describe_resources, some_of
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Judgement, Verdict
from lahar.replay.diagnosis.packing import idle_room, missing_requests, packs, room_without
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.remedies.config_changes import victim_switch

_PRESENT: tuple[TaskStatus, ...] = ("Bound", "Running", "Releasing", "Succeeded", "Unknown")
_MOST_RIVALS = 20
_RESTART = "delete its remaining pods, or give the job a policy that restarts it when a pod fails or is evicted."


class PartialGang(StateRule):
    name = "partial-gang"
    kind = "podgroup"
    rank = 70
    purpose = "A gang holds some pods, but fewer than its minimum"
    requires = (needs.snapshot_of("podgroup"),)
    verdicts = ("defect", "suspected", "policy")
    fix = "Delete its pods, or let gang protect it"
    hears = (TaskEvicted, BindFailed, TaskDeleted, PodGroupDeleted)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._seen_empty: set[str] = set()
        """Groups that were seen holding nothing, and have not been whole since."""
        self._winding_down: set[str] = set()
        self._disruptions: dict[str, tuple[TaskEvicted | BindFailed, int]] = {}
        self._partial: dict[str, None] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, PodGroupDeleted):
            self._seen_empty.discard(event.name)
            self._winding_down.discard(event.name)
            self._disruptions.pop(event.name, None)
            self._partial.pop(event.name, None)
        elif (task := self.cluster.tasks.get(event.name)) and task.group:
            if isinstance(event, TaskEvicted | BindFailed):
                self._disruptions[task.group] = event, position
            elif task.phase == "Succeeded":
                self._winding_down.add(task.group)

    def holds(self, name: str) -> bool:
        pods = self.scene.headcount(name)
        self._partial.pop(name, None)
        if not self.scene.may_show_all_pods_of("podgroup", name):
            return False
        if not pods["Bound"] + pods["Running"]:
            if not pods["Releasing"]:
                self._seen_empty.add(name)
                self._disruptions.pop(name, None)
            return False
        if not self._missing(name):
            self._seen_empty.discard(name)
            if not pods["Releasing"]:
                self._disruptions.pop(name, None)
            return False
        if name in self._winding_down and not pods["Pending"]:
            return False
        self._partial[name] = None
        return True

    def _missing(self, name: str) -> dict[str | None, int]:
        spec, pods = self.cluster.groups[name].spec, self.scene.headcount(name)
        if spec is None:
            return {}
        if (short := spec.min_member - sum(pods[status] for status in _PRESENT)) > 0:
            return {None: short}
        if not (spec.min_task_member and pods["Pending"]):
            return {}
        members = self.cluster.members(name).values()
        roles = [task.spec.role for task in members if task.spec and task.status in _PRESENT]
        return missing_members(spec, roles) if all(roles) else {}

    def judge(self, name: str, lasted: bool) -> Judgement:
        group, holding = self.cluster.groups[name], self._holding(name)
        role, short = next(iter(self._missing(name).items()))
        held = describe_resources(total(task.request for task in holding))
        summary = (
            f"PodGroup {job_name_of(name)} holds {counted(len(holding), 'pod')} ({held}), {short} short of its minimum"
        )
        summary += f" for role {role}" if role else f" of {group.spec.min_member if group.spec else 0}"
        verdict, cause, remedy = self._explain(name, lasted)
        rivals = self._deadlocked_with(name)
        if rivals:
            others = some_of([job_name_of(each) for each in rivals])
            cause += f". It is deadlocked with {others}: each needs what the other holds"
            remedy += " Deleting the pods of either gang ends the deadlock."
        evidence = [group.position, self._disruptions.get(name, (None, 0))[1], *(task.position for task in holding)]
        return Judgement(
            verdict,
            f"{summary}{cause}.",
            remedy,
            evidence,
            related=[subject("podgroup", r) for r in rivals],
        )

    def _explain(self, name: str, lasted: bool) -> tuple[Verdict, str, str]:
        gang = self.scene.policy.plugin("gang")
        disruption = self._disruptions.get(name, (None, 0))[0]
        if gang is None:
            return "policy", ", since the config has no gang plugin", "Add the gang plugin to the first tier."
        if not gang.enables("enableJobReady"):
            return "policy", ", since plugin gang has enableJobReady: false", "Remove that switch from plugin gang."
        if isinstance(disruption, TaskEvicted):
            switch = victim_switch(disruption.action)
            cure = (
                f"Set {switch}: false on the plugins of later tiers, which decide afresh when gang allows no victim"
                if gang.enables(switch)
                else f"Remove {switch}: false from plugin gang"
            )
            if is_by_gang(disruption.action):
                cure = f"Set allowWholeBundle: false on {disruption.action}, which takes only the pods in one HyperNode"
            return (
                "policy",
                f", since {disruption.action or 'the scheduler'} evicted {disruption.name}",
                f"{cure}; or {_RESTART}",
            )
        if isinstance(disruption, BindFailed):
            return (
                "suspected",
                f", since the bind of {disruption.name} failed",
                f"See why it failed; if it lasts, {_RESTART}",
            )
        failed = sorted(pod for pod, task in self.cluster.members(name).items() if task.phase == "Failed")
        if failed and not self.scene.headcount(name)["Pending"]:
            return "suspected", f", since {some_of(failed)} failed", f"See why; if no pod replaces it, {_RESTART}"
        if lasted and name in self._seen_empty and not failed:
            cure = "Check that minMember was set before the pods were made, and that one scheduler places them all;"
            return "defect", ": it was started in part", f"{cure} then delete the pods that it holds."
        if lasted:
            return (
                "suspected",
                "",
                f"`lahar why podgroup {name}` says why the rest wait. If they cannot start, {_RESTART}",
            )
        return "suspected", "", f"Binds are separate calls, so read its pods again. If it is still short, {_RESTART}"

    def _holding(self, name: str) -> list[Task]:
        return [task for task in self.cluster.members(name).values() if task.is_allocated]

    def _deadlocked_with(self, name: str) -> list[str]:
        if len(self._partial) < 2 or not self.scene.shows("node"):
            return []
        room = idle_room(self.scene)

        def needs_room_of(group: str, other: str) -> bool:
            wanted = missing_requests(self.scene, group)
            return not packs(wanted, room.values()) and packs(wanted, room_without(room, self._holding(other)).values())

        others = sorted(other for other in self._partial if other != name)[:_MOST_RIVALS]
        return [other for other in others if needs_room_of(name, other) and needs_room_of(other, name)]
