"""Why a job still waits when the cycle ends."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, takewhile
from typing import Any, TypeAlias, TypeVar, get_args

from lahar.domain.reasons import ActionMissing, ActionTooEarly, AwaitingRoom, Missing, Reason, Refusal
from lahar.scheduler.session import Operation, Rejection, Session
from lahar.scheduler.tiers import Evicting
from lahar.scheduler.views import JobView, TaskView

_Built = TypeVar("_Built")

StandingRejections: TypeAlias = dict[str, Collection[Rejection]]
"""For each PodGroup that still waits."""


def obstacle_to(job: JobView) -> Reason | None:
    """What keeps the job out of the cycle altogether."""
    if not job.exists:
        return Missing(gate="podgroup", name=job.name, is_named_only=job.source is not None)
    if not job.queue.exists:
        return Missing(gate="queue", name=job.queue.name, is_named_only=job.queue.source is not None)
    return job.hold


class _BuiltOnDemand(Mapping[str, _Built]):
    """Most of a backlog's refusals are never read, so each is made when it is asked for."""

    def __init__(self, index: Callable[[], Mapping[str, Any]], build: Callable[[Any], _Built]) -> None:
        self._make_index, self._build = index, build

    @cached_property
    def _index(self) -> Mapping[str, Any]:
        return self._make_index()

    def __getitem__(self, name: str) -> _Built:
        return self._build(self._index[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        return repr(dict(self))


def refusals_by_group(standing: StandingRejections) -> Mapping[str, tuple[Refusal, ...]]:
    return _BuiltOnDemand(lambda: standing, lambda rejections: tuple(map(to_refusal, rejections)))


def first_refusal_by_pod(standing: StandingRejections) -> Mapping[str, Refusal]:
    def index() -> dict[str, Rejection]:
        first: dict[str, Rejection] = {}
        for rejection in chain.from_iterable(standing.values()):
            for task in rejection[2]:
                first.setdefault(task.name, rejection)
        return first

    return _BuiltOnDemand(index, to_refusal)


def to_refusal(rejection: Rejection) -> Refusal:
    action, reason, tasks = rejection
    return Refusal(action=action, reason=reason, pod=tasks[0].name if tasks else None, pods=len(tasks))


def are_implied(logged: Sequence[Refusal], rejections: Collection[Rejection]) -> bool:
    """Whether they are still true, figures aside: the causes are the same, and what they name is still short."""
    if len(logged) != len(rejections):
        return False
    for refusal, (action, reason, _) in zip(logged, rejections, strict=False):
        (cause, short), (new_cause, new_short) = refusal.reason.gist, reason.gist
        if cause != new_cause or refusal.action != action or not (short <= new_short if short else not new_short):
            return False
    return True


class RejectionCollector:
    """Finds the rejections that stand when the cycle ends."""

    def __init__(self, session: Session, awaiting: Mapping[TaskView, Operation]) -> None:
        self._session, self._awaiting = session, awaiting
        self._served = {step.task.job for step in (*session.binds, *awaiting.values())}
        self._bypassed = _bypassing_allocate(session)
        self._missing_actions = {
            is_best_effort: ActionMissing(gate="config", action=action)
            for is_best_effort, action in ((False, "allocate"), (True, "backfill"))
            if action not in session.policy.actions
        }

    def rejections_of(self, job: JobView) -> Collection[Rejection]:
        """One lapses when a later action has found the pod a place."""
        if not job.pending and not (job.exists and job.phase == "Pending"):
            return ()
        raised, unraised = self._session.rejections.get(job), self._unraised(job)
        if raised and not (unraised or job in self._served):
            return raised.values()
        awaiting, standing = self._awaiting, list[Rejection]()
        if waits := sorted((task for task in job.pending.values() if task in awaiting), key=_name):
            nodes = tuple(sorted({awaiting[task].node.name for task in waits}))
            standing.append(("allocate", AwaitingRoom(gate="nodes", nodes=nodes), waits))
        for action, reason, tasks in (*unraised, *(raised or {}).values()):
            left = [task for task in tasks if task.status == "Pending" and task not in awaiting]
            if left or not (tasks or waits):
                standing.append((action, reason, left))
        return standing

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
