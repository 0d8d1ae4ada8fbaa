"""A job waits, though its minimum fits idle nodes.

Quiet for room that is fragmented, cordoned, tainted or promised to another job.
"""

import shlex

from lahar.domain import reasons as r
from lahar.domain.events.base import Event
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import subject
from lahar.domain.resources import PODS
from lahar.domain.units import describe_resources, some_of
from lahar.replay.causes.wording import particular_advice
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis.findings import Judgement, Need
from lahar.replay.diagnosis.packing import missing_minimum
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
    rank = 50
    purpose = "A job waits, though its minimum fits idle nodes"
    verdicts = ("defect", "suspected", "policy")
    fix = "Restart the scheduler, or raise the limit named"
    cures = (*sorted(SETTINGS), "create")
    evicts = False
    hears = (NoticePosted,)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._refusals: dict[str, str] = {}
        self._unjudged: dict[str, None] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, NoticePosted) and event.is_refused_admission:
            self._refusals[event.uid] = event.message

    def missed(self, name: str, chance: Chance, lasted: bool, doubt: str | None) -> Judgement | None:
        members = self.cluster.members(name).values()
        said = next((task.condition.message for task in members if task.condition and task.condition.message), None)
        if (group := self.cluster.groups[name]).phase == "Pending":
            said = self._refusals.get(group.uid, said)
        if said and any(gap.code.endswith("not-modelled") for gap in self.assumptions(chance)):
            # The scheduler refused it, and may have done so for what the rerun skipped.
            self._unjudged[name] = None
            return None
        return Judgement(
            "suspected" if doubt else "defect",
            f"{self._opening(name, chance)}. A rerun of the scheduler starts it.",
            doubt
            or "Check that the scheduler is running and watches these nodes, and that its binds succeed."
            " If so, restart it: its cache has drifted from the API server.",
            self.evidence(name, chance),
            [f"The scheduler's own reason: {said}"] if said else [],
        )

    def refused(self, name: str, chance: Chance) -> Judgement:
        refusal = _quota_refusal(chance)
        is_reserved = any(short.terms.get("inqueue") for short in refusal.reason.shortfalls)
        remedy = self.remedy(name, chance)
        if first := particular_advice(self._obstacles.of(refusal)):
            remedy = f"{first} If they are in use: {remedy[0].lower()}{remedy[1:]}"
        return Judgement(
            "policy",
            f"{self._opening(name, chance)}. {self.gate_sentence(refusal)}",
            remedy,
            self.evidence(name, chance),
            [_RESERVED] if is_reserved and not first else [],
        )

    def _opening(self, name: str, chance: Chance) -> str:
        minimum = missing_minimum(self.scene, name)
        needed = f" ({describe_resources(minimum)})" if minimum.keys() - {PODS} else ""
        nodes = some_of(sorted(set(chance.places.values())))
        return f"PodGroup {job_name_of(name)} waited though its minimum{needed} fit idle room on {nodes}"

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
        return "mend the queue tree where it is broken"

    def lacks(self) -> Need | None:
        if name := next(filter(self.scene.is_waiting, self._unjudged), None):
            what = f"a model of the plugin or feature for which Volcano refused {job_name_of(name)}"
            command = shlex.join(["lahar", "why", "podgroup", job_name_of(name)])
            return Need(what, command, subject=subject("podgroup", name))
        return super().lacks()


def _quota_refusal(chance: Chance) -> r.Refusal:
    return quota_refusal(chance.refusals) or chance.refusals[0]
