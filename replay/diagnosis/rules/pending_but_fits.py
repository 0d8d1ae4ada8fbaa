"""A job waits, though its minimum fits idle nodes."""

from collections.abc import Iterator

from lahar.domain import reasons as r
from lahar.domain.events.base import Event
from lahar.domain.events.writes import NoticePosted
from lahar.domain.resources import PODS, total
from lahar.domain.units import describe_resources, some_of
from lahar.replay.diagnosis.findings import Judgement
from lahar.replay.diagnosis.packing import missing_requests
from lahar.replay.diagnosis.reruns import Chance, quota_refusal
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.diagnosis.waiting import WaitingRule
from lahar.replay.remedies import SETTINGS

_RESERVED = (
    "Inqueue is the quota of jobs that are admitted and not running. `lahar why` names them:"
    " delete any that are dead before changing a limit."
)


class PendingButFits(WaitingRule):
    name = "pending-but-fits"
    cures = (*sorted(SETTINGS), "create")
    evicts = False
    hears = (NoticePosted,)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._refusals: dict[str, str] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, NoticePosted) and event.is_refused_admission:
            self._refusals[event.uid] = event.message

    def missed(self, name: str, chance: Chance, lasted: bool, doubt: str | None) -> Judgement:
        members = self.cluster.members(name).values()
        said = next((task.condition.message for task in members if task.condition and task.condition.message), None)
        if (group := self.cluster.groups[name]).phase == "Pending":
            said = self._refusals.get(group.uid, said)
        scope = "that Lahar can see" if self.unseen_obstacle(chance) else "in the config"
        return Judgement(
            "suspected" if doubt else "defect",
            f"{self._opening(name, chance)}, and nothing {scope} refuses it.",
            doubt
            or "Check that the scheduler is running and watches these nodes, and that its binds succeed."
            " If so, restart it: its cache has drifted from the API server.",
            self.evidence(name, chance),
            [f"The scheduler's own reason: {said}"] if said else [],
        )

    def refused(self, name: str, chance: Chance) -> Judgement:
        refusal = _quota_refusal(chance)
        is_reserved = any(short.terms.get("inqueue") for short in refusal.reason.shortfalls)
        return Judgement(
            "policy",
            f"{self._opening(name, chance)}. {self.gate_sentence(refusal)}",
            self.remedy(name, chance)[0],
            self.evidence(name, chance),
            [_RESERVED] if is_reserved else [],
        )

    def _opening(self, name: str, chance: Chance) -> str:
        spec = self.cluster.groups[name].spec
        minimum = total(missing_requests(self.scene, name)) or (spec.min_resources if spec else None)
        needed = f" ({describe_resources(minimum)})" if minimum and minimum.keys() - {PODS} else ""
        nodes = some_of(sorted(set(chance.places.values())))
        return f"PodGroup {name} waited though its minimum{needed} fit idle room on {nodes}"

    def usual_cure(self, name: str, chance: Chance) -> str:
        match reason := _quota_refusal(chance).reason:
            case r.QueueLimit(limit="capability"):
                return f"raise spec.capability of queue {reason.queue}, or lower the guarantees of other queues"
            case r.QueueLimit() | r.QueueOverused():
                return f"raise spec.weight of queue {reason.queue}"
            case r.QueueNotOpen():
                return f"open queue {reason.queue}"
            case r.Missing():
                return f"create queue {reason.name}"
            case r.ActionMissing():
                return f"add {reason.action} to the config's actions"
            case r.ActionTooEarly():
                return f"move {reason.action} after allocate in the config's actions"
            case r.ClusterFull():
                return f"raise the overcommit plugin's overcommit-factor above {reason.factor:g}"
        return "repair spec.parent of the queues, so that they form one tree with jobs only in its leaves"

    def differences(self, name: str, chance: Chance) -> Iterator[str]:
        pending = [task for task in self.cluster.members(name).values() if task.status == "Pending"]
        if len(pending) > len(chance.places) and any(task.spec != pending[0].spec for task in pending):
            yield "turn-ends-early"
        if any(task.status == "Releasing" for task in self.cluster.tasks.values()):
            yield "future-idle-first"
        if any(not node.spec.ready for node in self.cluster.nodes.values()):
            yield "not-ready-dropped"
        if self.cluster.groups[name].phase == "Pending" and any(
            group.phase == "Inqueue" and self.scene.headcount(other)["Running"]
            for other, group in self.cluster.groups.items()
        ):
            yield "inqueue-whole"


def _quota_refusal(chance: Chance) -> r.Refusal:
    return quota_refusal(chance.refusals) or chance.refusals[0]
