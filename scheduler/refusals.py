"""Why a job still waits when the cycle ends."""

from collections.abc import Hashable, Mapping
from itertools import takewhile
from typing import get_args

from lahar.domain.reasons import ActionMissing, ActionTooEarly, AwaitingRoom, Missing, Reason, Refusal
from lahar.scheduler.session import Operation, Rejection, Session
from lahar.scheduler.tiers import Evicting
from lahar.scheduler.views import JobView, TaskView

_REMEMBERED = 1024


def obstacle_to(job: JobView) -> Reason | None:
    """What keeps the job out of the cycle altogether."""
    if not job.exists:
        return Missing(gate="podgroup", name=job.name, is_named_only=job.source is not None)
    if not job.queue.exists:
        return Missing(gate="queue", name=job.queue.name, is_named_only=job.queue.source is not None)
    return job.hold


class RefusalCollector:
    """Turns a cycle's rejections into refusals. Each pod's first is noted in `by_pod`."""

    def __init__(
        self,
        session: Session,
        awaiting: Mapping[TaskView, Operation],
        by_pod: dict[str, Refusal],
        known: dict[Hashable, Refusal],
    ) -> None:
        self._session, self._awaiting, self._by_pod = session, awaiting, by_pod
        self._known = known
        if len(known) > _REMEMBERED + 8 * len(session.jobs):
            known.clear()
        self._bypassed = _bypassing_allocate(session)
        self._missing_actions = {
            is_best_effort: ActionMissing(gate="config", action=action)
            for is_best_effort, action in ((False, "allocate"), (True, "backfill"))
            if action not in session.policy.actions
        }

    def refusals_of(self, job: JobView) -> tuple[Refusal, ...]:
        """A rejection lapses when a later action has found the pod a place."""
        if not job.pending and not (job.exists and job.phase == "Pending"):
            return ()
        awaiting, refusals = self._awaiting, []
        waits = sorted((task for task in job.pending.values() if task in awaiting), key=_name) if awaiting else []
        if waits:
            nodes = tuple(sorted({awaiting[task].node.name for task in waits}))
            refusals.append(self._refusal("allocate", AwaitingRoom(gate="nodes", nodes=nodes), waits))
        for action, reason, tasks in (*self._unraised(job), *self._session.rejections.get(job, {}).values()):
            left = tasks and [task for task in tasks if task.status == "Pending" and task not in awaiting]
            if left or not (tasks or waits):
                refusals.append(self._refusal(action, reason, left))
        return tuple(refusals)

    def _unraised(self, job: JobView) -> list[Rejection]:
        """The rejections that no action raises, because it never gets to the job or the pod."""
        if reason := obstacle_to(job):
            action = "enqueue" if not job.exists or job.phase == "Pending" else "allocate"
            return [(action, reason, sorted((task for task in job.pending.values() if task.is_ours), key=_name))]
        facts, rejections = self._session.facts(job), list[Rejection]()
        if job.is_ours and job.phase != "Pending" and facts.invalid:
            rejections.append(("allocate", facts.invalid, []))
        if not (facts.has_held_pod or self._missing_actions or self._bypassed):
            return rejections
        untried: dict[Reason, list[TaskView]] = {}
        for _, task in sorted(job.pending.items()):
            if task.hold and task.hold.by == "queue-gate" and (rejections or job in self._session.rejections):
                continue
            if reason := task.hold or self._missing_actions.get(task.shape.is_best_effort) or self._bypassed.get(task):
                untried.setdefault(reason, []).append(task)
        return rejections + [("allocate", reason, tasks) for reason, tasks in untried.items()]

    def _refusal(self, action: str, reason: Reason, tasks: list[TaskView]) -> Refusal:
        # A backlog shares a few reasons, and gets them again in the next cycle. A refusal keeps its reason's id taken.
        key = action, id(reason), tasks[0].name if tasks else None, len(tasks)
        if (refusal := self._known.get(key)) is None:
            refusal = self._known[key] = Refusal(action=action, reason=reason, pod=key[2], pods=key[3])
        for task in tasks:
            self._by_pod.setdefault(task.name, refusal)
        return refusal


def _bypassing_allocate(session: Session) -> dict[TaskView, Reason]:
    """As in Volcano, preempt and reclaim pipeline a pod that needs no victim, and a later allocate skips it."""
    earlier = list(takewhile(lambda action: action != "allocate", session.policy.actions))
    reasons = {
        action: ActionTooEarly(gate="config", action=action) for action in get_args(Evicting) if action in earlier
    }
    early = (step for step in session.pipelined if step.action in reasons and not step.task.shape.is_best_effort)
    return {step.task: reasons[step.action] for step in early}


def _name(task: TaskView) -> str:
    return task.name
